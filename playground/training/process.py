"""Starts the worker process that needs PyTorch, to train a model or to try a trained Toolformer."""

import json
import queue
import subprocess
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from playground.errors import UsageError
from playground.jobs import processes
from storage import Store
from storage.records import storable

COMMAND = "make learn"
WITHOUT_MAKE = 'pip install ".[learn]"'


def installed() -> bool:
    return all(map(find_spec, ("torch", "transformers", "peft", "safetensors")))


def require() -> None:
    if not installed():
        raise UsageError(
            f"Training needs PyTorch, transformers and peft. In the project's folder, run: {COMMAND} "
            f"(or, without make: {WITHOUT_MAKE})"
        )


POLL_SECONDS = 0.2
EXIT_SECONDS = 5
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}
_THREADS = {"GOMP_SPINCOUNT": "10000"}
"""On a busy CPU, a thread that spins for long takes the core from the one that it waits for."""


class Child:
    def __init__(self, command: str, folder: Path) -> None:
        self._process = subprocess.Popen(
            processes.command_line("playground.training.worker", command, folder),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=_THREADS | processes.environment(_QUIET),
            text=True,
            **processes.own_process_group(),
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


MAX_CHARACTERS = 1000


class ToolformerSession:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._turn = threading.Lock()
        self._child: Child | None = None
        self._id = ""

    def complete(self, id: str, prompt: str) -> tuple[str, str]:
        """The prompt as it was read, and what the model writes after it, with calls and their results."""
        if not 0 < len(prompt := " ".join(storable(prompt).split())) <= MAX_CHARACTERS:
            raise UsageError(f"Write the start of a text, in at most {MAX_CHARACTERS:,} characters.")
        if id not in self._store.trainings.usable("toolformer"):
            raise UsageError(f"{id} is not a trained Toolformer, or its folder is gone.")
        require()
        with self._turn:
            if not (self._child and self._child.alive and self._id == id):
                self.close()
                self._child, self._id = Child("write", self._store.trainings.folder(id)), id
            self._child.send(prompt=prompt)
            try:
                while not (reply := self._child.receive()):
                    pass
                return prompt, reply["text"]
            except UsageError:
                self.close()
                raise

    def close(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()
