import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.errors import ToolError, UsageError
from playground.tools.browser import chromium, site
from playground.tools.browser.commands import Command, parse


@pytest.mark.parametrize(
    ("line", "command"),
    [
        ("open veyra.test/arden", Command("open", text="http://veyra.test/arden")),
        ("https://me:pw@site.test/a", Command("open", text="https://site.test/a")),
        ("site.test", Command("open", text="https://site.test")),
        ("Click [12]", Command("click", 12)),
        ("click 3: Arden", Command("click", 3)),
        ("click 3 little pigs", Command("click", text="3 little pigs")),
        ('type 4 "Ada  Moss"', Command("type", 4, "Ada  Moss")),
        ("type 4", Command("type", 4)),
        ("select 5 Brill", Command("type", 5, "Brill")),
        ("enter 4", Command("enter", 4)),
        ("go back", Command("back")),
        ("read", Command("read", 1)),
    ],
)
def test_a_command_is_read_as_models_write_it(line, command):
    assert parse(line) == command


@pytest.mark.parametrize(
    "address", ["file:///no/such", "chrome://version", "data:text/html,a", "javascript:a"]
)
def test_only_web_addresses_can_be_opened(address):
    with pytest.raises(ToolError, match="Only http"):
        parse(f"open {address}")


@given(
    st.sampled_from(["", "open ", "click ", "type ", "read ", "enter "]), st.text("19[]:./ a@\n²", max_size=9)
)
def test_any_line_is_a_command_or_a_clear_error(verb, rest):
    try:
        command = parse(verb + rest)
    except ToolError:
        return
    assert command.verb != "open" or command.text.startswith(("http://", "https://"))


def test_every_link_of_the_bundled_site_leads_to_a_page_and_what_is_typed_stays_text():
    for path in re.findall('href="(.*?)"', site.respond("GET", "/", b"")[1]):
        assert site.respond("GET", path, b"")[0] == 200
    assert "<b>" not in site.respond("GET", '/search?words="><b>', b"")[1]
    assert "<b>" not in site.respond("POST", "/book", b"name=<b>&to=<b>")[1]


@pytest.mark.parametrize(
    ("absent", "advice"), [("find_spec", "pip install .*playwright"), ("find", "playwright install")]
)
def test_without_playwright_or_chromium_a_run_says_how_to_install_it(run, monkeypatch, absent, advice):
    monkeypatch.setattr(chromium, absent, lambda *_: None)
    with pytest.raises(UsageError, match=advice):
        run(lambda _: "Final Answer: no", tools=["browser"])
