"""The steps of the program's own tools, which are read from a reply's calls and a later request's results."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from playground.parsing.loose_json import parse, record
from playground.recorder.apis.common import Piece
from playground.recorder.journal import RecorderJournal
from playground.recorder.record import AgentRecord
from playground.recorder.requests import AgentRequest
from playground.runtime.journal import flagged
from playground.runtime.replay import equal_but_for_secrets, text_difference
from storage.records import Message, Step, StepStatus, ToolCall, ToolDetail, changed

MAX_OPEN_CALLS = 500
MIN_QUOTED_CHARACTERS = 4
"""The shortest argument by which a sub-agent's prompt is traced to the tool call that started it."""
HOSTED = "hosted"
"""The kind of flag on a call to a tool that the provider ran."""


@dataclass(eq=False)
class _OpenCall:
    step: Step
    call: ToolCall
    conversation: str


class ToolSteps:
    """The tool calls of one run. In a rerun, it puts recorded and edited results in place of new ones."""

    def __init__(
        self, journal: RecorderJournal, record: AgentRecord | None, new_id: Callable[[], str]
    ) -> None:
        self._journal, self._record, self._new_id = journal, record, new_id
        self._open: list[_OpenCall] = []
        self._swaps: dict[tuple[str, int], tuple[Message, bool]] = {}
        """A result and whether it is an error, by the digest and the occurrence of the one it replaces."""
        self.numbers: dict[str, int] = {}
        """The step that gave each result, by the result's digest."""

    def begin(self, reply: Sequence[Piece], caller: Step, conversation: str, ids: Sequence[str]) -> list[str]:
        """Adds a step for each call of a reply, and returns their ids. `ids` are those of a reused reply."""
        hosted, made = {piece.message.call_id: piece for piece in reply[1:]}, []
        for index, call in enumerate(reply[0].message.calls if reply else ()):
            known = (
                self._record
                if self._record and index < len(ids) and self._record.keeps_id(ids[index])
                else None
            )
            made.append(id := ids[index] if known else self._new_id())
            step = Step(id, caller.parent_id, call.name, ToolDetail(call.arguments))
            if recorded := known and known.reused_tool(id):
                step = changed(recorded, parent_id=caller.parent_id, reused=True)
            elif written := self._journal.fork_settings.output_at(id):
                step = _ended(step, Message("tool", written.content, call_id=call.id, tool=call.name))
                step = flagged(step, "edited", "A person wrote this result. The program's own is not sent.")
            elif result := hosted.get(call.id):
                step = flagged(
                    _ended(step, result.message, result.failed), HOSTED, "The provider ran this tool."
                )
            step = self._journal.begin(step)
            if result := hosted.get(call.id):
                self.numbers[result.message.digest] = step.number
            else:
                self._open.append(_OpenCall(step, call, conversation))
        while len(self._open) > MAX_OPEN_CALLS:
            self._close(self._open.pop(0), "done")
        return made

    def take_results(self, request: AgentRequest, conversation: str, seen: int) -> None:
        """Ends the steps whose results a request holds past its first `seen` messages."""
        messages, fresh = request.messages, True
        for index in reversed(range(seen, len(messages))):
            if not self._open:
                return
            piece = request.pieces[index]
            fresh &= piece.message.role != "assistant"
            if piece.message.role == "tool" and piece.items:
                calls = (call for at in reversed(range(index)) for call in messages[at].calls)
                call = next((call for call in calls if call.id == piece.message.call_id), None)
                if found := self._find(piece.message, call, conversation, fresh):
                    self._open.remove(found)
                    self._end(found.step, piece, lambda: messages[:index].count(piece.message))  # noqa: B023

    def swapped(self, request: AgentRequest) -> tuple[Piece, ...]:
        """Returns a request's pieces with recorded and edited results. With none, it is the same tuple."""
        if not self._swaps:
            return request.pieces
        pieces, seen, any_swapped = list(request.pieces), Counter[str](), False
        for index, piece in enumerate(pieces):
            if piece.message.role == "tool" and piece.items:
                if swap := self._swaps.get((digest := piece.message.digest, seen[digest])):
                    pieces[index], any_swapped = (
                        request.with_text(replace(piece, failed=swap[1]), swap[0]),
                        True,
                    )
                seen[piece.message.digest] += 1
        return tuple(pieces) if any_swapped else request.pieces

    def starter_of(self, prompt: Sequence[Message]) -> str | None:
        """Returns the running tool call whose argument a new conversation's prompt quotes."""
        texts = [message.content for message in prompt if message.role in ("system", "user")]
        best, longest = None, MIN_QUOTED_CHARACTERS - 1
        for one in self._open:
            for value in record(parse(one.call.arguments)).values():
                if isinstance(value, str) and len(value) > longest and any(value in text for text in texts):
                    best, longest = one.step.id, len(value)
        return best

    def close(self, status: StepStatus) -> None:
        """Ends the steps whose results never reached a model."""
        while self._open:
            self._close(self._open.pop(), status)

    def _close(self, one: _OpenCall, status: StepStatus) -> None:
        if one.step.status == "running":
            step = changed(one.step, status=status, ended=one.step.started)
            self._journal.save(
                flagged(step, "no-result", "The program sent no result of this call to a model.")
            )

    def _find(
        self, result: Message, call: ToolCall | None, conversation: str, fresh: bool
    ) -> _OpenCall | None:
        """Some servers give every call the same id, and some frameworks give calls new ones."""
        best, most = None, (False, False, False)
        for one in self._open:
            own, same_id = one.conversation == conversation, one.call.id == result.call_id
            same_call = call is not None and (call.name, call.arguments) == (
                one.call.name,
                one.call.arguments,
            )
            fits = (same_id and (own or same_call or not call)) or (same_call and fresh)
            if fits and (own, same_id, same_call) >= most:
                best, most = one, (own, same_id, same_call)
        return best

    def _end(self, step: Step, piece: Piece, occurrence: Callable[[], int]) -> None:
        result = piece.message
        if step.status == "running":
            self._journal.save(_ended(step, result, piece.failed))
        elif step.output and not equal_but_for_secrets(step.output.content, result.content):
            if step.reused and not any(flag.kind == "edited" for flag in step.flags):
                difference = text_difference("Its result", step.output.content, result.content)
                step = changed(step, flags=tuple(flag for flag in step.flags if flag.kind != "differs"))
                self._journal.save(flagged(step, "differs", f"{difference}. The recorded one is used."))
            assert step.output
            result = replace(result, content=step.output.content)
            self._swaps[piece.message.digest, occurrence()] = result, bool(step.error)
        self.numbers[result.digest] = step.number


def _ended(step: Step, result: Message, failed: bool = False) -> Step:
    now, error = time.time(), (result.content or "The tool failed.") if failed else None
    status = "failed" if failed else "done"
    return changed(step, status=status, started=step.started or now, ended=now, output=result, error=error)
