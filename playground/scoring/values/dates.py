"""Dates and times of day. Patterns find them in a text, and dateutil reads them."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from dateutil import parser

from playground.parsing.numbers import in_words
from playground.runtime.runner import Scored
from playground.scoring.commitment import Mention, Reply, decide

Fields = dict[str, int]
"""The parts that a text gives, out of year, month, day, hour, minute and second."""

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?(?!\w|[.,:]\d{1,3}\b)"
_DATE = (
    r"\d{4}(?P<mark>[-/.])\d\d?(?P=mark)\d\d?|(?P<short>\d\d?(?P<slash>[-/])\d\d?(?P=slash)(?:\d{4}|\d\d))"
    r"|(?P<dotted>\d\d?\. ?\d\d?\. ?\d{4})|\d{4}年\d\d?月\d\d?日"
    rf"|{_DAY}\.?(?: of)?[- ]{_MONTH}(?:,?[- ]\d{{4}})?|{_MONTH} (?:the )?{_DAY}(?:, ?\d{{4}}| \d{{4}})?"
    rf"|{_MONTH},? (?:of )?\d{{4}}"
)
_TIME = (
    r"(?:(?:[01]?\d|2[0-3])[:h][0-5]\d(?::[0-5]\d)?(?:\ ?[ap]\.?m\b\.?)?|\d\d?(?:\.[0-5]\d)?\ ?[ap]\.?m\b\.?"
    r"|\d\d?\ o['’]clock|(?:half|quarter)\ (?:past|to)\ +\d\d?|(?:12\ )?(?:noon|midday|midnight)\b)"
    r"(?:\ (?:in\ the\ (?:morning|afternoon|evening)|at\ night))?"
)
_DATETIME = re.compile(
    rf"(?<![A-Za-z\d.:/])(?:(?P<date>{_DATE})(?:(?:T|,? (?:at )?)(?P<time>{_TIME})Z?)?"
    rf"|(?P<clock>{_TIME})(?:,? on (?=\w))?)(?!\d)",
    re.I,
)
_DEFAULTS = (datetime(2004, 1, 1, 1, 1, 1), datetime(2008, 3, 2, 2, 2, 2))


@dataclass(frozen=True)
class DateTime:
    """A date, a time of day or both, at its place in a text."""

    start: int
    end: int
    readings: tuple[Fields, ...]
    """Two where day and month could be either way round, or a time could be before or after noon."""


def find_datetimes(text: str) -> list[DateTime]:
    found: list[DateTime] = []
    for match in _DATETIME.finditer(_with_digits(text)):
        orders = (True, False) if match["short"] else (bool(match["dotted"]),)
        days = [_parse_fields(match["date"], first) for first in orders] if match["date"] else [{}]
        clock = match["time"] or match["clock"]
        readings = [
            day | time
            for day in days
            if day is not None
            for time in (_time_readings(clock) if clock else [{}])
        ]
        if found and found[-1].end == match.start() and "year" not in found[-1].readings[0]:  # 3 pm on 4 May
            earlier = found.pop()
            readings = [time | day for day in readings for time in earlier.readings]
            found += [replace(earlier, end=match.end(), readings=tuple(readings))] * bool(readings)
        elif readings:
            found.append(
                DateTime(
                    *match.span(), tuple(one for n, one in enumerate(readings) if one not in readings[:n])
                )
            )
    return found


def _with_digits(text: str) -> str:
    """Replaces the number words of dates and times with digits. The text keeps its length."""
    pieces = list(text)
    for number in (
        in_words(text) if re.search(rf"(?i){_MONTH}|clock|[ap]\.?m\b|past|quarter to", text) else ()
    ):
        before, after = text[max(0, number.start - 15) : number.start], text[number.end : number.end + 15]
        digits, length = f"{number.value}{'th' * number.ordinal}", number.end - number.start
        if re.match(rf"(?i) (?:of {_MONTH}|o['’]clock|[ap]\.?m\b)", after) or re.search(
            "(?:past|quarter to) $", before
        ):
            pieces[number.start : number.end] = digits.rjust(length)[:length]
        elif number.ordinal and re.search(rf"(?i){_MONTH} $", before):
            pieces[number.start : number.end] = digits.ljust(length)[:length]
    return "".join(pieces)


def _parse_fields(text: str, day_first: bool = False) -> Fields | None:
    """Parses the text under two different defaults. The fields that agree are those that it gives."""
    text = re.sub(r"(?i)\bthe |日", "", re.sub("[年月]", "-", text))
    with suppress(ValueError, OverflowError):
        one, other = (parser.parse(text, default=default, dayfirst=day_first) for default in _DEFAULTS)
        names = ("year", "month", "day", "hour", "minute", "second")
        return {name: getattr(one, name) for name in names if getattr(one, name) == getattr(other, name)}
    return None


def _time_readings(text: str) -> list[Fields]:
    text = re.sub(r"(?<=\d)[.h](?=\d)", ":", " ".join(text.lower().split()))
    text = re.sub("(?:12 )?midnight", "12 am", re.sub(r"(?:12 )?\b(?:noon|midday)", "12 pm", text))
    text = re.sub(r"(?: ?[ap]\.?m\.?)? in the morning", " am", text)
    text = re.sub(r"(?: ?[ap]\.?m\.?)? (?:in the (?:afternoon|evening)|at night)", " pm", text)
    text = re.sub(r"quarter to (\d+)", lambda match: f"{(int(match[1]) - 2) % 12 + 1}:45", text)
    text = re.sub(r"quarter past (\d+)", r"\1:15", re.sub(r"half past (\d+)", r"\1:30", text))
    text = re.sub(" o['’]clock", ":00", text)
    if not (fields := _parse_fields(text)) or "hour" not in fields:
        return []
    time = {"hour": fields["hour"], "minute": fields.get("minute", 0), "second": fields.get("second", 0)}
    either = "m" not in text and not text.startswith("0") and 0 < time["hour"] < 12
    return [time, time | {"hour": time["hour"] + 12}] if either else [time]


def parse_expected(expected: str) -> DateTime | None:
    """Returns the expected answer as a date or time, or None if it says anything else."""
    text = re.sub(r"(?i)^(?:(?:on|at|in|the|\w+day),? )+", "", expected).rstrip(".")
    found = find_datetimes(text)
    return (
        found[0] if len(found) == 1 and not (text[: found[0].start] + text[found[0].end :]).strip() else None
    )


def judge(expected: str, reply: Reply) -> Scored | None:
    if not (wanted := parse_expected(expected)):
        return None
    kind = "date" if "month" in wanted.readings[0] else "time"
    given = [reading for when in find_datetimes(reply.task[-5000:]) for reading in when.readings]
    mentions = []
    for when in find_datetimes(reply.text):
        if when.readings[0].keys() & wanted.readings[0].keys():
            same, doubt = _match(when, wanted, reply)
            bound = re.search(
                r"(?i)\b(before|after|until|between) (?:the )?$", reply.text[: when.start][-20:]
            )
            if same and bound and bound[1].lower() not in reply.question.lower():
                same, doubt = None, f"puts “{bound[1].lower()}” in front of it"
            mentions.append(
                Mention(
                    when.start,
                    when.end,
                    same,
                    doubt,
                    from_task=2 if when.readings[0] in given else 0,
                )
            )
    figures = {
        wanted.readings[0][name] for name in ("year", "day", "hour", "minute") if wanted.readings[0].get(name)
    }
    if not mentions and figures and figures <= _numbers_in(reply.text, kind):
        return Scored(
            None, f"It has the figures of the expected {kind}, in a form that the rules cannot read."
        )
    return decide(reply, mentions, kind)


def _numbers_in(text: str, kind: str) -> set[int]:
    """Returns the text's numbers. For a time, each hour is also given as it would be after noon."""
    found = {int(digits) for digits in re.findall(r"\d{1,4}", text)}
    found |= {int(number.value) for number in in_words(text)}
    return found | {hour + 12 for hour in found if hour < 12 and kind == "time"}


def _match(said: DateTime, wanted: DateTime, reply: Reply) -> tuple[bool | None, str]:
    if said.readings == wanted.readings:
        return True, ""
    agreeing = [
        (one, other)
        for one in said.readings
        for other in wanted.readings
        if all(one[name] == other[name] for name in one.keys() & other.keys())
    ]
    if not agreeing:
        return False, ""
    one, other = agreeing[0]
    missing = [name for name in other if name not in one]
    if "day" in missing:
        return False, ""
    if missing and not (missing == ["year"] and str(other["year"]) in reply.task + reply.text):
        return None, f"leaves out the {missing[0]}"
    # 9:15 with no more said is the morning to most people, so it is a right 09:15.
    morning = "month" not in other and one == said.readings[0] and other == wanted.readings[0]
    if not morning and len(agreeing) < max(len(said.readings), len(wanted.readings)):
        return None, "that, or the expected answer, can be read in two ways"
    return True, ""
