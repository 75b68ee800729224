"""Expected numbers, lists and dates, respelled so that they mean the same to every scorer.

Cells are judged one by one, because a column of answers mixes numbers, dates and words.
"""

import re
from dataclasses import dataclass
from datetime import date, datetime

from playground.experiments.tasks.answers import ASKS_FOR_AMOUNT, ASKS_FOR_LIST, MAY_ASK_FOR_LIST
from playground.tools.readers import conventions, spellings
from playground.tools.readers.review import Review, quote

_FIGURE = re.compile(r"([-−+$€£¥ ]{0,3})(\d[\d.,'’\s]{0,30}\d)(\s?[^\d.,]{0,30})")
_COMMAS = re.compile(r"-?(?:0|[1-9]\d*)(?:,-?(?:0|[1-9]\d*))+")
_NO_ANSWER = re.compile(r"#(?:DIV/0|VALUE|REF|NUM|NULL)!|#NAME\?|#N/A|TBD|TODO")
_NEGATIVE = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
_ASKS_FOR_DAY = re.compile(r"^when\b|\b(?:what|which) (?:date|day)\b", re.IGNORECASE)
_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")


@dataclass(eq=False)
class Value:
    """An expected answer or a tolerance. `respell` changes its text."""

    text: str
    place: str
    task: str
    scorer: str


def respell(values: list[Value], separator: str | None, review: Review) -> None:
    """`separator` is that of a table's cells, "" in Excel, and None in JSON, whose numbers are kept."""
    for value in values if separator is not None else ():
        _undo_spreadsheet(value, review)
    days = {
        value: found
        for value in values
        if value.scorer in ("auto", "date") and (separator is not None or re.search(r"\d{4}", value.text))
        if (found := _days(value.text))
    }
    _respell_days(days, review)
    if separator is not None:
        scorers = ("auto", "number", "exact")
        _respell_numbers([v for v in values if v not in days and v.scorer in scorers], separator, review)


def _undo_spreadsheet(value: Value, review: Review) -> None:
    """Mends what a spreadsheet has made of an answer: an error, a negative in brackets, a date's number."""
    text, where = value.text, f"{quote(value.text)} in {value.place}"
    if _NO_ANSWER.fullmatch(text) and not re.search(r"(?i)excel|formula|spreadsheet", value.task):
        review.note(f"{where} is no answer, so that task gets no verdict.")
        value.text = ""
    elif value.scorer not in ("auto", "number", "date"):
        return
    elif (match := _NEGATIVE.fullmatch(text)) and text not in value.task:
        if spellings.numbers(digits := match[1] or match[2]) and (
            "," not in digits or "." in digits or match[2]
        ):
            value.text = f"-{digits}"
            review.note(f"{where} is read as {value.text}.")
    elif (
        re.fullmatch(r"\d{5}", text)
        and _ASKS_FOR_DAY.search(value.task)
        and (day := spellings.excel_date(int(text)))
    ):
        options = {"dates": f"Excel's number for {day.date()}", "numbers": "a plain number"}
        if review.ask("serials", f"What is {where}?", options) == "dates":
            value.text = str(day.date())


def _days(text: str, last_year: int | None = None) -> dict[str, datetime]:
    moments = {order: spellings.moment(text, order, last_year) for order in ("dmy", "mdy")}
    return {
        order: day for order, day in moments.items() if day and not (day.hour or day.minute or day.second)
    }


def _respell_days(days: dict[Value, dict[str, datetime]], review: Review) -> None:
    for value, found in days.items():
        year = next(iter(found.values())).year % 100
        if not re.search(r"\d{4}", value.text) and date.today().year % 100 < year < 70:
            options = {"1900": str(1900 + year), "2000": str(2000 + year)}
            century = review.ask("century", f"Which year is {quote(value.text)} in {value.place}?", options)
            days[value] = _days(value.text, int(century) + 99)
    order = _settle(days, _proven(days), ("dmy", "mdy"), review)
    for value, found in days.items():
        if order != conventions.AS_TEXT or len(set(found.values())) == 1:
            value.text = str((found.get(order) or next(iter(found.values()))).date())


def _respell_numbers(values: list[Value], separator: str, review: Review) -> None:
    figures = {
        value: found
        for value in values
        if (match := _FIGURE.fullmatch(value.text)) and not _ADDRESS.fullmatch(value.text)
        if (found := spellings.numbers(match[2]))
    }
    # "2,3" may be a list, so it proves nothing about the decimal mark until that is settled.
    commas = [value for value in figures if _COMMAS.fullmatch(value.text) and value.scorer != "number"]
    proven = _proven({value: figures[value] for value in figures.keys() - commas})
    for value in commas:
        if _is_list(value, figures[value], proven, separator, review):
            value.text = value.text.replace(",", ", ")
            del figures[value]
        elif "." in figures[value] and _may_be_list(value):
            del figures[value]  # As it is written, the scorer can take it either way.
    proven = _proven(figures)
    # Commas between cells go with a decimal point, whereas semicolons go with either mark.
    if separator == "," or (separator != ";" and "," not in proven):
        proven.add(".")
    settled = _settle(figures, proven, ".,", review)
    for value, found in figures.items():
        mark = settled if settled in found else next(iter(found))
        if match := _FIGURE.fullmatch(value.text):
            value.text = match[1] + re.sub(rf"[^\d{mark}]", "", match[2]).replace(",", ".") + match[3]


def _may_be_list(value: Value) -> bool:
    """For a number in thousands, such as 10,200,300."""
    return bool(
        MAY_ASK_FOR_LIST.search(value.task) or value.text.count(",") > 1
    ) and not ASKS_FOR_AMOUNT.search(value.task)


def _is_list(value: Value, found: dict[str, float], proven: set[str], separator: str, review: Review) -> bool:
    """Whether digits with commas are a list. The task may say so, and otherwise the rest of the file does."""
    if ASKS_FOR_LIST.search(value.task):
        return True
    if "." in found or value.text.startswith(("0,", "-0,")):
        return False
    many, one = MAY_ASK_FOR_LIST.search(value.task), ASKS_FOR_AMOUNT.search(value.task)
    if one and not many:
        return False
    likeliest: str | None
    if proven == {","} or separator == ";":
        likeliest = None if many else "decimal"
    else:
        likeliest = "list" if many or proven or separator == "," else "decimal"
    options = {"list": f"the list {value.text.replace(',', ', ')}", "decimal": f"the number {found[',']}"}
    first = "commas" not in review.questions
    answer = review.ask("commas", f"What is {quote(value.text)} in {value.place}?", options, likeliest)
    if first and answer == "list":
        review.note(f"{quote(value.text)} in {value.place} is read as a list.")
    return answer == "list"


def _proven(readings: dict[Value, dict[str, datetime]] | dict[Value, dict[str, float]]) -> set[str]:
    return {next(iter(found)) for found in readings.values() if len(found) == 1}


def _settle(
    readings: dict[Value, dict[str, datetime]] | dict[Value, dict[str, float]],
    proven: set[str],
    ways: str | tuple[str, str],
    review: Review,
) -> str:
    """The convention for the values that fit both."""
    both = {value: found for value, found in readings.items() if len(found) == 2}
    by_way = {way: {value.text: found[way] for value, found in both.items()} for way in ways}
    return conventions.settle(by_way, proven, {value.text: value.place for value in reversed(both)}, review)
