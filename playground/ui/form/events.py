"""What the form does when it is used."""

import inspect
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import gradio as gr

from playground.learn import exams
from playground.models.remote.model import list_models
from playground.runtime.errors import UsageError
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.ui.form.fields import EXPECTED_INFO, Form
from playground.ui.form.tool_events import ToolEvents
from playground.ui.form.values import QUIET, Values, news
from playground.ui.modules import calling
from storage import StoreError
from storage.faults import explained

_TELL = f"reply => {calling('bus', 'formReplied(reply)')}"
_OWN_TASK = """(task, expected, loaded) => {
    const same = {__type__: "update"};
    if (!loaded?.task || task === loaded.task) return [same, same, same];
    const cleared = {...same, value: expected === loaded.expected ? "" : expected, info: "INFO"};
    return [cleared, {}, {...same, value: null, info: ""}];
}""".replace("INFO", EXPECTED_INFO)


class Events:
    def __init__(self, form: Form, playground: Playground, launch: dict[str, Any]) -> None:
        self.form = form
        self.playground = playground
        self.store = playground.store
        self.launch = launch
        self.reply = gr.JSON(visible=False)
        """For the inspector: a run to open, or a message. Gradio's toasts would read a message as HTML."""

    def open(self) -> Values:
        last = self.store.state.get("form")
        settings = last or self._example_spec(next(iter(self.form.examples)))
        return news(self.form.show(settings | self.launch) | self._saved_names())

    def pick_example(self, values: Values) -> Values:
        """An example sets every control but the model, which stays as it was picked."""
        title = values[self.form.example]
        shown = self.form.show(self._example_spec(title))
        shown[self.form.example] = gr.update(value=title, info=self.form.examples[title].lesson)
        shown[self.reply] = {"run": self._recording(title)}
        shown[self.form.budget] = self.form.show_budget(
            values[self.form.model.choice], self.form.examples[title].spec.budget
        )
        return {control: value for control, value in shown.items() if control not in self.form.model.outputs}

    def pick_model(self, values: Values) -> Values:
        choice = values[self.form.model.choice]
        sources = self.form.tools.show_sources(
            self.form.tools.read(values), self.form.model.destination(choice)
        )
        budget = self.form.show_budget(choice, values[self.form.budget])
        return self.form.model.show(choice) | sources | {self.form.budget: budget}

    def use_settings(self, values: Values, event: gr.EventData) -> Values:
        """Those of a run, a team from the Teams tab, or a model from the Training tab."""
        if renamed := getattr(event, "renamed", None):
            return self.form.teams.follow_rename(values, *map(str, renamed))
        if trained := getattr(event, "trained", None):
            return self._use_trained(str(trained.get("model") or ""), str(trained.get("reward") or ""))
        if (strategy := event.strategy) in self.form.teams.lists:
            picked = self.form.teams.show(strategy, {"team": str(event.team)})
            return self.form.show_method("strategy", strategy) | picked
        with suppress(StoreError):
            run = self.store.runs.get(str(event.run))
            if run.repeatable and not (spec := run.spec).get("try_tool"):
                # The form starts a conversation, so of a follow-up it takes the first question.
                if spec.get("earlier"):
                    spec |= {"task": spec["earlier"][0], "expected": None, "scoring": None}
                return self.form.show(spec)
        return {self.form.task: gr.skip()}

    def _use_trained(self, model: str, reward: str) -> Values:
        """A fine-tuned model comes with a held-out task, and the settings of the runs that it learnt from."""
        spec = self.store.state.get("form") or self._example_spec(next(iter(self.form.examples)))
        if reward:
            spec |= {"strategy": "best-of-n", "options": {"reward_model": reward}}
        for id in self.store.trainings.usable("finetune"):
            if model == exams.model_name(self.store, id):
                spec = exams.exam_of(self.store, id).first_spec(spec["task"]) | {"model": model}
        return self.form.show(spec)

    def remember(self, values: Values) -> None:
        try:
            settings = self._settings(values)
            self.launch = {}  # From now on the stored settings hold the person's choice.
        except UsageError:  # One bad field must not cost the task that is being written.
            settings = self.store.state.get("form") or {}
            settings |= {"task": values[self.form.task] or "", "expected": values[self.form.expected]}
            settings |= {"scoring": None, "passages": []}
        self.store.state.put("form", settings)

    def run(self, values: Values) -> Values:
        spec = read_spec(self.form.read(values))
        run_id = self.playground.start(spec, values[self.form.model.key])
        self.remember(values)
        return {self.reply: {"run": run_id}}

    async def list_models(self, values: Values) -> Values:
        spec = read_spec(self.form.model.read(values) | {"task": "?"})
        prefix = spec.model.partition(":")[0]
        key = self.playground.key_for(f"{prefix}:?", spec.base_url, values[self.form.model.key])
        names = await list_models(prefix, spec.base_url, key)
        return {self.form.model.listed: gr.update(choices=names, value=None, visible=True)}

    def save(self, values: Values) -> Values:
        if not (name := (values[self.form.save_name] or "").strip()):
            raise UsageError("Give the settings a name first.")
        self.store.saved.put(name, self._settings(values))
        return self._saved_names(name) | {self.reply: {"done": f"Saved as “{name}”."}}

    def load(self, values: Values) -> Values:
        name = values[self.form.saved]
        if not (settings := self.store.saved.get(name or "")):
            raise UsageError("Those settings have been deleted.")
        return self.form.show(settings) | {self.form.save_name: name}

    def forget(self, values: Values) -> Values:
        if not (name := values[self.form.saved]):
            raise UsageError("Pick the settings to delete under Load.")
        self.store.saved.delete(name)
        return self._saved_names() | {self.reply: {"done": f"Deleted “{name}”."}}

    def _settings(self, values: Values) -> dict[str, Any]:
        """Checked like a spec, so that a key typed into the URL is not stored. The task may be empty."""
        fields = self.form.read(values)
        spec = read_spec(fields | {"task": fields["task"].strip() or "?"})
        return spec.model_dump(mode="json") | {"task": fields["task"]}

    def _recording(self, title: str) -> str | None:
        """The example's recorded run, if it has one that has not been deleted."""
        title = self.form.examples[title].mends or title
        if run_id := (self.store.state.get("recordings") or {}).get(title):
            with suppress(StoreError):
                return self.store.runs.get(run_id).id
        return None

    def _example_spec(self, title: str) -> dict[str, Any]:
        return self.form.examples[title].spec.model_dump(mode="json")

    def _saved_names(self, picked: str | None = None) -> Values:
        return {self.form.saved: gr.update(choices=self.store.saved.names(), value=picked)}


def connect(
    page: gr.Blocks,
    tab: gr.Tab,
    form: Form,
    inspector: gr.HTML,
    playground: Playground,
    launch: dict[str, Any],
) -> None:
    events = Events(form, playground, launch)
    outputs = [*form.outputs, form.saved, form.save_name, events.reply]

    def on(trigger: Any, handler: Callable[[Values], Any], *inputs: Any) -> Any:
        """Run a handler on the form's values, and show what it has to say under the Run button."""

        async def replying(values: Values) -> Values:
            try:
                updates = handler(values)
                return {events.reply: {}, **(await updates if inspect.isawaitable(updates) else updates)}
            except (UsageError, StoreError) as error:
                return {events.reply: {"error": str(error)}}
            except sqlite3.Error as error:
                return {events.reply: {"error": explained(error) or str(error)}}

        return trigger(replying, {*form.inputs, *inputs}, outputs, **QUIET).then(None, events.reply, js=_TELL)

    page.load(events.open, None, outputs, **QUIET)
    on(form.run.click, events.run, form.model.key)
    on(form.model.list_button.click, events.list_models, form.model.key)
    on(form.save.click, events.save, form.save_name)
    on(form.forget.click, events.forget, form.saved)
    tooling = ToolEvents(form, playground)
    on(
        form.bench.try_button.click,
        partial(tooling.try_alone, reply=events.reply),
        form.bench.input,
        form.model.key,
    )
    for trigger in (tab.select, form.model.url.blur, *(box.select for box in form.tools.sources.values())):
        trigger(tooling.show_sources, {*form.model.inputs, *form.tools.inputs}, form.tools.inputs, **QUIET)
    changes = [
        on(form.tools.more.select, tooling.add, form.tools.more),
        on(form.bench.tool.select, partial(tooling.turn_to, reply=events.reply), form.bench.tool),
        on(form.bench.add_mock.click, tooling.save_mock, *form.bench.mocking),
        on(form.bench.remove_mock.click, tooling.delete_mock, *form.bench.mocking),
        on(form.example.select, events.pick_example, form.example),
        on(form.model.choice.select, events.pick_model),
        on(form.saved.select, events.load, form.saved),
        inspector.select(events.use_settings, set(form.inputs), outputs, **QUIET),
    ]
    remember: dict[str, Any] = {"fn": events.remember, "inputs": set(form.inputs), **QUIET}
    picks = [control.select for control in form.inputs if isinstance(control, gr.Dropdown)]
    gr.on([form.message.input, *picks], trigger_mode="always_last", **remember)
    for change in changes:
        change.then(**remember)
    for key, picker in form.methods.items():
        shown = list(form.show_method(key, str(picker.choices[0][1])))
        picker.select(partial(form.show_method, key), picker, shown, **QUIET)
    lists = list(form.teams.lists.values())
    for trigger in (tab.select, *(box.select for box in lists)):
        trigger(form.teams.refresh, set(lists), lists, **QUIET)
    trained = [form.model.choice, form.judge]
    tab.select(form.refresh_trained, set(trained), trained, **QUIET)
    form.model.listed.select(None, form.model.listed, form.model.name, js="name => name")
    form.model.url.change(None, None, form.model.key, js="() => ''")
    expected = [form.expected, form.loaded]
    form.task.change(None, [form.task, *expected], [*expected, form.example], js=_OWN_TASK)
