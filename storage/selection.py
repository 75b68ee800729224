"""Selects runs by labels and dates, and reads what a summary needs of them without decoding whole runs."""

import json
import re
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from storage.database import Database
from storage.labels import DAY, LabelError, clean_text, is_setting, parse_number
from storage.records.runs import EndReason, Origin, RunStatus, ScoreSource

MAX_CONDITIONS = 100
MAX_LOOKED_UP = 5000
"""The rarest label leads the query, if it is on fewer runs than this. Any other is tested run by run."""
DAY_OF_RUN = "date(created, 'unixepoch', 'localtime')"
_CONDITION = re.compile(r"([^=<>!]+)(?:(!=|<=|>=|=|<|>)(.*))?", re.S)
_UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}
Clause = tuple[str, list[Any]]


class RunRow(NamedTuple):
    """What a summary needs of a run. A measure that its source did not record is None."""

    id: str
    created: float
    status: RunStatus
    origin: Origin
    thread: str
    revision: int
    correct: bool | None
    unclear: bool
    model_calls: int
    tool_calls: int
    tokens: int | None
    estimated: bool
    cost: float | None
    unpriced_calls: int
    seconds: float | None
    parent_id: str | None
    end_reason: EndReason | None
    score_source: ScoreSource
    mark: bool | None
    failed: bool
    """Whether it ended with an error."""
    judged_by_model: bool
    uncounted_calls: int
    settings: str
    """For one of our own runs, a text that is equal for runs with the same settings."""
    setup: str
    """Its earlier turns and its simulated user, as text. It is empty if it has neither."""
    labels: dict[str, str]
    """Its own labels, and its settings."""
    scores: dict[str, float]

    @property
    def live(self) -> bool:
        return self.status in ("running", "waiting")

    @property
    def failed_check(self) -> bool:
        """As `Run.failed_check`."""
        by_check = self.score_source in ("forbidden-tool", "check")
        return by_check and self.mark is None and self.correct is False


class TaskContent(NamedTuple):
    """What a run's row says of its task. None is unknown."""

    text: str
    expected: str | None
    calls: str | None
    """The expected calls, as JSON that is equal for equal calls."""
    tools: frozenset[str]
    """Those that it was offered or called."""


def task_content(text: str, fields: str) -> TaskContent:
    """Read a task's text, and a JSON list of its spec's `expected`, `expected_calls` and `tools`."""
    expected, calls, tools = json.loads(fields)
    calls = None if calls is None else json.dumps(calls, sort_keys=True)
    return TaskContent(text, expected or None, calls, frozenset(map(sys.intern, tools or ())))


@dataclass(frozen=True)
class Facet:
    """A label or a score, as it occurs in a selection."""

    name: str
    setting: bool
    score: bool
    runs: int
    distinct: int
    values: list[tuple[str, int]]
    """Its commonest values, each with its number of runs. A score lists none."""


def parse_time(text: str, end: bool = False) -> float:
    """Read a local date, an ISO time, or an age such as `7d`. With `end`, a date means the end of its day."""
    text = text.strip()
    if age := re.fullmatch(r"(\d{1,6}) ?([mhdw])", text):
        return time.time() - int(age[1]) * _UNIT_SECONDS[age[2]]
    try:
        moment = datetime.fromisoformat(text)
        return (moment + timedelta(days=end and len(text) <= len(str(date.min)))).timestamp()
    except (ValueError, OverflowError, OSError):
        raise LabelError(f"{text[:40]!r} is not a date like 2026-03-01 or an age like 7d or 24h.") from None


def clauses(db: Database, conditions: Sequence[str], since: str, until: str) -> list[Clause]:
    """Return the WHERE clauses for conditions on labels, such as `version=2`, and for a range of dates."""
    if len(conditions) > MAX_CONDITIONS:
        raise LabelError(f"A filter takes at most {MAX_CONDITIONS} conditions on labels.")
    either: dict[str, list[str]] = defaultdict(list)
    required: list[Clause] = []
    found: list[Clause] = []
    for name, sign, value in map(_parse_condition, conditions):
        if sign == "=":
            either[name].append(value)
        elif name == DAY:
            found += [(f"{DAY_OF_RUN} {sign} ?", [value])] * bool(sign)
        elif not sign or (sign == "!=" and not value):
            required.append(("name = ?", [name]))
        elif sign == "!=":
            test, values = _equals(name, [value])
            found.append((f"NOT {_has(test)}", values))
        elif (number := parse_number(value)) is None:
            raise LabelError(f"{name}{sign} needs a number after it, as in {name}{sign}0.5.")
        else:  # SQLite sorts every number before every text.
            required.append((f"name = ? AND value {sign} ? AND value < ''", [name, number]))
    days = either.pop(DAY, [])
    for name, wanted in either.items():
        test, values = _equals(name, wanted)
        if "" in wanted:
            found.append((f"({_has(test)} OR NOT {_has('name = ?')})", [*values, name]))
        else:
            required.append((test, values))
    rarest = _rarest(db, required)
    for clause in required:
        test, values = clause
        leads = clause is rarest
        found.append((f"key IN (SELECT run FROM label_index WHERE {test})" if leads else _has(test), values))
    created = "+created" if rarest else "created"  # "+" keeps SQLite from leading with the index by date.
    if days:
        ranges = " OR ".join([f"({created} >= ? AND {created} < ?)"] * len(days))
        found.append((f"({ranges})", [parse_time(day, end) for day in days for end in (False, True)]))
    if since:
        found.append((f"{created} >= ?", [parse_time(since)]))
    if until:
        found.append((f"{created} < ?", [parse_time(until, end=True)]))
    return found


def _parse_condition(text: str) -> tuple[str, str, str]:
    if not (match := _CONDITION.fullmatch(text)) or not match[1].strip():
        raise LabelError(f"{text[:80]!r} is not a filter on a label, such as version=2 or helpful<0.5.")
    return clean_text(match[1]), match[2] or "", clean_text(match[3] or "")


def _equals(name: str, texts: list[str]) -> Clause:
    values = [*texts, *(number for number in map(parse_number, texts) if number is not None)]
    return f"name = ? AND value IN ({', '.join('?' * len(values))})", [name, *values]


def _has(test: str) -> str:
    return f"EXISTS (SELECT 1 FROM label_index WHERE run = runs.key AND {test})"


def _rarest(db: Database, required: list[Clause]) -> Clause | None:
    """Count each with a growing limit, so that a common label costs little more than the rarest."""
    for limit in (MAX_LOOKED_UP // 100, MAX_LOOKED_UP // 5, MAX_LOOKED_UP):
        for clause in required:
            sql = f"SELECT count(*) FROM (SELECT 1 FROM label_index WHERE {clause[0]} LIMIT ?)"
            if db.execute(sql, [*clause[1], limit]).fetchone()[0] < limit:
                return clause
    return None


def run_row(row: sqlite3.Row) -> RunRow:
    """Read the columns of a `RunRow`, which end in the day, the texts of the index, and the scores."""
    id, created, status, origin, thread, revision, correct, unclear, *measures, day, indexed, scores = row
    calls, tool_calls, tokens, estimated, cost, unpriced, seconds, *ending, settings, setup = measures
    parent_id, end_reason, source, mark, failed, by_model, uncounted = ending
    return RunRow(
        *(id, created, status, origin, thread, revision, None if correct is None else bool(correct)),
        *(bool(unclear), calls, tool_calls, tokens, bool(estimated), cost, unpriced, seconds),
        *(parent_id, end_reason, source, None if mark is None else bool(mark), bool(failed), bool(by_model)),
        *(uncounted, sys.intern(settings), setup),
        labels=json.loads(indexed) | ({DAY: day} if day else {}),
        scores=json.loads(scores),
    )


def facets(db: Database, where: str, values: list[Any], most: int) -> list[Facet]:
    """Return the labels and scores of the runs that match, and then their settings."""
    counts: dict[tuple[str, bool], list[tuple[str, int]]] = defaultdict(list)
    sql = f"""WITH chosen AS MATERIALIZED (SELECT key, created FROM runs WHERE {where})
        SELECT name, iif(value < '', NULL, value), count(*) FROM chosen CROSS JOIN label_index ON run = key
        GROUP BY 1, 2
        UNION ALL SELECT '{DAY}', coalesce({DAY_OF_RUN}, '?'), count(*) FROM chosen GROUP BY 2
        ORDER BY 3 DESC, 2"""
    for name, value, runs in db.execute(sql, values):
        counts[name, value is None].append((value, runs))
    found = [
        Facet(name, is_setting(name), score, sum(n for _, n in seen), len(seen), [] if score else seen[:most])
        for (name, score), seen in counts.items()
    ]
    return sorted(found, key=lambda facet: (facet.setting, facet.score, -facet.runs, facet.name))
