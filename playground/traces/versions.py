"""Tells when a chat or a trace whose id comes from its content is a later version of a stored run."""

import math

from playground.traces.records import ImportedTrace
from playground.traces.revisions import has_grown
from storage import Store
from storage.records import Trace, digest
from storage.settings import Settings


def known_versions(store: Store) -> Settings:
    """Returns the id of a stored run by its `opening_key`, and by the id of each later version."""
    return Settings(store.db, "run version")


def opening_key(imported: ImportedTrace, path: str) -> str:
    """Returns what stays the same as a run grows, or "" if nothing is known to.

    That is the call that ended first, or with no times the `path` of a file that holds only this run.
    """
    if timed := [span for span in imported.spans if span.started]:
        span = min(timed, key=lambda span: (span.kind != "model", span.ended or math.inf, span.started))
        return digest(imported.source, span.id, span.name, span.started)
    return digest(imported.source, path) if path else ""


def is_same_run(old: Trace, new: Trace) -> bool:
    """Whether two runs with one `opening_key` are versions of one, and not two tries at a task."""
    if old.run.thread and new.run.thread and old.run.thread != new.run.thread:
        return False
    is_judged, grew = old.run.verdict is not None and not old.run.score_source, has_grown(old, new)
    if not any(step.started for step in old.steps):
        # With no times, only a run that had not ended and now goes further is taken for the same.
        return grew and not (is_judged or old.run.error) and _said(old) <= _said(new)
    if is_judged and new.run.verdict not in (None, old.run.verdict):
        return False
    if grew or has_grown(new, old):
        return _said(old) <= _said(new) if grew else _said(new) <= _said(old)
    return bool(old.run.thread) and _said(old) == _said(new)  # As when only its totals were added.


def _said(trace: Trace) -> set[str]:
    replies = (step.output for step in trace.steps if step.kind == "model" and step.output)
    return {message.digest for message in (*replies, *(entry.message for entry in trace.entries))}
