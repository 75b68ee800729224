"""Run a script, and end it at once if it looks up or connects to any host but this one."""

import os
import runpy
import sys
from pathlib import Path

LOCAL = (None, "127.0.0.1", "::1", "localhost")


def watch(event: str, arguments: tuple) -> None:
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if (host.decode() if isinstance(host, bytes) else host) not in LOCAL:
        print(f"It tried to reach {host}.", file=sys.stderr, flush=True)
        # Telemetry code swallows exceptions.
        os._exit(3)


if __name__ == "__main__":
    sys.addaudithook(watch)
    del sys.argv[0]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    runpy.run_path(sys.argv[0], run_name="__main__")
