"""A span's attributes and events as plain values, and what the conventions share in reading them."""

import base64
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypedDict

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from playground.parsing.loose_json import Record, as_text, parsed
from playground.parsing.message_blocks import normalise_call
from playground.traces.records import Kind, Outcome
from storage import thread_ids, trace_labels
from storage.records import InvalidCall, Message, Sampling, ToolCall, ToolSchema, Usage

Item = dict[str, str]
"""One item of a flattened list, by what follows its index in each key."""
MAX_NUMBER = 1e13
"""Counts are summed in SQLite's 64 bits."""

ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}


class Fields(TypedDict, total=False):
    """The fields of a `Span` that one convention found. None and empty values are left to the next one."""

    name: str
    kind: Kind | None
    error: str | None
    agent: str
    input: str
    output: str | None
    call_id: str
    invalid: InvalidCall | None
    model: str
    prompt: tuple[Message, ...]
    reply: Message | None
    tools: tuple[ToolSchema, ...]
    sampling: Sampling | None
    usage: Usage | None
    early_end: str
    response_id: str
    outcome: Outcome | None


class Attributes:
    def __init__(self, pairs: Iterable[KeyValue]) -> None:
        self.values: Record = {}
        self.lists: dict[str, dict[int, Item]] = defaultdict(dict)
        """Keys such as `llm.tools.0.tool.name`, by what comes before their first index."""
        values, lists = self.values, self.lists
        for pair in pairs:
            held, key = pair.value, pair.key
            value = held.string_value
            if place := _split_indexed_key(key):
                name, index, rest = place
                items = lists[name]
                if index not in items:
                    items[index] = {}
                items[index][rest] = value or as_text(_plain_value(held))
            else:
                values[key] = value or _plain_value(held)

    def get(self, *keys: str) -> Any:
        for key in keys:
            if (value := self.values.get(key)) is not None:
                return value
        return None

    def text(self, *keys: str) -> str:
        for key in keys:
            if (value := self.values.get(key)) is not None and value != "":
                return value if isinstance(value, str) else as_text(value)
        return ""

    def json(self, *keys: str) -> Any:
        """A structured value, which most SDKs can only send as JSON text."""
        return parsed(self.get(*keys))

    def number(self, *keys: str) -> float | None:
        for key in keys:
            if key in self.values and (number := as_number(self.values[key])) is not None:
                return number
        return None

    def count(self, *keys: str) -> int | None:
        number = self.number(*keys)
        return None if number is None else int(number)

    def items(self, name: str) -> list[Item]:
        items = self.lists.get(name)
        return [items[index] for index in sorted(items)] if items else []


@dataclass(frozen=True)
class Event:
    name: str
    attributes: Attributes


class RecordedSpan(Attributes):
    """One OTLP span as it was sent, with its attributes and events decoded."""

    def __init__(self, original: bytes) -> None:
        sent = ResourceSpans.FromString(original)
        scoped = sent.scope_spans[0]
        self.source = span = scoped.spans[0]
        super().__init__(span.attributes)
        self.families, may_hold_thread, may_hold_labels = _survey((*self.values, *self.lists))
        """`families` are the first words of its keys, so that a convention can skip the spans of others."""
        resource = sent.resource.SerializeToString()
        self.threads = _threads_of(resource)
        if may_hold_thread:
            self.threads = (*thread_ids.candidates(self.values), *self.threads)
        self.labels = trace_labels.in_span(span, resource, skip_attributes=not may_hold_labels)
        self.name = span.name
        self.scope = scoped.scope.name
        self.by_framework = "instrumentation" in self.scope
        """Whether a framework's instrumentation wrote it, and not the user's own code."""
        self.is_root = not any(span.parent_span_id)
        self.events = [Event(event.name, Attributes(event.attributes)) for event in span.events]
        self.dropped = span.dropped_attributes_count
        self.dropped_events = span.dropped_events_count


def as_number(value: object) -> float | None:
    """Some exporters send every value as text."""
    if isinstance(value, bool) or not isinstance(value, (int, float, str)):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < MAX_NUMBER else None


def nested_items(item: Item, name: str) -> list[Item]:
    """A flattened list inside an item."""
    items: dict[int, Item] = {}
    for key, value in item.items():
        if key.startswith(name) and (place := _split_indexed_key(key)) and place[0] == name:
            items.setdefault(place[1], {})[place[2]] = value
    return [items[index] for index in sorted(items)] if items else []


@lru_cache(maxsize=200)
def _survey(keys: tuple[str, ...]) -> tuple[frozenset[str], bool, bool]:
    """Returns the first words of a span's keys, and whether they can give a thread id, and labels."""
    families = frozenset(key.partition(".")[0] for key in keys)
    return families, any(map(thread_ids.may_be_under, keys)), any(map(trace_labels.may_be_under, keys))


@lru_cache(maxsize=200)
def _threads_of(resource: bytes) -> tuple[thread_ids.Candidate, ...]:
    return tuple(thread_ids.in_attributes(Resource.FromString(resource).attributes))


@lru_cache(maxsize=20_000)
def _split_indexed_key(key: str) -> tuple[str, int, str] | None:
    words = key.split(".")
    for i, word in enumerate(words):
        if word.isdecimal() and len(word) < 10:
            return ".".join(words[:i]), int(word), ".".join(words[i + 1 :])
    return None


def _plain_value(value: AnyValue) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_plain_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return {pair.key: _plain_value(pair.value) for pair in value.kvlist_value.values}
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case _:
            return getattr(value, kind)


def build_message(
    role: str, text: str, calls: Iterable[ToolCall], call_id: str, name: str, reasoning: str = ""
) -> Message:
    """Builds a message as `parse_messages` would, since a trace may hold it both flattened and as JSON."""
    mapped = ROLES.get(role.lower().removeprefix("messagerole."), "user")
    if mapped == "assistant":
        made = tuple(normalise_call(c if c.id and c.arguments else _with_defaults(c)) for c in calls)
        return Message(mapped, text, made, reasoning=reasoning)
    if mapped == "tool" or call_id:
        return Message("tool", text, call_id=call_id or name, tool=name)
    return Message(mapped, text)


def _with_defaults(call: ToolCall) -> ToolCall:
    return ToolCall(call.name, call.arguments or "{}", call.id or call.name)


def build_sampling(temperature: object, max_tokens: object, stop: object, seed: object) -> Sampling | None:
    if temperature is None and max_tokens is None and stop is None and seed is None:
        return None
    stop = parsed(stop)
    stops = tuple(text for text in (stop if isinstance(stop, list) else [stop]) if isinstance(text, str))
    most = int(as_number(max_tokens) or 0) or None
    return Sampling(as_number(temperature) or 0.0, most, stops, seed=int(as_number(seed) or 0))
