"""Spans made of plain values, and what the reader makes of them."""

import json

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span

from playground.traces.otlp.reader import SpanReader


def any_value(value):
    match value:
        case None:
            return AnyValue()
        case bool():
            return AnyValue(bool_value=value)
        case int():
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case bytes():
            return AnyValue(bytes_value=value)
        case list():
            return AnyValue(array_value={"values": map(any_value, value)})
        case dict():
            return AnyValue(kvlist_value={"values": pairs(value)})
    return AnyValue(string_value=value)


def pairs(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def original(attributes, name="span", scope="", events=(), **fields):
    span = Span(
        **{"trace_id": b"t" * 16, "span_id": b"s" * 8, "parent_span_id": b"p" * 8, **fields},
        name=name,
        attributes=pairs(attributes),
        events=[{"name": name, "attributes": pairs(values)} for name, values in events],
    )
    return ResourceSpans(scope_spans=[{"scope": {"name": scope}, "spans": [span]}]).SerializeToString()


def read(attributes, *arguments, **fields):
    return SpanReader().read(original(attributes, *arguments, **fields))


def flat(prefix, value):
    """Nested lists and dicts as dotted keys."""
    if not isinstance(value, list | dict):
        return {prefix: value}
    items = enumerate(value) if isinstance(value, list) else value.items()
    return {key: leaf for name, inner in items for key, leaf in flat(f"{prefix}.{name}", inner).items()}


def dumped(**values):
    return json.dumps(values)
