"""Pauses a run for a person. Question and answer go through the store, so a pause outlives the page."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Literal

from playground.errors import InDoubt
from storage import Store
from storage.records import Decision, Question

Approvals = Literal["ask", "allow", "refuse"]
"""What becomes of a call to an irreversible tool."""
POLL_SECONDS = 0.05
_AUTOMATIC_DECISIONS = {
    "allow": Decision("approve", reason="It was allowed at launch."),
    "refuse": Decision("refuse", reason="It cannot be undone, and there is nobody to approve it."),
}


class Clock:
    """A run's own time, and the limit on it. It stands still while a person is being waited for."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._since: float | None = None
        self._limit: float | None = None
        self._deadline: asyncio.Timeout | None = None

    @property
    def seconds(self) -> float:
        return self._spent + (0 if self._since is None else time.monotonic() - self._since)

    @asynccontextmanager
    async def running(self, limit: float | None) -> AsyncIterator[asyncio.Timeout]:
        self._limit, self._since = limit, time.monotonic()
        try:
            async with asyncio.timeout(limit) as self._deadline:
                yield self._deadline
        finally:  # What follows, such as scoring the answer, is not the agent's time.
            self._spent, self._since = self.seconds, None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._spent, self._since = self.seconds, None
        self._reschedule(None)
        try:
            yield
        finally:
            self._since = time.monotonic()
            self._reschedule(self._limit and asyncio.get_running_loop().time() + self._limit - self._spent)

    def _reschedule(self, when: float | None) -> None:
        if self._deadline and not self._deadline.expired():
            self._deadline.reschedule(when)


class Pauses:
    """Asks a person for approvals and in step mode. Parallel branches take turns, one question at a time."""

    def __init__(
        self, store: Store, run_id: str, clock: Clock, approvals: Approvals, step_mode: bool, attended: bool
    ) -> None:
        self._runs = store.runs
        self._run_id = run_id
        self._clock = clock
        self._approvals = approvals
        self._step_mode = step_mode
        self._attended = attended
        self._turn = asyncio.Lock()

    async def before(self, step: int) -> bool:
        """In step mode, wait for Next or Continue. Returns whether it waited."""
        if not self._step_mode:
            return False
        async with self._turn:
            if self._step_mode:
                self._step_mode = (await self._ask(Question(step))).action != "continue"
        return True

    async def approval(self, question: Question) -> Decision:
        """Decide on an irreversible call. Permission given at launch does not cover one that may have run."""
        if question.doubt and not self._attended:
            raise InDoubt(
                f"Stopped before step {question.step}: {question.tool} cannot be undone, and may have run "
                "already. Resume on the page or in a terminal to say whether it did, or fork there "
                "with its result."
            )
        if self._approvals in _AUTOMATIC_DECISIONS and not question.doubt:
            return _AUTOMATIC_DECISIONS[self._approvals]
        async with self._turn:
            return await self._ask(question)

    async def _ask(self, question: Question) -> Decision:
        with self._clock.paused():
            self._runs.update(self._run_id, status="waiting", question=question)
            try:
                while not (decision := self._runs.decision(self._run_id)):
                    await asyncio.sleep(POLL_SECONDS)
            finally:
                self._runs.update(self._run_id, status="running", question=None, decision=None)
        return decision
