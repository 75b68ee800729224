"""Hides the secrets in spans' originals, which the database cannot look into."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message import Message as Protobuf
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from playground.traces.records import ImportedTrace
from storage import Store
from storage.originals import Packed, Packer, unpacked
from storage.records import ModelDetail, Trace, changed, toolset_digest
from storage.secrets import Redactor, may_hold_secret


def redactor_for(store: Store, run_ids: Iterable[str]) -> Redactor:
    """Returns a redactor that knows the secrets named in the runs' originals.

    Their messages may quote such a secret with no name beside it.
    """
    redactor = Redactor()
    for run_id in run_ids:
        for _, original in unpacked(store.originals.packed(store.runs.get(run_id).id)):
            _hide_in_original(original, redactor)
    return redactor


def hide_in_run(run: ImportedTrace) -> ImportedTrace:
    """Hides the secrets in a run read from a file.

    One that an original names is hidden in its messages too.
    """
    if not (suspects := [span.original for span in run.spans if may_hold_secret(span.original)]):
        return run
    redactor = Redactor()
    redactor.hide(suspects)  # Knowing the secrets beforehand saves a second pass over the whole run.
    return redactor.hide(run)


def hide_in_originals(originals: Mapping[str, bytes], redactor: Redactor) -> dict[str, bytes]:
    """Hides the secrets in spans of JSON or protobuf. A secret that one of them names is hidden in all."""
    found_before = len(redactor.found)
    hidden = {id: _hide_in_original(original, redactor) for id, original in originals.items()}
    if len(redactor.found) > found_before:
        hidden = {id: _hide_in_original(original, redactor) for id, original in hidden.items()}
    return hidden


def hide_in_packed(rows: list[Packed], redactor: Redactor) -> list[Packed]:
    """Like `hide_in_originals`, for stored rows. They are packed again only if one holds a secret."""
    if not sum(_hide_in_original(original, redactor) is not original for _, original in unpacked(rows)):
        return rows
    packer, chains = Packer(), dict[str | None, str]()
    for row in rows:
        chains[row.step_id] = chains.get(row.base, row.step_id)
    return [
        packer.pack(id, chains[id], _hide_in_original(original, redactor)) for id, original in unpacked(rows)
    ]


def with_current_digests(trace: Trace) -> Trace:
    """Recomputes the digests under which toolsets are stored, since hiding a secret changes them."""
    names = {old: toolset_digest(tools) for old, tools in trace.toolsets.items()}
    if all(old == new for old, new in names.items()):
        return trace
    steps = (
        changed(step, detail=changed(step.detail, toolset=names[step.detail.toolset]))
        if isinstance(step.detail, ModelDetail) and step.detail.toolset
        else step
        for step in trace.steps
    )
    toolsets = {names[old]: tools for old, tools in trace.toolsets.items()}
    return replace(trace, steps=tuple(steps), toolsets=toolsets)


def _hide_in_original(original: bytes, redactor: Redactor) -> bytes:
    if not redactor.may_change(original):
        return original
    if original.startswith((b"{", b"[", b'"')):
        return redactor.hide(original)
    try:
        spans = ResourceSpans.FromString(original)
    except DecodeError:
        return redactor.hide(original)
    return spans.SerializeToString() if _hide_in_message(spans, "", redactor) else original


def _hide_in_message(message: Protobuf, name: str, redactor: Redactor) -> bool:
    """Hides secrets in a protobuf message in place, and returns whether it found any.

    `name` is the attribute that the message is the value of.
    """
    found, is_pair = False, isinstance(message, KeyValue)
    value: Any
    for field, value in message.ListFields():
        if field.message_type:
            inner = message.key if isinstance(message, KeyValue) else name
            for item in [value] if isinstance(value, Protobuf) else value:
                found |= _hide_in_message(item, inner, redactor)
        elif isinstance(value, str) or isinstance(message, AnyValue):  # Other bytes are ids.
            hidden = redactor.hide(value, "" if is_pair else name)
            if hidden is not value:
                setattr(message, field.name, hidden)
                found = True
    return found
