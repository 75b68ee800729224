import random
import re
from contextlib import suppress

import pytest

from playground.planning.definitions import read_domain, read_problem
from playground.planning.simulation import simulate
from playground.planning.syntax import PddlError
from tests.planning.support import LAMPS, TWO_LAMPS, lamps


@pytest.mark.parametrize(
    "saved", [LAMPS.lower(), LAMPS.replace("\n", "\r\n"), LAMPS.replace("\n", "\r"), f"\ufeff{LAMPS}\x1a"]
)
def test_case_and_line_ends_make_no_difference(saved):
    assert read_domain(saved) == read_domain(LAMPS)
    assert read_domain(saved).types == {
        "lamp": "device",
        "fan": "device",
        "device": "object",
        "room": "object",
    }


def test_the_last_problem_is_found_in_prose_and_a_code_fence():
    draft = TWO_LAMPS.replace("(lit a)", "")
    assert lamps(f"A draft (rough):\n{draft}\nBetter:\n```pddl\n{TWO_LAMPS}\n```\nDone :)") == lamps()
    assert lamps().init == {("in", "a", "hall")}


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "(lit a)",
            "(lite a)",
            r"Line 2, in \(lite a\): there is no predicate lite. The predicates are: lit,",
        ),
        ("(lit a)", "(lit c)", "c is not declared in :objects"),
        ("(lit a)", "(lit a b)", r"must have the form \(lit \?d\)"),
        ("(lit a)", "(lit hall)", "hall has the type room, and lamp or fan is needed"),
        ("- lamp", "- bulb", "no type bulb. The types are"),
        ("A B", "A B 1", "1 is a number"),
        ("A B", "A, B", "a, is not a name"),
        ("(not (lit b)))", "(not (lit b))", r"in \(:init .* a closing bracket is missing before \(:goal"),
        ("(not (lit b)))", "(not (lit b))))", "a closing bracket too many"),
        ("(total-cost)))", "(total-cost))", "a closing bracket is missing"),
        ("(and (lit a) (lit b))", "(and)", "the goal is empty"),
        ("(:goal", "(:gaol", "one of .*:goal"),
        ("(lit a)", "(not " * 50, "nested more than"),
    ],
)
def test_a_mistake_in_a_problem_is_named(old, new, said):
    with pytest.raises(PddlError, match=said):
        lamps(TWO_LAMPS.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("(:action Power_Up", "(:durative-action Power_Up", "Line 8.*durative actions are not supported"),
        ("(NOT (Power))", "(> (fuel) 1)", "numeric fluents are not supported"),
        (":effect (Power))", ":effect (Power)))", "a closing bracket too many"),
        (":effect (Power)", ":effects (Power)", "an action takes :parameters"),
        ("(not (Lit ?Device))", "(not (Lit ?d))", r"\?d is not declared as a parameter"),
        ("Device Room", "Device Device - Lamp Room", "its own ancestor"),
        ("Power_Up", "Switch-On", "a name of its own"),
    ],
)
def test_a_domain_that_would_be_misread_is_refused(old, new, said):
    with pytest.raises(PddlError, match=said):
        read_domain(LAMPS.replace(old, new))


def test_damaged_text_is_read_or_refused_and_never_crashes():
    rng, refused = random.Random(0), 0
    for _ in range(1500):
        texts = [re.findall(r"[()\n]|[^\s()]+", text) for text in (LAMPS, TWO_LAMPS)]
        words = rng.choice(texts)
        at = rng.randrange(len(words))
        words[at : at + rng.randrange(3)] = rng.choices(
            [*words, "()", "(not)", "(forall)"], k=rng.randrange(3)
        )
        refused += 1
        with suppress(PddlError):
            problem = read_problem(" ".join(texts[1]), read_domain(" ".join(texts[0])))
            simulate(problem, [("power_up",), ("switch-on", "a"), ("switch-on", "b")])
            refused -= 1
    assert 500 < refused < 1500
