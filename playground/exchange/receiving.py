"""Taking OTLP spans as they come, into runs that grow."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from playground.exchange.assembly import assemble
from playground.exchange.history import Sizes
from playground.exchange.otlp.reading import SpanReader, split
from playground.exchange.records import Foreign, Span
from playground.exchange.tree import check_count
from playground.runtime.errors import UsageError
from playground.runtime.totals import Totals
from playground.scoring import scorers
from playground.service.specs import read_spec
from storage import Store
from storage.originals import Packed, Packer, unpacked
from storage.records import Run, Trace, changed

SOURCE = "OpenTelemetry"
PATIENCE = 120
"""Seconds after its last span that a run without its top span counts as still running."""
MOST_HELD_RUNS, MOST_HELD_SPANS = 200, 30_000
"""Of the runs that are held in memory between requests. Any other is read back when it grows."""
_DERIVED = (
    *(
        "created",
        "task",
        "model",
        "models",
        "tools",
        "status",
        "answer",
        "error",
        "gap",
        "awaited",
        "seconds",
    ),
    *vars(Totals()),
)
Refuse = Callable[[int, str], None]
"""Is told how many spans cannot be stored, and why."""


@dataclass
class _Growing:
    reader: SpanReader = field(default_factory=SpanReader)
    packer: Packer = field(default_factory=Packer)
    sizes: Sizes = field(default_factory=Sizes)
    spans: dict[str, Span] = field(default_factory=dict)
    trace: Trace | None = None
    """As it is stored."""

    def read(self, span_id: str, original: bytes) -> Span:
        self.spans[span_id] = changed(self.reader.read(original), original=b"")
        return self.spans[span_id]


@dataclass(frozen=True)
class _Change:
    run: _Growing
    trace: Trace
    packed: list[Packed]


def _fail(count: int, cause: str) -> None:
    raise UsageError(cause)


class Receiver:
    """With `live`, more spans may follow, so a run waits for its top span."""

    def __init__(self, store: Store, live: bool = False) -> None:
        self._store, self._live = store, live
        self._held: dict[str, _Growing] = {}
        self._lock = threading.Lock()

    def take(self, request: ExportTraceServiceRequest, refuse: Refuse = _fail) -> list[str]:
        """Commit the request's new spans in one transaction, and return the runs that gained any."""
        traces: dict[str, dict[str, bytes]] = defaultdict(dict)
        nameless = 0
        for trace_id, span_id, original in split(request):
            nameless += not trace_id
            traces[trace_id].setdefault(span_id, original)
        if traces.pop("", None):
            refuse(nameless, "A span needs a trace id of 16 bytes and a span id of 8, not all zeros.")
        with self._lock:
            # Reading takes most of the time, so it is done before the database is locked.
            changes = {id: self._change(id, spans, refuse) for id, spans in traces.items()}
            with self._store.db.transaction():
                for id, change in changes.items():
                    if change and self._is_stale(id, len(change.run.spans) - len(change.packed)):
                        changes[id] = change = self._change(id, traces[id], refuse)
                    if change:
                        self._write(change)
            made = {id: change for id, change in changes.items() if change}
            self._hold(made)
        if any(not change.trace.run.live for change in made.values()):
            self._store.db.tidy()
        return list(made)

    def _is_stale(self, run_id: str, spans: int) -> bool:
        """Whether another process has added to the run, or a person has deleted it."""
        return self._store.originals.count(run_id) != spans

    def _change(self, run_id: str, originals: dict[str, bytes], refuse: Refuse) -> _Change | None:
        """What is held of the run is let go, and held again only once this is committed."""
        run = self._held.pop(run_id, None)
        if not run or self._is_stale(run_id, len(run.spans)):
            run = self._stored(run_id)
        new = {id: original for id, original in originals.items() if id not in run.spans}
        if not new:
            return None
        try:
            check_count(len(run.spans) + len(new))  # Before they are read, which is the slow part.
            packed = [run.packer.pack(id, run.read(id, sent).kind, sent) for id, sent in new.items()]
            spans = sorted(run.spans.values(), key=lambda span: (span.started or 0, span.ended or 0))
            trace = assemble(Foreign(run_id, SOURCE, tuple(spans)), run.sizes)
        except UsageError as error:
            refuse(len(new), f"Trace {run_id}: {error}")
            return None
        if self._live and all(span.parent for span in spans):
            trace = replace(trace, run=replace(trace.run, status="running", awaited=time.time() + PATIENCE))
        return _Change(run, trace, packed)

    def _stored(self, run_id: str) -> _Growing:
        run = _Growing()
        if self._store.runs.has(run_id):
            run.trace = self._store.trace(run_id)
            for span_id, original in unpacked(self._store.originals.packed(run_id)):
                run.read(span_id, original)
        return run

    def _write(self, change: _Change) -> None:
        new = change.trace
        if old := change.run.trace:
            derived = {name: getattr(new.run, name) for name in _DERIVED}
            own = _own(self._store.runs.read(new.run.id), old, new)
            self._store.revise_trace(old, new, **derived, **own)
        else:
            self._store.add_trace(new)
        self._store.originals.put(new.run.id, change.packed)

    def _hold(self, changes: dict[str, _Change]) -> None:
        for id, change in changes.items():
            change.run.trace, self._held[id] = change.trace, change.run
        spans = sum(len(run.spans) for run in self._held.values())
        while len(self._held) > MOST_HELD_RUNS or (spans > MOST_HELD_SPANS and len(self._held) > 1):
            spans -= len(self._held.pop(next(iter(self._held))).spans)


def _own(run: Run, old: Trace, new: Trace) -> dict[str, object]:
    """What a person has added. A late span can renumber the steps, or change the answer that was judged."""
    numbers = {step.id: step.number for step in new.steps}
    moved = {step.number: numbers[step.id] for step in old.steps if step.id in numbers}
    scored: dict[str, object] = {}
    if run.spec["expected"] and run.answer != new.run.answer:
        verdict = (
            None if new.run.answer is None else scorers.compare(read_spec(run.spec), new.run.answer).verdict
        )
        scored = {"verdict": verdict}
    return scored | {
        "spec": new.run.spec | {"expected": run.spec["expected"]},
        "cause": moved.get(run.cause or 0),
        "remarks": {moved[number]: text for number, text in run.remarks.items() if number in moved},
    }
