"""Builds plotly figures. Their colours suit both themes; the page sets those of text and grid."""

import html
import textwrap
from typing import Any, TypedDict

import plotly.graph_objects as go


class Figure(TypedDict):
    """A figure in plotly's own JSON format, which the page hands to plotly.js."""

    data: list[dict[str, Any]]
    layout: dict[str, Any]


def plot_label(text: str, width: int = 60, lines: int = 8) -> str:
    """Wrap and escape a text, because plotly reads tags and links in every label."""
    wrapped = textwrap.wrap(text[: width * lines * 2], width)
    if len(wrapped) > lines:
        wrapped[lines - 1 :] = [f"{wrapped[lines - 1][: width - 1]}…"]
    return "<br>".join(html.escape(line, quote=False) for line in wrapped)


def build_figure(traces: list[Any], **layout: Any) -> Figure:
    """Build a figure from its traces, with `layout` laid over the defaults that all plots share."""
    figure = go.Figure(
        traces,
        {
            "template": {},
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "margin": {"l": 46, "r": 10, "t": 8, "b": 38},
            "legend": {
                "orientation": "h",
                "y": 1,
                "yanchor": "bottom",
                "traceorder": "normal",
                "font": {"size": 11},
            },
            "hoverlabel": {"align": "left"},
        }
        | layout,
    ).to_dict()
    return {"data": figure["data"], "layout": figure["layout"]}
