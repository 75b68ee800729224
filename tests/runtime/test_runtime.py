import asyncio
from dataclasses import replace

import pytest

from playground import Context, RunSpec, add_strategy, add_tool
from playground.errors import ModelFault, UsageError
from playground.service.registry import TOOLS
from tests.support import Script, calls, flags_of, in_turn, results, steps_of, until


def counting(request):
    return f"Action: calculator[{len(request.messages)}+1]"


def test_the_limit_on_model_calls_stops_the_run_and_keeps_its_steps(run, replay):
    trace = run(counting, limits={"model_calls": 3})
    assert (trace.run.status, trace.run.model_calls) == ("stopped", 3)
    assert "3 model calls" in trace.run.error
    assert [step.status for step in trace.steps] == ["done"] * 6
    assert (replay(trace).run.status, replay(trace).run.error) == ("stopped", trace.run.error)


def test_the_token_limit_stops_before_a_prompt_that_would_pass_it(run):
    trace = run(counting, limits={"tokens": 1000})
    assert trace.run.status == "stopped" and "1,000 tokens" in trace.run.error
    assert 0 < trace.run.input_tokens <= 1000


def test_the_cost_limit_stops_the_run(run):
    class Priced(Script):
        async def reply(self, request, watch):
            reply = await super().reply(request, watch)
            return replace(reply, usage=replace(reply.usage, cost=0.04))

    trace = run(Priced(counting), limits={"cost": 0.1})
    assert (trace.run.status, trace.run.model_calls, trace.run.cost) == ("stopped", 3, pytest.approx(0.12))


def test_a_scripted_model_is_free_so_a_cost_limit_never_stops_it(run):
    trace = run(counting, limits={"cost": 0.1, "model_calls": 3})
    assert (trace.run.model_calls, flags_of(trace)) == (3, [])


def test_the_time_limit_ends_a_call_that_hangs(run):
    trace = run(lambda _: asyncio.Event().wait(), limits={"seconds": 0.2})
    assert trace.run.status == "stopped" and "time limit" in trace.run.error
    assert (trace.steps[0].status, trace.steps[0].usage) == ("stopped", None)


async def sample(ctx, _):
    return (await ctx.ask(ctx.conversation("Be brief.", "Go."))).text


def test_branches_cannot_pass_a_limit_together_and_a_strategy_cannot_swallow_it(run, replay):
    @add_strategy
    async def greedy(ctx: Context, task: str) -> str:
        try:
            return "".join(await ctx.map(sample, range(8)))
        except Exception:
            return "swallowed"

    trace = run(lambda _: asyncio.sleep(0.01, "x"), strategy="greedy", limits={"model_calls": 5})
    assert trace.run.status == "stopped"
    assert [step.status for step in trace.steps] == ["done"] * 5
    assert not replay(trace).run.diverged


def test_identical_samples_have_their_own_paths_and_seeds(run):
    @add_strategy
    async def thrice(ctx: Context, task: str) -> str:
        return " ".join(await ctx.map(sample, range(3)))

    first, same, other = (
        run(lambda r: str(r.sampling.seed), strategy="thrice", seed=seed) for seed in (1, 1, 2)
    )
    assert [step.id for step in first.steps] == ["0/[0]/0", "0/[1]/0", "0/[2]/0"]
    assert len(set(first.run.answer.split())) == 3
    assert first.run.answer == same.run.answer != other.run.answer


def test_a_span_can_change_the_model_and_the_tools(run, replay):
    other = Script(lambda request: "from the other")
    other.name = "script:other"

    @add_strategy
    async def handing_over(ctx: Context, task: str) -> str:
        async def work(ctx):
            return f"{await sample(ctx, None)} with {', '.join(ctx.tools)}"

        return await ctx.span("Expert", work, model=other, tools=[TOOLS["sql"]])

    trace = run(lambda _: "from the first", strategy="handing-over")
    assert trace.run.answer == replay(trace).run.answer == "from the other with sql"
    assert (len(other.requests), trace.steps[1].parent_id) == (1, trace.steps[0].id)


def test_a_tools_own_model_calls_nest_under_it_are_billed_and_survive_replay(run, replay):
    @add_tool
    async def consult(ctx: Context, question: str) -> str:
        """Asks the model."""
        return await sample(ctx, None)

    def script(request):
        return (
            "advice"
            if request.messages[1].content == "Go."
            else in_turn("Action: consult[x]", "Done.")(request)
        )

    trace = run(script, tools=["consult"])
    _, tool, inner, _ = trace.steps
    assert (inner.parent_id, tool.output.content, trace.run.model_calls) == (tool.id, "advice", 3)
    again = replay(trace)
    assert (again.run.status, again.run.input_tokens, again.entries) == (
        "finished",
        trace.run.input_tokens,
        trace.entries,
    )


@pytest.mark.parametrize("moves", [["1+1"], ["1+1", "2+2"]])
def test_an_agent_that_repeats_itself_is_told_once_then_stopped(run, replay, moves):
    trace = run(lambda request: f"Action: calculator[{moves[len(results(request)) % len(moves)]}]")
    outputs = [step.output.content for step in steps_of(trace, "tool")][:: len(moves)]
    assert trace.run.status == "stopped" and "loop" in trace.run.error
    assert outputs[0] == "2" and "already made this exact call" in outputs[1] and len(outputs) == 3
    assert replay(trace).run.error == trace.run.error


def test_the_same_call_with_a_new_result_is_no_loop(run):
    ticks = iter(range(9))
    add_tool(lambda: next(ticks))
    trace = run(
        in_turn(*[calls(("<lambda>", {}))] * 5, "Done."), strategy="function-calling", tools=["<lambda>"]
    )
    assert (trace.run.status, flags_of(trace)) == ("finished", [])


def test_twins_in_one_reply_are_no_loop(run):
    twins = calls(*[("calculator", {"expression": "1+1"})] * 3)
    assert run(in_turn(twins, "Done."), strategy="function-calling").run.status == "finished"


def test_a_provider_fault_fails_the_run_with_its_cause_and_loses_no_step(run, replay):
    def script(request):
        if results(request):
            raise ModelFault("The server is gone.")
        return "Action: calculator[1+1]"

    trace = run(script)
    assert (trace.run.status, trace.run.error, trace.run.traceback) == ("failed", "The server is gone.", None)
    assert [step.status for step in trace.steps] == ["done", "done", "failed"]
    assert (replay(trace).run.error, replay(trace).run.diverged) == ("The server is gone.", False)


def test_a_bug_fails_the_run_and_keeps_the_traceback(run):
    @add_strategy
    async def buggy(ctx: Context, task: str) -> str:
        return {}["oops"]

    trace = run(lambda _: "", strategy="buggy")
    assert (
        trace.run.status == "failed" and "KeyError" in trace.run.error and "in buggy" in trace.run.traceback
    )


@pytest.mark.parametrize(
    ("prompts", "suffix", "where"),
    [
        (["a", "changed"], "", "at step 2"),
        (["a", "b", "c"], "", "never made"),
        (["a"], "", "never reached step 2"),
        (["a", "b"], "!", "same answer"),
    ],
)
def test_a_replay_of_changed_code_says_where_it_diverges(run, replay, prompts, suffix, where):
    def define(prompts, suffix):
        @add_strategy
        async def fixed(ctx: Context, task: str) -> str:
            return [(await ctx.ask(ctx.conversation("", prompt))).text for prompt in prompts][-1] + suffix

    define(["a", "b"], "")
    trace = run(lambda _: "x", strategy="fixed")
    define(prompts, suffix)
    again = replay(trace).run
    assert (again.status, again.diverged) == ("failed", True) and where in again.error


def test_a_reply_is_stored_as_it_streams_and_what_came_is_kept_on_stop(playground):
    class Streaming(Script):
        async def reply(self, request, watch):
            watch.delta("Half a ")
            watch.delta("reply")
            await asyncio.Event().wait()

    run_id = playground.start(RunSpec(task="Go."), model=Streaming(None))
    until(lambda: [step.partial for step in playground.store.steps.all(run_id)] == ["Half a reply"])
    with pytest.raises(UsageError, match="still running"):
        playground.replay(run_id)
    playground.stop(run_id)
    assert playground.wait(run_id).status == "stopped"
    assert playground.store.steps.get(run_id, 1).partial == "Half a reply"
