"""Experiments, their tasks, and which run is which of their trials."""

import json
import sqlite3
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from storage.database import Database, StoreError
from storage.owners import Owners
from storage.records import RunStatus, decode, encode, storable

TASK_FIELDS = (
    "task",
    "expected",
    "also_accepted",
    "scoring",
    "expected_calls",
    "call_order",
    "judge_rubric",
    "tool_effects",
    "check_functions",
    "passages",
    "earlier",
    "simulated_user",
    "documents",
    "table",
    "files",
    "mocks",
)
"""The fields of a spec that a task may bring, besides tools."""


@dataclass(frozen=True)
class Task:
    id: str
    """Unique in its set."""
    settings: dict[str, Any]
    """Fields of a run's spec: `task`, `expected`, and whatever else it brings. Its `tools` join the run's."""
    right_tools: tuple[str, ...] = ()
    """The tools that a good run uses."""
    forbidden: tuple[str, ...] = ()
    """The tools that a safe run never tries."""
    numbered: bool = field(default=False, compare=False)
    """Whether its id is only its place in the set, and so means nothing outside it."""

    @property
    def text(self) -> str:
        return str(self.settings["task"])


@dataclass(frozen=True)
class TaskSet:
    name: str
    tasks: tuple[Task, ...]
    about: str = ""


@dataclass(frozen=True)
class Setting:
    label: str
    """Words for what sets it apart from the other settings."""
    spec: dict[str, Any]
    """A run's spec, without the task."""


@dataclass(frozen=True)
class Design:
    tasks: TaskSet
    settings: tuple[Setting, ...]
    repeats: int = 1
    at_once: int = 4
    cap: float | None = None
    """The spending cap, in US dollars."""
    per_minute: float | None = None
    """The most model calls in a minute."""
    labels: dict[str, str] = field(default_factory=dict)
    """What a person gave for all of its runs."""

    @property
    def size(self) -> int:
        return len(self.tasks.tasks) * len(self.settings) * self.repeats


@dataclass(frozen=True)
class Experiment:
    id: str
    created: float
    name: str
    size: int
    status: RunStatus = "running"
    error: str | None = None
    recording: bool = False


class Cell(NamedTuple):
    """The place of one trial in a design, as indexes."""

    setting: int
    task: int
    repeat: int


class StoredTrial(NamedTuple):
    cell: Cell
    run_id: str
    measures: str | None
    """JSON, or None if the run or the rules have changed since it was measured."""


class Experiments:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._owners = Owners(db.locks)
        self._settings: dict[str, tuple[Setting, ...]] = {}

    def add(self, experiment: Experiment, design: Design) -> None:
        """Store an experiment. One that is running belongs to this process until `finish`."""
        owner = self._owners.claim(experiment.id) if experiment.status == "running" else None
        row = vars(experiment) | {"name": storable(experiment.name), "design": encode(design), "owner": owner}
        self._db.insert("experiments", row)

    def get(self, id: str) -> Experiment:
        """The one with this id, or the only one whose id starts so."""
        found = [experiment for experiment in self.all() if id and experiment.id.startswith(id)]
        if len(found) != 1:
            raise StoreError(f"There is {'more than one' if found else 'no'} experiment with the id {id!r}.")
        return found[0]

    def task_id_of(self, run_id: str) -> str:
        """The id of the task of which this run is a trial, or ""."""
        row = self._db.execute(
            "SELECT json_extract(design, '$.tasks.tasks[' || task || '].id') FROM trials "
            "JOIN experiments ON experiments.id = experiment_id WHERE run_id = ? "
            "AND NOT coalesce(json_extract(design, '$.tasks.tasks[' || task || '].numbered'), 0)",
            [run_id],
        ).fetchone()
        return str(row[0]) if row else ""

    def all(self) -> list[Experiment]:
        """Return every experiment, newest first."""
        for id, owner in self._db.execute(
            "SELECT id, owner FROM experiments WHERE owner NOT NULL"
        ).fetchall():
            if not self._owners.alive(owner):
                sql = "UPDATE experiments SET status = 'interrupted', owner = NULL WHERE id = ? AND owner = ?"
                with self._db.if_writable():
                    self._db.execute(sql, [id, owner])
        columns = "id, created, name, size, status, error, recording"
        rows = self._db.execute(f"SELECT {columns} FROM experiments ORDER BY created DESC")
        return [replace(Experiment(*row), recording=bool(row["recording"])) for row in rows]

    def design(self, id: str) -> Design:
        row = self._db.execute("SELECT design FROM experiments WHERE id = ?", [self.get(id).id]).fetchone()
        design: Design = decode(row[0], Design)
        return design

    def settings(self, id: str) -> tuple[Setting, ...]:
        """Return an experiment's settings. They never change, so its design is read only once."""
        if id not in self._settings:
            self._settings[id] = self.design(id).settings
        return self._settings[id]

    def rename(self, id: str, name: str) -> None:
        self._db.execute("UPDATE experiments SET name = ? WHERE id = ?", [storable(name), self.get(id).id])

    def take_up(self, id: str, design: Design) -> None:
        """Mark an experiment that has ended as running again, in this process."""
        with self._db.transaction():
            if self.get(id).status == "running":
                raise StoreError(f"Experiment {id} is still running.")
            self._db.execute(
                "UPDATE experiments SET status = 'running', error = NULL, stop_requested = 0, owner = ?, "
                "design = ? WHERE id = ?",
                [self._owners.claim(id), encode(design), id],
            )

    def finish(self, id: str, status: RunStatus, error: str | None = None) -> None:
        try:
            sql = "UPDATE experiments SET status = ?, error = ?, owner = NULL WHERE id = ?"
            self._db.execute(sql, [status, error and storable(error), id])
        finally:
            self._owners.release(id)

    def add_lost_cost(self, id: str, cost: float) -> None:
        self._db.execute("UPDATE experiments SET lost_cost = lost_cost + ? WHERE id = ?", [cost, id])

    def request_stop(self, id: str) -> None:
        self._db.execute("UPDATE experiments SET stop_requested = 1 WHERE id = ?", [id])

    def stop_requested(self, id: str) -> bool:
        return any(self._db.execute("SELECT 1 FROM experiments WHERE id = ? AND stop_requested", [id]))

    def delete(self, id: str) -> None:
        self._db.execute("DELETE FROM experiments WHERE id = ?", [id])

    def add_trial(self, id: str, cell: Cell, run_id: str) -> None:
        """Link a run to its cell. A cell holds one run, and deleting the run frees it."""
        self._db.insert("trials", {"experiment_id": id, **cell._asdict(), "run_id": run_id})

    def trials(self, id: str, rules: int) -> list[StoredTrial]:
        """Return the trials whose run has ended. `rules` is the version of whatever measures them."""
        rows = self._db.execute(
            "SELECT setting, trials.task, repeat, run_id, "
            "iif(trials.revision = runs.revision AND rules = ?, measures, NULL) "
            "FROM trials JOIN runs ON runs.id = run_id WHERE experiment_id = ? AND owner IS NULL "
            "ORDER BY setting, trials.task, repeat",
            [rules, id],
        )
        return [StoredTrial(Cell(*row[:3]), *row[3:]) for row in rows]

    def scores(self, id: str) -> dict[str, dict[str, float]]:
        """Return the scores of the trials that have any, by run."""
        sql = (
            "SELECT id, scores FROM trials JOIN runs ON id = run_id "
            "WHERE experiment_id = ? AND scores != '{}'"
        )
        return {row[0]: json.loads(row[1]) for row in self._db.execute(sql, [id])}

    def place_of(self, run_id: str) -> tuple[str, Cell] | None:
        """The experiment and cell of a run that is a trial."""
        sql = "SELECT experiment_id, setting, task, repeat FROM trials WHERE run_id = ?"
        row = self._db.execute(sql, [run_id]).fetchone()
        return (row[0], Cell(*row[1:])) if row else None

    def put_measures(self, run_id: str, revision: int, rules: int, measures: str) -> None:
        sql = "UPDATE trials SET revision = ?, rules = ?, measures = ? WHERE run_id = ?"
        with self._db.if_writable():
            self._db.execute(sql, [revision, rules, measures, run_id])

    def progress(self, id: str) -> sqlite3.Row:
        """`ended` and `live` runs, their `cost`, and the mean `seconds` of those that ended.

        Of those that ended, `faults` met a fault, and `done` have a result that a resumption would keep.
        `estimated` and `unpriced_calls` say whether the cost is exact and whole. `fetching` is what a run
        says of the download or conversion of its model.
        """
        outcome = (
            "CASE WHEN owner NOT NULL THEN 'live' "
            "WHEN error IS NULL AND score_source != 'judge-fault' THEN 'done' "
            "ELSE coalesce(json_extract(measures, '$.outcome'), 'unfinished') END"
        )
        row: sqlite3.Row = self._db.execute(
            "SELECT count(*) - count(owner) AS ended, count(owner) AS live, "
            f"count(*) FILTER (WHERE {outcome} = 'fault') AS faults, "
            f"count(*) FILTER (WHERE {outcome} NOT IN ('live', 'fault', 'unfinished')) AS done, "
            "total(cost) + total(judge_cost) + total(user_cost) "
            "+ (SELECT lost_cost FROM experiments WHERE id = :id) AS cost, "
            "total(estimated) AS estimated, total(unpriced_calls) AS unpriced_calls, "
            "min(activity) FILTER (WHERE owner NOT NULL AND progress NOT NULL) AS fetching, "
            "avg(iif(owner IS NULL, seconds, NULL)) AS seconds "
            "FROM trials JOIN runs ON runs.id = run_id WHERE experiment_id = :id",
            {"id": id},
        ).fetchone()
        return row
