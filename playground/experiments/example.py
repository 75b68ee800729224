"""The real experiment that ships with the program."""

import gzip
from dataclasses import dataclass, replace
from pathlib import Path

from playground import datasets
from playground.experiments import grid, runner
from playground.samples import RECORDINGS
from playground.service.playground import Playground
from storage import Store
from storage.experiments import Cell, Design, Experiment
from storage.files import write_file
from storage.migrations import UpgradedTrace
from storage.records import decode, encode

NAME, FILE = "experiment", "experiment.json.gz"
TITLE = "Does a calculator help? Arithmetic with and without tools"
GRID = grid.Grid(strategy=("react", "chain-of-thought"), options={"direct": (False, True)})


@dataclass(frozen=True)
class Recording:
    experiment: Experiment
    design: Design
    trials: tuple[tuple[Cell, UpgradedTrace], ...]


def shipped() -> Recording:
    recording: Recording = decode(gzip.decompress((RECORDINGS / FILE).read_bytes()), Recording)
    return recording


def install(store: Store) -> None:
    """Adds the example to a database, only once, so that it stays deleted if the user deletes it."""
    with store.db.transaction():
        if store.state.get("recorded experiment"):
            return
        recording = shipped()
        store.experiments.add(recording.experiment, recording.design)
        for cell, trace in recording.trials:
            store.add_trace(trace)
            store.experiments.add_trial(recording.experiment.id, cell, trace.run.id)
        store.state.put("recorded experiment", recording.experiment.id)


def record(playground: Playground, folder: Path) -> Experiment:
    """Runs the example again, and writes it to the folder if it finished."""
    store = playground.store
    design = grid.design_of(store, GRID, datasets.find(store, "arithmetic"))
    job = runner.start(playground, design, TITLE)
    job.wait()
    if (experiment := store.experiments.get(job.id)).status == "finished":
        trials = tuple(
            (trial.cell, store.trace(trial.run_id)) for trial in store.experiments.trials(job.id, 0)
        )
        text = encode(Recording(replace(experiment, recording=True), design, trials))
        folder.mkdir(parents=True, exist_ok=True)
        write_file(folder / FILE, gzip.compress(text.encode(), mtime=0))
    return experiment
