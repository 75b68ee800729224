"""Reads back an imported run's spans as their source recorded them."""

import json
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from playground.traces.otlp import wire
from storage import Store
from storage.originals import unpacked
from storage.records import Run, storable
from storage.thread_ids import OTLP_SOURCES


def original_text(run: Run, original: bytes) -> str:
    """Formats an original span for people to read, with one attribute on each line."""
    if run.source not in OTLP_SOURCES:
        return storable(json.dumps(json.loads(original), indent=2, ensure_ascii=False))
    request = ExportTraceServiceRequest(resource_spans=[ResourceSpans.FromString(original)])
    (whole,) = wire.to_json(request)["resourceSpans"]
    scope = whole["scopeSpans"][0]
    record = scope["spans"][0] | {"scope": scope.get("scope"), "resource": whole.get("resource")}
    return json.dumps(_unwrap(record), indent=2, ensure_ascii=False)


def _unwrap(value: Any) -> Any:
    """Removes the wrapping that gives each of OTLP's values its type."""
    match value:
        case [{"key": _}, *_]:
            return {pair.get("key", ""): _unwrap(pair.get("value")) for pair in value}
        case list():
            return list(map(_unwrap, value))
        case dict() if len(value) == 1 and min(value).endswith(("Value", "values")):
            return _unwrap(*value.values())
        case dict():
            return {name: _unwrap(inner) for name, inner in value.items()}
    return value


def load_originals(store: Store, run_id: str) -> dict[str, bytes]:
    """Returns a run's original spans by step id, in the order of arrival."""
    return dict(unpacked(store.originals.packed(run_id)))
