"""Applies a run's memory and its forks' edits to the program's requests."""

from dataclasses import dataclass, field, replace

from playground.memory.window import newest
from playground.recorder.apis.common import Piece
from playground.recorder.conversations import Chat, Conversations
from playground.recorder.journal import RecorderJournal
from playground.recorder.record import NotRecorded, RecordedCall
from playground.recorder.requests import AgentRequest
from playground.runtime.agent import Agent
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation, View
from playground.runtime.forks import ForkSettings
from playground.runtime.replay import equal_but_for_secrets
from playground.runtime.step_paths import governs
from storage.records import Entry, Flag, Message, Ranges, Trace, from_ranges, to_ranges

QUESTION_SHARE = 0.25
"""A user's later message is kept in every prompt, as a question, if it takes at most this of the budget."""


@dataclass
class Prompt:
    """What is sent for one request."""

    pieces: tuple[Piece, ...]
    sent: Ranges
    tokens: int
    view: View | None = None
    retrieved: Ranges = ()
    flags: list[Flag] = field(default_factory=list)


class Rewriter:
    """Chooses the prompts of one run."""

    def __init__(self, journal: RecorderJournal, conversations: Conversations, source: Trace | None) -> None:
        self._journal, self._index = journal, conversations.index
        self._forks = journal.fork_settings.forks
        self._edited = {
            digest: found
            for fork in self._forks
            for digest, text in fork.rewrites.items()
            if source and (found := _edited_message(source, digest, text))
        }
        """The messages that forks have edited, as the parent run has them."""
        self._aliases: dict[str, set[str]] = {digest: set() for digest in self._edited}
        """The digests that each has in this run, where a timestamp may have changed it."""

    def recognise(self, chat: Chat, recorded: RecordedCall, request: AgentRequest) -> None:
        """Finds the edited messages in a request, by their places in the recorded one."""
        for digest, edited in self._edited.items():
            for index, (old, new) in enumerate(
                zip(recorded.request.messages, request.messages, strict=False)
            ):
                same = new.role == old.role and equal_but_for_secrets(old.content, edited.content)
                if same and (old.role, old.calls, old.call_id) == (edited.role, edited.calls, edited.call_id):
                    self._aliases[digest].add(new.digest)
                    if new.role == "system":
                        chat.system_edits[digest] = index

    async def prompt(
        self,
        path: str,
        agent: Agent[Context],
        trims: bool,
        chat: Chat,
        request: AgentRequest,
        pieces: tuple[Piece, ...],
        tool_tokens: int,
        to_provider: bool,
    ) -> Prompt:
        """`trims` says that the memory may leave messages out; `to_provider`, that the provider answers."""
        history = chat.history
        whole = Prompt(pieces, history.sent, history.tokens)
        edits = any((fork.rewrites or fork.put_back) and governs(fork, path) for fork in self._forks)
        if not (pieces and (trims or edits)):
            return whole
        budget = min(filter(None, [agent.budget, agent.info.window]), default=None)
        kept = self._for_memory(chat, request, tool_tokens, budget)
        view, kept.retrieved = kept.view(kept.turns), ()
        obstacle = request.api.obstacle(request.fields, pieces) if to_provider else ""
        obstacle = obstacle or "its history is unknown" * (to_provider and request.incomplete)
        if trims and obstacle:
            message = f"The memory cannot rewrite this request, because {obstacle}. It was sent as it was."
            whole.flags.append(Flag("not-rewritten", message))
        elif trims:
            ctx = Context(self._journal, agent, f"{path}/", chat.parent)
            try:
                view = await agent.memory(ctx, kept, budget)
            except NotRecorded:  # The call is answered from the record, so the view is only shown.
                view = await newest(ctx, kept, budget)
        view = self._fork_settings(chat).view_at(kept, view, path)
        view = [kept_entry for entry in view for kept_entry in _sendable(kept, entry, pieces)]
        if [entry.position for entry in view] == list(range(len(pieces))):
            return replace(whole, view=view)
        positions = [self._position(chat, entry) for entry in view]
        self._journal.keep_entries(history.take_new_entries())
        return Prompt(
            tuple(_piece(request, pieces, entry) for entry in view),
            to_ranges(positions),
            sum(entry.tokens for entry in view),
            view,
            to_ranges(p for index in from_ranges(kept.retrieved) if (p := history.view[index]) >= 0),
            whole.flags,
        )

    def _for_memory(
        self, chat: Chat, request: AgentRequest, tool_tokens: int, budget: int | None
    ) -> Conversation:
        prompt, before, kept = chat.history.prompt, chat.in_memory, chat.for_memory
        if not kept or kept.overhead != tool_tokens or prompt[: len(before)] != before:
            old, kept = (
                kept,
                Conversation(chat.history.name, (), tool_tokens, self._index.tokens, lambda _: None),
            )
            kept.external = True
            said = [message for message in before if message.role != "system"]
            if old and [message for message in prompt[: len(before)] if message.role != "system"] == said:
                kept.memory_state, kept.counts = (
                    old.memory_state,
                    old.counts,
                )  # Only the system prompt is new.
                kept.take_stand_ins(old)
        for message in prompt[kept.size :]:
            opening = not kept.turns and not (kept.fixed and kept.fixed[-1].part == "task")
            if message.role == "system" and opening:
                kept.add(message, fixed="system")
            elif (message.role == "user" and opening) or (message.role == "user" and not kept.turns):
                kept.add(message, fixed="task")
            elif message.role == "user" and request.tools and self._is_question(kept, message, budget):
                kept.follow_up(message.content)
            else:
                kept.add(message, same_turn=message.role != "assistant")
        chat.for_memory, chat.in_memory = kept, prompt
        return kept

    def _is_question(self, kept: Conversation, message: Message, budget: int | None) -> bool:
        last = kept.turns[-1][-1].message
        short = not budget or self._index.tokens(message) <= QUESTION_SHARE * budget
        return last.role == "assistant" and not (last.calls or message.image) and short

    def _fork_settings(self, chat: Chat) -> ForkSettings:
        """Returns the forks with their edits under the digests that the messages have in this prompt."""

        def digests(digest: str) -> set[str]:
            place = chat.system_edits.get(digest)
            here = [] if place is None else chat.history.prompt[place : place + 1]
            return {digest, *self._aliases.get(digest, ()), *(m.digest for m in here if m.role == "system")}

        return ForkSettings(
            tuple(
                replace(fork, rewrites={one: text for d, text in fork.rewrites.items() for one in digests(d)})
                for fork in self._forks
            )
        )

    def _position(self, chat: Chat, entry: Entry) -> int:
        """Returns the place in the stored history of an entry that a memory or an edit has chosen or made."""
        history = chat.history
        if not entry.stand_in:
            return history.view[entry.position]
        spans = (history.entry(history.view[index]).span for index in from_ranges(entry.replaces))
        replaces = sorted({position for span in spans for position in from_ranges(span)})
        return history.stand_in(entry.message, entry.stand_in, entry.part, replaces)


def _replaced_index(entry: Entry) -> int | None:
    """Returns the index of the one message of which a stand-in is another version."""
    one_for_one = entry.stand_in in ("cut", "mask", "edit") and entry.part not in ("summary", "memory")
    return entry.replaces[0][0] if one_for_one and entry.replaces else None


def _sendable(kept: Conversation, entry: Entry, pieces: tuple[Piece, ...]) -> list[Entry]:
    """The result of a tool that the provider ran is part of its reply, and so cannot be shortened."""
    if (index := _replaced_index(entry)) is None or pieces[index].items:
        return [entry]
    return [one for turn in kept.turns for one in turn if one.position == index]


def _piece(request: AgentRequest, pieces: tuple[Piece, ...], entry: Entry) -> Piece:
    if not entry.stand_in:
        return pieces[entry.position]
    if (index := _replaced_index(entry)) is not None:
        return request.with_text(pieces[index], entry.message)
    return Piece(entry.message, (request.api.item(entry.message),))


def _edited_message(source: Trace, digest: str, text: str) -> Message | None:
    """Finds the message that an edit replaces. In a fork of a fork it may have another digest by now."""
    if found := next((entry.message for entry in source.entries if entry.message.digest == digest), None):
        return found
    places = {(entry.conversation, entry.position): entry.message for entry in source.entries}
    edits = (e for e in source.entries if e.stand_in == "edit" and e.replaces and e.message.content == text)
    return next((places[edit.conversation, edit.replaces[0][0]] for edit in edits), None)
