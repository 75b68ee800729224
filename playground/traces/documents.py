"""Parses the documents in a file: JSON, JSON Lines, JSON objects one after another, or OTLP's protobuf."""

import io
import json
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json

from playground.errors import UsageError
from playground.parsing.loose_json import MAX_DEPTH, TooDeep, too_deep
from playground.traces.otlp import wire

NOT_A_TRACE = "It is not JSON, JSON Lines or OTLP in protobuf, nor an archive of those."
TOO_DEEP = f"Its {TooDeep()}."
MAX_DAMAGED = 1000
"""The most pieces of broken JSON in a file. Finding each one's line reads all that is before it."""
_SPACE = re.compile(r"[\s\ufeff]*")


class NotALog(UsageError):
    """A file holds no runs in any known format. In a folder or an archive it is passed over."""


@dataclass
class Documents:
    """What could be parsed of a file."""

    values: list[Any] = field(default_factory=list)
    problem: UsageError | None = None
    """The first thing that was wrong, for the formats that are read whole or not at all."""
    damaged: int = 0
    """How many lines, or stretches of lines, were left out."""

    @property
    def items(self) -> list[Any]:
        """A file is one item, or a list of them as an array or as lines."""
        values = self.values
        return values[0] if len(values) == 1 and isinstance(values[0], list) else values

    def whole(self) -> list[Any]:
        """Returns the values, or raises `UsageError` if any part of the file was left out."""
        if self.problem:
            raise self.problem
        return self.values


def parse_documents(data: bytes) -> Documents:
    """Parses all that is sound in a file, and goes on after damage at the next line that opens an object."""
    found, encoding = Documents(), json.detect_encoding(data)
    rest = data[_parse_lines(data, found) :] if encoding.startswith("utf-8") else data
    try:
        text = rest.decode(encoding)
    except UnicodeDecodeError as error:
        if data.lstrip()[:1] in (b"{", b"["):
            place = len(data) - len(rest) + error.start
            found.problem = UsageError(f"It is cut off, or is not UTF-8, at byte {place:,}.")
        else:
            found.problem = NotALog(NOT_A_TRACE)
        text = rest.decode(encoding, errors="replace")
    lines = len(found.values)
    _parse_text(text, found, first_line=data.count(b"\n", 0, len(data) - len(rest)))
    # A request in protobuf starts with the byte of a line feed, and its length may be that of a brace.
    if found.problem and data.startswith(b"\n") and b"\x12" in data:
        return Documents([wire.from_protobuf(data)])
    if any(map(too_deep, found.values[lines:])):
        raise UsageError(TOO_DEEP)
    if not (found.values or found.problem):
        found.problem = NotALog("It is empty.")
    return found


def _parse_lines(data: bytes, found: Documents) -> int:
    """Parses the leading lines that are each an object, and returns how many bytes they take.

    A whole log is never one text, which takes four bytes a character if it holds a single emoji.
    """
    done = 0
    for line in io.BytesIO(data):
        try:
            if not (line.rstrip().endswith(b"}") and isinstance(value := _parse_line(line), dict)):
                break
        except (ValueError, RecursionError):
            break
        if line.count(b"{") + line.count(b"[") > MAX_DEPTH and too_deep(value):
            raise UsageError(TOO_DEEP)
        found.values.append(value)
        done += len(line)
    return done


def _parse_line(line: bytes) -> Any:
    try:
        return from_json(line)  # It shares the keys and ids that lines repeat, which saves much memory.
    except ValueError:
        return json.loads(line.decode())  # JavaScript cuts text inside a character, and only this reads that.


def _parse_text(text: str, found: Documents, first_line: int) -> None:
    decoder, at, broken = json.JSONDecoder(), _skip_space(text, 0), 0
    while at < len(text):
        if found.problem and text[at] not in "{[":  # Such as what a program printed between its spans.
            found.damaged += 1
            at = text.find("\n{", at) + 1 or len(text)
            continue
        try:
            if text[at] not in "{[" and not found.values:
                raise NotALog(NOT_A_TRACE)
            value, end = decoder.raw_decode(text, at)
            found.values.append(value)
        except (NotALog, json.JSONDecodeError) as error:
            found.problem = found.problem or _describe(error, first_line)
            found.damaged += 1
            if (broken := broken + 1) > MAX_DAMAGED:
                raise found.problem from None
            end = text.find("\n{", at) + 1 or len(text)
        except ValueError as error:
            raise UsageError("Its JSON has a number too long to read.") from error
        except RecursionError as error:
            raise UsageError(TOO_DEEP) from error
        at = _skip_space(text, end)


def _describe(error: NotALog | json.JSONDecodeError, first_line: int) -> UsageError:
    if isinstance(error, NotALog):
        return error
    cause, line = error.msg.removesuffix(" at").removesuffix(" starting"), first_line + error.lineno
    return UsageError(f"Its JSON is cut off or damaged at line {line:,}, column {error.colno:,} ({cause}).")


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at
