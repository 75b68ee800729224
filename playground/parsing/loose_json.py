"""Reads JSON that other programs wrote, in which any field may be missing, null or of another type.

`loads` raises an error for bad text. Every other function returns an empty value in place of a wrong one.
Those that take `keys` try each in turn, and a key may be a dotted path.
"""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from storage.records import storable

Record = dict[str, Any]

MAX_DEPTH = 100
MAX_NUMBER = 1e13
"""Larger numbers could overflow when SQLite sums them."""
_MAX_TIME = datetime(3000, 1, 1, tzinfo=UTC).timestamp()  # Windows has no local time after that year.
_MAX_SECONDS = 1e11  # As seconds it is the year 5138, and as milliseconds 1973.
_NUMBER = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
"""Databases and SDKs write 64-bit integers and decimals as text."""
# An escaped backslash is matched too, so that a "u" after it is not taken for an escape.
_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


class TooDeep(ValueError):
    def __str__(self) -> str:
        return f"JSON is nested over {MAX_DEPTH} levels deep, which is the limit"


def loads(text: str | bytes, **how: Any) -> Any:
    """Calls `json.loads`, and raises `TooDeep` if the value is nested over `MAX_DEPTH` levels deep."""
    try:
        value = json.loads(text, **how)
    except RecursionError:
        raise TooDeep from None
    is_flat = isinstance(text, str) and len(text) < 5000 and text.count("{") + text.count("[") < MAX_DEPTH
    if not is_flat and too_deep(value):
        raise TooDeep
    return value


def too_deep(value: object) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, (dict, list))
        ]
    return bool(level)


def parse(text: str | bytes) -> Any:
    """Returns the value that the text holds, or None if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def parsed(value: object) -> Any:
    """Decodes text that holds a JSON object or array, and returns any other value unchanged."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError):
            return loads(value)
    return value


def record(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def records(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    """Returns the value if it is text, and otherwise empty text."""
    return value if isinstance(value, str) else ""


def first(source: object, *keys: str) -> Any:
    """Returns the first value under these keys that is neither null nor empty text."""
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


_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_text(value: object) -> str:
    """Returns text as it is, null as empty text, and anything else as JSON, in a form that can be stored."""
    if value is None:
        return ""
    return storable(value if isinstance(value, str) else _to_json(value))


def text_at(source: object, *keys: str) -> str:
    return as_text(first(source, *keys))


def number(source: object, *keys: str) -> float | None:
    """Returns the first value under these keys that is a number, even one written as text."""
    for key in keys:
        value = first(source, key)
        if isinstance(value, str) and _NUMBER.fullmatch(value):
            value = float(value)
        if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < MAX_NUMBER:
            return value
    return None


def amount(source: object, *keys: str) -> float | None:
    """Returns the first number under these keys that is not negative."""
    values = (number(source, key) for key in keys)
    return next((value for value in values if value is not None and value >= 0), None)


def count(source: object, *keys: str) -> int | None:
    value = amount(source, *keys)
    return None if value is None else int(value)


def timestamp(source: object, *keys: str) -> float | None:
    """Returns a time in seconds since 1970.

    It may be given in ISO 8601, as UTC if it has no zone, or since 1970 in seconds, ms, µs or ns.
    """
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
    return seconds if 0 < seconds < _MAX_TIME else None


def unescape_json(text: str) -> str:
    """Returns JSON with its escapes of non-ASCII letters decoded, and any other text unchanged."""
    if "\\u" not in text:
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _ESCAPES.sub(_letters, text)


def _letters(match: re.Match[str]) -> str:
    found: str = json.loads(f'"{match[0]}"')
    return match[0] if re.search("[\\\\\ud800-\udfff]", found) else found
