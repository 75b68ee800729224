"""Embeddings, and the nearest of them to a query. numpy is imported on first use, to keep commands quick."""

import threading
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from storage.database import Database

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class VectorIndex:
    """Rows are only ever added, so what is new is what has a higher id."""

    def __init__(self) -> None:
        self.ids: list[int] = []
        self._matrix: NDArray[np.float32] = np.empty((0, 0), np.float32)

    def extend(self, rows: list[tuple[int, bytes]]) -> None:
        new = np.frombuffer(b"".join(blob for _, blob in rows), "<f4").reshape(len(rows), -1)
        size, total = len(self.ids), len(self.ids) + len(rows)
        if total > len(self._matrix):  # With room to spare, so that one more row does not copy them all.
            self._matrix = np.resize(self._matrix, (total + total // 4, new.shape[1]))
        self._matrix[size:total] = new
        self.ids += [id for id, _ in rows]

    def ranked(self, query: NDArray[np.float32]) -> Iterator[tuple[int, float]]:
        """Of equals the newest comes first."""
        scores = self._matrix[: len(self.ids)] @ query
        # Equal vectors can differ in the last bits of their product.
        order = np.argsort(scores.round(5), kind="stable")[::-1]
        return ((self.ids[row], float(scores[row])) for row in order)


Vector: TypeAlias = "NDArray[np.float32]"


class Vectors:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._shelves: dict[str, VectorIndex] = {}
        self._lock = threading.Lock()

    def add(self, shelf: str, vector: Vector) -> int:
        return self._db.insert("vectors", {"shelf": shelf, "vector": vector.astype("<f4").tobytes()})

    def nearest(self, shelf: str, query: Vector, count: int) -> list[tuple[int, float]]:
        """Ids with their cosine similarity, best first. Call it outside a transaction that may roll back."""

        with self._lock:
            held = self._shelves.setdefault(shelf, VectorIndex())
            newer = "SELECT id, vector FROM vectors WHERE shelf = ? AND id > ? ORDER BY id"
            if rows := self._db.execute(newer, [shelf, held.ids[-1] if held.ids else 0]).fetchall():
                held.extend(rows)
            ranked = held.ranked(query) if held.ids else ()
        return list(islice((pair for pair in ranked if self._exists(pair[0])), count))

    def _exists(self, id: int) -> bool:
        return any(self._db.execute("SELECT 1 FROM vectors WHERE id = ?", [id]))
