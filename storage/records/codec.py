"""The one JSON codec for records, their digests, and their quick copy."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

Ranges = tuple[tuple[int, int], ...]
"""Positions in a conversation, as (first, last) with both ends included."""


def to_ranges(positions: Iterable[int]) -> Ranges:
    ranges: list[tuple[int, int]] = []
    for position in positions:
        if ranges and position > 0 and position == ranges[-1][1] + 1:
            ranges[-1] = (ranges[-1][0], position)
        else:
            ranges.append((position, position))
    return tuple(ranges)


def from_ranges(ranges: Ranges) -> Iterator[int]:
    for first, last in ranges:
        yield from range(first, last + 1)


R = TypeVar("R")
_canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


def digest(*values: object) -> str:
    return hashlib.blake2b(_canonical(values).encode(), digest_size=16).hexdigest()


def changed(record: R, **changes: Any) -> R:
    """Copy a record with changes. It is much quicker than `replace`, but suits none with derived values."""
    copy = object.__new__(type(record))
    object.__setattr__(copy, "__dict__", vars(record) | changes)
    return copy


def storable(text: str) -> str:
    """Replace lone surrogates, which JSON from a model can hold and SQLite cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(value: object, kind: Any = None, indent: int | None = None) -> str:
    kind = kind or type(value)
    return _adapter(kind).dump_json(value, indent=indent).decode()


def decode(text: str | bytes, kind: Any) -> Any:
    return _adapter(kind).validate_json(text)
