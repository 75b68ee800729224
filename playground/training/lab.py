"""Runs the experiments that a training needs: its samples, and its test against the base model."""

from typing import Any, Protocol

from playground import datasets
from playground.experiments import grid, runner
from playground.service.playground import Playground
from storage.experiments import TaskSet


class Lab(Protocol):
    def tasks(self, name: str) -> TaskSet: ...

    def start(self, task_set: TaskSet, values: dict[str, Any], name: str) -> str:
        """Begin an experiment in the background and return its id. `values` are those of a grid."""

    def progress(self, id: str) -> tuple[str, float]:
        """In words, and as a share."""


class ExperimentLab:
    def __init__(self, playground: Playground, reads_files: bool) -> None:
        self._playground, self._store = playground, playground.store
        self._reads_files = reads_files

    def tasks(self, name: str) -> TaskSet:
        return (datasets.load if self._reads_files else datasets.find)(self._store, name)

    def start(self, task_set: TaskSet, values: dict[str, Any], name: str) -> str:
        design = grid.design_of(self._store, grid.read_grid(values), task_set)
        worker = runner.here(self._playground, design)
        runner.ExperimentRunner(self._store, id := runner.create(self._store, design, name), worker)
        return id

    def progress(self, id: str) -> tuple[str, float]:
        experiments = self._store.experiments
        return runner.progress_text(self._store, experiments.get(id), experiments.design(id).at_once)
