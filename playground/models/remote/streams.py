"""Splits a server's response into JSON documents, and collects the reply that they hold."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from playground.models.remote import errors
from playground.models.remote.errors import Fault
from playground.parsing.loose_json import Record, parse
from playground.parsing.tagged_calls import call_id

DONE: Record = {"type": "[DONE]"}
MAX_BYTES = 100_000_000
"""The size limit of one decompressed reply. A stream spends some 250 bytes on each token."""
_FIELDS = (b"data:", b"event:", b"id:", b"retry:", b":")


class Events:
    """Splits a response into JSON documents, whether it is an event stream or a plain body.

    It goes by the bytes and not the content type, which servers get wrong in both directions.
    """

    def __init__(self) -> None:
        self._size = 0
        self._rest = bytearray()
        self._data: list[bytes] = []
        self._plain: list[bytes] = []
        self._error = False
        self._streaming = False

    def feed(self, chunk: bytes) -> Iterator[Record]:
        self._size += len(chunk)
        if self._size > MAX_BYTES:
            raise Fault("endless", f"It passed the limit of {MAX_BYTES // 10**6} MB.")
        self._rest += chunk
        if b"\n" not in chunk and b"\r" not in chunk:
            return  # Or a long line would be searched anew for each piece of it.
        # Split as bytes: text would also split at U+2028 and the like, which JSON strings may hold.
        lines = bytes(self._rest).splitlines(keepends=True)
        self._rest = bytearray(b"" if lines[-1].endswith(b"\n") else lines.pop())
        for line in lines:
            yield from self._line(line.rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf"))

    def end(self) -> Iterator[Record]:
        yield from self.feed(b"\n")
        if self._data:
            raise Fault("broken")
        if not (text := b"\n".join(self._plain).decode(errors="replace").strip()):
            return
        if isinstance(document := parse(text), dict):
            yield document
        elif isinstance(document, list):
            raise errors.from_error(document)
        elif not self._streaming:
            raise Fault("broken") if text.startswith("{") else Fault("page", errors.from_error(text).said)

    def _line(self, line: bytes) -> Iterator[Record]:
        if not line:
            data, error, self._data, self._error = self._data, self._error, [], False
            if text := b"\n".join(data).decode(errors="replace").strip():
                raise errors.from_error(text) if error else Fault("broken", "A part of it was not JSON.")
        elif not line.startswith(_FIELDS) or (self._plain and not self._streaming):
            self._plain.append(line)
        elif line.startswith(b"event:"):
            self._error = line[6:].strip() == b"error"
        elif line.startswith(b"data:") and line[5:].strip():
            self._streaming = True
            self._data.append(line[5:].strip())
            # An event counts as soon as it is whole: some servers leave out the blank line after it.
            text = b"\n".join(self._data).decode(errors="replace")
            if isinstance(document := DONE if text == "[DONE]" else parse(text), dict):
                self._data = []
                if self._error:
                    raise errors.from_error(document)
                yield document


@dataclass
class Draft:
    show: Callable[[str], None]
    content: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    usage: Record = field(default_factory=dict)
    finish: str = ""
    """Why the reply ended, in the server's words. Empty until the server says that it has ended."""
    tier: str = ""
    """The service tier that the server says it used."""

    def say(self, text: str) -> None:
        if text:
            self.show(f"\n\n{text}" if self.reasoning and not self.content else text)
            self.content.append(text)

    def think(self, text: str) -> None:
        if text:
            self.show(text)
            self.reasoning.append(text)


def joined(pieces: Iterable[str]) -> str:
    """Join pieces, mending a character whose two UTF-16 halves came in different ones."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def distinct_ids(ids: Iterable[str], seed: int) -> list[str]:
    """Replaces missing and repeated call ids, since a result names its call by id."""
    distinct: list[str] = []
    for index, id in enumerate(ids):
        distinct.append(id if id.strip() and id not in distinct else call_id(seed, index))
    return distinct


def arguments_text(value: object) -> str:
    """Returns a call's arguments as text, also when the server sent an object.

    Text is left untouched, since a streamed piece may end in half of a character.
    """
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
