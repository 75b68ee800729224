"""What is said to and by a model, how the model is asked, and what it bills."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from storage.records.codec import Ranges, digest, storable


@dataclass(frozen=True)
class Usage:
    """What one model call was billed.

    Tokens read from a cache or written to one are part of input, and reasoning tokens are part of output.
    """

    input_tokens: int
    output_tokens: int
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    """US dollars, where the price is known."""
    estimated: bool = False
    cache_write_tokens: int | None = None
    hour_cache_tokens: int | None = None
    """Those of the written tokens that are kept for an hour, which costs more."""


@dataclass(frozen=True)
class Shape:
    """The form a reply must take: a JSON schema or a regular expression."""

    schema: dict[str, Any] | None = None
    regex: str | None = None


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    shape: Shape | None = None
    seed: int = 0


@dataclass(frozen=True)
class Wire:
    """How a request was sent. With the stored messages and tools, it is enough to rebuild the body."""

    api: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelInfo:
    """What a run needs to know of a model. Stored, so that replay needs no model."""

    window: int | None = None
    """The most prompt tokens it takes, leaving room for a reply."""
    exact_counts: bool = False
    small: bool = False
    """Whether it is small, and so is shown worked examples."""
    sees: bool = False
    """Whether it may be sent an image. A server can still refuse one."""
    corrected_counts: bool = False
    """Whether memory corrects the estimated counts by the usage that each call reports."""


Part = Literal["system", "example", "task", "history", "result", "summary", "memory"]
StandIn = Literal["summary", "cut", "mask", "note", "edit"]


@dataclass(frozen=True)
class ToolCall:
    """A request to run a tool. A reply holds these in `calls`, and `Context.call` runs them."""

    name: str
    """The tool's name."""
    arguments: str
    """A JSON object as text. It is as the model wrote it, and so may not be valid."""
    id: str = ""
    """The provider's id for the call. It is empty for a call made in plain text, as in ReAct."""

    def __post_init__(self) -> None:
        if not (self.name.isascii() and self.arguments.isascii() and self.id.isascii()):
            for name in ("name", "arguments", "id"):
                object.__setattr__(self, name, storable(getattr(self, name)))


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: dict[str, Any]


def toolset_digest(tools: tuple[ToolSchema, ...]) -> str:
    return digest(*((tool.name, tool.description, tool.parameters) for tool in tools))


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    tool: str = ""
    reasoning: str = ""
    echo: str = ""
    """JSON that the provider wants back with this message. Only its adapter reads it."""
    image: str = ""
    """A data: URL."""

    def __post_init__(self) -> None:
        if not (self.content.isascii() and self.reasoning.isascii() and self.echo.isascii()):
            for name in ("content", "reasoning", "echo"):
                object.__setattr__(self, name, storable(getattr(self, name)))

    @cached_property
    def digest(self) -> str:
        calls = [(call.name, call.arguments, call.id) for call in self.calls]
        texts = (self.call_id, self.tool, self.reasoning, self.echo, *filter(None, [self.image]))
        return digest(self.role, self.content, calls, *texts)

    @property
    def is_observation(self) -> bool:
        """Whether it is the result of a call made in plain text, which has no id and goes as a user turn."""
        return self.role == "tool" and not self.call_id

    @property
    def text(self) -> str:
        """The content as the model reads it."""
        return f"Observation: {self.content}" if self.is_observation else self.content


@dataclass(frozen=True)
class Entry:
    """A message at its place in a conversation.

    What was said has positions 0, 1, 2... A stand-in made by memory has a negative position, so that
    the history stays one unbroken range.
    """

    conversation: str
    position: int
    part: Part
    tokens: int
    message: Message
    step: int | None = None
    """The number of the step that produced the message."""
    stand_in: StandIn | None = None
    replaces: Ranges = ()

    @property
    def span(self) -> Ranges:
        """The positions that it holds or stands for."""
        return self.replaces if self.stand_in else ((self.position, self.position),)
