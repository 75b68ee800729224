"""OpenTelemetry's GenAI conventions, old and new: https://opentelemetry.io/docs/specs/semconv/gen-ai/"""

from playground.models.usage import Counts, normalise_usage
from playground.parsing.loose_json import Record, as_text, first, parsed, record, records, text_at
from playground.parsing.message_blocks import text_of
from playground.parsing.messages import parse_messages
from playground.traces.importers.common import early_finish_reason
from playground.traces.otlp import attributes, payloads
from playground.traces.otlp.attributes import Attributes, Fields, Item, RecordedSpan, nested_items
from playground.traces.otlp.message_cache import MessageCache, Messages, parse_partial_json, tool_schemas
from playground.traces.records import Kind
from storage.records import ToolCall, Usage

_DETAILS = "gen_ai.client.inference.operation.details"
_CACHE_READ = (
    *("cache_read.input_tokens", "cache_read_input_tokens", "input_tokens.cached", "cached_tokens"),
    *("details.cache_read_tokens", "details.cache_read_input_tokens", "details.cached_content_tokens"),
)
_CACHE_WRITE = (
    *("cache_creation.input_tokens", "cache_creation_input_tokens", "cache_write.input_tokens"),
    *("cache_write_input_tokens", "details.cache_write_tokens", "details.cache_creation_input_tokens"),
)
_REASONING = (
    *("reasoning.output_tokens", "reasoning_tokens", "output_tokens.reasoning"),
    *("details.reasoning_tokens", "details.thoughts_tokens"),
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion", "responses"), "model"),
    **dict.fromkeys(
        ("chat.completions", "chat.streaming_completions", "text.completions", "call_llm"), "model"
    ),
    "execute_tool": "tool",
    "invoke_agent": "agent",
    **dict.fromkeys(("invoke_workflow", "execute_task", "retrieval", "rerank", "plan"), "part"),
    **dict.fromkeys(("handoff", "agent_handoff", "guardrail_check"), "part"),
}

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"


def _span_kind(span: RecordedSpan) -> Kind | None:
    if operation := span.text("gen_ai.operation.name"):
        return _KINDS.get(operation, "other")
    if "gen_ai.tool.name" in span.values:
        return "tool"
    model = span.text("gen_ai.request.model", "gen_ai.response.model")
    if "embed" in model.lower():
        return "other"
    listed = "gen_ai.prompt" in span.lists or "gen_ai.completion" in span.lists
    return "model" if model or listed or "gen_ai.input.messages" in span.values else None


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    if "gen_ai" not in span.families or (kind := _span_kind(span)) is None:
        return {}
    content = _content(span)
    agent = span.text("gen_ai.agent.name")
    if kind == "model":
        return {"kind": kind, "agent": agent, **_model_fields(span, content, cache)}
    if kind == "tool":
        return {"kind": kind, **_tool_fields(span)}
    if kind == "other":
        return {"kind": kind}
    name = agent if kind == "agent" else span.text("gen_ai.workflow.name", "gen_ai.task.name")
    found = [
        text_at(document, "content", "id") for document in records(span.json("gen_ai.retrieval.documents"))
    ]
    # Pydantic AI records a run's answer under a name of its own.
    answer = payloads.unwrap_output(content.get("gen_ai.output.messages")) or span.text("final_result")
    return {
        "kind": kind,
        "name": name or span.name.removeprefix("invoke_agent "),
        "input": payloads.unwrap_input(content.get("gen_ai.input.messages", "gen_ai.retrieval.query.text")),
        "output": answer or "\n\n".join(found) or None,
    }


def _content(span: RecordedSpan) -> Attributes:
    """Returns the span's attributes, merged with the messages on its events, which Strands sends
    one by one.
    """
    merged = Attributes(())
    for event in span.events:
        if event.name == _DETAILS:
            for key, value in event.attributes.values.items():
                before = merged.json(key) if key == "gen_ai.input.messages" else None
                more = event.attributes.json(key) if isinstance(before, list) else None
                merged.values[key] = [*records(before), *more] if isinstance(more, list) else value
    merged.values |= span.values
    return merged


def _model_fields(span: RecordedSpan, content: Attributes, cache: MessageCache) -> Fields:
    prompt = cache.parse(content.get("gen_ai.input.messages"))
    instructions = parse_partial_json(content.get("gen_ai.system_instructions"))
    if prompt and instructions and prompt[0].role != "system":
        prompt = cache.parse([{"role": "system", "content": text_of(instructions)}]) + prompt
    output = parse_partial_json(content.get("gen_ai.output.messages"))
    choice = records(output)[:1]
    # Several output messages are several choices, unless only the last says how it ended.
    is_choice = choice and choice[0].get("finish_reason") in ("stop", "length")
    settings = ("temperature", "max_tokens", "stop_sequences", "seed")
    reason = span.get("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason")
    return {
        "model": span.text("gen_ai.response.model", "gen_ai.request.model"),
        "prompt": prompt,
        "reply": cache.reply(choice if is_choice else output),
        "tools": tool_schemas([content.get("gen_ai.tool.definitions")]),
        "sampling": attributes.build_sampling(*(span.get(f"gen_ai.request.{name}") for name in settings)),
        "usage": _usage(span),
        "early_end": early_finish_reason(reason or choice),
        "response_id": span.text("gen_ai.response.id"),
    }


def _usage(span: RecordedSpan) -> Usage | None:
    """Reads token counts, under their current names, older ones, and those that instrumentations made up."""

    def count(*names: str) -> int | None:
        return span.count(*(f"{family}.usage.{name}" for name in names for family in ("gen_ai", "llm")))

    sides = sum(span.number(f"gen_ai.usage.{side}_cost") or 0 for side in ("input", "output"))
    counts = Counts(
        count("input_tokens", "prompt_tokens"),
        count("output_tokens", "completion_tokens"),
        count("total_tokens"),
        count(*_CACHE_READ),
        count(*_CACHE_WRITE),
        count(*_REASONING),
        sides or span.number("gen_ai.usage.cost", "gen_ai.cost.total_cost", "operation.cost"),
    )
    provider = span.text("gen_ai.provider.name", "gen_ai.system")
    # OpenLLMetry passes on Bedrock's own input count, and its total leaves out the cache too.
    apart = span.scope == "opentelemetry.instrumentation.bedrock"
    return normalise_usage(counts, f"{provider} {span.text('gen_ai.request.model')}", apart)


def _tool_fields(span: RecordedSpan) -> Fields:
    arguments = span.get("gen_ai.tool.call.arguments", "tool_arguments")
    fields = payloads.tool_fields(arguments, span.get("gen_ai.tool.call.result", "tool_response"))
    if span.text("gen_ai.tool.status") == "error":
        fields["error"] = fields.get("output") or "The tool reported an error."
    name = span.text("gen_ai.tool.name") or span.name.removeprefix("execute_tool ")
    return {**fields, "name": name, "call_id": span.text("gen_ai.tool.call.id") or fields.get("call_id", "")}


def read_legacy(span: RecordedSpan, cache: MessageCache) -> Fields:
    if "gen_ai" not in span.families or (kind := _span_kind(span)) in (None, "other"):
        return {}
    events = _events(span)
    messages = [_message(_ROLES[name], body) for name, body in events if name in _ROLES]
    choice = next((body for name, body in events if name == _CHOICE), {})
    reply = _reply(choice) if choice else None
    if kind == "tool":
        arguments = next((body.get("content") for name, body in events if name in _ROLES), None)
        return payloads.tool_fields(arguments, choice.get("message"))
    if kind != "model":
        return {
            "input": payloads.unwrap_input(messages) if messages else "",
            "output": payloads.unwrap_output(reply),
        }
    completions = span.items("gen_ai.completion")[:1]
    flat = cache.parse_flattened(({**item, "role": "assistant"} for item in completions), _flattened_message)
    prompt = cache.parse_flattened(span.items("gen_ai.prompt"), _flattened_message) or cache.parse(messages)
    reasons = [item.get("finish_reason") for item in completions] or choice.get("finish_reason")
    return {
        "prompt": prompt or _messages_in_one_value(span, "prompt", "user", cache),
        "reply": next(
            iter(
                flat or cache.parse([reply]) or _messages_in_one_value(span, "completion", "assistant", cache)
            ),
            None,
        ),
        "early_end": early_finish_reason(reasons),
    }


def _events(span: RecordedSpan) -> list[tuple[str, Record]]:
    """Returns each event's name and body: its attributes, or JSON in one. Pydantic AI kept its own list."""
    found = [(as_text(body.get("event.name")), body) for body in records(span.json("events"))]
    for event in span.events:
        found.append(
            (event.name, record(event.attributes.json("gen_ai.event.content")) or event.attributes.values)
        )
    return found


def _blocks(content: object) -> object:
    value = parsed(content)
    return value if isinstance(value, list) and value and value == records(value) else content


def _message(role: str, body: Record) -> Record:
    message = {
        "role": role,
        "content": _blocks(body.get("content")) or "",
        "tool_calls": body.get("tool_calls"),
    }
    return message | ({"tool_call_id": first(body, "id", "tool_call_id")} if role == "tool" else {})


def _reply(choice: Record) -> Record:
    message = parsed(choice.get("message"))
    if isinstance(message, dict) and message.keys() & {"role", "content", "tool_calls"}:
        return _message("assistant", choice | message)
    return _message("assistant", choice | {"content": choice.get("message") or choice.get("content")})


def _messages_in_one_value(span: RecordedSpan, name: str, role: str, cache: MessageCache) -> Messages:
    """Reads the oldest form, in which all the messages are one value on the span or on one event."""
    holders = (span, *(event.attributes for event in span.events))
    if (value := next((v for holder in holders if (v := holder.get(f"gen_ai.{name}"))), None)) is None:
        return ()
    return cache.parse(value) or cache.parse([{"role": role, "content": text_of(value)}])


def _flattened_message(item: Item) -> Messages:
    role, content = item.get("role", "user"), item.get("content", item.get("user", ""))
    made = [
        ToolCall(
            call.get("name") or call.get("function.name", ""),
            call.get("arguments") or call.get("function.arguments", ""),
            call.get("id", ""),
        )
        for call in nested_items(item, "tool_calls")
    ]
    if name := item.get("function_call.name"):
        made.append(ToolCall(name, item.get("function_call.arguments", "")))
    call_id, blocks = item.get("tool_call_id", ""), _blocks(content)
    if isinstance(blocks, list) and role != "tool" and all("type" in block for block in blocks):
        listed = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in made]
        return parse_messages([{"role": role, "content": blocks, "tool_calls": listed}])
    message = attributes.build_message(
        role, "" if made and content == "null" else content, made, call_id, item.get("name", "")
    )
    return (message,)
