"""The journal of an own agent's run, and what it keeps of each call besides the step."""

import asyncio
import json
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from playground.parsing.loose_json import Record
from playground.recorder.apis import APIS
from playground.recorder.apis.common import dump
from playground.runtime.journal import Journal
from storage import Store, secrets
from storage.originals import Packed, Packer, unpacked
from storage.records import Entry, Step, ToolSchema, changed

BATCH_SECONDS = 0.05


@dataclass
class Exchange:
    """A call as it went over the wire, without its headers. It is stored as the step's original."""

    api: str
    request: Record
    """The program's own request. It lacks the items that `repeats` stands for."""
    repeats: tuple[str, int] | None = None
    """The id of an earlier step, and how many items from the start of its request come first in this one."""
    sent: Record | None = None
    """What was sent in its place, if it was rewritten."""
    status: int = 0
    response: Record | str = ""
    """The whole body, also for a stream. It is text where it could not be read."""
    tools: list[str] = field(default_factory=list)
    """The ids of the steps of the reply's tool calls."""

    @classmethod
    def load(cls, original: bytes) -> "Exchange":
        return cls(**json.loads(secrets.reveal(original.decode())))


def sent_request(store: Store, run_id: str, step_id: str) -> Record | None:
    """Returns the whole body of a call as it was sent, or None if that is not stored."""
    if not (original := store.originals.get(run_id, step_id)):
        return None
    if (exchange := Exchange(**json.loads(original))).sent or not exchange.repeats:
        return exchange.sent or exchange.request
    stored = {id: json.loads(data) for id, data in unpacked(store.originals.packed(run_id))}
    name, chain = APIS[exchange.api].items_field, [exchange]
    while (repeats := chain[-1].repeats) and len(chain) < len(stored):
        chain.append(Exchange(**stored[repeats[0]]))
    items: list[Any] = []
    for one in reversed(chain):
        items[one.repeats[1] if one.repeats else 0 :] = one.request[name]
    return exchange.request | {name: items}


class RecorderJournal(Journal):
    """Commits steps in batches, a moment after they change, so that no call waits for the database."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._batch: dict[str, Step] = {}
        self._exchanges: list[tuple[str, str, bytes]] = []
        self._packed: list[Packed] = []
        self._columns: dict[str, Any] = {}
        self._toolsets: dict[str, tuple[ToolSchema, ...]] = {}
        self._numbers: dict[str, int] = {}
        self._packer = Packer()
        self._timer: asyncio.TimerHandle | None = None
        self.failure: asyncio.Future[sqlite3.Error] | None = None
        """Is given the error of a commit that nothing was waiting for."""

    def save(self, *steps: Step) -> None:
        """With no steps, it commits at once."""
        self._batch |= {step.id: step for step in steps}
        if steps:
            self._commit_soon()
        else:
            self.commit()

    def begin(self, step: Step) -> Step:
        """Adds a step that `effect` does not make: a reused one, or a tool's, which the program runs."""
        step = changed(step, number=self._number(step.id), started=step.started or time.time())
        self.totals.add(step)
        self.save(step)
        return step

    @property
    def next_id(self) -> int:
        """A number above the id of every step so far."""
        return max((int(id) for id in self._numbers if id.isdecimal()), default=-1) + 1

    def take_back(self, step: Step) -> None:
        """Takes a failed call out of the totals, because its step is about to be made again."""
        self.totals.model_calls -= 1
        self.totals.uncounted_calls -= step.uncounted
        self.totals.unpriced_calls -= step.unpriced

    def keep_entries(self, entries: Iterable[Entry]) -> None:
        self._unsaved += entries

    def keep_toolset(self, digest: str, tools: tuple[ToolSchema, ...]) -> None:
        self._toolsets[digest] = tools

    def keep_exchange(self, step_id: str, exchange: Exchange) -> None:
        fields = {name: value for name, value in vars(exchange).items() if value}
        self._exchanges.append((step_id, exchange.api, dump({"api": "", "request": {}} | fields)))
        self._commit_soon()

    def keep_columns(self, **columns: Any) -> None:
        self._columns |= columns
        self._commit_soon()

    def commit(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        for step_id, kind, original in self._exchanges:
            self._packed.append(self._packer.pack(step_id, kind, secrets.hide_reversibly(original)))
        self._exchanges.clear()
        with self.store.db.transaction():
            for digest, tools in self._toolsets.items():
                self.store.steps.put_toolset(digest, tools)
            if self._columns:
                self.store.runs.update(self.run_id, **self._columns)
            self.store.originals.put(self.run_id, self._packed)
            super().save(*self._batch.values())
        for saved in (self._toolsets, self._columns, self._packed, self._batch):
            saved.clear()

    def _commit_soon(self) -> None:
        def commit() -> None:
            try:
                self.commit()
            except sqlite3.Error as error:
                if self.failure and not self.failure.done():
                    self.failure.set_result(error)

        self._timer = self._timer or asyncio.get_running_loop().call_later(BATCH_SECONDS, commit)

    def _number(self, path: str) -> int:
        if path not in self._numbers:
            self._numbers[path] = super()._number(path)
        return self._numbers[path]
