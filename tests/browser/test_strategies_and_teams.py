"""Picking a strategy, its picture, and the Teams tab."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.driving import badge, click_on, detail, pick, press, show_view, step, tab
from tests.support import AWKWARD, cast, picture, results, script_file, serving

pytestmark = pytest.mark.slow


def test_the_picker_explains_and_the_form_hides_what_does_not_apply(visit, server):
    page = visit(server.url)
    page.get_by_label("Strategy", exact=True).click()
    option = page.get_by_role("option", name="Chain of thought")
    drawn = option.evaluate(
        "node => ['::before', '::after'].map(part => getComputedStyle(node, part).content)"
    )
    assert drawn == ['"Reasoning"', '"For puzzles that need no tools. About 1 call."']
    option.click()
    expect(page.locator("#tools")).to_be_hidden()
    expect(page.locator("#memory")).to_be_hidden()
    pick(page, "Strategy", "Tree of thought")
    page.locator("#more > button").click()
    expect(page.get_by_label("Beam")).to_be_visible()
    expect(page.get_by_label("Threshold")).to_be_hidden()
    pick(page, "Search", "depth-first")
    expect(page.get_by_label("Threshold")).to_be_visible()
    expect(page.get_by_label("Beam")).to_be_hidden()
    pick(page, "Strategy", "Coordinator")
    expect(page.locator("#tools")).to_be_visible()
    expect(page.get_by_label("Specialists", exact=True)).to_have_value("Specialists")
    pick(page, "Strategy", "ReAct")
    expect(page.get_by_label("Specialists", exact=True)).to_be_hidden()


def test_a_tree_is_linked_to_the_trace_and_turns_back_by_iteration(visit, server, run):
    def worker(request):
        return (
            f"Final Answer: {AWKWARD}" if results(request) else f"Action: calculator[{request.sampling.seed}]"
        )

    trace = run(cast(worker=worker, judge="Score: 3", teacher="Think again."), strategy="lats")
    page = visit(f"{server.url}/?run={trace.run.id}")
    page.get_by_label("Enlarge the picture").click()
    expect(page.locator(".pg-run .budget")).to_be_hidden()
    expect(page.locator(".graph .caption")).to_contain_text("No path passed")
    expect(page.locator(".graph .scatterlayer")).to_contain_text("<plan>x</plan>")
    for caption in ("after iteration 3", "after iteration 2", "after iteration 1"):
        page.get_by_label("Earlier picture").click()
        expect(page.locator(".graph .caption")).to_have_text(caption)
    expect(page.locator(".graph .textpoint")).to_have_count(4)
    click_on(page, page.locator(".graph .textpoint", has_text="Answer:"))
    expect(detail(page, picture(trace)["1.1"].step)).to_be_visible()
    expect(page.locator(".graph .caption")).to_have_text("after iteration 1")
    assert page.evaluate("window.ran") is None


def test_a_large_picture_opens_whole_and_tokens_show_by_branch(visit, server, run):
    trace = run(
        lambda _: "Answer: 7",
        strategy="self-consistency",
        options={"samples": 40},
        limits={"model_calls": 35},
    )
    page = visit(f"{server.url}/?run={trace.run.id}")
    expect(page.locator(".pg-run .summary .tag")).to_have_text("Best so far")
    press(page, "Zoom in")
    expect(page.locator(".graph .textpoint", has_text="Path")).to_have_count(40)
    show_view(page, "Tokens by agent")
    click_on(page, page.locator(".panel .barlayer .point").first)
    expect(detail(page, 1)).to_be_visible()
    expect(step(page, 1)).to_contain_text("in all")


def test_a_team_is_edited_saved_shared_and_run(visit, tmp_path):
    model = script_file(tmp_path, ("Your turn, Editor", "APPROVED"), ("", "Final Answer: A draft."))
    with serving(tmp_path / "home", "--model", model) as server:
        page = visit(server.url)
        tab(page, "Teams")
        press(page, "Add a role")
        role = page.locator(".pg-teams .role").last
        role.get_by_label("Role", exact=True).fill("Editor")
        role.get_by_label("Duty").select_option("review")
        role.get_by_label("Tools").fill("telepathy")
        page.locator(".pg-teams header").get_by_label("Name").fill("<b>Desk</b>")
        press(page, "Save a copy")
        expect(page.locator(".pg-teams .notice")).to_contain_text(
            "Editor: There is no tool named 'telepathy'"
        )
        role.get_by_label("Tools").fill("none")
        with page.expect_download() as download:
            press(page, "Export")
        shared = json.loads(download.value.path().read_bytes())
        assert [role["tools"] for role in shared["roles"]] == [None, [], []]
        press(page, "Use as a team")
        expect(page.get_by_label("Team", exact=True)).to_have_value("<b>Desk</b>")
        press(page, "Run")
        expect(page.locator(".graph .caption")).to_have_text("Approved in round 1")
        expect(badge(page)).to_be_visible()

        tab(page, "Teams")
        press(page, "Delete")
        page.locator("dialog").get_by_role("button", name="Delete").click()
        expect(page.locator(".pg-teams .team-list")).not_to_contain_text("Desk")
        tab(page, "Playground")
        press(page, "Use settings")
        expect(page.get_by_label("Team", exact=True)).to_have_value("<b>Desk</b> (as it ran)")
        tab(page, "Teams")
        page.locator(".pg-teams input[type=file]").set_input_files(download.value.path())
        expect(page.locator(".pg-teams .role")).to_have_count(3)
        press(page, "Save")
        expect(page.locator(".pg-teams .team-list")).to_contain_text("Researcher, Writer, Editor")
