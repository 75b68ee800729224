from contextlib import closing

import pytest
from playwright.sync_api import expect

from playground.service.playground import Playground
from tests.browser.driving import press
from tests.results.support import add_group
from tests.support import serving

pytestmark = pytest.mark.slow


def test_a_summary_is_a_link_that_leads_to_runs_plots_and_a_report(visit, tmp_path):
    with closing(Playground(tmp_path)) as playground:
        add_group(playground.store, "00 " * 8 + "11", day=1, version="1.9", user="<b>ann</b>")
        add_group(playground.store, "11 " * 8 + "10", day=2, version="1.10", user="bo")
    with serving(tmp_path, "--read-only") as server:
        page = visit(f"{server.url}/?tab=runs")
        press(page, "Summary")
        sentence = page.locator(".run-view .sentence h1")
        expect(sentence).to_contain_text("Version 1.10 scores 94% and version 1.9 scores 11%.")
        page.locator("[data-column=flipped] button:enabled").click()
        expect(page.locator("dialog.behind .trial").first).to_contain_text("2/2 → 1/2")
        press(page, "Close")

        page.get_by_label("Group by", exact=True).select_option("user")
        expect(sentence).to_contain_text("user <b>ann</b> scores 11%")
        page.reload()
        press(page, "user bo")
        expect(page.locator(".listing footer")).to_contain_text("of 18")
        page.go_back()
        expect(sentence).to_contain_text("user <b>ann</b>")

        press(page, "Report")
        with page.expect_download() as download:
            press(page, "Save")
        download.value.save_as(report := tmp_path / "summary.html")
        press(page, "Over time")
        press(page, "By version")
        expect(page.locator(".over-time .plot").first.locator(".xtick")).to_have_text(["1.9", "1.10"])
        assert "view=time&by=user&over=version" in page.url
    opened = page.context.new_page()
    opened.goto(report.as_uri())
    expect(opened.locator(".standings tbody tr")).to_have_count(2)
    expect(opened.locator(".over-time h2")).to_have_text(["By day", "By version"])
    opened.close()
