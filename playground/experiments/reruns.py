"""Making blame's reruns. Each is a stored run, so a search that was stopped carries on where it was."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from playground.analysis.ending import ending
from playground.analysis.wording import CLIP
from playground.experiments import blame, change_point
from playground.runtime.errors import UsageError
from playground.runtime.model import Model
from playground.service import continuing
from playground.service.edits import RESAMPLING_TEMPERATURE, Edit, fork_of
from playground.service.playground import Playground
from storage import Store, StoreError
from storage.records import Run, Step, Trace, digest

MOST_AT_ONCE = 8
POLL_SECONDS = 0.2


class Unjudged(Exception):
    """A rerun ended in a way that says nothing of the agent."""


def scored(store: Store, run_id: str) -> list[Run]:
    """A run's reruns that count as right or wrong."""
    return [run for run in store.runs.children(run_id, "trial") if counts(store, run)]


def counts(store: Store, run: Run) -> bool:
    """A rerun that met a provider's fault, was stopped or is unclear says nothing of the agent."""
    if run.live or run.unclear:
        return False
    if run.tried_forbidden or not run.error:
        return run.correct is not None
    return ending(store.trace(run.id, CLIP)) in blame.OWN_DOING


def search(
    playground: Playground,
    trace: Trace,
    repeats: int,
    key: str | None = None,
    model: Model | None = None,
    stop: threading.Event | None = None,
) -> Iterator[str]:
    """Says what it is about to do, batch by batch."""
    store, run_id, steps, stop = playground.store, trace.run.id, blame.cuts(trace), stop or threading.Event()
    # The local engine takes one call at a time, and waiting for it would count against a time limit.
    at_once = 1 if trace.run.spec["model"].startswith("local:") and not model else MOST_AT_ONCE
    # Unclear reruns are made again, but never beyond the number of reruns that was forecast.
    left, unclear_in_a_row = change_point.most_batches(len(steps)) * repeats, 0
    while not stop.is_set():
        tallies = blame.other_outcomes(trace, before := scored(store, run_id))
        if (index := change_point.next_point(tallies, len(steps), repeats)) is None:
            return
        done = tallies[index].runs % repeats if index in tallies else 0
        yield f"Rerunning from step {steps[index].number}, with {len(before)} done so far."
        for _ in range(done, repeats, at_once):
            count, done = min(at_once, repeats - done), done + at_once
            if not left:
                return
            count, left = min(count, left), max(left - count, 0)
            started = [_rerun(playground, trace, steps[index], key, model) for _ in range(count)]
            ended = _wait(playground, started, stop)
            if stop.is_set():
                return
            for run in ended:
                unclear = run.unclear and run.score_source != "judge-fault"
                unclear_in_a_row = unclear_in_a_row + 1 if unclear else 0
                if unclear_in_a_row >= 2 * repeats:
                    raise Unjudged(f"{unclear_in_a_row} reruns in a row were unclear. {run.score_note}")
                if not (unclear or counts(store, run)):
                    why = run.error or run.score_note
                    raise Unjudged(f"A rerun could not be judged, so the search has ended. {why}")


def _rerun(playground: Playground, trace: Trace, step: Step, key: str | None, model: Model | None) -> str:
    fork = replace(
        fork_of(trace, step.number, Edit()),
        salt=digest(step.id, len(playground.store.runs.children(trace.run.id, "trial")))[:8],
        temperature=RESAMPLING_TEMPERATURE,
        trial=True,
    )
    return playground.carry_on(continuing.forked(trace, fork, "trial"), key, model)


def _wait(playground: Playground, run_ids: list[str], stop: threading.Event) -> list[Run]:
    try:
        for run_id in run_ids:
            while playground.wait(run_id, POLL_SECONDS).live and not stop.is_set():
                pass
    finally:
        for run_id in run_ids:
            playground.stop(run_id)
    return [playground.wait(run_id) for run_id in run_ids]


@dataclass
class Search:
    """One that goes on in a thread, for the page to look in on."""

    activity: str | None = "Starting."
    error: str | None = None
    stop: threading.Event = field(default_factory=threading.Event)

    def start(self, playground: Playground, trace: Trace, repeats: int) -> "Search":
        def work() -> None:
            try:
                for activity in search(playground, trace, repeats, stop=self.stop):
                    self.activity = activity
                self.error = "Stopped. Press Blame to carry on." if self.stop.is_set() else None
            except (Unjudged, UsageError, StoreError) as error:
                self.error = str(error)
            finally:
                self.activity = None

        threading.Thread(target=work, name="blame", daemon=True).start()
        return self
