"""Caches what the rules found in a run, until the run or the rules change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from storage import search
from storage.database import Database
from storage.records import Run, decode, encode
from storage.runs import LISTED

Remedy = Literal["put-back", "resample", "edit", "resume"]
"""The next action: fork with messages put back, fork as it is, open the step's editor, or resume."""


@dataclass(frozen=True)
class Evidence:
    step: int
    text: str
    """The text exactly as in that step's reply, arguments or result, so that the page can mark it."""


@dataclass(frozen=True)
class Finding:
    kind: str
    step: int
    message: str
    remedy: Remedy
    evidence: tuple[Evidence, ...] = ()
    recovered: bool = False
    """Whether the agent got past it."""
    put_back: tuple[int, ...] = ()
    """For the remedy `put-back`, the positions of the messages in the step's conversation."""
    tool: str = ""
    argument: str = ""
    """For a failed check, the tool and the argument that it is about."""


_FINDINGS = tuple[Finding, ...]


class Diagnoses:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, run: Run, rules: int) -> tuple[Finding, ...] | None:
        row = self._db.execute(
            "SELECT findings FROM diagnoses WHERE run_id = ? AND revision = ? AND rules = ?",
            [run.id, run.revision, rules],
        ).fetchone()
        return decode(row[0], _FINDINGS) if row else None

    def put(self, run: Run, rules: int, findings: tuple[Finding, ...], titles: Mapping[str, str]) -> None:
        """Keep the findings, and index their messages and the `titles` of their kinds.

        A full disk must not keep a run from being read.
        """
        with self._db.if_writable(), self._db.transaction():
            self._db.execute(
                "INSERT OR REPLACE INTO diagnoses SELECT id, ?, ?, ? FROM runs WHERE id = ?",
                [rules, run.revision, encode(findings, _FINDINGS), run.id],
            )
            # Read back, because the stored findings are the ones whose secrets are hidden.
            stored = self.get(run, rules) or ()
            words = search.index_texts(f"{titles[one.kind]}\n{one.message}" for one in stored)
            self._db.execute(
                "UPDATE runs_fts SET findings = :words "
                "WHERE rowid = (SELECT key FROM runs WHERE id = :id) AND coalesce(findings, '') != :words",
                {"words": words, "id": run.id},
            )

    def stale(self, rules: int, hidden: bool) -> list[str]:
        """The runs that have ended and lack current findings, the newest first."""
        rows = self._db.execute(
            "SELECT id FROM runs LEFT JOIN diagnoses ON run_id = id AND rules = ? "
            "AND diagnoses.revision = runs.revision "
            f"WHERE run_id IS NULL AND owner IS NULL AND (? OR {LISTED}) ORDER BY created DESC",
            [rules, hidden],
        )
        return [row[0] for row in rows]
