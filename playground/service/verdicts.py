"""Changing stored verdicts, which happens only on request: scoring runs again, and asking a judge."""

import asyncio
import threading
from collections import Counter
from collections.abc import Coroutine, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from playground.errors import ModelFault, UsageError
from playground.formatting import money, plural
from playground.jobs.threads import in_thread
from playground.models.catalog import split_name
from playground.runtime.model import Model
from playground.runtime.runner import STOP_POLL_SECONDS, Scored
from playground.scoring import verdicts
from playground.scoring.judge import ask_judge
from playground.service.episodes import revise_episode
from playground.service.playground import Playground
from playground.service.specs import read_spec
from storage import Store, StoreError, secrets
from storage.records import Run

MAX_JUDGE_CALLS_AT_ONCE = 4
MAX_JUDGE_FAULTS_IN_A_ROW = 3


def verdict_word(run: Run) -> str:
    if run.correct is None:
        return "unclear" if run.unclear else "unscored"
    return "right" if run.correct else "wrong"


@dataclass(frozen=True)
class Change:
    run: str
    task: str
    before: str
    after: str
    reason: str | None


@dataclass
class Review:
    """The progress and the outcome of scoring some runs again, or of having a judge settle them."""

    total: int
    judge: str = ""
    """The judge's label, or "" if the runs are scored again."""
    done: int = 0
    changes: list[Change] = field(default_factory=list)
    kept: int = 0
    """The runs whose verdict is a person's, a judge's or an imported file's, and so stays."""
    judge_tokens: int = 0
    judge_cost: float | None = 0.0
    """None if the price of some call is unknown."""
    activity: str = ""
    """What the judge waits for, such as its download."""
    error: str | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)

    @property
    def progress(self) -> str:
        verb = "Judging" if self.judge else "Scoring again"
        return self.activity or f"{verb}: {self.done:,} of {plural(self.total, 'run')}"

    @property
    def summary(self) -> str:
        if self.judge:
            counts = Counter(change.after for change in self.changes)
            head = f"{self.judge} settled {len(self.changes):,} of {plural(self.total, 'unclear run')}"
            price = "" if self.judge_cost is None else f" and {money(self.judge_cost)}"
            tail = f" It took {self.judge_tokens:,} tokens{price}." * bool(self.judge_tokens)
        else:
            counts = Counter(f"from {change.before} to {change.after}" for change in self.changes)
            changed = plural(len(self.changes), "verdict") if self.changes else "no verdict"
            head = f"Scored {plural(self.done, 'run')} again, and {changed} changed"
            tail = f" {self.kept:,} kept a verdict from a person, a judge or an imported file." * bool(
                self.kept
            )
        listed = ", ".join(f"{count:,} {words}" for words, count in counts.most_common())
        return f"{head}{f': {listed}' * bool(listed)}.{tail}"

    def record(self, before: Run, after: Run) -> None:
        if (words := (verdict_word(before), verdict_word(after)))[0] != words[1]:
            self.changes.append(Change(after.id, after.task, *words, after.score_note))


def rescored(store: Store, run: Run) -> dict[str, Any]:
    """The columns of a run's verdict by today's rules. No model is called.

    A judge's verdict on the answer stays if the task asks for a judge, or if the rules still cannot tell.
    """
    spec, answer = read_spec(run.spec), Scored()
    if spec.scoring and spec.scoring.scorer == "judge":
        answer = Scored.of(run)
    elif run.answer is not None and spec.scored:
        answer = verdicts.compare(spec, secrets.reveal(run.answer, in_json=False))
        if answer.verdict is None and run.score_source == "judge":
            answer = Scored.of(run)
    return _columns(store, run, answer)


def rescore(playground: Playground, run_ids: Iterable[str]) -> Review:
    """Starts to score runs again in the background. Raises UsageError if one is still running."""
    store, ids = playground.store, [run.id for run in _ended(playground.store, run_ids)]
    review = Review(len(ids))

    def score(run_id: str) -> None:
        run = new = store.runs.read(run_id)
        from_file = run.imported and not run.score_source and (run.verdict is not None or run.score_note)
        if not from_file:
            new = _save(store, run, rescored(store, run))
        review.record(run, new)
        review.kept += bool(from_file or new.mark is not None or new.judged_by_model)
        review.done += 1

    async def work() -> None:
        for run_id in ids:
            await in_thread(partial(score, run_id))

    playground.submit(_supervised(review, work()))
    return review


def settle(playground: Playground, run_ids: Iterable[str], model: Model) -> Review:
    """Starts to have a model judge the unclear ones among these runs, in the background.

    Each verdict is stored as it comes. A run that the judge fails on stays unclear, with its reason.
    """
    store = playground.store
    ids = [run.id for run in _ended(store, run_ids) if run.unclear and run.answer is not None]
    review, faults = Review(len(ids), model.label), 0

    async def judge(waiting: Iterator[str]) -> None:
        nonlocal faults
        for run_id in waiting:
            if faults >= MAX_JUDGE_FAULTS_IN_A_ROW:
                return
            if (run := store.runs.read(run_id)).unclear:  # A person may have settled it meanwhile.
                scored = await ask_judge(model, True, read_spec(run.spec), run.answer or "")
                faults = faults + 1 if scored.verdict is None else 0
                _keep_judgement(store, review, run, scored)
            review.done += 1

    def report(activity: str, progress: float | None) -> None:
        review.activity = activity + ("" if progress is None else f" {progress:.0%}")

    async def work() -> None:
        if not ids:
            return
        waiting, at_once = iter(ids), 1 if split_name(model.name)[0] == "local" else MAX_JUDGE_CALLS_AT_ONCE
        try:
            await model.prepare(report)
            review.activity = ""
            async with asyncio.TaskGroup() as group:
                for _ in range(at_once):
                    group.create_task(judge(waiting))
        finally:
            await model.close()

    playground.submit(_supervised(review, work()))
    return review


def _keep_judgement(store: Store, review: Review, run: Run, scored: Scored) -> None:
    """What the judge took is added to the run's own count of that, even if it gave no verdict."""
    columns: dict[str, Any] = {}
    if scored.judge_tokens:
        review.judge_tokens += scored.judge_tokens
        review.judge_cost = _sum(review.judge_cost, scored.judge_cost)
        columns["judge_tokens"] = run.judge_tokens + scored.judge_tokens
        columns["judge_cost"] = _sum(run.judge_cost if run.judge_tokens else 0, scored.judge_cost)
    if scored.verdict is None:
        review.error = scored.score_note
    else:
        columns |= _columns(store, run, scored)
    review.record(run, _save(store, run, columns))


def _sum(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first + second


def _ended(store: Store, run_ids: Iterable[str]) -> Iterator[Run]:
    store.runs.mark_interrupted()
    seen = set()
    for run in map(store.runs.read, run_ids):
        if run.live:
            raise UsageError(f"Run {run.id} is still running. Try again when it has ended.")
        if run.id not in seen:
            seen.add(run.id)
            yield run


def _columns(store: Store, run: Run, answer: Scored) -> dict[str, Any]:
    spec = read_spec(run.spec)
    steps = store.steps.all(run.id) if spec.forbidden else []
    scored = verdicts.verdict(spec, steps, run.status == "finished", answer)
    return {name: getattr(scored, name) for name in ("verdict", "score", "score_note", "score_source")}


def _save(store: Store, run: Run, columns: dict[str, Any]) -> Run:
    """Returns the run as it now is. Nothing is saved if it has been given another right answer meanwhile."""
    with store.db.transaction():
        now = store.runs.read(run.id)
        if now.spec != run.spec or (new := replace(now, **columns)) == now:
            return now
        store.runs.update(run.id, **columns)
    if new.correct != now.correct:
        revise_episode(store, run.id)
    return new


async def _supervised(review: Review, work: Coroutine[Any, Any, None]) -> None:
    """Whatever happens, the review ends, with the cause."""
    task = asyncio.create_task(work)
    while not (await asyncio.wait([task], timeout=STOP_POLL_SECONDS))[0]:
        if review.stop.is_set() and not task.cancelling():
            task.cancel()
    if task.cancelled():
        review.error = "Stopped. The verdicts so far are kept."
    elif error := task.exception():
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error
        known = isinstance(error, ModelFault | UsageError | StoreError)
        review.error = str(error) if known else f"It hit a bug: {type(error).__name__}: {error}"
    review.ended.set()
