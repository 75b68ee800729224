"""People's own files: named sets of documents and images, and tables."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from storage import maintenance
from storage.database import Database
from storage.records import storable
from storage.vector_index import Vector, Vectors

Kind = Literal["document", "image", "table"]
TABLES = ""
"""The name of the set that holds the tables."""


@dataclass(frozen=True)
class Upload:
    id: int
    kind: Kind
    set_name: str
    name: str
    added: float
    size: int
    about: str
    passages: int


@dataclass(frozen=True)
class FoundPassage:
    """A passage that a search found."""

    file: str
    place: str
    text: str


class Uploads:
    def __init__(self, db: Database, vectors: Vectors) -> None:
        self._db = db
        self._vectors = vectors

    def put(
        self,
        kind: Kind,
        set_name: str,
        name: str,
        size: int,
        data: bytes,
        about: str = "",
        passages: Iterable[tuple[str, str, Vector]] = (),
    ) -> None:
        """Store a file whole or not at all, in place of any of that name in the set."""
        with self._db.transaction():
            sql = "DELETE FROM uploads WHERE set_name = ? AND name = ?"
            replaced = self._db.execute(sql, [set_name, name]).rowcount
            row = {"kind": kind, "set_name": set_name, "name": name, "added": time.time(), "size": size}
            id = self._db.insert("uploads", row | {"about": storable(about), "data": data})
            for place, text, vector in passages:
                vector_id = self._vectors.add(_index_name(set_name), vector)
                texts = {"place": storable(place), "text": storable(text)}
                self._db.insert("passages", {"vector_id": vector_id, "upload_id": id, **texts})
        if replaced:
            maintenance.reclaim(self._db)

    def all(self, set_name: str | None = None) -> list[Upload]:
        rows = self._db.execute(
            "SELECT id, kind, set_name, name, added, size, about, "
            "(SELECT count(*) FROM passages WHERE upload_id = uploads.id) "
            "FROM uploads WHERE set_name = coalesce(?, set_name) ORDER BY set_name, name",
            [set_name and storable(set_name)],
        )
        return [Upload(*row) for row in rows]

    def sets(self) -> list[str]:
        rows = self._db.execute("SELECT DISTINCT set_name FROM uploads WHERE set_name != '' ORDER BY 1")
        return [name for (name,) in rows]

    def data(self, id: int) -> bytes | None:
        row = self._db.execute("SELECT data FROM uploads WHERE id = ?", [id]).fetchone()
        return bytes(row[0]) if row else None

    def delete(self, id: int) -> None:
        maintenance.erase(self._db, lambda: self._db.execute("DELETE FROM uploads WHERE id = ?", [id]))

    def by_words(self, set_name: str, terms: Sequence[str], count: int) -> list[FoundPassage]:
        """Return the best passages that match any of `terms`, which are FTS5 expressions."""
        if not terms:
            return []
        rows = self._db.execute(
            "SELECT name, place, passages.text FROM passages_fts(?) JOIN passages ON vector_id = "
            "passages_fts.rowid JOIN uploads ON uploads.id = upload_id "
            "WHERE set_name = ? ORDER BY rank LIMIT ?",
            [" OR ".join(terms), set_name, count],
        )
        return [FoundPassage(*row) for row in rows]

    def by_fragments(self, set_name: str, fragments: Sequence[str], count: int) -> list[FoundPassage]:
        """The passages that hold most of these pieces of text, anywhere in a word."""
        if not fragments:
            return []
        held = " + ".join(["(instr(text, ?) > 0)"] * len(fragments))
        rows = self._db.execute(
            f"SELECT name, place, text, {held} AS held FROM passages JOIN uploads ON id = upload_id "
            "WHERE set_name = ? AND held ORDER BY held DESC, vector_id LIMIT ?",
            [*fragments, set_name, count],
        )
        return [FoundPassage(*row[:3]) for row in rows]

    def by_meaning(self, set_name: str, query: Vector, count: int) -> list[tuple[FoundPassage, float]]:
        select = "SELECT name, place, text FROM passages JOIN uploads ON id = upload_id WHERE vector_id = ?"
        return [
            (FoundPassage(*row), score)
            for id, score in self._vectors.nearest(_index_name(set_name), query, count)
            for row in self._db.execute(select, [id])
        ]


def _index_name(set_name: str) -> str:
    return f"passage:{set_name}"
