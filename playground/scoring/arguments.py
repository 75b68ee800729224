"""Compares a tool call's arguments with the expected ones."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from playground.parsing.loose_json import parsed
from playground.runtime.replay import equal_but_for_secrets
from storage.records import storable
from storage.records.checks import ComparedArgument

MAX_SHOWN_CHARACTERS = 2000
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?")
"""A code such as 007 is no number."""


def compare_arguments(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> list[ComparedArgument]:
    """Compares each expected argument. The call's other arguments do not count."""
    return [
        ComparedArgument(
            storable(name),
            shown(value),
            shown(actual[name]) if name in actual else None,
            same_value(value, actual.get(name)),
        )
        for name, value in expected.items()
    ]


def shown(value: Any) -> str:
    text = storable(json.dumps(value, ensure_ascii=False))
    return text if len(text) <= MAX_SHOWN_CHARACTERS else f"{text[:MAX_SHOWN_CHARACTERS]}…"


def same_value(expected: Any, actual: Any) -> bool | None:
    """Whether a value is the expected one. Of an object, only the expected keys are compared.

    It is None where only the tool knows: for texts that differ only in case or spacing, and for lists that
    differ only in order.
    """
    if isinstance(expected, dict | list):
        actual = parsed(actual)  # Some models write a nested value as JSON text.
    if isinstance(expected, dict) and isinstance(actual, dict):
        return all_of(same_value(value, actual.get(key)) for key, value in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return _same_list(expected, actual)
    if isinstance(expected, str) and isinstance(actual, str):
        if expected == actual:
            return True
        alike = expected.casefold().split() == actual.casefold().split()
        return None if alike or equal_but_for_secrets(actual, expected) else False
    one, other = _scalar(expected), _scalar(actual)
    if isinstance(one, bool) != isinstance(other, bool):
        return False
    if isinstance(one, float) and isinstance(other, float):
        return math.isclose(one, other, rel_tol=1e-14)
    return bool(one == other)


def first_difference(path: str, expected: Any, actual: Any) -> tuple[str, Any, Any]:
    """Narrows two differing values to the innermost part that differs, such as `flights[0].date`."""
    parts: list[tuple[str, Any, Any]] = []
    if isinstance(expected, dict) and isinstance(actual, dict):
        parts = [(f"{path}.{key}", value, actual.get(key)) for key, value in expected.items()]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        parts = [(f"{path}[{at}]", value, actual[at]) for at, value in enumerate(expected)]
    wrong = (first_difference(*part) for part in parts if same_value(*part[1:]) is False)
    return (
        next(wrong, (path, expected, actual))
        if same_value(expected, actual) is False
        else (path, expected, actual)
    )


def all_of(results: Iterable[bool | None]) -> bool | None:
    """False if any result is, and otherwise None if any is."""
    found = set(results)
    return False if False in found else None if None in found else True


def _same_list(expected: list[Any], actual: list[Any]) -> bool | None:
    if len(expected) != len(actual):
        return False
    if (in_order := all_of(map(same_value, expected, actual))) is not False:
        return in_order
    left = list(actual)
    for item in expected:
        place = next((i for i, other in enumerate(left) if same_value(item, other) is not False), None)
        if place is None:
            return False
        del left[place]
    return None


def _scalar(value: Any) -> Any:
    """Reads text as the number or truth that it spells, as tools do."""
    if isinstance(value, str) and (_NUMBER.fullmatch(value) or value.lower() in ("true", "false")):
        return json.loads(value.lower())
    return value
