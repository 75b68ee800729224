"""The process in which jupyddl searches for a plan. It is apart so that it can be measured and killed."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from playground.jobs.worker_pipe import attach
from playground.planning.definitions import Action, Problem, read_domain, read_problem
from playground.planning.syntax import Form, conjuncts

SHORTENING_SECONDS = 3


def search(domain: str, problem: str) -> Iterator[dict[str, Any]]:
    """Yields a `plan` and then perhaps shorter ones, or else the `facts` and `actions` within reach."""
    from jupyddl import ground, parse, solve_task

    narrowed = _narrowed(parse(domain), parse(problem), read_problem(problem, read_domain(domain)))
    try:
        task = ground(*narrowed)
    except ValueError:  # The goal contradicts itself. Faults of the input are of another class.
        yield {"facts": None, "actions": []}
        return
    # jupyddl keeps "(not f)" as a fact beside f, and leaves both true if an action adds and deletes f.
    ids = {name: id for id, name in enumerate(task.facts)}
    negations = {id: ids[f"(not {name})"] for name, id in ids.items() if f"(not {name})" in ids}
    task.close = lambda state: state - {negations[id] for id in state if id in negations}

    def calls(result: Any) -> list[list[str]]:
        return [_call(operator) for operator in task.visible_plan(result.plan)]

    if not (best := solve_task(task, "gbfs", "hff")).solved:
        yield _within_reach(task)
        return
    yield {"plan": calls(best)}
    deadline = time.monotonic() + SHORTENING_SECONDS
    for method in ("wastar", "astar"):  # The second finds shorter plans, but only for small problems.
        short = solve_task(task, method, "hff", time_limit=max(deadline - time.monotonic(), 0.01))
        if short.solved and short.cost < best.cost:
            yield {"plan": calls(best := short)}


def _narrowed(domain: Any, problem: Any, ours: Problem) -> tuple[Any, Any]:
    """Splits each action into one for every choice of objects that the unchanging facts allow.

    jupyddl would build every combination first, which for the classic untyped domains is millions. Here each
    object gets a type of its own, so that an action's parameters can name it.
    """
    domain.types |= {f"only {name}": kind for name, kind in problem.objects}
    problem.objects = [(name, f"only {name}") for name, _ in problem.objects]
    domain.actions = [
        replace(action, parameters=[(variable, f"only {name}") for variable, name in bound.items()])
        for action in domain.actions
        for bound in _possible_bindings(ours, ours.domain.actions[action.name])
    ]
    return domain, problem


def _possible_bindings(problem: Problem, action: Action) -> list[dict[str, str]]:
    changing = {head for one in problem.domain.actions.values() for head in _changed(one.effect)}
    static = problem.domain.predicates.keys() - changing
    facts = [form for form in conjuncts(action.precondition) if form.head in static]
    found: list[dict[str, str]] = [{}]
    for variable, kind in action.parameters.items():
        names = sorted(name for name, own in problem.objects.items() if problem.domain.is_a(own, kind))
        found = [
            bound
            for bound in ({**earlier, variable: name} for earlier in found for name in names)
            if all(_may_hold(problem, fact, bound) for fact in facts if variable in fact)
        ]
    return found


def _may_hold(problem: Problem, fact: Form, bound: dict[str, str]) -> bool:
    terms = tuple(bound.get(term, term) for term in fact)
    return terms in problem.init or any(term.startswith("?") for term in terms)


def _changed(effect: Form) -> list[str]:
    if effect.head in ("and", "not", "forall", "when"):
        parts = effect[1:] if effect.head == "and" else effect[-1:]
        return [head for part in parts for head in _changed(part)]
    return [effect.head]


def _call(operator: Any) -> list[str]:
    name, _, objects = operator.base_name.removesuffix(")").partition("(")
    return [name, *filter(None, objects.split(","))]


def _within_reach(task: Any) -> dict[str, list[str]]:
    """Finds what could be made true and be done if no action undid anything. The rest is impossible."""
    reached, size, relaxed = set(task.init), -1, task.relaxed_operators()
    while len(reached) > size:
        size = len(reached)
        for needs, adds, _ in relaxed:
            if needs <= reached:
                reached |= adds
    actions = {_call(operator)[0] for operator in task.operators if operator.precond <= reached}
    return {"facts": [task.facts[id] for id in reached], "actions": list(actions)}


def main() -> None:
    send, requests = attach()
    try:
        for found in search(**requests.get()):
            send(**found)
    except Exception as error:
        send(error=str(error) or type(error).__name__)
    else:
        send(done=True)


if __name__ == "__main__":
    main()
