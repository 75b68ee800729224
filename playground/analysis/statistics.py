"""Confidence intervals and significance tests for success rates, at 95%.

The distributions are computed here. SciPy would add over 100 MB to the install and a second to the first use.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from math import ceil, comb, exp, hypot, lgamma, log, log1p, sqrt
from statistics import NormalDist, fmean, variance
from typing import Any, NamedTuple

Interval = tuple[float, float]
ALPHA = 0.05
POWER = 0.8


@dataclass(frozen=True)
class Tally:
    """A count of right runs, out of all runs."""

    hits: int = 0
    runs: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.hits + other.hits, self.runs + other.runs)

    @property
    def share(self) -> float:
        return self.hits / self.runs

    @property
    def interval(self) -> Interval:
        """Wilson's interval for the share."""
        return _wilson(self.share, self.runs) if self.runs else (0.0, 1.0)


def _wilson(share: float, size: float) -> Interval:
    added = z_critical(ALPHA) ** 2
    centre = (share * size + added / 2) / (size + added)
    half = sqrt(added * (size * share * (1 - share) + added / 4)) / (size + added)
    return centre - half if share else 0.0, centre + half if share < 1 else 1.0


def difference_interval(before: Tally, after: Tally) -> Interval:
    """Returns Newcombe's interval for the second share minus the first."""
    if not (before.runs and after.runs):
        return -1.0, 1.0
    (before_low, before_high), (after_low, after_high) = before.interval, after.interval
    difference = after.share - before.share
    return (
        difference - hypot(after.share - after_low, before_high - before.share),
        difference + hypot(after_high - after.share, before.share - before_low),
    )


def success_rate(tasks: Sequence[Tally]) -> tuple[float | None, Interval]:
    """The mean of the tasks' shares, and Wilson's interval at Korn and Graubard's effective sample size.

    That size lies between the number of tasks, where repeats always agree, and the number of runs.
    """
    if not tasks:
        return None, (0.0, 1.0)
    shares, runs = [task.share for task in tasks], sum(task.runs for task in tasks)
    mean, size = fmean(shares), float(len(tasks))
    if runs > size > 1 and 0 < mean < 1:
        worth = min(runs, mean * (1 - mean) / max(variance(shares) / size, 1e-12))
        size = max(size, worth * (z_critical(ALPHA) / t_critical(ALPHA, len(tasks) - 1)) ** 2)
    return mean, _wilson(mean, size)


def pass_at_k(tasks: Sequence[Tally], k: int) -> tuple[float, float] | None:
    """pass@k and pass^k: the chances that any, and all, of k runs are right. For tasks with k runs."""
    if not (enough := [task for task in tasks if task.runs >= k]):
        return None
    return (
        fmean(1 - comb(task.runs - task.hits, k) / comb(task.runs, k) for task in enough),
        fmean(comb(task.hits, k) / comb(task.runs, k) for task in enough),
    )


@dataclass(frozen=True)
class Gap:
    """The difference between two sides' success rates, over the tasks that both have."""

    tasks: int
    wins: int
    losses: int
    mean: float
    interval: Interval
    deviation: float
    p: float
    extremes: tuple["Gap", ...] = ()
    """If some runs are unclear, the gap when all of them favour one side, and when all favour the other."""

    @property
    def real(self) -> bool:
        """Whether it is more than noise, however the unclear runs are settled."""
        return self.p < ALPHA and all(one.real and one.mean * self.mean > 0 for one in self.extremes)

    @property
    def range(self) -> Interval:
        """The smallest and largest mean that settling the unclear runs could give."""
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
    """Like `gaps`, but adds the extremes that each pair's unclear runs allow."""
    found = gaps([(a.decided, b.decided) for a, b in pairs])
    if not any(open_ := [a.low != a.high or b.low != b.high for a, b in pairs]):
        return found
    least, most = gaps([(a.low, b.high) for a, b in pairs]), gaps([(a.high, b.low) for a, b in pairs])
    return [replace(gap, extremes=(least[i], most[i])) if open_[i] else gap for i, gap in enumerate(found)]


def gaps(pairs: Sequence[tuple[Mapping[Any, Tally], Mapping[Any, Tally]]]) -> list[Gap]:
    """Compares pairs of tallies by task. Each p-value is Bonferroni-corrected for the number of pairs."""
    found = [_paired_gap([a[task].share - b[task].share for task in a if task in b]) for a, b in pairs]
    tested = sum(gap.tasks > 0 for gap in found)
    return [replace(gap, p=min(1.0, gap.p * tested)) if gap.tasks else gap for gap in found]


def unpaired_gaps(pairs: Sequence[tuple[Mapping[Any, Tally], Mapping[Any, Tally]]]) -> list[Gap]:
    """Like `gaps`, for sides that ran different tasks. It is Welch's test on the tasks' shares."""
    found = [_unpaired_gap(*([tally.share for tally in side.values()] for side in pair)) for pair in pairs]
    return [replace(gap, p=min(1.0, gap.p * len(found))) for gap in found]


def _unpaired_gap(first: list[float], second: list[float]) -> Gap:
    if not (first and second):
        return _paired_gap([])
    # Agresti and Caffo's added hit and miss on each side.
    a, b = ([*shares, 1.0, 0.0] for shares in (first, second))
    spreads = [variance(side) / len(side) for side in (a, b)]
    degrees = int(sum(spreads) ** 2 / (spreads[0] ** 2 / (len(a) - 1) + spreads[1] ** 2 / (len(b) - 1)))
    centre, error, mean = fmean(a) - fmean(b), sqrt(sum(spreads)), fmean(first) - fmean(second)
    half, tasks = t_critical(ALPHA, degrees) * error, min(len(first), len(second))
    interval = max(-1.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
    # The added runs weigh more on a small side, and must not make a gap where there is none.
    p = t_test_p(min(abs(centre), abs(mean)) / error, degrees)
    return Gap(tasks, 0, 0, mean, interval, error * sqrt(tasks), p)


def _paired_gap(differences: list[float]) -> Gap:
    if not differences:
        return Gap(0, 0, 0, 0.0, (-1.0, 1.0), 1.0, 1.0)
    wins, losses = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    # Bonett and Price's added win and loss. Without them, three tasks that agree would be a certainty.
    padded = [*differences, 1.0, -1.0]
    centre, degrees = fmean(padded), len(padded) - 1
    deviation = sqrt(fmean((d - centre) ** 2 for d in padded))
    error = deviation / sqrt(degrees)
    # Where each task is won, lost or tied outright, the sign test is McNemar's exact test.
    p = sign_test_p(wins, losses) if set(differences) <= {-1, 0, 1} else t_test_p(centre / error, degrees)
    mean, half = round(fmean(differences), 12), t_critical(ALPHA, degrees) * error
    interval = max(-1.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))
    return Gap(len(differences), wins, losses, mean, interval, deviation, p)


def tasks_needed(size: float, deviation: float, comparisons: int = 1) -> int:
    """How many tasks it takes to find a gap of this size four times in five."""
    z = z_critical(ALPHA / comparisons) + NormalDist().inv_cdf(POWER)
    return ceil((z * deviation / size) ** 2)


def z_critical(alpha: float) -> float:
    """The value that a standard normal variable exceeds in size with probability `alpha`."""
    return -NormalDist().inv_cdf(alpha / 2)


@cache
def t_critical(alpha: float, degrees: int) -> float:
    """The value that Student's t exceeds in size with probability `alpha`, found by bisection."""
    low, high = 0.0, 1 / alpha  # The bound holds for one degree of freedom, whose tails are the heaviest.
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if t_test_p(middle, degrees) > alpha else (low, middle)
    return middle


def t_test_p(t: float, degrees: int) -> float:
    """The probability that Student's t is at least this far from zero."""
    return _beta_cdf(degrees / (degrees + t * t), degrees / 2, 0.5)


def sign_test_p(wins: int, losses: int) -> float:
    """The probability that a fair coin gives a split at least this uneven."""
    if abs(wins - losses) <= 1:
        return 1.0
    return 2 * _beta_cdf(0.5, max(wins, losses), min(wins, losses) + 1)


def _beta_cdf(x: float, a: float, b: float) -> float:
    """The regularized incomplete beta function, as a continued fraction evaluated by Lentz's method."""
    if not 0 < x < 1:
        return x
    if x > (a + 1) / (a + b + 2) and 1 - x < (b + 1) / (a + b + 2):
        return 1 - _beta_cdf(1 - x, b, a)  # The fraction converges quickly only on the lower side.
    fraction, upper, lower = 1.0, 1.0, 0.0
    for n in count(1):
        m = n // 2
        term = x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        fraction *= upper * lower
        if n % 2 and not abs(upper * lower - 1) > 1e-14:
            break
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction)
