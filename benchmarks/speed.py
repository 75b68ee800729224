"""How quickly the page and the commands answer, in Chromium, beside MLflow on the same traces.

    python -m venv .venv-mlflow && .venv-mlflow/bin/pip install mlflow
    python -m benchmarks.speed --mlflow .venv-mlflow

Without --mlflow, only ours is measured. Exits 1 if an aim is missed.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from benchmarks import speed_pages as pages
from benchmarks.gen_otlp import Shape, encode, generate
from benchmarks.servers import APP, OURS, Product, Server, environment, first_trace, mlflow_in, serving
from storage import Store
from storage.runs import Query

FEW_RUNS, MANY_RUNS = 1000, 100_000
SEARCHES = {"a word in every run": "night", "a word in few": "invoice"}
IDLE_SECONDS = 10


@dataclass(frozen=True)
class Row:
    label: str
    ours: float
    against: float | None = None
    aim: float | None = None
    """The most that `ours` may be, as a share of `against`."""
    unit: str = "s"

    @property
    def missed(self) -> bool:
        return bool(self.against and self.aim and self.ours > self.aim * self.against)

    def __str__(self) -> str:
        shown = {"s": "{:.2f} s", "ms": "{:.0f} ms", "MiB": "{:.0f} MiB"}[self.unit].format
        ratio = f"{shown(self.against)} | {self.ours / self.against:.3f}" if self.against else " | "
        aim = f"{self.aim:.3g}{', missed' * self.missed}" if self.aim and self.against else ""
        return f"| {self.label} | {shown(self.ours)} | {ratio} | {aim} |"


def send_trace(server: Server, steps: int, seed: int) -> str:
    shape = Shape(steps, tool_bytes=100, window=1)
    bodies = list(encode(generate(1, shape, seed, time.time_ns() - 600 * 10**9), "default"))
    server.ingest(bodies)
    return first_trace(bodies[0][0])


def trace_figures(browser: Browser, product: Product, folder: Path, turn: int) -> dict[str, float]:
    """Each trace is new to the server and each browser profile empty, so nothing comes from a cache."""
    site = pages.OUR_SITE if product is OURS else pages.MLFLOW_SITE
    found: dict[str, float] = {}
    with serving(product, folder) as server:
        small = send_trace(server, 10, 3 * turn)
        pages.open_trace(browser, site, server.url, small)
        found |= pages.open_trace(browser, site, server.url, send_trace(server, 1000, 3 * turn + 1))
        if product is OURS:
            huge = pages.open_trace(browser, site, server.url, send_trace(server, 10_000, 3 * turn + 2))
            found |= {f"huge {name}": seconds for name, seconds in huge.items()}
    began = time.perf_counter()
    with serving(product, folder) as server:
        with pages.opened(browser, site, server.url, small):
            found["launch"] = time.perf_counter() - began
        time.sleep(IDLE_SECONDS)
        found["memory"] = server.memory() / 2**20
    return found


def trace_rows(browser: Browser, mlflow: Product | None, repeats: int) -> Iterator[Row]:
    products = [OURS, *filter(None, [mlflow])]
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        homes = list(zip(products, map(Path, (ours, theirs)), strict=False))
        # In turn, so that a change in the machine's load falls on both.
        rounds = [[trace_figures(browser, *home, turn) for home in homes] for turn in range(repeats)]
    we, *others = (
        {key: median(one[key] for one in own) for key in own[0]} for own in zip(*rounds, strict=True)
    )
    they = others[0] if others else {}
    yield Row("link to a usable trace, 2,001 spans, against MLflow", we["link"], they.get("link"), 1 / 4)
    yield Row("the same until our plots are drawn too", we["plots"], they.get("link"))
    yield Row("click to detail, against MLflow", we["click"], they.get("click"), 1 / 30, "ms")
    yield Row("launch to a usable page, against MLflow", we["launch"], they.get("launch"), 1)
    yield Row("idle memory, against MLflow", we["memory"], they.get("memory"), 1 / 2, "MiB")
    yield Row("link to 20,001 spans, against our 2,001", we["huge link"], we["link"], 2)
    yield Row("the same until the plots are drawn too", we["huge plots"], we["plots"])
    yield Row("click to detail there, against our 2,001", we["huge click"], we["click"], None, "ms")


def fill(few: Path, many: Path) -> None:
    """Fills two data folders. The many runs are copies of the few, under other ids and on earlier days."""
    with serving(OURS, few) as server:
        spans = generate(FEW_RUNS, Shape(1), 0, time.time_ns() - 3600 * 10**9)
        server.ingest(list(encode(spans, "default")))
    source, target = Store(few / "runs.db"), Store(many / "runs.db")
    traces = [source.trace(run.id) for run in source.runs.find(Query(search="night", limit=FEW_RUNS))]
    for day in reversed(range(MANY_RUNS // FEW_RUNS)):
        with target.db.transaction():
            for trace in reversed(traces):
                run = trace.run
                copy = replace(run, id=f"{run.id[:-4]}{day:04x}", created=run.created - day * 86_400)
                target.add_trace(replace(trace, run=copy))
    target.db.checkpoint()


def list_figures(browser: Browser, folder: Path, repeats: int) -> dict[str, float]:
    with serving(OURS, folder) as server:
        rounds = [pages.open_runs(browser, server.url, list(SEARCHES.values())) for _ in range(repeats)]
    return {key: median(one[key] for one in rounds) for key in rounds[0]}


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def list_rows(browser: Browser, repeats: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        fill(Path(few), Path(many))
        small, large = (list_figures(browser, Path(folder), 2 * repeats + 1) for folder in (few, many))
        yield Row("the Runs page, 100,000 runs against 1,000", large["page"], small["page"], 2, "ms")
        for label, word in SEARCHES.items():
            yield Row(f"its search for {label}", large[word], small[word], 2, "ms")

        newest = Store(Path(many) / "runs.db").runs.find(Query(limit=1))[0].id
        for arguments in (["runs"], ["show", newest], ["--help"]):
            command, settings = [sys.executable, str(APP), *arguments], environment(Path(many))
            run = partial(subprocess.run, command, env=settings, capture_output=True, check=True)
            seconds = median(timed(run) for _ in range(2 * repeats + 1))
            yield Row(f"`{arguments[0]}` on 100,000 runs, against a second", seconds, 1, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mlflow", type=Path, metavar="FOLDER", help="a virtual environment with MLflow")
    parser.add_argument("--repeats", type=int, default=3, help="each figure is a median of at least so many")
    parser.add_argument("--only", choices=["traces", "lists"])
    parser.add_argument("--chromium", default=shutil.which("chromium"), help="unset, Playwright's own")
    arguments = parser.parse_args()
    mlflow = arguments.mlflow and mlflow_in(arguments.mlflow)
    flags = ["--disable-background-networking", "--disable-component-update"]
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=arguments.chromium, args=flags)) as browser,
    ):
        print(f"Chromium {browser.version}{f', {mlflow.name}' if mlflow else ''}\n")
        print("| | Ours | Against | Ratio | Aim |\n|---|---|---|---|---|", flush=True)
        parts = {
            "traces": trace_rows(browser, mlflow, arguments.repeats),
            "lists": list_rows(browser, arguments.repeats),
        }
        missed = False
        for row in parts[arguments.only] if arguments.only else chain(*parts.values()):
            print(row, flush=True)
            missed |= row.missed
    sys.exit(missed)


if __name__ == "__main__":
    main()
