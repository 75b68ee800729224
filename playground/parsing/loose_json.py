"""Taking values out of other programs' JSON, where any field may be missing or of another type."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from playground.parsing.json_text import too_deep
from storage.records import storable

Record = dict[str, Any]
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
"""Databases and SDKs write 64-bit integers and decimals as text."""
_LAST_YEAR = datetime(3000, 1, 1, tzinfo=UTC).timestamp()  # Windows has no local time after that year.
_MAX_SECONDS = 1e11  # As seconds it is the year 5138, and as milliseconds 1973.


def parsed(value: object) -> Any:
    """The object or array that a text holds as JSON. Anything else is given back."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            held = json.loads(value)
        except (ValueError, RecursionError):
            return value
        return value if too_deep(held) else held
    return value


def record(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def records(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def first(source: object, *keys: str) -> Any:
    """The value of the first of these keys that has one. A key may be a dotted path."""
    if not isinstance(source, dict):
        return None
    for key in keys:
        value = source.get(key)
        if value is None and "." in key:
            head, _, rest = key.partition(".")
            value = first(source[head], rest) if head in source else None
        if value is not None and value != "":
            return value
    return None


def spelt(value: object) -> str:
    """Text as it is, null as nothing, and anything else as JSON."""
    if value is None:
        return ""
    return storable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str))


def word(source: object, *keys: str) -> str:
    return spelt(first(source, *keys))


def number(source: object, *keys: str) -> float | None:
    """The first of these that is a number, small enough to be summed in SQLite."""
    for key in keys:
        value = first(source, key)
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            value = float(value)
        if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e13:
            return value
    return None


def count(source: object, *keys: str) -> int | None:
    value = number(source, *keys)
    return None if value is None or value < 0 else int(value)


def moment(source: object, *keys: str) -> float | None:
    """An ISO 8601 time, taken as UTC if it has no zone, or a time since 1970 in seconds, ms, µs or ns."""
    value = first(source, *keys)
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        try:
            time = datetime.fromisoformat(value)
        except ValueError:
            return None
        seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        since = float(str(value))
        seconds = next((since / unit for unit in (1, 1e3, 1e6, 1e9) if since / unit < _MAX_SECONDS), 0)
    else:
        return None
    return seconds if 0 < seconds < _LAST_YEAR else None
