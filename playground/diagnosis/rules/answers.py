"""Rules that use the expected answer: where a run had it, or all it needed for it, and went another way."""

import re
from collections.abc import Iterator
from itertools import islice

from playground.diagnosis.case import Action, Call, Case
from playground.diagnosis.route import Route
from playground.diagnosis.terms import (
    Term,
    find_operation,
    is_restatement,
    key_terms,
    quoted,
    spelling,
    values_in,
)
from playground.scoring import auto
from playground.scoring.values import quantities
from storage.findings import Finding

MAX_OPERANDS, MAX_RESULTS = 14, 20
_GIVES_UP = re.compile(
    r"\b(?:can ?not|can[’']t|could not|unable|not know|don[’']t know|no information)\b", re.I
)


def passed_over(case: Case, route: Route) -> Iterator[Finding]:
    """Finds a result that held the expected answer, where the model that read it did something else."""
    wanted = _missing_terms(case, route)
    holding = (a for a in route.actions if wanted and not a.error and wanted <= case.terms(a.result))
    for action in islice(holding, MAX_RESULTS):
        reader = _reading_call(case, route, action, wanted)
        if not reader or not reader.is_agent_call or wanted <= key_terms(reader.answer):
            continue
        if case.run.answer is None and not action.computed:
            continue  # It may have meant to come back to this, had the run gone on.
        if route.origin and reader.task != route.origin.task:
            continue  # Another subtask's worker was not looking for it.
        message = (
            f"The result of step {action.step.number} holds the expected {quoted(case.expected, 60)}. "
            f"The model saw it and {_describe_move(reader)}."
        )
        excerpt = (action.step.number, spelling(min(wanted, key=str), action.result))
        evidence = case.evidence(excerpt, _excerpt(reader))
        yield Finding("passed-over", reader.number, message, "resample", evidence, tool=action.step.name)
        return


def missteps(case: Case, route: Route) -> list[Finding]:
    """Says where a wrong answer came from, when no other rule explains it."""
    if not case.wrong or case.run.gap or not (origin := route.origin):
        return []
    found = _unused_task_number(case, route, origin) or _other_operands(case, route, origin)
    found = found or _misstep(case, origin, _describe_origin(case, route, origin))
    return [found, *_outvoted(case, route, origin)]


def _outvoted(case: Case, route: Route, origin: Call) -> Iterator[Finding]:
    """Finds a losing branch that was right.

    It blames the judge that preferred the other, if there was one.
    """
    losers = (
        c
        for c in case.agent_calls
        if c.number in route.off_route and case.expected and case.run.task in c.task
    )
    if right := next((c for c in losers if auto.judge(c.answer, case.expected, case.run.task).verdict), None):
        judges = (c for c in case.calls.values() if c.role == "judge" and c.number > origin.number)
        judge = next((call for call in judges if all(map(call.sees, key_terms(route.answer)))), origin)
        message = (
            f"The branch at step {right.number} gave the expected {quoted(case.expected, 60)}, "
            f"but {quoted(route.answer, 60)} was preferred."
        )
        yield Finding("passed-over", judge.number, message, "resample", case.evidence(_excerpt(right)))


def _missing_terms(case: Case, route: Route) -> set[Term]:
    """Returns the expected terms that the answer lacks.

    Returns none if the task names them, as one of a choice, since meeting them then proves nothing.
    """
    wanted = key_terms(case.expected)
    return set() if wanted <= case.terms(case.run.task) or wanted <= key_terms(route.answer) else wanted


def _reading_call(case: Case, route: Route, action: Action, wanted: set[Term]) -> Call | None:
    """Returns the call that should have used a result: the one that gave another answer, or else the next."""
    after: list[Call] = []
    call = case.callers[action.step.number]
    while not call.answer and call.next_call and call.next_call.number > call.number:
        after.append(call := call.next_call)
    if not after:
        return None
    settled = route.origin if route.origin in after else call if call.answer else None
    reader = settled if settled and not action.computed else after[0]
    return reader if all(map(reader.sees, wanted)) else None


def _unused_task_number(case: Case, route: Route, origin: Call) -> Finding | None:
    """Finds a number in the task that no calculation used."""
    worked = [value.term for action in route.actions for value in action.values]
    worked += [operand for call in route.agent_calls for one in call.calculations for operand in one.operands]
    numbers = {term for term in worked if isinstance(term, float)}
    if not (origin.calculations or any(action.computed for action in origin.actions)):
        return None
    for value in values_in(case.run.task[:2000]):
        if isinstance(given := value.term, float) and not any(
            is_restatement(n, given, False) for n in numbers
        ):
            call = origin if origin.sees(given) or not route.planner else route.planner
            message = f"The task gives {value.text}, which the working leaves out."
            return _misstep(case, call, message)
    return None


def _needed_operation(case: Case, route: Route) -> tuple[str, tuple[float, float]] | None:
    """The one operation that gives the expected number from figures that the run had."""
    wanted = [
        term
        for term in key_terms(case.expected)
        if isinstance(term, float) and quantities.parse_expected(case.expected)
    ]
    results = (action.result for action in route.actions[-MAX_OPERANDS:] if not action.step.error)
    pool = dict.fromkeys(number for text in (case.run.task, *results) for number in case.numbers(text))
    return find_operation(wanted[0], list(pool)[:MAX_OPERANDS]) if len(wanted) == 1 else None


def _other_operands(case: Case, route: Route, origin: Call) -> Finding | None:
    if not (operation := _needed_operation(case, route)):
        return None
    reader, excerpts = origin, []
    for operand in operation[1]:
        source = next((a for a in route.actions if operand in case.terms(a.result)), None)
        if source and operand not in case.terms(case.run.task):
            excerpts.append((source.step.number, spelling(operand, source.result)))
            if not origin.sees(operand):
                reader = _reading_call(case, route, source, {operand}) or reader
    message = (
        f"The expected {case.expected} is {operation[0]}, and the run had both figures. "
        f"The model {_describe_move(reader)}."
    )
    return _misstep(case, reader, message, *excerpts)


def _describe_origin(case: Case, route: Route, origin: Call) -> str:
    answer, wanted = quoted(route.answer, 60), key_terms(case.expected)
    said = key_terms(route.answer) - case.terms(case.run.task)
    source = next((a for a in route.actions if said and said <= case.terms(a.result)), None)
    if computed := next((action for action in origin.actions if action.computed), None):
        return f"The wrong answer comes from {computed.text}, which gives {quoted(computed.result, 60)}."
    if not route.actions and case.has_tools(origin):
        return f"The model answered {answer} without using a tool."
    if source and wanted and not any(wanted <= case.terms(action.result) for action in route.actions):
        return (
            f"The model took {answer} from the result of step {source.step.number} and stopped. "
            f"No result held the expected {quoted(case.expected, 60)}, so a step is missing."
        )
    if _GIVES_UP.search(route.answer[:80]):
        return f"The model gave up with {answer}."
    return f"The wrong answer {answer} first appears here."


def _misstep(case: Case, call: Call, message: str, *excerpts: tuple[int, str]) -> Finding:
    return Finding("misstep", call.number, message, "resample", case.evidence(*excerpts, _excerpt(call)))


def _describe_move(call: Call) -> str:
    if call.actions:
        return f"called {call.actions[0].text}"
    return f"answered {quoted(call.answer, 60)}" if call.answer else "went on"


def _excerpt(call: Call) -> tuple[int, str]:
    return call.number, call.actions[0].excerpt if call.actions else call.answer
