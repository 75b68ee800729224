"""Keeps local models loaded from one run to the next, and gives their calls one turn at a time."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakSet

from playground.errors import ModelFault
from playground.jobs.threads import in_thread
from playground.models.local.server import Server
from playground.models.local.vocabulary import Vocabulary
from playground.models.local.weights import Weights


@dataclass
class Loaded:
    server: Server
    vocabulary: Vocabulary | None = None
    users: WeakSet[object] = field(default_factory=WeakSet)


class Engine:
    """All of its methods belong to the event loop of the runs."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[Path, int], Loaded] = {}
        """By file and its time, so that a file that has been replaced is loaded anew."""
        self._turn = asyncio.Lock()
        self._idle_work: asyncio.Task[None] | None = None

    async def load(self, weights: Weights, user: object) -> tuple[Server, Vocabulary]:
        """Loads a model for `user`, in place of those that nobody is using."""
        key = weights.file, weights.file.stat().st_mtime_ns
        # Idle work would keep its own model in memory beside this one.
        if key not in self._loaded and asyncio.current_task() is not self._idle_work:
            await self._wait_out_idle_work()
        loaded = self._loaded.setdefault(key, Loaded(Server(weights)))
        loaded.users.add(user)
        unused = [self._loaded.pop(name) for name, other in [*self._loaded.items()] if not other.users]

        def start() -> Vocabulary:
            for other in unused:
                other.server.close()
            loaded.server.start()
            loaded.vocabulary = loaded.vocabulary or Vocabulary(loaded.server)
            return loaded.vocabulary

        return loaded.server, await in_thread(start)

    def release(self, user: object) -> None:
        """Says that `user` is done. Its model stays loaded until another is wanted."""
        for loaded in self._loaded.values():
            loaded.users.discard(user)

    def turn(self) -> asyncio.Lock:
        """Returns the lock to hold during a call, and ends any idle work so that the call need not wait."""
        self._end_idle_work()
        return self._turn

    async def when_idle(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Does work that only saves time later, unless a run is using the engine. A call cuts it short."""
        await self._wait_out_idle_work()
        if self._idle_work or any(loaded.users for loaded in self._loaded.values()):
            return
        self._idle_work = task = asyncio.create_task(work())
        await asyncio.wait([task])
        if self._idle_work is task:
            self._idle_work = None
        with suppress(asyncio.CancelledError, ModelFault):  # A run would meet the fault too, and report it.
            task.result()

    async def unload(self) -> None:
        self._end_idle_work()
        while self._loaded:
            await in_thread(self._loaded.popitem()[1].server.close)

    async def _wait_out_idle_work(self) -> None:
        if task := self._end_idle_work():
            await asyncio.wait([task])

    def _end_idle_work(self) -> asyncio.Task[None] | None:
        task, self._idle_work = self._idle_work, None
        if task:
            task.cancel()
        return task
