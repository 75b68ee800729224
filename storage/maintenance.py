"""Backs up the database, and clears it of what was deleted."""

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from storage.database import Database, StoreError, is_damaged, is_full
from storage.files import atomic_path

_INCREMENTAL = 2
PAGES_AT_ONCE = 16
"""On a full disk, so many free pages are given back in one transaction."""
SECONDS_FOR_READERS = 2
_INDEXES = "SELECT name FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL TABLE%USING fts5%'"


def back_up(db: Database, target: Path) -> None:
    """Copy the database as of one moment, even during writes. The target appears only once it is whole."""
    if target.exists():
        raise StoreError(f"{target} exists already. Name a new file.")
    try:
        with atomic_path(target, 0o600) as draft:
            db.execute("VACUUM INTO ?", [str(draft.absolute())])
            with closing(sqlite3.connect(draft, isolation_level=None)) as copy:
                if (found := copy.execute("PRAGMA quick_check").fetchone()[0]) != "ok":
                    raise _damaged(db, found)
                copy.executescript("PRAGMA journal_mode = OFF; PRAGMA secure_delete = ON")
                _merge_indexes(copy.execute)
    except (OSError, sqlite3.Error) as error:
        if is_damaged(error) or isinstance(error, sqlite3.IntegrityError):
            raise _damaged(db, error) from None
        cause = error.strerror if isinstance(error, OSError) else error
        raise StoreError(
            f"No backup was written to {target}: {'its disk is full' if is_full(error) else cause}."
        ) from None


def _damaged(db: Database, cause: object) -> StoreError:
    return StoreError(
        f"{db.path} is damaged, so no backup was made: {cause}. Keep your earlier backups. "
        "The command .recover of sqlite3 may save its runs."
    )


def erase(db: Database, delete: Callable[[], object], indexes: bool = True) -> None:
    """Call `delete`, even on a full disk, and leave no trace of what it deletes.

    Inside a transaction it is only called, and whoever began the transaction must `reclaim`.
    """
    delete_even_if_full(db, delete)
    reclaim(db, indexes)


def delete_even_if_full(db: Database, delete: Callable[[], object]) -> None:
    """Call `delete`, and again with the space that was kept back if the disk is full."""
    nested = db.in_transaction
    try:
        delete()
    except sqlite3.OperationalError as error:
        if nested or not is_full(error):
            raise
        db.checkpoint(SECONDS_FOR_READERS)
        db.reserve.release()
        # Overwriting the freed pages would take as much room again. They are cut off the file instead.
        db.execute("PRAGMA secure_delete = FAST")
        try:
            delete()
        finally:
            db.execute("PRAGMA secure_delete = ON")


def reclaim(db: Database, indexes: bool = True) -> None:
    """After a deletion: give the free pages back, and clear its words out of the write-ahead log.

    With `indexes`, also out of the search indexes, which takes longer.
    """
    if db.in_transaction:
        return
    with db.if_writable():
        _shrink(db)
        if indexes:
            db.with_reserve(lambda: _sweep(db))
            _shrink(db)
    db.checkpoint(SECONDS_FOR_READERS)


def _sweep(db: Database) -> None:
    # A live run stores its schemas ahead of the step that uses them, so they wait for a later deletion.
    db.execute(
        "DELETE FROM toolsets WHERE NOT EXISTS (SELECT 1 FROM runs WHERE owner IS NOT NULL) AND digest "
        "NOT IN (SELECT coalesce(json_extract(detail, '$.toolset'), '') FROM steps WHERE kind = 'model')"
    )
    _merge_indexes(db.execute)
    if db.execute("PRAGMA auto_vacuum").fetchone()[0] != _INCREMENTAL:
        # Only a rewrite of the whole file can switch this on.
        db.execute(f"PRAGMA auto_vacuum = {_INCREMENTAL}")
        db.execute("VACUUM")


def _merge_indexes(execute: Callable[[str], sqlite3.Cursor]) -> None:
    """Merge the search indexes, because FTS5 keeps the words of a deleted row until then."""
    for (name,) in execute(_INDEXES).fetchall():
        execute(f'INSERT INTO "{name}" ("{name}") VALUES (\'optimize\')')


def _shrink(db: Database) -> None:
    try:
        db.script("PRAGMA incremental_vacuum")  # `execute` frees one page.
    except sqlite3.OperationalError as error:
        if not is_full(error):
            raise
        for _ in range(0, db.execute("PRAGMA freelist_count").fetchone()[0], PAGES_AT_ONCE):
            db.checkpoint(SECONDS_FOR_READERS)
            db.with_reserve(lambda: db.script(f"PRAGMA incremental_vacuum({PAGES_AT_ONCE})"))
