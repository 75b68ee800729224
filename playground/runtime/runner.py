"""Executes runs on a background thread, so that they go on when the tab that started them is closed."""

import asyncio
import sqlite3
import threading
import traceback
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from playground.errors import ON_REQUEST, AgentFailure, Diverged, EndOfRecord, LimitReached, RunEnded
from playground.jobs.lifecycle import cancel_on_stop, report_bug
from playground.jobs.threads import in_thread, wait_for
from playground.logs import get_logger
from playground.runtime.agent import Agent, Memory, Resources, Solve
from playground.runtime.context import Context
from playground.runtime.journal import Journal
from playground.runtime.model import Model, Report
from playground.runtime.replay import equal_but_for_secrets
from playground.runtime.simulated_user import SimulatedUser, UserTurns
from playground.runtime.state import State
from playground.runtime.step_paths import LAST_PATH
from playground.runtime.tool import Tool
from storage import secrets
from storage.database import explain_storage_error
from storage.records import Detail, ModelInfo, NoteDetail, Run, Sampling, Step
from storage.records.checks import CheckResult
from storage.records.runs import ScoreSource

T = TypeVar("T")
_ENDING_COLUMNS = ("status", "error", "end_reason", "limit_reached", "tokens_needed")

log = get_logger(__name__)


@dataclass(frozen=True)
class Scored:
    """The columns of a run that scoring fills."""

    verdict: bool | None = None
    score_note: str | None = None
    score: float | None = None
    judge_tokens: int = 0
    judge_cost: float | None = None
    score_source: ScoreSource = "scorer"
    checks: tuple[CheckResult, ...] = ()

    @classmethod
    def of(cls, run: Run) -> "Scored":
        """Return a run's stored verdict, without its judge's tokens and cost."""
        return cls(run.verdict, run.score_note, run.score, score_source=run.score_source, checks=run.checks)


@dataclass(frozen=True)
class Job:
    """A spec with its names looked up. Only `score` and `key` know the expected answer, so no prompt can."""

    tasks: tuple[str | None, ...]
    """What the user says, turn by turn. None stands for the turns of `user`."""
    solve: Solve[Context]
    model: Model
    tools: Mapping[str, Tool]
    memory: Memory[Context]
    budget: int | None
    sampling: Sampling
    score: Callable[[str], Awaitable[Scored]]
    early_verdict: Callable[[Sequence[Step]], Scored]
    """Gives the verdict "wrong" if these steps settle that, however the run goes on."""
    state: Mapping[str, str]
    prepare: Callable[[Report], Awaitable[None]]
    """Gets ready what the tools and the memory need."""
    recall: Callable[[Context, str], Awaitable[str]]
    """Returns what long-term memory holds on a task."""
    learn: Callable[[], None]
    """Writes to long-term memory. It is called in a thread once the outcome is stored."""
    resources: Resources[Context]
    memory_tools: tuple[Tool, ...]
    key: Callable[[str], bool | None] | None
    """Tells the strategy whether an answer to the last task is right, if it may ask."""
    asks_judge: bool
    """Whether `score` calls a model."""
    program: Callable[[Journal, Agent[Context]], Awaitable[str]] | None = None
    """Runs a user's own agent on all of the tasks, in place of `solve`."""
    user: SimulatedUser | None = None
    check: Callable[[Mapping[str, Any], Scored], Awaitable[Scored]] | None = None
    """Checks the stored run's actions, given how it ended and the score of its answer."""

    def agent(self, info: ModelInfo, state: State) -> Agent[Context]:
        """The agent that the strategy starts with."""
        agent = Agent(self.model, info, self.tools, self.memory, self.budget, self.sampling, state)
        return replace(agent, resources=self.resources, memory_tools=self.memory_tools)


async def execute(journal: Journal, job: Job) -> None:
    """Run to the end and store how it ended. Cancelling this is Stop."""
    log.info("Started run %s on %s, with tools %s", journal.run_id, job.model.label, list(job.tools))
    outcome: dict[str, Any]
    stopped, state, checked = False, State(job.state), Scored()

    def check(steps: Sequence[Step]) -> None:
        """Store a failed check along with its step, so that it holds even if the process is killed."""
        nonlocal checked
        if checked.verdict is None and (checked := job.early_verdict(steps)).verdict is False:
            journal.store.runs.update(journal.run_id, **vars(checked))

    if not journal.replaying:
        journal.on_save = check
    try:
        answer = await solve(journal, job, state)
        outcome = {"status": "finished", "answer": answer}
    except asyncio.CancelledError:
        outcome, stopped = {"status": "stopped", "error": ON_REQUEST, "end_reason": "request"}, True
    except EndOfRecord:
        assert journal.record
        outcome = {name: getattr(journal.record.trace.run, name) for name in _ENDING_COLUMNS}
    except (RunEnded, AgentFailure) as error:
        outcome = _ended_by(error, journal)
    except Exception as error:
        outcome = _crashed_by(error)
    if outcome.get("error") and not journal.replaying:
        outcome["error"] += journal.last_words
    if "answer" not in outcome and (best := _best_so_far(journal, state)) is not None:
        outcome["answer"] = best
    if journal.record and journal.replaying:  # It keeps its source's verdict, so it needs no judge.
        source = journal.record.trace.run
        if journal.record.exact or equal_but_for_secrets(source.answer, outcome.get("answer")):
            checked = Scored.of(source)
    else:
        checked = await _verdict(journal, job, outcome, checked, stopped)
    outcome |= vars(checked)
    if not (stopped or outcome.get("diverged")) and (difference := _replay_mismatch(journal, outcome)):
        outcome = _ended_by(Diverged(f"The replay diverged: {difference}"), journal)
    log.info(
        "Ended run %s: %s (%s)", journal.run_id, outcome["status"], outcome.get("end_reason") or "answer"
    )
    try:
        journal.save()
    finally:
        journal.store.runs.finish(journal.run_id, **outcome)
    await journal.close_models()
    await in_thread(job.learn)


def _ended_by(error: RunEnded | AgentFailure, journal: Journal) -> dict[str, Any]:
    """The columns of a run that this error ended."""
    outcome: dict[str, Any] = {"status": error.status, "error": str(error), "end_reason": error.end_reason}
    if isinstance(error, LimitReached):
        outcome |= {"limit_reached": error.limit, "tokens_needed": error.tokens_needed}
    # A strategy that gives up because its model failed quotes that error. Then no agent is at fault, nor
    # is one in a run that made no step.
    if isinstance(error, AgentFailure) and (
        not journal.written or any(fault in str(error) for fault in journal.model_errors)
    ):
        outcome["end_reason"] = "fault"
    return outcome | {"diverged": isinstance(error, Diverged)}


def _crashed_by(error: Exception) -> dict[str, Any]:
    """The columns of a run that met a full disk, a damaged database or a bug."""
    if isinstance(error, sqlite3.Error) and (advice := explain_storage_error(error)):
        return {"status": "interrupted", "error": advice, "end_reason": "interrupted"}
    cause = report_bug("run", error)
    return {"status": "failed", "error": cause, "end_reason": "bug", "traceback": traceback.format_exc()}


async def _verdict(
    journal: Journal, job: Job, outcome: dict[str, Any], early: Scored, stopped: bool
) -> Scored:
    """Score the answer and apply the other checks. This never raises, so that the run is always stored."""
    scored = Scored()
    if "answer" in outcome and not (early.verdict is False and job.asks_judge):
        # A judge is a model, so it gets no credential that the agent did not see.
        said = outcome["answer"] if job.asks_judge else secrets.reveal(outcome["answer"], in_json=False)
        scored = await _score_safely(job, said, stopped)
    if not job.check:
        return scored
    try:
        journal.save()
        return await job.check(outcome, scored)
    except asyncio.CancelledError:
        note = "It was stopped before it had a verdict."
    except sqlite3.Error as error:
        note = explain_storage_error(error) or report_bug("check", error)
    except Exception as error:
        note = report_bug("check", error)
    return early if early.verdict is False else replace(scored, verdict=None, score_note=note)


async def _score_safely(job: Job, answer: str, stopped: bool) -> Scored:
    """Score an answer. This never raises, so that the answer is stored whatever happens."""
    try:
        if not (stopped and job.asks_judge):
            return await job.score(answer)
    except asyncio.CancelledError:
        pass
    except Exception as error:
        return Scored(None, report_bug("scorer", error))
    return Scored(None, "It was stopped before it had a verdict.")


def _best_so_far(journal: Journal, state: State) -> str | None:
    """Return the outermost strategy's best answer, and add a last step that adopts its files.

    Which offer came last depends on the clock, so a replay copies its source's.
    """
    answer, snapshot = journal.offers[min(journal.offers)] if journal.offers else (None, None)
    detail: Detail | None = None
    if (record := journal.record) and journal.replaying:
        answer = record.trace.run.answer if record.trace.run.provisional else None
        detail = record.steps[LAST_PATH].detail if LAST_PATH in record.steps else None
    elif snapshot is not None and (made := state.adopt(snapshot)):
        detail = NoteDetail(picture=LAST_PATH, changes=made)
    if detail:
        with journal.open(Step(LAST_PATH, None, "Keeps the files of the best answer so far", detail)):
            pass
    return answer


async def solve(journal: Journal, job: Job, state: State) -> str:
    """Put the job's tasks to its strategy in turn, and return the last answer."""
    if not journal.replaying:
        await job.prepare(journal.report)
    info = await journal.prepare(job.model)
    for other in filter(None, [*job.resources.models.values(), journal.fork_settings.model]):
        await journal.prepare(other)
    if job.user and not journal.replaying:
        await journal.prepare(job.user.model)
    ctx, turns = Context(journal, job.agent(info, state)), UserTurns(job.tasks, job.user)
    answered: list[tuple[str, str]] = []
    try:
        # Started only now: a download does not count against the time limit.
        async with journal.clock.running(None if journal.replaying else journal.limits.seconds) as deadline:
            if job.program:
                return await job.program(journal, job.agent(info, state))
            reply = None
            while (task := await turns.next(journal, ctx.reserve_path, reply)) is not None:
                key = job.key if turns.over else None
                ctx.begin_task(task, await job.recall(ctx, task), answered, key, bool(job.user))
                answered.append((task, reply := str(await job.solve(ctx, task))))
                ctx.end_task()
    except TimeoutError:
        if not deadline.expired():
            raise
        message = f"Stopped at the time limit of {journal.limits.seconds:g} seconds."
        raise LimitReached(message, "seconds") from None
    return answered[-1][1]


def _replay_mismatch(journal: Journal, outcome: dict[str, Any]) -> str | None:
    """Say how a replay differs from its source although every step matched, if it does."""
    if not (journal.record and journal.replaying):
        return None
    source = journal.record.trace
    missed = [step.number for step in source.steps if step.id not in journal.written]
    if missed and journal.record.exact:
        return f"it never reached step {missed[0]}. {outcome.get('error') or ''}".strip()
    same = equal_but_for_secrets(source.run.answer, outcome.get("answer"))
    if source.run.status == "finished" and not same and (journal.record.exact or "answer" not in outcome):
        return f"the same steps no longer give the same answer. {outcome.get('error') or ''}".strip()
    return None


class Runner:
    """Holds the one event loop on which all of a process's runs execute."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._runs: dict[str, tuple[Journal, Future[None]]] = {}
        self._thread = threading.Thread(target=self._loop.run_forever, name="runs", daemon=True)
        self._thread.start()

    def start(self, journal: Journal, job: Job) -> None:
        future = asyncio.run_coroutine_threadsafe(self._supervise(journal, job), self._loop)
        self._runs[journal.run_id] = (journal, future)
        future.add_done_callback(lambda _: self._runs.pop(journal.run_id))

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Runs other work on the loop, to which the local engine is bound."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def wait(self, run_id: str, seconds: float | None = None) -> bool:
        """Whether the run has ended, after waiting for at most so long."""
        found = self._runs.get(run_id)
        return not found or wait_for(found[1], seconds)

    def close(self, last: Callable[[], Coroutine[Any, Any, None]], seconds: float = 5) -> None:
        """Stop every run, await `last` on the loop, and end the thread."""
        if self._loop.is_closed():
            return
        running = list(self._runs.values())
        for journal, _ in running:
            journal.store.runs.request_stop(journal.run_id)
        wait([future for _, future in running], seconds)
        wait([asyncio.run_coroutine_threadsafe(last(), self._loop)], seconds)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(seconds)
        if not self._thread.is_alive():
            self._loop.close()

    @staticmethod
    async def _supervise(journal: Journal, job: Job) -> None:
        """Execute a run, and cancel it when the store holds a request to stop, from whatever process."""
        try:
            await cancel_on_stop(
                execute(journal, job), partial(journal.store.runs.stop_requested, journal.run_id)
            )
        except Exception:
            log.exception("Could not complete run %s", journal.run_id)  # Nobody reads the future's result.
            raise
        finally:
            for session in journal.sessions.values():
                await session.close()
