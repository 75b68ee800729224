import re

import pytest
from playwright.sync_api import expect

from playground.samples import recordings
from tests.browser.driving import act, press, tab
from tests.support import script_file, serving

pytestmark = pytest.mark.slow


def test_from_the_recording_through_an_experiment_of_one_s_own_to_ticked_runs(visit, home, tmp_path):
    model = script_file(tmp_path, ("387", "Final Answer: 17802"), ("", "Final Answer: 1", 0.5))
    with serving(home, "--model", model) as server:
        page = visit(server.url)
        tab(page, "Experiments")
        shown = page.locator(".pg-experiments")
        expect(shown.locator(".progress")).to_contain_text("A recording · 24 of 24 runs")

        shown.get_by_label("Function calling").check()
        shown.get_by_label("Budgets").fill("wide")
        expect(shown.locator(".design > footer .problem")).to_contain_text("budget")
        shown.get_by_label("Budgets").fill("1,500, 3000")
        expect(shown.locator(".design > footer")).to_contain_text("32 runs: roughly")
        press(page, "Run the experiment")
        page.get_by_role("dialog", name="Run it anyway?").get_by_role("button", name="Run").click()
        expect(shown.locator(".progress")).to_contain_text("left")
        shown.get_by_role("button", name="Stop").click()
        expect(shown.locator(".progress")).to_contain_text("Stopped")
        shown.get_by_role("button", name="Resume").click()
        expect(shown.locator(".progress")).to_contain_text("Finished · 32 of 32 runs")
        expect(shown.locator(".outcome")).to_contain_text("Function calling · budget 1,500")
        expect(shown.locator(".setup")).to_contain_text("Budgets: 1,500 tokens, 3,000 tokens")
        expect(shown.locator(".winners")).to_contain_text("Every setting has Full history")
        shown.get_by_role("button", name="Rename").click()
        shown.locator("dialog[open]").get_by_label("Name").fill("<b>Two</b>  budgets")
        shown.locator("dialog[open]").get_by_role("button", name="Save").click()
        expect(shown.get_by_label("Experiment", exact=True)).to_contain_text("<b>Two</b> budgets")
        page.wait_for_url("**/?experiment=*")
        page.reload()
        expect(shown.locator(".progress")).to_contain_text("32 of 32 runs")

        tab(page, "Runs")
        recorded = len(recordings())
        expect(page.locator(".pg-runs footer")).to_contain_text(f"of {recorded}")
        page.get_by_label("Experiments' runs").check()
        expect(page.locator(".pg-runs footer")).to_contain_text(f"of {recorded + 24 + 32}")
        page.get_by_label("Tick all on this page").check()
        page.set_viewport_size({"width": 1024, "height": 720})
        assert page.locator(".pg-runs td.task").first.bounding_box()["width"] > 250
        for control in page.locator(".pg-runs :is(header, tbody tr:first-child) button:visible").all():
            expect(control).to_be_in_viewport(ratio=1)
        act(page, "Export")
        page.get_by_label("from the right runs").check()
        expect(page.locator(".pg-runs dialog .notice")).to_contain_text(
            re.compile(r"Left out \d+ of 50 runs")
        )
        press(page, "Cancel")
        act(page, "Results")
        expect(shown.get_by_label("Experiment", exact=True)).to_contain_text("50 runs ticked")
        expect(shown.locator(".outcome")).to_contain_text("SmolLM3")
