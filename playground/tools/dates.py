"""Dates and times."""

import re
from datetime import UTC, date, datetime, time, tzinfo
from functools import partial
from importlib.resources import files
from zoneinfo import ZoneInfo, available_timezones

from playground.errors import ToolError

_AMOUNT = re.compile(r"([+-]?)\s*(\d{1,9})\s*(year|month|week|day|hour|minute|second)s?\b", re.I)
_UNLIKE = (datetime(2001, 1, 1), datetime(2004, 3, 3))
"""Defaults for the parser. If they give different days, the text left part of the date out."""
_MISLEADING = {"est", "mst", "north", "south", "east", "west"}
"""The database has these as zones with no summer time, or as parts of Australia and Brazil."""
_ALSO_CALLED = {"US": "USA, United States of America", "GB": "United Kingdom, England", "KR": "South Korea"}


def now(zone: str = "") -> str:
    """Gives the date and time now, here or in a city or time zone."""
    return f"{datetime.now(UTC).astimezone(_zone(zone)):%A %Y-%m-%d %H:%M (UTC%z)}"


def add_to_date(date: str, amount: str) -> str:
    """Moves a date by an amount such as "3 weeks" or "-90 minutes", and gives the weekday."""
    from dateutil.relativedelta import relativedelta

    parts = _AMOUNT.findall(amount)
    if not parts or _AMOUNT.sub("", amount).replace("and", "").strip(" ,"):
        raise ToolError(f'{amount!r} is not an amount such as "3 weeks" or "-1 day -2 hours".')
    moment, shift, sign = _moment(date), relativedelta(), "+"
    try:
        for written, count, unit in parts:
            sign = written or sign  # "-1 day 2 hours" goes back by both.
            shift += relativedelta(**{f"{unit.lower()}s": int(sign + count)})  # type: ignore[arg-type]
        moment += shift
    except (OverflowError, ValueError):
        raise ToolError("That is outside the years 1 to 9999.") from None
    return f"{moment:%A} {moment.isoformat(' ').removesuffix(' 00:00:00')}"


def days_between(start: str, end: str) -> str:
    """Counts the days from one date to another."""
    first, last = _moment(start), _moment(end)
    if (first.tzinfo is None) != (last.tzinfo is None):
        raise ToolError("Give a time zone for both dates or for neither.")
    return f"{(last - first).total_seconds() / 86400:.10g}"


def _moment(text: str) -> datetime:
    from dateutil import parser

    if (word := text.strip().lower()) in ("today", "now"):
        return (
            datetime.combine(date.today(), time())
            if word == "today"
            else datetime.now().replace(microsecond=0)
        )
    # dateutil reads UTC+2 the POSIX way, as two hours behind.
    plain = re.sub(r"(?i)\(?(?:UTC|GMT)\s*([+-][\d:]+)\)?", r"\1", text[:100])
    year_first = bool(re.search(r"\d{4}[-/.]\d|^\s*\d{8}", plain))
    parse = partial(parser.parse, plain, tzinfos=_offset)
    try:
        one, other = (parse(default=default) for default in _UNLIKE)
        swapped = parse(default=_UNLIKE[0], dayfirst=not year_first)
    except (ValueError, OverflowError):
        raise ToolError(f"{text!r} is not a date. Write it as 2024-03-31.") from None
    # dateutil guesses the century of a two-digit year, and takes a stray number for the time.
    timed = one.time() == time() or re.search(r"(?i)\d:\d|\d ?[ap]\.?m|\d ?h|\dT\d|\d{12}|\d{8} \d", plain)
    if not (one == other == swapped and f"{one.year:04}" in plain and timed):
        raise ToolError(f"{text!r} could be more than one day. Write it as 2024-03-31.")
    weekdays = {parser.parserinfo().weekday(word) for word in re.findall(r"[A-Za-z]+", plain)}
    if weekdays - {None, one.weekday()}:
        raise ToolError(f"{text!r} names the wrong weekday: {one.date()} is a {one:%A}.")
    return one


def _offset(name: str | None, seconds: int | None) -> int | None:
    if name and seconds is None:
        raise ToolError(f"{name} could be more than one time zone. Write its offset, such as -05:00.")
    return seconds


def _zone(name: str) -> tzinfo | None:
    city, _, area = name.partition(",")
    if not (wanted := city.strip().lower().replace(" ", "_")):
        return None
    for known in sorted(available_timezones()) if wanted not in _MISLEADING else ():
        if wanted in (known.lower(), known.lower().rpartition("/")[2]) and not known.startswith("Etc/"):
            if area and not _is_in(known, area.rpartition(",")[2].strip().lower()):
                raise ToolError(f"{name!r} may not be in the zone {known}. Name its zone, in that form.")
            return ZoneInfo(known)
    raise ToolError(f"The time zone of {name!r} is unknown. Name one such as Europe/Paris or UTC.")


def _is_in(zone: str, area: str) -> bool:
    """Whether `area` is the zone's country or continent. Paris, Texas is not in Europe/Paris."""
    zones, countries = (
        [line.split("\t") for line in (files("tzdata.zoneinfo") / table).read_text("utf-8").splitlines()]
        for table in ("zone.tab", "iso3166.tab")
    )
    codes = [row[0] for row in zones if row[2:3] == [zone]]
    names = [row[1] for row in countries if row[0] in codes] + [_ALSO_CALLED.get(code, "") for code in codes]
    return any(area and area in re.split(r" *[/(),] *", text.lower()) for text in (zone, *codes, *names))
