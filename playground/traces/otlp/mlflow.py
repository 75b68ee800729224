"""MLflow's `mlflow.*` attributes. Its SDK writes each value as JSON, and its server sends them decoded."""

import json
from dataclasses import replace
from typing import Any

from playground.parsing.loose_json import as_text, first, number, record, text_at
from playground.traces.importers import common
from playground.traces.otlp import frameworks, payloads
from playground.traces.otlp.attributes import Fields, Recorded
from playground.traces.otlp.message_cache import MessageCache, salvaged, schemas
from playground.traces.records import Kind
from playground.traces.usage import combined, usage_in, usage_of

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("LLM", "CHAT_MODEL"), "model"),
    "TOOL": "tool",
    "AGENT": "agent",
    **dict.fromkeys(("CHAIN", "WORKFLOW", "TASK", "RETRIEVER", "RERANKER", "MEMORY"), "part"),
    **dict.fromkeys(("GUARDRAIL", "EVALUATOR"), "part"),
}


def read(span: Recorded, known: MessageCache) -> Fields:
    if "mlflow" not in span.families:
        return {}
    kind = _KINDS.get(as_text(_value(span, "mlflow.spanType")).upper())
    given, made = _value(span, "mlflow.spanInputs"), _value(span, "mlflow.spanOutputs")
    if kind == "model":
        found = _call(span, given, made, known)
    elif kind == "tool":
        call_id = as_text(_value(span, "tool_call_id"))
        found = {"call_id": call_id, **payloads.tool_use(given, made)}
    else:
        found = {"input": payloads.given(given), "output": payloads.made(made, strict=True)}
    found["kind"] = kind
    if kind and "langgraph_node" in (metadata := record(_value(span, "metadata"))):
        found |= frameworks.langchain(span.name, kind, metadata, span.is_root)
    return found


def _value(span: Recorded, key: str) -> Any:
    value = span.get(key)
    if isinstance(value, str) and (value.startswith('"') or value == "null"):
        try:
            value = json.loads(value)
        except ValueError:
            return value
    return salvaged(value)


def _call(span: Recorded, given: object, made: object, known: MessageCache) -> Fields:
    settings = record(given) | record(_value(span, "invocation_params"))
    model = (
        as_text(_value(span, "mlflow.llm.model"))
        or text_at(made, "model")
        or text_at(settings, "model", "modelId")
    )
    usage = combined(usage_of(_value(span, "mlflow.chat.tokenUsage"), model), usage_in(made, model))
    cost = number(_value(span, "mlflow.llm.cost"), "total_cost")
    return {
        "model": model,
        "prompt": known.listed(given) or common.prompt_of(given),
        "reply": common.said(made),
        "tools": schemas([_value(span, "mlflow.chat.tools") or first(settings, "tools", "toolConfig")]),
        "sampling": common.sampling_of(settings),
        "usage": replace(usage, cost=cost) if usage and cost is not None else usage,
        "early_end": common.early_end(made),
    }
