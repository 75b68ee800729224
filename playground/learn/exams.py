"""A fine-tuned model against its base, as an experiment on the held-out tasks."""

import json
from dataclasses import dataclass, replace
from typing import Any

from playground.analysis.wording import plural
from playground.learn import record
from playground.learn.lab import Lab
from playground.learn.pools import Tasks
from playground.learn.results import Result, compared
from playground.runtime.errors import UsageError
from storage import Store
from storage.records import decode, encode
from storage.tasks import TaskSet
from storage.trainings import Training

FILE = "held_out.json"
NO_TASKS = (
    "None of the held-out tasks can be run and scored here, so the accuracy is not measured. "
    "That takes runs made in the playground, with expected answers."
)


@dataclass(frozen=True)
class Exam:
    tasks: Tasks
    spec: dict[str, Any]

    def first_spec(self, otherwise: str) -> dict[str, Any]:
        """The fields of a run of the first task, or with none, of another."""
        task = self.tasks[0][1].settings if self.tasks else {"task": otherwise}
        return self.spec | task | {"tools": [*self.spec.get("tools", ()), *task.get("tools", ())]}


def exam_of(store: Store, id: str) -> Exam:
    if id not in store.trainings.usable("finetune"):
        raise UsageError(f"{id} is not a fine-tuned model, or its folder is gone.")
    exam: Exam = decode((store.trainings.folder(id) / FILE).read_bytes(), Exam)
    return exam


def model_name(store: Store, id: str) -> str:
    return f"local:{store.trainings.folder(id)}"


def trained_models(store: Store) -> dict[str, str]:
    """Labels, by the models' names."""
    return {model_name(store, id): f"Fine-tuned · {id}" for id in store.trainings.usable("finetune")}


def under_way(store: Store, training: Training) -> bool:
    return (
        bool(training.experiment_id)
        and store.experiments.get(training.experiment_id or "").status == "running"
    )


def start(store: Store, lab: Lab, id: str) -> str:
    training, exam = store.trainings.get(id), exam_of(store, id)
    if not exam.tasks:
        raise UsageError(NO_TASKS)
    if under_way(store, training):
        raise UsageError(f"{id} is being tested already.")
    models = [(f"local:{training.settings['base']}", None), (model_name(store, id), None)]
    tasks = TaskSet(f"held out from {id}", tuple(task for _, task in exam.tasks))
    experiment = lab.start(tasks, {"base": exam.spec, "model": models}, f"{id} against its base")
    store.trainings.update(id, experiment_id=experiment)
    return experiment


def settled(store: Store, training: Training) -> Training:
    """With the accuracies from its experiment, once that has finished. They outlast the experiment."""
    id, folder = training.experiment_id, store.trainings.folder(training.id)
    if not id or not training.result or training.result["gains"] or not folder.is_dir():
        return training
    if store.experiments.get(id).status != "finished":
        return training
    families = [family for family, _ in exam_of(store, training.id).tasks]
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
    record.write(training := store.trainings.get(training.id), folder)
    return training
