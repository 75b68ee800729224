"""The runs behind a figure of the results."""

from collections.abc import Callable

from pydantic import BaseModel, Field

from playground.analysis.wording import accepted, duration, one_line, reason
from playground.experiments.results import Measures, Study, Trial, Weights
from playground.experiments.results.table import cost_text, tokens_text
from playground.service.diagnosing import KINDS
from playground.ui.figures.result_maps import SIGNS
from playground.ui.views import View
from storage import Store

RUNS_A_PAGE = 30
_FIGURES: dict[str, tuple[str, Callable[[Measures, Weights], float | None], Callable[[float], str]]] = {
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
"""For a column: the order in words, a run's value with the worst highest, and that value in words."""
_APART = {
    "unclear": "unclear",
    "unscored": "unscored",
    "not_run": "with no room for a prompt",
    "fault": "ended by a fault",
    "unfinished": "unfinished",
}
_ORDER = ("unclear", "wrong", "right", *_APART)


class Pick(BaseModel):
    setting: int = Field(ge=0)
    task: int | None = None
    against: int | None = None
    """Only the tasks on which this other setting scored differently."""
    finding: str = ""
    column: str = ""
    run: str = ""
    """Only this one, whatever has become of it."""
    offset: int = Field(default=0, ge=0)


def picked_view(store: Store, study: Study, pick: Pick, weights: Weights) -> View:
    order, value, words = _FIGURES.get(pick.column, ("", None, str))
    trials = sorted(_picked(study, pick), key=lambda trial: _ORDER.index(trial.measures.outcome))
    values = {trial.run_id: value(trial.measures, weights) for trial in trials} if value else {}
    if value and not pick.run:
        trials = [trial for trial in trials if values[trial.run_id] is not None]
        trials.sort(key=lambda trial: -(values[trial.run_id] or 0))
    shown = trials[pick.offset : pick.offset + RUNS_A_PAGE]
    rivals: dict[int, list[Trial]] = {trial.cell.task: [] for trial in shown}
    for trial in study.trials:
        if trial.measures.scored and trial.cell.task in rivals and pick.against in (None, trial.cell.setting):
            rivals[trial.cell.task].append(trial)

    def figure_text(run: Measures, figure: float) -> str:
        if pick.column == "tokens":
            return f"{tokens_text(run) or 'unknown'} tokens"
        return (cost_text(run) or "unknown") if pick.column == "cost" else words(figure)

    def row(trial: Trial) -> View:
        run, outcome, figure = store.runs.read(trial.run_id), trial.measures.outcome, values.get(trial.run_id)
        others = [other for other in rivals[trial.cell.task] if other.measures.outcome != outcome]
        rival = min(others, key=lambda other: other.cell.setting == pick.setting, default=None)
        return {
            "id": run.id,
            "outcome": outcome,
            "badge": f"{SIGNS[outcome]} {outcome.replace('_', ' ').capitalize()}",
            "reason": one_line(reason(run) or "Judged by a model." * run.judged_by_model),
            "mark": run.mark,
            "task": one_line(run.task),
            "answer": one_line(run.answer or run.error or ""),
            "expected": one_line(accepted(run), 60),
            "figure": "" if figure is None else figure_text(trial.measures, figure),
            "rival": {"id": rival.run_id, "label": study.settings[rival.cell.setting].label}
            if rival and trial.measures.scored
            else None,
        }

    labels = {i: setting.label for i, setting in enumerate(study.settings)}
    about = [
        order or _APART.get(pick.column),
        KINDS.get(pick.finding),
        pick.against is not None and f"where it differs from {labels.get(pick.against)}",
    ]
    return {
        "title": labels.get(pick.setting, ""),
        "about": ", ".join(part for part in about if isinstance(part, str)),
        "count": len(trials),
        "runs": list(map(row, shown)),
    }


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
        and (not pick.finding or pick.finding in trial.measures.findings)
        and (outcome not in _APART or trial.measures.outcome == outcome)
    ]
