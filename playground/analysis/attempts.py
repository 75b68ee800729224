"""Treats runs as attempts at a task, for training: the steps to keep, the dialogues, and preference pairs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from playground.strategies.common.judges import trail_text
from storage.pictures import Card, Score
from storage.records import (
    Message,
    ModelDetail,
    NoteDetail,
    SpanDetail,
    Step,
    ToolCall,
    ToolDetail,
    ToolSchema,
    Trace,
    digest,
    from_ranges,
)

MAX_PAIRS_PER_TASK = 12
_TASK_INPUTS = ("earlier", "files", "table", "documents", "passages")


def losing_spans(trace: Trace) -> dict[str, bool]:
    """Maps a span's id to whether it lost, for the pictures in which a card was chosen.

    A span that leads to the chosen card did not lose, unless it is isolated. An isolated one counts only if
    it was chosen itself.
    """
    after: dict[tuple[str, str], tuple[str, ...]] = {}
    chosen: dict[str, set[str]] = defaultdict(set)
    for step in trace.steps:
        if isinstance(detail := step.detail, SpanDetail) and detail.card:
            after[detail.picture, detail.card.id] = detail.card.after
        elif isinstance(detail, NoteDetail):
            for mark in detail.marks:
                if isinstance(mark, Card):
                    after[detail.picture, mark.id] = mark.after
                elif isinstance(mark, Score) and mark.standing == "chosen":
                    chosen[detail.picture].add(mark.id)
    pending = [(picture, id) for picture, ids in chosen.items() for id in ids]
    leading = set(pending)
    while pending:
        picture, id = pending.pop()
        pending += (new := {(picture, other) for other in after.get((picture, id), ())} - leading)
        leading |= new
    return {
        step.id: span.card.id not in chosen[span.picture]
        and (span.isolated or (span.picture, span.card.id) not in leading)
        for step in trace.steps
        if isinstance(span := step.detail, SpanDetail) and span.card and span.picture in chosen
    }


@dataclass(frozen=True)
class Dialogue:
    """A sequence of messages to train on, with the replies that the model really gave."""

    messages: tuple[Message, ...]
    own: tuple[int, ...]
    """The indices of the replies that the model gave to exactly the messages before them.

    Few-shot examples are not among them.
    """
    tools: tuple[ToolSchema, ...] = ()
    task_at: int = 0
    """The index of the first message after the task."""


def dialogues(trace: Trace) -> list[Dialogue]:
    """Returns a run's model calls, joined into dialogues.

    Calls are joined while each prompt holds the last one and its reply, so a memory that trims splits them.
    Unusable replies, and attempts that the strategy threw away, are left out: the model should not learn to
    repeat them.
    """
    entries = {(entry.conversation, entry.position): entry for entry in trace.entries}
    replies = {
        (entry.conversation, entry.step): entry.message
        for entry in reversed(trace.entries)
        if entry.message.role == "assistant" and not entry.stand_in
    }
    discarded = _discarded_steps(trace)
    found: list[Dialogue] = []
    latest: dict[str, int] = {}
    for step in trace.steps:
        if not isinstance(detail := step.detail, ModelDetail) or step.id in discarded:
            continue
        sent = [entries[detail.conversation, position] for position in from_ranges(detail.sent)]
        if not sent or not (reply := _usable_reply(step, replies.get((detail.conversation, step.number)))):
            continue
        messages = (*(entry.message for entry in sent), reply)
        tools = trace.toolsets.get(detail.toolset or "", ())
        task_at = next((i + 1 for i, entry in enumerate(sent) if entry.part == "task"), len(sent))
        last = found[latest[detail.conversation]] if detail.conversation in latest else None
        if last and last.tools == tools and messages[:-1][: len(last.messages)] == last.messages:
            found[latest[detail.conversation]] = Dialogue(messages, (*last.own, len(sent)), tools, task_at)
        else:
            latest[detail.conversation] = len(found)
            found.append(Dialogue(messages, (len(sent),), tools, task_at))
    return found


def kept_steps(trace: Trace) -> list[Step]:
    discarded = _discarded_steps(trace)
    return [step for step in trace.steps if step.id not in discarded]


def _usable_reply(step: Step, in_history: Message | None) -> Message | None:
    """Returns the reply as it entered the history, without what the model made up after its action.

    Returns None if the reply was empty, unreadable or cut off.
    """
    if step.status != "done" or not step.output or any(flag.kind == "unreadable" for flag in step.flags):
        return None
    reply = in_history or step.output
    cut_off = isinstance(step.detail, ModelDetail) and step.detail.cut_off and reply == step.output
    return reply if (reply.content.strip() or reply.calls) and not cut_off else None


def _discarded_steps(trace: Trace) -> set[str]:
    """The ids of the steps in spans that failed, were pruned, outvoted, or tried apart and not chosen."""
    standings = {
        (step.detail.picture, mark.id): mark.standing
        for step in trace.steps
        if isinstance(step.detail, NoteDetail)
        for mark in step.detail.marks
        if isinstance(mark, Score) and mark.standing
    }
    children: dict[str | None, list[str]] = defaultdict(list)
    ids = [id for id, lost in losing_spans(trace).items() if lost and trace.run.status == "finished"]
    for step in trace.steps:
        children[step.parent_id].append(step.id)
        if isinstance(span := step.detail, SpanDetail) and span.card:
            standing = standings.get((span.picture, span.card.id))
            passed_over = span.isolated and standing != "chosen" and trace.run.status == "finished"
            if step.status == "failed" or standing in ("pruned", "failed") or passed_over:
                ids.append(step.id)
    for id in ids:
        ids += children.pop(id, ())
    return set(ids)


@dataclass(frozen=True)
class Attempt:
    """One run, reduced to what training needs."""

    id: str
    task: str
    family: str
    """Tasks of one family are never on both sides of a train and test split."""
    correct: bool | None
    answer: str | None
    """None unless it finished."""
    work: str
    """Its tool calls and their results, as a judge reads them."""
    dialogues: tuple[Dialogue, ...]
    inputs_digest: str = ""
    """A digest of the files and other inputs of the task.

    The same words about other files are another task.
    """
    unclear: bool = False
    """Whether its scorer could not tell. Unlike a run that was never checked, it is not trained on."""

    @property
    def length(self) -> int:
        """The characters that the model wrote."""
        said = (one.messages[index] for one in self.dialogues for index in one.own)
        return sum(len(reply.content) + sum(len(call.arguments) for call in reply.calls) for reply in said)


@dataclass(frozen=True)
class Pair:
    better: Attempt
    worse: Attempt
    by: Literal["choice", "verdict"]


def task_key(task: str) -> str:
    return " ".join(task.casefold().split())


def attempt_of(trace: Trace) -> Attempt:
    run = trace.run
    trail = [
        (ToolCall(step.name, step.detail.arguments), step.output.content)
        for step in kept_steps(trace)
        if isinstance(step.detail, ToolDetail) and step.output
    ]
    answer = run.answer if run.status == "finished" else None
    inputs = {name: run.spec[name] for name in _TASK_INPUTS if run.spec.get(name)}
    inputs_digest = digest(inputs) if inputs else ""
    run_dialogues = tuple(dialogues(trace))
    return Attempt(
        run.id,
        run.task,
        task_key(run.task),
        run.correct,
        answer,
        trail_text(trail),
        run_dialogues,
        inputs_digest,
        run.unclear,
    )


def preference_pairs(
    attempts: Sequence[Attempt], choices: Iterable[tuple[str, str]], verdicts: bool = True
) -> list[Pair]:
    """Returns pairs of a better and a worse attempt.

    The user's `choices`, as (better, worse) ids, come first. Then, with `verdicts`, come right runs against
    wrong runs of the same task. A choice outranks the verdicts of its two runs. Runs with the same tool calls
    and answer count once.
    """
    by_id = {attempt.id: attempt for attempt in attempts}
    found = [Pair(by_id[a], by_id[b], "choice") for a, b in choices if a in by_id and b in by_id]
    decided = {frozenset(map(_behaviour_key, (pair.better, pair.worse))) for pair in found}
    tasks: dict[str, dict[str, Attempt]] = defaultdict(dict)
    for attempt in attempts if verdicts else ():
        if attempt.correct is not None:
            tasks[task_key(attempt.task) + attempt.inputs_digest].setdefault(_behaviour_key(attempt), attempt)
    for distinct in tasks.values():
        right, wrong = ([key for key in distinct if distinct[key].correct is side] for side in (True, False))
        open_pairs = sorted(
            (two for two in product(right, wrong) if frozenset(two) not in decided), key=digest
        )
        found += [Pair(distinct[a], distinct[b], "verdict") for a, b in open_pairs[:MAX_PAIRS_PER_TASK]]
    return found


def _behaviour_key(attempt: Attempt) -> str:
    return digest(task_key(attempt.task) + attempt.inputs_digest, attempt.work, attempt.answer)
