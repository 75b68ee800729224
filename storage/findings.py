"""Caches what the rules found in a run, and its first cause, until the run or the rules change."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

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


class Cause(NamedTuple):
    """What first went wrong in a run. Runs whose causes differ only in their step are one pattern."""

    kind: str
    tool: str = ""
    argument: str = ""
    step: int | None = None


class Failure(NamedTuple):
    run_id: str
    diagnosed: bool
    """Whether its findings are stored and current."""
    cause: Cause | None


@dataclass(frozen=True)
class Diagnosis:
    findings: tuple[Finding, ...]
    cause: Cause | None = None
    compares: bool = False
    """Whether a run of its task that passed is evidence, or would be. The row goes when that changes."""
    passed_id: str | None = None


_FINDINGS = tuple[Finding, ...]
_FAILED = (
    "owner IS NULL AND awaited IS NULL AND origin NOT IN ('explanation', 'resend') AND "
    "coalesce(NOT coalesce(mark, verdict), status = 'failed' OR end_reason = 'limit' OR cause NOT NULL)"
)
"""A run that is wrong or, with no verdict, one that broke off or whose cause a person has marked."""
_CURRENT = "diagnoses ON run_id = runs.id AND rules = ? AND diagnoses.revision = runs.revision"


class Diagnoses:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._unsaved: dict[tuple[str, int], Diagnosis] = {}
        """Those that a full or read-only disk refused, by run and revision."""

    @property
    def can_save(self) -> bool:
        return not (self._db.read_only or self._unsaved)

    def get(self, run: Run, rules: int) -> tuple[Finding, ...] | None:
        row = self._db.execute(
            "SELECT findings FROM diagnoses WHERE run_id = ? AND revision = ? AND rules = ?",
            [run.id, run.revision, rules],
        ).fetchone()
        if row:
            stored: tuple[Finding, ...] = decode(row[0], _FINDINGS)
            return stored
        return kept.findings if (kept := self._unsaved.get((run.id, run.revision))) else None

    def put(self, run: Run, rules: int, diagnosis: Diagnosis, titles: Mapping[str, str]) -> None:
        """Keep a diagnosis, and index its findings' messages and the `titles` of their kinds.

        A full disk must not keep a run from being read.
        """
        with self._db.if_writable():
            with self._db.transaction():
                self._write(run, rules, diagnosis, titles)
            return
        self._unsaved[run.id, run.revision] = diagnosis

    def _write(self, run: Run, rules: int, diagnosis: Diagnosis, titles: Mapping[str, str]) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO diagnoses SELECT id, ?, ?, ?, ?, ?, ?, ?, "
            "(SELECT value FROM label_index WHERE run = key AND name = 'task' AND ?), "
            "(SELECT id FROM runs WHERE id = ?) FROM runs WHERE id = ?",
            [
                *(rules, run.revision, encode(diagnosis.findings, _FINDINGS)),
                *(diagnosis.cause or [None] * len(Cause._fields)),
                *(diagnosis.compares, diagnosis.passed_id, run.id),
            ],
        )
        # Read back, because the stored findings are the ones whose secrets are hidden.
        stored = self.get(run, rules) or ()
        words = search.index_texts(f"{titles[one.kind]}\n{one.message}" for one in stored)
        self._db.execute(
            "UPDATE runs_fts SET findings = :words "
            "WHERE rowid = (SELECT key FROM runs WHERE id = :id) AND coalesce(findings, '') != :words",
            {"words": words, "id": run.id},
        )

    def discard(self, run_id: str) -> None:
        with self._db.if_writable():
            self._db.execute("DELETE FROM diagnoses WHERE run_id = ?", [run_id])

    def failures(self, run_ids: Iterable[str], rules: int) -> list[Failure]:
        """Return the failed ones of these runs, in order, with their causes. No other run is read."""
        rows = self._db.execute(
            "SELECT runs.id, runs.revision, run_id NOT NULL, cause_kind, cause_tool, cause_argument, "
            "cause_step FROM json_each(?) AS chosen CROSS JOIN runs ON runs.id = chosen.value "
            f"LEFT JOIN {_CURRENT} WHERE {_FAILED}",
            [json.dumps(list(run_ids)), rules],
        )
        return [
            Failure(id, True, kept.cause)
            if (kept := self._unsaved.get((id, revision)))
            else Failure(id, bool(diagnosed), Cause(*cause) if cause[0] else None)
            for id, revision, diagnosed, *cause in rows
        ]

    def stale(self, rules: int, hidden: bool) -> list[str]:
        """The runs that have ended and lack current findings, the newest first."""
        rows = self._db.execute(
            f"SELECT id, runs.revision FROM runs LEFT JOIN {_CURRENT} "
            f"WHERE run_id IS NULL AND owner IS NULL AND (? OR {LISTED}) ORDER BY created DESC",
            [rules, hidden],
        )
        return [id for id, revision in rows if (id, revision) not in self._unsaved]
