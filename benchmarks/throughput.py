"""Runs a second in an experiment, against the ideal: a scripted model that takes 200 ms, and 16 at a time.

python -m benchmarks.throughput
"""

import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

from playground.experiments import grid, runner
from playground.results import study_of
from playground.service.playground import Playground
from storage.experiments import Task, TaskSet

DELAY, AT_ONCE, RUNS = 0.2, 16, 480
SCRIPTS = {
    1: [("", "Final Answer: 4")],
    2: [("Observation", "Final Answer: 4"), ("", "Action: calculator[2+2]")],
}


def share_of_ideal(playground: Playground, folder: Path, calls: int) -> tuple[float, float]:
    """Returns the share of the ideal rate: until the last run is stored, and until the results are ready."""
    script = folder / f"{calls}.json"
    script.write_text(json.dumps([{"match": m, "reply": r, "delay": DELAY} for m, r in SCRIPTS[calls]]))
    tasks = tuple(Task(str(n), {"task": f"Task {n}: what is 2+2?", "expected": "4"}) for n in range(RUNS))
    asked = grid.Grid(model=((f"script:{script}", None),), at_once=AT_ONCE)
    store, design = playground.store, grid.design_of(playground.store, asked, TaskSet("sums", tasks))
    began = time.perf_counter()
    job = runner.start(playground, design)
    job.wait()
    seconds = time.perf_counter() - began
    assert store.experiments.progress(job.id)["ended"] == RUNS, store.experiments.get(job.id).error
    study_of(store, job.id)
    ideal = RUNS * calls * DELAY / AT_ONCE
    return ideal / seconds, ideal / (time.perf_counter() - began)


def main() -> None:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(Playground(Path(folder))) as playground,
    ):
        for calls in SCRIPTS:
            runs, whole = share_of_ideal(playground, Path(folder), calls)
            print(f"{calls} call(s) a run: {runs:.0%} of the ideal, or {whole:.0%} with measuring them")


if __name__ == "__main__":
    main()
