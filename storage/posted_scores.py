"""Scores, labels and verdicts that a program sent for a run or a thread, which may not have arrived yet."""

from contextlib import suppress
from typing import Literal

from storage.database import Database
from storage.label_index import Labels
from storage.labels import MAX_NOTE_CHARACTERS, LabelError
from storage.records import LabelOrigin, LabelValue, storable
from storage.secrets import Redactor

Kind = Literal["run", "thread"]
VERDICT = ""
"""The name under which a verdict is kept, as 1, 0 or None."""
_SENT_VERDICT = "A program sent this verdict."
_RUN = "id = :id OR (trace_id = :id AND trace_id != '')"


class PostedScores:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._labels = Labels(db)

    def add(self, kind: Kind, target: str, name: str, value: LabelValue | None, note: str = "") -> list[str]:
        """Give a checked value to a run or to each run of a thread, now and as they arrive.

        Returns the ids of the runs that are there now. Raises `LabelError` if one has no room for it.
        """
        ((name, value),) = Redactor().hide({name: value}).items()
        note = storable(Redactor().hide(note))[:MAX_NOTE_CHARACTERS]
        matching = _RUN if kind == "run" else "thread = :id OR (id = :id AND thread = '')"
        with self._db.transaction():
            ids = [id for (id,) in self._db.execute(f"SELECT id FROM runs WHERE {matching}", {"id": target})]
            for id in ids:
                self._give(id, name, value, note)
            row = {"kind": kind, "target": target, "name": name, "value": value, "note": note}
            self._db.insert("posted_scores", row, "REPLACE")
        return ids

    def has_target(self, id: str) -> bool:
        """Whether a stored run has this whole id, or came from a trace that has."""
        return any(self._db.execute(f"SELECT 1 FROM runs WHERE {_RUN} LIMIT 1", {"id": id}))

    def apply(self, run_id: str) -> None:
        """Give a run all that was sent for it and for its thread, in the order of arrival."""
        sql = """SELECT name, value, note FROM posted_scores WHERE (kind = 'run' AND target = :id)
            OR (kind = 'run' AND target = (SELECT trace_id FROM runs WHERE id = :id))
            OR (kind = 'thread' AND target = (SELECT iif(thread = '', id, thread) FROM runs WHERE id = :id))
            ORDER BY key"""
        for name, value, note in self._db.execute(sql, {"id": run_id}).fetchall():
            with suppress(LabelError):  # A run is not refused for having too many labels.
                self._give(run_id, name, value, note)

    def _give(self, run_id: str, name: str, value: LabelValue | None, note: str) -> None:
        if name != VERDICT:
            self._labels.put([run_id], {name: value}, LabelOrigin("program", note=note))
            return
        self._db.execute(
            "UPDATE runs SET verdict = :verdict, score = NULL, score_note = :note, score_source = 'program', "
            "revision = revision + 1 WHERE id = :id "
            "AND (verdict, score_note, score_source) IS NOT (:verdict, :note, 'program')",
            {"id": run_id, "verdict": value, "note": note or _SENT_VERDICT},
        )
