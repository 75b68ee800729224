"""Parses one cell as a number or a date, and finds which convention for those a file follows."""

import math
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import Any

from playground.loaders.review import Review, list_first, quote
from playground.parsing.numbers import readings

UNITS = {"%": "percent", "$": "dollars", "€": "euros", "£": "pounds", "¥": "yen", "₹": "rupees"}
MAX_CHARACTERS = 60
"""A longer cell is neither a number nor a date."""
MAX_YEARS_AHEAD = 20
"""How far in the future a two-digit year is taken to be, where nothing says otherwise."""

_MISSING = re.compile(
    r"[-–—?.*]{0,3}|…|#?n[./]a\.?|n[./]d\.?|na|nan|nat|null|nil|none|\\n|tb[acd]\.?|unknown|missing|pending"
    r"|not (?:available|applicable|known)|#(?:div/0|value|ref|num|null)!|#name\?",
    re.IGNORECASE,
)
# NFKC would do this too, but would also turn 10² into 102.
_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("−"): ord("-"), 0x3000: ord(" ")}
_SIGN = f"[{''.join(UNITS)}]|(?:US|CA|AU|NZ|HK|R)\\$|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_UNIT = re.compile(rf"([-−+(]?)({_SIGN})\s?(.+)|(.+?)\s?({_SIGN})(\)?)")
_MEASURE = re.compile(
    r"(.*\d)(?:\s([^\W\d_]{1,10}(?:/[a-z]{1,3})?)|(?!st$|nd$|rd$|th$)(\s?°[CF]?|[a-z]{1,3}|[KMGT]B))"
)
# Codes such as 007 and 12E3, telephone numbers, and two signs.
_NO_NUMBER = re.compile(r"[-+]?0[\d ].*|\d+E\d+|\+[\d ]{9,}|\+-.*|.*_.*")
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:cut]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for cut in (3, 4, None)}
_DAY, _NAME, _YEAR = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
_CLOCK = r"(?:(?:t|,? +)(?P<h>\d\d?)(?P<rest>:\d\d[\d:.]*)\s?(?P<half>[ap]m)?\s?(?P<zone>z|utc|[-+][\d:]+)?)?"
_DATES = [
    re.compile(pattern + _CLOCK)
    for pattern in (
        r"(?P<y>[12]\d{3}|9999)([-/.])(?P<m>\d\d?)\2(?P<d>\d\d?)",
        # With dots the day always comes first. Short forms such as 1.2.10 are version numbers.
        r"(?P<d>\d\d?)\. ?(?P<m>\d\d?)\. ?(?P<y>\d{4})",
        r"(?P<d>\d\d)\.(?P<m>\d\d)\.(?P<y>\d\d)",
        rf"(?P<either>(?P<d>\d\d?)([-/])(?P<m>\d\d?))\3{_YEAR}",
        rf"(?:[a-z]+, )?{_DAY}\.?[- /]?{_NAME},?[- /]?{_YEAR}",
        rf"(?:[a-z]+, )?{_NAME}[- ]{_DAY},?[- ]{_YEAR}",
    )
]

DECIMAL_MARKS = {"point": ".", "comma": ","}
DATE_ORDERS = {"day-first": "dmy", "month-first": "mdy"}
AS_TEXT = "text"

Readings = Mapping[str, Mapping[Any, Any]]
"""For each decimal mark or date order that fits some cells, what each of those cells then means."""


def is_missing(cell: object) -> bool:
    """Whether a cell is empty, or holds a word that stands in for a value, such as n/a or TBD."""
    return bool(_MISSING.fullmatch(str(cell)))


def is_year(cell: object) -> bool:
    return bool(re.fullmatch(r"(?:1[89]|20)\d\d", str(cell)))


def split_unit(text: str) -> tuple[str, str]:
    """Splits off a currency or a percent sign: ("-5", "$") for -$5."""
    if len(text) > MAX_CHARACTERS or not (match := _UNIT.fullmatch(text.translate(_ASCII))):
        return text, ""
    return (match[1] + match[3], match[2]) if match[2] else (match[4] + match[6], match[5])


def split_measure(text: str) -> tuple[str, str]:
    """Splits off a currency, a percent sign or a unit word: ("5", "kg") for 5 kg."""
    if text[:1].isdigit() and text[-1].isdigit():
        return text, ""
    figure, unit = split_unit(text)
    if unit or len(text) > MAX_CHARACTERS or not (match := _MEASURE.fullmatch(text)) or parse_number(text):
        return figure, unit
    return match[1], (match[2] or match[3]).strip()


@lru_cache(maxsize=2**14)
def parse_number(text: str) -> dict[str, int | float]:
    """The cell's value under each decimal mark that fits it. A code such as 007 has none."""
    if text.isascii() and text.isdigit() and text[0] != "0" and len(text) < 19:
        return dict.fromkeys(".,", int(text))  # Most cells are as plain as this.
    if len(text) > MAX_CHARACTERS or _NO_NUMBER.fullmatch(text := text.translate(_ASCII)):
        return {}
    # Accountants' negatives.
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    found: dict[str, int | float] = {}
    for mark, value in readings(text.removeprefix("+")).items():
        whole = value == value.to_integral_value()
        if whole and abs(value) < 2**63:
            found[mark] = int(value)
        elif math.isfinite(value) and not text.lstrip("+-").isdigit():
            found[mark] = float(value)
    return found


def parse_datetime(text: str, order: str, last_year: int | None = None) -> datetime | None:
    """The cell's date and time, or None.

    `order` is "dmy" or "mdy", and matters only to dates such as 01/02/2024. A two-digit year is the latest
    that is not after `last_year`.
    """
    if len(text) > MAX_CHARACTERS:
        return None
    text = text.translate(_ASCII).lower()
    if not (match := next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)):
        return None
    day, month, year = match["d"], match["m"], int(match["y"])
    if order == "mdy" and "either" in match.groupdict():
        day, month = month, day
    if len(match["y"]) == 2:
        last_year = last_year or date.today().year + MAX_YEARS_AHEAD
        year = last_year - (last_year - year) % 100
    hour = int(match["h"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    zone = "Z" if match["zone"] in ("z", "utc") else match["zone"] or ""
    try:
        clock = time.fromisoformat(f"{hour:02}{match['rest'] or ''}{zone}")
        return datetime.combine(datetime(year, _MONTHS.get(month) or int(month), int(day)), clock)
    except ValueError:
        return None


def excel_date(number: float) -> datetime | None:
    """Converts an Excel serial number to its date. Returns None outside the years 1950 to 2099."""
    in_range = 18_264 <= number < 73_051
    return datetime(1899, 12, 30) + timedelta(seconds=round(number * 86_400)) if in_range else None


def cell_kind(cell: str | int | float) -> str:
    """What a cell looks like on its own: "number", "date" or "text"."""
    # A lone "3M" or "5k" is more often a label than a number.
    if not isinstance(cell, str) or (
        parse_number(figure := split_unit(cell)[0]) and not figure[-1].isalpha()
    ):
        return "number"
    return "date" if parse_datetime(cell, "dmy") or parse_datetime(cell, "mdy") else "text"


def choose_convention(readings: Readings, proven: set[str], places: Mapping[Any, str], review: Review) -> str:
    """Returns the convention to read the cells in, or `AS_TEXT`.

    Asks the user if several conventions fit and give different values. `proven` holds the conventions that
    other cells of the file can only be written in.
    """
    chosen, *others = [convention for convention in readings if convention in proven] or list(readings)
    differing = [
        cell for cell in readings[chosen] if others and readings[chosen][cell] != readings[others[0]][cell]
    ]
    if not differing:
        return chosen
    first, is_date = differing[0], chosen in DATE_ORDERS.values()
    names = DATE_ORDERS if is_date else DECIMAL_MARKS
    options = {
        name: f"{name.replace('-', ' ') if is_date else f'a decimal {name}'}: "
        + list_first(_display_values(readings[convention][cell] for cell in differing[:3]))
        for name, convention in names.items()
    }
    meanings = " or ".join(_display_values(readings[convention][first] for convention in names.values()))
    question = f"{quote(first)} in {places[first]} could mean {meanings}."
    if is_date:
        answer = review.ask("dates", question, options | {AS_TEXT: "no dates: keep them as written"})
    else:
        answer = review.ask("decimal", question, options)
    return names.get(answer, AS_TEXT)


def _display_values(values: Iterable[object]) -> list[str]:
    return [str(value.date() if isinstance(value, datetime) else value) for value in values]
