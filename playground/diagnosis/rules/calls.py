"""Replies that could not be carried out: unknown tools, invalid arguments, invented results, bad form."""

import re
from collections.abc import Iterator

from playground.diagnosis.case import RUN_VERBS, Call, Case, is_incomplete
from playground.diagnosis.route import Route
from playground.diagnosis.terms import quoted, sentences, values_in
from playground.parsing import react
from storage.findings import Finding
from storage.records import ToolDetail

_NO_TOOL = re.compile(r"There is no tool named|(?:unknown|no such) tool|is not a valid tool", re.I)
INVALID_ARGUMENTS = re.compile(
    r"Wrong arguments for|not valid JSON|is not a number|not an arithmetic expression|Cannot work that out"
    r"|Division by zero is|outside the workspace|no such (?:column|table|function)|syntax ?error"
    r"|^(?:Name|Type|Indentation)Error|validation error|invalid (?:argument|input|param)"
    r"|missing .{0,30}argument",
    re.I,
)


def bad_calls(case: Case) -> list[Finding]:
    """Finds calls of unknown tools and calls with invalid arguments.

    It reports one for each tool of each agent, unless the agent recovered from the first and slipped again.
    """
    found: dict[tuple[str, str, bool], Finding] = {}
    for call in case.agent_calls:
        for action in call.actions:
            name, error = action.step.name, action.error[:1000]
            invalid = action.step.detail.invalid if isinstance(action.step.detail, ToolDetail) else None
            lacked = action.error and case.lacks_tool(call, name)
            if invalid == "unknown-tool" or (not invalid and (lacked or _NO_TOOL.search(error))):
                message = f"The model called {quoted(name)}, a tool that it does not have."
                kind, excerpt = "invented", name
            elif invalid or (
                INVALID_ARGUMENTS.search(error) and not (action.external and action.name_has(RUN_VERBS))
            ):
                message = f"The arguments of {action.text} were refused: {quoted(sentences(error)[0], 120)}."
                kind, excerpt = "bad-arguments", action.excerpt
            else:
                continue
            recovered = case.succeeded_later(call, name if action.external and kind != "invented" else None)
            evidence = case.evidence((call.number, excerpt), (action.step.number, error))
            found.setdefault(
                (call.task, name, recovered),
                Finding(kind, call.number, message, "resample", evidence, recovered, tool=name),
            )
    return list(found.values())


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
