"""Reads the program's requests. Each repeats its history, so only what is new in one is decoded."""

import json
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import Any

from playground.parsing.loose_json import Record, first, record, records, string
from playground.parsing.message_blocks import text_of
from playground.parsing.messages import parse_tools
from playground.recorder.apis.common import OWN_ID, Api, Piece, dump, plain, replace_text
from storage import secrets
from storage.records import Message, ToolCall, ToolSchema

MAX_RECENT = 64
"""How many conversations' last requests are kept, to find the one that a new request continues."""
MAX_CHANGED_ITEMS = 6
"""How many of a request's last items may differ in the next, as when a cache mark moves on."""
_PROBE_CHARACTERS = 200
_THREAD_FIELDS = ("system", "tools")
"""What only the first request of an Anthropic thread sends."""
_SIGN = re.compile(r"[ \t\n\r]*(.?)[ \t\n\r]*", re.S)
_decode = json.JSONDecoder().raw_decode


@dataclass(eq=False)
class AgentRequest:
    """A request as the program sent it. One that could not be read has no fields and no pieces."""

    api: Api
    fields: Record = field(default_factory=dict)
    base: "tuple[str, int] | None" = None
    """The step of an earlier request, and how many of its first items this one repeats."""
    pieces: tuple[Piece, ...] = ()
    """The whole prompt, with the part that the provider holds if we saw it."""
    inherited: Record = field(default_factory=dict)
    """The fields that the provider holds from the start of its thread."""
    messages: tuple[Message, ...] = ()
    tools: tuple[ToolSchema, ...] = ()
    incomplete: bool = False
    """Whether it refers to a history that we never saw."""
    refers_to_ours: bool = False
    """Whether it names a reply that we made up, and so cannot go to a provider as it is."""
    step: str = ""
    text: str = ""
    head: Record = field(default_factory=dict)
    """The fields that come before the list in `text`."""
    ends: list[int] = field(default_factory=list)
    """Where each item ends in `text`."""
    listed: tuple[Piece, ...] = ()
    listed_messages: tuple[Message, ...] = ()
    group_ends: list[int] = field(default_factory=list)
    piece_ends: list[int] = field(default_factory=list)
    """For each group of items that was read together, the items and the pieces up to its end."""

    @property
    def items(self) -> list[Any]:
        value = self.fields.get(self.api.items_field)
        return value if isinstance(value, list) else [{"role": "user", "content": value}] if value else []

    @property
    def streams(self) -> bool:
        return bool(self.fields.get("stream"))

    @property
    def in_thread(self) -> bool:
        """Whether Anthropic keeps its history, so that the next request sends only what is new."""
        return self.api.name == "anthropic" and bool(self.fields.get("thread"))

    def with_pieces(self, pieces: Sequence[Piece]) -> Record:
        """Returns the body that sends this prompt in full, in place of the request's own."""
        dropped = () if self.incomplete else ("previous_response_id", "conversation")
        fields = {name: value for name, value in self.fields.items() if name not in dropped}
        if self.in_thread and not self.incomplete:
            fields = self.inherited | fields | {"thread": {"type": "create"}}
        items = [item for piece in pieces if not piece.top_level for item in piece.items]
        for piece in pieces:
            if piece.top_level and self.api.system_field:
                fields[self.api.system_field] = piece.items[0]
        return fields | {self.api.items_field: self.api.joined(items)}

    def with_text(self, piece: Piece, message: Message) -> Piece:
        """Returns one of its pieces with the text of another message."""
        if piece.top_level:
            return replace(piece, message=message, items=(replace_text(piece.items[0], message.content),))
        return replace(piece, message=message, items=self.api.with_text(piece, message.content))


class RequestReader:
    """Reads the requests of one run."""

    def __init__(self) -> None:
        self._recent: deque[AgentRequest] = deque(maxlen=MAX_RECENT)
        self._groups: dict[tuple[bytes, tuple[ToolCall, ...]], list[Piece]] = {}
        self._tools: dict[bytes, tuple[ToolSchema, ...]] = {}
        self._histories: dict[str, tuple[tuple[Piece, ...], tuple[Message, ...]]] = {}
        """What the provider holds, by the id of a response or a conversation."""
        self._outputs: dict[str, Record] = {}
        self._inherited: dict[str, Record] = {}
        self._incomplete: set[str] = set()
        """The conversations and threads that the provider does not hold as the program takes them to be."""

    def read(self, api: Api, body: bytes) -> AgentRequest:
        """Raises `ValueError` if the body is not a JSON object."""
        request = AgentRequest(api, text=body.decode("utf-8-sig"))
        shares = ((one, _shared_items(one, request.text)) for one in self._recent if one.api is api)
        earlier, shared = None, 0
        for one, count in shares:
            if count > shared:
                earlier, shared = one, count
                if count == len(one.ends) > 1:
                    break
        _scan(request, earlier, shared)
        return self._read_prompt(request, earlier, shared)

    def restore(self, api: Api, fields: Record, earlier: AgentRequest | None, shared: int) -> AgentRequest:
        """Reads a stored request, which lacks the first `shared` items of the earlier one."""
        if earlier:
            fields = fields | {api.items_field: [*earlier.items[:shared], *fields[api.items_field]]}
        return self._read_prompt(AgentRequest(api, fields), earlier, shared)

    def remember(
        self, request: AgentRequest, response: Record, reply: Sequence[Piece], forwarded: bool = True
    ) -> None:
        """Takes note of a call that has ended and is stored, for the requests that will build on it."""
        if request.ends:
            for one in self._recent:
                if request.base and request.base[0] == one.step and request.base[1] > len(one.ends) // 2:
                    self._recent.remove(one)
                    break
            self._recent.appendleft(request)
        if request.incomplete:  # Then so is every request that builds on it.
            return
        if request.in_thread:
            reply_id, fields = string(response.get("id")), request.inherited | request.fields
            self._inherited[reply_id] = {name: fields[name] for name in _THREAD_FIELDS if name in fields}
            if not forwarded:  # A reply can be continued only once, so a reused one cannot.
                self._incomplete.add(reply_id)
        if request.in_thread or (
            request.api.name == "responses" and request.fields.get("store") is not False
        ):
            own = sum(piece.top_level for piece in request.pieces[:1])
            history = (*request.pieces[own:], *reply), (*request.messages[own:], *(p.message for p in reply))
            for id in (response.get("id"), first(request.fields, "conversation.id", "conversation")):
                if string(id):
                    self._histories[string(id)] = history
            if not forwarded:
                self._incomplete.add(string(first(request.fields, "conversation.id", "conversation")))
            self._outputs |= {string(item.get("id")): item for item in records(response.get("output"))}

    def _read_prompt(self, request: AgentRequest, earlier: AgentRequest | None, shared: int) -> AgentRequest:
        api, fields = request.api, request.fields
        reply = string(first(fields, "previous_response_id", "thread.previous_message_id"))
        previous = reply or string(first(fields, "conversation.id", "conversation"))
        held, held_messages = self._histories.get(previous, ((), ()))
        request.incomplete = bool(reply and not held)
        if reply and reply in self._inherited:
            request.inherited = self._inherited[reply]
            fields = request.inherited | fields
        request.refers_to_ours = OWN_ID in previous or bool(previous and previous in self._incomplete)
        if earlier:
            request.base = earlier.step, shared
            groups = bisect_left(earlier.group_ends, shared)  # The last one may go on in the new items.
            request.group_ends, request.piece_ends = earlier.group_ends[:groups], earlier.piece_ends[:groups]
            count = request.piece_ends[-1] if groups else 0
            request.listed, request.listed_messages = earlier.listed[:count], earlier.listed_messages[:count]
            request.refers_to_ours |= earlier.refers_to_ours
        self._read_items(request, held_messages)
        system = fields.get(api.system_field) if api.system_field else None
        top = (Piece(Message("system", text_of(system)), (system,), top_level=True),) if system else ()
        request.pieces = top + held + request.listed
        request.messages = tuple(piece.message for piece in top) + held_messages + request.listed_messages
        tools = fields.get("tools") or fields.get("functions") or []
        if (key := dump(tools)) not in self._tools:
            for tool in records(tools):  # A hosted MCP tool carries the headers for its server.
                headers = record(tool.get("headers"))
                secrets.register_settings({name: string(value) for name, value in headers.items()})
            self._tools[key] = parse_tools(plain(tools))
        request.tools = self._tools[key]
        return request

    def _read_items(self, request: AgentRequest, held: tuple[Message, ...]) -> None:
        done = request.group_ends[-1] if request.group_ends else 0
        items = list(map(self._resolved, request.items[done:]))
        before = request.listed_messages or held
        calls = next((message.calls for message in reversed(before) if message.role == "assistant"), ())
        new: list[Piece] = []
        start = 0
        for end, item in enumerate(items, 1):
            request.refers_to_ours |= OWN_ID in string(first(item, "id"))
            if end < len(items) and request.api.joins(item, items[end]):
                continue
            if (key := (dump(items[start:end]), calls)) not in self._groups:
                self._groups[key] = [_named(piece, calls) for piece in request.api.read(items[start:end])]
            new += (pieces := self._groups[key])
            calls = pieces[0].message.calls if pieces[0].message.role == "assistant" else calls
            request.group_ends.append(done + end)
            request.piece_ends.append(len(request.listed) + len(new))
            start = end
        request.listed += tuple(new)
        request.listed_messages += tuple(piece.message for piece in new)

    def _resolved(self, item: Any) -> Any:
        if first(item, "type") == "item_reference":
            return self._outputs.get(string(item.get("id")), item)
        return item


def _named(piece: Piece, calls: tuple[ToolCall, ...]) -> Piece:
    """Gives a result the name of its call, which most requests leave out."""
    name = next((call.name for call in calls if call.id == piece.message.call_id), "")
    if piece.message.role != "tool" or not (name and piece.items):
        return piece
    return replace(piece, message=replace(piece.message, tool=name))


def _shared_items(earlier: AgentRequest, text: str) -> int:
    """Counts the items up to which a request's text is that of an earlier one."""
    for count in range(len(earlier.ends), max(len(earlier.ends) - MAX_CHANGED_ITEMS, 0), -1):
        end = earlier.ends[count - 1]
        start = max(end - _PROBE_CHARACTERS, 0)
        if text.startswith(earlier.text[start:end], start) and text.startswith(earlier.text[:end]):
            return count
    return 0


def _scan(request: AgentRequest, earlier: AgentRequest | None, shared: int) -> None:
    """Decodes a request's text into its fields, and notes where each item of its list ends."""
    text, fields, list_name = request.text, request.fields, request.api.items_field

    def sign(at: int, allowed: str) -> tuple[str, int]:
        found = _SIGN.match(text, at)
        if not (found and found[1] and found[1] in allowed):
            raise ValueError(f"it is not a JSON object, at character {at}")
        return found[1], found.end()

    def rest_of_list(at: int, last: str) -> int:
        while last != "]":
            item, at = _decode(text, at)
            fields[list_name].append(item)
            request.ends.append(at)
            last, at = sign(at, ",]")
        return at

    if earlier:
        request.head, request.ends = earlier.head, earlier.ends[:shared]
        fields |= earlier.head | {list_name: earlier.items[:shared]}
        last, at = sign(request.ends[-1], ",]")
        last, at = sign(rest_of_list(at, last), ",}")
    else:
        last, at = sign(0, "{")
    while last != "}":
        sign(at, '"')
        name, at = scanstring(text, at + 1)
        _, at = sign(at, ":")
        if name == list_name and re.compile(r"\[\s*\{").match(text, at):
            request.head, request.ends, fields[name] = dict(fields), [], []
            at = rest_of_list(sign(at, "[")[1], ",")
        else:
            fields[name], at = _decode(text, at)
        last, at = sign(at, ",}")
