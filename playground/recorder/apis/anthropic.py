"""Anthropic's Messages API."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from playground.parsing.loose_json import Record, count, first, parse, record, records, string
from playground.recorder.apis.common import Api, Assembler, Piece, event, own_id, replace_text
from storage.records import Message, Usage

_STREAMED_FIELDS = ("text", "thinking", "signature")


class MessagesAssembler(Assembler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(show)
        self._message: Record = {}
        self._blocks: dict[int | None, Record] = {}
        self._inputs: dict[int | None, str] = defaultdict(str)

    def take(self, event: Record) -> None:
        kind, index, delta = event.get("type"), count(event, "index"), record(event.get("delta"))
        if kind == "message_start":
            self._message = record(event.get("message"))
        elif kind == "content_block_start":
            self._blocks[index] = record(event.get("content_block"))
        elif kind == "content_block_delta":
            self._extend(index, delta)
        elif kind == "message_delta":
            counts = {name: value for name, value in record(event.get("usage")).items() if value is not None}
            self._message |= delta | {"usage": record(self._message.get("usage")) | counts}
        self.ended = kind == "message_stop"

    def _extend(self, index: int | None, delta: Record) -> None:
        block = self._blocks.setdefault(index, {"type": "text"})
        for name, value in delta.items():
            if name == "partial_json":
                self._inputs[index] += string(value)
            elif name == "citation":
                block["citations"] = [*records(block.get("citations")), value]
            elif name != "type":
                block[name] = string(block.get(name)) + value if isinstance(value, str) else value
        self.show(string(first(delta, "text", "thinking")))

    def body(self) -> Record:
        inputs = {index: {"input": record(parse(text))} for index, text in self._inputs.items() if text}
        blocks = [block | inputs.get(index, {}) for index, block in self._blocks.items()]
        return self._message | {"content": [*records(self._message.get("content")), *blocks]}


class AnthropicMessages(Api):
    name, path, assembler = "anthropic", "/messages", MessagesAssembler
    system_field = "system"

    def read(self, items: Sequence[Any]) -> list[Piece]:
        """Tool results share a user's item, so each is given an item of its own, which `joined` undoes."""
        blocks = records(first(items[0], "content"))
        parts = [[block] for block in blocks if block.get("type") == "tool_result"]
        if not parts:
            return super().read(items)
        parts.append([block for block in blocks if block.get("type") != "tool_result"])
        return [piece for part in parts if part for piece in Api.read(self, [items[0] | {"content": part}])]

    def with_text(self, piece: Piece, text: str) -> tuple[Any, ...]:
        if piece.message.role != "tool":
            return super().with_text(piece, text)
        (block,) = piece.items[0]["content"]
        new = block | {"content": replace_text(block.get("content"), text)}
        if piece.failed or "is_error" in block:
            new["is_error"] = piece.failed
        return (piece.items[0] | {"content": [new]},)

    def joined(self, items: list[Any]) -> list[Any]:
        merged: list[Any] = []
        for item in items:
            if merged and first(merged[-1], "role") == first(item, "role") == "user":
                merged[-1] = merged[-1] | {"content": [*_blocks(merged[-1]), *_blocks(item)]}
            else:
                merged.append(item)
        return merged

    def obstacle(self, fields: Record, pieces: Sequence[Piece]) -> str:
        blocks = (
            block for piece in pieces for item in piece.items for block in records(first(item, "content"))
        )
        signed = any(block.get("signature") or block.get("type") == "redacted_thinking" for block in blocks)
        return "it holds signed thinking" * signed

    def reply_items(self, body: Record) -> list[Any] | None:
        blocks = body.get("content")
        return [{"role": "assistant", "content": blocks}] if isinstance(blocks, list) else None

    def finish_reason(self, body: Record) -> str:
        return string(body.get("stop_reason"))

    def response(self, fields: Record, message: Message, usage: Usage, cut_off: bool) -> Record:
        content: list[Record] = [{"type": "text", "text": message.content}]
        content *= bool(message.content or not message.calls)
        for call in message.calls:
            content.append(
                {"type": "tool_use", "id": call.id, "name": call.name, "input": record(parse(call.arguments))}
            )
        return {
            "id": own_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": string(fields.get("model")),
            "content": content,
            "stop_reason": "max_tokens" if cut_off else "tool_use" if message.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": usage.input_tokens, "output_tokens": usage.output_tokens},
        }

    def events(self, fields: Record, body: Record) -> Iterator[bytes]:
        ending = {
            "stop_reason": body.get("stop_reason") or "end_turn",
            "stop_sequence": body.get("stop_sequence"),
        }
        yield event({"type": "message_start", "message": body | dict.fromkeys(ending) | {"content": []}})
        for index, block in enumerate(records(body.get("content"))):
            texts = {name: block[name] for name in _STREAMED_FIELDS if name in block}
            start = block | dict.fromkeys(texts, "")
            deltas = [{"type": f"{name}_delta", name: text} for name, text in texts.items()]
            if "input" in block:
                start["input"] = {}
                deltas.append({"type": "input_json_delta", "partial_json": json.dumps(block["input"])})
            yield event({"type": "content_block_start", "index": index, "content_block": start})
            for delta in deltas:
                yield event({"type": "content_block_delta", "index": index, "delta": delta})
            yield event({"type": "content_block_stop", "index": index})
        usage = {"output_tokens": 0} | record(body.get("usage"))
        yield event({"type": "message_delta", "delta": ending, "usage": usage})
        yield event({"type": "message_stop"})


def _blocks(item: Record) -> list[Any]:
    content = item.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content}]
