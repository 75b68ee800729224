"""The command `mcp`."""

from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from typer import Option, echo

from playground.cli.options import stored
from playground.cli.windows import input_is_terminal
from playground.errors import UsageError
from playground.mcp_server.server import build_server


def mcp(
    page_url: Annotated[
        str | None,
        Option(metavar="URL", help="The page's address, for links. Unset: where `serve` is running."),
    ] = None,
) -> None:
    """Serve the saved runs to a coding agent, or any MCP client, on standard input and output."""
    server = build_server(stored(), None if page_url is None else _checked(page_url))
    if input_is_terminal():
        echo("Waiting for an MCP client, which should start this command itself. Ctrl-D ends it.", err=True)
    with suppress(KeyboardInterrupt):
        server.run()


def _checked(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        plain = not (parts.query or parts.fragment or "@" in parts.netloc)
        if parts.scheme in ("http", "https") and parts.hostname and plain:
            return parts.geturl().rstrip("/") + "/"
    raise UsageError("--page-url needs an address such as http://127.0.0.1:7860, with no password or query.")
