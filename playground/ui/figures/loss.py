"""Plots a training job's loss at each step."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from playground.ui.figures import Figure, build_figure

LINES = [("#6d64f0", "solid"), ("#c2620c", "dot")]
MAX_POINTS = 500


def loss_figure(curves: Mapping[str, Sequence[float]]) -> Figure:
    traces = []
    for (name, losses), (colour, dash) in zip(curves.items(), LINES, strict=False):
        every = len(losses) // MAX_POINTS + 1
        traces.append(
            go.Scatter(
                name=name,
                x=list(range(1, len(losses) + 1, every)),
                y=list(losses[::every]),
                mode="lines+markers" if len(losses) < 20 else "lines",
                line={"color": colour, "dash": dash, "width": 2},
                hovertemplate="step %{x}: %{y:.3f}<extra></extra>",
            )
        )
    short = max(map(len, curves.values())) < 12
    return build_figure(
        traces,
        showlegend=len(curves) > 1,
        xaxis={"title": {"text": "step", "standoff": 4}, "showgrid": False, "dtick": 1 if short else None},
        yaxis={"rangemode": "tozero", "automargin": True},
    )
