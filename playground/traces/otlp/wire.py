"""OTLP as bytes and as JSON. Its JSON is protobuf's, except that ids are hex and enums are numbers."""

import base64
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.protobuf.message import Message as Protobuf
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from playground.errors import UsageError

RESOURCES = ("resourceSpans", "resource_spans", "batches")
SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
SCOPE = ("scope", "instrumentationLibrary", "instrumentation_library")
ID_DIGITS = {
    "traceId": 32,
    "trace_id": 32,
    "spanId": 16,
    "span_id": 16,
    "parentSpanId": 16,
    "parent_span_id": 16,
}
HEX = re.compile(r"[0-9a-fA-F]+")
BASE64 = re.compile(r"(?:[\w+/-]{11}|[\w+/-]{22})={0,2}", re.ASCII)
NO_ID = base64.b64encode(b"\0").decode()


def is_otlp(document: object) -> bool:
    """Whether parsed JSON is one request to export traces."""
    return isinstance(document, dict) and isinstance(_first(_unwrap(document), RESOURCES), list)


def from_protobuf(body: bytes) -> ExportTraceServiceRequest:
    try:
        return ExportTraceServiceRequest.FromString(body)
    except DecodeError as error:
        raise UsageError(
            f"This is not an OTLP trace request in protobuf, or it is cut off: {error}"
        ) from error


def from_json(document: object) -> ExportTraceServiceRequest:
    if not isinstance(document, dict):
        raise UsageError("An OTLP trace request in JSON is an object with the key resourceSpans.")
    try:
        current = {"resourceSpans": [_resource(each) for each in _objects(_unwrap(document), RESOURCES)]}
        try:
            return _parse_request(current)
        except json_format.ParseError:
            # JavaScript's exporters cut long texts by UTF-16 unit, which can leave half a character.
            return _parse_request(
                json.loads(json.dumps(current, ensure_ascii=False).encode(errors="replace"))
            )
    except RecursionError as error:
        raise UsageError("This OTLP trace request is nested too deeply.") from error
    except (json_format.ParseError, TypeError, OverflowError) as error:
        raise UsageError(f"This is not a valid OTLP trace request: {str(error)[:300]}") from error


def to_json(message: Protobuf) -> dict[str, Any]:
    """Converts a request or a response to JSON as the specification writes it."""
    document = json_format.MessageToDict(message, use_integers_for_enums=True)
    for resource in document.get("resourceSpans", ()):
        for scope in resource.get("scopeSpans", ()):
            if "spans" in scope:
                scope["spans"] = [_with_ids(span, _hex) for span in scope["spans"]]
    return document


def _parse_request(document: dict[str, Any]) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    # Protobuf's binary decoder stops at 100 levels, and must be able to read what is accepted here.
    return json_format.ParseDict(document, request, ignore_unknown_fields=True, max_recursion_depth=90)


def _unwrap(document: dict[str, Any]) -> dict[str, Any]:
    """Finds the request, which loggers put under `data`, Tempo under `trace`, and Jaeger under `result`."""
    if _first(document, RESOURCES) is None:
        for key in ("data", "trace", "result"):
            if isinstance(document.get(key), dict):
                return dict(document[key])
    return document


def _first(holder: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((holder[name] for name in names if holder.get(name) is not None), None)


def _objects(holder: dict[str, Any], names: tuple[str, ...]) -> Iterator[dict[str, Any]]:
    items = _first(holder, names)
    if items is not None and not (isinstance(items, list) and all(isinstance(i, dict) for i in items)):
        raise UsageError(f"This is not a valid OTLP trace request: {names[0]} must be a list of objects.")
    return iter(items or ())


def _without(holder: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in holder.items() if key not in names}


def _resource(resource: dict[str, Any]) -> dict[str, Any]:
    return _without(resource, SCOPES) | {"scopeSpans": [_scope(each) for each in _objects(resource, SCOPES)]}


def _scope(scope: dict[str, Any]) -> dict[str, Any]:
    spans = [_with_ids(span, _base64) for span in _objects(scope, ("spans",))]
    return _without(scope, SCOPE) | {"scope": _first(scope, SCOPE), "spans": spans}


def _with_ids(span: dict[str, Any], convert: Callable[[Any, int], str]) -> dict[str, Any]:
    def converted(holder: dict[str, Any]) -> dict[str, Any]:
        return holder | {
            key: convert(holder[key], size) for key, size in ID_DIGITS.items() if holder.get(key)
        }

    links = [converted(link) for link in _objects(span, ("links",))]
    return converted(span) | ({"links": links} if links else {})


def _hex(value: str, digits: int) -> str:
    return base64.b64decode(value).hex()


def _base64(value: object, digits: int) -> str:
    """Converts an id to base64, and restores dropped leading zeros. A bad id costs only its own span."""
    if not isinstance(value, str):
        return NO_ID
    if len(value) <= digits and HEX.fullmatch(value):
        return base64.b64encode(bytes.fromhex(value.zfill(digits))).decode()
    return value if BASE64.fullmatch(value) else NO_ID
