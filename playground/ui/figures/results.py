"""Plots of results: success by setting, cost and budget, and a heat map of tasks."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Any, NamedTuple

import plotly.graph_objects as go

from playground.results import Results, Study
from playground.results.labels import labels
from playground.results.measures import settings_of
from playground.results.sentences import either_way, percent, span
from playground.results.summary import Standing
from playground.results.table import cost_text, tokens_text
from playground.ui.figures import Figure, build_figure, plot_label
from storage.records import digest

COLOURS = ("#6d64f0", "#c2620c", "#14a394", "#db2777", "#3b82f6", "#65a30d", "#8894a8")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "x", "star")
DASHES = ("solid", "dash", "dot", "dashdot")
MAX_NAMES = 8
"""With more settings than this, plots show their ranks in the table in place of their names."""
_SHARE = {"tickformat": ".0%", "fixedrange": True, "tick0": 0, "dtick": 0.25}
_SUCCESS = _SHARE | {"range": [-0.14, 1.08], "title": {"text": "success"}}
_MARGIN = {"l": 56, "r": 16, "t": 10, "b": 42}
NumberedRows = Sequence[tuple[int, Standing]]
SIGNS = {
    "right": "✓",
    "wrong": "✕",
    "unclear": "?",
    "unscored": "○",
    "not_run": "∅",
    "fault": "▲",
    "unfinished": "■",
}
_NONE = "rgba(136,148,168,.12)"
_VERDICTS = [
    [0, _NONE],
    [0.49, _NONE],
    [0.5, "rgba(225,70,60,.38)"],
    [0.75, "rgba(230,170,40,.38)"],
    [1, "rgba(34,170,100,.38)"],
]
"""A colour scale from -1, which means no verdict, through 0 for all wrong to 1 for all right."""


def _setting_names(results: Results, width: int, lines: int) -> list[str]:
    settings = results.study.settings
    if len(settings) > MAX_NAMES:
        ranking = results.ranking
        return [str(ranking.index(i) + 1) for i in range(len(settings))]
    return [plot_label(setting.label, width, lines) for setting in settings]


def success_figure(results: Results) -> Figure | None:
    ranking = results.ranking
    if not (rows := sorted(_scored(results), key=lambda row: ranking.index(row[0]))):
        return None
    places = list(range(len(rows)))
    dots = go.Scatter(
        **_dots(rows, "x"),
        y=places,
        mode="markers+text",
        text=[percent(row.success or 0) for _, row in rows],
        textposition="top center",
        textfont={"size": 11},
        marker={"color": COLOURS[0], "size": 10},
    )
    return build_figure(
        [dots],
        xaxis=_SHARE | {"range": [-0.03, 1.03], "title": {"text": "success, with its 95% interval"}},
        yaxis={
            "tickvals": places,
            "ticktext": [plot_label(row.setting.label, 40, 2) for _, row in rows],
            "range": [len(rows) - 0.5, -0.7],
            "ticklabelstandoff": 8,
            "automargin": True,
            "fixedrange": True,
            "zeroline": False,
        },
        margin=_MARGIN,
        meta={"height": 60 + 34 * len(rows)},
    )


def is_priced(results: Results) -> bool:
    costs = [row.cost if cost_text(row) else None for _, row in _scored(results)]
    return any(costs) and None not in costs


def frontier(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Return the (cost, success) points that no point at the same or a lower cost beats."""
    best: list[tuple[float, float]] = []
    for point in sorted(points, key=lambda point: (point[0], -point[1])):
        if not best or point[1] > best[-1][1]:
            best.append(point)
    return best


def cost_figure(results: Results) -> Figure | None:
    if not (rows := _scored(results)):
        return None
    dollars, short = is_priced(results), _setting_names(results, 24, 2)
    points = [((row.cost if dollars else row.tokens) or 0, row.success or 0) for _, row in rows]
    best, most = frontier(points), max(x for x, _ in points) or 1
    line = go.Scatter(
        x=[x for x, _ in best],
        y=[y for _, y in best],
        mode="lines",
        line={"color": COLOURS[2], "dash": "dash", "width": 1.5},
        hoverinfo="skip",
    )
    spent = [cost_text(row) if dollars else f"{tokens_text(row) or 'unknown'} tokens" for _, row in rows]
    shared = _dots(rows, "y")
    shared["hovertext"] = [f"{hint}<br>{x} a run" for hint, x in zip(shared["hovertext"], spent, strict=True)]
    shared["error_y"] |= {"color": "rgba(136,148,168,.55)"}
    dots = go.Scatter(
        **shared,
        x=[x for x, _ in points],
        mode="markers+text",
        text=_uncrowded([short[i] for i, _ in rows], points, most),
        textposition="bottom right",
        textfont={"size": 11},
        marker={
            "size": 11,
            "color": [COLOURS[2 if point in best else 0] for point in points],
            "symbol": ["diamond" if point in best else "circle" for point in points],
        },
    )
    title = "cost of a run" if dollars else "tokens in a run"
    return build_figure(
        [line, dots],
        showlegend=False,
        xaxis={"title": {"text": title}, "range": [0, most * 1.25], "tickprefix": "$" * dollars},
        yaxis=_SUCCESS,
        margin=_MARGIN,
    )


def _uncrowded(texts: list[str], points: list[tuple[float, float]], most: float) -> list[str]:
    """Blank each name that would run into another point. The hover text still has it."""
    shown = []
    for i, (text, (x, y)) in enumerate(zip(texts, points, strict=True)):
        room = most * 0.009 * (2 + max(map(len, text.split("<br>"))))
        crowded = any(
            abs(y - b) < 0.06 and (x, i) < (a, j) and a < x + room for j, (a, b) in enumerate(points)
        )
        shown.append("" if crowded else text)
    return shown


def budgets(results: Results) -> list[int | None]:
    found = {setting.spec.get("budget") for setting in results.study.settings}
    return sorted(found, key=lambda budget: (budget is None, budget))


def budget_figure(results: Results) -> Figure | None:
    """Plot success against budget, with a line for each group of settings that differ only in budget."""
    order, groups, specs = budgets(results), dict[str, list[tuple[int, Standing]]](), {}
    for i, row in sorted(_scored(results), key=lambda row: order.index(row[1].setting.spec.get("budget"))):
        spec = settings_of(row.setting.spec) | {"budget": None}
        groups.setdefault(key := digest(spec), []).append((i, row))
        specs[key] = spec
    styles = zip(labels(list(specs.values())), cycle(COLOURS), cycle(SYMBOLS), cycle(DASHES))
    lines = []
    for n, (rows, (name, colour, symbol, dash)) in enumerate(zip(groups.values(), styles, strict=True)):
        aside = (n - (len(groups) - 1) / 2) * min(0.03, 0.3 / len(groups))
        lines.append(
            go.Scatter(
                **_dots(rows, "y"),
                x=[order.index(row.setting.spec.get("budget")) + aside for _, row in rows],
                name=plot_label(name, 30, 2),
                mode="lines+markers",
                line={"color": colour, "dash": dash},
                marker={"symbol": symbol, "size": 9},
            )
        )
    xaxis = {
        "title": {"text": "budget: the most tokens in a prompt"},
        "tickvals": list(range(len(order))),
        "ticktext": [f"{budget:,}" if budget else "none" for budget in order],
        "fixedrange": True,
        "zeroline": False,
    }
    return (
        build_figure(lines, xaxis=xaxis, yaxis=_SUCCESS, margin=_MARGIN, legend={"y": 0.5}) if lines else None
    )


def _scored(results: Results) -> NumberedRows:
    return [(i, row) for i, row in enumerate(results.standings) if row.success is not None]


def _dots(rows: NumberedRows, axis: str) -> dict[str, Any]:
    shares = [row.success or 0 for _, row in rows]
    return {
        axis: shares,
        f"error_{axis}": {
            "array": [row.interval[1] - share for (_, row), share in zip(rows, shares, strict=True)],
            "arrayminus": [share - row.interval[0] for (_, row), share in zip(rows, shares, strict=True)],
            "thickness": 1.5,
        },
        "customdata": [json.dumps({"setting": i}) for i, _ in rows],
        "hoverinfo": "text",
        "hovertext": [
            f"{plot_label(row.setting.label)}<br>{percent(share)} ({span(row.interval)}%), "
            f"{row.correct:,} of {row.scored:,} right"
            + (
                f"<br>{row.outcomes['unclear']:,} unclear: could be {either_way(row.success_range)}"
                if row.success_range
                else ""
            )
            for (_, row), share in zip(rows, shares, strict=True)
        ],
    }


class HeatCell(NamedTuple):
    value: float
    text: str
    hint: str
    pick: dict[str, Any]


def task_order(study: Study) -> list[int]:
    """Order the tasks: those on which settings disagree most come first, then the hardest."""

    def rank(task: int) -> tuple[float, float]:
        shares = [tasks[task].share for tasks in study.tallies if task in tasks]
        return (min(shares) - max(shares), sum(shares) / len(shares)) if shares else (1, 0)

    return sorted({trial.cell.task for trial in study.trials}, key=lambda task: (rank(task), task))


def tasks_figure(results: Results, tasks: Sequence[int]) -> Figure | None:
    study, shown = results.study, set(tasks)
    outcomes: dict[tuple[int, int], list[str]] = {}
    for cell, _, measures in study.trials:
        if cell.task in shown:
            outcomes.setdefault((cell.setting, cell.task), []).append(measures.outcome)

    def heat_cell(setting: int, task: int) -> HeatCell:
        found, tally = outcomes.get((setting, task), []), study.tallies[setting].get(task)
        text = " ".join(SIGNS[outcome] for outcome in found)
        if len(found) > 1 and (len(found) > 5 or len(study.settings) > 8):
            text = f"{tally.hits}/{tally.runs}" if tally else SIGNS[found[0]]
        counts = (
            ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in Counter(found).items())
            or "no run"
        )
        name = plot_label(study.settings[setting].label)
        hint = f"{plot_label(study.title(task))}<br><b>{name}</b>: {counts}"
        return HeatCell(tally.share if tally else -1, text, hint, {"setting": setting, "task": task})

    rows = [(study.title(t), [heat_cell(s, t) for s in results.ranking]) for t in tasks]
    return _heat_map(results, rows, colorscale=_VERDICTS, zmin=-1, zmax=1)


def _heat_map(results: Results, rows: list[tuple[str, list[HeatCell]]], **colours: Any) -> Figure | None:
    if not rows:
        return None
    count, grid = len(results.standings), [cells for _, cells in rows]
    names = _setting_names(results, max(8, 64 // count), 3)
    numbered = count <= MAX_NAMES and results.study.by_settings
    heads = [
        f"<b>{rank}</b><br>{names[setting]}" if numbered else names[setting]
        for rank, setting in enumerate(results.ranking, 1)
    ]
    top = 22 + 15 * max(head.count("<br>") + 1 for head in heads)
    heat = go.Heatmap(
        z=[[cell.value for cell in row] for row in grid],
        text=[[cell.text for cell in row] for row in grid],
        hovertext=[[cell.hint for cell in row] for row in grid],
        customdata=[[json.dumps(cell.pick) for cell in row] for row in grid],
        texttemplate="%{text}",
        textfont={"size": 12 if count <= 16 else 9},
        hoverinfo="text",
        showscale=False,
        xgap=3,
        ygap=3,
        **colours,
    )
    axis = {"fixedrange": True, "showgrid": False, "zeroline": False, "ticks": ""}
    return build_figure(
        [heat],
        xaxis=axis | {"side": "top", "tickvals": list(range(count)), "ticktext": heads, "tickangle": 0},
        yaxis=axis
        | {
            "tickvals": list(range(len(rows))),
            "ticktext": [plot_label(name, 44, 1) for name, _ in rows],
            "autorange": "reversed",
            "ticklabelstandoff": 8,
            "automargin": True,
        },
        margin={"l": 46, "r": 16, "t": top, "b": 10},
        height=(height := top + 10 + 24 * len(rows)),
        meta={"height": height},
    )
