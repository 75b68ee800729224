"""Blame and credit: the chance of a right answer when a run is made again from each of its steps."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

from playground.analysis.ending import ending
from playground.analysis.statistics import Interval, Tally, gain
from playground.analysis.wording import plural
from playground.experiments import change_point
from playground.runtime.errors import UsageError
from playground.runtime.places import order
from playground.service import continuing
from playground.service.specs import read_spec
from storage.records import Run, Step, Trace

REPEATS, MOST_REPEATS = 6, 100
OWN_DOING = (None, "agent", "limit", "budget")
"""The endings that say something of the agent."""


@dataclass(frozen=True)
class Point:
    step: int
    right: int
    runs: int
    interval: Interval
    trials: tuple[str, ...]


@dataclass(frozen=True)
class Credit:
    """How far the chance moves over the steps from `first` to `last`."""

    first: int
    last: int
    change: float
    interval: Interval


@dataclass(frozen=True)
class Blame:
    step: int | None
    """The one that decided the outcome, or None if the evidence is too thin."""
    message: str
    points: tuple[Point, ...]
    credits: tuple[Credit, ...]
    error: str | None = None
    """Why the search ended early."""


def cuts(trace: Trace) -> list[Step]:
    """The calls, as if branches ran one after another. Memory's own come before the call that they serve."""
    tools = tuple(f"{step.id}/" for step in trace.steps if step.kind == "tool")
    calls = (step for step in trace.steps if step.kind in ("model", "tool") and not step.id.startswith(tools))
    return sorted(calls, key=lambda step: (*order(step.id), math.inf))


def check(trace: Trace, repeats: int) -> None:
    run = continuing.repeatable(trace.run)
    if not 2 <= repeats <= MOST_REPEATS:
        raise UsageError(f"Blame takes 2 to {MOST_REPEATS} reruns a step, not {repeats}.")
    # A run with no answer has no verdict, and reruns that end so count as wrong.
    # A mark that settles an unclear run contradicts nothing, since its reruns are judged by the same rules.
    settled = replace(run, mark=None).unclear
    if run.mark is not None and not settled and run.mark != (False if run.answer is None else run.verdict):
        raise UsageError(
            f"Reruns cannot be judged by a mark, and run {run.id} is {'right' if run.mark else 'wrong'} only "
            "by its mark. Give it its right answer first, or take the mark off."
        )
    if run.answer is None and not run.tried_forbidden and ending(trace) not in OWN_DOING:
        raise UsageError(
            f"No step is to blame, because the agent did not end run {run.id}. Resume it first. {run.error}"
        )
    if not read_spec(run.spec).checked:
        raise UsageError(f"Blame needs a verdict on each rerun. Give run {run.id} its right answer first.")
    if run.unclear:
        raise UsageError(f"Blame needs a verdict, and run {run.id} is unclear. {run.score_note}")
    if not cuts(trace):
        raise UsageError(f"Run {run.id} made no call, so it has no step to blame.")


def forecast(trace: Trace, repeats: int) -> str:
    """A rerun from the middle stands for them all."""
    steps = cuts(trace)
    reruns = change_point.most_batches(len(steps)) * repeats
    each = (sum(step.kind == "model" for step in steps) + 1) / 2
    limit = trace.run.spec["limits"]["model_calls"]
    most = (
        f", and never more than {reruns * limit * (len(trace.run.spec.get('earlier', ())) + 1):,}"
        if limit
        else ""
    )
    return f"Up to {plural(reruns, 'rerun')}: about {plural(round(reruns * each), 'model call')}{most}."


def is_complete(trace: Trace, trials: list[Run], repeats: int) -> bool:
    """Whether these reruns end the search, so that its result is final."""
    return change_point.next_point(other_outcomes(trace, trials), len(cuts(trace)), repeats) is None


def other_outcomes(trace: Trace, trials: list[Run]) -> dict[int, Tally]:
    """By index into `cuts`, how many reruns ended otherwise than the run did."""
    right = bool(trace.run.correct)
    return {
        index: Tally(sum(bool(run.correct) != right for run in runs), len(runs))
        for index, runs in _by_cut(trace, trials).items()
    }


def blame(trace: Trace, trials: list[Run], repeats: int = REPEATS) -> Blame:
    steps, right = cuts(trace), bool(trace.run.correct)
    runs = _by_cut(trace, trials)
    tallies = {
        index: Tally(sum(bool(run.correct) for run in some), len(some)) for index, some in runs.items()
    }
    points = tuple(
        Point(
            steps[index].number, tally.hits, tally.runs, tally.interval, tuple(run.id for run in runs[index])
        )
        for index, tally in tallies.items()
    )
    credits: dict[tuple[int, int], Credit] = {}
    for left, end in pairwise([*tallies, len(steps)]):
        before, after = tallies[left], tallies.get(end)
        low, high = before.interval
        interval = gain(before, after) if after else (right - high, right - low)
        change = (after.share if after else right) - before.share
        credits[left, end] = Credit(steps[left].number, steps[end - 1].number, change, interval)
    found = change_point.split(other_outcomes(trace, trials), len(steps), repeats)
    step, message = _verdict(credits[found] if found else None, right, len(trials))
    return Blame(step, message, points, tuple(credits.values()))


def _by_cut(trace: Trace, trials: list[Run]) -> dict[int, list[Run]]:
    found = (
        (i, [run for run in trials if run.forks[-1].cut == step.id]) for i, step in enumerate(cuts(trace))
    )
    return {index: runs for index, runs in found if runs}


def _verdict(credit: Credit | None, right: bool, reruns: int) -> tuple[int | None, str]:
    thin = "The evidence is too thin:"
    if not credit:
        how = "wrong" if right else "right"
        return None, f"{thin} none of {plural(reruns, 'rerun')} came out {how}, so no step stands out."
    low, high = credit.interval if right else (-credit.interval[1], -credit.interval[0])
    moves = (
        f"the chance of a right answer {'rises' if right else 'falls'} by {abs(credit.change) * 100:.0f} "
        f"points (95% interval {low * 100:.0f} to {high * 100:.0f})"
    )
    span = f"steps {credit.first} to {credit.last}"
    if credit.first != credit.last:
        return (
            None,
            f"{thin} {moves} within {span}. Try more reruns.",
        )
    if low <= 0:
        return None, f"{thin} at step {credit.first} {moves}, which may be chance. Try more reruns."
    return credit.first, f"Step {credit.first} gets the {'credit' if right else 'blame'}: there {moves}."
