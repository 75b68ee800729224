"""Timing a page in the browser. Every time runs until the frame that shows the result has been painted."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from statistics import median

from playwright.sync_api import Browser, Locator, Page

from benchmarks.servers import TIMEOUT_SECONDS

CLICKS = 7
SETTLE_SECONDS = 2


@dataclass(frozen=True)
class Site:
    link: str
    """The path of a trace's page. The trace id is appended."""
    rows: str
    detail: str
    """This and `rows` are selectors."""
    plots: str | None = None


OUR_SITE = Site("/?run=", "[data-step]", "[data-detail] > .scroll", ".budget .plot .point")
MLFLOW_SITE = Site(
    "/#/experiments/0/traces?traceId=tr-",
    "[data-testid^=timeline-tree-node-]",
    "[data-testid=model-trace-explorer-content-tab]",
)

_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
_WATCH = f"""([selector, trigger]) => {{
  const text = () => document.querySelector(selector)?.textContent;
  const before = text();
  window.took = new Promise((resolve) =>
    addEventListener(trigger, ({{ timeStamp }}) => {{
      const observer = new MutationObserver(async () => {{
        if (!text() || text() === before) return;
        observer.disconnect();
        resolve((await {_PAINTED}) - timeStamp);
      }});
      observer.observe(document.body, {{ childList: true, subtree: true, characterData: true }});
    }}, {{ once: true, capture: true }}));
}}"""


def shown(page: Page, *selectors: str) -> float:
    """Seconds from the start of navigation until all of these are on the screen."""
    page.wait_for_function("all => all.every((one) => document.querySelector(one))", arg=selectors)
    return float(page.evaluate(_PAINTED)) / 1000


def change(page: Page, selector: str, target: Locator, text: str | None = None) -> float:
    """Milliseconds from a click on the target, or from typing into it, until that part shows another text."""
    time.sleep(SETTLE_SECONDS / 4)
    page.evaluate(_WATCH, [selector, "pointerdown" if text is None else "input"])
    if text is None:
        target.click()
    else:
        target.fill(text)
    return float(page.evaluate("window.took"))


@contextmanager
def opened(browser: Browser, site: Site, url: str, trace_id: str) -> Iterator[tuple[Page, float]]:
    """Opens a trace in a new profile. Yields the page and the seconds until its rows and detail showed."""
    with closing(browser.new_page(viewport={"width": 1600, "height": 1000})) as page:
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page.goto(url + site.link + trace_id, wait_until="commit")
        yield page, shown(page, site.rows, site.detail)


def open_trace(browser: Browser, site: Site, url: str, trace_id: str) -> dict[str, float]:
    with opened(browser, site, url, trace_id) as (page, seconds):
        found = {"link": seconds, "plots": shown(page, site.plots) if site.plots else seconds}
        time.sleep(SETTLE_SECONDS)
        rows = page.locator(site.rows)
        # Rows that are in view on both pages, model calls and tool calls in turn.
        first = rows.count() - CLICKS - 1 if site is OUR_SITE else 1
        return found | {
            "click": median(change(page, site.detail, rows.nth(first + i)) for i in range(CLICKS))
        }


def open_runs(browser: Browser, url: str, words: list[str]) -> dict[str, float]:
    """Times a click on the Runs tab until its table shows, and a search for each word until its
    results do.
    """
    with closing(browser.new_page(viewport={"width": 1600, "height": 1000})) as page:
        page.goto(url)
        shown(page, OUR_SITE.detail)
        time.sleep(SETTLE_SECONDS)
        table = ".pg-runs .scroll"
        found = {"page": change(page, table, page.get_by_role("tab", name="Runs", exact=True))}
        search = page.get_by_label("Search runs")
        for word in words:
            change(page, table, search, "nowhere")
            found[word] = change(page, table, search, word)
        return found
