"""The handlers of the form's events. Each takes the controls' values and returns updates to them."""

from contextlib import suppress
from typing import Any

import gradio as gr

from playground.errors import UsageError
from playground.models.remote.model import list_models
from playground.runtime.spec import NO_CHECKS, default_settings, normalize_name
from playground.service import forks
from playground.service.imports import settings_from_import
from playground.service.playground import Playground
from playground.service.registry import TOOLS
from playground.service.specs import complete_spec, read_spec
from playground.service.warm_up import WarmUp
from playground.training import evaluation
from playground.ui.chosen_model import MODEL_FIELDS, remember_form, remembered_form
from playground.ui.forms import Values, changed_only
from playground.ui.forms.form import Form
from playground.ui.forms.task import EXTRAS
from playground.ui.forms.tools import UPLOAD_USES
from storage import StoreError

_WITHOUT_AGENT = {
    **NO_CHECKS,
    "step_mode": False,
    "recall_first": False,
    "episodes": False,
    "memory": "full",
}
"""The settings that are switched off when a tool is tried alone."""
_QUESTIONS = {
    "Replace": "Settings are saved under that name already, and would be lost.",
    "Delete": "This cannot be undone.",
}


class ToolEvents:
    """The handlers that pick, try, reword and mock tools."""

    def __init__(self, form: Form, playground: Playground) -> None:
        self.form = form
        self.picker = form.tools
        self.bench = form.bench
        self.playground = playground

    def add(self, values: Values) -> Values:
        names = [*values[self.picker.picked], values[self.picker.more]]
        return self.picker.show_picked(names, self.bench.mock_names(values[self.bench.state]))

    def show_sources(self, values: Values) -> Values:
        model = self.form.model
        destination = model.destination(values[model.choice], values[model.url])
        return self.picker.show_sources(self.picker.read(values), destination)

    def select_tool(self, values: Values, reply: Any) -> Values:
        try:
            spec, name = self.bench.read(values), values[self.bench.tool]
            shown = self.bench.show(spec, name)
            another_mock = name in self.bench.mock_names(spec) and name != values[self.bench.state]["tool"]
            return shown if another_mock else self.bench.keeping_draft(shown, values)
        except UsageError as error:
            return {self.bench.tool: values[self.bench.state]["tool"], reply: {"error": str(error)}}

    def try_alone(self, values: Values, reply: Any) -> Values:
        trial = {
            "try_tool": values[self.bench.state]["tool"],
            "task": (values[self.bench.input] or "").strip() or "{}",
        }
        spec = read_spec(self.form.read(values) | _WITHOUT_AGENT | {"memory_options": {}} | trial)
        return {reply: {"run": self.playground.start(spec, values[self.form.model.key])}}

    def save_mock(self, values: Values) -> Values:
        mock, spec = self.bench.mock(values), self.bench.read(values)
        spec["mocks"] = [*(other for other in spec["mocks"] if other["name"] != mock["name"]), mock]
        picked = [*values[self.picker.picked], mock["name"]]
        return self.bench.show(spec, mock["name"]) | self.picker.show_picked(
            picked, self.bench.mock_names(spec)
        )

    def delete_mock(self, values: Values) -> Values:
        name, spec = (values[self.bench.mock_name] or "").strip(), self.bench.read(values)
        if name not in self.bench.mock_names(spec):
            raise UsageError("Pick the mock to delete under Tool.")
        spec["mocks"] = [mock for mock in spec["mocks"] if mock["name"] != name]
        picked = values[self.picker.picked]
        return self.bench.show(spec) | self.picker.show_picked(picked, self.bench.mock_names(spec))


class Events:
    """The handlers that start a run, and that load and save settings."""

    def __init__(self, form: Form, playground: Playground, launch: dict[str, Any]) -> None:
        self.form = form
        self.playground = playground
        self.store = playground.store
        self.launch = launch
        self.warm_up = WarmUp(playground)
        self.reply = gr.JSON(visible=False)
        """A message for `assets/js/form_replies.js` to show. Gradio's toasts would read it as HTML."""
        self.history = gr.JSON(visible=False)
        """The settings last `loaded`, the `example` they came from, and the user's `own`, for Undo."""

    def open(self) -> Values:
        example = self._example_spec(next(iter(self.form.examples)))
        settings = remembered_form(self.store, self.launch, example)
        self.warm_up.chosen(settings)
        shown = self.form.show(settings) | self._saved_names() | self._missing_warning(settings)
        history = {"loaded": example, "example": shown[self.form.example]["value"], "own": None}
        return changed_only(shown | {self.history: history})

    def pick_example(self, values: Values) -> Values:
        """Set every control but the model from an example, and leave the user's mocks on the list.

        Picking the example that is in the form already only opens its recording.
        """
        example = self.form.examples[values[self.form.example]]
        shown: Values = {self.form.example: gr.update(value=example.title, info=example.hint)}
        now, spec = self._best_settings(values), self._example_spec(example.title)
        if not (
            self.form.fits(example, now) and (values[self.history] or {}).get("example") == example.title
        ):
            taken = {*TOOLS, *(mock.name for one in self.form.examples.values() for mock in one.spec.mocks)}
            spec["mocks"] += [mock for mock in now.get("mocks", ()) if mock["name"] not in taken]
            shown = self._load(spec, values) | shown
            shown[self.history]["example"] = example.title
        return shown | {self.reply: {"run": self._recording(example.title)}}

    def pick_model(self, values: Values) -> Values:
        choice, shown = values[self.form.model.choice], self.form.pick_model(values)
        destination = self.form.model.destination(choice, shown[self.form.model.url]["value"])
        sources = self.form.tools.show_sources(self.form.tools.read(values), destination)
        return shown | sources

    def use_settings(self, values: Values, event: gr.EventData) -> Values:
        """Take what another screen sends: a run's settings, a team, a trained model or an upload."""
        if uploaded := getattr(event, "uploaded", None):
            return self._use_upload(values, str(uploaded["kind"]), str(uploaded["name"]))
        if renamed := getattr(event, "renamed", None):
            return self.form.teams.follow_rename(values, *map(str, renamed))
        if trained := getattr(event, "trained", None):
            spec = self._with_trained(
                values, str(trained.get("model") or ""), str(trained.get("reward") or "")
            )
            return self._load(spec, values)
        if (strategy := event.strategy) in self.form.teams.lists:
            picked = self.form.teams.show(strategy, {"team": str(event.team)})
            return self.form.show_method("strategy", strategy) | picked
        run = self.store.runs.get(str(event.run))
        if run.imported:
            return self._load(settings_from_import(self.store.trace(run.id)), values)
        if not run.repeatable or run.spec.get("try_tool"):
            raise UsageError("No agent of ours made this run, so it has no settings for the form.")
        spec = dict(forks.settings_of(self.store, run))
        if run.thread and spec.get("earlier"):  # Its later turns answered what this very run had said.
            spec |= {"task": spec["earlier"][0], "earlier": [], **NO_CHECKS}
        return self._load(_without_model(spec) if run.origin == "recording" else spec, values)

    def _use_upload(self, values: Values, kind: str, name: str) -> Values:
        """Pick a new upload, and the tool that reads it."""
        tools, model = self.form.tools, self.form.model
        source, tool = UPLOAD_USES[kind]
        destination = model.destination(values[model.choice], values[model.url])
        mocks = self.form.bench.mock_names(values[self.form.bench.state])
        picked = tools.show_picked([*values[tools.picked], tool], mocks)
        return picked | tools.set_sources(tools.read(values) | {source: name}, destination)

    def undo(self, values: Values) -> Values:
        return self._load(values[self.history]["own"] or {}, values, is_own=True)

    def _load(self, spec: dict[str, Any], values: Values, is_own: bool = False) -> Values:
        """Show other settings. If the person had changed the present ones, a button brings them back."""
        history, now = values[self.history] or {}, self._best_settings(values)
        edited = _comparable(now) not in (_comparable(history.get("loaded")), _comparable(spec))
        own = (now if "model" in spec else _without_model(now)) if edited else None
        own = own if own or is_own else history.get("own")
        return {
            **self.form.show(spec, values),
            **self._missing_warning(spec),
            self.history: {"loaded": None if is_own else spec, "own": own},
            self.form.undo: gr.update(visible=bool(own)),
        }

    def _missing_warning(self, spec: dict[str, Any]) -> Values:
        missing = ", ".join(self.form.missing(spec))
        warning = f"This server does not have {missing}, so the form differs from those settings."
        return {self.reply: {"error": warning} if missing else {}}

    def _with_trained(self, values: Values, model: str, reward: str) -> dict[str, Any]:
        """Put a trained model into the settings.

        A fine-tuned model comes with a held-out task, and the settings of the runs that it learnt from.
        """
        spec = self._best_settings(values)
        if reward:
            spec |= {"strategy": "best-of-n", "options": {"reward_model": reward}}
        for id in self.store.trainings.usable("finetune"):
            if model == evaluation.model_name(self.store, id):
                spec = evaluation.evaluation_of(self.store, id).first_spec(spec["task"]) | {"model": model}
        return spec

    def remember(self, values: Values) -> None:
        remember_form(self.store, settings := self._best_settings(values))
        self.warm_up.chosen(settings)

    def run(self, values: Values) -> Values:
        tools = self.form.tools
        if added := values[tools.more]:  # It was picked a moment ago, and has yet to join the ticked ones.
            values = values | {tools.picked: [*dict.fromkeys([*values[tools.picked], added])]}
        spec = read_spec(self.form.read(values))
        run_id = self.playground.start(spec, values[self.form.model.key])
        remember_form(self.store, self._best_settings(values))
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
        settings = self._settings(values)
        for taken in self.store.saved.names():
            if normalize_name(taken) == normalize_name(name):
                return self._ask("Replace", taken)
        return self._save(name, settings)

    def load(self, values: Values) -> Values:
        name = values[self.form.saved]
        if not (settings := self.store.saved.get(name or "")):
            raise UsageError("Those settings have been deleted.")
        return self._load(settings, values) | {self.form.save_name: name}

    def forget(self, values: Values) -> Values:
        if not (name := values[self.form.saved]):
            raise UsageError("Pick the settings to delete under Load.")
        return self._ask("Delete", name)

    def confirm(self, values: Values, event: gr.EventData) -> Values:
        """Carry out what the user has agreed to in a question from `_ask`."""
        name = str(event.name)
        if event.action == "Replace":
            return self._save(name, self._settings(values))
        self.store.saved.delete(name)
        return self._saved_names() | {self.reply: {"done": f"Deleted “{name}”."}}

    def _ask(self, action: str, name: str) -> Values:
        question = {
            "title": f"{action} “{name}”?",
            "text": _QUESTIONS[action],
            "action": action,
            "name": name,
        }
        return {self.reply: {"question": question}}

    def _save(self, name: str, settings: dict[str, Any]) -> Values:
        self.store.saved.put(name, settings)
        return self._saved_names(name) | {self.reply: {"done": f"Saved as “{name}”."}}

    def _best_settings(self, values: Values) -> dict[str, Any]:
        """Read the settings, using the last good ones for any part of the form that has a mistake."""
        with suppress(UsageError):
            return self._settings(values)
        last = remembered_form(self.store, self.launch, {})
        settings = default_settings() | last
        with suppress(UsageError):
            settings |= self.form.model.read(values)
        with suppress(UsageError):
            model = {name: settings[name] for name in MODEL_FIELDS}
            return self._settings(values, model)
        kept = {name: value for name, value in settings.items() if name not in EXTRAS}
        return kept | self.form.task.read(values)

    def _settings(self, values: Values, model: dict[str, Any] | None = None) -> dict[str, Any]:
        """Read and check the settings, so that a key typed into the URL is not stored.

        The task may be empty.
        """
        fields = self.form.read(values, model)
        spec = read_spec(fields | {"task": fields["task"].strip() or "?"})
        return spec.model_dump(mode="json") | {"task": fields["task"]}

    def _recording(self, title: str) -> str | None:
        """Return the id of the example's recorded run, if it has one that has not been deleted."""
        title = self.form.examples[title].mends or title
        if run_id := (self.store.state.get("recordings") or {}).get(title):
            with suppress(StoreError):
                return self.store.runs.get(run_id).id
        return None

    def _example_spec(self, title: str) -> dict[str, Any]:
        return _without_model(self.form.examples[title].spec.model_dump(mode="json"))

    def _saved_names(self, picked: str | None = None) -> Values:
        return {self.form.saved: gr.update(choices=self.store.saved.names(), value=picked)}


def _without_model(spec: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in spec.items() if name not in MODEL_FIELDS}


def _comparable(spec: dict[str, Any] | None) -> dict[str, Any] | None:
    """Normalise settings, so that a different model or a default spelt out makes no difference."""
    with suppress(UsageError):
        return spec and _without_model(complete_spec(read_spec(spec)).model_dump(mode="json"))
    return spec and _without_model(spec)
