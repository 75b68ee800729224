"""Builds the JSON body of a request, and adapts it when a server's error says what it does not accept.

The adapter sends exactly this, so the page can show the true request of any saved step. The names in
`Change` are stored in runs: add to them, but do not rename one or alter what it means.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from playground.models.remote.errors import Fault
from playground.models.remote.history import EMPTY, valid_call
from playground.parsing.loose_json import Record, parse, record, records, string
from playground.runtime.model import Request
from storage.records import Message, ToolCall, Wire

PATHS = {"chat": "/chat/completions", "responses": "/responses"}
SIGNATURE_PLACEHOLDER = "skip_thought_signature_validator"
MIN_OUTPUT_TOKENS = 16
"""The Responses API refuses a lower limit."""

_REJECTED = re.compile(
    r"unsupported|n[o']t (\w+ )?(support|permit|allow|accept|recogni|available)|unknown|unrecogni|unexpected"
    r"|extra|deprecated|invalid|unavailable|only|cannot|must"
)
_OUT_OF_RANGE = re.compile(r"too (large|small|high|low)|at most|at least|less than|greater than|maximum")
_MISSING = re.compile(r"missing|must be passed|required")

_SHAPE = re.compile(r"response_?(format|schema|mime)|json[_ ](schema|mode)|text\.format|structured output")
_NO_SYSTEM = re.compile(
    r"(system|developer) (role|message|instruction|prompt)s? (is |are )?not|not support\w* .?system"
)


@dataclass(frozen=True)
class Echo:
    reasoning_field: str = ""
    """Chat: the field that the reasoning came in. The text itself is kept once, in the message."""
    fields: Record = field(default_factory=dict)
    """Chat: other fields of the message."""
    calls: Record = field(default_factory=dict)
    """Chat: each call's `extra_content`, by call id."""
    items: list[Record] = field(default_factory=list)
    """Responses: the output in order. Reasoning items are whole; the rest hold only what Message lacks."""

    def dump(self) -> str:
        kept = {name: value for name, value in vars(self).items() if value}
        return json.dumps(kept, separators=(",", ":")) if kept else ""

    @classmethod
    def load(cls, text: str) -> "Echo":
        data = record(parse(text)) if text else {}
        return cls(
            string(data.get("reasoning_field")),
            record(data.get("fields")),
            record(data.get("calls")),
            records(data.get("items")),
        )


class Change(StrEnum):
    """A way in which requests to one server differ from the usual."""

    RESPONSES = "responses"
    MAX_COMPLETION_TOKENS = "max-completion-tokens"
    NO_MAX_TOKENS = "no-max-tokens"
    NO_STOP = "no-stop"
    NO_TEMPERATURE = "no-temperature"
    NO_SEED = "no-seed"
    NO_SHAPE = "no-shape"
    NO_STREAM = "no-stream"
    NO_STREAM_OPTIONS = "no-stream-options"
    NO_INCLUDE = "no-include"
    NO_ECHO = "no-echo"
    ALWAYS_REASONING = "always-reasoning"
    SIGNATURE = "signature-placeholder"
    NO_SYSTEM = "no-system"
    ALTERNATE = "alternate"
    SUMMARY = "summary"
    NO_SUMMARY = "no-summary"


_LEFT_OUT = {
    Change.NO_MAX_TOKENS: ("max_tokens", "max_completion_tokens", "max_output_tokens"),
    Change.NO_STOP: ("stop",),
    Change.NO_TEMPERATURE: ("temperature",),
    Change.NO_SEED: ("seed",),
    Change.NO_SHAPE: ("response_format", "text"),
    Change.NO_STREAM: ("stream", "stream_options"),
    Change.NO_STREAM_OPTIONS: ("stream_options",),
    Change.NO_INCLUDE: ("include",),
}


def make_wire(api: str, model: str, changes: Iterable[Change], effort: str = "") -> Wire:
    options = {"adapted": sorted(change.value for change in changes), "effort": effort}
    return Wire(api, {"model": model} | {name: value for name, value in options.items() if value})


def body(wire: Wire, request: Request) -> Record:
    changes = frozenset(wire.options.get("adapted", ()))
    turns = _turns(request.messages, changes)
    fields = (_responses if wire.api == "responses" else _chat)(request, turns, changes)
    fields |= _reasoning(wire, changes)
    left_out = {name for change, names in _LEFT_OUT.items() if change in changes for name in names}
    fields = {"model": wire.options["model"], **fields}
    return {name: value for name, value in fields.items() if value is not None and name not in left_out}


def _reasoning(wire: Wire, changes: Collection[str]) -> Record:
    effort = "none" if wire.options.get("effort") == "off" else wire.options.get("effort")
    if wire.api != "responses":
        return {"reasoning_effort": effort}
    summary = "auto" if Change.SUMMARY in changes and Change.NO_SUMMARY not in changes else None
    asked = {name: value for name, value in (("effort", effort), ("summary", summary)) if value}
    return {"reasoning": asked or None}


def _chat(request: Request, turns: Sequence[Message], changes: Collection[str]) -> Record:
    sampling = request.sampling
    schema = sampling.shape and sampling.shape.schema
    limit = "max_completion_tokens" if Change.MAX_COMPLETION_TOKENS in changes else "max_tokens"
    return {
        "messages": [_chat_message(turn, changes) for turn in turns],
        "tools": [{"type": "function", "function": dict(vars(tool))} for tool in request.tools] or None,
        "temperature": sampling.temperature,
        limit: sampling.max_tokens,
        "stop": list(sampling.stop) or None,
        "seed": sampling.seed if sampling.temperature > 0 else None,
        "response_format": (
            {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}} if schema else None
        ),
        "stream": True,
        "stream_options": {"include_usage": True},
    }


def _chat_message(message: Message, changes: Collection[str]) -> Record:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
    sent: Record = {"role": message.role, "content": message.content or None}
    if message.image:
        image = {"type": "image_url", "image_url": {"url": message.image}}
        sent["content"] = [{"type": "text", "text": message.content}, image]
    if message.role != "assistant":
        return sent
    echo = Echo.load("" if Change.NO_ECHO in changes else message.echo)
    sent |= echo.fields
    if Change.ALWAYS_REASONING in changes:
        sent["reasoning_content"] = message.reasoning
    elif echo.reasoning_field:
        sent[echo.reasoning_field] = message.reasoning
    calls: list[Record] = []
    for call in message.calls:
        calls.append({"id": call.id, "type": "function", "function": _function(call)})
        if call.id in echo.calls:
            calls[-1]["extra_content"] = echo.calls[call.id]
    if calls and Change.SIGNATURE in changes:
        # Of parallel calls, Gemini signs and checks only the first.
        calls[0].setdefault("extra_content", {"google": {"thought_signature": SIGNATURE_PLACEHOLDER}})
    return sent | {"tool_calls": calls} if calls else sent


def _responses(request: Request, turns: Sequence[Message], changes: Collection[str]) -> Record:
    sampling = request.sampling
    schema = sampling.shape and sampling.shape.schema
    # Strict mode would refuse any schema with an optional field.
    shape = {"type": "json_schema", "name": "reply", "schema": schema, "strict": False}
    return {
        "input": [item for turn in turns for item in _items(turn, changes)],
        "tools": [{"type": "function", **vars(tool), "strict": False} for tool in request.tools] or None,
        "temperature": sampling.temperature,
        "max_output_tokens": sampling.max_tokens and max(sampling.max_tokens, MIN_OUTPUT_TOKENS),
        "text": {"format": shape} if schema else None,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "stream": True,
    }


def _items(message: Message, changes: Collection[str]) -> list[Record]:
    """Converts a message to Responses items.

    Text and calls come from the message, which may have been trimmed. Ids and order come from its echo.
    """
    if message.role == "tool":
        return [{"type": "function_call_output", "call_id": message.call_id, "output": message.content}]
    text = message.content
    if message.image:
        image = {"type": "input_image", "image_url": message.image, "detail": "auto"}
        return [{"role": message.role, "content": [{"type": "input_text", "text": text}, image]}]
    calls = {
        call.id: {"type": "function_call", "call_id": call.id, **_function(call)} for call in message.calls
    }
    items: list[Record] = []
    echoed = Echo.load("" if Change.NO_ECHO in changes else message.echo).items
    last_text = next((item for item in reversed(echoed) if item.get("type") == "message"), None)
    for item in echoed:
        if item.get("type") == "reasoning":
            items.append(item)
        elif item.get("type") == "message" and text:
            # A reply of several messages is stored as one text. Each goes back apart, to keep its phase.
            length = item.pop("length", None)
            end = len(text) if item is last_text or length is None else length
            part = {"type": "output_text", "text": text[:end], "annotations": []}
            items.append({**item, "role": "assistant", "status": "completed", "content": [part]})
            text = text[end:].removeprefix("\n\n")
        elif item.get("call_id") in calls:
            items.append(item | calls.pop(item["call_id"]))
    while items and items[-1]["type"] == "reasoning":
        items.pop()  # It is refused without the item that followed it.
    return [*([{"role": message.role, "content": text}] if text else []), *items, *calls.values()]


def _turns(messages: Iterable[Message], changes: Collection[str]) -> list[Message]:
    """Returns the messages with the roles and texts to send. Only calls with an id stay calls."""
    turns: list[Message] = []
    merge = Change.ALTERNATE in changes or Change.NO_SYSTEM in changes
    for message in messages:
        if message.is_observation or (message.role == "system" and Change.NO_SYSTEM in changes):
            message = Message("user", message.text)
        if message.role != "tool":
            calls = tuple(call for call in message.calls if call.id)
            content = message.content if message.content.strip() else "" if calls else EMPTY
            message = replace(message, content=content, calls=calls)
        if merge and turns and turns[-1].role == message.role != "tool" and not turns[-1].calls:
            message = replace(message, content=f"{turns.pop().content}\n\n{message.content}")
        turns.append(message)
    return turns


def _function(call: ToolCall) -> Record:
    valid = valid_call(call)
    return {"name": valid.name, "arguments": valid.arguments}


NOTES = {
    Change.RESPONSES: "This model needs the Responses API, so that is used. It takes no stop or seed.",
    Change.MAX_COMPLETION_TOKENS: "The server rejected max_tokens, so max_completion_tokens is sent instead.",
    Change.NO_MAX_TOKENS: "The server rejected the limit on reply tokens (max_tokens), so there is none.",
    Change.NO_STOP: "The server rejected stop, so replies run to their own end.",
    Change.NO_TEMPERATURE: "The server rejected temperature, so its own default applies.",
    Change.NO_SEED: "The server rejected seed, so samples cannot be repeated.",
    Change.NO_SHAPE: "The server rejected response_format, so only the prompt asks for the reply's shape.",
    Change.NO_STREAM: "The server will not stream this model, so replies arrive whole.",
    Change.NO_STREAM_OPTIONS: "The server rejected stream_options, so token counts may be estimates.",
    Change.NO_INCLUDE: "The server has no encrypted reasoning for this model, so none is asked for.",
    Change.NO_ECHO: "The server rejected the reasoning of earlier replies, so that is not sent back.",
    Change.ALWAYS_REASONING: "The server wants reasoning_content on every earlier reply, so it is sent.",
    Change.SIGNATURE: "The server wants a signature on calls that it did not make, so a placeholder is sent.",
    Change.NO_SYSTEM: "The server rejected the system prompt, so it is sent in the first user turn.",
    Change.NO_SUMMARY: "The server gives this account or model no summaries of reasoning, so none is shown.",
    Change.ALTERNATE: "The server wants roles to alternate, so neighbouring turns of one role are joined.",
}

_FIELDS = (
    (Change.MAX_COMPLETION_TOKENS, "max_tokens"),
    (Change.NO_MAX_TOKENS, "max_tokens|max_completion_tokens|max_output_tokens"),
    (Change.NO_STOP, "stop|stop_?sequences"),
    (Change.NO_TEMPERATURE, "temperature"),
    (Change.NO_SEED, "seed|random_seed"),
    (Change.NO_STREAM_OPTIONS, "stream_options|include_usage"),
    (Change.NO_ECHO, "reasoning_content|reasoning_details|reasoning|extra_content"),
)


def change_for(fault: Fault, wire: Wire, request: Request) -> Change | None:
    """Returns the change to the request that this error asks for, or None.

    Only one that is new and alters the request counts. That ends the chain of attempts, and keeps a word that
    merely occurs in an error from being taken for its cause.
    """
    if fault.kind not in ("refused", "model", "path", "tools", "server"):
        return None
    made = {Change(name) for name in wire.options.get("adapted", ())}
    text = f"{fault.param} {fault.said}".lower()
    if wire.api == "chat" and re.search(r"v1/responses|responses (api|endpoint)", text):
        return Change.RESPONSES
    # Some servers report a bad request as a fault of their own.
    if fault.kind != "refused" and not (fault.kind == "server" and re.search("support|alternate", text)):
        return None
    sent = body(wire, request)
    for change in _asked_for(text, fault.param):
        changed = make_wire(wire.api, wire.options["model"], {*made, change}, wire.options.get("effort", ""))
        if body(changed, request) != sent:
            return change
    return None


def _asked_for(text: str, param: str) -> Iterator[Change]:
    """Yields the changes that the error may ask for, likeliest first."""
    if re.search(r"reasoning[. ]summar", text):
        yield Change.NO_SUMMARY
        return
    if re.search(r"reasoning[._ ]effort", text):
        return  # The person asked for it, so it is theirs to change.
    if re.search(r"thought[_ ]signature", text):
        yield Change.SIGNATURE
        yield Change.NO_ECHO
    if "reasoning_content" in text and _MISSING.search(text):
        yield Change.ALWAYS_REASONING
        return
    if param == "include" or re.search(r"encrypted[_ ]content.{0,20}not supported", text):
        yield Change.NO_INCLUDE
    if re.search(r"encrypted[_ ]content|\brs_\w+", text):
        yield Change.NO_ECHO
    if param == "stream" or re.search(r"stream(ing)?['\"`]? (is )?not supported", text):
        yield Change.NO_STREAM
    if _NO_SYSTEM.search(text):
        yield Change.NO_SYSTEM
    if "must alternate" in text:
        yield Change.ALTERNATE
        yield Change.NO_SYSTEM
    if _SHAPE.search(text):
        yield Change.NO_SHAPE
    if not _REJECTED.search(text):
        return
    # An error may go on to list what it does accept, so the field named first is the one at fault.
    named = [
        (found.start(), change) for change, names in _FIELDS if (found := re.search(rf"\b({names})\b", text))
    ]
    for _, change in sorted(named, key=lambda pair: pair[0]):
        # A limit that is merely too high is the person's to lower. Dropping it could cost them money.
        limit = change in (Change.MAX_COMPLETION_TOKENS, Change.NO_MAX_TOKENS)
        if not (limit and _OUT_OF_RANGE.search(text)):
            yield change
