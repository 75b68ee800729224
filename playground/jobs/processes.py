"""What the processes that train and run models share: how one is launched, and its end of the pipe."""

import json
import os
import queue
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

Send = Callable[..., None]
"""Writes its keywords to the parent as one line of JSON."""
Requests = queue.Queue[dict[str, Any]]

_ROOT = str(Path(__file__).resolve().parents[2])
_DEFAULTS = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONUTF8": "1"}
_CREATE_NEW_PROCESS_GROUP = 0x200


def command_line(module: str, *arguments: str | Path) -> list[str | Path]:
    """With -P, so that a file in the working folder cannot stand in for a library."""
    return [sys.executable, "-P", "-m", module, *arguments]


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """The parent's, in which the worker finds this copy of the project even if it is not installed."""
    paths = os.pathsep.join(filter(None, [_ROOT, os.environ.get("PYTHONPATH")]))
    return {**os.environ, **_DEFAULTS, **settings, "PYTHONPATH": paths}


def own_process_group() -> dict[str, Any]:
    """Arguments for `Popen` that keep Ctrl-C from a worker. Its parent then stops it in good order."""
    windows = sys.platform == "win32"
    return {"creationflags": _CREATE_NEW_PROCESS_GROUP} if windows else {"start_new_session": True}


def attach() -> tuple[Send, Requests]:
    """For a worker, first of all. From then on it ends when its parent does."""
    incoming, channel = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    # Native libraries inspect standard input as they load. On Windows that waits for any read of it to
    # end, so the import of NumPy or PyTorch would hang. They get the null device, and the pipe is ours.
    with Path(os.devnull).open("rb") as null:
        os.dup2(null.fileno(), 0)
    os.dup2(2, 1)  # Whatever a library prints must not mix with the answers.
    requests = Requests()

    def send(**message: Any) -> None:
        print(json.dumps(message), file=channel, flush=True)

    def listen() -> None:
        try:
            for line in incoming:
                requests.put(json.loads(line))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    return send, requests
