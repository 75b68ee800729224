"""What the verdict adds: where a run had the right answer, or the makings of it, and went another way."""

import re
from collections.abc import Iterator
from itertools import islice

from playground.diagnosis.case import Action, Call, Case
from playground.diagnosis.route import Route
from playground.diagnosis.terms import Term, gist, keywords, one_step, quoted, restates, spelling, values_in
from playground.scoring import auto
from playground.scoring.values import quantities
from storage.findings import Finding

OPERANDS, MAX_RESULTS = 14, 20
_GIVES_UP = re.compile(
    r"\b(?:can ?not|can[’']t|could not|unable|not know|don[’']t know|no information)\b", re.I
)
_SIGNS = re.compile(r"[-+*/]")
_FORMULA = re.compile(r"#\w+\)? ?[-+*/]|[-+*/] ?\(?#\w")


def passed_over(case: Case, route: Route) -> Iterator[Finding]:
    """The expected answer stood in a result, and the model that read it did something else."""
    wanted = _missing(case, route)
    holding = (a for a in route.actions if wanted and not a.error and wanted <= case.terms(a.result))
    for action in islice(holding, MAX_RESULTS):
        reader = _reader(case, route, action, wanted)
        if not reader or not reader.works or wanted <= gist(reader.answer):
            continue
        if case.run.answer is None and not action.computed:
            continue  # It may have meant to come back to this, had the run gone on.
        if route.origin and reader.task != route.origin.task:
            continue  # Another subtask's worker was not looking for it.
        message = (
            f"The result of step {action.step.number} holds the expected {quoted(case.expected, 60)}. "
            f"The model saw it and {_did(reader)}."
        )
        mark = (action.step.number, spelling(min(wanted, key=str), action.result))
        yield Finding("passed-over", reader.number, message, "resample", case.evidence(mark, _mark(reader)))
        return


def missteps(case: Case, route: Route) -> list[Finding]:
    """For a wrong answer that no other rule explains: the best account of where it came from."""
    if not case.wrong or case.run.gap or not (origin := route.origin):
        return []
    rules = (_overshot, _left_out, _planned, _other_operands)
    found = next(filter(None, (rule(case, route, origin) for rule in rules)), None)
    return [found or _misstep(case, origin, _account(case, route, origin)), *_outvoted(case, route, origin)]


def _missing(case: Case, route: Route) -> set[Term]:
    """What the answer lacks. Where the task names it, as one of a choice, meeting it proves nothing."""
    wanted = gist(case.expected)
    return set() if wanted <= case.terms(case.run.task) or wanted <= gist(route.answer) else wanted


def _reader(case: Case, route: Route, action: Action, wanted: set[Term]) -> Call | None:
    """The call that should have taken up a result: that which settled on another, or else the next."""
    after: list[Call] = []
    call = case.authors[action.step.number]
    while not call.answer and call.following and call.following.number > call.number:
        after.append(call := call.following)
    if not after:
        return None
    settled = route.origin if route.origin in after else call if call.answer else None
    reader = settled if settled and not action.computed else after[0]
    return reader if all(map(reader.sees, wanted)) else None


def _overshot(case: Case, route: Route, origin: Call) -> Finding | None:
    """A model had itself reached the expected answer."""
    wanted = _missing(case, route)
    for call in route.work if wanted else ():
        reached = {one.stated for one in call.sums} | gist(call.answer)
        if (
            call.number <= origin.number
            and wanted <= reached
            and (call is origin or all(map(origin.sees, wanted)))
        ):
            where = "in this reply" if call is origin else f"at step {call.number}"
            message = (
                f"The expected {quoted(case.expected, 60)} had been reached {where}. "
                f"The model went on to {quoted(route.answer, 60)}."
            )
            mark = (call.number, spelling(min(wanted, key=str), call.reply))
            evidence = case.evidence(mark, _mark(origin), (origin.number, route.answer))
            return Finding("passed-over", origin.number, message, "resample", evidence)
    return None


def _left_out(case: Case, route: Route, origin: Call) -> Finding | None:
    """A number of the task that no calculation took up."""
    worked = [value.term for action in route.actions for value in action.values]
    worked += [operand for call in route.work for one in call.sums for operand in one.operands]
    numbers = {term for term in worked if isinstance(term, float)}
    if not (origin.sums or any(action.computed for action in origin.actions)):
        return None
    for value in values_in(case.run.task[:2000]):
        if isinstance(given := value.term, float) and not any(restates(n, given, False) for n in numbers):
            call = origin if origin.sees(given) or not route.planner else route.planner
            message = f"The task gives {value.text}, which the working leaves out."
            return _misstep(case, call, message)
    return None


def _planned(case: Case, route: Route, origin: Call) -> Finding | None:
    """The last worker did as it was told, and it was told the wrong thing."""
    if not (planner := route.planner) or case.run.task in origin.task:
        return None
    labels = re.findall(r'"task":\s*"((?:\\.|[^"\\])*)"', planner.reply)
    formula = next((label for label in reversed(labels) if _FORMULA.search(label)), "")
    stems = {word[:4] for label in labels for word in keywords(label)}
    unasked = sorted(word for word in keywords(case.run.task) if word[:4] not in stems)
    working = "".join([*(action.mark for action in origin.actions), *(one.expression for one in origin.sums)])
    way = _way(case, route)
    if formula and _SIGNS.findall(formula) == _SIGNS.findall(working) and not _left_behind(origin, way):
        message = f"The plan asks {quoted(formula, 60)}, which leads to {quoted(route.answer, 60)}."
    elif labels and not formula and unasked and not (way and (working or _left_behind(origin, way))):
        word, end = quoted(spelling(max(unasked, key=len), case.run.task)), quoted(labels[-1], 60)
        message = f"No subtask of the plan takes up {word} from the task. It ends with {end}."
    else:
        return None
    return Finding(
        "misstep", planner.number, message, "resample", case.evidence((planner.number, formula or labels[-1]))
    )


def _way(case: Case, route: Route) -> tuple[str, tuple[float, float]] | None:
    """The one operation that gives the expected number from figures that the run had."""
    wanted = [
        term
        for term in gist(case.expected)
        if isinstance(term, float) and quantities.parse_expected(case.expected)
    ]
    results = (action.result for action in route.actions[-OPERANDS:] if not action.step.error)
    pool = dict.fromkeys(number for text in (case.run.task, *results) for number in case.numbers(text))
    return one_step(wanted[0], list(pool)[:OPERANDS]) if len(wanted) == 1 else None


def _left_behind(call: Call, way: tuple[str, tuple[float, float]] | None) -> bool:
    """Whether one of the two figures that were needed never reached the call."""
    return way is not None and sum(map(call.sees, way[1])) == 1


def _other_operands(case: Case, route: Route, origin: Call) -> Finding | None:
    if not (way := _way(case, route)):
        return None
    reader, marks = origin, []
    for operand in way[1]:
        source = next((a for a in route.actions if operand in case.terms(a.result)), None)
        if source and operand not in case.terms(case.run.task):
            marks.append((source.step.number, spelling(operand, source.result)))
            if not origin.sees(operand):
                reader = _reader(case, route, source, {operand}) or reader
    message = (
        f"The expected {case.expected} is {way[0]}, and the run had both figures. The model {_did(reader)}."
    )
    return _misstep(case, reader, message, *marks)


def _account(case: Case, route: Route, origin: Call) -> str:
    answer, wanted = quoted(route.answer, 60), gist(case.expected)
    said = gist(route.answer) - case.terms(case.run.task)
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


def _outvoted(case: Case, route: Route, origin: Call) -> Iterator[Finding]:
    """A branch that lost had it right. Placed at the judge that preferred the other, if there was one."""
    losers = (c for c in case.work if c.number in route.aside and case.expected and case.run.task in c.task)
    if right := next((c for c in losers if auto.judge(c.answer, case.expected, case.run.task).verdict), None):
        judges = (c for c in case.calls.values() if c.role == "judge" and c.number > origin.number)
        judge = next((call for call in judges if all(map(call.sees, gist(route.answer)))), origin)
        message = (
            f"The branch at step {right.number} gave the expected {quoted(case.expected, 60)}, "
            f"but {quoted(route.answer, 60)} was preferred."
        )
        yield Finding("passed-over", judge.number, message, "resample", case.evidence(_mark(right)))


def _misstep(case: Case, call: Call, message: str, *marks: tuple[int, str]) -> Finding:
    return Finding("misstep", call.number, message, "resample", case.evidence(*marks, _mark(call)))


def _did(call: Call) -> str:
    if call.actions:
        return f"called {call.actions[0].text}"
    return f"answered {quoted(call.answer, 60)}" if call.answer else "went on"


def _mark(call: Call) -> tuple[int, str]:
    return call.number, call.actions[0].mark if call.actions else call.answer
