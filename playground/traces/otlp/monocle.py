"""Monocle's convention: `span.type` says what a span is, and events hold its texts and its tokens."""

from playground.models.usage import parse_usage
from playground.parsing.loose_json import Record, as_text, first, parsed, record, text_at
from playground.traces.importers.common import early_finish_reason
from playground.traces.otlp import payloads
from playground.traces.otlp.attributes import ROLES, Fields, RecordedSpan
from playground.traces.otlp.message_cache import MessageCache, Messages
from playground.traces.records import Kind
from storage.records import Message, ToolCall, Usage

_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("inference", "inference.framework", "inference.modelapi"), "model"),
    **dict.fromkeys(("agentic.tool.invocation", "agentic.mcp.invocation"), "tool"),
    **dict.fromkeys(("agentic.invocation", "agent"), "agent"),
    **dict.fromkeys(("agentic.turn", "agentic.request", "agentic.delegation", "retrieval"), "part"),
}
_ROLES = ROLES | {"user": "user", "human": "user", "tools": "assistant"}


def is_monocle(span: RecordedSpan) -> bool:
    return "span.type" in span.values and not span.families.isdisjoint(("monocle_apptrace", "entity"))


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    if not is_monocle(span) or not (kind := _KINDS.get(span.text("span.type"))):
        return {}
    events = {event.name: event.attributes.values for event in span.events}
    given = first(events.get("data.input"), "input", "question")
    # In a span that failed, the response is the exception's message.
    failed = span.source.status.code == span.source.status.STATUS_CODE_ERROR
    returned = None if failed else first(events.get("data.output"), "response", "output")
    inputs, entities = _as_list(given), span.items("entity")
    name = entities[0].get("name", "") if entities else ""
    if kind == "tool":
        arguments = inputs[0] if len(inputs) == 1 else given
        return {"kind": kind, "name": name, **payloads.tool_fields(arguments, returned)}
    if kind != "model":
        said = [message.content for message in _messages(inputs, "user", cache) if message.role == "user"]
        return {
            "kind": kind,
            "name": name if kind == "agent" else span.text("span.type").removeprefix("agentic."),
            "input": payloads.unwrap_input(said[-1]) if said else "",
            "output": payloads.unwrap_output(returned, strict=True),
        }
    if span.text("span.type") == "inference.modelapi" and not any(events.values()):
        return {"kind": "other"}  # The framework's span above it has the call.
    metadata = record(events.get("metadata"))
    model = next((one.get("name", "") for one in entities if one.get("type", "").startswith("model")), "")
    return {
        "kind": kind,
        "name": model,
        "model": model,
        "prompt": _messages(inputs, "user", cache),
        "reply": next(iter(_messages(_as_list(returned), "assistant", cache)), None),
        "usage": _usage(metadata, span, entities[0].get("type", "") if entities else ""),
        "early_end": early_finish_reason(metadata),
    }


def _as_list(value: object) -> list[object]:
    """A list of texts may have become JSON text on its way, as in Jaeger."""
    listed = parsed(value)
    if isinstance(listed, list) and all(isinstance(item, str) for item in listed):
        return listed
    return [] if value is None else [value]


def _usage(metadata: Record, span: RecordedSpan, provider: str) -> Usage | None:
    counts = metadata | {"cache_write_tokens": metadata.get("cache_creation_tokens")}
    direct = provider == "inference.anthropic" and span.text("span.type") == "inference"
    if direct and "cache_read_input_tokens" in counts:
        # It renames the counts of Anthropic's client, whose input leaves out the cache, and adds them up.
        counts |= {"input_tokens": counts.pop("prompt_tokens", None), "total_tokens": None}
    return parse_usage(counts, provider)


def _messages(items: list[object], plain_role: str, cache: MessageCache) -> Messages:
    """Reads messages, each of which is `{role: content}`, a tool's call or result, or plain text."""
    found: list[Message] = []
    for item in items:
        fields = record(parsed(item)) or payloads.parse_python_dict(as_text(item))
        key, content = next(iter(fields.items())) if len(fields) == 1 else ("", None)
        role = _ROLES.get(key.lower().removeprefix("messagerole."))
        if "tool_function" in fields:
            earlier = found.pop().calls if found and found[-1].calls else ()
            found.append(Message("assistant", "", earlier + _calls(fields)))
        elif fields.keys() == {"call_id", "output"}:
            found.append(Message("tool", text_at(fields, "output"), call_id=text_at(fields, "call_id")))
        elif role == "assistant" and (calls := _calls(content)):
            found.append(Message("assistant", "", calls))
        elif role:
            blocks = content if isinstance(content, list) else as_text(content)
            found += cache.parse([{"role": role, "content": blocks}])
        else:
            found += cache.parse(
                [fields if "role" in fields else {"role": plain_role, "content": as_text(item)}]
            )
    return tuple(found)


def _calls(content: object) -> tuple[ToolCall, ...]:
    """Returns the tool calls that stand in place of a reply's text, in the names of any of its clients."""
    value = parsed(content)
    calls = [record(parsed(one)) for one in (value if isinstance(value, list) else [value])]
    return tuple(
        ToolCall(
            text_at(call, "tool_name", "tool_function", "name"),
            text_at(call, "tool_arguments", "args") or "{}",
            text_at(call, "tool_id", "call_id", "id"),
        )
        for call in calls
        if "tool_arguments" in call or {"name", "args", "id"} <= call.keys()
    )
