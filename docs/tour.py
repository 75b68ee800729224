"""Makes the tutorial's screenshots and the README's animation: `make tour`.

It follows docs/tutorial.md on the recorded runs that ship with the program, and calls no model.
It finds each control by the label that the tutorial gives, so it fails if one is renamed.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks.servers import OURS, serving

IMAGES = Path(__file__).with_name("images")
LOST, KEPT = "A window cuts the fact", "Full history keeps the fact"
SETTLE_MS = 2500
FRAME_MS = 3000
TIMEOUT_MS = 120_000


def press(page: Page, label: str) -> None:
    page.get_by_role("button", name=label, exact=True).click()


def pick_example(page: Page, title: str) -> None:
    page.get_by_label("Examples", exact=True).click()
    page.get_by_role("option", name=title).click()
    page.locator(".summary .note", has_text=title).wait_for()


def scenes(page: Page) -> Iterator[str | None]:
    """Brings the page to each frame of the animation, and yields its name if the tutorial shows it too."""
    page.locator(".budget .point").first.wait_for(state="attached")
    page.locator("#form-panel[aria-busy=false]").wait_for()
    yield "run"
    press(page, "Got it")
    pick_example(page, LOST)
    page.get_by_role("button", name="Put it back and fork").wait_for()
    yield "finding"
    page.get_by_label("View", exact=True).select_option("Context map")
    yield None
    press(page, "Forks (1)")
    press(page, "Beside its parent")
    page.locator(".pg-compare .point").first.wait_for(state="attached")
    yield "fork"
    page.get_by_role("tab", name="Runs").click()
    for title in (KEPT, LOST):
        page.get_by_role("row", name=f"Recording{title}").get_by_label("Tick this run").check()
    press(page, "Compare")
    page.locator(".pg-compare").get_by_text(KEPT).first.wait_for()
    yield "compare"
    press(page, "▶ Present")
    page.locator(".stage").first.wait_for()
    page.keyboard.press("End")
    yield None
    page.keyboard.press("Escape")
    page.get_by_role("tab", name="Experiments").click()
    page.locator(".pg-experiments .point").first.wait_for(state="attached")
    yield "experiment"


def main() -> None:
    frames = []
    with (
        TemporaryDirectory() as no_models,  # The page is shown as a newcomer sees it.
        serving(replace(OURS, settings={"PLAYGROUND_CACHE": no_models})) as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(TIMEOUT_MS)
        page.goto(server.url)
        for name in scenes(page):
            page.mouse.move(0, 0)
            page.wait_for_timeout(SETTLE_MS)
            screenshot = Image.open(BytesIO(page.screenshot())).convert("RGB")
            frames.append(screenshot.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1))
            if name:
                frames[-1].save(IMAGES / f"{name}.png", optimize=True)
    frames[0].save(IMAGES / "tour.gif", save_all=True, append_images=frames[1:], duration=FRAME_MS, loop=0)


if __name__ == "__main__":
    main()
