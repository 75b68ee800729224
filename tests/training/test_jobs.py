"""Whole trainings in their own process: a few real steps of each, on SmolLM2-135M and the real encoder."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from playground.models.local.weights import engine_missing
from playground.training import jobs, texts
from playground.training.job_config import Finetune
from storage import StoreError
from tests.models.local.smallest import chat_model
from tests.support import APP, script_file, until
from tests.training.support import careful, guessing, needs_extra, product, tiny_model

pytestmark = needs_extra


def learn(cli, *arguments):
    status, out, error = cli("learn", *arguments, "--json")
    assert status == 0, error
    return json.loads(out)


def kept(result):
    """What the model's folder says of itself. It holds no pickle."""
    folder = Path(result["folder"])
    assert {file.suffix for file in folder.rglob("*.*")} == {".json", ".safetensors"}
    record = json.loads((folder / "training.json").read_bytes())
    assert record["after"] == result["after"] and record["seed"] == result["seed"]
    assert all(math.isfinite(loss) for curve in record["losses"].values() for loss in curve)
    return record | {"order": json.loads((folder / "data.json").read_bytes())}


def test_toolformer_trains_on_a_person_s_text_and_can_be_tried(cli, tmp_path):
    lines = [text.text for text in texts.texts(1, 0) if texts.patterns()[text.family].kind == "*"]
    (file := tmp_path / "mine.txt").write_text("\n".join(lines))
    small = ["--texts", 6, "--places", 1, "--samples", 4, "--steps", 2, "--batch", 2, "--held-out", 2]
    result = learn(cli, "toolformer", "--text", file, "--threshold", -5, "--seed", 3, *small)
    assert all(
        result[name]["perplexity"] > 1 and 0 <= result[name]["accuracy"] <= 1
        for name in ("before", "after", "control")
    )
    assert result["control"]["perplexity"] < result["before"]["perplexity"]
    record = kept(result)
    assert {name: len(curve) for name, curve in record["losses"].items()} == {"with calls": 2, "control": 2}
    weighed = [(one["text"]["text"], call) for one in record["order"]["annotated"] for call in one["calls"]]
    text, best = max(weighed, key=lambda pair: pair[1]["saved"] or 0)
    assert best["saved"] > 0.5 and text[best["at"] :].startswith(f" {best['result']}")
    assert learn(cli, "try", result["id"], "Two and two make")["text"]
    status, _, error = cli("learn", "toolformer", "--calls-of", result["id"], "--threshold", 9)
    assert status == 2 and "0 of 6 texts kept a call" in error


@pytest.mark.skipif(bool(engine_missing()), reason="xllamacpp is not installed")
def test_a_fine_tuned_model_is_tested_against_its_base_in_the_local_engine(playground, cli):
    short = {"options": {"examples": False}, "limits": {"model_calls": 2}, "reply_tokens": 20}
    ids = [product(playground, careful, number, **short) for number in range(6)]
    result = learn(cli, "finetune", *ids, "--base", chat_model(), "--steps", 3, "--batch", 2, "--held-out", 1)
    assert result["after"]["perplexity"] < result["before"]["perplexity"]
    assert {result[name]["accuracy"] for name in ("before", "after")} <= {0, 1}
    store = playground.store
    runs = [store.runs.get(trial.run_id) for trial in store.experiments.trials(result["experiment"], 0)]
    assert [run.spec["model"] for run in runs] == [f"local:{result['settings']['base']}", result["model"]]
    assert all(
        run.output_tokens and run.task not in json.dumps(kept(result)["order"]["train"]) for run in runs
    )
    assert learn(cli, "delete", result["id"]) == [] and not Path(result["folder"]).exists()


def test_a_reward_model_learns_from_verdicts_and_judges_best_of_n(playground, cli, run, replay):
    for number in range(16):
        for script in (careful, guessing):
            product(playground, script, number)
    result = learn(cli, "reward", "--saved", "--steps", 50)
    assert (result["before"]["accuracy"], result["after"]["accuracy"]) == (0.5, 1)
    assert result["shorter"]["accuracy"] < 1 and kept(result)["losses"]["training"][-1] < 0.3

    manners = iter([guessing, careful, guessing])

    def script(request):
        return careful(request) if len(request.messages) > 2 else next(manners)(request)

    trace = run(script, "What is 55 times 4?", strategy="best-of-n", options={"reward_model": result["id"]})
    assert (trace.run.answer, trace.run.model_calls) == ("220", 4)
    shutil.rmtree(result["folder"])
    again = replay(trace).run
    assert (again.answer, again.diverged) == ("220", False)


def test_samples_are_an_experiment_on_the_training_tasks_and_none_right_is_said_so(playground, cli, tmp_path):
    model = script_file(tmp_path, ("", "Final Answer: -1"))
    status, out, error = cli(
        "learn", "finetune", "--tasks", "arithmetic", "--samples", 2, "--model", model, "--json"
    )
    assert (status, json.loads(out)["status"]) == (1, "failed") and "no successful run" in error
    assert [experiment.size for experiment in playground.store.experiments.all()] == [6 * 2]


@pytest.fixture
def endless(playground, tmp_path):
    """Settings for a training that goes on for long enough to be cut short."""
    for number in range(8):
        product(playground, careful, number)
    return Finetune(base=str(tiny_model(tmp_path / "tiny")), saved=True, epochs=100, batch=1)


def test_stop_leaves_no_model_and_no_process(playground, endless):
    store = playground.store
    id = jobs.start(playground, endless).id
    until(lambda: store.trainings.get(id).losses and store.trainings.get(id).seconds_left, 300)
    with pytest.raises(StoreError, match="still training"):
        jobs.start(playground, endless)
    store.trainings.request_stop(id)
    until(lambda: store.trainings.get(id).status == "stopped")
    assert not list(store.trainings.root.iterdir()) and not store.trainings.usable("finetune")
    assert not [
        child for child in psutil.Process().children() if "playground.training.worker" in child.cmdline()
    ]


def test_a_killed_command_takes_its_worker_along_and_shows_as_interrupted(playground, endless):
    trainings = playground.store.trainings
    command = [*APP, "learn", "finetune", "--saved", "--base", endless.base, "--epochs", "100"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        until(lambda: any(one.losses for one in trainings.all()), 300)
        (worker,) = psutil.Process(process.pid).children()
        process.kill()
    until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    (training,) = trainings.all()
    assert training.status == "interrupted" and not trainings.folder(training.id).exists()
    jobs.delete(playground.store, training.id)
    assert not list(trainings.root.iterdir())
