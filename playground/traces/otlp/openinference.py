"""OpenInference: https://arize-ai.github.io/openinference/spec/"""

from functools import lru_cache

from playground.parsing.loose_json import as_text, first, parsed, record
from playground.traces.importers.common import early_end
from playground.traces.otlp import attributes, frameworks, payloads
from playground.traces.otlp.attributes import Fields, Item, Recorded, nested
from playground.traces.otlp.message_cache import MessageCache, Messages, schemas
from playground.traces.records import Kind
from playground.traces.usage import Counts, combined, normalised, usage_in
from storage.records import Message, Sampling, ToolCall, ToolSchema, Usage

KIND = "openinference.span.kind"
_KINDS: dict[str, Kind] = {
    "LLM": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    **dict.fromkeys(("CHAIN", "RETRIEVER", "RERANKER", "GUARDRAIL", "EVALUATOR", "DECISION"), "part"),
}


def read(span: Recorded, known: MessageCache) -> Fields:
    if (kind := _kind(span)) is None:
        return {}
    special = frameworks.read(span, kind)
    kind = special.get("kind") or kind
    if kind == "model":
        fields = _call(span, known)
    elif kind == "tool":
        fields = {"name": span.text("tool.name"), "call_id": span.text("tool.id", "tool_call.id")}
        arguments = span.get("input.value", "tool_call.function.arguments")
        fields |= payloads.tool_use(arguments, span.get("output.value"), span.get("tool.parameters"))
    elif kind == "other" and not span.is_root:
        fields = {}
    else:
        fields = _work(span, kind)
    return {**fields, **special, "kind": kind}


def _usage(span: Recorded, model: str, response: object) -> Usage | None:
    """The response has the counts where the cap on attributes took them, and details that some omit."""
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
    return combined(normalised(counts, provider), usage_in(response, provider))


def calls_in(item: Item) -> list[ToolCall]:
    listed = nested(item, "message.tool_calls") or nested(item, "message.contents")
    found = [
        ToolCall(name, call.get("tool_call.function.arguments", ""), call.get("tool_call.id", ""))
        for call in listed
        if (name := call.get("tool_call.function.name")) is not None
    ]
    if not found and (name := item.get("message.function_call_name")):
        return [ToolCall(name, item.get("message.function_call_arguments_json", ""))]
    return found


def _kind(span: Recorded) -> Kind | None:
    if named := span.text(KIND):
        return _KINDS.get(named.upper(), "other")
    # An SDK's cap on attributes can take the kind too.
    if "llm.input_messages" in span.lists or "llm.output_messages" in span.lists:
        return "model"
    if "llm.model_name" in span.values and "llm.token_count.completion" in span.values:
        return "model"
    return "tool" if span.dropped and "tool.name" in span.values else None


def _work(span: Recorded, kind: Kind) -> Fields:
    found = span.items("retrieval.documents") or span.items("reranker.output_documents")
    documents = "\n\n".join(document.get("document.content", "") for document in found)
    named = span.text("agent.name", "graph.node.name", "graph.node.id")
    return {
        "name": named or (span.name.removesuffix(".run") if kind == "agent" else ""),
        "agent": named,
        "input": payloads.given(span.get("reranker.query", "input.value")),
        "output": documents or payloads.made(span.get("output.value"), not span.by_framework),
    }


def _call(span: Recorded, known: MessageCache) -> Fields:
    sampling, offered = _parameters(span.text("llm.invocation_parameters"))
    tools = schemas([tool.get("tool.json_schema", "") for tool in span.items("llm.tools")])
    items = span.items("llm.input_messages")
    # Some SDKs drop the oldest attributes and some the newest, so a message at either end may be halved.
    if span.dropped and items and items[-1].keys() == {"message.role"}:
        items.pop()
    prompt = known.flat(items, _messages)
    if span.dropped or not prompt:
        # The request is one attribute, so it often outlives the many that spell its messages out.
        request = span.json("input.value")
        whole = known.listed(request) or _completion_prompt(span, known)
        prompt = whole if len(whole) >= len(prompt) else prompt
        tools = max(tools, schemas([first(request, "tools")]), key=len)
    model = span.text("llm.model_name", "llm.response.model_name", "llm.request.model_name")
    response = record(span.json("output.value"))
    return {
        "model": model,
        "agent": span.text("agent.name"),
        "prompt": prompt,
        "reply": _reply(span, known),
        "tools": tools or offered,
        "sampling": sampling,
        "usage": _usage(span, model, response),
        "early_end": early_end(span.get("llm.finish_reason") or response),
    }


def _completion_prompt(span: Recorded, known: MessageCache) -> Messages:
    texts = span.json("llm.prompts") or [item.get("prompt.text") for item in span.items("llm.prompts")]
    text = texts[0] if isinstance(texts, list) and texts else None
    if text is None and span.text("input.mime_type") != "application/json":
        text = span.get("input.value")
    return known.listed([{"role": "user", "content": as_text(text)}]) if text else ()


def _reply(span: Recorded, known: MessageCache) -> Message | None:
    items = span.items("llm.output_messages")
    said = known.flat([{"message.role": "assistant"} | item for item in items], _messages)
    if len(said) == 1 and not span.dropped:
        return said[0]
    if whole := known.reply(span.get("output.value")):
        return whole
    if said:
        # The Responses API's reasoning, text and calls come as one message each.
        return Message(
            "assistant",
            "\n".join(message.content for message in said if message.content),
            tuple(call for message in said for call in message.calls),
            reasoning="\n\n".join(message.reasoning for message in said if message.reasoning),
        )
    texts = [choice.get("completion.text", "") for choice in span.items("llm.choices")]
    text = texts[0] if texts else span.text("output.value")
    return Message("assistant", text) if text else None


def _messages(item: Item) -> Messages:
    if "message.role" not in item:
        return ()
    texts, thoughts = [item.get("message.content", "")], []
    for part in nested(item, "message.contents"):
        kind, text = part.get("message_content.type", "text"), part.get("message_content.text", "")
        if kind in ("reasoning", "thinking"):
            thoughts.append(text)
        elif text != texts[0] or kind != "text":
            texts.append(text or ("" if kind in ("text", "tool_use") else f"[{kind}]"))
    message = attributes.message(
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
    tools = schemas([first(given, "tools", "functions")])
    return attributes.sampling(given.get("temperature"), most, stop, given.get("seed")), tools
