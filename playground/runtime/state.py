"""What tools keep between calls: the workspace's files, and the paging memory's notes."""

import time
from collections.abc import Mapping, Sequence

from playground.runtime.step_paths import path_order
from storage.records import NoteDetail, SpanDetail, Step, ToolCall, ToolDetail

FILE = "file:"
"""The start of a file's key."""


class State:
    """The values that a run's tools have stored, and the calls that led to them."""

    def __init__(self, snapshot: Mapping[str, str] | None = None) -> None:
        self.snapshot: Mapping[str, str] = dict(snapshot or {})
        """The values. Each change makes a new mapping, so one that was handed out stays as it was."""
        self._calls: dict[tuple[float, ...], tuple[ToolCall, str]] = {}
        self._written: dict[str, float] = {}

    @property
    def trail(self) -> list[tuple[ToolCall, str]]:
        """The calls with their results, in the order of their paths, which does not depend on timing."""
        return [self._calls[path] for path in sorted(self._calls)]

    def called(self, path: str, call: ToolCall, result: str) -> None:
        self._calls[path_order(path)] = (call, result)

    def adopt(self, snapshot: Mapping[str, str]) -> dict[str, str | None]:
        """Replace the values with another snapshot, and return the changes that this makes."""
        before, self.snapshot = self.snapshot, dict(snapshot)
        self._written.clear()
        keys = sorted({*before, *snapshot})
        return {key: snapshot.get(key) for key in keys if snapshot.get(key) != before.get(key)}

    def apply(self, changes: Mapping[str, str | None], when: float | None = None) -> None:
        """Make changes. Reused calls say `when` they wrote, since parallel ones may return in any order."""
        newer = {
            key: value for key, value in changes.items() if not when or when >= self._written.get(key, 0)
        }
        self._written |= dict.fromkeys(newer, when or time.time())
        merged = {**self.snapshot, **newer}
        self.snapshot = {key: value for key, value in merged.items() if value is not None}


def changes(steps: Sequence[Step]) -> list[tuple[Step, dict[str, str | None]]]:
    """Return the changes to the run's own state, in the order in which they took effect.

    For parallel calls that is not the order of the calls.
    """
    apart = tuple(
        f"{step.id}/" for step in steps if isinstance(step.detail, SpanDetail) and step.detail.isolated
    )
    return [
        (step, step.detail.changes)
        for step in sorted(steps, key=lambda step: step.ended or 0)
        if isinstance(step.detail, ToolDetail | NoteDetail)
        and step.detail.changes
        and not step.id.startswith(apart)
    ]


def files(snapshot: Mapping[str, str]) -> dict[str, str]:
    return {key.removeprefix(FILE): text for key, text in sorted(snapshot.items()) if key.startswith(FILE)}
