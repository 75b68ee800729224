"""Labels and scores: their rules, who may change them, and the index by which runs are selected.

A run's row holds its own. The table `label_index` repeats them beside the run's settings, and a change to
what `indexed` gives needs a migration that fills it again.
"""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from storage.errors import StoreError
from storage.records import (
    AGENT_PREFIX,
    OWN_MODEL,
    LabelOrigin,
    LabelValue,
    Origin,
    Run,
    decode,
    digest,
    encode,
    storable,
)
from storage.secrets import Redactor

if TYPE_CHECKING:
    from storage.database import Database

MAX_NAME_CHARACTERS, MAX_VALUE_CHARACTERS, MAX_NOTE_CHARACTERS = 64, 500, 2000
MAX_LABELS = 200
"""The most labels and scores on one run. Its file may give half of them."""
MAX_SETTING_CHARACTERS = 120
MAX_SCORE = 1e100
"""Sums and squares of scores up to this size stay finite."""
FILE, PERSON = LabelOrigin("file"), LabelOrigin("person")
DAY = "day"
SETTINGS = ("agent", "strategy", "model", "memory", "source", "task", DAY, "temperature", "budget", "tools")
_OPTIONS = ("options", "memory_options")
COLUMNS = ("task", "spec", "model", "source", "labels", "scores")
"""The columns of `runs` that the index is made from."""
SOURCE = f"SELECT key, {', '.join(COLUMNS)} FROM runs"
_OF_TASK = ("task_set", "task_id")
_UNKNOWN = (None, "", "unknown", "Model unknown", OWN_MODEL)


class LabelError(StoreError):
    """A label, a score or a filter is not valid. The message names it."""


def is_setting(name: str) -> bool:
    return name in SETTINGS or name.partition(".")[0] in _OPTIONS


def clean_text(text: str) -> str:
    """Return a name or a value as it is stored, so that texts which look the same are equal."""
    return unicodedata.normalize(
        "NFC", " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", storable(text)).split())
    )


def checked(name: object, value: object) -> tuple[str, LabelValue | None]:
    """Return a name and its value as they are stored. Empty text becomes None. Raises `LabelError`."""
    if not isinstance(name, str) or not (name := clean_text(name)):
        raise LabelError("A label or a score needs a name.")
    shown = repr(name[:MAX_NAME_CHARACTERS])
    if len(name) > MAX_NAME_CHARACTERS:
        raise LabelError(f"The name {shown}… is over {MAX_NAME_CHARACTERS} characters long.")
    if re.search(r"[=<>!]", name):
        raise LabelError(f"The name {shown} cannot hold =, <, > or !.")
    if name == DAY:
        raise LabelError("The name 'day' is kept for the date of a run.")
    if isinstance(value, str):
        if len(value := clean_text(value)) > MAX_VALUE_CHARACTERS:
            raise LabelError(f"The label {shown} is over {MAX_VALUE_CHARACTERS} characters long.")
        return name, value or None
    if value is None:
        return name, None
    if not isinstance(value, int | float):
        raise LabelError(f"The value of {shown} is neither text nor a number.")
    if name in SETTINGS:
        raise LabelError(f"The score {shown} has the name of a setting. Choose another.")
    if not abs(value) <= MAX_SCORE:
        raise LabelError(f"The score {shown} must be a finite number, up to {MAX_SCORE:g}.")
    return name, float(value)


def usable(values: Mapping[str, object], most: int = MAX_LABELS // 2) -> dict[str, LabelValue]:
    """Return those of a file's labels and scores that can be stored. The rest stay in its originals."""
    kept: dict[str, LabelValue] = {}
    for name, given in values.items():
        with suppress(LabelError):
            name, value = checked("score." * (name in SETTINGS and not isinstance(given, str)) + name, given)
            if value is not None and len(kept) < most:
                kept[name] = value
    return Redactor().hide(kept)


def parse_number(text: str) -> float | None:
    with suppress(ValueError):
        return number if math.isfinite(number := float(text)) else None
    return None


def value_text(value: LabelValue) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


@dataclass(frozen=True)
class LabelSet:
    """The three fields of a run that hold its labels and scores."""

    labels: dict[str, str] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    label_origins: dict[str, LabelOrigin] = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run) -> LabelSet:
        return cls(run.labels, run.scores, run.label_origins)

    @property
    def values(self) -> dict[str, LabelValue]:
        return {**self.labels, **self.scores}

    def cleaned(self) -> LabelSet:
        """Return the set without what cannot be stored, since a file may have been edited."""
        kept = LabelSet().merged(usable(self.values, MAX_LABELS))
        return replace(kept, label_origins=Redactor().hide(self.label_origins))

    def inherited(self, origin: Origin) -> LabelSet:
        """Return the labels that a run made from this one starts with.

        A resumption is the same run, and a follow-up is the same agent on another task. A fork is the same
        task with a change, so it must not count towards its parent's version. No judgement is inherited.
        """
        names = {
            "resume": self.labels.keys(),
            "follow-up": self.labels.keys() - {*_OF_TASK, "trial", "experiment", "setting"},
            "fork": _OF_TASK,
        }.get(origin, ())
        labels = {
            name: text
            for name, text in self.labels.items()
            if name in names and self.label_origins.get(name, FILE).by in ("file", "person")
        }
        return LabelSet(labels, {}, {name: PERSON for name in labels if name in self.label_origins})

    def merged(self, values: Mapping[str, LabelValue | None], origin: LabelOrigin = FILE) -> LabelSet:
        """Return the set with checked values in it, where None removes one.

        Only a person changes what a person has set or removed, and a file changes only its own.
        """
        merged, origins = self.values, dict(self.label_origins)
        for name, value in values.items():
            holder = origins.get(name, FILE).by
            if (holder == "person" and origin.by != "person") or (origin.by == "file" and holder != "file"):
                continue
            if value is not None:
                merged[name] = value
            elif merged.pop(name, None) is None:
                continue
            if origin == FILE or (value is None and origin.by != "person"):
                origins.pop(name, None)
            else:
                origins[name] = origin
        return LabelSet(
            {name: value for name, value in merged.items() if isinstance(value, str)},
            {name: value for name, value in merged.items() if not isinstance(value, str)},
            origins,
        )


def indexed(row: Sequence[Any]) -> list[tuple[int, str, LabelValue]]:
    """Return the rows of the index for a row of `SOURCE`. A run's own label outranks a setting."""
    key, task, spec, model, source, labels, scores = row
    spec, labels = json.loads(spec), json.loads(labels)
    strategy = str(spec.get("strategy") or "")
    if "task_id" in labels:
        task = "/".join(labels[name] for name in _OF_TASK if name in labels)
    settings = {"task": task, "model": model, "source": source or "Playground"}
    settings |= {name: spec.get(name) for name in ("strategy", "memory", "budget")}
    if strategy.startswith(AGENT_PREFIX):
        settings["agent"] = strategy.removeprefix(AGENT_PREFIX)
    elif not source:
        settings["temperature"] = spec.get("temperature")
        settings["tools"] = " + ".join(sorted(spec.get("tools") or ()))
        settings |= {f"{kind}.{name}": v for kind in _OPTIONS for name, v in (spec.get(kind) or {}).items()}
    texts = {name: _setting_text(value) for name, value in settings.items() if value not in _UNKNOWN}
    return [(key, *pair) for pair in (texts | labels | json.loads(scores)).items()]


def _setting_text(value: object) -> str:
    """A long value is cut, and a digest keeps it apart from others that begin alike."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False).removesuffix(".0")
    text = clean_text(text)
    return text if len(text) <= MAX_SETTING_CHARACTERS else f"{text[:100].rstrip()}… {digest(text)[:8]}"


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

    def of(self, run_id: str) -> dict[str, LabelValue]:
        """Return a run's labels and scores, with its settings."""
        sql = "SELECT label_index.name, value FROM runs JOIN label_index ON run = key WHERE id = ?"
        return dict(self._db.execute(sql, [run_id]).fetchall())
