import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.tools.web.network import Network
from playground.tools.web.read_page import read_page, split
from tests.loopback import HANG, plain
from tests.tools.web.support import Site, offline, redirect, refusal, typed, use  # noqa: F401

OPEN = Network(allow_private=True)
ARTICLE = """<!doctype html><html><head><title>Tides</title><script>track()</script></head><body>
<nav><a href="/shop">Shop</a> <a href="/login">Log in</a></nav>
<article><h1>Tides at the café</h1>
<p>The water rises twice a day along this coast, and the harbour dries out between times. Boats with a deep
keel should wait outside the bar until two hours before high water, and then keep to the marked channel.</p>
<p>The range is greatest just after a new or a full moon. The <a href="tables.html">tide tables</a> give the
height for every day of the year, and the harbour office posts any correction on its door.</p></article>
<footer>All rights reserved</footer></body></html>"""


def test_a_page_gives_its_main_text_and_links_that_can_be_followed():
    with Site(lambda path, _: redirect("/guide/tides") if path == "/" else plain(ARTICLE)) as site:
        text = use(read_page, OPEN, url=site.url)
    assert text.startswith(f"{site.url}/guide/tides (part 1 of 1)\n\n# Tides at the café")
    assert f"[tide tables]({site.url}/guide/tables.html)" in text
    assert not any(noise in text for noise in ("Log in", "track()", "rights reserved", "For more"))


def test_a_long_page_is_read_part_by_part():
    lines = [f"Line {number} of the harbour's log." for number in range(160)]
    with Site(lambda *_: typed("text/plain", "\n".join(lines).encode())) as site:
        parts = [use(read_page, OPEN, url=site.url, part=part) for part in (1, 2, 3)]
        assert "ends with part 3" in refusal(read_page, OPEN, url=site.url, part=4)
        assert "Wrong arguments" in refusal(read_page, OPEN, url=site.url, part=0)
    assert "(part 1 of 3)" in parts[0] and "part=2" in parts[0] and "part=" not in parts[2]
    assert [line for part in parts for line in part.splitlines() if line.startswith("Line")] == lines


@given(st.text("ab \n"), st.integers(1, 12))
def test_parts_are_within_the_size_and_lose_only_white_space(text, size):
    parts = split(text, size)
    assert all(0 < len(part) <= size for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("content_type", "encoding"),
    [("text/plain", "utf-8"), ("Text/CSV; charset=ISO-8859-1", "latin-1"), ("application/json", "utf-8")],
)
def test_plain_text_comes_as_it_is(content_type, encoding):
    with Site(lambda *_: typed(content_type, '"<b>café</b>"'.encode(encoding))) as site:
        assert use(read_page, OPEN, url=site.url).endswith('\n\n"<b>café</b>"')


@pytest.mark.parametrize(
    ("content_type", "form", "encoding"),
    [
        ("text/plain", "{}", "cp1251"),
        ("text/plain; charset=nonsense", "{}", "utf-16"),
        ("", "{}", "utf-8"),
        ("text/html; charset=mac-cyrillic", "<html><body><p>{}</p></body></html>", "mac-cyrillic"),
        ("text/html; charset=utf-8", "<?xml version='1.0' encoding='utf-8'?><html><p>{}</p></html>", "utf-8"),
        ("application/json", '["{}"]', "unicode-escape"),
    ],
)
def test_letters_come_through_in_any_encoding(content_type, form, encoding):
    text = "Прилив начинается в шесть часов утра, а отлив после полудня."
    with Site(lambda *_: typed(content_type, form.format(text).encode(encoding))) as site:
        assert text in use(read_page, OPEN, url=site.url)


@pytest.mark.parametrize("kind", ["application/pdf", "image/svg+xml"])
def test_another_type_is_refused_by_name_without_waiting_for_its_body(kind):
    with Site(lambda *_: typed(kind, HANG)) as site:
        assert kind in refusal(read_page, OPEN, url=site.url)


@pytest.mark.parametrize("html", ["", "<html><body><div id=app></div><script>go()</script></body></html>"])
def test_a_page_without_text_says_so(html):
    with Site(lambda *_: plain(html)) as site:
        assert "no readable text" in refusal(read_page, OPEN, url=site.url)


def test_no_password_or_cookie_is_sent(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login ann password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    first = redirect("/next", **{"Set-Cookie": "visit=1"})
    with Site(lambda path, _: first if path == "/" else typed("text/plain", b"Hello")) as site:
        text = use(read_page, OPEN, url=site.url.replace("//", "//ann:secret@"))
    assert text == f"{site.url}/next (part 1 of 1)\n\nHello"
    assert [{"authorization", "cookie"} & set(seen.headers) for seen in site.requests] == [set(), set()]
