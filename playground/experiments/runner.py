"""Carrying out an experiment: the cells that have no result yet, so many at a time."""

import itertools
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial

from playground.errors import ON_REQUEST, UsageError
from playground.experiments import grid
from playground.experiments.results import measure, study_of
from playground.formatting import duration, marked, money, plural
from playground.runtime.limits import RateLimit
from playground.runtime.spec import RunSpec
from playground.service import run_setup
from playground.service.playground import Playground, Trial
from playground.service.specs import completed
from storage import Store, StoreError, maintenance
from storage.experiments import Cell, Design, Experiment
from storage.records import RunStatus

POLL_SECONDS = 0.1
MAX_FAULTS_IN_A_ROW = 5

Link = Callable[[str], None]
Worker = Callable[[RunSpec, Link, threading.Event], str | None]
"""Makes one run, calls the link in the transaction that stores it, and returns its id once it has ended."""


def here(playground: Playground, design: Design) -> Worker:
    """A model or an upload that cannot be had is refused now, before anything is stored."""
    for name, base_url in grid.models(design):
        playground.model(RunSpec(task="?", model=name, base_url=base_url), name)
    for setting in range(len(design.settings)):
        spec = completed(grid.spec_of(design, Cell(setting, 0, 0), "check"))
        run_setup.live(playground.store, playground.network, spec, playground.model)
    pace = RateLimit(design.per_minute) if design.per_minute else None

    def work(spec: RunSpec, link: Link, stop: threading.Event) -> str:
        run_id = playground.start(spec, trial=Trial(link, pace))
        while not playground.has_ended(run_id, POLL_SECONDS):
            if stop.is_set():
                playground.stop(run_id)
        return run_id

    return work


def create(store: Store, design: Design, name: str = "") -> str:
    labels = [setting.label for setting in design.settings]
    about = ", ".join(labels) if len(labels) <= 3 else f"{len(labels)} settings"
    experiment = Experiment(
        secrets.token_hex(6), time.time(), name or f"{design.tasks.name}: {about}", design.size
    )
    store.experiments.add(experiment, design)
    return experiment.id


def take_up(store: Store, id: str, design: Design) -> None:
    """Free the cells of trials that met a fault or were cut short. What they cost still counts."""
    store.experiments.take_up(id, design)
    store.runs.mark_interrupted()
    again = [
        trial for trial in study_of(store, id).trials if trial.measures.outcome in ("fault", "unfinished")
    ]
    with store.db.transaction():
        runs = [store.runs.read(trial.run_id) for trial in again]
        lost = sum((run.cost or 0) + (run.judge_cost or 0) for run in runs)
        store.runs.delete(*(trial.run_id for trial in again))
        store.experiments.add_lost_cost(id, lost)


def delete(store: Store, id: str) -> None:
    maintenance.delete_even_if_full(store.db, partial(_delete, store, id))


def _delete(store: Store, id: str) -> None:
    with store.db.transaction():
        if (experiment := store.experiments.get(id)).status == "running":
            raise UsageError("The experiment is still running. Stop it before you delete it.")
        store.runs.mark_interrupted()
        store.runs.delete(*(trial.run_id for trial in store.experiments.trials(experiment.id, 0)))
        store.memories.clear(f"experiment {experiment.id} ")
        store.experiments.delete(experiment.id)


class ExperimentRunner:
    """Whatever happens, it leaves the experiment ended, with the cause."""

    def __init__(self, store: Store, id: str, worker: Worker, then_measure: bool = False) -> None:
        """`then_measure` has the results ready for someone who is not waiting for them."""
        self._then_measure = then_measure
        self._store, self._id, self._worker = store, id, worker
        self._design = store.experiments.design(id)
        self._stop = threading.Event()
        self._ending: tuple[RunStatus, str | None] | None = None
        self._faults: Counter[grid.Named] = Counter()
        """In a row, by model, so that one that works does not hide another that is down."""
        self._last_fault = ""
        self._admitting = threading.Lock()
        self._under_way: set[int] = set()
        self.ended = threading.Event()
        threading.Thread(target=self._run, name="experiment", daemon=True).start()

    def _run(self) -> None:
        try:
            with self._ending_on_error(), ThreadPoolExecutor(self._design.at_once, "trial") as pool:
                lines = iter(self._lines())
                workers = [pool.submit(self._work, lines) for _ in range(self._design.at_once)]
                while wait(workers, POLL_SECONDS).not_done:
                    if self._store.experiments.stop_requested(self._id):
                        self._end("stopped", ON_REQUEST)
                    self._check_cap()
                if self._last_fault and not self._store.experiments.progress(self._id)["done"]:
                    self._end("failed", f"Every run met a fault. {self._last_fault}")
        finally:
            self._store.experiments.finish(self._id, *(self._ending or ("finished", None)))
            self.ended.set()
        with suppress(StoreError):  # It may have been deleted.
            if self._then_measure:
                study_of(self._store, self._id)

    def _lines(self) -> list[list[Cell]]:
        """The cells of a line go one after another.

        Task by task, so that the settings can be compared however early it stops. A local model goes
        setting by setting, because it reads each new system prompt slowly.
        """
        design, done = self._design, {trial.cell for trial in self._store.experiments.trials(self._id, 0)}
        sizes = (design.repeats, len(design.tasks.tasks), len(design.settings))
        cells = [Cell(s, t, r) for r, t, s in itertools.product(*map(range, sizes))]
        if any(setting.spec["model"].startswith("local:") for setting in design.settings):
            cells.sort(key=lambda cell: cell.setting)
        lines: dict[tuple[int, ...], list[Cell]] = {}
        for cell in cells:
            if cell not in done:
                shared = grid.remembers(design.settings[cell.setting])
                lines.setdefault((cell.setting, cell.repeat) if shared else cell, []).append(cell)
        return list(lines.values())

    def _work(self, lines: Iterator[list[Cell]]) -> None:
        with self._ending_on_error():
            for cell in (cell for line in lines for cell in line):
                with self._afforded():
                    if self._ending:
                        return
                    self._try(cell)

    def _try(self, cell: Cell) -> None:
        store, design = self._store, self._design
        spec = grid.spec_of(design, cell, self._id)
        run_id = self._worker(spec, partial(store.experiments.add_trial, self._id, cell), self._stop)
        if "remember" in spec.tools and not grid.remembers(design.settings[cell.setting]):
            store.memories.clear(spec.collection, whole_name=True)
        if not run_id:
            return
        # Only a run that may have met a fault is measured now: beside other runs it costs five times more.
        cause, model = fault_of(store, run_id), (spec.model, spec.base_url)
        measures = measure(store, run_id, design.tasks.tasks[cell.task]) if cause else None
        if not measures or measures.outcome != "fault":
            self._faults[model] = 0
            return
        self._faults[model] += 1
        self._last_fault = cause
        if measures.refused:
            self._end("failed", f"It ended early, because a server refused access. {cause}")
        elif self._faults[model] >= MAX_FAULTS_IN_A_ROW:
            self._end("failed", f"{self._faults[model]} runs in a row met a fault. {cause}")

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except (UsageError, StoreError) as error:
            self._end("failed", str(error))
        except Exception as error:
            self._end("failed", f"The experiment hit a bug: {type(error).__name__}: {error}")

    @contextmanager
    def _afforded(self) -> Iterator[None]:
        """Waits while the runs under way may, at the mean cost so far, use up what is left.

        So under a cap the first run goes alone.
        """
        with self._admitting:
            while (cap := self._design.cap) and self._under_way and not self._ending:
                progress = self._store.experiments.progress(self._id)
                if (
                    progress["ended"]
                    and progress["cost"] * (1 + len(self._under_way) / progress["ended"]) < cap
                ):
                    break
                time.sleep(POLL_SECONDS)
            self._check_cap()
            self._under_way.add(threading.get_ident())
        try:
            yield
        finally:
            self._under_way.discard(threading.get_ident())

    def _check_cap(self) -> None:
        if cap := self._design.cap:
            progress = self._store.experiments.progress(self._id)
            if (spent := progress["cost"]) >= cap and progress["ended"] < self._design.size:
                self._end(
                    "stopped", f"Stopped at the spending cap of {money(cap)}: {money(spent)} was spent."
                )

    def _end(self, status: RunStatus, error: str) -> None:
        self._ending = self._ending or (status, error)
        self._stop.set()


def fault_of(store: Store, run_id: str) -> str:
    run = store.runs.read(run_id)
    return run.error or (run.score_source == "judge-fault" and run.score_note) or ""


def progress_text(store: Store, experiment: Experiment, at_once: int) -> tuple[str, float]:
    """In words, and as a share. A run that met a fault or was cut short is no progress."""
    progress = store.experiments.progress(experiment.id)
    parts = [
        f"{progress['done']:,} of {experiment.size:,} runs",
        plural(progress["faults"], "fault") * bool(progress["faults"]),
        marked(money(progress["cost"]), progress["estimated"] > 0, progress["unpriced_calls"] > 0)
        * bool(progress["cost"]),
    ]
    if experiment.status == "running" and progress["seconds"] is not None:
        left = experiment.size - progress["ended"]
        parts.append(
            f"about {duration(max(round(progress['seconds'] * left / min(at_once, left or 1)), 1))} left"
        )
    return " · ".join(filter(None, parts)), progress["done"] / experiment.size
