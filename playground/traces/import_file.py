"""Imports a file of runs: detects its format, and stores all of its runs or none."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from playground.errors import UsageError
from playground.formatting import plural
from playground.parsing.loose_json import Record, first, record, records, text_at
from playground.parsing.messages import is_message
from playground.service.checks import VERDICT_COLUMNS, checked_import
from playground.traces import limits, native_json, redaction, versions
from playground.traces.archives import Unpacker, errors_prefixed
from playground.traces.documents import Documents, NotALog
from playground.traces.importers import (
    anthropic,
    atif,
    har,
    inspect,
    jaeger,
    langfuse,
    langsmith,
    mlflow,
    openai,
    otel_sdk,
)
from playground.traces.importers.logs import claude_code, codex, gemini_cli, openhands
from playground.traces.log_file import ArchiveFiles, LogFile
from playground.traces.otlp import wire
from playground.traces.otlp.receiver import Receiver
from playground.traces.reconstruct import labels_of, reconstruct_run
from playground.traces.records import ImportedTrace
from playground.traces.revisions import has_grown, loses_subagents, revise_run
from storage import Store
from storage.labels import FILE
from storage.originals import Packed, Packer
from storage.records import LabelValue, Run, Trace


@dataclass(frozen=True)
class FileFormat:
    """A format that can be imported: how to recognise an item of it, and how to read such items."""

    label: str
    how: str
    """How to get such a file, in one line of plain text."""
    claims: Callable[[object], bool]
    read: Callable[[Sequence[object]], Iterator[ImportedTrace]] | None = None
    """Reads runs that are complete. Our own JSON and OTLP have no reader, but their own ways in."""
    read_log: Callable[[Sequence[object], LogFile], Iterator[ImportedTrace]] | None = None
    """Reads all the records of a log, whose runs keep their ids as it grows."""
    main_log: Callable[[PurePath, Record], PurePath | None] | None = None
    """Given a file and its first record, returns the log that it is part of, as a subagent's file is.

    Its name may hold `*`.
    """
    to_otlp: Callable[[Record], Record] | None = None
    """Converts an item of spans to an OTLP request in JSON."""

    @property
    def is_spans(self) -> bool:
        return self is OTLP or self.to_otlp is not None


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
        jaeger.LABEL, "Open the trace and download it as JSON.", jaeger.claims, to_otlp=jaeger.to_otlp
    ),
    FileFormat(
        mlflow.LABEL,
        "Save what mlflow.get_trace(id).to_json() returns.",
        mlflow.claims,
        to_otlp=mlflow.to_otlp,
    ),
    FileFormat(
        otel_sdk.LABEL,
        "What ConsoleSpanExporter prints, or a trace that Monocle or any-agent saved.",
        otel_sdk.claims,
        to_otlp=otel_sdk.to_otlp,
    ),
    FileFormat(
        har.LABEL,
        "A recording of calls to OpenAI's, Anthropic's or Gemini's API, from a browser, a proxy or Polly.js.",
        har.claims,
        read_log=har.read,
    ),
    *(
        FileFormat(agent.LABEL, how, agent.claims, read_log=agent.read, main_log=agent.main_log)
        for agent, how in (
            (claude_code, "A session's .jsonl file, or a folder of them, from ~/.claude/projects."),
            (codex, "A rollout file, or a folder of them, from ~/.codex/sessions."),
            (gemini_cli, "A session file, or a project's chats folder, from ~/.gemini/tmp."),
            (openhands, "A trajectory in JSON, or a conversation's folder of events."),
        )
    ),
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


class PartOfLog(Exception):
    """The file is read with another one, its main log."""

    def __init__(self, main: PurePath) -> None:
        self.main = main


def group_by_format(documents: Documents, file: LogFile) -> dict[FileFormat, list[Any]]:
    """Groups a file's items by their format. Loose messages are one chat.

    Logs and spans are written bit by bit, so what cannot be read in them is counted and left out.
    Anything else is read whole or not at all.
    """
    items = documents.items
    source = next(filter(None, map(_detect_format, items)), None)
    if source and source.read_log:
        return {source: file.items_of(documents)}
    lenient = bool(source and source.is_spans)
    if lenient:
        file.items_of(documents)
    elif documents.problem:
        raise documents.problem
    if items and is_message(items[0]) and not _detect_format(items[0]):
        items = [items]
    found: dict[FileFormat, list[Any]] = {}
    for place, item in enumerate(items, 1):
        if source := _detect_format(item):
            found.setdefault(source, []).append(item)
        elif atif.is_result(item):
            raise UsageError(atif.RESULT_WITHOUT_TRAJECTORY)
        elif item in ({}, []):  # An exporter with no spans to send writes an empty request.
            continue
        elif lenient:
            file.skip_unknown(first(item, "type"))
        else:
            raise (
                UsageError(_unknown_format(f"Its record {place:,}"))
                if found
                else NotALog(_unknown_format("It"))
            )
    if not found:
        raise NotALog(NO_RUNS)
    return found


def _detect_format(item: object) -> FileFormat | None:
    return next((source for source in FORMATS if source.claims(item)), None)


def _unknown_format(what: str) -> str:
    *others, last = (source.label for source in FORMATS)
    return f"{what} is in an unknown format. The known ones are {', '.join(others)} and {last}."


NO_RUNS = "It holds no runs."
READING, STORING = 0.1, 0.8
"""The progress at which each of these phases begins."""


@dataclass(frozen=True)
class Imported:
    stored: tuple[str, ...]
    """The ids of the runs that are new, or that gained spans or a verdict."""
    already_stored: int
    """How many of the file's runs were there already."""
    grown: int = field(default=0, compare=False)
    """How many of the stored runs are earlier ones that gained something."""
    refused: tuple[str, ...] = ()
    """For a folder, the name and the cause of each file that could not be read."""
    found: tuple[str, ...] = field(default=(), compare=False)
    """The ids of all of the file's runs, new or not."""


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
    logs: set[str] = field(default_factory=set)
    """Those of `runs` that may replace an earlier version."""
    versions: dict[str, str] = field(default_factory=dict)
    """Entries for `known_versions`."""
    verdicts: dict[str, ImportedTrace] = field(default_factory=dict)
    """For stored runs that had none, such as a trajectory that first came without its trial's result."""
    gains: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The columns for runs that an earlier release stored without their expected actions."""
    exports: list[dict[str, Any]] = field(default_factory=list)
    spans: ExportTraceServiceRequest = field(default_factory=ExportTraceServiceRequest)
    span_formats: set[str] = field(default_factory=set)
    labels: dict[str, dict[str, LabelValue]] = field(default_factory=dict)
    """What the file says of stored runs, which may lack some of it."""
    found: list[str] = field(default_factory=list)
    count: int = 0
    grown: int = 0


def import_file(
    store: Store,
    name: str,
    data: bytes,
    file: LogFile | None = None,
    *,
    among: Collection[PurePath] = (),
    only: str = "",
) -> Iterator[Progress]:
    """Imports a file, and yields its progress. Raises a `UsageError` that names the file.

    `file` is its place on disk, if it has one. If it is a part of a log that is `among` the files being
    imported, `PartOfLog` is raised. `only` is the label of the one format to accept.

    No transaction is open at a yield, so the caller may stop there, or go on in another thread.
    """
    limits.check_size(name, len(data))
    yield Progress(f"Reading {name}", 0)
    batch, file = _Batch(), file or LogFile(PurePath(name))
    with errors_prefixed(name):
        groups = [group for group in _groups(data, file, among) if only in ("", group.source.label)]
        done, total = 0, sum(len(group.items) for group in groups)
        del data
        while groups:  # Each is dropped once it is read, since a log's records take much memory.
            group = groups.pop(0)
            size, label = len(group.items), group.source.label
            with errors_prefixed(group.member):
                for share in _add_to_batch(store, batch, group, f"{Path(name).absolute()}/{group.member}"):
                    share = READING + (STORING - READING) * (done + share * size) / total
                    yield Progress(f"Reading {name} as {label}", share)
            done += size
        scopes = (scope for resource in batch.spans.resource_spans for scope in resource.scope_spans)
        if not batch.count and not any(scope.spans for scope in scopes):
            raise NotALog(f"{NO_RUNS} {file.skipped.sentence()}".strip())
        yield Progress(f"Storing {name}", STORING)
        stored = _write(store, batch)
    result = Imported(tuple(stored), batch.count - len(stored), batch.grown, found=tuple(batch.found))
    yield Progress(f"{name}: {summary(result)} {file.skipped.sentence()}".strip(), 1, result)


@dataclass
class _Group:
    """The items of one format in a file, or in one member of an archive."""

    member: str
    file: LogFile
    source: FileFormat
    items: list[Any]


def _groups(data: bytes, file: LogFile, among: Collection[PurePath]) -> list[_Group]:
    """Unpacks and sorts a file's items. The members of an archive that are not logs are passed over."""
    parts = list(Unpacker().parts(data))
    members = {PurePath(member): documents for member, documents in parts if member}
    archive, groups, others = ArchiveFiles(members), [], []
    for member, documents in parts:
        inner = LogFile(PurePath(member), archive, file.skipped) if member else file
        try:
            with errors_prefixed(member):
                if not (main := _main_log(documents, inner.path, members if member else among)):
                    found = group_by_format(documents, inner)
                    groups += [_Group(member, inner, *group) for group in found.items()]
                elif not member:
                    raise PartOfLog(main)
        except NotALog as error:
            others.append(error)
    if others and not groups:
        raise others[0]
    file.skip("file that is in no known format", len(others))
    return groups


def _main_log(documents: Documents, path: PurePath, among: Collection[PurePath]) -> PurePath | None:
    for item in documents.items:
        if source := _detect_format(item):
            main = source.main_log and source.main_log(path, record(item))
            if main and main not in among and "*" in main.name:
                named = (
                    one for one in among if fnmatchcase(one.name, main.name) and one.parent == main.parent
                )
                main = next((one for one in named if one != path), None)
            return main if main and main != path and main in among else None
    return None


def _add_to_batch(store: Store, batch: _Batch, group: _Group, path: str) -> Iterator[float]:
    """Reads items into the batch. Yields the share of them that is done, at most a hundred times."""
    source, pieces = group.source, group.items
    if source.read_log:
        pieces = list(source.read_log(pieces, group.file))
    elif source.read:
        pieces = list(source.read(pieces))
    group.items = []
    may_grow = bool(source.read) and source.label != inspect.LABEL  # Inspect writes only finished samples.
    own = {piece.id for piece in pieces} if may_grow else set()
    for place, piece in enumerate(pieces):
        if place % (len(pieces) // 100 + 1) == 0:
            yield place / len(pieces)
        if isinstance(piece, ImportedTrace):
            if may_grow and not store.runs.has(piece.id):
                piece = _as_version(store, batch, piece, path * (len(pieces) == 1), own)
            batch.count += 1
            batch.found.append(piece.id)
            if not source.read_log and store.runs.has(piece.id):
                batch.labels[piece.id] = labels_of(redaction.hide_in_run(piece)).values
            if source.read_log:
                trace, packed = _reconstruct(store, piece)
                if piece.id not in batch.runs or has_grown(batch.runs[piece.id][0], trace):
                    batch.runs[piece.id] = trace, packed
                    batch.logs.add(piece.id)
            elif not store.runs.has(piece.id):
                if piece.id not in batch.runs or piece.verdict_note:
                    batch.runs[piece.id] = _reconstruct(store, piece)
            elif piece.verdict is not None and _lacks_verdict(store.runs.read(piece.id)):
                batch.verdicts[piece.id] = piece
            elif piece.id not in batch.runs and (gained := _gained(store, piece)):
                batch.gains[piece.id] = gained
        elif source is NATIVE:
            batch.count += len(runs) if isinstance(runs := piece.get("runs"), list) else 1
            batch.exports.append(piece)
            batch.found += [text_at(one, "trace.run.id") for one in records(runs)]
        else:
            batch.span_formats.add(source.label)
            piece = source.to_otlp(piece) if source.to_otlp else piece
            batch.spans.MergeFrom(wire.from_json(piece) if isinstance(piece, dict) else piece)


def _as_version(store: Store, batch: _Batch, piece: ImportedTrace, path: str, own: set[str]) -> ImportedTrace:
    """Gives a run the id of the stored one that it is a version of, if any, and enters what it adds.

    `own` has the ids of the file's runs, none of which is a version of another.
    """
    if not (key := versions.opening_key(piece, path)):
        return piece
    known = versions.known_versions(store)
    id = (seen := known.get(piece.id)) or known.get(key)
    if id and id not in own and store.runs.has(id):
        old, (new, packed) = store.trace(id), _reconstruct(store, replace(piece, id=id))
        if seen or versions.is_same_run(old, new):
            own.add(id)
            batch.versions[piece.id] = id
            if has_grown(old, new):
                batch.runs[id] = new, packed
                batch.logs.add(id)
            return replace(piece, id=id)
    batch.versions[key] = piece.id
    return piece


def _gained(store: Store, piece: ImportedTrace) -> dict[str, Any]:
    if not (piece.thread or piece.expected_calls is not None):
        return {}
    run = store.runs.read(piece.id)
    thread = {"thread": piece.thread} if piece.thread and not run.thread else {}
    if piece.expected_calls is None or run.checks or run.spec.get("expected_calls") is not None:
        return thread
    spec = run.spec | {"expected_calls": [call.model_dump(mode="json") for call in piece.expected_calls]}
    new = checked_import(store, replace(store.trace(run.id), run=replace(run, spec=spec))).run
    return thread | {name: getattr(new, name) for name in ("spec", *VERDICT_COLUMNS)}


def _lacks_verdict(run: Run) -> bool:
    return (run.verdict is None or run.score_source == "check") and not run.spec["expected"]


def _reconstruct(store: Store, imported: ImportedTrace) -> tuple[Trace, list[Packed]]:
    """Returns the run and its packed originals, with their secrets hidden."""
    imported, packer = redaction.hide_in_run(imported), Packer()
    packed = [packer.pack(span.id, span.kind, span.original) for span in imported.spans if span.original]
    return checked_import(store, reconstruct_run(imported)), packed


def _write(store: Store, batch: _Batch) -> list[str]:
    """Stores the batch, all or nothing, and returns the ids of the runs that changed.

    An export or a set of spans on its own opens its own transaction, which locks only after it is read.
    """
    has_spans = bool(batch.spans.resource_spans)
    alone = (
        not (batch.runs or batch.verdicts or batch.gains or batch.labels or batch.versions)
        and len(batch.exports) + has_spans <= 1
    )
    stored = []
    with nullcontext() if alone else store.db.transaction():
        for trace, packed in batch.runs.values():
            if not store.runs.has(trace.run.id):
                store.add_trace(trace)
                store.originals.put(trace.run.id, packed)
                stored.append(trace.run.id)
            elif trace.run.id in batch.logs and _grow(store, trace, packed):
                stored.append(trace.run.id)
                batch.grown += 1
        for id, judged in batch.verdicts.items():
            store.runs.update(id, verdict=judged.verdict, score_note=judged.verdict_note, score_source="")
            stored.append(id)
        for id, columns in batch.gains.items():
            store.runs.update(id, **columns)
            stored.append(id)
        for id, values in batch.labels.items():
            if store.labels.put([id], values, FILE) and id not in stored:
                stored.append(id)
                batch.grown += 1
        for key, id in batch.versions.items():
            versions.known_versions(store).put(key, id)
        for export in batch.exports:
            stored += native_json.load(store, export)
        if has_spans:
            source = min(batch.span_formats) if len(batch.span_formats) == 1 else OTLP.label
            reached = Receiver(store, source=source).receive(batch.spans)
            batch.count += len(reached)
            batch.found += reached
            stored += [id for id, grew in reached.items() if grew]
    store.db.checkpoint()
    return list(dict.fromkeys(stored))


def _grow(store: Store, new: Trace, packed: list[Packed]) -> bool:
    """Stores a log's run over its earlier version, and returns whether it had anything to add."""
    if not has_grown(old := store.trace(new.run.id), new):
        return False
    if loses_subagents(old, new):
        raise UsageError(f"It came without the subagents' files of run {old.run.id}. Import its folder.")
    revise_run(store, old, new)
    kept = store.originals.packed(new.run.id)
    if kept != packed[: len(kept)]:
        store.originals.clear(new.run.id)
        kept = []
    store.originals.put(new.run.id, packed[len(kept) :])
    return True


def summary(result: Imported) -> str:
    new, grown, old = len(result.stored) - result.grown, result.grown, result.already_stored
    clauses = (
        f"imported {plural(new, 'run')}" * bool(new),
        f"added to {plural(grown, 'run')}" * bool(grown),
        "nothing new" * (not result.stored),
        f"{old:,} {'was' if old == 1 else 'were'} there already" * bool(old),
    )
    return "; ".join(filter(None, clauses)) + "."
