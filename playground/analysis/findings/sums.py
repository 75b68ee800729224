"""Arithmetic: the sums that a text states, and whether a number follows from others."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations

from playground.analysis.findings.terms import numbers_in, shown
from playground.parsing.numbers import DIGITS
from playground.runtime.errors import ToolError
from playground.tools.calculator import calculator

REACH = 100
"""The characters on each side of an equals sign that are read."""
_FIGURE = rf"[$€£]?{DIGITS}%?"
_UNIT = r"(?: (?!x\b|of\b)[a-z]{2,}){0,3}"
_OPERAND = rf"\(*{_FIGURE}{_UNIT}\)*"
_OPERATOR = r"(?: ?(?:\*\*|[-+*/×÷−^]) ?| x |(?<=%) of )"
_LEFT = re.compile(rf"(?<![\w.,])-?{_OPERAND}(?:{_OPERATOR}{_OPERAND})+ ?$")
_RIGHT = re.compile(rf" ?\**(?P<all>(?P<first>[-−]?\(*{_FIGURE})\)*(?:{_UNIT}{_OPERATOR}{_OPERAND})*)")
_EQUALS = re.compile(r"(?<![=<>!])=(?!=)|(?<=[\d)] )(?:equals|is)(?= \d)")
_PART_OF_MORE = re.compile(
    r"(?:[+*/×÷^√!]|[\w)] ?[-−]|\d[: ]|\b(?:x|mod|times|plus|minus) "
    r"|(?:half|third|quarter|root|percent|%|\d) of |[a-z](?=\Z)) ?\Z"
)
_MEASURE = re.compile(
    r"\b(second|minute|hour|day|week|month|year|cent|dollar|inch|feet|foot|cm|km|kg|gram|met(?:re|er)|dozen"
    r"|thousand|million|billion)"
)


@dataclass(frozen=True)
class Sum:
    text: str
    expression: str
    operands: tuple[float, ...]
    stated: float
    actual: float
    holds: bool


def stated_sums(text: str) -> Iterator[Sum]:
    """Such as "12 rows * 8 seats = 96". What may be algebra, or a change of unit, is left alone."""
    for sign in _EQUALS.finditer(text):
        before, after = text[max(0, sign.start() - REACH) : sign.start()], text[sign.end() :][:REACH]
        if not (right := _RIGHT.match(after)) or not (left := _LEFT.search(before)):
            continue
        rest = after[right.end() :]
        if _PART_OF_MORE.search(before[: left.start()]) or re.match(r"\w|[:,]\d| \d| ?[-+*/^] ?[a-z(]", rest):
            continue
        measures = set(_MEASURE.findall(left[0] + rest[:12]))
        if len(measures) > 1 or measures & {"dozen", "thousand", "million", "billion"}:
            continue
        actual, stated = _worked_out(left[0]), _worked_out(right["first"].replace("(", "").rstrip("%"))
        if actual is None or stated is None or re.search(r"[-+] ?[\d.]+%", left[0]):
            continue
        readings = [actual, actual * 100] if "%" in right["first"] or "percent" in rest[:9] else [actual]
        if re.search("[/÷]", left[0]):
            readings += [math.floor(actual), math.ceil(actual)]
        whole = _worked_out(right["all"])
        holds = any(rounds_to(one, stated, slack=1) for one in readings) or (
            whole is not None and rounds_to(actual, whole)
        )
        quote = left[0] + sign[0] + after[: right.end("first")]
        yield Sum(quote, left[0].strip(), tuple(numbers_in(left[0])), abs(stated), actual, holds)


def _worked_out(expression: str) -> float | None:
    plain = re.sub(r"[€£]|(?<!%) [a-z]{2,}", "", expression).strip()
    plain = plain.removeprefix("(") if plain.count("(") > plain.count(")") else plain
    try:
        number = float(calculator(plain))
    except ToolError:
        return None
    return number if abs(number) < 1e30 else None


def rounds_to(exact: float, written: float, slack: float = 0.5) -> bool:
    """To the decimals that are written. A whole number must be met exactly."""
    return abs(exact - written) <= _tolerance(written, slack)


def _tolerance(written: float, slack: float = 0.5) -> float:
    decimals = len(f"{written:.9f}".rstrip("0").partition(".")[2])
    return (slack * 10.0**-decimals if decimals else 0) + 1e-9 + abs(written) * 1e-12


def _near(number: float, exact: float) -> bool:
    """Whether it is the exact one rounded, to a whole number or to tens or more."""
    digits = f"{number:.0f}"
    unit = 10.0 ** (len(digits) - len(digits.rstrip("0")))
    return number % 1 == 0 and abs(exact - number) <= min(unit / 2, max(exact / 10, 0.5))


def restates(number: float, source: float, roughly: bool) -> bool:
    """As a share, in another unit, or rounded. Rounding to tens or more counts only `roughly`."""
    forms = [source, source / 100, source * 100, source / 1000, source * 1000, source / 1e6]
    if source < 100:
        forms += [1 - source / 100, 1 + source / 100]
    tolerance = _tolerance(number)
    rounded = (roughly or abs(source - number) <= 0.5) and _near(number, source)
    return rounded or any(abs(form - number) <= tolerance for form in forms)


def _pairs(pool: Sequence[float]) -> Iterator[tuple[float, str, float, float]]:
    for low, high in combinations(sorted(pool), 2):
        yield high - low, "{} - {}", high, low
        yield high + low, "{} + {}", high, low
        yield high * low, "{} × {}", high, low
        if low:
            yield high / low, "{} / {}", high, low
        for share, whole in ((low, high), (high, low)):
            if 0 < share < 100:
                yield whole * share / 100, "{}% of {}", share, whole
                yield whole * (1 - share / 100), "{1} less {0}%", share, whole
                yield whole * (1 + share / 100), "{1} plus {0}%", share, whole


def one_step(number: float, pool: Sequence[float]) -> tuple[str, tuple[float, float]] | None:
    """A sum of two of the pool that gives the number: in words, and its operands."""
    tolerance = _tolerance(number)
    for result, form, a, b in _pairs(pool):
        if abs(result - number) <= tolerance:
            return form.format(shown(a), shown(b)), (a, b)
    return None


def adds_up(number: float, parts: Sequence[float]) -> bool:
    """As the total of up to four of them, or of two taken a few times each."""
    totals = [sum(some) for size in (2, 3, 4) for some in combinations(parts, size)]
    totals += [sum(two) * count for two in combinations(parts[:6], 2) for count in range(2, 6)]
    return any(rounds_to(total, number) for total in totals)


def follows(number: float, pool: Sequence[float], far: bool, roughly: bool = False) -> bool:
    """By one operation, or as a total or mean of neighbours. `far` allows two operations, and ratios."""
    tolerance = _tolerance(number)
    results = [result for result, *_ in _pairs(pool)]
    if roughly and any(_near(number, result) for result in results):
        return True
    results += [form for x in pool for form in (x * x, x * x * x, math.sqrt(x), x * 2, x / 2)]
    for start in range(len(pool)):
        totals = list(accumulate(pool[start:]))
        results += totals + [total / count for count, total in enumerate(totals, 1)]
    if far:
        ratios = [a / b for a in pool for b in pool if b]
        rough = [*ratios, *(r * 100 for r in ratios), *(abs(r - 1) * 100 for r in ratios)]
        if any(abs(ratio - number) <= max(tolerance, 0.5 * (number % 1 == 0)) for ratio in rough):
            return True
        results += [x * unit for x in pool for unit in (60, 1 / 60, 24, 7, 12)]
        near = [x for x in pool[:6] if x]
        for first, *_ in _pairs(near):
            for x in near:
                results += (first + x, abs(first - x), first * x, first / x, first * (1 - x / 100))
    return any(abs(result - number) <= tolerance for result in results)
