"""Blame and credit: reruns a run from its steps to find where the chance of a right answer falls.

The search is a noisy bisection. Its points are the run's calls, numbered from 0. One more point lies past
the last call, where the outcome can no longer change.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from playground.analysis.statistics import Interval, Tally, difference_interval
from playground.errors import UsageError
from playground.formatting import plural
from playground.jobs.lifecycle import POLL_SECONDS, BackgroundJob, JobFailed
from playground.runtime.model import Model
from playground.runtime.step_paths import path_order
from playground.service import forks
from playground.service.edits import RESAMPLING_TEMPERATURE, Edit, fork_of
from playground.service.playground import Playground
from playground.service.specs import read_spec
from storage import Store
from storage.records import Run, Step, Trace, digest

REPEATS, MAX_REPEATS = 6, 100
AGENT_END_REASONS = (None, "agent", "limit", "budget")
"""The reasons for a run's end that the agent answers for, unlike a provider's fault or a Stop."""
MAX_AT_ONCE = 8
SPARE_BATCHES = 5
"""Batches allowed beyond those of a bisection: to find a start, to confirm, and to mend a wrong turn."""


def max_batches(points: int) -> int:
    return min(math.ceil(math.log2(points)) + SPARE_BATCHES, 2 * points)


def split(tallies: Mapping[int, Tally], points: int, batch: int) -> tuple[int, int] | None:
    """Returns the two neighbouring measured points between which a single drop best fits all tallies."""
    known = {**tallies, points: Tally(0, batch)}
    best, found = -math.inf, None
    for left, right in pairwise(sorted(known)):
        before = sum((tally for point, tally in known.items() if point <= left), Tally())
        after = sum((tally for point, tally in known.items() if point >= right), Tally())
        if before.share > after.share and (fit := _likelihood(before) + _likelihood(after)) > best:
            best, found = fit, (left, right)
    return found


def next_point(tallies: Mapping[int, Tally], points: int, batch: int) -> int | None:
    """Returns the point to measure next, or None once the drop lies between neighbours measured twice."""
    if short := [point for point, tally in tallies.items() if tally.runs < batch]:
        return short[0]
    if sum(tally.runs for tally in tallies.values()) >= max_batches(points) * batch:
        return None
    if not (found := split(tallies, points, batch)):
        return next((point for point in (0, points // 2, points - 1) if point not in tallies), None)
    left, right = found
    if right - left > 1:
        return (left + right) // 2
    return next((point for point in found if point < points and tallies[point].runs < 2 * batch), None)


def _likelihood(tally: Tally) -> float:
    return sum(
        count * math.log(count / tally.runs) for count in (tally.hits, tally.runs - tally.hits) if count
    )


@dataclass(frozen=True)
class Point:
    """The reruns from one step, and how many of them were right."""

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
    """The step that decided the outcome, or None if the evidence is too thin."""
    message: str
    points: tuple[Point, ...]
    credits: tuple[Credit, ...]
    error: str | None = None
    """Why the search ended early."""


def cuts(trace: Trace) -> list[Step]:
    """Returns the calls that a rerun can start from, ordered as if branches ran one after another.

    A memory's own calls come before the call that they serve.
    """
    tools = tuple(f"{step.id}/" for step in trace.steps if step.kind == "tool")
    calls = (step for step in trace.steps if step.kind in ("model", "tool") and not step.id.startswith(tools))
    return sorted(calls, key=lambda step: (*path_order(step.id), math.inf))


def check(trace: Trace, repeats: int) -> None:
    """Raises `UsageError`, with the reason, if this run cannot be searched."""
    run = forks.repeatable(trace.run)
    if not 2 <= repeats <= MAX_REPEATS:
        raise UsageError(f"Blame takes 2 to {MAX_REPEATS} reruns a step, not {repeats}.")
    # A run with no answer has no verdict, and reruns that end so count as wrong.
    # A mark that settles an unclear run contradicts nothing, since its reruns are judged by the same rules.
    settled = replace(run, mark=None).unclear
    if run.mark is not None and not settled and run.mark != (False if run.answer is None else run.verdict):
        raise UsageError(
            f"Reruns cannot be judged by a mark, and run {run.id} is {'right' if run.mark else 'wrong'} only "
            "by its mark. Give it its right answer first, or take the mark off."
        )
    if run.answer is None and not run.failed_check and run.end_reason not in AGENT_END_REASONS:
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
    """Says how many reruns and model calls a search may take, going by a rerun from the middle."""
    steps = cuts(trace)
    reruns = max_batches(len(steps)) * repeats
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
    return next_point(other_outcomes(trace, trials), len(cuts(trace)), repeats) is None


def other_outcomes(trace: Trace, trials: list[Run]) -> dict[int, Tally]:
    """Counts, for each index into `cuts`, the reruns whose verdict differs from the run's."""
    right = bool(trace.run.correct)
    return {
        index: Tally(sum(bool(run.correct) != right for run in runs), len(runs))
        for index, runs in _by_cut(trace, trials).items()
    }


def blame(trace: Trace, trials: list[Run], repeats: int = REPEATS) -> Blame:
    """Works out, from the reruns so far, which step decided the outcome."""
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
        interval = difference_interval(before, after) if after else (right - high, right - low)
        change = (after.share if after else right) - before.share
        credits[left, end] = Credit(steps[left].number, steps[end - 1].number, change, interval)
    found = split(other_outcomes(trace, trials), len(steps), repeats)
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


class Unjudged(JobFailed):
    """A rerun ended in a way that says nothing of the agent."""


def scored(store: Store, run_id: str) -> list[Run]:
    """Returns those unedited, resampled reruns of a run that count as right or wrong."""
    trials = store.runs.children(run_id, "trial")
    return [run for run in trials if counts(run) and run.forks[-1].temperature and not run.forks[-1].edits]


def counts(run: Run) -> bool:
    """Whether a rerun is evidence. It is not if it met a provider's fault, was stopped or is unclear."""
    if run.live or run.unclear:
        return False
    if run.failed_check or not run.error:
        return run.correct is not None
    return run.end_reason in AGENT_END_REASONS


def search(
    playground: Playground,
    trace: Trace,
    repeats: int,
    key: str | None = None,
    model: Model | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Iterator[str]:
    """Makes the reruns that are still missing, and yields a line of progress before each batch.

    Raises `Unjudged` if reruns cannot be judged.
    """
    store, run_id, steps = playground.store, trace.run.id, cuts(trace)
    # The local engine takes one call at a time, and waiting for it would count against a time limit.
    local = trace.run.spec["model"].startswith("local:") and not model
    # Copies of a user's program may share files or a database, so they take turns too.
    at_once = 1 if local or trace.run.own_agent else MAX_AT_ONCE
    # Unclear reruns are made again, but never beyond the number of reruns that was forecast.
    left, unclear_in_a_row = max_batches(len(steps)) * repeats, 0
    while not should_stop():
        tallies = other_outcomes(trace, before := scored(store, run_id))
        if (index := next_point(tallies, len(steps), repeats)) is None:
            return
        done = tallies[index].runs % repeats if index in tallies else 0
        yield f"Rerunning from step {steps[index].number}, with {len(before)} done so far."
        for _ in range(done, repeats, at_once):
            count, done = min(at_once, repeats - done), done + at_once
            if not left:
                return
            count, left = min(count, left), max(left - count, 0)
            started = [_rerun(playground, trace, steps[index], key, model) for _ in range(count)]
            ended = wait_for_runs(playground, started, should_stop)
            if should_stop():
                return
            for run in ended:
                unclear = run.unclear and run.score_source != "judge-fault"
                unclear_in_a_row = unclear_in_a_row + 1 if unclear else 0
                if unclear_in_a_row >= 2 * repeats:
                    raise Unjudged(f"{unclear_in_a_row} reruns in a row were unclear. {run.score_note}")
                if not (unclear or counts(run)):
                    why = run.error or run.score_note
                    raise Unjudged(f"A rerun could not be judged, so the search has ended. {why}")


def _rerun(playground: Playground, trace: Trace, step: Step, key: str | None, model: Model | None) -> str:
    fork = replace(
        fork_of(trace, step.number, Edit()),
        salt=digest(step.id, len(playground.store.runs.children(trace.run.id, "trial")))[:8],
        temperature=RESAMPLING_TEMPERATURE,
        trial=True,
    )
    return playground.carry_on(forks.forked(trace, fork, "trial"), key, model, confirmed=True)


def wait_for_runs(playground: Playground, run_ids: list[str], should_stop: Callable[[], bool]) -> list[Run]:
    """Returns the runs once they have ended, by themselves or because the work should stop."""
    try:
        for run_id in run_ids:
            while playground.wait(run_id, POLL_SECONDS).live and not should_stop():
                pass
    finally:
        for run_id in run_ids:
            playground.stop(run_id)
    return [playground.wait(run_id) for run_id in run_ids]


def rerun_activity(store: Store, run_id: str) -> str | None:
    """Says what a run's reruns are waiting for, such as a download. Nobody is looking at those runs."""
    trials = store.runs.children(run_id, "trial")
    return next((trial.activity for trial in trials if trial.live and trial.activity), None)


class Search(BackgroundJob):
    """Runs `search` in the background. The job's id is that of the run."""

    kind = "blame search"
    stopped_message = "Stopped. Press Blame to carry on."

    def __init__(
        self,
        playground: Playground,
        trace: Trace,
        repeats: int,
        key: str | None = None,
        confirmed: bool = False,
    ) -> None:
        """`confirmed` is as for `Playground.check_rerun`, whose errors this raises."""
        playground.check_rerun(trace, confirmed)
        super().__init__(trace.run.id)
        self.activity = "Starting."
        self._store = playground.store
        self._batches = search(playground, trace, repeats, key, should_stop=self.should_stop)

    def progress(self) -> str:
        return (self.activity and rerun_activity(self._store, self.id)) or super().progress()

    def work(self) -> None:
        for activity in self._batches:
            self.activity = activity
