"""Computes and stores a run's findings, and takes a user's notes and expected answer."""

import time
from dataclasses import replace

from playground.diagnosis import rules
from playground.errors import UsageError
from playground.memory.long_term import revise_episode
from playground.scoring import settings
from playground.service.specs import read_spec
from playground.service.verdicts import rescored
from storage import Store
from storage.findings import Finding
from storage.records import Run, Trace, storable

MARKED = "marked"
KINDS = {MARKED: "Marked as the cause", **rules.KINDS}
MAX_CHARACTERS = 10_000


def stored_findings(store: Store, run: Run) -> tuple[Finding, ...] | None:
    """Returns a run's stored findings, or None if they have yet to be computed."""
    return (
        ()
        if run.busy or run.origin in ("explanation", "resend")
        else store.diagnoses.get(run, rules.RULES_VERSION)
    )


def findings(store: Store, run: Run, trace: Trace | None = None) -> tuple[Finding, ...]:
    """Returns a run's findings, and computes and stores them if need be.

    The step that a person marked comes first. A caller that has the whole trace can pass it.
    """
    if (found := stored_findings(store, run)) is None:
        trace = trace or store.trace(run.id)
        run, found = trace.run, rules.diagnose(trace)
        if run.cause:
            message = f"A person marked this step as the cause. {run.remarks.get(run.cause, '')}".strip()
            found = (Finding(MARKED, run.cause, message, "edit"), *found)
        store.diagnoses.put(run, rules.RULES_VERSION, found, KINDS)
    return found


def catch_up(store: Store, hidden: bool, seconds: float = 2) -> int:
    """Computes missing findings for about `seconds`. Returns how many runs still lack theirs."""
    stale, deadline = store.diagnoses.stale(rules.RULES_VERSION, hidden), time.monotonic() + seconds
    for done, run_id in enumerate(stale, 1):
        findings(store, store.runs.read(run_id))
        if time.monotonic() > deadline:
            return len(stale) - done
    return 0


def give_answer(store: Store, run_id: str, expected: str) -> None:
    """Judges a run by this answer alone, and also its forks and other reruns.

    The answer takes the place of the run's own mark, and of a scorer that does more than compare with an
    expected answer. A fork keeps its mark, and one that was given another answer of its own is left alone.
    """
    run, expected = store.runs.get(run_id), _clean_text(expected)
    inherited = (None, run.spec.get("expected"), expected)
    runs = [run, *(one for one in store.runs.reruns(run.id) if one.spec.get("expected") in inherited)]
    if live := next((one for one in runs if one.live), None):
        raise UsageError(f"Run {live.id} is still running. Give the right answer when it has ended.")
    if not expected:
        raise UsageError("The right answer is empty.")
    if (scoring := run.spec.get("scoring")) and scoring["scorer"] in (*settings.RULE_SCORERS, "judge"):
        scoring = None
    given: dict[str, object] = {"expected": expected, "also_accepted": [], "scoring": scoring}
    settings.check_scorer(read_spec({"task": run.task} | given))
    runs = [
        replace(
            one,
            spec=one.spec | given,
            score_source="scorer",
            checks=tuple(c for c in one.checks if c.kind != "answer"),
        )
        for one in runs
    ]
    verdicts = [rescored(store, one) for one in runs]
    with store.db.transaction():
        for one, verdict in zip(runs, verdicts, strict=True):
            store.runs.update(one.id, spec=one.spec, **verdict)
        store.runs.update(run.id, mark=None)
    for one in runs:
        revise_episode(store, one.id)


def remark(store: Store, run_id: str, step: int, note: str | None, cause: bool | None) -> None:
    """Sets a step's note, and whether it is the cause of the failure. None leaves either as it is."""
    with store.db.transaction():
        run = store.runs.get(run_id)
        if not store.steps.get(run.id, step):
            raise UsageError(f"Run {run.id} has no step {step}.")
        remarks = run.remarks if note is None else run.remarks | {step: _clean_text(note)}
        marked = step if cause else None if cause is False and run.cause == step else run.cause
        store.runs.update(
            run.id, remarks={n: text for n, text in sorted(remarks.items()) if text}, cause=marked
        )


def _clean_text(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"That has {len(text):,} characters; the limit is {MAX_CHARACTERS:,}.")
    return storable(text).strip()
