"""Reads and converts units of measure in running text. pint is loaded on first use."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

# pint also reads "cats" as a pressure and "has" as an area, so only everyday units and prefixes count.
_EVERYDAY = re.compile(
    r"(?:kilo|centi|milli|micro|nano|mega|giga|tera|kibi|mebi|gibi)?"
    r"(?:meter|gram|second|liter|watt|joule|calorie|volt|ampere|ohm|hertz|newton|pascal|byte|bit|mole|watt_hour)"
    r"|foot|inch|yard|mile|nautical_mile|metric_ton|pound|ounce|minute|hour|day|week|month|year|century|gallon"
    r"|degree_Celsius|degree_Fahrenheit|kelvin|hectare|acre|knot|mile_per_hour|kilometer_per_hour|radian"
)
_SPELLINGS = {
    **dict.fromkeys(("ton", "tons"), "tonne"),
    **dict.fromkeys(("c", "celsius", "centigrade"), "degC"),
    **dict.fromkeys(("f", "fahrenheit"), "degF"),
    "kb": "kB",
}
_WORDS = ("in", "a", "an", "as", "at", "am", "pm", "us", "Us", "As", "d")
_PART = (
    r"(?:(square|sq\.?|cubic) )?(?:(?:° ?|degrees? )(?=[CcFf]))?([^\W\d²³]+)(\^?[23](?!\d)|[²³]| squared)?"
)
_UNIT = re.compile(rf"[ -]?{_PART}(?:(?: ?/ ?| per | an? ){_PART})?")


@cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry()


@lru_cache(4096)
def _name(word: str) -> str | None:
    if word in _WORDS or len(word) > 30:
        return None
    for spelling in (_SPELLINGS.get(word.lower(), word), word.lower() if len(word) > 1 else word):
        for prefix, unit, _ in _registry().parse_unit_name(spelling):
            if _EVERYDAY.fullmatch(prefix + unit):
                return str(prefix + unit)
    return None


def _powered(before: str | None, word: str, after: str | None) -> str | None:
    written = (before or "") + (after or "")
    power = 3 if re.search("cubic|3|³", written) else 2 if written else 1
    return (name := _name(word)) and (name if power == 1 else f"{name}**{power}")


def units_at(text: str, position: int) -> Iterator[tuple[str, int]]:
    """Yields each unit that starts here with its end, longest first: "km an hour", and then "km"."""
    if not (match := _UNIT.match(text, position)) or not (unit := _powered(*match.groups()[:3])):
        return
    if match[5] and (divisor := _powered(*match.groups()[3:])):
        yield f"{unit}/{divisor}", match.end()
    yield unit, max(match.end(2), match.end(3))


def convert(amount: Fraction, unit: str, to: str) -> Fraction | None:
    """Converts an amount, to twelve digits. Returns None if the units measure different things."""
    import pint

    if unit == to:
        return amount
    try:
        return Fraction(f"{_registry().Quantity(float(amount), unit).to(to).magnitude:.12g}")
    except (pint.PintError, OverflowError, ValueError):
        return None
