"""Simulates a plan on a problem, with no planner, and works out which of its actions depend on which."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from playground.planning.definitions import Fact, Names, Problem, declared
from playground.planning.syntax import Form, PddlError

MAX_ACTIONS = 500
MAX_EVALUATIONS = 2_000_000

Call = tuple[str, ...]
"""An action's name and its objects."""
Values = dict[Fact, bool]


class InvalidPlan(PddlError):
    """An action of a plan cannot be done, or the plan ends short of the goal."""


@dataclass(frozen=True)
class Transition:
    needs: Values
    """The facts that made the action possible and decided its effects, with the values that they had."""
    effects: Values


def simulate(problem: Problem, plan: Sequence[Call]) -> list[Transition]:
    """Applies a plan from the initial state, and checks that it ends in the goal.

    Raises:
        InvalidPlan: It does not. The message names the action and the fact at fault.
        PddlError: The plan or its conditions are too large to simulate.
    """
    if len(plan) > MAX_ACTIONS:
        raise PddlError(f"The plan has {len(plan):,} actions; the limit is {MAX_ACTIONS}.")
    world, transitions = _World(problem), []
    for number, call in enumerate(plan, 1):
        try:
            transitions.append(world.apply(call))
        except InvalidPlan as error:
            raise InvalidPlan(f"Action {number}, {Form(call)}, cannot be done: {error}.") from None
    reached, because = world.evaluate(problem.goal, {})
    if not reached:
        raise InvalidPlan(f"The plan ends short of the goal: {_described(because)}.")
    return transitions


def dependencies(problem: Problem, transitions: Sequence[Transition]) -> list[list[int]]:
    """Returns for each action the earlier ones that it must directly follow.

    It follows the one that gave a fact the value that it needs, those whose needs it would undo, and those
    whose effects it reverses. So every order that respects the result is a valid plan with the same end.
    """
    suppliers: dict[Fact, int] = {}
    values = dict.fromkeys(problem.init, True)
    ancestors: list[set[int]] = []
    direct = []
    for index, step in enumerate(transitions):
        before = {suppliers[fact] for fact in step.needs if fact in suppliers}
        for i, earlier in enumerate(transitions[:index]):
            for fact, value in step.effects.items():
                if (not value) in (earlier.needs.get(fact), earlier.effects.get(fact)):
                    before.add(i)
        suppliers |= {fact: index for fact, new in step.effects.items() if values.get(fact, False) != new}
        values |= step.effects
        implied = set[int]().union(*(ancestors[i] for i in before))
        ancestors.append(before | implied)
        direct.append(sorted(before - implied))
    return direct


def _described(values: Values) -> str:
    facts = [f"{Form(fact)} is {str(value).lower()}" for fact, value in values.items()]
    return ", and ".join(facts[:3]) or "its condition can never hold for these objects"


class _World:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._domain = problem.domain
        self._state = set(problem.init)
        self._evaluations = itertools.count()

    def apply(self, call: Call) -> Transition:
        name, *objects = call
        if not (action := self._domain.actions.get(name)):
            raise InvalidPlan(f"the actions are {', '.join(self._domain.actions)}")
        if len(objects) != len(action.parameters):
            raise InvalidPlan(f"it must have the form {Form([name, *action.parameters])}")
        for given, kind in zip(objects, action.parameters.values(), strict=True):
            if not (given in self._problem.objects and self._domain.is_a(self._problem.objects[given], kind)):
                raise InvalidPlan(f"there is no {kind} named {given}")
        bound = dict(zip(action.parameters, objects, strict=True))
        possible, needs = self.evaluate(action.precondition, bound)
        if not possible:
            raise InvalidPlan(_described(needs))
        step = Transition(needs, {})
        self._collect(action.effect, bound, step)
        for fact, value in step.effects.items():
            (self._state.add if value else self._state.discard)(fact)
        return step

    def evaluate(self, form: Form, bound: Names) -> tuple[bool, Values]:
        """Returns whether a condition holds, and facts whose values are enough to decide that."""
        self._count()
        match form.head:
            case "not":
                holds, because = self.evaluate(form[1], bound)
                return not holds, because
            case "imply":
                return self.evaluate(Form(["or", Form(["not", form[1]]), form[2]]), bound)
            case "=":
                return bound.get(form[1], form[1]) == bound.get(form[2], form[2]), {}
            case "and" | "or" | "":
                parts = (self.evaluate(part, bound) for part in form[1:])
            case "forall" | "exists":
                parts = (self.evaluate(form[2], inner) for inner in self._bindings(form[1], bound))
            case _:
                fact = tuple(bound.get(term, term) for term in form)
                return fact in self._state, {fact: fact in self._state}
        decisive, together = form.head in ("or", "exists"), {}
        for holds, because in parts:
            if holds == decisive:
                return holds, because
            together.update(because)
        return not decisive, together

    def _collect(self, form: Form, bound: Names, step: Transition) -> None:
        self._count()
        match form.head:
            case "and":
                for part in form[1:]:
                    self._collect(part, bound, step)
            case "forall":
                for inner in self._bindings(form[1], bound):
                    self._collect(form[2], inner, step)
            case "when":
                holds, because = self.evaluate(form[1], bound)
                step.needs.update(because)
                if holds:
                    self._collect(form[2], bound, step)
            case "not":  # A fact that is both added and deleted ends up true.
                step.effects.setdefault(tuple(bound.get(term, term) for term in form[1]), False)
            case _:
                step.effects[tuple(bound.get(term, term) for term in form)] = True

    def _bindings(self, variables: Form, bound: Names) -> Iterator[Names]:
        kinds = declared(self._domain, variables, variables=True)
        objects = self._problem.objects.items()
        pools = [[name for name, own in objects if self._domain.is_a(own, kind)] for kind in kinds.values()]
        for picked in itertools.product(*pools):
            yield {**bound, **dict(zip(kinds, picked, strict=True))}

    def _count(self) -> None:
        if next(self._evaluations) > MAX_EVALUATIONS:
            raise PddlError("The plan's conditions range over too many objects to be simulated.")
