"""Telling apart the runs of a trace whose ids repeat.

OpenTelemetry's Python SDK draws ids from the `random` module, so a program that seeds it sends the same
trace id and span ids each time it runs. Only their times then show that two spans are not one sent twice.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from playground.exchange.records import Span
from storage.records import changed, digest

MAX_CANDIDATES = 100
"""A span is compared with this many of the runs that began before it."""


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
        span = whole.scope_spans[0].spans[0]
        start, parent = span.start_time_unix_nano, span.parent_span_id.hex() * any(span.parent_span_id)
        end = max(start, span.end_time_unix_nano)
        resource = hash(whole.resource.SerializeToString())
        return cls(span.span_id.hex(), start, end, parent, resource, span.name)


class _Run:
    def __init__(self) -> None:
        self.steps: dict[str, SpanKey] = {}
        self.end, self.has_top = 0, False
        self._by_id: dict[str, list[SpanKey]] = defaultdict(list)

    def add(self, span: SpanKey) -> None:
        self.steps[f"{span.id}-{span.start}" if span.id in self.steps else span.id] = span
        self._by_id[span.id].append(span)
        self.end, self.has_top = max(self.end, span.end), self.has_top or not span.parent

    def misfit(self, span: SpanKey) -> tuple[bool, bool, int, bool] | None:
        """Smaller is likelier. None if the span cannot be of this run."""
        parents = self._by_id.get(span.parent, [])[-MAX_CANDIDATES:]
        inside = any(span.end <= parent.end for parent in parents)
        distance, twin = max(span.start - self.end, 0), self.steps.get(span.id)
        # A program that seeds again while it runs repeats ids inside one run.
        if twin and not (inside and twin.resource == span.resource):
            return None
        if not span.parent and not self.has_top and distance:
            return None
        elsewhere = next(iter(self.steps.values())).resource != span.resource
        return not inside, twin is not None, distance, elsewhere


def partition(spans: Iterable[SpanKey]) -> list[dict[str, SpanKey]]:
    """Returns each run's spans by their step ids. The order of `spans` makes no difference."""
    runs: list[_Run] = []
    for span in sorted(set(spans), key=lambda span: (span.start, -span.end, bool(span.parent), span.id)):
        fits = [(misfit, run) for run in runs[-MAX_CANDIDATES:] if (misfit := run.misfit(span))]
        if not fits:
            runs.append(_Run())
        (min(fits, key=lambda pair: pair[0])[1] if fits else runs[-1]).add(span)
    return [run.steps for run in runs]


def run_ids(trace_id: str) -> Iterator[str]:
    """The ids that the runs of one trace take, in turn."""
    yield trace_id
    place = 1
    while True:
        yield digest(trace_id, place := place + 1)


def other_trace_id(trace_id: str, stored: Iterable[SpanKey], sent: Iterable[SpanKey]) -> str | None:
    """The id to file the sent spans under, if one has a stored span's id and start but another name.

    Traces from fixtures, or made under a frozen clock, share both. A span may be renamed until it ends.
    """
    names = {key: key.name for key in stored if key.end > key.start}
    clashes = [key.name for key in sent if names.get(key, key.name) != key.name]
    return digest(trace_id, min(clashes)) if clashes else None


def relinked(spans: list[Span]) -> list[Span]:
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
