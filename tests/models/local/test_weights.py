"""Naming, downloading and converting a local model, against a hub on loopback."""

import asyncio
import os
from types import SimpleNamespace

import psutil
import pytest
from gguf import GGUFReader

from playground.config import models_folder
from playground.errors import ModelFault, UsageError
from playground.experiments import grid, runner
from playground.models.local import fetch as fetch_module
from playground.models.local import gguf_files, weights
from playground.models.local.fetch import Fetch
from playground.models.local.weights import BUILT_IN, READY_MADE, Weights
from storage.experiments import Task, TaskSet
from tests.models.local import tiny
from tests.models.local.hub import only_hub
from tests.support import script_file, until

DEFAULT = next(iter(BUILT_IN))
REPOSITORY, FILE = READY_MADE[DEFAULT]
GGUF = b"GGUF" + bytes(5000)
QUANTISED = ["m-BF16.gguf", "m-IQ4_XS.gguf", "m-Q4_K_M.gguf", "m-Q4_K_M_L.gguf", "mmproj-Q4_K_M.gguf"]
SPLIT = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with only_hub(tiny.model_files(shards=2), monkeypatch, tmp_path) as server:
        server.repositories |= {
            DEFAULT: tiny.model_files(model_type="smollm3", shards=2),
            REPOSITORY: {FILE: GGUF},
            "test/gguf": dict.fromkeys(QUANTISED + SPLIT, GGUF) | {"config.json": b"{}"},
        }
        yield server


def fetch(source, report=lambda *_: None):
    """Fetches in this process, and returns the model's file."""
    Fetch(model := Weights(str(source)), report).run()
    assert model.ready and not model.work_folder.exists()
    return model.file


def architecture(file):
    return GGUFReader(file).fields["general.architecture"].contents()


def test_the_built_in_model_comes_ready_made_and_an_old_conversion_does_not_count(hub):
    (old := models_folder() / DEFAULT.replace("/", "--")).mkdir(parents=True)
    (old / "model-0.uqff").touch()
    hub.lists = False
    assert not Weights(DEFAULT).ready
    assert fetch(DEFAULT).read_bytes() == GGUF and hub.fetched == [FILE]
    assert (old / "model-0.uqff").exists()


@pytest.mark.parametrize("refused", [REPOSITORY, FILE])
def test_where_that_is_refused_the_new_size_is_shown_before_the_original_is_fetched(refused, hub):
    def stop_at_the_notice(activity, _):
        if "refused (status 403)" in activity:
            assert "About to download SmolLM3 3B, once: 613 kB" in activity
            raise KeyboardInterrupt

    hub.refused[refused], hub.lists = 403, False
    with pytest.raises(KeyboardInterrupt):
        fetch(DEFAULT, stop_at_the_notice)
    assert not hub.sent and round(Weights(DEFAULT).download_bytes, -3) == 613_000
    assert architecture(fetch(DEFAULT)) == "smollm3"


def test_a_passing_fault_does_not_start_the_larger_download(hub):
    hub.refused[REPOSITORY] = 503
    with pytest.raises(ModelFault, match=r"status 503.*run again"):
        fetch(DEFAULT)
    assert not hub.fetched


@pytest.mark.parametrize(
    ("suffix", "names"),
    [("", ["m-Q4_K_M.gguf"]), (":bf16", ["m-BF16.gguf"]), (":Q8_0", SPLIT), (f"/{SPLIT[1]}", SPLIT)],
)
def test_a_gguf_repository_gives_one_quantisation_with_all_its_parts(suffix, names, hub):
    assert fetch(f"test/gguf{suffix}").name == names[0].rpartition("/")[2]
    assert hub.fetched == names and Weights(f"test/gguf{suffix}").file_bytes == len(GGUF) * len(names)


def test_a_choice_among_files_is_never_a_guess():
    assert gguf_files.choose(["only.GGUF", "mmproj.gguf", "../out-Q4_K_M.gguf"]) == "only.GGUF"
    assert gguf_files.choose(["a_q4_k_m.gguf", "a_q8_0.gguf"]) == "a_q4_k_m.gguf"
    assert gguf_files.choose(["a-UD-Q4_K_M.gguf", "a-Q4_K_M.gguf"]) == "a-Q4_K_M.gguf"
    for names in (["a.gguf", "b.gguf"], ["chat-Q4_K_M.gguf", "base-Q4_K_M.gguf"]):
        with pytest.raises(UsageError, match=names[0]):
            gguf_files.choose(names)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("test/gemma", "architecture is gemma3.*Name a GGUF version"),
        ("test/none", "no model test/none .*HF_TOKEN"),
        ("test/pickle", "no GGUF file and no safetensors"),
        ("test/gguf:F16", "no F16 file.*m-BF16.gguf"),
        ("test/gguf/other.gguf", "no model test/gguf/other.gguf"),
        ("test/escape", "does not list .safetensors files"),
    ],
)
def test_what_cannot_be_used_is_refused_before_its_download(source, cause, hub):
    hub.repositories |= {
        "test/gemma": tiny.model_files(model_type="gemma3"),
        "test/pickle": {"config.json": b"{}", "pytorch_model.bin": b""},
        "test/escape": {"model.safetensors.index.json": b'{"weight_map": {"a": "../a.safetensors"}}'},
    }
    with pytest.raises(ModelFault, match=cause):
        fetch(source)
    assert not hub.sent and "tokenizer.json" not in hub.fetched


def test_another_architecture_is_taken_as_gguf_where_its_repository_has_that(hub):
    hub.repositories["test/both"] = tiny.model_files(model_type="gemma3") | {"both.gguf": GGUF}
    assert fetch("test/both").name == "both.gguf"


def test_a_small_computer_is_told_before_the_download_and_offered_what_fits(hub, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2e9, total=4e9))
    monkeypatch.setattr(fetch_module, "memory_needed", lambda _: 3e9)
    with pytest.raises(ModelFault, match=r"3.0 GB of free memory.*SmolLM2 360M"):
        fetch(DEFAULT)
    monkeypatch.setattr(fetch_module, "memory_needed", lambda _: 0)
    monkeypatch.setattr(weights, "free_disk", lambda: 1000)
    with pytest.raises(ModelFault, match=r"of free disk.*Ollama"):
        fetch("test/tiny")
    assert not hub.sent


def test_an_interrupted_conversion_is_done_again_without_the_network(hub):
    def stop(activity, share):
        if activity.startswith("Converting") and share > 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch("test/tiny", stop)
    assert not Weights("test/tiny").ready
    hub.repositories.clear()
    assert architecture(fetch("test/tiny")) == "llama"


def test_a_folder_is_left_as_it_is_and_converted_anew_when_it_changes(hub, tmp_path):
    folder = tiny.save(files := tiny.model_files(), tmp_path / "mine [1]")
    first = fetch(folder)
    (folder / "notes.json").write_text("{}")
    assert Weights(str(folder)).ready
    os.utime(folder / "tokenizer_config.json", (0, 0))
    assert fetch(folder) != first and not first.exists()
    assert {file.name for file in folder.iterdir()} == {*files, "notes.json"}


def test_a_gguf_file_is_used_where_it_lies(hub, tmp_path):
    names = ["模型-00001-of-00002.gguf", "模型-00002-of-00002.gguf"]
    folder = tiny.save(dict.fromkeys(names, GGUF), tmp_path / "mine")
    for source in (folder, folder / names[1]):
        model = Weights(str(source))
        assert (
            model.ready and model.file == folder / names[0] and folder not in (model.folder, model.original)
        )
    (folder / names[0]).write_text("A web page.")
    (folder / "empty").mkdir()
    for source, cause in {
        folder / names[1]: "is not a GGUF file",
        folder / "empty": "not a model folder",
        folder / "other.gguf": "There is no file",
        "models/other.gguf": "There is no file",
        "a/b/../c.gguf": "There is no file",
        "a/b/c": "not a GGUF file, a folder, or a hub id",
        "a/b--c": "not a GGUF file, a folder, or a hub id",
        "x" * 5000: "too long",
    }.items():
        with pytest.raises(UsageError, match=cause):
            Weights(str(source))
    (folder / names[0]).unlink()
    with pytest.raises(UsageError, match=r"00001-of-00002.gguf is missing"):
        Weights(str(folder))


@pytest.mark.slow
@pytest.mark.skipif(bool(weights.engine_missing()), reason="The engine is not installed")
def test_stop_ends_the_worker_and_two_later_runs_share_the_rest_of_the_download(hub):
    async def stop_and_run_again():
        model, started = Weights(DEFAULT), asyncio.Event()
        task = asyncio.create_task(model.fetch(lambda text, _: "Downloading" in text and started.set()))
        await asyncio.wait_for(started.wait(), 60)
        task.cancel()
        await asyncio.wait([task])
        assert not model.ready
        assert not [one for one in psutil.Process().children() if DEFAULT in one.cmdline()]
        hub.stall = False
        await asyncio.gather(*(Weights(DEFAULT).fetch(lambda *_: None) for _ in range(2)))
        with pytest.raises(ModelFault, match="no model test/none"):
            await Weights("test/none").fetch(lambda *_: None)

    hub.stall = True
    asyncio.run(stop_and_run_again())
    assert Weights(DEFAULT).file.read_bytes() == GGUF and hub.sent == [(0, 2502), (2502, 2502)]


@pytest.mark.skipif(bool(weights.engine_missing()), reason="The engine is not installed")
@pytest.mark.parametrize("judges", [False, True])
def test_an_experiment_shows_the_download_of_its_model_or_its_judge(
    judges, playground, tmp_path, monkeypatch
):
    async def announce(self, report):
        report(f"About to download {self.source}.", 0.0)
        await asyncio.Event().wait()

    monkeypatch.setattr(Weights, "fetch", announce)
    spec, task = {"model": "local:test/tiny"}, {"task": "What is 1+1?", "expected": "2"}
    if judges:
        task["scoring"] = {"scorer": "judge", "model": spec["model"]}
        spec["model"] = script_file(tmp_path, ("1+1", "Final Answer: 2"))
    tasks = TaskSet("sums", (Task("1", task),))
    job = runner.start(playground, grid.design_of(playground.store, grid.Grid(base=spec), tasks), "sums")
    try:
        assert until(lambda: "About" in (text := job.progress()) and text) == (
            "About to download test/tiny. · 0 of 1 runs"
        )
    finally:
        job.request_stop()
        job.wait(60)
