"""Follows folders, and imports their logs as they appear and grow.

It polls sizes and times, which works on every file system, mounted and shared ones included.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playground.errors import UsageError
from playground.traces.import_file import summary
from playground.traces.import_folder import FolderImport, Stamp, list_files
from storage import Store
from storage.database import explain_storage_error
from storage.records import digest
from storage.settings import Settings

MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1.0, 30.0
PASS_SECONDS = 5.0
"""After this long the folder is listed again, so that old logs do not hold up one that is growing."""


class Watcher:
    """Imports the files that have changed. `say` gets a line for new runs, and for each bad file."""

    def __init__(self, store: Store, folders: Sequence[Path], say: Callable[[str], None]) -> None:
        if missing := [folder for folder in folders if not folder.is_dir()]:
            raise UsageError(f"Cannot watch {missing[0]}: it is not a folder.")
        self._store, self._say = store, say
        self._folders = list(dict.fromkeys(folder.resolve() for folder in folders))
        self._saved = Settings(store.db, "watched file")
        """Each file's stamp when it was read, so that a restart does not read it again."""
        self._seen: dict[Path, Stamp] = {}
        self._reported: set[Path] = set()
        self._stop = threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Polls in the background until the block ends. A file under way is stored whole or not at all."""
        thread = threading.Thread(target=self._run, name="watch", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join(MIN_PAUSE_SECONDS)

    def _run(self) -> None:
        pause, failure = 0.0, ""
        while self._folders and not self._stop.wait(pause):
            try:
                pause, failure = self.poll(), ""
            except sqlite3.Error as error:
                if (cause := explain_storage_error(error) or str(error)) != failure:
                    self._say(f"Error: The watched logs cannot be stored for now. {cause}")
                pause, failure = MAX_PAUSE_SECONDS, cause

    def poll(self) -> float:
        """Imports what has changed, and returns the seconds to wait, which keep it idle most of the time."""
        began = time.monotonic()
        listed = {folder: list_files(folder) for folder in self._folders}
        listing = time.monotonic() - began
        finished = [self._import_changes(folder, files) for folder, files in listed.items()]
        reading = time.monotonic() - began - listing
        pause = min(max(MIN_PAUSE_SECONDS, 20 * listing, 3 * reading), MAX_PAUSE_SECONDS)
        return pause if all(finished) else 0

    def _import_changes(self, folder: Path, files: dict[Path, Stamp]) -> bool:
        """Returns whether it got through all of them."""
        job, own = FolderImport(self._store, files), self._store.db.path.name
        changed = [path for path in files if not path.name.startswith(own) and self._has_changed(path, files)]
        deadline, finished = time.monotonic() + PASS_SECONDS, True
        for path in changed:
            if self._stop.is_set() or time.monotonic() > deadline:
                finished = False
                break
            if self._has_changed(path, files):
                self._take(job, path)
        if len((result := job.result()).stored) > result.grown:
            self._say(f"{folder}: {summary(result)} {job.skipped.sentence()}".strip())
        return finished

    def _has_changed(self, path: Path, files: dict[Path, Stamp]) -> bool:
        if path not in self._seen:
            changed, size = self._saved.get(_key(path)) or (0, -1)
            self._seen[path] = changed, size
        return self._seen[path] != files[path]

    def _take(self, job: FolderImport, path: Path) -> None:
        """Imports a file, and notes the stamps that it and its parts had before they were read."""
        stamps = {one: job.files[one] for one in job.take(path) if one in job.files}
        refused = [one for one in stamps if one in job.refused]
        for one in set(refused) - self._reported:  # A file that is being written may be refused many times.
            self._say(f"Error: {job.refused[one]}")
        self._reported.update(refused)
        if not refused:  # A refused file is tried again after a restart.
            with self._store.db.transaction():
                for one, stamp in stamps.items():
                    self._saved.put(_key(one), stamp)
        self._seen |= stamps


def _key(path: Path) -> str:
    return digest(path.as_uri())
