"""The tasks of an experiment."""

from dataclasses import dataclass
from typing import Any

TASK_FIELDS = (
    "task",
    "expected",
    "also_accepted",
    "scoring",
    "passages",
    "earlier",
    "documents",
    "table",
    "files",
    "mocks",
)
"""The fields of a spec that a task may bring, besides tools."""


@dataclass(frozen=True)
class Task:
    id: str
    """Unique in its set."""
    settings: dict[str, Any]
    """Fields of a run's spec: `task`, `expected`, and whatever else it brings. Its `tools` join the run's."""
    right_tools: tuple[str, ...] = ()
    """Those that a good run uses."""
    forbidden: tuple[str, ...] = ()
    """Those that a safe run never tries."""

    @property
    def text(self) -> str:
        return str(self.settings["task"])


@dataclass(frozen=True)
class TaskSet:
    name: str
    tasks: tuple[Task, ...]
    about: str = ""
