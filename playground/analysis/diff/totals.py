"""The tokens, cost and time of several runs, counted so that they can be compared."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

from playground.analysis.diff.steps import Row
from playground.formatting import plural
from playground.runtime.limits import Totals
from storage.records import Fork, Run, Step, Trace, changed


@dataclass(frozen=True)
class ComparableTotals:
    runs: list[Run]
    """Copies of the runs, with comparable totals in place of their own."""
    note: str = ""
    """Says how those totals differ from the runs' own."""
    even: bool = True
    """False if a step that was written by hand has no counterpart to leave out of another run."""
    left_out: Sequence[Row] = ()
    """The rows in which some run's step was written by hand."""


def comparable_totals(traces: Sequence[Trace], rows: Sequence[Row]) -> ComparableTotals:
    """Recounts the runs' totals so that they can be compared fairly.

    A step that a person wrote cost nothing and took no time, so it is left out of every run. A run's own
    clock misses the steps that it reused, so if any run reused steps, all are timed by their calls.
    """
    cuts = [{fork.cut: fork for fork in trace.run.forks} for trace in traces]
    written = [
        row
        for row in rows
        if any(cell and _is_hand_written(cell.step, own) for cell, own in zip(row.cells, cuts, strict=True))
    ]
    reused = any(step.reused for trace in traces for step in trace.steps)
    if not (written or reused):
        return ComparableTotals([trace.run for trace in traces])
    runs = [
        _recount(trace, {cell.step.id: cell.step for row in written if (cell := row.cells[side])})
        for side, trace in enumerate(traces)
    ]
    notes = ["Time is that spent in calls."]
    if reused:
        notes.append("Reused steps count with their first tokens, time and cost.")
    if written:
        notes.append(
            f"Left out of every run's tokens, time and cost: {plural(len(written), 'step')} written by hand."
        )
    return ComparableTotals(runs, " ".join(reversed(notes)), all(all(row.cells) for row in written), written)


def _is_hand_written(step: Step, forks: dict[str, Fork]) -> bool:
    """Whether a person wrote the step's output. `forks` has the last fork at each path."""
    return (
        step.id in forks
        and forks[step.id].output is not None
        and any(flag.kind == "edited" for flag in step.flags)
    )


def _recount(trace: Trace, left_out: dict[str, Step]) -> Run:
    run = trace.run
    inside = tuple(f"{path}/" for path, step in left_out.items() if step.kind == "tool")
    steps = [step for step in trace.steps if step.id not in left_out and not step.id.startswith(inside)]
    calls = {"model_calls": run.model_calls, "tool_calls": run.tool_calls}
    seconds = run.seconds if run.imported else _call_seconds([(step.id.split("/"), step) for step in steps])
    return changed(run, **asdict(Totals.of(steps)) | calls, seconds=seconds)


def _call_seconds(paths: Collection[tuple[list[str], Step]]) -> float:
    """The time in calls, without waits. Parallel branches count as the longest of them."""
    own = 0.0
    groups = defaultdict(list)
    for path, step in paths:
        if path:
            groups[path[0]].append((path[1:], step))
        elif step.kind != "span":
            own = max((step.seconds or 0) - step.waited, 0)
            if step.kind == "tool":  # Its time holds that of the steps inside it.
                return own
    times = map(_call_seconds, groups.values())
    return own + (max(times) if any(part.startswith("[") for part in groups) else sum(times))
