"""The record of a step, and the detail of each kind. Replay and the page both read these."""

from dataclasses import dataclass, field
from operator import not_
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from storage.pictures import Card, Mark
from storage.records.codec import Ranges
from storage.records.messages import Message, Sampling, Usage, Wire

InvalidCall = Literal["unknown-tool", "bad-arguments"]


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
    """The positions, among those sent, that memory fetched back."""
    agent: str | None = None
    """The agent that made the call, in an imported run with several. Its step keeps the source's name."""
    cause: str = ""
    """What cut the reply off, if not the limit on reply tokens. It finishes the sentence "The reply …"."""
    kind: Literal["model"] = "model"


@dataclass(frozen=True)
class ToolDetail:
    arguments: str
    untrusted: bool = False
    changes: dict[str, str | None] = field(default_factory=dict)
    """What the call changed in the run's state, such as its files. None deletes."""
    invalid: InvalidCall | None = None
    """Why the call was turned down before any tool ran."""
    screenshot: Annotated[str, Field(exclude_if=not_)] = ""
    """A data: URL of what the tool's screen showed afterwards. It is for people, and no model is sent it."""
    kind: Literal["tool"] = "tool"


@dataclass(frozen=True)
class UserDetail:
    """A call to the model that plays the user. Its usage is here, since a step's own is the agent's."""

    model: str
    prompt: str
    """Its system prompt, in the first call. The others are sent the same one."""
    heard: str
    """The agent's reply that it answers. It is also sent all that either side said before."""
    usage: Usage | None = None
    wire: Wire | None = None
    kind: Literal["user"] = "user"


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
    """Arguments to use in place of the model's."""
    reason: str = ""


@dataclass(frozen=True)
class ApprovalDetail:
    arguments: str
    decision: Decision | None = None
    doubt: bool = False
    action: Annotated[str, Field(exclude_if=not_)] = ""
    """What the call is about to do, from a tool that asks only about some of its calls."""
    kind: Literal["approval"] = "approval"


@dataclass(frozen=True)
class SpanDetail:
    node: str | None = None
    """The id of the plan node that this span works on."""
    card: Card | None = None
    picture: str = ""
    """Where the card is drawn. A strategy inside another has its own picture, as has each follow-up."""
    isolated: bool = False
    """Whether it has its own state. What tools changed there counts only if a later note adopts it."""
    kind: Literal["span"] = "span"


@dataclass(frozen=True)
class OtherDetail:
    """An imported span that is no part of the agent's own work, such as an HTTP request."""

    kind: Literal["other"] = "other"


@dataclass(frozen=True)
class ProgramExit:
    """How an own agent's program ended. The step's output is what it printed, standard output first."""

    status: int | None
    """Its exit status, the negative of the signal that killed it, or None if we ended it."""
    has_stderr: bool

    STDERR: ClassVar[str] = "\n\nStandard error:\n"

    def streams(self, output: str) -> tuple[str, str]:
        """Split the step's output into standard output and standard error."""
        stdout, _, stderr = output.rpartition(self.STDERR) if self.has_stderr else (output, "", "")
        return stdout, stderr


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
    exit: ProgramExit | None = None
    kind: Literal["note"] = "note"


@dataclass(frozen=True)
class Node:
    """One subtask of a `Plan`. Pass its id to `Context.span` as `node`, and it shows that span's status."""

    id: str
    """Its name, which is unique in the plan."""
    label: str
    """What is to be done."""
    needs: tuple[str, ...] = ()
    """The ids of the nodes that must be done first."""


Progress = Literal["waiting", "running", "done", "skipped"]


@dataclass(frozen=True)
class Plan:
    """A graph of subtasks. Pass it to `Context.note`. Each plan noted in a run revises the one before."""

    nodes: tuple[Node, ...]
    """The subtasks."""
    reason: str = ""
    """Why the plan was revised. It is empty for the first one."""
    # Left out of the JSON when empty, since replay matches a plan by the digest of its JSON.
    progress: Annotated[dict[str, Progress], Field(exclude_if=not_)] = field(default_factory=dict)
    """How far each subtask is, by its id, in an imported to-do list. Leave it empty: spans show that."""
    kind: Literal["plan"] = "plan"


Detail = (
    ModelDetail
    | ToolDetail
    | SpanDetail
    | Plan
    | NoteDetail
    | LookupDetail
    | ApprovalDetail
    | OtherDetail
    | UserDetail
)


StepStatus = Literal["running", "done", "failed", "stopped"]


@dataclass(frozen=True)
class Flag:
    """Something worth seeing about a step, such as a retry or an invented observation."""

    kind: str
    message: str


@dataclass(frozen=True)
class Step:
    id: str
    """The step's path, such as 2/[1]/0: the same however branches interleave. Imported, its span's id."""
    parent_id: str | None
    name: str
    detail: Annotated[Detail, Field(discriminator="kind")]
    request_hash: str = ""
    number: int = 0
    status: StepStatus = "running"
    started: float | None = None
    ended: float | None = None
    output: Message | None = None
    partial: str = ""
    """The reply so far, while it streams or if it was stopped."""
    error: str | None = None
    usage: Usage | None = None
    flags: tuple[Flag, ...] = ()
    reused: bool = False
    waited: float = 0.0
    """Seconds at its start spent waiting, for a person or for the local engine."""

    @property
    def kind(self) -> str:
        return self.detail.kind

    @property
    def seconds(self) -> float | None:
        return None if self.started is None or self.ended is None else self.ended - self.started

    @property
    def uncounted(self) -> bool:
        """Whether this is a model call that used tokens, or may have, which its usage does not hold.

        That is a reply with no count, a call that was stopped once sent, or one flagged `uncounted` because
        an attempt broke off. A request that the server refused used none, nor did a reply written by hand.
        """
        if not isinstance(self.detail, ModelDetail) or self.status == "running":
            return False
        flags = {flag.kind for flag in self.flags}
        if self.usage or flags & {"uncounted", "edited"}:
            return "uncounted" in flags
        sent = self.status == "stopped" and self.detail.wire
        return bool(self.status == "done" or sent or self.output or self.partial)

    @property
    def unpriced(self) -> bool:
        """Whether this is a model call whose cost is not known in full. The local engine charges nothing."""
        if not isinstance(self.detail, ModelDetail) or (self.detail.wire and self.detail.wire.api == "local"):
            return False
        return self.uncounted or (self.usage is not None and self.usage.cost is None)
