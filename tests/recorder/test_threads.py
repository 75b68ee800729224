"""Anthropic's threads, in which a request sends only what is new. Its client's tool runner uses them."""

import json

import pytest

from tests.loopback import Loopback
from tests.recorder.support import answer, flags, outline


@pytest.fixture(autouse=True)
def threaded(monkeypatch):
    monkeypatch.setenv("API", "anthropic")
    monkeypatch.setenv("CHAINED", "1")


def is_whole(body):
    opening = (body["thread"], body["system"], len(body["tools"]), body["messages"][0]["content"])
    return opening == ({"type": "create"}, "You run a shop.", 2, "Refund order 12")


def test_a_thread_passes_unchanged_and_each_step_has_its_whole_prompt(programs, provider):
    trace = programs.run()
    assert [sorted(body) for body in provider.bodies[1:]] == [["messages", "model", "thread"]] * 2
    calls = [step.detail for step in trace.steps if step.kind == "model"]
    assert [call.sent for call in calls] == [((0, 1),), ((0, 3),), ((0, 5),)]
    assert len({call.toolset for call in calls}) == 1
    assert (outline(programs.replay(trace)), len(provider.requests)) == (outline(trace), 3)


def test_a_fork_starts_a_new_thread_because_a_reply_is_continued_only_once(programs, provider):
    fork = programs.fork(programs.run(), 4, output="The bank is closed")
    (body,) = provider.bodies[3:]
    assert is_whole(body) and len(body["messages"]) == 5
    assert fork.run.answer == "Result: The bank is closed"


def test_another_model_gets_the_history_and_the_tools_of_a_thread(programs):
    def reply(body):
        return answer(body, "Done") if len(body["messages"]) > 2 else answer(body, call="get_order")

    with Loopback(reply) as other:
        assert programs.run(model="vllm:other", base_url=other.url).run.answer == "Done"
    last = other.bodies[-1]
    assert [message["role"] for message in last["messages"]] == ["system", "user", "assistant", "tool"]
    assert len(last["tools"]) == 2


def test_a_memory_rewrites_a_thread(programs, provider, monkeypatch):
    monkeypatch.setenv("ORDER", "A lamp. " + "word " * 600)
    trace = programs.run(memory="window", budget=400)
    assert not flags(trace, "not-rewritten") and len(provider.bodies) > 1
    assert all(is_whole(body) and json.dumps(body).count("word") < 600 for body in provider.bodies)


def test_a_thread_from_outside_the_run_is_never_taken_for_whole(programs, provider):
    program = programs.write("""
        id = "msg_elsewhere"
        for text in ("One", "Two"):
            thread = {"type": "continue", "previous_message_id": id}
            body = {"thread": thread, "messages": [{"role": "user", "content": text}]}
            id = post("/v1/messages", body)["id"]
    """)
    trace = programs.run(program)
    assert [number for number, _ in flags(trace, "not-rewritten")] == [1, 2]
    programs.fork(trace, 2)
    assert provider.bodies[2] == provider.bodies[1]
