"""Gathers the runs that make up one conversation."""

from storage import Store
from storage.records import Run, Trace

MAX_THREAD_RUNS = 100
"""Of a longer thread, a view holds this many runs around the one that is open."""


def thread_runs(store: Store, run: Run) -> list[Run]:
    """Returns the runs that between them hold each turn of this run's conversation once, oldest first.

    A follow-up holds the turns before it, so one of our own runs stands alone.
    """
    if not (run.imported and run.thread):
        return [run]
    runs = [other for other in store.runs.thread(run) if other.imported]
    place = next(place for place, other in enumerate(runs) if other.id == run.id)
    start = max(min(place - MAX_THREAD_RUNS // 2, len(runs) - MAX_THREAD_RUNS), 0)
    return runs[start : start + MAX_THREAD_RUNS]


def thread_traces(store: Store, trace: Trace, clip: int | None = None) -> list[Trace]:
    """Reads the runs of `thread_runs`. The given trace is among them as it is."""
    runs = thread_runs(store, trace.run)
    return [trace if run.id == trace.run.id else store.trace(run.id, clip) for run in runs]
