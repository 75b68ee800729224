"""Plots the chance of a right answer against the step that a rerun starts from."""

import plotly.graph_objects as go

from playground.diagnosis.blame import Blame
from playground.ui.figures import Figure, build_figure

LINE, DECIDING = "#6d64f0", "rgba(217,119,6,.18)"


def blame_figure(found: Blame, steps: list[int], right: bool) -> Figure:
    """Plot the reruns. `steps` are all that could be tried, in order; the run's own outcome comes last."""
    places = [steps.index(point.step) for point in found.points]
    shares = [point.right / point.runs for point in found.points]
    hints = [
        f"From step {point.step}: {point.right} of {point.runs} right<br>Credit to "
        + (
            f"step {credit.first}"
            if credit.first == credit.last
            else f"steps {credit.first} to {credit.last}"
        )
        + f": {credit.change * 100:+.0f} points ({' to '.join(f'{x * 100:+.0f}' for x in credit.interval)})"
        for point, credit in zip(found.points, found.credits, strict=True)
    ]
    line = go.Scatter(
        x=[*places, len(steps)],
        y=[*shares, int(right)],
        customdata=[*(point.step for point in found.points), None],
        hovertext=[*hints, "The run's own outcome"],
        hoverinfo="text",
        mode="lines+markers",
        line={"color": LINE},
        marker={"symbol": ["circle"] * len(places) + ["square"], "size": 8},
        error_y={
            "array": [point.interval[1] - share for point, share in zip(found.points, shares, strict=True)],
            "arrayminus": [
                share - point.interval[0] for point, share in zip(found.points, shares, strict=True)
            ],
            "thickness": 1,
        },
    )
    ticks = range(len(steps)) if len(steps) <= 12 else places
    start = steps.index(found.step) if found.step else None
    band = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "fillcolor": DECIDING, "line": {"width": 0}}
    return build_figure(
        [line],
        showlegend=False,
        xaxis={
            "title": {"text": "rerun from step", "standoff": 4},
            "tickvals": [*ticks, len(steps)],
            "ticktext": [*(str(steps[place]) for place in ticks), "end"],
            "tickangle": 0,
            "showgrid": False,
            "zeroline": False,
            "fixedrange": len(steps) < 40,
        },
        yaxis={"title": {"text": "right"}, "range": [-0.06, 1.06], "tickformat": ".0%", "fixedrange": True},
        shapes=[] if start is None else [band | {"x0": start, "x1": start + 1, "layer": "below"}],
    )
