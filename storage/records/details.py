"""What each kind of step holds of its own."""

from dataclasses import dataclass, field
from typing import Literal

from storage.notes import Card, Mark
from storage.records.models import Sampling, Wire
from storage.records.ranges import Ranges


@dataclass(frozen=True)
class ModelDetail:
    model: str
    conversation: str
    offered: Ranges
    sent: Ranges
    sampling: Sampling
    budget: int | None = None
    toolset: str | None = None
    tool_tokens: int = 0
    wire: Wire | None = None
    cut_off: bool = False
    retrieved: Ranges = ()
    """Of those sent, the ones that memory fetched back."""
    agent: str | None = None
    """In an imported run, whose steps keep their source's names: whose call it is, if there are several."""
    cause: str = ""
    """What cut the reply off, if not the limit on reply tokens. It finishes the sentence "The reply …"."""
    kind: Literal["model"] = "model"


@dataclass(frozen=True)
class ToolDetail:
    arguments: str
    untrusted: bool = False
    changes: dict[str, str | None] = field(default_factory=dict)
    """To the run's state, such as its files. None deletes."""
    kind: Literal["tool"] = "tool"


@dataclass(frozen=True)
class Hit:
    key: int
    """A position in a conversation, or the id of a long-term memory."""
    text: str
    scores: dict[str, float]
    taken: bool = True


@dataclass(frozen=True)
class LookupDetail:
    """A ranking by meaning. It is recorded, so replay needs neither the embeddings nor the collection."""

    query: str
    hits: tuple[Hit, ...] = ()
    kind: Literal["lookup"] = "lookup"


@dataclass(frozen=True)
class Decision:
    action: Literal["approve", "refuse", "skip", "next", "continue"]
    """`skip` says that a call in doubt did run. The reason is then its result."""
    arguments: str | None = None
    """To use in place of the model's."""
    reason: str = ""


@dataclass(frozen=True)
class ApprovalDetail:
    arguments: str
    decision: Decision | None = None
    doubt: bool = False
    kind: Literal["approval"] = "approval"


@dataclass(frozen=True)
class SpanDetail:
    node: str | None = None
    """The id of the plan node that this span works on."""
    card: Card | None = None
    picture: str = ""
    """Where the card is drawn. A strategy inside another has its own picture, as has each follow-up."""
    isolated: bool = False
    """What tools changed in it counts only if a later note adopts it."""
    kind: Literal["span"] = "span"


@dataclass(frozen=True)
class OtherDetail:
    """An imported span that is no part of the agent's own work, such as an HTTP request."""

    kind: Literal["other"] = "other"


@dataclass(frozen=True)
class NoteDetail:
    """A decision of the strategy, which the step's name puts in words."""

    marks: tuple[Mark, ...] = ()
    picture: str = ""
    source: str | None = None
    """The id of the model call that its cards come from."""
    frame: str = ""
    """With a name here, people can turn back to the picture as it was at this step."""
    changes: dict[str, str | None] = field(default_factory=dict)
    kind: Literal["note"] = "note"


@dataclass(frozen=True)
class Node:
    id: str
    label: str
    needs: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """A graph of work. Each one noted in a run is a revision of the one before."""

    nodes: tuple[Node, ...]
    reason: str = ""
    kind: Literal["plan"] = "plan"


Detail = (
    ModelDetail | ToolDetail | SpanDetail | Plan | NoteDetail | LookupDetail | ApprovalDetail | OtherDetail
)
