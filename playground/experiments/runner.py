"""Creates, runs, resumes and deletes experiments. A cell is one task under one setting, in one repeat."""

import itertools
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial

from playground.errors import UsageError
from playground.experiments import grid
from playground.formatting import duration, marked, money, plural
from playground.jobs.lifecycle import POLL_SECONDS, BackgroundJob
from playground.results import measure, study_of
from playground.runtime.limits import RateLimit
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground, Trial
from playground.service.registry import BUILT_IN_TOOLS
from storage import Store, StoreError, maintenance
from storage.experiments import Cell, Design, Experiment
from storage.labels import FILE, usable
from storage.records import OWN_MODEL, RunStatus

MAX_FAULTS_IN_A_ROW = 5

Link = Callable[[str], None]
"""Records a run's id as the result of a cell."""
Worker = Callable[[RunSpec, Link, threading.Event], str | None]
"""Makes one run, calls the link in the transaction that stores it, and returns its id once it has ended.

When the event is set, it stops the run. It returns None if no run was stored.
"""


def local_worker(playground: Playground, design: Design) -> Worker:
    """Returns a worker that makes runs in this process.

    A missing model or upload is refused now, before anything is stored.
    """
    for name, base_url in grid.models(design):
        playground.model(RunSpec(task="?", model=name, base_url=base_url), name)
    kinds = [(bool(t.settings.get("earlier")), "simulated_user" in t.settings) for t in design.tasks.tasks]
    for setting in range(len(design.settings)):
        for task in map(kinds.index, dict.fromkeys(kinds)):
            playground.check(grid.spec_of(design, Cell(setting, task, 0), "check"))
    rate_limit = RateLimit(design.per_minute) if design.per_minute else None

    def work(spec: RunSpec, link: Link, stop: threading.Event) -> str:
        run_id = playground.start(spec, trial=Trial(link, rate_limit))
        while not playground.has_ended(run_id, POLL_SECONDS):
            if stop.is_set():
                playground.stop(run_id)
        return run_id

    return work


def create(store: Store, design: Design, name: str = "") -> str:
    """Stores a new experiment, owned by this process, and returns its id."""
    labels = [setting.label for setting in design.settings]
    about = ", ".join(labels) if len(labels) <= 3 else f"{len(labels)} settings"
    experiment = Experiment(
        secrets.token_hex(6), time.time(), name or f"{design.tasks.name}: {about}", design.size
    )
    store.experiments.add(experiment, design)
    return experiment.id


def start(playground: Playground, design: Design, name: str = "") -> "ExperimentJob":
    """Creates an experiment and runs it in the background, in this process."""
    worker = local_worker(playground, design)
    return ExperimentJob(playground.store, create(playground.store, design, name), worker).start()


def reopen(store: Store, id: str, design: Design) -> None:
    """Readies an ended experiment to be resumed, by deleting the runs that met a fault or were cut short.

    What they cost still counts against the cap.
    """
    store.experiments.take_up(id, design)
    store.runs.mark_interrupted()
    again = [
        trial for trial in study_of(store, id).trials if trial.measures.outcome in ("fault", "unfinished")
    ]
    with store.db.transaction():
        runs = [store.runs.read(trial.run_id) for trial in again]
        lost = sum((run.cost or 0) + (run.judge_cost or 0) + (run.user_cost or 0) for run in runs)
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


class ExperimentJob(BackgroundJob):
    """Runs the cells of a stored experiment that have no run yet, several at a time."""

    kind = "experiment"

    def __init__(self, store: Store, id: str, worker: Worker, then_measure: bool = False) -> None:
        """With `then_measure`, it computes the results at the end, so that the page opens them quickly."""
        super().__init__(id, store.experiments)
        self._store, self._worker, self._then_measure = store, worker, then_measure
        self._design = store.experiments.design(id)
        self._stop_runs = threading.Event()
        self._faults: Counter[grid.ModelAddress] = Counter()
        """Faults in a row, by model, so that a model that works does not hide another that is down."""
        self._last_fault = ""
        self._admitting = threading.Lock()
        self._under_way: set[int] = set()

    def run(self) -> None:
        super().run()
        if self._then_measure:
            with suppress(StoreError):  # It may have been deleted.
                study_of(self._store, self.id)

    def work(self) -> None:
        with ThreadPoolExecutor(self._design.at_once, "trial") as pool, self.failing_on_error():
            sequences = iter(self._sequences())
            threads = [pool.submit(self._run_cells, sequences) for _ in range(self._design.at_once)]
            while wait(threads, POLL_SECONDS).not_done:
                if not self.should_stop():
                    self._check_cap()
        if self._last_fault and not self._store.experiments.progress(self.id)["done"]:
            self.end("failed", f"Every run met a fault. {self._last_fault}")

    def end(self, status: RunStatus, error: str | None, exception: BaseException | None = None) -> None:
        super().end(status, error, exception)
        self._stop_runs.set()

    def progress(self) -> str:
        return progress_text(self._store, self._store.experiments.get(self.id), self._design.at_once)[0]

    def _sequences(self) -> list[list[Cell]]:
        """Groups the missing cells. Those that share long-term memory are one sequence, and run in turn.

        The order is task by task, so that the settings can be compared however early it stops. A local
        model goes setting by setting, because it reads each new system prompt slowly.
        """
        design, done = self._design, {trial.cell for trial in self._store.experiments.trials(self.id, 0)}
        sizes = (design.repeats, len(design.tasks.tasks), len(design.settings))
        cells = [Cell(s, t, r) for r, t, s in itertools.product(*map(range, sizes))]
        if any(setting.spec["model"].startswith("local:") for setting in design.settings):
            cells.sort(key=lambda cell: cell.setting)
        sequences: dict[tuple[int, ...], list[Cell]] = {}
        for cell in cells:
            if cell not in done:
                shared = grid.remembers(design.settings[cell.setting])
                sequences.setdefault((cell.setting, cell.repeat) if shared else cell, []).append(cell)
        return list(sequences.values())

    def _run_cells(self, sequences: Iterator[list[Cell]]) -> None:
        with self.failing_on_error():
            for cell in (cell for sequence in sequences for cell in sequence):
                with self._within_cap():
                    if self.status != "running":
                        return
                    self._run_cell(cell)

    def _link(self, cell: Cell, run_id: str) -> None:
        """Makes a new run the trial of a cell, and labels it with its place."""
        store, design = self._store, self._design
        store.experiments.add_trial(self.id, cell, run_id)
        task = design.tasks.tasks[cell.task]
        place = {
            "experiment": self.id,
            "setting": design.settings[cell.setting].label,
            "trial": str(cell.repeat + 1),
        }
        if not task.numbered:
            place |= {"task_set": design.tasks.name, "task_id": task.id}
        store.labels.put([run_id], usable(place), FILE)
        store.labels.put([run_id], design.labels)

    def _run_cell(self, cell: Cell) -> None:
        store, design = self._store, self._design
        spec = grid.spec_of(design, cell, self.id)
        run_id = self._worker(spec, partial(self._link, cell), self._stop_runs)
        wrote = any(tool.writes_memory for name, tool in BUILT_IN_TOOLS.items() if name in spec.tools)
        if wrote and not grid.remembers(design.settings[cell.setting]):
            store.memories.clear(spec.collection, whole_name=True)
        if not run_id:
            return
        if design.cap and spec.model == OWN_MODEL:
            # Which model an own agent calls is known only once it has run.
            run = store.runs.read(run_id)
            if run.input_tokens and run.cost is None:
                self.end("stopped", f"The spending cap cannot be kept: the price of {run.model} is unknown.")
        # Only a run that may have met a fault is measured now: beside other runs it costs five times more.
        cause, model = fault_of(store, run_id), (spec.model, spec.base_url)
        measures = measure(store, run_id, design.tasks.tasks[cell.task]) if cause else None
        if not measures or measures.outcome != "fault":
            self._faults[model] = 0
            return
        self._faults[model] += 1
        self._last_fault = cause
        if measures.refused:
            self.end("failed", f"It ended early, because a server refused access. {cause}")
        elif self._faults[model] >= MAX_FAULTS_IN_A_ROW:
            self.end("failed", f"{self._faults[model]} runs in a row met a fault. {cause}")

    @contextmanager
    def _within_cap(self) -> Iterator[None]:
        """Holds a run back while those under way may, at the mean cost so far, use up the cap.

        Under a cap the first run therefore goes alone.
        """
        with self._admitting:
            while (cap := self._design.cap) and self._under_way and self.status == "running":
                progress = self._store.experiments.progress(self.id)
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
            progress = self._store.experiments.progress(self.id)
            if (spent := progress["cost"]) >= cap and progress["ended"] < self._design.size:
                self.end("stopped", f"Stopped at the spending cap of {money(cap)}: {money(spent)} was spent.")


def fault_of(store: Store, run_id: str) -> str:
    """Returns the error of a run or of its judge, or "" if there is none."""
    run = store.runs.read(run_id)
    return run.error or (run.score_source == "judge-fault" and run.score_note) or ""


def progress_text(store: Store, experiment: Experiment, at_once: int) -> tuple[str, float]:
    """Returns the progress in words and as a share. Runs that met a fault or were cut short do not count."""
    progress = store.experiments.progress(experiment.id)
    parts = [
        progress["fetching"],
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
