"""How a model is asked, what is known of it, and what it bills."""

from dataclasses import dataclass, field
from typing import Any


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
    """How a request went out: with the stored messages and tools, enough to rebuild its body."""

    api: str
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ModelInfo:
    """What a run needs to know of a model. Stored, so that replay needs no model."""

    window: int | None = None
    """The most prompt tokens it takes, leaving room for a reply."""
    exact_counts: bool = False
    small: bool = False
    """Small models are shown worked examples."""
    sees: bool = False
    """Whether it may be sent an image. A server can still refuse one."""
    corrected_counts: bool = False
    """Whether memory corrects the estimated counts by the usage that each call reports."""
