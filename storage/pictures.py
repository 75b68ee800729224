"""The marks from which a strategy's picture is drawn. They know nothing of any one strategy."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

Standing = Literal["chosen", "pruned", "passed", "failed", "changed"]


@dataclass(frozen=True)
class Card:
    """A node. Given to a span, it takes that span's status and result. A later one replaces its namesake."""

    id: str
    title: str = ""
    text: str = ""
    after: tuple[str, ...] = ()
    """The ids of earlier cards that lead to it."""
    lane: str = ""
    row: str = ""
    """A heading, such as a round, that cards in lanes share."""
    pending: bool = False
    """It is planned, and waits for a span."""
    kind: Literal["card"] = "card"


@dataclass(frozen=True)
class Edge:
    """A dotted line between two cards, which moves neither."""

    start: str
    end: str
    kind: Literal["edge"] = "edge"


@dataclass(frozen=True)
class Score:
    """What became of a card. What a later one leaves out stays as it was."""

    id: str
    text: str = ""
    standing: Standing | None = None
    reason: str = ""
    kind: Literal["score"] = "score"


@dataclass(frozen=True)
class Post:
    """A message: a card in its sender's lane that follows the card drawn last."""

    sender: str
    text: str
    row: str = ""
    kind: Literal["post"] = "post"


Mark = Annotated[Card | Edge | Score | Post, Field(discriminator="kind")]
