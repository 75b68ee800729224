"""Packs the replies that a report holds. `assets/js/report_data.js` unpacks them."""

from dataclasses import is_dataclass
from typing import Any
from zlib import crc32

MIN_PART, USUAL_PART, MAX_PART = 4, 8, 32


class ResponsePool:
    """The replies to the page's requests, packed so that each distinct value is stored once.

    Lists and objects hold the indices of their values. A long list is cut into parts by its content, not at
    fixed places. So two prompts that differ by a few messages share all their other parts, and the size of a
    run's prompts does not grow with its square.
    """

    def __init__(self) -> None:
        self._items: list[Any] = []
        self._indices: dict[object, int] = {}
        self._routes: dict[str, dict[str, Any]] = {}

    def add(self, route: str, view: object, **query: object) -> None:
        """Store the reply to a request. Parameters other than `query`, such as the width, will be ignored."""
        known = self._routes.setdefault(route, {"by": list(query), "views": {}})
        known["views"][" ".join(map(_as_in_javascript, query.values()))] = self.share(view).index

    def has(self, route: str, *query: object) -> bool:
        return " ".join(map(_as_in_javascript, query)) in self._routes.get(route, {}).get("views", ())

    def share(self, value: object) -> "Shared":
        """Pack a value once, and return a reference to put into many views."""
        return Shared(self._index(value))

    def join(self, lists: "list[Shared]") -> "Shared":
        """Return a reference to these lists, one after another, without reading them."""
        return Shared(self._list([one.index for one in lists], ("+",)))

    def packed(self) -> dict[str, Any]:
        return {"routes": self._routes, "pool": self._items}

    def _index(self, value: object) -> int:
        if isinstance(value, Shared):
            return value.index
        if is_dataclass(value):
            return self._index(vars(value))
        if isinstance(value, dict):
            fields = {str(name): self._index(item) for name, item in value.items()}
            return self._put((dict, *fields.items()), fields)
        if isinstance(value, list | tuple):
            if Spliced in map(type, value):
                return self.join(
                    [one if isinstance(one, Spliced) else self.share([one]) for one in value]
                ).index
            return self._list([self._index(item) for item in value])
        return self._put((type(value), value), value)

    def _list(self, items: list[int], mark: tuple[str, ...] = ()) -> int:
        """Pack a list of indices. With the mark "+", they are those of lists that the reader joins."""
        if len(items) <= MAX_PART:
            return self._put((list, *mark, *items), [*mark, *items])
        parts: list[list[int]] = [[]]
        for item in items:
            size = len(parts[-1])
            if size == MAX_PART or (size >= MIN_PART and crc32(item.to_bytes(4)) % USUAL_PART == 0):
                parts.append([])
            parts[-1].append(item)
        return self._list([self._list(part, mark) for part in parts], ("+",))

    def _put(self, key: object, item: object) -> int:
        if (index := self._indices.setdefault(key, len(self._items))) == len(self._items):
            self._items.append(item)
        return index


class Shared:
    """A reference to a value in the pool."""

    def __init__(self, index: int) -> None:
        self.index = index


class Spliced(Shared):
    """A reference to a list whose items take its place in the list that holds it."""


def _as_in_javascript(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
