"""How the GenAI conventions held messages before 1.37: in indexed attributes, or in span events."""

from playground.exchange.formats.fields import early_end
from playground.exchange.loose import Record, first, parsed, record, records, spelt
from playground.exchange.messages import messages_of, text_of
from playground.exchange.otlp import calls, envelopes, genai
from playground.exchange.otlp.known import Known, Messages
from playground.exchange.otlp.recorded import Fields, Item, Recorded, nested
from storage.records import ToolCall

_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE = "gen_ai.choice"


def read(span: Recorded, known: Known) -> Fields:
    if "gen_ai" not in span.families or (kind := genai.kind_of(span)) in (None, "other"):
        return {}
    events = _events(span)
    said = [_message(_ROLES[name], body) for name, body in events if name in _ROLES]
    choice = next((body for name, body in events if name == _CHOICE), {})
    reply = _reply(choice) if choice else None
    if kind == "tool":
        arguments = next((body.get("content") for name, body in events if name in _ROLES), None)
        return envelopes.tool_use(arguments, choice.get("message"))
    if kind != "model":
        return {"input": envelopes.given(said) if said else "", "output": envelopes.made(reply)}
    completions = span.items("gen_ai.completion")[:1]
    flat = known.flat(({**item, "role": "assistant"} for item in completions), _flattened)
    prompt = known.flat(span.items("gen_ai.prompt"), _flattened) or known.listed(said)
    reasons = [item.get("finish_reason") for item in completions] or choice.get("finish_reason")
    return {
        "prompt": prompt or _whole(span, "prompt", "user", known),
        "reply": next(
            iter(flat or known.listed([reply]) or _whole(span, "completion", "assistant", known)), None
        ),
        "early_end": early_end(reasons),
    }


def _events(span: Recorded) -> list[tuple[str, Record]]:
    """An event's body is its attributes, or JSON in one of them. Pydantic AI kept its own list."""
    found = [(spelt(body.get("event.name")), body) for body in records(span.json("events"))]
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


def _whole(span: Recorded, name: str, role: str, known: Known) -> Messages:
    """The oldest form: all the messages in one value, on the span or on one event."""
    holders = (span, *(event.attributes for event in span.events))
    if (value := next((v for holder in holders if (v := holder.get(f"gen_ai.{name}"))), None)) is None:
        return ()
    return known.listed(value) or known.listed([{"role": role, "content": text_of(value)}])


def _flattened(item: Item) -> Messages:
    role, content = item.get("role", "user"), item.get("content", item.get("user", ""))
    made = [
        ToolCall(
            call.get("name") or call.get("function.name", ""),
            call.get("arguments") or call.get("function.arguments", ""),
            call.get("id", ""),
        )
        for call in nested(item, "tool_calls")
    ]
    if name := item.get("function_call.name"):
        made.append(ToolCall(name, item.get("function_call.arguments", "")))
    call_id, blocks = item.get("tool_call_id", ""), _blocks(content)
    if isinstance(blocks, list) and role != "tool" and all("type" in block for block in blocks):
        listed = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in made]
        return messages_of([{"role": role, "content": blocks, "tool_calls": listed}])
    message = calls.message(
        role, "" if made and content == "null" else content, made, call_id, item.get("name", "")
    )
    return (message,)
