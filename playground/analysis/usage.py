"""Folds a run's calls into its agents and the tools that each of them used."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from storage.records import ModelDetail, SpanDetail, Step, Trace

MAX_AGENTS, MAX_TOOLS = 8, 14
"""Beyond these, the least used are folded into "Other agents" and each agent's "Other tools"."""


@dataclass
class UsageGroup:
    """The model calls of one agent, or its calls of one tool."""

    id: str
    kind: Literal["model", "tool"]
    name: str
    caller: str | None
    """The id of the group that first called this one. It comes earlier in the list, so there is no cycle."""
    steps: list[Step] = field(default_factory=list)


def usage_groups(trace: Trace) -> list[UsageGroup]:
    """Return the groups in the order of their first calls."""
    calls = list(_attributed_calls(trace))
    agents = {name for name, _ in Counter(agent for _, agent, _ in calls).most_common(MAX_AGENTS)}
    calls = [(step, agent if agent in agents else "Other agents", by) for step, agent, by in calls]
    uses = Counter((agent, step.name) for step, agent, _ in calls if step.kind == "tool")
    tools = {use for use, _ in uses.most_common(MAX_TOOLS)}
    groups: dict[str, UsageGroup] = {}
    group_of: dict[str | None, str] = {}
    for step, agent, caller in calls:
        if step.kind == "model":
            group = UsageGroup(repr(agent), "model", agent, group_of.get(caller))
        else:
            name = step.name if (agent, step.name) in tools else "Other tools"
            group = UsageGroup(
                repr((agent, name)), "tool", name, repr(agent) if repr(agent) in groups else None
            )
        groups.setdefault(group.id, group).steps.append(step)
        group_of[step.id] = group.id
    return list(groups.values())


def _attributed_calls(trace: Trace) -> Iterator[tuple[Step, str, str | None]]:
    """Yield each call, its agent, and the id of the call that it was made for, if any.

    A tool belongs to the agent that spoke last in the nearest span around it.
    """
    by_id = {step.id: step for step in trace.steps}
    last_in: dict[str | None, tuple[str, str]] = {}
    """For each span, and None for the run, its last model call's agent and id."""
    latest = "Agent"
    last_tool: list[Step] = []
    for step in trace.steps:
        if step.kind not in ("model", "tool"):
            continue
        around = list(_around(step, by_id))
        scopes = [*(span.id for span in around), None]
        if not isinstance(step.detail, ModelDetail):
            yield step, next((last_in[scope][0] for scope in scopes if scope in last_in), latest), None
            last_tool = [step] * trace.run.imported
            continue
        lanes = (
            span.detail.card.lane
            for span in around
            if isinstance(span.detail, SpanDetail) and span.detail.card
        )
        if step.detail.agent is None:
            latest = next(filter(None, lanes), step.name[:1].upper() + step.name[1:])
        else:
            latest = step.detail.agent or "Agent"
        # The call speaks for the spans around it, as far out as its own agent's or a tool's.
        edge = next(
            (i for i, span in enumerate(around) if span.kind == "tool" or span.name == latest), len(around)
        )
        outer = (last_in[scope] for scope in scopes[edge + 1 :] if scope in last_in)
        # Some frameworks put an agent that is used as a tool beside that tool's span, not inside it.
        waiting = [tool for tool in last_tool if step.ended and (tool.ended or 0) > step.ended]
        tool = next((span.id for span in (*around, *waiting) if span.kind == "tool"), None)
        yield step, latest, tool or next((id for agent, id in outer if agent != latest), None)
        last_in |= dict.fromkeys(scopes[: edge + 1], (latest, step.id))


def _around(step: Step, by_id: dict[str, Step]) -> Iterator[Step]:
    """Yield the steps that this one is nested in, innermost first."""
    while parent := by_id.get(step.parent_id or ""):
        yield (step := parent)
