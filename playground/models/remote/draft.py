"""A reply while it is put together, whichever API it comes from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from playground.models.remote.loose import Json
from playground.models.tagged_calls import call_id


@dataclass
class Draft:
    show: Callable[[str], None]
    content: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    usage: Json = field(default_factory=dict)
    finish: str = ""
    """Why the reply ended, in the server's words. Empty until the server says that it has ended."""
    tier: str = ""
    """The service tier that the server says it used."""

    def say(self, text: str) -> None:
        if text:
            self.show(f"\n\n{text}" if self.reasoning and not self.content else text)
            self.content.append(text)

    def think(self, text: str) -> None:
        if text:
            self.show(text)
            self.reasoning.append(text)


def whole(pieces: Iterable[str]) -> str:
    """Join pieces, mending a character whose two UTF-16 halves came in different ones."""
    return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def distinct_ids(ids: Iterable[str], seed: int) -> list[str]:
    """A result names its call by id, so a missing or repeated one is replaced."""
    distinct: list[str] = []
    for index, id in enumerate(ids):
        distinct.append(id if id.strip() and id not in distinct else call_id(seed, index))
    return distinct
