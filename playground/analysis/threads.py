"""Gathers the runs that make up one conversation, and joins their prompts into one history."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from playground.analysis.history import History, MessageIndex, find_history
from playground.analysis.playback import Playback
from playground.analysis.runs import without_folded_spans
from playground.analysis.turns import Turn
from playground.formatting import CLIP
from storage import Store
from storage.records import Entry, Message, ModelDetail, Run, Step, Trace, changed, from_ranges

MAX_THREAD_RUNS = 50
"""Of a longer thread, a view holds this many runs around the one that is open."""
MAX_JOINED_CALLS = 2000
"""With more model calls than this, plots, Present and reports hold one run. Joining reads every prompt."""
MAX_CANDIDATES = 20
JOINED = "thread "
"""The names of a joined thread's conversations start with this."""
RUN_STRIDE = 1_000_000
"""In a joined thread, a step of another run has its own number plus this many for each place of that run."""


def thread_runs(store: Store, run: Run) -> list[Run]:
    """Returns the runs that between them hold the turns of this run's conversation, oldest first.

    A follow-up holds the turns before it, so one of our own runs stands alone.
    """
    if not (run.imported and run.thread):
        return [run]
    runs = [other for other in store.runs.thread(run) if other.imported]
    place = next((place for place, other in enumerate(runs) if other.id == run.id), 0)
    start = max(min(place - MAX_THREAD_RUNS // 2, len(runs) - MAX_THREAD_RUNS), 0)
    return runs[start : start + MAX_THREAD_RUNS]


def thread_traces(store: Store, trace: Trace, clip: int | None = None) -> list[Trace]:
    """Reads the runs of `thread_runs`, to show them. The given trace is among them as it is.

    Of the runs that repeat one another, it keeps the given one, or else the longest.
    """
    return _read_runs(store, thread_runs(store, trace.run), trace, clip)


def _read_runs(store: Store, runs: Sequence[Run], trace: Trace, clip: int | None) -> list[Trace]:
    if len(runs) < 2:
        return [trace]
    traces = [trace if run.id == trace.run.id else store.trace(run.id, clip) for run in runs]
    own = _logged_calls(trace)[-1:]
    return _without_repeats([one for one in traces if not own or own[0] not in _logged_calls(one)[:-1]])


def whole_thread(store: Store, run: Run) -> list[Trace]:
    """Reads all of a run's conversation, with each call once. A later run that repeats it takes its place."""
    runs = [other for other in store.runs.thread(run) if other.imported] if run.imported else [run]
    return _without_repeats([store.trace(other.id) for other in runs])


def _without_repeats(traces: list[Trace]) -> list[Trace]:
    """In a log of requests, each holds the whole conversation so far. Leaves out those that another holds."""
    logged = list(map(_logged_calls, traces))
    repeated = {call for calls in logged for call in calls[:-1]}
    return [trace for trace, calls in zip(traces, logged, strict=True) if repeated.isdisjoint(calls[-1:])]


def _logged_calls(trace: Trace) -> list[int]:
    """Returns for each model call of a saved chat a hash of it and of those before it.

    A call with a time was traced as it was made, so it repeats no other, and its run gets none.
    """
    if any(step.started for step in trace.steps):
        return []
    texts = {(entry.conversation, entry.position): entry.message.content for entry in trace.entries}
    hashes = [0]
    for step in trace.steps:
        if isinstance(call := step.detail, ModelDetail) and step.output:
            asked = texts.get((call.conversation, call.offered[-1][1]), "") if call.offered else ""
            made = tuple((one.name, one.id) for one in step.output.calls)
            hashes.append(hash((hashes[-1], asked[:CLIP], step.output.content[:CLIP], made)))
    return hashes[1:]


def is_long(runs: Sequence[Run]) -> bool:
    return sum(run.model_calls for run in runs) > MAX_JOINED_CALLS


def joinable_traces(store: Store, trace: Trace, clip: int | None = None) -> list[Trace]:
    """As `thread_traces`, but of a long thread it returns only the given run."""
    runs = thread_runs(store, trace.run)
    return [trace] if is_long(runs) else _read_runs(store, runs, trace, clip)


def thread_revision(store: Store, run: Run) -> int:
    """Returns a number that changes whenever the run does, or another that is shown with it."""
    return store.runs.thread_revision(run.thread) if run.imported and run.thread else run.revision


def step_offsets(traces: Sequence[Trace], opened: Run) -> list[int]:
    """Returns what a joined thread adds to the numbers of each run's steps."""
    return [place * RUN_STRIDE * (trace.run.id != opened.id) for place, trace in enumerate(traces, 1)]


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
    return joined_traces(joinable_traces(store, trace, CLIP), trace)


def joined_traces(traces: Sequence[Trace], trace: Trace) -> Trace:
    """As `joined_thread`, for a thread that has been read. `trace` is the open one."""
    if len(traces) < 2:
        return trace
    joiner = _Joiner()
    for one, offset in zip(traces, step_offsets(traces, trace.run), strict=True):
        joiner.add_run(one, offset)
    entries = [*joiner.logged, *(entry for history in joiner.histories for entry in history.entries)]
    ordered = sorted(entries, key=lambda entry: (entry.conversation, entry.position))
    return replace(trace, steps=tuple(joiner.steps), entries=tuple(ordered))


class ThreadPlayback:
    """The order in which Present tells a run, or all the runs of its thread, one after another."""

    def __init__(self, trace: Trace, thread: Sequence[Trace] = ()) -> None:
        self.trace = without_folded_spans(trace)
        self._traces = [
            self.trace if one.run.id == trace.run.id else without_folded_spans(one)
            for one in thread or [trace]
        ]
        self.parts = list(
            zip(map(Playback, self._traces), step_offsets(self._traces, trace.run), strict=True)
        )
        """Each run's playback, and what is added to the numbers of its steps."""
        self.told = [offset + step.number for part, offset in self.parts for step in part.told]

    @cached_property
    def joined(self) -> Trace:
        return joined_traces(self._traces, self.trace)

    def calls_after(self, count: int) -> Trace:
        """Returns the joined thread with only the model calls among the first `count` steps shown."""
        shown = set(self.told[:count])
        return replace(self.joined, steps=tuple(step for step in self.joined.steps if step.number in shown))


class _StoredCounts(MessageIndex):
    """Gives each message the count that was stored with it, since its text may be cut."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: dict[int, int] = {}

    def tokens(self, message: Message) -> int:
        return self.counts[self.key(message)]


def _moved(step: Step, offset: int) -> Step:
    return changed(step, id=f"{offset}+{step.id}", parent_id=None, number=offset + step.number)


class _Joiner:
    def __init__(self) -> None:
        self.histories: list[History] = []
        """The one that was last used comes first."""
        self.steps: list[Step] = []
        self.logged: list[Entry] = []
        """The messages of the runs that come from logs."""
        self._index = _StoredCounts()

    def add_run(self, trace: Trace, offset: int) -> None:
        if trace.run.logged:
            self._add_log(trace, offset)
            return
        said: dict[str, dict[int, Entry]] = defaultdict(dict)
        for entry in trace.entries:
            said[entry.conversation][entry.position] = entry
            self._index.counts[self._index.key(entry.message)] = entry.tokens
        for step in trace.steps:
            if isinstance(call := step.detail, ModelDetail):
                sent = [said[call.conversation][position] for position in from_ranges(call.sent)]
                self._add_call(_moved(step, offset), call, sent, offset)

    def _add_log(self, trace: Trace, offset: int) -> None:
        """Keeps a log's conversations as it states them. Its prompts alone would not show its compactions."""
        prefix = f"{JOINED}{offset} " * bool(offset)
        self.logged += [
            changed(entry, conversation=prefix + entry.conversation, step=entry.step and offset + entry.step)
            for entry in trace.entries
        ]
        for step in trace.steps:
            if isinstance(call := step.detail, ModelDetail):
                call = changed(call, conversation=prefix + call.conversation)
                self.steps.append(changed(_moved(step, offset), detail=call))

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
