"""Trainings with their progress and results, and a person's choices between runs to train on."""

import json
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from itertools import permutations
from pathlib import Path
from typing import Any

from storage.database import Database, StoreError
from storage.owners import Owners
from storage.records import RunStatus, storable

_JSON = ("settings", "losses", "result")


@dataclass(frozen=True)
class Training:
    id: str
    created: float
    kind: str
    settings: dict[str, Any]
    status: RunStatus = "running"
    error: str | None = None
    data: str = ""
    """What it learns from, in words."""
    stage: str = ""
    share: float | None = None
    seconds_left: float | None = None
    losses: dict[str, list[float]] = field(default_factory=dict)
    result: dict[str, Any] | None = None
    experiment_id: str | None = None


_COLUMNS = ", ".join(column.name for column in fields(Training))


class Trainings:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._owners = Owners(db.locks)
        self.root = db.path.parent.resolve() / "trained"

    def folder(self, id: str) -> Path:
        """Return the folder of a training's model, which exists only once the training has finished."""
        return self.root / id

    def add(self, training: Training) -> None:
        """Store a training as this process's until `finish`. Two at once would only slow each other down."""
        with self._db.transaction():
            if busy := [other.id for other in self.all() if other.status == "running"]:
                raise StoreError(f"{busy[0]} is still training. Wait for it, or stop it.")
            self._db.insert("trainings", _row(vars(training)) | {"owner": self._owners.claim(training.id)})

    def update(self, id: str, **changes: Any) -> None:
        row = _row(changes)
        assignments = ", ".join(f"{name} = ?" for name in row)
        self._db.execute(f"UPDATE trainings SET {assignments} WHERE id = ?", [*row.values(), id])

    def finish(self, id: str, status: RunStatus, error: str | None = None) -> None:
        try:
            self.update(id, status=status, error=error, owner=None, stage="", share=None, seconds_left=None)
        finally:
            self._owners.release(id)

    def all(self) -> list[Training]:
        """Return every training, newest first."""
        for id, owner in self._db.execute("SELECT id, owner FROM trainings WHERE owner NOT NULL").fetchall():
            if not self._owners.alive(owner):
                sql = "UPDATE trainings SET status = 'interrupted', owner = NULL WHERE id = ? AND owner = ?"
                with self._db.if_writable():
                    self._db.execute(sql, [id, owner])
        return list(
            map(_training, self._db.execute(f"SELECT {_COLUMNS} FROM trainings ORDER BY created DESC"))
        )

    def get(self, id: str) -> Training:
        if not (found := [training for training in self.all() if training.id == id]):
            raise StoreError(f"There is no training named {id!r}.")
        return found[0]

    def usable(self, kind: str) -> list[str]:
        """Return the ids of the trainings of this kind that left a model, newest first."""
        sql = "SELECT id FROM trainings WHERE kind = ? AND status = 'finished' ORDER BY created DESC"
        return [id for (id,) in self._db.execute(sql, [kind]) if self.folder(id).is_dir()]

    def calls(self, id: str) -> str | None:
        row = self._db.execute("SELECT calls FROM trainings WHERE id = ?", [storable(id)]).fetchone()
        return row[0] if row else None

    def has_calls(self, id: str) -> bool:
        return any(self._db.execute("SELECT 1 FROM trainings WHERE id = ? AND calls NOT NULL", [id]))

    def request_stop(self, id: str) -> None:
        self.update(id, stop_requested=True)

    def stop_requested(self, id: str) -> bool:
        return any(self._db.execute("SELECT 1 FROM trainings WHERE id = ? AND stop_requested", [id]))

    def delete(self, id: str) -> None:
        self._db.execute("DELETE FROM trainings WHERE id = ?", [id])


def _row(values: dict[str, Any]) -> dict[str, Any]:
    return {
        name: json.dumps(value) if name in _JSON else storable(value) if isinstance(value, str) else value
        for name, value in values.items()
    }


def _training(row: sqlite3.Row) -> Training:
    return Training(**dict(row) | {name: json.loads(row[name] or "null") for name in _JSON})


class Preferences:
    def __init__(self, db: Database) -> None:
        self._db = db

    def all(self) -> list[tuple[str, str]]:
        """Return every preference as (better, worse), oldest first."""
        return [
            tuple(row) for row in self._db.execute("SELECT better, worse FROM preferences ORDER BY created")
        ]

    def best_of(self, run_ids: Sequence[str]) -> str | None:
        """Return the run that was preferred to each of the others, if there is one."""
        for run_id in run_ids:
            beaten = self._db.execute("SELECT worse FROM preferences WHERE better = ?", [run_id])
            if {run_id, *(worse for (worse,) in beaten)} >= set(run_ids):
                return run_id
        return None

    def choose(self, run_ids: Sequence[str], best: str | None) -> None:
        """Replaces whatever was chosen among these runs."""
        with self._db.transaction():
            for better, worse in permutations(run_ids, 2):
                self._db.execute("DELETE FROM preferences WHERE better = ? AND worse = ?", [better, worse])
                if better == best:
                    self._db.insert("preferences", {"better": better, "worse": worse, "created": time.time()})
