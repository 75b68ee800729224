"""What the conventions share in reading a model call."""

from collections.abc import Iterable
from typing import Literal

from playground.exchange.loose import parsed
from playground.exchange.messages.blocks import respelt
from playground.exchange.otlp.recorded import as_number
from storage.records import Message, Sampling, ToolCall

ROLES: dict[str, Literal["system", "user", "assistant", "tool"]] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("assistant", "ai", "model", "chatbot", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}


def message(
    role: str, text: str, calls: Iterable[ToolCall], call_id: str, name: str, reasoning: str = ""
) -> Message:
    """Spelt as `messages_of` spells it, because one trace may hold a message both flattened and as JSON."""
    known = ROLES.get(role.lower().removeprefix("messagerole."), "user")
    if known == "assistant":
        made = tuple(respelt(c if c.id and c.arguments else _completed(c)) for c in calls)
        return Message(known, text, made, reasoning=reasoning)
    if known == "tool" or call_id:
        return Message("tool", text, call_id=call_id or name, tool=name)
    return Message(known, text)


def _completed(call: ToolCall) -> ToolCall:
    return ToolCall(call.name, call.arguments or "{}", call.id or call.name)


def sampling(temperature: object, max_tokens: object, stop: object, seed: object) -> Sampling | None:
    if temperature is None and max_tokens is None and stop is None and seed is None:
        return None
    stop = parsed(stop)
    stops = tuple(text for text in (stop if isinstance(stop, list) else [stop]) if isinstance(text, str))
    most = int(as_number(max_tokens) or 0) or None
    return Sampling(as_number(temperature) or 0.0, most, stops, seed=int(as_number(seed) or 0))
