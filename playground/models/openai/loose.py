"""Reading JSON from servers, where any field may be missing, null or of another type."""

import json
import math
from typing import Any

Json = dict[str, Any]


def parse(text: str | bytes) -> Any:
    """The value, or None if this is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def amount(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value < 10**12 and math.isfinite(value) else None


def count(value: object) -> int | None:
    number = amount(value)
    return None if number is None else int(number)


def arguments(value: object) -> str:
    """A call's arguments as text, also when the server sent an object."""
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
