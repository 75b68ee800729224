"""Checks on what a run did, for live and imported runs alike."""

import json

import pytest

from benchmarks import airline_checks
from playground import add_tool, formatting
from playground.diagnosis.findings import findings
from playground.scoring.arguments import same_value
from playground.service.verdicts import RescoreJob, correct_effect
from tests.scoring.support import call, chat, import_chats
from tests.support import calls, in_turn, text_of

REFUND, LOOK = ("refund_order", {"order": "A1", "amount": 5}), ("get_order", {"order": "A1"})
MAIL = ("send_mail", {"to": "a@b.c"})


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        (5, 5.0, True),
        (5, "5", True),
        (7, "007", False),
        (1, True, False),
        (False, None, False),
        (10**17, 10**17 + 1, False),
        ("5", "5.0", False),
        ({"a": 1}, {"a": 1, "b": 2}, True),
        ([{"a": 1}], '[{"a": 1, "b": 2}]', True),
        ([1, 2], [2, 1], None),
        ([1, 1], [1, 2], False),
        ([1], [1, 2], False),
        ("Economy", "economy", None),
    ],
)
def test_values_are_compared_as_a_tool_would_read_them(expected, actual, same):
    assert same_value(expected, actual) is same


@pytest.mark.parametrize(
    ("made", "expected", "verdict", "problem"),
    [
        ([LOOK, REFUND, LOOK], [REFUND], True, None),
        ([REFUND], [("refund_order", {"order": "A1"})], True, None),
        ([REFUND], [("refund_order", {"order": "A2"})], False, "wrong-argument"),
        ([LOOK], [REFUND], False, "missing-call"),
        ([REFUND, MAIL], [REFUND], False, "unexpected-call"),
        ([REFUND, REFUND], [REFUND], False, "unexpected-call"),
        ([REFUND], [], False, "unexpected-call"),
        ([(*REFUND, "Error: locked")], [REFUND], False, "failed-call"),
        ([(*MAIL, '{"error": "no"}'), (*REFUND, '{"status": "failed"}'), REFUND], [REFUND], True, None),
        ([REFUND], [LOOK, ("transfer_to_support", {}), REFUND], True, None),
        ([REFUND, ("refund_order", {"order": "A2"})], [("refund_order", {}), REFUND], True, None),
        ([("rebook", {"a": 1}), ("rebook", {"a": 2})], [("rebook", {"a": 1})], False, "unexpected-call"),
        ([("frobnicate", {})], [], None, None),
    ],
)
def test_an_import_with_no_verdict_gets_one_from_its_expected_actions(
    playground, made, expected, verdict, problem
):
    (run,) = import_chats(playground.store, chat(made, expected_calls=[call(*one) for one in expected]))
    assert (run.correct, run.unclear) == (verdict, verdict is None)
    if problem:
        assert findings(playground.store, run)[0].kind == problem


def test_a_files_verdict_stands_and_its_task_is_kept(playground):
    info = {"task": {"actions": [{"name": "refund_order", "kwargs": {"amount": 9}}]}}
    (run,) = import_chats(playground.store, chat([REFUND], reward=1, task_id=0, trial=2, info=info))
    RescoreJob(playground.store, [run.id]).run()
    run = playground.store.runs.get(run.id)
    assert run.correct and run.labels == {"task_id": "0", "trial": "2"}
    first = findings(playground.store, run)[0]
    assert (first.kind, first.step, first.tool, first.argument) == (
        "wrong-argument",
        2,
        "refund_order",
        "amount",
    )


def test_a_nested_difference_is_named_by_its_path(playground):
    made, wanted = ({"legs": [{"day": 1}, {"day": day}]} for day in (2, 3))
    (run,) = import_chats(playground.store, chat([("book", made)], expected_calls=[call("book", wanted)]))
    assert run.score_note == "It called book with legs[1].day 2 at step 2. The task expects 3."


def test_a_person_corrects_a_guess(playground):
    (run,) = import_chats(playground.store, chat([("run_report", {})], expected_calls=[]))
    assert run.correct is False
    correct_effect(playground.store, run.id, "run_report", "reads")
    assert playground.store.runs.get(run.id).correct


@pytest.fixture
def shop(run):
    def refund_order(order: str, amount: int) -> str:
        return "Refunded."

    def get_order(order: str) -> str:
        return "A lamp."

    def check_off(order: str) -> str:
        return "Done."

    add_tool(refund_order), add_tool(get_order), add_tool(check_off, changes=True)

    def shop(*made, judge="", **settings):
        agent = in_turn(*(calls(one) for one in made), "Done.")
        tools = ["refund_order", "get_order", "check_off", "python"]
        shop.asked = []

        def script(request):
            if "Rubric:" not in text_of(request):
                return agent(request)
            shop.asked.append(text_of(request))
            return judge

        return run(script, strategy="function-calling", tools=tools, **settings)

    return shop


def test_a_live_run_is_checked_and_its_replay_keeps_the_results(shop, replay):
    wanted = [call(*LOOK), call(*REFUND)]
    assert shop(REFUND, LOOK, ("python", {"code": "1"}), expected_calls=wanted).run.correct
    trace = shop(REFUND, LOOK, expected_calls=wanted, call_order="in order", expected="Done")
    assert trace.run.failed_check
    assert [(one.problem, one.step) for one in trace.run.checks if not one.passed] == [("wrong-order", 2)]
    assert formatting.reason(trace.run) == "Failed check: Keeps their order"
    assert replay(trace).run.checks == trace.run.checks
    assert shop(REFUND, expected_calls=wanted).run.correct is False
    assert shop(LOOK, REFUND, expected_calls=wanted, expected="42").run.correct is False


def test_a_tool_or_its_task_outranks_its_name(shop):
    assert shop(("check_off", {"order": "A1"}), expected_calls=[]).run.correct is False
    assert shop(REFUND, expected_calls=[], tool_effects={"refund_order": "reads"}).run.correct


def test_a_judge_reads_the_calls_and_names_the_step(shop):
    run = shop(
        LOOK, REFUND, judge="It never asked before step 4.\nVerdict: wrong", judge_rubric="It asks."
    ).run
    assert f"step 4, calls refund_order {json.dumps(REFUND[1])}" in shop.asked[0]
    assert (run.correct, run.judged_by_model, run.checks[0].step, run.model_calls) == (False, True, 4, 3)
    assert shop(judge="Fine.\nVerdict: right", judge_rubric="It asks.").run.correct
    assert shop(judge="Hmm.", judge_rubric="It asks.").run.unclear


@pytest.mark.slow
def test_the_airline_runs_are_explained(playground, public_data):
    runs = airline_checks.imported(playground.store, public_data)
    objected = [run.verdict for run in runs if airline_checks.outcome(run) == "objects"]
    assert objected.count(False) >= 108 and objected.count(True) <= 3
