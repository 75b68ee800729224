"""Computes each setting's figures, and the differences between settings."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import inf
from statistics import fmean

from playground.analysis import statistics
from playground.analysis.statistics import Bounds, Interval
from playground.results.measures import Measures, Outcome, Weights
from playground.results.sentences import Difference, conclusion, left_out, success_range
from playground.results.study import Study
from playground.results.winners import Winner, winners
from storage.experiments import Setting


@dataclass(frozen=True)
class Standing:
    """One setting's figures. Means are per run, without faults and unfinished runs. None is unknown."""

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

    @property
    def runs(self) -> int:
        return self.outcomes.total() - self.outcomes["unfinished"]

    @property
    def correct(self) -> int:
        return self.outcomes["right"]

    @property
    def scored(self) -> int:
        return self.correct + self.outcomes["wrong"]


@dataclass(frozen=True)
class Results:
    study: Study
    weights: Weights
    standings: tuple[Standing, ...]
    """In the order of the study's settings."""
    differences: tuple[Difference, ...]
    repeats: int
    """The number of scored runs that most tasks have under a setting."""
    unpaired: int
    """Scored runs of a task that no other setting has a verdict on."""
    statements: list[str]
    left_out: str

    @cached_property
    def winners(self) -> list[Winner]:
        return winners(self.study)

    @cached_property
    def ranking(self) -> list[int]:
        """The settings' indices by success, and then by fewer tokens. Those with no verdict come last."""

        def place(index: int) -> tuple[bool, float, float]:
            row = self.standings[index]
            return row.success is None, -round(row.success or 0, 12), row.tokens or inf

        return sorted(range(len(self.standings)), key=place)

    @property
    def sentence(self) -> str:
        return " ".join(self.statements)


def results(study: Study, weights: Weights = Weights()) -> Results:  # noqa: B008
    tallies = study.tallies
    counts = Counter(tally.runs for tasks in tallies for tally in tasks.values())
    repeats = max(counts, key=lambda runs: (counts[runs], runs), default=1)
    measured: list[list[Measures]] = [[] for _ in study.settings]
    for trial in study.trials:
        measured[trial.cell.setting].append(trial.measures)
    standings = tuple(
        _standing(setting, runs, bounds, weights, repeats)
        for setting, runs, bounds in zip(study.settings, measured, study.bounds, strict=True)
    )
    scored = [i for i, tasks in enumerate(tallies) if tasks]
    ranked = sorted(scored, key=lambda i: -(standings[i].success or 0))
    pairs = list(combinations(ranked, 2))
    gaps = statistics.bounded_gaps([(study.bounds[a], study.bounds[b]) for a, b in pairs])
    differences = tuple(Difference.of(a, b, gap) for (a, b), gap in zip(pairs, gaps, strict=True))
    holders = Counter(task for tasks in tallies for task in tasks)
    alone = (tally.runs for tasks in tallies for task, tally in tasks.items() if holders[task] == 1)
    unpaired = sum(alone) if len(tallies) > 1 else 0
    outcomes = Counter(trial.measures.outcome for trial in study.trials)
    statements = conclusion(study, ranked, differences)
    return Results(
        study, weights, standings, differences, repeats, unpaired, statements, left_out(outcomes, unpaired)
    )


def _standing(
    setting: Setting, measured: list[Measures], bounds: Bounds, weights: Weights, repeats: int
) -> Standing:
    runs, tasks = [run for run in measured if run.complete], list(bounds.decided.values())
    calls = sum(run.tool_calls for run in runs)
    priced = all(run.cost is not None or not run.tokens for run in runs)
    ks = {*range(1, min(repeats, 10) + 1), repeats} if repeats > 1 else ()
    return Standing(
        setting,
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
        safety=_mean(not run.unsafe for run in measured if run.complete or run.unsafe),
        reward=_mean(run.reward(weights) for run in runs),
        passes={k: found for k in sorted(ks) if (found := statistics.pass_at_k(tasks, k))},
        findings=Counter(kind for run in measured for kind in run.findings),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
