import os
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from playground.service.playground import Playground
from tests.browser import chromium
from tests.support import serving

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        if not (path := chromium.find(playwright)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(chromium.MISSING)
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
        with closing(playwright.chromium.launch(executable_path=path, args=flags)) as browser:
            yield browser


@pytest.fixture
def visit(browser):
    """Opens tabs. None may raise a script error, or ask for anything but its own server's files."""
    trouble, pages = [], []

    def visit(url, **options):
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 800}} | options)
        origin = "/".join(url.split("/")[:3])
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda r: r.url.startswith((origin, "data:", "blob:")) or trouble.append(r.url))
        page.on("request", lambda r: r.url.endswith("/loaded") and trouble.append(r.url))
        page.goto(url)
        expect(page.get_by_text("Tokens in a prompt")).to_be_attached(timeout=60_000)
        expect(page.locator("#strategy .info-text")).to_be_attached()
        pages.append(page)
        return page

    yield visit
    for page in pages:
        page.close()
    assert not trouble


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    """One server for the tests that need no fresh data folder."""
    home = tmp_path_factory.mktemp("served")
    with serving(home) as server:
        server.home = home
        yield server


@pytest.fixture
def playground(server):
    """A second process on that server's database, in which `run` makes runs."""
    with closing(Playground(server.home)) as playground:
        yield playground
