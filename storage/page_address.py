"""Tells other processes the address at which the page of a database is being served."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from storage.database import Database
from storage.owners import Owners

_OWNER = "page"


@contextmanager
def announcing(db: Database, url: str) -> Iterator[None]:
    """Make the address known for as long as the block lasts. A full disk does not stop the server."""
    owners = Owners(db.locks)
    with ExitStack() as undo:
        with suppress(OSError):
            file = db.locks / f"{owners.claim(_OWNER)}.url"
            undo.callback(owners.release, _OWNER)
            undo.callback(file.unlink, missing_ok=True)
            file.write_text(url, encoding="utf-8")
        yield


def page_address(db: Database) -> str | None:
    """Return the address of a server that is running now, or None if there is none."""
    owners = Owners(db.locks)
    for file in sorted(db.locks.glob(f"{_OWNER}-*.url")):
        with suppress(OSError):
            if owners.alive(file.stem):
                return file.read_text(encoding="utf-8") or None
            file.unlink()
    return None
