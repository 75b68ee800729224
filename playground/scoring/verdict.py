"""Judge an answer, which is often a whole sentence, against the expected one."""

import re
import unicodedata
from decimal import Decimal

from playground.parsing.numbers import NUMBER, SPELLED, value
from playground.parsing.numbers import values as numbers

_CURRENCY = re.compile(r"[$€£¥~]?|[A-Z]{3}")
_UNIT = re.compile(r"(?:[%°$€£¥/²³.]|[^\W\d](?:\^?[23])?)*(?: [^\W\d]+){0,2}\.?")
_MONTH = re.compile(
    r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*(?:ary|ber)|ch|il|e|y|ust)?\b", re.I
)
ARTICLES = ("a", "an", "the")
_SET_ASIDE = {"than", "not", "unlike", "beats", "versus", "vs"}


def is_correct(answer: str, expected: str, task: str = "") -> bool:
    if (number := as_number(expected)) is not None:
        return any(_same(stated, number) for stated in stated_numbers(answer, task))
    wanted, said = words(expected), words(answer)
    if not wanted:
        return expected.strip() in answer
    if wanted in (["yes"], ["no"], ["a"]):  # Inside a sentence these are just words: "I have no idea".
        return wanted in (said[:1], said[-1:])
    wanted, said = ([word for word in some if word not in ARTICLES] or some for some in (wanted, said))
    # "Brill is busier than Arden" names Arden, but does not answer Arden.
    return any(
        said[i : i + len(wanted)] == wanted and (i == 0 or said[i - 1] not in _SET_ASIDE)
        for i in range(len(said))
    )


def as_number(expected: str) -> Decimal | None:
    """The value, if this is one number with at most a currency before it and a unit after it."""
    match = NUMBER.search(expected)
    if not match or _MONTH.search(expected):
        return None
    before, after = expected[: match.start()].strip(), expected[match.end() :].strip()
    return value(match) if _CURRENCY.fullmatch(before) and _UNIT.fullmatch(after) else None


def stated_numbers(answer: str, task: str) -> list[Decimal]:
    """The number an answer opens with, and the last that is neither an aside nor repeated from the task."""
    found = (
        numbers(re.sub(r"\([^()]*\)", " ", answer))
        or numbers(answer)
        or [Decimal(SPELLED[w]) for w in re.findall(r"\w+", answer.lower()) if w in SPELLED]
    )
    given = set(numbers(task))
    stated = ([number for number in found if number not in given] or found)[-1:]
    opening = NUMBER.match(answer.lstrip("$€£¥*~ \n"))
    if opening and not re.match(
        r"\s*(?:[-+*/×÷^=]|x\s|or\b|plus|minus|times|divided)", opening.string[opening.end() :]
    ):
        stated += [number for number in [value(opening)] if number not in given]
    return stated


def _same(stated: Decimal, expected: Decimal) -> bool:
    """3.3333 is a right 3.33, but 87.4 is no right 87."""
    exponent = int(expected.as_tuple().exponent)
    return abs(stated - expected) <= (Decimal(10) ** exponent / 2 if exponent < 0 else Decimal("1e-9"))


def words(text: str) -> list[str]:
    plain = "".join(c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c))
    plain = NUMBER.sub(lambda match: f" {value(match).normalize():f} ", plain)
    # Chinese and Japanese put no spaces between words, so each character counts as one.
    found = re.findall(r"-?\d+(?:\.\d+)?|[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", plain)
    return [str(SPELLED.get(word, word)) for word in found]
