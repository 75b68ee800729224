"""Steps, and the conversations, messages and tool schemas they refer to."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

from storage.database import Database
from storage.records import (
    Detail,
    Entry,
    Flag,
    Message,
    Ranges,
    Step,
    ToolCall,
    ToolSchema,
    Usage,
    decode,
    encode,
    storable,
)
from storage.secrets import hide_reversibly, hide_unfinished, may_hold_secret

_USAGE = [field.name for field in fields(Usage)]
_CALLS = tuple[ToolCall, ...]
_TEXTS = [field.name for field in fields(Message) if field.name != "calls"]
_PLACE = ("conversation", "position", "part", "tokens", "step", "stand_in")
_PLAIN = ("id", "parent_id", "request_hash", "number", "status", "started", "ended", "waited")
_WORDS = ("name", "partial", "error")
_MESSAGE = (*_TEXTS, "digest", "calls")
_ENTRY = (*_PLACE, "run_id", "message_id", "replaces")
_STEP = (*_PLAIN, *_USAGE, *_WORDS, "run_id", "kind", "reused", "output_id", "revision", "flags", "detail")
_texts_of, _place_of, _plain_of, _usage_of = (
    attrgetter(*names) for names in (_TEXTS, _PLACE, _PLAIN, _USAGE)
)


class Steps:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, run_id: str, steps: Sequence[Step], entries: Sequence[Entry], revision: int) -> None:
        """Store new entries, and steps that are new or have changed. The caller holds a transaction."""
        ids = self._message_ids([*(e.message for e in entries), *(s.output for s in steps if s.output)])
        entry_rows = [_entry_row(run_id, entry, ids[entry.message.digest]) for entry in entries]
        self._db.insert_all("entries", _ENTRY, entry_rows)
        step_rows = [
            _step_row(run_id, step, ids[step.output.digest] if step.output else None, revision)
            for step in steps
        ]
        self._db.insert_all("steps", _STEP, step_rows, "REPLACE")

    def remove(self, run_id: str, steps: Iterable[Step], entries: Iterable[Entry]) -> list[int]:
        """Delete steps and entries, and return the ids of the messages that they used, for `sweep`."""
        used = []
        for step in steps:
            sql = "DELETE FROM steps WHERE run_id = ? AND number = ? RETURNING output_id"
            used += self._db.execute(sql, [run_id, step.number]).fetchall()
        for entry in entries:
            sql = (
                "DELETE FROM entries WHERE (run_id, conversation, position) = (?, ?, ?) RETURNING message_id"
            )
            used += self._db.execute(sql, [run_id, entry.conversation, entry.position]).fetchall()
        return [row[0] for row in used]

    def sweep(self, message_ids: Iterable[int]) -> None:
        """Delete those of the messages that nothing uses."""
        self._db.execute(
            "DELETE FROM messages WHERE id IN (SELECT value FROM json_each(?)) "
            "AND NOT EXISTS (SELECT 1 FROM entries WHERE message_id = messages.id) "
            "AND NOT EXISTS (SELECT 1 FROM steps WHERE output_id = messages.id)",
            [json.dumps(list(message_ids))],
        )

    def put_toolset(self, digest: str, schemas: tuple[ToolSchema, ...]) -> None:
        self._db.insert(
            "toolsets", {"digest": digest, "schemas": encode(schemas, tuple[ToolSchema, ...])}, "IGNORE"
        )

    def all(self, run_id: str, clip: int | None = None, since: int = -1) -> list[Step]:
        """A run's steps that changed after a revision. With `clip`, texts are cut to that many characters."""
        return self._steps(clip, "run_id = ? AND revision > ?", [run_id, since])

    def get(self, run_id: str, number: int) -> Step | None:
        return next(iter(self._steps(None, "run_id = ? AND number = ?", [run_id, number])), None)

    def around(self, run_id: str, number: int, reach: int, clip: int | None = None) -> list[Step]:
        """The steps within `reach` of that one or, where there is none, of the last call."""
        if not self.get(run_id, number):
            sql = "SELECT number FROM steps WHERE run_id = ? AND kind IN ('model', 'tool') ORDER BY 1 DESC"
            (number,) = self._db.execute(f"{sql} LIMIT 1", [run_id]).fetchone() or [0]
        return self._steps(
            clip, "run_id = ? AND number BETWEEN ? AND ?", [run_id, number - reach, number + reach]
        )

    def entries(
        self,
        run_id: str,
        clip: int | None = None,
        conversation: str | None = None,
        positions: Iterable[int] | None = None,
    ) -> list[Entry]:
        where, values = "run_id = ?", [run_id]
        if conversation is not None:
            where, values = f"{where} AND conversation = ?", [*values, conversation]
        if positions is not None:
            where += " AND position IN (SELECT value FROM json_each(?))"
            values.append(json.dumps(list(positions)))
        rows = self._db.execute(
            f"SELECT entries.*, {_message_columns(clip)} FROM entries "
            f"JOIN messages ON messages.id = message_id WHERE {where} ORDER BY conversation, position",
            values,
        )
        return [
            Entry(
                row["conversation"],
                row["position"],
                row["part"],
                row["tokens"],
                _message(row),
                row["step"],
                row["stand_in"],
                tuple((first, last) for first, last in json.loads(row["replaces"])),
            )
            for row in rows
        ]

    def totals(
        self, run_id: str, conversation: str, positions: Ranges
    ) -> tuple[int, int, int | None, int | None]:
        """Return the number of these entries, their tokens, and their first and last step."""
        row = self._db.execute(
            "SELECT count(*), coalesce(sum(tokens), 0), min(step), max(step) "
            "FROM json_each(?) CROSS JOIN entries WHERE run_id = ? AND conversation = ? "
            "AND position BETWEEN json_extract(value, '$[0]') AND json_extract(value, '$[1]')",
            [json.dumps(positions), run_id, conversation],
        ).fetchone()
        return row[0], row[1], row[2], row[3]

    def set_costs(self, run_id: str, costs: Mapping[int, float | None], revision: int) -> None:
        """Change the cost of some steps, by their numbers. The caller holds a transaction."""
        sql = "UPDATE steps SET cost = ?, revision = ? WHERE run_id = ? AND number = ?"
        for number, cost in costs.items():
            self._db.execute(sql, [cost, revision, run_id, number])

    def models(self) -> list[tuple[str, str, bool]]:
        """Return each run's id with each model that it has a count for, and whether a call lacks its cost."""
        rows = self._db.execute(
            "SELECT run_id, json_extract(detail, '$.model'), max(cost IS NULL) FROM steps "
            "WHERE kind = 'model' AND input_tokens NOT NULL GROUP BY 1, 2"
        )
        return [(run_id, model, bool(lacking)) for run_id, model, lacking in rows]

    def toolset(self, digest: str) -> tuple[ToolSchema, ...]:
        (text,) = self._db.execute("SELECT schemas FROM toolsets WHERE digest = ?", [digest]).fetchone()
        schemas: tuple[ToolSchema, ...] = decode(text, tuple[ToolSchema, ...])
        return schemas

    def _steps(self, clip: int | None, where: str, values: list[Any]) -> list[Step]:
        rows = self._db.execute(
            f"SELECT steps.*, {_message_columns(clip)} FROM steps "
            f"LEFT JOIN messages ON messages.id = output_id WHERE {where} ORDER BY number",
            values,
        )
        return [_step(row) for row in rows]

    def _message_ids(self, messages: list[Message]) -> dict[str, int]:
        """Store the messages that are new, and return the ids of all by digest."""
        if not messages:
            return {}
        unique = {message.digest: message for message in messages}
        # The database would hide the secrets too, but the digest must be that of what is stored.
        stored = unique
        if may_hold_secret("\n".join(map(_searched_text, unique.values()))):
            stored = {digest: _without_secrets(message) for digest, message in unique.items()}
        self._db.insert_all("messages", _MESSAGE, list(map(_message_row, stored.values())), "IGNORE")
        sql = "SELECT digest, id FROM messages WHERE digest IN (SELECT value FROM json_each(?))"
        ids = dict(self._db.execute(sql, [json.dumps([one.digest for one in stored.values()])]).fetchall())
        return {digest: ids[message.digest] for digest, message in stored.items()}


def _searched_text(message: Message) -> str:
    return "\n".join(
        [message.content, message.reasoning, message.echo, *[c.arguments for c in message.calls]]
    )


def _without_secrets(message: Message) -> Message:
    return hide_reversibly(message) if may_hold_secret(_searched_text(message)) else message


def _message_row(message: Message) -> tuple[Any, ...]:
    return *_texts_of(message), message.digest, encode(message.calls, _CALLS) if message.calls else "[]"


def _entry_row(run_id: str, entry: Entry, message_id: int) -> tuple[Any, ...]:
    return *_place_of(entry), run_id, message_id, json.dumps(entry.replaces) if entry.replaces else "[]"


def _step_row(run_id: str, step: Step, output_id: int | None, revision: int) -> tuple[Any, ...]:
    return (
        *_plain_of(step),
        *(_usage_of(step.usage) if step.usage else [None] * len(_USAGE)),
        *(
            storable(step.name),
            storable(step.partial and hide_unfinished(step.partial)),
            step.error and storable(step.error),
        ),
        *(run_id, step.kind, step.reused, output_id, revision),
        encode(step.flags, tuple[Flag, ...]) if step.flags else "[]",
        encode(step.detail),
    )


def _message_columns(clip: int | None) -> str:
    texts = ("content", "reasoning", "echo", "image")
    # substr ends a text at its first NUL.
    clipped = (
        name
        if clip is None
        else f"iif(instr({name}, char(0)), {name}, substr({name}, 1, {clip:d})) AS {name}"
        for name in texts
    )
    return f"role, tool, call_id, calls, {', '.join(clipped)}"


def _message(row: sqlite3.Row) -> Message:
    calls = decode(row["calls"], _CALLS)
    texts = (row[name] for name in ("call_id", "tool", "reasoning", "echo", "image"))
    return Message(row["role"], row["content"], calls, *texts)


def _step(row: sqlite3.Row) -> Step:
    usage = {name: row[name] for name in _USAGE} | {"estimated": bool(row["estimated"])}
    return Step(
        **{name: row[name] for name in (*_PLAIN, *_WORDS)},
        detail=decode(row["detail"], Detail),
        output=None if row["output_id"] is None else _message(row),
        usage=None if row["input_tokens"] is None else Usage(**usage),
        flags=decode(row["flags"], tuple[Flag, ...]),
        reused=bool(row["reused"]),
    )
