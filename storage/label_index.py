"""Writes a run's labels and scores, and keeps the table `label_index` in step with them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from storage.database import Database
from storage.labels import (
    FILE,
    MAX_LABELS,
    MAX_NOTE_CHARACTERS,
    PERSON,
    SOURCE,
    LabelError,
    LabelSet,
    checked,
    indexed,
)
from storage.records import LabelOrigin, LabelValue, decode, encode, storable
from storage.secrets import Redactor


class Labels:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, run_ids: Iterable[str], values: Mapping[str, object], origin: LabelOrigin = PERSON) -> int:
        """Set labels and scores on all of these runs or none, and return how many runs changed.

        None removes one. A run's revision stays, so that its findings are not worked out again. Raises
        `LabelError`.
        """
        wanted = Redactor().hide(dict(checked(*pair) for pair in values.items()))
        origin = replace(origin, note=storable(Redactor().hide(origin.note))[:MAX_NOTE_CHARACTERS])
        with self._db.transaction():
            return sum(self._put(run_id, wanted, origin) for run_id in run_ids)

    def _put(self, run_id: str, values: Mapping[str, LabelValue | None], origin: LabelOrigin) -> bool:
        sql = "SELECT labels, scores, label_origins FROM runs WHERE id = ?"
        if not (row := self._db.execute(sql, [run_id]).fetchone()):
            return False
        old = LabelSet(json.loads(row[0]), json.loads(row[1]), decode(row[2], dict[str, LabelOrigin]))
        if (new := old.merged(values, origin)) == old:
            return False
        if len(new.values) > max(MAX_LABELS, len(old.values)):
            name = next(name for name in reversed(list(values)) if name not in old.values)
            raise LabelError(
                f"Run {run_id} has no room for {name!r}: it holds {MAX_LABELS} labels and scores."
            )
        self._db.execute(
            "UPDATE runs SET labels = ?, scores = ?, label_origins = ? WHERE id = ?",
            [
                encode(new.labels),
                encode(new.scores),
                encode(new.label_origins, dict[str, LabelOrigin]),
                run_id,
            ],
        )
        self.index(run_id)
        return True

    def index(self, run_id: str) -> None:
        """Write what has changed of a run to the index. Its row is read back, since that has no secrets."""
        row = self._db.execute(f"{SOURCE} WHERE id = ?", [run_id]).fetchone()
        old = set(map(tuple, self._db.execute("SELECT * FROM label_index WHERE run = ?", [row[0]])))
        new = set(indexed(row))
        for key, name, _ in old - new:
            self._db.execute("DELETE FROM label_index WHERE run = ? AND name = ?", [key, name])
        self._db.insert_all("label_index", ("run", "name", "value"), list(new - old), "REPLACE")

    def given(self, run_ids: Iterable[str], name: str) -> dict[str, tuple[str, LabelOrigin]]:
        """Return a label's value and origin on each of these runs that has it."""
        rows = self._db.execute(
            "SELECT runs.id, label_index.value, label_origins FROM json_each(?) AS chosen "
            "CROSS JOIN runs ON runs.id = chosen.value "
            "CROSS JOIN label_index ON run = runs.key AND label_index.name = ?",
            [json.dumps(list(run_ids) if self.in_use(name) else []), name],
        )
        return {
            id: (str(value), decode(origins, dict[str, LabelOrigin]).get(name, FILE))
            for id, value, origins in rows
        }

    def lacking(self, run_ids: Iterable[str], name: str) -> list[str]:
        """Return the ended runs among these that lack a label, unless it is a person who removed it."""
        rows = self._db.execute(
            "SELECT runs.id FROM json_each(:ids) AS chosen CROSS JOIN runs ON runs.id = chosen.value "
            "WHERE status NOT IN ('running', 'waiting') "
            "AND NOT EXISTS (SELECT 1 FROM label_index AS has WHERE run = runs.key AND has.name = :name) "
            "AND NOT EXISTS (SELECT 1 FROM json_each(label_origins) AS origin WHERE origin.key = :name)",
            {"ids": json.dumps(list(run_ids)), "name": name},
        )
        return [row[0] for row in rows]

    def in_use(self, name: str) -> bool:
        return any(self._db.execute("SELECT 1 FROM label_index WHERE name = ? LIMIT 1", [name]))

    def counts(self, name: str) -> dict[str, int]:
        """Return how many runs have each value of a label."""
        sql = "SELECT value, count(*) FROM label_index WHERE name = ? GROUP BY 1"
        return {str(value): runs for value, runs in self._db.execute(sql, [name])}

    def values(self, name: str, most: int) -> list[str]:
        """Return the first few values that a label has on any run. Each takes one look into the index."""
        found = [""]
        sql = "SELECT value FROM label_index WHERE name = ? AND value > ? ORDER BY value LIMIT 1"
        while len(found) <= most and (row := self._db.execute(sql, [name, found[-1]]).fetchone()):
            found.append(row[0])
        return found[1:]
