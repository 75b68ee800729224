"""Sorts an imported run's model calls into conversations."""

from collections import defaultdict
from collections.abc import Callable
from itertools import dropwhile

from playground.analysis.history import History, MessageIndex, find_history, has_only_results
from playground.traces.records import PlacedPrompt, SessionLog, Span
from playground.traces.tool_pairs import ToolPairs
from storage.records import Entry, Message

MAX_CANDIDATES = 20


def logged_entries(log: SessionLog, numbers: dict[str, int], index: MessageIndex) -> tuple[Entry, ...]:
    """Returns the entries of a run whose log states its conversations."""
    entries = (
        Entry(
            *(one.conversation, one.position, one.part, index.tokens(one.message), one.message),
            *(numbers.get(one.span or ""), one.stand_in, one.replaces),
        )
        for one in log.messages
    )
    return tuple(sorted(entries, key=lambda entry: (entry.conversation, entry.position)))


class Conversations:
    """Sorts a run's model calls into conversations. Add them in order."""

    def __init__(self, pairs: ToolPairs, numbers: dict[str, int], message_index: MessageIndex) -> None:
        self._pairs, self._numbers, self._index = pairs, numbers, message_index
        self._all: list[History] = []
        self._recent: dict[str, list[History]] = defaultdict(list)
        self._authors: dict[object, int] = {}
        """The step that last produced each message, for when another agent is handed it."""

    def add(self, span: Span, agent: str) -> PlacedPrompt:
        recent, prompt = self._recent[agent], span.prompt
        history = find_history(recent, prompt, self._index, bool(span.gap)) if prompt else None
        if history:
            recent.remove(history)
        else:
            self._all.append(history := History(f"c{len(self._all)}", self._index))
        recent[:] = [history, *recent[: MAX_CANDIDATES - 1]]
        if history.reply and has_only_results(history, prompt):
            prompt = (*history.prompt, history.reply, *dropwhile(lambda m: m.role == "system", prompt))
        history.add_prompt(prompt, self._origins(span, len(prompt) - len(span.prompt)))
        history.set_reply(span.id, span.reply, self._numbers[span.id])
        if span.reply:
            self._authors[self._index.key(span.reply)] = self._numbers[span.id]
        return PlacedPrompt(history.name, history.offered, history.sent, history.tokens)

    def entries(self) -> tuple[Entry, ...]:
        """Returns every entry.

        Each conversation ends with its last reply and the results that no call read.
        """
        unread: dict[str, list[tuple[Message, int]]] = {history.last_call: [] for history in self._all}
        for use in self._pairs.uses:
            if use.caller and use.caller.id in unread and use.span and use.span.output is not None:
                result = Message("tool", use.span.output, call_id=use.id, tool=use.name)
                unread[use.caller.id].append((result, self._numbers[use.span.id]))
        for history in self._all:
            history.close(unread[history.last_call])
        every = (entry for history in self._all for entry in history.entries)
        return tuple(sorted(every, key=lambda entry: (entry.conversation, entry.position)))

    def _origins(self, span: Span, shift: int) -> Callable[[int, Message], tuple[int | None, str | None]]:
        def origin(index: int, message: Message) -> tuple[int | None, str | None]:
            key = self._index.key(message)
            if (use := self._pairs.carried.get((span.id, index - shift))) and use.span:
                self._authors[key] = self._numbers[use.span.id]
                return self._authors[key], use.span.output or ""
            return self._authors.get(key), None

        return origin
