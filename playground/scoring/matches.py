"""Ways to compare an answer with the expected one."""

import re
import string
import unicodedata
from collections import Counter
from datetime import date
from decimal import Decimal

from playground.parsing.numbers import NUMBER, value
from playground.scoring.verdict import as_number, stated_numbers

CODE = re.compile(r"0\d+")
"""Such as 007, whose zeros count."""
_PUNCTUATION = str.maketrans("", "", string.punctuation)
_MONTHS = "january february march april may june july august september october november december"


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def exact(answer: str, expected: str) -> bool:
    """But for case, spacing, quotes or emphasis around it, a full stop, and how a number is spelled."""
    said, wanted = (
        _plain(text).lstrip("*`\"'“").rstrip("*`\"'”.") or _plain(text) for text in (answer, expected)
    )
    one, other = (None if CODE.fullmatch(text) else NUMBER.fullmatch(text) for text in (said, wanted))
    return value(one) == value(other) if one and other else said == wanted


def contains(answer: str, expected: str) -> bool:
    """As whole words and numbers: neither 17 nor 7.5 contains 7."""
    wanted = _plain(expected)
    before = r"(?<![a-z\d])" * wanted[0].isalnum() + r"(?<!\d[.,])" * wanted[0].isdigit()
    after = r"(?![a-z\d])" * wanted[-1].isalnum() + r"(?![.,]\d)" * wanted[-1].isdigit()
    if not wanted.isascii():
        before = after = ""  # Some scripts put no spaces between words.
    return bool(re.search(before + re.escape(wanted) + after, _plain(answer)))


def near(answer: str, expected: str, task: str, tolerance: float, relative: bool) -> bool:
    wanted = as_number(expected)
    assert wanted is not None
    most = Decimal(str(tolerance)) * (abs(wanted) / 100 if relative else 1)
    return any(abs(stated - wanted) <= most for stated in stated_numbers(answer, task))


def dated(answer: str, expected: str) -> bool:
    """With slashes, either order of day and month passes."""
    when = date.fromisoformat(expected)
    name, year = _MONTHS.split()[when.month - 1], when.year
    day, month = rf"0?{when.day}(?:st|nd|rd|th)?", f"0?{when.month}"
    named = rf"(?:{name}|{name[:3]}|{name[:4]})\.?"
    forms = (
        rf"{year}[-/.]{month}[-/.]{day}|{day}[-/.] ?{month}[-/.] ?{year}|{month}/{day}/{year}"
        rf"|{day}\.?(?: of)?[- ]{named},?[- ]{year}|{named} (?:the )?{day},? {year}"
    )
    return bool(re.search(rf"(?<!\d)(?:{forms})(?!\d)", _plain(answer)))


def f1(answer: str, expected: str) -> float:
    """As HotpotQA defines it: no case, punctuation or articles, and no partial credit for yes or no."""
    said, wanted = (
        re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_PUNCTUATION)).split()
        for text in (answer, expected)
    )
    if not wanted:
        return float(exact(answer, expected))
    if {" ".join(said), " ".join(wanted)} & {"yes", "no", "noanswer"}:
        return float(said == wanted)
    return 2 * (Counter(said) & Counter(wanted)).total() / (len(said) + len(wanted))
