"""OpenAI's Responses API."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from playground.parsing.loose_json import Record, count, first, record, records, string
from playground.recorder.apis.common import OWN_ID, Api, Assembler, Piece, event, own_id, replace_text
from storage.records import Message, Usage

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_THOUGHTS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")


def _is_output(item: object) -> bool:
    if role := first(item, "role"):
        return bool(role == "assistant")
    kind = string(first(item, "type"))
    return bool(kind) and not kind.endswith(("_output", "_response")) and kind != "item_reference"


class ResponsesAssembler(Assembler):
    def __init__(self, show: Callable[[str], None]) -> None:
        super().__init__(show)
        self._response: Record = {}
        self._items: dict[int | None, Record] = {}
        self._texts: list[str] = []
        """The deltas of a message that has not ended."""

    def take(self, event: Record) -> None:
        kind = string(event.get("type"))
        self._response = record(event.get("response")) or self._response
        if kind == "response.output_item.done":
            self._items[count(event, "output_index")], self._texts = record(event.get("item")), []
        elif kind == "response.output_text.delta":
            self._texts.append(string(event.get("delta")))
            self.show(self._texts[-1])
        elif kind in _THOUGHTS:
            self.show(string(event.get("delta")))
        self.ended = kind in _ENDINGS

    def body(self) -> Record:
        unfinished = [_message("".join(self._texts))] if self._texts else []
        output = records(self._response.get("output")) or [*self._items.values(), *unfinished]
        return self._response | {"output": output}


class Responses(Api):
    name, path, assembler = "responses", "/responses", ResponsesAssembler
    items_field, system_field = "input", "instructions"

    def joins(self, item: Any, following: Any) -> bool:
        return _is_output(item) and _is_output(following)

    def with_text(self, piece: Piece, text: str) -> tuple[Any, ...]:
        if piece.message.role == "tool":
            return (
                piece.items[0] | {"output": replace_text(piece.items[0].get("output"), text, "input_text")},
            )
        if piece.message.role != "assistant":
            (item,) = piece.items
            return (item | {"content": replace_text(item.get("content"), text, "input_text")},)
        # An item with an id stands for what the provider stored, and reasoning needs the ids that follow it.
        calls = (
            item for item in piece.items if not first(item, "role") and first(item, "type") != "reasoning"
        )
        return {"role": "assistant", "content": text}, *map(_without_id, calls)

    def joined(self, items: list[Any]) -> list[Any]:
        return [_without_id(item) if OWN_ID in string(first(item, "id")) else item for item in items]

    def obstacle(self, fields: Record, pieces: Sequence[Piece]) -> str:
        held = next((name for name in ("previous_response_id", "conversation") if fields.get(name)), "")
        return held and f"the provider holds its history, under {held}"

    def reply_items(self, body: Record) -> list[Any] | None:
        return records(body["output"]) if isinstance(body.get("output"), list) else None

    def finish_reason(self, body: Record) -> str:
        reason = string(first(body, "incomplete_details.reason", "status"))
        return "" if reason == "in_progress" else reason

    def response(self, fields: Record, message: Message, usage: Usage, cut_off: bool) -> Record:
        output = [_message(message.content)] if message.content or not message.calls else []
        for call in message.calls:
            made = {"call_id": call.id, "name": call.name, "arguments": call.arguments or "{}"}
            output.append({"type": "function_call", "id": own_id("fc"), "status": "completed"} | made)
        return {
            "id": own_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": string(fields.get("model")),
            "status": "incomplete" if cut_off else "completed",
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"} if cut_off else None,
            "output": output,
            "parallel_tool_calls": True,
            "tool_choice": fields.get("tool_choice") or "auto",
            "tools": fields.get("tools") or [],
            "usage": {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {
                    "cached_tokens": usage.cached_tokens or 0,
                    "cache_write_tokens": usage.cache_write_tokens or 0,
                },
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
        }

    def events(self, fields: Record, body: Record) -> Iterator[bytes]:
        begun: Record = body | {"status": "in_progress", "output": [], "usage": None}
        found: list[tuple[str, Record]] = [
            ("created", {"response": begun}),
            ("in_progress", {"response": begun}),
        ]
        for index, item in enumerate(records(body.get("output"))):
            found += [(kind, {"output_index": index} | data) for kind, data in _item_events(item)]
        found.append(
            ("incomplete" if body.get("status") == "incomplete" else "completed", {"response": body})
        )
        for number, (kind, data) in enumerate(found):
            yield event({"type": f"response.{kind}", "sequence_number": number} | data)


def _item_events(item: Record) -> Iterator[tuple[str, Record]]:
    kind, own = item.get("type"), {"item_id": item.get("id")}
    empty: dict[object, Record] = {"message": {"content": []}, "function_call": {"arguments": ""}}
    yield (
        "output_item.added",
        {"item": item | empty[kind] | {"status": "in_progress"} if kind in empty else item},
    )
    if kind == "function_call":
        yield "function_call_arguments.delta", own | {"delta": item.get("arguments")}
        yield "function_call_arguments.done", own | {key: item.get(key) for key in ("name", "arguments")}
    for index, part in enumerate(records(item.get("content")) if kind == "message" else ()):
        place, is_text = own | {"content_index": index}, part.get("type") == "output_text"
        yield "content_part.added", place | {"part": part | {"text": ""} if is_text else part}
        if is_text:
            yield "output_text.delta", place | {"delta": part.get("text"), "logprobs": []}
            yield "output_text.done", place | {"text": part.get("text"), "logprobs": []}
        yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"item": item}


def _message(text: str) -> Record:
    part = {"type": "output_text", "text": text, "annotations": []}
    return {
        "type": "message",
        "id": own_id("msg"),
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }


def _without_id(item: Record) -> Record:
    return {key: value for key, value in item.items() if key != "id"}
