"""MLflow's `mlflow.*` attributes. Its SDK writes each value as JSON, and its server sends them decoded."""

import json
from dataclasses import replace
from typing import Any

from playground.models.usage import merge_usage, parse_usage, response_usage
from playground.parsing.loose_json import as_text, first, number, record, text_at
from playground.traces.importers import common
from playground.traces.otlp import frameworks, payloads
from playground.traces.otlp.attributes import Fields, RecordedSpan
from playground.traces.otlp.message_cache import MessageCache, parse_partial_json, tool_schemas
from playground.traces.records import Kind

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("LLM", "CHAT_MODEL"), "model"),
    "TOOL": "tool",
    "AGENT": "agent",
    **dict.fromkeys(("CHAIN", "WORKFLOW", "TASK", "RETRIEVER", "RERANKER", "MEMORY"), "part"),
    **dict.fromkeys(("GUARDRAIL", "EVALUATOR"), "part"),
}


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    if "mlflow" not in span.families:
        return {}
    kind = _KINDS.get(as_text(_value(span, "mlflow.spanType")).upper())
    inputs, outputs = _value(span, "mlflow.spanInputs"), _value(span, "mlflow.spanOutputs")
    if kind == "model":
        found = _model_fields(span, inputs, outputs, cache)
    elif kind == "tool":
        call_id = as_text(_value(span, "tool_call_id"))
        found = {"call_id": call_id, **payloads.tool_fields(inputs, outputs)}
    else:
        found = {
            "input": payloads.unwrap_input(inputs),
            "output": payloads.unwrap_output(outputs, strict=True),
        }
    found["kind"] = kind
    if kind and "langgraph_node" in (metadata := record(_value(span, "metadata"))):
        found |= frameworks.langchain_fields(span.name, kind, metadata, span.is_root)
    return found


def _value(span: RecordedSpan, key: str) -> Any:
    value = span.get(key)
    if isinstance(value, str) and (value.startswith('"') or value == "null"):
        try:
            value = json.loads(value)
        except ValueError:
            return value
    return parse_partial_json(value)


def _model_fields(span: RecordedSpan, inputs: object, outputs: object, cache: MessageCache) -> Fields:
    settings = record(inputs) | record(_value(span, "invocation_params"))
    model = (
        as_text(_value(span, "mlflow.llm.model"))
        or text_at(outputs, "model", "llm_output.model_name")
        or text_at(settings, "model", "modelId", "model_name")
    )
    usage = merge_usage(
        parse_usage(_value(span, "mlflow.chat.tokenUsage"), model), response_usage(outputs, model)
    )
    cost = number(_value(span, "mlflow.llm.cost"), "total_cost")
    return {
        "model": model,
        "prompt": cache.parse(inputs) or common.extract_prompt(inputs),
        "reply": common.extract_reply(outputs),
        "tools": tool_schemas([_value(span, "mlflow.chat.tools") or first(settings, "tools", "toolConfig")]),
        "sampling": common.parse_sampling(settings),
        "usage": replace(usage, cost=cost) if usage and cost is not None else usage,
        "early_end": common.early_finish_reason(outputs),
    }
