"""Puts a reply together from the events or the plain body of the Messages API."""

from dataclasses import dataclass, field

from playground.models.anthropic.prompts import Echo
from playground.models.finish_reasons import is_cut_off
from playground.models.remote import errors
from playground.models.remote.errors import Fault
from playground.models.remote.streams import Draft, arguments_text, distinct_ids, joined
from playground.parsing.loose_json import Record, count, record, records, string
from storage.records import Message, ToolCall


@dataclass
class _Block:
    start: Record
    pieces: list[str] = field(default_factory=list)
    signature: str = ""

    @property
    def kind(self) -> str:
        return string(self.start.get("type"))

    @property
    def text(self) -> str:
        return joined(self.pieces)


class MessagesReader:
    def __init__(self, draft: Draft, model: str = "", prefix: str = "") -> None:
        """`model` and `prefix` are kept with the reply's thinking, whose signatures are tied to them."""
        self._draft, self._model, self._prefix = draft, model, prefix
        self._blocks: list[_Block] = []
        self._by_index: dict[int | None, _Block] = {}
        self._usage: Record = {}

    def take(self, document: Record) -> bool:
        """Add a document, and say whether it was the last."""
        kind, index = string(document.get("type")), count(document, "index")
        if kind == "error" or document.get("error"):
            raise errors.from_error(document)
        if kind in ("message", "message_start"):
            message = record(document.get("message")) or document
            for block in records(message.get("content")):
                self._start(None, block)
            self._update(message, message)
        elif kind == "content_block_start":
            self._start(index, record(document.get("content_block")))
        elif kind == "content_block_delta":
            if index not in self._by_index:
                raise Fault("broken", "A part of it belongs to no block.")
            self._extend(self._by_index[index], record(document.get("delta")))
        elif kind == "message_delta":
            self._update(record(document.get("delta")), document)
        elif not (kind or self._blocks or self._usage):
            raise Fault("path" if "choices" in document else "page", errors.from_error(document).said)
        return kind in ("message", "message_stop")

    def message(self, seed: int) -> Message:
        uses = [block for block in self._blocks if block.kind == "tool_use"]
        ids = iter(distinct_ids((string(block.start.get("id")) for block in uses), seed))
        texts: list[str] = []
        calls: list[ToolCall] = []
        layout: list[Record] = []
        for block in self._blocks:
            if block.kind == "text" and block.text:
                if not layout or layout[-1]["type"] != "text":  # Citations split one text into many blocks.
                    layout.append({"type": "text"})
                    texts.append("")
                texts[-1] += block.text
                layout[-1]["length"] = len(texts[-1])
            elif block.kind == "tool_use":
                name = string(block.start.get("name")) or "unreadable"
                calls.append(ToolCall(name, self._arguments(block), next(ids)))
                layout.append({"type": "tool_use"})
            elif block.kind == "thinking" and block.signature:  # One that was cut off has none.
                layout.append({"type": "thinking", "thinking": block.text, "signature": block.signature})
            elif block.kind == "redacted_thinking":
                layout.append({"type": "redacted_thinking", "data": string(block.start.get("data"))})
        thoughts = (block.text for block in self._blocks if block.kind == "thinking")
        return Message(
            "assistant",
            "\n\n".join(texts),
            tuple(calls),
            reasoning="\n\n".join(filter(None, thoughts)),
            echo=Echo(self._model, self._prefix, layout).dump(),
        )

    def _arguments(self, block: _Block) -> str:
        """A call with no arguments streams none, and so does one that was cut off before them."""
        if block.text or (block is self._blocks[-1] and is_cut_off(self._draft.finish)):
            return block.text
        return arguments_text(block.start.get("input") or {})

    def _start(self, index: int | None, start: Record) -> None:
        block = self._by_index[index] = _Block(start)
        self._blocks.append(block)
        self._extend(block, start)

    def _extend(self, block: _Block, delta: Record) -> None:
        if block.kind == "text":
            block.pieces.append(string(delta.get("text")))
            self._draft.say(block.pieces[-1])
        elif block.kind == "thinking":
            block.pieces.append(string(delta.get("thinking")))
            block.signature += string(delta.get("signature"))
            self._draft.think(block.pieces[-1])
        else:
            block.pieces.append(string(delta.get("partial_json")))

    def _update(self, state: Record, billed: Record) -> None:
        draft = self._draft
        draft.finish = string(state.get("stop_reason")) or draft.finish
        # Later counts are totals, so they replace earlier ones.
        usage = self._usage
        usage |= {name: value for name, value in record(billed.get("usage")).items() if value is not None}
        if not usage:
            return
        read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
        # In OpenAI's terms, where the input includes what was read from the cache or written to it.
        draft.usage = {name: value for name, value in usage.items() if not name.startswith("cache_")} | {
            "input_tokens": (count(usage, "input_tokens") or 0) + (read or 0) + (written or 0),
            "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            "reasoning_tokens": count(usage, "output_tokens_details.thinking_tokens"),
        }
        draft.tier = string(usage.get("service_tier"))
