"""The result of one check of a run."""

from dataclasses import dataclass
from typing import Literal

CheckKind = Literal["answer", "call", "changes", "order", "forbidden", "rubric", "function"]
"""`call` is one expected call, and `changes` says that the run changed nothing else."""
Problem = Literal[
    "",
    "wrong-answer",
    "wrong-argument",
    "missing-call",
    "failed-call",
    "unexpected-call",
    "wrong-order",
    "forbidden-call",
    "failed-rubric",
    "failed-function",
    "judge-fault",
]


@dataclass(frozen=True)
class ComparedArgument:
    """An argument as it was expected and as it was given, both in JSON. None stands for an absent one."""

    name: str
    expected: str | None
    actual: str | None
    same: bool | None
    """None if they differ in a way that may not matter, such as case."""


@dataclass(frozen=True)
class CheckResult:
    kind: CheckKind
    title: str
    passed: bool | None
    """None is unclear."""
    reason: str = ""
    problem: Problem = ""
    """How it failed. With `tool` and `argument`, it says which failures are alike."""
    step: int | None = None
    """The step that decided it. For something that was left undone, it is the agent's last."""
    tool: str = ""
    argument: str = ""
    """The first argument that differs."""
    arguments: tuple[ComparedArgument, ...] = ()
    by_model: bool = False
    of_thread: bool = False
    """Whether it is on all the runs of a thread together."""
