"""Reads numbers as people and models write them. Other modules read such numbers through this one.

`NUMBER` and `value` read digits quickly, for long texts. `readings` tells what one figure means under each
decimal mark, for the cells of a table. `find_numbers` also reads words and fractions, for answers.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction

import text_to_num

MAX_CHARACTERS = 400
"""A longer run of digits is not read as a number by `find_numbers`."""

_POWERS = {
    **dict.fromkeys(("thousand", "k"), 3),
    **dict.fromkeys(("million", "m", "mn"), 6),
    **dict.fromkeys(("billion", "b", "bn"), 9),
    "trillion": 12,
}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−", "0123456789--")
SPELLED = {
    word: text_to_num.text2num(word, "en")
    for word in re.findall(
        r"\w+",
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
        "sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety",
    )
}
"""The numbers that are one word long."""

DIGITS = r"(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?!\d)"
"""A number with no sign and a decimal point, as part of a larger pattern such as that of a sum."""

# "5m" is metres and "221B" a house, so those letters multiply only money, or a figure with decimals.
NUMBER = re.compile(
    r"""(?P<minus>(?<![\w)\]%])(?:[-−]|(?<!\d\ )–)[$€£]?)?(?<![\w.])(?P<money>(?<=[$€£]))?
    (?:
        (?P<grouped>[1-9]\d{0,2}(?P<mark>[,'’_\ \u00a0\u2009\u202f])(?:\d\d,)*\d{3}(?:(?P=mark)\d{3})*(?!\d))
        (?P<part>[.,]\d+)?
      | (?P<dotted>[1-9]\d{0,2}(?:(?:\.\d{3}){2,}|\.\d{3}(?=,\d)))(?P<comma>,\d+)?
      | (?P<plain>\d+(?:[.,]\d+)?(?:e[-+]?\d{1,3}(?!\d))?|\.\d+)
    )
    (?:
        \ ?[×x*·]\ ?10(?:(?:\^|\*\*)[({]?(?P<power>[-+−]?\d{1,3})(?!\d)[)}]?|(?P<raised>⁻?[⁰¹²³⁴-⁹]{1,3}))
      | \s*(?P<scale>thousand|million|billion|trillion|bn)\b
      | (?P<letter>(?(money)(?:k|mn?|b)|(?-i:k|M|(?:(?<=\.\d)|(?<=\.\d\d))[KB])))\b
    )?""",
    re.X | re.I | re.A,
)
_BELOW_ZERO = re.compile(r" ?(?:degrees?|°[CF]?)? ?(?:celsius |fahrenheit )?below (?:zero|freezing)", re.I)


def value(match: re.Match[str]) -> Decimal:
    """Returns the likeliest value of a match of `NUMBER`.

    A lone dot is a decimal point. A lone comma is one too, unless three digits follow it.
    """
    whole = match["plain"] or re.sub(r"\D", "", match["grouped"] or match["dotted"])
    return _scaled(match, whole + (match["part"] or match["comma"] or ""))


def _scaled(match: re.Match[str], digits: str) -> Decimal:
    sign, figures, exponent = Decimal(digits.replace(",", ".")).as_tuple()
    power = int((match["power"] or match["raised"] or "0").translate(_SUPERSCRIPTS))
    power += _POWERS.get((match["scale"] or match["letter"] or "").lower(), 0)
    return Decimal((1 if match["minus"] else sign, figures, int(exponent) + power))


def readings(text: str) -> dict[str, Decimal]:
    """Returns the value of a text that is one number in digits, under each possible decimal mark.

    "1,234" gives {".": 1234, ",": 1.234}, "3,6" gives {",": 3.6}, and a text that is no number gives {}.
    """
    return _readings(match) if (match := NUMBER.fullmatch(text)) else {}


def _readings(match: re.Match[str]) -> dict[str, Decimal]:
    figure = "".join(match[name] or "" for name in ("grouped", "part", "dotted", "comma", "plain"))
    found = {}
    for point, separator in (".,", ",."):
        whole, _, decimals = figure.partition(point)
        grouped = re.fullmatch(r"[1-9]\d{0,2}(?:,\d\d)*(?:[.,]\d{3})+", whole)
        if re.search("[.,]", decimals) or (separator in whole and not grouped):
            continue
        found[point] = _scaled(
            match, re.sub(r"[^\de+-]", "", whole, flags=re.I) + f".{decimals}" * bool(decimals)
        )
    return found


def values(text: str) -> list[Decimal]:
    """Returns the numbers that a text has in digits, in order."""
    return [value(match) for match in NUMBER.finditer(text)]


def plain_values(text: str) -> list[float]:
    """Returns the values of a text's matches of `DIGITS`. Signs and words such as "million" are ignored."""
    return [float(digits.replace(",", "")) for digits in re.findall(DIGITS, text)]


@dataclass(frozen=True)
class Number:
    """A number at its place in a text."""

    start: int
    end: int
    value: Fraction
    step: Fraction = Fraction(1)
    """What its last digit is worth: 0.01 for 3.14, 100,000 for 1.2 million, and 0 for an exact fraction."""
    other: Fraction | None = None
    """What it means under the other decimal mark, if that differs: 1234 for 1.234."""
    scale: int = 1
    """What a word such as "million" has multiplied it by."""
    in_words: bool = False
    ordinal: bool = False


def find_numbers(text: str) -> list[Number]:
    """Finds numbers such as "1,200", "$1.2M", "minus five", "twenty-first" or "1 1/2", in order."""
    digits = list(_in_digits(text))
    rest = list(text)
    for number in digits:
        rest[number.start : number.end] = "#" * (number.end - number.start)
    found: list[Number] = []
    for number in sorted([*digits, *in_words("".join(rest)), *_other_fractions(text)], key=lambda n: n.start):
        if found and (joined := _joined(found[-1], number, text)):
            found[-1] = joined
        elif not found or number.start >= found[-1].end:
            found.append(number)
    return [_with_neighbours(number, text) for number in found]


def _in_digits(text: str) -> Iterator[Number]:
    for match in NUMBER.finditer(text):
        if len(match[0]) > MAX_CHARACTERS:
            continue
        number = value(match)
        other = next((Fraction(one) for one in _readings(match).values() if one != number), None)
        scale = 10 ** _POWERS.get((match["scale"] or match["letter"] or "").lower(), 0)
        step = Fraction(10) ** int(number.as_tuple().exponent)
        ordinal = bool(re.match(r"(?:st|nd|rd|th)\b", text[match.end() : match.end() + 3]))
        yield Number(
            match.start(), match.end() + 2 * ordinal, Fraction(number), step, other, scale, False, ordinal
        )


class _Token(text_to_num.Token):  # type: ignore[misc]
    def __init__(self, match: re.Match[str]) -> None:
        self.match = match

    def text(self) -> str:
        return self.match[0].lower()


def in_words(text: str) -> Iterator[Number]:
    """Yields the numbers that a text spells out in English."""
    tokens = [_Token(match) for match in re.finditer(r"[A-Za-z]+(?:-[A-Za-z]+)*|[^ ]", text)]
    # "twenty-one" is one number, but "three-day" holds one and a word.
    tokens = [part for token in tokens for part in _parts(token)]
    for found in text_to_num.find_numbers(tokens, "en", 0):
        start, end = tokens[found.start].match.start(), tokens[found.end - 1].match.end()
        if text[start:end].lower() == "o" or text[max(0, start - 6) : end].lower() == "below zero":
            continue
        if digits := re.match(r"\d+(?:\.\d+)?", found.text):
            step = Fraction(10) ** int(Decimal(digits[0]).as_tuple().exponent)
            yield Number(start, end, Fraction(digits[0]), step, in_words=True, ordinal=found.is_ordinal)


def _parts(token: _Token) -> list[_Token]:
    match = token.match
    if "-" not in match[0][1:]:
        return [token]
    return [_Token(part) for part in re.compile("[A-Za-z]+").finditer(match.string, *match.span())]


def _other_fractions(text: str) -> Iterator[Number]:
    for match in re.finditer(r"[¼-¾⅐-⅞]|\b(?:hal(?:f|ves)|quarters?|dozen)\b", text, re.I):
        if len(word := match[0].lower()) == 1:
            exact = Fraction(unicodedata.numeric(word)).limit_denominator(10)
            yield Number(*match.span(), exact, Fraction(0))
        else:
            exact = {"h": Fraction(1, 2), "q": Fraction(1, 4), "d": Fraction(12)}[word[0]]
            yield Number(*match.span(), exact, Fraction(0), in_words=True)


def _joined(left: Number, right: Number, text: str) -> Number | None:
    """Joins two neighbours that make one number, such as "1/2", "two thirds" or "2 and a half"."""
    if left.ordinal or right.start - left.end > len(" and a "):
        return None
    between, whole = text[left.end : right.start], left.step == 1
    part = 1 / right.value if right.ordinal and right.in_words and right.value > 2 else None
    if between.strip() in ("/", "⁄") and whole and right.step == 1 and right.value > 0:
        exact = left.value / right.value
    elif between in (" ", "-", " a ") and right.in_words and right.step == 0:
        exact = left.value * right.value
    elif between in (" ", "-") and whole and left.in_words and part and left.value < right.value:
        exact = left.value * part
    elif between in ("", " ", " and a ", " and ") and whole and right.step == 0 and right.value < 1:
        exact = left.value + right.value * (-1 if left.value < 0 else 1)
    elif between == " " and right.in_words and text[right.start : right.end].lower() == "hundred":
        exact = left.value * 100
    elif between == " " and whole and (rest := re.match(r"/([1-9]\d?)\b", text[right.end : right.end + 4])):
        if not 0 < right.value < int(rest[1]):
            return None
        mixed = abs(left.value) + right.value / int(rest[1])
        return Number(left.start, right.end + rest.end(), -mixed if left.value < 0 else mixed, Fraction(0))
    else:
        return None
    return Number(left.start, right.end, exact, Fraction(0), in_words=left.in_words)


def _with_neighbours(number: Number, text: str) -> Number:
    """Applies a sign word such as "minus" beside the number, and reads "a third" as a fraction."""
    offset = max(0, number.start - 30)
    before = text[offset : number.start]
    if number.in_words and number.ordinal and number.value > 2 and re.search(r"(?i)\ba $", before):
        return Number(number.start - 2, number.end, 1 / number.value, Fraction(0), in_words=True)
    sign = re.search(r"(?i)\b(?:minus|negative) [$€£]?$", before)
    if sign and not re.search(r"[\d)%] $", before[: sign.start()]):  # Otherwise it is a subtraction.
        return replace(number, start=offset + sign.start(), value=-number.value)
    if _BELOW_ZERO.match(text, number.end):
        return replace(number, value=-abs(number.value))
    return number
