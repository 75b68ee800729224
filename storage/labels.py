"""Labels and scores: their rules, who may change them, and the index by which runs are selected.

A run's row holds its own. The table `label_index` repeats them beside the run's settings, and a change to
what `indexed` gives needs a migration that fills it again.
"""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from storage.errors import StoreError
from storage.records import (
    AGENT_PREFIX,
    OWN_MODEL,
    LabelOrigin,
    LabelValue,
    Origin,
    Run,
    digest,
    storable,
)
from storage.secrets import Redactor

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
