"""Messages against model calls."""

from typing import TypedDict

import numpy as np
import plotly.graph_objects as go

from playground.analysis.context_map import FATES, ContextMap
from playground.ui.figures import Figure, finish, label

_LOOKS = {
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


KEY = [LegendEntry(name=fate, sign=_LOOKS[fate][0], colour=_LOOKS[fate][1]) for fate in FATES]


def context_figure(found: ContextMap, labels: list[str], most_labels: int) -> Figure:
    """Signs and gaps while the cells are large enough; beyond that, bands of colour that can be zoomed."""
    rows, calls = found.cells.shape
    roomy = rows <= 1.5 * most_labels and calls <= MAX_SIGNED_CALLS
    scale = [((i + end) / len(FATES), look["colour"]) for i, look in enumerate(KEY) for end in (0, 1)]
    signs = np.array([look["sign"] for look in KEY])[found.cells].tolist() if roomy else None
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
    down, across = range(0, rows, -(-rows // most_labels)), range(0, calls, -(-calls // MAX_TICKS))
    title = f"one model call in {found.stride:,}, at step" if found.stride > 1 else "model call at step"
    plain = {"showgrid": False, "zeroline": False, "fixedrange": roomy}
    return finish(
        [cells],
        xaxis=plain
        | {
            "title": {"text": title, "standoff": 4, "font": {"size": 11}},
            "range": [-0.5, max(calls, 6) - 0.5],
            "tickvals": list(across),
            "ticktext": [found.steps[column] for column in across],
        },
        yaxis=plain
        | {
            "range": [max(rows, 8) - 0.5, -0.5],
            "tickvals": list(down),
            "ticktext": [label(labels[row][:33] + "…" * (len(labels[row]) > 33), 40, 1) for row in down],
            "automargin": True,
            "ticklabelstandoff": 4,
        },
    )
