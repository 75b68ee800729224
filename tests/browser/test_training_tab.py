"""The page's part alone: the trainings here are written into the store, so no PyTorch is needed."""

import pytest
from playwright.sync_api import expect

from playground.training import process
from playground.training.evaluation import FILE, Evaluation
from playground.training.job_config import Toolformer, ToolformerConfig
from playground.training.texts import Text
from playground.training.toolformer_calls import AnnotatedText, Call
from storage import Store
from storage.experiments import Task
from storage.records import encode
from storage.trainings import Training
from tests.browser.driving import press, tab
from tests.support import AWKWARD, serving

pytestmark = pytest.mark.slow


def test_a_training_is_followed_stopped_and_its_calls_filtered(visit, server, playground):
    trainings, settings = playground.store.trainings, Toolformer()
    trainings.add(Training("toolformer-1", 1, "toolformer", settings.model_dump(), data=AWKWARD))
    page = visit(f"{server.url}/?training=toolformer-1")
    shown = page.locator(".pg-training")
    expect(shown.locator(".about")).to_contain_text(AWKWARD)
    expect(shown.locator(".install")).to_contain_text("" if process.installed() else "torch==")
    expect(shown.get_by_role("button", name="Train", exact=True)).to_be_enabled(enabled=process.installed())

    found = (Call(2, "calculator(6*7)", "42", 0.8), Call(2, "calculator(6+7)", "13", 0.1), Call(2, AWKWARD))
    order = ToolformerConfig(settings, (), (), (AnnotatedText(Text(f"So 42. {AWKWARD}", ""), found),))
    live = {"stage": "Training", "share": 0.5, "seconds_left": 200, "losses": {"with calls": [3, 2, 1]}}
    trainings.update("toolformer-1", calls=encode(order), **live)
    expect(shown.locator(".progress")).to_contain_text("Training · about 3 min left")
    expect(shown.locator(".scatterlayer .point")).to_have_count(3)
    expect(shown.locator(".call.kept")).to_have_text("✓ calculator(6*7) → 42saves 0.80")
    expect(shown.locator(".calls .text > p")).to_contain_text(AWKWARD)
    shown.get_by_role("slider").fill("0.85")
    expect(shown.locator(".call.rejected")).to_contain_text("6*7")
    expect(shown.locator(".calls header")).to_contain_text("0 of 1 texts")

    with page.expect_response("**/stop-training?*"):
        press(page, "■ Stop")
    assert trainings.stop_requested("toolformer-1")
    trainings.finish("toolformer-1", "stopped")
    expect(shown.locator(".measured")).to_contain_text("no model was saved")
    # Delete has taken the place of Stop, so a click so soon would count as half of a double click.
    shown.get_by_role("button", name="Delete").press("Enter")
    shown.locator("dialog").get_by_role("button", name="Delete").click()
    expect(shown.locator(".nothing")).to_be_visible()
    assert not page.evaluate("window.ran")


def test_a_choice_on_compare_is_kept_changed_and_taken_back(visit, server, playground, run):
    a, b = (run(lambda _, n=n: f"Final Answer: {n}", "Name a number.").run.id for n in (1, 2))
    page = visit(f"{server.url}/?compare={a},{b}")
    preferences = playground.store.preferences
    for letter, wanted in (("A", (a, b)), ("B", (b, a))):
        page.get_by_label(f"{letter} is better").click()
        expect(page.get_by_label(f"{letter} is better")).to_have_attribute("aria-pressed", "true")
        assert preferences.all() == [wanted]
    press(page, "Swap")
    expect(page.get_by_label("A is better")).to_have_attribute("aria-pressed", "true")
    press(page, "1 choice saved")
    expect(page.locator(".pg-training form").first).to_contain_text("You have made 1 choice on Compare.")
    page.locator(".pg-training .design").get_by_role("button", name="Export the data").click()
    with page.expect_download() as saved:
        page.locator(".pg-training dialog").get_by_role("button", name="Save").click()
    assert '"chosen": [{"role": "assistant", "content": "Final Answer: 2"}]' in saved.value.path().read_text()
    tab(page, "Compare")
    page.get_by_label("A is better").click()
    expect(page.get_by_label("A is better")).to_have_attribute("aria-pressed", "false")
    assert preferences.all() == []


def test_what_is_trained_while_the_page_is_open_can_be_picked(visit, home):
    with serving(home) as server:
        page, trainings = visit(server.url), Store(home / "runs.db").trainings
        for created, kind in enumerate(("reward", "finetune")):
            trainings.add(Training(id := f"{kind}-1", created, kind, {"seed": 0}))
            trainings.folder(id).mkdir(parents=True)
            trainings.finish(id, "finished")
        exam = Evaluation(
            (("a", Task("1", {"task": "Held out?", "expected": "1"})),), {"tools": ["calculator"]}
        )
        (trainings.folder("finetune-1") / FILE).write_text(encode(exam))
        tab(page, "Training")
        expect(page.locator(".pg-training .offer")).to_contain_text("1 task that it was not trained on")
        press(page, "Use in Playground")
        expect(page.get_by_label("Model", exact=True).first).to_have_value("Fine-tuned · finetune-1")
        expect(page.locator("#task textarea")).to_have_value("Held out?")

        tab(page, "Training")
        page.locator(".pg-training").get_by_label("Training", exact=True).select_option("reward-1")
        press(page, "Use as the judge in Best of N")
        expect(page.locator("#strategy input")).to_have_value("Best of N")
        page.get_by_text("More: prompts").click()
        expect(page.locator("#judge input")).to_have_value("reward-1")
        press(page, "Run")
        expect(page.locator("#form-message")).to_contain_text("not a model folder")
