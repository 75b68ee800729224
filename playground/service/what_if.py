"""Estimates what another memory or budget would have sent over a run's history. No model is called."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile

from playground.analysis.context_map import agent_calls, memory_calls
from playground.analysis.usage_estimates import UsageEstimator
from playground.errors import BudgetTooSmall, UsageError
from playground.formatting import cost_total, marked, money, plural
from playground.models import token_counts
from playground.runtime.agent import Agent
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, tokens
from playground.runtime.forks import ForkSettings
from playground.runtime.journal import Journal
from playground.runtime.limits import Totals
from playground.runtime.model import Reply, Report, Request, Watch
from playground.runtime.spec import Limits
from playground.service.prices import StoredPrices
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
    to_ranges,
)

MAX_RANKED_TURNS = 200
"""A memory that ranks every old turn at each call is given only so many, beyond those that fit its budget."""
SUMMARY_SHARE = 0.2
"""Of what a summary reads, as a guess at its length."""


@dataclass(frozen=True)
class Estimate:
    trace: Trace
    """The agent's calls, as they would have been."""
    input_tokens: int
    memory_calls: int
    cost: float | None
    cached_tokens: int
    recorded_cached_tokens: int
    """The prompt tokens that would have been read from the provider's cache, and those that were."""

    def describe(self, run: Run) -> str:
        """Put the estimate in words, beside the run's own figures."""
        partial, parts = run.uncounted_calls > 0, []
        if self.cost is not None and run.cost:
            cost = marked(money(self.cost), True, run.unpriced_calls > 0)
            parts.append(f"{cost}, against {cost_total(run)}{_change(self.cost, run.cost)}")
        parts.append(
            f"{marked(f'{self.input_tokens:,}', True, partial)} prompt tokens, "
            f"against {marked(f'{run.input_tokens:,}', run.estimated, partial)}"
            + _change(self.input_tokens, run.input_tokens)
        )
        if (self.cached_tokens or self.recorded_cached_tokens) and self.input_tokens and run.input_tokens:
            share, was = (
                self.cached_tokens / self.input_tokens,
                self.recorded_cached_tokens / run.input_tokens,
            )
            parts.append(f"{share:.0%} read from the cache, against {was:.0%}")
        if self.memory_calls:
            parts.append(f"with {plural(self.memory_calls, 'model call')} by memory itself")
        dearer = self.cost and run.cost and self.cost >= 1.005 * run.cost
        if (
            dearer
            and self.input_tokens < run.input_tokens
            and self.cached_tokens < self.recorded_cached_tokens
        ):
            parts.append("fewer tokens cost more here, because trimming loses the cache")
        return " · ".join(parts)


def _change(now: float, before: float) -> str:
    change = round(now / before - 1, 2) if before else 0
    return f" ({change:+.0%})" * bool(change)


def what_if(store: Store, trace: Trace, memory: str, budget: int | None) -> Estimate:
    try:
        return asyncio.run(_estimate(store, trace, MEMORIES.find(memory).name, budget))
    except BudgetTooSmall as error:
        raise UsageError(str(error)) from None


async def _estimate(store: Store, trace: Trace, memory: str, budget: int | None) -> Estimate:
    spec, method = trace.run.spec, MEMORIES[memory]
    options = spec["memory_options"] if memory == spec["memory"] else {}
    choose = method.bound(options)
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
    estimator, costs = UsageEstimator(trace, more_tools, model.count), _Costs(trace.run)
    edits = ForkSettings(tuple(replace(fork, put_back={}) for fork in trace.run.forks))
    # Listing the whole history anew for each call would take time with the square of the run's length.
    sends_all = method.keeps_everything(budget, options) and not any(f.rewrites for f in trace.run.forks)
    steps = []
    for step in trace.steps:
        if isinstance(detail := step.detail, ToolDetail):
            agent.state.apply(detail.changes)
        if not (isinstance(detail, ModelDetail) and step.id in own):
            continue
        name, tool_tokens = detail.conversation, detail.tool_tokens + more_tools
        if name not in chats:
            overhead = tool_tokens + estimator.unrecorded(name)
            chats[name] = Conversation(name, (), overhead, model.count, journal.keep)
        chat = chats[name]
        for entry in said[name][chat.size : detail.offered[-1][1] + 1]:
            _restore_entry(chat, entry)
        chat.retrieved, made = (), len(journal.calls)
        if sends_all:
            sent, usage = detail.offered, estimator.usage(step, detail.offered, [])
        else:
            if budget and method.embeds:
                _forget_old_turns(chat, budget)
            context = Context(journal, replace(agent, token_scale=chat.counts.scale), f"{step.id}/")
            # An edited system prompt goes in first, so that memory counts it, as it would in a new run.
            chat.fixed = edits.view_at(chat, chat.fixed, step.id)
            view = edits.view_at(chat, await choose(context, chat, budget), step.id)
            sent = to_ranges(entry.position for entry in view)
            usage = estimator.usage(step, sent, [entry for entry in view if entry.position < 0])
            if (info.corrected_counts or trace.run.external) and usage and step.usage:
                chat.measure(view, changed(step, usage=changed(usage, estimated=step.usage.estimated)))
        detail = changed(detail, sent=sent, budget=budget, retrieved=chat.retrieved, tool_tokens=tool_tokens)
        steps.append(changed(step, detail=detail, usage=costs.priced(step, usage)))
        for place, call in enumerate(journal.calls[made:], made):
            usage = call.usage and estimator.scaled(name, call.usage)
            journal.calls[place] = changed(call, usage=costs.priced(step, usage))

    replaced = own | {step.id for step in memory_calls(trace) if not step.id.startswith(apart)}
    billed = [step for step in trace.steps if step.id not in replaced] + steps + journal.calls
    entries = sorted(journal.entries, key=lambda entry: (entry.conversation, entry.position))
    totals = Totals.of(billed)
    return Estimate(
        replace(trace, steps=tuple(steps), entries=tuple(entries)),
        totals.input_tokens,
        len(journal.calls),
        totals.cost if costs.known and trace.run.cost else None,
        _cached_tokens(billed),
        _cached_tokens(trace.steps),
    )


def _cached_tokens(steps: Iterable[Step]) -> int:
    return sum(step.usage.cached_tokens or 0 for step in steps if step.usage)


def _forget_old_turns(chat: Conversation, budget: int) -> None:
    sizes = accumulate(map(tokens, reversed(chat.turns)))
    fitting = sum(1 for _ in takewhile(lambda size: size <= budget, sizes))
    del chat.turns[: -(fitting + MAX_RANKED_TURNS)]


class _Costs:
    """Prices estimated calls so that their sum can be set against the run's own cost."""

    def __init__(self, run: Run) -> None:
        self._run, self._prices = run, StoredPrices()
        self.known = True
        """Whether the rates were known for every call that had a cost."""

    def priced(self, recorded: Step, usage: Usage | None) -> Usage | None:
        """Return a usage with what the model of the recorded call would have charged for it."""
        if not usage or usage is recorded.usage or not (recorded.usage and recorded.usage.cost):
            return usage
        then, now = (self._prices.price(self._run, recorded, one) for one in (recorded.usage, usage))
        if not (then and now and (listed := then.cost(recorded.usage))):
            self.known = False
            return usage
        # A cost that a server or a file reported may hold a discount or a fee, which would apply again.
        return changed(usage, cost=now.cost(usage) * recorded.usage.cost / listed)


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
    # Another program's first prompt may have no task, or earlier turns ahead of it. A reply ends the opening.
    is_reply = (entry.part, entry.message.role) == ("history", "assistant")
    started = bool(chat.fixed) and (chat.fixed[-1].part == "task" or is_reply or bool(chat.turns))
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
