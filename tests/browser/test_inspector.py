import json
import re

import pytest
from playwright.sync_api import expect

from playground import add_tool
from tests.browser.driving import badge, click_on, detail, point_at, press, step, tab
from tests.support import AWKWARD, calls, in_turn, is_planner, is_worker, plan, results, steps_of

REDRAW = """(plot) => new Promise((done) => {
  plot.once("plotly_afterplot", done);
  setTimeout(done, 1000);
  document.body.classList.toggle("dark");
})"""
"""Changes the theme, and returns as soon as the plot is drawn again, or after a second."""


@pytest.mark.slow
def test_awkward_text_is_shown_character_for_character_and_nothing_runs(visit, server, playground, run):
    add_tool(lambda: AWKWARD)

    def script(request):
        if is_planner(request):
            return plan(A=AWKWARD)
        return AWKWARD if results(request) or not is_worker(request) else "Action: missing[x]"

    first = run(
        in_turn(calls(("<lambda>", {})), AWKWARD), AWKWARD, strategy="function-calling", tools=["<lambda>"]
    )
    second = run(script, AWKWARD, strategy="plan-execute", expected=AWKWARD)
    playground.store.runs.update(first.run.id, name=AWKWARD, note=AWKWARD)
    line = " ".join(AWKWARD.split())

    page = visit(f"{server.url}/?run={first.run.id}&step=2", color_scheme="dark")
    assert detail(page, 2).locator(".text").last.inner_text() == AWKWARD
    assert page.locator("[data-answer]").inner_text() == AWKWARD
    expect(step(page, 2)).to_contain_text(line)
    expect(page.locator(".graph .scatterlayer")).to_contain_text("<lambda>")
    press(page, "Use settings")
    expect(page.get_by_label("Task", exact=True)).to_have_value(AWKWARD)
    tab(page, "Runs")
    for trace in (first, second):
        expect(page.locator(f'[data-run="{trace.run.id}"] a')).to_have_text(line)
        page.locator(f'[data-run="{trace.run.id}"]').get_by_label("Tick this run").check()
    press(page, "Compare")
    assert page.locator(".pg-compare h1").inner_text() == AWKWARD
    press(page, "Plans")
    expect(page.locator(".pg-compare .scatterlayer").nth(1)).to_contain_text("<plan>x</plan>")
    assert page.evaluate("window.ran") is None
    expect(page.locator(".pg img, .pg script, .pg plan")).to_have_count(0)


def test_a_click_on_a_plot_counts_though_a_redraw_falls_due_during_it(visit, server, run):
    trace = run(in_turn("Action: calculator[1+1]", "Final Answer: 2"))
    page = visit(f"{server.url}/?run={trace.run.id}")
    point_at(page, page.locator(".budget .barlayer .point").first)
    page.mouse.down()
    page.locator(".budget .js-plotly-plot").evaluate(REDRAW)
    page.mouse.up()
    expect(step(page, 1)).to_have_attribute("aria-selected", "true")


def test_one_selection_links_the_rows_the_bars_the_plan_and_the_detail(visit, server, run):
    def script(request):
        if is_planner(request):
            return in_turn(plan(A="Add up", B="Give up"), plan(C=("Try anew", "A")))(request)
        if "Give up" in request.messages[1].content:
            return "Final Answer: FAILED: no luck"
        return in_turn("Action: calculator[1+1]", "Final Answer: 2")(request) if is_worker(request) else "2"

    trace = run(script, strategy="plan-execute")
    number = {step.detail.node: step.number for step in trace.steps if step.kind == "span"}
    page = visit(f"{server.url}/?run={trace.run.id}")
    expect(page.locator(".graph")).to_contain_text("version 2 of 2")
    expect(page.locator(".graph .scatterlayer")).to_contain_text("Earlier B")
    numbers = page.locator(".pg-run .step .number").all_inner_texts()
    assert numbers == sorted(numbers, key=int)
    click_on(page, page.locator(".graph .textpoint", has_text="Try anew"))
    expect(step(page, number["C"])).to_have_attribute("aria-selected", "true")
    page.keyboard.press("ArrowDown")
    expect(detail(page, number["C"] + 1)).to_contain_text("What the model saw")
    expect(page).to_have_url(re.compile(f"step={number['C'] + 1}$"))
    click_on(page, page.locator(".budget .barlayer .point").first)
    expect(detail(page, 1)).to_contain_text("subtasks")
    expect(page.locator(".graph")).to_contain_text("version 1 of 2")
    expect(page.locator(".graph .scatterlayer")).to_contain_text("failed")

    step(page, number["A"]).get_by_title("Fold").click()
    expect(page.locator(".pg-run .step.tool")).to_have_count(1)
    page.get_by_label("Filter steps").fill("calculator tool")
    expect(page.locator(".pg-run [data-step]")).to_have_count(2)

    press(page, "Agents and tools")
    for call in steps_of(trace, "tool"):
        click_on(page, page.locator(".graph .textpoint", has_text="calculator"))
        expect(detail(page, call.number)).to_be_visible()
        page.mouse.move(0, 0)


@pytest.mark.slow
def test_a_huge_result_is_folded_and_a_long_run_keeps_few_rows_in_the_page(visit, server, run):
    add_tool(lambda: "0123456789" * 500_000, characters=10**7)

    def script(request):
        last = request.messages[-1]
        if last.role != "tool":
            return calls(("<lambda>", {}))
        return calls(("calculator", {"expression": f"{last.content if len(last.content) < 9 else 0}+1"}))

    settings = {
        "tools": ["<lambda>", "calculator"],
        "memory": "window",
        "budget": 900,
        "limits": {"model_calls": 300},
    }
    trace = run(script, strategy="function-calling", **settings)
    sizes = []
    page = visit(f"{server.url}/?run={trace.run.id}&step=600")
    page.on("response", lambda response: "/inspector/" in response.url and sizes.append(response))
    expect(badge(page)).to_have_text("■ Stopped")
    expect(detail(page, 600)).to_be_visible()
    expect(page.locator(".steps .loading")).to_be_empty()
    assert page.locator("[data-step]").count() < 60
    page.locator(".pg-run .list").press("Home")
    page.keyboard.press("ArrowDown")
    detail(page, 2).get_by_role("button", name="show more").click()
    expect(detail(page, 2)).to_contain_text("4,946,000 characters left")
    page.keyboard.press("ArrowDown")
    expect(detail(page, 3)).to_contain_text("<lambda>, cut")
    expect(detail(page, 3).locator(".dropped")).to_contain_text("Step 2, not sent")
    assert max(len(json.dumps(r.json())) for r in sizes if ".js" not in r.url) < 1_000_000


@pytest.mark.slow
def test_runs_are_searched_sorted_named_starred_marked_and_deleted(visit, server, playground, run):
    short, long = (
        run(lambda _, text=text: text, f"Quokka {text[:5]}").run.id for text in ("short", "long " * 50)
    )
    page = visit(server.url)
    tab(page, "Runs")
    rows, row = page.locator("[data-run]"), page.locator(f'[data-run="{short}"]')
    page.get_by_label("Search runs").fill("quok")
    expect(rows).to_have_count(2)
    press(page, "Tokens")
    press(page, "Tokens ↓")
    expect(rows.first).to_have_attribute("data-run", short)

    row.get_by_label("Rename or note").click()
    page.get_by_role("dialog").get_by_label("Name").fill("Baseline")
    page.get_by_role("dialog").get_by_label("Note").fill("Keep this")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    expect(row).to_contain_text("Baseline")
    row.get_by_label("Mark wrong").click()
    expect(row).to_contain_text("✕ Wrong (marked)")
    row.get_by_label("Star").click()
    page.get_by_label("Filter by outcome").select_option("Wrong")
    page.get_by_label("Starred").check()
    expect(rows).to_have_count(1)
    stored = playground.store.runs.get(short)
    assert (stored.name, stored.note, stored.correct, stored.starred) == (
        "Baseline",
        "Keep this",
        False,
        True,
    )

    row.get_by_label("Delete this run").click()
    press(page, "Cancel")
    assert playground.store.runs.get(short)
    row.get_by_label("Delete this run").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator(".pg-runs")).to_contain_text("No run matches")
    assert playground.store.runs.get(long)
    page.goto(f"{server.url}/?run={short}")
    expect(page.locator(".pg-run .notice")).to_contain_text("There is no run with the id")
