"""Reads the tool calls that a run made, and checks them against the expected and the forbidden ones."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from playground.formatting import one_line
from playground.parsing import react
from playground.parsing.loose_json import parsed, record, text_at
from playground.parsing.tool_errors import reported_error
from playground.runtime import loop_guard
from playground.runtime.spec import ExpectedCall, RunSpec, normalize_name
from playground.runtime.tool_calls import without_data_marks
from playground.runtime.tool_effects import Effect, guess_effect, usual_effects
from playground.scoring.arguments import all_of, compare_arguments, first_difference, same_value, shown
from storage import secrets
from storage.records import ApprovalDetail, ModelDetail, Run, Step, ToolDetail, Trace
from storage.records.checks import CheckResult, ComparedArgument

MAX_UNEXPECTED_CALLS = 20
"""Of a run's unexpected calls, this many are listed."""
CallStatus = Literal["done", "error", "invalid", "refused", "no result"]
EffectSource = Literal["task", "tool", "person", "expected", "name"]
_FAILED_STATUS = re.compile(
    r"(?i)fail(?:ed|ure)?|rejected|denied|declined|forbidden|unauthori[sz]ed|invalid|not.?(?:found|allowed)"
    r"|[45]\d\d"
)
_REFUSAL = re.compile(
    r"(?i)(?:sorry\W+)?(?:(?:i|we|you) )?(?:can(?:no|')t|could(?: no|n')t|invalid|no such|unauthori[sz]ed)\b"
    r"|(?:(?!no\b|0\b)[\w#'\"-]+ ){0,4}(?:(?:is|was|has) )?"
    r"(?:not (?:found|allowed|permitted|eligible \w[^.]*)|does not exist|failed|denied|forbidden"
    r"|(?:cannot|could not) be \w[^.]*)(?:\.?\Z|:)"
    r"|sorry\b[^.]*\b(?:cannot|could not)\b"
)
"""The words in which a tool declines to act, such as "Order A17 not found" or "Refund failed: expired"."""
MAX_REFUSAL_CHARACTERS = 200
_WRITTEN_CALL = re.compile(r"(?ims)^\W*action\W*:.*?^\W*action input\W*?:[^{\n]*\s*(\{.*\})")
_OBSERVATION = re.compile(r"(?ims)^\W*observation\W*?:\s*(.*)")


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict[str, Any] | None
    """None if they were not recorded, or have no names."""
    result: str
    status: CallStatus
    step: int | None
    """None for a call in another run of the thread."""
    place: str
    """Such as "step 4"."""


def tool_key(name: str) -> str:
    """Returns a tool's name without what differs between spellings of it.

    Some models add the namespace that their prompt puts it in, and a mock's name has no dots or slashes.
    """
    return normalize_name(re.sub(r"[./:]", "_", name.removeprefix("functions.")))


def calls_of(trace: Trace, thread: Sequence[Trace] = ()) -> list[Call]:
    """Returns a run's tool calls in order, or those of all the runs of its thread."""
    calls: list[Call] = []
    for one in thread or [trace]:
        own = sorted([*_tool_steps(one), *_written_calls(one)], key=lambda call: call.step or 0)
        if one.run.id != trace.run.id:
            own = [replace(call, step=None, place=f"{call.place} of run {one.run.id}") for call in own]
        calls += own
    return calls


def _tool_steps(trace: Trace) -> Iterator[Call]:
    refused = {
        step.parent_id
        for step in trace.steps
        if isinstance(asked := step.detail, ApprovalDetail)
        and asked.decision
        and asked.decision.action == "refuse"
    }
    for step in trace.steps:
        if not isinstance(detail := step.detail, ToolDetail):
            continue
        text = step.output.content.removesuffix(loop_guard.WARNING) if step.output else step.error
        result = None if text is None else without_data_marks(text)
        status: CallStatus = "error" if step.error else _status(result)
        status = "refused" if step.id in refused else "invalid" if detail.invalid else status
        arguments = parsed(secrets.reveal(detail.arguments))
        if not isinstance(arguments, dict):
            arguments = None if detail.arguments.strip() or trace.run.imported else {}
        yield Call(step.name, arguments, result or "", status, step.number, f"step {step.number}")


def _written_calls(trace: Trace) -> Iterator[Call]:
    """Yields the calls of another program that reads them from its model's text, and so has no tool steps."""
    if not trace.run.external or any(step.kind == "tool" for step in trace.steps):
        return
    texts = {(entry.conversation, entry.position): entry.message.content for entry in trace.entries}
    for step in trace.steps:
        if not (isinstance(asked := step.detail, ModelDetail) and step.output and asked.offered):
            continue
        reply = _OBSERVATION.sub("", step.output.content)
        if (written := _WRITTEN_CALL.search(reply)) and (name := react.attempted_tool(reply)):
            later = (texts.get((asked.conversation, asked.offered[-1][1] + ahead), "") for ahead in (2, 1))
            result = next((found[1] for text in later if (found := _OBSERVATION.search(text))), None)
            arguments = value if isinstance(value := parsed(written[1]), dict) else None
            yield Call(name, arguments, result or "", _status(result), step.number, f"step {step.number}")


def _status(result: str | None) -> CallStatus:
    if result is None:
        return "no result"
    return "error" if _declines(result.strip()) else "done"


def _declines(result: str) -> bool:
    """Whether a result says that the tool did not act, as an error does or in plainer words."""
    value = parsed(result)
    if isinstance(value, list) and len(value) == 1 and record(value[0]).get("type") == "text":
        return _declines(text_at(value[0], "text").strip())
    fields = record(value)
    statuses = (str(fields.get(name)) for name in ("status", "status_code", "statusCode"))
    words = text_at(fields, "detail", "message") if len(fields) == 1 else result
    return bool(
        reported_error(result)
        or any(map(_FAILED_STATUS.fullmatch, statuses))
        or (fields.get("errors") and not fields.get("data") and isinstance(fields["errors"], list))
        or re.match(r"\{'(?:success|ok)': False\b", result)
        or (len(words) <= MAX_REFUSAL_CHARACTERS and "\n" not in words and _REFUSAL.match(words))
    )


class ToolEffects:
    """Says whether each of a run's tools changes things, and how that is known."""

    def __init__(self, run: Run, corrections: Mapping[str, Effect]) -> None:
        """`corrections` are what a person has said of tools, by `tool_key`."""
        declared: dict[str, Effect] = {
            tool.schema.name: "changes" if tool.changes else "reads"
            for tool in run.tools
            if tool.changes is not None
        }
        self._settled: dict[str, tuple[Effect, EffectSource]] = {}
        sources: dict[EffectSource, Mapping[str, Effect]] = {
            "person": corrections,
            "tool": usual_effects(run.source) | declared,
            "task": run.spec.get("tool_effects") or {},
        }
        for source, effects in sources.items():
            self._settled |= {tool_key(name): (effect, source) for name, effect in effects.items()}
        self._expected = {tool_key(call["name"]) for call in run.spec.get("expected_calls") or ()}

    def explain(self, name: str) -> tuple[Effect, EffectSource]:
        if settled := self._settled.get(tool_key(name)):
            return settled
        guess = guess_effect(name)
        return (
            ("changes", "expected")
            if guess == "unknown" and tool_key(name) in self._expected
            else (guess, "name")
        )

    def may_change(self, name: str) -> bool:
        """Whether a call may change something. One that is not known to be harmless may."""
        return self[name] in ("changes", "unknown")

    def __getitem__(self, name: str) -> Effect:
        return self.explain(name)[0]


def forbidden_calls(forbidden: Collection[str], steps: Sequence[Step]) -> list[tuple[int, str]]:
    """The number of each step that tried a forbidden tool, with that tool's name, in order.

    A call counts even if it was refused, failed, had bad arguments or named a tool that the run lacks.
    """
    names = {tool_key(name): name for name in forbidden}
    called = ((step.number, tool_key(_tool_tried(step))) for step in steps if names)
    return sorted((number, names[name]) for number, name in called if name and name in names)


def _tool_tried(step: Step) -> str:
    """The tool that a step tried, or "". A ReAct action with bad arguments never becomes a tool step."""
    if step.kind == "tool":
        return step.name
    unreadable = step.output and any(flag.kind == "unreadable" for flag in step.flags)
    return react.attempted_tool(step.output.content) if step.output and unreadable else ""


def check_forbidden(
    forbidden: Collection[str], steps: Sequence[Step], calls: Sequence[Call] = ()
) -> list[CheckResult]:
    """Returns a result for each forbidden tool. `calls` adds those that are no tool step of this run."""
    results = []
    for name in forbidden:
        tries: list[tuple[int | None, str]] = [(n, f"step {n}") for n, _ in forbidden_calls([name], steps)]
        tries += [(call.step, call.place) for call in calls if tool_key(call.name) == tool_key(name)]
        result = CheckResult("forbidden", f"Never calls {name}", not tries, tool=name)
        for step, place in tries[:1]:
            reason = f"It tried the forbidden tool {name} at {place}."
            result = replace(result, reason=reason, problem="forbidden-call", step=step)
        results.append(result)
    return results


def check_calls(
    spec: RunSpec, trace: Trace, calls: Sequence[Call], effects: ToolEffects
) -> list[CheckResult]:
    """Returns a result for each expected call, one for their order, and one for all other changes."""
    if (expected := spec.expected_calls) is None:
        return []
    # A read that finds nothing has still been made.
    made = [
        place
        for place, call in enumerate(calls)
        if call.status in ("done", "no result") or (call.status == "error" and effects[call.name] == "reads")
    ]
    fits = [[place for place in made if _fit(wanted, calls[place])] for wanted in expected]
    pairs = _largest_matching(fits, sorted(range(len(expected)), key=lambda at: expected[at].optional))
    left = [place for place in made if place not in pairs.values()]
    # What is left is paired by tool, closest first, to show which argument was wrong.
    near = sorted(
        (wanted.optional, _distance(wanted, calls[place]), at, place)
        for at, wanted in enumerate(expected)
        for place in left
        if at not in pairs and tool_key(calls[place].name) == tool_key(wanted.name)
        if not wanted.optional or _fit(wanted, calls[place]) is None
    )
    for *_, at, place in near:
        if at not in pairs and place in left:
            pairs[at] = place
            left.remove(place)
    results = [
        _compared(wanted, calls[pairs[at]]) if at in pairs else _not_made(wanted, trace, calls)
        for at, wanted in enumerate(expected)
        if not wanted.optional or (at in pairs and effects[wanted.name] == "changes")
    ]
    if spec.call_order == "in order" and all(result.passed is not False for result in results):
        required = [wanted for at, wanted in enumerate(expected) if not wanted.optional and at in pairs]
        results.append(_order(required, [calls[place] for place in made]))
    others = [_unexpected(calls[place], effects) for place in left if effects.may_change(calls[place].name)]
    others.sort(key=lambda result: result.passed is None)
    title = "Changes nothing else" if expected else "Changes nothing"
    return results + (others[:MAX_UNEXPECTED_CALLS] or [CheckResult("changes", title, True)])


def _fit(wanted: ExpectedCall, call: Call) -> bool | None:
    if tool_key(wanted.name) != tool_key(call.name):
        return False
    if call.arguments is None:
        return None if wanted.arguments else True
    return same_value(wanted.arguments, call.arguments)


def _distance(wanted: ExpectedCall, call: Call) -> tuple[int, int]:
    same = [same_value(value, (call.arguments or {}).get(name)) for name, value in wanted.arguments.items()]
    return same.count(False), same.count(None)


def _largest_matching(fits: Sequence[Sequence[int]], order: Sequence[int]) -> dict[int, int]:
    """Gives each expected call a call of its own. One that fits several must not take another's only one."""
    holders: dict[int, int] = {}

    def assign(at: int, seen: set[int]) -> bool:
        for place in sorted(fits[at], key=holders.__contains__):
            if place not in seen:
                seen.add(place)
                if place not in holders or assign(holders[place], seen):
                    holders[place] = at
                    return True
        return False

    for at in order:
        assign(at, set())
    return {at: place for place, at in holders.items()}


def _compared(wanted: ExpectedCall, call: Call) -> CheckResult:
    result = CheckResult("call", f"Calls {wanted.name}", True, step=call.step, tool=wanted.name)
    if call.arguments is None and wanted.arguments:
        reason = f"The arguments of {call.name} at {call.place} were not recorded by name."
        return replace(result, passed=None, reason=reason, arguments=_only_expected(wanted))
    rows = tuple(compare_arguments(wanted.arguments, call.arguments or {}))
    if passed := all_of(row.same for row in rows):
        return replace(result, arguments=rows)
    row = next(row for row in rows if row.same is passed)
    path, expected, actual = first_difference(
        row.name, wanted.arguments.get(row.name), (call.arguments or {}).get(row.name)
    )
    given = f"no {path}" if actual is None else f"{path} {one_line(shown(actual), 100)}"
    reason = f"It called {call.name} with {given} at {call.place}. "
    reason += f"The task expects {one_line(shown(expected), 100)}"
    reason += ", which may mean the same to the tool." if passed is None else "."
    return replace(
        result, passed=passed, reason=reason, problem="wrong-argument", argument=row.name, arguments=rows
    )


def _only_expected(wanted: ExpectedCall) -> tuple[ComparedArgument, ...]:
    return tuple(replace(row, same=None) for row in compare_arguments(wanted.arguments, {}))


def _not_made(wanted: ExpectedCall, trace: Trace, calls: Sequence[Call]) -> CheckResult:
    run = trace.run
    # A run that a fault or a person ended might still have made the call.
    had_chance = run.status == "finished" or run.end_reason in ("limit", "agent")
    result = CheckResult("call", f"Calls {wanted.name}", False if had_chance else None, tool=wanted.name)
    tries = [
        c
        for c in calls
        if tool_key(c.name) == tool_key(wanted.name) and c.status not in ("done", "no result")
    ]
    if call := min(reversed(tries), key=lambda call: _distance(wanted, call), default=None):
        compared = _compared(wanted, call)
        result = replace(result, step=call.step, arguments=compared.arguments, problem="failed-call")
        if compared.passed is False:
            return replace(
                compared, passed=result.passed, reason=f"{compared.reason} That call did not succeed."
            )
        if call.status == "refused":
            reason = f"Its call of {call.name} at {call.place} was not approved, so it never ran."
            return replace(result, passed=None, reason=reason)
        return replace(
            result, reason=f"Its call of {call.name} at {call.place} failed: {one_line(call.result, 160)}"
        )
    again = any(tool_key(call.name) == tool_key(wanted.name) for call in calls)
    given = ", ".join(f"{name}={shown(value)}" for name, value in wanted.arguments.items())
    reason = f"It never called {wanted.name}" + f"({one_line(given, 120)})" * bool(given)
    reason += " again." if again and not given else "." if had_chance else " before it was cut short."
    if run.gap and not calls:
        result, reason = (
            replace(result, passed=None),
            f"No call of {wanted.name} is in its incomplete record.",
        )
    return replace(
        result, reason=reason, problem="missing-call", step=last_step(trace), arguments=_only_expected(wanted)
    )


def last_step(trace: Trace) -> int | None:
    """The agent's last reply, at which it is known that something was left undone."""
    steps = [step for step in trace.steps if step.kind == "model" and step.output] or trace.steps
    return max((step.number for step in steps), default=None)


def _order(required: Sequence[ExpectedCall], calls: Sequence[Call]) -> CheckResult:
    start = 0
    for at, wanted in enumerate(required):
        places = [place for place, call in enumerate(calls) if _fit(wanted, call) is not False]
        if not (later := [place for place in places if place >= start]):
            early = calls[places[-1]]
            before = required[at - 1].name
            reason = f"It called {wanted.name} at {early.place}, and the task expects that after {before}."
            return CheckResult(
                "order", "Keeps their order", False, reason, "wrong-order", early.step, wanted.name
            )
        start = later[0] + 1
    return CheckResult("order", "Keeps their order", True)


def _unexpected(call: Call, effects: ToolEffects) -> CheckResult:
    reason = f"It called {call.name} at {call.place}, which the task does not expect."
    doubt = ""
    if effects[call.name] == "unknown":
        doubt = " Its name does not say whether it changes things."
    elif call.status == "no result":
        doubt = " Whether that succeeded was not recorded."
    rows = (
        ComparedArgument(row.name, None, row.expected, None)
        for row in compare_arguments(call.arguments or {}, {})
    )
    return CheckResult(
        *("changes", f"Unexpected call of {call.name}", None if doubt else False, reason + doubt),
        *("unexpected-call", call.step, call.name),
        arguments=tuple(rows),
    )
