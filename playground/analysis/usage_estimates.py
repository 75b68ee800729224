"""Estimates what a recorded model call would have been billed for another prompt, the cache included."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate

from playground.analysis.budget import Prompt, prompts
from playground.analysis.cache import common_start, without_start
from playground.models.prices import prompt_split
from playground.runtime.conversation import TokenCounts
from storage.records import Entry, Message, Ranges, Step, Trace, Usage, changed, from_ranges

MIN_CACHED = 1024
"""Providers cache no shorter prompt, unless the run shows that one did."""
MIN_HIT = 0.8
"""A call that read less than this share of what it had in common with the one before had lost the cache."""


@dataclass(frozen=True)
class _Sent:
    """What a call sent in the run, and what it would have sent."""

    recorded: Ranges
    estimated: Ranges
    same: bool


class _Sizes:
    """The sizes that a conversation's own reports give its messages."""

    def __init__(self, calls: list[Prompt], count: Callable[[Message], int]) -> None:
        self.recorded, self._count = calls[0].sums, count
        self.unrecorded = max(call.opening for call in calls if call.detail.sent or call is calls[0])
        self.counts = TokenCounts(calls[0].detail.tool_tokens + self.unrecorded)
        self.stand_ins: dict[int, Entry] = {}
        """Those of the memory that is tried."""
        self._measured: dict[str, int] = {}
        last: Prompt | None = None
        for call in calls:
            last = call if self._learn(call, last) else last
        self._before = [0, *accumulate(map(self._size, self.recorded.history))]

    def _learn(self, call: Prompt, last: Prompt | None) -> bool:
        """Measures a call's new messages. Where it only adds to the last prompt, the old ones are skipped."""
        step, sent = call.step, call.detail.sent
        if not step.usage or step.usage.estimated or (last and last.detail.sent == sent):
            return False
        extends = last and common_start(last.detail.sent, sent) == last.detail.sent
        if last and extends and last.detail.model == call.detail.model:
            sent, known = without_start(sent, last.detail.sent), last.tokens - self.counts.overhead
            step = changed(step, usage=changed(step.usage, input_tokens=call.tokens - known))
        measured = self.counts.learn(list(map(self.recorded.entry, from_ranges(sent))), step)
        self._measured |= {entry.message.digest: entry.tokens for entry in measured}
        return bool(measured or extends)

    def _size(self, entry: Entry) -> int:
        return self._measured.get(entry.message.digest) or round(
            self._count(entry.message) * self.counts.scale
        )

    def total(self, ranges: Ranges, stand_ins: dict[int, Entry]) -> int:
        before = self._before
        return sum(before[b + 1] - before[a] if a >= 0 else self._size(stand_ins[a]) for a, b in ranges)

    def same(self, recorded: Ranges, estimated: Ranges) -> bool:
        """Whether two prompts hold the same messages. Each memory numbers its stand-ins in its own way."""
        return len(recorded) == len(estimated) and all(
            self.recorded.entry(a[0]).message == self.stand_ins[b[0]].message
            if max(a[0], b[0]) < 0
            else a == b
            for a, b in zip(recorded, estimated, strict=True)
        )


class UsageEstimator:
    """Gives the usage of a run's calls, in their order, had they sent other messages.

    The cache is taken to work as the run shows: not at all, or for the start that a prompt shares with the
    one before. Where the run lost it for another reason, such as a pause, it is lost in the estimate too.
    """

    def __init__(self, trace: Trace, more_tools: int, count: Callable[[Message], int]) -> None:
        """`more_tools` is the tokens that the tools of the memory that is tried add to each prompt."""
        calls = prompts(trace)
        self._calls = {call.step.id: call for call in calls}
        self._conversations: dict[str, list[Prompt]] = defaultdict(list)
        self._least_cached: dict[str, int] = {}
        """For each model that the run shows to cache, the shortest start that it does so for."""
        self._writers: set[str] = set()
        """The models that report writes to the cache."""
        for call in calls:
            self._conversations[call.detail.conversation].append(call)
            cached, written, _ = prompt_split(call.step.usage or Usage(0, 0))
            if cached or written:
                least = self._least_cached.get(call.detail.model, MIN_CACHED)
                self._least_cached[call.detail.model] = min(least, cached or written)
            if written:
                self._writers.add(call.detail.model)
        self._more_tools, self._count = more_tools, count
        self._sizes: dict[str, _Sizes] = {}
        self._last: dict[str, _Sent] = {}

    def _sizes_of(self, conversation: str) -> _Sizes:
        if conversation not in self._sizes:
            self._sizes[conversation] = _Sizes(self._conversations[conversation], self._count)
        return self._sizes[conversation]

    def unrecorded(self, conversation: str) -> int:
        """Returns the tokens that each of its prompts opens with, and that the source has no text for."""
        return self._sizes_of(conversation).unrecorded

    def scaled(self, conversation: str, usage: Usage) -> Usage:
        """Returns the usage of a call by memory, as the model of this conversation would count it."""
        scale = self._sizes_of(conversation).counts.scale
        return changed(usage, input_tokens=round(usage.input_tokens * scale))

    def usage(self, step: Step, sent: Ranges, stand_ins: Iterable[Entry]) -> Usage | None:
        """Returns a call's usage had it sent these positions. That is its own if nothing would differ."""
        call = self._calls[step.id]
        name, recorded = call.detail.conversation, call.detail.sent
        sizes, last = self._sizes_of(name), self._last.get(name)
        sizes.stand_ins |= {entry.position: entry for entry in stand_ins}
        same = not self._more_tools and sizes.same(recorded, sent)
        self._last[name] = _Sent(recorded, sent, same)
        least = self._least_cached.get(call.detail.model)
        if not (usage := step.usage) or (same and (not least or not last or last.same)):
            return usage
        overhead = sizes.counts.overhead + self._more_tools
        size = usage.input_tokens if same else overhead + sizes.total(sent, sizes.stand_ins)
        estimate = Usage(size, usage.output_tokens, None, usage.reasoning_tokens, estimated=True)
        if not least:
            return estimate
        read, written, plain = prompt_split(usage)
        if last:
            kept = overhead + sizes.total(common_start(last.estimated, sent), sizes.stand_ins)
            had = sizes.counts.overhead + sizes.total(
                common_start(last.recorded, recorded), sizes.recorded.stand_ins
            )
            missed = max(had - read, 0) * (had >= least)
            cached = kept - missed if missed <= (1 - MIN_HIT) * had else min(kept, read)
        else:
            cached = read
        cached = min(cached, size) if min(cached, size) >= least else 0
        if call.detail.model not in self._writers or size < least:
            return changed(estimate, cached_tokens=cached)
        writes = max(size - cached - plain * bool(read or written), 0)
        hour = writes * (usage.hour_cache_tokens or 0) // written if written else None
        return changed(estimate, cached_tokens=cached, cache_write_tokens=writes, hour_cache_tokens=hour)
