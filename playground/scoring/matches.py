"""Ways to compare an answer with the expected one."""

import re
import string
import unicodedata
from collections import Counter

from playground.parsing.numbers import NUMBER, value

CODE = re.compile(r"0\d+")
"""Such as 007, whose zeros count."""
_PUNCTUATION = str.maketrans("", "", string.punctuation)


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
