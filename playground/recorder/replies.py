"""Reads a provider's reply from a copy of its bytes, so that a fault in reading never reaches the program."""

from collections.abc import Callable
from dataclasses import dataclass, field

from playground.logs import get_logger
from playground.models.remote import errors
from playground.models.remote.errors import Fault
from playground.models.remote.streams import Events
from playground.parsing.loose_json import Record, first, parse
from playground.recorder.apis.common import Api, Piece, dump
from playground.recorder.server import Response
from playground.recorder.upstream import decompressed_pieces
from storage.records import Message
from storage.secrets import hide_in_error

MAX_UNREAD_BYTES = 1_000_000
"""How much is kept of a body that could not be read."""
MAX_ERROR_CHARACTERS = 1000

log = get_logger(__name__)


@dataclass
class Reading:
    """What came of one attempt."""

    status: int
    body: Record | str
    """The whole response, or its text if it could not be read."""
    pieces: list[Piece] = field(default_factory=list)
    """The reply, and after it the results of the tools that the provider ran."""
    error: str = ""
    refused: bool = False
    """Whether the error is about the key or its account."""

    @property
    def message(self) -> Message:
        return self.pieces[0].message if self.pieces else Message("assistant")


def reply_pieces(api: Api, body: Record | str) -> list[Piece]:
    items = api.reply_items(body) if isinstance(body, dict) else None
    if items is None:
        return []
    pieces = api.read(items) if items else []
    return pieces if pieces and pieces[0].message.role == "assistant" else [Piece(Message("assistant"), ())]


async def read_reply(api: Api, response: Response, show: Callable[[str], None], key: str) -> Reading:
    """Follows a response to its end. `show` gets the text of a stream as it comes."""
    await response.started()
    events, assembler, received = Events(), api.assembler(show), bytearray()
    streams: bool | None = False if response.status >= 300 else None
    try:
        async for piece in decompressed_pieces(response):
            received += piece if not streams or len(received) < MAX_UNREAD_BYTES else b""
            if streams is None and (opening := received.lstrip(b"\xef\xbb\xbf \t\r\n")[:1]):
                streams, piece = opening not in b"{[<", bytes(received)
            for event in events.feed(piece) if streams else ():
                if event.get("error") or event.get("type") == "error":
                    return _failed(502, event, key)
                assembler.take(event)
                if assembler.ended:
                    return _read(api, response, assembler.body(), key)
        if streams and not response.broken:
            for event in events.end():
                assembler.take(event)
        body = assembler.body() if streams else parse(bytes(received))
        if response.status >= 300:
            return _failed(response.status, body or received.decode(errors="replace"), key)
        if isinstance(body, dict) and (reading := _read(api, response, body, key)):
            if reading.error or (reading.pieces and (not response.broken or api.finish_reason(body))):
                return reading
            if response.client and response.client.gone and reading.pieces:
                return reading
    except Fault as fault:
        if fault.kind not in ("broken", "page", "endless"):
            return _failed(502, {"error": {"message": fault.said}}, key)
    except Exception as error:
        log.warning("Could not read a reply: %s", type(error).__name__)
    async for _ in response.read():
        pass
    if response.status >= 300:
        return _failed(response.status, "", key)
    if response.broken:
        return Reading(502, {"error": {"message": "The reply broke off."}}, error="The reply broke off.")
    return Reading(response.status, received[:MAX_UNREAD_BYTES].decode(errors="replace"))


def _read(api: Api, response: Response, body: Record, key: str) -> Reading:
    pieces = reply_pieces(api, body)
    if body.get("error") and not (pieces and (pieces[0].message.content or pieces[0].message.calls)):
        return _failed(response.status, body, key)
    return Reading(response.status, body, pieces)


def _failed(status: int, body: object, key: str) -> Reading:
    fault = errors.from_error(body, status if status >= 300 else None)
    text = hide_in_error(body if isinstance(body, str) else dump(body).decode(), key)[:MAX_UNREAD_BYTES]
    said = hide_in_error(fault.said, key)[:MAX_ERROR_CHARACTERS]
    ours = str(first(body, "error.message")).startswith("Agent Playground: ")
    error = said.partition(": ")[2] if ours else f"The provider answered with an error ({status}). {said}"
    stored = parse(text)
    return Reading(
        status,
        stored if isinstance(stored, dict) else text,
        [],
        error.strip(),
        fault.kind in ("key", "quota"),
    )
