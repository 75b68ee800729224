"""The marks from which a strategy's picture is drawn. They know nothing of any one strategy."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

Standing = Literal["chosen", "pruned", "passed", "failed", "changed"]


@dataclass(frozen=True)
class Card:
    """A box in a strategy's picture. Pass it to `Context.note`, or to `Context.span` as its `node`.

    A span's card takes that span's status and result. A later card with the same id replaces the earlier one.
    """

    id: str
    """The name by which other marks refer to it."""
    title: str = ""
    """Its heading."""
    text: str = ""
    """The text under the heading."""
    after: tuple[str, ...] = ()
    """The ids of the earlier cards from which arrows lead to it."""
    lane: str = ""
    """The name of its column, such as an agent's."""
    row: str = ""
    """A heading, such as a round, that cards in lanes share."""
    pending: bool = False
    """Whether it is only planned, and waits for a span."""
    kind: Literal["card"] = "card"


@dataclass(frozen=True)
class Edge:
    """A dotted line between two cards, which moves neither. Pass it to `Context.note`."""

    start: str
    """The id of the card at which it starts."""
    end: str
    """The id of the card at which it ends."""
    kind: Literal["edge"] = "edge"


@dataclass(frozen=True)
class Score:
    """A figure or a verdict on a card. Pass it to `Context.note`.

    What a later score of the same card leaves empty stays as it was.
    """

    id: str
    """The id of the card."""
    text: str = ""
    """The figure, such as "7/10"."""
    standing: Standing | None = None
    """What became of the card: "chosen", "pruned", "passed", "failed" or "changed"."""
    reason: str = ""
    """Why it got this score."""
    kind: Literal["score"] = "score"


@dataclass(frozen=True)
class Post:
    """A message, drawn as a card in its sender's lane after the last card. Pass it to `Context.note`."""

    sender: str
    """The name of the lane."""
    text: str
    """The message."""
    row: str = ""
    """A heading, such as a round, that cards in lanes share."""
    kind: Literal["post"] = "post"


Mark = Annotated[Card | Edge | Score | Post, Field(discriminator="kind")]
