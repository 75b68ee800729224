"""Replies that could not be carried out: unknown tools, invalid arguments, invented results, bad form.

An imported schema is untrusted, so its patterns and references are not followed: they could take any time.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from playground.diagnosis.case import RUN_VERBS, Action, Call, Case, is_incomplete
from playground.diagnosis.route import Route
from playground.diagnosis.terms import quoted, sentences, values_in
from playground.parsing import react
from storage.findings import Finding
from storage.records import ToolCall, ToolDetail

MAX_SCHEMA_DEPTH = 8
_TYPES: dict[str, tuple[str, tuple[type, ...]]] = {
    "string": ("text", (str,)),
    "integer": ("a whole number", (int,)),
    "number": ("a number", (int, float)),
    "boolean": ("true or false", (bool,)),
    "array": ("a list", (list,)),
    "object": ("an object", (dict,)),
}

_NO_TOOL = re.compile(r"There is no tool named|(?:unknown|no such) tool|is not a valid tool", re.I)
_INVALID = re.compile(
    r"Wrong arguments for|not valid JSON|is not a number|not an arithmetic expression|Cannot work that out"
    r"|Division by zero is|outside the workspace|no such (?:column|table|function)|syntax ?error"
    r"|^(?:Name|Type|Indentation)Error|validation error|invalid (?:argument|input|param)"
    r"|missing .{0,30}argument",
    re.I,
)
_OUTAGE = re.compile(
    r"time[d ]{0,2}out|connect|network|rate.?limit|too many|quota|overload|unavailable|internal|try again"
    r"|\b(?:429|50[0-4])\b",
    re.I,
)
"""Matches errors that no other arguments would have avoided."""


def schema_violation(arguments: str, schema: dict[str, Any], types: bool) -> str:
    """Describes the first way in which arguments break a schema, or returns "".

    Without `types`, values of the wrong type and invalid JSON are let pass.
    """
    try:
        given = json.loads(arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return "they are not valid JSON" if types and arguments.lstrip().startswith("{") else ""
    return (
        next(_violations(given, schema, "", types, MAX_SCHEMA_DEPTH), "") if isinstance(given, dict) else ""
    )


def _violations(value: object, schema: object, path: str, types: bool, depth: int) -> Iterator[str]:
    if not isinstance(schema, dict) or value is None or not depth:
        return
    wanted, fitting = _TYPES.get(str(schema.get("type")).lower(), ("", ()))
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    if wanted and type(plain) not in fitting:
        if types and path:
            yield f"{quoted(path)} must be {wanted}"
    elif isinstance(choices := schema.get("enum"), list) and choices and value not in choices:
        listed = ", ".join(quoted(str(choice), 30) for choice in choices[:5]) + ", …" * (len(choices) > 5)
        yield f"{quoted(path)} is {quoted(str(value), 40)}, and must be one of {listed}"
    elif isinstance(value, list):
        for item in value:
            yield from _violations(item, schema.get("items"), path, types, depth - 1)
    elif isinstance(value, dict):
        properties, required, prefix = schema.get("properties"), schema.get("required"), path and f"{path}."
        for name in required if isinstance(required, list) else ():
            if isinstance(name, str) and name not in value:
                yield f"{quoted(prefix + name)} is missing"
        closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
        if not isinstance(properties, dict):
            return
        for name, item in value.items():
            if name in properties:
                yield from _violations(item, properties[name], prefix + name, types, depth - 1)
            elif closed:
                yield f"there is no parameter {quoted(prefix + name)}"


def bad_calls(case: Case) -> list[Finding]:
    """Finds calls of unknown tools and calls with invalid arguments.

    It reports one for each tool of each agent, unless the agent recovered from the first and slipped again.
    """
    found: dict[tuple[str, str, bool], Finding] = {}
    for call in case.agent_calls:
        if finding := _check_against_schemas(case, call):
            found.setdefault((call.task, finding.message, finding.recovered), finding)
            continue
        for action in call.actions:
            name, error = action.step.name, action.error[:1000]
            invalid = action.step.detail.invalid if isinstance(action.step.detail, ToolDetail) else None
            if invalid == "unknown-tool" or (not invalid and _NO_TOOL.search(error)):
                kind, message, excerpt = "invented", _unknown_tool_message(name), name
            elif invalid or _arguments_refused(case, action, error):
                message = f"The arguments of {action.text} were refused: {quoted(sentences(error)[0], 120)}."
                kind, excerpt = "bad-arguments", action.excerpt
            else:
                continue
            recovered = case.succeeded_later(call, name if action.external and kind != "invented" else None)
            evidence = case.evidence((call.number, excerpt), (action.step.number, error))
            found.setdefault(
                (call.task, name, recovered),
                Finding(kind, call.number, message, "resample", evidence, recovered),
            )
    return list(found.values())


def _unknown_tool_message(tool: str) -> str:
    return f"The model called {quoted(tool)}, a tool that it does not have."


def _arguments_refused(case: Case, action: Action, error: str) -> bool:
    """Whether an error says that the arguments were bad.

    Imported tools word that in any way, so in a wrong run any error but an outage counts.
    """
    if not error.strip() or (action.external and action.name_has(RUN_VERBS)):
        return False
    suspect = action.external and case.run.correct is False and bool(action.parsed_arguments)
    return bool(_INVALID.search(error)) or (suspect and not _OUTAGE.search(error))


def _check_against_schemas(case: Case, call: Call) -> Finding | None:
    """Finds an imported call that the offered tools do not allow.

    Our own runtime refuses such calls, and says so in its error.
    """
    tools = case.trace.toolsets.get(call.detail.toolset or "") if case.run.external else None
    for tool_call in call.step.output.calls if tools and call.step.output else ():
        action = _action_of(call, tool_call)
        # With no result to go by, only a call that the run ended on can have failed.
        failed = bool(action.error) if action else _ended_on(case, call)
        excerpts = [(action.step.number, action.error)] if action else []
        if not (tool := next((tool for tool in tools or () if tool.name == tool_call.name), None)):
            if failed:  # One that worked shows only that the list was recorded in part.
                evidence = case.evidence(*excerpts)
                return Finding(
                    "invented",
                    call.number,
                    _unknown_tool_message(tool_call.name),
                    "resample",
                    evidence,
                    case.succeeded_later(call),
                )
        elif problem := schema_violation(tool_call.arguments, tool.parameters, types=failed):
            message = f"The arguments of {quoted(tool_call.name)} break its schema: {problem}."
            evidence = case.evidence((call.number, tool_call.arguments), *excerpts)
            past = not failed or case.succeeded_later(call, tool_call.name)
            return Finding("bad-arguments", call.number, message, "resample", evidence, past)
    return None


def _action_of(call: Call, tool_call: ToolCall) -> Action | None:
    same_id = (
        a for a in call.actions if tool_call.id and a.step.output and a.step.output.call_id == tool_call.id
    )
    return next(same_id, None) or next((a for a in call.actions if a.step.name == tool_call.name), None)


def _ended_on(case: Case, call: Call) -> bool:
    return call is case.agent_calls[-1] and not (case.run.live or case.run.answer or case.run.gap)


def invented_results(case: Case, route: Route) -> Iterator[Finding]:
    """Finds replies in which the model wrote a tool's observation itself."""
    reported: set[bool] = set()
    for call in case.agent_calls:
        if not case.has_tools(call) or not (observation := react.find_observation(call.reply)):
            continue
        stated = observation.text
        if not stated or any(
            stated in entry.message.content for entry in call.recent() if entry.part == "result"
        ):
            continue
        if case.run.external and any(stated in action.result for action in call.actions):
            continue  # Frameworks add the real one to the reply.
        real = {term for action in call.actions for term in case.terms(action.result)}
        believed = bool(call.answer) or any(
            value.term in route.used and value.term not in real and not call.knows(value.term)
            for value in values_in(stated)
        )
        if believed not in reported:
            reported.add(believed)
            message = (
                f"The model wrote an observation of its own, {quoted(stated)}, which no tool had returned."
            )
            evidence = case.evidence((call.number, observation.line))
            yield Finding("invented", call.number, message, "resample", evidence, not believed)


def unreadable_replies(case: Case) -> Iterator[Finding]:
    """Finds replies that could not be used. A series of retries counts once."""
    retries: set[Call] = set()
    for call in case.calls.values():
        if call in retries or not (problem := _reply_problem(call)):
            continue
        last, tries = call, 1
        while last.next_call and last.next_call not in retries and _reply_problem(last.next_call):
            last, tries = last.next_call, tries + 1
            retries.add(last)
        harmless = case.answered and (
            (not call.is_agent_call and not is_incomplete(call.step)) or call.role == "summary"
        )
        recovered = bool(last.next_call or last.actions) or harmless
        message = problem + f" The next {'try' if tries == 2 else f'{tries - 1} tries'} went no better." * (
            tries > 1
        )
        cut = call.detail.cut_off and not call.detail.cause
        excerpt = call.reply.strip().rpartition("\n")[2][-60:] if cut else call.reply.strip()[:80]
        evidence = case.evidence((call.number, excerpt))
        yield Finding("unreadable", call.number, message, "edit" if cut else "resample", evidence, recovered)


def _reply_problem(call: Call) -> str:
    if call.detail.cause:
        return f"The reply {call.detail.cause}."
    cut = call.detail.cut_off and not call.flagged("ignored-text")
    if cut and (call.role != "summary" or not call.detail.sampling.max_tokens):
        return "The reply was cut off at the limit on reply tokens."
    return call.flagged("filtered") or call.flagged("unreadable") or call.flagged("empty-summary")
