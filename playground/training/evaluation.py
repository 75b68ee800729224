"""Tests a fine-tuned model against its base on the held-out tasks, and writes the training's record."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from playground.errors import UsageError
from playground.experiments import grid, runner
from playground.formatting import plural
from playground.service.playground import Playground
from playground.training.data import Tasks
from playground.training.results import Result, compared
from storage import Store
from storage.experiments import TaskSet
from storage.files import write_file
from storage.records import decode, encode
from storage.trainings import Training

RECORD_FILE = "training.json"
FILE = "held_out.json"
NO_TASKS = (
    "None of the held-out tasks can be run and scored here, so the accuracy is not measured. "
    "That takes runs made in the playground, with expected answers."
)


def document(training: Training) -> dict[str, Any]:
    result = training.result or {}
    return {
        "id": training.id,
        "kind": training.kind,
        "data": training.data,
        "seed": training.settings["seed"],
        "settings": training.settings,
        **result.get("standings", {}),
        **{name: result.get(name) for name in ("gains", "measured_on", "notes")},
        "experiment": training.experiment_id,
    }


def write_record(training: Training, folder: Path) -> None:
    text = json.dumps(document(training) | {"losses": training.losses}, indent=2)
    write_file(folder / RECORD_FILE, text.encode())


@dataclass(frozen=True)
class Evaluation:
    """The held-out tasks of a fine-tuned model, and the settings to run them with."""

    tasks: Tasks
    spec: dict[str, Any]

    def first_spec(self, otherwise: str) -> dict[str, Any]:
        """Returns the spec of a run of the first task, or of `otherwise` if there is no task."""
        task = self.tasks[0][1].settings if self.tasks else {"task": otherwise}
        return self.spec | task | {"tools": [*self.spec.get("tools", ()), *task.get("tools", ())]}


def evaluation_of(store: Store, id: str) -> Evaluation:
    if id not in store.trainings.usable("finetune"):
        raise UsageError(f"{id} is not a fine-tuned model, or its folder is gone.")
    evaluation: Evaluation = decode((store.trainings.folder(id) / FILE).read_bytes(), Evaluation)
    return evaluation


def model_name(store: Store, id: str) -> str:
    return f"local:{store.trainings.folder(id)}"


def trained_models(store: Store) -> dict[str, str]:
    """Returns the label of each fine-tuned model, by its name."""
    return {model_name(store, id): f"Fine-tuned · {id}" for id in store.trainings.usable("finetune")}


def under_way(store: Store, training: Training) -> bool:
    return (
        bool(training.experiment_id)
        and store.experiments.get(training.experiment_id or "").status == "running"
    )


def start(playground: Playground, id: str) -> runner.ExperimentJob:
    """Starts the experiment that compares a fine-tuned model with its base."""
    store = playground.store
    training, evaluation = store.trainings.get(id), evaluation_of(store, id)
    if not evaluation.tasks:
        raise UsageError(NO_TASKS)
    if under_way(store, training):
        raise UsageError(f"{id} is being tested already.")
    models = [(f"local:{training.settings['base']}", None), (model_name(store, id), None)]
    tasks = TaskSet(f"held out from {id}", tuple(task for _, task in evaluation.tasks))
    design = grid.design_of(store, grid.read_grid({"base": evaluation.spec, "model": models}), tasks)
    job = runner.start(playground, design, f"{id} against its base")
    store.trainings.update(id, experiment_id=job.id)
    return job


def settled(store: Store, training: Training) -> Training:
    """Returns the training with its test's accuracies, and stores them so that they outlast the test."""
    id, folder = training.experiment_id, store.trainings.folder(training.id)
    if not id or not training.result or training.result["gains"] or not folder.is_dir():
        return training
    if store.experiments.get(id).status != "finished":
        return training
    families = [family for family, _ in evaluation_of(store, training.id).tasks]
    marks: dict[str, list[tuple[str, float | None]]] = {"before": [], "after": []}
    for cell, run_id, _ in store.experiments.trials(id, 0):
        run = store.runs.read(run_id)
        marks[list(marks)[cell.setting]].append(
            (families[cell.task], None if run.unclear else bool(run.correct))
        )
    unclear = sum(mark is None for some in marks.values() for _, mark in some)
    standings, gains = compared(marks)
    result: Result = decode(json.dumps(training.result), Result)
    kinds = len(set(families))
    result = replace(
        result,
        standings={
            name: replace(one, perplexity=result.standings[name].perplexity)
            for name, one in standings.items()
        },
        gains=gains,
        measured_on=plural(len(families), "held-out task")
        + f" of {kinds} patterns" * (kinds < len(families))
        + f", leaving out {plural(unclear, 'unclear run')}" * bool(unclear),
    )
    store.trainings.update(training.id, result=json.loads(encode(result)))
    write_record(training := store.trainings.get(training.id), folder)
    return training
