import csv
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from playground.service.playground import Playground
from storage.experiments import Task
from tests.experiments.support import experiment, sums
from tests.support import AWKWARD, serving

pytestmark = pytest.mark.slow

MOUNT = """async (query) => {
  const { Results } = await import("/inspector/js/results.js");
  const root = Object.assign(document.createElement("div"), { className: "pg", id: "mounted" });
  root.style = "position: fixed; z-index: 99; left: 0; top: 90px; width: 950px; height: 680px";
  root.append((window.results = new Results()).node);
  document.body.append(root);
  await window.results.show(query);
}"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = tmp_path_factory.mktemp("results")
    tasks = [*sums(7), Task("odd", {"task": f"={AWKWARD}", "expected": "14"})]
    settings = {"<b>tight</b>": {"budget": 900}, "roomy": {"budget": 9000}}
    with closing(Playground(home)) as playground:
        earlier = experiment(playground, tasks, settings, lambda *_: "Final Answer: 0", name="Before")
        later = experiment(
            playground, tasks, settings, lambda c, _: f"Final Answer: {2 * c.task + 99 * (1 - c.setting)}"
        )
    with serving(home) as server:
        yield server.url, earlier, later


@pytest.fixture
def shown(visit, served):
    page = visit(served[0])
    page.evaluate(MOUNT, {"experiment": served[2]})
    return page.locator("#mounted")


def click_on(shown, mark):
    """Plotly takes its clicks on a layer above the marks."""
    expect(shown.locator(".pattern").first).to_be_visible()  # It comes later, and moves the plot down.
    expect(mark).to_be_visible()
    for _ in range(20):  # The plot is drawn again at its new height, which drops the hover.
        mark.scroll_into_view_if_needed()
        box = mark.bounding_box()
        shown.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
        shown.page.wait_for_timeout(400)
        if shown.locator(".hovertext").is_visible():
            break
    expect(shown.locator(".hovertext")).to_be_visible()
    shown.page.mouse.down()
    shown.page.mouse.up()


def test_a_figure_leads_to_its_runs_where_a_verdict_can_be_overruled(shown):
    expect(shown.locator("h1")).to_contain_text("No memory left anything out")
    expect(shown.locator(".sentence")).to_contain_text("roomy beats <b>tight</b> by 100 points")
    click_on(shown, shown.locator(".point").last)
    expect(shown.locator("dialog h2")).to_have_text("<b>tight</b>8 runs")
    shown.get_by_text("Mark right").first.click()
    expect(shown.locator("[data-column=correct]").last).to_have_text("1/8")
    shown.get_by_text("Clear the mark").click()
    expect(shown.locator("[data-column=correct]").last).to_have_text("0/8")
    id = shown.locator(".trial").last.get_attribute("data-run")
    shown.get_by_title("Open this run").last.click()
    expect(shown.page).to_have_url(re.compile(f"run={id}"))


def test_a_cell_opens_the_two_runs_that_disagree(shown):
    shown.locator("nav [value=tasks]").click()
    expect(shown.locator(".ytick").last).to_contain_text("=<plan>x</plan> <script>")
    click_on(shown, shown.locator(".heatmap-label").first)
    expect(shown.page).to_have_url(re.compile(r"compare=\w+,\w+"))


def test_showing_again_keeps_the_readers_choices(shown, served):
    shown.get_by_text("Reward weights").click()
    shown.get_by_label("for each step").fill("0.25")
    shown.locator("nav [value=earlier]").click()
    shown.get_by_label("The earlier experiment").select_option(served[1])
    expect(shown.locator(".chooser b")).to_have_text(
        "Since Before: 7 tasks mended and 1 broke, over 2 settings."
    )
    row = shown.locator(".moved").first.element_handle()
    shown.page.evaluate("(experiment) => window.results.show({ experiment })", served[2])
    assert row.evaluate("(node) => node.isConnected")
    expect(shown.locator("[data-column=reward]")).to_have_text(["0.75", "−0.25"])
    with shown.page.expect_download() as saved:
        shown.get_by_role("button", name="Export").click()
        shown.get_by_text("CSV by run").click()
    with saved.value.path().open(encoding="utf-8-sig", newline="") as file:
        *_, last = csv.DictReader(file)
    assert (last["task"], last["reward"]) == (f"'={AWKWARD}", "0.75")
    shown.page.evaluate("window.results.show({ selection: { ids: ['nothing'] } })")
    expect(shown.get_by_role("alert")).to_contain_text("There is no run with the id")
