"""Gathers the runs that make up one conversation, and joins their prompts into one history."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from playground.analysis.history import History, MessageIndex, find_history
from playground.analysis.turns import Turn
from playground.formatting import CLIP
from storage import Store
from storage.records import Entry, Message, ModelDetail, Run, Step, Trace, changed, from_ranges

MAX_THREAD_RUNS = 50
"""Of a longer thread, a view holds this many runs around the one that is open."""
MAX_JOINED_CALLS = 2000
"""With more model calls than this, the plots show only the open run. Joining reads every prompt whole."""
MAX_CANDIDATES = 20
JOINED = "thread "
"""The names of a joined thread's conversations start with this."""
RUN_STRIDE = 1_000_000
"""In a joined thread, a step of another run has its own number plus this many for each place of that run."""


def thread_runs(store: Store, run: Run) -> list[Run]:
    """Returns the runs that between them hold each turn of this run's conversation once, oldest first.

    A follow-up holds the turns before it, so one of our own runs stands alone.
    """
    if not (run.imported and run.thread):
        return [run]
    runs = [other for other in store.runs.thread(run) if other.imported]
    place = next((place for place, other in enumerate(runs) if other.id == run.id), 0)
    start = max(min(place - MAX_THREAD_RUNS // 2, len(runs) - MAX_THREAD_RUNS), 0)
    return runs[start : start + MAX_THREAD_RUNS]


def thread_traces(store: Store, trace: Trace, clip: int | None = None) -> list[Trace]:
    """Reads the runs of `thread_runs`. The given trace is among them as it is."""
    runs = thread_runs(store, trace.run)
    return [trace if run.id == trace.run.id else store.trace(run.id, clip) for run in runs]


def said_before(turns: Sequence[Turn]) -> dict[int, str]:
    """Returns the user's messages that a list of steps lacks, by the step that each comes ahead of."""
    unlisted = (turn for turn in turns if turn.user and turn.steps and not turn.said_at)
    return {turn.steps[0].number: turn.user for turn in unlisted} if len(turns) > 1 else {}


def step_label(number: int) -> int | str:
    """Names a step of a joined thread. "2:5" is step 5 of the thread's second run."""
    place, own = divmod(number, RUN_STRIDE)
    return f"{place}:{own}" if place else own


def joined_thread(store: Store, trace: Trace) -> Trace:
    """Returns the model calls of the run's whole thread as one run, for the token budget and the context map.

    What a later run was no longer sent of an earlier one then shows as dropped.
    """
    runs = thread_runs(store, trace.run)
    if len(runs) < 2 or sum(run.model_calls for run in runs) > MAX_JOINED_CALLS:
        return trace
    joiner = _Joiner()
    for place, one in enumerate(thread_traces(store, trace, CLIP), 1):
        joiner.add_run(one, 0 if one is trace else place * RUN_STRIDE)
    entries = (entry for history in joiner.histories for entry in history.entries)
    ordered = sorted(entries, key=lambda entry: (entry.conversation, entry.position))
    return replace(trace, steps=tuple(joiner.steps), entries=tuple(ordered))


class _StoredCounts(MessageIndex):
    """Gives each message the count that was stored with it, since its text may be cut."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: dict[int, int] = {}

    def tokens(self, message: Message) -> int:
        return self.counts[self.key(message)]


class _Joiner:
    def __init__(self) -> None:
        self.histories: list[History] = []
        """The one that was last used comes first."""
        self.steps: list[Step] = []
        self._index = _StoredCounts()

    def add_run(self, trace: Trace, offset: int) -> None:
        said: dict[str, dict[int, Entry]] = defaultdict(dict)
        for entry in trace.entries:
            said[entry.conversation][entry.position] = entry
            self._index.counts[self._index.key(entry.message)] = entry.tokens
        for step in trace.steps:
            if isinstance(call := step.detail, ModelDetail):
                moved = changed(step, id=f"{offset}+{step.id}", parent_id=None, number=offset + step.number)
                self._add_call(
                    moved, call, [said[call.conversation][p] for p in from_ranges(call.sent)], offset
                )

    def _add_call(self, step: Step, call: ModelDetail, sent: Sequence[Entry], offset: int) -> None:
        def origin(index: int, message: Message) -> tuple[int | None, str | None]:
            entry = sent[index]
            return entry.step and offset + entry.step, "" if entry.part == "result" else None

        if prompt := tuple(entry.message for entry in sent):
            history = find_history(self.histories[:MAX_CANDIDATES], prompt, self._index)
            history = history or History(f"{JOINED}{len(self.histories)}", self._index)
            self.histories = [history, *(other for other in self.histories if other is not history)]
            history.add_prompt(prompt, origin)
            history.set_reply(step.id, step.output, step.number)
            call = changed(call, conversation=history.name, offered=history.offered, sent=history.sent)
        self.steps.append(changed(step, detail=call))
