"""Follows a value through a run: where it appeared, which calls saw it, where it left, and its uses."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Literal

from playground.analysis import contents
from playground.analysis.diff.text import STAND_INS, Span
from playground.formatting import one_line, plural
from playground.parsing import numbers
from storage.records import Entry, ModelDetail, Ranges, Step, Trace

MAX_MATCHES_PER_TEXT = 50
_MAX_NUMBER_REACH = 40
"""No number is looked for further than this from its digits."""
_SEPARATOR = "[.,'’_ \u00a0\u202f]?"
_BEFORE = re.compile(r"(?:[\d.,'’_$€£−–-]|(?<=\d{3})[ \u00a0\u202f](?=\d))*")
"""Matches, backwards, the part of a number that can come before its first significant digit."""

Kind = Literal["appeared", "used", "seen", "left", "missing", "back", "answer"]
_FATES = {"summary": "lost in a summary", "cut": "cut", "mask": "masked", "edit": "edited out"}
_PARTS = {
    "system": "the system prompt",
    "example": "the worked examples",
    "task": "the task",
    "summary": "a summary",
    "memory": "what memory recalled",
}
_USES = ("call", "query", "reply", "reasoning", "plan", "reason")
_TITLES = {"call": "arguments", "found": "findings"}


class ValueFinder:
    """Finds a value in texts: a number in any spelling, or words in any case and spacing."""

    def __init__(self, value: str) -> None:
        self.value = " ".join(value.split())
        self.number = _parse_number(self.value)
        self.spellings: dict[str, None] = {}
        """Every way in which it has been found written."""
        self._cache: dict[str, list[Span]] = {}
        if self.number is None:
            start, end = r"(?<!\d)" * self.value[0].isdigit(), r"(?!\d)" * self.value[-1].isdigit()
            self._pattern = re.compile(start + r"\s+".join(map(re.escape, self.value.split())) + end, re.I)
        else:
            self._pattern = _digits_pattern(self.number)

    def find(self, text: str) -> list[Span]:
        if text not in self._cache:
            found = (
                (m.span() for m in self._pattern.finditer(text))
                if self.number is None
                else self._numbers(text)
            )
            self._cache[text] = sorted(set(islice(found, MAX_MATCHES_PER_TEXT)))
            self.spellings |= dict.fromkeys(text[start:end] for start, end in self._cache[text])
        return self._cache[text]

    def _numbers(self, text: str) -> Iterator[Span]:
        read = 0
        for likely in self._pattern.finditer(text):
            if (place := likely.start()) < read:
                continue
            behind = _BEFORE.match(
                text[max(place - _MAX_NUMBER_REACH, read) : place + 3][::-1], len(text[place : place + 3])
            )
            start = place - len(behind[0] if behind else "")
            for match in numbers.NUMBER.finditer(text, start, likely.end() + _MAX_NUMBER_REACH):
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
                if _parse_number(cell[0]) == self.number:
                    yield match.start() + cell.start(), match.start() + cell.end()


def _parse_number(value: str) -> Decimal | None:
    """Parses a selected value as a number, ignoring a currency sign or full stop that was selected
    with it.
    """
    bare = value.lstrip("$€£").rstrip("%.,;:")
    if bare.lower() in numbers.SPELLED:
        return Decimal(numbers.SPELLED[bare.lower()])
    return numbers.value(match) if (match := numbers.NUMBER.fullmatch(bare)) else None


def _digits_pattern(number: Decimal) -> re.Pattern[str]:
    """Builds a pattern that finds the number's digits.

    Parsing every number of a large table takes seconds.
    """
    plain = f"{abs(number):f}".partition(".")[0] if number == number.to_integral() else ""
    digits = "".join(map(str, number.as_tuple().digits)).strip("0") or "0"
    nothing_before = "".join(f"(?<![1-9]{'0' * count}{digits[0]})" for count in range(4))
    zeros = f"(?:{_SEPARATOR}0){{{len(plain) - len(digits)}}}" if plain else "0*"
    scaled = r"0*(?=[.,0]*(?:e[-+]?\d|\s*(?:thousand|[mb]illion|trillion|bn)|[kmb]n?\b| ?[×x*·] ?10))"
    rest = _SEPARATOR.join(["", *digits[1:]])
    return re.compile(rf"{digits[0]}{nothing_before}{rest}(?:{zeros}(?!\d)|(?i:{scaled}))")


@dataclass(frozen=True)
class Event:
    step: int
    kind: Kind
    where: str
    """The place that holds the value or, once it has left, what became of it."""
    text: str
    position: int | None = None
    """The position of the message with that text in the step's conversation."""


def follow_value(trace: Trace, finder: ValueFinder) -> list[Event]:
    """Returns what happened to a value, in the order of the steps. The trace must not be clipped."""
    contexts = _PromptTracker(trace, finder)
    events: list[Event] = []
    for step in trace.steps:
        if isinstance(step.detail, ModelDetail):
            events += contexts.at(step.number, step.detail)
        events += _step_events(step, finder)
    if trace.steps and trace.run.answer and finder.find(trace.run.answer):
        events.append(Event(trace.steps[-1].number, "answer", "the answer", trace.run.answer))
    return events


def describe_flow(trace: Trace, finder: ValueFinder, events: list[Event]) -> str:
    """Sums up a value's events in one sentence."""
    name = f"“{one_line(finder.value, 40)}”"
    if not events:
        return f"{name} is nowhere in this run{' so far' * trace.run.live}."
    first = events[0]
    origin = f"in {first.where}"
    if first.kind in ("appeared", "used"):
        origin += f" of step {first.step}"
    elif first.kind == "left":
        origin = "in a prompt"
    calls = sum(step.kind == "model" for step in trace.steps)
    saw = sum(event.kind in ("seen", "back") for event in events)
    share = f"{saw:,}" if saw else "none"
    parts = [f"first appeared {origin}", f"was seen by {share} of {plural(calls, 'model call')}"]
    turns = {}
    if left := next((event for event in events if event.kind == "left"), None):
        turns[f"was {left.where} at step {left.step}"] = left.step
    if back := next((event for event in events if event.kind == "back"), None):
        turns[f"came back at step {back.step}"] = back.step
    if uses := list(dict.fromkeys(e.step for e in events if e.kind == "used" and e.step != first.step)):
        turns[f"was used at step {uses[0]}" + f" and {len(uses) - 1:,} more" * (len(uses) > 1)] = uses[0]
    parts += sorted(turns, key=turns.__getitem__)
    if trace.run.answer is not None:
        parts.append("is in the answer" if events[-1].kind == "answer" else "is not in the answer")
    return f"{name} {', '.join(parts[:-1])}, and {parts[-1]}."


def _step_events(step: Step, finder: ValueFinder) -> Iterator[Event]:
    if step.kind == "span":
        return  # A span only repeats the steps in it, and would report them too early.
    for title, text in (contents.step_inputs(step) | contents.step_outputs(step)).items():
        if title != "status" and finder.find(text):
            kind: Kind = "used" if title in _USES else "appeared"
            yield Event(step.number, kind, f"the {_TITLES.get(title, title)}", text)


class _PromptTracker:
    """Tracks, call by call, whether each conversation's prompts hold the value."""

    def __init__(self, trace: Trace, finder: ValueFinder) -> None:
        self._entries = {(entry.conversation, entry.position): entry for entry in trace.entries}
        self._holders: dict[str, list[int]] = defaultdict(list)
        for entry in sorted(trace.entries, key=lambda entry: entry.position):
            if finder.find(contents.message_text(entry.message)):
                self._holders[entry.conversation].append(entry.position)
        texts = {name: contents.tools_text(tools) for name, tools in trace.toolsets.items()}
        self._tools = {name: text for name, text in texts.items() if finder.find(text)}
        self._last_seen: dict[str, Entry] = {}
        self._gone: set[str] = set()

    def at(self, number: int, call: ModelDetail) -> Iterator[Event]:
        name = call.conversation
        if held := self._newest(name, call.sent):
            yield _event(number, "back" if name in self._gone else "seen", self._place(held), held)
            self._gone.discard(name)
            self._last_seen[name] = held
        elif call.toolset in self._tools:
            yield Event(number, "seen", "the tools' descriptions", self._tools[call.toolset])
        elif lost := self._newest(name, call.offered) or self._last_seen.get(name):
            yield _event(number, "missing" if name in self._gone else "left", self._fate(call, lost), lost)
            self._gone.add(name)

    def _newest(self, name: str, ranges: Ranges) -> Entry | None:
        holders = self._holders[name]
        for first, last in reversed(ranges):
            if (i := bisect_right(holders, last)) and holders[i - 1] >= first:
                return self._entries[name, holders[i - 1]]
        return None

    def _place(self, entry: Entry) -> str:
        whole = self._entries[entry.conversation, entry.span[0][0]] if entry.span else entry
        what = {"tool": "result", "assistant": "reply"}.get(entry.message.role, "message")
        place = _PARTS.get(entry.part) or (f"the {what} of step {whole.step}" if whole.step else f"a {what}")
        return place + (f" ({STAND_INS[entry.stand_in]})" if entry.stand_in in STAND_INS else "")

    def _fate(self, call: ModelDetail, lost: Entry) -> str:
        for stand_in in (self._entries[call.conversation, first] for first, _ in call.sent if first < 0):
            if any(a <= last and first <= b for a, b in stand_in.replaces for first, last in lost.span):
                return _FATES.get(stand_in.stand_in or "", "replaced")
        return "dropped"


def _event(number: int, kind: Kind, where: str, entry: Entry) -> Event:
    return Event(number, kind, where, contents.message_text(entry.message), entry.position)
