"""The answers about one run or two: its steps, one step, its findings, and a diff."""

import re
from collections.abc import Iterator
from itertools import accumulate, chain

from playground import formatting
from playground.analysis import contents
from playground.analysis.diff.steps import align_steps
from playground.analysis.diff.text import prompt_passages
from playground.analysis.runs import without_folded_spans
from playground.analysis.turns import turns_of
from playground.diagnosis import passing
from playground.diagnosis.findings import KINDS, findings
from playground.diagnosis.transcript import instructions
from playground.errors import UsageError
from playground.formatting import duration, one_line, plural
from playground.mcp_server.answers import MAX_PAGE_CHARACTERS, Answer
from playground.parsing.tool_errors import reported_error
from playground.runtime.tool_calls import without_data_marks
from playground.service.checks import tool_effects
from playground.service.diff_text import diff_lines, first_difference
from playground.service.resend import narrow_to_resent_call
from playground.traces.redaction import redactor_for
from storage import Store
from storage.records import ModelDetail, Plan, Run, Step, Trace
from storage.secrets import Redactor

MAX_SAID_CHARACTERS, MAX_RESULT_CHARACTERS = 600, 300
"""In a list of steps, what was said or asked of a tool is cut to the first, and the rest to the second."""
MAX_EXCERPTS, EXCERPT_REACH = 3, 120
MAX_FAILED_STEPS, MAX_VALUE_CHARACTERS = 15, 1500
_SAID = ("call", "reply", "error")
_PREFIXES = {"result": "→ ", "call": "", "reply": "", "work": "", "note": ""}


def hidden_trace(store: Store, run_id: str) -> tuple[Trace, Redactor]:
    """Reads a run with its secrets hidden as in an export. The redactor has learnt them all."""
    redactor = redactor_for(store, [run_id])
    with store.db.hiding_secrets(redactor):
        trace = store.trace(run_id)
    # An earlier row may quote a secret that only a later one names.
    return redactor.hide(trace) if redactor.found else trace, redactor


def read_run(store: Store, run_id: str, from_step: int, find: str) -> Answer:
    trace, _ = hidden_trace(store, run_id)
    if from_step > 1:
        _step(trace, from_step)
    run, link = trace.run, {"run": trace.run.id, "step": from_step if from_step > 1 else None}
    if words := find.split():
        found = list(_matches(trace, from_step, re.compile(r"\s+".join(map(re.escape, words)), re.I)))
        return Answer([_title(run), *(found or ["That text occurs nowhere in these steps."])], link)
    head = [*_summary(trace), ""] if from_step == 1 else [_title(run)]
    hint = "read_step gives a step uncut. With prompt=true it adds a model call's system prompt and tools."
    for scale in (8, 4, 2):  # Texts are cut less while all fits on one page, which saves further calls.
        lines = chain(head, _step_lines(trace, from_step, scale))
        if all(size <= MAX_PAGE_CHARACTERS for size in accumulate(len(line) + 1 for line in lines)):
            return Answer([*head, *_step_lines(trace, from_step, scale)], link, hint)
    return Answer([*head, *_step_lines(trace, from_step)], link, hint)


def read_step(store: Store, run_id: str, number: int, with_prompt: bool) -> Answer:
    trace, _ = hidden_trace(store, run_id)
    step = _step(trace, number)
    facts = (getattr(step.detail, "model", ""), formatting.call_tokens(step), duration(step.seconds))
    items = [
        " · ".join(filter(None, [f"Step {number} of run {trace.run.id}", _actor(step), *facts])),
        *_asides(trace.run, step),
    ]
    if user := next((user for user, one, _ in _in_order(trace) if one and one.number == number), ""):
        items.append(f"[user's message before it]\n{user}")
    items += (f"[{title}]\n{text}" for title, text in _texts(step).items())
    if with_prompt:
        items += _prompt(trace, step)
    return Answer(items, {"run": trace.run.id, "step": number})


def read_findings(store: Store, run_id: str) -> Answer:
    trace, redactor = hidden_trace(store, run_id)
    run, steps = trace.run, {step.number: step for step in trace.steps}
    found = redactor.hide(findings(store, run, trace))
    items = [*_summary(trace), *_wrong_arguments(run), ""]
    for finding in found:
        where = f"Step {finding.step} · " * bool(finding.step)
        recovered = " · the agent got past it" * finding.recovered
        lines = [f"{where}{KINDS.get(finding.kind, finding.kind)}{recovered}", finding.message]
        if step := steps.get(finding.step):
            lines.append(_step_line(run, step))
        lines += (f"Evidence in step {one.step}: {one_line(one.text)}" for one in finding.evidence)
        items.append("\n  ".join(lines))
    if not found:
        items.append("Findings are made once the run has ended." if run.busy else "The rules found nothing.")
    if failed := [step for step in trace.steps if _failed(step) and step.kind in ("model", "tool")]:
        items.append(f"\n{plural(len(failed), 'call')} failed{', the last first' * (len(failed) > 1)}:")
        items += (_step_line(run, step) for step in failed[::-1][:MAX_FAILED_STEPS])
    hint = "read_run with from_step shows what led to a step, and with find where a value came from."
    if passed_id := passing.passing_run(store, store.runs.read(run.id)):
        passed, _ = hidden_trace(store, passed_id)
        parting = redactor.hide(passing.compare_changes(trace, passed, tool_effects(store, run)))
        there = f" See its step {parting.passed_step}." * bool(parting.passed_step)
        told = any(parting.message in finding.message for finding in found)
        items.append(f"\nRun {passed_id} passed this task.{there}" + f"\n  {parting.message}" * (not told))
        hint += " diff compares it with the run that passed."
    first = next((finding.step for finding in found if not finding.recovered), None)
    return Answer(items, {"run": run.id, "step": first}, hint)


def diff(store: Store, a: str, b: str) -> Answer:
    (left, one), (right, other) = hidden_trace(store, a), hidden_trace(store, b)
    traces = narrow_to_resent_call([other.hide(left), one.hide(right)])
    rows = align_steps(traces)
    first = first_difference(rows)
    steps = first and ",".join(str(number or 0) for number in first.numbers)
    return Answer(
        list(diff_lines(traces, rows)), {"compare": f"{left.run.id},{right.run.id}", "steps": steps}
    )


def _step(trace: Trace, number: int) -> Step:
    if step := next((step for step in trace.steps if step.number == number), None):
        return step
    last = f"Its last is step {trace.steps[-1].number}." if trace.steps else "It has no steps."
    raise UsageError(f"Run {trace.run.id} has no step {number}. {last}")


def _title(run: Run) -> str:
    made_by = run.source or f"{run.spec['strategy']}, memory {run.spec['memory']}"
    facts = [formatting.outcome(run)[1], *formatting.caveats(run), run.model, made_by]
    return one_line(" · ".join(filter(None, [f"Run {run.id}", *facts])), MAX_SAID_CHARACTERS)


def _summary(trace: Trace) -> Iterator[str]:
    run = trace.run
    yield _title(run)
    yield " · ".join([plural(len(trace.steps), "step"), *formatting.totals(run)])
    for label, text in (
        ("Name", run.name),
        ("Task", run.task),
        ("Made from", run.parent_id and f"run {run.parent_id}. {formatting.lineage(run)}"),
        ("Labels", formatting.labels_text(run)),
        ("Incomplete", run.gap),
        ("Error", run.error),
        ("Traceback", run.traceback),
        ("Expected", formatting.accepted(run)),
        ("Answer", run.answer),
        ("Verdict", _verdict_source(run)),
        ("Scorer", not run.checks and formatting.score_note(run)),
        ("Note", run.note),
    ):
        if text:
            yield f"{label}: {_cut(text, MAX_SAID_CHARACTERS * (4 if text is run.traceback else 1))}"
    yield from (f"Check {_cut(line, MAX_SAID_CHARACTERS)}" for line in formatting.check_lines(run.checks))


def _wrong_arguments(run: Run) -> Iterator[str]:
    """Spells out the values that a failed check's own reason cuts short."""
    for check in run.checks:
        for one in () if check.passed else check.arguments:
            if not one.same:
                given = (
                    f", but step {check.step} gave {_cut(one.actual, MAX_VALUE_CHARACTERS)}"
                    if one.actual
                    else ""
                )
                expected = _cut(one.expected or "nothing", MAX_VALUE_CHARACTERS)
                yield one_line(f"Expected of {check.tool}: {one.name} = ") + f" {expected}{given}"


def _verdict_source(run: Run) -> str:
    """Names a source of the verdict that may disagree with the checks."""
    if run.mark is not None:
        return "marked by a person"
    return "from the imported file" * (run.imported and run.verdict is not None and not run.score_source)


def _in_order(trace: Trace) -> Iterator[tuple[str, Step | None, int]]:
    """Yields each step with its depth and any user's message ahead of it. The last message may have none."""
    shown = formatting.in_tree_order(without_folded_spans(trace).steps)
    said: dict[int, str] = {}
    waiting: list[str] = []
    numbers = {step.number for step, _ in shown}
    for turn in turns_of(trace):
        waiting += [turn.user] * bool(turn.user and not turn.said_at)
        if first := next((step.number for step in turn.steps if step.number in numbers), None):
            said[first], waiting = "\n\n".join(waiting), []
    for step, depth in shown:
        yield said.get(step.number, ""), step, depth
    if waiting:
        yield "\n\n".join(waiting), None, 0


def _step_lines(trace: Trace, from_step: int, scale: int = 1) -> Iterator[str]:
    """Yields a line for each message of the user, and for each step that says more than the next ones."""
    has_tool_steps = any(step.kind == "tool" for step in trace.steps)
    for user, step, depth in _in_order(trace):
        if step and step.number < from_step:
            continue
        if user:
            length = MAX_SAID_CHARACTERS * scale
            whole = f" (whole in step {step.number})" if step and len(user) > length else ""
            yield f"user{whole}: {_cut(user, length)}"
        if step and (line := _step_line(trace.run, step, scale, with_calls=not has_tool_steps)):
            yield "  " * min(depth, 10) + line


def _step_line(run: Run, step: Step, scale: int = 1, with_calls: bool = True) -> str:
    texts, asides, failed = _texts(step), list(_asides(run, step)), _failed(step)
    if step.kind == "model" and step.output and step.output.calls and not with_calls:
        texts["reply"] = step.output.content
    if isinstance(step.detail, Plan) and step.detail.progress:  # The call before it has the whole list.
        texts = {"note": ". ".join(filter(None, formatting.headline(step)))}
    texts = {title: text for title, text in texts.items() if text.strip() and title != "status"}
    if step.kind == "model" and step.output and step.output.calls and not (texts or asides):
        return ""
    cut = (
        _PREFIXES.get(title, f"[{title}] ")
        + _cut(text, scale * (MAX_SAID_CHARACTERS if title in _SAID or failed else MAX_RESULT_CHARACTERS))
        for title, text in texts.items()
    )
    return " ".join([f"{step.number} {_actor(step)}:", *cut, *(one_line(one, 400) for one in asides)])


def _actor(step: Step) -> str:
    agent = step.detail.agent if isinstance(step.detail, ModelDetail) else ""
    name = step.name * (step.name != "agent") if agent is None else agent
    state = "FAILED" if _failed(step) else step.status * (step.status != "done")
    return " ".join(filter(None, [step.kind, name and f"({one_line(name, 40)})", state]))


def _failed(step: Step) -> bool:
    result = step.output.content if step.kind == "tool" and step.output else ""
    return step.status == "failed" or bool(reported_error(without_data_marks(result)))


def _texts(step: Step) -> dict[str, str]:
    texts = contents.step_inputs(step) | contents.step_outputs(step)
    return {title: without_data_marks(text) for title, text in texts.items()}


def _asides(run: Run, step: Step) -> Iterator[str]:
    yield from (f"[flag] {flag.message}" for flag in step.flags)
    if step.number in run.remarks:
        yield f"[a person's note] {run.remarks[step.number]}"


def _prompt(trace: Trace, step: Step) -> list[str]:
    if not isinstance(call := step.detail, ModelDetail):
        earlier = [one.number for one in trace.steps if one.kind == "model" and one.number < step.number]
        nearest = f" The model call before it is step {earlier[-1]}." if earlier else ""
        raise UsageError(f"Step {step.number} is no model call, so it has no prompt.{nearest}")
    entries = [entry for entry in trace.entries if entry.conversation == call.conversation]
    passages = prompt_passages(call, entries, trace.toolsets.get(call.toolset or "", ()))
    return [f"[prompt: {one.label}]\n{one.text}" for one in passages] or ["Its prompt was not recorded."]


def _matches(trace: Trace, from_step: int, pattern: re.Pattern[str]) -> Iterator[str]:
    places = [("system prompt", instructions(trace)), ("run's error", trace.run.error or "")]
    for user, step, _ in _in_order(trace):
        if not step:
            places.append(("user, at the end", user))
        elif step.number >= from_step:
            where = f"{step.number} {_actor(step)}" + f" {one_line(step.name, 60)}" * (step.kind == "tool")
            places.append((f"user, before step {step.number}", user))
            places += ((f"{where} [{title}]", text) for title, text in _texts(step).items())
    for place, text in places:
        spans: list[tuple[int, int]] = []
        for match in pattern.finditer(text):
            if not spans or match.end() > spans[-1][1]:
                spans.append((max(match.start() - EXCERPT_REACH, 0), match.end() + EXCERPT_REACH))
        excerpts = (
            "…" * (start > 0) + _flat(text[start:end]) + "…" * (end < len(text))
            for start, end in spans[:MAX_EXCERPTS]
        )
        if spans:
            more = f" (and {len(spans) - MAX_EXCERPTS:,} more)" * (len(spans) > MAX_EXCERPTS)
            yield f"{place}: {' | '.join(excerpts)}{more}"


def _cut(text: str, length: int) -> str:
    """Puts a text on one line, and leaves out its middle, since an error is often at the end."""
    if len(text) <= length + 40:
        return _flat(text)
    head, tail = length * 2 // 3, length // 3
    return f"{_flat(text[:head])} […{len(text) - head - tail:,} characters…] {_flat(text[-tail:])}"


def _flat(text: str) -> str:
    """Keeps a text to one line, so that it cannot pass for another step."""
    return "↵".join(" ".join(line.split()) for line in text.splitlines() if line.strip())
