"""Finds the model calls at which the provider's prompt cache was lost, and what had changed there."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from playground.analysis.budget import MIN_GROWTH, MIN_SCALE, Prompt
from playground.analysis.history import same_reply
from playground.formatting import one_line, plural
from playground.models.prices import prompt_split
from storage.records import Entry, Ranges, ToolSchema, from_ranges

MIN_LOST, MIN_LOST_SHARE = 500, 0.1
"""Providers cache in blocks, so a call can read a little less than the one before with nothing wrong."""
LIFETIME, HOUR = 300, 3600
"""The seconds for which providers keep an unused prompt, unless asked to keep it for an hour."""
Cause = Literal["model", "tools", "compaction", "prefix", "pause", "reasoning", "unclear"]
Toolsets = dict[str, tuple[ToolSchema, ...]]


@dataclass(frozen=True)
class Loss:
    tokens: int
    """Those that the cache held after the call before, and that this call paid for again."""
    cause: Cause
    reason: str


def common_start(one: Ranges, other: Ranges) -> Ranges:
    """Returns the positions that two prompts of one conversation both start with."""
    shared = []
    for (first, last), (other_first, other_last) in zip(one, other, strict=False):
        if first == other_first:
            shared.append((first, min(last, other_last)))
        if (first, last) != (other_first, other_last):
            break
    return tuple(shared)


def without_start(ranges: Ranges, start: Ranges) -> Ranges:
    """Returns what follows `start`, which `ranges` begins with."""
    if not start:
        return ranges
    end, last = start[-1][1], ranges[len(start) - 1][1]
    return (*[(end + 1, last)] * (end < last), *ranges[len(start) :])


class CacheWatch:
    """Follows the calls of one run, or of a thread's runs, in order."""

    def __init__(self) -> None:
        self.toolsets: Toolsets = {}
        self._by_conversation: dict[object, Prompt] = {}
        self._by_agent: dict[str | None, Prompt] = {}
        self._reasoned = Counter[str]()
        """By conversation, the reasoning tokens that were written before its latest call."""

    def start_run(self, toolsets: Toolsets) -> None:
        self.toolsets |= toolsets
        self._by_conversation, self._reasoned = {}, Counter()

    def loss(self, call: Prompt) -> Loss | None:
        """Takes the next call, and returns what it lost, if anything."""
        if not ((usage := call.step.usage) and usage.input_tokens and call.detail.sent) or usage.estimated:
            return None
        before = self._by_conversation.get(call.detail.conversation) or self._continued(call)
        self._by_conversation[call.detail.conversation] = self._by_agent[call.detail.agent] = call
        if not (before and before.step.usage):
            return None
        self._reasoned[call.detail.conversation] += before.step.usage.reasoning_tokens or 0
        held, read = sum(prompt_split(before.step.usage)[:2]), prompt_split(usage)[0]
        lost = min(held, usage.input_tokens) - read
        if lost < max(MIN_LOST, MIN_LOST_SHARE * min(held, usage.input_tokens)):
            return None
        return Loss(lost, *self._cause(before, call, read))

    def _continued(self, call: Prompt) -> Prompt | None:
        """Returns the call that a new conversation carries on, as the next run of a thread does."""
        before = self._by_agent.get(call.detail.agent)
        if not (before and (reply := before.step.output) and call.detail.agent is not None):
            return None
        return before if any(same_reply(reply, entry.message) for entry in _entries(call)) else None

    def _cause(self, before: Prompt, call: Prompt, read: int) -> tuple[Cause, str]:
        if (old := before.detail.model) != (new := call.detail.model) and old and new:
            return "model", f"the model changed from {one_line(old, 60)} to {one_line(new, 60)}"
        if before.detail.toolset != call.detail.toolset:
            tools = (self.toolsets.get(one.detail.toolset or "", ()) for one in (before, call))
            return "tools", f"the tools changed: {_tool_changes(*tools)}"
        change, pause = _first_change(before, call), _pause(before, call)
        # A change explains only the loss of what follows it.
        if pause and (not change or read < change.kept - MIN_LOST):
            return "pause", f"{pause} had passed since the call before"
        if not change:
            return _unrecorded_cause(before, call, read, self._reasoned[call.detail.conversation])
        if change.new and change.new.stand_in == "summary":
            return "compaction", f"the history was compacted into a summary, from message {change.place} on"
        kept = change.new and (change.new.stand_in or before.sums is not call.sums)
        how = {"cut": "was cut", "mask": "was masked"}.get((change.new and change.new.stand_in) or "")
        how = how or ("changed" if kept else "was left out")
        return "prefix", f"the prompt changed at message {change.place}: {_named(change.old)} {how}"


def _unrecorded_cause(before: Prompt, call: Prompt, read: int, reasoned: int) -> tuple[Cause, str]:
    """Says what the counts show of a loss at which the recorded messages had only been added to."""
    shorter = round(before.tokens + (call.recorded - before.recorded) * MIN_SCALE - call.tokens)
    starts_turn = call.sums.entry(call.detail.sent[-1][1]).message.role == "user"
    if starts_turn and MIN_GROWTH <= shorter <= reasoned:
        return "reasoning", "earlier reasoning was left out of the prompt once the user wrote again"
    if (shorter := before.tokens - call.tokens) > 0:
        return "unclear", f"the cause is unclear, but the prompt lost {shorter:,} unrecorded tokens"
    if 0 < read < call.opening - MIN_LOST:
        where = "inside the unrecorded system prompt and tools"
        return (
            "unclear",
            f"the cause is unclear, but it held only the first {read:,} tokens, which end {where}",
        )
    return "unclear", "the cause is unclear, since nothing that was recorded had changed"


@dataclass(frozen=True)
class _Change:
    place: int
    """The number of the first message that differs, from 1."""
    kept: float
    """The tokens ahead of it."""
    old: Entry
    new: Entry | None


def _entries(call: Prompt, after: Ranges = ()) -> Iterator[Entry]:
    return map(call.sums.entry, from_ranges(without_start(call.detail.sent, after)))


def _first_change(before: Prompt, call: Prompt) -> _Change | None:
    shared = common_start(before.detail.sent, call.detail.sent) if before.sums is call.sums else ()
    kept, later = call.detail.tool_tokens + call.sums.total(shared), _entries(call, shared)
    for place, old in enumerate(_entries(before, shared), 1 + sum(b - a + 1 for a, b in shared)):
        new = next(later, None)
        if not new or (new.message.content, new.message.calls) != (old.message.content, old.message.calls):
            return _Change(place, call.opening + kept * call.scale, old, new)
        kept += new.tokens
    return None


def _pause(before: Prompt, call: Prompt) -> str:
    """Returns the time between two calls in words, if the cache would not have lasted so long."""
    then, now, usage = before.step.ended or before.step.started, call.step.started, before.step.usage
    if not (then and now) or now - then < (HOUR if usage and usage.hour_cache_tokens else LIFETIME):
        return ""
    minutes = round((now - then) / 60)
    return plural(minutes, "minute") if minutes < 120 else plural(round(minutes / 60), "hour")


def _named(entry: Entry) -> str:
    if entry.part == "result":
        return f"the result of step {entry.step}" if entry.step else "a tool's result"
    if entry.message.role == "assistant":
        return f"the reply of step {entry.step}" if entry.step else "a reply"
    names = {"system": "the system prompt", "summary": "the summary", "memory": "a note"}
    return names.get(entry.part, "a message of the user's")


def _tool_changes(old: tuple[ToolSchema, ...], new: tuple[ToolSchema, ...]) -> str:
    before, after = ({tool.name: tool for tool in tools} for tools in (old, new))
    changes = {
        "added": [name for name in after if name not in before],
        "removed": [name for name in before if name not in after],
        "edited": [name for name in after if before.get(name, after[name]) != after[name]],
    }
    said = (f"{how} {one_line(', '.join(names), 100)}" for how, names in changes.items() if names)
    return "; ".join(said) or "their order differs"
