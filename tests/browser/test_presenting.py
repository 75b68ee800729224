"""Present on the page, and reports opened from disk."""

import pytest
from playwright.sync_api import expect

from playground.runtime.spec import RunSpec
from playground.ui.report import ReportRequest, build_report
from storage.runs import Query
from tests.browser.driving import act, detail, press, show_view, step
from tests.experiments.support import experiment, sums
from tests.support import AWKWARD, in_turn, script_file

pytestmark = pytest.mark.slow

ANSWER = "It is **4242**:\n\n- one\n- <img src=/loaded> ![x](/loaded)\n\n| a | b |\n|---|---|\n| 1 | 2 |"
SUM = in_turn("Thought: I add.\nAction: calculator[4200+42]", f"Final Answer: {ANSWER}")
CHANGING = [
    "Run again",
    "Export",
    "Note",
    "Edit and fork",
    "Ask",
    "Explain",
    "Blame",
    "Judge",
    "Swap",
    "Actions",
]


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a report from disk, offline. It may raise no error, break no policy and ask for nothing."""
    trouble, page = [], browser.new_page(viewport={"width": 1280, "height": 800}, offline=True)
    path = tmp_path / "report.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda r: r.url.startswith((path.as_uri(), "data:", "blob:")) or trouble.append(r.url))

    def opened(data):
        path.write_bytes(data)
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert not trouble


def expect_nothing_to_change(page):
    expect(page.locator("option", has_text="What if")).to_have_count(0)
    for name in [*CHANGING, "Try this step again", "Mark right", "Mark wrong", "Report"]:
        expect(page.get_by_role("button", name=name, exact=True)).to_have_count(0)


def test_keys_walk_a_run_whose_answer_comes_last_and_formatted(visit, server, run):
    page = visit(f"{server.url}/?run={run(SUM, 'Add them.', expected='4242').run.id}")
    act(page, "▶ Present")
    stage = page.locator(".present .stage")
    expect(stage).to_contain_text("given its task")
    page.keyboard.press("ArrowRight")
    expect(stage.locator(".sentence")).to_have_text("The model decides to use calculator.")
    expect(stage.locator(".drawn")).to_contain_text("1 model call")
    expect(page.locator(".present")).not_to_contain_text("4242")
    expect(stage.locator(".badge")).to_have_count(0)

    page.keyboard.press("End")
    expect(stage.locator(".answer strong")).to_have_text("4242")
    expect(stage.locator(".answer li")).to_have_text(["one", "<img src=/loaded> ![x](/loaded)"])
    expect(stage.locator(".answer td")).to_have_text(["1", "2"])
    expect(stage.locator(".sources")).to_contain_text('calculator("4200+42")')
    page.keyboard.press("Home")
    expect(page.locator(".present")).not_to_contain_text("4242")
    press(page, "Next")
    page.keyboard.press("Space")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    for key in "+++":
        page.keyboard.press(key)
    expect(stage.locator(".answer")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator(".present")).to_have_count(0)


def test_a_question_from_the_room_runs_on_both_sides_with_their_settings(visit, server, playground, tmp_path):
    model = script_file(tmp_path, ("room", "Final Answer: Hello."), ("", "Final Answer: 1"))
    specs = [
        RunSpec(task="First?", expected="1", model=model, memory=memory) for memory in ("full", "window")
    ]
    ids = [playground.wait(playground.start(spec), 120).id for spec in specs]
    page = visit(f"{server.url}/?compare={','.join(ids)}")
    page.locator(".pg-compare").get_by_role("button", name="Present").click()
    page.get_by_label("Speed").select_option("8")
    page.get_by_label("A question from the room").fill("From the room?")
    before = playground.store.runs.count(Query())
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page.locator(".present h1")).to_have_text("From the room?")
    expect(page.locator(".present .answer")).to_have_text(["Hello."] * 2)
    expect(page.locator(".present .outcome-line")).to_contain_text(["was not checked"] * 2)
    expect(page.locator(".present .stage-head")).to_contain_text(["Full history", "Sliding window"])
    assert playground.store.runs.count(Query()) == before + 2


def test_a_runs_report_from_the_page_works_from_disk_and_keeps_text_as_text(visit, server, run, opened):
    thought = f"{AWKWARD} </script><!-- {'🎉 ' * 2500}the very end"
    script = in_turn(f"Thought: {thought}\nAction: calculator[1+1]", "Final Answer: 777")
    page = visit(f"{server.url}/?run={run(script, AWKWARD, expected='2').run.id}")
    act(page, "Export")
    page.get_by_label("Report: one HTML file").check()
    with page.expect_download() as saved:
        press(page, "Save")

    page = opened(saved.value.path().read_bytes())
    assert page.locator(".lead h1").text_content() == AWKWARD
    expect(page.locator(".lead")).to_contain_text("The agent's answer is wrong.")
    step(page, 1).click()
    reply = detail(page, 1).locator(".own")
    reply.get_by_role("button", name="show more").click()
    expect(reply).to_have_text(f"Thought: {thought}\nAction: calculator[1+1]")
    page.locator(".budget .plot").hover()
    with page.expect_download() as picture:
        page.locator(".budget .snapshot").click()
    assert picture.value.path().read_bytes().startswith(b"\x89PNG")
    show_view(page, "Context map")
    expect(page.locator(".panel .heatmaplayer image")).to_be_attached()
    show_view(page, "Diagnose")
    expect(page.locator(".diagnose .finding").first).to_be_visible()
    expect_nothing_to_change(page)
    page.locator(".lead").get_by_role("button", name="Present").click()
    press(page, "Next")
    expect(page.locator(".present blockquote")).to_contain_text("<script>window.ran = 1</script>")
    expect_nothing_to_change(page)
    assert page.evaluate("window.ran") is None


def test_an_experiments_report_leads_to_the_runs_that_disagree(playground, opened):
    def script(cell, _):
        return f"Final Answer: {2 * cell.task + 95 * cell.setting * cell.task}"

    id = experiment(playground, sums(2), {"good": {}, "bad": {"budget": 9000}}, script)
    page = opened(build_report(playground.store, ReportRequest(experiment=id, disagreeing=True)))
    expect(page.locator(".lead")).to_contain_text("“bad” was right in 1 of 2 runs.")
    press(page, "Tasks")
    expect(page.locator(".views .plot")).to_contain_text("What is 1 + 1?")
    press(page, "bad")
    expect(page.locator(".behind .trial")).to_have_count(2)
    expect_nothing_to_change(page)
    press(page, "Compare")
    expect(page.locator(".pg-compare .opened mark")).to_have_text(["97", "2"])
    expect_nothing_to_change(page)
    press(page, "Open step 1 of B")
    expect(detail(page, 1)).to_contain_text("Final Answer: 2")
