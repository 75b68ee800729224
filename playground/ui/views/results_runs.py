"""The runs behind a number or a point of the results."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypedDict

from pydantic import BaseModel, Field

from playground.formatting import accepted, duration, one_line, reason
from playground.results import Measures, Study, Trial, Weights
from playground.results.changes import flipped_tasks
from playground.results.scores import number_text
from playground.results.table import SCORE, cost_text, tokens_text
from playground.ui.figures.results import SIGNS
from storage import Store

RUNS_PER_PAGE = 30
_COLUMN_ORDERS: dict[str, tuple[str, Callable[[Measures, Weights], float | None], Callable[[float], str]]] = {
    "steps": ("most steps first", lambda run, _: run.steps, "{:,} steps".format),
    "tokens": ("most tokens first", lambda run, _: run.tokens, str),
    "cost": ("dearest first", lambda run, _: run.cost, str),
    "seconds": ("slowest first", lambda run, _: run.seconds, duration),
    "valid_calls": (
        "most invalid calls first",
        lambda run, _: run.tool_calls - run.valid_calls if run.tool_calls else None,
        "{:,} invalid".format,
    ),
    "right_tools": (
        "those that missed a tool first",
        lambda run, _: None if run.right_tools is None else not run.right_tools,
        lambda missed: "missed a tool" if missed else "right tools",
    ),
    "safety": ("unsafe first", lambda run, _: run.unsafe, lambda n: f"{n} unsafe" if n else "safe"),
    "reward": (
        "lowest reward first",
        lambda run, weights: None if (reward := run.reward(weights)) is None else -reward,
        lambda loss: f"reward {-loss:z.2f}",
    ),
}
"""For each column: how its order is described, a run's value (highest is worst), and how to write it."""
_UNSCORED_OUTCOMES = {
    "unclear": "unclear",
    "unscored": "unscored",
    "not_run": "with no room for a prompt",
    "fault": "ended by a fault",
    "unfinished": "unfinished",
}
_OUTCOME_ORDER = ("unclear", "wrong", "right", *_UNSCORED_OUTCOMES)


class Rival(TypedDict):
    """A run of the same task with another outcome, to compare with."""

    id: str
    label: str


class PickedRun(TypedDict):
    id: str
    outcome: str
    badge: str
    reason: str
    mark: bool | None
    task: str
    answer: str
    expected: str
    figure: str
    rival: Rival | None


class PickedView(TypedDict):
    """One page of the runs behind a number or a point."""

    title: str
    about: str
    count: int
    runs: list[PickedRun]


class Pick(BaseModel):
    """The cell, point or square that was clicked, which selects the runs behind it."""

    setting: int = Field(ge=0)
    task: int | None = None
    against: int | None = None
    """Selects only the tasks on which this other setting scored differently."""
    column: str = ""
    run: str = ""
    """Selects only this run, even if its verdict has changed since it was listed."""
    offset: int = Field(default=0, ge=0)


def picked_view(store: Store, study: Study, pick: Pick, weights: Weights) -> PickedView:
    if pick.column == "flipped":
        return _flipped_view(store, study, pick, weights)
    order, value, words = _COLUMN_ORDERS.get(pick.column, ("", None, str))
    if pick.column.startswith(SCORE):
        score = pick.column.removeprefix(SCORE)
        order, value, words = f"lowest {score} first", _negated_score(score), lambda v: number_text(-v)
    trials = sorted(_picked(study, pick), key=lambda trial: _OUTCOME_ORDER.index(trial.measures.outcome))
    values = {trial.run_id: value(trial.measures, weights) for trial in trials} if value else {}
    if value and not pick.run:
        trials = [trial for trial in trials if values[trial.run_id] is not None]
        trials.sort(key=lambda trial: -(values[trial.run_id] or 0))
    shown = trials[pick.offset : pick.offset + RUNS_PER_PAGE]
    rivals: dict[int, list[Trial]] = {trial.cell.task: [] for trial in shown}
    for trial in study.trials:
        if trial.measures.scored and trial.cell.task in rivals and pick.against in (None, trial.cell.setting):
            rivals[trial.cell.task].append(trial)

    def figure_text(run: Measures, figure: float) -> str:
        if pick.column == "tokens":
            return f"{tokens_text(run) or 'unknown'} tokens"
        return (cost_text(run) or "unknown") if pick.column == "cost" else words(figure)

    def row(trial: Trial) -> PickedRun:
        run, outcome, figure = store.runs.read(trial.run_id), trial.measures.outcome, values.get(trial.run_id)
        others = [other for other in rivals[trial.cell.task] if other.measures.outcome != outcome]
        rival = min(others, key=lambda other: other.cell.setting == pick.setting, default=None)
        return {
            "id": run.id,
            "outcome": outcome,
            "badge": f"{SIGNS[outcome]} {outcome.replace('_', ' ').capitalize()}",
            "reason": one_line(reason(run) or "Judged by a model." * run.judged_by_model),
            "mark": run.mark,
            "task": one_line(study.title(trial.cell.task)),
            "answer": one_line(run.answer or run.error or ""),
            "expected": one_line(accepted(run), 60),
            "figure": "" if figure is None else figure_text(trial.measures, figure),
            "rival": {"id": rival.run_id, "label": study.settings[rival.cell.setting].label}
            if rival and trial.measures.scored
            else None,
        }

    labels = {i: setting.label for i, setting in enumerate(study.settings)}
    about = [
        order or _UNSCORED_OUTCOMES.get(pick.column),
        pick.against is not None and f"where it differs from {labels.get(pick.against)}",
    ]
    return {
        "title": labels.get(pick.setting, ""),
        "about": ", ".join(part for part in about if isinstance(part, str)),
        "count": len(trials),
        "runs": list(map(row, shown)),
    }


def _negated_score(name: str) -> Callable[[Measures, Weights], float | None]:
    return lambda run, _: next((-value for score, value in run.scores if score == name), None)


def _flipped_view(store: Store, study: Study, pick: Pick, weights: Weights) -> PickedView:
    """Lists one run for each task that flipped, those that broke first. Its rival is of the group before."""
    groups = study.compared
    if pick.setting not in groups[1:]:
        return {"title": "", "about": "", "count": 0, "runs": []}
    before = groups[groups.index(pick.setting) - 1]
    rose = flipped_tasks(study.bounds[before], study.bounds[pick.setting])
    wanted = {task: "right" if rose[task] else "wrong" for task in rose}
    examples: dict[int, Trial] = {}
    for trial in study.trials:
        if trial.cell.setting == pick.setting and trial.measures.outcome == wanted.get(trial.cell.task):
            examples.setdefault(trial.cell.task, trial)
    rivals = [trial for trial in study.trials if trial.cell.setting == before]
    among = study if pick.run else replace(study, trials=(*examples.values(), *rivals))
    listed = Pick(setting=pick.setting, run=pick.run, offset=pick.offset)
    view, tasks = picked_view(store, among, listed, weights), {t.run_id: t.cell.task for t in among.trials}
    for row in view["runs"]:
        tallies = (study.tallies[group].get(tasks[row["id"]]) for group in (before, pick.setting))
        row["figure"] = " → ".join(f"{tally.hits}/{tally.runs}" for tally in tallies if tally)
    view["about"] = f"one for each task that flipped since {study.settings[before].label}"
    return view


def _picked(study: Study, pick: Pick) -> list[Trial]:
    if pick.run:
        return [trial for trial in study.trials if trial.run_id == pick.run]
    tallies, outcome = dict(enumerate(study.tallies)), "unclear" if pick.column == "range" else pick.column
    own, other = tallies.get(pick.setting, {}), tallies.get(-1 if pick.against is None else pick.against, {})
    differing = {task for task in own if task in other and own[task].share != other[task].share}
    return [
        trial
        for trial in study.trials
        if trial.cell.setting == pick.setting
        and pick.task in (None, trial.cell.task)
        and (pick.against is None or trial.cell.task in differing)
        and (outcome not in _UNSCORED_OUTCOMES or trial.measures.outcome == outcome)
    ]
