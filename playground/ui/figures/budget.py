"""Plots of tokens: each prompt by part, their growth across compared runs, and each agent's share."""

from collections.abc import Sequence
from itertools import accumulate, groupby
from math import ceil
from typing import Any

import plotly.graph_objects as go

from playground.analysis.budget import AgentShare, PromptPart, PromptSize
from playground.analysis.diff.steps import Row
from playground.analysis.threads import step_label
from playground.formatting import marked, plural, token_total
from playground.ui.figures import Figure, build_figure, plot_label
from playground.ui.figures.graph import GREY

PARTS: dict[PromptPart, tuple[str, str]] = {
    "unrecorded": ("Unrecorded", "#c9b99a"),
    "system": ("System and tools", "#94a3b8"),
    "example": ("Examples", "#b8c4d6"),
    "task": ("Task", "#3b82f6"),
    "summary": ("Summary", "#db2777"),
    "memory": ("Recalled notes", "#65a30d"),
    "history": ("History", "#8b7cf0"),
    "result": ("Tool results", "#14a394"),
}
BudgetFigures = list[Figure | None]
"""A figure for each run, or None for one that made no model call."""
DROPPED, LIMIT = "#d97706", "#e5484d"
MAX_BARS = 150
"""More bars would be under three pixels wide, and plotly redraws every one at each click."""
MAX_AXIS_RATIO = 4
"""The axis reaches at most this many times the largest prompt, or dropped tokens would flatten it."""
HEADROOM = 1.25
"""The axis is this much taller than the tallest bar, which leaves room for the budget's caption."""
RUN_LINES = [("#b97a00", "dot"), ("#6d64f0", "solid"), ("#0891d1", "dash"), ("#c04bd6", "dashdot")]
"""The colours are those of the runs' letters and marks in compare.css."""
BAR_PIXELS = 22


def budget_figures(runs: Sequence[Sequence[PromptSize]]) -> BudgetFigures:
    """Plot the whole prompts of each run by part, all on one scale."""
    top = _axis_top([call for run in runs for call in run])
    return [_budget_figure(run, top) if run else None for run in runs]


def _axis_top(calls: Sequence[PromptSize]) -> float:
    """Choose the top of the axis. A budget far above the prompts is left off, or the bars would vanish."""
    whole = max((call.tokens + call.dropped for call in calls), default=1)
    tallest = min(whole, MAX_AXIS_RATIO * max((call.tokens for call in calls), default=0)) or whole
    budgets = (call.budget for call in calls if call.budget and call.budget <= 2.5 * tallest)
    return HEADROOM * max([tallest, *budgets])


def _budget_figure(calls: Sequence[PromptSize], top: float) -> Figure:
    size = ceil(len(calls) / MAX_BARS)
    stretches = [calls[first : first + size] for first in range(0, len(calls), size)]
    calls = [max(stretch, key=lambda call: call.tokens) for stretch in stretches]
    steps = [call.step for call in calls]
    title = f"the largest of each {size:,} model calls, at step" if size > 1 else "model call at step"
    about = "≈" if any(call.estimated for call in calls) else ""
    hatched = {"shape": "/", "fgcolor": DROPPED, "bgcolor": "rgba(0,0,0,0)", "size": 6, "solidity": 0.25}
    outline = {"color": DROPPED, "width": 1 if len(calls) < 100 else 0}
    stacks: list[tuple[str, list[int], dict[str, Any]]] = [
        (name, [call.parts.get(part, 0) for call in calls], {"color": colour})
        for part, (name, colour) in PARTS.items()
    ]
    stacks.append(
        ("Dropped", [call.dropped for call in calls], {"color": DROPPED, "pattern": hatched, "line": outline})
    )
    bars = [
        go.Bar(
            name=name,
            x=list(map(step_label, steps)),
            y=[count or None for count in counts],
            marker=marker,
            customdata=steps,
            meta={"from": [stretch[0].step for stretch in stretches]} if size > 1 else None,
            hovertemplate=f"Step %{{x}} · {name}: {about}%{{y:,}}<extra></extra>",
            unselected={"marker": {"opacity": 0.55}},
        )
        for name, counts, marker in stacks
        if any(counts)
    ]
    return build_figure(
        bars,
        barmode="stack",
        showlegend=False,
        xaxis={
            "type": "category",
            "title": {"text": title, "standoff": 4, "font": {"size": 11}},
            "range": [-0.5, max(len(calls), 4) - 0.5],
            "nticks": 12 if steps[-1] < 100 else 7,
            "showgrid": False,
            "tickangle": 0,
            "fixedrange": len(calls) < 40,
        },
        yaxis={"range": [0, top], "fixedrange": True},
        **_budget_line(calls, top),
    )


def _budget_line(calls: Sequence[PromptSize], top: float) -> dict[str, Any]:
    """Draw a dashed line over each series of calls with the same budget, and caption the tightest."""
    budgets = [call.budget for call in calls]
    if not any(budgets):
        return {}
    lines, start, highest = [], -0.5, round(top / HEADROOM)
    for y, stretch in groupby(budgets):
        end = start + len(list(stretch))
        if y and y <= highest:
            style = {"color": LIMIT, "dash": "dash", "width": 1.5}
            lines.append({"type": "line", "x0": start, "x1": end, "y0": y, "y1": y, "line": style})
        start = end
    budget = min(filter(None, budgets))
    text = (
        f"budget {budget:,}, far above these prompts"
        if budget > highest
        else f"dashed line: budget {budget:,}"
    )
    place = {"y": top, "yanchor": "top", "text": text}
    caption = {"xref": "paper", "x": 0, "xanchor": "left", "showarrow": False, "font": {"color": LIMIT}}
    return {"shapes": lines, "annotations": [caption | place | ({} if lines else {"font": {}})]}


def growth_figure(rows: Sequence[Row], letters: str, left_out: Sequence[Row]) -> Figure:
    """Plot each run's running total of tokens. A line stays level where only another run made a call.

    The rows in `left_out` count for no run, as in the table of totals.
    """
    places = [
        i
        for i, row in enumerate(rows)
        if any(cell and cell.step.kind == "model" for cell in row.cells) and row not in left_out
    ]
    traces = []
    for side, (letter, (colour, dash)) in enumerate(zip(letters, RUN_LINES, strict=False)):
        cells = [rows[i].cells[side] for i in places]
        while cells and not cells[-1]:
            cells.pop()
        usages = [cell.step.usage for cell in cells if cell and cell.tokens]
        total = marked("%{y:,}", any(not usage or usage.estimated for usage in usages))
        traces.append(
            go.Scatter(
                name=letter,
                x=list(range(len(cells) + 1)),
                y=[0, *accumulate(cell.tokens if cell else 0 for cell in cells)],
                customdata=[None, *(cell and cell.step.number for cell in cells)],
                mode="lines+markers" if len(places) < 60 else "lines",
                marker={"size": [0, *(6 * bool(cell) for cell in cells)], "opacity": 1, "line": {"width": 0}},
                line={"color": colour, "dash": dash, "width": 2},
                hovertemplate=f"{letter}: {total} so far<extra></extra>",
            )
        )
    first_difference = next((i for i, row in enumerate(rows) if row.state == "differs"), None)
    return build_figure(
        traces,
        legend={"x": 1, "y": 1, "font": {"size": 11}},
        xaxis={
            "title": {"text": "model calls", "standoff": 4, "font": {"size": 11}},
            "showgrid": False,
            "zeroline": False,
            "dtick": 1 if len(places) < 12 else None,
        },
        yaxis={
            "title": {"text": "tokens so far", "font": {"size": 11}},
            "rangemode": "tozero",
            "automargin": True,
        },
        **(
            {}
            if first_difference is None
            else _divergence_line(sum(i < first_difference for i in places), len(places))
        ),
    )


def _divergence_line(x: int, calls: int) -> dict[str, Any]:
    line = {"color": GREY, "dash": "dash", "width": 1.2}
    side = {"xanchor": "right", "xshift": -3} if x > calls / 4 else {"xanchor": "left", "xshift": 3}
    caption = {"text": "runs part here", "showarrow": False, **side}
    return {
        "shapes": [{"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line}],
        "annotations": [caption | {"x": x, "yref": "paper", "y": 1, "yanchor": "top"}],
    }


def shares_figure(shares: list[AgentShare]) -> Figure:
    """Plot the prompt and reply tokens of each agent or branch."""
    rows = list(range(len(shares)))
    hovers = list(map(_hover, shares))
    common = {"y": rows, "orientation": "h", "customdata": [s.step for s in shares], "hoverinfo": "text"}
    totals = [f"{token_total(s)} in {plural(s.calls, 'call')}" for s in shares]
    bars = [
        go.Bar(
            x=[s.input_tokens for s in shares],
            name="prompt",
            marker_color="#8b8ff2",
            hovertext=hovers,
            **common,
        ),
        go.Bar(
            x=[s.output_tokens for s in shares],
            name="reply",
            marker_color="#14a394",
            hovertext=hovers,
            **common,
        ),
    ]
    bars[1].update(
        text=totals, textposition="outside", textfont={"size": 11}, cliponaxis=False, constraintext="none"
    )
    names = {
        "tickvals": rows,
        "ticktext": [f"{plot_label(s.name, 44, 1)} " for s in shares],
        "automargin": True,
    }
    return build_figure(
        bars,
        barmode="stack",
        height=max(len(shares) * BAR_PIXELS, 90) + 70,
        margin={"l": 10, "r": 130, "t": 28, "b": 30},
        xaxis={"fixedrange": True},
        yaxis=names | {"range": [len(shares) - 0.5, -0.5], "fixedrange": True},
    )


def _hover(share: AgentShare) -> str:
    read, written = (
        marked(f"{count:,}", share.estimated, share.uncounted_calls > 0)
        for count in (share.input_tokens, share.output_tokens)
    )
    return f"<b>{plot_label(share.name)}</b><br>{plural(share.calls, 'call')}, {read} in, {written} out"
