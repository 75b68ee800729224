"""Unclear runs on the page: where they show, and how a person, a judge or a rescore changes a verdict."""

import pytest
from playwright.sync_api import expect

from tests.browser.driving import badge, press, show_view, tab
from tests.experiments.support import experiment, sums
from tests.loopback import Loopback, says
from tests.scoring.support import call, chat, import_chats
from tests.support import in_turn

pytestmark = pytest.mark.slow

HEDGE = "Final Answer: It is either 4 or 5."


def cell(page, column):
    return page.locator(f".results [data-column={column}]").first


def test_an_unclear_run_shows_its_reason_and_is_settled_in_one_click(visit, server, run):
    unclear, right = (run(in_turn(reply), expected="4", also_accepted=("IV",)).run for reply in (HEDGE, "4"))
    page = visit(f"{server.url}/?compare={unclear.id},{right.id}")
    expect(page.locator(".pg-compare .reason").first).to_have_text(unclear.score_note)
    tab(page, "Runs")
    expect(page.locator("td.result", has_text="? Unclear")).to_contain_text(unclear.score_note)
    page = visit(f"{server.url}/?run={unclear.id}")
    expect(badge(page).first).to_have_text("? Unclear")
    expect(page.locator(".verdict-reason")).to_contain_text(unclear.score_note)
    expect(page.locator(".pg-run")).to_contain_text("expected 4 or IV")
    press(page, "✕ Wrong")
    expect(badge(page).first).to_have_text("✕ Wrong (marked)")
    press(page, "Clear the mark")
    expect(badge(page).first).to_have_text("? Unclear")


def test_an_imported_conversation_is_headed_by_its_task_and_the_tips_name_its_panes(
    visit, server, playground
):
    (run,) = import_chats(playground.store, chat([("run_report", {})], ["Is my order late?", "Thanks."]))
    page = visit(f"{server.url}/?run={run.id}", first_time=True)
    expect(page.locator(".pg-run h1")).to_have_text("Is my order late?")
    tips = page.locator("#tips li:visible b")
    expect(tips).to_have_text(["Conversation:", "Token budget:"])
    show_view(page, "Plan and budget")
    expect(tips).to_have_text(["Plan:", "Token budget:", "Steps:"])


def test_checks_show_beside_the_run_which_then_becomes_a_test(visit, server, playground):
    made = [("run_report", {}), ("refund_order", {"order": "A1"})]
    record = chat(made, ["Hello.", "Refund A2."], expected_calls=[call("refund_order", {"order": "A2"})])
    (run,) = import_chats(playground.store, record)
    page = visit(f"{server.url}/?run={run.id}")
    expect(page.locator(".checks .differs")).to_have_text('order"A2""A1"')
    expect(page.locator(".checks header")).to_contain_text("0 of 2 passed")
    page.get_by_text("Which tools change things").click()
    page.get_by_label("What run_report does").select_option("reads")
    expect(page.locator(".checks header")).to_contain_text("1 of 2 passed")
    page.get_by_role("button", name="Actions").click()
    page.get_by_role("button", name="Make it a test").click()
    page.get_by_label("Turn 2", exact=True).fill("Refund A2, please.")
    page.get_by_role("button", name="Add to the set").click()
    expect(page.locator(".summary")).to_contain_text("It is in the task set")
    assert playground.store.task_sets.get("My tasks")["tasks"][0]["settings"]["task"] == "Refund A2, please."


def test_a_stored_verdict_changes_when_the_run_is_scored_again(visit, server, run, playground):
    id = run(in_turn("5"), expected="4").run.id
    playground.store.runs.update(id, verdict=True)
    page = visit(f"{server.url}/?run={id}")
    expect(badge(page).first).to_have_text("✓ Right")
    show_view(page, "Diagnose")
    press(page, "Score again")
    expect(badge(page).first).to_have_text("✕ Wrong")
    expect(page.locator(".diagnose .review")).to_contain_text("1 from right to wrong")


def test_a_person_and_then_a_judge_settle_an_experiment(visit, server, playground):
    def reply(at, _):
        return f"Final Answer: {2 * at.task}" + f" or {2 * at.task + 1}, I am not sure" * (at.task > 0)

    id = experiment(playground, sums(4), {"plain": {}}, reply)
    page = visit(f"{server.url}/?experiment={id}")
    expect(cell(page, "range")).to_have_text("25% to 100%")
    cell(page, "unclear").get_by_role("button").click()
    page.get_by_title("Mark this run wrong").first.click()
    expect(cell(page, "range")).to_have_text("25% to 75%")
    page.keyboard.press("Escape")
    press(page, "Have a model judge the 2 unclear")
    dialog = page.get_by_role("dialog", name="Have a model settle")
    with Loopback(lambda _: says("It agrees. \nVerdict: right", usage=(50, 5))) as judge:
        dialog.get_by_role("combobox").select_option("Another model…")
        dialog.get_by_label("Model name").fill("openai:judge")
        dialog.get_by_label("Base URL").fill(judge.url)
        dialog.get_by_role("button", name="Judge").click()
        expect(page.locator(".results .review:visible")).to_contain_text(
            "settled 2 of 2 unclear runs: 2 right"
        )
    expect(cell(page, "correct")).to_have_text("3/4")
    expect(page.get_by_role("button", name="Have a model judge")).to_be_hidden()
    page.get_by_text("What changed").click()
    press(page, "Score again")
    expect(page.locator(".results .review:visible")).to_contain_text("no verdict changed")


def test_the_form_asks_before_an_experiment_that_would_show_nothing(visit, server, playground):
    page, before = visit(server.url), playground.store.experiments.all()
    tab(page, "Experiments")
    form = page.locator("form.design:visible")
    form.get_by_role("group", name="Memories").get_by_role("checkbox").nth(1).check()
    expect(form.locator("footer")).to_contain_text("will not differ")
    press(page, "Run the experiment")
    expect(page.get_by_role("dialog", name="Run it anyway?")).to_contain_text("will not differ")
    press(page, "Cancel")
    form.get_by_label("Budgets").fill("20")
    expect(form.locator("footer")).to_contain_text("cannot start")
    assert playground.store.experiments.all() == before
