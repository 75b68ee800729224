"""The schema as named migrations, and the same upgrades for runs that an earlier release wrote as JSON.

A released migration is never edited. This is the only code that may decide by the wording of our messages.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from sqlite3 import Connection
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import WrapValidator

from storage import labels, search, thread_ids, trace_labels
from storage.records import EndReason, InvalidCall, LimitName, Step, ToolDetail, Trace
from storage.trace_ids import plain_trace_id

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

if TYPE_CHECKING:
    from sqlite_utils import Database

MIGRATIONS: dict[str, Callable[[Database], None]] = {}
_JUDGE_FAILED = "The judge failed: "
_LIMIT_OPENINGS: dict[LimitName, str] = {
    "cost": r"Stopped at the cost limit",
    "seconds": r"Stopped at the time limit",
    "tokens": r"Stopped at the limit of [\d,]+ tokens",
    "model_calls": r"Stopped at the limit of [\d,]+ model call",
}


def migrate(connection: Connection, stop_before: str | None = None) -> None:
    """Apply the pending migrations. sqlite-utils is imported only now, because it loads pandas, slowly."""
    from sqlite_utils import Database, Migrations

    known = Migrations("playground")
    for name, migration in MIGRATIONS.items():
        known(name=name)(migration)
    known.apply(Database(connection, execute_plugins=False), stop_before=stop_before)


def _migration(function: Callable[[Database], None]) -> None:
    MIGRATIONS[function.__name__] = function


@_migration
def m001_runs_steps_and_messages(db: Database) -> None:
    for statement in (
        """CREATE TABLE runs (
  key INTEGER PRIMARY KEY,      -- for the search index; use id everywhere else
  id TEXT NOT NULL UNIQUE,
  created REAL NOT NULL,        -- Unix time
  task TEXT NOT NULL,
  spec TEXT NOT NULL,           -- JSON: every setting, never a key
  model TEXT NOT NULL,
  origin TEXT NOT NULL,         -- live, replay or recording
  parent_id TEXT,               -- the run replayed; may have been deleted
  models TEXT NOT NULL,         -- JSON: what replay must know of each model
  status TEXT NOT NULL,
  activity TEXT,                -- what it waits for, such as a download
  progress REAL,                -- of that activity, 0 to 1
  answer TEXT,
  error TEXT,
  traceback TEXT,
  diverged INTEGER NOT NULL,
  verdict INTEGER,              -- against the expected answer
  mark INTEGER,                 -- a person's verdict, which outranks it
  name TEXT NOT NULL,
  note TEXT NOT NULL,
  starred INTEGER NOT NULL,
  model_calls INTEGER NOT NULL,
  tool_calls INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  new_tokens INTEGER NOT NULL,  -- input and output, less reused steps
  estimated INTEGER NOT NULL,   -- some token count is an estimate
  cost REAL,                    -- US dollars
  seconds REAL NOT NULL,
  revision INTEGER NOT NULL,    -- grows with every change to the run or its steps
  owner TEXT,                   -- the lock that its process holds while it runs
  stop_requested INTEGER NOT NULL DEFAULT 0
)""",
        "CREATE INDEX runs_created ON runs (created)",
        "CREATE INDEX runs_owner ON runs (owner) WHERE owner IS NOT NULL",
        """CREATE TABLE messages (
  id INTEGER PRIMARY KEY,
  digest TEXT NOT NULL UNIQUE,
  role TEXT NOT NULL,
  tool TEXT NOT NULL,
  call_id TEXT NOT NULL,
  calls TEXT NOT NULL,          -- JSON
  echo TEXT NOT NULL,           -- JSON that the provider wants back
  reasoning TEXT NOT NULL,
  content TEXT NOT NULL
)""",
        """CREATE TABLE entries (
  run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  conversation TEXT NOT NULL,
  position INTEGER NOT NULL,    -- from 0; negative for a stand-in
  part TEXT NOT NULL,
  tokens INTEGER NOT NULL,
  message_id INTEGER NOT NULL REFERENCES messages (id),
  step INTEGER,                 -- the step that produced it
  stand_in TEXT,                -- summary or cut
  replaces TEXT NOT NULL,       -- JSON ranges of positions
  PRIMARY KEY (run_id, conversation, position)
) WITHOUT ROWID""",
        "CREATE INDEX entries_message ON entries (message_id)",
        """CREATE TABLE toolsets (
  digest TEXT PRIMARY KEY,
  schemas TEXT NOT NULL         -- JSON
)""",
        """CREATE TABLE steps (
  run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  number INTEGER NOT NULL,      -- from 1, as people see it
  id TEXT NOT NULL,             -- its path
  parent_id TEXT,
  kind TEXT NOT NULL,           -- model, tool, span or plan
  name TEXT NOT NULL,
  status TEXT NOT NULL,
  started REAL,
  ended REAL,
  request_hash TEXT NOT NULL,
  reused INTEGER NOT NULL,
  output_id INTEGER REFERENCES messages (id),
  partial TEXT NOT NULL,        -- the reply so far
  error TEXT,
  input_tokens INTEGER,         -- null when unknown
  output_tokens INTEGER,
  cached_tokens INTEGER,
  reasoning_tokens INTEGER,
  cost REAL,
  estimated INTEGER,
  flags TEXT NOT NULL,          -- JSON
  detail TEXT NOT NULL,         -- JSON, by kind
  revision INTEGER NOT NULL,    -- of the run, when this row last changed
  PRIMARY KEY (run_id, number)
)""",
        "CREATE INDEX steps_output ON steps (output_id) WHERE output_id IS NOT NULL",
        """CREATE TABLE settings (
  kind TEXT NOT NULL,           -- saved (under a name) or state (the page's own)
  name TEXT NOT NULL,
  value TEXT NOT NULL,          -- JSON
  PRIMARY KEY (kind, name)
)""",
        "CREATE VIRTUAL TABLE runs_fts USING fts5 (id, name, task, answer, error, note, model, content=runs)",
        """CREATE TRIGGER runs_fts_insert AFTER INSERT ON runs BEGIN
  INSERT INTO runs_fts (rowid, id, name, task, answer, error, note, model)
  VALUES (new.key, new.id, new.name, new.task, new.answer, new.error, new.note, new.model);
END""",
        """CREATE TRIGGER runs_fts_delete AFTER DELETE ON runs BEGIN
  INSERT INTO runs_fts (runs_fts, rowid, id, name, task, answer, error, note, model)
  VALUES ('delete', old.key, old.id, old.name, old.task, old.answer, old.error, old.note, old.model);
END""",
        """CREATE TRIGGER runs_fts_update AFTER UPDATE OF name, task, answer, error, note, model ON runs BEGIN
  INSERT INTO runs_fts (runs_fts, rowid, id, name, task, answer, error, note, model)
  VALUES ('delete', old.key, old.id, old.name, old.task, old.answer, old.error, old.note, old.model);
  INSERT INTO runs_fts (rowid, id, name, task, answer, error, note, model)
  VALUES (new.key, new.id, new.name, new.task, new.answer, new.error, new.note, new.model);
END""",
    ):
        db.execute(statement)


@_migration
def m002_pauses_long_term_memory_and_uploads(db: Database) -> None:
    for statement in (
        "ALTER TABLE runs ADD COLUMN tools TEXT NOT NULL DEFAULT '[]' /* JSON */",
        "ALTER TABLE runs ADD COLUMN question TEXT /* JSON, while it waits for a person */",
        "ALTER TABLE runs ADD COLUMN decision TEXT /* JSON, until the run has read it */",
        "ALTER TABLE steps ADD COLUMN waited REAL NOT NULL DEFAULT 0 /* seconds */",
        "ALTER TABLE messages ADD COLUMN image TEXT NOT NULL DEFAULT '' /* a data: URL */",
        """CREATE TABLE vectors (
  id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never used twice, so a process can cache by it
  shelf TEXT NOT NULL,          -- what is searched together
  vector BLOB NOT NULL          -- float32, little-endian, of length 1
)""",
        "CREATE INDEX vectors_shelf ON vectors (shelf)",
        """CREATE TABLE memories (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  collection TEXT NOT NULL,
  kind TEXT NOT NULL,           -- fact or episode
  key TEXT NOT NULL,            -- a fact's subject, or an episode's task
  folded TEXT NOT NULL,         -- unique: the key without case or spacing; for an episode, its run
  text TEXT NOT NULL,
  source_run TEXT,              -- null if a person wrote it; may have been deleted
  written REAL NOT NULL,
  uses INTEGER NOT NULL,
  last_used REAL NOT NULL,
  vector_id INTEGER NOT NULL UNIQUE,
  UNIQUE (collection, kind, folded)
)""",
        "CREATE INDEX memories_use ON memories (collection, kind, uses, last_used)",
        """CREATE TRIGGER memories_delete AFTER DELETE ON memories BEGIN
  DELETE FROM vectors WHERE id = old.vector_id;
END""",
        """CREATE TABLE memory_uses (
  memory_id INTEGER NOT NULL REFERENCES memories (id) ON DELETE CASCADE,
  run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  PRIMARY KEY (memory_id, run_id)
) WITHOUT ROWID""",
        "CREATE INDEX memory_uses_run ON memory_uses (run_id)",
        """CREATE TABLE uploads (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  kind TEXT NOT NULL,           -- document, image or table
  set_name TEXT NOT NULL,       -- empty for a table
  name TEXT NOT NULL,
  added REAL NOT NULL,
  size INTEGER NOT NULL,        -- bytes, as uploaded
  about TEXT NOT NULL,          -- a table's schema, or an image's media type
  data BLOB NOT NULL,           -- the file; for a table, the SQLite database made of it
  UNIQUE (set_name, name)
)""",
        """CREATE TABLE passages (
  vector_id INTEGER PRIMARY KEY,
  upload_id INTEGER NOT NULL REFERENCES uploads (id) ON DELETE CASCADE,
  place TEXT NOT NULL,          -- a page, slide or heading
  text TEXT NOT NULL
)""",
        "CREATE INDEX passages_upload ON passages (upload_id)",
        "CREATE VIRTUAL TABLE passages_fts USING fts5 "
        "(text, content=passages, content_rowid=vector_id, tokenize='porter unicode61')",
        """CREATE TRIGGER passages_insert AFTER INSERT ON passages BEGIN
  INSERT INTO passages_fts (rowid, text) VALUES (new.vector_id, new.text);
END""",
        """CREATE TRIGGER passages_delete AFTER DELETE ON passages BEGIN
  INSERT INTO passages_fts (passages_fts, rowid, text) VALUES ('delete', old.vector_id, old.text);
  DELETE FROM vectors WHERE id = old.vector_id;
END""",
    ):
        db.execute(statement)


@_migration
def m003_runs_that_had_the_key(db: Database) -> None:
    db.execute("ALTER TABLE runs ADD COLUMN had_key INTEGER NOT NULL DEFAULT 0")


@_migration
def m004_forks_remarks_and_findings(db: Database) -> None:
    for statement in (
        "ALTER TABLE runs ADD COLUMN forks TEXT NOT NULL DEFAULT '[]' /* JSON */",
        "ALTER TABLE runs ADD COLUMN doubts TEXT NOT NULL DEFAULT '[]' /* JSON */",
        "ALTER TABLE runs ADD COLUMN cause INTEGER /* the step that a person marked */",
        "ALTER TABLE runs ADD COLUMN remarks TEXT NOT NULL DEFAULT '{}' /* JSON: notes by step */",
        "CREATE INDEX runs_parent ON runs (parent_id) WHERE parent_id IS NOT NULL",
        """CREATE TABLE diagnoses (
  run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
  rules INTEGER NOT NULL,       -- the version of the rules; with another, or another revision, it is stale
  revision INTEGER NOT NULL,
  findings TEXT NOT NULL        -- JSON, likeliest cause first
)""",
    ):
        db.execute(statement)


@_migration
def m005_experiments(db: Database) -> None:
    for statement in (
        """CREATE TABLE experiments (
  id TEXT PRIMARY KEY,
  created REAL NOT NULL,
  name TEXT NOT NULL,
  size INTEGER NOT NULL,        -- the runs that it takes
  status TEXT NOT NULL,
  error TEXT,
  recording INTEGER NOT NULL,   -- it ships with the program
  owner TEXT,                   -- the lock that its process holds while it runs
  stop_requested INTEGER NOT NULL DEFAULT 0,
  lost_cost REAL NOT NULL DEFAULT 0,  -- of trials that were thrown away to be made again
  design TEXT NOT NULL          -- JSON: its tasks, settings and repeats
)""",
        """CREATE TABLE trials (
  experiment_id TEXT NOT NULL REFERENCES experiments (id) ON DELETE CASCADE,
  setting INTEGER NOT NULL,     -- this and the next two index the design
  task INTEGER NOT NULL,
  repeat INTEGER NOT NULL,
  run_id TEXT NOT NULL UNIQUE REFERENCES runs (id) ON DELETE CASCADE,
  measures TEXT,                -- JSON: a cache, good for this revision of the run and these rules
  revision INTEGER,
  rules INTEGER,
  PRIMARY KEY (experiment_id, setting, task, repeat)
) WITHOUT ROWID""",
    ):
        db.execute(statement)


@_migration
def m006_scores(db: Database) -> None:
    for column in (
        "score REAL /* token F1 */",
        "score_note TEXT /* why the scorer gave its verdict, or none */",
        "judge_tokens INTEGER NOT NULL DEFAULT 0",
        "judge_cost REAL",
    ):
        db.execute(f"ALTER TABLE runs ADD COLUMN {column}")


@_migration
def m007_imports(db: Database) -> None:
    for statement in (
        "ALTER TABLE runs ADD COLUMN source TEXT NOT NULL DEFAULT '' /* the format it was imported from */",
        "ALTER TABLE runs ADD COLUMN gap TEXT NOT NULL DEFAULT '' /* what the source did not record */",
        "ALTER TABLE runs ADD COLUMN awaited REAL /* until when an import waits for its top span */",
        "CREATE INDEX runs_awaited ON runs (awaited) WHERE awaited IS NOT NULL",
        """CREATE TABLE originals (
  key INTEGER PRIMARY KEY,      -- in the order of arrival
  run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  step_id TEXT NOT NULL,
  base TEXT,                    -- the step_id of the original that it was compressed against
  data BLOB NOT NULL,           -- a Zstandard frame
  UNIQUE (run_id, step_id)
)""",
    ):
        db.execute(statement)


@_migration
def m008_preferences_and_trainings(db: Database) -> None:
    for statement in (
        """CREATE TABLE preferences (
  better TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  worse TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
  created REAL NOT NULL,
  PRIMARY KEY (better, worse)
) WITHOUT ROWID""",
        "CREATE INDEX preferences_worse ON preferences (worse)",
        """CREATE TABLE trainings (
  id TEXT PRIMARY KEY,          -- also the name of its folder under trained/
  created REAL NOT NULL,
  kind TEXT NOT NULL,
  settings TEXT NOT NULL,       -- JSON
  status TEXT NOT NULL,
  error TEXT,
  data TEXT NOT NULL,           -- what it learns from, in words
  stage TEXT NOT NULL,
  share REAL,
  seconds_left REAL,
  losses TEXT NOT NULL,         -- JSON: the loss at each step, by curve
  result TEXT,                  -- JSON
  experiment_id TEXT REFERENCES experiments (id) ON DELETE SET NULL,  -- its test against the base
  owner TEXT,                   -- the lock that its process holds while it runs
  stop_requested INTEGER NOT NULL DEFAULT 0,
  calls TEXT                    -- JSON: Toolformer's texts, with the calls that were weighed
)""",
    ):
        db.execute(statement)


@_migration
def m009_an_index_for_lists(db: Database) -> None:
    db.execute("DROP INDEX runs_created")
    db.execute("CREATE INDEX runs_created ON runs (created, origin)")


@_migration
def m010_partial_totals(db: Database) -> None:
    uncounted = """(steps.input_tokens IS NULL AND steps.status != 'running'
  AND NOT EXISTS (SELECT 1 FROM json_each(flags) WHERE json_extract(value, '$.kind') = 'edited')
  AND (steps.status = 'done' OR output_id IS NOT NULL OR partial != ''
    OR (steps.status = 'stopped' AND json_extract(detail, '$.wire') IS NOT NULL)))"""
    unpriced = f"""({uncounted} OR (steps.input_tokens IS NOT NULL AND steps.cost IS NULL))
  AND json_extract(detail, '$.wire.api') IS NOT 'local'"""
    calls = "SELECT count(*) FROM steps WHERE run_id = runs.id AND kind = 'model'"
    for statement in (
        "ALTER TABLE steps ADD COLUMN cache_write_tokens INTEGER",
        "ALTER TABLE runs ADD COLUMN uncounted_calls INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE runs ADD COLUMN unpriced_calls INTEGER NOT NULL DEFAULT 0",
        f"UPDATE runs SET uncounted_calls = ({calls} AND {uncounted}), "
        f"unpriced_calls = ({calls} AND {unpriced})",
    ):
        db.execute(statement)


@_migration
def m011_score_sources_and_forbidden_tools(db: Database) -> None:
    db.execute(
        "ALTER TABLE runs ADD COLUMN score_source TEXT NOT NULL DEFAULT '' /* what gave the verdict */"
    )
    db.execute("UPDATE runs SET score_source = 'judge-fault' WHERE instr(score_note, ?) = 1", [_JUDGE_FAILED])
    # Only a task knew its forbidden tools. Its trials and their reruns now do too. No verdict changes.
    db.execute(
        """WITH RECURSIVE rules (id, forbidden) AS (
  SELECT run_id, json_extract(tasks.value, '$.forbidden')
  FROM experiments CROSS JOIN json_each(design, '$.tasks.tasks') AS tasks
  JOIN trials ON experiment_id = experiments.id AND trials.task = tasks.key
  WHERE json_array_length(tasks.value, '$.forbidden')
  UNION SELECT runs.id, forbidden FROM runs JOIN rules ON parent_id = rules.id
  WHERE origin IN ('fork', 'resume', 'replay', 'trial')
) UPDATE runs SET spec = json_set(spec, '$.forbidden', json(forbidden)) FROM rules WHERE runs.id = rules.id"""
    )


@_migration
def m012_search_in_every_script(db: Database) -> None:
    for statement in (
        *(f"DROP TRIGGER runs_fts_{event}" for event in ("insert", "delete", "update")),
        "DROP TABLE runs_fts",
        "CREATE VIRTUAL TABLE runs_fts USING fts5 (words, findings, tokenize=ascii)",
        """CREATE TRIGGER runs_fts_delete AFTER DELETE ON runs BEGIN
  DELETE FROM runs_fts WHERE rowid = old.key;
END""",
    ):
        db.execute(statement)
    rows = db.execute("SELECT key, id, name, task, answer, error, note, model, remarks FROM runs")
    db.conn.executemany("INSERT INTO runs_fts (rowid, words) VALUES (?, ?)", map(search.index_row, rows))


@_migration
def m013_end_reasons_and_invalid_calls(db: Database) -> None:
    for column in (
        "end_reason TEXT /* why it did not finish */",
        "limit_reached TEXT /* model_calls, tokens, cost or seconds */",
        "tokens_needed INTEGER /* by the call that the token limit refused */",
    ):
        db.execute(f"ALTER TABLE runs ADD COLUMN {column}")
    sql = "SELECT id, origin, status, error, traceback, diverged FROM runs WHERE error != ''"
    for run in list(db.query(sql)):
        steps = db.execute("SELECT kind, error FROM steps WHERE run_id = ?", [run["id"]])
        db.execute(
            "UPDATE runs SET end_reason = :end_reason, limit_reached = :limit_reached, "
            "tokens_needed = :tokens_needed WHERE id = :id",
            _ending(run, steps) | {"id": run["id"]},
        )
    failed = db.execute("SELECT rowid, error FROM steps WHERE kind = 'tool' AND error != ''").fetchall()
    db.conn.executemany(
        "UPDATE steps SET detail = json_set(detail, '$.invalid', ?) WHERE rowid = ?",
        [(invalid, rowid) for rowid, error in failed if (invalid := _invalid_call(error))],
    )


@_migration
def m014_threads_and_turns(db: Database) -> None:
    from google.protobuf.message import DecodeError

    for statement in (
        "ALTER TABLE runs ADD COLUMN thread TEXT NOT NULL DEFAULT '' /* shared by a conversation's runs */",
        "ALTER TABLE runs ADD COLUMN turns TEXT NOT NULL DEFAULT '[]' /* JSON: where each turn starts */",
        "CREATE INDEX runs_by_thread ON runs (thread)",
    ):
        db.execute(statement)
    for run_id, source in db.execute("SELECT id, source FROM runs WHERE origin = 'import'").fetchall():
        # A run whose spans are damaged still opens, in no thread.
        with suppress(KeyError, zstd.ZstdError, DecodeError, IndexError):
            thread = thread_ids.in_originals(_originals(db, run_id), source)
            db.execute("UPDATE runs SET thread = ? WHERE id = ?", [thread, run_id])
    sql = "SELECT id, origin, parent_id, task FROM runs WHERE origin IN ('follow-up', 'resume')"
    for run_id, origin, parent_id, task in db.execute(f"{sql} ORDER BY created").fetchall():
        parent = next(db.query("SELECT * FROM runs WHERE id = ?", [parent_id]), None)
        thread = (parent and parent["thread"]) or parent_id * (origin == "follow-up")
        turns = _follow_up_turns(db, parent, task) if parent and origin == "follow-up" else []
        db.execute("UPDATE runs SET thread = ?, turns = ? WHERE id = ?", [thread, json.dumps(turns), run_id])


@_migration
def m015_simulated_users(db: Database) -> None:
    for column in ("user_tokens INTEGER NOT NULL DEFAULT 0 /* of the simulated user */", "user_cost REAL"):
        db.execute(f"ALTER TABLE runs ADD COLUMN {column}")


@_migration
def m016_checks_and_labels(db: Database) -> None:
    db.execute(
        "ALTER TABLE runs ADD COLUMN checks TEXT NOT NULL DEFAULT '[]' /* JSON: each check's result */"
    )
    db.execute("ALTER TABLE runs ADD COLUMN labels TEXT NOT NULL DEFAULT '{}' /* JSON: texts by name */")


@_migration
def m017_hour_cache(db: Database) -> None:
    db.execute("ALTER TABLE steps ADD COLUMN hour_cache_tokens INTEGER /* part of cache_write_tokens */")


@_migration
def m018_scores_and_the_label_index(db: Database) -> None:
    for statement in (
        "ALTER TABLE runs ADD COLUMN scores TEXT NOT NULL DEFAULT '{}' /* JSON: numbers by name */",
        "ALTER TABLE runs ADD COLUMN label_origins TEXT NOT NULL DEFAULT '{}' /* JSON: who gave each */",
        """CREATE TABLE label_index (
  run INTEGER NOT NULL REFERENCES runs (key) ON DELETE CASCADE,
  name TEXT NOT NULL,           -- of a label, a score or a setting
  value NOT NULL,               -- a number for a score, and otherwise text
  PRIMARY KEY (run, name)
) WITHOUT ROWID""",
        "CREATE INDEX label_index_value ON label_index (name, value)",
        """CREATE TABLE posted_scores (
  key INTEGER PRIMARY KEY,      -- in the order of arrival
  kind TEXT NOT NULL,           -- run or thread
  target TEXT NOT NULL,         -- the id of the run or the thread
  name TEXT NOT NULL,           -- empty for a verdict
  value,
  note TEXT NOT NULL,
  UNIQUE (kind, target, name)
)""",
        """CREATE TRIGGER posted_scores_delete AFTER DELETE ON runs BEGIN
  DELETE FROM posted_scores WHERE kind = 'run' AND target = old.id;
  DELETE FROM posted_scores WHERE kind = 'thread' AND target = iif(old.thread = '', old.id, old.thread)
    AND NOT EXISTS (SELECT 1 FROM runs WHERE thread = target);
END""",
    ):
        db.execute(statement)
    _label_imports(db)
    _label_trials(db)
    rows = (row for run in db.execute(labels.SOURCE) for row in labels.indexed(run))
    db.conn.executemany("INSERT INTO label_index VALUES (?, ?, ?)", rows)


@_migration
def m019_first_causes(db: Database) -> None:
    right = "coalesce({0}.mark, {0}.verdict) = 1"
    for statement in (
        "DELETE FROM diagnoses",  # As they are worked out again, findings also enter the index of m012.
        "ALTER TABLE diagnoses ADD COLUMN cause_kind TEXT /* of its first cause, if one is known */",
        "ALTER TABLE diagnoses ADD COLUMN cause_tool TEXT",
        "ALTER TABLE diagnoses ADD COLUMN cause_argument TEXT",
        "ALTER TABLE diagnoses ADD COLUMN cause_step INTEGER",
        "ALTER TABLE diagnoses ADD COLUMN task TEXT /* its label, if a run that passed would be evidence */",
        "ALTER TABLE diagnoses ADD COLUMN passed_id TEXT REFERENCES runs (id) ON DELETE CASCADE",
        "CREATE INDEX diagnoses_waiting ON diagnoses (task) WHERE task NOT NULL AND passed_id IS NULL",
        "CREATE INDEX diagnoses_passed ON diagnoses (passed_id) WHERE passed_id NOT NULL",
        # Findings that rest on a run that passed, or on there being none, go when that changes.
        f"""CREATE TRIGGER diagnoses_on_task AFTER INSERT ON label_index WHEN new.name = 'task' BEGIN
  DELETE FROM diagnoses WHERE task = new.value AND passed_id IS NULL
    AND (SELECT {right.format("runs")} FROM runs WHERE key = new.run);
  DELETE FROM diagnoses WHERE run_id = (SELECT id FROM runs WHERE key = new.run) AND task != new.value;
  DELETE FROM diagnoses WHERE passed_id = (SELECT id FROM runs WHERE key = new.run) AND task != new.value;
END""",
        f"""CREATE TRIGGER diagnoses_on_verdict AFTER UPDATE OF verdict, mark, status, spec, tool_calls
ON runs WHEN {right.format("old")} OR {right.format("new")} BEGIN
  DELETE FROM diagnoses WHERE passed_id = new.id;
  DELETE FROM diagnoses WHERE passed_id IS NULL
    AND task = (SELECT value FROM label_index WHERE run = new.key AND name = 'task');
END""",
    ):
        db.execute(statement)


@_migration
def m020_trace_ids(db: Database) -> None:
    for statement in (
        "ALTER TABLE runs ADD COLUMN trace_id TEXT NOT NULL DEFAULT '' /* in Langfuse or LangSmith */",
        "CREATE INDEX runs_trace_id ON runs (trace_id) WHERE trace_id != ''",
        """CREATE TRIGGER posted_scores_delete_trace AFTER DELETE ON runs WHEN old.trace_id != '' BEGIN
  DELETE FROM posted_scores WHERE kind = 'run' AND target = old.trace_id;
END""",
    ):
        db.execute(statement)
    for (run_id,) in db.execute("SELECT id FROM runs WHERE source IN ('Langfuse', 'LangSmith')").fetchall():
        with suppress(KeyError, ValueError, zstd.ZstdError):  # Its spans are damaged.
            spans = map(json.loads, _originals(db, run_id))
            ids = (span.get("traceId") or span.get("trace_id") for span in spans if isinstance(span, dict))
            trace_id = plain_trace_id(str(next(filter(None, ids), "")))
            db.execute("UPDATE runs SET trace_id = ? WHERE id = ?", [trace_id, run_id])


def _label_imports(db: Database) -> None:
    from google.protobuf.message import DecodeError

    sql = "SELECT id, source, name, score_note FROM runs WHERE origin = 'import'"
    for run_id, source, name, note in db.execute(sql).fetchall():
        with suppress(KeyError, zstd.ZstdError, DecodeError, IndexError):  # Its spans are damaged.
            found = recovered_labels(source, name, note, _originals(db, run_id))
            values = [json.dumps(found.labels), json.dumps(found.scores), run_id]
            db.execute("UPDATE runs SET labels = ?, scores = ? WHERE id = ?", values)


def recovered_labels(source: str, name: str, note: str | None, originals: Iterable[bytes]) -> labels.LabelSet:
    """Find the labels and scores of an import that was stored without them.

    What its file said of the whole trace is not among its originals, but some is in its name and note.
    """
    found: dict[str, object] = {}
    note, listed = note or "", []
    if source == "Inspect" and (place := re.fullmatch(r"(.+?), sample (.+?)(?:, epoch (\d+))?", name)):
        found = {"task_set": place[1], "task_id": place[2], "trial": place[3] or "1"}
    if note.startswith("Inspect's scorer "):
        listed = re.findall(r"(?:^Inspect's scorer|;) (\S+) gives ([^;]+)", note[:-1])
        listed = [(key, trace_labels.LETTER_GRADES.get(grade, grade)) for key, grade in listed]
    elif given := re.fullmatch(r"(?:Langfuse|LangSmith|The file|The trial's result) gives (.+)\.", note):
        parts = (re.fullmatch(r"(.+?)(?: as)? (-?[\d.]+|True|False)", part) for part in given[1].split(", "))
        listed = [part.groups() for part in parts if part and "not valid" not in note]
    found |= trace_labels.evaluations_in(dict(listed))
    return trace_labels.in_originals(originals, source).merged(labels.usable(found))


def _label_trials(db: Database) -> None:
    for experiment, text in db.execute("SELECT id, design FROM experiments").fetchall():
        design, sql = (
            json.loads(text),
            "SELECT setting, task, repeat, run_id FROM trials WHERE experiment_id = ?",
        )
        for setting, index, repeat, run_id in db.execute(sql, [experiment]).fetchall():
            place = {"experiment": experiment, "setting": design["settings"][setting]["label"]}
            place["trial"] = str(repeat + 1)
            # Before `numbered` was stored, an id of digits was most likely a task's place.
            if not (task := design["tasks"]["tasks"][index]).get("numbered", task["id"].isdecimal()):
                place |= {"task_set": design["tasks"]["name"], "task_id": task["id"]}
            db.execute("UPDATE runs SET labels = ? WHERE id = ?", [json.dumps(labels.usable(place)), run_id])


def _originals(db: Database, run_id: str) -> Iterator[bytes]:
    """Unpack a run's spans as m009 stored them, where each is the base of at most one other."""
    bases: dict[str, bytes] = {}
    sql = "SELECT step_id, base, data FROM originals WHERE run_id = ? ORDER BY key"
    for step_id, base, data in db.execute(sql, [run_id]).fetchall():
        prefix = None if base is None else zstd.ZstdDict(bases.pop(base), is_raw=True).as_prefix
        bases[step_id] = zstd.ZstdDecompressor(prefix).decompress(data)
        yield bases[step_id]


def _follow_up_turns(db: Database, parent: Mapping[str, Any], task: str) -> list[dict[str, Any]]:
    """A follow-up's turn starts where its parent ended. Turns left unknown are read from the prompts."""
    before = json.loads(parent["turns"]) or [{"user": parent["task"], "operation": 0}]
    if len(before) <= len(json.loads(parent["spec"]).get("earlier", ())):
        return []
    sql = "SELECT coalesce(max(CAST(id AS INTEGER)), -1) + 1 FROM steps WHERE run_id = ?"
    (operation,) = db.execute(sql, [parent["id"]]).fetchone()
    return [*before, {"user": task, "operation": operation, "answered": parent["answer"] or ""}]


def _ending(run: Mapping[str, Any], steps: Iterable[tuple[str, str | None]]) -> dict[str, Any]:
    """Work out the columns of m013 from a run's old ones, and the kind and error of each of its steps."""
    ending: dict[str, Any] = dict.fromkeys(("end_reason", "limit_reached", "tokens_needed"))
    if not (error := run["error"]) or run["origin"] == "import":
        return ending
    steps, stopped = list(steps), run["status"] == "stopped"
    limit = next((name for name, opening in _LIMIT_OPENINGS.items() if re.match(opening, error)), None)
    # A replay copied its source's status and error, but neither its traceback nor `diverged`.
    copied = run["origin"] == "replay"
    signs: dict[EndReason, object] = {
        "request": stopped and error == "Stopped on request.",
        "in-doubt": stopped and error.startswith("Stopped before step "),
        "interrupted": run["status"] == "interrupted",
        "diverged": run["diverged"]
        or (copied and error.startswith(("The replay diverged", "The run no longer follows its record"))),
        "bug": run["traceback"] or (copied and error.startswith("The run hit a bug: ")),
        "limit": stopped and limit,
        "budget": error.startswith("A budget of "),
        "fault": not steps or any(kind == "model" and text and text in error for kind, text in steps),
    }
    ending["end_reason"] = next((reason for reason, sign in signs.items() if sign), "agent")
    if ending["end_reason"] == "limit":
        needed = re.search(r"at least (\d[\d,]{0,18}) more", error)
        ending |= {"limit_reached": limit, "tokens_needed": needed and int(needed[1].replace(",", ""))}
    return ending


def _invalid_call(error: str) -> InvalidCall | None:
    if error.startswith("There is no tool named"):
        return "unknown-tool"
    bad = re.match(r"Wrong arguments for|The arguments .{0,80}not valid JSON", error)
    return "bad-arguments" if bad else None


def _upgraded_step(step: Step) -> Step:
    if isinstance(step.detail, ToolDetail) and step.error:
        return replace(step, detail=replace(step.detail, invalid=_invalid_call(step.error)))
    return step


def _upgraded_trace(document: Any, validate: Callable[[Any], Trace]) -> Trace:
    trace = validate(document)
    run, steps, written = trace.run, trace.steps, document["run"]
    if "score_source" not in written and (run.score_note or "").startswith(_JUDGE_FAILED):
        run = replace(run, score_source="judge-fault")
    if "end_reason" not in written:
        run = replace(run, **_ending(vars(run), ((step.kind, step.error) for step in steps)))
        steps = tuple(map(_upgraded_step, steps))
    return replace(trace, run=run, steps=steps)


UpgradedTrace = Annotated[Trace, WrapValidator(_upgraded_trace)]
"""The type to decode a trace from a file as. It fills in the fields that an earlier release did not write."""
