"""Plots when each step of a run waited and worked."""

from typing import Any

import plotly.graph_objects as go

from playground.analysis.timeline import KINDS, Bar
from playground.formatting import duration, headline
from playground.ui.figures import Figure, build_figure, plot_label

STYLES = {
    "span": ("Branches", "#94a3b8"),
    "model": ("Model", "#8b7cf0"),
    "tool": ("Tools", "#14a394"),
    "lookup": ("Look-ups", "#65a30d"),
    "approval": ("Approvals", "#d97706"),
    "user": ("Simulated user", "#0284c7"),
}
WAITING = {
    "color": "#d97706",
    "pattern": {"shape": "/", "fgcolor": "#d97706", "bgcolor": "rgba(0,0,0,0)", "size": 6, "solidity": 0.25},
    "line": {"color": "#d97706", "width": 1},
}
MIN_BAR_SHARE = 0.002
"""The shortest bar, as a share of the whole run, so that a quick step can still be seen and clicked."""


def timeline_figure(timeline: list[Bar]) -> Figure:
    lanes = sorted({(KINDS.index(one.step.kind), one.lane) for one in timeline})
    rows = {(KINDS[kind], lane): row for row, (kind, lane) in enumerate(lanes)}
    length = max(one.start + one.waited + one.worked for one in timeline) or 1

    def bars(name: str, marker: dict[str, Any], pieces: list[tuple[Bar, float, float]]) -> Any:
        return go.Bar(
            name=name,
            orientation="h",
            y=[rows[one.step.kind, one.lane] for one, _, _ in pieces],
            base=[start for _, start, _ in pieces],
            x=[max(seconds, length * MIN_BAR_SHARE) for _, _, seconds in pieces],
            width=0.7,
            marker=marker,
            customdata=[one.step.number for one, _, _ in pieces],
            hovertext=[
                f"Step {one.step.number} · {name}: {duration(seconds) if one.timed else 'time unknown'}<br>"
                + plot_label(headline(one.step)[0], 60, 2)
                for one, _, seconds in pieces
            ],
            hoverinfo="text",
            unselected={"marker": {"opacity": 0.55}},
        )

    outline = {"color": "rgba(15,23,42,.55)", "width": 1 if len(timeline) < 200 else 0}
    groups: list[tuple[str, dict[str, Any], list[tuple[Bar, float, float]]]] = [
        (
            name,
            {"color": colour, "line": outline},
            [(s, s.start + s.waited, s.worked) for s in timeline if s.step.kind == kind],
        )
        for kind, (name, colour) in STYLES.items()
        if kind != "approval"
    ]
    waits = [
        (s, s.start, s.waited)
        for s in timeline
        if s.waited > length * MIN_BAR_SHARE or s.step.kind == "approval"
    ]
    return build_figure(
        [bars(*group) for group in (*groups, ("Waiting", WAITING, waits)) if group[2]],
        barmode="overlay",
        showlegend=True,
        xaxis={"title": {"text": "seconds", "standoff": 4}, "range": [0, length * 1.01]},
        yaxis={
            "range": [max(len(rows), 4) - 0.5, -0.5],
            "tickvals": list(rows.values()),
            "ticktext": [STYLES[kind][0] + f" {lane + 1}" * bool(lane) for kind, lane in rows],
            "showgrid": False,
            "zeroline": False,
            "fixedrange": True,
            "automargin": True,
            "ticklabelstandoff": 4,
        },
    )
