"""The `playground.*` attributes of our own export: what OpenInference has no place for."""

from playground.traces.otlp import attributes, openinference
from playground.traces.otlp.attributes import Fields, Item, RecordedSpan, nested_items
from playground.traces.otlp.message_cache import MessageCache, Messages
from playground.traces.records import Outcome
from storage.records import InvalidCall, Message, RunStatus, Usage

STEP = "playground.step.kind"
STATUS = "playground.run.status"
NAME = "playground.run.name"
ERROR = "playground.run.error"
INVALID = "playground.tool.invalid"
GAP = "playground.gap"
UNKNOWN_TIMES = "playground.unknown_times"
"""Which of "start" and "end" are made up, because OTLP needs both."""
ESTIMATED_PROMPT = "playground.estimated_tokens.prompt"
ESTIMATED_COMPLETION = "playground.estimated_tokens.completion"
ESTIMATED_COST = "playground.estimated_cost"
_ENDINGS: dict[str, RunStatus] = {"finished": "finished", "failed": "failed", "stopped": "stopped"}
_INVALID: dict[str, InvalidCall] = {"unknown-tool": "unknown-tool", "bad-arguments": "bad-arguments"}


def is_native(span: RecordedSpan) -> bool:
    return STEP in span.values or STATUS in span.values


def read(span: RecordedSpan, cache: MessageCache) -> Fields:
    """Reads a span of our own export. Its texts are taken as they are, with no unwrapping or respelling."""
    input_text, output_text = (
        span.text("input.value"),
        span.text("output.value") if "output.value" in span.values else None,
    )
    if STATUS in span.values:
        status = _ENDINGS.get(span.text(STATUS), "interrupted")
        outcome = Outcome(input_text, output_text, status, span.text(ERROR) or None, span.text(NAME))
        return {"kind": "other", "input": input_text, "output": output_text, "outcome": outcome}
    match span.text(STEP):
        case "model":
            return openinference.read(span, cache) | _model_fields(span, cache)
        case "tool":
            return {
                "kind": "tool",
                "input": input_text,
                "output": output_text,
                "call_id": span.text("tool.id"),
                "invalid": _INVALID.get(span.text(INVALID)),
            }
        case kind:
            return {
                "kind": "other" if kind == "other" else "part",
                "input": input_text,
                "output": output_text,
            }


def _model_fields(span: RecordedSpan, cache: MessageCache) -> Fields:
    fields: Fields = {
        "prompt": cache.parse_flattened(span.items("llm.input_messages"), _messages),
        "reply": next(iter(cache.parse_flattened(span.items("llm.output_messages"), _messages)), None),
    }
    if (estimate := span.count(ESTIMATED_PROMPT)) is not None:
        written, cost = span.count(ESTIMATED_COMPLETION) or 0, span.number(ESTIMATED_COST)
        fields["usage"] = Usage(estimate, written, cost=cost, estimated=True)
    return fields


def _messages(item: Item) -> Messages:
    parts = {part.get("message_content.type"): part for part in nested_items(item, "message.contents")}
    message = Message(
        attributes.ROLES.get(item.get("message.role", ""), "user"),
        item.get("message.content", ""),
        tuple(openinference.calls_in(item)),
        item.get("message.tool_call_id", ""),
        item.get("message.name", ""),
        parts.get("reasoning", {}).get("message_content.text", ""),
        image=parts.get("image", {}).get("message_content.image.image.url", ""),
    )
    return (message,)
