"""Writes files whole or not at all, never over a database, and keeps the data folder private."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SIDE_SUFFIXES = ("-wal", "-shm", "-journal")
_SQLITE_HEADER = b"SQLite format 3\0"
_databases: set[Path] = set()


def write_file(path: Path, data: bytes) -> None:
    """Create or replace a file. Raises OSError, and an earlier file is then as it was."""
    if path.exists() and not (path.is_file() or path.is_dir()):  # A pipe or a device, such as /dev/stdout.
        path.write_bytes(data)
        return
    with atomic_path(path) as draft:
        draft.write_bytes(data)


@contextmanager
def atomic_path(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Yields an empty file to fill, which takes the place of `path` if the block ends without an error.

    A new file gets `mode`, less the umask. A replaced one keeps its permissions and symbolic links to it.
    """
    check_output(path)
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    draft = target.with_name(f".{target.name[:50]}.{os.urandom(4).hex()}.part")
    draft.touch(mode, exist_ok=False)
    try:
        with suppress(OSError):  # The file may be new, or on a disk that has no permissions.
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def protect(database: Path) -> None:
    """Refuse from now on to write over this database or the files beside it, even before they exist."""
    _databases.add(Path(os.path.realpath(database)))


def check_output(path: Path) -> None:
    """Raises OSError if the path leads to a SQLite database or one of its side files."""
    target = Path(os.path.realpath(path))
    name = target.name.casefold().rstrip(". ")  # Windows and macOS take these spellings as one name.
    for database in list(_databases):
        own = [database.with_name(database.name + suffix) for suffix in ("", *SIDE_SUFFIXES, "-locks")]
        named = name in {file.name.casefold() for file in own} and _same_file(target.parent, database.parent)
        if named or any(_same_file(target, file) for file in own) or _same_file(target.parent, own[-1]):
            raise OSError(errno.EPERM, "it is part of the database that holds your runs. Name another file")
    # Only now: closing a file that this process has open in SQLite would drop SQLite's locks on it.
    suffix = next((suffix for suffix in SIDE_SUFFIXES if name.endswith(suffix)), "")
    if _is_database(target.with_name(target.name.removesuffix(suffix) or target.name)):
        raise OSError(errno.EPERM, "it is part of a SQLite database. Name another file")


def make_private_folder(folder: Path) -> None:
    """Create it for its owner alone. One that already holds files is the user's own, and is left as it is."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(OSError):
        if not any(folder.iterdir()) and not folder.stat().st_mode & (stat.S_ISVTX | stat.S_ISGID):
            folder.chmod(0o700)


def make_private_database(path: Path) -> None:
    """Create the file for its owner alone. SQLite gives its side files the same permissions.

    One that everybody may read is made private too. One that is shared with a group only stays so.
    """
    if not path.exists():
        path.touch(0o600)
    for suffix in ("", *SIDE_SUFFIXES):
        with suppress(OSError):
            if (file := path.with_name(path.name + suffix)).stat().st_mode & stat.S_IROTH:
                file.chmod(file.stat().st_mode & 0o700)


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _is_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
    return False
