"""Whole runs against a loopback server, through the real runtime, strategies, memory and store."""

import json
from contextlib import closing

import pytest

from playground import formatting
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground
from tests.loopback import DONE, Loopback, chunk, error, says, stream
from tests.models.openai.support import KEY, in_turn, isolated  # noqa: F401


@pytest.fixture
def playground(tmp_path):
    with closing(Playground(tmp_path)) as playground:
        yield playground


def run(playground, server, **settings):
    spec = RunSpec(task="What is 12*7+3?", model="openai:tiny", base_url=server.url, **settings)
    return playground.wait(playground.start(spec, KEY), 20)


def thinking_server(body):
    """Calls the calculator, and refuses a history from which its reasoning or signature is missing."""
    if body["messages"][-1]["role"] != "tool":
        function = {"name": "calculator", "arguments": {"expression": "12*7+3"}}
        calls = [{"id": "", "function": function, "extra_content": {"signature": "s"}}]
        return stream(chunk(reasoning_content="A sum."), chunk("stop", tool_calls=calls), DONE)
    *_, asked, result = body["messages"]
    if asked.get("reasoning_content") != "A sum." or "extra_content" not in asked["tool_calls"][0]:
        return error(400, "Something of mine is gone.")
    return result["content"]


@pytest.mark.parametrize("memory", ["full", "window", "summary"])
def test_what_a_server_wants_back_is_kept_through_memory_storage_and_replay(playground, memory):
    with Loopback(thinking_server) as server:
        live = run(playground, server, strategy="function-calling", memory=memory, budget=2000)
        replayed = playground.wait(playground.replay(live.id), 20)
    assert (live.error, live.answer, replayed.answer, len(server.requests)) == (None, "87", "87", 2)
    assert playground.store.trace(replayed.id).steps[0].output.reasoning == "A sum."


def test_a_server_that_ignores_the_shape_sees_it_in_the_prompt_and_is_asked_again(playground):
    def reply(body):
        if "response_format" not in body:
            return "87"
        return "First I would add." if len(body["messages"]) == 2 else error(400, "Enough.")

    with Loopback(reply) as server:
        run(playground, server, strategy="plan-execute")
    first, again = server.bodies
    fields = first["response_format"]["json_schema"]["schema"]["properties"]
    assert all(name in json.dumps(first["messages"]) for name in fields)
    assert [turn["role"] for turn in again["messages"][2:]] == ["assistant", "user"]


def test_a_fault_keeps_finished_steps_and_the_key_reaches_no_file(playground, tmp_path):
    def reply(body):
        if body["messages"][-1]["role"] == "tool":
            return error(401, f"Incorrect API key provided: {KEY}")
        return says(f"I have {KEY}.", [("calculator", {"expression": "12*7+3"})])

    with Loopback(reply) as server:
        failed = run(playground, server, strategy="function-calling")
    assert failed.status == "failed" and "rejected the key" in failed.error
    assert [step.status for step in playground.store.trace(failed.id).steps] == ["done", "done", "failed"]
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.glob("runs.db*") if path.is_file())


SUM = [("calculator", {"expression": "12*7+3"})]


@pytest.mark.parametrize("strategy", ["react", "function-calling", "chain-of-thought"])
@pytest.mark.parametrize(
    "reason", ["abort", "content_filter", "RECITATION", "MAX_TOKENS", "pause_turn", "new"]
)
def test_a_reply_whose_finish_reason_does_not_mean_complete_is_no_answer(playground, strategy, reason):
    with Loopback(lambda _: says("8", finish=reason, usage=(50, 1))) as server:
        ended = run(playground, server, strategy=strategy)
        replayed = playground.wait(playground.replay(ended.id), 20)
    assert (ended.status, ended.answer, replayed.error) == ("failed", None, ended.error)
    assert ended.uncounted_calls or ended.input_tokens == 50 * len(server.requests)


@pytest.mark.parametrize("reason", ["stop", "eos", "end_turn", "STOP", "COMPLETE"])
def test_each_servers_word_for_complete_gives_an_answer(playground, reason):
    with Loopback(lambda _: says("87", finish=reason)) as server:
        assert run(playground, server).answer == "87"


@pytest.mark.parametrize(
    "first",
    [
        error(500, "error parsing tool call: raw='{\"expression\": rate limit}', err=invalid character 'r'"),
        error(500, "XML syntax error on line 4: element <parameter> closed by </function>"),
        error(500, "Failed to parse tool call arguments as JSON: unexpected end of input"),
        error(400, "Failed to call a function.", code="tool_use_failed"),
        stream(chunk(content="Adding."), {"error": {"message": "error parsing tool call: unexpected EOF"}}),
        says("Adding.", finish="function_call_filter: MALFORMED_FUNCTION_CALL"),
        says("Adding.", finish="tool_calls"),
        says("Adding.", SUM, finish="content_filter"),
        says(calls=[("calculator", "")], finish="length"),
    ],
)
def test_a_call_that_did_not_arrive_whole_is_the_models_to_make_again(playground, first, waits):
    with Loopback(lambda body: first if len(body["messages"]) == 2 else "87") as server:
        ended = run(playground, server, strategy="function-calling")
    assert (ended.answer, ended.model_calls, ended.tool_calls, waits) == ("87", 2, 0, [])
    *_, reply, told = server.bodies[1]["messages"]
    assert "tool_calls" not in reply and told["content"].startswith("Your reply cannot be used")


def test_a_native_call_under_react_is_run_and_its_lead_in_is_not_the_answer(playground):
    def reply(body):
        assert not any("tool_calls" in message for message in body["messages"])
        return (
            says("Let me add.", SUM) if len(body["messages"]) == 2 else body["messages"][-1]["content"][-2:]
        )

    with Loopback(reply) as server:
        assert run(playground, server).answer == "87"


def test_an_attempt_that_broke_off_makes_the_totals_partial_also_in_a_replay(playground):
    usage = {"prompt_tokens": 50, "completion_tokens": 2, "cost": 0.5}
    with Loopback(in_turn(stream(chunk(content="8")), says("87", usage=usage))) as server:
        ended = run(playground, server)
    for one in (ended, playground.wait(playground.replay(ended.id), 20)):
        assert (formatting.token_total(one), formatting.cost_total(one)) == ("52+", "$0.50+")
