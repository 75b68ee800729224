"""Gives the reader of a log the files beside it, and counts the records that it skips."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import Any, Protocol

from playground.formatting import one_line
from playground.parsing.loose_json import Record, parse, record
from playground.traces import limits
from playground.traces.documents import Documents, parse_documents

MAX_NAMED_TYPES = 5


class Files(Protocol):
    """The files among which a log lies."""

    def glob(self, folder: PurePath, pattern: str) -> Iterable[PurePath]: ...

    def read(self, path: PurePath) -> Documents: ...

    def first_record(self, path: PurePath) -> Record: ...


class ArchiveFiles:
    """The members of an archive. An uploaded file is an archive of itself alone."""

    def __init__(self, members: Mapping[PurePath, Documents]) -> None:
        self._members = members

    def glob(self, folder: PurePath, pattern: str) -> Iterable[PurePath]:
        inside = (path for path in self._members if path.is_relative_to(folder))
        return (path for path in inside if _matches(path.relative_to(folder).parts, pattern.split("/")))

    def read(self, path: PurePath) -> Documents:
        return self._members[path]

    def first_record(self, path: PurePath) -> Record:
        return record(next(iter(self.read(path).items), None))


def _matches(parts: tuple[str, ...], pattern: list[str]) -> bool:
    if not (parts and pattern):
        return not (parts or pattern)
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


class DiskFiles:
    """The files on disk. Make a new one for each import, because it remembers their first records."""

    def __init__(self) -> None:
        self._first: dict[PurePath, Record] = {}

    def glob(self, folder: PurePath, pattern: str) -> Iterable[PurePath]:
        return (path for path in Path(folder).glob(pattern) if path.is_file())

    def read(self, path: PurePath) -> Documents:
        return parse_documents(limits.read_file(Path(path)))

    def first_record(self, path: PurePath) -> Record:
        if path not in self._first:
            with Path(path).open("rb") as stream:
                first = parse(stream.readline(limits.MAX_BYTES))
            self._first[path] = record(first) or record(next(iter(self.read(path).items), None))
        return self._first[path]


@dataclass
class Skipped:
    """Counts the records that an import left out."""

    counts: Counter[str] = field(default_factory=Counter)
    """By a phrase in the singular, whose first word is a noun."""
    unknown_types: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Skipped") -> None:
        self.counts += other.counts
        self.unknown_types += other.unknown_types

    def sentence(self) -> str:
        """Says what was skipped, or returns "" if nothing was."""
        counts = +self.counts
        if types := [name for name, _ in self.unknown_types.most_common()]:
            named = ", ".join(filter(None, types[:MAX_NAMED_TYPES])) + ", …" * (len(types) > MAX_NAMED_TYPES)
            counts["record of an unknown type" + f" ({named})" * bool(named)] = self.unknown_types.total()
        phrases = [
            f"1 {what}" if count == 1 else f"{count:,} {_plural(what)}" for what, count in counts.items()
        ]
        return f"Skipped {' and '.join(phrases)}." if phrases else ""


def _plural(phrase: str) -> str:
    noun, space, rest = phrase.partition(" ")
    return f"{noun}s{space}{rest.replace('that is ', 'that are ', 1)}"


@dataclass
class LogFile:
    """The file that a log's records came from."""

    path: PurePath
    files: Files = field(default_factory=lambda: ArchiveFiles({}))
    skipped: Skipped = field(default_factory=Skipped)
    parts: set[PurePath] = field(default_factory=set)
    """The files beside it that were read with it."""

    def skip(self, what: str, count: int = 1) -> None:
        """Counts what was left out. `what` starts with a noun in the singular: "record with no id"."""
        self.skipped.counts[what] += count

    def skip_unknown(self, type_name: object = "") -> None:
        self.skipped.unknown_types[one_line(type_name, 40) if isinstance(type_name, str) else ""] += 1

    def items_of(self, documents: Documents) -> list[Any]:
        """Returns a file's records, and counts its damaged lines."""
        self.skip("line that is half-written or damaged", documents.damaged)
        return documents.items

    def beside(
        self, pattern: str, wanted: Callable[[Record], bool] | None = None
    ) -> dict[PurePath, list[Any]]:
        """Returns the records of each file that matches a glob pattern, starting from the log's folder.

        They come in natural order, 2 before 10. `wanted` chooses among them by their first records.
        """
        if PurePath(pattern).anchor or ".." in PurePath(pattern).parts:  # A log may supply part of it.
            return {}
        paths = sorted(self.files.glob(self.path.parent, pattern), key=natural_order)
        chosen = [path for path in paths if not wanted or wanted(self.files.first_record(path))]
        self.parts.update(chosen)
        return {path: self.items_of(self.files.read(path)) for path in chosen}


def natural_order(path: PurePath) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.as_posix())
