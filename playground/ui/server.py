"""Serving the page."""

import gc
import os
import socket
import threading
import webbrowser
from contextlib import suppress

import uvicorn

from playground.experiments import recording
from playground.models.catalogue import split_name
from playground.runtime.errors import UsageError
from playground.service.playground import Playground
from playground.service.samples import install_recordings
from playground.service.specs import read_spec
from playground.ui.guard import Access


def serve(
    playground: Playground, access: Access, port: int, model: str | None, base_url: str | None, browse: bool
) -> None:
    if model or base_url:
        read_spec({"task": "?", "base_url": base_url})
        split_name(model or "")
    family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
    try:
        listener = socket.create_server((access.host, port), family=family)
    except OSError as error:
        # Not os.strerror, which knows none of the numbers of Windows' socket errors.
        reason = str(error.strerror).partition(" (while attempting")[0]
        raise UsageError(
            f"Cannot serve on {access.host}, port {port}: {reason}. Try another --port or --host."
        ) from None
    if not (access.read_only and playground.store.runs.any_own()):
        with playground.store.db.if_writable():
            install_recordings(playground.store)
            recording.install(playground.store)

    os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
    # Or the collector walks all of Gradio again and again: as it loads, and as batches of spans are read.
    gc.disable()
    from playground.ui.app import build_app  # Gradio takes seconds to import, so mistakes are reported first.

    app = build_app(playground, access, {"model": model, "base_url": base_url} if model else {})
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(access.host, access.host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    print(
        f"Agent Playground is at {url} (Ctrl-C stops it). Runs are in {playground.store.db.path}.", flush=True
    )
    if browse:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    # An open tab holds a stream open, which would otherwise keep the server from ending.
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
