"""Takes OTLP spans as they arrive, into runs that grow. Runs whose trace ids repeat are told apart.

OpenTelemetry's Python SDK draws ids from the `random` module, so a program that seeds it sends the same
trace id and span ids each time it runs. Only their times then show that two spans are not one sent twice.

A late span can change how earlier ones are read, so a run is always reconstructed whole. To do that for every
request would take quadratic time. So a request that adds to a long run, and does not bring its root span,
commits only the originals. They are pending until `catch_up` makes steps of them, a moment later. Meanwhile
the run is running, even if its root span came first.
"""

import sqlite3
import threading
import time
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans
from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan

from playground.analysis.history import MessageIndex
from playground.errors import UsageError
from playground.logs import get_logger
from playground.traces.otlp.reader import SpanReader, split_spans
from playground.traces.reconstruct import reconstruct_run
from playground.traces.records import ImportedTrace, Span
from playground.traces.redaction import hide_in_originals
from playground.traces.revisions import revise_run
from playground.traces.span_tree import check_nesting, check_span_count
from storage import Store
from storage.errors import StoreError
from storage.originals import Packed, Packer, Progress, unpacked
from storage.records import Trace, changed, digest
from storage.secrets import Redactor
from storage.thread_ids import OTLP_SOURCE

log = get_logger(__name__)

MAX_CANDIDATES = 100
"""A span is compared with this many of the runs that began before it."""

SOURCE = OTLP_SOURCE
ROOT_SPAN_WAIT_SECONDS = 120
"""How long after its last span a run that lacks its root span counts as still running."""
MAX_SHORT_RUN_SPANS = 256
"""A run with no more spans than this is reconstructed for every request."""
PENDING_SECONDS, PENDING_SECONDS_PER_SPAN = 1.5, 1 / 4000
"""How long spans stay pending: the longer of these, so that reconstruction takes a bounded share of time."""
RETRY_SECONDS = 30
MAX_HELD_RUNS, MAX_HELD_SPANS = 200, 30_000
"""Limits on the runs held in memory between requests. Any other run is read back when it grows."""
MAX_DELETED = 8
"""The search for the runs of one trace id ends after this many ids in a row that are not in use."""
MAX_NEIGHBOURS = 32
"""New spans are compared with this many earlier runs of their trace id, and as many later ones."""
Refuse = Callable[[int, str], None]
"""A callback that is told how many spans cannot be stored, and why."""


@dataclass(frozen=True)
class SpanKey:
    """Where and when a span ran. Two spans with equal keys are one that was sent twice."""

    id: str
    start: int
    end: int = field(compare=False)
    parent: str = field(compare=False)
    resource: int = field(compare=False)
    """A hash of what describes its process."""
    name: str = field(compare=False)

    @classmethod
    def of(cls, original: bytes) -> "SpanKey":
        whole = ResourceSpans.FromString(original)
        return cls.of_span(whole.scope_spans[0].spans[0], hash(whole.resource.SerializeToString()))

    @classmethod
    def all_in(cls, request: ExportTraceServiceRequest) -> Iterator["SpanKey"]:
        """Yields the keys of a request's spans, in the order of `split_spans`."""
        for whole in request.resource_spans:
            resource = hash(whole.resource.SerializeToString())
            yield from (cls.of_span(span, resource) for scope in whole.scope_spans for span in scope.spans)

    @classmethod
    def of_span(cls, span: OtlpSpan, resource: int) -> "SpanKey":
        start, parent = span.start_time_unix_nano, span.parent_span_id.hex() * any(span.parent_span_id)
        end = max(start, span.end_time_unix_nano)
        return cls(span.span_id.hex(), start, end, parent, resource, span.name)


class _SpanGroup:
    """The spans that `partition` has put in one run so far."""

    def __init__(self) -> None:
        self.steps: dict[str, SpanKey] = {}
        self.end, self.has_top = 0, False
        self._by_id: dict[str, list[SpanKey]] = defaultdict(list)

    def add(self, span: SpanKey) -> None:
        self.steps[f"{span.id}-{span.start}" if span.id in self.steps else span.id] = span
        self._by_id[span.id].append(span)
        self.end, self.has_top = max(self.end, span.end), self.has_top or not span.parent

    def misfit(self, span: SpanKey) -> tuple[bool, bool, int, bool] | None:
        """Scores how badly a span fits this run; smaller is likelier. None if it cannot belong here."""
        parents = self._by_id.get(span.parent, [])[-MAX_CANDIDATES:]
        inside = any(span.end <= parent.end for parent in parents)
        distance, same_id = max(span.start - self.end, 0), self.steps.get(span.id)
        # A program that seeds again while it runs repeats ids inside one run.
        if same_id and not (inside and same_id.resource == span.resource):
            return None
        if not span.parent and not self.has_top and distance:
            return None
        elsewhere = next(iter(self.steps.values())).resource != span.resource
        return not inside, same_id is not None, distance, elsewhere


def partition(spans: Iterable[SpanKey]) -> list[dict[str, SpanKey]]:
    """Returns each run's spans by their step ids. The order of `spans` makes no difference."""
    runs: list[_SpanGroup] = []
    for span in sorted(set(spans), key=lambda span: (span.start, -span.end, bool(span.parent), span.id)):
        fits = [(misfit, run) for run in runs[-MAX_CANDIDATES:] if (misfit := run.misfit(span))]
        if not fits:
            runs.append(_SpanGroup())
        (min(fits, key=lambda pair: pair[0])[1] if fits else runs[-1]).add(span)
    return [run.steps for run in runs]


def run_ids(trace_id: str) -> Iterator[str]:
    """Yields the ids that the runs of one trace id take, in turn."""
    yield trace_id
    place = 1
    while True:
        yield digest(trace_id, place := place + 1)


def other_trace_id(trace_id: str, stored: Iterable[SpanKey], sent: Iterable[SpanKey]) -> str | None:
    """Returns another trace id for the sent spans, if one has a stored span's id and start but not its name.

    Traces from fixtures, or made under a frozen clock, share both. A span may be renamed until it ends.
    """
    names = {key: key.name for key in stored if key.end > key.start}
    clashes = [key.name for key in sent if names.get(key, key.name) != key.name]
    return digest(trace_id, min(clashes)) if clashes else None


def relink_parents(spans: list[Span]) -> list[Span]:
    """Where ids repeat inside a run, gives each span the latest parent of that id which was still open."""
    if not any("-" in span.id for span in spans):
        return spans
    begun: dict[str, list[Span]] = defaultdict(list)
    linked = []
    for span in sorted(spans, key=lambda span: (span.started or 0, -(span.ended or 0))):
        parents = begun[span.parent or ""][-MAX_CANDIDATES:][::-1]
        still_open = (one for one in parents if (one.ended or 0) >= (span.ended or 0))
        linked.append(changed(span, parent=next(still_open, parents[0]).id) if parents else span)
        begun[span.id.partition("-")[0]].append(span)
    return linked


@dataclass
class _GrowingRun:
    """A run that may still receive spans, with the caches that make that cheap."""

    reader: SpanReader = field(default_factory=SpanReader)
    packer: Packer = field(default_factory=Packer)
    redactor: Redactor = field(default_factory=Redactor)
    message_index: MessageIndex = field(default_factory=MessageIndex)
    spans: dict[str, Span] = field(default_factory=dict)
    keys: dict[str, SpanKey] = field(default_factory=dict)
    """By step id, like `spans`."""
    trace: Trace | None = None
    """The run as it is stored."""
    progress: Progress = field(default_factory=Progress)
    """How far the stored run had got when `trace` was read or written."""

    def read(self, span_id: str, original: bytes, key: SpanKey | None = None) -> None:
        self.keys[span_id] = key or SpanKey.of(original)
        self.spans[span_id] = self.reader.read(original, span_id)

    def linked_spans(self) -> list[Span]:
        return relink_parents(
            sorted(self.spans.values(), key=lambda span: (span.started or 0, span.ended or 0))
        )

    def reconstruct(self, run_id: str, awaited: float | None) -> Trace:
        """`awaited` is until when the run waits for its root span, if it lacks one."""
        trace = reconstruct_run(ImportedTrace(run_id, SOURCE, tuple(self.linked_spans())), self.message_index)
        if awaited and all(span.parent for span in self.spans.values()):
            return replace(trace, run=changed(trace.run, status="running", awaited=awaited))
        return trace


@dataclass(frozen=True)
class _Change:
    run: _GrowingRun
    trace: Trace | None
    """None if the new spans are left pending."""
    awaited: float | None
    packed: list[Packed]
    replaces_originals: bool
    """Whether it has lost spans to another run, so that `packed` replaces all of its originals."""


@dataclass
class _Plan:
    """What a request does to the runs of one trace id."""

    progress: dict[str, Progress] = field(default_factory=dict)
    """How far each run had got when this was worked out."""
    changes: dict[str, _Change] = field(default_factory=dict)
    emptied: list[str] = field(default_factory=list)
    reached: list[str] = field(default_factory=list)
    """The runs that hold the request's spans, new or not."""


def _fail(count: int, cause: str) -> None:
    raise UsageError(cause)


class Receiver:
    """Stores OTLP spans as runs. With `live`, more spans may follow, so a run waits for its root span."""

    def __init__(self, store: Store, live: bool = False, source: str = SOURCE) -> None:
        """`source` is that of the runs which it begins, and one of `OTLP_SOURCES`."""
        self._store, self._live, self._source = store, live, source
        self._held: dict[str, _GrowingRun] = {}
        self._timers: dict[str, threading.Timer] = {}
        self._lock = threading.Lock()

    def take(self, request: ExportTraceServiceRequest, refuse: Refuse = _fail) -> list[str]:
        """Commits the request's new spans in one transaction, and returns the runs that gained any."""
        return [id for id, grew in self.receive(request, refuse).items() if grew]

    def receive(self, request: ExportTraceServiceRequest, refuse: Refuse = _fail) -> dict[str, bool]:
        """As `take`, but returns every run that holds one of the spans, with whether it gained any."""
        traces: dict[str, dict[SpanKey, bytes]] = defaultdict(dict)
        nameless = 0
        for key, (trace_id, _, original) in zip(SpanKey.all_in(request), split_spans(request), strict=True):
            nameless += not trace_id
            traces[trace_id].setdefault(key, original)
        if traces.pop("", None):
            refuse(nameless, "A span needs a trace id of 16 bytes and a span id of 8, not all zeros.")
        with self._lock:
            # Reading takes most of the time, so it is done before the database is locked.
            plans = {id: self._plan(id, sent, refuse) for id, sent in traces.items()}
            with self._store.db.transaction():
                for id, plan in plans.items():
                    if any(self._is_stale(*seen) for seen in plan.progress.items()):
                        plans[id] = plan = self._plan(id, traces[id], refuse)
                    for run_id, change in plan.changes.items():
                        self._write(run_id, change)
                    if plan.emptied:
                        self._store.runs.delete(*plan.emptied)
            made = {id: change for plan in plans.values() for id, change in plan.changes.items()}
            self._hold(made)
        if any(not change.awaited for change in made.values()):
            self._store.db.checkpoint()
        return {id: id in made for plan in plans.values() for id in plan.reached}

    def catch_up(self, run_id: str) -> None:
        """Makes steps of a run's pending spans, unless another process writes to the run meanwhile."""
        with self._lock:
            self._cancel_timer(run_id)
            if not self._store.originals.progress(run_id).pending:
                return
            run = self._current(run_id)
            trace = run.reconstruct(run_id, self._store.runs.read(run_id).awaited)
            with self._store.db.transaction():
                if not run.trace or self._is_stale(run_id, run.progress):
                    return
                revise_run(self._store, run.trace, trace)
            run.trace, run.progress = trace, Progress(len(run.spans))
        if not trace.run.awaited:
            self._store.db.checkpoint()

    def _catch_up_after(self, run_id: str, seconds: float) -> None:
        def attempt() -> None:
            try:
                self.catch_up(run_id)
            except (sqlite3.DatabaseError, StoreError) as error:
                log.warning("The pending spans of run %s have to wait: %s", run_id, error)
                with self._lock:
                    self._catch_up_after(run_id, RETRY_SECONDS)

        if run_id not in self._timers:
            self._timers[run_id] = timer = threading.Timer(seconds, attempt)
            timer.daemon = True  # If the process ends first, the next one to open the store catches up.
            timer.start()

    def _cancel_timer(self, run_id: str) -> None:
        if timer := self._timers.pop(run_id, None):
            timer.cancel()

    def _is_stale(self, run_id: str, progress: Progress) -> bool:
        """Whether another process has written to the run, or a person has deleted it."""
        return self._store.originals.progress(run_id) != progress

    def _plan(self, trace_id: str, sent: dict[SpanKey, bytes], refuse: Refuse) -> _Plan:
        runs = {id: self._current(id) for id in self._runs_of(trace_id, sent)}
        stored = {key for run in runs.values() for key in run.keys.values()}
        if other := other_trace_id(trace_id, stored, sent):
            return self._plan(other, sent, refuse)
        new = [key for key in sent if key not in stored]
        wanted = (
            self._assign_spans(trace_id, runs, new) if new else {id: run.keys for id, run in runs.items()}
        )
        plan = _Plan(
            progress={id: runs[id].progress if id in runs else Progress() for id in (*runs, *wanted)},
            emptied=[id for id, run in runs.items() if run.keys and id not in wanted],
            reached=[id for id, keys in wanted.items() if any(key in sent for key in keys.values())],
        )
        losing = {id for id, run in runs.items() if not run.keys.items() <= wanted.get(id, {}).items()}
        originals = dict(sent)
        for id in losing:
            kept = unpacked(self._store.originals.packed(id))
            originals |= {SpanKey.of(original): original for _, original in kept}
        try:
            for id, keys in wanted.items():
                run = runs.get(id) or _GrowingRun()
                if keys != run.keys:
                    # Drop the run from memory. It is held again only once this change is committed.
                    self._held.pop(id, None)
                    run = _GrowingRun(trace=run.trace) if id in losing else run
                    added = {step: key for step, key in keys.items() if step not in run.keys}
                    plan.changes[id] = self._change(id, run, added, originals, id in losing)
        except UsageError as error:
            refuse(len(new), f"Trace {trace_id}: {error}")
            return _Plan()
        return plan

    def _runs_of(self, trace_id: str, sent: dict[SpanKey, bytes]) -> list[str]:
        """The stored runs of this trace id that the spans could belong to. There is seldom more than one."""
        found, missing = [], 0
        for id in run_ids(trace_id):
            missing = 0 if self._store.runs.has(id) else missing + 1
            if missing == MAX_DELETED:
                break
            found += [id] * (not missing)
        if len(found) <= 2 * MAX_NEIGHBOURS:
            return found
        began = sorted((self._store.runs.read(id).created, id) for id in found)
        places = [bisect(began, (key.start / 1e9, "")) for key in sent]
        return [id for _, id in began[max(min(places) - MAX_NEIGHBOURS, 0) : max(places) + MAX_NEIGHBOURS]]

    def _assign_spans(
        self, trace_id: str, runs: dict[str, _GrowingRun], new: list[SpanKey]
    ) -> dict[str, dict[str, SpanKey]]:
        """Returns the spans that each run is to have. A stored run keeps its id, and with it its notes."""
        owners = {key: id for id, run in runs.items() for key in run.keys.values()}
        spans = [*owners, *new]
        if len(runs) < 2 and len(by_id := {key.id: key for key in spans}) == len(spans):
            return {next(iter(runs), trace_id): by_id}
        free = (id for id in run_ids(trace_id) if not self._store.runs.has(id))
        shared: dict[str, dict[str, SpanKey]] = {}
        for keys in partition(spans):
            held = Counter(owners[key] for key in keys.values() if key in owners)
            shared[next((id for id, _ in held.most_common() if id not in shared), "") or next(free)] = keys
        return shared

    def _change(
        self,
        run_id: str,
        run: _GrowingRun,
        added: dict[str, SpanKey],
        originals: dict[SpanKey, bytes],
        replaces_originals: bool,
    ) -> _Change:
        is_long = len(run.spans) > MAX_SHORT_RUN_SPANS
        check_span_count(len(run.spans) + len(added))  # Before they are read, which is the slow part.
        sent = {id: originals[key] for id, key in added.items()}
        hidden = hide_in_originals(sent, run.redactor)
        for id, original in hidden.items():
            run.read(id, original, added[id] if original is sent[id] else None)
        packed = [run.packer.pack(id, run.spans[id].kind, original) for id, original in hidden.items()]
        awaited = time.time() + ROOT_SPAN_WAIT_SECONDS
        if self._live and is_long and all(run.spans[id].parent for id in added):
            check_nesting(run.linked_spans())  # Spans that could never become steps are not acknowledged.
            return _Change(run, None, awaited, packed, replaces_originals)
        trace = run.reconstruct(run_id, awaited if self._live else None)
        return _Change(run, trace, trace.run.awaited, packed, replaces_originals)

    def _current(self, run_id: str) -> _GrowingRun:
        """The stored run, from memory if what is held there is up to date."""
        run = self._held.get(run_id)
        if not run or self._is_stale(run_id, run.progress):
            progress = self._store.originals.progress(run_id)  # First, so that any later write shows.
            run = _GrowingRun(trace=self._store.trace(run_id), progress=progress)
            for span_id, original in unpacked(self._store.originals.packed(run_id)):
                run.read(span_id, original)
            self._held[run_id] = run
            self._trim()
        return run

    def _write(self, run_id: str, change: _Change) -> None:
        if not change.trace:
            self._store.runs.update(run_id, status="running", awaited=change.awaited)
        elif old := change.run.trace:
            revise_run(self._store, old, change.trace)
        else:
            self._store.add_trace(replace(change.trace, run=replace(change.trace.run, source=self._source)))
        if change.replaces_originals:
            self._store.originals.clear(run_id)
        self._store.originals.put(run_id, change.packed)

    def _hold(self, changes: dict[str, _Change]) -> None:
        for id, change in changes.items():
            run = change.run
            if run.trace or change.awaited:  # One that came whole seldom grows.
                self._held[id] = run
            run.trace, run.progress = change.trace or run.trace, Progress(len(run.spans), not change.trace)
            if change.trace:
                self._cancel_timer(id)
            else:
                self._catch_up_after(id, max(PENDING_SECONDS, PENDING_SECONDS_PER_SPAN * len(run.spans)))
        self._trim()

    def _trim(self) -> None:
        spans = sum(len(run.spans) for run in self._held.values())
        while len(self._held) > MAX_HELD_RUNS or (spans > MAX_HELD_SPANS and len(self._held) > 1):
            spans -= len(self._held.pop(next(iter(self._held))).spans)
