"""The examples, the recorded runs and the recorded experiment that ship with the program."""

import gzip
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from playground import datasets
from playground.config import ASSETS
from playground.diagnosis.findings import findings
from playground.errors import UsageError
from playground.experiments import grid, runner
from playground.runtime.spec import RunSpec
from playground.service.edits import Edit
from playground.service.playground import Playground
from storage import Store
from storage.experiments import Cell, Design, Experiment
from storage.files import write_file
from storage.migrations import UpgradedTrace
from storage.records import Run, Trace, decode, encode

RECORDINGS = ASSETS / "recordings"
EXPERIMENT_NAME, EXPERIMENT_FILE = "experiment", "experiment.json.gz"
EXPERIMENT_TITLE = "Does a calculator help? Arithmetic with and without tools"
EXPERIMENT_GRID = grid.Grid(strategy=("react", "chain-of-thought"), options={"direct": (False, True)})


class Example(BaseModel):
    title: str
    lesson: str
    spec: RunSpec
    recording: str | None = None
    """The name of its file, if a recording of it ships."""
    mends: str | None = None
    """The title of another example. This one's recording is the fork that puts its lost fact back."""
    outcome: str | None = None
    """How it must end for its lesson to hold: right, wrong, finished, stopped or failed."""

    @property
    def hint(self) -> str:
        """The lesson for the form to show. A recording opens beside the form, and has it in its header."""
        return "" if self.recording else self.lesson


def examples() -> list[Example]:
    return TypeAdapter(list[Example]).validate_json((ASSETS / "examples.json").read_bytes())


def recordings() -> list[Trace]:
    files = [RECORDINGS / f"{example.recording}.json" for example in examples() if example.recording]
    return [decode(file.read_bytes(), UpgradedTrace) for file in files if file.exists()]


def install_recordings(store: Store) -> None:
    """Store each recording once for a database, so that one that someone deletes stays deleted.

    An example opens its newest recording. One from an earlier version stays among the saved runs.
    """
    with store.db.transaction():
        installed: dict[str, str] = store.state.get("recordings") or {}
        for trace in recordings():
            if installed.get(trace.run.name) != trace.run.id:
                store.add_trace(trace)
                installed[trace.run.name] = trace.run.id
        store.state.put("recordings", installed)


def record_runs(
    playground: Playground, folder: Path, only: Collection[str] = ()
) -> Iterator[tuple[Example, Run]]:
    """Run each example that has a recording on the built-in model, and write the run as it came out."""
    folder.mkdir(parents=True, exist_ok=True)
    if unknown := set(only) - {example.recording for example in examples()}:
        raise UsageError(f"There is no recording named {min(unknown)!r}.")
    install_recordings(playground.store)
    made: dict[str, str] = playground.store.state.get("recordings")
    for example in examples():
        if example.recording and (not only or example.recording in only):
            started = (
                _mend(playground, made[example.mends]) if example.mends else playground.start(example.spec)
            )
            run = playground.wait(started)
            made[example.title] = run.id
            if run.new_tokens:  # A model that never answered must not replace a good recording.
                labels: dict[str, Any] = {
                    "origin": "recording",
                    "name": example.title,
                    "note": example.lesson,
                }
                trace = replace(playground.store.trace(run.id), run=replace(run, **labels))
                write_file(folder / f"{example.recording}.json", f"{encode(trace, indent=1)}\n".encode())
            yield example, run


def _mend(playground: Playground, run_id: str) -> str:
    found = findings(playground.store, playground.store.runs.get(run_id))
    if not (lost := next((finding for finding in found if finding.put_back), None)):
        raise UsageError(f"Run {run_id} has no finding to mend.")
    return playground.fork(run_id, lost.step, Edit(put_back=lost.put_back))


@dataclass(frozen=True)
class RecordedExperiment:
    experiment: Experiment
    design: Design
    trials: tuple[tuple[Cell, UpgradedTrace], ...]


def recorded_experiment() -> RecordedExperiment:
    recording: RecordedExperiment = decode(
        gzip.decompress((RECORDINGS / EXPERIMENT_FILE).read_bytes()), RecordedExperiment
    )
    return recording


def install_experiment(store: Store) -> None:
    """Adds the experiment to a database, only once, so that it stays deleted if the user deletes it."""
    with store.db.transaction():
        if store.state.get("recorded experiment"):
            return
        recording = recorded_experiment()
        store.experiments.add(recording.experiment, recording.design)
        for cell, trace in recording.trials:
            store.add_trace(trace)
            store.experiments.add_trial(recording.experiment.id, cell, trace.run.id)
        store.state.put("recorded experiment", recording.experiment.id)


def record_experiment(playground: Playground, folder: Path) -> Experiment:
    """Runs the experiment again, and writes it to the folder if it finished."""
    store = playground.store
    design = grid.design_of(store, EXPERIMENT_GRID, datasets.find(store, "arithmetic"))
    job = runner.start(playground, design, EXPERIMENT_TITLE)
    job.wait()
    if (experiment := store.experiments.get(job.id)).status == "finished":
        trials = tuple(
            (trial.cell, store.trace(trial.run_id)) for trial in store.experiments.trials(job.id, 0)
        )
        text = encode(RecordedExperiment(replace(experiment, recording=True), design, trials))
        folder.mkdir(parents=True, exist_ok=True)
        write_file(folder / EXPERIMENT_FILE, gzip.compress(text.encode(), mtime=0))
    return experiment
