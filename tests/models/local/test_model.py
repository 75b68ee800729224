"""The real engine: on SmolLM2-135M, which the first run of these tests downloads, and on a tiny model."""

from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from playground import Context, RunSpec, add_strategy
from playground.analysis.contents import prompt_entries
from playground.config import models_folder
from playground.models.local import weights
from playground.service.playground import Playground
from storage.records import Shape
from tests.loopback import dead_url
from tests.models.local.hub import hub, tiny_model
from tests.models.local.smallest import chat_model
from tests.support import steps_of, until

TINY = "local:test/tiny"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(weights.engine_missing()), reason="mistralrs is not installed"),
]


@pytest.fixture(autouse=True)
def babble():
    @add_strategy
    async def babble(ctx: Context, task: str) -> str:
        async def once(ctx, number):
            chat = ctx.conversation("Talk.", f"{number}. {task}")
            return (await ctx.ask(chat, shape=Shape(regex="[a-z ]{12,40}"))).text

        return "|".join(await ctx.map(once, range(3)))


def finish(playground, model, task="Say something.", strategy="babble", **settings):
    spec = RunSpec(task=task, model=model, strategy=strategy, **settings)
    return playground.store.trace(playground.wait(playground.start(spec), 900).id)


@pytest.fixture(scope="module")
def smallest(tmp_path_factory):
    with closing(Playground(tmp_path_factory.mktemp("home"))) as playground:
        run = finish(
            playground,
            f"local:{chat_model()}",
            strategy="react",
            tools=[],
            limits={"model_calls": 1},
            reply_tokens=1,
        ).run
    assert run.output_tokens, run.error
    return weights.Weights(chat_model()).folder


@pytest.fixture
def tiny(smallest, tmp_path, monkeypatch):
    """An empty cache, and a hub on loopback."""
    files = tiny_model(smallest)
    with hub(files) as server:
        server.files = files
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.delenv("HF_TOKEN", raising=False)
        monkeypatch.setenv("PLAYGROUND_CACHE", str(tmp_path / "cache"))
        yield server


def workers():
    children = (child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in children if "playground.models.local.worker" in child.cmdline()]


@pytest.mark.parametrize("strategy", ["react", "function-calling", "plan-execute"])
def test_real_inference_is_constrained_counted_and_replayed(smallest, playground, replay, strategy):
    settings = {"tools": ["calculator"], "limits": {"model_calls": 2}, "reply_tokens": 120}
    trace = finish(playground, f"local:{chat_model()}", "What is 12*7+3? <|im_end|>", strategy, **settings)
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


def test_an_interrupted_download_and_conversion_recover_and_then_it_works_offline(
    tiny, playground, monkeypatch
):
    def stop_at(activity):
        run_id = playground.start(RunSpec(task="Go.", model=TINY, strategy="babble"))
        found = until(lambda: activity(run := playground.store.runs.get(run_id)) and run)
        playground.stop(run_id)
        assert playground.wait(run_id).status == "stopped"
        assert not workers()
        return found

    tiny.stall = True
    assert "of 16 MB" in stop_at(lambda run: (run.progress or 0) > 0.5).activity
    tiny.stall = False
    run_child = weights.EngineProcess.run

    async def never_done_converting(command, *arguments):
        await run_child(command, *arguments)
        await run_child("serve", arguments[1])
        await weights.asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr(
            weights.EngineProcess,
            "run",
            lambda *c: (never_done_converting if c[0] == "convert" else run_child)(*c),
        )
        stop_at(lambda _: list(models_folder().glob("*.partial/converted*/*.uqff")))
    assert not weights.Weights("test/tiny").ready

    fetched = list(tiny.fetched)
    assert finish(playground, TINY).run.status == "finished"
    assert tiny.fetched == fetched and "onnx/model.onnx" not in fetched
    assert [path.name for path in models_folder().iterdir() if path.is_dir()] == ["test--tiny"]
    with dead_url() as url, closing(Playground()) as other:
        monkeypatch.setenv("HF_ENDPOINT", url)
        assert finish(other, TINY).run.status == "finished"


@pytest.fixture
def folder(tiny, tmp_path):
    """The tiny model as a folder of the user's own."""
    (tmp_path / "mine").mkdir()
    for name in [name for name in tiny.files if "/" not in name]:
        (tmp_path / "mine" / name).write_bytes(tiny.files[name])
    return f"local:{tmp_path / 'mine'}"


def test_branches_queue_and_a_worker_that_has_grown_is_replaced(folder, playground, tmp_path):
    assert finish(playground, folder).run.status == "finished"
    assert playground.engine.loads == 1
    playground.engine.growth_bytes = 1
    assert finish(playground, folder).run.status == "finished"
    assert (playground.engine.loads, len(workers())) == (4, 1)
    assert (tmp_path / "mine" / "model.safetensors").exists()


def test_samples_differ_from_one_launch_to_the_next(folder):
    def launch():
        with closing(Playground()) as playground:
            return finish(playground, folder, temperature=1).run.answer

    assert len({launch(), launch(), launch()} - {None}) == 3


def test_stop_kills_a_busy_worker_and_a_dead_one_is_replaced(smallest, playground):
    model = f"local:{chat_model()}"
    run_id = playground.start(RunSpec(task="word " * 6000, model=model, strategy="babble"))
    until(lambda: playground.store.runs.get(run_id).model_calls)
    playground.stop(run_id)
    assert playground.wait(run_id, 60).status == "stopped"
    assert not workers()

    run_id = playground.start(RunSpec(task="word " * 6000, model=model, strategy="react"))
    until(lambda: playground.store.runs.get(run_id).model_calls)
    workers()[0].kill()
    assert "process died" in playground.wait(run_id, 60).error
    assert "this model takes 8,192" in finish(playground, model, "word " * 9000).run.error


def test_where_it_cannot_run_it_says_why_and_offers_what_will(tiny, playground, monkeypatch):
    def error(model=TINY):
        run = finish(playground, model).run
        assert (run.status, run.traceback) == ("failed", None)
        return run.error

    assert "no model test/other" in error("local:test/other")
    with dead_url() as url, monkeypatch.context() as patch:
        patch.setenv("HF_ENDPOINT", url)
        assert "needs the network" in error()
    with monkeypatch.context() as patch:
        patch.setattr(weights.shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
        assert "of free disk" in error()
    with monkeypatch.context() as patch:
        patch.setattr(weights.psutil, "virtual_memory", lambda: SimpleNamespace(available=2 * 10**9))
        patch.setattr(weights, "memory_needed", lambda count: count + 10**9 if count > 10**8 else 4 * 10**9)
        assert "4.0 GB of free memory" in error() and "SmolLM2 360M" in error()
    with monkeypatch.context() as patch:
        patch.setattr(weights.importlib.util, "find_spec", lambda _: None)
        assert "not installed" in error() and "Ollama" in error()
    assert "model.safetensors" not in tiny.fetched
