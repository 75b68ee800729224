"""Parses JSON text with a limit on its nesting, and rewrites its escapes as letters."""

import json
import re
from typing import Any

MAX_DEPTH = 100


class TooDeep(ValueError):
    def __str__(self) -> str:
        return f"JSON is nested over {MAX_DEPTH} levels deep, which is the limit"


def loads(text: str | bytes, **how: Any) -> Any:
    """As `json.loads`, but for raising `TooDeep`."""
    try:
        value = json.loads(text, **how)
    except RecursionError:
        raise TooDeep from None
    if too_deep(value):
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


# An escaped backslash is matched too, so that a "u" after it is not taken for an escape.
_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")


def unescape_json(text: str) -> str:
    """Returns JSON with letters in place of those escapes, and any other text unchanged."""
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
