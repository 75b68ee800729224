"""Packs the prompts of a run's model calls for a report, in time that grows only with the run's length.

Every prompt lists its whole history. So that is packed once, in blocks, and a prompt names a few of them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import pairwise

from playground.analysis.budget import TokenSums
from playground.models.catalog import message_text
from playground.ui.report.pool import ResponsePool, Shared, Spliced
from playground.ui.views.step import PromptView, message_view, prompt_view
from storage.records import Entry, ModelDetail, Ranges, Step, ToolSchema, Wire, changed

BLOCK = 8
"""A block holds this many messages, or this many smaller blocks."""


class PackedHistory:
    """The messages of one conversation, as one API was sent them."""

    def __init__(self, pool: ResponsePool, entries: list[Entry], wire: Wire | None) -> None:
        self._pool, self._wire, self._sums = pool, wire, TokenSums(entries)
        self._items: dict[tuple[int, int, bool], Shared] = {}
        history = self._sums.history
        self._with_step = [entry.position for entry in history if entry.step]
        self._examples = [entry.position for entry in history if entry.part == "example"]
        self.texts = pool.share({entry.position: message_text(wire, entry.message) for entry in entries})

    def prompt(self, step: Step, detail: ModelDetail, tools: tuple[ToolSchema, ...]) -> PromptView[Shared]:
        """Returns the view of a prompt. In making it, one entry stands for each stretch of like messages."""
        stand_ins = [self._sums.stand_ins[first] for first, _ in detail.sent if first < 0]
        replaced = [span for entry in stand_ins for span in entry.replaces]
        cuts = self._cuts([*detail.sent, *detail.offered, *detail.retrieved, *replaced])
        sizes = {start: end - start for start, end in pairwise(cuts)}
        entries = [self._stretch(start, size) for start, size in sizes.items()]

        def starts(ranges: Ranges) -> Ranges:
            within = (
                cuts[bisect_left(cuts, a) : bisect_right(cuts, b)] if a >= 0 else [a] for a, b in ranges
            )
            return tuple((start, start) for some in within for start in some)

        def item(entry: Entry, _: Wire | None, retrieved: bool) -> Shared:
            if (size := sizes.get(entry.position, 1)) == 1:
                return self._block(entry.position, 1, retrieved)
            return Spliced(self._pool.join(self._blocks(entry.position, size, retrieved)).index)

        ranges = {name: starts(getattr(detail, name)) for name in ("sent", "offered", "retrieved")}
        return prompt_view(step, changed(detail, **ranges), [*entries, *stand_ins], tools, item)

    def _cuts(self, ranges: Iterable[tuple[int, int]]) -> list[int]:
        """Returns where the stretches start, and where the last ends.

        A message stays alone if the view depends on it: to count it, to place the tools after it, or to
        name the first and the last step of those that were left out.
        """
        edges = {edge for a, b in ranges if a >= 0 for edge in (a, a + 1, b + 1)}
        edges |= {edge for position in self._examples for edge in (position, position + 1)}
        for start, end in pairwise(sorted(edges)):
            first, last = bisect_left(self._with_step, start), bisect_left(self._with_step, end) - 1
            alone = (self._with_step[first], self._with_step[last]) if first <= last else range(start, end)
            edges |= {edge for position in alone for edge in (position, position + 1)}
        return sorted(edges)

    def _stretch(self, start: int, size: int) -> Entry:
        return changed(self._sums.history[start], tokens=self._sums.total(((start, start + size - 1),)))

    def _blocks(self, start: int, size: int, retrieved: bool) -> list[Shared]:
        """Covers a stretch with the largest blocks that fit. Each starts at a multiple of its length."""
        found, end = [], start + size
        while start < end:
            length = 1
            while start % (length * BLOCK) == 0 and start + length * BLOCK <= end:
                length *= BLOCK
            block = self._block(start, length, retrieved)
            found.append(self._pool.share([block]) if length == 1 else block)
            start += length
        return found

    def _block(self, start: int, length: int, retrieved: bool) -> Shared:
        """Returns the view of one message, or the list of those of a block."""
        if (key := (start, length, retrieved)) not in self._items:
            if length == 1:
                packed = self._pool.share(message_view(self._sums.entry(start), self._wire, retrieved))
            else:
                inner = length // BLOCK
                parts = [self._block(at, inner, retrieved) for at in range(start, start + length, inner)]
                packed = self._pool.share(parts) if inner == 1 else self._pool.join(parts)
            self._items[key] = packed
        return self._items[key]
