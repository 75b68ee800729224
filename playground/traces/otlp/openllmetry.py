"""What OpenLLMetry adds to the GenAI conventions: `traceloop.*`, and some older `llm.*` attributes."""

from playground.parsing.loose_json import parsed
from playground.traces.otlp import frameworks, payloads
from playground.traces.otlp.attributes import Fields, Recorded
from playground.traces.otlp.message_cache import MessageCache, schemas
from playground.traces.records import Kind

_PROPERTIES = "traceloop.association.properties."
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "completion"), "model"),
    "tool": "tool",
    "agent": "agent",
    **dict.fromkeys(("workflow", "task", "handoff", "rerank"), "part"),
    "embedding": "other",
}


def read(span: Recorded, known: MessageCache) -> Fields:
    if "traceloop" not in span.families and "llm.request.type" not in span.values:
        return {}
    kind = _KINDS.get(span.text("llm.request.type", "traceloop.span.kind"))
    name = span.text("traceloop.entity.name") if kind in ("tool", "agent", "part") else ""
    given, made = span.get("traceloop.entity.input"), span.get("traceloop.entity.output")
    fields: Fields = {"kind": kind, "name": name}
    if kind == "tool":
        fields |= payloads.tool_use(given, made)
    elif kind in ("agent", "part"):
        fields |= {"input": payloads.given(given), "output": payloads.made(made, not span.by_framework)}
    else:
        functions = span.items("llm.request.functions")
        fields["tools"] = schemas(
            [f | {"parameters": parsed(f.get("parameters", f.get("input_schema")))} for f in functions]
        )
    if span.scope.endswith("langchain"):
        metadata = {key.removeprefix(_PROPERTIES): value for key, value in span.values.items()}
        fields |= frameworks.langchain(name, kind or "other", metadata, span.is_root)
    return fields
