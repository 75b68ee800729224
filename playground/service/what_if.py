"""Estimates what another memory or budget would have sent over a run's history. No model is called."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from playground.analysis.context_map import agent_calls, memory_calls
from playground.errors import BudgetTooSmall, UsageError
from playground.formatting import cost_total, marked, money, plural
from playground.models import token_counts
from playground.models.catalog import price_of
from playground.runtime.agent import Agent
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, TokenCounts, View, tokens
from playground.runtime.forks import ForkSettings
from playground.runtime.journal import Journal
from playground.runtime.limits import Totals
from playground.runtime.model import Reply, Report, Request, Watch
from playground.runtime.spec import Limits
from playground.service.registry import MEMORIES
from storage import Store
from storage.records import (
    Entry,
    Message,
    ModelDetail,
    ModelInfo,
    Run,
    Sampling,
    SpanDetail,
    Step,
    ToolDetail,
    ToolSchema,
    Trace,
    Usage,
    changed,
    from_ranges,
    to_ranges,
)

MAX_CALLS = 2000
"""Memory looks over the whole history at each call, so the work grows with their square."""
SUMMARY_SHARE = 0.2
"""Of what a summary reads, as a guess at its length."""


@dataclass(frozen=True)
class Estimate:
    trace: Trace
    """The agent's calls, as they would have been."""
    input_tokens: int
    memory_calls: int
    cost: float | None

    def describe(self, run: Run) -> str:
        """Put the estimate in words, beside the run's own figures."""
        change = round(self.input_tokens / run.input_tokens - 1, 2) if run.input_tokens else 0
        partial = run.uncounted_calls > 0
        parts = [
            f"{marked(f'{self.input_tokens:,}', True, partial)} prompt tokens, "
            f"against {marked(f'{run.input_tokens:,}', run.estimated, partial)}"
            + f" ({change:+.0%})"
            * bool(change)
        ]
        if self.cost is not None and run.cost:
            parts.append(
                f"{marked(money(self.cost), True, run.unpriced_calls > 0)}, against {cost_total(run)}"
            )
        if self.memory_calls:
            parts.append(f"with {plural(self.memory_calls, 'model call')} by memory itself")
        return " · ".join(parts)


def what_if(store: Store, trace: Trace, memory: str, budget: int | None) -> Estimate:
    if (calls := trace.run.model_calls) > MAX_CALLS:
        raise UsageError(f"The run has {calls:,} model calls. The limit for What if is {MAX_CALLS:,}.")
    try:
        return asyncio.run(_estimate(store, trace, MEMORIES.find(memory).name, budget))
    except BudgetTooSmall as error:
        raise UsageError(str(error)) from None


async def _estimate(store: Store, trace: Trace, memory: str, budget: int | None) -> Estimate:
    spec, method = trace.run.spec, MEMORIES[memory]
    choose = method.bound(spec["memory_options"] if memory == spec["memory"] else {})
    info = next(iter(trace.run.models.values()), ModelInfo())
    budget = min(filter(None, [budget, info.window]), default=None)
    model, journal = _EstimatingModel(trace), _UnstoredJournal(store)
    agent = Agent(model, info, {tool.name: tool for tool in method.tools}, choose, budget, Sampling())
    more_tools = _tool_tokens(memory) - _tool_tokens(spec["memory"])
    said: dict[str, list[Entry]] = defaultdict(list)
    for entry in trace.entries:
        if entry.position >= 0:
            said[entry.conversation].append(entry)
    apart = _with_own_memory(trace)
    own = {step.id for step, _ in agent_calls(trace) if not step.id.startswith(apart)}
    chats: dict[str, Conversation] = {}
    billing = _Billing(trace)
    edits = ForkSettings(tuple(replace(fork, put_back={}) for fork in trace.run.forks))
    steps = []
    for step in trace.steps:
        if isinstance(detail := step.detail, ToolDetail):
            agent.state.apply(detail.changes)
        if not (isinstance(detail, ModelDetail) and step.id in own):
            continue
        name = detail.conversation
        if name not in chats:
            chats[name] = Conversation(name, (), detail.tool_tokens + more_tools, model.count, journal.keep)
        chat = chats[name]
        for entry in said[name][chat.size : detail.offered[-1][1] + 1]:
            _restore_entry(chat, entry)
        chat.retrieved, made = (), len(journal.calls)
        context = Context(journal, replace(agent, token_scale=chat.counts.scale), f"{step.id}/")
        # An edited system prompt goes in first, so that memory counts it, as it would in a new run.
        chat.fixed = edits.view_at(chat, chat.fixed, step.id)
        view = edits.view_at(chat, await choose(context, chat, budget), step.id)
        sent = to_ranges(entry.position for entry in view)
        usage = billing.usage(step, detail, view, more_tools, model.count)
        detail = replace(
            detail, sent=sent, budget=budget, retrieved=chat.retrieved, tool_tokens=chat.overhead
        )
        steps.append(replace(step, detail=detail, usage=usage))
        if info.corrected_counts and usage and step.usage:
            chat.measure(view, replace(step, usage=replace(usage, estimated=step.usage.estimated)))
        journal.calls[made:] = [
            _scaled(call, billing.counts[name].scale, detail) for call in journal.calls[made:]
        ]

    replaced = own | {step.id for step in memory_calls(trace) if not step.id.startswith(apart)}
    billed = [step for step in trace.steps if step.id not in replaced] + steps + journal.calls
    entries = sorted(journal.entries, key=lambda entry: (entry.conversation, entry.position))
    return Estimate(
        replace(trace, steps=tuple(steps), entries=tuple(entries)),
        Totals.of(billed).input_tokens,
        len(journal.calls),
        _cost(trace, billed),
    )


def _scaled(call: Step, scale: float, served: ModelDetail) -> Step:
    """Return a call by memory with its usage as the model that it serves would bill it."""
    assert call.usage
    usage = replace(call.usage, input_tokens=round(call.usage.input_tokens * scale))
    return replace(call, usage=usage, detail=changed(call.detail, model=served.model))


def _cost(trace: Trace, steps: list[Step]) -> float | None:
    """Estimate the cost. An unchanged call keeps its own; a changed one needs the run's model's price."""
    run, recorded = trace.run, {step.id: step.usage for step in trace.steps}
    new = [step for step in steps if step.usage and step.usage is not recorded.get(step.id)]
    if run.imported or not run.cost or any(getattr(step.detail, "model", "") != run.model for step in new):
        return None
    price = price_of(run.spec["model"], run.spec["base_url"], [step.usage for step in new if step.usage])
    return None if new and price is None else (price or 0) + (Totals.of(steps).cost or 0)


def _with_own_memory(trace: Trace) -> tuple[str, ...]:
    """The paths under which a team's roles work with a memory that is not the run's."""
    team = trace.run.spec["options"].get("team")
    roles = (
        {role["name"] for role in team.get("roles", ()) if role.get("memory")}
        if isinstance(team, dict)
        else ()
    )
    spans = ((step.id, step.detail.card) for step in trace.steps if isinstance(step.detail, SpanDetail))
    return tuple(f"{path}/" for path, card in spans if card and card.lane in roles)


def _restore_entry(chat: Conversation, entry: Entry) -> None:
    """Add a recorded message to a conversation in the way that it first went in."""
    started = bool(chat.fixed) and chat.fixed[-1].part == "task"
    if started and entry.part == "task":
        chat.follow_up(entry.message.content)
        return
    reminder = entry.message.role == "user" and bool(chat.turns) and chat.turns[-1][-1].part == "result"
    chat.add(entry.message, entry.step, None if started else entry.part, reminder, entry.part)


def _tool_tokens(memory: str) -> int:
    tools = MEMORIES[memory].tools if memory in MEMORIES else ()
    return sum(
        token_counts.text_tokens(f"{tool.name} {tool.parameters} {tool.description}") for tool in tools
    )


class _Billing:
    """Bills a prompt by the sizes that the run's own reports give its messages."""

    def __init__(self, trace: Trace) -> None:
        self._entries = {(entry.conversation, entry.position): entry for entry in trace.entries}
        self.counts: dict[str, TokenCounts] = {}
        self._sizes: dict[str, int] = {}
        self._last_sent: dict[str, list[str]] = {}
        for step, detail in agent_calls(trace):
            counts = self.counts.setdefault(detail.conversation, TokenCounts(detail.tool_tokens))
            self._sizes |= {e.message.digest: e.tokens for e in counts.learn(self._sent(detail), step)}

    def usage(
        self, step: Step, detail: ModelDetail, view: View, more_tools: int, count: Callable[[Message], int]
    ) -> Usage | None:
        """Return the usage of a recorded call, had it sent this view. Only an unchanged start is cached."""
        digests = [entry.message.digest for entry in view]
        before, self._last_sent[detail.conversation] = self._last_sent.get(detail.conversation, []), digests
        if not (usage := step.usage) or (
            not more_tools and digests == [e.message.digest for e in self._sent(detail)]
        ):
            return usage
        counts = self.counts[detail.conversation]
        sizes = [self._sizes.get(e.message.digest) or round(count(e.message) * counts.scale) for e in view]
        size = counts.overhead + more_tools + sum(sizes)
        kept = next(
            (i for i, pair in enumerate(zip(digests, before, strict=False)) if pair[0] != pair[1]),
            len(before),
        )
        cached = min(size - sum(sizes[kept:]), size * (usage.cached_tokens or 0) // (usage.input_tokens or 1))
        return Usage(size, usage.output_tokens, cached, usage.reasoning_tokens, estimated=True)

    def _sent(self, detail: ModelDetail) -> View:
        return [self._entries[detail.conversation, position] for position in from_ranges(detail.sent)]


class _UnstoredJournal(Journal):
    def __init__(self, store: Store) -> None:
        super().__init__(store, "", Limits(model_calls=None))
        self.entries: list[Entry] = []
        self.calls: list[Step] = []
        self.keep = self.entries.append

    def save(self, *steps: Step) -> None:
        self.calls += [step for step in steps if step.usage]


class _EstimatingModel:
    """Counts as the run did, and answers a memory with filler of a likely length."""

    name = label = "estimate"

    def __init__(self, trace: Trace) -> None:
        self._known = {entry.message.digest: entry.tokens for entry in trace.entries}
        sample = trace.entries[-50:]
        self._scale = tokens(sample) / max(sum(token_counts.message_tokens(e.message) for e in sample), 1)

    def count(self, message: Message) -> int:
        return self._known.get(message.digest) or round(token_counts.message_tokens(message) * self._scale)

    def count_overhead(self, tools: tuple[ToolSchema, ...]) -> int:
        return 0

    async def reply(self, request: Request, watch: Watch) -> Reply:
        length = int(self.count(request.messages[-1]) * SUMMARY_SHARE) + 1
        text = "5" if request.sampling.shape else "word " * min(length, request.sampling.max_tokens or length)
        message = Message("assistant", text)
        return Reply(
            message, Usage(sum(map(self.count, request.messages)), self.count(message), estimated=True)
        )

    async def prepare(self, report: Report) -> ModelInfo:
        return ModelInfo()

    async def close(self) -> None:
        """There is nothing to close."""
