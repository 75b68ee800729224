"""A worker's end of the pipe to its parent.

This imports only the standard library, because the local model's worker is often started again.
"""

import json
import os
import queue
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

Send = Callable[..., None]
"""Writes its keywords to the parent as one line of JSON."""
Requests = queue.Queue[dict[str, Any]]


def attach() -> tuple[Send, Requests]:
    """Connects a worker to its parent, and makes it end when the parent does. A worker calls this first."""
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
