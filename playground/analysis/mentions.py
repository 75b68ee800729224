"""Where a text holds a value: a number however it is written, anything else in any case."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from playground.analysis.words import Span
from playground.parsing import numbers

MOST_IN_A_TEXT = 50
_REACH = 40
"""No number is looked for further than this from its digits."""
_SEPARATOR = "[.,'’_ \u00a0\u202f]?"
_BEFORE = re.compile(r"(?:[\d.,'’_$€£−–-]|(?<=\d{3})[ \u00a0\u202f](?=\d))*")
"""What of a number can come before its first telling digit, read backwards."""


class Finder:
    def __init__(self, value: str) -> None:
        self.value = " ".join(value.split())
        self.number = _number(self.value)
        self.spellings: dict[str, None] = {}
        """Every way in which it has been found written."""
        self._known: dict[str, list[Span]] = {}
        if self.number is None:
            start, end = r"(?<!\d)" * self.value[0].isdigit(), r"(?!\d)" * self.value[-1].isdigit()
            self._pattern = re.compile(start + r"\s+".join(map(re.escape, self.value.split())) + end, re.I)
        else:
            self._pattern = _likely(self.number)

    def find(self, text: str) -> list[Span]:
        if text not in self._known:
            found = (
                (m.span() for m in self._pattern.finditer(text))
                if self.number is None
                else self._numbers(text)
            )
            self._known[text] = sorted(set(islice(found, MOST_IN_A_TEXT)))
            self.spellings |= dict.fromkeys(text[start:end] for start, end in self._known[text])
        return self._known[text]

    def _numbers(self, text: str) -> Iterator[Span]:
        read = 0
        for likely in self._pattern.finditer(text):
            if (place := likely.start()) < read:
                continue
            behind = _BEFORE.match(
                text[max(place - _REACH, read) : place + 3][::-1], len(text[place : place + 3])
            )
            start = place - len(behind[0] if behind else "")
            for match in numbers.NUMBER.finditer(text, start, likely.end() + _REACH):
                if match.start() > place:
                    break
                read = match.end()
                yield from self._within(match)
        for word, number in numbers.SPELLED.items():
            if number == self.number:
                yield from (match.span() for match in re.finditer(rf"\b{word}\b", text, re.I))

    def _within(self, match: re.Match[str]) -> Iterator[Span]:
        if numbers.value(match) == self.number:
            yield match.span()
        elif "," in (match["plain"] or ""):
            # 4210,12 is as likely two cells of a table as one number.
            for cell in re.finditer(r"[^,]+", match[0]):
                if _number(cell[0]) == self.number:
                    yield match.start() + cell.start(), match.start() + cell.end()


def _number(value: str) -> Decimal | None:
    """A selection often takes a sign of currency or a full stop along."""
    bare = value.lstrip("$€£").rstrip("%.,;:")
    if bare.lower() in numbers.SPELLED:
        return Decimal(numbers.SPELLED[bare.lower()])
    return numbers.value(match) if (match := numbers.NUMBER.fullmatch(bare)) else None


def _likely(number: Decimal) -> re.Pattern[str]:
    """Where its digits stand. Reading every number of a large table would take seconds."""
    plain = f"{abs(number):f}".partition(".")[0] if number == number.to_integral() else ""
    digits = "".join(map(str, number.as_tuple().digits)).strip("0") or "0"
    nothing_before = "".join(f"(?<![1-9]{'0' * count}{digits[0]})" for count in range(4))
    zeros = f"(?:{_SEPARATOR}0){{{len(plain) - len(digits)}}}" if plain else "0*"
    scaled = r"0*(?=[.,0]*(?:e[-+]?\d|\s*(?:thousand|[mb]illion|trillion|bn)|[kmb]n?\b| ?[×x*·] ?10))"
    rest = _SEPARATOR.join(["", *digits[1:]])
    return re.compile(rf"{digits[0]}{nothing_before}{rest}(?:{zeros}(?!\d)|(?i:{scaled}))")
