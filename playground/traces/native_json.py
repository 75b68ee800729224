"""Reads and writes our own JSON format, which holds every stored row of a run."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from google.protobuf.message import DecodeError
from pydantic import ValidationError

from playground.errors import UsageError
from playground.runtime.spec import validation_message
from playground.service.price_state import recheck_costs
from playground.service.specs import read_spec
from playground.traces import redaction
from playground.traces.records import Span
from playground.traces.span_tree import SpanTree
from storage import Store, StoreError
from storage.labels import LabelSet
from storage.migrations import UpgradedTrace, recovered_labels
from storage.originals import Packed, unpacked
from storage.records import ModelDetail, Trace, decode, encode, toolset_digest
from storage.secrets import Redactor

FORMAT, VERSION = "agent-playground", 1
MAX_ORIGINAL_BYTES = 4_000_000_000
"""The limit on a file's original spans, unpacked."""

_REQUIRED_SETTINGS = (
    *("task", "expected", "model", "base_url", "strategy", "options", "tools"),
    *("memory", "memory_options", "budget", "limits"),
)
"""The settings that every stored spec has had."""


@dataclass(frozen=True)
class _ExportedRun:
    trace: UpgradedTrace
    originals: tuple[tuple[str, str | None, str], ...] = ()
    """The rows of the `originals` table, with their data in Base64."""


@dataclass(frozen=True)
class _Export:
    format: str
    version: int
    runs: tuple[_ExportedRun, ...]


def dump(store: Store, run_ids: Iterable[str]) -> bytes:
    runs = []
    for run_id in run_ids:
        run_id = store.runs.get(run_id).id
        with store.db.transaction(write=False):
            trace, packed = store.trace(run_id), store.originals.packed(run_id)
        trace, packed = _without_secrets(trace, packed)
        runs.append(
            _ExportedRun(trace, tuple((r.step_id, r.base, b64encode(r.data).decode()) for r in packed))
        )
    return encode(_Export(FORMAT, VERSION, tuple(runs)), indent=1).encode() + b"\n"


def _without_secrets(trace: Trace, packed: list[Packed]) -> tuple[Trace, list[Packed]]:
    packed = redaction.hide_in_packed(packed, redactor := Redactor())
    return redaction.with_current_digests(redactor.hide(trace)), packed


def is_native(document: object) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def load(store: Store, document: dict[str, Any]) -> list[str]:
    """Stores all of an export's runs or none, and returns the ids of those that were new."""
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise UsageError(f"It was written by a newer release (format {version}). Upgrade Agent Playground.")
    try:
        runs = [
            _without_secrets(_validate_trace(exported.trace), _decode_originals(exported))
            for exported in decode(json.dumps(document), _Export).runs
        ]
    except ValidationError as error:
        raise UsageError(f"It is not a whole export. {validation_message(error)}") from None
    added = []
    with store.db.transaction():
        for trace, packed in runs:
            if not store.runs.has(trace.run.id):
                store.add_trace(_with_labels(trace, packed))
                store.originals.put(trace.run.id, packed)
                added.append(trace.run.id)
        if any(trace.run.unpriced_calls for trace, _ in runs):
            recheck_costs(store)
    return added


def _with_labels(trace: Trace, packed: list[Packed]) -> Trace:
    """Drops labels that cannot be stored, and finds those of an import that an earlier release exported."""
    run = trace.run
    labels = LabelSet.of(run).cleaned()
    if run.imported and labels == LabelSet():
        with suppress(DecodeError, IndexError):
            originals = (original for _, original in unpacked(packed))
            labels = recovered_labels(run.source, run.name, run.score_note, originals)
    return replace(trace, run=replace(run, **vars(labels)))


def _decode_originals(exported: _ExportedRun) -> list[Packed]:
    try:
        rows = [Packed(id, base, b64decode(data, validate=True)) for id, base, data in exported.originals]
        size = 0
        for _, original in unpacked(rows):
            if (size := size + len(original)) > MAX_ORIGINAL_BYTES:
                raise UsageError(f"Its spans unpack to over {MAX_ORIGINAL_BYTES // 10**9} GB, the limit.")
        if len({row.step_id for row in rows}) == len(rows):
            return rows
    except (ValueError, StoreError):
        pass
    raise UsageError(f"The original spans of run {exported.trace.run.id} are damaged.")


def _validate_trace(trace: Trace) -> Trace:
    """Checks what every view takes for granted, since a file may have been edited. Raises UsageError."""
    run, steps = trace.run, trace.steps
    SpanTree([Span(step.id, "", "other", step.parent_id) for step in steps])
    positions: dict[str, set[int]] = {entry.conversation: set() for entry in trace.entries}
    for entry in trace.entries:
        positions[entry.conversation].add(entry.position)
    calls = [step.detail for step in steps if isinstance(step.detail, ModelDetail)]
    ranges = [
        (call.conversation, span) for call in calls for span in (*call.offered, *call.sent, *call.retrieved)
    ]
    ranges += [(entry.conversation, span) for entry in trace.entries for span in entry.replaces]
    problems = {
        "an id that is not letters and digits": not (run.id.isascii() and run.id.isalnum()),
        "two steps with one number or id": min(len({s.number for s in steps}), len({s.id for s in steps}))
        < len(steps),
        "a gap or a repeat in a conversation": sum(map(len, positions.values())) < len(trace.entries)
        or any(max(places) - min(min(places), 0) + 1 != len(places) for places in positions.values()),
        "a call whose messages are missing": not all(
            first <= last and {first, last} <= positions.get(name, set()) for name, (first, last) in ranges
        ),
        "a call whose tools are missing": not {call.toolset for call in calls} <= {None, *trace.toolsets}
        or any(name != toolset_digest(tools) for name, tools in trace.toolsets.items()),
    }
    if problem := next((text for text, found in problems.items() if found), None):
        raise UsageError(f"Run {run.id[:40]} has {problem}.")
    spec = read_spec(run.spec).model_dump(mode="json")
    run = replace(run, spec={name: spec[name] for name in _REQUIRED_SETTINGS} | run.spec)
    if run.busy:
        steps = tuple(replace(step, status="stopped") if step.status == "running" else step for step in steps)
        error = "It was exported while it was going. Its finished steps are kept."
        run = replace(run, status="interrupted", end_reason="interrupted", error=error)
        run = replace(run, question=None, activity=None, progress=None)
    uncounted, unpriced = sum(step.uncounted for step in steps), sum(step.unpriced for step in steps)
    return replace(trace, run=replace(run, uncounted_calls=uncounted, unpriced_calls=unpriced), steps=steps)
