"""A study is a set of measured runs, arranged by setting and task. Results are computed from one."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import fmean
from typing import Any, NamedTuple

from playground.analysis.runs import prompt_edits
from playground.analysis.statistics import Bounds, Tally
from playground.analysis.task_titles import task_titles
from playground.results.labels import labels, renamed, settings_in_words
from playground.results.measures import (
    RULES,
    Measures,
    Outcome,
    measure,
    measures_of,
    settings_of,
)
from storage import Store, StoreError
from storage.experiments import Cell, Experiment, Setting, Task
from storage.records import decode, digest


class Trial(NamedTuple):
    cell: Cell
    run_id: str
    measures: Measures


@dataclass(frozen=True)
class Study:
    name: str
    settings: tuple[Setting, ...]
    tasks: tuple[Task, ...]
    trials: tuple[Trial, ...]
    experiment_id: str | None = None
    titles: tuple[str, ...] = ()
    """The tasks' titles, once `in_words` has made them."""

    def title(self, task: int) -> str:
        return self.titles[task] if self.titles else self.tasks[task].text

    @cached_property
    def tallies(self) -> list[dict[int, Tally]]:
        """Counts each setting's scored runs, by task."""
        return self._tallied(lambda run: run.scored, lambda run: run.outcome == "right")

    @cached_property
    def bounds(self) -> list[Bounds]:
        """For each setting, its tallies with the unclear runs left out, as wrong and as right."""

        def judged(run: Measures) -> bool:
            return run.scored or run.outcome == "unclear"

        low = self._tallied(judged, lambda run: run.outcome == "right")
        high = self._tallied(judged, lambda run: run.outcome != "wrong")
        return list(map(Bounds, self.tallies, low, high))

    def run_ids(self, outcome: Outcome | None = None) -> list[str]:
        """Returns the ids of the runs with this outcome, or of all runs."""
        return [trial.run_id for trial in self.trials if outcome in (None, trial.measures.outcome)]

    def proven_success(self) -> list[float]:
        """Returns each setting's success for --min-success, where unclear and unstarted runs fail."""
        tallies = self._tallied(
            lambda run: run.scored or run.stale_verdict or run.outcome in ("unclear", "not_run"),
            lambda run: run.outcome == "right" and not run.stale_verdict,
        )
        return [round(fmean([tally.share for tally in tasks.values()] or [0]), 12) for tasks in tallies]

    def _tallied(
        self, counts: Callable[[Measures], bool], right: Callable[[Measures], bool]
    ) -> list[dict[int, Tally]]:
        counted = [trial for trial in self.trials if counts(trial.measures)]
        runs = Counter(trial.cell[:2] for trial in counted)
        hits = Counter(trial.cell[:2] for trial in counted if right(trial.measures))
        found: list[dict[int, Tally]] = [{} for _ in self.settings]
        for (setting, task), count in runs.items():
            found[setting][task] = Tally(hits[setting, task], count)
        return found


def in_words(study: Study) -> Study:
    """Returns the study as the page shows it, with labels in words and short titles for its tasks."""
    settings = settings_in_words(study.settings) if study.experiment_id else study.settings
    titles = tuple(task_titles([task.text for task in study.tasks]))
    name = renamed(study.name, study.settings, settings)
    return replace(study, name=name, settings=settings, titles=titles)


def experiments_in_words(store: Store) -> list[Experiment]:
    """Returns every experiment, newest first, under the name that the page shows."""
    found = []
    for experiment in store.experiments.all():
        settings = store.experiments.settings(experiment.id)
        found.append(
            replace(experiment, name=renamed(experiment.name, settings, settings_in_words(settings)))
        )
    return found


def study_of(store: Store, experiment_id: str) -> Study:
    """Returns the study of an experiment's ended trials. It reads only runs that changed since last time."""
    experiment = store.experiments.get(experiment_id)
    design = store.experiments.design(experiment.id)
    store.runs.mark_interrupted()
    tasks, trials = design.tasks.tasks, []
    for cell, run_id, kept in store.experiments.trials(experiment.id, RULES):
        try:
            measures = decode(kept, Measures) if kept else measure(store, run_id, tasks[cell.task])
        except StoreError:  # A retry has deleted it meanwhile.
            continue
        trials.append(Trial(cell, run_id, measures))
    return Study(experiment.name, design.settings, tasks, tuple(trials), experiment.id)


def study_of_runs(store: Store, run_ids: Iterable[str]) -> Study:
    """Returns the study of any runs. Those with the same settings and the same task count as repeats."""
    runs = sorted({run.id: run for run in map(store.runs.get, run_ids)}.values(), key=lambda run: run.created)
    groups: dict[str, int] = {}
    asked: dict[str, int] = {}
    repeats: Counter[tuple[int, int]] = Counter()
    specs: list[dict[str, Any]] = []
    tasks: list[Task] = []
    trials = []
    design = cache(store.experiments.design)
    for run in runs:
        trace = store.trace(run.id)
        spec, given = settings_of(run.spec | {"prompt_edits": prompt_edits(trace)}), None
        if place := store.experiments.place_of(run.id):  # What its task added is not a setting.
            made, at = design(place[0]), place[1]
            spec, given = settings_of(made.settings[at.setting].spec), made.tasks.tasks[at.task]
        if (setting := groups.setdefault(digest(spec), len(groups))) == len(specs):
            specs.append(spec)
        if (task := asked.setdefault(digest(run.task, run.spec.get("earlier", ())), len(asked))) == len(
            tasks
        ):
            tasks.append(Task(str(task + 1), {"task": run.task, "expected": run.spec.get("expected")}))
        cell = Cell(setting, task, repeats[setting, task])
        repeats[setting, task] += 1
        trials.append(Trial(cell, run.id, measures_of(store, trace, given)))
    settings = tuple(map(Setting, labels(specs), specs))
    return Study("Chosen runs", settings, tuple(tasks), tuple(sorted(trials, key=lambda trial: trial.cell)))
