"""OpenInference: https://arize-ai.github.io/openinference/spec/"""

from functools import lru_cache

from playground.models.usage import Counts, merge_usage, normalise_usage, response_usage
from playground.parsing.loose_json import as_text, first, parsed, record
from playground.traces.importers.common import early_finish_reason
from playground.traces.otlp import attributes, frameworks, payloads
from playground.traces.otlp.attributes import Fields, Item, RecordedSpan, nested_items
from playground.traces.otlp.message_cache import MessageCache, Messages, tool_schemas
from playground.traces.records import Kind
from storage.records import Message, Sampling, ToolCall, ToolSchema, Usage

KIND = "openinference.span.kind"
_KINDS: dict[str, Kind] = {
    "LLM": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    **dict.fromkeys(("CHAIN", "RETRIEVER", "RERANKER", "GUARDRAIL", "EVALUATOR", "DECISION"), "part"),
}


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    if (kind := _kind(span)) is None:
        return {}
    overrides = frameworks.framework_fields(span, kind)
    kind = overrides.get("kind") or kind
    if kind == "model":
        fields = _model_fields(span, cache)
    elif kind == "tool":
        fields = {"name": span.text("tool.name"), "call_id": span.text("tool.id", "tool_call.id")}
        arguments = span.get("input.value", "tool_call.function.arguments")
        fields |= payloads.tool_fields(arguments, span.get("output.value"), span.get("tool.parameters"))
    elif kind == "other" and not span.is_root:
        fields = {}
    else:
        fields = _agent_fields(span, kind)
    return {**fields, **overrides, "kind": kind}


def _usage(span: RecordedSpan, model: str, response: object) -> Usage | None:
    """Reads usage from the attributes and from the response.

    The response has the counts that the cap on attributes dropped, and details that some omit.
    """
    cost = span.number("llm.cost.total")
    if cost is None and (prompt := span.number("llm.cost.prompt")) is not None:
        cost = prompt + (span.number("llm.cost.completion") or 0)
    counts = Counts(
        span.count("llm.token_count.prompt"),
        span.count("llm.token_count.completion"),
        span.count("llm.token_count.total"),
        span.count("llm.token_count.prompt_details.cache_read"),
        span.count("llm.token_count.prompt_details.cache_write"),
        span.count("llm.token_count.completion_details.reasoning"),
        cost,
    )
    provider = f"{span.text('llm.provider', 'llm.system')} {span.scope} {model}"
    return merge_usage(normalise_usage(counts, provider), response_usage(response, provider))


def calls_in(item: Item) -> list[ToolCall]:
    listed = nested_items(item, "message.tool_calls") or nested_items(item, "message.contents")
    found = [
        ToolCall(name, call.get("tool_call.function.arguments", ""), call.get("tool_call.id", ""))
        for call in listed
        if (name := call.get("tool_call.function.name")) is not None
    ]
    if not found and (name := item.get("message.function_call_name")):
        return [ToolCall(name, item.get("message.function_call_arguments_json", ""))]
    return found


def _kind(span: RecordedSpan) -> Kind | None:
    if named := span.text(KIND):
        return _KINDS.get(named.upper(), "other")
    # An SDK's cap on attributes can take the kind too.
    if "llm.input_messages" in span.lists or "llm.output_messages" in span.lists:
        return "model"
    if "llm.model_name" in span.values and "llm.token_count.completion" in span.values:
        return "model"
    return "tool" if span.dropped and "tool.name" in span.values else None


def _agent_fields(span: RecordedSpan, kind: Kind) -> Fields:
    found = span.items("retrieval.documents") or span.items("reranker.output_documents")
    documents = "\n\n".join(document.get("document.content", "") for document in found)
    named = span.text("agent.name", "graph.node.name", "graph.node.id")
    return {
        "name": named or (span.name.removesuffix(".run") if kind == "agent" else ""),
        "agent": named,
        "input": payloads.unwrap_input(span.get("reranker.query", "input.value")),
        "output": documents or payloads.unwrap_output(span.get("output.value"), not span.by_framework),
    }


def _model_fields(span: RecordedSpan, cache: MessageCache) -> Fields:
    sampling, offered = _parameters(span.text("llm.invocation_parameters"))
    tools = tool_schemas([tool.get("tool.json_schema", "") for tool in span.items("llm.tools")])
    items = span.items("llm.input_messages")
    # Some SDKs drop the oldest attributes and some the newest, so a message at either end may be halved.
    if span.dropped and items and items[-1].keys() == {"message.role"}:
        items.pop()
    prompt = cache.parse_flattened(items, _messages)
    if span.dropped or not prompt:
        # The request is one attribute, so it often outlives the many that spell its messages out.
        request = span.json("input.value")
        whole = cache.parse(request) or _completion_prompt(span, cache)
        prompt = whole if len(whole) >= len(prompt) else prompt
        tools = max(tools, tool_schemas([first(request, "tools")]), key=len)
    model = span.text("llm.model_name", "llm.response.model_name", "llm.request.model_name")
    response = record(span.json("output.value"))
    return {
        "model": model,
        "agent": span.text("agent.name"),
        "prompt": prompt,
        "reply": _reply(span, cache),
        "tools": tools or offered,
        "sampling": sampling,
        "usage": _usage(span, model, response),
        "early_end": early_finish_reason(span.get("llm.finish_reason") or response),
    }


def _completion_prompt(span: RecordedSpan, cache: MessageCache) -> Messages:
    texts = span.json("llm.prompts") or [item.get("prompt.text") for item in span.items("llm.prompts")]
    text = texts[0] if isinstance(texts, list) and texts else None
    if text is None and span.text("input.mime_type") != "application/json":
        text = span.get("input.value")
    return cache.parse([{"role": "user", "content": as_text(text)}]) if text else ()


def _reply(span: RecordedSpan, cache: MessageCache) -> Message | None:
    items = span.items("llm.output_messages")
    replies = cache.parse_flattened([{"message.role": "assistant"} | item for item in items], _messages)
    if len(replies) == 1 and not span.dropped:
        return replies[0]
    if whole := cache.reply(span.get("output.value")):
        return whole
    if replies:
        # The Responses API's reasoning, text and calls come as one message each.
        return Message(
            "assistant",
            "\n".join(message.content for message in replies if message.content),
            tuple(call for message in replies for call in message.calls),
            reasoning="\n\n".join(message.reasoning for message in replies if message.reasoning),
        )
    texts = [choice.get("completion.text", "") for choice in span.items("llm.choices")]
    text = texts[0] if texts else span.text("output.value")
    return Message("assistant", text) if text else None


def _messages(item: Item) -> Messages:
    if "message.role" not in item:
        return ()
    texts, thoughts = [item.get("message.content", "")], []
    for part in nested_items(item, "message.contents"):
        kind, text = part.get("message_content.type", "text"), part.get("message_content.text", "")
        if kind in ("reasoning", "thinking"):
            thoughts.append(text)
        elif text != texts[0] or kind != "text":
            texts.append(text or ("" if kind in ("text", "tool_use") else f"[{kind}]"))
    message = attributes.build_message(
        item["message.role"],
        "\n".join(filter(None, texts)),
        calls_in(item),
        item.get("message.tool_call_id", ""),
        item.get("message.name", ""),
        "\n\n".join(filter(None, thoughts)),
    )
    return (message,)


@lru_cache(maxsize=200)
def _parameters(text: str) -> tuple[Sampling | None, tuple[ToolSchema, ...]]:
    given = record(parsed(text))
    most = first(given, "max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens")
    stop = first(given, "stop", "stop_sequences")
    tools = tool_schemas([first(given, "tools", "functions")])
    return attributes.build_sampling(given.get("temperature"), most, stop, given.get("seed")), tools
