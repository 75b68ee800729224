"""The runs table."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from storage import labels, maintenance, search, selection
from storage.database import Database, StoreError
from storage.label_index import Labels
from storage.originals import HAS_PENDING_SPANS
from storage.owners import Owners
from storage.posted_scores import PostedScores
from storage.records import (
    Decision,
    Fork,
    LabelOrigin,
    ModelInfo,
    Origin,
    Question,
    Run,
    RunTool,
    TurnStart,
    decode,
    encode,
    storable,
)
from storage.records.checks import CheckResult
from storage.steps import Steps

_COLUMNS = [field.name for field in fields(Run)]
_BOOLEANS = ("diverged", "had_key", "verdict", "mark", "starred", "estimated")
_RECORDS: dict[str, Any] = {
    "models": dict[str, ModelInfo],
    "tools": tuple[RunTool, ...],
    "question": Question,
    "forks": tuple[Fork, ...],
    "doubts": tuple[str, ...],
    "remarks": dict[int, str],
    "checks": tuple[CheckResult, ...],
    "labels": dict[str, str],
    "scores": dict[str, float],
    "label_origins": dict[str, LabelOrigin],
    "turns": tuple[TurnStart, ...],
}
SETTING_FIELDS = (
    *("strategy", "memory", "budget", "model", "base_url", "tools", "options", "memory_options", "limits"),
    *("temperature", "reply_tokens", "recall_first", "episodes", "tweaks", "mocks", "prompt_edits"),
)
"""The fields of a spec that are settings. The others belong to the task or, like the seed, to one repeat."""
_CLEARED_AT_END = {"owner": None, "activity": None, "progress": None, "question": None, "decision": None}
_CORRECT = "coalesce(mark, verdict)"
_HAS_REASON = (
    "coalesce(score_note, '') != '' "
    "AND (origin != 'import' OR score_source != '' OR json_extract(spec, '$.expected') NOT NULL)"
)
"""With no verdict, such a run is unclear, as in `Run.unclear`."""
LISTED = "origin NOT IN ('trial', 'explanation')"
"""The runs that lists show. The others only serve their parent, and are deleted with it."""
_IS_TRIAL = "EXISTS (SELECT 1 FROM trials WHERE run_id = runs.id)"
_IN_FAMILY = "origin IN ('fork', 'resume', 'follow-up', 'recording', 'resend')"
_THREAD = "iif(thread = '', id, thread)"
"""As `Run.thread_id`."""
_MATCHES = "SELECT rowid AS found FROM runs_fts WHERE runs_fts MATCH ?"
_RECENT_SINCE = "(SELECT min(created) FROM (SELECT created FROM runs ORDER BY created DESC LIMIT 1000))"
_FIRST_RECENT_KEY = f"(SELECT min(+key) FROM runs WHERE created >= {_RECENT_SINCE})"
_WITH_FINDINGS = "SELECT run_id FROM diagnoses, json_each(findings)"

OUTCOMES = {
    "right": f"{_CORRECT} = 1",
    "wrong": f"{_CORRECT} = 0",
    "unclear": f"{_CORRECT} IS NULL AND {_HAS_REASON}",
    "unjudged": f"{_CORRECT} IS NULL AND status = 'finished' AND NOT ({_HAS_REASON})",
    "unfinished": "status IN ('failed', 'stopped', 'interrupted')",
    "running": "status IN ('running', 'waiting')",
}
_DECIDING = "FROM json_each(checks) WHERE json_extract(value, '$.passed') = verdict"
_CHECK_BY_MODEL = "coalesce(json_extract(value, '$.by_model'), 0)"
_JUDGED_BY_MODEL = f"""mark IS NULL AND verdict NOT NULL AND CASE score_source
  WHEN 'check' THEN (SELECT iif(verdict, max({_CHECK_BY_MODEL}), min({_CHECK_BY_MODEL})) {_DECIDING})
  WHEN '' THEN origin != 'import' AND json_extract(spec, '$.scoring.scorer') = 'judge'
  ELSE score_source = 'judge' END"""
"""As `Run.judged_by_model`."""
_SETTINGS = ", ".join(f"'$.{name}'" for name in SETTING_FIELDS)
_SETUP = (
    "coalesce(nullif(json_extract(spec, '$.earlier'), '[]'), '') "
    "|| coalesce(json_extract(spec, '$.simulated_user'), '')"
)
_ROW = f"""id, created, status, origin, {_THREAD}, revision, {_CORRECT}, {OUTCOMES["unclear"]},
  model_calls, tool_calls, nullif(input_tokens + output_tokens, iif(origin = 'import', 0, NULL)), estimated,
  cost, unpriced_calls, nullif(seconds, iif(origin = 'import', 0, NULL)),
  parent_id, end_reason, score_source, mark, error NOT NULL, {_JUDGED_BY_MODEL}, uncounted_calls,
  iif(origin = 'import', '', json_extract(spec, {_SETTINGS})), iif(origin = 'import', '', {_SETUP}),
  {selection.DAY_OF_RUN},
  (SELECT json_group_object(name, value) FROM label_index WHERE run = runs.key AND typeof(value) = 'text'),
  scores"""
"""The columns that `selection.run_row` reads."""
ORDERS = {
    "created": "created",
    "added": "key",
    "task": "coalesce(nullif(name, ''), task) COLLATE NOCASE",
    "result": f"coalesce({_CORRECT}, iif({_HAS_REASON}, 0.5, status))",
    "model": "model",
    "strategy": "json_extract(spec, '$.strategy')",
    "memory": "json_extract(spec, '$.memory')",
    "calls": "model_calls",
    "tokens": "input_tokens + output_tokens",
    "cost": "cost",
    "seconds": "seconds",
}


@dataclass(frozen=True)
class Query:
    """The filters, order and page of a list of runs."""

    search: str = ""
    outcome: str = ""
    strategy: str = ""
    memory: str = ""
    starred: bool = False
    finding: str = ""
    """A kind of finding, "any" or "none", going by the stored findings."""
    task_of: str = ""
    """The id of a run whose task they must have."""
    labels: tuple[str, ...] = ()
    """Conditions on labels, scores and settings, such as `version=2` or `helpful<0.5`. All must hold,
    except that a name which is given several times with `=` may have any of those values."""
    since: str = ""
    until: str = ""
    """Each is a local date, an ISO time, or an age such as `7d`. The day of `until` is included."""
    ids: tuple[str, ...] = ()
    trials: bool = False
    """Whether experiments' runs are included, as they are in any selection by `labels`."""
    by_thread: bool = False
    """Whether each thread is listed once, by the newest of its runs that match."""
    hidden: bool = False
    order: str = "created"
    descending: bool = True
    limit: int = 50
    offset: int = 0


class Runs:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._owners = Owners(db.locks)
        self._labels = Labels(db)
        self._posted = PostedScores(db)

    def add(self, run: Run) -> None:
        """Store a run. A live one is this process's until `finish`."""
        row = _row({name: getattr(run, name) for name in _COLUMNS})
        with self._db.transaction():
            if run.origin in ("follow-up", "resume") and not run.thread:
                sql = "SELECT thread FROM runs WHERE id = ?"
                (inherited,) = self._db.execute(sql, [run.parent_id]).fetchone() or [""]
                row["thread"] = inherited or (run.parent_id or "") * (run.origin == "follow-up")
            self._db.insert("runs", row | {"owner": self._owners.claim(run.id) if run.busy else None})
            self._db.execute("INSERT INTO runs_fts (rowid, words) VALUES (?, ?)", self._index_row(run.id))
            self._labels.index(run.id)
            self._posted.apply(run.id)

    def update(self, run_id: str, **changes: Any) -> int:
        """Change columns, and return the run's new revision."""
        if changes.keys().isdisjoint((*search.COLUMNS, *labels.COLUMNS, "thread")):
            return self._update(run_id, changes)
        with self._db.transaction():
            revision = self._update(run_id, changes)
            if not changes.keys().isdisjoint(labels.COLUMNS):
                self._labels.index(run_id)
            if "thread" in changes:
                self._posted.apply(run_id)
            key, words = self._index_row(run_id)
            self._db.execute(
                "UPDATE runs_fts SET words = ? WHERE rowid = ? AND words != ?", [words, key, words]
            )
        return revision

    def _index_row(self, run_id: str) -> tuple[int, str]:
        """Return a run's words for the index. They are read back, since the stored row has no secrets."""
        return search.index_row(self._db.execute(f"{search.SOURCE} WHERE id = ?", [run_id]).fetchone())

    def _update(self, run_id: str, changes: dict[str, Any]) -> int:
        row = _row(changes)
        assignments = "".join(f"{name} = ?, " for name in row)
        found = self._db.execute(
            f"UPDATE runs SET {assignments}revision = revision + 1 WHERE id = ? RETURNING revision",
            [*row.values(), run_id],
        ).fetchall()
        if not found:
            raise _missing(run_id)
        return int(found[0][0])

    def finish(self, run_id: str, **changes: Any) -> None:
        try:
            self.update(run_id, **_CLEARED_AT_END, **changes)
            self._posted.apply(run_id)
        finally:
            self._owners.release(run_id)

    def get(self, run_id: str) -> Run:
        """The run with this id, or the only one whose id starts so."""
        self.mark_interrupted()
        return self.read(run_id)

    def read(self, run_id: str) -> Run:
        """Return a run as `get` does, but never write, and so do not notice that its process has died."""
        rows = self._db.execute(
            "SELECT * FROM runs WHERE id >= :id AND id < :id || '~' ORDER BY id LIMIT 2",
            {"id": storable(run_id)},
        ).fetchall()
        if not rows or not run_id:
            raise _missing(run_id)
        if len(rows) > 1 and rows[0]["id"] != run_id:
            raise StoreError(f"More than one run has an id that starts with {run_id!r}. Give more of it.")
        return _run(rows[0])

    def has(self, run_id: str) -> bool:
        return any(self._db.execute("SELECT 1 FROM runs WHERE id = ?", [run_id]))

    def any_own(self) -> bool:
        """Whether there is a run that did not ship with the program."""
        return any(self._db.execute(f"SELECT 1 FROM runs WHERE origin != 'recording' AND {LISTED} LIMIT 1"))

    def find(self, query: Query) -> list[Run]:
        self.mark_interrupted()
        if query.by_thread or query.labels or query.ids or not (_words(query) and query.order == "created"):
            return self._page(query, f"key IN ({_MATCHES})")
        # "+" has SQLite walk the index by date, where sorting every match would take a second.
        # A common word fills the page from the newest runs alone.
        newest = f"created >= {_RECENT_SINCE} AND +key IN ({_MATCHES} AND rowid >= {_FIRST_RECENT_KEY})"
        found = self._page(query, newest) if query.descending else []
        return found if len(found) == query.limit else self._page(query, f"+key IN ({_MATCHES})")

    def _page(self, query: Query, matching: str) -> list[Run]:
        where, values = _where(self._db, query, matching)
        order = f"{ORDERS[query.order]} {'DESC' if query.descending else 'ASC'}"
        rows = self._db.execute(
            f"SELECT * FROM runs WHERE {where} ORDER BY {order}, created DESC LIMIT ? OFFSET ?",
            [*values, query.limit, query.offset],
        )
        return [_run(row) for row in rows]

    def rows(self, query: Query) -> Iterator[selection.RunRow]:
        """Yield what a summary needs of every run that matches, oldest first, whatever the query's page."""
        return map(selection.run_row, self._select(_ROW, query))

    def tasks(self, run_ids: Sequence[str]) -> dict[str, str]:
        """Return the task of each of these runs, by its whole id."""
        sql = "SELECT id, task FROM runs WHERE id IN (SELECT value FROM json_each(?))"
        return {row[0]: row[1] for row in self._db.execute(sql, [json.dumps(run_ids)])}

    def task_contents(self, run_ids: Sequence[str]) -> dict[str, selection.TaskContent]:
        sql = """SELECT id, task, json_extract(spec, '$.expected', '$.expected_calls', '$.tools') FROM runs
            WHERE id IN (SELECT value FROM json_each(?))"""
        rows = self._db.execute(sql, [json.dumps(run_ids)])
        return {id: selection.task_content(text, fields) for id, text, fields in rows}

    def roles(self, run_ids: Sequence[str]) -> dict[str, str]:
        """Return the first line of each run's system prompt, if it opens with one."""
        sql = """SELECT chosen.value, substr(content, 1, 300) FROM json_each(?) AS chosen
            CROSS JOIN messages ON role = 'system' AND messages.id = (
                SELECT message_id FROM entries WHERE run_id = chosen.value AND position = 0 LIMIT 1)"""
        rows = self._db.execute(sql, [json.dumps(run_ids)])
        return {id: text.strip().partition("\n")[0] for id, text in rows}

    def has_several_turns(self, run_id: str) -> bool:
        """Whether its prompts hold a second message from a user. It reads no step."""
        sql = """SELECT 1 FROM entries JOIN messages ON id = message_id
            WHERE run_id = ? AND role = 'user' AND part IN ('task', 'history') LIMIT 1 OFFSET 1"""
        return any(self._db.execute(sql, [run_id]))

    def ids(self, query: Query) -> list[str]:
        """Return the id of every run that matches, oldest first."""
        return [row[0] for row in self._select("id", query)]

    def _select(self, columns: str, query: Query) -> sqlite3.Cursor:
        self.mark_interrupted()
        where, values = _where(self._db, replace(query, by_thread=False))
        return self._db.execute(f"SELECT {columns} FROM runs WHERE {where} ORDER BY created, key", values)

    def facets(self, query: Query, most: int = 50) -> list[selection.Facet]:
        """Return the labels, scores and settings of the runs that match, with up to `most` values of each."""
        return selection.facets(self._db, *_where(self._db, replace(query, by_thread=False)), most)

    def children(self, run_id: str, origin: Origin) -> list[Run]:
        self.mark_interrupted()
        sql = "SELECT * FROM runs WHERE parent_id = ? AND origin = ? ORDER BY key"
        return [_run(row) for row in self._db.execute(sql, [run_id, origin])]

    def partner(self, run_id: str) -> str | None:
        """The run to compare this one with: its parent, or else the newest other run of its task."""
        run = self.get(run_id)
        if run.parent_id and run.origin != "follow-up" and self.has(run.parent_id):
            return run.parent_id
        row = self._db.execute(
            f"SELECT id FROM runs WHERE task = ? AND id != ? AND {LISTED} AND origin != 'resend' "
            "ORDER BY created DESC LIMIT 1",
            [run.task, run.id],
        ).fetchone()
        return row[0] if row else None

    def passed_alike(self, run_id: str, most: int) -> list[str]:
        """Return the right runs among the newest 1,000 with this run's task id or text, oldest first."""
        sql = f"""SELECT id FROM (
            SELECT run FROM label_index WHERE name = 'task' AND value = (
                SELECT value FROM label_index
                WHERE name = 'task' AND run = (SELECT key FROM runs WHERE id = ?)
            ) ORDER BY run DESC LIMIT 1000
        ) CROSS JOIN runs ON key = run
        WHERE {_CORRECT} = 1 AND origin != 'resend' AND ({LISTED} OR {_IS_TRIAL}) ORDER BY key LIMIT ?"""
        return [row[0] for row in self._db.execute(sql, [run_id, most])]

    def resumption(self, run_id: str) -> str | None:
        """The last of the resumptions that carry this run on, one from another.

        One that diverged did nothing, and does not stand in the way of another try.
        """
        last = None
        sql = (
            "SELECT id FROM runs WHERE parent_id = ? AND origin = 'resume' AND NOT diverged ORDER BY key DESC"
        )
        while row := self._db.execute(sql, [last or run_id]).fetchone():
            last = row[0]
        return last

    def models(self) -> list[tuple[str, str | None]]:
        """Every model and base URL that a run made here has used, the latest first."""
        rows = self._db.execute(
            "SELECT json_extract(spec, '$.model'), json_extract(spec, '$.base_url') FROM runs "
            "WHERE origin NOT IN ('import', 'trial') GROUP BY 1, 2 ORDER BY max(created) DESC"
        )
        return [(model, base_url) for model, base_url in rows]

    def reruns(self, run_id: str) -> list[Run]:
        """Return a run's forks, resumptions, replays and blame reruns, and theirs in turn."""
        self.mark_interrupted()
        rows = self._db.execute(
            """WITH RECURSIVE below (id) AS (
                SELECT :id
                UNION SELECT runs.id FROM runs JOIN below ON parent_id = below.id
                WHERE origin IN ('fork', 'resume', 'replay', 'trial', 'recording')
            ) SELECT runs.* FROM below JOIN runs USING (id) WHERE id != :id ORDER BY key""",
            {"id": run_id},
        )
        return [_run(row) for row in rows]

    def family(self, run_id: str) -> list[Run]:
        """Return a run and all that forks, resumptions and follow-ups link it to, oldest first."""
        rows = self._db.execute(
            f"""WITH RECURSIVE kin (id) AS (
                SELECT ?
                UNION SELECT runs.parent_id FROM runs JOIN kin USING (id) WHERE {_IN_FAMILY}
                UNION SELECT runs.id FROM runs JOIN kin ON parent_id = kin.id WHERE {_IN_FAMILY}
            ) SELECT runs.* FROM kin JOIN runs USING (id) ORDER BY key""",
            [run_id],
        )
        return [_run(row) for row in rows]

    def thread(self, run: Run) -> list[Run]:
        """Return the runs of this run's thread, oldest first."""
        sql = "SELECT * FROM runs WHERE thread = :id OR (id = :id AND thread = '') ORDER BY created, key"
        return [_run(row) for row in self._db.execute(sql, {"id": run.thread_id})]

    def thread_revision(self, thread: str) -> int:
        """Return a number that grows when a run of this thread changes, or another joins it."""
        sql = "SELECT coalesce(sum(revision + 1), 0) FROM runs WHERE thread = ?"
        return int(self._db.execute(sql, [thread]).fetchone()[0])

    def threads(self) -> dict[str, list[str]]:
        """Return the ids of each thread's runs, oldest first. The thread with the newest run comes first."""
        found: dict[str, list[str]] = {}
        sql = f"SELECT {_THREAD}, id FROM runs WHERE {LISTED} ORDER BY created DESC, key DESC"
        for thread, run_id in self._db.execute(sql):
            found.setdefault(thread, []).append(run_id)
        return {thread: ids[::-1] for thread, ids in found.items()}

    def count(self, query: Query, most: int = -1) -> int:
        """Count the runs that match, and stop at `most` if that is given."""
        joined = _words(query) and not query.by_thread
        where, values = _where(self._db, query, "key = found" if joined else f"key IN ({_MATCHES})")
        runs = f"({_MATCHES}) CROSS JOIN runs" if joined else "runs"
        sql = f"SELECT count(*) FROM (SELECT 1 FROM {runs} WHERE {where} LIMIT ?)"
        return int(self._db.execute(sql, [*values, most]).fetchone()[0])

    def delete(self, *run_ids: str) -> None:
        """Delete all of these runs or none, and the messages that no other run uses."""
        maintenance.delete_even_if_full(self._db, lambda: self._delete(run_ids))

    def _delete(self, run_ids: tuple[str, ...]) -> None:
        with self._db.transaction():
            runs = [self.get(run_id) for run_id in run_ids]
            for run in runs:
                runs += [*self.children(run.id, "trial"), *self.children(run.id, "explanation")]
                if run.busy:
                    raise StoreError(f"Run {run.id} is still running. Stop it before you delete it.")
                used = self._db.execute(
                    "SELECT message_id FROM entries WHERE run_id = :id "
                    "UNION SELECT output_id FROM steps WHERE run_id = :id",
                    {"id": run.id},
                ).fetchall()
                self._db.execute("DELETE FROM runs WHERE id = ?", [run.id])
                Steps(self._db).sweep(row[0] for row in used)

    def request_stop(self, run_id: str) -> None:
        """Ask whichever process has the run to stop it."""
        self._db.execute("UPDATE runs SET stop_requested = 1 WHERE id = ? AND owner IS NOT NULL", [run_id])

    def stop_requested(self, run_id: str) -> bool:
        return any(self._db.execute("SELECT 1 FROM runs WHERE id = ? AND stop_requested", [run_id]))

    def decide(self, run_id: str, question: Question, decision: Decision) -> None:
        """Answer a waiting run, from any process. Only the first answer to this very question counts."""
        answered = self._db.execute(
            "UPDATE runs SET decision = ? WHERE id = ? AND question = ? AND decision IS NULL",
            [encode(decision), run_id, encode(question)],
        )
        if not answered.rowcount:
            raise StoreError(f"The run is no longer waiting at step {question.step}.")

    def decision(self, run_id: str) -> Decision | None:
        (text,) = self._db.execute("SELECT decision FROM runs WHERE id = ?", [run_id]).fetchone()
        return decode(text, Decision) if text else None

    def mark_interrupted(self) -> None:
        """End the runs whose process has died, and the imports that have waited long enough."""
        if not self._db.read_only:
            with self._db.if_writable():  # Reading must work on a full disk, which may be what killed them.
                self._mark_interrupted()

    def _mark_interrupted(self) -> None:
        overdue = f"awaited < ? AND NOT {HAS_PENDING_SPANS}"
        if any(self._db.execute(f"SELECT 1 FROM runs WHERE {overdue}", [now := time.time()])):
            self._db.execute(
                "UPDATE runs SET status = iif(error IS NULL, 'finished', 'failed'), awaited = NULL, "
                f"revision = revision + 1 WHERE {overdue}",
                [now],
            )
        for run_id, owner in self._db.execute(
            "SELECT id, owner FROM runs WHERE owner IS NOT NULL"
        ).fetchall():
            if self._owners.alive(owner):
                continue
            with self._db.transaction():
                # It may have finished, and so let go of its lock, since the query above.
                if not any(
                    self._db.execute("SELECT 1 FROM runs WHERE id = ? AND owner = ?", [run_id, owner])
                ):
                    continue
                revision = self.update(
                    run_id,
                    status="interrupted",
                    end_reason="interrupted",
                    error="The program ended while this run was going. Its finished steps are kept.",
                    **_CLEARED_AT_END,
                )
                self._db.execute(
                    "UPDATE steps SET status = 'stopped', revision = ? "
                    "WHERE run_id = ? AND status = 'running'",
                    [revision, run_id],
                )
                steps = Steps(self._db).all(run_id, clip=1)
                self.update(
                    run_id,
                    uncounted_calls=sum(step.uncounted for step in steps),
                    unpriced_calls=sum(step.unpriced for step in steps),
                )


def _missing(run_id: str) -> StoreError:
    return StoreError(f"There is no run with the id {run_id!r}. It may have been deleted.")


def _words(query: Query) -> str:
    return search.expression(storable(query.search))


def _where(db: Database, query: Query, matching: str = f"key IN ({_MATCHES})") -> tuple[str, list[Any]]:
    """Return a query's WHERE clause and values. `matching` ties a run to `_MATCHES`, whose value is first."""
    if query.outcome not in ("", *OUTCOMES):
        raise StoreError(f"{query.outcome[:40]!r} is not a result. Choose from {', '.join(OUTCOMES)}.")
    shown = f"({LISTED} OR {_IS_TRIAL})" if query.trials or query.labels else LISTED
    clauses: list[str] = ["1" if query.hidden or query.ids else shown]
    values: list[Any] = []
    if words := _words(query):
        clauses.append(matching)
        values.append(words)
    elif signs := storable(query.search).strip():  # Signs and emoji are not in the index.
        texts = "name || task || note || coalesce(answer, '') || coalesce(error, '')"
        in_remarks = "EXISTS (SELECT 1 FROM json_each(remarks) WHERE instr(value, ?))"
        clauses.append(f"(instr({texts}, ?) OR {in_remarks})")
        values += [signs, signs]
    if query.outcome:
        clauses.append(OUTCOMES[query.outcome])
    if query.finding in ("any", "none"):
        clauses.append(f"id {'NOT' * (query.finding == 'none')} IN ({_WITH_FINDINGS})")
    elif query.finding:
        clauses.append(f"id IN ({_WITH_FINDINGS} WHERE json_extract(value, '$.kind') = ?)")
        values.append(query.finding)
    if query.task_of:
        clauses.append("task = (SELECT task FROM runs WHERE id = ?)")
        values.append(storable(query.task_of))
    if query.starred:
        clauses.append("starred")
    for name in ("strategy", "memory"):
        if value := getattr(query, name):
            clauses.append(f"{ORDERS[name]} = ?")
            values.append(value)
    if query.ids:
        clauses.append("id IN (SELECT value FROM json_each(?))")
        values.append(json.dumps(query.ids))
    for clause, own in selection.clauses(db, query.labels, query.since, query.until):
        clauses.append(clause)
        values += own
    where = " AND ".join(clauses)
    if query.by_thread:  # Beside max(), SQLite takes the other columns from the row that has the maximum.
        where = (
            f"key IN (SELECT key FROM (SELECT key, max(created) FROM runs WHERE {where} GROUP BY {_THREAD}))"
        )
    return where, values


def _row(values: dict[str, Any]) -> dict[str, Any]:
    row = {name: storable(value) if isinstance(value, str) else value for name, value in values.items()}
    if "spec" in row:
        row["spec"] = storable(json.dumps(row["spec"], ensure_ascii=False))
    return row | {
        name: encode(row[name], kind) for name, kind in _RECORDS.items() if row.get(name) is not None
    }


def _run(row: sqlite3.Row) -> Run:
    values = {name: row[name] for name in _COLUMNS}
    values |= {name: bool(values[name]) for name in _BOOLEANS if values[name] is not None}
    values |= {name: decode(row[name], kind) for name, kind in _RECORDS.items() if row[name] is not None}
    return Run(**values | {"spec": json.loads(row["spec"])})
