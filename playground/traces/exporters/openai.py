"""Runs as OpenAI chat requests: an object for one run, and an array for several."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from playground.traces.importers.chats import UNSENT
from storage import Store
from storage.records import Entry, Message, ModelDetail, Step, Trace

Json = dict[str, Any]


def write(store: Store, run_ids: Sequence[str]) -> bytes:
    runs = [_run(store.trace(run_id)) for run_id in run_ids]
    return json.dumps(runs[0] if len(runs) == 1 else runs, ensure_ascii=False, indent=1).encode() + b"\n"


def _run(trace: Trace) -> Json:
    """`messages` is the conversation that gave the answer, or else that of the last model call."""
    calls: dict[str, list[Step]] = {}
    for step in trace.steps:
        if isinstance(step.detail, ModelDetail):
            calls[step.detail.conversation] = calls.pop(step.detail.conversation, [])
            calls[step.detail.conversation].append(step)
    said: dict[str, list[Entry]] = defaultdict(list)
    for entry in sorted(trace.entries, key=lambda entry: entry.position):
        if entry.position >= 0:
            said[entry.conversation].append(entry)
    names = sorted(calls, key=lambda name: _answers(calls[name][-1], trace.run.answer))
    chats = [_chat(trace, said[name], calls[name]) for name in names]
    main = chats.pop() if chats else {"messages": []}
    main["messages"] += _unsent(trace)
    main["messages"] = main["messages"] or [{"role": "user", "content": trace.run.task}]
    return main | ({"other_conversations": chats} if chats else {})


def _answers(call: Step, answer: str | None) -> bool:
    return bool(call.output and call.output.content == answer)


def _chat(trace: Trace, entries: list[Entry], calls: list[Step]) -> Json:
    """`not_generated` gives the places of replies that no call here wrote: examples, or a copied history."""
    detail, own = calls[-1].detail, {step.number for step in calls}
    assert isinstance(detail, ModelDetail)
    messages = [_message(entry.message) for entry in entries]
    # A reply that the strategy did not go on with, such as a sample or a summary, is only in its step.
    if (reply := calls[-1].output) and all(entry.step != calls[-1].number for entry in entries):
        messages.append(_message(reply))
    given = [i for i, one in enumerate(entries) if one.message.role == "assistant" and one.step not in own]
    tools = [
        {"type": "function", "function": vars(tool)} for tool in trace.toolsets.get(detail.toolset or "", ())
    ]
    optional = {"model": detail.model, "tools": tools, "not_generated": given}
    return {"messages": messages} | {key: value for key, value in optional.items() if value}


def _unsent(trace: Trace) -> list[Json]:
    """What followed the last reply of an imported chat."""
    roles = {name: role for role, name in UNSENT.items() if role != "tool"}
    last = max((step.number for step in trace.steps if step.kind == "model"), default=0)
    return [
        {"role": roles[step.name], "content": step.output.content}
        for step in trace.steps[last:]
        if trace.run.origin == "import" and step.kind == "span" and step.name in roles and step.output
    ]


def _message(message: Message) -> Json:
    """A call made in plain text stays in the text, and its result is a user's turn, as the model read it."""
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
