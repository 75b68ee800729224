"""Unclear runs, and how a stored verdict changes: a mark, a judge, a right answer, a rescore."""

import asyncio
import json

import pytest

from playground import formatting
from playground.analysis import playback
from playground.analysis.attempts import attempt_of
from playground.diagnosis import blame, findings
from playground.errors import UsageError
from playground.service import verdicts
from playground.service.edits import Edit
from storage.runs import Query
from tests.loopback import Loopback, error, says
from tests.support import Script, in_turn, script_file, text_of, until

HEDGE = "It is either 4 or 5."


def answers(text):
    return in_turn(f"Final Answer: {text}")


def ended(review):
    assert review.wait(120)
    return review


def test_unclear_is_apart_from_having_nothing_to_judge_by(playground, run, cli):
    unclear, unscored = (run(answers(HEDGE), expected=expected) for expected in ("4", None))
    assert (attempt_of(unclear).unclear, attempt_of(unscored).unclear) == (True, False)
    unclear, unscored, runs = unclear.run, unscored.run, playground.store.runs
    assert [formatting.outcome(one)[0] for one in (unclear, unscored)] == ["unclear", "finished"]
    assert [runs.find(Query(outcome=word)) for word in ("unclear", "unjudged")] == [[unclear], [unscored]]
    assert unclear.score_note.rstrip(".") in playback.describe_outcome(unclear)
    assert f"Unclear: {unclear.score_note}" in cli("show", unclear.id)[1]
    shown = json.loads(cli("show", unclear.id, "--json")[1])
    assert (shown["correct"], shown["unclear"]) == (None, True)
    runs.update(unclear.id, mark=True)
    assert not runs.get(unclear.id).unclear and not runs.find(Query(outcome="unclear"))


def test_a_judge_settles_an_experiment_and_one_that_fails_loses_nothing(cli, tmp_path, playground):
    tasks = [{"task": f"Question {n}?", "expected": "4"} for n in range(4)]
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))
    model = script_file(tmp_path, ("0", "Final Answer: 4"), ("", f"Final Answer: {HEDGE}"))
    code, out, err = cli(
        "experiment", tmp_path / "tasks.json", "--model", model, "--min-success", 0.5, "--json"
    )
    before, runs = json.loads(out), playground.store.runs
    assert (code, before["configs"][0]["unclear"], "25% right" in err) == (1, 3, True)
    ids = [trial["run"] for trial in before["trials"]]
    stored = list(map(runs.get, ids))
    with Loopback(lambda _: error(401, "Incorrect API key")) as server:
        judge = ["judge", "--experiment", before["id"], "--model", "openai:j", "--base-url", server.url]
        code, out, err = cli(*judge)
        assert (code, "settled 0 of 3" in out, "key" in err) == (1, True, True)
        assert list(map(runs.get, ids)) == stored
        words = {"Question 1": "Verdict: right", "Question 2": "Verdict: wrong", "Question 3": "Hmm."}
        server.reply = lambda body: says(next(v for k, v in words.items() if k in str(body)), usage=(50, 5))
        code, out, _ = cli(*judge, "--json")
    assert (code, json.loads(out)["judge_tokens"]) == (1, 165)
    after = list(map(runs.get, ids))
    assert [verdicts.verdict_word(one) for one in after] == ["right", "right", "wrong", "unclear"]
    assert [one.judged_by_model for one in after] == [False, True, True, False]
    assert [one.judge_tokens for one in after] == [0, 55, 55, 55]
    assert [one.input_tokens for one in after] == [one.input_tokens for one in stored]
    assert after[3].score_note == stored[3].score_note
    assert "no verdict changed" in cli("rescore", "--experiment", before["id"])[1]
    code, out, _ = cli("experiments", before["id"], "--min-success", 0.5)
    assert (code, "A model judged 2 runs." in out) == (0, True)


def test_a_judge_is_given_every_accepted_answer_and_can_be_stopped(playground, run):
    unclear = run(answers(HEDGE), expected="4", also_accepted=("a quartet",)).run
    judge = Script(lambda _: asyncio.sleep(600))
    review = verdicts.JudgeJob(playground, [unclear.id], judge).start()
    assert "a quartet" in text_of(until(lambda: judge.requests)[0])
    assert formatting.accepted(unclear) == "4 or a quartet"
    review.request_stop()
    assert "Stopped" in ended(review).error and playground.store.runs.get(unclear.id) == unclear


def test_a_stored_verdict_stays_until_it_is_scored_again(playground, run, replay, cli):
    runs = playground.store.runs
    old, marked, imported = (run(answers("5"), expected="4").run.id for _ in range(3))
    runs.update(old, verdict=True)
    runs.update(marked, mark=True)
    runs.update(imported, verdict=True, origin="import", score_source="")
    assert json.loads(cli("show", old, "--json")[1])["correct"] and cli("diagnose", old)[0] == 0
    assert replay(playground.store.trace(old)).run.correct and runs.get(old).correct
    code, out, _ = cli("rescore", old, marked, imported)
    assert (code, f"{old}  right → wrong" in out, "2 kept a verdict" in out) == (0, True, True)
    assert [runs.get(id).correct for id in (old, marked, imported)] == [False, True, True]
    assert cli("rescore")[0] == cli("rescore", "nothing")[0] == 2


def test_a_right_answer_judges_the_forks_too(playground, run):
    store, parent = playground.store, run(answers("5")).run.id

    def fork(id, text):
        return playground.wait(playground.fork(id, 1, Edit(), model=Script(answers(text)))).id

    child, marked, own = (fork(parent, "4") for _ in range(3))
    grandchild = fork(child, "6")
    asked = playground.wait(playground.follow_up(parent, "And?", model=Script(answers("4")))).id
    store.runs.update(marked, mark=False)
    findings.give_answer(store, own, "7")
    ids = (parent, child, grandchild, marked, own, asked)
    findings.give_answer(store, parent, "4")
    assert [store.runs.get(id).correct for id in ids] == [False, True, False, False, False, None]
    findings.give_answer(store, parent, "6")
    assert [store.runs.get(id).correct for id in ids] == [False, False, True, False, False, None]


def test_a_right_answer_replaces_all_that_were_accepted(playground, run):
    id = run(answers("9"), expected="4", also_accepted=("9",)).run.id
    findings.give_answer(playground.store, id, "5")
    assert playground.store.runs.get(id).correct is False


def test_a_right_answer_waits_for_a_fork_that_is_running(playground, run):
    id = run(answers("5")).run.id
    playground.fork(id, 1, Edit(), model=Script(lambda _: asyncio.sleep(600)))
    with pytest.raises(UsageError, match="still running"):
        findings.give_answer(playground.store, id, "4")


def test_blame_leaves_unclear_reruns_out(playground, run):
    trace, replies = run(answers("5"), expected="4"), iter([HEDGE, "4", HEDGE, "4", "4", "4"])
    list(blame.search(playground, trace, 2, model=Script(lambda _: f"Final Answer: {next(replies)}")))
    (point,) = blame.blame(trace, blame.scored(playground.store, trace.run.id), 2).points
    assert point.right == point.runs >= 2


def test_blame_ends_when_its_reruns_are_all_unclear(playground, run):
    with pytest.raises(blame.Unjudged, match="unclear"):
        list(blame.search(playground, run(answers("5"), expected="4"), 2, model=Script(answers(HEDGE))))
