"""Plots the context map: what became of each message at each model call."""

from typing import TypedDict

import numpy as np
import plotly.graph_objects as go

from playground.analysis.context_map import FATES, ContextMap
from playground.analysis.threads import step_label
from playground.ui.figures import Figure, build_figure, plot_label

_STYLES = {
    "not yet said": ("", "rgba(0,0,0,0)"),
    "sent": ("·", "#7dd3c7"),
    "retrieved": ("↩", "#4d8ef7"),
    "cut": ("✂", "#f7d154"),
    "masked": ("M", "#b9a8f5"),
    "summarised": ("Σ", "#f08cba"),
    "dropped": ("✕", "#d9690a"),
}
MAX_TICKS = 16
MAX_SIGNED_CALLS = 60


class LegendEntry(TypedDict):
    name: str
    sign: str
    colour: str


LEGEND = [LegendEntry(name=fate, sign=_STYLES[fate][0], colour=_STYLES[fate][1]) for fate in FATES]


def context_figure(found: ContextMap, labels: list[str], max_labels: int) -> Figure:
    """Draw cells with signs and gaps while they are large enough, and else bands of colour to zoom into."""
    rows, calls = found.cells.shape
    roomy = rows <= 1.5 * max_labels and calls <= MAX_SIGNED_CALLS
    scale = [((i + end) / len(FATES), entry["colour"]) for i, entry in enumerate(LEGEND) for end in (0, 1)]
    signs = np.array([entry["sign"] for entry in LEGEND])[found.cells].tolist() if roomy else None
    cells = go.Heatmap(
        z=found.cells,
        zmin=-0.5,
        zmax=len(FATES) - 0.5,
        colorscale=scale,
        showscale=False,
        hoverinfo="none",
        xgap=2 * (calls <= MAX_SIGNED_CALLS),
        ygap=2 * roomy,
        text=signs,
        texttemplate="%{text}" if roomy else None,
        textfont={"size": 11, "color": "#1a2133"},
    )
    down, across = range(0, rows, -(-rows // max_labels)), range(0, calls, -(-calls // MAX_TICKS))
    title = f"one model call in {found.stride:,}, at step" if found.stride > 1 else "model call at step"
    plain = {"showgrid": False, "zeroline": False, "fixedrange": roomy}
    return build_figure(
        [cells],
        xaxis=plain
        | {
            "title": {"text": title, "standoff": 4, "font": {"size": 11}},
            "range": [-0.5, max(calls, 6) - 0.5],
            "tickvals": list(across),
            "ticktext": [step_label(found.steps[column]) for column in across],
        },
        yaxis=plain
        | {
            "range": [max(rows, 8) - 0.5, -0.5],
            "tickvals": list(down),
            "ticktext": [plot_label(labels[row][:33] + "…" * (len(labels[row]) > 33), 40, 1) for row in down],
            "automargin": True,
            "ticklabelstandoff": 4,
        },
    )
