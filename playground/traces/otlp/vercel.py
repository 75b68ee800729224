"""The Vercel AI SDK's own `ai.*` spans: https://ai-sdk.dev/docs/ai-sdk-core/telemetry"""

import contextlib
import json
from dataclasses import replace

from playground.models.usage import Counts, counts_cache_apart, merge_usage, normalise_usage, parse_usage
from playground.parsing.loose_json import count, first, records
from playground.traces.importers.common import early_finish_reason
from playground.traces.otlp import attributes, payloads
from playground.traces.otlp.attributes import Fields, RecordedSpan
from playground.traces.otlp.message_cache import MessageCache, parse_partial_json, tool_schemas
from storage.records import Usage

_TEXTS = ("ai.response.text", "ai.response.object", "ai.result.text", "ai.result.object")
_CACHE_READ = (
    *("anthropic.cacheReadInputTokens", "bedrock.usage.cacheReadInputTokens"),
    "openai.cachedPromptTokens",
)
_CACHE_WRITE = ("anthropic.cacheCreationInputTokens", "bedrock.usage.cacheWriteInputTokens")
_GENERATIONS = ("generateText", "streamText", "generateObject", "streamObject")


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    if "ai" not in span.families:
        return {}
    operation = (span.text("ai.operationId") or span.name).removeprefix("ai.")
    if operation == "toolCall":
        return _tool_fields(span)
    if operation.endswith((".doGenerate", ".doStream")):
        return _model_fields(span, cache)
    if operation in _GENERATIONS:
        return {
            "kind": "agent",
            "name": span.text("ai.telemetry.functionId") or operation,
            "input": payloads.unwrap_input(span.get("ai.prompt")),
            "output": span.text(*_TEXTS) or None,
        }
    return {"kind": "part" if operation == "rerank" else "other"} if "ai.operationId" in span.values else {}


def _tool_fields(span: RecordedSpan) -> Fields:
    result = span.get("ai.toolCall.result", "ai.toolCall.output")
    # Every result is written as JSON, a text too.
    if isinstance(result, str) and result.startswith('"'):
        with contextlib.suppress(ValueError):
            result = json.loads(result)
    fields = payloads.tool_fields(span.get("ai.toolCall.args", "ai.toolCall.input"), result)
    return {
        **fields,
        "kind": "tool",
        "name": span.text("ai.toolCall.name"),
        "call_id": span.text("ai.toolCall.id"),
    }


def _model_fields(span: RecordedSpan, cache: MessageCache) -> Fields:
    made = records(parse_partial_json(span.get("ai.response.toolCalls", "ai.result.toolCalls")))
    reply = {"role": "assistant", "content": span.text(*_TEXTS), "toolCalls": made}
    answered = made or span.get(*_TEXTS) is not None
    return {
        "kind": "model",
        "model": span.text("ai.response.model", "ai.model.id"),
        "prompt": cache.parse(span.get("ai.prompt.messages")),
        "reply": cache.reply([reply | {"reasoning": span.text("ai.response.reasoning")}])
        if answered
        else None,
        "tools": tool_schemas([span.get("ai.prompt.tools")]),
        "sampling": attributes.build_sampling(
            span.get("ai.settings.temperature"),
            span.get("ai.settings.maxOutputTokens", "ai.settings.maxTokens"),
            span.get("ai.settings.stopSequences"),
            span.get("ai.settings.seed"),
        ),
        "usage": _usage(span),
        "early_end": early_finish_reason(span.get("ai.response.finishReason", "ai.finishReason")),
    }


def _usage(span: RecordedSpan) -> Usage | None:
    """Reads usage. Before version 6, the SDK passed on each provider's counts, with the rest in metadata."""
    metadata, provider = span.json("ai.response.providerMetadata"), span.text("ai.model.provider")
    read = span.count("ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens")
    stored = span.count("ai.usage.inputTokenDetails.cacheWriteTokens")
    reasoning = span.count("ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens")
    counts = Counts(
        span.count("ai.usage.inputTokens", "ai.usage.promptTokens"),
        span.count("ai.usage.outputTokens", "ai.usage.completionTokens"),
        span.count("ai.usage.totalTokens"),
        count(metadata, *_CACHE_READ) if read is None else read,
        count(metadata, *_CACHE_WRITE) if stored is None else stored,
        count(metadata, "openai.reasoningTokens") if reasoning is None else reasoning,
    )
    is_newer = any(key.startswith("ai.usage.inputTokenDetails.") for key in span.values)
    apart = read is not None and not is_newer and counts_cache_apart(provider)
    # Anthropic's own counts settle which version it is.
    own = parse_usage(first(metadata, "anthropic.usage", "google.usageMetadata", "vertex.usageMetadata"))
    apart &= not (own and own.input_tokens == counts.input)
    if own:
        counts = replace(counts, cache_read=read, cache_write=stored)
    return merge_usage(normalise_usage(counts, provider, apart), own)
