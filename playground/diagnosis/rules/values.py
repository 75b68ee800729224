"""Values with no source: made up, miscopied, taken from a worked example, or worked out wrongly."""

import json
import re
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice, takewhile

from rapidfuzz.distance import OSA

from playground.diagnosis.case import RUNS, SETTINGS, Action, Call, Case, text_of, words_of
from playground.diagnosis.route import Route
from playground.diagnosis.terms import (
    ADMITS,
    LONG_TEXT,
    Term,
    Value,
    adds_up,
    follows,
    gist,
    is_prose,
    keywords,
    names_in,
    one_step,
    quoted,
    restates,
    shown,
    spelling,
    values_in,
)
from storage.findings import Finding

_MEDIUM = re.compile(r"\[(?:image|audio|video|file)\]")
"""What the readers put in the place of an attachment."""
_FIELD = re.compile(r"""["'](\w{1,40})["']: ?(\d{1,15}(?:\.\d{1,9})?)\b""")


class Sources:
    def __init__(self, case: Case) -> None:
        self.case = case
        self._squashed = cache(lambda text: re.sub(r"[\W_]+", "", text[:LONG_TEXT]).lower())
        self._totals = cache(_totals)
        self._has_medium = cache(lambda text: bool(_MEDIUM.search(text)))

    def hold(self, call: Call, value: Value) -> bool:
        if not self.case.run.imported:
            return False
        offered = self._in_tools.get(call.detail.toolset or "", frozenset())
        return (
            value.term in offered
            or self._unread.get(value.term, call.number) < call.number
            or self._blind(call)
            or any(value.term in self._totals(entry.message.content) for entry in call.recent())
            or (value.form in ("code", "place") and self._respelt(call, value))
        )

    @cached_property
    def _in_tools(self) -> dict[str, frozenset[Term]]:
        """Descriptions, choices and defaults."""
        return {
            name: self.case.terms(" ".join(f"{t.description} {json.dumps(t.parameters)}" for t in tools))
            for name, tools in self.case.trace.toolsets.items()
        }

    @cached_property
    def _unread(self) -> dict[Term, int]:
        """The terms of results that no recorded prompt holds, each with its first step.

        Some programs record only the question as a call's prompt.
        """
        read: set[int | None] = set()
        for chat in self.case.chats.values():
            end = max((call.end for call in chat.calls), default=-1)
            read.update(entry.step for entry in chat.said if entry.position <= end)
        unread = (action for number, action in reversed(self.case.actions.items()) if number not in read)
        return {term: action.step.number for action in unread for term in self.case.terms(action.result)}

    @cached_property
    def _first_unseen(self) -> float:
        """The first tool call of which the trace has no result."""
        steps = (s for s in self.case.trace.steps if s.kind == "tool" and s.number not in self.case.actions)
        return min((step.number for step in steps), default=float("inf"))

    def _blind(self, call: Call) -> bool:
        """Whether the call may have been shown something that the trace has no text of."""
        media = (entry.message.image or self._has_medium(entry.message.content) for entry in call.recent())
        return self._first_unseen < call.number or any(media)

    def _respelt(self, call: Call, value: Value) -> bool:
        """In another case, with other separators, or as part of a path. A file may be named in full."""
        name = value.text if "://" in value.text else value.text.rpartition("/")[2]
        letters = self._squashed(name)
        pattern = r"(?<![^\W_])" + r"[\W_]?".join(map(re.escape, letters)) + r"(?![^\W_])"
        texts = (text_of(entry.message) for entry in (*call.chat.said[:1], *call.recent()))
        return any(letters in self._squashed(text) and re.search(pattern, text, re.I) for text in texts)


def _totals(text: str) -> set[float]:
    """Of each field that the records of a result share."""
    totals: dict[str, float] = {}
    for name, number in _FIELD.findall(text[:LONG_TEXT]):
        totals[name] = totals.get(name, 0) + float(number)
    return {round(total, 6) for total in totals.values()}


MAX_FINDINGS, MAX_DOUBTS = 12, 500
OPERANDS = 14
"""The numbers that a value may follow from. With many more, almost any number would."""
SHORT_ANSWER = 12
CONSTANTS = {0, 1, 2, 3, 4, 100, 1000, 1024, 1e6, 0.5, 0.25, 0.01, 3.14, 3.14159}
USUAL = {*range(13), 24, 30, 52, 60, 180, 360, 365, 366, 1440, 3600, 86400}
"""These need no source either, until the run is wrong or memory has trimmed the prompt."""
FACTORS: tuple[float, ...] = (32, 1.8, 273.15, 2.54, 30.48, 0.3048, 3.28084, 1.609344, 0.621371, 5280, 1.852)
FACTORS += (453.59237, 0.45359237, 2.204623, 28.349523, 3.785412, 4.54609, 9.80665)
"""Between units. They count, to three figures, where the task names such a unit."""
_CONVERTS = re.compile(
    r"fahrenheit|celsius|kelvin|°|\b(?:mile|inch|f[eo]+t|pound|lb|ounce|oz|gallon|knot|mph|newton)(?:e?s)?\b",
    re.I,
)
_UNITS = re.compile(r"second|minute|hour|day|week|month|year|degree|inch|feet", re.I)
_OWN_CHOICE = re.compile(r"query|q|code|sql|limit|page|part|offset|count|k|n|top_k|max_\w+|timeout|pattern")
_CODE = re.compile(r"^\s*(?:def|assert|import|class) ", re.M)
_HEDGE = re.compile(r"\b(?:about|around|roughly|nearly|almost|approx\w*|over|some)\b|[~≈]", re.I)


def unfounded(case: Case, route: Route) -> list[Finding]:
    """Each value once, where it first appears."""
    found: dict[tuple[Term, bool], Finding] = {}
    sources = Sources(case)
    for call, value, stakes in islice(_doubts(case, route), MAX_DOUBTS):
        key = (value.term, call.number in route.aside)
        if key in found or sources.hold(call, value):
            continue
        if finding := _judge(case, route, call, value, stakes):
            found[key] = finding
            if len(found) == MAX_FINDINGS:
                break
    return list(found.values())


def _doubts(case: Case, route: Route) -> Iterator[tuple[Call, Value, bool]]:
    """Values that are new to a call's history and were put to use, and whether each needs a source."""
    relied_on: set[Term] = set()
    mentioned: set[Term] = set()
    for call in case.work:
        relied_on.update(value.term for value in values_in(call.answer))
        relied_on.update(operand for one in call.sums for operand in one.operands)
        for action in call.actions:
            mentioned.update(value.term for value in action.values)
            relied_on.update(value.term for value in _inputs(action))
    first_result = min(case.authors, default=float("inf"))
    for call in sorted(case.work, key=lambda call: call.number in route.aside):
        if _CODE.search(call.answer):
            continue
        grounded = case.has_tools(call) or call.number > first_result or call.role == "planner"
        worked_out = {one.stated for one in call.sums}
        for value in [*call.values, *_names(case, call)]:
            if value.term in worked_out or call.knows(value.term):
                continue
            if case.run.imported and value.form != "name" and not _put_to_use(call, value):
                continue
            if value.term in relied_on or value.form == "name":
                yield call, value, grounded
            elif value.term in mentioned:
                yield call, value, False


def _put_to_use(call: Call, value: Value) -> bool:
    """By this very call. Another program's agent writes much that claims nothing: notes, code, queries."""
    operands = (operand for one in call.sums for operand in one.operands)
    passed = (one.term for action in call.actions for one in _inputs(action))
    return bool(call.answer) or value.term in (*operands, *passed)


def _inputs(action: Action) -> Iterator[Value]:
    """Less what a model is free to choose: search words, code, paging, and files that it can open."""
    for name, text in action.given.items():
        composed = action.named(RUNS) or words_of(name) & SETTINGS or is_prose(text)
        free = _OWN_CHOICE.fullmatch(name) or (action.imported and composed)
        for value in () if free else values_in(text[:2000]):
            if value.form != "place" or action.failed:
                yield value


def _names(case: Case, call: Call) -> list[Value]:
    """Only in a short answer, a plan or a look-up. Prose is full of capitals that claim nothing."""
    if case.dialogue or case.by_deeds:
        return []
    wrong = case.wrong
    if call.actions or call.role == "planner":
        asked = " ; ".join(action.mark[:200] for action in call.actions if not action.computed)
        names = [
            name for name in names_in(asked if call.actions else call.reply) if not call.knows(name.term)
        ]
        strangers = (n for n in names if " " in n.text and not any(map(call.knows, keywords(n.text))))
        return [name for name in strangers if wrong or _in_examples(call, name.term)]
    if not case.has_tools(call) or len(call.answer.split()) > SHORT_ANSWER or ADMITS.search(call.answer):
        return []
    names = [n for n in names_in(call.answer) if " " in n.text or not call.answer.startswith(f"{n.text} ")]
    if not wrong:
        return [name for name in names if " " in name.text or _in_examples(call, name.term)]
    words = keywords(call.answer)
    alone = len(words) == 1 and not values_in(call.answer) and not case.run.imported
    return names or [Value(spelling(word, call.answer), word, "name") for word in words if alone]


def _in_examples(call: Call, term: Term) -> bool:
    return any(term in call.chat.terms(entry) for entry in call.chat.examples)


def _judge(case: Case, route: Route, call: Call, value: Value, needs_source: bool) -> Finding | None:
    term = value.term
    failed = next((action for action in call.actions if action.failed and value in action.values), None)
    recovered = case.mended(call, failed.step.name) if failed else value.form != "name" and route.missed(term)
    if (case.run.correct and not recovered) or term in case.terms(case.expected):
        return None
    if case.run.imported and failed and recovered and case.run.correct is None:
        return None  # Trying, being refused and trying again is how other programs' agents find their way.
    # Among many numbers, a short one is a slip away from some other by chance.
    crowded = case.run.imported and isinstance(term, float) and len(case.pool(call)) > OPERANDS
    original = None if crowded and len(value.text) < 5 else _near_miss(case, call, value)
    if isinstance(term, float) and case.run.imported and _worked_out(case, call, value, term, crowded):
        return None
    if isinstance(term, float) and _accounted_for(case, call, value, term, lenient=not original):
        return None
    marks = [(call.number, value.text)]
    if way := _in_its_head(case, call, term):
        kind, message = (
            "arithmetic",
            f"The model worked out {value.text} in its head, but {way} is {case.expected}.",
        )
    elif original and (needs_source or value.form != "place"):
        source = case.source(original, call.number)
        text = spelling(original, source.result if source else call.task) or shown(original)
        where = f"the result of step {source.step.number}" if source else "its prompt"
        marks += [(source.step.number, text)] if source else []
        kind, message = "miscopy", f"The model wrote {value.text} where {where} has {text}."
    elif needs_source:
        kind, message = "unsupported", _unsupported(case, call, value)
    else:
        return None
    return Finding(kind, call.number, message, "resample", case.evidence(*marks), recovered)


def _unsupported(case: Case, call: Call, value: Value) -> str:
    what = quoted(value.text) if value.form == "name" else value.text
    if _in_examples(call, value.term) and value.term not in USUAL:
        return f"The model used {what}, which stands only in the worked examples."
    idle = call.answer and case.has_tools(call) and not any(one.actions for one in call.chat.calls)
    return f"The model used {what}, which nothing in its context supports." + " It used no tool." * bool(idle)


def _in_its_head(case: Case, call: Call, term: Term) -> str:
    """The sum that an answer seems to stand for, where that sum gives the expected number."""
    wanted = [number for number in gist(case.expected) if isinstance(number, float) and not call.sees(number)]
    if len(wanted) != 1 or not isinstance(term, float) or term not in gist(call.answer):
        return ""
    way = wanted[0] / 2 < term < wanted[0] * 2 and one_step(wanted[0], case.pool(call)[:OPERANDS])
    return way[0] if way else ""


def _worked_out(case: Case, call: Call, value: Value, number: float, crowded: bool) -> bool:
    """What an able model does in its head, over more figures than the newest few."""
    own = [other.term for other in call.values if isinstance(other.term, float)]
    before = own[: own.index(number)] if number in own else []
    beside = [*reversed(before), *filter(call.knows, own[len(before) + 1 :])][:OPERANDS]
    rules = case.numbers(call.chat.said[0].message.content) if call.chat.has_system else []
    if adds_up(number, beside) or follows(number, beside, far=False):
        return True
    if before and _CONVERTS.search(call.said) and _converts(number, before[-1]):
        return True
    estimate = re.search(rf"(?:{_HEDGE.pattern}) ?\W?{re.escape(value.text)}", call.said, re.I)
    if estimate and not case.wrong and call.detail.sent == call.detail.offered:
        return not any(case.actions[e.step].failed for e in call.recent() if e.step in case.actions)
    pool = case.pool(call)
    if any(one_step(number, [rule, other]) for rule in rules[:OPERANDS] for other in (*beside, *pool[:4])):
        return True
    others = (round(rest, 6) for one in pool for rest in (number - one, number + one))
    shares = (round(number / count, 6) for count in range(2, 10))
    return crowded and any(map(call.knows, (*others, *shares)))


def _converts(number: float, source: float) -> bool:
    forms = [(source - 32) / 1.8, source * 1.8 + 32, *(source * f**way for f in FACTORS for way in (1, -1))]
    return any(abs(form - number) <= max(0.5, number / 100) for form in forms)


def _accounted_for(case: Case, call: Call, value: Value, number: float, lenient: bool) -> bool:
    wrong = case.wrong
    strict = wrong or (call.detail.sent != call.detail.offered and not case.run.correct)
    is_answer = wrong and case.has_tools(call) and gist(call.answer) == {number}
    if not is_answer and (
        number in CONSTANTS or (number in USUAL and (not strict or _UNITS.search(call.task)))
    ):
        return True
    if _CONVERTS.search(call.task) and any(abs(number / factor - 1) < 0.007 for factor in FACTORS):
        return True
    earlier = takewhile(lambda one: number not in one.operands, call.sums)
    pool = [*(one.stated for one in earlier), *case.pool(call)]
    if number - 1 in pool and call.actions and not any(action.computed for action in call.actions):
        return True  # The next page or record.
    hedged = bool(_HEDGE.search(call.said))
    if any(restates(number, source, hedged or not strict) for source in pool[:100]):
        return True
    pieces = [float(piece) for piece in re.findall(r"\d+", value.text)]
    if len(pieces) > 1 and "." not in value.text and all(map(call.knows, pieces)):
        return True
    lists = (entry.message.content[:20_000] for entry in call.recent() if entry.part == "result")
    counts = (text.count(mark) for text in lists for mark in ("\n", ", "))
    if not wrong and any(count and -1 <= count - number <= 3 for count in counts):
        return True
    return follows(number, pool[:OPERANDS], far=lenient and not strict, roughly=hedged)


def _near_miss(case: Case, call: Call, value: Value) -> Term | None:
    """What the call was shown that is one slip of the pen away, or two in a long identifier."""

    def spelt(term: Term) -> str:
        return term if isinstance(term, str) else f"{term:.12g}"

    written = spelt(value.term)
    if len(written) < (3 if value.form == "number" else 5):
        return None
    slips = 2 if value.form in ("code", "place") and len(written) > 12 else 1
    own = {other.term for other in call.values}
    for entry in islice(call.recent(), 20):
        shown_to_it = () if entry.message.role == "assistant" else case.terms(entry.message.content[:5000])
        near = [
            term
            for term in shown_to_it
            if isinstance(term, str) == isinstance(value.term, str)
            and term not in own
            and len(spelt(term)) >= 3
            and OSA.distance(written, spelt(term), score_cutoff=slips) <= slips
        ]
        if near:
            return min(near, key=spelt)
    return None


def wrong_sums(case: Case, route: Route) -> list[Finding]:
    found: dict[tuple[float, bool], Finding] = {}
    for call in case.work:
        for one in call.sums:
            if not one.holds and not (case.run.correct and not route.missed(one.stated)):
                message = (
                    f"The model wrote {quoted(one.text)}, but that comes to {shown(round(one.actual, 6))}."
                )
                evidence = case.evidence((call.number, one.text))
                finding = Finding(
                    "arithmetic", call.number, message, "resample", evidence, route.missed(one.stated)
                )
                found.setdefault((one.stated, call.number in route.aside), finding)
    return list(found.values())
