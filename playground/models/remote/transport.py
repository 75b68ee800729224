"""HTTP through a provider's package. Slow to import, so import it only when a request is near.

The packages' typed streams are not used: they say nothing of a cut-off stream or a web page.
"""

import asyncio
import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import httpx2

from playground.models.remote import errors
from playground.models.remote.endpoints import Endpoint
from playground.models.remote.errors import Fault, retry_after
from playground.models.remote.streams import Events
from playground.parsing.loose_json import Record, parse

CONNECT_SECONDS = 3.0
READ_SECONDS = 300.0
"""The longest silence. Loading a model, reading a prompt on a CPU and hidden reasoning all take minutes."""
LIST_SECONDS = 15.0
DRAIN_SECONDS = 0.2


class Transport(ABC):
    package: ModuleType
    """The provider's package. Those of OpenAI and Anthropic have the same client, errors and options."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.reached = False
        """Whether the server has ever answered."""
        self._endpoint = endpoint
        try:
            self._client = self._make_client(
                base_url=endpoint.address,
                max_retries=0,
                timeout=httpx2.Timeout(READ_SECONDS, connect=CONNECT_SECONDS),
                http_client=self.package.DefaultAsyncHttpxClient(follow_redirects=False, **_route(endpoint)),
            )
        except (ImportError, OSError, ValueError, httpx2.InvalidURL):
            raise Fault("settings") from None  # Not quoted: a proxy's address may hold a password.

    @abstractmethod
    def _make_client(self, **options: Any) -> Any:
        """Returns the package's client, with nothing taken from the environment."""

    @abstractmethod
    def _headers(self) -> dict[str, object]:
        """Returns the headers that carry the key."""

    def _models_path(self) -> str:
        return "/models"

    async def stream(self, path: str, body: Record, take: Callable[[Record], bool]) -> None:
        """Hand each document of the reply to `take`, until that returns True or the reply ends."""
        with self._as_faults():
            response = await self._client.post(
                path, cast_to=httpx2.Response, body=body, options={"headers": self._headers()}, stream=True
            )
            self.reached = True
            try:
                events, chunks = Events(), response.aiter_bytes()
                async for chunk in chunks:
                    if any(map(take, events.feed(chunk))):
                        return await _drain(chunks)
                any(map(take, events.end()))
            finally:
                # On Stop too: a closed connection is what makes the server stop generating and billing.
                await response.aclose()

    async def models(self) -> object:
        timeout = httpx2.Timeout(LIST_SECONDS, connect=CONNECT_SECONDS)
        with self._as_faults():
            response = await self._client.get(
                self._models_path(),
                cast_to=httpx2.Response,
                options={"headers": self._headers(), "timeout": timeout},
            )
            return parse(response.content)

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _as_faults(self) -> Iterator[None]:
        try:
            yield
        except self.package.APIStatusError as error:
            self.reached = True
            raise _refusal(error.response) from None
        except (
            self.package.APIConnectionError,
            httpx2.RequestError,
            httpx2.InvalidURL,
            ssl.SSLError,
        ) as error:
            raise _lost(error) from None


def _route(endpoint: Endpoint) -> dict[str, httpx2.AsyncHTTPTransport]:
    if not endpoint.on_this_machine:
        return {}
    # Plain HTTP needs no certificates, which take 40 ms to load. An empty context trusts nobody.
    verify = endpoint.address.lower().startswith("https:") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Naming a transport turns off the environment's proxy, which would see the key and miss the server.
    return {"transport": httpx2.AsyncHTTPTransport(verify=verify)}


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Read to the end, so that the connection can be used again, unless the server keeps it open."""
    with suppress(TimeoutError, httpx2.RequestError):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in chunks:
                pass


def _refusal(response: httpx2.Response) -> Fault:
    if 300 <= response.status_code < 400:
        return Fault("redirect", response.headers.get("location", ""), response.status_code)
    try:
        text = response.text
    except httpx2.ResponseNotRead:
        text = ""
    return errors.from_error(parse(text) or text, response.status_code, retry_after(response.headers))


def _lost(error: BaseException) -> Fault:
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)

    def because(*kinds: type[BaseException]) -> bool:
        return any(isinstance(link, kinds) for link in chain)

    if because(httpx2.ConnectTimeout, httpx2.InvalidURL, httpx2.ProxyError):
        return Fault("unreachable")
    if because(httpx2.ConnectError):
        # A handshake that was merely cut short may pass; a bad certificate or protocol will not.
        refusals = [link for link in chain if type(link) in (ssl.SSLError, ssl.SSLCertVerificationError)]
        return Fault("certificate", str(refusals[0])) if refusals else Fault("unreachable")
    return Fault("silent" if because(httpx2.TimeoutException) else "broken")
