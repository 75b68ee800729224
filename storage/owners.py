"""Tells whether a process is still at work on a run.

A process holds a file lock for each run that it is running. The system frees the lock however the process
dies, so a lock that can be taken marks an owner that is gone.
"""

import secrets
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


class Owners:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, FileLock] = {}

    def claim(self, run_id: str) -> str:
        name = f"{run_id}-{secrets.token_hex(4)}"
        lock = FileLock(self._folder / name, thread_local=False)
        lock.acquire()
        self._held[run_id] = lock
        return name

    def release(self, run_id: str) -> None:
        if lock := self._held.pop(run_id, None):
            self._drop(lock)

    def alive(self, name: str) -> bool:
        lock = FileLock(self._folder / name)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return True
        self._drop(lock)
        return False

    @staticmethod
    def _drop(lock: FileLock) -> None:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
