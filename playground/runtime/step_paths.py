"""Orders and compares steps by their paths, such as 2/[1]/0, which do not depend on timing."""

from collections.abc import Iterator
from typing import Literal

from storage.records import Fork

Place = Literal["before", "at", "after", "inside", "around", "earlier branch", "later branch"]
LAST_PATH = "end"


def path_order(path: str) -> tuple[float, ...]:
    """Return a key that sorts steps as if branches ran in turn. An approval comes first in its call."""
    named = {"approval": -1.0, LAST_PATH: float("inf")}
    return tuple(named[part] if part in named else int(part.strip("[]")) for part in path.split("/"))


def place(path: str, cut: str) -> Place:
    """Say where the step at `path` lies in relation to the one at `cut`."""
    for part, own, other in zip(path.split("/"), path_order(path), path_order(cut), strict=False):
        if own != other and part.startswith("["):
            return "earlier branch" if own < other else "later branch"
        if own != other:
            return "before" if own < other else "after"
    return "at" if path == cut else "inside" if len(path) > len(cut) else "around"


def governs(fork: Fork, path: str) -> bool:
    """Whether the fork makes this step anew. A call that is around the cut ends after it."""
    where = place(path, fork.cut)
    only_if = {"inside": fork.inside, "later branch": fork.trial}
    return only_if.get(where, where in ("at", "after", "around"))


def operations_to(path: str) -> Iterator[tuple[str, float]]:
    """Yield the path of each context on the way to a step, and the operation in it that leads on."""
    prefix = ""
    for part, number in zip(path.split("/"), path_order(path), strict=True):
        if not part.startswith("["):
            yield prefix, number
        prefix += f"{part}/"
