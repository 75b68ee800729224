from types import SimpleNamespace

import pytest

from playground.tools.web import wikipedia as module
from playground.tools.web.network import Network
from playground.tools.web.wikipedia import wikipedia
from tests.loopback import plain
from tests.tools.web.support import Site, offline, query_of, refusal, use  # noqa: F401


def page(index, title, extract, **more):
    return {"ns": 0, "index": index, "title": title, "extract": extract, "fullurl": f"wiki/{index}", **more}


def wiki(*pages):
    return Site(lambda *_: plain({"batchcomplete": True} | ({"query": {"pages": pages}} if pages else {})))


def test_the_best_ranked_real_article_is_summarised():
    with wiki(
        page(3, "Mercury (element)", "A metal."),
        page(1, "Mercury", "Mercury may refer to:", pageprops={"disambiguation": ""}),
        page(2, "Mercury (planet)", "The first planet.\n"),
    ) as site:
        text = use(wikipedia, Network(wikipedia_url=site.url), query="Mercury")
    assert (
        text == "Mercury (planet)\nwiki/2\n\nThe first planet.\n\nOther articles: Mercury; Mercury (element)"
    )
    sent = query_of(site.requests[0])
    assert (sent["generator"], sent["gsrsearch"], sent["formatversion"]) == ("search", "Mercury", "2")
    assert {"exintro", "explaintext"} <= set(sent) and sent["inprop"] == "url"


def test_a_long_summary_ends_at_a_sentence():
    with wiki(page(1, "Tide", "The sea goes in and out. " * 200)) as site:
        text = use(wikipedia, Network(wikipedia_url=site.url), query="tide")
    assert text.endswith("in and out. …") and len(text) < 1600


def test_the_user_agent_names_the_program_and_only_a_contact_that_the_user_gave():
    with wiki(page(1, "Tide", "")) as site:
        for contact in (None, "Zoë zoe@mail.test"):
            assert "no summary" in use(wikipedia, Network(wikipedia_url=site.url, contact=contact), query="t")
    without, with_contact = (seen.headers["user-agent"] for seen in site.requests)
    assert without.startswith("AgentPlayground/") and "@" not in without
    assert with_contact.startswith("AgentPlayground/") and " zoe@mail.test) httpx2/" in with_contact


def test_no_match_is_named():
    with wiki() as site:
        assert 'no article about "qzx"' in refusal(wikipedia, Network(wikipedia_url=site.url), query="qzx")


def test_an_error_sent_with_status_200_is_not_taken_for_no_match():
    with Site(lambda *_: plain({"error": {"code": "busy", "info": "Search is too busy."}})) as site:
        assert "too busy" in refusal(wikipedia, Network(wikipedia_url=site.url), query="tide")


@pytest.fixture
def waits(monkeypatch):
    """The waits that the tool makes, on a clock that only they move."""
    made = []

    async def sleep(seconds):
        made.append(seconds)

    monkeypatch.setattr(module, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: sum(made)))
    monkeypatch.setattr(module, "_resume_at", {})
    return made


@pytest.mark.parametrize(("status", "header", "seconds"), [(429, "39", 39), (429, "soon", 5), (503, "2", 2)])
def test_a_rate_limit_is_waited_out(waits, status, header, seconds):
    replies = iter(
        [plain("", status, {"Retry-After": header}), plain({"query": {"pages": [page(1, "Tide", "")]}})]
    )
    with Site(lambda *_: next(replies)) as site:
        assert use(wikipedia, Network(wikipedia_url=site.url), query="tide").startswith("Tide")
    assert waits == [seconds]


@pytest.mark.parametrize(("header", "requests"), [("1", 6), ("600", 1)])
def test_a_lasting_limit_is_named_and_other_calls_keep_to_it(waits, header, requests):
    with Site(lambda *_: plain("", 429, {"Retry-After": header})) as site:
        for _ in range(2):
            assert "PLAYGROUND_CONTACT" in refusal(wikipedia, Network(wikipedia_url=site.url), query="tide")
    assert len(site.requests) == requests
