"""Runs as tries at a task, and which of two tries is the better."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

from playground.analysis.dialogues import Dialogue, dialogues, kept_steps
from playground.strategies.judging import trail_text
from storage.records import ToolCall, ToolDetail, Trace, digest

MOST_PAIRS_OF_A_TASK = 12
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
        found += [Pair(distinct[a], distinct[b], "verdict") for a, b in open_pairs[:MOST_PAIRS_OF_A_TASK]]
    return found


def _conduct(attempt: Attempt) -> str:
    return digest(task_key(attempt.task) + attempt.given, attempt.work, attempt.answer)
