"""Reads and stores the scores, labels and verdicts of a request to `/v1/scores`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypedDict

from playground.errors import UsageError
from playground.parsing.loose_json import Record
from storage import Store, StoreError
from storage.labels import MAX_NAME_CHARACTERS, checked, parse_number
from storage.posted_scores import VERDICT, Kind
from storage.records import LabelValue, storable
from storage.secrets import hide
from storage.thread_ids import MAX_ID_CHARACTERS
from storage.trace_ids import plain_trace_id

MAX_SCORES = 10_000
"""The most scores, labels and verdicts in one request."""
_RUN = ("run_id", "run", "runId")
_TRACE = ("trace_id", "trace", "traceId")
_THREAD = ("thread_id", "thread", "threadId", "session_id", "sessionId", "conversation_id")
_NOTE = ("comment", "reason", "explanation", "note")
_VERDICT = ("verdict", "correct")
_VERDICTS = {
    **dict.fromkeys(("right", "correct", "pass", "passed", "true", "1", "1.0"), 1.0),
    **dict.fromkeys(("wrong", "incorrect", "fail", "failed", "false", "0", "0.0"), 0.0),
    **dict.fromkeys(("unclear", "none"), None),
}


class Refusal(TypedDict):
    index: int
    """The place of its object in the request, from 0."""
    name: str
    error: str


@dataclass
class Receipt:
    accepted: int = 0
    waiting: int = 0
    """How many of those are for a trace or a thread that has not arrived."""
    refused: list[Refusal] = field(default_factory=list)


def store_scores(store: Store, body: object) -> Receipt:
    """Stores all that is valid, and names the rest. Raises `UsageError` if the request is of no use."""
    items = _items(body)
    if sum(1 for item in items for _ in _entries(item)) > MAX_SCORES:
        raise UsageError(f"A request may hold {MAX_SCORES:,} scores and labels.")
    receipt = Receipt()
    with store.db.transaction():
        for index, item in enumerate(items):
            for kind, name, value in _entries(item):
                try:
                    name_and_value = _checked(kind, name, value)
                    assert isinstance(item, dict)
                    note = str(_first(item, _NOTE) or "")
                    runs = store.posted_scores.add(*_target(store, item), *name_and_value, note)
                except (UsageError, StoreError) as error:
                    shown = hide(storable(str(name or "")))[:MAX_NAME_CHARACTERS]
                    receipt.refused.append({"index": index, "name": shown, "error": hide(str(error))})
                else:
                    receipt.accepted += 1
                    receipt.waiting += not runs
    return receipt


def _items(body: object) -> list[object]:
    """Returns the request's objects. Those in a list under `scores` share the id that stands beside it."""
    if not isinstance(body, dict | list):
        raise UsageError('The body must be an object, a list of them, or {"scores": [...]}.')
    items: list[object] = []
    for outer in body if isinstance(body, list) else [body]:
        if not isinstance(outer, dict) or not isinstance(outer.get("scores"), list):
            items.append(outer)
            continue
        rest = {key: value for key, value in outer.items() if key != "scores"}
        target = {key: rest[key] for key in (*_RUN, *_TRACE, *_THREAD) if key in rest}
        for inner in outer["scores"]:
            shares = isinstance(inner, dict) and _first(inner, (*_RUN, *_TRACE, *_THREAD)) is None
            items.append(inner | target if shares else inner)
        items += [rest] * any(key in rest for key in ("labels", *_VERDICT))
    return items


def _entries(item: object) -> Iterator[tuple[str, object, object]]:
    """Yields the kind, name and value of all that an object gives. What cannot be read is of kind "error"."""
    if not isinstance(item, dict):
        yield "error", "", "It is not an object."
        return
    found: list[tuple[str, object, object]] = [("verdict", key, item[key]) for key in _VERDICT if key in item]
    name, score = _first(item, ("name", "key")), _first(item, ("score", "value"))
    categorical = str(item.get("dataType") or item.get("data_type")).upper() in ("CATEGORICAL", "TEXT")
    if score is not None:
        kind = "verdict" if name in _VERDICT else "label" if categorical else "score"
        found.append((kind, "score" if name is None and "score" in item else name, score))
    elif "label" in item:
        found.append(("label", name, item["label"]))
    elif name is not None and not found:
        found.append(("error", name, f"The score {str(name)[:MAX_NAME_CHARACTERS]!r} has no value."))
    for kind in ("score", "label"):
        if isinstance(several := item.get(f"{kind}s"), dict):
            found += [(kind, *pair) for pair in several.items()]
        elif several is not None:
            found.append(("error", f"{kind}s", f"'{kind}s' must be an object of names and values."))
    yield from found or [("error", "", "It has no name and value, and no verdict, scores or labels.")]


def _checked(kind: str, name: object, value: object) -> tuple[str, LabelValue | None]:
    if kind == "error":
        raise UsageError(str(value))
    if kind == "verdict":
        if (word := str(value).strip().lower()) not in _VERDICTS:
            raise UsageError(f"{name!r} must be true, false, right, wrong or unclear.")
        return VERDICT, _VERDICTS[word]
    if kind == "label":
        return checked(name, str(value).lower() if isinstance(value, int | float) else value)
    name, _ = checked(name, None)
    number = parse_number(value) if isinstance(value, str) else value
    if not isinstance(number, int | float):
        raise UsageError(f'The score {name!r} is not a number. Send text as "label", or under "labels".')
    return checked(name, number)


def _target(store: Store, item: Record) -> tuple[Kind, str]:
    """Returns what an object is about. Of several ids, that of a run or a trace outranks a thread's."""
    run = _first(item, (*_RUN, *_TRACE))
    given = _first(item, _THREAD) if run is None else run
    if isinstance(given, bool) or not isinstance(given, str | int) or not str(given).strip():
        raise UsageError("It needs a run_id, a trace_id or a thread_id, as text.")
    if len(id := storable(str(given).strip())) > MAX_ID_CHARACTERS:
        raise UsageError(f"Its id is over {MAX_ID_CHARACTERS} characters long.")
    if run is None:
        return "thread", id
    trace_id = plain_trace_id(id)
    if re.fullmatch(r"[0-9a-f]{32}", trace_id) or store.posted_scores.has_target(trace_id):
        return "run", trace_id
    if _first(item, _RUN) is None and not store.runs.has(id):
        raise UsageError(f"The trace id {id!r} is not 32 hexadecimal digits, and no stored run has it.")
    return "run", store.runs.read(id).id


def _first(item: Record, keys: tuple[str, ...]) -> object:
    return next((item[key] for key in keys if item.get(key) is not None), None)
