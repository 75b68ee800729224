"""The planner and the simulation, each as a check on the other."""

import asyncio
import itertools
import random

import pytest

from playground.planning import planner, worker
from playground.planning.definitions import read_whole_problem
from playground.planning.simulation import InvalidPlan, dependencies, simulate
from tests.planning.support import blocks, endless_text, lamps


def solve(problem, seconds=60, megabytes=1000):
    return asyncio.run(planner.solve(problem, seconds, megabytes))


def valid(problem, plan):
    try:
        simulate(problem, plan)
    except InvalidPlan:
        return False
    return True


def random_problem(rng):
    def literal():
        return rng.choice(["({})", "({})", "(not ({}))"]).format(rng.choice("pqrst"))

    def condition():
        return rng.choice(
            [literal(), literal(), f"({rng.choice(['or', 'and', 'imply'])} {literal()} {literal()})"]
        )

    actions = " ".join(
        f"(:action a{i} :precondition {condition()} :effect (and {literal()} "
        f"{rng.choice([literal(), f'(when {condition()} {literal()})'])}))"
        for i in range(4)
    )
    init = " ".join(f"({name})" for name in rng.sample("pqrst", 2))
    return read_whole_problem(
        f"(define (domain d) (:predicates (p) (q) (r) (s) (t)) {actions})"
        f"(define (problem p) (:init {init}) (:goal (and {condition()} {condition()})))"
    )


def test_the_planner_finds_a_valid_plan_whenever_trying_every_short_one_does():
    rng, solved = random.Random(0), 0
    calls = [(f"a{i}",) for i in range(4)]
    for _ in range(300):
        problem = random_problem(rng)
        found = list(worker.search(**planner.planner_input(problem)))
        plans = [list(map(tuple, one["plan"])) for one in found if "plan" in one]
        assert all(valid(problem, plan) for plan in plans)
        short = (plan for length in range(4) for plan in itertools.product(calls, repeat=length))
        assert plans or not any(valid(problem, plan) for plan in short)
        solved += bool(plans)
    assert 100 < solved < 300


def test_every_order_that_the_dependencies_allow_is_a_valid_plan():
    rng, reordered = random.Random(1), 0
    for _ in range(600):
        problem, plan = random_problem(rng), [(f"a{rng.randrange(4)}",) for _ in range(4)]
        if valid(problem, plan):
            needs = dependencies(problem, simulate(problem, plan))
            for order in itertools.permutations(range(4)):
                if all(order.index(need) < order.index(i) for i in order for need in needs[i]):
                    assert valid(problem, [plan[i] for i in order])
                    reordered += order != (0, 1, 2, 3)
    assert reordered > 50


def test_a_truck_waits_for_its_parcels_though_driving_needs_nothing_from_loading():
    problem = read_whole_problem(
        "(define (problem p) (:domain deliveries) (:objects t - truck p q - parcel a b - place)"
        "(:init (road b a) (at t a) (at p a) (at q a)) (:goal (and (at p b) (at q b))))"
    )
    plan = "load p t a, load q t a, drive t a b, unload p t b, unload q t b"
    steps = simulate(problem, [tuple(call.split()) for call in plan.split(",")])
    assert dependencies(problem, steps) == [[], [], [0, 1], [2], [2]]


def test_it_solves_a_domain_as_people_write_them():
    assert sorted(solve(lamps())) == [("power_up",), ("switch-on", "a"), ("switch-on", "b")]


@pytest.mark.parametrize(
    ("init", "goal", "said"),
    [
        ("(on-table b)", "(on a b)", r"Nothing can make \(on a b\) true.* says nothing about a\."),
        ("(on-table a) (on-table b)", "(on a b) (on b a)", "none contradicts another"),
        ("(on-table a) (on-table b)", "(on a b) (not (on a b))", "contradicts itself"),
    ],
)
def test_it_says_why_a_problem_has_no_solution(init, goal, said):
    with pytest.raises(planner.NoPlan, match=said):
        solve(blocks("a b", init, goal))


@pytest.mark.parametrize(("limit", "said"), [({"seconds": 0.2}, "0.2 seconds"), ({"megabytes": 5}, "5 MB")])
def test_it_is_ended_at_a_limit_and_does_not_claim_that_there_is_no_plan(limit, said):
    with pytest.raises(planner.NoPlan, match=f"limit of {said}.* may still exist"):
        solve(read_whole_problem(endless_text()), **limit)


def test_an_untyped_domain_with_millions_of_combinations_is_solved():
    cities = range(12)
    objects = " ".join(f"city{i} truck{i} port{i} depot{i}" for i in cities)
    facts = "(truck truck{0}) (in port{0} city{0}) (in depot{0} city{0}) (at truck{0} port{0})"
    problem = read_whole_problem(
        "(define (domain d) (:constants fuel) (:predicates (has ?x) (truck ?t) (in ?a ?b) (at ?t ?place))"
        "(:action drive :parameters (?t ?from ?to ?city)"
        ":precondition (and (has fuel) (truck ?t) (in ?from ?city) (in ?to ?city) (at ?t ?from))"
        ":effect (and (not (at ?t ?from)) (at ?t ?to))))"
        f"(define (problem p) (:objects {objects}) (:init (has fuel) {' '.join(map(facts.format, cities))})"
        "(:goal (at truck3 depot3)))"
    )
    assert solve(problem, megabytes=300) == [("drive", "truck3", "port3", "depot3", "city3")]
