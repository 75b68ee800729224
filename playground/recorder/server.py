"""A small HTTP server on the runs' event loop. It writes replies as they are given, and says who hangs up."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus
from typing import Self, cast

import h11

MAX_HEADER_BYTES = 1 << 20
Headers = list[tuple[bytes, bytes]]
_HOP_BY_HOP = frozenset(
    b"connection expect host keep-alive proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade".split()
)


def end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Returns the headers that a proxy passes on."""
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]


def header(headers: Headers, wanted: bytes) -> bytes:
    return next((value for name, value in headers if name.lower() == wanted), b"")


class Client:
    """One request of the program, and the way to answer it. Writing to one that has gone does nothing."""

    def __init__(self, connection: "_Connection", request: h11.Request, body: bytes) -> None:
        self.method = request.method.decode()
        self.target = request.target.decode(errors="replace")
        self.headers = end_to_end(request.headers.raw_items())
        self.body = body
        self.gone = False
        """Whether it hung up before its reply had ended."""
        self.on_gone: Callable[[], object] = lambda: None
        self.connection = connection

    def send(self, event: h11.Event) -> None:
        if not self.gone:
            self.connection.send(event)


class Response:
    """A reply as it arrives. It is kept, so that a client that retries gets it from the start."""

    def __init__(self) -> None:
        self.status = 0
        self.headers: Headers = []
        self.ended = False
        self.broken = False
        self.delivered = False
        """Whether a client has had all of it."""
        self.client: Client | None = None
        self.pieces: list[bytes] = []
        self._reason = b""
        self._missing = -1
        self._changed = asyncio.Event()

    def deliver_to(self, client: Client) -> Self:
        self.client = client
        if self.status:
            self._send_head()
        for piece in self.pieces:
            client.send(h11.Data(piece))
        if self.ended:
            self._send_end()
        return self

    def start(self, status: int, headers: Headers, reason: bytes = b"") -> None:
        self.status, self.headers, self._reason = status, headers, reason
        self._missing = int(length) if (length := header(headers, b"content-length")).isdigit() else -1
        self._send_head()
        self._changed.set()

    def write(self, piece: bytes) -> None:
        if self.ended:
            return
        self.pieces.append(piece)
        if self.client:
            self.client.send(h11.Data(piece))
        self._missing -= len(piece)
        self._changed.set()
        if self._missing == 0:  # The client goes on now, so the reply must be read before its next request.
            self.end()

    def end(self, broken: bool = False) -> None:
        if not self.ended:
            self.ended, self.broken = True, broken
            self._send_end()
            self._changed.set()

    def whole(
        self, status: int, body: bytes, kind: str = "application/json", *headers: tuple[bytes, bytes]
    ) -> Self:
        """Sends a body and ends. A reply that has started keeps the head that it has."""
        if not self.status:
            own = [(b"content-type", kind.encode()), (b"content-length", b"%d" % len(body))]
            self.start(status, [*own, *headers])
        self.write(body)
        self.end()
        return self

    def error(self, status: int, message: str) -> Self:
        """Answers with an error of our own, in a form that the clients of both providers show."""
        error = {"type": "error", "error": {"type": "api_error", "message": f"Agent Playground: {message}"}}
        return self.whole(status, json.dumps(error).encode())

    async def started(self) -> None:
        while not (self.status or self.ended):
            self._changed.clear()
            await self._changed.wait()

    async def read(self) -> AsyncIterator[bytes]:
        count = 0
        while count < len(self.pieces) or not self.ended:
            if count < len(self.pieces):
                count += 1
                yield self.pieces[count - 1]
            else:
                self._changed.clear()
                await self._changed.wait()

    def _send_head(self) -> None:
        reason = self._reason
        with suppress(ValueError):
            reason = reason or HTTPStatus(self.status).phrase.encode()
        if self.client:
            self.client.send(h11.Response(status_code=self.status, headers=self.headers, reason=reason))

    def _send_end(self) -> None:
        if self.client and not self.client.gone:
            self.delivered = True
            self.client.send(h11.ConnectionClosed() if self.broken else h11.EndOfMessage())


class _Connection(asyncio.Protocol):
    def __init__(self, handle: Callable[[Client], None], connections: set["_Connection"]) -> None:
        self._handle, self._connections = handle, connections
        self._http = h11.Connection(h11.SERVER, MAX_HEADER_BYTES)
        self._body: list[bytes] = []
        self._client: Client | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._connections.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        if client := self._client:
            client.gone = True
            client.on_gone()

    def data_received(self, data: bytes) -> None:
        self._http.receive_data(data)
        self._read()

    def send(self, event: h11.Event) -> None:
        if self.transport.is_closing():
            return
        if isinstance(event, h11.ConnectionClosed):
            self._close()
            return
        try:
            self.transport.write(self._http.send(event) or b"")
        except h11.LocalProtocolError:  # The provider's reply is not valid HTTP.
            self.transport.close()
            return
        if isinstance(event, h11.EndOfMessage):
            self._client = None
            if self._http.our_state is h11.DONE:
                self._http.start_next_cycle()
                asyncio.get_running_loop().call_soon(self._read)
            else:
                self._close()

    def _close(self) -> None:
        self._client = None
        self.transport.close()

    def _read(self) -> None:
        while not self.transport.is_closing():
            try:
                event = self._http.next_event()
            except h11.RemoteProtocolError:
                self.transport.close()
                return
            if isinstance(event, h11.Request):
                self._request, self._body = event, []
                if self._http.they_are_waiting_for_100_continue:
                    self.send(h11.InformationalResponse(status_code=100, headers=[]))
            elif isinstance(event, h11.Data):
                self._body.append(event.data)
            elif isinstance(event, h11.EndOfMessage):
                self._client = Client(self, self._request, b"".join(self._body))
                self._body = []
                self._handle(self._client)
            else:
                return


@asynccontextmanager
async def serve(handle: Callable[[Client], None]) -> AsyncIterator[int]:
    """Listens on a free port of loopback, and yields that port. `handle` gets each whole request."""
    connections: set[_Connection] = set()
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Connection(handle, connections), "127.0.0.1", 0, backlog=1024)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for connection in list(connections):
            connection.transport.abort()
