"""One agent's history and its token counts. It only grows; memory chooses what of it the model sees."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import accumulate, chain, pairwise

from storage.records import (
    Entry,
    Message,
    ModelDetail,
    Part,
    Ranges,
    StandIn,
    Step,
    ToolSchema,
    changed,
    toolset_digest,
)

MAX_RATIO = 8
"""A report further from the estimate than this says nothing about how the server counts text."""
MAX_PREAMBLE, MAX_TOOL_PREAMBLE = 80, 600
"""The tokens that a server may add to a prompt unseen, without and with tools."""
View = list[Entry]
"""What the model sees on one call, in order."""


class TokenCounts:
    """Corrects estimated message sizes by the usage that the server reports.

    What a report adds to the messages measured so far is the size of those that were sent for the first time.
    A message that has not been sent yet is its estimate times the ratio seen for its tool or role.

    Only stored estimates and stored usage go in, so a replay or a fork works out the same sizes. A change to
    this arithmetic would stop stored runs from replaying.
    """

    def __init__(self, overhead: int, scale: float = 1.0) -> None:
        self.scale = scale
        """Measured tokens for each estimated one, over all kinds of text."""
        self.overhead = self._estimated_overhead = overhead
        self._estimates: dict[int, int] = {}
        self._measured: dict[int, int] = {}
        self._sums: dict[str, tuple[float, float]] = {}
        """Measured and estimated tokens by source, the latest weighing most. Under "" are those of all."""
        self._model: str | None = None
        self._reasoning = 0

    def copy(self) -> "TokenCounts":
        other = copy(self)
        other._estimates, other._measured, other._sums = (
            {**self._estimates},
            {**self._measured},
            {**self._sums},
        )
        return other

    def sized(self, entry: Entry) -> Entry:
        """Return the entry with its best known count. The first count seen at a position is its estimate."""
        estimate = self._estimates.setdefault(entry.position, entry.tokens)
        if (tokens := self._measured.get(entry.position)) is None:
            measured, estimated = self._sums.get(_source(entry), (self.scale, 1))
            tokens = round(estimate * measured / estimated)
        return entry if tokens == entry.tokens else changed(entry, tokens=tokens)

    def learn(self, view: Sequence[Entry], call: Step) -> list[Entry]:
        """Take in the usage of a call that sent this view. Returns the entries that it has measured."""
        usage, detail = call.usage, call.detail
        assert isinstance(detail, ModelDetail)
        if not usage or usage.estimated or any(flag.kind == "prompt-cut" for flag in call.flags):
            return []
        if first := detail.model != self._model:
            self._measured, self._sums, self.overhead = {}, {}, self._estimated_overhead
        fresh = [self.sized(entry) for entry in view if entry.position not in self._measured]
        estimated = sum(self._estimates[entry.position] for entry in fresh)
        expected = sum(entry.tokens for entry in fresh)
        added = usage.input_tokens - self.overhead - sum(self._measured.get(e.position, 0) for e in view)
        reasoning, self._reasoning = self._reasoning, usage.reasoning_tokens or 0
        # Two things are read that no message shows: the server's preamble, and reasoning sent back encrypted.
        thinker = next((entry for entry in fresh if entry.message.echo), None)
        unseen = (
            (MAX_TOOL_PREAMBLE if self.overhead else MAX_PREAMBLE) if first else reasoning * bool(thinker)
        )
        unseen = min(unseen, max(added - expected, 0))
        if first and added < expected:  # The tools may take less than their estimate, too.
            unseen = self.overhead * (added - expected) // (expected + self.overhead)
        added -= unseen
        if not expected or added * MAX_RATIO < estimated:
            return []
        self._model = detail.model
        ends = (added * end // expected for end in accumulate(entry.tokens for entry in fresh))
        for entry, (start, end) in zip(fresh, pairwise([0, *ends]), strict=True):
            self._measured[entry.position] = end - start
        if added <= estimated * MAX_RATIO:
            self._update_ratios(fresh)
        if first:
            self.overhead += unseen
        elif thinker:
            self._measured[thinker.position] += unseen
        return list(map(self.sized, fresh))

    def _update_ratios(self, fresh: list[Entry]) -> None:
        for source in {"", *map(_source, fresh)}:
            own = [entry.position for entry in fresh if source in ("", _source(entry))]
            measured, estimated = self._sums.get(source, (0, 0))
            measured = measured / 2 + sum(self._measured[position] for position in own)
            estimated = estimated / 2 + sum(self._estimates[position] for position in own)
            if measured and estimated:
                self._sums[source] = measured, estimated
                self.scale = self.scale if source else measured / estimated


def _source(entry: Entry) -> str:
    return f"{entry.message.role} {entry.message.tool}"


class Conversation:
    """The messages of one agent: a fixed opening, then turns."""

    def __init__(
        self,
        id: str,
        tools: tuple[ToolSchema, ...],
        overhead: int,
        count: Callable[[Message], int],
        keep: Callable[[Entry], None],
        edited: Callable[[Message], Message] = lambda message: message,
    ) -> None:
        """`edited` gives what a person wants sent in place of a system prompt, an example or a task."""
        self.id = id
        self.root = id
        """The id of the first conversation in the line of copies that led to this one."""
        self.tools = tools
        self.toolset = toolset_digest(tools) if tools else None
        self.overhead = overhead
        self.counts = TokenCounts(overhead)
        """Entries are stored with their counts as made. Memory sees them with these corrections."""
        self.fixed: list[Entry] = []
        """The system prompt, worked examples and task, which every view holds."""
        self.turns: list[list[Entry]] = []
        """The later messages. A call and its results are one turn, and are kept or dropped together."""
        self.question: Entry | None = None
        """The follow-up being worked on. It is a turn like any other, but every view holds it."""
        self.retrieved: Ranges = ()
        """Set by a memory: what it fetched back for the view that it is returning."""
        self.memory_state: object = None
        """Whatever the memory keeps. Replace it rather than change it, since copies of the chat share it."""
        self.external = False
        """Whether a user's own program holds it, so that the model cannot be given a memory's tools."""
        self.calls_seen: Counter[str] = Counter()
        self.last_reply: Step | None = None
        self.size = 0
        self._said: list[Entry] = []
        self._stand_ins: dict[tuple[str, StandIn, Ranges], Entry] = {}
        self._count = count
        self._keep = keep
        self._edited = edited

    @property
    def fixed_tokens(self) -> int:
        return self.counts.overhead + tokens(self.fixed) + (self.question.tokens if self.question else 0)

    @property
    def task(self) -> str:
        return (self.question or self.fixed[-1]).message.content

    def view(self, turns: Iterable[list[Entry]]) -> View:
        """Return the fixed part, followed by these turns and any follow-up question."""
        entries = [entry for turn in turns for entry in turn]
        if question := self.question:
            entries = [entry for entry in entries if entry.span != question.span]
            later = (i for i, e in enumerate(entries) if e.span and e.span[0][0] > question.position)
            entries.insert(next(later, len(entries)), question)
        return [*self.fixed, *entries]

    def is_question(self, turn: list[Entry]) -> bool:
        return self.question is not None and turn[0].position == self.question.position

    def follow_up(self, task: str) -> None:
        if last := self.question:
            self.turns = [[last] if self.is_question(turn) else turn for turn in self.turns]
        self.add(Message("user", task), part="task")
        self.question = self.turns[-1][0]
        self.turns[-1] = [replace(self.question, tokens=0)]  # It is counted with the fixed part.
        self.calls_seen.clear()

    def copy_from(self, other: "Conversation") -> "Conversation":
        """Make this empty conversation a copy of another. Every message keeps its position."""
        self.root, self.size, self.question = other.root, other.size, other.question
        self.memory_state, self.last_reply = other.memory_state, other.last_reply
        self.fixed, self.turns = [*other.fixed], [[*turn] for turn in other.turns]
        self.calls_seen, self.counts = other.calls_seen.copy(), other.counts.copy()
        self._said, self._stand_ins = [*other._said], {**other._stand_ins}
        for entry in (*self._said, *self._stand_ins.values()):
            self._keep(replace(entry, conversation=self.id))
        return self

    def take_stand_ins(self, other: "Conversation") -> None:
        """Go on from another conversation's stand-ins, so that its memory's state and counts hold here."""
        self._stand_ins = {**other._stand_ins}

    def tell(self, text: str) -> None:
        """Say something more to the model, such as what was wrong with its reply."""
        self.add(Message("user", text))

    def add(
        self,
        message: Message,
        step: int | None = None,
        fixed: Part | None = None,
        same_turn: bool = False,
        part: Part | None = None,
    ) -> None:
        """Append a message, to the fixed part if `fixed` names one. A tool's result joins the last turn."""
        part = fixed or part or ("result" if message.role == "tool" else "history")
        message = self._edited(message) if fixed or part == "task" else message
        entry = Entry(self.id, self.size, part, self._count(message), message, step)
        self.size += 1
        self._said.append(entry)
        self._keep(entry)
        entry = self.counts.sized(entry)
        if fixed:
            self.fixed.append(entry)
        elif (same_turn or message.role == "tool") and self.turns:
            self.turns[-1].append(entry)
        else:
            self.turns.append([entry])

    def stand_in(self, message: Message, how: StandIn, part: Part, replaces: Ranges) -> Entry:
        """Make a message that memory can send in place of others.

        This is the only way for memory to measure a text. Every count is thus stored, and replay
        trims just as the run did, without the tokenizer.
        """
        key = (message.digest, how, replaces)
        if key not in self._stand_ins:
            position = -len(self._stand_ins) - 1
            entry = Entry(self.id, position, part, self._count(message), message, None, how, replaces)
            self._stand_ins[key] = entry
            self._keep(entry)
        return self.counts.sized(self._stand_ins[key])

    def measure(self, view: View, call: Step) -> None:
        """Correct the counts of the messages in a view by the usage of the call that sent it."""
        measured = {entry.position: entry for entry in self.counts.learn(view, call) if entry.position >= 0}
        if self.question:
            self.question = measured.pop(self.question.position, self.question)
        for group in chain([self.fixed], reversed(self.turns)):
            if not measured:
                break
            group[:] = [measured.pop(entry.position, entry) for entry in group]


def tokens(entries: Iterable[Entry]) -> int:
    return sum(entry.tokens for entry in entries)
