"""Changes stored verdicts, only on request: scores runs again, or has a model judge the unclear ones."""

import asyncio
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from secrets import token_hex
from typing import Any

from playground.errors import UsageError
from playground.formatting import money, plural
from playground.jobs.lifecycle import BackgroundJob, cancel_on_stop
from playground.memory.long_term import revise_episode
from playground.models.catalog import split_name
from playground.runtime.model import Model
from playground.runtime.runner import Scored
from playground.runtime.tool_effects import Effect
from playground.scoring import verdicts
from playground.scoring.calls import tool_key
from playground.scoring.judge import ask_judge
from playground.service.checks import Checker, checked_thread, columns_of, graded_by_file
from playground.service.playground import Playground
from playground.service.specs import read_spec
from storage import Store, secrets
from storage.records import Run
from storage.records.checks import CheckResult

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


class Review(BackgroundJob):
    """A job that goes through some runs' verdicts, and lists those that it changed."""

    stopped_message = "Stopped. The verdicts so far are kept."
    verb: str

    def __init__(self, store: Store, run_ids: list[str], id: str) -> None:
        super().__init__(id or token_hex(6))
        self._store, self._run_ids = store, run_ids
        self.total, self.done = len(run_ids), 0
        self.changes: list[Change] = []
        self.judge_tokens = 0
        self.judge_cost: float | None = 0.0
        """None if the price of some call is unknown."""

    @abstractmethod
    def summary(self) -> str:
        """Says in words what the review changed."""

    def progress(self) -> str:
        counted = f"{self.verb}: {self.done:,} of {plural(self.total, 'run')}"
        return (self.activity or counted) if self.live else ""

    def _record(self, before: Run, after: Run) -> None:
        if (words := (verdict_word(before), verdict_word(after)))[0] != words[1]:
            self.changes.append(Change(after.id, after.task, *words, after.score_note))


class RescoreJob(Review):
    """Scores runs again by today's rules. Making one raises `UsageError` if a run is still running."""

    kind, verb = "rescoring", "Scoring again"

    def __init__(self, store: Store, run_ids: Iterable[str], id: str = "") -> None:
        super().__init__(store, [run.id for run in ended_runs(store, run_ids)], id)
        self.kept = 0
        """The runs whose verdict is a person's, a judge's or an imported file's, and so stays."""

    def work(self) -> None:
        for run_id in self._run_ids:
            self.raise_if_stopped()
            run = new = self._store.runs.read(run_id)
            from_file = graded_by_file(run)
            if run.checks or not from_file:
                new = save_verdict(self._store, run, rescored(self._store, run))
            self._record(run, new)
            self.kept += bool(from_file or new.mark is not None or new.judged_by_model)
            self.done += 1

    def summary(self) -> str:
        changed = plural(len(self.changes), "verdict") if self.changes else "no verdict"
        listed = _counted(f"from {change.before} to {change.after}" for change in self.changes)
        kept = f" {self.kept:,} kept a verdict from a person, a judge or an imported file." * bool(self.kept)
        return f"Scored {plural(self.done, 'run')} again, and {changed} changed{listed}.{kept}"


class JudgeJob(Review):
    """Has a model judge the unclear ones among some runs, and stores each verdict as it comes.

    A run that the judge fails on stays unclear, and `error` gives the reason.
    """

    kind, verb = "judging", "Judging"

    def __init__(self, playground: Playground, run_ids: Iterable[str], model: Model, id: str = "") -> None:
        runs = ended_runs(playground.store, run_ids)
        super().__init__(playground.store, [run.id for run in runs if _needs_judge(run)], id)
        self._playground, self._model = playground, model
        self._faults_in_a_row = 0

    def work(self) -> None:
        if self._run_ids:  # On the loop of the runs, to which the local engine is bound.
            self._playground.submit(cancel_on_stop(self._judge_all(), self.should_stop)).result()

    def summary(self) -> str:
        if not self.total:
            return "No call was made: a judge cannot overrule a check of calls, a file or a program."
        settled = f"{self._model.label} settled {len(self.changes):,} of {plural(self.total, 'unclear run')}"
        price = "" if self.judge_cost is None else f" and {money(self.judge_cost)}"
        spent = f" It took {self.judge_tokens:,} tokens{price}." * bool(self.judge_tokens)
        return f"{settled}{_counted(change.after for change in self.changes)}.{spent}"

    async def _judge_all(self) -> None:
        waiting, local = iter(self._run_ids), split_name(self._model.name)[0] == "local"
        try:
            await self._model.prepare(self.show_activity)
            self.activity = None
            async with asyncio.TaskGroup() as group:
                for _ in range(1 if local else MAX_JUDGE_CALLS_AT_ONCE):
                    group.create_task(self._judge(waiting))
        finally:
            await self._model.close()

    async def _judge(self, waiting: Iterator[str]) -> None:
        for run_id in waiting:
            if self._faults_in_a_row >= MAX_JUDGE_FAULTS_IN_A_ROW:
                return
            if (run := self._store.runs.read(run_id)).unclear:  # A person may have settled it meanwhile.
                new = await self._judge_rubric(run) if _is_open(run, "rubric") else run
                if _needs_answer_judged(new):
                    said = _last_answer(self._store, new) or ""
                    scored = await ask_judge(self._model, True, read_spec(new.spec), said)
                    new = self._keep(new, scored, scored, new.checks)
                self._record(run, new)
            self.done += 1

    async def _judge_rubric(self, run: Run) -> Run:
        result, bill = await _checker(self._store, run).by_judge(self._model, True)
        checks = tuple(result if one.kind == "rubric" else one for one in run.checks)
        return self._keep(run, bill, verdicts.stored_answer(run), checks)

    def _keep(self, run: Run, scored: Scored, answer: Scored, checks: tuple[CheckResult, ...]) -> Run:
        """Stores a judgement. Its tokens and cost are added to the run's even if it gave no verdict."""
        self._faults_in_a_row = self._faults_in_a_row + 1 if scored.verdict is None else 0
        columns = with_bill(run, scored)
        if scored.judge_tokens:
            self.judge_tokens += scored.judge_tokens
            self.judge_cost = _sum(self.judge_cost, scored.judge_cost)
        if scored.verdict is not None:
            columns |= _columns(self._store, replace(run, checks=checks), answer)
        elif self.status == "running":
            self.error = scored.score_note
        return save_verdict(self._store, run, columns)


def rescored(store: Store, run: Run) -> dict[str, Any]:
    """Returns the columns of a run's verdict by today's rules. No model is called.

    A judge's verdict on the answer stays if the task asks for a judge, or if the rules still cannot tell.
    """
    spec, answer = read_spec(run.spec), Scored()
    if spec.scoring and spec.scoring.scorer == "judge":
        answer = verdicts.stored_answer(run)
    elif spec.scored and (said := _last_answer(store, run)) is not None:
        answer = verdicts.compare(spec, secrets.reveal(said, in_json=False))
        if answer.verdict is None and verdicts.stored_answer(run).score_source == "judge":
            answer = verdicts.stored_answer(run)
    return _columns(store, run, answer)


def with_bill(run: Run, scored: Scored) -> dict[str, Any]:
    """Returns the columns that add a judge's tokens and cost to those that the run has."""
    if not scored.judge_tokens:
        return {}
    cost = _sum(run.judge_cost if run.judge_tokens else 0, scored.judge_cost)
    return {"judge_tokens": run.judge_tokens + scored.judge_tokens, "judge_cost": cost}


def correct_effect(store: Store, run_id: str, tool: str, effect: Effect) -> None:
    """Keeps a person's word on whether a tool changes things, and checks this run again by it."""
    (run,) = ended_runs(store, [run_id])
    store.tool_effects.put(tool_key(tool), effect)
    if run.checks:
        save_verdict(store, run, rescored(store, run))


def _needs_judge(run: Run) -> bool:
    """Whether its rubric or its answer leaves a run unclear. A judge cannot settle another check."""
    if graded_by_file(run):  # Its "unclear" would stand, whatever the judge said.
        return False
    ended = run.status == "finished" or run.imported
    return (run.unclear and ended and _is_open(run, "rubric")) or _needs_answer_judged(run)


def _needs_answer_judged(run: Run) -> bool:
    only_answer = all(result.passed is not None for result in run.checks)
    return run.unclear and run.answer is not None and (only_answer or _is_open(run, "answer"))


def _is_open(run: Run, kind: str) -> bool:
    return any(result.kind == kind and result.passed is None for result in run.checks)


def _last_answer(store: Store, run: Run) -> str | None:
    """Returns the answer that its task is scored on. That of a thread is its last run's."""
    thread = checked_thread(store, run)
    return (thread[-1].run if thread else run).answer


def _counted(kinds: Iterable[str]) -> str:
    """Returns text such as ": 2 right, 1 wrong", or "" if there is nothing to count."""
    listed = ", ".join(f"{count:,} {kind}" for kind, count in Counter(kinds).most_common())
    return f": {listed}" * bool(listed)


def _sum(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first + second


def ended_runs(store: Store, run_ids: Iterable[str]) -> Iterator[Run]:
    store.runs.mark_interrupted()
    seen = set()
    for run in map(store.runs.read, run_ids):
        if run.live:
            raise UsageError(f"Run {run.id} is still running. Try again when it has ended.")
        if run.id not in seen:
            seen.add(run.id)
            yield run


def _columns(store: Store, run: Run, answer: Scored) -> dict[str, Any]:
    if not (read_spec(run.spec).checks_actions or any(result.of_thread for result in run.checks)):
        return columns_of(run, replace(answer, checks=()))
    return columns_of(run, _checker(store, run).by_rules(answer))


def _checker(store: Store, run: Run) -> Checker:
    trace = replace(store.trace(run.id), run=run)
    return Checker(store, trace, read_spec(run.spec), checked_thread(store, run))


def save_verdict(store: Store, run: Run, columns: dict[str, Any]) -> Run:
    """Returns the run as it now is. Nothing is saved if it has been given another right answer meanwhile."""
    with store.db.transaction():
        now = store.runs.read(run.id)
        if now.spec != run.spec or (new := replace(now, **columns)) == now:
            return now
        store.runs.update(run.id, **columns)
    if new.correct != now.correct:
        revise_episode(store, run.id)
    return new
