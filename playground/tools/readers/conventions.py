"""Settles whether a file has decimal points or commas, and whether its dates have the day first."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from playground.tools.readers.review import Review, listed, quote

MARKS = {"point": ".", "comma": ","}
ORDERS = {"day-first": "dmy", "month-first": "mdy"}
AS_TEXT = "text"

Readings = Mapping[str, Mapping[Any, Any]]
"""For each decimal mark or date order that fits some cells, what each of those cells then means."""


def settle(readings: Readings, proven: set[str], places: Mapping[Any, str], review: Review) -> str:
    """Returns the convention to read the cells in, or `AS_TEXT`. It asks if they differ under those that fit.

    `proven` holds the conventions that other cells of the file can only be written in.
    """
    one, *others = [way for way in readings if way in proven] or list(readings)
    differing = [
        cell for cell in readings[one] if others and readings[one][cell] != readings[others[0]][cell]
    ]
    if not differing:
        return one
    first, dated = differing[0], one in ORDERS.values()
    names = ORDERS if dated else MARKS
    options = {
        name: f"{name.replace('-', ' ') if dated else f'a decimal {name}'}: "
        + listed(_shown(readings[way][cell] for cell in differing[:3]))
        for name, way in names.items()
    }
    meanings = " or ".join(_shown(readings[way][first] for way in names.values()))
    question = f"{quote(first)} in {places[first]} could mean {meanings}."
    if dated:
        answer = review.ask("dates", question, options | {AS_TEXT: "no dates: keep them as written"})
    else:
        answer = review.ask("decimal", question, options)
    return names.get(answer, AS_TEXT)


def _shown(values: Iterable[object]) -> list[str]:
    return [str(value.date() if isinstance(value, datetime) else value) for value in values]
