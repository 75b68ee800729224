"""Keeps each imported span exactly as its source sent it.

A model call's span repeats nearly all of the one before, so each is compressed against an earlier one of its
kind. That keeps every attribute of any convention, in a size that grows with what was said.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from storage.database import Database, StoreError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_CHAIN_LENGTH = 64
"""The most originals in a chain. Reading one means unpacking all that it was compressed against."""
MAX_BYTES = 200_000_000
"""The largest size of one original, unpacked."""
_MIN_BASE_LENGTH = 8
HAS_PENDING_SPANS = """(awaited IS NOT NULL AND EXISTS (
    SELECT 1 FROM originals WHERE key = (SELECT max(key) FROM originals WHERE run_id = runs.id)
    AND NOT EXISTS (SELECT 1 FROM steps WHERE run_id = runs.id AND id = step_id)
))"""
"""A condition on `runs`: the run is still arriving, and its newest span is not a step yet."""


class Progress(NamedTuple):
    """How far a run that arrives in parts has got. Whatever adds spans or steps to it changes this."""

    spans: int = 0
    pending: bool = False


@dataclass(frozen=True)
class Packed:
    step_id: str
    base: str | None
    data: bytes


class Packer:
    """Compresses the originals of one run, each against the last one of its kind."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[str, bytes, int]] = {}

    def pack(self, step_id: str, kind: str, original: bytes) -> Packed:
        base, earlier, chain = self._last.get(kind, ("", b"", 0))
        if chain >= MAX_CHAIN_LENGTH or len(earlier) < _MIN_BASE_LENGTH:
            self._last[kind] = (step_id, original, 1)
            return Packed(step_id, None, zstd.compress(original, 2))
        self._last[kind] = (step_id, original, chain + 1)
        # The window must reach back over all of the earlier one, and so must the hash table.
        bits = min(max((len(earlier) + len(original)).bit_length(), 10), 27)
        options: dict[int, int] = {
            zstd.CompressionParameter.compression_level: 2,
            zstd.CompressionParameter.window_log: bits,
            zstd.CompressionParameter.hash_log: bits - 2,
        }
        return Packed(step_id, base, zstd.compress(original, options=options, zstd_dict=_prefix(earlier)))


def unpacked(rows: list[Packed]) -> Iterator[tuple[str, bytes]]:
    """Yield each step's id and original, in order. Only the bases that are still needed stay in memory."""
    needed = Counter(row.base for row in rows)
    bases: dict[str, bytes] = {}
    for row in rows:
        try:
            unpacker = zstd.ZstdDecompressor(None if row.base is None else _prefix(bases[row.base]))
            original = unpacker.decompress(row.data, MAX_BYTES)
            if not unpacker.eof:
                raise ValueError
        except (KeyError, ValueError, zstd.ZstdError):
            raise StoreError(f"The stored attributes of span {row.step_id} are damaged.") from None
        needed[row.base] -= 1
        if row.base is not None and not needed[row.base]:
            del bases[row.base]
        if needed[row.step_id]:
            bases[row.step_id] = original
        yield row.step_id, original


def _prefix(earlier: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(earlier, is_raw=True).as_prefix


class Originals:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, run_id: str, rows: Iterable[Packed]) -> None:
        values = [(run_id, row.step_id, row.base, row.data) for row in rows]
        self._db.insert_all("originals", ("run_id", "step_id", "base", "data"), values)

    def clear(self, run_id: str) -> None:
        self._db.execute("DELETE FROM originals WHERE run_id = ?", [run_id])

    def packed(self, run_id: str) -> list[Packed]:
        sql = "SELECT step_id, base, data FROM originals WHERE run_id = ? ORDER BY key"
        return [Packed(*row) for row in self._db.execute(sql, [run_id])]

    def progress(self, run_id: str) -> Progress:
        count = "SELECT count(*) FROM originals WHERE run_id = runs.id"
        sql = f"SELECT ({count}), {HAS_PENDING_SPANS} FROM runs WHERE id = ?"
        spans, pending = self._db.execute(sql, [run_id]).fetchone() or (0, False)
        return Progress(spans, bool(pending))

    def pending_runs(self) -> list[str]:
        """Return the ids of the runs with spans that are not steps yet."""
        return [id for (id,) in self._db.execute(f"SELECT id FROM runs WHERE {HAS_PENDING_SPANS}")]

    def has(self, run_id: str, step_id: str) -> bool:
        sql = "SELECT 1 FROM originals WHERE run_id = ? AND step_id = ?"
        return any(self._db.execute(sql, [run_id, step_id]))

    def get(self, run_id: str, step_id: str) -> bytes | None:
        rows = self._db.execute(
            """WITH RECURSIVE chain AS (
                SELECT * FROM originals WHERE run_id = :run AND step_id = :step
                UNION ALL SELECT originals.* FROM originals, chain
                WHERE originals.run_id = :run AND originals.step_id = chain.base
            ) SELECT step_id, base, data FROM chain ORDER BY key""",
            {"run": run_id, "step": step_id},
        )
        return dict(unpacked([Packed(*row) for row in rows])).get(step_id)
