"""The lifecycle of background work: how it starts, reports progress, stops, and records how it ended.

Experiments, trainings, blame searches and reviews of verdicts are all a `BackgroundJob`. A job stores each
result as it comes, so to resume one is to start a new job, which skips what is stored.
"""

import asyncio
import sqlite3
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Generic, Protocol, Self, TypeVar

from playground.errors import ON_REQUEST, ModelFault, UsageError
from playground.jobs.threads import wait_for
from playground.logs import get_logger
from storage import StoreError
from storage.database import explain_storage_error
from storage.records import RunStatus

POLL_SECONDS = 0.1
"""How often work looks whether it should stop."""

log = get_logger(__name__)


class JobFailed(Exception):
    """Ends a job, for the reason that the message gives to the person."""


class JobTable(Protocol):
    """Where a kind of job is stored, so that any process can stop one and see how it ended."""

    def request_stop(self, id: str) -> None: ...

    def stop_requested(self, id: str) -> bool: ...

    def finish(self, id: str, status: RunStatus, error: str | None = None) -> None: ...


class BackgroundJob(ABC):
    """Does its `work` in a thread. Whatever happens there, the job ends, with a status and the cause."""

    kind: str
    """Names the job in messages and in the log."""
    stopped_message = ON_REQUEST

    def __init__(self, id: str, table: JobTable | None = None) -> None:
        self.id = id
        self.activity: str | None = None
        """What the job is doing now. It is None once the job has ended."""
        self.status: RunStatus = "running"
        """It differs from "running" as soon as the job begins to end early."""
        self.error: str | None = None
        self.exception: BaseException | None = None
        """What the work raised, if that ended the job."""
        self._table = table
        self._stop_requested = False
        self._ending = threading.Lock()
        self._ended: Future[None] = Future()

    @abstractmethod
    def work(self) -> None:
        """Does the job. It asks `should_stop` often, and returns early if so."""

    def start(self) -> Self:
        threading.Thread(target=self.run, name=self.kind, daemon=True).start()
        return self

    def run(self) -> None:
        """Does the work in this thread, and records how it ended."""
        log.info("Started %s %s", self.kind, self.id)
        with self.failing_on_error():
            self.work()
        self.end("finished", self.error)
        try:
            if self._table:
                self._table.finish(self.id, self.status, self.error)
        except Exception:
            log.exception("Could not store the end of %s %s", self.kind, self.id)
        log.info("Ended %s %s: %s", self.kind, self.id, self.status)
        self.activity = None
        self._ended.set_result(None)

    @property
    def live(self) -> bool:
        return not self._ended.done()

    def wait(self, seconds: float | None = None) -> bool:
        """Waits for the job to end, and returns whether it did in that time."""
        return wait_for(self._ended, seconds)

    def show_activity(self, activity: str, share: float | None) -> None:
        self.activity = activity + ("" if share is None else f" {share:.0%}")

    def progress(self) -> str:
        """Says in words how far the job has got."""
        return self.activity or ""

    def request_stop(self) -> None:
        if self._table:
            self._table.request_stop(self.id)
        self._stop_requested = True

    def should_stop(self) -> bool:
        """Returns whether the work must end now. A job is "stopped" only if its work heard this in time."""
        if self._stop_requested or (self._table and self._table.stop_requested(self.id)):
            self.end("stopped", self.stopped_message)
        return self.status != "running"

    def raise_if_stopped(self) -> None:
        """Leaves the work at once if it must end. The cause that was decided stays."""
        if self.should_stop():
            raise JobFailed(self.error)

    def end(self, status: RunStatus, error: str | None, exception: BaseException | None = None) -> None:
        """Decides how the job ends, from any of its threads. The first cause stays."""
        with self._ending:
            if self.status == "running":
                self.error, self.exception, self.status = error, exception, status

    @contextmanager
    def failing_on_error(self) -> Iterator[None]:
        """Turns whatever is raised inside into the job's cause of failure."""
        try:
            yield
        except BaseException as raised:
            error = raised.exceptions[0] if isinstance(raised, BaseExceptionGroup) else raised
            known = isinstance(error, JobFailed | ModelFault | UsageError | StoreError)
            advice = explain_storage_error(error) if isinstance(error, sqlite3.Error) else None
            self.end("failed", str(error) if known else advice or report_bug(self.kind, error), error)


J = TypeVar("J", bound=BackgroundJob)


class JobRegistry(Generic[J]):
    """Holds the latest job of each id, for kinds that have no table, so that a reloaded page finds it."""

    def __init__(self) -> None:
        self._jobs: dict[str, J] = {}
        self._starting = threading.Lock()

    def get(self, id: str) -> J | None:
        return self._jobs.get(id)

    def start(self, job: J) -> bool:
        """Starts the job and returns True, unless one with its id is still live."""
        with self._starting:
            if (other := self.get(job.id)) and other.live:
                return False
            self._jobs[job.id] = job.start()
        return True

    def request_stop(self, id: str) -> None:
        if job := self.get(id):
            job.request_stop()


async def cancel_on_stop(work: Coroutine[Any, Any, None], should_stop: Callable[[], bool]) -> None:
    """Runs the work, and cancels it once it should stop. It returns only when the work has cleaned up."""
    task = asyncio.create_task(work)
    while not (await asyncio.wait([task], timeout=POLL_SECONDS))[0]:
        if not task.cancelling() and should_stop():
            task.cancel()
    if not task.cancelled():
        task.result()


def report_bug(subject: str, error: BaseException) -> str:
    """Logs the traceback of an unexpected error, and returns the sentence to show for it."""
    log.error("The %s hit a bug", subject, exc_info=error)
    return f"The {subject} hit a bug: {type(error).__name__}: {error}"
