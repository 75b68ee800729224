"""Spans as OpenTelemetry's Python SDK prints them, and as Monocle and any-agent save them."""

from playground.parsing.loose_json import Record, first, record, records
from playground.traces.otlp import builder

LABEL = "OpenTelemetry SDK"


def _spans(item: object) -> list[Record]:
    """Monocle's exporters put their spans under `batch`, and any-agent under `spans`."""
    return records(first(item, "spans", "batch")) or [record(item)]


def claims(item: object) -> bool:
    span = _spans(item)[0]
    return first(span, "context.span_id") is not None and {"name", "start_time"} <= span.keys()


def to_otlp(item: Record) -> Record:
    return builder.request(map(_span, _spans(item)))


def _span(span: Record) -> Record:
    resource = record(span.get("resource"))
    return builder.span(
        trace_id=first(span, "context.trace_id"),
        span_id=first(span, "context.span_id"),
        parent_id=first(span, "parent_id", "parent.span_id"),
        name=span.get("name"),
        kind=first(span, "kind", "span_kind"),
        start=builder.nanoseconds(span, "start_time"),
        end=builder.nanoseconds(span, "end_time"),
        attributes=record(span.get("attributes")),
        events=builder.events(span.get("events")),
        status=first(span, "status.status_code", "status_code"),
        message=first(span, "status.description", "status_message"),
        resource=record(resource.get("attributes", resource)),  # Older SDKs give only the attributes.
        scope=first(span, "instrumentation_scope.name"),
    )
