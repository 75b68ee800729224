"""Works out which prompts belong to one conversation, and rebuilds its history.

Of another program, only each call's whole prompt is known.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import groupby, takewhile
from operator import eq

from rapidfuzz import fuzz

from playground.models import token_counts
from storage.records import Entry, Message, Part, Ranges, StandIn, changed, from_ranges, to_ranges

Origin = Callable[[int, Message], tuple[int | None, str | None]]
"""For a message at an index of the prompt: the step that produced it and, for a tool's, its whole output."""
PROBE_CHARACTERS = 30
SUMMARY = re.compile(r"\b(?:summary|summari[sz]ed|compacted|condensed)\b", re.I)
_REMINDER = re.compile(r"\b(?:left|remaining|remember|reminder)\b", re.I)
_ID_OR_TIME = re.compile(r"(?<![\w-])[\w-]*\d[\w-]*")
SAMPLES, SAMPLE_CHARACTERS = 4, 60

_ASKS_FOR_SUMMARY = re.compile(
    r"\b(?:summari[sz]e|(?:write|create|give|provide|produce|make|extend)\b[^.\n]{0,40}summary)\b", re.I
)


class MessageIndex:
    """Caches each message's key and token count, since a live run is reconstructed many times."""

    def __init__(self) -> None:
        self._keys: dict[int, tuple[Message, int]] = {}
        """By the message's `id()`. Holding the message keeps that id from being reused."""
        self._numbers: dict[Hashable, int] = {}
        self._tokens: dict[int, int] = {}

    def key(self, message: Message) -> int:
        """Returns a number that is equal for messages with the same content."""
        if not (seen := self._keys.get(id(message))):
            calls = tuple((call.id, call.name, "".join(call.arguments.split())) for call in message.calls)
            said = (message.role, message.content.strip(), calls, message.call_id)
            seen = self._keys[id(message)] = message, self._numbers.setdefault(said, len(self._numbers) + 1)
        return seen[1]

    def tokens(self, message: Message) -> int:
        if (key := self.key(message)) not in self._tokens:
            self._tokens[key] = _sampled_tokens(message)
        return self._tokens[key]


def _sampled_tokens(message: Message) -> int:
    """Estimates a long text from samples. Counting all of it would be a tenth of the work of an import."""
    text = message.content
    if len(text) <= 2 * SAMPLES * SAMPLE_CHARACTERS:
        return token_counts.message_tokens(message)
    sample = "".join(text[i * len(text) // SAMPLES :][:SAMPLE_CHARACTERS] for i in range(SAMPLES))
    rest = token_counts.message_tokens(changed(message, content=""))
    return rest + round(token_counts.text_tokens(sample) * len(text) / len(sample))


def same_reply(reply: Message, message: Message) -> bool:
    """Whether a message in a prompt is this earlier reply.

    Frameworks give calls ids, drop the text beside them, and add the observation to a reply's text.
    """
    if reply is message:
        return True
    if message.role != "assistant" or [c.name for c in reply.calls] != [c.name for c in message.calls]:
        return False
    if reply.calls:
        return all(
            a.id == b.id or not (a.id and b.id) for a, b in zip(reply.calls, message.calls, strict=True)
        )
    one, other = reply.content.strip(), message.content.strip()
    return one == other or (min(len(one), len(other)) >= PROBE_CHARACTERS and (one in other or other in one))


class History:
    """The history of one conversation, rebuilt from its prompts one after another."""

    def __init__(self, name: str, message_index: MessageIndex) -> None:
        self.name = name
        self.prompt: tuple[Message, ...] = ()
        self.reply: Message | None = None
        """The reply to that prompt. It joins the history in the form that the next prompt gives it."""
        self.last_call = ""
        self.last_made = 0
        """The key of the newest reply or result in the history."""
        self.offered: Ranges = ()
        self.sent: Ranges = ()
        self.tokens = 0
        """The size of the latest prompt."""
        self._index = message_index
        self._entries: list[Entry] = []
        self._stand_ins: dict[tuple[int, Ranges], Entry] = {}
        self._places: dict[int, list[int]] = defaultdict(list)
        self.view: list[int] = []
        """The position of each message of the latest prompt."""
        self._reply_step = 0
        self._new: list[Entry] = []

    @property
    def entries(self) -> list[Entry]:
        return [*self._entries, *self._stand_ins.values()]

    def take_new_entries(self) -> list[Entry]:
        """Returns the entries made since this was last called, for a run that is stored as it goes."""
        new, self._new = self._new, []
        return new

    def entry(self, position: int) -> Entry:
        return self._entries[position] if position >= 0 else list(self._stand_ins.values())[-position - 1]

    def holds(self, message: Message) -> bool:
        return self._index.key(message) in self._places

    def is_extended_by(self, prompt: tuple[Message, ...]) -> bool:
        """Whether a prompt starts with the last one and goes on.

        The very same prompt is another sample, unless the last call gave no reply.
        """
        size = len(self.prompt)
        return 0 < size <= len(prompt) - bool(self.reply) and prompt[:size] == self.prompt

    def index_of_reply(self, prompt: tuple[Message, ...]) -> int | None:
        """Returns where the last reply is in a prompt.

        The start that it shares with the last one is skipped.
        """
        if not self.reply:
            return None
        shared = sum(1 for _ in takewhile(bool, map(eq, prompt, self.prompt)))
        replies = (i for i in reversed(range(shared, len(prompt))) if prompt[i].role == "assistant")
        return next((i for i in replies if same_reply(self.reply, prompt[i])), None)

    def is_rewritten_in(self, prompt: tuple[Message, ...]) -> bool:
        """Whether the last reply was added to the text of the last message, as to a scratchpad."""
        if not (self.reply and (said := self.reply.content.strip()) and prompt[:-1] == self.prompt[:-1]):
            return False
        before, now = self.prompt[-1].content.rstrip(), prompt[-1].content
        return len(before) >= PROBE_CHARACTERS and now.startswith(before) and said in now[len(before) :]

    def add_prompt(self, prompt: tuple[Message, ...], origin: Origin) -> None:
        """Adds the next prompt: first what it kept of the history, and then what is new."""
        if prompt[: len(self.prompt)] == self.prompt:
            seen = len(self.prompt)
        elif self.is_rewritten_in(prompt):
            # The longer text holds all of the shorter, so that was not dropped.
            seen, self.tokens = len(prompt) - 1, self.tokens - self._index.tokens(self.prompt[-1])
            self._withdraw(self.view.pop())
            self.sent = to_ranges(self.view)
        else:
            self.view = self._old_positions(prompt)
            seen, self.sent = len(self.view), to_ranges(self.view)
            self.tokens = sum(map(self._index.tokens, prompt[:seen]))
        size, first = len(self._entries), not self._entries
        task = task_index(prompt) if first else None
        for index, message in enumerate(prompt[seen:], seen):
            step, output = origin(index, message)
            if self.reply and message.role == "assistant" and (not step or same_reply(self.reply, message)):
                step, self.reply = self._reply_step, None
            part = "task" if index == task else _part(message, output is not None)
            if output and _is_cut(message.content, output):
                whole = self._append(
                    Message(message.role, output, (), message.call_id, message.tool), part, step
                )
                self.view.append(self.stand_in(message, "cut", part, [whole]))
            else:
                self.view.append(self._append(message, part, step))
        self.prompt = prompt
        self.tokens += sum(map(self._index.tokens, prompt[seen:]))
        self.sent = join_ranges(self.sent, to_ranges(self.view[seen:]))
        self.offered = join_ranges(self.offered, to_ranges(range(size, len(self._entries))))

    def set_reply(self, call: str, reply: Message | None, step: int) -> None:
        self.last_call, self.reply, self._reply_step = call, reply, step

    def close(self, results: Sequence[tuple[Message, int]]) -> None:
        if self.reply:
            self._append(self.reply, "history", self._reply_step)
        for message, step in results:
            self._append(message, "result", step)

    def _old_positions(self, prompt: tuple[Message, ...]) -> list[int]:
        """Returns the positions of the prompt's first messages, which are old or stand in for old ones."""
        end = self.index_of_reply(prompt)
        found = self._matched(prompt[:end])
        if end is None:
            last = max((i for i, position in enumerate(found) if position is not None), default=-1)
            rest = self._entries[(found[last] or 0) + 1 :] if last >= 0 else self._entries
            # With the newest turns gone too, the first new message is what took their place.
            replaced = any(entry.message.role == "assistant" for entry in rest)
            found = found[: last + 1 + replaced]
        # A reminder that ends every prompt has moved, and was not dropped.
        if (
            self._entries
            and (newest := len(self._entries) - 1) not in found
            and _is_reminder(self.prompt, prompt)
        ):
            self._withdraw(newest)
        unsent = sorted(set(from_ranges(self.offered)).difference(found)) if None in found else []
        view: list[int] = []
        for is_new, group in groupby(enumerate(found), lambda pair: pair[1] is None):
            indices = [index for index, _ in group]
            if not is_new:
                view += [found[index] or 0 for index in indices]
                continue
            low, high = max(view, default=-1), next(iter(found[indices[-1] + 1 :]), None)
            between = [p for p in unsent if p > low and (high is None or p < high)]
            view += self._add_stand_ins([prompt[index] for index in indices], between, unsent)
        return view

    def _withdraw(self, position: int) -> None:
        """Takes a message out of what is offered, so that it counts neither as sent nor as dropped."""
        first, last = self.offered[-1] if self.offered else (0, -1)
        if position == last:
            self.offered = (*self.offered[:-1], *[(first, last - 1)] * (first < last))

    def _matched(self, messages: tuple[Message, ...]) -> list[int | None]:
        """Matches messages to rising positions in the history.

        Of equal ones, it prefers one in the last prompt.
        """
        found: list[int | None] = []
        last, held = -1, set(self.view)
        for message in messages:
            places = self._places.get(self._index.key(message), [])
            later = places[bisect_right(places, last) :]
            found.append(position := next((p for p in later if p in held), later[-1] if later else None))
            last = last if position is None else position
        return found

    def _add_stand_ins(self, messages: list[Message], between: list[int], unsent: list[int]) -> list[int]:
        """Enters messages that took the place of old ones, and returns their positions.

        `between` is what is missing at their place in the prompt, and `unsent` is all that is missing.
        """
        old = [self._entries[position] for position in between]
        one_for_one = [entry.message.role for entry in old] == [message.role for message in messages]
        originals: list[Entry | None] = []
        for i, message in enumerate(messages):
            alike = (e for e in reversed(old) if _is_version_of(message, e.message) and e not in originals)
            originals.append(old[i] if one_for_one else next(alike, None))
        rest = sorted(set(between or unsent) - {original.position for original in originals if original})
        view = []
        for message, original in zip(messages, originals, strict=True):
            if original:
                view.append(
                    self.stand_in(
                        message, _stand_in_kind(message, original.message), original.part, [original.position]
                    )
                )
            elif rest:
                view.append(self.stand_in(message, "summary", "summary", rest))
            else:
                view.append(self.stand_in(message, "note", "memory", []))
        return view

    def _append(self, message: Message, part: Part, step: int | None) -> int:
        position, key = len(self._entries), self._index.key(message)
        self._entries.append(Entry(self.name, position, part, self._index.tokens(message), message, step))
        self._new.append(self._entries[-1])
        self._places[key].append(position)
        self.last_made = key if step else self.last_made
        return position

    def stand_in(self, message: Message, how: StandIn, part: Part, positions: list[int]) -> int:
        key = (self._index.key(message), replaces := to_ranges(positions))
        if key not in self._stand_ins:
            position, tokens = -len(self._stand_ins) - 1, self._index.tokens(message)
            self._stand_ins[key] = Entry(self.name, position, part, tokens, message, None, how, replaces)
            self._new.append(self._stand_ins[key])
        return self._stand_ins[key].position


def task_index(prompt: tuple[Message, ...]) -> int | None:
    """Returns the index of the user's last message, or of the one before if that is a short reminder."""
    asked = [i for i, message in enumerate(prompt) if message.role == "user"]
    if not asked:
        return None
    last, before = prompt[asked[-1]].content, asked[-1] - 1
    aside = before in asked and "?" not in last and len(last) < 80 and _REMINDER.search(last)
    return before if aside else asked[-1]


def _is_reminder(before: tuple[Message, ...], prompt: tuple[Message, ...]) -> bool:
    """Whether both end in nearly the same words, which follow something other than a reply."""
    old, new = before[-1], prompt[-1]
    if old.role != new.role or old.role not in ("user", "system") or len(before) < 2:
        return False
    return before[-2].role != "assistant" and fuzz.ratio(old.content[:500], new.content[:500]) > 80


def _part(message: Message, is_result: bool) -> Part:
    if message.role == "system":
        return "system"
    return "result" if is_result or message.role == "tool" else "history"


def _is_cut(text: str, whole: str) -> bool:
    return len(text) + PROBE_CHARACTERS < len(whole) and text[:PROBE_CHARACTERS] == whole[:PROBE_CHARACTERS]


def _is_version_of(message: Message, old: Message) -> bool:
    if message.role != old.role:
        return False
    ids = [message.call_id, *(call.id for call in message.calls)]
    if any(ids):
        return ids == [old.call_id, *(call.id for call in old.calls)]
    return message.content[:PROBE_CHARACTERS] == old.content[:PROBE_CHARACTERS]


def _stand_in_kind(message: Message, old: Message) -> StandIn:
    if message.role == "system" or len(message.content) >= len(old.content):
        return "edit"
    return "cut" if message.content[:PROBE_CHARACTERS] == old.content[:PROBE_CHARACTERS] else "mask"


def join_ranges(ranges: Ranges, more: Ranges) -> Ranges:
    if ranges and more and 0 < more[0][0] == ranges[-1][1] + 1:
        return (*ranges[:-1], (ranges[-1][0], more[0][1]), *more[1:])
    return (*ranges, *more)


def find_history(
    recent: Sequence[History], prompt: tuple[Message, ...], index: MessageIndex, partial: bool = False
) -> History | None:
    """Returns the conversation that a prompt continues. One that is `partial` can only extend one."""
    extended = [history for history in recent if history.is_extended_by(prompt)]
    for history in extended:
        if not history.reply or same_reply(history.reply, prompt[len(history.prompt)]):
            return history
    if partial or not recent:
        return None
    alike = [history for history in recent if same_agent(history.prompt, prompt)]
    keys = set(map(index.key, prompt))
    tests: list[Iterable[History]] = [
        (history for history in recent if has_only_results(history, prompt)),
        (history for history in alike if history.index_of_reply(prompt) is not None),
        extended,
        (history for history in alike if history.last_made in keys or history.is_rewritten_in(prompt)),
        (history for history in alike if history.last_made and _is_compacted(history, prompt)),
    ]
    return next((history for sign in tests for history in sign), None)


def has_only_results(history: History, prompt: tuple[Message, ...]) -> bool:
    """Whether the prompt has only the results of the last reply, as when the provider holds the history."""
    first = next((message for message in prompt if message.role != "system"), None)
    calls = {call.id for call in history.reply.calls} if history.reply else set()
    answers = first is not None and first.role == "tool" and first.call_id in calls
    return answers and all(message.role != "assistant" for message in prompt)


def same_agent(before: tuple[Message, ...], prompt: tuple[Message, ...]) -> bool:
    """Whether two prompts have nearly the same system prompt. A new one means another agent.

    It may change a little, as with the date, or grow at its end.
    """
    if not before or "system" not in (before[0].role, prompt[0].role):
        return bool(before)
    if before[0] is prompt[0]:
        return True
    if before[0].role != prompt[0].role:
        return before[0].role != "system" and bool(SUMMARY.search(prompt[0].content))
    one, other = (SUMMARY.split(messages[0].content[:2000], 1)[0] for messages in (before, prompt))
    if one and other.startswith(one.strip()):
        return True
    return fuzz.ratio(one, other) > 80 or _ID_OR_TIME.sub("", one) == _ID_OR_TIME.sub("", other)


def _is_compacted(history: History, prompt: tuple[Message, ...]) -> bool:
    """Whether the prompt restarts with a message that calls itself a summary, and does not ask for one."""
    new = [message.content[:300] for message in prompt if not history.holds(message)]
    return len(prompt) < len(history.prompt) + 2 and any(
        SUMMARY.search(text) and not _ASKS_FOR_SUMMARY.search(text) for text in new
    )
