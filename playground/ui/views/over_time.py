"""Over time as the page shows it: a plot of each figure, by day or by version, with a line for each group."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any, NamedTuple, TypedDict

import plotly.graph_objects as go

from playground.formatting import duration, plural
from playground.results import Results
from playground.results.groups import natural_key, words_for
from playground.results.sentences import percent, span
from playground.results.summary import Standing
from playground.results.table import cost_text, score_names, score_text, tokens_text
from playground.ui.figures import Figure, build_figure, plot_label
from playground.ui.figures.results import COLOURS, SYMBOLS
from playground.ui.views.results import MAX_ROWS
from storage.labels import DAY

MAX_LINES = len(COLOURS)
MAX_DAYS_TICKED = 8


class TitledFigure(TypedDict):
    title: str
    figure: Figure


class OverTimeView(TypedDict):
    plots: list[TitledFigure]
    about: str
    by: Sequence[str]
    label_names: Sequence[str]


class _Series(NamedTuple):
    """One of a group's figures: how to get it, and how to write it."""

    title: str
    value: Callable[[Standing], float | None]
    text: Callable[[Standing], str]
    axis: dict[str, Any]


def _series(results: Results) -> list[_Series]:
    def score(name: str) -> _Series:
        return _Series(
            f"{name}, on average", lambda row: row.scores.get(name), lambda row: score_text(row, name), {}
        )

    zero = {"rangemode": "tozero"}
    cost = _Series(
        "Cost of a run",
        lambda row: row.cost if cost_text(row) else None,
        cost_text,
        zero | {"tickprefix": "$", "exponentformat": "none"},
    )
    return [
        _Series(
            "Success, with its 95% interval",
            lambda row: row.success,
            lambda row: f"{percent(row.success or 0)} ({span(row.interval)}%)",
            {"tickformat": ".0%", "range": [-0.05, 1.05], "dtick": 0.25},
        ),
        _Series("Tokens in a run", lambda row: row.tokens if tokens_text(row) else None, tokens_text, zero),
        *[cost] * any(row.cost for row in results.standings),
        _Series("Seconds for a run", lambda row: row.seconds, lambda row: duration(row.seconds or 0), zero),
        *map(score, score_names(results)),
        _Series("Runs", lambda row: row.outcomes.total(), lambda row: f"{row.outcomes.total():,}", zero),
    ]


def over_time_view(results: Results) -> OverTimeView:
    """Plots a study whose last label is the one along the horizontal axis."""
    study = results.study
    *by, over = study.by
    lines: dict[str, dict[str, int]] = defaultdict(dict)
    lacking = 0
    for index, labels in enumerate(study.labels):
        if (place := labels[over]) is None:
            lacking += results.standings[index].outcomes.total()
        else:
            lines[words_for({name: labels[name] for name in by})][place] = index
    places = sorted({place for line in lines.values() for place in line}, key=natural_key)
    plots: list[TitledFigure] = [
        {"title": series.title, "figure": figure}
        for number, series in enumerate(_series(results))
        if (figure := _figure(results, lines, places, series, with_interval=not number))
    ]
    about = [
        plots and f"Each point stands for the runs of one {over}.",
        plots and "Success also moves when the tasks change; Summary compares on the same tasks.",
        lacking and f"{plural(lacking, 'run')} with no {over} {'is' if lacking == 1 else 'are'} not shown.",
        study.left_out,
    ]
    text = " ".join(str(part) for part in about if part)
    return {"plots": plots, "about": text, "by": by, "label_names": study.label_names[:MAX_ROWS]}


def _figure(
    results: Results,
    lines: dict[str, dict[str, int]],
    places: list[str],
    series: _Series,
    with_interval: bool,
) -> Figure | None:
    over, traces = results.study.by[-1], []
    # A version is placed by its index, because plotly would read "1.10" as a number.
    x_of = {place: place if over == DAY else index for index, place in enumerate(places)}
    for (name, line), colour, symbol in zip(lines.items(), cycle(COLOURS), cycle(SYMBOLS)):
        held = ((place, line[place], results.standings[line[place]]) for place in places if place in line)
        if not (points := [point for point in held if series.value(point[2]) is not None]):
            continue
        rows = [row for _, _, row in points]
        bars = {
            "array": [row.interval[1] - (row.success or 0) for row in rows],
            "arrayminus": [(row.success or 0) - row.interval[0] for row in rows],
            "thickness": 1,
            "width": 2,
        }
        traces.append(
            go.Scatter(
                x=[x_of[place] for place, _, _ in points],
                y=list(map(series.value, rows)),
                error_y=bars if with_interval else None,
                name=plot_label(name, 30, 1),
                mode="lines+markers",
                line={"color": colour, "width": 1.5},
                marker={"symbol": symbol, "size": 7},
                customdata=[json.dumps({"setting": index}) for _, index, _ in points],
                hoverinfo="text",
                hovertext=[
                    f"{plot_label(row.setting.label)}<br>{series.text(row)}"
                    f"<br>{plural(row.outcomes.total(), 'run')}"
                    for row in rows
                ],
            )
        )
    if not traces:
        return None
    if over == DAY:
        xaxis: dict[str, Any] = {"type": "date", "tickformat": "%b %-d<br>%Y"}
        xaxis |= {"tickvals": places} if len(places) <= MAX_DAYS_TICKED else {}
    else:
        ticks = range(0, len(places), 1 + len(places) // 20)
        xaxis = {
            "tickvals": list(ticks),
            "ticktext": [plot_label(places[tick], 16, 1) for tick in ticks],
            "range": [-0.5, len(places) - 0.5],
            "zeroline": False,
        }
    return build_figure(
        traces,
        xaxis=xaxis | {"automargin": True},
        yaxis=series.axis | {"fixedrange": True, "automargin": True},
        showlegend=len(lines) > 1,
    )
