"""Opens the database file: migrations, connections, transactions, and what to say when it fails."""

import errno
import itertools
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from storage import files, search, secrets
from storage.errors import StoreError as StoreError
from storage.migrations import MIGRATIONS, migrate

MIN_RESERVE_BYTES, MAX_RESERVE_BYTES = 1 << 18, 1 << 23
"""The largest reserve is twice the size at which SQLite folds its write-ahead log into the file."""
WRITES_BETWEEN_RESERVE_CHECKS = 50
_ELSEWHERE = "set PLAYGROUND_HOME to another folder"
_FULL = (
    f"Free some disk space, delete runs on the page, or {_ELSEWHERE}. "
    "What was saved is kept, and a cut-short run can be resumed."
)
_READ_ONLY = f"Make its folder writable, or {_ELSEWHERE}."
_DAMAGED = (
    "Stop the program and put a backup in its place, or move it away to start afresh. "
    "The command .recover of sqlite3 may save its runs."
)
_ADVICE_BY_SQLITE_CODE = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: f"Its disk may be full. {_FULL}",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_BUSY: "Another program has kept it locked for half a minute. Close that, and try again.",
}
_ADVICE_BY_ERRNO = {
    errno.ENOSPC: _FULL,
    errno.EDQUOT: _FULL,
    errno.EROFS: _READ_ONLY,
    errno.EACCES: _READ_ONLY,
}


class Reserve:
    """A file that keeps some disk space back, so that runs can still be deleted when the disk is full."""

    def __init__(self, database: Path, folder: Path) -> None:
        self._files = (database, database.with_name(f"{database.name}-wal"))
        self._path = folder / "reserve"

    def fill(self) -> None:
        """Grow with the database, while the disk has room to spare."""
        with suppress(OSError):
            wanted = min(max(sum(map(_size, self._files)), MIN_RESERVE_BYTES), MAX_RESERVE_BYTES)
            missing = wanted - _size(self._path)
            if missing > wanted // 4 and shutil.disk_usage(self._path.parent).free > 2 * missing:
                with self._path.open("ab") as file:
                    file.write(os.urandom(missing))  # Zeros take no room on a disk that compresses.

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def is_full(error: BaseException) -> bool:
    """Whether the disk may be full. SQLite reports that as an I/O error if it cannot grow a side file."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def is_damaged(error: BaseException) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def explain_storage_error(error: BaseException, name: object = "The database") -> str | None:
    """Say what is wrong with the file or its disk, and what to do. None if the error is a bug of ours."""
    if isinstance(error, OSError):
        advice = _ADVICE_BY_ERRNO.get(error.errno or 0, f"Choose another place: {_ELSEWHERE}.")
        return f"{name} cannot be used: {error.strerror or error}. {advice}"
    advice = _ADVICE_BY_SQLITE_CODE.get(_code(error), "")
    return f"{name} cannot be used: {error}. {advice}" if advice else None


@cache
def _insertion(table: str, columns: tuple[str, ...], on_conflict: str) -> str:
    marks = ", ".join("?" * len(columns))
    return f"INSERT OR {on_conflict} INTO {table} ({', '.join(columns)}) VALUES ({marks})"


def _without_secrets(values: Any) -> Any:
    """Hide the secrets in a statement's values, or a row's. BLOBs are not looked into."""
    texts = (v for v in (values.values() if isinstance(values, dict) else values) if isinstance(v, str))
    if not secrets.may_hold_secret("\n".join(texts)):
        return values
    if isinstance(values, dict):
        return dict(zip(values, _without_secrets(list(values.values())), strict=True))
    return _hidden(secrets.Redactor(aliased=True), values)


def _hidden(redactor: secrets.Redactor, values: Sequence[Any]) -> tuple[Any, ...]:
    texts = iter(redactor.hide([value for value in values if isinstance(value, str)]))
    return tuple(next(texts) if isinstance(value, str) else value for value in values)


class Database:
    """The SQLite file, with a connection for each thread. Inserts and updates store no secrets."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.locks = path.with_name(f"{path.name}-locks")
        self.reserve = Reserve(path, self.locks)
        self.read_only = False
        """Whether its disk or its permissions forbid writing."""
        self._uri = ""
        self._local = threading.local()
        self._writes = itertools.count(1)
        secrets.register_environment()
        files.protect(path)
        try:
            if path.is_file() and not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
                self._open_read_only()
            else:
                self.with_reserve(self._open)
                self.reserve.fill()
        except (OSError, sqlite3.Error) as error:
            raise StoreError(explain_storage_error(error, path) or f"Cannot open {path}: {error}.") from error

    def _open(self) -> None:
        files.make_private_folder(self.path.parent)
        files.make_private_database(self.path)
        files.make_private_folder(self.locks)
        with FileLock(self.locks / "migrate"):
            self._migrate(self.path)

    def _open_read_only(self) -> None:
        """Open the file in place if SQLite can. One that needs migration or recovery is read from a copy."""
        self.read_only = True
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.locks = Path(self._scratch.name)
        log = self.path.with_name(f"{self.path.name}-wal")
        self._uri = self.path.absolute().as_uri() + ("?mode=ro" if log.exists() else "?immutable=1")
        with suppress(sqlite3.OperationalError), closing(self._connect()) as connection:
            if len(self._applied(connection)) == len(MIGRATIONS):
                return
        for file in filter(Path.exists, (self.path, log)):
            shutil.copyfile(file, self.locks / file.name)
        self._migrate(copy := self.locks / self.path.name)
        self._uri = f"{copy.as_uri()}?mode=ro"

    def _applied(self, connection: sqlite3.Connection) -> list[str]:
        if not any(connection.execute("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'")):
            return []
        sql = "SELECT name FROM _sqlite_migrations WHERE migration_set = 'playground' ORDER BY rowid"
        applied = [name for (name,) in connection.execute(sql)]
        if newer := [name for name in applied if name not in MIGRATIONS]:
            raise StoreError(
                f"{self.path} was written by a newer release (it has the migration {newer[0]}) and was "
                "left untouched. Upgrade Agent Playground, or set PLAYGROUND_HOME to another folder."
            )
        return applied

    def _migrate(self, path: Path) -> None:
        with closing(sqlite3.connect(path, timeout=30)) as connection:
            if not (applied := self._applied(connection)):
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("PRAGMA journal_mode = WAL")
            if len(applied) < len(MIGRATIONS):
                migrate(connection)

    def _connect(self, timeout: float = 30) -> sqlite3.Connection:
        return sqlite3.connect(
            self._uri or self.path, timeout=timeout, isolation_level=None, uri=bool(self._uri)
        )

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = self._connect()
            connection.row_factory = sqlite3.Row
            connection.execute("PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA recursive_triggers = ON")
            connection.execute("PRAGMA secure_delete = ON")
            # In WAL mode a commit then survives the death of the process, with no wait for the disk.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.create_function("holds", 2, search.holds, deterministic=True)
            self._local.connection = connection
        own: sqlite3.Connection = self._local.connection
        return own

    def execute(self, sql: str, values: Sequence[Any] | dict[str, Any] = ()) -> sqlite3.Cursor:
        writes = sql.lstrip().startswith(("INSERT", "UPDATE", "REPLACE"))
        return self._connection.execute(sql, _without_secrets(values) if writes else values)

    def script(self, sql: str) -> None:
        self._connection.executescript(sql)

    def insert(self, table: str, row: dict[str, Any], on_conflict: str = "ABORT") -> int:
        """Insert a row and return its rowid. sqlite-utils inspects the table each time, which is too slow."""
        return self.execute(_insertion(table, tuple(row), on_conflict), [*row.values()]).lastrowid or 0

    def insert_all(
        self, table: str, columns: tuple[str, ...], rows: Sequence[Sequence[Any]], on_conflict: str = "ABORT"
    ) -> None:
        if not rows:
            return
        if secrets.may_hold_secret("\n".join([v for row in rows for v in row if isinstance(v, str)])):
            rows = list(map(_without_secrets, rows))
        self._connection.executemany(_insertion(table, columns, on_conflict), rows)

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction

    def checkpoint(self, seconds: float = 0) -> None:
        """Fold the write-ahead log into the file and empty it, waiting at most so long for other users."""
        if not self.in_transaction:
            with self.if_writable(), closing(self._connect(seconds)) as connection:
                connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self.reserve.fill()

    def with_reserve(self, action: Callable[[], object]) -> None:
        """Do something that must work on a full disk. It is tried again with the space that was kept back."""
        try:
            action()
        except (OSError, sqlite3.OperationalError) as error:
            if not is_full(error):
                raise
            self.reserve.release()
            action()

    @contextmanager
    def if_writable(self) -> Iterator[None]:
        """Wrap a write that reading can do without, such as a cache's. A full or read-only disk skips it."""
        # The failure may have rolled back the outer work, which must know.
        nested = self.in_transaction and not self.read_only
        try:
            yield
        except sqlite3.OperationalError as error:
            if nested or not explain_storage_error(error):
                raise

    @contextmanager
    def hiding_secrets(self, redactor: secrets.Redactor | None = None) -> Iterator[None]:
        """Hide secrets in what this thread reads, for an export. Rows may predate a key's being known."""
        secrets.register_environment()
        connection, redactor = self._connection, redactor or secrets.Redactor()
        before = connection.row_factory

        def clean(cursor: sqlite3.Cursor, row: tuple[Any, ...]) -> sqlite3.Row:
            suspect = redactor.may_change("\n".join([value for value in row if isinstance(value, str)]))
            return sqlite3.Row(cursor, _hidden(redactor, row) if suspect else row)

        connection.row_factory = clean
        try:
            yield
        finally:
            connection.row_factory = before

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """Begin a transaction, or join the one under way.

        A writer takes the lock at once, because one that read first would fail instead of waiting its turn.
        """
        connection = self._connection
        if connection.in_transaction:
            yield
            return
        if write and next(self._writes) % WRITES_BETWEEN_RESERVE_CHECKS == 0:
            self.reserve.fill()
        connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with connection:
            yield
