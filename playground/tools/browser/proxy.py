"""A SOCKS5 proxy on loopback, which is the browser's only way out.

Chromium hands it the host of every connection, whether for a page, a redirect, a worker or a WebSocket. It
looks the name up once and connects to the address that it checked, so a second answer cannot lead elsewhere.
"""

import asyncio
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress
from ipaddress import ip_address

import h11

from playground.errors import ToolError
from playground.tools.browser import site
from playground.tools.web.fetch import SECONDS, public_addresses

_NO_LOGIN = b"\x05\x00"
_CONNECTED, _REFUSED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))
_CONNECT, _IPV4, _NAME = 1, 1, 3
_CHUNK_BYTES = 2**16
_PORTAL_CHECK = "connectivitycheck.gstatic.com"
"""After a bad certificate, Chromium asks this host whether the network wants a login."""


class Proxy:
    """Connects to public addresses, or with `allow_private` to any. One that is `shut` connects to none."""

    def __init__(self, allow_private: bool = False, shut: bool = False) -> None:
        self._allow_private = allow_private
        self._shut = shut
        self._server: asyncio.Server | None = None
        self._connections: set[asyncio.Task[None]] = set()
        self.failures: dict[str, str] = {}
        """By host, why its last connection was not made. Chromium itself learns only that it failed."""

    async def start(self) -> str:
        """Starts to listen, and returns the address to give Chromium."""
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._connections.add(connection := asyncio.create_task(self._serve(reader, writer)))
        connection.add_done_callback(self._connections.discard)

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, ValueError, h11.ProtocolError):
            host, port = await _destination(reader, writer)
            if self._shut or host == _PORTAL_CHECK or (host == site.HOST and port != 80):
                writer.write(_REFUSED)
            elif host == site.HOST:
                writer.write(_CONNECTED)
                await _serve_site(reader, writer)
            else:
                await self._relay(host, port, reader, writer)

    async def _relay(self, host: str, port: int, reader: StreamReader, writer: StreamWriter) -> None:
        try:
            far_reader, far_writer = await self._connect(host, port)
        except ToolError as error:
            self.failures[host] = str(error)
            writer.write(_REFUSED)
            return
        self.failures.pop(host, None)
        writer.write(_CONNECTED)
        await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        for address in [host] if self._allow_private else await public_addresses(host):
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, port), SECONDS)
        raise ToolError(f"{host} cannot be reached.")


async def _destination(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    """Reads a client's greeting and request, as RFC 1928 lays them out."""
    version, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(_NO_LOGIN)
    _, command, _, kind = await reader.readexactly(4)
    if (version, command) != (5, _CONNECT):
        raise ValueError("not a SOCKS5 request to connect")
    if kind == _NAME:
        host = (await reader.readexactly(ord(await reader.readexactly(1)))).decode("ascii")
    else:
        host = str(ip_address(await reader.readexactly(4 if kind == _IPV4 else 16)))
    return host, int.from_bytes(await reader.readexactly(2))


async def _copy(reader: StreamReader, writer: StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while data := await reader.read(_CHUNK_BYTES):
            writer.write(data)
            await writer.drain()


async def _serve_site(reader: StreamReader, writer: StreamWriter) -> None:
    """Answers one request for the bundled site, which so needs no port of its own."""
    http, method, target, body = h11.Connection(h11.SERVER), "", "", b""
    while not isinstance(event := http.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            http.receive_data(await reader.read(_CHUNK_BYTES))
        elif isinstance(event, h11.Request):
            method, target = event.method.decode(), event.target.decode()
        elif isinstance(event, h11.Data) and len(body) < _CHUNK_BYTES:
            body += event.data
        else:
            return
    status, html = site.respond(method, target, body)
    headers = [("Content-Type", "text/html; charset=utf-8"), ("Connection", "close")]
    for part in (
        h11.Response(status_code=status, headers=headers),
        h11.Data(html.encode()),
        h11.EndOfMessage(),
    ):
        writer.write(http.send(part) or b"")
    await writer.drain()
