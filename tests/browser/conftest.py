import os
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from playground.service.playground import Playground
from storage import Store
from tests.browser import chromium
from tests.browser.driving import settle
from tests.support import serving

expect.set_options(timeout=30_000)

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
VIEWPORT = {"width": 1280, "height": 800}
FORGET = "() => { try { localStorage.clear(); sessionStorage.clear() } catch {} }"
"""An error page has no storage, and raises."""
SEEN_TIPS = "try { localStorage.setItem('tips-seen', 'yes') } catch {}"


@pytest.fixture(scope="package")
def profile(tmp_path_factory):
    """A browser with caches on disk. Its scope is the package, since Playwright holds an event loop."""
    with sync_playwright() as playwright:
        if not (path := chromium.find()):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(chromium.MISSING)
        folder, options = tmp_path_factory.mktemp("profile"), {"args": FLAGS, "viewport": VIEWPORT}
        context = playwright.chromium.launch_persistent_context(folder, executable_path=path, **options)
        with closing(context):
            context.add_init_script(SEEN_TIPS)
            yield context


@pytest.fixture
def browser(profile):
    return profile.browser


@pytest.fixture
def reused_tab(profile):
    """A tab that tests take in turn. It keeps its compiled scripts, which halves the cost of a load."""
    page = profile.pages[0] if profile.pages else profile.new_page()
    yield page
    if not page.is_closed():
        page.unroute_all()
        page.evaluate(FORGET)
        page.goto("about:blank")
        page.mouse.move(0, 0)


@pytest.fixture
def visit(browser, reused_tab):
    """Opens tabs, which share nothing. None may raise a script error, or ask another server for anything."""
    trouble, pages = [], []

    def visit(url, color_scheme="light", first_time=False):
        page = reused_tab
        if pages or first_time:
            page = stack.enter_context(closing(browser.new_page(viewport=VIEWPORT)))
            if not first_time:
                page.add_init_script(SEEN_TIPS)
        pages.append(page)
        origin = "/".join(url.split("/")[:3])

        def check_request(request):
            if not request.url.startswith((origin, "data:", "blob:")) or request.url.endswith("/loaded"):
                trouble.append(request.url)

        for event, listener in (
            ("pageerror", lambda error: trouble.append(error)),
            ("request", check_request),
        ):
            page.on(event, listener)
            stack.callback(page.remove_listener, event, listener)
        page.emulate_media(color_scheme=color_scheme)
        page.set_default_timeout(60_000)
        page.goto(url)
        settle(page)
        return page

    with ExitStack() as stack:
        yield visit
    assert not trouble


@pytest.fixture(scope="package")
def shared_server(profile, tmp_path_factory):
    home = tmp_path_factory.mktemp("served")
    with serving(home) as server:
        server.home = home
        yield server


@pytest.fixture
def server(shared_server):
    """One server for the tests that need no fresh data folder. Its forms start as on a first visit."""
    state = Store(shared_server.home / "runs.db").state
    for form in ("form", "experiment form"):
        state.put(form, None)
    return shared_server


@pytest.fixture
def playground(server):
    """A second process on that server's database, in which `run` makes runs."""
    with closing(Playground(server.home)) as playground:
        yield playground
