"""Where a run's tokens went: the parts of each prompt, what memory left out, and each agent's share."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from playground.analysis.threads import step_label
from playground.runtime.limits import Totals
from storage.records import Entry, ModelDetail, Part, Ranges, SpanDetail, Step, Trace

PARTS: tuple[Part, ...] = get_args(Part)


@dataclass(frozen=True)
class PromptSize:
    """The size of one model call's prompt, by part."""

    step: int
    parts: dict[Part, int]
    dropped: int
    """Tokens of history not sent as they were: dropped, cut off or summarised."""
    budget: int | None
    estimated: bool

    @property
    def tokens(self) -> int:
        return sum(self.parts.values())


class _TokenSums:
    """Running token sums over a conversation, so that sizing a prompt takes one step for each range."""

    def __init__(self, entries: list[Entry]) -> None:
        self.stand_ins = {entry.position: entry for entry in entries if entry.position < 0}
        history = [entry for entry in entries if entry.position >= 0]
        self._sums = {part: [0, *accumulate(e.tokens * (e.part == part) for e in history)] for part in PARTS}

    def tokens_in(self, ranges: Ranges) -> Counter[Part]:
        spans = [(first, last + 1) for first, last in ranges if first >= 0]
        return Counter({part: sum(sums[b] - sums[a] for a, b in spans) for part, sums in self._sums.items()})


def prompt_sizes(trace: Trace) -> list[PromptSize]:
    """Returns the size of each model call's prompt, scaled to the total that the model reported."""
    grouped: dict[str, list[Entry]] = defaultdict(list)
    for entry in trace.entries:
        grouped[entry.conversation].append(entry)
    conversations = defaultdict(
        lambda: _TokenSums([]), {name: _TokenSums(history) for name, history in grouped.items()}
    )
    exact = all(info.exact_counts for info in trace.run.models.values())
    found = []
    for step in trace.steps:
        if not isinstance(detail := step.detail, ModelDetail):
            continue
        sizes = conversations[detail.conversation]
        parts = sizes.tokens_in(detail.sent)
        dropped = sizes.tokens_in(detail.offered).total() - parts.total()
        for stand_in in (sizes.stand_ins[first] for first, _ in detail.sent if first < 0):
            parts[stand_in.part] += stand_in.tokens
            dropped -= stand_in.tokens * (stand_in.stand_in == "cut")
            dropped -= sizes.tokens_in(stand_in.replaces).total() if stand_in.stand_in == "edit" else 0
        parts["system"] += detail.tool_tokens
        if not detail.sent and step.usage:  # An imported call whose text was not recorded.
            parts = Counter({"history": step.usage.input_tokens})
        if step.usage and parts.total():
            # We count message by message, and the model the prompt as a whole. Its total is the one billed.
            scale = step.usage.input_tokens / parts.total()
            parts = Counter({part: int(count * scale) for part, count in parts.items()})
            parts[parts.most_common(1)[0][0]] += step.usage.input_tokens - parts.total()
            dropped = dropped and max(1, round(dropped * scale))
        found.append(PromptSize(step.number, dict(parts), dropped, detail.budget, not exact))
    return found


def describe_trimming(trace: Trace, calls: list[PromptSize], trims: bool = True) -> str:
    """Says in a sentence what memory did in this run. `trims` says whether that memory ever trims."""
    if not calls:
        return ""
    trimmed = [call for call in calls if call.dropped]
    if trace.run.imported:
        first = step_label(trimmed[0].step) if trimmed else ""
        some = f"{len(trimmed)} of {len(calls)} prompts were trimmed, first at step {first}" * bool(trimmed)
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
