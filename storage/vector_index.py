"""Stores embeddings and finds the nearest. numpy is imported on first use, to keep commands quick."""

import threading
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

from storage.database import Database

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Vector: TypeAlias = "NDArray[np.float32]"


class VectorIndex:
    """The vectors that are searched together, as one matrix. Rows are only added, in the order of ids."""

    def __init__(self) -> None:
        import numpy as np

        self.ids: list[int] = []
        self._matrix: NDArray[np.float32] = np.empty((0, 0), np.float32)

    def extend(self, rows: list[tuple[int, bytes]]) -> None:
        import numpy as np

        new = np.frombuffer(b"".join(blob for _, blob in rows), "<f4").reshape(len(rows), -1)
        size, total = len(self.ids), len(self.ids) + len(rows)
        if total > len(self._matrix):  # With room to spare, so that one more row does not copy them all.
            self._matrix = np.resize(self._matrix, (total + total // 4, new.shape[1]))
        self._matrix[size:total] = new
        self.ids += [id for id, _ in rows]

    def ranked(self, query: Vector) -> Iterator[tuple[int, float]]:
        """Yield ids and scores, best first. Of equal ones, the newest comes first."""
        import numpy as np

        scores = self._matrix[: len(self.ids)] @ query
        # Equal vectors can differ in the last bits of their product.
        order = np.argsort(scores.round(5), kind="stable")[::-1]
        return ((self.ids[row], float(scores[row])) for row in order)


class Vectors:
    """The vectors table. Its column `shelf` holds the name of each vector's index."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._indexes: dict[str, VectorIndex] = {}
        self._lock = threading.Lock()

    def add(self, index_name: str, vector: Vector) -> int:
        return self._db.insert("vectors", {"shelf": index_name, "vector": vector.astype("<f4").tobytes()})

    def nearest(self, index_name: str, query: Vector, count: int) -> list[tuple[int, float]]:
        """Ids with their cosine similarity, best first. Call it outside a transaction that may roll back."""
        with self._lock:
            index = self._indexes.setdefault(index_name, VectorIndex())
            newer = "SELECT id, vector FROM vectors WHERE shelf = ? AND id > ? ORDER BY id"
            if rows := self._db.execute(newer, [index_name, index.ids[-1] if index.ids else 0]).fetchall():
                index.extend(rows)
            ranked = index.ranked(query) if index.ids else ()
        return list(islice((pair for pair in ranked if self._exists(pair[0])), count))

    def _exists(self, id: int) -> bool:
        return any(self._db.execute("SELECT 1 FROM vectors WHERE id = ?", [id]))
