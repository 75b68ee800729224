"""Other views of one run: its context map, timeline, agents' tokens, files, What if and Follow a value."""

import re
from itertools import groupby
from typing import NotRequired, TypedDict

from playground.analysis import budget
from playground.analysis.budget import agent_shares
from playground.analysis.context_map import context_map
from playground.analysis.runs import workspace
from playground.analysis.threads import JOINED, step_label
from playground.analysis.timeline import timeline
from playground.analysis.value_flow import Event, ValueFinder, describe_flow, follow_value
from playground.errors import UsageError
from playground.formatting import one_line
from playground.models import embeddings
from playground.parsing.react import without_thought_label
from playground.service.registry import MEMORIES
from playground.service.what_if import what_if
from playground.ui.figures import Figure
from playground.ui.figures.budget import BudgetFigures, budget_figures, shares_figure
from playground.ui.figures.context_map import LEGEND, LegendEntry, context_figure
from playground.ui.figures.timeline import timeline_figure
from playground.ui.views.text import Piece, marked_pieces
from storage import Store
from storage.records import Entry, Trace

MIN_SLIDER = 2000
SNIPPET_BEFORE, SNIPPET_AFTER = 36, 120
MAX_SPELLINGS = 50
_EVENT_TEXTS = {
    "appeared": ("●", "In {where}"),
    "used": ("→", "Used in {where}"),
    "seen": ("◆", "Seen{by} in {where}"),
    "left": ("✕", "Left the context: {where}"),
    "missing": ("○", "Not seen{by}: {where}"),
    "back": ("↩", "Came back in {where}"),
    "answer": ("★", "In the answer"),
}


class PlotView(TypedDict):
    """A pane that holds one plot, or none if there is nothing to plot."""

    figure: Figure | None


class ContextRow(TypedDict):
    label: str
    position: int | None
    """None in a joined thread, whose positions are not those of any one run."""


class ContextView(PlotView):
    """The context map: what became of each message at each model call."""

    key: list[LegendEntry]
    inferred: bool
    steps: list[int]
    rows: list[ContextRow]


class WhatIfView(TypedDict):
    """The controls of What if, with either the estimate or the `problem` that prevents one."""

    memory: str
    budget: int
    repeatable: bool
    memories: dict[str, str]
    most: float
    problem: NotRequired[str]
    totals: NotRequired[str]
    budgets: NotRequired[BudgetFigures]
    map: NotRequired[ContextView]


class WorkspaceFile(TypedDict):
    name: str
    text: str | None
    step: int | None


class FilesView(TypedDict):
    files: list[WorkspaceFile]


class FollowRow(TypedDict):
    """One thing that happened to a followed value, at one step or several in a row."""

    steps: list[int]
    numbers: str
    kind: str
    sign: str
    what: str
    position: int | None
    snippet: list[Piece]


class FollowView(TypedDict):
    """Where a value appeared, was used and was left out."""

    story: str
    rows: list[FollowRow]
    spellings: list[str]


def context_view(trace: Trace, max_labels: int = 20) -> ContextView:
    found = context_map(trace)
    labels = list(map(_label, found.rows))
    return {
        "figure": context_figure(found, labels, max_labels) if found.steps else None,
        "key": LEGEND,
        "inferred": trace.run.imported and not trace.run.logged,
        "steps": found.steps,
        "rows": [
            {"label": label, "position": None if e.conversation.startswith(JOINED) else e.position}
            for label, e in zip(labels, found.rows, strict=True)
        ],
    }


def timeline_view(trace: Trace) -> PlotView:
    bars = timeline(trace)
    return {"figure": timeline_figure(bars) if bars else None}


def shares_view(trace: Trace) -> PlotView:
    found = agent_shares(trace)
    return {"figure": shares_figure(found) if found else None}


def what_if_view(store: Store, trace: Trace, memory: str | None, size: int) -> WhatIfView:
    """Estimate a run under another memory and budget or, if `memory` is None, under its own."""
    spec = trace.run.spec
    if not memory:
        memory, size = spec["memory"] if spec["memory"] in MEMORIES else "full", spec["budget"] or 0
    longest = max((call.tokens + call.dropped for call in budget.prompt_sizes(trace)), default=0)
    download = embeddings.download_size()
    view: WhatIfView = {
        "memory": memory,
        "budget": size,
        "repeatable": trace.run.repeatable,
        "memories": {
            name: method.label + f" (downloads {download})" * bool(download and method.embeds)
            for name, method in MEMORIES.items()
        },
        "most": max(round(longest * 1.2, -2), size, MIN_SLIDER),
    }
    try:
        estimate = what_if(store, trace, memory, size or None)
    except UsageError as error:
        return {**view, "problem": str(error)}
    return {
        **view,
        "totals": estimate.describe(trace.run),
        "budgets": budget_figures([budget.prompt_sizes(estimate.trace)]),
        "map": {**context_view(estimate.trace, 14), "inferred": False},
    }


def files_view(trace: Trace) -> FilesView:
    texts, changed = workspace(trace)
    names = sorted({*texts, *changed})
    return {"files": [{"name": name, "text": texts.get(name), "step": changed.get(name)} for name in names]}


def _label(entry: Entry) -> str:
    message = entry.message
    if entry.part in ("system", "example"):
        return "System prompt" if entry.part == "system" else "Worked examples"
    name = entry.part if entry.part in ("task", "memory") else message.tool or message.role
    text = without_thought_label(message.content) or ", ".join(call.name for call in message.calls)
    step = f"{step_label(entry.step)} " if entry.step else ""
    return one_line(f"{step}{name.replace('assistant', 'model')}: {text}", 120)


def follow_view(trace: Trace, value: str) -> FollowView:
    finder = ValueFinder(value)
    events = follow_value(trace, finder)
    # Calls in a row that only saw it, or only went without it, share a line.
    groups = groupby(events, lambda e: (e.kind, e.where) if e.kind in ("seen", "missing") else e)
    rows = [_row(list(group), finder) for _, group in groups]
    if events and events[0].kind in ("appeared", "used"):
        rows[0] |= {"kind": "appeared", "sign": "●", "what": f"First appeared in {events[0].where}"}
    return {
        "story": describe_flow(trace, finder, events),
        "rows": rows,
        "spellings": list(finder.spellings)[:MAX_SPELLINGS],
    }


def _row(events: list[Event], finder: ValueFinder) -> FollowRow:
    first, steps = events[0], [event.step for event in events]
    sign, words = _EVENT_TEXTS[first.kind]
    numbers = ", ".join(map(str, steps)) if len(steps) <= 3 else f"{steps[0]} to {steps[-1]}"
    return {
        "steps": steps,
        "numbers": numbers,
        "kind": first.kind,
        "sign": sign,
        "what": words.format(where=first.where, by=f" by {len(steps):,} calls" * (len(steps) > 1)),
        "position": first.position,
        "snippet": _snippet(first.text, finder),
    }


def _snippet(text: str, finder: ValueFinder) -> list[Piece]:
    spans = finder.find(text)
    start, end = max(spans[0][0] - SNIPPET_BEFORE, 0), spans[0][1] + SNIPPET_AFTER
    found = marked_pieces(text[start:end], [(a - start, b - start) for a, b in spans if b <= end])
    for piece in found:
        piece["text"] = re.sub(r"\s+", " ", piece["text"])
    ellipsis = [Piece(text="…")]
    return [*ellipsis * (start > 0), *found, *ellipsis * (end < len(text))]
