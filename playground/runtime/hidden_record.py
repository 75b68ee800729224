"""Matches requests with a record in which secrets were hidden.

A step's hash is that of the request as it was made. A rerun builds its requests from the stored texts,
so where those lack a secret the hashes differ, and the texts are compared instead.
"""

from functools import cached_property

from playground.runtime.model import Request
from storage.records import (
    Entry,
    Message,
    ModelDetail,
    Step,
    ToolDetail,
    ToolSchema,
    Trace,
    changed,
    encode,
    from_ranges,
)
from storage.secrets import MARKER


def alike(one: str | None, other: str | None) -> bool:
    """Whether two texts are equal but for secrets that are hidden in either."""
    if one == other or one is None or other is None:
        return one == other
    return _fits(one, other) or _fits(other, one)


def _fits(hidden: str, text: str) -> bool:
    first, *rest = MARKER.split(hidden)
    if not (rest and text.startswith(first)):
        return False
    position = len(first)
    for piece in rest[:-1]:
        if (position := text.find(piece, position + 1)) < 0:
            return False
        position += len(piece)
    return text.endswith(rest[-1]) and len(text) - len(rest[-1]) > position


class HiddenRecord:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def same_request(self, recorded: Step, step: Step, asked: Request | None) -> bool:
        """Always False for a run in which nothing was hidden: there, only the hash counts."""
        if recorded.kind != step.kind or not self._hides_secrets:
            return False
        match recorded.detail, step.detail:
            case ModelDetail() as old, ModelDetail() as new:
                return asked is not None and self._same_call(old, new, asked)
            case ToolDetail() as before, ToolDetail() as now:
                edited = any(flag.kind == "edited" for flag in recorded.flags)
                return alike(recorded.name, step.name) and (edited or alike(before.arguments, now.arguments))
        return True  # The other steps follow from the calls, and may quote any piece of a secret.

    @cached_property
    def _hides_secrets(self) -> bool:
        return bool(MARKER.search(encode(self._trace)))

    @cached_property
    def _entries(self) -> dict[tuple[str, int], Entry]:
        return {(entry.conversation, entry.position): entry for entry in self._trace.entries}

    def _same_call(self, old: ModelDetail, new: ModelDetail, asked: Request) -> bool:
        sent = [self._entries[old.conversation, position] for position in from_ranges(old.sent)]
        tools = (self._trace.toolsets.get(old.toolset or "", ()), asked.tools)
        return (
            len(sent) == len(asked.messages)
            and alike(encode(changed(old.sampling, seed=0)), encode(changed(new.sampling, seed=0)))
            and alike(*(encode(schemas, tuple[ToolSchema, ...]) for schemas in tools))
            and all(map(_same_message, sent, asked.messages))
        )


def _same_message(entry: Entry, now: Message) -> bool:
    before = entry.message
    if before.digest == now.digest:
        return True
    if entry.stand_in in ("cut", "mask"):  # A marker is not as long as its secret, so the cut has moved.
        return before.role == now.role
    return alike(encode(before), encode(now))
