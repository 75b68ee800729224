"""The command `serve`."""

import os
import sys
from typing import Annotated

from typer import Option

from playground.cli.options import (
    AllowIrreversible,
    AllowPrivate,
    McpConfig,
    ToolsFiles,
    add_tools,
    opened,
)
from playground.ui import server
from playground.ui.guard import Access


def serve(
    host: Annotated[str, Option(help="Any address but loopback needs PLAYGROUND_PASSWORD.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 7860,
    allow_host: Annotated[
        list[str] | None, Option(help="A further name that the page is reached by.")
    ] = None,
    model: Annotated[str | None, Option(help="Start with this model picked.")] = None,
    base_url: Annotated[str | None, Option(help="The address of that model's server.")] = None,
    browser: Annotated[bool, Option(help="Open the page, when started from a terminal.")] = True,
    read_only: Annotated[
        bool, Option("--read-only", help="Show saved runs; refuse changes and model calls.")
    ] = False,
    tools_file: ToolsFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
) -> None:
    """Serve the page."""
    access = Access(host, os.environ.get("PLAYGROUND_PASSWORD") or None, tuple(allow_host or ()), read_only)
    add_tools(tools_file, mcp_config)
    with opened(
        attended=True, allow_irreversible=allow_irreversible, allow_private=allow_private
    ) as playground:
        server.serve(playground, access, port, model, base_url, browser and sys.stdout.isatty())
