"""What the plan pane draws: boxes in levels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from playground.runtime.graphs import levels
from storage.notes import Edge, Standing
from storage.records import Node

Change = Literal["differs", "extra"]


@dataclass(frozen=True)
class Box:
    node: Node
    title: str
    status: str
    """A step's status, or waiting (for other boxes), paused (for a person), skipped or noted."""
    step: int
    result: str = ""
    score: str = ""
    standing: Standing | None = None
    reason: str = ""
    lane: str = ""
    row: str = ""
    change: Change | None = None
    """In a comparison: another run has it otherwise, or lacks it."""


@dataclass(frozen=True)
class Graph:
    boxes: list[Box]
    winds: bool = False
    """Whether it may go on in a new row, as a chain can."""
    links: tuple[Edge, ...] = ()

    @property
    def levels(self) -> list[list[Box]]:
        by_id = {box.node.id: box for box in self.boxes}
        return [[by_id[node.id] for node in level] for level in levels([box.node for box in self.boxes])]


@dataclass(frozen=True)
class Sheet:
    """One graph of a run: a revision of a plan, a picture or an earlier frame of it, or the calls."""

    caption: str
    draw: Callable[[], Graph]
    step: int = 0
    """The first step that it is the sheet for."""
    within: int | None = None
    """For a strategy inside another: the span around it."""
