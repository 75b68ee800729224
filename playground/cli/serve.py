"""The command `serve`."""

import gc
import os
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import uvicorn
from typer import Option

from playground import samples
from playground.cli.agents import AnswerFrom, NamedAgents
from playground.cli.options import (
    AllowIrreversible,
    AllowPrivate,
    ChecksFiles,
    McpConfig,
    ToolsFiles,
    opened_with,
)
from playground.cli.output import progress
from playground.errors import UsageError
from playground.logs import get_logger
from playground.models.catalog import split_name
from playground.service.playground import Playground
from playground.service.specs import read_spec
from playground.traces.watch import Watcher
from playground.ui.guard import Access
from storage.page_address import announcing


def serve(
    host: Annotated[str, Option(help="Any address but loopback needs PLAYGROUND_PASSWORD.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 7860,
    allow_host: Annotated[
        list[str] | None, Option(help="A further name that the page is reached by.")
    ] = None,
    model: Annotated[str | None, Option(help="Start with this model picked.")] = None,
    base_url: Annotated[
        str | None, Option(help="The address of that model's server, or of your agents'.")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page, when started from a terminal.")] = True,
    read_only: Annotated[
        bool, Option("--read-only", help="Show saved runs; refuse changes and model calls.")
    ] = False,
    watch: Annotated[
        list[Path] | None,
        Option(metavar="FOLDER", help="Import the logs there as they appear and grow. Repeatable."),
    ] = None,
    agent: NamedAgents = None,
    answer_from: AnswerFrom = "reply",
    tools_file: ToolsFiles = None,
    checks_file: ChecksFiles = None,
    mcp_config: McpConfig = None,
    allow_irreversible: AllowIrreversible = False,
    allow_private: AllowPrivate = False,
) -> None:
    """Serve the page."""
    access = Access(host, os.environ.get("PLAYGROUND_PASSWORD") or None, tuple(allow_host or ()), read_only)
    with opened_with(
        tools_file, mcp_config, checks_file, allow_irreversible, allow_private, attended=True
    ) as playground:
        if playground.agents.add_named(agent or [], answer_from) and not model:
            playground.agents.base_url, base_url = (
                read_spec({"task": "?", "base_url": base_url}).base_url,
                None,
            )
            playground.agents.allow_server(playground.agents.base_url)
        watcher = Watcher(playground.store, watch or [], progress)
        _serve_page(playground, watcher, access, port, model, base_url, browser and sys.stdout.isatty())


def _serve_page(
    playground: Playground,
    watcher: Watcher,
    access: Access,
    port: int,
    model: str | None,
    base_url: str | None,
    browse: bool,
) -> None:
    """Serve the page until Ctrl-C. Raises `UsageError` for a bad model, or a port that cannot be used."""
    if model or base_url:
        read_spec({"task": "?", "base_url": base_url})
        split_name(model or "")
    listener = listen(access.host, port)
    if not (access.read_only and playground.store.runs.any_own()):
        with playground.store.db.if_writable():
            samples.install_recordings(playground.store)
            samples.install_experiment(playground.store)

    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    # The garbage collector would walk all of Gradio again and again, as it loads and as spans arrive.
    gc.disable()
    # Gradio takes seconds to import, so mistakes are reported first.
    from playground.ui.server import build_app

    app = build_app(playground, access, {"model": model, "base_url": base_url} if model else {})
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(access.host, access.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    # An open tab holds a stream open, which would otherwise keep the server from ending.
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    get_logger("uvicorn.error")  # It prints the traceback of a failed request, which must hide secrets too.
    db = playground.store.db
    with suppress(KeyboardInterrupt), announcing(db, url):
        print(f"Agent Playground is at {url} (Ctrl-C stops it). Runs are in {db.path}.", flush=True)
        if browse:
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        with watcher.running():
            uvicorn.Server(config).run([listener])


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        # Not os.strerror, which knows none of the numbers of Windows' socket errors.
        reason = str(error.strerror).partition(" (while attempting")[0]
        raise UsageError(
            f"Cannot serve on {host}, port {port}: {reason}. Try another --port or --host."
        ) from None
    # asyncio does not set this for a socket made here, and each short answer would then wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
