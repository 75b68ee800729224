"""Traces as Jaeger's page downloads them and its `/api/traces` returns them."""

from playground.parsing.loose_json import Record, count, first, record, records, text_at
from playground.traces.otlp import builder

LABEL = "Jaeger"


def _traces(item: object) -> list[Record]:
    return records(first(item, "data")) or [record(item)]


def claims(item: object) -> bool:
    return any({"spanID", "traceID"} <= span.keys() for span in records(_traces(item)[0].get("spans"))[:1])


def to_otlp(item: Record) -> Record:
    spans = ((span, trace) for trace in _traces(item) for span in records(trace.get("spans")))
    return builder.request(_span(span, record(trace.get("processes"))) for span, trace in spans)


def _span(span: Record, processes: Record) -> Record:
    """Jaeger keeps in tags what OTLP has fields for."""
    tags, start = _values(span.get("tags")), builder.nanoseconds(span, "startTime")
    process = record(span.get("process") or processes.get(text_at(span, "processID")))
    return builder.span(
        trace_id=span.get("traceID"),
        span_id=span.get("spanID"),
        parent_id=_parent(span),
        name=span.get("operationName"),
        kind=tags.get("span.kind"),
        start=start,
        end=start + 1000 * (count(span, "duration") or 0),
        attributes=tags,
        events=map(_event, records(span.get("logs"))),
        status="error" if tags.get("error") in (True, "true") else tags.get("otel.status_code"),
        message=tags.get("otel.status_description"),
        resource={"service.name": process.get("serviceName")} | _values(process.get("tags")),
        scope=first(tags, "otel.scope.name", "otel.library.name"),
        dropped=count(tags, "otel.dropped_attributes_count") or 0,
    )


def _parent(span: Record) -> object:
    """A span that only follows from another of its trace is drawn under that one, as in Jaeger."""
    own = [
        one for one in records(span.get("references")) if one.get("traceID") in (None, span.get("traceID"))
    ]
    own.sort(key=lambda reference: reference.get("refType") != "CHILD_OF")
    return own[0].get("spanID") if own else span.get("parentSpanID")


def _event(log: Record) -> Record:
    fields = _values(log.get("fields"))
    return builder.event(first(fields, "event", "message"), builder.nanoseconds(log, "timestamp"), fields)


def _values(tags: object) -> Record:
    return {text_at(tag, "key"): tag.get("value") for tag in records(tags)}
