"""Compares groups by the scores of their runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import comb, sqrt
from statistics import fmean, stdev

from playground.analysis.statistics import ALPHA, sign_test_p, t_test_p
from playground.formatting import plural
from playground.results.study import Study

MAX_SCORES_COMPARED = 3


def number_text(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:z.3g}"


def score_statements(study: Study, names: Sequence[str], compared: Sequence[int]) -> list[str]:
    """Says, for the commonest scores, whether the highest group is above the lowest by more than noise."""
    values: dict[str, dict[tuple[int, int], list[float]]] = defaultdict(lambda: defaultdict(list))
    wanted = set(compared)
    for cell, _, measures in study.trials:
        for name, value in measures.scores if cell.setting in wanted and measures.complete else ():
            values[name][cell.setting, cell.task].append(value)
    scores = sorted(values, key=lambda name: (-len(values[name]), name))[:MAX_SCORES_COMPARED]
    said = []
    for score in scores:
        groups: dict[int, dict[int, float]] = defaultdict(dict)
        for (group, task), seen in values[score].items():
            groups[group][task] = fmean(seen)
        low, *_, high = sorted(groups, key=lambda group: fmean(groups[group].values())) * 2
        if low == high or not (shared := [task for task in groups[high] if task in groups[low]]):
            continue
        p = _paired_p(groups[high], groups[low], shared) * comb(len(groups), 2) * len(scores)
        first, second = (number_text(fmean(groups[one][task] for task in shared)) for one in (high, low))
        said.append(
            f"The mean {score} is {first} for {names[high]} and {second} for {names[low]} on "
            f"{plural(len(shared), 'task')}, "
            f"{'which is more than noise' if p < ALPHA else 'which could be noise'}."
        )
    return said


def _paired_p(first: Mapping[int, float], second: Mapping[int, float], tasks: Sequence[int]) -> float:
    """A paired t test. The sign test is exact where the scores differ by one amount, as 0 and 1 do."""
    gaps = [round(first[task] - second[task], 12) for task in tasks]
    wins, losses = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    if len({abs(gap) for gap in gaps} - {0}) <= 1:
        return sign_test_p(wins, losses)
    # No test that assumes nothing of the scores could go below the floor.
    floor = 0.5 ** (wins + losses - 1)
    return max(floor, t_test_p(fmean(gaps) / stdev(gaps) * sqrt(len(gaps)), len(gaps) - 1))
