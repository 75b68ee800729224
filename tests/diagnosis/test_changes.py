"""Causes that rest on failed checks, on refused changes and on a run of the same task that passed."""

from dataclasses import replace
from itertools import count

import pytest

from playground.diagnosis import findings, passing
from playground.diagnosis.rules import diagnose
from playground.runtime.spec import ExpectedCall
from playground.service.checks import checked_import
from storage.findings import Finding
from tests.diagnosis.support import chat, checked, outline, user

OPENING = ("Which booking?", user("It is BK-4417."))
LOOK = ("get_booking", {"booking_id": "BK-4417"}, "Open.")
MOVE = ("move_booking", {"booking_id": "BK-4417", "deck": "upper"}, "Moved.")
PAY = ("pay_booking", {"booking_id": "BK-4417", "card": "visa"}, "Paid.")
HAND_OVER = ("transfer_to_human", {"summary": "The passenger wants a seat on the upper deck."}, "Done.")
NUMBERS = count()


def refused(turn, error):
    return turn[0], turn[1], f"Error: {error}"


def with_arguments(turn, **arguments):
    return turn[0], turn[1] | arguments, turn[2]


@pytest.fixture
def stored(playground):
    def add(*turns, verdict=False, expects=None, opening=OPENING, **more):
        calls = expects and tuple(ExpectedCall(name=name, arguments=given) for name, given, _ in expects)
        trace = chat(*opening, *turns, verdict=verdict, expected_calls=calls, **more)
        trace = replace(trace, run=replace(trace.run, id=f"run{next(NUMBERS):09}"))
        playground.store.add_trace(checked_import(playground.store, trace))
        return playground.store.trace(trace.run.id)

    return add


def causes(found):
    return [(one.kind, one.step, one.tool, one.argument) for one in found]


@pytest.mark.parametrize(
    ("turns", "first"),
    [
        ((HAND_OVER,), ("early-hand-over", 2, "transfer_to_human", "")),
        (("I cannot move it.", user("Pity."), "Goodbye."), ("missing-call", 2, "move_booking", "")),
        (("I cannot sing.", user("Pity."), "Goodbye."), ("missing-call", 3, "move_booking", "")),
        ((refused(PAY, "no such card"), "Goodbye."), ("refused-call", 2, "pay_booking", "")),
        ((with_arguments(MOVE, deck="lower"), "Moved."), ("wrong-argument", 3, "move_booking", "deck")),
    ],
)
def test_an_expected_call_is_missed_where_the_agent_gave_it_up(stored, turns, first):
    assert causes(checked(stored(*turns, expects=[MOVE])))[0] == first


def test_a_change_that_locks_a_record_is_the_cause_of_the_refusal_that_follows(stored):
    locked = refused(MOVE, "a paid booking can no longer be moved")
    for expects in (None, [MOVE, PAY]):
        assert causes(checked(stored(PAY, locked, "Sorry.", expects=expects)))[0] == (
            "blocked-call",
            2,
            "pay_booking",
            "",
        )
    other = with_arguments(PAY, booking_id="another")
    assert outline(stored(other, locked, "Sorry.")) == [("refused-call", 4)]
    assert outline(stored(PAY, refused(MOVE, "that deck is full"), "Sorry.")) == [("refused-call", 4)]


def test_a_refusal_counts_only_in_a_wrong_run_that_never_made_it_good(stored):
    declined = refused(PAY, "the card has expired")
    assert outline(stored(declined, "Sorry.")) == [("refused-call", 2)]
    assert outline(stored(declined, "Sorry.", verdict=None)) == []
    assert outline(stored(declined, with_arguments(PAY, card="amex"), "Paid.")) == []
    assert outline(stored(refused(PAY, "connection reset"), "Sorry.")) == []
    assert outline(stored(refused(LOOK, "not found"), "Sorry.")) == []


def test_a_wrong_run_with_no_evidence_has_no_cause(stored):
    assert outline(stored(LOOK, MOVE, "Moved.", user("Thanks."), "Goodbye.")) == []


@pytest.mark.parametrize(
    ("turns", "steps", "first"),
    [
        (
            (MOVE, with_arguments(PAY, card="amex"), "Done."),
            (5, 7),
            ("wrong-argument", 5, "pay_booking", "card"),
        ),
        ((MOVE, PAY, PAY, "Done."), (7, None), ("unexpected-call", 7, "pay_booking", "")),
        ((MOVE, "Done."), (None, 7), ("missing-call", 4, "pay_booking", "")),
        ((MOVE, HAND_OVER), (None, 7), ("early-hand-over", 4, "transfer_to_human", "")),
        ((PAY, MOVE, "Done."), (3, 5), None),
        ((MOVE, PAY, "Done."), (None, None), None),
    ],
)
def test_a_run_parts_from_one_that_passed_at_a_changing_call(playground, stored, turns, steps, first):
    passed = stored(LOOK, MOVE, PAY, "Done.", verdict=True, labels={"task_id": "7"}, task="Hello.")
    failed = stored(*turns, labels={"task_id": "7"})
    parting = passing.parting(playground.store, failed)
    assert (parting.passed, parting.step, parting.passed_step) == (passed.run.id, *steps)
    assert causes(diagnose(failed, parting))[:1] == [first] * bool(first)


def test_a_missing_call_repeats_only_a_finding_of_that_kind_and_tool(playground, stored):
    stored(MOVE, PAY, "Done.", verdict=True, labels={"task_id": "7"})
    parting = passing.parting(playground.store, stored(MOVE, "Done.", labels={"task_id": "7"}))
    found = Finding("missing-call", 4, "In other words.", "edit", tool="pay_booking")
    assert parting.repeats(found)
    assert not parting.repeats(replace(found, tool="move_booking"))
    assert not parting.repeats(replace(found, kind="wrong-argument"))


@pytest.mark.parametrize(
    ("turns", "kind"), [((), "missing-call"), ((with_arguments(MOVE, deck="lower"),), "wrong-argument")]
)
def test_a_single_request_is_held_to_a_run_that_passed(playground, stored, turns, kind):
    asked = {"opening": (), "task": "Could you move me to the upper deck?"}
    stored(MOVE, "Done.", verdict=True, **asked)
    first, *_ = findings.findings(playground.store, stored(*turns, "Done.", **asked).run)
    assert (first.kind, first.tool) == (kind, "move_booking")


def test_prose_may_be_worded_anew(playground, stored):
    stored(with_arguments(MOVE, note="The passenger wants a seat on the upper deck."), "Done.", verdict=True)
    failed = stored(with_arguments(MOVE, note="They would like to sit higher up, if possible."), "Done.")
    assert passing.parting(playground.store, failed).difference is None


@pytest.mark.parametrize(
    ("own", "other", "same"),
    [
        ({}, {}, True),
        ({}, {"opening": ("Which booking?", user("It is BK-9000."))}, False),
        ({}, {"expects": [MOVE]}, False),
        ({}, {"verdict": None}, False),
        ({"labels": {"task_id": "1"}}, {"labels": {"task_id": "2"}}, False),
        (
            {"labels": {"task_id": "1"}},
            {"labels": {"task_id": "1"}, "task": "Hi.", "system": "You bake."},
            False,
        ),
        ({"labels": {"task_id": "1"}}, {"labels": {"task_id": "1"}, "task": "Hi."}, True),
        ({"labels": {"task_id": "1"}}, {"labels": {"task_id": "1"}, "system": "You bake."}, False),
        (
            {"labels": {"task_id": "1", "dataset": "a"}, "system": "Be kind.\nSell ferry seats and cabins."},
            {"labels": {"task_id": "1", "dataset": "a"}, "system": "Be kind.\nBake bread, rolls and cakes."},
            False,
        ),
        ({"labels": {"task_id": "1", "dataset": "a"}}, {"labels": {"task_id": "1", "dataset": "b"}}, False),
    ],
)
def test_which_runs_have_the_same_task(playground, stored, own, other, same):
    passed, failed = stored(MOVE, "Done.", **{"verdict": True} | other), stored("No.", **own)
    assert passing.passing_run(playground.store, failed.run) == (passed.run.id if same else None)


def test_findings_follow_a_passing_run_that_comes_and_goes(playground, stored):
    store, failed = playground.store, stored(MOVE, PAY, "Done.")
    assert findings.findings(store, failed.run) == ()
    passed = stored(MOVE, "Done.", verdict=True)
    assert causes(findings.findings(store, failed.run)) == [("unexpected-call", 5, "pay_booking", "")]
    store.runs.delete(passed.run.id)
    assert findings.findings(store, failed.run) == ()
