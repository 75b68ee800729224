"""Traces of MLflow 2 and 3: from `Trace.to_json`, `search_traces`, its command line or its REST API."""

from playground.parsing.loose_json import Record, first, record, records, text_at
from playground.traces.otlp import builder

LABEL = "MLflow"
_OWN_ATTRIBUTES = {"mlflow.traceRequestId", "mlflow.spanType"}
_KEPT_METADATA = ("mlflow.trace.session", "mlflow.trace.user", "mlflow.source.git.", "mlflow.modelId")


def _traces(item: object) -> list[Record]:
    return records(first(item, "traces")) or [record(first(item, "trace")) or record(item)]


def _spans(trace: Record) -> list[Record]:
    """A span that was saved alone stands for its trace."""
    return records(first(trace, "data.spans", "spans")) or [trace] * ("span_id" in trace)


def claims(item: object) -> bool:
    spans = (span for trace in _traces(item) for span in _spans(trace)[:1])
    return any(_OWN_ATTRIBUTES & _values(span.get("attributes")).keys() for span in spans)


def to_otlp(item: Record) -> Record:
    return builder.request(_span(span, trace) for trace in _traces(item) for span in _spans(trace))


def _span(span: Record, trace: Record) -> Record:
    parent = first(span, "parent_span_id", "parent_id")
    trace_id = text_at(span, "trace_id", "context.trace_id")
    if trace_id.startswith(("tr-", "trace:/")):  # MLflow 3.5.0 writes its own id, and not the bytes.
        trace_id = trace_id.rpartition("/")[2].removeprefix("tr-")
    events = [one | {"attributes": _values(one.get("attributes"))} for one in records(span.get("events"))]
    return builder.span(
        trace_id=trace_id,
        span_id=first(span, "span_id", "context.span_id"),
        parent_id=parent,
        name=span.get("name"),
        kind=span.get("kind"),
        start=builder.nanoseconds(span, "start_time_unix_nano", "start_time"),
        end=builder.nanoseconds(span, "end_time_unix_nano", "end_time"),
        attributes=({} if parent else _trace_attributes(trace)) | _values(span.get("attributes")),
        events=builder.events(events),
        status=first(span, "status.code", "status_code"),
        message=first(span, "status.message", "status_message"),
        resource={},
    )


def _trace_attributes(trace: Record) -> Record:
    """Returns what is said of the whole trace, as attributes for its root span."""
    info = record(first(trace, "info", "trace_info")) or trace
    metadata = _values(first(info, "trace_metadata", "request_metadata"))
    own = {key: value for key, value in metadata.items() if not key.startswith("mlflow.")}
    tags = {key: value for key, value in _values(info.get("tags")).items() if not key.startswith("mlflow.")}
    return {
        **{key: value for key, value in metadata.items() if key.startswith(_KEPT_METADATA)},
        **{f"metadata.{key}": value for key, value in (own | tags).items()},
        "mlflow.assessments": info.get("assessments") or None,
    }


def _values(given: object) -> Record:
    """Reads an object, or the REST API's list of keys and typed values."""
    return record(given) or {text_at(pair, "key"): _untyped(pair.get("value")) for pair in records(given)}


def _untyped(value: object) -> object:
    if not isinstance(value, dict):
        return value
    if "kvlist_value" in value:
        return _values(first(value, "kvlist_value.values"))
    if "array_value" in value:
        return list(map(_untyped, records(first(value, "array_value.values"))))
    return next(iter(value.values()), None)
