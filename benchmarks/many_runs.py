"""Whether the summary and the failure patterns of runs stay quick as the store grows.

    python -m benchmarks.many_runs [--runs 100000]

500 selected runs must take at most twice as long in the largest store as among 1,000 runs. All runs must
take no longer for each run than in a store a tenth of the size, give or take timing noise. Time is the
processor's, and the least of several rounds. Findings are stored beforehand, as the background job does.
"""

import argparse
import math
import random
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

from fastapi.testclient import TestClient

from playground.diagnosis.findings import KINDS
from playground.diagnosis.patterns import find_patterns
from playground.diagnosis.rules import RULES_VERSION
from playground.results import in_words, results, study_of_selection
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground
from playground.ui.guard import Access
from playground.ui.server import build_api
from playground.ui.views.patterns import patterns_view
from playground.ui.views.results import MAX_GROUPS, results_view
from storage import Store
from storage.findings import Cause, Diagnosis
from storage.records import Run
from storage.runs import Query

BATCH, SMALLEST = 500, 1000
MAX_SELECTED_RATIO, MAX_PER_RUN_RATIO = 2.0, 1.5


def add_batch(store: Store) -> None:
    """Adds 500 runs: two versions, each with five tries at 50 tasks, over ten days."""
    rng, kinds = random.Random(0), sorted(KINDS)[:4]
    for number in range(BATCH):
        task = f"Please change my booking. It has the number {number % 50}."
        spec = RunSpec(task=task).model_dump(mode="json") | {"strategy": "unknown", "memory": "unknown"}
        labels = {"version": str(1 + number // 250), "task_id": str(number % 50), "batch": "0"}
        run = Run(
            *(f"{number:06x}", 1.77e9 + number * 1728, task, spec, "model", "import"),
            status="finished",
            source="OTLP",
            verdict=rng.random() < 0.6,
            labels=labels,
            scores={"helpful": rng.random()},
            input_tokens=rng.randrange(5000, 30_000),
            cost=rng.random() / 10,
            seconds=rng.uniform(2, 40),
        )
        store.runs.add(run)
        cause = Cause(rng.choice(kinds), f"tool_{rng.randrange(5)}", "", 1)
        store.diagnoses.put(store.runs.read(run.id), RULES_VERSION, Diagnosis((), cause), KINDS)


def copy_rows(store: Store, table: str, copies: int, order: str, **changed: str) -> None:
    """Copies a table's rows in one statement. `changed` gives SQL for a column, where `n` counts the copy."""
    names = [row["name"] for row in store.db.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(changed.get(name, name) for name in names)
    store.db.execute(
        "WITH RECURSIVE copy (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < ?) "
        f"INSERT INTO {table} ({', '.join(names)}) "
        f"SELECT {values} FROM {table}, copy ORDER BY {order}, n",
        [copies],
    )


def build_store(path: Path, runs: int) -> Store:
    """Each batch has its own label and its own tasks, and its runs lie scattered among the others."""
    store, copies = Store(path), runs // BATCH - 1
    key = f"{BATCH} + {{}} * {copies} + n"
    with store.db.transaction():
        add_batch(store)
        labels = (
            "json_set(labels, '$.batch', '' || n, '$.task_id', n || '-' || json_extract(labels, '$.task_id'))"
        )
        copy_rows(store, "runs", copies, "key", key=key.format("key"), id="id || '-' || n", labels=labels)
        value = "iif(name = 'batch', '' || n, iif(name LIKE 'task%', n || '-' || value, value))"
        copy_rows(store, "label_index", copies, "run", run=key.format("run"), value=value)
        copy_rows(store, "diagnoses", copies, "run_id", run_id="run_id || '-' || n")
    return store


def summarise(store: Store, query: Query, expected: int) -> None:
    study = in_words(study_of_selection(store, query, max_groups=MAX_GROUPS))
    view = results_view(results(study), "tasks", 0)
    patterns = patterns_view(store, study, find_patterns(store, study.run_ids()))
    assert (len(study.trials), len(view["rows"])) == (expected, 2)
    assert patterns["rows"] and not patterns["unread"]


def least_seconds(jobs: Mapping[int, Callable[[], None]], rounds: int) -> dict[int, float]:
    """Takes the jobs in turn, so that a busy moment of the machine does not fall on one of them alone."""
    least = dict.fromkeys(jobs, math.inf)
    for _ in range(rounds):
        for size, work in jobs.items():
            began = time.process_time()
            work()
            least[size] = min(least[size], time.process_time() - began)
    return least


def list_seconds(folder: Path) -> tuple[float, float]:
    """Times the list of runs alone, and at its slowest while the page waits for a summary of all runs."""
    with closing(Playground(folder)) as playground:
        client = TestClient(build_api(playground, Access(), {}))

        def listed() -> float:
            began = time.perf_counter()
            client.post("/inspector/runs", json={}).raise_for_status()
            return time.perf_counter() - began

        alone, meanwhile = min(listed() for _ in range(3)), []
        while "working" in client.post("/inspector/results", json={"selection": {}}).json():
            meanwhile.append(listed())
    return alone, max([alone, *meanwhile])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="the size of the largest store")
    largest = max(parser.parse_args().runs // (10 * BATCH), 2) * 10 * BATCH
    sizes, batch = sorted({SMALLEST, largest // 10, largest}), Query(labels=("batch=1",))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        stores = {runs: build_store(Path(folder, str(runs), "runs.db"), runs) for runs in sizes}
        selected = least_seconds({runs: partial(summarise, stores[runs], batch, BATCH) for runs in sizes}, 9)
        whole = least_seconds({runs: partial(summarise, stores[runs], Query(), runs) for runs in sizes}, 2)
        alone, meanwhile = list_seconds(Path(folder, str(largest)))
    each = {runs: whole[runs] / runs for runs in sizes}
    print("| Stored runs | 500 selected | All runs | For each run |\n|---|---|---|---|")
    for runs in sizes:
        print(
            f"| {runs:,} | {selected[runs] * 1e3:.0f} ms | {whole[runs]:.2f} s | {each[runs] * 1e6:.0f} µs |"
        )
    ratio, growth = selected[largest] / selected[SMALLEST], each[largest] / each[largest // 10]
    print(f"\n500 selected runs take {ratio:.2f} times as long among {largest:,} runs as among {SMALLEST:,}.")
    print(f"With ten times the runs, each takes {growth:.2f} times as long.")
    print(f"The list takes {alone * 1e3:.0f} ms, and at most {meanwhile * 1e3:.0f} ms during the summary.")
    sys.exit(ratio > MAX_SELECTED_RATIO or growth > MAX_PER_RUN_RATIO)


if __name__ == "__main__":
    main()
