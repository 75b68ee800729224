"""What all four tools have in common."""

import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from playground.runtime.tool import Tool
from playground.tools.web import fetch
from playground.tools.web.network import Network
from playground.tools.web.read_page import read_page
from playground.tools.web.weather import weather
from playground.tools.web.web_search import web_search
from playground.tools.web.wikipedia import wikipedia
from tests.loopback import DROP, HANG, dead_url, plain
from tests.tools.web.support import Site, offline, redirect, refusal, typed  # noqa: F401

SERVICES = [web_search, wikipedia, weather]
TOOLS = [*SERVICES, read_page]


def failure(tool, url):
    network = Network(url, url, url, url, allow_private=tool is read_page)
    return refusal(tool, network, **{Tool(tool).parameters[0]: url if tool is read_page else "Paris"})


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (plain("", 404), "no such page (HTTP 404)"),
        (plain("", 429, {"Retry-After": "0"}), "too many requests"),
        (plain("", 503), "server error (HTTP 503)"),
        (typed("text/plain", b"{", DROP), "broken reply"),
        (typed("text/plain", b"x" * 2000, HANG), "too large"),
        (typed("text/plain", gzip.compress(b"x" * 2000), **{"Content-Encoding": "gzip"}), "too large"),
        (redirect("/again"), "redirected more than"),
    ],
)
def test_a_bad_reply_is_named(tool, reply, cause, monkeypatch):
    monkeypatch.setattr(fetch, "MAX_BYTES", 1000)
    with Site(lambda *_: reply) as site:
        assert cause in failure(tool, site.url)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_dead_server_is_named(tool):
    with dead_url() as url:
        assert "cannot be reached" in failure(tool, url)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_silent_server_is_given_up_on(tool, monkeypatch):
    monkeypatch.setattr(fetch, "SECONDS", 0.02)
    with Site(lambda *_: HANG) as site:
        assert "did not answer" in failure(tool, site.url)


@pytest.mark.parametrize("tool", SERVICES)
@pytest.mark.parametrize(("body", "cause"), [("<h1>Log in</h1>", "not JSON"), ([1], "unexpected form")])
def test_a_reply_from_something_else_is_named(tool, body, cause):
    with Site(lambda *_: plain(body)) as site:
        assert cause in failure(tool, site.url)


@pytest.mark.parametrize("tool", SERVICES)
def test_an_empty_argument_makes_no_request(tool):
    with Site(lambda *_: plain({})) as site:
        assert "is empty" in refusal(tool, Network(*[site.url] * 4), **{Tool(tool).parameters[0]: " "})
    assert not site.requests


def test_the_model_cannot_choose_the_network():
    assert [Tool(tool).parameters for tool in TOOLS] == [["query"], ["query"], ["place"], ["url", "part"]]


def test_the_environment_overrides_only_what_it_sets(monkeypatch):
    for name in ("SEARCH", "WIKIPEDIA", "GEOCODING"):
        monkeypatch.setenv(f"PLAYGROUND_{name}_URL", name)
    monkeypatch.setenv("PLAYGROUND_FORECAST_URL", "")
    monkeypatch.setenv("PLAYGROUND_CONTACT", "me")
    monkeypatch.setenv("PLAYGROUND_ALLOW_PRIVATE", "1")
    assert Network.from_environment() == Network("SEARCH", "WIKIPEDIA", "GEOCODING", contact="me")
    assert Network.from_environment(allow_private=True).allow_private


def test_importing_the_tools_loads_no_heavy_library():
    modules = ", ".join(tool.__module__ for tool in TOOLS)
    code = f"import sys, {modules}; print(*{{'ddgs', 'httpx2', 'trafilatura'}} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[3]).strip()
