"""Imports a file of runs: detects its format, and stores all of its runs or none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from playground.errors import UsageError
from playground.parsing.messages import is_message
from playground.service.checks import VERDICT_COLUMNS, checked_import
from playground.traces import limits, native_json, redaction
from playground.traces.archives import Unpacker, errors_prefixed
from playground.traces.importers import anthropic, atif, inspect, langfuse, langsmith, openai
from playground.traces.otlp import wire
from playground.traces.otlp.receiver import Receiver
from playground.traces.reconstruct import reconstruct_run
from playground.traces.records import ImportedTrace
from storage import Store
from storage.originals import Packed, Packer
from storage.records import Run, Trace


@dataclass(frozen=True)
class FileFormat:
    """A format that can be imported: how to recognise an item of it, and how to read such items."""

    label: str
    how: str
    """How to get such a file, in one line of plain text."""
    claims: Callable[[object], bool]
    read: Callable[[Sequence[object]], Iterator[ImportedTrace]] | None = None
    """None for our own JSON and for OTLP, which have their own ways into the store."""


def _is_otlp(item: object) -> bool:
    return isinstance(item, ExportTraceServiceRequest) or wire.is_otlp(item)


NATIVE = FileFormat(
    "Agent Playground", "Export a run as JSON, here or on another computer.", native_json.is_native
)
OTLP = FileFormat(
    "OpenTelemetry",
    "OTLP as JSON, JSON Lines or protobuf, from the Collector's file exporter or from Tempo.",
    _is_otlp,
)
FORMATS = (
    NATIVE,
    OTLP,
    FileFormat(
        inspect.LABEL, "The .eval or .json file in your task's logs folder.", inspect.claims, inspect.read
    ),
    FileFormat(
        atif.LABEL,
        "A trajectory.json, or a zip of a Harbor trial or job, with its rewards.",
        atif.claims,
        atif.read,
    ),
    FileFormat(langfuse.LABEL, "Open the trace and download it as JSON.", langfuse.claims, langfuse.read),
    FileFormat(
        langsmith.LABEL,
        "Fetch a trace's runs with its SDK, inputs and outputs included, and save them as JSON, one a line.",
        langsmith.claims,
        langsmith.read,
    ),
    FileFormat(
        anthropic.LABEL,
        "Save the request as JSON, with the last reply added to its messages.",
        anthropic.claims,
        anthropic.read,
    ),
    FileFormat(
        openai.LABEL,
        "Save your list of messages with json.dump. Files from tau-bench and SWE-agent are such lists.",
        openai.claims,
        openai.read,
    ),
)
"""An item is read by the first format that claims it."""


def group_by_format(documents: list[Any]) -> dict[FileFormat, list[Any]]:
    """Groups a file's items by their format.

    A file is one item, or a list of them as an array or as lines. Loose messages are one chat.
    """
    items = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    if items and is_message(items[0]) and not _detect_format(items[0]):
        items = [items]
    found: dict[FileFormat, list[Any]] = {}
    for place, item in enumerate(items, 1):
        if source := _detect_format(item):
            found.setdefault(source, []).append(item)
        elif atif.is_result(item):
            raise UsageError(atif.RESULT_WITHOUT_TRAJECTORY)
        elif item != {} and item != []:  # An exporter with no spans to send writes an empty request.
            raise _unknown_format(f"Its record {place:,}" if found else "It")
    if not found:
        raise UsageError("It holds no runs.")
    return found


def _detect_format(item: object) -> FileFormat | None:
    return next((source for source in FORMATS if source.claims(item)), None)


def _unknown_format(what: str) -> UsageError:
    *others, last = (source.label for source in FORMATS)
    return UsageError(f"{what} is in an unknown format. The known ones are {', '.join(others)} and {last}.")


READING, STORING = 0.1, 0.8
"""The progress at which each of these phases begins."""


@dataclass(frozen=True)
class Imported:
    stored: tuple[str, ...]
    """The ids of the runs that are new, or that gained spans or a verdict."""
    already_stored: int
    """How many of the file's runs were there already."""


@dataclass(frozen=True)
class Progress:
    phrase: str
    share: float
    result: Imported | None = None
    """Set only in the last report."""


@dataclass
class _Batch:
    """The runs and spans of one file, ready to be stored."""

    runs: dict[str, tuple[Trace, list[Packed]]] = field(default_factory=dict)
    verdicts: dict[str, ImportedTrace] = field(default_factory=dict)
    """For stored runs that had none, such as a trajectory that first came without its trial's result."""
    gains: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The columns for runs that an earlier release stored without their labels and expected actions."""
    exports: list[dict[str, Any]] = field(default_factory=list)
    spans: ExportTraceServiceRequest = field(default_factory=ExportTraceServiceRequest)
    count: int = 0


def import_file(store: Store, name: str, data: bytes) -> Iterator[Progress]:
    """Imports a file, and yields its progress. Raises a `UsageError` that names the file.

    No transaction is open at a yield, so the caller may stop there, or go on in another thread.
    """
    limits.check_size(name, len(data))
    yield Progress(f"Reading {name}", 0)
    batch = _Batch()
    with errors_prefixed(name):
        groups = []
        for member, documents in Unpacker().parts(data):
            with errors_prefixed(member):
                groups += [(member, *group) for group in group_by_format(documents).items()]
        done, total = 0, sum(len(items) for _, _, items in groups)
        for member, source, items in groups:
            with errors_prefixed(member):
                for share in _add_to_batch(store, batch, source, items):
                    share = READING + (STORING - READING) * (done + share * len(items)) / total
                    yield Progress(f"Reading {name} as {source.label}", share)
            done += len(items)
        scopes = (scope for resource in batch.spans.resource_spans for scope in resource.scope_spans)
        if not batch.count and not any(scope.spans for scope in scopes):
            raise UsageError("It holds no runs.")
        yield Progress(f"Storing {name}", STORING)
        stored = _write(store, batch)
    result = Imported(tuple(stored), batch.count - len(stored))
    yield Progress(f"{name}: {_summary(result)}", 1, result)


def _add_to_batch(store: Store, batch: _Batch, source: FileFormat, items: list[Any]) -> Iterator[float]:
    """Reads items into the batch. Yields the share of them that is done, at most a hundred times."""
    pieces = list(source.read(items)) if source.read else items
    for place, piece in enumerate(pieces):
        if place % (len(pieces) // 100 + 1) == 0:
            yield place / len(pieces)
        if isinstance(piece, ImportedTrace):
            batch.count += 1
            if not store.runs.has(piece.id):
                if piece.id not in batch.runs or piece.verdict_note:
                    piece = redaction.hide_in_run(piece)
                    batch.runs[piece.id] = (
                        checked_import(store, reconstruct_run(piece)),
                        _pack_originals(piece),
                    )
            elif piece.verdict is not None and _lacks_verdict(store.runs.read(piece.id)):
                batch.verdicts[piece.id] = piece
            elif (piece.labels or piece.expected_calls is not None) and (gained := _gained(store, piece)):
                batch.gains[piece.id] = gained
        elif source is NATIVE:
            batch.count += len(runs) if isinstance(runs := piece.get("runs"), list) else 1
            batch.exports.append(piece)
        else:
            batch.spans.MergeFrom(wire.from_json(piece) if isinstance(piece, dict) else piece)


def _gained(store: Store, piece: ImportedTrace) -> dict[str, Any]:
    if (run := store.runs.read(piece.id)).labels or run.checks:
        return {}
    calls = piece.expected_calls
    spec = run.spec | {
        "expected_calls": None if calls is None else [call.model_dump(mode="json") for call in calls]
    }
    new = checked_import(
        store, replace(store.trace(run.id), run=replace(run, spec=spec, labels=piece.labels))
    ).run
    return {name: getattr(new, name) for name in ("spec", "labels", *VERDICT_COLUMNS)}


def _lacks_verdict(run: Run) -> bool:
    return (run.verdict is None or run.score_source == "check") and not run.spec["expected"]


def _pack_originals(imported: ImportedTrace) -> list[Packed]:
    packer = Packer()
    return [packer.pack(span.id, span.kind, span.original) for span in imported.spans if span.original]


def _write(store: Store, batch: _Batch) -> list[str]:
    """Stores the batch, all or nothing, and returns the ids of the runs that changed.

    An export or a set of spans on its own opens its own transaction, which locks only after it is read.
    """
    has_spans = bool(batch.spans.resource_spans)
    alone = not (batch.runs or batch.verdicts or batch.gains) and len(batch.exports) + has_spans <= 1
    stored = []
    with nullcontext() if alone else store.db.transaction():
        for trace, packed in batch.runs.values():
            if not store.runs.has(trace.run.id):
                store.add_trace(trace)
                store.originals.put(trace.run.id, packed)
                stored.append(trace.run.id)
        for id, judged in batch.verdicts.items():
            store.runs.update(id, verdict=judged.verdict, score_note=judged.verdict_note, score_source="")
            stored.append(id)
        for id, columns in batch.gains.items():
            store.runs.update(id, **columns)
            stored.append(id)
        for export in batch.exports:
            stored += native_json.load(store, export)
        if has_spans:
            reached = Receiver(store).receive(batch.spans)
            batch.count += len(reached)
            stored += [id for id, grew in reached.items() if grew]
    store.db.checkpoint()
    return stored


def _summary(result: Imported) -> str:
    count, already_stored = len(result.stored), result.already_stored
    there = f"{already_stored:,} {'was' if already_stored == 1 else 'were'} there already"
    if not count:
        return f"nothing new; {there}."
    return f"imported {count:,} run{'s' * (count > 1)}{f'; {there}' * bool(already_stored)}."
