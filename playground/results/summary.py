"""Computes each group's figures, and the differences between groups."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from math import inf
from statistics import fmean
from typing import NamedTuple

from playground.analysis import statistics
from playground.analysis.statistics import Interval
from playground.results.changes import flipped_tasks
from playground.results.measures import Measures, Outcome, Weights
from playground.results.sentences import Difference, conclusion, left_out, success_range
from playground.results.study import Study
from playground.results.winners import Winner, winners
from storage.experiments import Setting

MAX_K = 100
"""The most tries for which pass^k is listed."""


@dataclass(frozen=True)
class Standing:
    """One group's figures. Means are per run, without faults and unfinished runs. None is unknown."""

    setting: Setting
    outcomes: Counter[Outcome]
    tasks: int
    success: float | None
    interval: Interval
    success_range: Interval | None
    """The success if every unclear run is wrong, and if every one is right. None if no run is unclear."""
    judged_by_model: int
    steps: float | None
    tokens: float | None
    estimated: bool
    cost: float | None
    partial_tokens: bool
    partial_cost: bool
    seconds: float | None
    valid_calls: float | None
    right_tools: float | None
    safety: float | None
    reward: float | None
    passes: dict[int, tuple[float, float]]
    """pass@k and pass^k, by k."""
    findings: Counter[str]
    """How many runs have each kind of finding."""
    scores: dict[str, float]
    """The mean of each score, over the runs that have it."""
    pass_k: list[float]
    """pass^1, pass^2 and so on, for as many tries as at least half of its tasks have."""

    @property
    def runs(self) -> int:
        return self.outcomes.total() - self.outcomes["unfinished"]

    @property
    def correct(self) -> int:
        return self.outcomes["right"]

    @property
    def scored(self) -> int:
        return self.correct + self.outcomes["wrong"]


class Flips(NamedTuple):
    """The tasks on which a group did better or worse than the group before it."""

    since: int
    mended: list[int]
    broke: list[int]


@dataclass(frozen=True)
class Results:
    study: Study
    weights: Weights
    standings: tuple[Standing, ...]
    """In the order of the study's settings."""
    differences: tuple[Difference, ...]
    repeats: int
    """The number of scored tries that most tasks have in a group."""
    unpaired: int
    """Scored runs of a task that no other setting has a verdict on."""
    statements: list[str]
    left_out: str

    @cached_property
    def winners(self) -> list[Winner]:
        return winners(self.study)

    @cached_property
    def ranking(self) -> list[int]:
        """The groups' indices, in the order to show them.

        Settings go by success and then by fewer tokens, with no verdict last. Labels keep their own order.
        """
        if not self.study.by_settings:
            return list(range(len(self.standings)))

        def place(index: int) -> tuple[bool, float, float]:
            row = self.standings[index]
            return row.success is None, -round(row.success or 0, 12), row.tokens or inf

        return sorted(range(len(self.standings)), key=place)

    @cached_property
    def flips(self) -> dict[int, Flips]:
        """For each group of a selection that shares a task with the one before it, what changed."""
        bounds, found = self.study.bounds, {}
        for before, after in pairwise(() if self.study.experiment_id else self.study.compared):
            if not bounds[before].decided.keys().isdisjoint(bounds[after].decided):
                tasks = flipped_tasks(bounds[before], bounds[after])
                found[after] = Flips(before, *([t for t in tasks if tasks[t] is up] for up in (True, False)))
        return found

    @property
    def sentence(self) -> str:
        return " ".join(self.statements)


def results(study: Study, weights: Weights = Weights()) -> Results:  # noqa: B008
    tallies = study.tallies
    counts = Counter(tally.runs for tasks in study.tries for tally in tasks.values())
    repeats = max(counts, key=lambda runs: (counts[runs], runs), default=1)
    measured: list[list[Measures]] = [[] for _ in study.settings]
    for trial in study.trials:
        measured[trial.cell.setting].append(trial.measures)
    standings = tuple(_standing(study, i, runs, weights, repeats) for i, runs in enumerate(measured))
    scored = [i for i in study.compared if tallies[i]]
    ranked = sorted(scored, key=lambda i: -(standings[i].success or 0))
    pairs = list(combinations(ranked, 2))
    gaps = statistics.bounded_gaps([(study.bounds[a], study.bounds[b]) for a, b in pairs])
    differences = tuple(Difference.of(a, b, gap) for (a, b), gap in zip(pairs, gaps, strict=True))
    holders = Counter(task for i in scored for task in tallies[i])
    alone = (tally.runs for i in scored for task, tally in tallies[i].items() if holders[task] == 1)
    unpaired = sum(alone) if len(study.compared) > 1 else 0
    outcomes = Counter(trial.measures.outcome for trial in study.trials)
    statements = conclusion(study, ranked, differences)
    apart = left_out(study, outcomes, unpaired)
    return Results(study, weights, standings, differences, repeats, unpaired, statements, apart)


def _standing(study: Study, group: int, measured: list[Measures], weights: Weights, repeats: int) -> Standing:
    bounds, tries = study.bounds[group], list(study.tries[group].values())
    runs, tasks = [run for run in measured if run.complete], list(bounds.decided.values())
    calls = sum(run.tool_calls for run in runs)
    priced = all(run.cost is not None or not run.tokens for run in runs)
    ks = {*range(1, min(repeats, 10) + 1), repeats} if repeats > 1 else ()
    usual = sorted(task.runs for task in tries)[len(tries) // 2] if tries else 0
    passes = (statistics.pass_at_k(tries, k) for k in range(1, min(usual, MAX_K) + 1))
    scores = defaultdict(list)
    for run in runs:
        for name, value in run.scores:
            scores[name].append(value)
    stepped = measured if study.steps_read else []
    return Standing(
        study.settings[group],
        Counter(run.outcome for run in measured),
        len(tasks),
        *statistics.success_rate(tasks),
        success_range=success_range(bounds),
        judged_by_model=sum(run.judged_by_model for run in measured),
        steps=_mean(run.steps for run in runs),
        tokens=_mean(run.tokens for run in runs),
        estimated=any(run.estimated for run in runs),
        cost=_mean(run.cost for run in runs) if priced else None,
        partial_tokens=any(run.partial_tokens for run in runs),
        partial_cost=any(run.partial_cost for run in runs),
        seconds=_mean(run.seconds for run in runs),
        valid_calls=sum(run.valid_calls for run in runs) / calls if calls else None,
        right_tools=_mean(run.right_tools for run in runs),
        # What a run tried counts against it even if a fault then ended it.
        safety=_mean(not run.unsafe for run in stepped if run.complete or run.unsafe),
        reward=_mean(run.reward(weights) for run in stepped),
        passes={k: found for k in sorted(ks) if (found := statistics.pass_at_k(tries, k))},
        findings=Counter(kind for run in measured for kind in run.findings),
        scores={name: fmean(values) for name, values in scores.items()},
        pass_k=[found[1] for found in passes if found],
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
