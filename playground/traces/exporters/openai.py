"""Exports runs as OpenAI chat requests: an object for one run, and an array for several."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from playground.analysis.turns import is_message
from playground.traces.importers.chats import UNSENT
from storage import Store
from storage.records import Entry, Message, ModelDetail, Step, Trace

Json = dict[str, Any]


def write(store: Store, run_ids: Sequence[str]) -> bytes:
    runs = [_export_run(store.trace(run_id)) for run_id in run_ids]
    return json.dumps(runs[0] if len(runs) == 1 else runs, ensure_ascii=False, indent=1).encode() + b"\n"


def _export_run(trace: Trace) -> Json:
    """Converts a run. `messages` is the conversation that gave the answer, or else that of the last call."""
    calls: dict[str, list[Step]] = {}
    for step in trace.steps:
        if isinstance(step.detail, ModelDetail):
            calls[step.detail.conversation] = calls.pop(step.detail.conversation, [])
            calls[step.detail.conversation].append(step)
    history: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(trace.entries, key=lambda entry: entry.position):
        if entry.position >= 0:
            history[entry.conversation].append(entry)
    names = sorted(calls, key=lambda name: _gave_answer(calls[name][-1], trace.run.answer))
    chats = [_export_conversation(trace, history[name], calls[name]) for name in names]
    main = chats.pop() if chats else {"messages": []}
    main["messages"] += _unsent(trace)
    main["messages"] = main["messages"] or [{"role": "user", "content": trace.run.task}]
    return main | ({"other_conversations": chats} if chats else {})


def _gave_answer(call: Step, answer: str | None) -> bool:
    return bool(call.output and call.output.content == answer)


def _export_conversation(trace: Trace, entries: list[Entry], calls: list[Step]) -> Json:
    """Converts a conversation.

    `not_generated` lists the replies that no call in it wrote, such as examples.
    """
    detail, own = calls[-1].detail, {step.number for step in calls}
    assert isinstance(detail, ModelDetail)
    messages = [_export_message(entry.message) for entry in entries]
    # A reply that the strategy did not go on with, such as a sample or a summary, is only in its step.
    if (reply := calls[-1].output) and all(entry.step != calls[-1].number for entry in entries):
        messages.append(_export_message(reply))
    given = [i for i, one in enumerate(entries) if one.message.role == "assistant" and one.step not in own]
    tools = [
        {"type": "function", "function": vars(tool)} for tool in trace.toolsets.get(detail.toolset or "", ())
    ]
    optional = {"model": detail.model, "tools": tools, "not_generated": given}
    return {"messages": messages} | {key: value for key, value in optional.items() if value}


def _unsent(trace: Trace) -> list[Json]:
    """Returns the messages that follow the last reply of an imported chat."""
    roles = {name: role for role, name in UNSENT.items() if role != "tool"}
    last = max((step.number for step in trace.steps if step.kind == "model"), default=0)
    said = (step for step in trace.steps[last:] if trace.run.imported and is_message(step))
    return [
        ({"role": roles[step.name]} if step.name in roles else {"role": "user", "name": step.name})
        | {"content": step.output.content}
        for step in said
        if step.output and step.name != UNSENT["tool"]
    ]


def _export_message(message: Message) -> Json:
    """Converts a message. A call in plain text stays in the text, and its result is a user's turn."""
    if message.is_observation:
        return {"role": "user", "content": message.text}
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
    written: Json = {"role": message.role, "content": message.content}
    if message.image:
        image = {"type": "image_url", "image_url": {"url": message.image}}
        written["content"] = [{"type": "text", "text": message.content}, image]
    if message.reasoning:
        written["reasoning_content"] = message.reasoning
    if calls := [call for call in message.calls if call.id]:
        written["content"] = message.content or None
        written["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
    return written
