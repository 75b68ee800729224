"""What a person can do when the database fails."""

import errno
import sqlite3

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
_BY_SQLITE = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_IOERR: f"Its disk may be full. {_FULL}",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_BUSY: "Another program has kept it locked for half a minute. Close that, and try again.",
}
_BY_SYSTEM = {errno.ENOSPC: _FULL, errno.EDQUOT: _FULL, errno.EROFS: _READ_ONLY, errno.EACCES: _READ_ONLY}


def is_full(error: BaseException) -> bool:
    """SQLite reports a full disk as a plain I/O error when it cannot grow a side file."""
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return _code(error) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def is_damaged(error: BaseException) -> bool:
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def explained(error: BaseException, name: object = "The database") -> str | None:
    """None for an error that is no fault of the file or its disk, and so is a bug of ours."""
    if isinstance(error, OSError):
        advice = _BY_SYSTEM.get(error.errno or 0, f"Choose another place: {_ELSEWHERE}.")
        return f"{name} cannot be used: {error.strerror or error}. {advice}"
    advice = _BY_SQLITE.get(_code(error), "")
    return f"{name} cannot be used: {error}. {advice}" if advice else None
