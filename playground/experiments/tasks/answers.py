"""Reads an expected answer in several parts: answers of which any one is right, or one that is a list."""

import ast
import re
from typing import Any

from playground.experiments.tasks.formats import Record, loads
from playground.runtime.errors import UsageError
from playground.runtime.spec import folded
from playground.scoring.choices import RULED
from playground.tools.readers import spellings
from playground.tools.readers.files import Refusal
from playground.tools.readers.review import Review, quote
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
_TEXTS = re.compile(rf"\[\s*(?:(?:{_QUOTED})\s*(?:,\s*)?)+\]")
_BARRED = re.compile(r"[\w.'’ -]+(?:\|[\w.'’ -]+)+")


def text_of(value: Any, role: str) -> str:
    """One JSON value or cell as text."""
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


def texts_in(cell: str) -> list[str] | None:
    """The items of a cell that holds a list of texts as JSON, pandas or NumPy writes one."""
    if not _TEXTS.fullmatch(cell):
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
    plural = folded(label) in _PLURAL_LABELS
    several: list[tuple[Record, list[str], str, str | None]] = []
    for record in records:
        value = record.values.get("expected")
        try:
            # A pattern or a test is taken as it is written, with any bars and brackets.
            ruled = folded(scorer or str(record.values.get("scorer"))) in RULED
            items, certain = _items(value, in_table and not ruled, plural)
            further = _items(record.values.pop("also_accepted", None), True, True)[0]
        except UsageError as error:
            raise Refusal(f"{record.place}: {error}") from None
        record.values["expected"] = items + further
        if len(set(items)) > 1 and not certain and not ruled:
            whole = value if isinstance(value, str) else ", ".join(items)
            several.append((record, [whole, *further], whole, _guess(record, items, value, plural)))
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


def _items(value: Any, in_table: bool, plural: bool) -> tuple[list[str], bool]:
    """The parts of an expected answer, and whether its form says that any one of them is right."""
    if isinstance(value, dict):
        # SQuAD has {"text": [...]}, and TriviaQA {"value": ..., "aliases": [...]}.
        fields = {folded(key): inner for key, inner in value.items()}
        if parts := [fields[key] for key in ("value", "text", "aliases") if key in fields]:
            return [item for part in parts for item in _items(part, False, True)[0]], True
    elif isinstance(value, list):
        items = [item for inner in value for item in _inner_items(inner)]
        return [item for item in items if item], any(isinstance(inner, dict | list) for inner in value)
    elif isinstance(value, str) and in_table:
        if listed := texts_in(value):
            return _items(listed, False, plural)
        if _BARRED.fullmatch(value) or (plural and re.search("[|;\n]", value)):
            return [item.strip() for item in re.split("[|;\n]", value) if item.strip()], False
    text = text_of(value, "expected")
    return [text] if text else [], True


def _inner_items(value: Any) -> list[str]:
    if isinstance(value, list):
        return [", ".join(text_of(item, "expected") for item in value)]
    return _items(value, False, True)[0]


def _guess(record: Record, items: list[str], value: Any, plural: bool) -> str | None:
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
    values = {next(iter(spellings.numbers(item).values()), None) for item in items}
    if None not in values and len(values) > 1:
        one = _ASKS_FOR_ONE.search(task) or ASKS_FOR_AMOUNT.search(task)
        return "whole" if MAY_ASK_FOR_LIST.search(task) else "any" if one else None
    return None if MAY_ASK_FOR_LIST.search(task) and not _are_spellings(items) else "any"


def _are_spellings(items: list[str]) -> bool:
    """Whether one item is part of another or its initials, as in two names of one thing."""
    words = [re.findall(r"\w+", item.casefold()) for item in items[:20]]
    return any(
        one is not other and (set(one) <= set(other) or "".join(one) == "".join(word[0] for word in other))
        for one in words
        for other in words
    )
