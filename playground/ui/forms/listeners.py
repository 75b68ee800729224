"""Connects Gradio's events to the form's handlers."""

import inspect
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Any

import gradio as gr

from playground.errors import UsageError
from playground.service.playground import Playground
from playground.ui.forms import EVENT_OPTIONS, Values
from playground.ui.forms.events import Events, ToolEvents
from playground.ui.forms.form import Form
from playground.ui.javascript import event_script
from storage import StoreError
from storage.database import explain_storage_error


def connect(page: gr.Blocks, form: Form, playground: Playground, launch: dict[str, Any]) -> None:
    events = Events(form, playground, launch)
    outputs = [*form.outputs, form.saved, form.save_name, events.reply, events.history]
    model = form.model
    # `assets/js/form_loader.js` fires these: the form is in view again, or another screen sends it settings.
    returned, requested = form.message.focus, form.message.select
    show_reply: dict[str, Any] = {
        "fn": None,
        "inputs": events.reply,
        "js": event_script("form_replies", "replied"),
    }
    failed: dict[str, Any] = {"fn": None, "js": event_script("form_replies", "failed")}
    show_key: dict[str, Any] = {
        "fn": None,
        "inputs": model.inputs,
        "outputs": model.key,
        "js": event_script("form_model", "modelChanged"),
    }

    def on(trigger: Any, handler: Callable[..., Any], *inputs: Any) -> Any:
        """Run a handler on the form's values, and show what it has to say under the Run button."""
        takes_event = "event" in inspect.signature(handler).parameters

        async def handle(values: Values, event: gr.EventData) -> Values:
            try:
                updates = handler(values, event) if takes_event else handler(values)
                return {events.reply: {}, **(await updates if inspect.isawaitable(updates) else updates)}
            except (UsageError, StoreError) as error:
                return {events.reply: {"error": str(error)}}
            except sqlite3.Error as error:
                return {events.reply: {"error": explain_storage_error(error) or str(error)}}

        listener = trigger(handle, {*form.inputs, *inputs}, outputs, **EVENT_OPTIONS)
        listener.failure(**failed)
        listener.success(**show_reply)
        return listener

    opened = page.load(events.open, None, outputs, **EVENT_OPTIONS)
    opened.then(**show_reply)
    opened.then(**show_key)
    opened.then(None, js=event_script("form_replies", "opened"))
    on(form.run.click, events.run, model.key, form.tools.more)
    on(model.list_button.click, events.list_models, model.key)
    on(form.save.click, events.save, form.save_name)
    on(form.forget.click, events.forget, form.saved)
    tool_events = ToolEvents(form, playground)
    on(
        form.bench.try_button.click,
        partial(tool_events.try_alone, reply=events.reply),
        form.bench.input,
        model.key,
    )
    for trigger in (returned, model.url.blur, *(box.select for box in form.tools.sources.values())):
        trigger(
            tool_events.show_sources, {*model.inputs, *form.tools.inputs}, form.tools.inputs, **EVENT_OPTIONS
        )
    on(form.message.submit, events.confirm)
    replaced = (events.history, model.typed, *form.bench.mock_fields)
    request = on(requested, events.use_settings, *replaced)
    request.then(None, js=event_script("form_loader", "requestHandled"))
    loads = [
        on(form.example.select, events.pick_example, form.example, *replaced),
        on(form.saved.select, events.load, form.saved, *replaced),
        on(form.undo.click, events.undo, *replaced),
        request,
        on(model.choice.select, events.pick_model, model.typed),
    ]
    pickers = dict(form.methods)
    # Picking an own agent changes the model too, which takes an event with all the controls.
    followed = [pickers.pop("strategy")] if any(playground.agents) else []
    loads += [on(picker.select, form.pick_strategy, model.typed) for picker in followed]
    changes = [
        on(form.tools.more.select, tool_events.add, form.tools.more),
        on(
            form.bench.tool.select,
            partial(tool_events.select_tool, reply=events.reply),
            form.bench.tool,
            *form.bench.mock_fields,
        ),
        on(form.bench.add_mock.click, tool_events.save_mock, *form.bench.mock_fields),
        on(form.bench.remove_mock.click, tool_events.delete_mock, *form.bench.mock_fields),
    ]
    remember: dict[str, Any] = {"fn": events.remember, "inputs": set(form.inputs), **EVENT_OPTIONS}
    lists = [control for control in form.inputs if isinstance(control, gr.Dropdown)]
    picks = [control.select for control in lists if control not in (model.choice, *followed)]
    typing = gr.on([form.message.input, *picks], trigger_mode="always_last", **remember)
    typing.failure(**failed)
    for change in (*loads, *changes):
        change.success(**remember)
    for load in loads:
        load.success(**show_key)
    for key, picker in pickers.items():
        shown = list(form.show_method(key, str(picker.choices[0][1])))
        picker.select(partial(form.show_method, key), picker, shown, **EVENT_OPTIONS).failure(**failed)
    lists = list(form.teams.lists.values())
    for trigger in (returned, *(box.select for box in lists)):
        trigger(form.teams.refresh, set(lists), lists, **EVENT_OPTIONS)
    trained = [model.choice, form.judge]
    returned(form.refresh_trained, {*trained, form.methods["strategy"]}, trained, **EVENT_OPTIONS)
    model.listed.select(None, model.listed, model.name, js="name => name").then(**remember)
    gr.on([box.change for box in model.inputs], **show_key)
    task = form.task
    cleared = [task.expected, task.extras, task.loaded, form.example, task.turns, task.user]
    edits = [task.text.change, task.expected.change]
    gr.on(edits, None, task.controls, cleared, js=event_script("form_task", "afterEdit"))
    later = [task.turns, task.user]
    gr.on(
        [box.change for box in later], None, later, task.text, js=event_script("form_task", "sayWhatFollows")
    )
