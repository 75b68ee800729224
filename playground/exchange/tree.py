"""A foreign run's spans put in order, with what lies around each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from playground.exchange.control_flow import signal_in
from playground.exchange.duplicates import duplicates
from playground.exchange.records import Span
from playground.exchange.usage import combined
from playground.runtime.errors import UsageError
from storage.records import Sampling, Usage, changed

MOST_DEPTH = 100
MOST_SPANS = 100_000


def check_count(spans: int) -> None:
    if spans > MOST_SPANS:
        raise UsageError(f"A run has {spans:,} spans; the limit is {MOST_SPANS:,}.")


class Tree:
    """A span whose parent is missing stands at the top, until the parent comes."""

    def __init__(self, spans: Sequence[Span]) -> None:
        check_count(len(spans))
        self.by_id: dict[str, Span] = {}
        for span in spans:
            signal = signal_in(span.error)
            self.by_id.setdefault(span.id, changed(span, error=None, signal=signal) if signal else span)
        self._order()
        self._fold_wrappers()
        for call, repeat in list(duplicates(self.spans, self.above)):
            self.by_id[call] = _completed(self.by_id[call], self.by_id[repeat])
            self.by_id[repeat] = changed(self.by_id[repeat], kind="other")

    @property
    def spans(self) -> list[Span]:
        """By their start. One with no time stays behind the span that its source put before it."""
        return list(self.by_id.values())

    def above(self, span: Span) -> Iterator[Span]:
        """Nearest first."""
        while parent := self.by_id.get(span.parent or ""):
            yield (span := parent)

    def agent_of(self, span: Span) -> str:
        named = (one.agent or one.name * (one.kind == "agent") for one in (span, *self.above(span)))
        return next(filter(None, named), "")

    def trunk(self) -> list[Span]:
        """The spans that hold all of the agent's work, outermost first."""
        holders = {span.parent for span in self.spans if span.kind in ("model", "tool")}
        if not any(span.kind == "model" for span in self.spans):
            # The agents that hold no other are then all that shows of the model's work.
            agents = [span for span in self.spans if span.kind == "agent"]
            outer = {up.id for span in agents for up in self.above(span)}
            holders |= {span.id for span in agents if span.id not in outer}
        lines = [
            [above.id for above in reversed([span, *self.above(span)])] if span else []
            for span in map(self.by_id.get, (holder or "" for holder in holders))
        ]
        if not lines:
            return [span for span in self.spans if span.parent not in self.by_id][:1]
        shared = [ids[0] for ids in zip(*lines, strict=False) if len(set(ids)) == 1]
        return [self.by_id[id] for id in shared]

    def _order(self) -> None:
        children: dict[str | None, list[Span]] = defaultdict(list)
        for span in self.spans:
            children[span.parent if span.parent in self.by_id else None].append(span)
        depths: dict[str, int] = {}
        level = children[None]
        for depth in range(MOST_DEPTH):
            depths |= {span.id: depth for span in level}
            if not (level := [child for span in level for child in children.get(span.id, ())]):
                break
        else:
            raise UsageError(f"Its spans are nested more than {MOST_DEPTH} deep, which is the limit.")
        if lost := [span for span in self.spans if span.id not in depths]:
            raise UsageError(f"The parents of span {lost[0].id} run in a circle.")
        times, clock = {}, 0.0
        for span in self.spans:
            times[span.id] = clock = span.started or clock
        ordered = sorted(self.spans, key=lambda span: times[span.id])
        # Many clocks tick in milliseconds, and a parent that starts with its child must still come first.
        self.by_id, known = {}, self.by_id
        for span in ordered:
            line = [span]
            while (parent := known.get(line[-1].parent or "")) and parent.id not in self.by_id:
                line.append(parent)
            self.by_id |= {one.id: one for one in reversed(line)}

    def _fold_wrappers(self) -> None:
        """A model call is a model span with none below it. What only its wrapper recorded is the call's.

        Some frameworks put a tool under the call that asked for it. The calls in that tool are others.
        """
        below: dict[str, list[Span]] = defaultdict(list)
        for span in (span for span in self.spans if span.kind == "model"):
            around = takewhile(lambda up: up.kind != "tool", self.above(span))
            if over := next((up for up in around if up.kind == "model"), None):
                below[over.id].append(span)
        for id in [id for id in self.by_id if id in below]:
            wrapper = self.by_id[id]
            # Tries that failed before the one that answered have no part in the wrapper's reply.
            calls = [span for span in below[id] if not span.error] or below[id]
            if len(calls) == 1:
                self.by_id[calls[0].id] = _completed(self.by_id[calls[0].id], wrapper)
            self.by_id[id] = changed(wrapper, kind="other")


def _share_a_count(one: Usage, other: Usage) -> bool:
    return one.input_tokens == other.input_tokens or one.output_tokens == other.output_tokens


def _completed(call: Span, other: Span) -> Span:
    """The call, with what only another span of it has recorded."""
    if not call.prompt and other.prompt:
        call = replace(call, prompt=other.prompt, gap=other.gap)
    names = ("reply", "tools", "model", "early_end", "call_id")
    lent = {name: getattr(call, name) or getattr(other, name) for name in names}
    own, theirs = call.usage, other.usage
    # A wrapper whose counts both differ holds the sum of several calls, of which some have not come.
    if own and theirs and not _share_a_count(own, theirs):
        theirs = None
    return replace(
        call,
        **lent,
        usage=combined(own, theirs),
        sampling=other.sampling if call.sampling == Sampling() else call.sampling,
    )
