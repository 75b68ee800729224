"""What must hold for every strategy with every memory."""

import asyncio
import itertools
import random

import pytest

from playground import RunSpec, add_tool
from playground.analysis.budget import prompt_sizes
from playground.jobs import lifecycle
from playground.runtime.step_paths import place
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS
from playground.ui.views.run import run_view
from tests.strategies.support import OPTIONS, reader
from tests.support import (
    Script,
    steps_of,
    text_of,
    until,
)

PAGING_TOOLS = (60, 250)
"""About the tokens that its tools take, as text and as schemas."""
EXPECTED = "zanzibar"
COMMON = list(STRATEGIES)[:3]
PAIRS = [
    (strategy, memory)
    for strategy, method in STRATEGIES.items()
    for memory in (MEMORIES if method.uses_memory else ["full"])
]


def over(pairs, in_main_tier):
    """Parametrizes a test by strategy and memory. The pairs outside the main tier are marked as slow."""
    cases = [pytest.param(*pair, marks=() if in_main_tier(*pair) else pytest.mark.slow) for pair in pairs]
    return pytest.mark.parametrize(("strategy", "memory"), cases)


every = over(PAIRS, lambda strategy, memory: strategy == "react" or memory == "full")
each = over(
    [
        *itertools.product(COMMON, MEMORIES),
        *zip(list(STRATEGIES)[3:], itertools.cycle(reversed(MEMORIES)), strict=False),
    ],
    lambda strategy, memory: strategy in COMMON and memory == "summary",
)
"""For the longer tests: past the common strategies, each strategy meets one memory."""


@pytest.fixture
def settings(strategy, memory):
    delays = random.Random(f"{strategy} {memory}")

    @add_tool
    async def read(page: int) -> str:
        """Reads a page."""
        await asyncio.sleep(delays.uniform(0, 0.004))
        return f"{'word ' * 70}end of page {page}"

    return {
        "strategy": strategy,
        "memory": memory,
        "budget": 420 + (PAGING_TOOLS[strategy == "function-calling"] if memory == "paging" else 0),
        "tools": ["read"],
        "expected": EXPECTED,
        "limits": {"model_calls": 200},
        "options": OPTIONS.get(strategy, {}),
    }


def delayed(seed):
    delays = random.Random(seed)

    async def script(request):
        await asyncio.sleep(delays.uniform(0, 0.006))
        return reader(request)

    return Script(script)


def by_path(trace):
    return trace.run.answer, {step.id: (step.name, step.status, step.output) for step in trace.steps}


def outline(trace):
    return [(s.number, s.id, s.parent_id, s.name, s.status, s.output, s.usage, s.flags) for s in trace.steps]


@every
def test_a_run_replays_exactly_with_no_model_and_no_tool(run, replay, settings):
    model = delayed(1)
    original = run(model, **settings)
    asked = len(model.requests)

    @add_tool
    async def read(page: int) -> str:
        """Reads a page."""
        raise AssertionError("a replay ran a tool")

    again = replay(original)
    assert original.run.status == again.run.status == "finished"
    assert len(model.requests) == asked
    assert outline(again) == outline(original)
    assert again.entries == original.entries
    assert (again.run.answer, again.run.input_tokens) == (original.run.answer, original.run.input_tokens)
    assert (again.run.new_tokens, again.run.parent_id) == (0, original.run.id)
    assert outline(replay(again)) == outline(original)


@each
def test_paths_do_not_depend_on_how_branches_interleave(run, settings):
    first, second = (run(delayed(seed), **settings) for seed in (1, 2))
    assert {s.id: s.request_hash for s in first.steps} == {s.id: s.request_hash for s in second.steps}


@each
def test_usage_adds_up_to_what_the_model_billed(run, settings):
    model = delayed(3)
    trace = run(model, **settings)
    billed = (
        sum(usage.input_tokens for usage in model.billed),
        sum(usage.output_tokens for usage in model.billed),
    )
    stored = [step.usage for step in trace.steps if step.usage]
    assert (trace.run.input_tokens, trace.run.output_tokens) == billed
    assert (sum(u.input_tokens for u in stored), sum(u.output_tokens for u in stored)) == billed
    assert sum(call.tokens for call in prompt_sizes(trace)) == billed[0]
    assert trace.run.model_calls == len(model.billed)


@every
def test_every_request_is_sound(run, settings, memory):
    model = delayed(4)
    trace = run(model, **settings)
    for request in model.requests:
        waiting = []
        for message in request.messages:
            if message.call_id:
                waiting.remove(message.call_id)
            else:
                assert not waiting, "a tool call was sent without its result"
                waiting = [call.id for call in message.calls]
            assert EXPECTED not in message.text
        assert not waiting
    largest = max(usage.input_tokens for usage in model.billed)
    assert memory == "full" or largest <= settings["budget"]
    if STRATEGIES[settings["strategy"]].uses_tools:
        assert any(call.dropped for call in prompt_sizes(trace)) == (memory != "full")
        assert (largest <= settings["budget"]) == (memory != "full")


@each
def test_a_stop_at_any_step_leaves_nothing_pending_and_still_replays_and_resumes(
    playground, run, replay, settings, monkeypatch
):
    monkeypatch.setattr(lifecycle, "POLL_SECONDS", 0.005)
    whole, plain = run(reader, **settings), TOOLS["read"]
    last = len(steps_of(whole, "model")) + len(steps_of(whole, "tool"))
    # A plan's subtasks are alike, so of a long run every third step meets each place in one of them.
    for stop_at in range(last, 0, -1 if last < 20 else -3):
        begun, pending, loops = itertools.count(1), set(), []

        async def begin(stop_at=stop_at, begun=begun, pending=pending, loops=loops):
            loops.append(asyncio.get_running_loop())
            if next(begun) >= stop_at:
                pending.add(asyncio.current_task())
                await asyncio.Event().wait()

        @add_tool
        async def read(page: int) -> str:
            """Reads a page."""
            await begin()
            return f"{'word ' * 70}end of page {page}"

        async def script(request, begin=begin):
            await begin()
            return reader(request)

        run_id = playground.start(RunSpec(task="The task.", **settings), model=Script(script))
        until(lambda pending=pending: pending)
        playground.stop(run_id)
        stopped = playground.store.trace(playground.wait(run_id, 60).id)

        assert stopped.run.status == "stopped"
        assert "running" not in {step.status for step in stopped.steps}
        until(lambda loops=loops: not asyncio.all_tasks(loops[0]))
        assert sum(s.status == "done" and s.kind in ("model", "tool") for s in stopped.steps) == stop_at - 1
        again = replay(stopped)
        assert (again.run.status, again.run.diverged) == ("stopped", False)
        assert outline(again) == outline(stopped)
        assert again.run.answer == stopped.run.answer

        model = Script(reader)
        TOOLS["read"] = plain
        resumed = playground.store.trace(playground.wait(playground.resume(run_id, model=model), 60).id)
        assert by_path(resumed) == by_path(whole)
        assert len(model.requests) == whole.run.model_calls - sum(bool(s.usage) for s in stopped.steps)


@each
def test_a_fork_at_any_step_reuses_what_came_before_it(playground, run, replay, settings):
    whole = run(delayed(5), **settings)
    for step in whole.steps[:: len(whole.steps) // 4 or 1]:
        model = delayed(step.number)
        fork = playground.store.trace(
            playground.wait(playground.fork(whole.run.id, step.number, model=model), 60).id
        )
        calls = [other for other in fork.steps if other.kind in ("model", "tool")]
        assert by_path(fork) == by_path(whole)
        assert sorted(other.number for other in fork.steps) == list(range(1, len(whole.steps) + 1))
        assert all(other.reused for other in calls if place(other.id, step.id) == "before")
        assert not any(other.reused for other in calls if place(other.id, step.id) in ("at", "after"))
        assert len(model.requests) == sum(other.kind == "model" and not other.reused for other in calls)
    assert outline(replay(fork)) == outline(fork)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("reply", ["", "Final Answer: 7", "word " * 40 + "\nand\nso on"])
def test_poor_replies_end_a_run_cleanly(run, replay, strategy, reply):
    trace = run(lambda _: reply, strategy=strategy)
    assert trace.run.traceback is None
    assert trace.run.answer or trace.run.error
    assert not replay(trace).run.diverged
    assert run_view(trace, 500)["sheets"]["drawn"]["figure"]["data"]


@pytest.mark.parametrize(("strategy", "memory"), [(strategy, "full") for strategy in STRATEGIES])
def test_a_follow_up_knows_the_earlier_question(playground, run, replay, settings):
    first = run(reader, "Where is the harbour?", **settings)
    model = Script(reader)
    second = playground.store.trace(
        playground.wait(playground.follow_up(first.run.id, "And why?", model=model)).id
    )
    assert second.run.status == "finished"
    assert all("Where is the harbour?" in text_of(request) for request in model.requests)
    assert "And why?" in text_of(model.requests[0])
    assert outline(replay(second))[: len(first.steps)] == outline(first)
