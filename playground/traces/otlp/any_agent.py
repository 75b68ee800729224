"""What any-agent adds to the GenAI conventions: `gen_ai.output` and `gen_ai.tool.args`."""

from playground.parsing.loose_json import records, text_at
from playground.traces.otlp import payloads
from playground.traces.otlp.attributes import Fields, RecordedSpan
from playground.traces.otlp.message_cache import MessageCache
from storage.records import Message, ToolCall


def is_model_call(span: RecordedSpan) -> bool:
    return span.text("gen_ai.operation.name") == "call_llm"


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    output = span.get("gen_ai.output")
    if "gen_ai.tool.name" in span.values and (output is not None or "gen_ai.tool.args" in span.values):
        return payloads.tool_fields(span.get("gen_ai.tool.args"), output)
    if output is None or not is_model_call(span):
        return {}
    asked = [call for call in records(span.json("gen_ai.output")) if "tool.name" in call]
    calls = tuple(ToolCall(text_at(call, "tool.name"), text_at(call, "tool.args") or "{}") for call in asked)
    return {"reply": Message("assistant", "" if calls else span.text("gen_ai.output"), calls)}
