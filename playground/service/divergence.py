"""Finds out, before anything is stored or paid for, whether today's code still follows a stored run."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any

from playground.errors import Diverged, EndOfRecord, RunEnded
from playground.runtime.journal import Journal, LiveStep
from playground.runtime.model import Request
from playground.runtime.replay import Record
from playground.runtime.runner import solve
from playground.runtime.state import State
from playground.runtime.step_paths import governs, place
from playground.service.run_setup import RunSetup, replay_run
from storage import Store
from storage.records import Fork, Step, ToolSchema, Trace


async def find_divergence(store: Store, trace: Trace, fork: Fork | None) -> str | None:
    """Replay a run in memory, and say where it first differs from its record, if it does.

    With a `fork`, only the steps up to and including its cut count. The cut does because an edit refers to
    that step's messages.
    """
    setup = replay_run(store, trace)
    try:
        await solve(_DryJournal(store, setup, trace, fork), setup.job, State(setup.job.state))
    except Diverged as error:
        return str(error)
    except (RunEnded, Exception):  # The real run meets any other end too, and stores it.
        return None
    return None


class _DryJournal(Journal):
    """Reuses recorded steps, stores nothing, and ends at the first step that would have to be made."""

    def __init__(self, store: Store, setup: RunSetup, trace: Trace, fork: Fork | None) -> None:
        self._record, self._fork = Record(trace, continues=True), fork
        super().__init__(store, "", setup.spec.all_limits, self._record, fork_settings=setup.fork_settings)
        self.replaying = True

    async def effect(
        self,
        step: Step,
        execute: Callable[[LiveStep], Awaitable[None]],
        prompt_tokens: int = 0,
        may_pause: bool = False,
        asked: Request | None = None,
        spare: bool = False,
    ) -> Step:
        await asyncio.sleep(0)
        self._end_past_cut(step)
        if not (recorded := self._record.reusable(step, asked, spare)):
            raise EndOfRecord
        return self._reuse(self._record, recorded)

    def open(self, step: Step) -> AbstractContextManager[LiveStep]:
        self._end_past_cut(step)
        return super().open(step)

    def _end_past_cut(self, step: Step) -> None:
        if (
            (fork := self._fork)
            and governs(fork, step.id)
            and place(step.id, fork.cut) not in ("at", "around")
        ):
            raise EndOfRecord

    def save(self, *steps: Step) -> None:
        """Store nothing."""

    def update_run(self, **columns: Any) -> None:
        """Store nothing."""

    def _save_toolset(self, digest: str, tools: tuple[ToolSchema, ...]) -> None:
        """Store nothing."""
