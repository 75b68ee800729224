"""What holds for every kind of background job."""

import asyncio
import sqlite3
import threading

import pytest

from playground.errors import ON_REQUEST, ModelFault, UsageError
from playground.jobs.lifecycle import BackgroundJob, JobRegistry, cancel_on_stop


class Job(BackgroundJob):
    kind = "chore"

    def __init__(self, work, id="one", table=None):
        super().__init__(id, table)
        self._work = work

    def work(self):
        self.activity = "Working."
        self._work(self)


class Table:
    def __init__(self):
        self.stopping, self.ends = set(), []
        self.request_stop, self.stop_requested = self.stopping.add, self.stopping.__contains__

    def finish(self, *end):
        self.ends.append(end)


def until_stopped(job):
    while True:
        job.raise_if_stopped()
        job.wait(0.01)


def ended(job):
    assert job.wait(60) and not job.live and job.progress() == ""
    return job.status, job.error


@pytest.mark.parametrize(
    ("raised", "error"),
    [
        (UsageError("No such set."), "No such set."),
        (BaseExceptionGroup("", [ModelFault("The server is down.")]), "The server is down."),
        (KeyError("x"), "The chore hit a bug: KeyError: 'x'"),
        (SystemExit(3), "The chore hit a bug: SystemExit: 3"),
    ],
)
def test_whatever_the_work_raises_is_stored_as_the_cause(raised, error):
    def work(_):
        raise raised

    table = Table()
    assert ended(Job(work, table=table).start()) == ("failed", error)
    assert table.ends == [("one", "failed", error)]


def test_a_stop_comes_from_the_job_or_through_its_table():
    table = Table()
    own, stored = Job(until_stopped).start(), Job(until_stopped, table=table).start()
    own.request_stop()
    table.request_stop("one")
    assert ended(own) == ended(stored) == ("stopped", ON_REQUEST)


def test_a_stop_that_comes_after_the_last_check_does_not_undo_finished_work():
    assert ended(Job(Job.request_stop).start()) == ("finished", None)


def test_a_job_ends_even_if_its_end_cannot_be_stored():
    class Full(Table):
        def finish(self, *_):
            raise sqlite3.OperationalError("database or disk is full")

    assert ended(Job(lambda _: None, table=Full()).start()) == ("finished", None)


def test_a_registry_runs_one_job_of_an_id_at_a_time():
    registry, first, later = JobRegistry(), Job(until_stopped), Job(lambda _: None)
    assert registry.start(first) and not registry.start(later) and registry.get("one") is first
    registry.request_stop("unknown")
    registry.request_stop("one")
    assert ended(first)[0] == "stopped"
    assert registry.start(later) and ended(registry.get("one"))[0] == "finished"


def test_cancelled_work_has_cleaned_up_before_the_job_goes_on():
    cleaned = threading.Event()

    async def work():
        try:
            await asyncio.sleep(600)
        finally:
            await asyncio.sleep(0.25)
            cleaned.set()

    asyncio.run(cancel_on_stop(work(), lambda: True))
    assert cleaned.is_set()
