"""Which of Gradio's events calls which of the form's handlers."""

import inspect
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr

from playground.errors import UsageError
from playground.service.playground import Playground
from playground.ui.forms import QUIET, Values
from playground.ui.forms.events import Events, ToolEvents
from playground.ui.forms.form import Form
from playground.ui.javascript import function
from storage import StoreError
from storage.database import explained


def connect(
    page: gr.Blocks,
    tab: gr.Tab,
    form: Form,
    inspector: gr.HTML,
    playground: Playground,
    launch: dict[str, Any],
) -> None:
    events = Events(form, playground, launch)
    outputs = [*form.outputs, form.saved, form.save_name, events.reply, events.history]
    model = form.model
    tell: dict[str, Any] = {"fn": None, "inputs": events.reply, "js": function("form_replies", "replied")}
    failed: dict[str, Any] = {"fn": None, "js": function("form_replies", "failed")}
    show_key: dict[str, Any] = {
        "fn": None,
        "inputs": model.inputs,
        "outputs": model.key,
        "js": function("form_model", "modelChanged"),
    }

    def on(trigger: Any, handler: Callable[..., Any], *inputs: Any) -> Any:
        """Run a handler on the form's values, and show what it has to say under the Run button."""
        takes_event = "event" in inspect.signature(handler).parameters

        async def replying(values: Values, event: gr.EventData) -> Values:
            try:
                updates = handler(values, event) if takes_event else handler(values)
                return {events.reply: {}, **(await updates if inspect.isawaitable(updates) else updates)}
            except (UsageError, StoreError) as error:
                return {events.reply: {"error": str(error)}}
            except sqlite3.Error as error:
                return {events.reply: {"error": explained(error) or str(error)}}

        listener = trigger(replying, {*form.inputs, *inputs}, outputs, **QUIET)
        listener.failure(**failed)
        listener.success(**tell)
        return listener

    opened = page.load(events.open, None, outputs, **QUIET)
    opened.then(**tell)
    opened.then(**show_key)
    on(form.run.click, events.run, model.key)
    on(model.list_button.click, events.list_models, model.key)
    on(form.save.click, events.save, form.save_name)
    on(form.forget.click, events.forget, form.saved)
    tooling = ToolEvents(form, playground)
    on(
        form.bench.try_button.click,
        partial(tooling.try_alone, reply=events.reply),
        form.bench.input,
        model.key,
    )
    for trigger in (tab.select, model.url.blur, *(box.select for box in form.tools.sources.values())):
        trigger(tooling.show_sources, {*model.inputs, *form.tools.inputs}, form.tools.inputs, **QUIET)
    on(form.message.submit, events.confirm)
    replaced = (events.history, model.typed, *form.bench.mocking)
    loads = [
        on(form.example.select, events.pick_example, form.example, *replaced),
        on(form.saved.select, events.load, form.saved, *replaced),
        on(form.undo.click, events.undo, *replaced),
        on(inspector.select, events.use_settings, *replaced),
        on(model.choice.select, events.pick_model, model.typed),
    ]
    changes = [
        on(form.tools.more.select, tooling.add, form.tools.more),
        on(
            form.bench.tool.select,
            partial(tooling.turn_to, reply=events.reply),
            form.bench.tool,
            *form.bench.mocking,
        ),
        on(form.bench.add_mock.click, tooling.save_mock, *form.bench.mocking),
        on(form.bench.remove_mock.click, tooling.delete_mock, *form.bench.mocking),
    ]
    remember: dict[str, Any] = {"fn": events.remember, "inputs": set(form.inputs), **QUIET}
    lists = [control for control in form.inputs if isinstance(control, gr.Dropdown)]
    picks = [control.select for control in lists if control is not model.choice]
    typing = gr.on([form.message.input, *picks], trigger_mode="always_last", **remember)
    typing.failure(**failed)
    for change in (*loads, *changes):
        change.success(**remember)
    for load in loads:
        load.success(**show_key)
    for key, picker in form.methods.items():
        shown = list(form.show_method(key, str(picker.choices[0][1])))
        picker.select(partial(form.show_method, key), picker, shown, **QUIET).failure(**failed)
    lists = list(form.teams.lists.values())
    for trigger in (tab.select, *(box.select for box in lists)):
        trigger(form.teams.refresh, set(lists), lists, **QUIET)
    trained = [model.choice, form.judge]
    tab.select(form.refresh_trained, set(trained), trained, **QUIET)
    model.listed.select(None, model.listed, model.name, js="name => name").then(**remember)
    gr.on([box.change for box in model.inputs], **show_key)
    task = form.task
    cleared = [task.expected, task.extras, task.loaded, form.example]
    edits = [task.text.change, task.expected.change]
    gr.on(edits, None, task.controls, cleared, js=function("form_task", "afterEdit"))
