"""Anthropic's Messages API: content in blocks, and the system prompt beside the messages."""

from collections.abc import Iterator, Sequence

from playground.parsing.loose_json import records, text_at
from playground.traces.importers import chats
from playground.traces.records import ImportedTrace

LABEL = "Anthropic messages"
_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "server_tool_use"}


def claims(item: object) -> bool:
    request = chats.request_in(item)
    blocks = (block for one in records(request.get("messages")) for block in records(one.get("content")))
    return (
        "system" in request
        or any("input_schema" in tool for tool in records(request.get("tools")))
        or any(text_at(block, "type") in _BLOCKS for block in blocks)
    )


def read(items: Sequence[object]) -> Iterator[ImportedTrace]:
    return chats.read_all(items, LABEL)
