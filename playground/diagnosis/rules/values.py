"""Values with no source: made up, miscopied, taken from a worked example, or worked out wrongly."""

import json
import re
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice, takewhile

from rapidfuzz.distance import OSA

from playground.diagnosis.case import (
    FREE_PARAMETER_WORDS,
    RUN_VERBS,
    Action,
    Call,
    Case,
    message_text,
)
from playground.diagnosis.route import Route
from playground.diagnosis.terms import (
    ADMITS_FAILURE,
    MAX_SCAN_CHARACTERS,
    Term,
    Value,
    adds_up,
    find_operation,
    format_term,
    is_derivable,
    is_prose,
    is_restatement,
    key_terms,
    keywords,
    names_in,
    quoted,
    spelling,
    values_in,
)
from playground.runtime.tool_effects import words_of
from storage.findings import Finding

_ATTACHMENT = re.compile(r"\[(?:image|audio|video|file)\]")
"""The placeholder that importers put in the place of an attachment."""
_FIELD = re.compile(r"""["'](\w{1,40})["']: ?(\d{1,15}(?:\.\d{1,9})?)\b""")

MAX_FINDINGS, MAX_CANDIDATES = 12, 500
MAX_OPERANDS = 14
"""How many numbers a value may be derived from. With many more, almost any number could be."""
MAX_SHORT_ANSWER_WORDS = 12
CONSTANTS = {0, 1, 2, 3, 4, 100, 1000, 1024, 1e6, 0.5, 0.25, 0.01, 3.14, 3.14159}
COMMON_NUMBERS = {*range(13), 24, 30, 52, 60, 180, 360, 365, 366, 1440, 3600, 86400}
"""These need no source either, until the run is wrong or memory has trimmed the prompt."""
UNIT_FACTORS: tuple[float, ...] = (
    32,
    1.8,
    273.15,
    2.54,
    30.48,
    0.3048,
    3.28084,
    1.609344,
    0.621371,
    5280,
    1.852,
)
_CONVERTS = re.compile(
    r"fahrenheit|celsius|kelvin|°|\b(?:mile|inch|f[eo]+t|pound|lb|ounce|oz|gallon|knot|mph|newton)(?:e?s)?\b",
    re.I,
)
_UNITS = re.compile(r"second|minute|hour|day|week|month|year|degree|inch|feet", re.I)
_OWN_CHOICE = re.compile(r"query|q|code|sql|limit|page|part|offset|count|k|n|top_k|max_\w+|timeout|pattern")
_CODE = re.compile(r"^\s*(?:def|assert|import|class) ", re.M)
_HEDGE = re.compile(r"\b(?:about|around|roughly|nearly|almost|approx\w*|over|some)\b|[~≈]", re.I)


class _ImportedSources:
    """The places, beyond its recorded prompts, where a value in an imported run may have come from."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self._squashed = cache(lambda text: re.sub(r"[\W_]+", "", text[:MAX_SCAN_CHARACTERS]).lower())
        self._totals = cache(_field_totals)
        self._has_attachment = cache(lambda text: bool(_ATTACHMENT.search(text)))

    def hold(self, call: Call, value: Value) -> bool:
        if not self.case.run.external:
            return False
        offered = self._in_tools.get(call.detail.toolset or "", frozenset())
        return (
            value.term in offered
            or self._unread.get(value.term, call.number) < call.number
            or self._saw_unrecorded(call)
            or any(value.term in self._totals(entry.message.content) for entry in call.recent())
            or (value.form in ("code", "place") and self._respelt(call, value))
        )

    @cached_property
    def _in_tools(self) -> dict[str, frozenset[Term]]:
        """The terms in each toolset's descriptions, choices and defaults."""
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
            read.update(entry.step for entry in chat.history if entry.position <= end)
        unread = (action for number, action in reversed(self.case.actions.items()) if number not in read)
        return {term: action.step.number for action in unread for term in self.case.terms(action.result)}

    @cached_property
    def _first_unseen(self) -> float:
        """The number of the first tool call of which the trace has no result."""
        steps = (s for s in self.case.trace.steps if s.kind == "tool" and s.number not in self.case.actions)
        return min((step.number for step in steps), default=float("inf"))

    def _saw_unrecorded(self, call: Call) -> bool:
        """Whether the call may have been shown something that the trace has no text of."""
        media = (
            entry.message.image or self._has_attachment(entry.message.content) for entry in call.recent()
        )
        return self._first_unseen < call.number or any(media)

    def _respelt(self, call: Call, value: Value) -> bool:
        """Whether an identifier was in the prompt in another case, with other separators, or within a path.

        A file counts if its name was there, though the model gave its full path.
        """
        name = value.text if "://" in value.text else value.text.rpartition("/")[2]
        letters = self._squashed(name)
        pattern = r"(?<![^\W_])" + r"[\W_]?".join(map(re.escape, letters)) + r"(?![^\W_])"
        texts = (message_text(entry.message) for entry in (*call.chat.history[:1], *call.recent()))
        return any(letters in self._squashed(text) and re.search(pattern, text, re.I) for text in texts)


def _field_totals(text: str) -> set[float]:
    """Returns the total of each numeric field that the records of a result share."""
    totals: dict[str, float] = {}
    for name, number in _FIELD.findall(text[:MAX_SCAN_CHARACTERS]):
        totals[name] = totals.get(name, 0) + float(number)
    return {round(total, 6) for total in totals.values()}


UNIT_FACTORS += (453.59237, 0.45359237, 2.204623, 28.349523, 3.785412, 4.54609, 9.80665)
"""Conversion factors. They need no source, to three figures, if the task names such a unit."""


def unsupported_values(case: Case, route: Route) -> list[Finding]:
    """Finds values that have no source. Each is reported once, where it first appears."""
    found: dict[tuple[Term, bool], Finding] = {}
    sources = _ImportedSources(case)
    for call, value, needs_source in islice(_candidates(case, route), MAX_CANDIDATES):
        key = (value.term, call.number in route.off_route)
        if key in found or sources.hold(call, value):
            continue
        if finding := _check_value(case, route, call, value, needs_source):
            found[key] = finding
            if len(found) == MAX_FINDINGS:
                break
    return list(found.values())


def _candidates(case: Case, route: Route) -> Iterator[tuple[Call, Value, bool]]:
    """Yields values that are new to a call's history and were put to use, and whether each needs a source."""
    relied_on: set[Term] = set()
    mentioned: set[Term] = set()
    for call in case.agent_calls:
        relied_on.update(value.term for value in values_in(call.answer))
        relied_on.update(operand for one in call.calculations for operand in one.operands)
        for action in call.actions:
            mentioned.update(value.term for value in action.values)
            relied_on.update(value.term for value in _inputs(action))
    first_result = min(case.callers, default=float("inf"))
    for call in sorted(case.agent_calls, key=lambda call: call.number in route.off_route):
        if _CODE.search(call.answer):
            continue
        grounded = case.has_tools(call) or call.number > first_result or call.role == "planner"
        worked_out = {one.stated for one in call.calculations}
        for value in [*call.values, *_names(case, call)]:
            if value.term in worked_out or call.knows(value.term):
                continue
            if case.run.external and value.form != "name" and not _put_to_use(call, value):
                continue
            if value.term in relied_on or value.form == "name":
                yield call, value, grounded
            elif value.term in mentioned:
                yield call, value, False


def _put_to_use(call: Call, value: Value) -> bool:
    """Whether this very call used the value.

    Imported agents write many notes and queries that claim nothing.
    """
    operands = (operand for one in call.calculations for operand in one.operands)
    passed = (one.term for action in call.actions for one in _inputs(action))
    return bool(call.answer) or value.term in (*operands, *passed)


def _inputs(action: Action) -> Iterator[Value]:
    """Yields a call's values, except those that a model may choose: queries, code, paging and real files."""
    for name, text in action.parsed_arguments.items():
        composed = (
            action.name_has(RUN_VERBS) or FREE_PARAMETER_WORDS.intersection(words_of(name)) or is_prose(text)
        )
        free = _OWN_CHOICE.fullmatch(name) or (action.external and composed)
        for value in () if free else values_in(text[:2000]):
            if value.form != "place" or action.failed:
                yield value


def _names(case: Case, call: Call) -> list[Value]:
    """Returns the names in a short answer, a plan or a look-up.

    Prose is full of capitals that claim nothing.
    """
    if case.is_dialogue or case.judged_by_actions:
        return []
    wrong = case.wrong
    if call.actions or call.role == "planner":
        asked = " ; ".join(action.excerpt[:200] for action in call.actions if not action.computed)
        names = [
            name for name in names_in(asked if call.actions else call.reply) if not call.knows(name.term)
        ]
        strangers = (n for n in names if " " in n.text and not any(map(call.knows, keywords(n.text))))
        return [name for name in strangers if wrong or _in_examples(call, name.term)]
    if (
        not case.has_tools(call)
        or len(call.answer.split()) > MAX_SHORT_ANSWER_WORDS
        or ADMITS_FAILURE.search(call.answer)
    ):
        return []
    names = [n for n in names_in(call.answer) if " " in n.text or not call.answer.startswith(f"{n.text} ")]
    if not wrong:
        return [name for name in names if " " in name.text or _in_examples(call, name.term)]
    words = keywords(call.answer)
    alone = len(words) == 1 and not values_in(call.answer) and not case.run.external
    return names or [Value(spelling(word, call.answer), word, "name") for word in words if alone]


def _in_examples(call: Call, term: Term) -> bool:
    return any(term in call.chat.terms(entry) for entry in call.chat.examples)


def _check_value(case: Case, route: Route, call: Call, value: Value, needs_source: bool) -> Finding | None:
    term = value.term
    failed = next((action for action in call.actions if action.failed and value in action.values), None)
    recovered = (
        case.succeeded_later(call, failed.step.name)
        if failed
        else value.form != "name" and route.missed(term)
    )
    if (case.run.correct and not recovered) or term in case.terms(case.expected):
        return None
    if case.run.external and failed and recovered and case.run.correct is None:
        return None  # Trying, being refused and trying again is how other programs' agents find their way.
    # Among many numbers, a short one is a slip away from some other by chance.
    crowded = (
        case.run.external and isinstance(term, float) and len(case.available_numbers(call)) > MAX_OPERANDS
    )
    original = None if crowded and len(value.text) < 5 else _near_miss(case, call, value)
    if (
        isinstance(term, float)
        and case.run.external
        and _is_mental_arithmetic(case, call, value, term, crowded)
    ):
        return None
    if isinstance(term, float) and _accounted_for(case, call, value, term, lenient=not original):
        return None
    excerpts = [(call.number, value.text)]
    if operation := _mental_calculation(case, call, term):
        kind, message = (
            "arithmetic",
            f"The model worked out {value.text} in its head, but {operation} is {case.expected}.",
        )
    elif original and (needs_source or value.form != "place"):
        source = case.source(original, call.number)
        text = spelling(original, source.result if source else call.task) or format_term(original)
        where = f"the result of step {source.step.number}" if source else "its prompt"
        excerpts += [(source.step.number, text)] if source else []
        kind, message = "miscopy", f"The model wrote {value.text} where {where} has {text}."
    elif needs_source:
        kind, message = "unsupported", _unsupported_message(case, call, value)
    else:
        return None
    passed = (
        (a.step.name, name)
        for a in call.actions
        for name, text in a.parsed_arguments.items()
        if value.text in text
    )
    tool, argument = next(passed, ("", ""))
    evidence = case.evidence(*excerpts)
    return Finding(kind, call.number, message, "resample", evidence, recovered, tool=tool, argument=argument)


def _unsupported_message(case: Case, call: Call, value: Value) -> str:
    what = quoted(value.text) if value.form == "name" else value.text
    if _in_examples(call, value.term) and value.term not in COMMON_NUMBERS:
        return f"The model used {what}, which stands only in the worked examples."
    idle = call.answer and case.has_tools(call) and not any(one.actions for one in call.chat.calls)
    return f"The model used {what}, which nothing in its context supports." + " It used no tool." * bool(idle)


def _mental_calculation(case: Case, call: Call, term: Term) -> str:
    """Returns the operation that an answer seems to stand for, if that operation gives the expected
    number.
    """
    wanted = [
        number for number in key_terms(case.expected) if isinstance(number, float) and not call.sees(number)
    ]
    if len(wanted) != 1 or not isinstance(term, float) or term not in key_terms(call.answer):
        return ""
    operation = wanted[0] / 2 < term < wanted[0] * 2 and find_operation(
        wanted[0], case.available_numbers(call)[:MAX_OPERANDS]
    )
    return operation[0] if operation else ""


def _is_mental_arithmetic(case: Case, call: Call, value: Value, number: float, crowded: bool) -> bool:
    """Whether an able model could have worked the number out in its head, from more than the newest
    figures.
    """
    own = [other.term for other in call.values if isinstance(other.term, float)]
    before = own[: own.index(number)] if number in own else []
    beside = [*reversed(before), *filter(call.knows, own[len(before) + 1 :])][:MAX_OPERANDS]
    rules = case.numbers(call.chat.history[0].message.content) if call.chat.has_system else []
    if adds_up(number, beside) or is_derivable(number, beside, far=False):
        return True
    if before and _CONVERTS.search(call.own_text) and _converts(number, before[-1]):
        return True
    estimate = re.search(rf"(?:{_HEDGE.pattern}) ?\W?{re.escape(value.text)}", call.own_text, re.I)
    if estimate and not case.wrong and call.detail.sent == call.detail.offered:
        return not any(case.actions[e.step].failed for e in call.recent() if e.step in case.actions)
    pool = case.available_numbers(call)
    if any(
        find_operation(number, [rule, other])
        for rule in rules[:MAX_OPERANDS]
        for other in (*beside, *pool[:4])
    ):
        return True
    others = (round(rest, 6) for one in pool for rest in (number - one, number + one))
    shares = (round(number / count, 6) for count in range(2, 10))
    return crowded and any(map(call.knows, (*others, *shares)))


def _converts(number: float, source: float) -> bool:
    forms = [
        (source - 32) / 1.8,
        source * 1.8 + 32,
        *(source * f**operation for f in UNIT_FACTORS for operation in (1, -1)),
    ]
    return any(abs(form - number) <= max(0.5, number / 100) for form in forms)


def _accounted_for(case: Case, call: Call, value: Value, number: float, lenient: bool) -> bool:
    wrong = case.wrong
    strict = wrong or (call.detail.sent != call.detail.offered and not case.run.correct)
    is_answer = wrong and case.has_tools(call) and key_terms(call.answer) == {number}
    if not is_answer and (
        number in CONSTANTS or (number in COMMON_NUMBERS and (not strict or _UNITS.search(call.task)))
    ):
        return True
    if _CONVERTS.search(call.task) and any(abs(number / factor - 1) < 0.007 for factor in UNIT_FACTORS):
        return True
    earlier = takewhile(lambda one: number not in one.operands, call.calculations)
    pool = [*(one.stated for one in earlier), *case.available_numbers(call)]
    if number - 1 in pool and call.actions and not any(action.computed for action in call.actions):
        return True  # The next page or record.
    hedged = bool(_HEDGE.search(call.own_text))
    if any(is_restatement(number, source, hedged or not strict) for source in pool[:100]):
        return True
    pieces = [float(piece) for piece in re.findall(r"\d+", value.text)]
    if len(pieces) > 1 and "." not in value.text and all(map(call.knows, pieces)):
        return True
    lists = (entry.message.content[:20_000] for entry in call.recent() if entry.part == "result")
    counts = (text.count(mark) for text in lists for mark in ("\n", ", "))
    if not wrong and any(count and -1 <= count - number <= 3 for count in counts):
        return True
    return is_derivable(number, pool[:MAX_OPERANDS], far=lenient and not strict, roughly=hedged)


def _near_miss(case: Case, call: Call, value: Value) -> Term | None:
    """Returns a term in the prompt that is one typo away from the value, or two for a long identifier."""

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


def wrong_calculations(case: Case, route: Route) -> list[Finding]:
    found: dict[tuple[float, bool], Finding] = {}
    for call in case.agent_calls:
        for one in call.calculations:
            if not one.is_correct and not (case.run.correct and not route.missed(one.stated)):
                actual = format_term(round(one.actual, 6))
                message = f"The model wrote {quoted(one.text)}, but that comes to {actual}."
                evidence = case.evidence((call.number, one.text))
                finding = Finding(
                    "arithmetic", call.number, message, "resample", evidence, route.missed(one.stated)
                )
                found.setdefault((one.stated, call.number in route.off_route), finding)
    return list(found.values())
