"""What a training measured on held-out data. Intervals are at 95%, and count a family as one case."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from playground.analysis.statistics import Bounds, Interval, Tally, bounded_gaps, success

Marks = Iterable[tuple[str, float | None]]
"""A family and a mark for each case: 1 for right, 0 for wrong, 0.5 for a tie, and None for unclear."""


@dataclass(frozen=True)
class Standing:
    accuracy: float | None = None
    """The mean over the families."""
    interval: Interval | None = None
    perplexity: float | None = None


@dataclass(frozen=True)
class Gain:
    """The trained model's accuracy less another's, family by family."""

    mean: float
    interval: Interval
    p: float
    real: bool


@dataclass(frozen=True)
class Result:
    standings: dict[str, Standing]
    """`before`, `after`, and any further baseline."""
    gains: dict[str, Gain] = field(default_factory=dict)
    """Over each of the others."""
    measured_on: str = ""
    notes: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    """Starts of held-out texts, to try."""


def compared(marks: Mapping[str, Marks]) -> tuple[dict[str, Standing], dict[str, Gain]]:
    """Unclear cases are left out, and a gain is real only if it is, however they are settled."""
    listed = {name: list(some) for name, some in marks.items()}
    bounds = {name: Bounds(*(_tallies(some, mark) for mark in (None, 0, 1))) for name, some in listed.items()}
    tallies = {name: one.decided for name, one in bounds.items()}
    if not tallies["after"]:
        return dict.fromkeys(marks, Standing()), {}
    standings = {name: Standing(*success(list(by_family.values()))) for name, by_family in tallies.items()}
    others = [name for name in marks if name != "after"]
    # One at a time: the claim is that it beats every baseline, which needs no allowance for their number.
    found = [bounded_gaps([(bounds["after"], bounds[name])])[0] for name in others]
    return standings, {
        name: Gain(gap.mean, gap.interval, gap.p, gap.real) for name, gap in zip(others, found, strict=True)
    }


def _tallies(marks: Marks, unclear_as: float | None) -> dict[str, Tally]:
    found: dict[str, list[float]] = defaultdict(list)
    for family, mark in marks:
        if (mark := unclear_as if mark is None else mark) is not None:
            found[family].append(mark)
    # A tally holds whole numbers, so where there are ties it counts halves.
    unit = 2 if any(mark % 1 for some in found.values() for mark in some) else 1
    return {family: Tally(round(unit * sum(some)), unit * len(some)) for family, some in found.items()}
