"""Computes and stores a run's findings, and takes a user's notes and expected answer."""

import re
import time
from collections.abc import Iterable
from dataclasses import replace

from playground.diagnosis import passing, rules
from playground.diagnosis.case import Case
from playground.errors import UsageError
from playground.formatting import one_line
from playground.memory.long_term import revise_episode
from playground.scoring import settings
from playground.service.specs import read_spec
from playground.service.verdicts import rescored
from storage import Store
from storage.findings import Cause, Diagnosis, Failure, Finding
from storage.records import Run, Trace, storable

MARKED = "marked"
KINDS = {MARKED: "Marked as the cause", **rules.KINDS}
MAX_CHARACTERS = 10_000
MAX_CLASS_CHARACTERS = 80
_LIMITS = {
    "model_calls": "it reaches its limit on model calls",
    "tokens": "it reaches its limit on tokens",
    "cost": "it reaches its limit on cost",
    "seconds": "it reaches its limit on time",
    "budget": "the budget is too small for its prompt",
    "agent": "the strategy gives up",
}
_PARTICULAR = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*"|“[^”]*”|\{.*|(?![45]\d\d\b)[\w./-]*\d[\w./-]*)""")
"""A quoted text, a JSON body, or a word with a digit in it that is not an HTTP status."""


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
        compares = passing.may_use_passing_run(run := trace.run)
        parting = passing.parting(store, trace) if compares else None
        found = rules.diagnose(trace, parting)
        cause = _marked_cause(trace, found) if run.cause else _first_cause(trace, found)
        if run.cause:
            message = f"A person marked this step as the cause. {run.remarks.get(run.cause, '')}".strip()
            found = (Finding(MARKED, run.cause, message, "edit"), *found)
        diagnosis = Diagnosis(found, cause, compares, parting.passed if parting else None)
        store.diagnoses.put(run, rules.RULES_VERSION, diagnosis, KINDS)
        if compares and not parting and passing.passing_run(store, run):
            store.diagnoses.discard(run.id)  # It arrived just too early for the database to notice.
    return found


def failures(store: Store, run_ids: Iterable[str]) -> list[Failure]:
    """Returns the failed ones of these runs, each with its first cause if that is stored."""
    return store.diagnoses.failures(run_ids, rules.RULES_VERSION)


def undiagnosed(store: Store, run_ids: Iterable[str]) -> list[str]:
    """Returns the failed ones of these runs whose findings are not worked out yet."""
    return [one.run_id for one in failures(store, run_ids) if not one.diagnosed]


def _first_cause(trace: Trace, found: Iterable[Finding]) -> Cause | None:
    if not (first := next((finding for finding in found if not finding.recovered), None)):
        return None
    run, tool, argument = trace.run, first.tool, first.argument
    step = next((step for step in trace.steps if step.number == first.step), None)
    # These kinds hold unlike failures, which the limit, the error or the check tells apart.
    if first.kind == "limit":
        argument = _LIMITS.get(run.limit_reached or run.end_reason or "", "")
    elif first.kind == "fault":
        tool = step.name if step and step.kind == "tool" and not run.end_reason else ""
        argument = _error_class((step and step.error) or run.error or "")
    elif first.kind == "failed-function":
        argument = next((one.title for one in run.checks if one.problem == first.kind), "")
    return Cause(first.kind, storable(tool), storable(argument), first.step or None)


def _marked_cause(trace: Trace, found: Iterable[Finding]) -> Cause:
    """Returns a rule's cause at the marked call or its result, or else the tool or the person's note."""
    marked, case = trace.run.cause or 0, Case(trace)
    call = case.calls.get(marked)
    actions = call.actions if call else [case.actions[marked]] if marked in case.actions else []
    steps = {marked, *(action.step.number for action in actions)}
    steps |= {case.callers[marked].number} if marked in case.callers else set()
    there = (replace(finding, recovered=False) for finding in found if finding.step in steps)
    if cause := _first_cause(trace, there):
        return cause._replace(step=marked)
    if actions:
        return Cause(MARKED, actions[0].step.name, "", marked)
    return Cause(MARKED, "", one_line(trace.run.remarks.get(marked, ""), MAX_CLASS_CHARACTERS), marked)


def _error_class(error: str) -> str:
    """Returns an error without what differs from run to run: quoted values, ids and most numbers."""
    lines = error.strip().splitlines() or [""]
    line = lines[-1] if lines[0].startswith("Traceback") else lines[0]
    return one_line(_PARTICULAR.sub("…", line[:1000]), MAX_CLASS_CHARACTERS)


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
