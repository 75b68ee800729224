"""Runs as attempts at a task: the steps kept, the dialogues to learn from, and the better of two."""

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


def choices(trace: Trace) -> dict[str, bool]:
    """By span, in pictures where something was chosen: whether it lost.

    One that leads to the chosen card did not, unless it is isolated, and so counts only if chosen itself.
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
    messages: tuple[Message, ...]
    own: tuple[int, ...]
    """The replies that the model gave to exactly the messages before them. Not worked examples."""
    tools: tuple[ToolSchema, ...] = ()
    task_at: int = 0
    """The first message after the task."""


def dialogues(trace: Trace) -> list[Dialogue]:
    """Calls are joined while each prompt holds the last one and its reply. A memory that trims parts them.

    Replies that could not be used, and tries that the strategy threw away, are not the model's to repeat.
    """
    entries = {(entry.conversation, entry.position): entry for entry in trace.entries}
    replies = {
        (entry.conversation, entry.step): entry.message
        for entry in reversed(trace.entries)
        if entry.message.role == "assistant" and not entry.stand_in
    }
    discarded = _discarded(trace)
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
    discarded = _discarded(trace)
    return [step for step in trace.steps if step.id not in discarded]


def _usable_reply(step: Step, said: Message | None) -> Message | None:
    """As it entered the history, which is without whatever the model made up after its action."""
    if step.status != "done" or not step.output or any(flag.kind == "unreadable" for flag in step.flags):
        return None
    reply = said or step.output
    cut_off = isinstance(step.detail, ModelDetail) and step.detail.cut_off and reply == step.output
    return reply if (reply.content.strip() or reply.calls) and not cut_off else None


def _discarded(trace: Trace) -> set[str]:
    """The ids of the steps in spans that failed, were pruned, outvoted, or tried apart and not chosen."""
    standings = {
        (step.detail.picture, mark.id): mark.standing
        for step in trace.steps
        if isinstance(step.detail, NoteDetail)
        for mark in step.detail.marks
        if isinstance(mark, Score) and mark.standing
    }
    children: dict[str | None, list[str]] = defaultdict(list)
    ids = [id for id, lost in choices(trace).items() if lost and trace.run.status == "finished"]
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


MAX_PAIRS_OF_A_TASK = 12
_WITH_A_TASK = ("earlier", "files", "table", "documents", "passages")


@dataclass(frozen=True)
class Attempt:
    id: str
    task: str
    family: str
    """Tasks of one family are never on both sides of a split."""
    correct: bool | None
    answer: str | None
    """None unless it finished."""
    work: str
    """Its tool calls and their results, as a judge reads them."""
    dialogues: tuple[Dialogue, ...]
    given: str = ""
    """A digest of what came with the task. The same words about other files are another task."""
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
    brought = {name: run.spec[name] for name in _WITH_A_TASK if run.spec.get(name)}
    given = digest(brought) if brought else ""
    said = tuple(dialogues(trace))
    return Attempt(
        run.id, run.task, task_key(run.task), run.correct, answer, trail_text(trail), said, given, run.unclear
    )


def pairs(
    attempts: Sequence[Attempt], choices: Iterable[tuple[str, str]], verdicts: bool = True
) -> list[Pair]:
    """A person's choices, as (better, worse) ids, then right runs against wrong ones of the same task.

    A choice outranks the verdicts of its two runs. Runs that did and answered the same count once.
    """
    by_id = {attempt.id: attempt for attempt in attempts}
    found = [Pair(by_id[a], by_id[b], "choice") for a, b in choices if a in by_id and b in by_id]
    decided = {frozenset(map(_conduct, (pair.better, pair.worse))) for pair in found}
    tasks: dict[str, dict[str, Attempt]] = defaultdict(dict)
    for attempt in attempts if verdicts else ():
        if attempt.correct is not None:
            tasks[task_key(attempt.task) + attempt.given].setdefault(_conduct(attempt), attempt)
    for distinct in tasks.values():
        right, wrong = ([key for key in distinct if distinct[key].correct is side] for side in (True, False))
        open_pairs = sorted(
            (two for two in product(right, wrong) if frozenset(two) not in decided), key=digest
        )
        found += [Pair(distinct[a], distinct[b], "verdict") for a, b in open_pairs[:MAX_PAIRS_OF_A_TASK]]
    return found


def _conduct(attempt: Attempt) -> str:
    return digest(task_key(attempt.task) + attempt.given, attempt.work, attempt.answer)
