"""Aligns sequences, choosing the pairs with the greatest total weight that do not cross.

A longest common subsequence would not do, because most steps that belong together are only alike.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from rapidfuzz import fuzz, process

T = TypeVar("T")
Pair = tuple[int | None, int | None]
MAX_GIST_CHARACTERS = 64
"""rapidfuzz is many times quicker while a text's length fits in the bits of a machine word."""
WINDOW = 3000
"""Longer sequences are aligned a window at a time, because the table grows with the square of the length."""


@dataclass(frozen=True)
class Traits:
    """The features by which an item is matched with another."""

    kind: Hashable
    """Only items of one kind pair up."""
    identity: Hashable
    keys: tuple[Hashable | None, ...]
    """Each key that two items share adds its weight to the pair. None matches nothing."""
    gist: str
    """A short text, whose similarity to the other item's adds up to 25 to the weight."""


def align(
    columns: Sequence[Sequence[T]], traits: Callable[[T], Traits], weights: Sequence[int]
) -> list[list[T | None]]:
    """Returns rows with an item or None for each column. Each column is matched with the rows so far."""
    rows: list[list[T | None]] = []
    heads: list[Traits] = []
    for side, column in enumerate(columns):
        own = list(map(traits, column))
        pairs = list(_pairs(heads, own, weights))
        blank: list[T | None] = [None] * side
        rows = [[*(blank if i is None else rows[i]), None if j is None else column[j]] for i, j in pairs]
        heads = [own[j or 0] if i is None else heads[i] for i, j in pairs]
    return rows


def _pairs(a: list[Traits], b: list[Traits], weights: Sequence[int]) -> Iterator[Pair]:
    i = j = 0
    while True:
        # A common start always pairs, so that a first difference is never put earlier than it is.
        for _ in takewhile(
            lambda pair: pair[0].identity == pair[1].identity, zip(a[i:], b[j:], strict=False)
        ):
            yield i, j
            i, j = i + 1, j + 1
        if i == len(a) or j == len(b):
            break
        found = _best_moves(_pair_weights(a[i : i + WINDOW], b[j : j + WINDOW], weights))
        if max(len(a) - i, len(b) - j) > WINDOW:
            found = found[: WINDOW // 2]
        for left, right in found:
            yield (i if left else None), (j if right else None)
            i, j = i + left, j + right
    yield from ((rest, None) for rest in range(i, len(a)))
    yield from ((None, rest) for rest in range(j, len(b)))


def _pair_weights(a: list[Traits], b: list[Traits], weights: Sequence[int]) -> NDArray[np.int16]:
    def shared(left: list[Hashable], right: list[Hashable]) -> NDArray[np.bool_]:
        codes = {key: code for code, key in enumerate(left) if key is not None}
        columns = np.array([codes.get(key, -2) for key in right], np.int16)
        return np.equal.outer(np.array([codes.get(key, -1) for key in left], np.int16), columns)

    gists = ([item.gist[:MAX_GIST_CHARACTERS] for item in items] for items in (a, b))
    gains: NDArray[np.int16] = process.cdist(*gists, scorer=fuzz.ratio, dtype=np.int16) // 4 + 1
    for k, weight in enumerate(weights):
        gains += shared([item.keys[k] for item in a], [item.keys[k] for item in b]) * np.int16(weight)
    gains *= shared([item.kind for item in a], [item.kind for item in b])
    return gains


def _best_moves(gains: NDArray[np.int16]) -> list[tuple[bool, bool]]:
    """Returns the best path, as whether each move takes an item from the left and from the right.

    Of equally good paths, the one with the earliest pairs wins.
    """
    rows, columns = gains.shape
    best = np.zeros((rows + 1, columns + 1), np.int32)
    for i in reversed(range(rows)):
        reach = np.maximum(best[i + 1, :-1], best[i + 1, 1:] + gains[i])
        best[i, :-1] = np.maximum.accumulate(reach[::-1])[::-1]
    moves, i, j = [], 0, 0
    while i < rows and j < columns:
        paired = bool(gains[i, j] and best[i, j] == best[i + 1, j + 1] + gains[i, j])
        left = paired or bool(best[i, j] == best[i + 1, j])
        moves.append((left, paired or not left))
        i, j = i + left, j + moves[-1][1]
    return moves
