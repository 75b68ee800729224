"""A user's own agent on the page: picked, run, rerun only with consent, and never started from a record."""

import shlex

import pytest
from playwright.sync_api import expect

from storage import Store
from tests.browser.driving import act, badge, pick, press, show_view, step, tab
from tests.loopback import Loopback
from tests.recorder.support import KEY, SHOP, shopkeeper
from tests.support import serving

pytestmark = pytest.mark.slow


def agree(page, button="Run them again"):
    """A quick second click on one spot, or Enter with no key in between, would count as a double press."""
    dialog = page.get_by_role("dialog", name="Repeat these calls?")
    expect(dialog).to_contain_text("Step 4 refund_order(12)")
    page.keyboard.press("Tab")
    dialog.get_by_role("button", name=button).press("Enter")
    expect(dialog).to_have_count(0)


def test_an_own_agent_is_run_and_rerun_from_the_page(visit, tmp_path):
    home, log = tmp_path / "home", tmp_path / "tools.log"
    with Loopback(shopkeeper) as provider:
        env = {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": KEY, "LOG": str(log)}
        with serving(home, "--agent", f"shop={SHOP}", **env) as server:
            page = visit(server.url)
            model = page.get_by_label("Model", exact=True)
            pick(page, "Strategy", "ReAct")
            expect(model).not_to_have_value("The agent's own model")
            pick(page, "Strategy", "shop")
            expect(model).to_have_value("The agent's own model")
            expect(page.locator("#tools")).to_be_hidden()
            page.get_by_label("Task", exact=True).fill("Refund order 12")
            press(page, "Run")
            expect(page.locator(".program")).to_contain_text("exited with status 0")
            store = Store(home / "runs.db")
            run = store.runs.get(page.url.split("run=")[1][:12])
            assert (run.answer, run.spec["limits"]["model_calls"]) == ("Result: Refunded", None)

            press(page, "Run again")
            agree(page, "Cancel")
            assert log.read_text().split() == ["get_order", "refund_order"]

            step(page, 2).click()
            press(page, "Edit and fork")
            page.get_by_label("Result", exact=True).fill("404")
            press(page, "Rerun ×10")
            page.get_by_label("The right answer, to judge").fill("404")
            page.keyboard.press("Enter")
            agree(page)
            reruns = page.locator(".reruns")
            expect(reruns).to_contain_text("The edit helps.", timeout=120_000)
            expect(reruns.locator(".side")).to_contain_text(["10 of 10 right", "0 of 10 right"])
            press(page, "Edited, rerun 1: ✓ Right")
            expect(badge(page)).to_contain_text("Right")

            page.goto(f"{server.url}/?run={run.id}")
            act(page, "Ask a follow-up")
            page.get_by_label("Follow-up question").fill("Thanks")
            page.keyboard.press("Enter")
            agree(page)
            expect(page.locator(".pg-run [data-answer]")).to_have_text("Result: Thanks")

            tab(page, "Experiments")
            expect(page.get_by_label("shop", exact=True)).to_be_checked()
            page.get_by_label("First tasks").fill("1")
            with page.expect_response("**/inspector/experiment?*") as started:
                press(page, "Run the experiment")
            (setting,) = store.experiments.design(started.value.json()["id"]).settings
            assert (setting.spec["model"], setting.spec["limits"]["model_calls"]) == ("agent:own", None)

            page.close()

        with serving(home, **env) as server:
            page = visit(f"{server.url}/?run={run.id}")
            show_view(page, "Diagnose")
            press(page, "Blame")
            line = page.get_by_role("dialog", name="No command for this agent").locator("pre").inner_text()
            assert shlex.split(line) == ["agent-playground", "serve", "--agent", f"shop={SHOP}"]
