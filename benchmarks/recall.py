"""How long recall takes over a full collection, with the embedding of the query.

    python -m benchmarks.recall

The stored vectors are random: the search is exhaustive, so its time does not depend on them.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from playground.memory.long_term import MemoryCollection
from playground.models.embeddings import embed
from storage import Store
from storage.memories import MAX_ENTRIES

QUERIES = 50


def fill(store: Store) -> None:
    vectors = np.random.default_rng(0).standard_normal((MAX_ENTRIES, len(embed(""))), np.float32)
    with store.db.transaction():
        for number, vector in enumerate(vectors / np.linalg.norm(vectors, axis=1, keepdims=True)):
            key = f"fact {number}"
            row = {"collection": "default", "kind": "fact", "key": key, "folded": key, "text": key, "uses": 0}
            vector_id = store.vectors.add("fact:default", vector)
            store.db.insert("memories", {**row, "written": 0, "last_used": 0, "vector_id": vector_id})


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        fill(store := Store(Path(folder, "runs.db")))
        collection, times = MemoryCollection(store, "default", "a run"), []
        for number in range(QUERIES + 1):
            collection.write("fact", f"locker {number}", "It is by the door.")
            started = time.perf_counter()
            collection.find("fact", f"Where is the locker with the number {number}?")
            times.append((time.perf_counter() - started) * 1000)
    first, *rest = times
    timings = f"median {median(rest):.0f} ms, slowest {max(rest):.0f} ms, first {first:.0f} ms"
    print(f"{MAX_ENTRIES:,} entries: {timings}")


if __name__ == "__main__":
    main()
