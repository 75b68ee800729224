"""Long-term memory: facts and episodes, in named collections."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Literal

from storage import maintenance
from storage.database import Database, StoreError
from storage.records import storable
from storage.secrets import hide_reversibly
from storage.vector_index import Vector, Vectors

Kind = Literal["fact", "episode"]
MAX_ENTRIES = 50_000
"""The most entries of each kind in a collection. Past it, the least used goes, or the longest unused."""


@dataclass(frozen=True)
class MemoryEntry:
    """A fact or an episode in long-term memory."""

    id: int
    collection: str
    kind: Kind
    key: str
    text: str
    source_run: str | None
    written: float
    uses: int


_COLUMNS = ", ".join(field.name for field in fields(MemoryEntry))


class Memories:
    def __init__(self, db: Database, vectors: Vectors) -> None:
        self._db = db
        self._vectors = vectors
        self.cap = MAX_ENTRIES

    def put(
        self, collection: str, kind: Kind, key: str, text: str, vector: Vector, source_run: str | None
    ) -> MemoryEntry | None:
        """Store an entry, and return the one it replaces: a fact with this key, or this run's episode."""
        key = hide_reversibly(key)  # Before it is folded, which would disguise a secret.
        folded = _folded(key) if kind == "fact" else source_run or _folded(key)
        place = {"collection": collection, "kind": kind, "folded": folded}
        with self._db.transaction():
            older = self._select("collection = :collection AND kind = :kind AND folded = :folded", place)
            now = time.time()
            row = place | {"key": storable(key), "text": storable(text), "source_run": source_run}
            if older:
                self.delete(older[0].id)
            self._make_room(collection, kind)
            vector_id = self._vectors.add(_index_name(collection, kind), vector)
            uses = older[0].uses if older else 0
            self._db.insert(
                "memories", {**row, "written": now, "last_used": now, "uses": uses, "vector_id": vector_id}
            )
        return older[0] if older else None

    def edit(self, id: int, key: str, text: str, vector: Vector) -> None:
        """Reword an entry. It keeps its source and its uses."""
        key = hide_reversibly(key)
        with self._db.transaction():
            entry = self.get(id)
            values = {"id": id, "collection": entry.collection, "folded": _folded(key)}
            twin = "collection = :collection AND kind = 'fact' AND folded = :folded AND id != :id"
            if entry.kind == "fact" and self._select(twin, values):
                raise StoreError(f"Another fact has the key {key!r}. Edit that one, or pick another key.")
            self._db.execute(
                "DELETE FROM vectors WHERE id = (SELECT vector_id FROM memories WHERE id = ?)", [id]
            )
            vector_id = self._vectors.add(_index_name(entry.collection, entry.kind), vector)
            self._db.execute(
                "UPDATE memories SET key = :key, text = :text, written = :now, vector_id = :vector, "
                "folded = iif(kind = 'fact', :folded, folded) WHERE id = :id",
                values
                | {"key": storable(key), "text": storable(text), "now": time.time(), "vector": vector_id},
            )
        maintenance.reclaim(self._db, indexes=False)

    def get(self, id: int) -> MemoryEntry:
        if not (found := self._select("id = :id", {"id": id})):
            raise StoreError("That entry has been deleted or replaced.")
        return found[0]

    def delete(self, id: int) -> None:
        maintenance.erase(
            self._db, lambda: self._db.execute("DELETE FROM memories WHERE id = ?", [id]), indexes=False
        )

    def clear(self, name: str, whole_name: bool = False) -> None:
        """Empty the collection of this name, or all whose names start so."""
        last = name if whole_name else f"{name}~"
        self._db.execute("DELETE FROM memories WHERE collection BETWEEN ? AND ?", [name, last])

    def nearest(
        self, collection: str, kind: Kind, query: Vector, count: int
    ) -> list[tuple[MemoryEntry, float]]:
        return [
            (entry, score)
            for id, score in self._vectors.nearest(_index_name(collection, kind), query, count)
            for entry in self._select("vector_id = :id", {"id": id})
        ]

    def note_use(self, ids: Iterable[int], run_id: str) -> None:
        with self._db.transaction():
            for id in ids:
                self._db.execute(
                    "UPDATE memories SET uses = uses + 1, last_used = ? WHERE id = ?", [time.time(), id]
                )
                self._db.execute(
                    "INSERT OR IGNORE INTO memory_uses SELECT memories.id, runs.id FROM memories, runs "
                    "WHERE memories.id = ? AND runs.id = ?",
                    [id, run_id],
                )

    def used_by(self, id: int, count: int) -> list[str]:
        """The newest runs that were given this entry."""
        rows = self._db.execute(
            "SELECT run_id FROM memory_uses JOIN runs ON runs.id = run_id WHERE memory_id = ? "
            "ORDER BY created DESC LIMIT ?",
            [id, count],
        )
        return [run_id for (run_id,) in rows]

    def fact(self, collection: str, key: str) -> MemoryEntry | None:
        where = "collection = :collection AND kind = 'fact' AND folded = :key"
        return next(iter(self._select(where, {"collection": collection, "key": _folded(key)})), None)

    def episode_of(self, collection: str, run_id: str) -> MemoryEntry | None:
        where = "collection = :collection AND kind = 'episode' AND folded = :run"
        return next(iter(self._select(where, {"collection": collection, "run": run_id})), None)

    def collections(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT collection, count(*) FROM memories GROUP BY collection"))

    def browse(
        self, collection: str, kind: str, search: str, limit: int, offset: int
    ) -> tuple[list[MemoryEntry], int]:
        """A page of the entries that hold every word, newest first, and how many there are."""
        where = (
            "collection = :collection AND :kind IN ('', kind) "
            "AND (:search = '' OR holds(memories.key || ' ' || text, :search))"
        )
        values: dict[str, object] = {
            "collection": storable(collection),
            "kind": storable(kind),
            "search": storable(search),
        }
        (count,) = self._db.execute(f"SELECT count(*) FROM memories WHERE {where}", values).fetchone()
        return self._select(f"{where} ORDER BY written DESC LIMIT {limit:d} OFFSET {offset:d}", values), count

    def _make_room(self, collection: str, kind: Kind) -> None:
        rows = "FROM memories WHERE collection = ? AND kind = ?"
        (count,) = self._db.execute(f"SELECT count(*) {rows}", [collection, kind]).fetchone()
        self._db.execute(
            f"DELETE FROM memories WHERE id IN (SELECT id {rows} ORDER BY uses, last_used LIMIT ?)",
            [collection, kind, max(count + 1 - self.cap, 0)],
        )

    def _select(self, where: str, values: Mapping[str, object]) -> list[MemoryEntry]:
        rows = self._db.execute(f"SELECT {_COLUMNS} FROM memories WHERE {where}", dict(values))
        return [MemoryEntry(*row) for row in rows]


def _index_name(collection: str, kind: Kind) -> str:
    return f"{kind}:{collection}"


def _folded(key: str) -> str:
    return " ".join(storable(key).casefold().replace("_", " ").split())
