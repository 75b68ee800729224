"""The middleware around every route, Gradio's too.

It checks Host, Origin, the password and read-only mode.
"""

import base64
import ipaddress
import secrets
import socket
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playground.errors import UsageError
from playground.logs import get_logger
from storage.secrets import register

# Gradio needs inline and evaluated scripts. What the policy stops is loading from, or sending to, elsewhere.
CONTENT_POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; font-src 'self' data:; object-src 'none'; base-uri 'self'; "
    "form-action 'self'; frame-ancestors 'none'"
)
READ_ONLY_POSTS = {
    "runs",
    "labels/facets",
    "patterns",
    "patterns/runs",
    "results",
    "results-over-time",
    "results-runs",
    "results-export",
    "exchange/export",
    "exchange/left-out",
    "report",
    "bills",
}
"""The routes under /inspector that take a POST and change nothing. A read-only server refuses all others."""

log = get_logger(__name__)


@dataclass(frozen=True)
class Access:
    """Who may use the server, and under which host names. Anything but loopback needs a password."""

    host: str = "127.0.0.1"
    password: str | None = field(default=None, repr=False)
    names: tuple[str, ...] = ()
    read_only: bool = False

    def __post_init__(self) -> None:
        register(self.password)
        if not self.password and (
            outside := [name for name in (self.host, *self.names) if not _is_loopback(name)]
        ):
            raise UsageError(
                f"Serving as {outside[0] or 'every address'} would let others use your models and read "
                "your runs. Set PLAYGROUND_PASSWORD first."
            )

    def knows(self, name: str) -> bool:
        """Tell whether the page is served under this host name.

        Any IP address is accepted with a password, because DNS rebinding needs a name.
        """
        if _is_loopback(name):
            return True
        own = {known.lower() for known in (self.host, socket.gethostname(), *self.names)}
        return bool(self.password) and (name in own or _ip_address(name) is not None)

    def admits(self, authorization: str) -> bool:
        """Check the password, sent by Basic authentication under any user name or as a Bearer token."""
        if not self.password:
            return True
        scheme, _, value = authorization.partition(" ")
        try:
            given = (
                base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else value.encode()
            )
        except ValueError:
            return False
        return secrets.compare_digest(given, self.password.encode())


class Guard:
    """Refuses the requests that `access` does not allow, and adds the content policy to every reply."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = CONTENT_POLICY
                headers["X-Content-Type-Options"] = "nosniff"
                if message["status"] >= 400:  # Without the query, which may hold a person's text.
                    log.warning(
                        "%s %s failed: status %d", scope.get("method"), scope["path"], message["status"]
                    )
            await send(message)

        refusal = (
            None
            if scope["type"] == "lifespan"
            else self._access_refusal(Headers(scope=scope)) or self._read_only_refusal(scope)
        )
        await (refusal or self._app)(scope, receive, send_with_policy)

    def _read_only_refusal(self, scope: Scope) -> JSONResponse | None:
        reads = (
            scope.get("method") in ("GET", "HEAD")
            or scope["path"].removeprefix("/inspector/") in READ_ONLY_POSTS
        )
        if self._access.read_only and not reads:
            return JSONResponse(
                {"error": "This page is read-only: it changes nothing and calls no model."}, 403
            )
        return None

    def _access_refusal(self, headers: Headers) -> PlainTextResponse | None:
        host = headers.get("host", "").lower()
        try:
            name, origin = (
                urlsplit(f"//{host}").hostname or "",
                urlsplit(headers.get("origin", f"//{host}")).netloc,
            )
        except ValueError:
            name = origin = ""
        if not self._access.knows(name):
            return PlainTextResponse("This page is not served under that name. See serve --allow-host.", 403)
        if origin.lower() != host:
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if not self._access.admits(headers.get("authorization", "")):
            challenge = {"WWW-Authenticate": 'Basic realm="Agent Playground", charset="UTF-8"'}
            return PlainTextResponse("The password is missing or wrong.", 401, challenge)
        return None


def _ip_address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _ip_address(name)
    return address.is_loopback if address else name.lower() == "localhost"
