"""An import's spans as its source recorded them."""

import json
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from playground.traces.otlp import wire
from playground.traces.otlp.receiver import SOURCE
from storage import Store
from storage.originals import unpacked
from storage.records import Run, storable


def original_text(run: Run, original: bytes) -> str:
    """For people to read. A span's attributes stand one to a line."""
    if run.source != SOURCE:
        return storable(json.dumps(json.loads(original), indent=2, ensure_ascii=False))
    whole = wire.to_json(ResourceSpans.FromString(original))
    scope = whole["scopeSpans"][0]
    record = scope["spans"][0] | {"scope": scope.get("scope"), "resource": whole.get("resource")}
    return json.dumps(_plain(record), indent=2, ensure_ascii=False)


def _plain(value: Any) -> Any:
    """Without the wrapping that gives each of OTLP's values its type."""
    match value:
        case [{"key": _}, *_]:
            return {pair.get("key", ""): _plain(pair.get("value")) for pair in value}
        case list():
            return list(map(_plain, value))
        case dict() if len(value) == 1 and min(value).endswith(("Value", "values")):
            return _plain(*value.values())
        case dict():
            return {name: _plain(inner) for name, inner in value.items()}
    return value


def originals(store: Store, run_id: str) -> dict[str, bytes]:
    """By step id, in the order of arrival."""
    return dict(unpacked(store.originals.packed(run_id)))
