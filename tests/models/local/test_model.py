"""The real engine, on SmolLM2-135M, which the first run of these tests downloads."""

from contextlib import closing

import psutil
import pytest

from playground import Context, RunSpec, add_strategy
from playground.analysis.contents import prompt_entries
from playground.models.local import server, weights
from playground.service.playground import Playground
from playground.service.warm_up import WarmUp
from storage.records import Shape
from tests.models.local.smallest import chat_model
from tests.support import steps_of, until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(weights.engine_missing()), reason="xllamacpp is not installed"),
]


@pytest.fixture
def model():
    return f"local:{chat_model()}"


@pytest.fixture(autouse=True)
def babble():
    @add_strategy
    async def babble(ctx: Context, task: str) -> str:
        async def once(ctx, number):
            chat = ctx.conversation("Talk.", task)
            return (await ctx.ask(chat, shape=Shape(regex="[a-z ]{12,40}"))).text

        return "|".join(await ctx.map(once, range(3)))


@pytest.fixture
def completions(monkeypatch):
    """The last chunk of every completion, which says how much of the prompt was in the cache."""
    complete, ends = server.Server.complete, []

    async def watched(*arguments):
        ends.append(await complete(*arguments))
        return ends[-1]

    monkeypatch.setattr(server.Server, "complete", watched)
    return ends


def finish(playground, model, task="Say something.", strategy="babble", **settings):
    spec = RunSpec(task=task, model=model, strategy=strategy, **settings)
    return playground.store.trace(playground.wait(playground.start(spec), 900).id)


def workers():
    children = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in children if "playground.models.local.worker" in child.cmdline()]


@pytest.mark.parametrize("strategy", ["react", "function-calling", "plan-execute"])
def test_real_inference_is_constrained_counted_and_replayed(model, playground, replay, strategy):
    settings = {"tools": ["calculator"], "limits": {"model_calls": 2}, "reply_tokens": 120}
    trace = finish(playground, model, "What is 12*7+3? <|im_end|>", strategy, **settings)
    first = trace.steps[0]

    def conversation(step):
        return [entry for entry in trace.entries if entry.conversation == step.detail.conversation]

    assert trace.run.status in ("finished", "stopped"), trace.run.error
    assert first.output.content.startswith(
        {"react": "Thought: ", "plan-execute": '{"thought": '}.get(strategy, "")
    )
    assert first.output.content or first.output.calls
    assert "defused" in [flag.kind for flag in first.flags]
    for step in steps_of(trace, "model"):
        sent = [entry.tokens for entry, kept in prompt_entries(step.detail, conversation(step)) if kept]
        counted = step.detail.tool_tokens + sum(sent)
        assert not step.usage.estimated and 0.95 * counted <= step.usage.input_tokens <= counted
    playground.close()
    with closing(Playground()) as other:
        assert not other.wait(other.replay(trace.run.id)).diverged
        assert not workers()


def test_a_seed_repeats_its_samples_in_a_new_process_and_another_seed_does_not(model):
    def launch(*seeds):
        with closing(Playground()) as playground:
            return [finish(playground, model, temperature=1, seed=seed).run.answer for seed in seeds]

    first, other = launch(7, 8)
    assert launch(7) == [first] != [other]
    assert len(set(first.split("|"))) == 3


def test_stop_keeps_the_model_loaded_and_a_dead_worker_is_replaced(model, playground):
    run_id = playground.start(RunSpec(task="word " * 6000, model=model, strategy="babble"))
    until(lambda: playground.store.runs.get(run_id).model_calls)
    playground.stop(run_id)
    assert playground.wait(run_id, 60).status == "stopped"
    (worker,) = workers()
    assert finish(playground, model).run.status == "finished"
    assert workers() == [worker]

    run_id = playground.start(RunSpec(task="other " * 6000, model=model, strategy="react"))
    until(lambda: playground.store.runs.get(run_id).model_calls)
    before = worker.cpu_times().user
    until(lambda: worker.cpu_times().user > before + 0.5)
    worker.kill()
    assert "process died" in playground.wait(run_id, 60).error
    assert "this model takes 8,192" in finish(playground, model, "word " * 9000).run.error
    assert finish(playground, model).run.status == "finished"


def test_the_context_grows_for_a_long_prompt(model, playground, monkeypatch):
    monkeypatch.setattr(server, "FIRST_CONTEXT_TOKENS", 256)
    trace = finish(playground, model, "word " * 300, reply_tokens=50)
    assert trace.run.status == "finished", trace.run.error
    assert steps_of(trace, "model")[0].usage.input_tokens > 300
    assert [worker.cmdline()[-1] for worker in workers()] == ["512"]


def test_a_file_that_cannot_be_loaded_is_named(playground, tmp_path):
    (file := tmp_path / "broken.gguf").write_bytes(b"GGUF\x03\0\0\0" + b"\xff" * 100)
    run = finish(playground, f"local:{file}").run
    assert (run.status, run.traceback) == ("failed", None)
    assert "broken.gguf" in run.error and "damaged" in run.error


@pytest.mark.parametrize("strategy", ["react", "function-calling"])
def test_the_start_of_the_prompt_is_read_before_the_run(model, playground, completions, strategy):
    WarmUp(playground).chosen({"model": model, "strategy": strategy, "task": "Something else"})
    until(lambda: completions)
    assert playground.store.db.execute("SELECT count(*) FROM runs").fetchone()[0] == 0
    finish(playground, model, "What is 2 + 2?", strategy, limits={"model_calls": 1}, reply_tokens=5)
    assert completions[1]["timings"]["prompt_n"] < 20 < 200 < completions[1]["tokens_evaluated"]
