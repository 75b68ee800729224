from contextlib import closing

import pytest
from playwright.sync_api import expect

from playground import datasets
from playground.service.playground import Playground
from storage.runs import Query
from tests.browser.driving import badge, press
from tests.support import AWKWARD, in_turn, script_file, serving, until

pytestmark = pytest.mark.slow

MOUNT = """async () => {
    const root = Object.assign(document.createElement("div"), { className: "pg" });
    root.style = "position: fixed; top: 60px; right: 0; z-index: 99; width: 290px; align-content: start";
    document.body.append(root);
    const { TaskPicker, addRunsToSet } = await import("/inspector/js/task_picker.js");
    window.picked = [];
    const picker = new TaskPicker(root, () => picked.push(picker.value));
    window.addRuns = (runs) => void addRunsToSet(root, runs).then((set) => picker.refresh(set.name));
    root.append(picker.node);
    await picker.refresh("hops");
}"""


@pytest.fixture
def playground(home):
    """On the folder that these tests serve."""
    with closing(Playground(home)) as playground:
        yield playground


def test_a_file_with_unknown_columns_is_previewed_saved_and_deleted(visit, home, playground, run):
    with serving(home) as server:
        page = visit(server.url)
        page.evaluate(MOUNT)
        dialog, select = page.locator("dialog"), page.get_by_label("Tasks", exact=True)
        press(page, "See its tasks")
        expect(dialog.locator("tbody tr")).to_have_count(8)
        press(page, "Close")

        press(page, "Add your own…")
        page.get_by_label("Pasted tasks").fill("What is 12 * 7? => 84\nName a town.")
        expect(dialog).to_contain_text("2 tasks. From pasted.txt. 1 task will get no verdict")
        text = f'Frage;Lösung\n"{AWKWARD}";3,5\nWie viele?;7\n'
        file = {"name": "<b>quiz.csv", "mimeType": "text/csv", "buffer": text.encode("utf-16")}
        dialog.locator("[type=file]").set_input_files(file)
        expect(dialog).to_contain_text("does not say which column has the tasks")
        page.get_by_label("Column of the tasks").select_option("Frage")
        page.get_by_label("Column of the expected").select_option("Lösung")
        page.get_by_label("Scorer").select_option("judge")
        page.get_by_label("Judge's model").fill(" Script:x.json")
        expect(dialog).to_contain_text("A script cannot be named")
        dialog.get_by_role("button", name="Save").click()
        expect(dialog.locator(".problem")).to_contain_text("A script cannot be named")
        page.get_by_label("Scorer").select_option("number")
        page.get_by_label("Tolerance", exact=True).fill("2%")
        expect(dialog.locator("tbody tr").first).to_contain_text("3.5number · within 2%")
        expect(dialog).to_contain_text("<script>window.ran = 1</script>")
        dialog.get_by_role("button", name="Save").click()
        expect(select).to_have_value("<b>quiz")
        assert datasets.find(playground.store, "<b>quiz").tasks[0].text == AWKWARD

        page.evaluate("runs => addRuns(runs)", [{"id": run(in_turn("Final Answer: 4")).run.id}])
        page.get_by_label("A saved set").fill("<b>quiz")
        press(page, "Add")
        expect(select).to_contain_text("<b>quiz (3)")
        for name in ("See its tasks", "Delete this set", "Delete"):
            press(page, name)
        expect(select).to_have_value("arithmetic")
        assert page.evaluate("[picked, window.ran]") == [["hops", "<b>quiz", "<b>quiz", "arithmetic"], None]


def test_the_form_keeps_scoring_and_documents_until_the_task_is_edited(
    visit, home, playground, run, tmp_path
):
    model = script_file(tmp_path, ("", "Final Answer: x = 3"))
    brought = {"scoring": {"scorer": "tests", "rule": "assert x == 3"}, "passages": [("X", "It is 3.")]}
    source = run(in_turn("Final Answer: x = 2"), "Set x.", model=model, **brought).run

    def started(count):
        press(page, "Run")
        runs, own = playground.store.runs, Query("Set")
        return until(lambda: runs.count(own) == count and runs.find(own)[0]).spec

    with serving(home, "--model", model) as server:
        page = visit(f"{server.url}/?run={source.id}")
        press(page, "Use settings")
        task = page.get_by_label("Task", exact=True)
        expect(task).to_have_value("Set x.")
        spec = started(2)
        assert [spec[name] for name in brought] == [source.spec[name] for name in brought]
        expect(badge(page)).to_have_text("✓ Right")
        task.fill("Set y.")
        spec = started(3)
        assert (spec["scoring"], spec["passages"]) == (None, [])
