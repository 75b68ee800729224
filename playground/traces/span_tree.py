"""Puts an imported run's spans in order, and drops the calls that two instrumentations both recorded."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from playground.errors import UsageError
from playground.models.usage import merge_usage
from playground.parsing.loose_json import parsed
from playground.traces.records import Span, parse_signal
from storage.records import Message, Sampling, Usage, changed

MIN_OVERLAP = 0.8
"""The share of the shorter span that must lie inside the longer. Callbacks do not always nest."""
MAX_CANDIDATES = 200
_DIGITS = re.compile(r"\d+")

MAX_DEPTH = 100
MAX_SPANS = 100_000


def _duplicate_calls(
    spans: list[Span], ancestors: Callable[[Span], Iterable[Span]]
) -> Iterator[tuple[str, str]]:
    """Yields the id of a call and that of a later span which repeats it. `spans` are in order of start.

    A call has at most one span from each instrumentation, so samples of one prompt stay apart.
    """
    for kind in ("model", "tool"):
        calls = [span for span in spans if span.kind == kind and span.started and span.ended]
        if len({_instrumentation(span) for span in calls}) < 2:
            continue
        open_calls: list[tuple[Span, set[tuple[str, str]]]] = []
        for span in calls:
            instrumentation, start, end = _instrumentation(span), span.started or 0, span.ended or 0
            open_calls = [pair for pair in open_calls[-MAX_CANDIDATES:] if (pair[0].ended or 0) > start]
            fitting = [
                (call, instrumentations)
                for call, instrumentations in open_calls
                if instrumentation not in instrumentations
                and _overlap(call, span)
                and (_same_reply(call, span) if kind == "model" else _same_result(call, span))
                and (call.scope != span.scope or _related(call, span, ancestors))
            ]
            if not fitting:
                open_calls.append((span, {instrumentation}))
                continue
            call, instrumentations = min(fitting, key=lambda pair: abs((pair[0].ended or 0) - end))
            instrumentations.add(instrumentation)
            yield call.id, span.id


def _instrumentation(span: Span) -> tuple[str, str]:
    """Identifies what recorded a span: its scope and, since scopes can be equal, its name for a
    model call.
    """
    return span.scope, _DIGITS.sub("", span.name) if span.kind == "model" else ""


def _overlap(first: Span, second: Span) -> bool:
    lengths = [(span.ended or 0) - (span.started or 0) for span in (first, second)]
    shared = min(first.ended or 0, second.ended or 0) - max(first.started or 0, second.started or 0)
    return shared > 0 and shared >= MIN_OVERLAP * min(lengths)


def _related(first: Span, second: Span, ancestors: Callable[[Span], Iterable[Span]]) -> bool:
    """Whether one span's parent holds the other span. That is false for calls in parallel branches."""
    return any(
        one.parent in (None, other.parent) or any(up.id == one.parent for up in ancestors(other))
        for one, other in ((first, second), (second, first))
    )


def _same_reply(first: Span, second: Span) -> bool:
    """Whether two model spans are one call: they share an outcome, and nothing that both recorded differs."""
    models = [span.model.rpartition("/")[2].lower() for span in (first, second)]
    if models[0] not in models[1] and models[1] not in models[0]:
        return False
    if first.response_id and second.response_id and first.response_id != second.response_id:
        return False
    if first.prompt and second.prompt and _comparable(first.prompt[-1]) != _comparable(second.prompt[-1]):
        return False
    agree = []
    if first.reply and second.reply:
        agree.append(_comparable(first.reply) == _comparable(second.reply))
    if (one := first.usage) and (other := second.usage):
        # One of them may have left out the cache or the thinking, which only the replies can then settle.
        same = one.input_tokens == other.input_tokens, one.output_tokens == other.output_tokens
        agree.append(any(same) if agree else all(same))
    if first.error or second.error:
        agree.append(bool(first.error and second.error))
    return bool(agree) and all(agree)


def _same_result(first: Span, second: Span) -> bool:
    if first.name != second.name:
        return False
    return (
        first.call_id == second.call_id if first.call_id and second.call_id else first.output == second.output
    )


def _comparable(message: Message) -> tuple[str, list[str]]:
    return "".join(message.content.split()), [call.name for call in message.calls]


def check_span_count(spans: int) -> None:
    if spans > MAX_SPANS:
        raise UsageError(f"A run has {spans:,} spans; the limit is {MAX_SPANS:,}.")


def check_nesting(spans: Sequence[Span]) -> None:
    """Raises `UsageError` if the spans, whose ids all differ, are nested too deeply or in a circle."""
    ids = {span.id for span in spans}
    children: dict[str | None, list[str]] = defaultdict(list)
    for span in spans:
        children[span.parent if span.parent in ids else None].append(span.id)
    level = children[None]
    for _ in range(MAX_DEPTH):
        ids.difference_update(level)
        if not (level := [child for id in level for child in children.get(id, ())]):
            break
    else:
        raise UsageError(f"Its spans are nested more than {MAX_DEPTH} deep, which is the limit.")
    if ids:
        lost = next(span.id for span in spans if span.id in ids)
        raise UsageError(f"The parents of span {lost} run in a circle.")


class SpanTree:
    """A run's spans, ordered and cleared of duplicates. A span whose parent is missing is at the top."""

    def __init__(self, spans: Sequence[Span]) -> None:
        check_span_count(len(spans))
        self.by_id: dict[str, Span] = {}
        for span in spans:
            signal = parse_signal(span.error)
            self.by_id.setdefault(span.id, changed(span, error=None, signal=signal) if signal else span)
        self._order()
        self._fold_wrappers()
        self._fold_relays()
        for call, repeat in list(_duplicate_calls(self.spans, self.ancestors)):
            self.by_id[call] = _merge_spans(self.by_id[call], self.by_id[repeat])
            self.by_id[repeat] = changed(self.by_id[repeat], kind="other")

    @property
    def spans(self) -> list[Span]:
        """The spans in order of start. One with no time stays behind the span before it in the source."""
        return list(self.by_id.values())

    def ancestors(self, span: Span) -> Iterator[Span]:
        """Yields the span's parent, and so on up."""
        while parent := self.by_id.get(span.parent or ""):
            yield (span := parent)

    def agent_of(self, span: Span) -> str:
        named = (one.agent or one.name * (one.kind == "agent") for one in (span, *self.ancestors(span)))
        return next(filter(None, named), "")

    def trunk(self) -> list[Span]:
        """The spans that hold all of the agent's work, outermost first."""
        holders = {span.parent for span in self.spans if span.kind in ("model", "tool")}
        if not any(span.kind == "model" for span in self.spans):
            # The agents that hold no other are then all that shows of the model's work.
            agents = [span for span in self.spans if span.kind == "agent"]
            outer = {up.id for span in agents for up in self.ancestors(span)}
            holders |= {span.id for span in agents if span.id not in outer}
        lines = [
            [ancestors.id for ancestors in reversed([span, *self.ancestors(span)])] if span else []
            for span in map(self.by_id.get, (holder or "" for holder in holders))
        ]
        if not lines:
            return [span for span in self.spans if span.parent not in self.by_id][:1]
        shared = [ids[0] for ids in zip(*lines, strict=False) if len(set(ids)) == 1]
        return [self.by_id[id] for id in shared]

    def _order(self) -> None:
        check_nesting(self.spans)
        times, clock = {}, 0.0
        for span in self.spans:
            times[span.id] = clock = span.started or clock
        ordered = sorted(self.spans, key=lambda span: times[span.id])
        # Many clocks tick in milliseconds, and a parent that starts with its child must still come first.
        self.by_id, unordered = {}, self.by_id
        for span in ordered:
            line = [span]
            while (parent := unordered.get(line[-1].parent or "")) and parent.id not in self.by_id:
                line.append(parent)
            self.by_id |= {one.id: one for one in reversed(line)}

    def _fold_wrappers(self) -> None:
        """Folds away model spans that have another below them, and gives that call what only they recorded.

        Some frameworks put a tool under the call that asked for it. The calls in that tool are separate.
        """
        below: dict[str, list[Span]] = defaultdict(list)
        for span in (span for span in self.spans if span.kind == "model"):
            around = takewhile(lambda up: up.kind != "tool", self.ancestors(span))
            if over := next((up for up in around if up.kind == "model"), None):
                below[over.id].append(span)
        for id in [id for id in self.by_id if id in below]:
            wrapper = self.by_id[id]
            # Tries that failed before the one that answered have no part in the wrapper's reply.
            calls = [span for span in below[id] if not span.error] or below[id]
            if len(calls) == 1:
                self.by_id[calls[0].id] = _merge_spans(self.by_id[calls[0].id], wrapper)
            self.by_id[id] = changed(wrapper, kind="other")

    def _fold_relays(self) -> None:
        """Folds away a tool span that only passes on the call above it, such as an MCP request."""
        tools = {span.id: span for span in self.spans if span.kind == "tool"}
        for span in tools.values():
            above = tools.get(span.parent or "")
            same = above and (above.name, above.scope) == (span.name, span.scope)
            if above and same and parsed(above.input) == parsed(span.input):
                self.by_id[span.id] = changed(span, kind="other")


def _share_a_count(one: Usage, other: Usage) -> bool:
    return one.input_tokens == other.input_tokens or one.output_tokens == other.output_tokens


def _merge_spans(call: Span, other: Span) -> Span:
    """Returns the call, filled in with what only another span of the same call recorded."""
    if not call.prompt and other.prompt:
        call = replace(call, prompt=other.prompt, gap=other.gap)
    names = ("reply", "tools", "model", "early_end", "call_id")
    merged = {name: getattr(call, name) or getattr(other, name) for name in names}
    own, theirs = call.usage, other.usage
    # A wrapper whose counts both differ holds the sum of several calls, of which some have not come.
    if own and theirs and not _share_a_count(own, theirs):
        theirs = None
    return replace(
        call,
        **merged,
        usage=merge_usage(own, theirs),
        sampling=other.sampling if call.sampling == Sampling() else call.sampling,
    )
