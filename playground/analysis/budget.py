"""Where a run's tokens went: the parts of each prompt, what memory left out, and each agent's share."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median
from typing import Literal, get_args

from playground.analysis.threads import step_label
from playground.runtime.limits import Totals
from storage.records import Entry, ModelDetail, Part, Ranges, SpanDetail, Step, Trace

PARTS: tuple[Part, ...] = get_args(Part)
PromptPart = Part | Literal["unrecorded"]
MIN_GROWTH = 300
"""A prompt that grew by fewer tokens says little about how the model counts text."""
MIN_SCALE, MAX_SCALE = 0.7, 1.5
"""How far a model's own count of a text may be from our estimate."""
MAX_PREAMBLE, MAX_TOOL_PREAMBLE = 50, 600
"""The tokens that a server may add to a whole prompt, without and with tools."""


@dataclass(frozen=True)
class PromptSize:
    """The size of one model call's prompt, by part."""

    step: int
    parts: dict[PromptPart, int]
    dropped: int
    """Tokens of history not sent as they were: dropped, cut off or summarised."""
    budget: int | None
    estimated: bool

    @property
    def tokens(self) -> int:
        return sum(self.parts.values())


class TokenSums:
    """Running token sums over a conversation, so that sizing a prompt takes one step for each range."""

    def __init__(self, entries: list[Entry]) -> None:
        self.stand_ins = {entry.position: entry for entry in entries if entry.position < 0}
        self.history = history = [entry for entry in entries if entry.position >= 0]
        self.before = [0, *accumulate(entry.tokens for entry in history)]
        """For each position, the tokens ahead of it."""
        self._sums = {part: [0, *accumulate(e.tokens * (e.part == part) for e in history)] for part in PARTS}

    def entry(self, position: int) -> Entry:
        return self.history[position] if position >= 0 else self.stand_ins[position]

    def tokens_in(self, ranges: Ranges) -> Counter[PromptPart]:
        spans = [(first, last + 1) for first, last in ranges if first >= 0]
        return Counter({part: sum(sums[b] - sums[a] for a, b in spans) for part, sums in self._sums.items()})

    def total(self, ranges: Ranges) -> int:
        before = self.before
        return sum(before[b + 1] - before[a] if a >= 0 else self.stand_ins[a].tokens for a, b in ranges)


@dataclass
class Prompt:
    """A model call's prompt, fitted to the total that the model reported."""

    step: Step
    detail: ModelDetail
    sums: TokenSums
    recorded: int
    """Our own count of its messages and tools."""
    unrecorded: int = 0
    """The part of the reported total that the source has no text for."""
    opening: int = 0
    """The part of `unrecorded` that every prompt of the conversation has, and so comes ahead of the rest."""

    @property
    def tokens(self) -> int:
        return self.step.usage.input_tokens if self.step.usage else self.recorded

    @property
    def scale(self) -> float:
        """We count message by message, and the model the prompt as a whole. Its total is the one billed."""
        return (self.tokens - self.unrecorded) / self.recorded if self.recorded else 0


def prompts(trace: Trace) -> list[Prompt]:
    """Returns the prompt of each model call, in order."""
    grouped: dict[str, list[Entry]] = defaultdict(list)
    for entry in trace.entries:
        grouped[entry.conversation].append(entry)
    sums = defaultdict(lambda: TokenSums([]), {name: TokenSums(said) for name, said in grouped.items()})
    found: list[Prompt] = []
    counted: dict[str, list[Prompt]] = defaultdict(list)
    for step in trace.steps:
        if isinstance(detail := step.detail, ModelDetail):
            own = sums[detail.conversation]
            recorded = own.total(detail.sent) + detail.tool_tokens
            found.append(prompt := Prompt(step, detail, own, recorded))
            if step.usage and not (detail.sent and recorded):
                prompt.unrecorded = prompt.opening = max(prompt.tokens - recorded, 0)
            elif step.usage and prompt.tokens:
                counted[detail.conversation].append(prompt)
    if trace.run.external:
        scale = _measured_scale(list(counted.values()))
        for conversation in counted.values():
            _mark_unrecorded(conversation, scale)
    return found


def _measured_scale(conversations: list[list[Prompt]]) -> float:
    """Returns the model's tokens for each of ours, going by how much the prompts grew by both counts."""
    ratios = [
        (after.tokens - before.tokens) / growth
        for calls in conversations
        for before, after in pairwise(calls)
        if (growth := after.recorded - before.recorded) >= MIN_GROWTH
    ]
    return min(max(median(ratios), MIN_SCALE), MAX_SCALE) if ratios else 1


def _mark_unrecorded(calls: list[Prompt], scale: float) -> None:
    """Works out what the source left out of one conversation's prompts, if it left anything out."""
    first = calls[0]
    preamble = MAX_TOOL_PREAMBLE if first.detail.toolset else MAX_PREAMBLE
    lacks_tools = not first.detail.toolset and any(entry.message.calls for entry in first.sums.history)
    incomplete = any(flag.kind == "incomplete" for call in calls for flag in call.step.flags)
    if not (lacks_tools or incomplete or first.tokens > MAX_SCALE * first.recorded + preamble):
        return
    # An error in the scale must not eat up the system prompt as the conversation grows.
    room = min(call.tokens - call.recorded * MIN_SCALE for call in calls)
    opening = max(round(min(first.tokens - first.recorded * scale, room)), 0)
    for call in calls:
        call.opening, call.unrecorded = opening, max(opening, round(call.tokens - call.recorded * scale))


def prompt_sizes(trace: Trace) -> list[PromptSize]:
    """Returns the size of each model call's prompt. Its parts add up to the total that the model reported."""
    exact = all(info.exact_counts for info in trace.run.models.values())
    found = []
    for prompt in prompts(trace):
        detail, sums, scale = prompt.detail, prompt.sums, prompt.scale
        parts = sums.tokens_in(detail.sent)
        dropped = sums.total(detail.offered) - parts.total()
        for stand_in in (sums.stand_ins[first] for first, _ in detail.sent if first < 0):
            parts[stand_in.part] += stand_in.tokens
            dropped -= stand_in.tokens * (stand_in.stand_in == "cut")
            dropped -= sums.total(stand_in.replaces) if stand_in.stand_in == "edit" else 0
        parts["system"] += detail.tool_tokens
        parts = Counter({part: int(count * scale) for part, count in parts.items()})
        parts[parts.most_common(1)[0][0]] += prompt.tokens - prompt.unrecorded - parts.total()
        if prompt.unrecorded:
            parts["unrecorded"] = prompt.unrecorded
        dropped = dropped and max(1, round(dropped * scale))
        found.append(PromptSize(prompt.step.number, dict(parts), dropped, detail.budget, not exact))
    return found


def describe_trimming(trace: Trace, calls: list[PromptSize], trims: bool = True) -> str:
    """Says in a sentence what memory did in this run. `trims` says whether that memory ever trims."""
    if not calls:
        return ""
    trimmed = [call for call in calls if call.dropped]
    if trace.run.imported:
        first = step_label(trimmed[0].step) if trimmed else ""
        some = f"{len(trimmed)} of {len(calls)} prompts were trimmed, first at step {first}" * bool(trimmed)
        if trace.run.logged:
            return f"{some or 'The log shows no compaction'}."
        return f"Inferred: {some or 'no prompt was trimmed'}." * bool(some or not trace.run.gap)
    if trimmed:
        return f"Memory trimmed {len(trimmed)} of {len(calls)} prompts, first at step {trimmed[0].step}."
    over = sum(call.budget is not None and call.tokens > call.budget for call in calls)
    if over and not trims:
        return f"Full history never trims: {over} of {len(calls)} prompts went over the budget."
    return "Memory has not had to trim yet." if trace.run.live else "Memory never had to trim."


@dataclass(kw_only=True)
class AgentShare(Totals):
    name: str
    step: int
    """The number of its first step."""

    @property
    def calls(self) -> int:
        return self.model_calls


def agent_shares(trace: Trace) -> list[AgentShare]:
    """Returns the totals of each agent.

    A call counts for the agent that it names, or else its outermost lane or span, or else its own name.
    """
    by_id = {step.id: step for step in trace.steps}
    found: dict[str, AgentShare] = {}
    for step in trace.steps:
        if step.usage or step.kind == "model":
            spans = [
                (span, span.detail) for span in _ancestors(step, by_id) if isinstance(span.detail, SpanDetail)
            ]
            lanes = [(span, detail.card.lane) for span, detail in spans if detail.card and detail.card.lane]
            owner, name = next(
                iter([*lanes, *((span, span.name) for span, _ in spans)]), (step, step.name.capitalize())
            )
            if isinstance(step.detail, ModelDetail) and step.detail.agent:
                owner, name = step, step.detail.agent
            found.setdefault(name, AgentShare(name=name, step=owner.number)).add(step)
    return list(found.values()) if any(step.usage for step in trace.steps) else []


def span_totals(trace: Trace) -> dict[int, Totals]:
    """The totals of the model calls in each span, by the span's number."""
    by_id = {step.id: step for step in trace.steps}
    sums: dict[int, Totals] = defaultdict(Totals)
    for step in trace.steps:
        for span in _ancestors(step, by_id) if step.usage or step.uncounted else ():
            sums[span.number].add(step)
    return {number: totals for number, totals in sums.items() if totals.input_tokens or totals.output_tokens}


def _ancestors(step: Step, by_id: dict[str, Step]) -> list[Step]:
    """Returns the steps that this one is nested in, outermost first."""
    parent = by_id.get(step.parent_id or "")
    return [*_ancestors(parent, by_id), parent] if parent else []
