"""Which column of a file holds what."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

from playground.runtime.errors import UsageError
from playground.runtime.spec import folded

NAMES = {
    "task": ("task", "tasks", "question", "questions", "prompt", "input", "problem", "puzzles"),
    "expected": ("expected", "expected-answer", "expected-output", "answer", "answers", "target"),
    "also_accepted": ("also-accepted", "aliases", "answer-aliases", "alternative-answers"),
    "choices": ("choices", "options", "answer-choices"),
    "id": ("id", "task-id"),
    "scorer": ("scorer",),
    "tolerance": ("tolerance",),
    "right_tools": ("right-tools",),
    "forbidden": ("forbidden", "forbidden-tools"),
    "tools": ("tools",),
    "passages": ("passages", "documents"),
    "files": ("files",),
    "mocks": ("mocks",),
    "earlier": ("earlier",),
}
OTHER_EXPECTED = (
    *("accepted-answers", "acceptable-answers", "correct-answers", "golden-answers", "correct-answer"),
    *("answerkey", "answer-key", "answer-index", "answer-idx"),
)
"""Names of the expected answer, best first, that count if no column has one of the usual names."""
OTHER_EXPECTED_OF_CHOICES = ("label", "correct", "correct-option", "gold")
ROLES = {name: role for role, names in NAMES.items() for name in names}
CHOSEN = {"task": "tasks", "expected": "expected answers"}


class ColumnsNeeded(UsageError):
    """The person has to say which columns hold the tasks and the expected answers."""


def role_of(label: object) -> str | None:
    return ROLES.get(folded(str(label).rstrip(":?* ")))


def option_columns(labels: Sequence[str]) -> list[str]:
    """The columns that each hold one option of a multiple-choice task, such as A, B and C."""
    pattern = re.compile(r"(?:(?:option|choice)-?)?([a-z])|(?:option|choice)-?(\d)")
    found = {match[1] or match[2]: label for label in labels if (match := pattern.fullmatch(folded(label)))}
    for keys in ("abcdefghij", "0123456789", "123456789"):
        if len(run := list(takewhile(found.__contains__, keys))) > 1:
            # Columns named a and b are more often the operands of a task.
            return [] if [found[key] for key in run] == ["a", "b"] else [found[key] for key in run]
    return []


def assign(labels: Sequence[str], chosen: Mapping[str, str | None], place: str) -> dict[str, str]:
    """A label for each role that has one. Choosing "" for `expected` says that there is none."""
    listed = ", ".join(repr(label[:40]) for label in labels[:30])
    found: dict[str, list[str]] = {}
    for role, name in chosen.items():
        if role not in CHOSEN:
            raise UsageError(f"Only the columns of task and expected can be chosen, not {role!r}.")
        if name is not None:
            found[role] = [label for label in labels if name and folded(label) == folded(name)]
            if name and not found[role]:
                raise ColumnsNeeded(f"{place} has no column {name!r}. Choose from {listed}.")
    taken, settled = {label for some in found.values() for label in some}, set(found)
    for label in labels:
        if label not in taken and (known := role_of(label)) and known not in settled:
            found.setdefault(known, []).append(label)
    if "expected" not in found:
        others = OTHER_EXPECTED + OTHER_EXPECTED_OF_CHOICES * ("choices" in found)
        if fits := [
            label for name in others for label in labels if folded(label) == name and label not in taken
        ]:
            found["expected"] = fits[:1]
    for role, some in found.items():
        if len(some) > 1:
            fix = "Choose one" if role in CHOSEN and len(set(map(folded, some))) > 1 else "Rename one"
            raise ColumnsNeeded(f"{place} has both {some[0]!r} and {some[1]!r} for {role}. {fix}.")
    spare = [label for label in labels if label not in taken and not role_of(label)]
    for role, held in CHOSEN.items():
        if not found.get(role) and (role == "task" or (spare and role not in settled)):
            raise ColumnsNeeded(f"{place} does not say which column has the {held}. Choose from {listed}.")
    return {role: some[0] for role, some in found.items() if some}
