"""Converts messages and tools to the prompt of the Messages API, and places its cache breakpoints."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from playground.models.remote.history import EMPTY, valid_call
from playground.parsing.loose_json import Record, as_text, count, parse, record, records, string
from storage.records import Message, ToolCall, ToolSchema

THINKING = ("thinking", "redacted_thinking")
NO_RESULT = "(no result was recorded)"
CONTINUE = "Continue."
MIN_CACHED_CHARACTERS = 1500
"""No model caches a prefix of under 512 tokens."""
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,(.*)", re.S)


@dataclass(frozen=True)
class Echo:
    """A reply's thinking, and what its signatures are tied to."""

    model: str = ""
    prefix: str = ""
    """The digest of the prompt that the reply answered."""
    blocks: list[Record] = field(default_factory=list)
    """The reply's blocks in order. Thinking is whole; text has only its length, and a call its type."""

    def dump(self) -> str:
        thought = any(block["type"] in THINKING for block in self.blocks)
        return json.dumps({"anthropic": vars(self)}, separators=(",", ":")) if thought else ""

    @classmethod
    def load(cls, text: str) -> "Echo":
        data = record(record(parse(text)).get("anthropic")) if text else {}
        return cls(string(data.get("model")), string(data.get("prefix")), records(data.get("blocks")))


class Prompt:
    """The `tools`, `system` and `messages` of a request.

    The API is strict: turns alternate and end with the user's, no text is blank, call ids are unique, and
    the next turn begins with each call's result. Histories from other models and programs are made to fit.
    """

    def __init__(
        self, messages: Sequence[Message], tools: Sequence[ToolSchema], keeps: Callable[[Echo, str], bool]
    ) -> None:
        """`keeps` says whether to send a reply's thinking back, given the digest of all before it."""
        self.tools: list[Record] = []
        self.system: list[Record] = []
        self.turns: list[Record] = []
        self.thinking_left_out = False
        self._keeps = keeps
        self._hash, self._size = hashlib.sha256(), 0
        self._prefixes: dict[int, tuple[str, int]] = {}
        """The digest and size of the prompt up to each block, by the block's identity."""
        self._ids: set[str] = set()
        for tool in tools:
            schema = {"type": "object"} | tool.parameters
            self._add("tools", {"name": tool.name, "description": tool.description, "input_schema": schema})
        for message, following in _grouped(messages):
            if message.role == "assistant":
                self._add_reply(message, following)
            elif message.role == "system" and not self.turns:
                if message.content.strip():
                    self._add("system", _text(message.content))
            else:
                self._add_user(message)
        if not self.turns or self.turns[-1]["role"] == "assistant":
            self._add("user", _text(CONTINUE if self.turns else EMPTY))

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:32]

    @property
    def turn_began_without_thinking(self) -> bool:
        """Whether it ends in a tool loop whose first reply holds no thinking."""
        first = None
        for turn in reversed(self.turns):
            if turn["role"] == "assistant":
                first = turn["content"][0]
            elif turn["content"][0]["type"] != "tool_result":
                break
        return first is not None and first["type"] not in THINKING

    def mark_for_cache(self) -> list[str]:
        """Sets the four breakpoints that a request may have, and returns the digests of those long enough.

        The server writes an entry only at a breakpoint, and looks for one only 20 blocks back. So they go
        after the tools and system prompt, which other tasks share; after the first message, which a memory
        that trims keeps; where the last request ended; and at the end.
        """
        users = [turn["content"] for turn in self.turns if turn["role"] == "user"]
        marked = [*(self.tools + self.system)[-1:], users[0][0], *(blocks[-1] for blocks in users[-2:])]
        for block in marked:
            block["cache_control"] = {"type": "ephemeral"}
        prefixes = (self._prefixes[id(block)] for block in marked)
        return [digest for digest, size in prefixes if size >= MIN_CACHED_CHARACTERS]

    def _add(self, place: str, block: Record) -> None:
        if place in ("tools", "system"):
            (self.tools if place == "tools" else self.system).append(block)
        elif self.turns and self.turns[-1]["role"] == place:
            self.turns[-1]["content"].append(block)
        else:
            self.turns.append({"role": place, "content": [block]})
        data = json.dumps([place, block]).encode()
        self._hash.update(data)
        self._size += len(data)
        self._prefixes[id(block)] = (self.digest, self._size)

    def _add_user(self, message: Message) -> None:
        if message.image:
            self._add("user", _image(message.image))
        text = f"Result of {message.tool or 'a tool'}: {message.content}" if message.call_id else message.text
        if text.strip() or not message.image:
            self._add("user", _text(text))

    def _add_reply(self, reply: Message, following: list[Message]) -> None:
        if not self.turns:
            self._add("user", _text(EMPTY))
        calls = [valid_call(call) for call in reply.calls if call.id]
        text = reply.content
        if not self.tools:  # Not every server takes calls to tools that it was not given.
            text = "\n".join(filter(None, [text, *(f"{call.name}({call.arguments})" for call in calls)]))
            calls = []
        uses = [self._tool_use(call) for call in calls]
        echo = Echo.load(reply.echo)
        kept = bool(echo.blocks) and self._keeps(echo, self.digest)
        self.thinking_left_out |= bool(echo.blocks) and not kept
        for block in _reply_blocks(text, uses, echo.blocks if kept else []):
            self._add("assistant", block)
        for call, use in zip(calls, uses, strict=True):
            result = next((message for message in following if message.call_id == call.id), None)
            if result:
                following.remove(result)
            content = (result.content if result.content.strip() else EMPTY) if result else NO_RESULT
            self._add("user", {"type": "tool_result", "tool_use_id": use["id"], "content": content})
        for message in following:
            self._add_user(message)

    def _tool_use(self, call: ToolCall) -> Record:
        id = re.sub(r"[^A-Za-z0-9_-]", "_", call.id)
        while id in self._ids:
            id = f"{id}_{len(self._ids)}"
        self._ids.add(id)
        arguments = parse(as_text(parse(call.arguments)))  # Without half characters, which cannot be sent.
        return {"type": "tool_use", "id": id, "name": call.name, "input": arguments}


def _grouped(messages: Sequence[Message]) -> list[tuple[Message, list[Message]]]:
    """Pairs each reply with the messages up to the next one. Those before the first reply stand alone."""
    groups: list[tuple[Message, list[Message]]] = []
    for message in messages:
        if message.role != "assistant" and groups and groups[-1][0].role == "assistant":
            groups[-1][1].append(message)
        else:
            groups.append((message, []))
    return groups


def _reply_blocks(text: str, uses: list[Record], echoed: list[Record]) -> Iterator[Record]:
    """Yields a reply's blocks. Text and calls are the message's, which may have been trimmed or edited."""
    unsent, blocks = list(uses), []
    last_text = next((block for block in reversed(echoed) if block.get("type") == "text"), None)
    for block in echoed:
        if block.get("type") in THINKING:
            blocks.append(block)
        elif block.get("type") == "text":
            end = len(text) if block is last_text else count(block, "length") or 0
            blocks += [_text(text[:end])] if text[:end].strip() else []
            text = text[end:].removeprefix("\n\n")
        elif unsent:
            blocks.append(unsent.pop(0))
    blocks += unsent
    if text.strip():
        calls_at = next((at for at, block in enumerate(blocks) if block["type"] == "tool_use"), len(blocks))
        blocks.insert(calls_at, _text(text))
    yield from blocks
    if not blocks or blocks[-1]["type"] in THINKING:
        yield _text(EMPTY)


def _text(text: str) -> Record:
    return {"type": "text", "text": text if text.strip() else EMPTY}


def _image(url: str) -> Record:
    if found := _DATA_URL.fullmatch(url):
        return {"type": "image", "source": {"type": "base64", "media_type": found[1], "data": found[2]}}
    return {"type": "image", "source": {"type": "url", "url": url}}
