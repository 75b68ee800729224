"""Writes a run's steps to the store. Every call passes through here, so replay and limits do too."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from playground.errors import EndOfRecord, ModelFault, RunEnded
from playground.runtime.conversation import Conversation
from playground.runtime.forks import ForkSettings
from playground.runtime.limits import RateLimit, Totals
from playground.runtime.model import AbsentModel, Model, Request
from playground.runtime.pauses import Approvals, Clock, Pauses
from playground.runtime.replay import Record
from playground.runtime.spec import Limits
from playground.runtime.tool import Session
from storage import Store
from storage.records import Entry, Flag, Message, ModelInfo, Step, ToolSchema, Wire, changed, storable

STREAM_SECONDS = 0.1


class Journal:
    """Records one run, and reuses the steps of a stored `record` where it may."""

    def __init__(
        self,
        store: Store,
        run_id: str,
        limits: Limits,
        record: Record | None = None,
        approvals: Approvals = "refuse",
        step_mode: bool = False,
        attended: bool = False,
        fork_settings: ForkSettings | None = None,
        rate_limit: RateLimit | None = None,
    ) -> None:
        self.store = store
        self.run_id = run_id
        self.limits = limits
        self.record = record
        self.replaying = bool(record and not record.continues)
        self.fork_settings = fork_settings or ForkSettings()
        self._rate_limit = rate_limit
        self.totals = Totals()
        self.clock = Clock()
        self.pauses = Pauses(store, run_id, self.clock, approvals, step_mode, attended)
        self.written: set[str] = set()
        self.model_errors: set[str] = set()
        """The errors of the model calls that have failed."""
        self.on_save: Callable[[Sequence[Step]], None] = lambda steps: None
        """Called with the steps that are saved, in the same transaction."""
        self.offers: dict[int, tuple[str, Mapping[str, str] | None]] = {}
        """The best answer so far, by how deep its strategy is inside others."""
        self.last_words = ""
        """What an own agent's program printed last. It ends the message of a run that is cut short."""
        self.models: dict[str, ModelInfo] = dict(record.trace.run.models) if record else {}
        self.sessions: dict[type, Session] = {}
        """What tools keep open until the run ends, by its class."""
        self._prepared: list[Model] = []
        self._unsaved: list[Entry] = []
        self._last_number = record.last_kept if record else 0
        self._tokens_under_way = 0
        self._end_cause: RunEnded | None = None

    async def prepare(self, model: Model) -> ModelInfo:
        """Get a model ready and return its info. Recorded info wins, or reused prompts might change."""
        if self.replaying or isinstance(model, AbsentModel):
            if model.name not in self.models:
                raise EndOfRecord
        elif model not in self._prepared:
            self._prepared.append(model)
            self.models.setdefault(model.name, await model.prepare(self.report))
        self.update_run(models=self.models, activity=None, progress=None)
        return self.models[model.name]

    async def close_models(self) -> None:
        for model in self._prepared:
            await model.close()

    def conversation(self, id: str, model: Model, tools: tuple[ToolSchema, ...]) -> Conversation:
        model = self.fork_settings.model or model
        counts, overheads = (self.record.tokens, self.record.overheads) if self.record else ({}, {})

        def count(message: Message) -> int:
            # In a replay, a message that the record lacks makes the next request diverge, whatever its size.
            if self.replaying or (id, message.digest) in counts:
                return counts.get((id, message.digest), 0)
            return model.count(message)

        overhead = overheads.get(id, 0) if self.replaying or id in overheads else model.count_overhead(tools)
        conversation = Conversation(
            id, tools, overhead, count, self._unsaved.append, self.fork_settings.edited
        )
        if conversation.toolset:
            self._save_toolset(conversation.toolset, tools)
        return conversation

    def _save_toolset(self, digest: str, tools: tuple[ToolSchema, ...]) -> None:
        self.store.steps.put_toolset(digest, tools)

    def update_run(self, **columns: Any) -> None:
        self.store.runs.update(self.run_id, **columns)

    async def effect(
        self,
        step: Step,
        execute: Callable[["LiveStep"], Awaitable[None]],
        prompt_tokens: int = 0,
        may_pause: bool = False,
        asked: Request | None = None,
        spare: bool = False,
    ) -> Step:
        """Do something that is not free to repeat: reuse its recorded result, or execute and save it."""
        await asyncio.sleep(0)  # Lets Stop, the time limit and other runs in, however quick the model is.
        if self.record and (recorded := self.record.reusable(step, asked, spare)):
            return self._reuse(self.record, recorded)
        if self._end_cause:
            raise self._end_cause
        self._tokens_under_way += prompt_tokens
        try:
            if step.kind == "model":
                self.totals.check_limits(self.limits, self._tokens_under_way)
            elif step.kind == "user":
                self.totals.check_cost(self.limits)
            with self._open(step, None) as live:
                if may_pause and await self.pauses.before(live.step.number):
                    live.waited()
                if self._rate_limit and step.kind in ("model", "user"):
                    await self._rate_limit.wait()
                    live.waited()
                await execute(live)
        except RunEnded as ended:
            # Other branches finish the call they are paying for, and start no other.
            self.end(ended)
            raise
        finally:
            self._tokens_under_way -= prompt_tokens
        return live.step

    def end(self, cause: RunEnded) -> None:
        """Let the calls under way finish, and end the run at its next one."""
        self._end_cause = self._end_cause or cause

    def open(self, step: Step) -> AbstractContextManager["LiveStep"]:
        """Open the step of a span or a note. These are made again even where the record has them."""
        return self._open(step, self.record.match(step) if self.record else None)

    @contextmanager
    def _open(self, step: Step, recorded: Step | None) -> Iterator["LiveStep"]:
        """Write a pending row now, and its outcome however the block ends."""
        started = recorded.started if recorded else time.time()
        live = LiveStep(self, changed(step, number=self._number(step.id), started=started))
        self.totals.start(step)
        self.save(live.step)
        try:
            yield live
        except (Exception, ModelFault) as error:
            live.change(status="failed", error=str(error) or type(error).__name__)
            raise
        except BaseException:
            live.change(status="stopped")
            raise
        else:
            live.change(status="failed" if live.step.error else "done", partial="")
        finally:
            live.close()
            if recorded and self.record and not self.record.has_new_steps(step.id):
                live.change(ended=recorded.ended, reused=True)
            self.totals.bill(live.step)
            self.save(live.step)

    def save(self, *steps: Step) -> None:
        """Commit steps together with the messages they refer to and the run's totals."""
        with self.store.db.transaction():
            revision = self.store.runs.update(self.run_id, **vars(self.totals), seconds=self.clock.seconds)
            self.store.steps.put(self.run_id, steps, self._unsaved, revision)
            self.on_save(steps)
        self._unsaved.clear()
        self.written.update(step.id for step in steps)
        self.model_errors.update(step.error for step in steps if step.error and step.kind == "model")

    def _number(self, path: str) -> int:
        if self.record and (step := self.record.steps.get(path)) and step.number <= self.record.last_kept:
            return step.number
        self._last_number += 1
        return self._last_number

    def _reuse(self, record: Record, recorded: Step) -> Step:
        inner, entries = record.inside(recorded)
        numbers = {step.number: self._number(step.id) for step in (recorded, *inner)}
        steps = [changed(step, number=numbers[step.number], reused=True) for step in (recorded, *inner)]
        self._unsaved += [changed(entry, step=numbers.get(entry.step or 0)) for entry in entries]
        for step in steps:
            self.totals.start(step)
            self.totals.bill(step)
        self.save(*steps)
        if recorded.output is None:
            raise EndOfRecord
        return steps[0]

    def report(self, activity: str, progress: float | None) -> None:
        self.update_run(activity=activity, progress=progress)


class LiveStep:
    """A step that is under way. It is also the `Watch` to which a model reports."""

    def __init__(self, journal: Journal, step: Step) -> None:
        self.step = step
        self._journal = journal
        self._ended: float | None = None
        self._timer: asyncio.TimerHandle | None = None

    def change(self, **changes: Any) -> None:
        self.step = changed(self.step, **changes)

    def change_detail(self, **changes: Any) -> None:
        self.change(detail=changed(self.step.detail, **changes))

    def sending(self, wire: Wire) -> None:
        self.change_detail(wire=wire)
        self.change(partial="")
        self._save_soon()

    def delta(self, text: str) -> None:
        self.change(partial=self.step.partial + text)
        self._save_soon()

    def waited(self) -> None:
        self.change(waited=time.time() - (self.step.started or 0))

    def flag(self, kind: str, message: str) -> None:
        self.step = flagged(self.step, kind, message)
        self._save_soon()

    def stop_clock(self) -> None:
        """End the step's time now, although its record is not yet complete."""
        self._ended = time.time()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self.change(ended=self._ended or time.time())

    def _save_soon(self) -> None:
        def save() -> None:
            self._timer = None
            self._journal.save(self.step)

        self._timer = self._timer or asyncio.get_running_loop().call_later(STREAM_SECONDS, save)


def flagged(step: Step, kind: str, message: str) -> Step:
    flag = Flag(kind, storable(message))
    return step if flag in step.flags else changed(step, flags=(*step.flags, flag))
