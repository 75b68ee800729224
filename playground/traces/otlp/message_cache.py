"""The messages of one trace. Each prompt repeats the one before, so each message is read only once."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import lru_cache

from pydantic_core import from_json

from playground.parsing.loose_json import as_text, parsed
from playground.traces.messages import messages_of, reply_of, tools_of
from playground.traces.otlp.attributes import Item
from storage.records import Message, ToolCall, ToolSchema

Messages = tuple[Message, ...]


class MessageCache:
    """Equal messages come out as one object."""

    def __init__(self) -> None:
        self._read: dict[Hashable, Messages] = {}
        self._same: dict[Message, Message] = {}
        self._results: dict[tuple[int, str, str], Message] = {}

    def flat(self, items: Iterable[Item], read: Callable[[Item], Messages]) -> Messages:
        found: list[Message] = []
        for item in items:
            key = (read, *item.items())
            if (messages := self._read.get(key)) is None:
                messages = self._read[key] = tuple(map(self._one, read(item)))
            found += messages
        return tuple(found)

    def listed(self, value: object) -> Messages:
        """From a list of messages or a request, in any dialect, or JSON text of one."""
        value = salvaged(value)
        if isinstance(value, dict) and "system" not in value and _stand_alone(value.get("messages")):
            value = value["messages"]
        if not (isinstance(value, list) and _stand_alone(value)):
            return tuple(map(self._one, messages_of(value)))
        found: list[Message] = []
        for item in value:
            if (messages := self._read.get(key := repr(item))) is None:
                messages = self._read[key] = tuple(map(self._one, messages_of([item])))
            found += messages
        return tuple(found)

    def reply(self, value: object) -> Message | None:
        reply = None if value is None else reply_of(salvaged(value))
        return reply and self._one(reply)

    def paired(self, prompt: Messages) -> Messages:
        """Gives each result the id and the name of its call. Read alone, it has at most one of them."""
        found, waiting = list(prompt), list[ToolCall]()
        for i, message in enumerate(prompt):
            if message.calls:
                waiting = list(message.calls)
            elif waiting and message.role == "tool" and (place := _answered(waiting, message)) is not None:
                call = waiting.pop(place)
                if (key := (id(message), call.id, call.name)) not in self._results:
                    self._results[key] = self._one(
                        Message("tool", message.content, call_id=call.id, tool=call.name)
                    )
                found[i] = self._results[key]
        return tuple(found)

    def _one(self, message: Message) -> Message:
        return self._same.setdefault(message, message)


def salvaged(value: object) -> object:
    """JSON text as an object; of text that a length limit has cut, as much as is there."""
    value = parsed(value)
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return from_json(value, allow_partial="trailing-strings")
        except ValueError:
            pass
    return value


def schemas(definitions: Sequence[object]) -> tuple[ToolSchema, ...]:
    return _schemas(tuple(map(as_text, definitions)))


@lru_cache(maxsize=200)
def _schemas(texts: tuple[str, ...]) -> tuple[ToolSchema, ...]:
    return tools_of(texts)


def _stand_alone(items: object) -> bool:
    """Items without a role, as in the Responses API, only make a message together."""
    return isinstance(items, list) and all(isinstance(item, dict) and "role" in item for item in items)


def _answered(waiting: list[ToolCall], result: Message) -> int | None:
    for place, call in enumerate(waiting):
        if call.id == result.call_id:
            return place
    if result.call_id not in ("", result.tool):
        return None
    return next((place for place, call in enumerate(waiting) if result.tool in ("", call.name)), None)
