"""Harbor's trials: the trajectory in ATIF, and the reward in the result beside it."""

import json

import pytest

from playground.errors import UsageError
from playground.traces.importers import atif
from tests.support import steps_of
from tests.traces.files import ATIF, CHAT, take, traces, zipped


@pytest.fixture
def store(playground):
    return playground.store


def outcome(name="add__1", **rewards):
    return {"trial_name": name, "task_name": "add", "verifier_result": {"rewards": rewards}}


def acting(ids, results, **more):
    calls = [{"tool_call_id": id, "function_name": "bash", "arguments": {"run": id}} for id in ids]
    step = {"source": "agent", "message": "", "tool_calls": calls, "observation": {"results": results}}
    return ATIF | {"steps": [ATIF["steps"][0], step | more, ATIF["steps"][2]]}


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        (outcome(reward=1.0), True),
        (outcome(reward=0, style=1), False),
        (outcome(tests=1, lint=1), True),
        (outcome(tests=1, lint=0), None),
        (outcome(reward=0.5), None),
        (outcome(reward=0) | {"reward_valid": False}, None),
    ],
)
def test_the_result_of_a_zipped_trial_gives_the_verdict(store, result, verdict):
    files = {
        "result.json": result,
        "agent/trajectory.json": ATIF,
        "config.json": {"a": 1},
        "trial.log": b"ok",
    }
    (trace,) = traces(store, zipped(files))
    assert (trace.run.verdict, trace.run.name, trace.run.model_calls) == (verdict, "add__1", 2)
    assert "The trial's result gives" in trace.run.score_note


def test_a_job_keeps_its_crashed_trial_and_the_reward_of_each_step(store):
    crash = {"exception_type": "AgentSetupTimeoutError", "exception_message": "Too slow"}
    steps = [{"step_name": "one", "verifier_result": {"rewards": {"reward": 0}}}]
    files = {
        "job/result.json": {"n_total_trials": 2},
        "job/job.log": b"started",
        "job/a/result.json": outcome("a", reward=1) | {"step_results": steps},
        "job/a/steps/one/agent/trajectory.json": ATIF,
        "job/b/result.json": outcome("b") | {"exception_info": crash},
        "chat.json": CHAT,
    }
    assert [(one.run.name, one.run.verdict, one.run.error) for one in traces(store, zipped(files))] == [
        ("a, one", False, None),
        ("", None, None),
        ("b", None, "AgentSetupTimeoutError: Too slow"),
    ]


@pytest.mark.parametrize("path", ["", "t", "t/result.json", "t/agent/trajectory.json"])
def test_any_path_of_a_trial_finds_the_rest_and_judges_a_stored_trajectory(store, tmp_path, path):
    (job := tmp_path / "job").joinpath("t/agent").mkdir(parents=True)
    (job / "t/result.json").write_text(json.dumps(outcome(reward=1)))
    (job / "t/agent/trajectory.json").write_text(json.dumps(ATIF))
    (alone,) = take(store, ATIF).stored
    assert take(store, atif.zip_trials(job / path)).stored == (alone,)
    assert store.runs.get(alone).verdict is True
    assert take(store, atif.zip_trials(job / path)).stored == ()


def test_a_result_alone_is_refused_with_what_to_do(store):
    with pytest.raises(UsageError, match="without its trajectory"):
        take(store, outcome(reward=1))


@pytest.mark.parametrize(
    ("on_result", "on_step"),
    [({"tool_result_is_error": True}, {}), ({"is_error": True}, {}), ({}, {"tool_result_is_error": True})],
)
def test_a_result_that_is_marked_as_an_error_fails_its_step(store, on_result, on_step):
    results = [{"source_call_id": "a", "content": "No such file", "extra": on_result}]
    (trace,) = traces(store, acting("a", results, extra=on_step))
    assert [(step.status, step.error) for step in steps_of(trace, "tool")] == [("failed", "No such file")]


@pytest.mark.parametrize(
    ("results", "outputs"),
    [
        ([{"content": "all"}], ["all", "all", "all"]),
        ([{"content": "rest"}, {"source_call_id": "a", "content": "A"}], ["A", "rest", "rest"]),
        ([{"source_call_id": "c", "content": "C"}, {"content": "A"}, {"content": "B"}], ["A", "B", "C"]),
    ],
)
def test_results_that_name_no_call_answer_those_that_are_left(store, results, outputs):
    (trace,) = traces(store, acting("abc", results))
    assert [step.output.content for step in steps_of(trace, "tool")] == outputs
    assert sum(entry.message.role == "tool" for entry in trace.entries) == len(results)


@pytest.mark.parametrize(
    ("reward", "verdict"), [("1", True), (" 0.0", False), ("True", True), ("0.5", None), ("soon", None)]
)
def test_a_reward_may_be_text(store, reward, verdict):
    files = (ATIF | {"extra": {"reward": reward}}, {"messages": CHAT, "reward": reward})
    assert [traces(store, file)[0].run.verdict for file in files] == [verdict, verdict]
