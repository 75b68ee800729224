"""Intervals and tests at 95%. scipy and statsmodels take a second to import, so they wait until needed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, comb
from statistics import fmean, variance
from typing import Any, NamedTuple

Interval = tuple[float, float]
ALPHA = 0.05


@dataclass(frozen=True)
class Tally:
    hits: int = 0
    runs: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.hits + other.hits, self.runs + other.runs)

    @property
    def share(self) -> float:
        return self.hits / self.runs

    @property
    def interval(self) -> Interval:
        """Wilson's."""
        from statsmodels.stats.proportion import proportion_confint

        low, high = proportion_confint(self.hits, self.runs, method="wilson")
        return (float(low) if self.hits else 0.0, float(high) if self.hits < self.runs else 1.0)


def gain(before: Tally, after: Tally) -> Interval:
    """Newcombe's, for the second share less the first."""
    from statsmodels.stats.proportion import confint_proportions_2indep

    low, high = confint_proportions_2indep(after.hits, after.runs, before.hits, before.runs, method="newcomb")
    return float(low), float(high)


def success(tasks: Sequence[Tally]) -> tuple[float | None, Interval]:
    """The mean of the tasks' shares, and Wilson's interval at Korn and Graubard's effective sample size.

    That size lies between the number of tasks, where repeats always agree, and the number of runs.
    """
    if not tasks:
        return None, (0.0, 1.0)
    from scipy import stats
    from statsmodels.stats.proportion import proportion_confint

    shares, runs = [task.share for task in tasks], sum(task.runs for task in tasks)
    mean, size = fmean(shares), float(len(tasks))
    if runs > size > 1 and 0 < mean < 1:
        worth = min(runs, mean * (1 - mean) / max(variance(shares) / size, 1e-12))
        size = max(size, worth * (stats.norm.isf(ALPHA / 2) / stats.t.isf(ALPHA / 2, size - 1)) ** 2)
    low, high = proportion_confint(mean * size, size, ALPHA, method="wilson")
    return mean, (float(low) if mean else 0.0, float(high) if mean < 1 else 1.0)


def passes(tasks: Sequence[Tally], k: int) -> tuple[float, float] | None:
    """pass@k and pass^k: the chances that any, and all, of k runs are right. For tasks with k runs."""
    if not (enough := [task for task in tasks if task.runs >= k]):
        return None
    return (
        fmean(1 - comb(task.runs - task.hits, k) / comb(task.runs, k) for task in enough),
        fmean(comb(task.hits, k) / comb(task.runs, k) for task in enough),
    )


@dataclass(frozen=True)
class Gap:
    """One side's success less the other's, over the tasks that both have."""

    tasks: int
    wins: int
    losses: int
    mean: float
    interval: Interval
    deviation: float
    p: float
    extremes: tuple["Gap", ...] = ()
    """Where some runs are unclear: the gap if they are all settled for one side, and if for the other."""

    @property
    def real(self) -> bool:
        """Whether it is more than noise, however the unclear runs are settled."""
        return self.p < ALPHA and all(one.real and one.mean * self.mean > 0 for one in self.extremes)

    @property
    def range(self) -> Interval:
        """The least and the most that settling the unclear runs could make of the mean."""
        means = [one.mean for one in self.extremes or [self]]
        return min(means), max(means)

    def flipped(self) -> "Gap":
        low, high = self.interval
        counts = replace(
            self, wins=self.losses, losses=self.wins, extremes=tuple(map(Gap.flipped, self.extremes))
        )
        return replace(counts, mean=-self.mean, interval=(-high, -low))


class Bounds(NamedTuple):
    """One side's tallies by task: without its unclear runs, with them as wrong, and with them as right."""

    decided: Mapping[Any, Tally]
    low: Mapping[Any, Tally]
    high: Mapping[Any, Tally]


def bounded_gaps(pairs: Sequence[tuple[Bounds, Bounds]]) -> list[Gap]:
    """As `gaps`, with the extremes that each pair's unclear runs allow."""
    found = gaps([(a.decided, b.decided) for a, b in pairs])
    if not any(open_ := [a.low != a.high or b.low != b.high for a, b in pairs]):
        return found
    least, most = gaps([(a.low, b.high) for a, b in pairs]), gaps([(a.high, b.low) for a, b in pairs])
    return [replace(gap, extremes=(least[i], most[i])) if open_[i] else gap for i, gap in enumerate(found)]


def gaps(pairs: Sequence[tuple[Mapping[Any, Tally], Mapping[Any, Tally]]]) -> list[Gap]:
    """For pairs of tallies by task. Each p allows for all of the pairs, by Bonferroni's method."""
    found = [_gap([a[task].share - b[task].share for task in a if task in b]) for a, b in pairs]
    if len(tested := [gap.p for gap in found if gap.tasks]) < 2:
        return found
    from statsmodels.stats.multitest import multipletests

    adjusted = iter(multipletests(tested, method="bonferroni")[1])
    return [replace(gap, p=float(next(adjusted))) if gap.tasks else gap for gap in found]


def _gap(differences: list[float]) -> Gap:
    if not differences:
        return Gap(0, 0, 0, 0.0, (-1.0, 1.0), 1.0, 1.0)
    from statsmodels.stats.contingency_tables import mcnemar
    from statsmodels.stats.weightstats import DescrStatsW

    wins, losses = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    # Bonett and Price's added win and loss. Without them, three tasks that agree would be a certainty.
    padded = DescrStatsW([*differences, 1.0, -1.0])
    whole = set(differences) <= {-1, 0, 1}
    p = mcnemar([[0, wins], [losses, 0]], exact=True).pvalue if whole else padded.ttest_mean()[1]
    mean, (low, high) = round(fmean(differences), 12), padded.tconfint_mean(ALPHA)
    interval = max(-1.0, min(mean, float(low))), min(1.0, max(mean, float(high)))
    return Gap(len(differences), wins, losses, mean, interval, float(padded.std), float(p))


def tasks_needed(size: float, deviation: float, comparisons: int = 1) -> int:
    """To find a gap of this size four times in five."""
    from statsmodels.stats.power import normal_sample_size_one_tail

    alpha = ALPHA / 2 / comparisons
    return ceil(float(normal_sample_size_one_tail(size, 0.8, alpha, deviation, deviation)))
