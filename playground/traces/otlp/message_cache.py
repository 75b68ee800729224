"""Caches the messages of one trace. Each prompt repeats the one before, so each is parsed only once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

from pydantic_core import from_json

from playground.parsing.loose_json import as_text, parsed
from playground.parsing.messages import parse_messages, parse_reply, parse_tools
from playground.traces.otlp.attributes import Item
from storage.records import Message, ToolCall, ToolSchema

Messages = tuple[Message, ...]


class MessageCache:
    """Parses messages, and returns equal ones as one object."""

    def __init__(self) -> None:
        self._read: dict[Hashable, Messages] = {}
        self._same: dict[Message, Message] = {}
        self._results: dict[tuple[int, str, str], Message] = {}

    def parse_flattened(self, items: Iterable[Item], read: Callable[[Item], Messages]) -> Messages:
        found: list[Message] = []
        for item in items:
            key = (read, *item.items())
            if (messages := self._read.get(key)) is None:
                messages = self._read[key] = tuple(map(self._intern, read(item)))
            found += messages
        return tuple(found)

    def parse(self, value: object) -> Messages:
        """Parses a list of messages or a request, in any dialect, or JSON text of one."""
        value = parse_partial_json(value)
        if isinstance(value, dict) and "system" not in value and _all_have_roles(value.get("messages")):
            value = value["messages"]
        if not (isinstance(value, list) and _all_have_roles(value)):
            return tuple(map(self._intern, parse_messages(value)))
        found: list[Message] = []
        for item in value:
            if (messages := self._read.get(key := repr(item))) is None:
                messages = self._read[key] = tuple(map(self._intern, parse_messages([item])))
            found += messages
        return tuple(found)

    def reply(self, value: object) -> Message | None:
        reply = None if value is None else parse_reply(parse_partial_json(value))
        return reply and self._intern(reply)

    def link_results(self, prompt: Messages) -> Messages:
        """Gives each result the id and the name of its call. Read alone, it has at most one of them."""
        found, waiting = list(prompt), list[ToolCall]()
        for i, message in enumerate(prompt):
            if message.calls:
                waiting = list(message.calls)
            elif (
                waiting and message.role == "tool" and (place := _answered_call(waiting, message)) is not None
            ):
                call = waiting.pop(place)
                if (key := (id(message), call.id, call.name)) not in self._results:
                    self._results[key] = self._intern(
                        Message("tool", message.content, call_id=call.id, tool=call.name)
                    )
                found[i] = self._results[key]
        return tuple(found)

    def _intern(self, message: Message) -> Message:
        return self._same.setdefault(message, message)


def parse_partial_json(value: object) -> object:
    """Parses JSON text. Of text that a length limit has cut, it parses as much as is there."""
    value = parsed(value)
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return from_json(value, allow_partial="trailing-strings")
        except ValueError:
            pass
    return value


def tool_schemas(definitions: Sequence[object]) -> tuple[ToolSchema, ...]:
    return _cached_schemas(tuple(map(as_text, definitions)))


@lru_cache(maxsize=200)
def _cached_schemas(texts: tuple[str, ...]) -> tuple[ToolSchema, ...]:
    return parse_tools(texts)


def _all_have_roles(items: object) -> bool:
    """Whether each item is a message on its own. The Responses API's items only make one together."""
    return isinstance(items, list) and all(isinstance(item, dict) and "role" in item for item in items)


def _answered_call(waiting: list[ToolCall], result: Message) -> int | None:
    for place, call in enumerate(waiting):
        if call.id == result.call_id:
            return place
    if result.call_id not in ("", result.tool):
        return None
    return next((place for place, call in enumerate(waiting) if result.tool in ("", call.name)), None)
