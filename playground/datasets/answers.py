"""Reads expected answers: several accepted ones, lists, and numbers and dates in any spelling.

Cells are judged one by one, because a column of answers mixes numbers, dates and words.
"""

import ast
import re
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from playground.datasets.formats import Record, loads
from playground.errors import UsageError
from playground.loaders import cells
from playground.loaders.review import Review, UnreadableFile, quote
from playground.runtime.spec import normalize_name
from playground.scoring.settings import RULE_SCORERS
from storage.records import storable

ASKS_FOR_LIST = re.compile(
    r"(?:^|[.?!:\n]\s*|please )(?:list|enumerate|sort|order|rank|arrange|reverse)\b"
    r"|\b(?:name|give|find|write|state|identify|select|choose) "
    r"(?:all|both|every|(?:the )?(?:first )?(?:two|three|four|five))\b"
    r"|\b(?:separated by|comma.separated|as a list|in (?:\w+ )?order)\b",
    re.IGNORECASE,
)
MAY_ASK_FOR_LIST = re.compile(
    r"\b(?:(?:what|which|who) (?:\w+ ){0,3}(?:are|were)|which (?:two|three|\w+[^s\W]s)|list|solve"
    r"|roots|factors|primes|divisors|coordinates|return|print|output)\b",
    re.IGNORECASE,
)
ASKS_FOR_AMOUNT = re.compile(
    r"\b(?:how (?:many|much|long|far|old|high|tall|deep|wide|big|fast|heavy)|wie ?viele?|calculate|compute"
    r"|average|mean|cost|price|population)\b|\d\s*[-+*/×÷%]",
    re.IGNORECASE,
)
_ASKS_FOR_ONE = re.compile(
    r"\b(?:when|(?:what|who|where)(?: is| was|'s)|(?:what|which) year|(?:name|give|find) (?:an?|one|any))\b",
    re.IGNORECASE,
)

_PLURAL_LABELS = ("answers", "accepted-answers", "acceptable-answers", "correct-answers", "golden-answers")
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_TEXT_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED})\s*(?:,\s*)?)+\]")
_BAR_SEPARATED = re.compile(r"[\w.'’ -]+(?:\|[\w.'’ -]+)+")

_NUMBER_WITH_UNIT = re.compile(r"([-−+$€£¥ ]{0,3})(\d[\d.,'’\s]{0,30}\d)(\s?[^\d.,]{0,30})")
_COMMAS = re.compile(r"-?(?:0|[1-9]\d*)(?:,-?(?:0|[1-9]\d*))+")
_NO_ANSWER = re.compile(r"#(?:DIV/0|VALUE|REF|NUM|NULL)!|#NAME\?|#N/A|TBD|TODO")
_NEGATIVE = re.compile(r"\((\d[\d.,]*)\)|(\d[\d.,]*)-")
_ASKS_FOR_DAY = re.compile(r"^when\b|\b(?:what|which) (?:date|day)\b", re.IGNORECASE)
_IP_ADDRESS = re.compile(r"\d{1,3}(?:\.\d{1,3}){3}")


def value_text(value: Any, role: str) -> str:
    """Converts one JSON value or cell to text. `role` names it in the UsageError for a nested value."""
    match value:
        case None:
            return ""
        case float(number):
            return f"{number:.15g}"
        case bool(truth):
            return str(truth).lower()
        case str(plain) | int(plain) | [str(plain)]:
            return storable(str(plain)).strip()
    raise UsageError(f"Its {role} must be one text or number.")


def parse_text_list(cell: str) -> list[str] | None:
    """Parses a cell that holds a list of texts, as JSON, pandas or NumPy writes one. Else returns None."""
    if not _TEXT_LIST.fullmatch(cell):
        return None
    try:
        return [
            loads(item) if item[0] == '"' else ast.literal_eval(item) for item in re.findall(_QUOTED, cell)
        ]
    except (ValueError, SyntaxError):
        return None


def split_answers(
    records: list[Record], label: str, in_table: bool, scorer: str | None, review: Review
) -> None:
    """Makes each record's `expected` a list of the answers that are right. `label` is the column's name."""
    plural = normalize_name(label) in _PLURAL_LABELS
    several: list[tuple[Record, list[str], str, str | None]] = []
    for record in records:
        value = record.values.get("expected")
        try:
            # A pattern or a test is taken as it is written, with any bars and brackets.
            is_rule = normalize_name(scorer or str(record.values.get("scorer"))) in RULE_SCORERS
            items, certain = _answer_parts(value, in_table and not is_rule, plural)
            further = _answer_parts(record.values.pop("also_accepted", None), True, True)[0]
        except UsageError as error:
            raise UnreadableFile(f"{record.place}: {error}") from None
        record.values["expected"] = items + further
        if len(set(items)) > 1 and not certain and not is_rule:
            whole = value if isinstance(value, str) else ", ".join(items)
            several.append(
                (record, [whole, *further], whole, _guess_any_or_whole(record, items, value, plural))
            )
    if not several:
        return
    doubtful = [entry for entry in several if entry[3] is None]
    record, _, shown, _ = (doubtful or several)[0]
    options = {"any": "any one of them is right", "whole": "the answer is all of it"}
    if not doubtful:
        options["by-task"] = "all of it where the task asks for a list, else any one"
    question = f"The expected answer in {record.place} has several parts: {quote(shown)}."
    answer = review.ask("lists", question, options, None if doubtful else "by-task")
    for record, as_one, _, guess in several:
        # A question on the doubtful tasks leaves the clear ones as they are.
        if (guess if answer == "by-task" or (doubtful and guess) else answer) == "whole":
            record.values["expected"] = as_one


def _answer_parts(value: Any, in_table: bool, plural: bool) -> tuple[list[str], bool]:
    """Returns the parts of an expected answer, and whether its form says that any one of them is right."""
    if isinstance(value, dict):
        # SQuAD has {"text": [...]}, and TriviaQA {"value": ..., "aliases": [...]}.
        fields = {normalize_name(key): inner for key, inner in value.items()}
        if parts := [fields[key] for key in ("value", "text", "aliases") if key in fields]:
            return [item for part in parts for item in _answer_parts(part, False, True)[0]], True
    elif isinstance(value, list):
        items = [item for inner in value for item in _nested_parts(inner)]
        return [item for item in items if item], any(isinstance(inner, dict | list) for inner in value)
    elif isinstance(value, str) and in_table:
        if listed := parse_text_list(value):
            return _answer_parts(listed, False, plural)
        if _BAR_SEPARATED.fullmatch(value) or (plural and re.search("[|;\n]", value)):
            return [item.strip() for item in re.split("[|;\n]", value) if item.strip()], False
    text = value_text(value, "expected")
    return [text] if text else [], True


def _nested_parts(value: Any) -> list[str]:
    if isinstance(value, list):
        return [", ".join(value_text(item, "expected") for item in value)]
    return _answer_parts(value, False, True)[0]


def _guess_any_or_whole(record: Record, items: list[str], value: Any, plural: bool) -> str | None:
    """Returns "any" or "whole" for an answer in several parts, or None if the task does not tell."""
    task = str(record.values.get("task"))
    if isinstance(value, str) and not plural and not value.startswith("["):
        return None
    if any(re.search(r", | and ", item) for item in items):
        return "any"
    if ASKS_FOR_LIST.search(task):
        return None if plural else "whole"
    if plural:
        return "any"
    values = {next(iter(cells.parse_number(item).values()), None) for item in items}
    if None not in values and len(values) > 1:
        one = _ASKS_FOR_ONE.search(task) or ASKS_FOR_AMOUNT.search(task)
        return "whole" if MAY_ASK_FOR_LIST.search(task) else "any" if one else None
    return None if MAY_ASK_FOR_LIST.search(task) and not _are_aliases(items) else "any"


def _are_aliases(items: list[str]) -> bool:
    """Whether one item is part of another or its initials, as in two names of one thing."""
    words = [re.findall(r"\w+", item.casefold()) for item in items[:20]]
    return any(
        one is not other and (set(one) <= set(other) or "".join(one) == "".join(word[0] for word in other))
        for one in words
        for other in words
    )


@dataclass(eq=False)
class AnswerCell:
    """An expected answer or a tolerance, with its context. `normalize_answers` changes its text."""

    text: str
    place: str
    task: str
    scorer: str


def normalize_answers(values: list[AnswerCell], separator: str | None, review: Review) -> None:
    """Rewrites dates as ISO dates and numbers with a decimal point, in place.

    `separator` is the table's delimiter, "" for Excel, and None for JSON, whose numbers are left alone.
    """
    for value in values if separator is not None else ():
        _undo_spreadsheet(value, review)
    days = {
        value: found
        for value in values
        if value.scorer in ("auto", "date") and (separator is not None or re.search(r"\d{4}", value.text))
        if (found := _date_readings(value.text))
    }
    _normalize_dates(days, review)
    if separator is not None:
        scorers = ("auto", "number", "exact")
        _normalize_numbers([v for v in values if v not in days and v.scorer in scorers], separator, review)


def _undo_spreadsheet(value: AnswerCell, review: Review) -> None:
    """Repairs what a spreadsheet made of an answer: an error, a negative in brackets, a date's number."""
    text, where = value.text, f"{quote(value.text)} in {value.place}"
    if _NO_ANSWER.fullmatch(text) and not re.search(r"(?i)excel|formula|spreadsheet", value.task):
        review.note(f"{where} is no answer, so that task gets no verdict.")
        value.text = ""
    elif value.scorer not in ("auto", "number", "date"):
        return
    elif (match := _NEGATIVE.fullmatch(text)) and text not in value.task:
        if cells.parse_number(digits := match[1] or match[2]) and (
            "," not in digits or "." in digits or match[2]
        ):
            value.text = f"-{digits}"
            review.note(f"{where} is read as {value.text}.")
    elif (
        re.fullmatch(r"\d{5}", text)
        and _ASKS_FOR_DAY.search(value.task)
        and (day := cells.excel_date(int(text)))
    ):
        options = {"dates": f"Excel's number for {day.date()}", "numbers": "a plain number"}
        if review.ask("serials", f"What is {where}?", options) == "dates":
            value.text = str(day.date())


def _date_readings(text: str, last_year: int | None = None) -> dict[str, datetime]:
    moments = {order: cells.parse_datetime(text, order, last_year) for order in ("dmy", "mdy")}
    return {
        order: day for order, day in moments.items() if day and not (day.hour or day.minute or day.second)
    }


def _normalize_dates(days: dict[AnswerCell, dict[str, datetime]], review: Review) -> None:
    for value, found in days.items():
        year = next(iter(found.values())).year % 100
        if not re.search(r"\d{4}", value.text) and date.today().year % 100 < year < 70:
            options = {"1900": str(1900 + year), "2000": str(2000 + year)}
            century = review.ask("century", f"Which year is {quote(value.text)} in {value.place}?", options)
            days[value] = _date_readings(value.text, int(century) + 99)
    order = _choose_convention(days, _proven_conventions(days), ("dmy", "mdy"), review)
    for value, found in days.items():
        if order != cells.AS_TEXT or len(set(found.values())) == 1:
            value.text = str((found.get(order) or next(iter(found.values()))).date())


def _normalize_numbers(values: list[AnswerCell], separator: str, review: Review) -> None:
    numbers = {
        value: found
        for value in values
        if (match := _NUMBER_WITH_UNIT.fullmatch(value.text)) and not _IP_ADDRESS.fullmatch(value.text)
        if (found := cells.parse_number(match[2]))
    }
    # "2,3" may be a list, so it proves nothing about the decimal mark until that is settled.
    commas = [value for value in numbers if _COMMAS.fullmatch(value.text) and value.scorer != "number"]
    proven = _proven_conventions({value: numbers[value] for value in numbers.keys() - commas})
    for value in commas:
        if _is_list(value, numbers[value], proven, separator, review):
            value.text = value.text.replace(",", ", ")
            del numbers[value]
        elif "." in numbers[value] and _may_be_list(value):
            del numbers[value]  # As it is written, the scorer can take it either way.
    proven = _proven_conventions(numbers)
    # Commas between cells go with a decimal point, whereas semicolons go with either mark.
    if separator == "," or (separator != ";" and "," not in proven):
        proven.add(".")
    settled = _choose_convention(numbers, proven, ".,", review)
    for value, found in numbers.items():
        mark = settled if settled in found else next(iter(found))
        if match := _NUMBER_WITH_UNIT.fullmatch(value.text):
            value.text = match[1] + re.sub(rf"[^\d{mark}]", "", match[2]).replace(",", ".") + match[3]


def _may_be_list(value: AnswerCell) -> bool:
    """Whether a number with thousands separators, such as 10,200,300, may really be a list."""
    return bool(
        MAY_ASK_FOR_LIST.search(value.task) or value.text.count(",") > 1
    ) and not ASKS_FOR_AMOUNT.search(value.task)


def _is_list(
    value: AnswerCell, found: dict[str, float], proven: set[str], separator: str, review: Review
) -> bool:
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


def _proven_conventions(
    readings: dict[AnswerCell, dict[str, datetime]] | dict[AnswerCell, dict[str, float]],
) -> set[str]:
    """Returns the conventions that some value can only be written in."""
    return {next(iter(found)) for found in readings.values() if len(found) == 1}


def _choose_convention(
    readings: dict[AnswerCell, dict[str, datetime]] | dict[AnswerCell, dict[str, float]],
    proven: set[str],
    conventions: str | tuple[str, str],
    review: Review,
) -> str:
    """Chooses the convention for the values that fit both, and asks the user if it must."""
    both = {value: found for value, found in readings.items() if len(found) == 2}
    by_convention = {
        convention: {value.text: found[convention] for value, found in both.items()}
        for convention in conventions
    }
    return cells.choose_convention(
        by_convention, proven, {value.text: value.place for value in reversed(both)}, review
    )
