from types import SimpleNamespace

import primp
import pytest

from playground.tools.web.network import Network
from playground.tools.web.web_search import web_search
from tests.loopback import plain
from tests.tools.web.support import Site, offline, query_of, refusal, use  # noqa: F401

DUCKDUCKGO = """<html><body><div class="result__body"><h2>Tide tables</h2>
<a href="https://tides.test/">High water is at <b>noon</b>.</a></div></body></html>"""
REFUSED = (429, "<html><body>Too many requests</body></html>")


def searxng(results, failed=()):
    body = {"query": "", "results": results, "answers": [], "unresponsive_engines": failed}
    return Site(lambda *_: plain(body))


def test_searxng_gives_five_short_results():
    hits = [{"title": f"Tide {n}", "url": f"https://t.test/{n}", "content": "潮" * 900 * n} for n in range(9)]
    with searxng([{"title": "No address", "url": None}, *hits], [["brave", "timeout"]]) as site:
        text = use(web_search, Network(f"{site.url}/search?language=fr"), query="tides & café")
    assert query_of(site.requests[0]) == {"language": "fr", "q": "tides & café", "format": "json"}
    assert text.startswith("1. Tide 0\nhttps://t.test/0\n\n2. Tide 1\nhttps://t.test/1\n潮潮")
    assert text.count("https://") == 5 and len(text) < 1500


@pytest.mark.parametrize(
    ("failed", "cause"), [([], "Try other words"), ([["brave", "CAPTCHA"]], "failed: brave (CAPTCHA)")]
)
def test_no_match_is_told_apart_from_failed_engines(failed, cause):
    with searxng([], failed) as site:
        assert cause in refusal(web_search, Network(site.url), query="tides")


def test_a_server_with_json_turned_off_gets_a_hint():
    with Site(lambda *_: plain("Forbidden", 403)) as site:
        assert "json format" in refusal(web_search, Network(site.url), query="tides")


@pytest.fixture
def engines(offline, monkeypatch):  # noqa: F811
    """Replace the HTTP client under ddgs with a function from an address to a status and a body."""

    def replace(answer):
        def request(_, url, **options):
            status, text = answer(url, options)
            return SimpleNamespace(status_code=status, text=text, content=text.encode())

        client = SimpleNamespace(request=request, headers_update=lambda _: 0, set_cookies=lambda *_: 0)
        monkeypatch.setattr(primp, "Client", lambda **_: client)

    return replace


def test_ddgs_is_the_default_and_one_engine_is_enough(engines):
    engines(lambda url, sent: (200, DUCKDUCKGO) if "duckduckgo" in url and "tides" in str(sent) else REFUSED)
    text = use(web_search, Network(), query="tides")
    assert text == "1. Tide tables\nhttps://tides.test/\nHigh water is at noon."


def test_ddgs_refused_everywhere_does_not_claim_that_nothing_exists(engines):
    engines(lambda *_: REFUSED)
    assert "or the search engines refused" in refusal(web_search, Network(), query="tides")


@pytest.mark.parametrize(
    ("error", "cause"), [(primp.TimeoutError("timed out"), "in time"), (OSError("no route"), "no route")]
)
def test_a_failure_under_ddgs_is_named(engines, error, cause):
    def fail(*_):
        raise error

    engines(fail)
    assert cause in refusal(web_search, Network(), query="tides")
