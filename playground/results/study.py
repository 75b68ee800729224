"""A study is a set of measured runs, arranged by group and task. Results are computed from one."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from playground.analysis.statistics import Bounds, Tally
from playground.analysis.task_titles import task_titles
from playground.formatting import turns_title
from playground.results.labels import renamed, settings_in_words
from playground.results.measures import RULES, Measures, Outcome, measure
from storage import Store, StoreError
from storage.experiments import Cell, Experiment, Setting, Task
from storage.records import decode

SETTINGS = "settings"
"""The label whose value is all of a run's settings, in words. An experiment is grouped by it."""
MAX_COMPARED = 64
"""Only so many of the largest groups are compared, because the pairs grow with their square."""
Labels = dict[str, str | None]
"""What a group's runs have in common. None is a label that they lack."""


class Trial(NamedTuple):
    cell: Cell
    """Its group, its task, and which try at the task it belongs to. The runs of one thread are one try."""
    run_id: str
    measures: Measures


@dataclass(frozen=True)
class Study:
    name: str
    settings: tuple[Setting, ...]
    """The groups. Their specs are empty unless they are grouped by their settings."""
    tasks: tuple[Task, ...]
    trials: tuple[Trial, ...]
    experiment_id: str | None = None
    titles: tuple[str, ...] = ()
    """The tasks' titles, once `in_words` has made them."""
    by: tuple[str, ...] = (SETTINGS,)
    group_labels: tuple[Labels, ...] = ()
    pair_by: str = "task"
    uncompared: frozenset[int] = frozenset()
    """The groups that are an unknown mix, such as the runs that lack the label."""
    steps_read: bool = True
    """Whether the measures include those that need a run's steps."""
    label_names: tuple[str, ...] = ()
    """The labels that its runs could be grouped by, people's own first."""
    left_out: str = ""
    """A sentence on the selected runs that are not among the trials."""

    @property
    def by_settings(self) -> bool:
        return self.by == (SETTINGS,)

    @property
    def noun(self) -> str:
        """What one of its groups is called."""
        return "setting" if self.by_settings else "group"

    @property
    def memories_idle(self) -> bool:
        """Whether it is known that no memory left anything out of a prompt."""
        return self.steps_read and not any(trial.measures.trimmed for trial in self.trials)

    @cached_property
    def labels(self) -> tuple[Labels, ...]:
        return self.group_labels or tuple({SETTINGS: setting.label} for setting in self.settings)

    @cached_property
    def compared(self) -> list[int]:
        """The groups that are tested against each other. Their results play no part in the choice."""
        sizes = Counter(trial.cell.setting for trial in self.trials)
        groups = [index for index in range(len(self.settings)) if index not in self.uncompared]
        return sorted(sorted(groups, key=lambda index: -sizes[index])[:MAX_COMPARED])

    def title(self, task: int) -> str:
        return self.titles[task] if self.titles else self.tasks[task].text

    @cached_property
    def tallies(self) -> list[dict[int, Tally]]:
        """Counts each setting's scored runs, by task."""
        return self._tallied(lambda run: run.scored, lambda run: run.outcome == "right")

    @cached_property
    def tries(self) -> list[dict[int, Tally]]:
        """Counts each group's scored tries, by task. A try is right if all its scored runs are."""
        right: dict[Cell, bool] = {}
        for cell, _, measures in self.trials:
            if measures.scored:
                right[cell] = right.get(cell, True) and measures.outcome == "right"
        return self._by_task(Counter(c[:2] for c in right), Counter(c[:2] for c in right if right[c]))

    @cached_property
    def bounds(self) -> list[Bounds]:
        """For each setting, its tallies with the unclear runs left out, as wrong and as right."""

        def judged(run: Measures) -> bool:
            return run.scored or run.outcome == "unclear"

        if not any(trial.measures.outcome == "unclear" for trial in self.trials):
            return [Bounds(tasks, tasks, tasks) for tasks in self.tallies]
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
        return self._by_task(runs, hits)

    def _by_task(
        self, runs: Counter[tuple[int, int]], hits: Counter[tuple[int, int]]
    ) -> list[dict[int, Tally]]:
        found: list[dict[int, Tally]] = [{} for _ in self.settings]
        for (setting, task), count in runs.items():
            found[setting][task] = Tally(hits[setting, task], count)
        return found


def in_words(study: Study) -> Study:
    """Returns the study as the page shows it, with labels in words and short titles for its tasks."""
    settings = settings_in_words(study.settings) if study.experiment_id else study.settings
    texts = [turns_title(task.settings.get("earlier", ()), task.text) for task in study.tasks]
    titles = tuple(task_titles(texts))
    if not study.experiment_id:  # An id says which task it is where the texts of its runs differ.
        pairs = zip(study.tasks, titles, strict=True)
        titles = tuple(title if task.numbered else f"{task.id} · {title}" for task, title in pairs)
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
    tasks, trials, scores = design.tasks.tasks, [], store.experiments.scores(experiment.id)
    for cell, run_id, kept in store.experiments.trials(experiment.id, RULES):
        try:
            measures = decode(kept, Measures) if kept else measure(store, run_id, tasks[cell.task])
        except StoreError:  # A retry has deleted it meanwhile.
            continue
        if measures.scores or run_id in scores:  # They change without the run's revision.
            measures = replace(measures, scores=tuple(scores.get(run_id, {}).items()))
        trials.append(Trial(cell, run_id, measures))
    return Study(experiment.name, design.settings, tasks, tuple(trials), experiment.id)
