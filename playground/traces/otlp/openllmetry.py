"""What OpenLLMetry adds to the GenAI conventions: `traceloop.*`, and some older `llm.*` attributes."""

from playground.parsing.loose_json import parsed
from playground.traces.otlp import frameworks, payloads
from playground.traces.otlp.attributes import Fields, RecordedSpan
from playground.traces.otlp.message_cache import MessageCache, tool_schemas
from playground.traces.records import Kind

_PROPERTIES = "traceloop.association.properties."
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "completion"), "model"),
    "tool": "tool",
    "agent": "agent",
    **dict.fromkeys(("workflow", "task", "handoff", "rerank"), "part"),
    "embedding": "other",
}


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    if "traceloop" not in span.families and "llm.request.type" not in span.values:
        return {}
    kind = _KINDS.get(span.text("llm.request.type", "traceloop.span.kind"))
    name = span.text("traceloop.entity.name") if kind in ("tool", "agent", "part") else ""
    inputs, outputs = span.get("traceloop.entity.input"), span.get("traceloop.entity.output")
    fields: Fields = {"kind": kind, "name": name}
    if kind == "tool":
        fields |= payloads.tool_fields(inputs, outputs)
    elif kind in ("agent", "part"):
        fields |= {
            "input": payloads.unwrap_input(inputs),
            "output": payloads.unwrap_output(outputs, not span.by_framework),
        }
    else:
        functions = span.items("llm.request.functions")
        fields["tools"] = tool_schemas(
            [f | {"parameters": parsed(f.get("parameters", f.get("input_schema")))} for f in functions]
        )
    if span.scope.endswith("langchain"):
        metadata = {key.removeprefix(_PROPERTIES): value for key, value in span.values.items()}
        fields |= frameworks.langchain_fields(name, kind or "other", metadata, span.is_root)
    return fields
