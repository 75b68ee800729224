"""What became of each message on each of the agent's model calls."""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from storage.records import Entry, ModelDetail, Ranges, Step, Trace

FATES = ("not yet said", "sent", "retrieved", "cut", "masked", "summarised", "dropped")
MAX_ROWS, MAX_COLUMNS = 120, 300
_FATE_OF_STAND_IN = {"cut": "cut", "mask": "masked", "summary": "summarised", "edit": "sent"}


@dataclass(frozen=True)
class ContextMap:
    rows: list[Entry]
    """The messages, one conversation after another.

    The first few-shot example stands for them all. A large map shows only the results of each turn, because
    rows that alternate and are thinner than a pixel draw false bands.
    """
    steps: list[int]
    cells: NDArray[np.int8]
    """By row and call, an index into FATES."""
    stride: int = 1
    """A long run shows only every nth call, and this is n. The last call is always shown."""


def agent_calls(trace: Trace) -> list[tuple[Step, ModelDetail]]:
    """Returns the agent's own model calls, without those that a memory or a tool made."""
    calls = {step.id for step in trace.steps if step.kind in ("model", "tool")}
    return [
        (step, step.detail)
        for step in trace.steps
        if isinstance(step.detail, ModelDetail) and step.detail.offered and not _is_inside(step, calls)
    ]


def memory_calls(trace: Trace) -> list[Step]:
    asks = {step.id for step in trace.steps if step.kind == "model"}
    return [step for step in trace.steps if step.kind == "model" and _is_inside(step, asks)]


def _is_inside(step: Step, paths: set[str]) -> bool:
    return any(step.id[:end] in paths for end, sign in enumerate(step.id) if sign == "/")


def context_map(trace: Trace) -> ContextMap:
    calls = agent_calls(trace)
    offered = {detail.conversation: detail.offered[-1][1] for _, detail in calls}
    stride = ceil(len(calls) / MAX_COLUMNS) or 1
    calls = calls[::-stride][::-1]
    order = {name: i for i, name in enumerate(offered)}
    history = sorted(
        (entry for entry in trace.entries if 0 <= entry.position <= offered.get(entry.conversation, -1)),
        key=lambda entry: (order[entry.conversation], entry.position),
    )
    starts = {entry.conversation: row for row, entry in enumerate(history) if entry.position == 0}
    stand_ins = {(entry.conversation, entry.position): entry for entry in trace.entries if entry.stand_in}
    cells = np.zeros((len(history), len(calls)), np.int8)
    for column, (_, detail) in enumerate(calls):
        fates: list[tuple[Ranges, str]] = [(detail.offered, "dropped")]
        for first, _ in detail.sent:
            if first < 0 and (entry := stand_ins[detail.conversation, first]).stand_in in _FATE_OF_STAND_IN:
                fates.append((entry.replaces, _FATE_OF_STAND_IN[entry.stand_in]))
        fates += [(tuple(r for r in detail.sent if r[0] >= 0), "sent"), (detail.retrieved, "retrieved")]
        start = starts[detail.conversation]
        for ranges, fate in fates:
            for first, last in ranges:
                cells[start + first : start + last + 1, column] = FATES.index(fate)
    kept = [
        i for i, entry in enumerate(history) if not (i and entry.part == history[i - 1].part == "example")
    ]
    if len(kept) > MAX_ROWS:
        results = {i for i in kept if history[i].part == "result"}
        users = {i for i in kept if (history[i].part, history[i].message.role) == ("history", "user")}
        calls_and_reminders = {i - 1 for i in results} | {i + 1 for i in results if i + 1 in users}
        kept = [i for i in kept if i in results or i not in calls_and_reminders]
    return ContextMap([history[i] for i in kept], [step.number for step, _ in calls], cells[kept], stride)
