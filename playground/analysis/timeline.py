"""When each step ran. Steps of one kind share a lane unless they overlap."""

import time
from collections.abc import Iterable
from dataclasses import dataclass

from storage.records import Run, Step, Trace

KINDS = ("span", "model", "tool", "lookup", "approval", "user")


@dataclass(frozen=True)
class Bar:
    """One step on the timeline."""

    step: Step
    lane: int
    """The index among the lanes of its kind of step."""
    start: float
    """Seconds from the run's first step."""
    waited: float
    worked: float
    timed: bool = True
    """False if only the step's start is known."""


def waiting_steps(run: Run, steps: Iterable[Step]) -> set[int]:
    """The numbers of the steps that wait for a person, and of the steps around them."""
    if not run.question:
        return set()
    running = {step.id: step for step in steps if step.status == "running"}
    found = set()
    for step in running.values():
        waiting = step if step.kind == "approval" or step.number == run.question.step else None
        while waiting:
            found.add(waiting.number)
            waiting = running.get(waiting.parent_id or "")
    return found


def timeline(trace: Trace) -> list[Bar]:
    timed = [(step.started, step) for step in trace.steps if step.started and step.kind in KINDS]
    latest = time.time() if trace.run.busy else max((step.ended or at for at, step in timed), default=0)
    lanes: dict[str, list[float]] = {kind: [] for kind in KINDS}
    bars: list[Bar] = []
    waiting = waiting_steps(trace.run, trace.steps)
    offset, reached, reusing = min((at for at, _ in timed), default=0), 0.0, False
    for started, step in sorted(timed, key=lambda pair: pair[0]):
        # A follow-up starts where the steps that it reuses ended, however long ago that was.
        if reusing and not step.reused:
            offset = started - reached
        reusing = step.reused
        ended = step.ended or (latest if step.status == "running" else None)
        start, seconds = started - offset, (ended or started) - started
        reached = max(reached, start + seconds)
        ends = lanes[step.kind]
        lane = next((i for i, end in enumerate(ends) if end <= start), len(ends))
        ends[lane : lane + 1] = [start + seconds]
        waited = seconds if step.number in waiting or step.kind == "approval" else min(step.waited, seconds)
        bars.append(Bar(step, lane, start, waited, seconds - waited, ended is not None))
    return bars
