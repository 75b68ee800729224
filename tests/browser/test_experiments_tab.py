import pytest
from playwright.sync_api import expect

from tests.browser.driving import press, tab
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
        expect(shown.locator(".outcome")).to_contain_text("function-calling · budget 1,500")
        page.wait_for_url("**/?experiment=*")
        page.reload()
        expect(shown.locator(".progress")).to_contain_text("32 of 32 runs")

        tab(page, "Runs")
        expect(page.locator(".pg-runs footer")).to_contain_text("of 6")
        page.get_by_label("Trials").check()
        expect(page.locator(".pg-runs footer")).to_contain_text("of 62")
        page.get_by_label("Tick all on this page").check()
        page.locator(".pg-runs").get_by_role("button", name="Results").click()
        expect(shown.get_by_label("Experiment", exact=True)).to_contain_text("50 runs ticked")
        expect(shown.locator(".outcome")).to_contain_text("SmolLM2")
