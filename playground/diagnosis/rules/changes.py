"""Failed checks, changes that a tool refused, and the earlier steps that led to them."""

import re
from collections.abc import Iterator

from playground.diagnosis.case import RUN_VERBS, Action, Case
from playground.diagnosis.passing import Parting
from playground.diagnosis.rules.calls import INVALID_ARGUMENTS
from playground.diagnosis.terms import quoted, sentences, values_in
from playground.runtime.tool_effects import guess_effect, words_of
from playground.scoring.calls import tool_key
from storage.findings import Finding
from storage.records.checks import CheckResult

KINDS = {
    "forbidden-call": "Forbidden tool",
    "wrong-argument": "Wrong argument",
    "unexpected-call": "Unexpected change",
    "failed-call": "Expected call failed",
    "wrong-order": "Calls out of order",
    "missing-call": "Expected call missing",
    "failed-rubric": "Rubric not met",
    "failed-function": "Failed check",
    "early-hand-over": "Handed over too early",
    "blocked-call": "Blocked a later call",
    "refused-call": "Change refused",
}
_KEY_WORDS = frozenset({"id", "key", "uuid", "path", "file", "filename"})
_EDIT_STEMS = {"chang", "edit", "modif", "updat"}
_OUTAGE = re.compile(
    r"time[d ]{0,2}out|connect|network|rate.?limit|too many|quota|overload|service unavailable|internal"
    r"|try again|\b(?:429|50[0-4])\b",
    re.I,
)
"""Matches errors that no other call would have avoided."""
_WRONG_STATE = re.compile(
    r"\b(?:already|no longer|locked|closed|archived|deleted|state|status|can only|cannot be|non-\w+)\b", re.I
)
_DECLINES = re.compile(
    r"\b(?:can ?not|can[’']t|unable to|not (?:be )?(?:able|possible|allowed|permitted|eligible))\b", re.I
)


def failed_checks(case: Case, parting: Parting | None) -> list[CheckResult]:
    """Returns the failed checks, but for that of the answer, which the other rules explain.

    With none, a run that is judged by what it does is held to the changes of a run that passed.
    """
    failed = [check for check in case.run.checks if check.passed is False and check.problem in KINDS]
    if not failed and parting and (difference := parting.difference):
        # A request may be worded as a question, and a run may fail it by changing nothing.
        errand = case.run.external and case.effects[difference.tool] == "changes"
        failed = [difference] * (case.judged_by_actions or (errand and not case.run.spec.get("expected")))
    return [check for check in failed if check.step in case.steps]


def explain_checks(
    case: Case, failed: list[CheckResult], refusals: list[tuple[Action, Finding]]
) -> list[Finding]:
    """Returns findings for the failed checks and the refused changes that they concern, earliest first."""
    found = [
        _left_undone(case, one) if one.problem == "missing-call" else _finding(case, one) for one in failed
    ]
    found += [finding for action, finding in refusals if _concerns(failed, action)]
    return sorted(found, key=lambda finding: finding.step)


def _finding(case: Case, check: CheckResult) -> Finding:
    step = check.step or 0
    given = next((row.actual or "" for row in check.arguments if row.name == check.argument), "")
    evidence = case.evidence((step, given.strip('"')))
    return Finding(
        check.problem, step, check.reason, "edit", evidence, tool=check.tool, argument=check.argument
    )


def _left_undone(case: Case, check: CheckResult) -> Finding:
    """Places a missing call where the agent gave it up: at a final hand-over, or where it declined."""
    last = next(reversed(case.actions.values()), None)
    if last and guess_effect(last.step.name) == "hands over" and (call := case.callers.get(last.step.number)):
        message = f"The agent handed over with {last.step.name} while work was left. {check.reason}"
        return Finding("early-hand-over", call.number, message, "resample", tool=last.step.name)
    # The tool's verb or its object. Five letters make "cancel" meet "cancellation", and "modify" "modified".
    words = words_of(check.tool)
    stems = {word[:5] for word in (*words[:1], *words[-1:]) if len(word) > 3}
    stems |= _EDIT_STEMS if stems & _EDIT_STEMS else set()
    for call in reversed(case.agent_calls):
        for sentence in sentences(call.answer):
            refuses = _DECLINES.search(sentence) and not sentence.startswith("If ")
            if refuses and any(stem in sentence.lower() for stem in stems):
                message = f"The agent said {quoted(sentence, 160)}. {check.reason}"
                evidence = case.evidence((call.number, sentence))
                return Finding("missing-call", call.number, message, "resample", evidence, tool=check.tool)
    return _finding(case, check)


def refused_changes(case: Case, failed: list[CheckResult]) -> Iterator[tuple[Action, Finding]]:
    """Finds, in a wrong run, the changes that a tool refused and that were never made good.

    If the agent's own earlier change had put the record in a state that forbids it, that one is the cause.
    """
    changes = [
        action
        for action in case.actions.values()
        if action.step.number in case.callers and case.effects[action.step.name] == "changes"
        if not action.name_has(RUN_VERBS)
    ]
    done, faulted = [a for a in changes if not a.error], {check.step for check in failed}
    reported: set[tuple[str, str]] = set()
    for action in changes if case.run.correct is False else ():
        name, number, error, record = (
            action.step.name,
            action.step.number,
            action.error[:1000],
            _record(action),
        )
        if not error.strip() or (name, record) in reported or _is_no_refusal(action, error):
            continue
        reported.add((name, record))
        later = [one for one in done if one.step.number > number]
        if any(one.step.name == name and _record(one) == record for one in later):
            continue
        what = f"{action.text} was refused with {quoted(sentences(error)[0], 120)}"
        before = [one for one in done if one.step.number < number and record and _record(one) == record]
        if before and _WRONG_STATE.search(error):
            cause = before[-1]
            call = case.callers[cause.step.number]
            message = f"After this call of {cause.step.name}, {what} at step {number}."
            evidence = case.evidence((call.number, record), (number, error))
            yield (
                action,
                Finding("blocked-call", call.number, message, "resample", evidence, tool=cause.step.name),
            )
        elif number not in faulted and not any(
            _record(one) == record and one.step.number not in faulted for one in later
        ):
            call = case.callers[number]
            message = f"The call {what}, and was never made good."
            evidence = case.evidence((call.number, action.excerpt), (number, error))
            yield action, Finding("refused-call", call.number, message, "resample", evidence, tool=name)


def _is_no_refusal(action: Action, error: str) -> bool:
    """Whether the error is an outage, or is about the call's form, which another rule reports."""
    invalid = getattr(action.step.detail, "invalid", None)
    return bool(invalid or INVALID_ARGUMENTS.search(error) or _OUTAGE.search(error))


def _record(action: Action) -> str:
    """Returns the identifier of what a call acts on, which by custom is the first among its arguments."""
    for name, text in action.parsed_arguments.items():
        if text and not text.startswith(("[", "{")) and len(text) <= 200:
            named = not _KEY_WORDS.isdisjoint(words_of(name))
            if named or (" " not in text and any(one.form != "number" for one in values_in(text))):
                return text
    return ""


def _concerns(failed: list[CheckResult], action: Action) -> bool:
    """Whether a failed check is about the same tool as the call, or about the same record."""
    record = _record(action)
    return any(
        tool_key(check.tool) == tool_key(action.step.name)
        or (
            record
            and any(
                record == (text or "").strip('"')
                for row in check.arguments
                for text in (row.expected, row.actual)
            )
        )
        for check in failed
    )
