"""Disk space that is kept back, because SQLite needs some even to open a database or to delete from it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

MIN_BYTES, MAX_BYTES = 1 << 18, 1 << 23
"""The most is twice the size at which SQLite folds its write-ahead log into the file."""


class Reserve:
    def __init__(self, database: Path, folder: Path) -> None:
        self._files = (database, database.with_name(f"{database.name}-wal"))
        self._path = folder / "reserve"

    def fill(self) -> None:
        """Grow with the database, while the disk has room to spare."""
        with suppress(OSError):
            wanted = min(max(sum(map(_size, self._files)), MIN_BYTES), MAX_BYTES)
            missing = wanted - _size(self._path)
            if missing > wanted // 4 and shutil.disk_usage(self._path.parent).free > 2 * missing:
                with self._path.open("ab") as file:
                    file.write(os.urandom(missing))  # Zeros take no room on a disk that compresses.

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
