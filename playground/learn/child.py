"""The parent's end of a worker process."""

import json
import queue
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from playground.runtime import workers
from playground.runtime.errors import UsageError

POLL_SECONDS = 0.2
EXIT_SECONDS = 5
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}
_THREADS = {"GOMP_SPINCOUNT": "10000"}
"""On a busy CPU, a thread that spins for long takes the core from the one that it waits for."""


class Child:
    def __init__(self, command: str, folder: Path) -> None:
        self._process = subprocess.Popen(
            workers.command_line("playground.learn.worker", command, folder),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_THREADS | workers.environment(_QUIET),
            text=True,
            **workers.own_process_group(),
        )
        self._lines: queue.Queue[str] = queue.Queue()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._lines.put(line)
        self._lines.put("")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def send(self, **message: Any) -> None:
        with suppress(OSError):  # Its death is reported by `receive`.
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def receive(self, seconds: float = POLL_SECONDS) -> dict[str, Any]:
        """Empty if nothing came in that time."""
        try:
            line = self._lines.get(timeout=seconds)
        except queue.Empty:
            return {}
        if not line.endswith("\n"):
            status = self._process.wait()
            raise UsageError(
                f"The model's process died with status {status}, most likely for lack of memory."
            )
        message: dict[str, Any] = json.loads(line)
        if "error" in message:
            raise UsageError(message["error"])
        return message

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()
        # On Windows the process was only a virtual environment's launcher. The interpreter ends a moment
        # later, and until then its folder cannot be renamed or deleted.
        self._listener.join(EXIT_SECONDS)
