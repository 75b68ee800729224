"""Writes spans that were saved in another shape as OTLP's JSON, so that the receiver can read them."""

import math
from collections.abc import Iterable

from playground.parsing.loose_json import Record, as_text, first, record, records, timestamp

_STATUS_CODES = {"OK": 1, "ERROR": 2}
_KINDS = {"INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}


def request(spans: Iterable[Record]) -> Record:
    """Joins what `span` returns into one request."""
    return {"resourceSpans": list(spans)}


def span(
    *,
    trace_id: object,
    span_id: object,
    parent_id: object,
    name: object,
    kind: object,
    start: int,
    end: int,
    attributes: Record,
    events: Iterable[Record],
    status: object,
    message: object,
    resource: Record,
    scope: object = "",
    dropped: int = 0,
) -> Record:
    """Returns one span with its resource and scope.

    Ids are hex, base64 or integers, and times are in nanoseconds. `kind` and `status` are spelt in any
    SDK's way, such as "SpanKind.CLIENT" or "STATUS_CODE_ERROR".
    """
    own = {
        "traceId": _id(trace_id, 32),
        "spanId": _id(span_id, 16),
        "parentSpanId": _id(parent_id, 16),
        "name": as_text(name),
        "kind": _enum(kind, _KINDS),
        "startTimeUnixNano": start,
        "endTimeUnixNano": end,
        "attributes": _pairs(attributes),
        "droppedAttributesCount": dropped,
        "events": list(events),
        "status": {"code": _enum(status, _STATUS_CODES), "message": as_text(message)},
    }
    scoped = {"scope": {"name": as_text(scope)}, "spans": [own]}
    return {"resource": {"attributes": _pairs(resource)}, "scopeSpans": [scoped]}


def event(name: object, time: int, attributes: Record) -> Record:
    return {"name": as_text(name), "timeUnixNano": time, "attributes": _pairs(attributes)}


def events(listed: object) -> list[Record]:
    """Converts events as Python's SDK and MLflow write them."""
    return [
        event(one.get("name"), nanoseconds(one, "timestamp", "time_unix_nano"), record(one.get("attributes")))
        for one in records(listed)
    ]


def nanoseconds(source: Record, *keys: str) -> int:
    """Returns a time since 1970, or 0. One that is in nanoseconds already stays exact."""
    if (seconds := timestamp(source, *keys)) is None or seconds * 1e9 >= 2**63:
        return 0
    given = str(first(source, *keys))
    return int(given) if given.isdecimal() and len(given) == 19 else round(seconds * 1e6) * 1000


def _id(value: object, digits: int) -> str:
    if isinstance(value, int):
        return f"{value:0{digits}x}"
    text = as_text(value)
    return text if text.endswith("=") else text.removeprefix("0x")  # Base64 may start with "0x" too.


def _enum(value: object, numbers: dict[str, int]) -> int:
    if isinstance(value, int) and value in numbers.values():
        return int(value)
    return numbers.get(as_text(value).upper().replace(".", "_").rpartition("_")[2], 0)


def _pairs(values: Record) -> list[Record]:
    return [{"key": key, "value": _value(value)} for key, value in values.items() if value is not None]


def _value(value: object) -> Record:
    """Gives a value its type. An object becomes JSON text, which is how the SDKs send one."""
    match value:
        case bool():
            return {"boolValue": value}
        case int() if abs(value) < 2**63:
            return {"intValue": value}
        case float() if math.isfinite(value):
            return {"doubleValue": value}
        case list() if not any(isinstance(item, dict | list) for item in value):
            return {"arrayValue": {"values": list(map(_value, value))}}
    return {"stringValue": as_text(value)}
