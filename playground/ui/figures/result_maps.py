"""Heat maps with a column for each setting: tasks, and findings by kind."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import plotly.graph_objects as go

from playground.analysis.wording import plural
from playground.experiments.results import Results, Study
from playground.service.diagnosing import KINDS
from playground.ui.figures.common import Figure, finish, label
from playground.ui.figures.results import names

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
"""From -1, which is no verdict, to 1."""
_SHARES = [[0, _NONE], [0.001, "rgba(217,119,6,.16)"], [1, "rgba(217,119,6,.7)"]]


class Square(NamedTuple):
    value: float
    text: str
    hint: str
    pick: dict[str, Any]


def task_order(study: Study) -> list[int]:
    """Those on which settings disagree most come first, then the hardest."""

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

    def square(setting: int, task: int) -> Square:
        found, tally = outcomes.get((setting, task), []), study.tallies[setting].get(task)
        text = " ".join(SIGNS[outcome] for outcome in found)
        if len(found) > 1 and (len(found) > 5 or len(study.settings) > 8):
            text = f"{tally.hits}/{tally.runs}" if tally else SIGNS[found[0]]
        counts = (
            ", ".join(f"{count} {outcome.replace('_', ' ')}" for outcome, count in Counter(found).items())
            or "no run"
        )
        hint = f"{label(study.tasks[task].text)}<br><b>{label(study.settings[setting].label)}</b>: {counts}"
        return Square(tally.share if tally else -1, text, hint, {"setting": setting, "task": task})

    rows = [(study.tasks[t].text, [square(s, t) for s in range(len(study.settings))]) for t in tasks]
    return _map(results, rows, colorscale=_VERDICTS, zmin=-1, zmax=1)


def findings_figure(results: Results) -> Figure | None:
    def square(setting: int, kind: str) -> Square:
        row = results.standings[setting]
        count, runs = row.findings[kind], row.outcomes.total()
        hint = f"<b>{label(row.setting.label)}</b>: {count:,} of {plural(runs, 'run')}"
        return Square(
            count / (runs or 1), f"{count:,}" * bool(count), hint, {"setting": setting, "finding": kind}
        )

    kinds = sum((row.findings for row in results.standings), Counter[str]()).most_common()
    rows = [
        (KINDS.get(kind, kind), [square(s, kind) for s in range(len(results.standings))]) for kind, _ in kinds
    ]
    return _map(results, rows, colorscale=_SHARES, zmin=0)


def _map(results: Results, rows: list[tuple[str, list[Square]]], **colours: Any) -> Figure | None:
    if not rows:
        return None
    count, grid = len(results.standings), [squares for _, squares in rows]
    heads = names(results, max(10, 84 // count), 3)
    top = 14 + 14 * max(head.count("<br>") + 1 for head in heads)
    heat = go.Heatmap(
        z=[[square.value for square in row] for row in grid],
        text=[[square.text for square in row] for row in grid],
        hovertext=[[square.hint for square in row] for row in grid],
        customdata=[[json.dumps(square.pick) for square in row] for row in grid],
        texttemplate="%{text}",
        textfont={"size": 12 if count <= 16 else 9},
        hoverinfo="text",
        showscale=False,
        xgap=3,
        ygap=3,
        **colours,
    )
    axis = {"fixedrange": True, "showgrid": False, "zeroline": False, "ticks": ""}
    return finish(
        [heat],
        xaxis=axis | {"side": "top", "tickvals": list(range(count)), "ticktext": heads, "tickangle": 0},
        yaxis=axis
        | {
            "tickvals": list(range(len(rows))),
            "ticktext": [label(name, 52, 1) for name, _ in rows],
            "autorange": "reversed",
            "ticklabelstandoff": 8,
            "automargin": True,
        },
        margin={"l": 46, "r": 16, "t": top, "b": 10},
        height=(height := top + 10 + 24 * len(rows)),
        meta={"height": height},
    )
