"""Tokens by agent or branch, as bars."""

import plotly.graph_objects as go

from playground.analysis.shares import Share
from playground.analysis.wording import marked, plural, token_total
from playground.ui.figures.common import Figure, finish, label

BAR_PIXELS = 22


def shares_figure(shares: list[Share]) -> Figure:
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
    names = {"tickvals": rows, "ticktext": [f"{label(s.name, 44, 1)} " for s in shares], "automargin": True}
    return finish(
        bars,
        barmode="stack",
        height=max(len(shares) * BAR_PIXELS, 90) + 70,
        margin={"l": 10, "r": 130, "t": 28, "b": 30},
        xaxis={"fixedrange": True},
        yaxis=names | {"range": [len(shares) - 0.5, -0.5], "fixedrange": True},
    )


def _hover(share: Share) -> str:
    read, written = (
        marked(f"{count:,}", share.estimated, share.uncounted_calls > 0)
        for count in (share.input_tokens, share.output_tokens)
    )
    return f"<b>{label(share.name)}</b><br>{plural(share.calls, 'call')}, {read} in, {written} out"
