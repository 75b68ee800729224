"""Expected answers that are numbers, with or without a unit, a currency or a percent sign."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from typing import Literal

import text_to_num

from playground.parsing.numbers import Number, find_numbers
from playground.parsing.units import convert, units_at
from playground.runtime.runner import Scored
from playground.scoring.commitment import NEGATION, REFUSAL, Mention, Reply, decide
from playground.scoring.values import dates
from playground.scoring.words import FUNCTION_WORDS, keywords

Match = tuple[bool | None, str]
"""Whether two quantities are the same and, if that is unclear, why."""

_SIGNS = {
    "%": r"%|per ?cent\b",
    "$": r"\$|usd\b|dollars?\b",
    "€": r"€|eur\b|euros?\b",
    "£": r"£|gbp\b",
    "¥": r"¥|jpy\b|yen\b",
    "¢": r"¢|cents?\b|pence\b",
}
_CURRENCIES = {
    r"usd|us\$|(?:us|u\.s\.|american) dollars?": {"USD"},
    r"cad|ca?\$|canadian dollars?": {"CAD"},
    r"aud|au?\$|australian dollars?": {"AUD"},
    r"nzd|nz\$": {"NZD"},
    r"eur|€|euros?": {"EUR"},
    r"gbp|£": {"GBP"},
    r"jpy|yen": {"JPY"},
    r"cny|rmb|yuan": {"CNY"},
    r"inr|₹|rupees?": {"INR"},
    r"chf|francs?": {"CHF"},
    r"mxn|pesos?": {"MXN"},
    r"¥": {"JPY", "CNY"},
    r"\$|dollars?": {"USD", "CAD", "AUD", "NZD", "MXN"},
}
"""The currencies that each sign or word may stand for, with the most exact first."""
_MONEY = re.compile("|".join(_CURRENCIES), re.I)
_ABOUT = r"about|around|approx(?:imately|\.)?|roughly|exactly|circa|[~≈]"
_BOUND = re.compile(
    r"(?:(?P<inclusive>at least|at most|up to|no(?:t)? (?:more|less|fewer) than|[≥≤]|nearly|almost)"
    r"|(?P<above>(?:more|greater|higher|larger|\w+er(?<!fewer)(?<!lower)(?<!smaller)) than|exceeds?|>"
    r"|(?:^|(?<=is )|(?<=was )|(?<=are )|(?<=just )|(?<=well ))(?:over|above))"
    r"|(?P<below>(?:less|fewer|lower|smaller) than|<|under|below))[\s*$€£]*$",
    re.I,
)
_REFERENCE = re.compile(
    r"\b(step|page|p|line|table|figure|fig|section|chapter|attempt|try|error|code|status|http|source"
    r"|document|doc"
    r"|version|item|part|question|option|action|thought|observation|method|case|row|footnote)\.?:? ?#?$",
    re.I,
)
_OPERATOR = re.compile(
    r"%?(?: ?[^\W\d]+(?:/\w+)?){0,4}?[ )]*(?:[-+*/×÷·^−–]|\*\*|(?<![a-z])(?:x|plus|minus|times"
    r"|(?:divided|multiplied) by))[ ($€£]*"
)
_RANGE = re.compile(r"%?(?: ?[^\W\d]+)?(?:[-–]| ?– ?| to )[$€£]?")
_DIFFERENCE = re.compile(r"(?: \w+)? (?:more|fewer|less) than\b")
_COMPARES = re.compile(
    r"(?i)\b(?:more|fewer|less|than|differ\w*|change|by|extra|additional|save\w*|compared|vs)\b"
)
_PLACE = re.compile(
    r"\b(?:Room|Gate|Platform|Floor|Flight|Route|Order|Ticket|(?:[Ss]ee|on|at) (?:page|line|row)) #?$"
)
_PERIOD = re.compile(r"(?: ?/ ?| per | an? | each | every )(h|d|w|mo|y)(?:our|r|ay|eek|k|nth|ear)?\b")
_DECADE = re.compile(r"[12]\d\d0['’]?s\b")
_FALL = (
    r"(?:fell|fall(?:en|s)?|drop(?:ped|s)?|decreased?|declined?|down|loss|lost|reduction|shrank|lower"
    r"|overdrawn|owes?|deficit|debt)"
)
_DURATIONS = {
    r"\b(?:an|one) hour and a half\b": "90 minutes",
    r"\bhalf an hour\b": "30 minutes",
    r"\b(?:a )?(?<!three )quarter of an hour\b": "15 minutes",
    r"(?:^|(?<=takes )|(?<=about )|(?<=lasts )|(?<=took ))an hour\b": "1 hour",
}
_LANGUAGES = ("de", "es", "fr", "it", "nl", "pt")
_DIMENSIONS = {
    r"\bhow (?:deep|high|tall|far|wide|thick)\b|\bwhat \w+ the (?:depth|height|distance|width)\b": "meter",
    r"\bhow heavy\b|\bhow much .* weigh\b": "gram",
    r"\bhow (?:hot|cold|warm)\b|\bwhat \w+ the temperature\b": "kelvin",
}


@dataclass(frozen=True)
class Quantity:
    number: Number
    end: int
    """Where it ends, with its unit."""
    units: tuple[str, ...] = ()
    """As pint names them, the longest reading first."""
    sign: str = ""
    """A key of `_SIGNS`."""
    noun: str = ""
    """The word after it."""
    bound: str = ""
    """A group of `_BOUND`, as for "more than 5"."""
    currencies: frozenset[str] = frozenset()
    """The currencies that it may be in, if it is money."""
    period: str = ""
    """For money paid by the hour, day, week, month or year, the first letters of that period."""


def find_quantities(text: str) -> list[Quantity]:
    found: list[Quantity] = []
    for number in find_numbers(text):
        if found and number.start < found[-1].end:
            continue  # The 2 of m^2, or "second" as a unit.
        before, after = text[max(0, number.start - 30) : number.start], text[number.end : number.end + 30]
        sign, end = "", number.end
        for name, pattern in _SIGNS.items():
            if written := re.match(rf" ?(?:{pattern})(?!\d)", after, re.I):
                sign, end = name, end + written.end()
            elif name != "%" and re.search(
                rf"(?:{pattern}) ?$", before + text[number.start :][:2].rstrip("0123456789.,"), re.I
            ):
                sign = name
        measured = [] if sign else list(units_at(text, number.end))
        noun = re.match(r"\**[ -]?(?:(?:more|fewer|less|extra|total) )?([^\W\d]+)", after)
        bound = _BOUND.search(before)
        one = Quantity(
            number,
            measured[0][1] if measured else end,
            tuple(unit for unit, _ in measured),
            sign,
            noun[1] if noun and noun[1].lower() not in FUNCTION_WORDS else "",
            bound.lastgroup or "" if bound else "",
            _currencies(before, after),
            period[1] if sign and (period := _PERIOD.match(text, end)) else "",
        )
        if found and (whole := _compound(found[-1], one, text)):
            found[-1] = whole
        else:
            found.append(one)
    return found


def _currencies(before: str, after: str) -> frozenset[str]:
    if _MONEY.search(f"{before[-5:]} {after[:20]}"):
        for pattern, codes in _CURRENCIES.items():
            if re.search(rf"(?i)(?<![a-z])(?:{pattern}) ?$", before) or re.match(
                rf"(?i) ?(?:{pattern})(?!\w)", after
            ):
                return frozenset(codes)
    return frozenset()


def _compound(left: Quantity, right: Quantity, text: str) -> Quantity | None:
    """Joins two parts of one quantity, such as "1 hour and 30 minutes". None if they are separate."""
    if not (left.units and right.units and text[left.end : right.number.start] in ("", " ", " and ", ", ")):
        return None
    size = convert(Fraction(1), left.units[0], right.units[0])
    if size is None or not 0 < right.number.value < size or size.denominator != 1:
        return None
    number = replace(
        right.number, start=left.number.start, value=left.number.value * size + right.number.value
    )
    return replace(right, number=number, bound=left.bound)


def parse_expected(expected: str, task: str = "") -> Quantity | None:
    """Returns the expected answer as a quantity, if one number is all that it adds to the task."""
    found = find_quantities(expected := re.sub(r"^[a-zA-Z] ?= ?", "", expected))
    if len(found) != 1 or dates.find_datetimes(expected):
        return None
    number = found[0].number
    before, after = expected[: number.start], expected[found[0].end :]
    code = re.match(r"0\d|\d+[A-FK]\b", expected[number.start :]) or re.match(r"\w|\.\d", after)
    if (
        code
        or _DECADE.match(expected, number.start)
        or (number.step < 1 and re.search(r"(?i)\bversion\b", task))
    ):
        return None
    before = re.sub(rf"(?i){_ABOUT}|[$€£¥₹+]|(?-i:\b[A-Z]{{3}} $)", "", _BOUND.sub("", before))
    counted = re.fullmatch(r"°?(?: [^\W\dA-Z]+(?:/\w+)?| [A-Z]{3}){0,3}\.?", after)
    if not before.strip() and counted:
        return found[0]
    prose = len(before.split()) > 1 and re.fullmatch(r"[\w\s.,'’]*", before + after)
    restates = prose and not NEGATION.search(before) and keywords(f"{before} {after}") <= keywords(task)
    return found[0] if restates else None


def judge(
    expected: str, reply: Reply, tolerance: float | None = None, relative: bool = False
) -> Scored | None:
    """Judges a reply against an expected number. Returns None if the expected answer is not one.

    With a tolerance, any number within it is right. Without, the number must equal or round to it.
    """
    if not (wanted := parse_expected(expected, reply.task)):
        return None
    slack = None
    if tolerance is not None:
        slack = Fraction(str(tolerance)) * (abs(wanted.number.value) / 100 if relative else 1)
    for phrase, figure in _DURATIONS.items():
        own = re.search(phrase, reply.text, re.I)
        if own and own[0].lower() not in reply.task.lower() and Comparison(wanted, reply).units:
            reply = Reply(re.sub(phrase, figure, reply.text, flags=re.I), reply.task)
    mentions = list(Comparison(wanted, reply, slack).mentions())
    if not mentions and _in_other_language(wanted.number, reply.text):
        return Scored(None, "It may spell the number in another language.")
    if not mentions and wanted.number.value == 2 and re.search(r"(?i)\ba (?:couple|pair)\b", reply.text):
        return Scored(None, "It may mean two, but gives no number.")
    if not mentions and re.search(r"π|\bpi\b|√|sqrt", reply.text) and not REFUSAL.search(reply.text):
        return Scored(None, "It gives a formula, and the expected answer is a number.")
    if (
        re.search(r"°|\bdegree", expected)
        and re.search(r"\brad(?:ians?)?\b", reply.text)
        and not re.search(r"°|\bdeg", reply.text)
    ):
        return Scored(None, "It answers in radians, and the expected answer is in degrees.")
    return decide(reply, mentions, "number")


def _in_other_language(number: Number, text: str) -> bool:
    if REFUSAL.search(text):
        return False
    read_as = (text_to_num.alpha2digit(text, language, 0) for language in _LANGUAGES)
    return bool(re.search("[〇零一二两三四五六七八九十百千万]", text)) or any(
        one != text and re.search(rf"\b{number.value}\b", one) for one in read_as
    )


class Comparison:
    """Compares the numbers of a reply with an expected quantity."""

    def __init__(self, wanted: Quantity, reply: Reply, slack: Fraction | None = None) -> None:
        self.wanted, self.reply, self.slack = wanted, reply, slack
        self.asks_year = bool(re.search(r"(?i)\b(?:when|(?:what|which) year)\b", reply.question))
        self.asks_year &= _is_year(wanted)

    @cached_property
    def units(self) -> tuple[str, ...]:
        """The expected answer's own unit or, failing that, the one that the question asks for."""
        if self.wanted.units or self.wanted.sign:
            return self.wanted.units
        question = self.reply.question
        for asking in (r"\bhow many(?: more| fewer)?(?= )", r"\b(?:in|nearest|number of)(?= )"):
            for place in re.finditer(asking, question, re.I):
                if found := tuple(unit for unit, _ in units_at(question, place.end())):
                    return found
            if re.search(asking, question, re.I):
                break
        return ()

    @cached_property
    def task_quantities(self) -> list[Quantity]:
        return find_quantities(self.reply.task[-5000:])

    def mentions(self) -> Iterator[Mention]:
        text = self.reply.text
        found = find_quantities(text)
        operands, range_ends = _operands_and_range_ends(found, text)
        dated = {place for moment in dates.find_datetimes(text) for place in range(moment.start, moment.end)}
        stated = [one for one in found if one not in operands and not self._is_label(one)]
        matches = {one: self.match(one) for one in stated}
        for left, right in pairwise(stated):
            if not self.units and _is_same_in_other_unit(left, right):  # "148 m, or 486 feet" is one answer.
                matches[left] = matches[right] = max(
                    matches[left], matches[right], key=lambda m: m[0] is True
                )
        for one, (same, doubt) in matches.items():
            number = one.number
            if same and one in range_ends:
                same, doubt = None, "as one end of a range"
            fit = self._fit(one)
            if number.start in dated and not _is_year(one):
                fit = -1
            if same and fit < 0 and not self.asks_year and (number.start in dated or self._is_named(one)):
                same, doubt = None, "as part of a date or a name"
            twins = [other for other in self.task_quantities if other.number.value == number.value]
            quoted = any(other.noun.lower() == one.noun.lower() != "" for other in twins)
            unconverted = bool(one.units and self.units) and one.units[0] not in self.units
            echo: Literal[0, 1, 2] = 2 if quoted and (fit < 1 or unconverted) else 1 if twins else 0
            yield Mention(number.start, one.end, same, doubt, fit, echo)
        if self.wanted.number.value == 0 and not REFUSAL.search(text):
            for nothing in re.finditer(r"(?i)\b(?:none|nothing|nobody|no(?= [a-z]))\b", text):
                yield self._check_zero_word(Mention(*nothing.span(), True, fit=-1))

    def _check_zero_word(self, mention: Mention) -> Mention:
        """Doubts a "no" that counts something else.

        To "How many errors?", "no errors" is zero, but "no log file" is not a count.
        """
        counted = re.search(r"(?i)\bhow many (\w+(?: \w+)?)", self.reply.question)
        named = keywords(" ".join(self.reply.clause(mention)[1].split()[:3]))
        if mention.end - mention.start == len("no") and counted and not named & keywords(counted[1]):
            return replace(mention, matches=None, doubt="may say that of something else")
        return mention

    def _is_label(self, one: Quantity) -> bool:
        """Whether it is no amount at all, as in "Step 7", "221B", "x^2" or "no one"."""
        text, number = self.reply.text, one.number
        before, after = text[max(0, number.start - 30) : number.start], text[one.end : one.end + 30]
        if (
            _REFERENCE.search(before)
            and not keywords(" ".join(before.split()[-2:])) & self.reply.question_keywords
        ):
            return True
        if _PLACE.search(before) and re.search(r"(?i)\bhow (?:many|much)\b", self.reply.question):
            return True
        if _DECADE.match(text, number.start) and not self.units:
            return True
        if number.in_words and number.value == 1 and not number.ordinal:
            pronoun = re.search(r"(?i)\b(?:no|the|this|that|which|any|each|every|find|found) $", before)
            return bool(pronoun or re.match(r" (?:of|moment|another|can|could|might|would|must)\b", after))
        if re.match(r"[.)]\**[ \t]+\S", after) and re.search(r"(?:^|\n)[ \t*#]*$", before) and "\n" in text:
            return bool(re.search(r"(?m)^[ \t*#]*2[.)]", text))  # The numbering of a list.
        attached = re.match(r"[A-Za-z_π√!]|\.\d", after) and not re.match(r"x\b|!(?!\s*=)", after)
        attached = attached and not (len(one.noun) > 1 and keywords(one.noun) & self.reply.question_keywords)
        return bool(attached or re.search(r"(?:[\^√]|sqrt|(?:π|pi)/|\d\.|\b[A-Z]+-)[({]?$", before))

    def _is_named(self, one: Quantity) -> bool:
        """Whether the number is part of a name, as in "Apollo 11"."""
        name = re.search(
            r"[a-z,] ([A-Z][a-z]+) $", self.reply.text[max(0, one.number.start - 30) : one.number.start]
        )
        return name is not None and not one.noun and not keywords(name[1]) & self.reply.question_keywords

    def _fit(self, one: Quantity) -> Literal[-1, 0, 1]:
        question, wanted = self.reply.question, self.wanted
        if self.asks_year:
            return 1 if _is_year(one) else -1
        before, _ = self.reply.clause(Mention(one.number.start, one.end, None))
        is_result = re.search(r"=[\s*$€£]*$", before)
        if re.search(r"[^ ] of (?:the|its|his|her|their|those) [$€£]?$", before) and find_numbers(before):
            return -1  # The whole, in "4 of the 9 ships".
        if self._is_named(one) or (one.number.ordinal and not (wanted.number.ordinal or is_result)):
            return -1
        if (
            _is_year(one)
            and not _is_year(wanted)
            and re.search(r"(?i)\b(?:in|since|of|the|from|by) $", before)
        ):
            return -1
        if one.units:
            sorts = self.units or [
                unit for cue, unit in _DIMENSIONS.items() if re.search(cue, question, re.I)
            ]
            if any(convert(Fraction(1), unit, sort) for unit in one.units for sort in sorts):
                return 1
            if sorts and not is_result:
                return -1
        if one.sign:
            asks = r"percent|%|share" if one.sign == "%" else r"how much|cost|price|dollar|money|\$"
            unsaid = re.sub(r"(?i)\d ?(?:%|per ?cent\b)", "", question)  # "15% of 80" asks for no share.
            return 1 if one.sign == wanted.sign or re.search(asks, unsaid, re.I) else 0
        counted = re.search(r"(?i)\b(?:how many|number of) (\w+(?: \w+){0,2})", question)
        return 1 if keywords(one.noun) & keywords(f"{wanted.noun} {counted[1] if counted else ''}") else 0

    def match(self, one: Quantity) -> Match:
        if self.wanted.number.value < 0 < one.number.value and self._is_fall(one):
            one = replace(one, number=replace(one.number, value=-one.number.value))
        same, doubt = self._match_amount(one)
        question = self.reply.question
        counts = re.search(r"(?i)\bhow many\b", question) and not re.search(r"(?i)per ?cent|%", question)
        if same and counts and one.sign == "%" != self.wanted.sign:
            return None, "the question asks for a count"
        before, after = self.reply.clause(Mention(one.number.start, one.end, None))
        if same and re.search(r"(?i)\b(?:twice|double|triple|half(?: of)?) [$€£]?$", before):
            return None, "only to work out another number"
        asks_rise = re.search(r"(?i)\b(?:grow\w*|increase|rise|gain)\b", question)
        if same and asks_rise and self.wanted.number.value > 0 and self._is_fall(one):
            return None, "as a fall"
        if same and _DIFFERENCE.match(after) and not _COMPARES.search(self.reply.task[-500:]):
            return None, "as a difference"
        if self.units == ("century",) and _DECADE.match(self.reply.text, one.number.start):
            return one.number.value // 100 + 1 == self.wanted.number.value, ""
        if same is False or one.bound == self.wanted.bound:
            return same, doubt
        if one.bound in ("above", "below") and self.wanted.bound != "inclusive":
            return False, ""
        if one.bound == "inclusive" and re.search(
            r"(?i)least|most|minimum|maximum|can|need|must", self.reply.question
        ):
            return same, doubt
        return None, "only one of that and the expected answer is a bound"

    def _is_fall(self, one: Quantity) -> bool:
        """Whether the number is a decrease, as in "fell by 8%" or "an 8% decrease"."""
        before, after = self.reply.clause(Mention(one.number.start, one.end, None))
        return bool(
            re.search(rf"(?i)\b{_FALL}(?: by| of)? [*$€£]*$", before) or re.match(rf"\** {_FALL}\b", after)
        )

    def _match_amount(self, one: Quantity) -> Match:
        wanted, number, question = self.wanted, one.number, self.reply.question
        if one.units and self.units:
            for unit in one.units:
                for to in self.units:
                    amount = convert(number.value, unit, to)
                    above = convert(number.value + number.step, unit, to)
                    if amount is not None and above is not None:
                        match = self._match_number(
                            replace(number, value=amount, step=above - amount), unit != to
                        )
                        if match[0] and self._drops_rate(unit != one.units[0], to != self.units[0]):
                            return None, "only one of that and the expected answer is a rate"
                        return match
            if wanted.units or number.value != wanted.number.value:
                return False, ""
            return None, "the question asks for another unit"
        if one.currencies and wanted.currencies and not one.currencies & wanted.currencies:
            return False, ""
        if number.value == wanted.number.value and "" != one.period != wanted.period != "":
            return False, ""
        measured = wanted.sign and one.units and one.units != ("pound",) and not one.currencies
        if number.value == wanted.number.value and (
            measured or (one.noun in ("basis", "bps") and wanted.sign)
        ):
            return None, "in another unit than the expected answer"
        signs = {one.sign, wanted.sign}
        if len(signs - {"", "¢"}) > 1:
            return False, ""
        if one.sign != wanted.sign and signs & {"%", "¢"}:
            factor = Fraction(1, 100) if one.sign in ("%", "¢") else Fraction(100)
            scaled = self._match_number(
                replace(number, value=number.value * factor, step=number.step * factor)
            )
            whole = one.sign == "%" and re.search(r"(?i)percent|%", question) and wanted.number.value >= 1
            if (scaled[0] is not False and not whole) or "" not in signs:
                return scaled
            if 0 < number.value == wanted.number.value < 1 and not re.search(r"(?i)percent|%", question):
                return None, "that may be a hundred times the expected answer, or a hundredth"
        asked_scale = re.search(r"(?i)\b(?:in|many) (?:(dozen)|(cents)|thousand|[mb]illion)", question)
        if asked_scale and not wanted.sign:
            scale = (
                12
                if asked_scale[1]
                else Fraction(1, 100)
                if asked_scale[2] and one.sign == "$"
                else number.scale
            )
            if number.value == wanted.number.value * scale:
                return True, ""
        same, doubt = self._match_number(number)
        counted = same and one.noun and wanted.noun and not (wanted.sign or wanted.units)
        if counted and not keywords(wanted.noun) <= keywords(f"{self.reply.text} {self.reply.task[-5000:]}"):
            return None, f"it counts {one.noun}, and not {wanted.noun}"
        return same, doubt

    def _drops_rate(self, said_cut: bool, wanted_cut: bool) -> bool:
        """Whether "60 km" stands for "60 km/h", which it can only if the question has said "per hour"."""
        question = self.reply.question
        implied = re.search(
            r"(?i)\b(?:per|each|every|an? (?:hour|day|week|month|year)|daily|\w+ly)\b", question
        )
        return said_cut != wanted_cut and bool(self.wanted.units) and not implied

    def _match_number(self, said: Number, converted: bool = False) -> Match:
        wanted = self.wanted.number
        gap = abs(said.value - wanted.value)
        if self.slack is not None:
            return gap <= self.slack, ""
        if not gap:
            return True, ""
        if (
            2 * gap <= said.step
            and (converted or wanted.step == 0)
            and abs(said.value) >= 100 * said.step
            and said.step != 1
        ):
            return True, ""
        if (
            2 * gap <= wanted.step
            and (wanted.step < 1 or wanted.scale > 1 or converted)
            and said.step < wanted.step
        ):
            # 3.333 is a right 3.33, but 0.54 may be no right 0.5.
            asked = re.search(r"(?i)round|decimal|nearest|approx|about|roughly", self.reply.task)
            repeats = said.step == 0 or re.search(r"(\d)\1\1", f"{float(said.value):.9g}")
            recurring = repeats and wanted.step < 1  # 100 minutes are 1.666… hours, but no right 2.
            if asked or recurring or abs(wanted.value) >= 100 * wanted.step:
                return True, ""
            return None, "that equals the expected answer only when it is rounded"
        if (
            2 * gap <= said.step
            and (said.step < 1 or said.scale > 1 or converted)
            and abs(said.value) >= 10 * said.step
        ):
            return None, "that is the expected answer with fewer digits"
        if 2 * gap < wanted.step == 1 > said.step and abs(wanted.value) >= 1000:
            return None, "that equals the expected answer only when it is rounded"
        if said.other == wanted.value and not converted and abs(said.other) > abs(said.value):
            return None, "that is right only if its dot separates thousands"
        return False, ""


def _is_year(one: Quantity) -> bool:
    number = one.number
    plain = number.end - number.start == 4 and not (one.units or one.sign or number.in_words)
    return plain and 1000 <= number.value <= 2100


def _is_same_in_other_unit(left: Quantity, right: Quantity) -> bool:
    if not (left.units and right.units) or left.units == right.units:
        return False
    amount = convert(right.number.value, right.units[0], left.units[0])
    return amount is not None and abs(amount - left.number.value) <= abs(amount) / 25


def _operands_and_range_ends(found: list[Quantity], text: str) -> tuple[set[Quantity], set[Quantity]]:
    """Returns the operands of calculations, which are never the answer, and the ends of ranges."""
    operands: set[Quantity] = set()
    range_ends: set[Quantity] = set()
    for left, right in pairwise(found):
        between = text[left.number.end : right.number.start]
        if len(between) > 50:
            continue
        before = text[max(0, left.number.start - 10) : left.number.start].lower()
        summed = re.match(r"[^.,;\n]{0,30}=", text[right.end : right.end + 31])
        spans = _RANGE.fullmatch(between) and left.number.value < right.number.value and not summed
        if spans or (re.search(r"between [$€£]?$", before) and " and " in between):
            range_ends |= {left, right}
        elif _OPERATOR.fullmatch(between) and not re.fullmatch(r"[^*]*\*\* .*|.* \*\*\$?", between):
            operands |= {left, right}
    return operands, range_ends
