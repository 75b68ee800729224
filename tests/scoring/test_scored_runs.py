import asyncio
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from playground import formatting
from playground.diagnosis import blame, findings
from playground.errors import ModelFault, UsageError
from playground.runtime.spec import RunSpec
from playground.service.edits import Edit
from tests.support import Script, in_turn, script_file, steps_of, text_of, until

TESTS = {"scorer": "tests", "rule": "assert secret(1) == 2"}
JUDGE = {"scorer": "judge"}


def final(answer):
    return lambda request: f"Thought: Done.\nFinal Answer: {answer}"


def judged(verdict):
    def script(request):
        return verdict(request) if "Answer to judge" in text_of(request) else final("the port")(request)

    return script


def test_tests_reach_no_prompt_and_judge_a_fork_too(run, replay, playground):
    model = Script(final("def secret(x): return x"))
    trace = run(model, scoring=TESTS)
    assert trace.run.verdict is replay(trace).run.verdict is False
    assert "secret(1)" not in text_of(model.requests[0])
    blame.check(trace, 2)
    fork = playground.fork(trace.run.id, 1, Edit(), model=Script(final("def secret(x): return x + 1")))
    assert playground.wait(fork).verdict is True
    asked = playground.follow_up(trace.run.id, "And 2+2?", "4", model=Script(final("4")))
    assert playground.wait(asked).verdict is True


def test_an_unclear_run_says_why_and_cannot_be_blamed(run):
    trace = run(final("import heapq"), scoring=TESTS)
    assert trace.run.verdict is None
    assert formatting.outcome(trace.run)[0] == "unclear"
    assert formatting.reason(trace.run) == "The sandbox cannot run it: No module named 'heapq'"
    with pytest.raises(UsageError, match="heapq"):
        blame.check(trace, 2)


def test_a_judge_is_labelled_billed_apart_and_not_needed_for_replay(run, replay):
    model = Script(judged(lambda request: "Same place.\n**Verdict:** right"))
    trace = run(model, expected="harbour", scoring=JUDGE)
    own, judge = model.billed
    assert (trace.run.verdict, trace.run.model_calls, trace.run.input_tokens) == (True, 1, own.input_tokens)
    assert trace.run.judge_tokens == judge.input_tokens + judge.output_tokens
    assert ["harbour" in text_of(request) for request in model.requests] == [False, True]
    again = replay(trace).run
    assert (again.verdict, again.judge_tokens, formatting.caveats(again)) == (True, 0, ["Judged by a model"])
    assert formatting.caveats(replace(again, mark=False)) == []


def test_scoring_is_no_part_of_a_runs_time(run, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("playground.runtime.pauses.time", SimpleNamespace(monotonic=lambda: now[0]))

    def script(request):
        judging = "Answer to judge" in text_of(request)
        now[0] += 100 if judging else 2
        return "Verdict: right" if judging else "Final Answer: 4"

    ended = run(script, scoring=JUDGE).run
    assert (ended.verdict, ended.seconds) == (True, 2)


def fault(request):
    raise ModelFault("The server is down.")


@pytest.mark.parametrize(("judge", "cause"), [(fault, "server is down"), (lambda _: "Hmm.", "no verdict")])
def test_a_judge_that_fails_leaves_the_run_finished_and_unscored(run, judge, cause):
    ended = run(judged(judge), scoring=JUDGE).run
    assert (ended.status, ended.answer, ended.verdict) == ("finished", "the port", None)
    assert cause in ended.score_note


def test_stop_ends_a_judge_and_keeps_the_answer(playground):
    model = Script(judged(lambda _: asyncio.sleep(600)))
    run_id = playground.start(RunSpec(task="Where?", scoring=JUDGE), model=model)
    until(lambda: len(model.requests) == 2)
    playground.stop(run_id)
    ended = playground.wait(run_id, 60)
    assert (ended.status, ended.answer, ended.verdict) == ("finished", "the port", None)


def test_endless_code_holds_up_no_other_run(run, playground, monkeypatch):
    monkeypatch.setattr("playground.scoring.scorers.TIMEOUT_SECONDS", 3)
    slow = playground.start(RunSpec(task="Go.", scoring=TESTS), model=Script(final("while True: pass")))
    until(lambda: playground.store.runs.get(slow).output_tokens)
    assert run(final("4"), expected="4").run.verdict
    assert playground.store.runs.get(slow).live
    assert playground.wait(slow).verdict is False


def test_a_right_answer_keeps_a_scorer_that_compares_and_replaces_another(run, playground):
    store = playground.store
    near = run(final("10.4"), expected="3", scoring={"scorer": "number", "tolerance": 0.5}).run
    by_model = run(judged(lambda _: "Verdict: wrong"), scoring=JUDGE).run
    with pytest.raises(UsageError, match="one number"):
        findings.give_answer(store, near.id, "Brill")
    findings.give_answer(store, near.id, "10")
    findings.give_answer(store, by_model.id, "port")
    near, by_model = store.runs.get(near.id), store.runs.get(by_model.id)
    assert (near.verdict, by_model.verdict, formatting.caveats(by_model)) == (True, True, [])


def test_the_answer_key_is_refused_with_a_slow_scorer(run):
    with pytest.raises(UsageError, match="does not work with the scorer tests"):
        run(final("x"), strategy="reflexion", options={"answer_key": True}, scoring=TESTS)


def test_search_takes_the_tasks_own_documents(run, replay):
    script = in_turn("Thought: Look.\nAction: search\nAction Input: Arden's mayor", "Final Answer: Bo Lund")
    passages = [("Arden", "Its mayor is Bo Lund."), ("Tea", "A drink.")]
    trace = run(script, passages=passages, expected="Lund", scoring={"scorer": "f1"})
    found = steps_of(trace, "tool")[0].output.content
    assert "[Arden] Its mayor is Bo Lund." in found and "Marrow" not in found and "Tea" not in found
    assert formatting.caveats(trace.run) == formatting.caveats(replay(trace).run) == ["F1 0.67"]


def test_the_command_takes_a_scorer_and_another_model_as_judge(cli, tmp_path):
    (tmp_path / "judge").mkdir()
    judge = script_file(tmp_path / "judge", ("", "Verdict: right"))
    model = script_file(tmp_path, ("", "Final Answer: x = 3"))
    for scorer, expected in ((f"judge:{judge}", "three"), ("tests", "assert x == 3")):
        flags = ["--model", model, "--scorer", scorer, "--expect", expected, "--json"]
        status, out, _ = cli("run", "Set x.", *flags)
        assert status == 0 and json.loads(out)["correct"] is True
