"""The form's handlers, driven without a browser."""

from types import SimpleNamespace

import gradio as gr
import pytest

from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.service.edits import Edit
from playground.service.playground import Playground
from playground.service.specs import check_prompt_edits, complete_spec, read_spec
from playground.ui.chosen_model import form_model
from playground.ui.forms.events import Events
from playground.ui.forms.form import Form
from tests.support import Script

NOT_IN_THE_FORM = {"try_tool"}
"""The form starts a conversation with an agent, so it has no use for this."""
EVERYTHING = {
    "task": "Which country is Leeds in?\nBe brief.",
    "expected": "UK",
    "also_accepted": ["United Kingdom", "Great\nBritain"],
    "scoring": {"scorer": "f1", "threshold": 0.8},
    "forbidden": ["delete_file"],
    "expected_calls": [{"name": "atlas", "arguments": {"town": "Leeds"}}],
    "call_order": "in order",
    "judge_rubric": "It is polite.\nIt is brief.",
    "tool_effects": {"atlas": "reads"},
    "check_functions": ["looked_it_up"],
    "earlier": ["Hello.", "I have a question\nabout a city."],
    "simulated_user": "You plan a trip.",
    "user_model": "openai:small",
    "user_turns": 3,
    "prompt_edits": [
        {"part": "system", "replaces": "a1", "text": "Answer in French."},
        {"part": "task", "replaces": "b2", "text": "Where is Leeds?"},
    ],
    "model": "openai:large",
    "base_url": "http://127.0.0.1:9/v1",
    "strategy": "function-calling",
    "options": {"prompt": "Be terse.", "retries": 0},
    "tools": ["sql", "atlas", "search"],
    "memory": "window",
    "memory_options": {"turns": 3},
    "budget": 250_000,
    "limits": {"model_calls": None, "tokens": 9000, "cost": 0.5, "seconds": 12.5},
    "temperature": 0.3,
    "reply_tokens": 64,
    "seed": 7,
    "step_mode": True,
    "collection": "Geography",
    "recall_first": True,
    "episodes": True,
    "documents": "Maps",
    "passages": [["Leeds", "A city in England."]],
    "table": "towns.csv",
    "files": {"notes.txt": "North."},
    "tweaks": {"search": {"fail": 0.07}, "sql": {"description": "Asks the table."}},
    "mocks": [
        {"name": "atlas", "description": "Maps.", "parameters": ["town"], "replies": [["a => b", "U\nK"]]}
    ],
}


class Page:
    """Holds the controls' values, as a browser does."""

    def __init__(self, form, playground, launch=None):
        self.form, self.events = form, Events(form, playground, launch or {})
        self.warmed = []
        self.events.warm_up.chosen = self.warmed.append
        controls = (*form.inputs, *form.outputs, form.saved, form.save_name)
        self.values = {control: getattr(control, "value", None) for control in controls}
        self.apply(self.events.open())

    def apply(self, updates):
        for control, update in updates.items():
            if not (isinstance(update, dict) and "__type__" in update):
                self.values[control] = update
            elif "value" in update:
                self.values[control] = update["value"]
        return updates.get(self.events.reply)

    def do(self, handler, typed=None, **event):
        self.values |= typed or {}
        return self.apply(
            getattr(self.events, handler)(self.values, *[SimpleNamespace(**event)] * bool(event))
        )

    def load(self, spec):
        self.events.store.saved.put("Loaded", read_spec(spec).model_dump(mode="json"))
        return self.do("load", {self.form.saved: "Loaded"})

    @property
    def spec(self):
        return read_spec(self.form.read(self.values))


@pytest.fixture(scope="module")
def form(tmp_path_factory):
    playground = Playground(tmp_path_factory.mktemp("form"))
    with gr.Blocks():
        yield Form(playground.store, None, playground.agents)
    playground.close()


@pytest.fixture
def page(form, playground):
    return Page(form, playground)


def test_a_spec_goes_through_the_form_and_a_restart_with_nothing_lost(page, playground):
    spec, default = read_spec(EVERYTHING), RunSpec(task="?")
    assert {name for name, value in spec if value == getattr(default, name)} == NOT_IN_THE_FORM
    page.load(EVERYTHING)
    page.events.remember(page.values)
    assert page.spec == Page(page.form, playground).spec == spec


def test_the_model_is_warmed_for_the_settings_that_the_form_opens_with_and_changes_to(page, form):
    page.values[form.methods["strategy"]] = "function-calling"
    page.events.remember(page.values)
    assert [settings["strategy"] for settings in page.warmed] == ["plan-execute", "function-calling"]


def test_every_example_comes_out_as_it_went_in_and_browsing_them_keeps_a_draft(page, form):
    page.values[form.task.text] = "My own question."
    for title, example in form.examples.items():
        page.do("pick_example", {form.example: title})
        assert complete_spec(page.spec) == complete_spec(example.spec), title
    page.do("undo")
    assert page.spec.task == "My own question."


@pytest.mark.parametrize("restarted", [False, True])
def test_nothing_of_a_loaded_task_judges_another_task(page, form, playground, restarted):
    page.load(EVERYTHING)
    if restarted:
        page.events.remember(page.values)
        page = Page(form, playground)
    page.values[form.task.text] += " "
    assert page.spec.expected == "UK"
    page.values[form.task.text] = "Which country is Lyon in?"
    assert not (page.spec.checked or page.spec.also_accepted or page.spec.passages)
    assert [edit.part for edit in page.spec.prompt_edits] == ["system"]


def test_another_expected_answer_replaces_the_other_answers_and_the_scorer(page, form):
    page.load(EVERYTHING)
    page.values[form.task.expected] = "England"
    assert (page.spec.expected, page.spec.also_accepted, page.spec.scoring) == ("England", (), None)
    assert page.spec.passages


def test_an_example_keeps_the_model_and_the_mocks_and_picking_it_again_changes_nothing(page, form):
    page.load(EVERYTHING)
    page.do("pick_example", {form.example: "Dates", form.bench.mock_name: "half_written"})
    assert (page.spec.base_url, page.spec.mocks[0].name) == (EVERYTHING["base_url"], "atlas")
    assert "atlas" not in page.spec.tools and page.values[form.bench.mock_name] == "half_written"
    page.do("pick_example", {form.sampling["seed"]: 5})
    assert page.spec.seed == 5


def test_each_model_choice_keeps_its_own_name_and_url(page, form):
    model = form.model
    page.do("pick_model", {model.choice: "server"})
    page.do("pick_model", {model.name: "large", model.url: "http://127.0.0.1:9/v1"})
    typed = page.spec
    page.do("pick_model", {model.choice: "ollama"})
    assert (page.spec.model, page.spec.base_url) == ("ollama:", None)
    page.do("pick_model", {model.choice: "server"})
    assert page.spec == typed and typed.base_url == "http://127.0.0.1:9/v1"


def test_a_mistake_in_one_part_does_not_cost_the_others(page, form, playground):
    page.do("pick_model", {form.model.choice: "server", form.sampling["seed"]: 5})
    page.events.remember(page.values)
    page.values |= {form.model.name: "m", form.model.url: "http://127.0.0.1:9", form.limits["cost"]: 0}
    page.events.remember(page.values | {form.task.text: "Half a"})
    spec = Page(form, playground).spec
    assert (spec.seed, spec.model, spec.task, spec.expected) == (5, "openai:m", "Half a", None)


def test_what_this_server_lacks_is_named_and_the_chosen_model_stays(page, form):
    page.load(EVERYTHING)
    reply = page.load({"task": "Go.", "tools": ["search", "teleport"], "model": "script:gone.json"})
    assert "the tool teleport, the model script:gone.json" in reply["error"]
    assert (page.spec.tools, page.spec.model) == (("search",), "openai:large")


def test_the_page_cannot_name_a_script(page, form):
    for choice, name in (("script:own.json", ""), (" Script", "own.json")):
        with pytest.raises(UsageError, match="only the command line"):
            form.read(page.values | {form.model.choice: choice, form.model.name: name})


def test_saved_settings_are_replaced_and_deleted_only_after_a_question(page, form, playground):
    saved = playground.store.saved
    page.do("save", {form.save_name: "Mine", form.sampling["seed"]: 1})
    question = page.do("save", {form.save_name: "mine", form.sampling["seed"]: 2})["question"]
    assert (question["title"], saved.get("Mine")["seed"]) == ("Replace “Mine”?", 1)
    page.do("confirm", **question)
    question = page.do("forget")["question"]
    assert (saved.names(), saved.get("Mine")["seed"]) == (["Mine"], 2)
    page.do("confirm", **question)
    assert saved.names() == []


def test_use_settings_on_a_fork_keeps_its_edited_prompt(page, playground, run):
    parent = run(lambda _: "Final Answer: 4", "Add 2 and 2.")
    model = Script(lambda _: "Final Answer: 4")
    edited = playground.wait(playground.fork(parent.run.id, 1, Edit(prompt={0: "Be terse."}), model=model))
    page.do("pick_model", {page.form.model.choice: "ollama"})
    page.do("use_settings", {page.form.model.name: "large"}, run=edited.id, strategy=None)
    assert [edit.text for edit in page.spec.prompt_edits] == ["Be terse."]
    check_prompt_edits(complete_spec(page.spec))


def test_a_screen_without_the_form_uses_the_model_that_the_form_would_show(form, playground):
    launch = {"model": "openai:launched", "base_url": "http://127.0.0.1:9/v1"}
    playground.store.state.put("form", EVERYTHING)
    page = Page(form, playground, launch)
    assert form_model(playground.store, launch, None)["model"] == page.spec.model == "openai:launched"
    page.values[form.model.name] = "chosen"
    page.events.remember(page.values)
    reloaded = Page(form, playground, launch)
    assert form_model(playground.store, launch, None)["model"] == reloaded.spec.model == "openai:chosen"


@pytest.mark.parametrize(
    ("kind", "setting", "tool"),
    [
        ("document", "documents", "search"),
        ("image", "documents", "describe_image"),
        ("table", "table", "sql"),
    ],
)
def test_an_upload_is_picked_with_the_tool_that_reads_it(page, kind, setting, tool):
    page.load({"task": "Mine.", "tools": ["python"]})
    page.do("use_settings", uploaded={"kind": kind, "name": "New"})
    assert (page.spec.task, getattr(page.spec, setting), list(page.spec.tools)) == (
        "Mine.",
        "New",
        ["python", tool],
    )


@pytest.mark.parametrize("budget", [-50, 12.5])
def test_a_budget_that_is_no_count_is_refused_by_its_label(page, form, budget):
    with pytest.raises(UsageError, match="“Budget” must be a whole number"):
        page.do("run", {form.budget: budget})


def test_run_takes_a_tool_whose_pick_is_still_on_its_way(page, form, playground, monkeypatch):
    started = []
    monkeypatch.setattr(playground, "start", lambda spec, key: started.append(spec))
    page.load({"task": "Hi", "tools": ["search"]})
    page.do("run", {form.tools.more: "calculator", form.model.key: ""})
    assert started[0].tools == ("search", "calculator")
