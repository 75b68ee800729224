"""Sends a request on to its provider, and its reply back byte for byte."""

import asyncio
import ssl
from collections.abc import AsyncIterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from playground.models.remote.endpoints import Endpoint
from playground.recorder.server import Headers, Response, end_to_end, header

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 30.0


class Upstream:
    """The connections of one run. There is no limit on their number, nor on how long a reply takes."""

    def __init__(self) -> None:
        self._clients: dict[bool, httpx2.AsyncClient] = {}

    async def prepare(self) -> None:
        """Loads what the first request needs, which takes too long for the loop that every run shares."""
        await asyncio.to_thread(_certificates)

    async def relay(self, method: str, url: str, headers: Headers, body: bytes, response: Response) -> None:
        """Fills `response` with the provider's reply. One that cannot be reached gives a 502."""
        import httpx2

        sent = [(name, value) for name, value in headers if name.lower() != b"content-length"]
        timeout = httpx2.Timeout(None, connect=CONNECT_SECONDS).as_dict()
        try:
            # Built apart from the client, which would add headers and cookies of its own.
            request = httpx2.Request(method, url, headers=sent, content=body, extensions={"timeout": timeout})
            reply = await self._client(url).send(request, stream=True)
            try:
                reason = reply.extensions.get("reason_phrase", b"")
                response.start(reply.status_code, end_to_end(reply.headers.raw), reason)
                async for piece in reply.aiter_raw():
                    response.write(piece)
                response.end()
            finally:
                await reply.aclose()
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
            if not response.status:
                response.error(502, f"Cannot reach {host_of(url)}: {str(error) or type(error).__name__}")
        finally:
            response.end(broken=True)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    def _client(self, url: str) -> "httpx2.AsyncClient":
        import httpx2

        local = Endpoint("", url, None, "").on_this_machine
        if local not in self._clients:
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=100)
            self._clients[local] = httpx2.AsyncClient(
                verify=_certificates(), trust_env=not local, limits=limits
            )
        return self._clients[local]


def host_of(url: str) -> str:
    return urlsplit(url).netloc.rpartition("@")[2] or "the address in the program's variable"


def decompressed(headers: Headers, body: bytes) -> bytes:
    import httpx2

    encoding = header(headers, b"content-encoding")
    if not encoding:
        return body
    return httpx2.Response(200, headers=[(b"content-encoding", encoding)], content=body).content


def decompressed_pieces(response: Response) -> AsyncIterator[bytes]:
    import httpx2

    if not (encoding := header(response.headers, b"content-encoding")):
        return response.read()
    return httpx2.Response(
        200, headers=[(b"content-encoding", encoding)], content=response.read()
    ).aiter_bytes()


@cache
def _certificates() -> ssl.SSLContext:
    import httpx2

    for module in ("httpcore2", "anyio._backends._asyncio"):  # The client imports these on first use.
        import_module(module)
    return httpx2.create_ssl_context()
