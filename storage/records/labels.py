"""Where a run's label or score came from."""

from dataclasses import dataclass
from typing import Literal

LabelValue = str | float
"""Text is a label, and a number is a score."""


@dataclass(frozen=True)
class LabelOrigin:
    by: Literal["file", "program", "model", "person"] = "file"
    """`program` is a request to `/v1/scores`."""
    step: int | None = None
    """The number of the step that it cites."""
    note: str = ""
    """The quotation or the reason that came with it."""
