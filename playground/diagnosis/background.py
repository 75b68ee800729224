"""Works out the findings of many runs in the background. This module is also the worker process."""

import sys
import traceback
from collections.abc import Iterable, Sequence
from pathlib import Path

from playground.diagnosis.findings import findings
from playground.formatting import plural
from playground.jobs.lifecycle import POLL_SECONDS, BackgroundJob, report_bug
from playground.jobs.processes import WorkerProcess, environment
from playground.jobs.worker_pipe import attach
from storage import Store

MAX_RUNS_IN_THREAD = 200
"""More runs go to a process, because a busy thread would slow every request of the page for minutes."""
BATCH_SIZE = 50


class FindingsJob(BackgroundJob):
    """Stores the findings of runs that lack them. Those that are stored meanwhile cost nothing."""

    kind = ID = "diagnosis"

    def __init__(self, store: Store, run_ids: Sequence[str], beside_page: bool = False) -> None:
        super().__init__(self.ID)
        self._store, self._run_ids, self._beside_page = store, run_ids, beside_page
        self.total, self.done = len(run_ids), 0

    def covers(self, run_ids: Iterable[str]) -> bool:
        return set(self._run_ids).issuperset(run_ids)

    def progress(self) -> str:
        return f"Looking for causes: {self.done:,} of {plural(self.total, 'run')}" * self.live

    def work(self) -> None:
        if self._beside_page and self.total > MAX_RUNS_IN_THREAD and self._store.diagnoses.can_save:
            self._work_in_process()
            return
        for run_id in self._run_ids:
            self.raise_if_stopped()
            self.error = _diagnose(self._store, [run_id]) or self.error
            self.done += 1

    def _work_in_process(self) -> None:
        worker = WorkerProcess(__name__, self._store.db.path.absolute(), env=environment({}))
        worker.death_message = "The process that looks for causes died with status {}."
        try:
            for start in range(0, self.total, BATCH_SIZE):
                worker.send({"runs": (batch := self._run_ids[start : start + BATCH_SIZE])})
                while not (reply := worker.receive(POLL_SECONDS)):
                    self.raise_if_stopped()
                self.raise_if_stopped()
                if not reply["saved"]:  # The disk is full, so the findings must stay in this process.
                    _diagnose(self._store, batch)
                self.error = reply["problem"] or self.error
                self.done += len(batch)
        finally:
            worker.kill()


def _diagnose(store: Store, run_ids: Iterable[str]) -> str | None:
    """Returns what went wrong, if a rule failed. One such run must not keep the others from being read."""
    problem = None
    for run_id in run_ids:
        try:
            findings(store, store.runs.read(run_id))
        except Exception as error:
            if store.runs.has(run_id):
                problem = report_bug(f"diagnosis of run {run_id}", error)
    return problem


def main() -> None:
    send, requests = attach()
    try:
        store = Store(Path(sys.argv[1]))
        while True:
            problem = _diagnose(store, requests.get()["runs"])
            send(problem=problem, saved=store.diagnoses.can_save)
    except Exception as error:
        cause = f"Looking for causes failed with {type(error).__name__}: {error}"
        send(error=cause, traceback=traceback.format_exc())


if __name__ == "__main__":
    main()
