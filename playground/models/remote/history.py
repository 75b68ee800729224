"""Makes earlier messages acceptable to strict servers."""

import json
import re

from storage.records import ToolCall

EMPTY = "(empty)"
"""Stands for a turn with no text, which strict servers refuse."""


def valid_call(call: ToolCall) -> ToolCall:
    """Makes a call's name and JSON valid, since strict servers refuse a history with one bad call.

    The call's result still tells the model what was wrong.
    """
    name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unreadable"
    return ToolCall(name, _json_object(call.arguments), call.id)


def _json_object(text: str) -> str:
    for strict in (True, False):
        try:
            value = json.loads(text, strict=strict)
            again = json.dumps(value, allow_nan=False)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict):
            return text if strict else again
    return "{}"
