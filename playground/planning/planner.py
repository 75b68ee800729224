"""Has the planner solve a problem, under limits of time and memory, and words why it found no plan."""

import asyncio
import time
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from playground.extras import extra_command
from playground.jobs.processes import WorkerError, WorkerProcess, environment
from playground.planning.definitions import Names, Problem
from playground.planning.simulation import Call
from playground.planning.syntax import Form, conjuncts

POLL_SECONDS = 0.02
MAX_NAMED = 4


class NoPlan(Exception):
    """The planner found no plan. The message says why, in words that a model can act on."""


class _Planner(WorkerProcess):
    death_message = "its process died with status {}, most likely for lack of memory"


def missing() -> str:
    """Says how to install the planner, or returns nothing if it is there."""
    if find_spec("jupyddl"):
        return ""
    return f"The planner is not installed. Run: {extra_command('pddl')}"


async def solve(problem: Problem, seconds: float, megabytes: int) -> list[Call]:
    """Returns the best plan found within the limits, or raises `NoPlan`. Cancelling it kills the planner."""
    # The planner's choice among equal plans follows the order of sets of strings.
    worker = _Planner("playground.planning.worker", env=environment({"PYTHONHASHSEED": "0"}))
    deadline, limit = time.monotonic() + seconds, ""
    found: dict[str, Any] = {}
    try:
        worker.send(planner_input(problem))
        while not (limit or "done" in found):
            if message := worker.receive(0):
                found |= message
            elif time.monotonic() > deadline:
                limit = f"{seconds:g} seconds"
            elif worker.memory > megabytes * 10**6:
                limit = f"{megabytes:,} MB of memory"
            else:
                await asyncio.sleep(POLL_SECONDS)
    except WorkerError as error:
        if "plan" not in found:
            raise NoPlan(f"The planner failed: {str(error).rstrip('.')}.") from None
    finally:
        worker.kill()
    if "plan" in found:
        return list(map(tuple, found["plan"]))
    if "facts" in found:
        if found["facts"] is None:
            raise NoPlan("The problem has no solution, because its goal contradicts itself.")
        raise NoPlan(" ".join(_why_unsolvable(problem, set(found["facts"]), found["actions"])))
    raise NoPlan(
        f"The planner reached its limit of {limit}, so a plan may still exist. "
        "Check that the goals can hold together, and leave out objects that play no part."
    )


def planner_input(problem: Problem) -> dict[str, str]:
    """Writes the domain and the problem as they were read, so the planner solves just what is simulated."""
    domain = problem.domain

    def typed(names: Names) -> str:
        return " ".join(f"{name} - {kind}" for name, kind in names.items())

    def plain(form: Any) -> Any:
        """Parts a type from its hyphen, as in `?x -block`."""
        if isinstance(form, Form):
            return Form(map(plain, form))
        return f"- {form[1:]}" if form.startswith("-") else form

    predicates = (Form([name, *(variable for variable, _ in own)]) for name, own in domain.predicates.items())
    actions = " ".join(
        f"(:action {name} :parameters ({typed(action.parameters)}) "
        f":precondition {plain(action.precondition)} :effect {plain(action.effect)})"
        for name, action in domain.actions.items()
    )
    init = Form([":init", *map(Form, sorted(problem.init))])
    declarations = f"(:types {typed(domain.types)}) {Form([':predicates', *predicates])}"
    declarations += f" (:constants {typed(domain.constants)})" * bool(domain.constants)
    goal = f"(:goal {plain(problem.goal)})"
    return {
        "domain": f"(define (domain d) {declarations} {actions})",
        "problem": f"(define (problem p) (:objects {typed(problem.objects)}) {init} {goal})",
    }


def _why_unsolvable(problem: Problem, reached: set[str], usable: list[str]) -> Iterator[str]:
    yield "The problem has no solution."
    never = [
        str(goal)
        for goal in conjuncts(problem.goal)
        if goal.head in problem.domain.predicates and goal not in problem.init and str(goal) not in reached
    ]
    if not never:
        yield "No sequence of actions makes all the goals true together. Check that none contradicts another."
        return
    yield f"Nothing can make {' or '.join(never[:MAX_NAMED])} true, so a fact may be missing from :init."
    mentioned = {name for fact in problem.init for name in fact[1:]}
    if unplaced := [name for name in problem.objects if name not in mentioned]:
        yield f"It says nothing about {', '.join(unplaced[:MAX_NAMED])}."
    idle = [name for name in problem.domain.actions if name not in usable]
    for name in idle[:MAX_NAMED]:
        yield f"The action {name} is never possible: it needs {problem.domain.actions[name].precondition}."
