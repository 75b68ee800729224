"""Imports a file of runs: tells its format, and stores all of its runs or none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from playground.errors import UsageError
from playground.traces import limits, native_json, redaction
from playground.traces.archives import Unpacker, named
from playground.traces.importers import anthropic, atif, inspect, langfuse, langsmith, openai
from playground.traces.messages import is_message
from playground.traces.otlp import wire
from playground.traces.otlp.receiver import Receiver
from playground.traces.reconstruct import assemble
from playground.traces.records import ImportedTrace
from storage import Store
from storage.originals import Packed, Packer
from storage.records import Run, Trace


@dataclass(frozen=True)
class Source:
    label: str
    how: str
    """How to get such a file, in one line of plain text."""
    claims: Callable[[object], bool]
    read: Callable[[Sequence[object]], Iterator[ImportedTrace]] | None = None
    """None for the two that are stored by ways of their own."""


def _is_otlp(item: object) -> bool:
    return isinstance(item, ExportTraceServiceRequest) or wire.is_otlp(item)


OURS = Source("Agent Playground", "Export a run as JSON, here or on another computer.", native_json.is_ours)
OTLP = Source(
    "OpenTelemetry",
    "OTLP as JSON, JSON Lines or protobuf, from the Collector's file exporter or from Tempo.",
    _is_otlp,
)
SOURCES = (
    OURS,
    OTLP,
    Source(
        inspect.LABEL, "The .eval or .json file in your task's logs folder.", inspect.claims, inspect.read
    ),
    Source(
        atif.LABEL,
        "A trajectory.json, or a zip of a Harbor trial or job, with its rewards.",
        atif.claims,
        atif.read,
    ),
    Source(langfuse.LABEL, "Open the trace and download it as JSON.", langfuse.claims, langfuse.read),
    Source(
        langsmith.LABEL,
        "Fetch a trace's runs with its SDK, inputs and outputs included, and save them as JSON, one a line.",
        langsmith.claims,
        langsmith.read,
    ),
    Source(
        anthropic.LABEL,
        "Save the request as JSON, with the last reply added to its messages.",
        anthropic.claims,
        anthropic.read,
    ),
    Source(
        openai.LABEL,
        "Save your list of messages with json.dump. Files from tau-bench and SWE-agent are such lists.",
        openai.claims,
        openai.read,
    ),
)
"""The first that claims an item reads it."""


def sorted_out(documents: list[Any]) -> dict[Source, list[Any]]:
    """A file is one item, or a list of them as an array or as lines. Loose messages are one chat."""
    items = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    if items and is_message(items[0]) and not _claimant(items[0]):
        items = [items]
    found: dict[Source, list[Any]] = {}
    for place, item in enumerate(items, 1):
        if source := _claimant(item):
            found.setdefault(source, []).append(item)
        elif atif.is_result(item):
            raise UsageError(atif.ALONE)
        elif item != {} and item != []:  # An exporter with no spans to send writes an empty request.
            raise _unknown(f"Its record {place:,}" if found else "It")
    if not found:
        raise UsageError("It holds no runs.")
    return found


def _claimant(item: object) -> Source | None:
    return next((source for source in SOURCES if source.claims(item)), None)


def _unknown(what: str) -> UsageError:
    *others, last = (source.label for source in SOURCES)
    return UsageError(f"{what} is in an unknown format. The known ones are {', '.join(others)} and {last}.")


READING, STORING = 0.1, 0.8
"""The shares of the work that are done when these begin."""


@dataclass(frozen=True)
class Imported:
    stored: tuple[str, ...]
    """The ids of the runs that are new, or that gained spans or a verdict."""
    known: int
    """How many of the file's runs were there already."""


@dataclass(frozen=True)
class Progress:
    phrase: str
    share: float
    result: Imported | None = None
    """Only in the last one."""


@dataclass
class _Batch:
    """All that a file holds, ready to be written."""

    runs: dict[str, tuple[Trace, list[Packed]]] = field(default_factory=dict)
    verdicts: dict[str, ImportedTrace] = field(default_factory=dict)
    """For stored runs that had none, such as a trajectory that first came without its trial's result."""
    exports: list[dict[str, Any]] = field(default_factory=list)
    spans: ExportTraceServiceRequest = field(default_factory=ExportTraceServiceRequest)
    count: int = 0


def import_file(store: Store, name: str, data: bytes) -> Iterator[Progress]:
    """Raises a `UsageError` that names the file.

    No transaction is open at a yield, so the caller may stop there, or go on in another thread.
    """
    limits.check_size(name, len(data))
    yield Progress(f"Reading {name}", 0)
    batch = _Batch()
    with named(name):
        groups = []
        for member, documents in Unpacker().parts(data):
            with named(member):
                groups += [(member, *group) for group in sorted_out(documents).items()]
        done, total = 0, sum(len(items) for _, _, items in groups)
        for member, source, items in groups:
            with named(member):
                for share in _gather(store, batch, source, items):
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


def _gather(store: Store, batch: _Batch, source: Source, items: list[Any]) -> Iterator[float]:
    """Yields the share of the items that is done, at most a hundred times."""
    pieces = list(source.read(items)) if source.read else items
    for place, piece in enumerate(pieces):
        if place % (len(pieces) // 100 + 1) == 0:
            yield place / len(pieces)
        if isinstance(piece, ImportedTrace):
            batch.count += 1
            if not store.runs.has(piece.id):
                if piece.id not in batch.runs or piece.verdict_note:
                    piece = redaction.hide_in_run(piece)
                    batch.runs[piece.id] = assemble(piece), _packed(piece)
            elif piece.verdict is not None and _lacks_verdict(store.runs.read(piece.id)):
                batch.verdicts[piece.id] = piece
        elif source is OURS:
            batch.count += len(runs) if isinstance(runs := piece.get("runs"), list) else 1
            batch.exports.append(piece)
        else:
            batch.spans.MergeFrom(wire.from_json(piece) if isinstance(piece, dict) else piece)


def _lacks_verdict(run: Run) -> bool:
    return run.verdict is None and not run.spec["expected"]


def _packed(foreign: ImportedTrace) -> list[Packed]:
    packer = Packer()
    return [packer.pack(span.id, span.kind, span.original) for span in foreign.spans if span.original]


def _write(store: Store, batch: _Batch) -> list[str]:
    """Exports and spans each have a transaction of their own, which is locked only after they are read."""
    has_spans = bool(batch.spans.resource_spans)
    alone = not (batch.runs or batch.verdicts) and len(batch.exports) + has_spans <= 1
    stored = []
    with nullcontext() if alone else store.db.transaction():
        for trace, packed in batch.runs.values():
            if not store.runs.has(trace.run.id):
                store.add_trace(trace)
                store.originals.put(trace.run.id, packed)
                stored.append(trace.run.id)
        for id, judged in batch.verdicts.items():
            store.runs.update(id, verdict=judged.verdict, score_note=judged.verdict_note)
            stored.append(id)
        for export in batch.exports:
            stored += native_json.load(store, export)
        if has_spans:
            reached = Receiver(store).receive(batch.spans)
            batch.count += len(reached)
            stored += [id for id, grew in reached.items() if grew]
    store.db.tidy()
    return stored


def _summary(result: Imported) -> str:
    count, known = len(result.stored), result.known
    there = f"{known:,} {'was' if known == 1 else 'were'} there already"
    if not count:
        return f"nothing new; {there}."
    return f"imported {count:,} run{'s' * (count > 1)}{f'; {there}' * bool(known)}."
