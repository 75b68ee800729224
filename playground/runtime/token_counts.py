"""Estimates of a conversation's tokens, corrected by the prompt sizes that the server reports."""

from collections.abc import Sequence
from copy import copy
from itertools import accumulate, pairwise

from storage.records import Entry, ModelDetail, Step, changed

MAX_RATIO = 8
"""A report further from the estimate than this says nothing about how the server counts text."""
MAX_PREAMBLE, MAX_TOOL_PREAMBLE = 80, 600
"""The tokens that a server may add to a prompt unseen, without and with tools."""


class TokenCounts:
    """What a report adds to the messages measured so far is the size of those that were sent anew.

    A message that has not been sent yet is its estimate times the ratio seen for its tool or role. Only
    stored estimates and stored usage go in, so a replay or a fork works out the same sizes. A change to
    this arithmetic would stop stored runs from replaying.
    """

    def __init__(self, overhead: int, scale: float = 1.0) -> None:
        self.scale = scale
        """Measured tokens for each estimated one, over all kinds of text."""
        self.overhead = self._estimated_overhead = overhead
        self._estimates: dict[int, int] = {}
        self._measured: dict[int, int] = {}
        self._sums: dict[str, tuple[float, float]] = {}
        """Measured and estimated tokens by source, the latest weighing most. Under "" are those of all."""
        self._model: str | None = None
        self._reasoning = 0

    def copy(self) -> "TokenCounts":
        other = copy(self)
        other._estimates, other._measured, other._sums = (
            {**self._estimates},
            {**self._measured},
            {**self._sums},
        )
        return other

    def sized(self, entry: Entry) -> Entry:
        """The entry with the best count that is known. The first count seen at a position is its estimate."""
        estimate = self._estimates.setdefault(entry.position, entry.tokens)
        if (tokens := self._measured.get(entry.position)) is None:
            measured, estimated = self._sums.get(_source(entry), (self.scale, 1))
            tokens = round(estimate * measured / estimated)
        return entry if tokens == entry.tokens else changed(entry, tokens=tokens)

    def learn(self, view: Sequence[Entry], call: Step) -> list[Entry]:
        """Take in the usage of a call that sent this view. Returns the entries that it has measured."""
        usage, detail = call.usage, call.detail
        assert isinstance(detail, ModelDetail)
        if not usage or usage.estimated or any(flag.kind == "prompt-cut" for flag in call.flags):
            return []
        if first := detail.model != self._model:
            self._measured, self._sums, self.overhead = {}, {}, self._estimated_overhead
        fresh = [self.sized(entry) for entry in view if entry.position not in self._measured]
        estimated = sum(self._estimates[entry.position] for entry in fresh)
        expected = sum(entry.tokens for entry in fresh)
        added = usage.input_tokens - self.overhead - sum(self._measured.get(e.position, 0) for e in view)
        reasoning, self._reasoning = self._reasoning, usage.reasoning_tokens or 0
        # Two things are read that no message shows: the server's preamble, and reasoning sent back encrypted.
        thinker = next((entry for entry in fresh if entry.message.echo), None)
        unseen = (
            (MAX_TOOL_PREAMBLE if self.overhead else MAX_PREAMBLE) if first else reasoning * bool(thinker)
        )
        unseen = min(unseen, max(added - expected, 0))
        if first and added < expected:  # The tools may take less than their estimate, too.
            unseen = self.overhead * (added - expected) // (expected + self.overhead)
        added -= unseen
        if not expected or added * MAX_RATIO < estimated:
            return []
        self._model = detail.model
        ends = (added * end // expected for end in accumulate(entry.tokens for entry in fresh))
        for entry, (start, end) in zip(fresh, pairwise([0, *ends]), strict=True):
            self._measured[entry.position] = end - start
        if added <= estimated * MAX_RATIO:
            self._update_ratios(fresh)
        if first:
            self.overhead += unseen
        elif thinker:
            self._measured[thinker.position] += unseen
        return list(map(self.sized, fresh))

    def _update_ratios(self, fresh: list[Entry]) -> None:
        for source in {"", *map(_source, fresh)}:
            own = [entry.position for entry in fresh if source in ("", _source(entry))]
            measured, estimated = self._sums.get(source, (0, 0))
            measured = measured / 2 + sum(self._measured[position] for position in own)
            estimated = estimated / 2 + sum(self._estimates[position] for position in own)
            if measured and estimated:
                self._sums[source] = measured, estimated
                self.scale = self.scale if source else measured / estimated


def _source(entry: Entry) -> str:
    return f"{entry.message.role} {entry.message.tool}"
