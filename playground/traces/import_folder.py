"""Imports from disk: a file with the files that belong to it, or every log in a folder."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePath

from playground.errors import UsageError
from playground.formatting import plural
from playground.logs import get_logger
from playground.traces import limits
from playground.traces.archives import is_archive
from playground.traces.documents import NotALog
from playground.traces.import_file import Imported, PartOfLog, Progress, import_file, summary
from playground.traces.importers import atif
from playground.traces.log_file import DiskFiles, LogFile, Skipped
from storage import Store, StoreError

Stamp = tuple[int, int]
"""When a file last changed, in nanoseconds, and its size."""

_ARCHIVE_SUFFIXES = (".zip", ".gz", ".zst")
_LOG_SUFFIXES = {".json", ".jsonl", ".ndjson", ".har", ".traj", ".pb", ".binpb", ".eval", *_ARCHIVE_SUFFIXES}
_FOREIGN_FOLDERS = {".git", "node_modules", "site-packages", "__pycache__", "__MACOSX"}
_HEAD_BYTES = 2**16

log = get_logger(__name__)


def import_path(store: Store, path: Path, only: str = "") -> Iterator[Progress]:
    """Imports a file or a folder, and yields its progress.

    A file that is refused raises `UsageError` or `OSError`, but in a folder it is listed in the result.
    `only` is the label of the one format to take from a folder.
    """
    if not path.is_dir():
        yield from _import_one(store, LogFile(path, DiskFiles()))
        return
    yield Progress(f"Looking through {path}", 0)
    os.scandir(path).close()  # Listing passes over the folders that it may not read.
    job = FolderImport(store, list_files(path), only)
    for place, file in enumerate(job.files):
        yield Progress(f"Reading {len(job.files):,} files in {path}", place / len(job.files))
        job.take(file)
    if not (job.runs or job.refused):
        raise UsageError(f"{path}: It holds no logs. {job.notes()}".strip())
    result = job.result()
    yield Progress(f"{path}: {summary(result)} {job.notes()}".strip(), 1, result)


def _import_one(
    store: Store, file: LogFile, among: Mapping[Path, Stamp] = {}, only: str = ""
) -> Iterator[Progress]:
    path = Path(file.path)
    data = atif.zip_trials(path) or limits.read_file(path)
    return import_file(store, str(path), data, file, among=among, only=only)


def list_files(folder: Path) -> dict[Path, Stamp]:
    """Returns the files under a folder, the newest first. The folder of a Harbor trial counts as one."""
    found: dict[Path, Stamp] = {}
    for place, folders, names in os.walk(folder):
        here, stamps = _path(place, ""), {}
        folders[:] = sorted(set(folders) - _FOREIGN_FOLDERS)
        if "tool-results" in folders and Path(f"{place}.jsonl").exists():
            folders.remove("tool-results")  # What Claude Code's tools printed, which may look like anything.
        for path in (_path(place, name) for name in sorted(names)):
            with suppress(OSError):  # It is a broken link, or has just been deleted.
                stat = path.stat()
                stamps[path] = stat.st_mtime_ns, stat.st_size
        with suppress(OSError):
            if set(names) & set(atif.RESULT_FILES) and atif.result_file(here):
                folders.clear()
                stamps = {here: max(stamps.values())}
        found |= stamps
    return dict(sorted(found.items(), key=lambda item: -item[1][0]))


@lru_cache(maxsize=100_000)
def _path(folder: str, name: str) -> Path:
    """Making a path takes longer than asking for its size, and a watched folder is listed again and again."""
    return Path(folder, name)


def _may_be_log(path: Path) -> bool:
    """Judges a file by its name or its start, so that films and programs are never read whole."""
    if not path.is_file():  # Reading a pipe would wait for ever.
        return path.is_dir()
    if path.suffix.lower() in _LOG_SUFFIXES:
        return not path.name.startswith("._")
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    printed = path.suffix.lower() in (".log", ".out", ".txt") and b'"trace_id": "0x' in head
    return not is_archive(head) and (printed or head.lstrip().startswith((b"{", b"[")))


@dataclass
class FolderImport:
    """One pass over a folder's files. Each is stored on its own, so a bad one stops nothing."""

    store: Store
    files: Mapping[Path, Stamp]
    only: str = ""
    runs: int = 0
    stored: dict[str, None] = field(default_factory=dict)
    found: dict[str, None] = field(default_factory=dict)
    grown: int = 0
    refused: dict[Path, str] = field(default_factory=dict)
    skipped: Skipped = field(default_factory=Skipped)
    _disk: DiskFiles = field(default_factory=DiskFiles)
    _taken: set[PurePath] = field(default_factory=set)
    _parts: set[PurePath] = field(default_factory=set)
    _passed_over: set[PurePath] = field(default_factory=set)

    def take(self, path: Path) -> list[Path]:
        """Imports one of the files or, if it is only a part of a log, that log.

        Returns every file that this has dealt with. Only an error of the database itself is raised.
        """
        if path in self._taken or path in self._parts:
            return [path]
        self._taken.add(path)
        file = LogFile(path, self._disk)
        try:
            if not _may_be_log(path):
                raise NotALog(str(path))
            *_, last = _import_one(self.store, file, self.files, self.only)
        except PartOfLog as part:
            return [path, *self.take(Path(part.main))]
        except sqlite3.Error:
            raise
        except Exception as error:
            if isinstance(error, NotALog) or (isinstance(error, UsageError) and not _is_named_as_log(path)):
                self._passed_over.add(path)
            else:
                self.refused[path] = _describe(path, error)
            return [path]
        assert last.result
        self.runs += len(last.result.stored) + last.result.already_stored
        self.grown += last.result.grown * self.stored.keys().isdisjoint(last.result.stored)
        self.stored |= dict.fromkeys(last.result.stored)
        self.found |= dict.fromkeys(last.result.found)
        self.skipped.add(file.skipped)
        self._parts |= file.parts
        return [path, *map(Path, file.parts)]

    def result(self) -> Imported:
        old, refused = self.runs - len(self.stored), tuple(self.refused.values())
        return Imported(tuple(self.stored), old, self.grown, refused, tuple(self.found))

    def notes(self) -> str:
        """Says what was left out."""
        others, refused = len(self._passed_over - self._parts), len(self.refused)
        kind = "file that is not a log" if others == 1 else "files that are not logs"
        sentences = (
            f"Passed over {others:,} {kind}." * bool(others),
            f"Could not read {plural(refused, 'file')}." * bool(refused),
            self.skipped.sentence(),
        )
        return " ".join(filter(None, sentences))


def _describe(path: Path, error: Exception) -> str:
    if isinstance(error, OSError):
        return f"{error.filename or path}: {error.strerror}."
    if isinstance(error, UsageError | StoreError):
        return str(error) if str(error).startswith(str(path)) else f"{path}: {error}"
    log.error("A reader failed on a file", exc_info=error)
    return f"{path}: A bug in Agent Playground kept it from being read ({type(error).__name__})."


def _is_named_as_log(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in _LOG_SUFFIXES
