"""Reads the content blocks of one message, in any dialect: text, reasoning, calls and results."""

from collections.abc import Iterator
from dataclasses import dataclass

from playground.parsing.loose_json import Record, as_text, first, parsed, record, records, text_at
from storage.records import ToolCall

_TEXTS = {"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", "error_text"}
_THOUGHTS = {"thinking", "reasoning", "redacted_thinking", "redacted_reasoning"}
_CALLS = {"tool_use", "tool_call", "function", "function_call", "custom_tool_call", "invalid_tool_call"}
_CALL_ENDS = ("_tool_use", "_tool_call")
_RESULT_ENDS = ("tool_result", "tool_call_response", "_call_output", "tool_error")
_MEDIA = ("image", "audio", "video", "document", "file", "blob", "uri", "binary", "media")
_MEDIA_KEYS = ("image", "video", "document", "inline_data", "inlineData", "file_data", "fileData")
_CALL_KEYS = ("toolUse", "functionCall", "function_call")
_RESULT_KEYS = ("toolResult", "functionResponse", "function_response")
_CALL_IDS = ("call_id", "callId", "toolCallId", "tool_call_id", "tool_use_id", "toolUseId", "id")
_NAMES = ("function.name", "custom.name", "name", "toolName", "tool_name")
_ARGUMENTS = ("function.arguments", "custom.input", "arguments", "args", "input", "tool_kwargs", "action")


@dataclass(frozen=True)
class Text:
    text: str
    is_text: bool = True
    """False for a placeholder that stands in for a block of another kind."""


@dataclass(frozen=True)
class Thought:
    text: str


@dataclass(frozen=True)
class Result:
    text: str
    call_id: str
    tool: str
    failed: bool = False


Piece = Text | Thought | ToolCall | Result


def text_of(value: object) -> str:
    """Converts a value to text: a string as it is, content blocks to their text, anything else to JSON."""
    blocks = value if isinstance(value, list) else [value]
    if blocks and all(_is_content(record(block)) for block in blocks):
        return "\n".join(map(_block_text, records(blocks)))
    return as_text(value)


def parse_blocks(content: object) -> Iterator[Piece]:
    for block in content if isinstance(content, list) else [content]:
        if isinstance(block, dict):
            yield from _parse_block(block)
        elif block is not None:
            yield Text(as_text(block))


def is_item(block: Record) -> bool:
    """Whether it is reasoning, a call or a result, which the Responses API lists beside messages."""
    kind = _kind(block)
    return (
        kind in _THOUGHTS
        or kind.endswith(("_call", *_CALL_ENDS, *_RESULT_ENDS))
        or kind == "tool_use"
        or "toolCallId" in block
        or bool(record(first(block, *_CALL_KEYS, *_RESULT_KEYS)))
    )


def parse_call(block: Record) -> ToolCall:
    """Reads a tool call.

    One with no id takes its name as id, to be the same in a reply and in later prompts.
    """
    name = text_at(block, *_NAMES, "function") or _kind(block).removesuffix("_call")
    arguments = first(block, *_ARGUMENTS)
    return ToolCall(
        name, "{}" if arguments is None else as_text(arguments), text_at(block, *_CALL_IDS) or name
    )


def normalise_call(call: ToolCall) -> ToolCall:
    """Gives a call's JSON one spelling, since a reply may hold as text what the next prompt has as
    an object.
    """
    value = parsed(call.arguments)
    if isinstance(value, str):
        return call
    return call if (text := as_text(value)) == call.arguments else ToolCall(call.name, text, call.id)


def _kind(block: Record) -> str:
    return text_at(block, "type", "block_type").replace("-", "_")


def _parse_block(block: Record) -> Iterator[Piece]:
    kind = _kind(block)
    if kind in _THOUGHTS or kind.endswith("ReasoningContent") or block.get("thought") is True:
        yield Thought(_thought(block))
    elif reasoning := record(block.get("reasoningContent")):
        yield Thought(text_at(reasoning, "reasoningText.text", "text"))
    elif call := record(first(block, *_CALL_KEYS)):
        yield parse_call(call)
    elif result := record(first(block, *_RESULT_KEYS)):
        yield _result(result)
    elif kind.endswith(_RESULT_ENDS) or kind == "function_call_result":
        yield _result(block)
    elif kind in _CALLS or kind.endswith(_CALL_ENDS) or "toolCallId" in block:
        yield (made := parse_call(block))
        if "tool_type" in block:
            yield _hosted_result(block, made)
    elif kind.endswith("_call"):
        yield (made := parse_call({"arguments": _hosted_arguments(block), **block}))
        if kind not in ("computer_call", "local_shell_call", "shell_call", "apply_patch_call"):
            yield _hosted_result(block, made)
    elif "cachePoint" not in block:
        yield Text(_block_text(block), is_text=_is_text(block))


def _thought(block: Record) -> str:
    """Returns a reasoning block's text. Encrypted reasoning has none."""
    if block.get("redacted") is True:
        return text_at(block, "summary")
    keys = ("thinking", "reasoning", "text", "content.text", "content", "summary")
    found = [value for key in keys if (value := first(block, key)) and not isinstance(value, dict)]
    return text_of(found[0]) if found else ""


def _result(block: Record) -> Result:
    value = first(block, "content", "response", "result", "output", "error")
    failed = block.get("is_error") is True or block.get("isError") is True or block.get("status") == "error"
    wrapper = _kind(record(value))
    if wrapper in ("text", "json", "content", "error_text", "error_json") and "value" in value:
        value = value["value"]
    failed = failed or "error" in wrapper or _kind(block) == "tool_error"
    return Result(text_of(value), text_at(block, *_CALL_IDS), text_at(block, *_NAMES), failed)


def _hosted_arguments(block: Record) -> object:
    return first(block, "action") or {key: block[key] for key in ("queries", "code") if key in block}


def _hosted_result(block: Record, call: ToolCall) -> Result:
    """Returns the result of a tool that the provider ran, which is in the same block as its call."""
    failed = bool(block.get("error")) or block.get("status") == "failed"
    if _kind(block) == "image_generation_call" and not failed:
        return Result("[image]", call.id, call.name)
    value = first(block, "error", "result", "results", "output", "outputs", "status")
    return Result(text_of(value), call.id, call.name, failed)


def _is_text(block: Record) -> bool:
    if kind := _kind(block):
        return kind in _TEXTS and any(key in block for key in ("text", "content", "refusal", "value"))
    filled = {key for key, value in block.items() if value is not None}
    return "text" in filled and filled <= {"text", "thought", "thoughtSignature", "thought_signature"}


def _media_kind(block: Record) -> str:
    kind = _kind(block).removeprefix("input_").removesuffix("_url").removesuffix("_data")
    if kind in _MEDIA and first(block, "source.type") != "text":
        holders = (kind, _kind(block), "source", "data", "url", "uri", "file_id", "file_data", "mime_type")
        if not any(key in block for key in (*holders, "modality")):
            return ""
        about = text_at(block, "modality", "mime_type", "mediaType", "mimeType")
        return "image" if about.startswith("image") else kind if kind in _MEDIA[:4] else "file"
    for key in () if kind else _MEDIA_KEYS:
        if held := record(block.get(key)):
            if key in _MEDIA:
                return key if "source" in held else ""
            return "image" if text_at(held, "mime_type", "mimeType").startswith("image") else "file"
    return ""


def _is_content(block: Record) -> bool:
    return (
        _is_text(block)
        or bool(_media_kind(block))
        or _kind(block) == "web_search_result"
        or block.keys() == {"json"}
    )


def _block_text(block: Record) -> str:
    if _is_text(block):
        return text_at(block, "text.value", "text", "content", "refusal", "value")
    if medium := _media_kind(block):
        return f"[{medium}]"
    if _kind(block) == "web_search_result":
        return f"{text_at(block, 'title')} ({text_at(block, 'url')})"
    if _kind(block) == "search_result":
        return "\n".join([text_at(block, "title"), *map(_block_text, records(block.get("content")))])
    return as_text(block["json"] if block.keys() == {"json"} else block)
