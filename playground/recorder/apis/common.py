"""What the recorder needs of each API: to read its bodies, to rewrite its requests and to write replies."""

import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from playground.parsing.loose_json import Record, as_text, count, first, number, records, string
from playground.parsing.messages import parse_reply, parse_turns
from storage.records import Message, Sampling, Shape, Usage, storable

OWN_ID = "_playground"
"""A part of every id that we make up. No provider knows such an id."""
_TEXT_BLOCKS = ("text", "input_text", "output_text")


@dataclass(frozen=True)
class Piece:
    """A message, with the items of a request's list that it was read from.

    The result of a tool that the provider ran has none, because it is inside the reply before it.
    """

    message: Message
    items: tuple[Any, ...]
    failed: bool = False
    """For a tool's result, whether it is marked as an error."""
    top_level: bool = False
    """Whether it is the system prompt that has a field of its own, and its one item is that field's value."""


class Assembler(ABC):
    """Puts the events of a stream together into the body that the same call would have had unstreamed."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self.show = show
        self.ended = False
        """Whether the last event has come."""

    @abstractmethod
    def take(self, event: Record) -> None: ...

    @abstractmethod
    def body(self) -> Record: ...


class Api(ABC):
    name: str
    path: str
    items_field = "messages"
    system_field: str | None = None
    assembler: type[Assembler]

    def joins(self, item: Any, following: Any) -> bool:
        """Whether two neighbouring items are parts of one message."""
        return False

    def read(self, items: Sequence[Any]) -> list[Piece]:
        """Reads one item, or several that `joins` has put together."""
        turns = parse_turns(list(items))
        if any(turn.message.role == "assistant" for turn in turns):
            results = [Piece(t.message, (), t.failed) for t in turns if t.message.role == "tool"]
            return [Piece(parse_reply(list(items)) or Message("assistant"), tuple(items)), *results]
        if not turns:
            silent = first(items[0], "role") == "assistant"
            return [
                Piece(Message("assistant") if silent else Message("user", as_text(items[0])), tuple(items))
            ]
        message = turns[-1].message
        if image := next(filter(None, map(_image, records(first(items[0], "content")))), ""):
            message = replace(message, image=image)
        return [Piece(message, tuple(items), turns[-1].failed)]

    def item(self, message: Message) -> Record:
        """Writes a message of plain text as an item."""
        return {"role": message.role, "content": message.content}

    def with_text(self, piece: Piece, text: str) -> tuple[Any, ...]:
        """Returns a piece's items with another text. Its calls, images and ids stay."""
        (item,) = piece.items
        return (item | {"content": replace_text(item.get("content"), text)},)

    def joined(self, items: list[Any]) -> list[Any]:
        """Returns the list to send for the items of some pieces."""
        return items

    def obstacle(self, fields: Record, pieces: Sequence[Piece]) -> str:
        """Names what keeps a memory from rewriting this request, if anything does."""
        return ""

    def sampling(self, fields: Record, temperature: float) -> Sampling:
        """Reads a request's settings. `temperature` holds if it has none."""
        stop = first(fields, "stop", "stop_sequences")
        form = first(fields, "response_format", "text.format", "output_config.format", "output_format")
        schema = first(form, "json_schema.schema", "schema")
        if first(form, "type") == "json_object":
            schema = {"type": "object"}
        return Sampling(
            temperature if (given := number(fields, "temperature")) is None else given,
            count(fields, "max_completion_tokens", "max_output_tokens", "max_tokens"),
            tuple(storable(s) for s in (stop if isinstance(stop, list) else [stop]) if string(s)),
            Shape(plain(schema)) if isinstance(schema, dict) else None,
        )

    @abstractmethod
    def reply_items(self, body: Record) -> list[Any] | None:
        """Returns a response's reply as a later request would hold it, or None if it is no response."""

    @abstractmethod
    def finish_reason(self, body: Record) -> str: ...

    @abstractmethod
    def response(self, fields: Record, message: Message, usage: Usage, cut_off: bool) -> Record:
        """Writes a reply that a person or one of our models made, for a request with these fields."""

    @abstractmethod
    def events(self, fields: Record, body: Record) -> Iterator[bytes]:
        """Writes a whole response as the stream that a request with these fields asks for."""


def own_id(prefix: str) -> str:
    return f"{prefix}{OWN_ID}{secrets.token_hex(10)}"


def event(data: Record, named: bool = True) -> bytes:
    return (f"event: {data['type']}\n" if named else "").encode() + b"data: %s\n\n" % dump(data)


def dump(value: object) -> bytes:
    # A lone surrogate is written as its escape.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def plain(value: object) -> Any:
    """Returns a copy without what the store cannot hold: NaN, and lone surrogates."""
    return json.loads(storable(json.dumps(value, ensure_ascii=False)), parse_constant=lambda _: None)


def replace_text(content: object, text: str, kind: str = "text") -> object:
    """Puts one text in place of those in a message's content, and keeps its other blocks."""
    blocks = records(content)
    if not blocks:
        return text
    places = [i for i, block in enumerate(blocks) if block.get("type") in _TEXT_BLOCKS]
    thoughts = sum("thinking" in string(block.get("type")) for block in blocks)
    new: Record = {"type": blocks[places[0]]["type"] if places else kind, "text": text}
    if places and "cache_control" in blocks[places[-1]]:
        new["cache_control"] = blocks[places[-1]]["cache_control"]
    kept = [block for i, block in enumerate(blocks) if i not in places]
    at = places[0] if places else thoughts
    return [*kept[:at], *[new] * bool(text), *kept[at:]] or text


def _image(block: Record) -> str:
    if first(block, "type") == "image" and first(block, "source.type") == "base64":
        return storable(f"data:{first(block, 'source.media_type')};base64,{first(block, 'source.data')}")
    url = string(first(block, "image_url.url", "image_url"))
    return storable(url) if url.startswith("data:image/") else ""
