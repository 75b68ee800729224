"""What a step was given and what it produced, and what a model call's prompt left out."""

import json
from collections.abc import Iterable
from typing import Any

from playground import formatting
from playground.runtime.model import Request
from storage.records import (
    ApprovalDetail,
    Entry,
    LookupDetail,
    Message,
    ModelDetail,
    NoteDetail,
    Plan,
    SpanDetail,
    Step,
    ToolDetail,
    ToolSchema,
    UserDetail,
    digest,
    from_ranges,
    storable,
)

Texts = dict[str, str]


def step_inputs(step: Step) -> Texts:
    """Returns a step's inputs as texts, by title. A model call's prompt is not here: see `prompt_entries`."""
    match step.detail:
        case ToolDetail(arguments) | ApprovalDetail(arguments):
            return {"call": _call_text(step.name, arguments)}
        case LookupDetail(query):
            return {"query": query}
        case UserDetail(heard=heard):
            return {"heard": heard}
        case SpanDetail(card=card):
            return {"work": f"{step.name}\n{card.text if card else ''}".strip()}
    return {}


def step_outputs(step: Step) -> Texts:
    """Returns what a step produced as texts, by title, with its error if it failed."""
    output = step.output or Message("assistant", step.partial)
    texts = {"result": output.content}
    match step.detail:
        case ModelDetail():
            texts = {"reasoning": output.reasoning, "reply": _with_calls(output.content, output)}
        case ApprovalDetail(_, decision):
            texts = {"decision": formatting.decision_text(decision)}
        case LookupDetail(_, hits):
            texts = {"found": formatting.hits_text(hits)}
        case NoteDetail(marks):
            texts = {"note": step.name, **texts, "picture": formatting.marks_text(marks)}
        case Plan(nodes, reason):
            texts = {"reason": reason, "plan": formatting.plan_text(nodes)}
    if step.error and step.error not in output.content:
        texts["error"] = step.error
    if step.status in ("failed", "stopped"):
        texts["status"] = step.status
    return {title: text for title, text in texts.items() if text}


def message_text(message: Message) -> str:
    image = message.image and f"[image {digest(message.image)[:8]}]"
    return _with_calls("\n".join(filter(None, [message.reasoning, message.text, image])), message)


def tools_text(tools: tuple[ToolSchema, ...]) -> str:
    return "\n".join(f"{tool.name}: {tool.description}\n{_value_text(tool.parameters)}" for tool in tools)


def _with_calls(text: str, message: Message) -> str:
    return "\n".join(filter(None, [text, *(_call_text(call.name, call.arguments) for call in message.calls)]))


def _call_text(name: str, arguments: str) -> str:
    """Formats a call so that the spacing, order and escapes of its JSON make no difference."""
    try:
        pairs = sorted(json.loads(arguments).items())
        return storable(f"{name}({', '.join(f'{key}: {_value_text(value)}' for key, value in pairs)})")
    except (ValueError, AttributeError, RecursionError):
        return f"{name}({arguments})"


def _value_text(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)


def prompt_entries(detail: ModelDetail, entries: Iterable[Entry]) -> list[tuple[Entry, bool]]:
    """Returns every message that a call was offered, and whether it was sent.

    A message that was left out is listed where it would have been.
    """
    by_position = {entry.position: entry for entry in entries}
    sent = list(from_ranges(detail.sent))
    edited = {p for e in map(by_position.__getitem__, sent) if e.stand_in == "edit" for p, _ in e.replaces}
    left_out = sorted(set(from_ranges(detail.offered)) - set(sent) - edited, reverse=True)
    found = []
    for entry in (by_position[position] for position in sent):
        place = entry.replaces[-1][1] if entry.replaces else entry.position
        while left_out and left_out[-1] <= place:
            found.append((by_position[left_out.pop()], False))
        found.append((entry, True))
    return found + [(by_position[position], False) for position in reversed(left_out)]


def rebuild_request(detail: ModelDetail, entries: Iterable[Entry], tools: tuple[ToolSchema, ...]) -> Request:
    return Request(
        tuple(entry.message for entry, sent in prompt_entries(detail, entries) if sent),
        tools,
        detail.sampling,
    )
