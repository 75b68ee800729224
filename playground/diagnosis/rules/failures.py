"""Runs that were cut short, and failures of a tool that the model let pass."""

import re
from collections.abc import Iterator

from playground.analysis.runs import fatal_call
from playground.diagnosis.case import RUN_VERBS, Call, Case
from playground.diagnosis.terms import ADMITS_FAILURE, quoted, values_in
from playground.formatting import one_line
from storage.findings import Finding, Remedy
from storage.records import EndReason, Step

_FINDINGS: dict[EndReason, tuple[str, Remedy]] = {
    "limit": ("limit", "resume"),
    "budget": ("limit", "edit"),
    "agent": ("limit", "resample"),
    "interrupted": ("fault", "resume"),
    "fault": ("fault", "resume"),
    "bug": ("fault", "resume"),
    "diverged": ("fault", "resample"),
}
_LIMIT = re.compile(
    r"(?:max\w*|recursion|step|turn|cost)[ _-]?(?:number of )?(?:limit|iter|steps|turns)", re.I
)

_TROUBLE = re.compile(
    r"\b(?:error|fail\w*|unable|can ?not|could not|issues?|problem|trouble|unfortunately|sorry|apolog\w+"
    r"|however|instead|invalid|denied|declined|rejected)\b|(?:ca|could|did|was)n[’']t\b",
    re.I,
)


def survived_faults(case: Case) -> Iterator[Finding]:
    """Finds the first provider fault that did not end the run, but cost it a sample, a role or a verdict."""
    fatal = _last_failure(case) if case.run.imported else fatal_call(case.trace)
    faults = [step for step in case.trace.steps if step.kind == "model" and step.error and step is not fatal]
    if faults and not (fatal and faults[0].error == fatal.error):
        lost = f"The run went on without {len(faults)} of its {case.run.model_calls} model calls."
        message = f"{lost} {one_line(faults[0].error or '', 300)}"
        # Other programs record each try of a call that they make again.
        retried = case.run.imported and any(call.number > faults[-1].number for call in case.agent_calls)
        yield Finding("fault", faults[0].number, message, "resample", (), bool(case.run.correct) or retried)


def cut_short(case: Case, found: list[Finding]) -> Iterator[Finding]:
    """Reports why a run ended early, at the call that failed or else the last one.

    With no steps, at step 0.
    """
    if case.run.imported:
        yield from _imported_ending(case)
        return
    why = case.run.end_reason
    if why not in _FINDINGS or (why == "agent" and not all(finding.recovered for finding in found)):
        return
    effects = [step for step in case.trace.steps if step.kind in ("model", "tool")] or case.trace.steps
    unfinished = [step for step in effects if step.status != "done" and not step.output]
    step = fatal_call(case.trace) or next(reversed(unfinished or effects), None)
    number = max(case.calls) if why == "agent" and case.calls else step.number if step else 0
    kind, remedy = _FINDINGS[why]
    yield Finding(kind, number, one_line(case.run.error or "", 400), remedy)


def _last_failure(case: Case) -> Step | None:
    """The failed call that an imported run ended on."""
    if case.run.live or (case.run.answer and not case.run.error):
        return None
    last = max((*case.calls, *case.actions), default=0)
    if last in case.calls and case.steps[last].error:
        return case.steps[last]
    since = max(case.calls, default=0)
    failed = (a.step for number, a in reversed(case.actions.items()) if number > since and a.error)
    return fatal_call(case.trace) or next(failed, None)


def _imported_ending(case: Case) -> Iterator[Finding]:
    step, error = _last_failure(case), case.run.error
    if error and _LIMIT.search(error) and not (step and step.kind == "model"):
        message = f"The run was stopped at a limit: {quoted(error, 300)}."
        yield Finding("limit", max(case.calls, default=len(case.steps)), message, "resample")
    elif step and (action := case.actions.get(step.number)):
        message = f"The run ended when {action.text} failed with {quoted(action.error, 300)}."
        evidence = case.evidence((step.number, action.error))
        yield Finding("fault", step.number, message, "resample", evidence, tool=step.name)
    elif step:
        message = f"The run ended when this model call failed with {quoted(step.error or '', 300)}."
        yield Finding("fault", step.number, message, "resample")
    elif error:
        effects = [step for step in case.trace.steps if step.kind in ("model", "tool")] or case.trace.steps
        message = f"The run ended here with the error {quoted(error, 300)}."
        yield Finding("fault", effects[-1].number if effects else 0, message, "resample")


def ignored_errors(case: Case, made_up: list[Finding]) -> Iterator[Finding]:
    """Finds tool failures that the model ignored.

    The finding is at the call that read the failure and carried on, since that reply should differ.
    """
    guesses = {finding.step: finding for finding in made_up if finding.kind == "unsupported"}
    for call in () if case.run.correct else case.agent_calls:
        failed = next((action for action in call.actions if action.failed), None)
        if not failed or not (reader := call.next_call) or not reader.is_agent_call:
            continue
        verb = failed.step.name.partition("_")[0]
        asked = failed.error and verb in case.terms(call.task) and not (case.is_dialogue or case.run.gap)
        if asked and not case.succeeded_later(call, failed.step.name):
            # The task asked for this very action, so other calls do not make up for it.
            reader = next((c for c in call.chat.calls if c.number > call.number and c.answer), reader)
        guess, admits = guesses.get(reader.number), bool(ADMITS_FAILURE.search(reader.answer))
        wrong = case.wrong
        if failed.external:
            admits = admits or bool(_TROUBLE.search(reader.answer)) or reader.answer.endswith("?")
        if guess:
            effect = (
                f"went on with {guess.evidence[0].text if guess.evidence else 'a value'} of its own making"
            )
        elif not reader.answer or (admits and not wrong) or (failed.external and failed.name_has(RUN_VERBS)):
            continue
        elif admits:
            effect = "gave up without trying another way"
        elif wrong or not (values_in(reader.answer) or _had_results(case, reader) > bool(failed.error)):
            effect = "answered without trying again or saying so"
        else:
            continue
        what = f"failed with {quoted(failed.error)}" if failed.error else "found nothing"
        message = f"At step {failed.step.number}, {failed.text} {what}. The model {effect}."
        excerpts = [(failed.step.number, failed.error or failed.result), (reader.number, reader.answer)]
        evidence = case.evidence(*excerpts) + (guess.evidence if guess else ())
        recovered = bool(guess and guess.recovered)
        yield Finding(
            "ignored-error", reader.number, message, "resample", evidence, recovered, tool=failed.step.name
        )


def _had_results(case: Case, call: Call) -> bool:
    return any(not case.actions[e.step].failed for e in call.recent() if e.step in case.actions)
