"""A bounded GET that sends no key or cookie, and keeps a model away from the user's own network."""

import socket
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from ssl import SSLContext
from typing import TYPE_CHECKING, TypeVar

from pydantic import BaseModel, ValidationError

from playground.errors import ToolError
from playground.jobs.threads import in_thread
from playground.models.remote.errors import retry_after

if TYPE_CHECKING:
    import httpx2


_NAT64 = IPv6Network("64:ff9b::/96")
# Early releases of Python 3.11 and 3.12 call most of this block global.
_PROTOCOL_ASSIGNMENTS = IPv4Network("192.0.0.0/24")

SECONDS = 10
MAX_BYTES = 5_000_000
MAX_REDIRECTS = 5
USER_AGENT = "AgentPlayground/0.1 (tool of an LLM agent, run by its user)"

Shape = TypeVar("Shape", bound=BaseModel)
_CAUSES = {
    401: "asks for a login",
    403: "refused the request",
    404: "has no such page",
    410: "has no such page",
    429: "is getting too many requests; try again later",
}


async def public_addresses(host: str) -> list[str]:
    """Resolves a host, and raises `ToolError` unless all its addresses are public.

    Connect to one of these and never to `host`: a second look-up could give a private address.
    """
    try:
        found = await in_thread(lambda: socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise ToolError(f"Cannot find {host}: the name is wrong, or there is no network.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if not all(_is_public(ip_address(address)) for address in addresses):
        raise ToolError(
            f"{host} is a private or local address, which is not allowed. "
            "The user can allow it by launching with --allow-private-addresses."
        )
    return addresses


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        # These forms deliver to the IPv4 address inside them, so that is the one to judge.
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return _is_public(inner)
        if address.is_site_local:
            return False
    special = address.is_multicast or address.is_reserved or address in _PROTOCOL_ASSIGNMENTS
    return address.is_global and not special


class StatusError(ToolError):
    def __init__(self, who: str, status: int, wait: float | None = None) -> None:
        cause = _CAUSES.get(status, "has a server error" if status >= 500 else "did not accept the request")
        super().__init__(f"{who} {cause} (HTTP {status}).")
        self.status = status
        self.wait = wait
        """The seconds that the server's Retry-After header asks for."""


@dataclass(frozen=True)
class Download:
    url: str
    """The address after redirects."""
    content_type: str
    body: bytes


async def fetch_json(
    who: str, address: str, params: Mapping[str, str | float], shape: type[Shape], agent: str = USER_AGENT
) -> Shape:
    download = await fetch(who, address, params=params, agent=agent)
    try:
        return shape.model_validate_json(download.body)
    except ValidationError as error:
        what = "is not JSON" if error.errors()[0]["type"] == "json_invalid" else "has an unexpected form"
        raise ToolError(f"{who} sent a reply that {what}.") from None


async def fetch(
    who: str,
    address: str,
    *,
    params: Mapping[str, str | float] | None = None,
    agent: str = USER_AGENT,
    public_only: bool = False,
    check_type: Callable[[str], None] | None = None,
) -> Download:
    """Downloads an address, or raises a `ToolError` whose message begins with `who`.

    `check_type` may refuse a Content-Type before the body is read.
    """
    import httpx2

    try:
        url = httpx2.URL(address).copy_merge_params(params) if params else httpx2.URL(address)
        for _ in range(MAX_REDIRECTS + 1):
            url = _web_address(url)
            # A client a hop: a shared one would keep cookies, and could reuse a connection to the
            # same IP address whose certificate was checked for another name.
            client = httpx2.AsyncClient(
                headers={"User-Agent": agent},
                timeout=SECONDS,
                verify=_tls(),
                # Naming a transport turns off the environment's proxy, which the guard cannot see past.
                transport=httpx2.AsyncHTTPTransport(verify=_tls()) if public_only else None,
            )
            async with client, aclosing(await _open(client, url, public_only)) as response:
                if response.has_redirect_location:
                    url = url.join(response.headers["Location"])
                    continue
                if not response.is_success:
                    raise StatusError(who, response.status_code, retry_after(response.headers))
                content_type = response.headers.get("Content-Type", "")
                if check_type:
                    check_type(content_type)
                return Download(str(url), content_type, await _body(who, response))
    except (httpx2.InvalidURL, ValueError) as error:
        raise ToolError(f"The address is not valid: {error}") from None
    except httpx2.TimeoutException:
        raise ToolError(f"{who} did not answer within {SECONDS:g} seconds.") from None
    except httpx2.ConnectError as error:
        raise ToolError(f"{who} cannot be reached: {error}") from None
    except httpx2.HTTPError as error:
        raise ToolError(f"{who} sent a broken reply: {str(error) or 'the connection was lost'}") from None
    raise ToolError(f"{who} redirected more than {MAX_REDIRECTS} times.")


@cache
def _tls() -> SSLContext:
    """Returns one shared TLS context, because loading the certificates blocks the event loop."""
    import httpx2

    return httpx2.create_ssl_context()


def _web_address(url: "httpx2.URL") -> "httpx2.URL":
    if url.scheme not in ("http", "https"):
        raise ToolError("Only http:// and https:// addresses can be read.")
    if not url.host or not 0 <= (url.port or 0) <= 65535:
        raise ToolError("The address is not valid: its host or port is missing or wrong.")
    # The client would turn a name and password in the address into an Authorization header.
    return url.copy_with(userinfo=b"")


async def _open(client: "httpx2.AsyncClient", url: "httpx2.URL", public_only: bool) -> "httpx2.Response":
    import httpx2

    if not public_only:
        return await client.send(client.build_request("GET", url), stream=True)
    name = url.raw_host.decode("ascii")
    *earlier, last = (
        client.build_request(
            "GET",
            url.copy_with(host=address),
            headers={"Host": url.netloc.decode("ascii")},
            # The certificate is checked against this name, not against the IP address.
            extensions={"sni_hostname": name},
        )
        for address in await public_addresses(name)
    )
    for request in earlier:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await client.send(request, stream=True)
    return await client.send(last, stream=True)


async def _body(who: str, response: "httpx2.Response") -> bytes:
    body = bytearray()
    # Counted after decompression, since Content-Length bounds neither that nor a server that lies.
    async with aclosing(response.aiter_bytes()) as chunks:
        async for chunk in chunks:
            body += chunk
            if len(body) > MAX_BYTES:
                raise ToolError(f"{who} sent more than {MAX_BYTES / 1e6:g} MB, which is too large to read.")
    return bytes(body)
