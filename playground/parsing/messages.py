"""Reads messages and tool schemas in the dialects of providers and frameworks, told apart by their shape."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Literal, TypeVar

from playground.parsing.loose_json import Record, as_text, first, parsed, record, records, text_at
from playground.parsing.message_blocks import (
    Piece,
    Result,
    Text,
    Thought,
    is_item,
    normalise_call,
    parse_blocks,
    parse_call,
    text_of,
)
from storage.records import Message, ToolCall, ToolSchema

T = TypeVar("T")

_PROVIDER_CALL_IDS = ("srvtoolu_", "mcptoolu_", "ws_", "fs_", "ci_", "ig_", "mcp_")
_TOOL_HOLDERS = (
    "tools",
    "functions",
    "toolConfig",
    "function_declarations",
    "functionDeclarations",
    "config",
)
_SCHEMAS = (
    "parameters",
    "input_schema",
    "inputSchema.json",
    "inputSchema.jsonSchema",
    "inputSchema",
    "parameters_json_schema",
    "parametersJsonSchema",
)

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "chatbot", "gpt", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response", "ipython"), "tool"),
}
_BODIES = ("content", "parts", "blocks", "text", "value", "refusal")
_CALLS = ("tool_calls", "toolCalls", "additional_kwargs.tool_calls")
_REASONING = ("reasoning_content", "reasoning", "thinking", "additional_kwargs.reasoning_content")
_SYSTEM = ("system", "instructions", "system_instruction", "systemInstruction", "config.system_instruction")
_HOLDERS = ("messages", "contents", "message", "output", "input", "prompt", "content")
_ALTERNATIVES = ("choices", "candidates", "generations")


class OpenCalls(Generic[T]):
    """The calls that await a result.

    Ids repeat in real files, so a result takes the first fitting call of the nearest reply.
    """

    def __init__(self) -> None:
        self._values: dict[int, T] = {}
        self._stacks: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._added = 0

    def add(self, calls: Sequence[tuple[ToolCall, T]]) -> None:
        """Adds the calls of one reply, each with the value that `take` will return for it."""
        for call, value in reversed(calls):
            self._added += 1
            self._values[self._added] = value
            for key in (("id", call.id), ("name", call.name), ("name", "")):
                self._stacks[key].append(self._added)

    def take(self, result: Message) -> T | None:
        stack = self._stacks["id", result.call_id] if result.call_id else self._stacks["name", result.tool]
        while stack:
            if (place := stack.pop()) in self._values:
                return self._values.pop(place)
        return None


def parse_tools(value: object) -> tuple[ToolSchema, ...]:
    """Reads tool schemas from a list, one definition, a request that holds them, or JSON text of those."""
    return tuple(_iter_tools(value, listed=False))


def _iter_tools(value: object, listed: bool) -> Iterator[ToolSchema]:
    value = parsed(value)
    if isinstance(value, list | tuple):
        for item in value:
            yield from _iter_tools(item, listed=True)
    elif (held := first(value, *_TOOL_HOLDERS)) is not None:
        yield from _iter_tools(held, listed=False)
    else:
        tool = record(first(value, "function", "toolSpec", "custom")) or record(value)
        schema = first(tool, *_SCHEMAS)
        # A provider's own tool, such as its web search, may have nothing but a type.
        name = text_at(tool, "name") or (text_at(tool, "type") if listed else "")
        if name and (listed or schema is not None or "description" in tool or tool is not value):
            yield ToolSchema(name, text_at(tool, "description"), record(parsed(as_text(schema))))


@dataclass(frozen=True)
class Turn:
    message: Message
    sources: tuple[Record, ...]
    """The records that it was read from."""
    failed: bool = False
    """For a result, whether the source marks it as an error."""


def parse_messages(value: object) -> tuple[Message, ...]:
    """Reads messages from a list, one message, an object that holds them, or JSON text of those."""
    return tuple(_normalise_calls(turn.message) for turn in parse_turns(value))


def parse_reply(value: object) -> Message | None:
    """Reads a response body or its output messages as one reply. Of several choices, it takes the first."""
    value = parsed(value)
    replies = [message for message in parse_messages(value) if message.role == "assistant"]
    has_loose_text = any(text_at(block, "type") == "text" for block in records(value))
    if (has_loose_text or not replies) and (blocks := _bare_reply(value)):
        replies = [_normalise_calls(turn.message) for turn in parse_turns({"role": "assistant", **blocks})][
            :1
        ]
    return _merge_replies(replies) if replies else None


def final_text(value: object) -> str | None:
    """Returns the last words of a message that holds all of an agent's steps, or None for any other value.

    The Vercel AI SDK writes such a message, with tool results among its parts. Some versions list the parts
    in order, and some put the final text first.
    """
    value = parsed(value)
    message = record(value[-1] if isinstance(value, list) and value else value)
    if message.get("role") != "assistant":
        return None
    pieces = list(parse_blocks(first(message, "parts", "content")))
    results = [place for place, piece in enumerate(pieces) if isinstance(piece, Result)]
    if not results:
        return None
    texts = [
        (place, piece) for place, piece in enumerate(pieces) if isinstance(piece, Text) and piece.is_text
    ]
    last = [piece for place, piece in texts if place > results[-1]]
    if not last and not text_at(message, "finish_reason").startswith("tool"):
        last = [piece for _, piece in texts]
    return _join_text(last, "assistant")


def parse_turns(value: object) -> list[Turn]:
    """Like `parse_messages`, but keeps each message's source, and its calls' arguments as they are
    spelled.
    """
    turns: list[Turn] = []
    reply, open_ended = -1, False
    for source in _message_records(parsed(value)):
        role = _role(source)
        for turn in _turns_in_record(source, role):
            if turn.message.role != "assistant":
                turns.append(turn)
                # What a provider's own tool gave comes in the middle of one reply.
                if role or not text_at(source, "type").endswith("_call"):
                    reply = -1
            elif reply >= 0 and (open_ended or not role):
                before = turns[reply]
                turns[reply] = Turn(_merge_replies([before.message, turn.message]), (*before.sources, source))
            else:
                reply = len(turns)
                turns.append(turn)
        open_ended = not role
    return list(_link_results(turns))


def is_message(value: object) -> bool:
    """Whether it is one message or one item of the Responses API, rather than what holds some."""
    source = _unwrap_langchain(record(value))
    return bool(_role(source)) or is_item(source)


def _message_records(value: object) -> Iterator[Record]:
    if isinstance(value, list | tuple):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            yield {"role": value[0], "content": value[1]}
        else:
            yield from _records_in_list(value)
    elif isinstance(value, dict):
        source = _unwrap_langchain(value)
        yield from [source] if _role(source) or is_item(source) else _records_in_holder(source)


def _records_in_list(items: Sequence[object]) -> Iterator[Record]:
    """Yields the messages in a list. Among them, an item of an unknown kind is kept as a user's text."""
    found = [list(_message_records(parsed(item))) for item in items]
    if any(found):
        for item, sources in zip(items, found, strict=True):
            yield from sources or ([{"role": "user", "content": item}] if item else [])


def _records_in_holder(holder: Record) -> Iterator[Record]:
    for key in _ALTERNATIVES:
        if (choices := holder.get(key)) and isinstance(choices, list):
            choice = record(choices[0][0] if choices[0] and isinstance(choices[0], list) else choices[0])
            if found := list(_message_records(first(choice, "message", "delta", "content"))):
                yield from found
            elif "text" in choice:
                yield {"role": "assistant", "content": choice["text"]}
            return
    system = first(holder, *_SYSTEM)
    for key in _HOLDERS:
        held = holder.get(key)
        found = list(
            _message_records(held if key in ("input", "prompt", "content", "output") else parsed(held))
        )
        if not found and isinstance(held, str) and key in ("input", "prompt", "contents"):
            is_request = system is not None or "model" in holder
            found = [{"role": "user", "content": held}] if is_request else []
        if found:
            # A response repeats its request's instructions.
            if system and key != "output" and _role(found[0]) != "system":
                yield {"role": "system", "content": first(system, "parts", "content") or system}
            yield from found
            return


def _unwrap_langchain(source: Record) -> Record:
    """Flattens a LangChain message, which names its role by class or type and has its fields a level down."""
    path = source.get("id")
    if "lc" in source and isinstance(path, list) and path:
        role = as_text(path[-1]).removesuffix("Chunk").removesuffix("Message").lower()
        fields = record(source.get("kwargs"))
        return {"role": role, **fields} if role in _ROLES else fields
    if text_at(source, "type") in _ROLES and "content" in record(source.get("data")):
        return {"type": source["type"], **source["data"]}
    return source


def known_role(written: str) -> Role | None:
    """Returns the role that a dialect's word stands for, or None for any other word."""
    return _ROLES.get(written.strip().lower().removeprefix("messagerole."))


def _role(source: Record) -> Role | None:
    has_body = any(key in source for key in (*_BODIES, *_CALLS, "function_call", "functionCall"))
    if not has_body:
        return None
    if isinstance(named := first(source, "role", "from"), str):
        mapped = known_role(named)
        if mapped or "role" in source:
            return mapped or ("tool" if first(source, "tool_call_id") else "user")
    if "content" in source:
        return _ROLES.get(text_at(source, "type").removesuffix("MessageChunk").lower())
    # Gemini lets a user's turn leave out its role.
    return "user" if source.keys() == {"parts"} else None


def _turns_in_record(source: Record, role: Role | None) -> Iterator[Turn]:
    body = next((source[key] for key in _BODIES if source.get(key) not in (None, "", [])), None)
    pieces = list(parse_blocks(body if role else source))
    results = [piece for piece in pieces if isinstance(piece, Result)]
    rest = [piece for piece in pieces if not isinstance(piece, Result)]
    if role == "tool":
        if rest or not results:
            results.append(_result_from_message(source, _join_text(rest, role) if results else text_of(body)))
        rest = []
    answers = [
        Turn(Message("tool", one.text, call_id=one.call_id, tool=one.tool), (source,), one.failed)
        for one in results
    ]
    if role == "assistant" or (role is None and rest):
        yield Turn(_assistant(source if role else {}, rest), (source,))
        yield from answers
    else:
        yield from answers
        if role and (rest or not answers):
            yield Turn(Message(role, _join_text(rest, role)), (source,))


def _result_from_message(source: Record, text: str) -> Result:
    ids = source.get("tool_call_ids")
    call_id = text_at(source, "tool_call_id", "toolCallId", "call_id", "additional_kwargs.tool_call_id")
    error = text_at(source, "error.message", "error") if source.get("error") else ""
    return Result(
        text or error,
        call_id or (as_text(ids[0]) if ids and isinstance(ids, list) else ""),
        text_at(source, "name", "tool_name", "toolName", "function"),
        bool(error) or source.get("status") == "error" or source.get("is_error") is True,
    )


def _assistant(source: Record, pieces: list[Text | Thought | ToolCall]) -> Message:
    calls = [piece for piece in pieces if isinstance(piece, ToolCall)]
    listed = next((found for key in _CALLS if (found := records(parsed(first(source, key))))), [])
    legacy = first(source, "function_call", "additional_kwargs.function_call")
    listed = listed + records(source.get("invalid_tool_calls")) or records([legacy])
    # LangChain lists again the calls that the provider's own blocks hold.
    in_blocks = {call.id for call in calls}
    calls += [call for call in map(parse_call, listed) if call.id not in in_blocks]
    thoughts = [piece.text for piece in pieces if isinstance(piece, Thought) and piece.text]
    beside = first(source, *_REASONING)
    return Message(
        "assistant",
        _join_text([piece for piece in pieces if not isinstance(piece, ToolCall)], "assistant"),
        tuple(calls),
        reasoning="\n\n".join(thoughts) or (beside if isinstance(beside, str) else ""),
    )


def _join_text(pieces: Sequence[Piece], role: Role) -> str:
    """Joins pieces with line breaks, but not a reply's text, which is split at each citation mid-sentence."""
    parts: list[str] = []
    runs_on = False
    for piece in pieces:
        if isinstance(piece, Thought) and role == "assistant":
            continue
        text = f"{piece.name}({piece.arguments})" if isinstance(piece, ToolCall) else piece.text
        own = role == "assistant" and isinstance(piece, Text) and piece.is_text
        if text:
            parts.append(text if not parts or (own and runs_on) else f"\n{text}")
            runs_on = own
    return "".join(parts)


def _bare_reply(value: object) -> Record:
    """Returns the fields of an output that names no role: content blocks, or an object with text
    and calls.
    """
    if isinstance(value, list) and value and all(first(block, "type", "text") for block in value):
        return {"content": value}
    fields = record(value)
    return fields if "role" not in fields and first(fields, "content", "text", "parts", *_CALLS) else {}


def _merge_replies(replies: Sequence[Message]) -> Message:
    if len(replies) == 1:
        return replies[0]
    return Message(
        "assistant",
        "\n".join(message.content for message in replies if message.content),
        tuple(call for message in replies for call in message.calls),
        reasoning="\n\n".join(message.reasoning for message in replies if message.reasoning),
    )


def _normalise_calls(message: Message) -> Message:
    return replace(message, calls=tuple(map(normalise_call, message.calls))) if message.calls else message


def _link_results(turns: list[Turn]) -> Iterator[Turn]:
    """Gives each result the id and the name of its call, of which most dialects record only one."""
    waiting: OpenCalls[ToolCall] = OpenCalls()
    for turn in turns:
        message = turn.message
        waiting.add([(call, call) for call in message.calls])
        if message.role == "tool":
            call = waiting.take(message)
            call_id = message.call_id or (call.id if call else message.tool)
            tool = call.name if call else message.tool
            turn = replace(turn, message=replace(message, call_id=call_id, tool=tool))
        yield turn


def awaits_results(reply: Message) -> bool:
    """Whether a reply asks the program for a tool. The provider's own tools have run by the time it ends."""
    return not all(call.id.startswith(_PROVIDER_CALL_IDS) for call in reply.calls)
