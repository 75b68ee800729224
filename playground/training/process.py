"""Starts the worker process that needs PyTorch, to train a model or to try a trained Toolformer."""

import threading
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from playground.errors import UsageError
from playground.extras import extra_command
from playground.jobs.lifecycle import POLL_SECONDS
from playground.jobs.processes import WorkerProcess, environment
from storage import Store
from storage.records import storable

MAX_CHARACTERS = 1000
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "TOKENIZERS_PARALLELISM": "false"}
_THREADS = {"GOMP_SPINCOUNT": "10000"}
"""On a busy CPU, a thread that spins for long takes the core from the one that it waits for."""


def installed() -> bool:
    return all(map(find_spec, ("torch", "transformers", "peft", "safetensors")))


def require() -> None:
    """Raises `UsageError`, with the command to run, if the libraries for training are missing."""
    if not installed():
        raise UsageError(f"Training needs PyTorch, transformers and peft. Run: {extra_command('learn')}")


def start_worker(command: str, folder: Path) -> WorkerProcess:
    return WorkerProcess("playground.training.worker", command, folder, env=_THREADS | environment(_QUIET))


class ToolformerSession:
    """Keeps a trained Toolformer loaded in a worker, from one prompt to the next."""

    def __init__(self, store: Store, report: Callable[[str], object] | None = None) -> None:
        """`report` shows a download of the base model. Without it, a first try only says the size."""
        self._store, self._report = store, report
        self._told_size: set[str] = set()
        self._lock = threading.Lock()
        self._worker: WorkerProcess | None = None
        self._id = ""

    def complete(self, id: str, prompt: str) -> tuple[str, str]:
        """Returns the prompt as it was read, and the model's continuation with its calls and results."""
        if not 0 < len(prompt := " ".join(storable(prompt).split())) <= MAX_CHARACTERS:
            raise UsageError(f"Write the start of a text, in at most {MAX_CHARACTERS:,} characters.")
        if id not in self._store.trainings.usable("toolformer"):
            raise UsageError(f"{id} is not a trained Toolformer, or its folder is gone.")
        require()
        with self._lock:
            if not (self._worker and self._worker.alive and self._id == id):
                self.close()
                self._worker, self._id = start_worker("write", self._store.trainings.folder(id)), id
            self._worker.send({"prompt": prompt})
            try:
                # Short waits let Ctrl-C in.
                while "text" not in (reply := self._worker.receive(POLL_SECONDS)):
                    if reply and reply["progress"]["share"] is not None:
                        self._show_download(id, reply["progress"]["stage"])
                return prompt, reply["text"]
            except UsageError:
                self.close()
                raise

    def _show_download(self, id: str, notice: str) -> None:
        if self._report:
            self._report(notice)
        elif id not in self._told_size:
            self._told_size.add(id)
            # The notice's last sentence is about Stop, and this try ends by itself.
            raise UsageError(f"{notice.rpartition('. ')[0]}. Try again to start the download.")

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.kill()
