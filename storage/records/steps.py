"""A step: at once a node of the trace, the record for replay and a row on the page."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from storage.records.details import Detail, ModelDetail
from storage.records.messages import Message
from storage.records.models import Usage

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
