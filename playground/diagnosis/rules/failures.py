"""Runs that were cut short, and failures that were let pass: a tool's error, a subtask, the task's tests."""

import re
from collections.abc import Iterator

from playground.analysis.runs import fatal_call
from playground.diagnosis.case import READ_VERBS, RUN_VERBS, Action, Call, Case
from playground.diagnosis.route import Route
from playground.diagnosis.terms import ADMITS_FAILURE, quoted, sentences, values_in
from playground.formatting import one_line
from storage.findings import Finding, Remedy
from storage.records import EndReason, SpanDetail, Step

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
_GAVE_UP = re.compile(r"\W*failed\b", re.I)
_DONE = re.compile(
    r"\bsuccessful|\b(?:has|have|I[’']ve) (?:now )?(?:been )?(?:\w+ed|sent|set|made|paid)\b"
    r"|^(?:done|all set)\b",
    re.I,
)
_TESTS_FAIL = re.compile(r"(\d+) of (\d+) tests\b.*?Failed: ([^\n]+)", re.S)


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
        if claim := _false_success(case, call):
            yield claim
            continue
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
            value = f"“{guess.evidence[0].text}”" if guess.evidence else "a value"
            effect = f"went on with {value}, which it made up"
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


def _false_success(case: Case, call: Call) -> Finding | None:
    """Finds an answer that claims success after a change failed and no other took its place."""
    failed = next((a for a in call.actions if a.error and not a.name_has(READ_VERBS | RUN_VERBS)), None)
    reader = call
    while failed and not reader.answer:
        after = reader.next_call
        if not after or not after.is_agent_call or after.number <= reader.number:
            return None
        if any(action.changed for action in reader.actions) or (
            reader is not call and _retried(reader, failed)
        ):
            return None
        reader = after
    if not failed or case.run.gap or _TROUBLE.search(reader.answer):
        return None
    claims = (one for one in sentences(reader.answer) if _DONE.search(one) and not ADMITS_FAILURE.search(one))
    if not (claim := next(claims, "")):
        return None
    message = (
        f"At step {failed.step.number}, {failed.text} failed with {quoted(failed.error)}. "
        f"The model still said {quoted(claim)}."
    )
    evidence = case.evidence((failed.step.number, failed.error), (reader.number, claim))
    return Finding("ignored-error", reader.number, message, "resample", evidence, tool=failed.step.name)


def _retried(call: Call, failed: Action) -> bool:
    return any(action.step.name == failed.step.name for action in call.actions)


def _had_results(case: Case, call: Call) -> bool:
    return any(not case.actions[e.step].failed for e in call.recent() if e.step in case.actions)


def failed_subtasks(case: Case) -> Iterator[Finding]:
    """Finds the parts of a plan, or of a team's work, that ended with an error or said that they failed."""
    last_call: dict[str, Call] = {}
    for call in case.agent_calls:
        last_call.update((span.id, call) for span in case.ancestors(call.step))
    parts = [step for step in case.trace.steps if _is_subtask(step) and step.id in last_call]
    for span in parts:
        call, result = last_call[span.id], span.output.content if span.output else ""
        if span.error == case.run.error and (span.error or span.status == "stopped"):
            continue
        if (span.status == "failed" and span.error) or _GAVE_UP.match(result):
            why = f": {quoted(span.error, 120)}" if span.error else ""
            message = f"The subtask {quoted(_label(span), 60)} failed{why}."
            recovered = case.answered and case.run.correct is not False and bool(span.error)
            evidence = case.evidence((call.number, call.answer))
            yield Finding("failed-work", call.number, message, "resample", evidence, recovered)


def _is_subtask(step: Step) -> bool:
    span = step.detail
    return isinstance(span, SpanDetail) and bool(
        span.node or (span.card and span.card.lane and not span.isolated)
    )


def _label(span: Step) -> str:
    card = span.detail.card if isinstance(span.detail, SpanDetail) else None
    return card.text if card and card.text else span.name


def failed_tests(case: Case, route: Route) -> Iterator[Finding]:
    """Finds an answer whose code failed its tests, at the call that first wrote that code."""
    if not route.final:
        return
    spans = (step for step in case.trace.steps if step.kind == "span" and step.number > route.final.number)
    for span in spans:
        if span.output and re.match(r"\d+ of \d+ tests", span.output.content):
            if failure := _TESTS_FAIL.match(span.output.content):
                author = next(call for call in route.final.chat.calls if route.answer in call.reply)
                message = (
                    f"This code is the answer, but it passes {failure[1]} of {failure[2]} tests. "
                    f"It fails {quoted(failure[3], 120)}."
                )
                evidence = case.evidence((span.number, failure[3]))
                yield Finding("failed-work", author.number, message, "resample", evidence, argument="tests")
            return
