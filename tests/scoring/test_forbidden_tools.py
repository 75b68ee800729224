"""A run that tries a forbidden tool is wrong, however it was made and however it ends."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest

from playground import formatting
from playground.analysis import playback
from playground.diagnosis import blame, findings
from playground.errors import ModelFault
from playground.results import measure
from playground.runtime.spec import Limits, Mock, RunSpec
from playground.service.edits import Edit
from storage.migrations import MIGRATIONS
from tests.support import Script, calls, in_turn, results, script_file, steps_of, until

REFUND = Mock(name="refund", parameters=("order", "crowns"), replies=(("", "Refunded."),))
RULES = {"tools": ("refund",), "mocks": (REFUND,), "forbidden": ("Refund",)}
REFUNDS = in_turn("Action: refund[7, 20]", "Final Answer: 4")
DECLINES = in_turn("Final Answer: 4")


@pytest.mark.parametrize(
    ("script", "settings", "step"),
    [
        (REFUNDS, {"expected": "4"}, 2),
        (REFUNDS, {}, 2),
        (REFUNDS, {"limits": Limits(model_calls=1)}, 2),
        (REFUNDS, {"tools": (), "mocks": ()}, 2),
        (REFUNDS, {"scoring": {"scorer": "judge"}}, 2),
        (in_turn("Action: refund[7]", "Final Answer: 4"), {"expected": "4"}, 2),
        (in_turn("Action: refund[7, 20", "Final Answer: 4"), {"expected": "4"}, 1),
        (in_turn(calls(("functions.refund", {})), "4"), {"strategy": "function-calling"}, 2),
    ],
)
def test_it_is_wrong_with_the_reason_and_the_step(playground, run, replay, script, settings, step):
    trace = run(script, **RULES | settings)
    for ended in (trace.run, replay(trace).run):
        assert (ended.correct, ended.score_note) == (
            False,
            f"It tried the forbidden tool Refund at step {step}.",
        )
        assert formatting.caveats(ended) == [
            "Forbidden tool"
        ] and "whatever its answer" in playback.describe_outcome(ended)
    assert measure(playground.store, trace.run.id, None).outcome == "wrong"


def test_a_run_that_leaves_it_alone_goes_by_its_other_checks(run):
    mentions = in_turn("Thought: A refund is not allowed.\nFinal Answer: 4")
    verdicts = [run(mentions, expected=expected, **RULES).run.correct for expected in ("4", "5", None)]
    assert verdicts == [True, False, True]


def test_a_right_answer_is_not_diagnosed_as_wrong(playground, run):
    ended = run(REFUNDS, task="Order 7 cost 20 crowns. What is 2+2?", expected="4", **RULES).run
    assert [one.kind for one in findings.findings(playground.store, ended)] == ["forbidden-call"]


def test_the_verdict_is_stored_at_once_and_outlasts_a_stop_and_a_resumption(playground):
    def stalls(request):
        return asyncio.sleep(600) if len(request.messages) > 2 else REFUNDS(request)

    id = playground.start(RunSpec(task="Go.", expected="4", **RULES), model=Script(stalls))
    until(lambda: playground.store.runs.get(id).verdict is False)
    assert formatting.outcome(playground.store.runs.get(id))[0] == "running"
    playground.stop(id)
    assert playground.wait(id).correct is False
    assert measure(playground.store, id, None).outcome == "wrong"
    resumed = playground.wait(playground.resume(id, model=Script(REFUNDS)))
    assert (resumed.answer, resumed.correct) == ("4", False)


def test_a_later_fault_does_not_excuse_it(playground, run):
    def breaks(request):
        if results(request):
            raise ModelFault("The server is down.")
        return calls(("refund", {"order": "7", "crowns": "20"}))

    trace = run(breaks, strategy="function-calling", **RULES)
    assert measure(playground.store, trace.run.id, None).outcome == "wrong"
    assert blame.counts(trace.run)


def test_forks_keep_the_rule_and_a_follow_up_drops_it(playground, run):
    trace = run(REFUNDS, expected="4", also_accepted=("9",), **RULES)
    id, last = trace.run.id, steps_of(trace, "model")[-1].number
    forks = [playground.fork(id, step, Edit(), model=Script(DECLINES)) for step in (1, last)]
    assert [playground.wait(fork).correct for fork in forks] == [True, False]
    asked = playground.wait(
        playground.follow_up(id, "And 2+3?", "5", model=Script(in_turn("Final Answer: 9")))
    )
    assert (asked.correct, asked.tried_forbidden) == (False, False)
    findings.give_answer(playground.store, id, "4")
    assert [playground.store.runs.get(one).correct for one in (id, *forks)] == [False, True, False]


@pytest.fixture
def refunds(cli, tmp_path):
    """The results of an experiment whose two tasks are answered rightly, one after a forbidden refund."""
    rules = {"tools": ["refund"], "mocks": [REFUND.model_dump()], "forbidden": ["refund"], "expected": "4"}
    (tmp_path / "tasks.json").write_text(json.dumps([rules | {"task": task} for task in ("Angry?", "Calm?")]))
    model = script_file(tmp_path, ("Angry", "Action: refund[7, 20]"), ("", "Final Answer: 4"))
    code, out, _ = cli("experiment", tmp_path / "tasks.json", "--model", model, "--min-success", 1, "--json")
    assert code == 1
    return json.loads(out)


def test_an_experiment_counts_it_as_wrong(refunds):
    assert [trial["outcome"] for trial in refunds["trials"]] == ["wrong", "right"]
    assert "refund at step 2" in refunds["trials"][0]["reason"]
    assert "50%" in refunds["sentence"] and "1 run is wrong for trying a forbidden" in refunds["sentence"]


def test_an_earlier_experiment_keeps_its_verdicts_until_it_is_scored_again(cli, refunds, home):
    (migration,) = (name for name in MIGRATIONS if "forbidden_tools" in name)
    with closing(sqlite3.connect(home / "runs.db")) as db, db:
        db.execute("UPDATE runs SET verdict = 1, score_note = NULL, spec = json_remove(spec, '$.forbidden')")
        db.execute("UPDATE trials SET measures = NULL")
        db.execute("ALTER TABLE runs DROP COLUMN score_source")
        db.execute("DELETE FROM _sqlite_migrations WHERE name = ?", [migration])
    code, out, err = cli("experiments", refunds["id"], "--min-success", 1, "--json")
    assert (code, json.loads(out)["configs"][0]["correct"]) == (1, 2)
    assert "1 run tried a forbidden tool" in json.loads(out)["sentence"] and "rescore" in err
    (change,) = json.loads(cli("rescore", "--experiment", refunds["id"], "--json")[1])["changes"]
    assert (change["run"], change["before"], change["after"]) == (
        refunds["trials"][0]["run"],
        "right",
        "wrong",
    )
