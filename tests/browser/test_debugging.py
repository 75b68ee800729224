"""From a failed run to its cause and to a fork, counting the clicks."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from playground import RunSpec
from tests.browser.driving import badge, detail, press, show_view, step, tab
from tests.diagnosis.support import chat, user
from tests.support import AWKWARD, script_file

TASK = "What is 1234*7?"


def saved(playground, tmp_path, *rules, **settings):
    """A wrong run whose script is a file, so that the server can go on with it."""
    model = script_file(
        tmp_path,
        *rules,
        ("Observation: 8638", "Final Answer: 8368"),
        (TASK, "Action: calculator[1234*7]"),
    )
    return playground.wait(playground.start(RunSpec(task=TASK, model=model, **settings)))


def count_clicks(page):
    page.evaluate("window.clicks = 0; addEventListener('mousedown', () => window.clicks++, true)")
    return lambda: page.evaluate("window.clicks")


def test_the_cause_takes_one_click_and_a_running_fork_at_most_three(visit, server, playground, tmp_path):
    run = saved(playground, tmp_path, ("Observation: slow", "Final Answer: 8638", 600), expected="8638")
    page = visit(f"{server.url}/?run={run.id}&step=1")
    tab(page, "Runs")
    page.get_by_label("Filter by finding").select_option("miscopy")
    expect(page.locator(f'[data-run="{run.id}"] .found')).to_contain_text("Step 3: Miscopied")

    clicks = count_clicks(page)
    page.locator(f'[data-run="{run.id}"] td.model').click()
    expect(detail(page, 3).locator("mark", has_text="8368")).to_be_visible()
    expect(page.locator(".pg-run .summary .finding")).to_contain_text("Step 3:")
    expect(step(page, 3).locator(".found")).to_be_visible()
    expect(page.locator(".pg-run .budget .annotation-text", has_text="⚑")).to_be_attached()
    assert clicks() == 1

    step(page, 2).click()
    expect(detail(page, 2)).to_be_visible()
    detail(page, 2).get_by_role("button", name="Edit and fork").click()
    page.get_by_label("Result", exact=True).fill("slow")
    press(page, "Fork")
    expect(page.locator(".pg-compare .badge.running")).to_be_visible()
    assert clicks() == 1 + 3
    expect(page.locator(".pg-compare .badge.wrong")).to_be_visible()

    page.locator(".pg-compare").get_by_role("button", name="Stop").click()
    page.locator(".pg-compare").get_by_role("button", name="Forks (1)").click()
    page.locator(".pg-compare .family").get_by_role("button", name="From step 2: result edited").click()
    expect(step(page, 1).locator(".reused")).to_be_visible()
    expect(step(page, 2)).to_contain_text("edited")


def test_one_click_opens_a_failure_beside_a_run_that_passed_where_they_part(visit, server, playground):
    for name, card in (("passed", "visa"), ("failed", "amex")):
        turns = (f"Hello, this one {name}.", user("Pay."), ("pay_fare", {"card": card}, "Paid."), "Done.")
        trace = chat(*turns, verdict=name == "passed")
        playground.store.add_trace(replace(trace, run=replace(trace.run, id=name)))
    page = visit(f"{server.url}/?run=failed")
    expect(page.locator(".pg-run .summary .finding")).to_contain_text('that passed gave "visa"')
    press(page, "Compare with the run that passed")
    expect(page).to_have_url(re.compile("compare=failed,passed&steps=3,3"))
    expect(page.locator(".opened")).to_contain_text("amex")
    expect(page.locator(".opened")).not_to_contain_text("Hello")


@pytest.mark.slow
def test_a_refused_edit_keeps_what_was_typed_and_a_stopped_run_resumes(visit, server, playground, tmp_path):
    run = saved(playground, tmp_path, limits={"model_calls": 1})
    page = visit(f"{server.url}/?run={run.id}&step=2")
    detail(page, 2).get_by_role("button", name="Edit and fork").click()
    page.get_by_label("Arguments", exact=True).fill('{"sum": 1}')
    press(page, "Fork")
    expect(page.locator("dialog .problem")).to_contain_text("Wrong arguments for calculator")
    expect(page.get_by_label("Arguments", exact=True)).to_have_value('{"sum": 1}')
    press(page, "Cancel")
    assert len(playground.store.runs.family(run.id)) == 1

    press(page, "Resume")
    expect(page.get_by_label("Max model calls").last).to_have_value("2")
    page.locator("dialog").get_by_role("button", name="Resume").click()
    expect(page.locator(".pg-run [data-answer]")).to_have_text("8368")


@pytest.mark.slow
def test_a_person_judges_notes_blames_and_asks_for_an_opinion(visit, server, playground, tmp_path):
    run = saved(
        playground, tmp_path, ("went wrong first", f"Step 2\nQuote: calculator\nWhy: See step 40. {AWKWARD}")
    )
    page = visit(f"{server.url}/?run={run.id}&step=1")
    show_view(page, "Diagnose")
    panel = page.locator(".pg-run .diagnose")
    expect(panel.get_by_role("button", name="Blame")).to_be_disabled()
    panel.get_by_label("The right answer").fill("8638")
    press(page, "Judge")
    expect(badge(page)).to_contain_text("Wrong")

    press(page, "Note")
    page.get_by_label("Note", exact=True).fill(AWKWARD)
    page.get_by_label("This step is the cause").check()
    page.locator("dialog").get_by_role("button", name="Save").click()
    expect(panel.locator(".finding").first).to_contain_text("Step 1: A person marked")
    assert detail(page, 1).locator(".remark").text_content() == AWKWARD

    expect(panel).to_contain_text("model calls, and never more than")
    press(page, "Blame")
    expect(panel).to_contain_text("too thin: none of 18 reruns came out right")
    expect(panel.locator(".scatterlayer .point")).to_have_count(4)

    press(page, "Explain")
    expect(page.locator("dialog")).to_contain_text("About 1 model call and")
    page.locator("dialog").get_by_role("button", name="Ask").click()
    expect(panel.locator(".opinion")).to_contain_text("40no such step")
    expect(panel.locator(".opinion")).to_contain_text("An opinion from Scripted")
    panel.locator(".opinion").get_by_role("button", name="2").click()
    expect(detail(page, 2)).to_be_visible()
    assert page.evaluate("window.ran") is None

    script_file(tmp_path, ("nothing matches this", ""))
    press(page, "Explain")
    page.locator("dialog").get_by_role("button", name="Ask").click()
    expect(panel.locator(".opinion .problem")).to_contain_text("Explain got no opinion")
    expect(panel.locator(".opinion")).to_contain_text("40no such step")


@pytest.mark.slow
def test_a_run_whose_prompts_have_changed_says_so_before_any_edit(visit, server, playground, tmp_path):
    run = saved(playground, tmp_path, expected="8638")
    playground.store.db.execute("UPDATE steps SET request_hash = 'older' WHERE run_id = ?", [run.id])
    page = visit(f"{server.url}/?run={run.id}&step=2")
    detail(page, 2).get_by_role("button", name="Edit and fork").click()
    expect(page.locator("dialog")).to_contain_text("have changed since this run was made")
    expect(page.locator("dialog textarea")).to_have_count(0)
    page.locator("dialog").get_by_role("button", name="Run again").click()
    expect(page).not_to_have_url(re.compile(run.id))
    expect(badge(page)).to_contain_text("Wrong")
    assert len(playground.store.runs.family(run.id)) == 1
