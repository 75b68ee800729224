"""Starts and ends the worker processes that train, run models and plan. `worker_pipe` is the worker's side.

Each side writes one JSON object a line. A worker that fails sends an `error`, and ends.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from playground.errors import UsageError
from playground.logs import get_logger

EXIT_SECONDS = 5
_ROOT = str(Path(__file__).resolve().parents[2])
_DEFAULTS = {"HF_HUB_DISABLE_PROGRESS_BARS": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONUTF8": "1"}
_CREATE_NEW_PROCESS_GROUP = 0x200

log = get_logger(__name__)


class WorkerError(UsageError):
    """A worker reported a failure, or died."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The model hub's HTTP status, if it was the hub that refused."""


class WorkerProcess:
    """Starts a module of this project as a worker, and exchanges messages with it."""

    death_message = "The model's process died with status {}, most likely for lack of memory."

    def __init__(self, module: str, *arguments: str | Path, env: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            # With -P, a file in the working folder cannot stand in for a library.
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=env,
            text=True,
            **own_process_group(),
        )
        log.info("Started worker %d: %s", self._process.pid, " ".join(map(str, [module, *arguments])))
        self._lines: queue.Queue[str] = queue.Queue()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def memory(self) -> int:
        """The bytes that it holds in memory. On Windows most of them are its child's, the interpreter's."""
        import psutil

        try:
            process = psutil.Process(self._process.pid)
            family = [process, *(process.children() if sys.platform == "win32" else ())]
            return sum(member.memory_info().rss for member in family)
        except psutil.Error:
            return 0

    def send(self, message: Mapping[str, Any]) -> None:
        with suppress(OSError):  # `receive` reports the worker's death.
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def receive(self, seconds: float | None = None) -> dict[str, Any]:
        """Returns the next message, or an empty one if none came in that time. Raises `WorkerError`."""
        try:
            line = self._lines.get(timeout=seconds)
        except queue.Empty:
            return {}
        if not line.endswith("\n"):
            raise WorkerError(self.death_message.format(self._process.wait()))
        message: dict[str, Any] = json.loads(line)
        if "error" in message:
            log.error("Worker %d failed: %s", self._process.pid, message.get("traceback", message["error"]))
            raise WorkerError(message["error"], message.get("status"))
        return message

    def kill(self) -> None:
        """Ends the worker, and waits until it has let go of its files."""
        self._process.kill()
        log.info("Ended worker %d: status %d", self._process.pid, self._process.wait())
        with suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
        # On Windows the process was only a virtual environment's launcher. The interpreter ends a moment
        # later, and until then its folder cannot be renamed or deleted.
        self._listener.join(EXIT_SECONDS)

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put("")


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Returns a worker's environment, in which it finds this copy of the project even if not installed."""
    paths = os.pathsep.join(filter(None, [_ROOT, os.environ.get("PYTHONPATH")]))
    return {**os.environ, **_DEFAULTS, **settings, "PYTHONPATH": paths}


def own_process_group() -> dict[str, Any]:
    """Returns arguments for `Popen` that keep Ctrl-C from a worker. Its parent stops it instead."""
    windows = sys.platform == "win32"
    return {"creationflags": _CREATE_NEW_PROCESS_GROUP} if windows else {"start_new_session": True}
