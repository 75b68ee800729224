"""Whole runs against a stand-in that checks signatures and keeps a prompt cache."""

import json
import time
import uuid

import pytest

from playground.models import prices
from playground.runtime.spec import RunSpec
from playground.service.edits import Edit
from tests.loopback import Loopback
from tests.models.anthropic.support import Claude, blocks_of, text, thought, use
from tests.models.openai.support import KEY, isolated  # noqa: F401


def start(playground, server, model="claude-opus-5-5", strategy="function-calling", **settings):
    settings = {"task": "Count up.", "tools": ("calculator",)} | settings
    spec = RunSpec(model=f"anthropic:{model}", base_url=server.url, strategy=strategy, **settings)
    return playground.wait(playground.start(spec, KEY), 60)


def counting(until, width=1):
    """Thinks and adds one to the last result, until that reaches a number."""

    def reply(body):
        done = max((int(block["content"]) for block in blocks_of(body, "tool_result")), default=0)
        calls = [use("calculator", {"expression": f"{done + 1}+0*{i}"}, f"t{done}_{i}") for i in range(width)]
        return [
            thought(f"At {done}."),
            *([text(str(done))] if done >= until else [text("On. " * 30), *calls]),
        ]

    return reply


def usages(playground, run):
    return [step.usage for step in playground.store.trace(run.id).steps if step.kind == "model"]


def long_task():
    return f"Count up. {uuid.uuid4()} {'Take care. ' * 400}"


def thoughts(body):
    return [block["thinking"] for block in blocks_of(body, "thinking")]


@pytest.mark.parametrize("width", [1, 12], ids=["one call a turn", "more blocks than the server looks back"])
def test_each_call_of_a_growing_run_reads_the_whole_of_the_last_prompt_from_the_cache(playground, width):
    with Loopback(Claude(counting(3, width))) as server:
        run = start(playground, server, task=long_task())
    billed = usages(playground, run)
    assert run.answer == "3" and thoughts(server.bodies[-1]) == ["At 0.", "At 1.", "At 2."]
    assert [usage.cached_tokens for usage in billed] == [0, *(usage.input_tokens for usage in billed[:-1])]


def test_of_parallel_samples_one_writes_the_cache_and_the_others_read_it(playground):
    slow = Claude(lambda _: [text("Final Answer: 3")], before_reply=lambda: time.sleep(0.1))
    with Loopback(slow) as server:
        run = start(playground, server, strategy="self-consistency", task=long_task())
    billed = usages(playground, run)
    whole = billed[0].input_tokens
    assert sorted((u.cached_tokens, u.cache_write_tokens) for u in billed) == [(0, whole)] + [(whole, 0)] * 4


def test_caching_can_be_turned_off_for_a_model(playground):
    prices.file().write_text(json.dumps({"anthropic:claude-haiku-4-5": {"prompt_cache": False}}))
    with Loopback(Claude(counting(0))) as server:
        run = start(playground, server, "claude-haiku-4-5@low")
    (body,) = server.bodies
    assert (run.answer, body["model"], body["thinking"]["type"]) == ("0", "claude-haiku-4-5", "enabled")
    assert "cache_control" not in json.dumps(body)


def test_a_memory_that_trims_is_never_refused_and_still_reads_the_task_from_the_cache(playground):
    with Loopback(Claude(counting(6))) as server:
        run = start(playground, server, task=long_task(), memory="window", budget=1750)
    billed = usages(playground, run)
    assert (run.error, run.answer, len(server.requests)) == (None, "6", 7)
    assert len(blocks_of(server.bodies[-1], "tool_use")) < 6
    assert all(usage.cached_tokens >= billed[0].input_tokens for usage in billed[1:])


@pytest.mark.parametrize(
    ("step", "edit", "kept"),
    [
        (4, Edit(output="2"), ["At 0.", "At 1.", "At 2."]),
        (5, Edit(prompt={1: "Count on."}), ["At 2."]),
        (5, Edit(prompt={4: "Edited."}), ["At 0.", "At 1.", "At 2."]),
        (
            3,
            Edit(output='<tool_call>{"name": "calculator", "arguments": {"expression": "2"}}</tool_call>'),
            ["At 0.", "At 2."],
        ),
        (5, Edit(model="anthropic:claude-sonnet-5-5"), ["At 2."]),
    ],
    ids=["a result", "the task", "an earlier reply's text", "a reply", "the model"],
)
def test_a_fork_sends_back_just_the_thinking_that_is_still_valid(playground, step, edit, kept):
    with Loopback(Claude(counting(3))) as server:
        run = start(playground, server)
        edit = edit.model_copy(update={"base_url": server.url}) if edit.model else edit
        fork = playground.wait(playground.fork(run.id, step, edit), 60)
        replayed = playground.wait(playground.replay(fork.id), 60)
    assert (fork.error, fork.answer, replayed.answer) == (None, "3", "3")
    assert thoughts(server.bodies[-1]) == kept and len(server.requests) == 6
