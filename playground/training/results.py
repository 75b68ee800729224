"""A training's progress and its measured results, as data and in words. Intervals are at 95%."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from playground.analysis.statistics import Bounds, Interval, Tally, bounded_gaps, success_rate
from playground.formatting import duration
from playground.jobs.worker_pipe import Send
from storage.trainings import Training

Marks = Iterable[tuple[str, float | None]]
"""A family and a mark for each case: 1 for right, 0 for wrong, 0.5 for a tie, and None for unclear."""
MIN_SHARE = 0.01
"""The share that must be done before the time left is estimated."""
TITLES = {"toolformer": "Toolformer", "finetune": "Fine-tuning", "reward": "Reward model"}
_NAMES = {
    "toolformer": {
        "before": "Base model",
        "control": "Control, trained without calls",
        "after": "Toolformer",
    },
    "finetune": {"before": "Base model", "after": "Fine-tuned"},
    "reward": {"before": "Chance", "shorter": "Prefer the shorter run", "after": "Reward model"},
}
_BASELINES = {"before": "its base", "control": "the control", "shorter": "preferring the shorter run"}
COLUMNS = ("", "Accuracy", "95% interval", "Perplexity")


@dataclass(frozen=True)
class Standing:
    """The scores of one model on the held-out data."""

    accuracy: float | None = None
    """The mean over the families."""
    interval: Interval | None = None
    perplexity: float | None = None


@dataclass(frozen=True)
class Gain:
    """The trained model's accuracy minus another's, family by family."""

    mean: float
    interval: Interval
    p: float
    real: bool


@dataclass(frozen=True)
class Result:
    standings: dict[str, Standing]
    """`before`, `after`, and any further baseline."""
    gains: dict[str, Gain] = field(default_factory=dict)
    """The trained model's gain over each baseline."""
    measured_on: str = ""
    notes: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    """Starts of held-out texts, to try."""


def compared(marks: Mapping[str, Marks]) -> tuple[dict[str, Standing], dict[str, Gain]]:
    """Returns each model's scores, and the gain of `after` over each of the others.

    Unclear cases are left out. A gain is real only if it holds however they are settled.
    """
    listed = {name: list(some) for name, some in marks.items()}
    bounds = {name: Bounds(*(_tallies(some, mark) for mark in (None, 0, 1))) for name, some in listed.items()}
    tallies = {name: one.decided for name, one in bounds.items()}
    if not tallies["after"]:
        return dict.fromkeys(marks, Standing()), {}
    standings = {
        name: Standing(*success_rate(list(by_family.values()))) for name, by_family in tallies.items()
    }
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


class Progress:
    """Sends a worker's stage, share done and time left to its parent."""

    def __init__(self, send: Send, stages: Mapping[str, float]) -> None:
        """`stages` are in order, each with its usual part of the time. The clock starts now."""
        self._send, self._stages = send, stages
        self._started = time.monotonic()

    def __call__(self, stage: str, done: float = 0.0) -> None:
        names, parts = list(self._stages), list(self._stages.values())
        share = (sum(parts[: names.index(stage)]) + done * self._stages[stage]) / sum(parts)
        left = (time.monotonic() - self._started) * (1 - share) / share if share >= MIN_SHARE else None
        self._send(progress={"stage": stage, "share": share, "seconds_left": left})

    def steps(self, stage: str, curve: str) -> Callable[[float, float], None]:
        """Begins a stage of training, and returns a callback that takes the share done and the loss."""

        def on_step(done: float, loss: float) -> None:
            self._send(loss=[curve, round(loss, 4)])
            self(stage, done)

        self(stage)
        return on_step


def progress(training: Training) -> str:
    if (left := training.seconds_left) is None:
        return training.stage
    rough = f"{round(left / 60)} min" if left >= 90 else duration(max(round(left, -1), 10)).replace(".0", "")
    return f"{training.stage} · about {rough.removesuffix(' 0 s')} left"


def table(training: Training) -> list[list[str]]:
    """Returns the table of scores, with a row of headings and without empty columns."""
    standings = (training.result or {}).get("standings", {})
    rows = [
        [label, *_cells(standings[name])]
        for name, label in _NAMES[training.kind].items()
        if name in standings
    ]
    used = [i for i in range(len(COLUMNS)) if any(row[i] for row in rows)]
    return [[row[i] for i in used] for row in (COLUMNS, *rows)] if len(used) > 1 else []


def sentences(training: Training) -> list[str]:
    found = []
    for name, gain in (training.result or {}).get("gains", {}).items():
        baseline = "chance" if (training.kind, name) == ("reward", "before") else _BASELINES[name]
        low, high = (f"{100 * end:+.0f}" for end in gain["interval"])
        verb = ("It beats" if gain["mean"] > 0 else "It loses to") if gain["real"] else "No clear gain over"
        found.append(f"{verb} {baseline}: {100 * gain['mean']:+.0f} points (interval {low} to {high}).")
    return found


def _cells(standing: dict[str, Any]) -> list[str]:
    accuracy, interval, perplexity = (standing[name] for name in ("accuracy", "interval", "perplexity"))
    return [
        "" if accuracy is None else f"{accuracy:.0%}",
        "{:.0%} to {:.0%}".format(*interval) if interval else "",
        "" if perplexity is None else f"{perplexity:.2f}",
    ]
