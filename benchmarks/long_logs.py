"""How importing and opening one session of a coding agent grow with its log: 5 MB against 50 MB.

    python -m benchmarks.long_logs [--formats claude codex ...] [--megabytes 5] [--compact-every 0]

Each log is read by a new process into a new database. Time is the processor's. Opening includes the findings
and the context map. Memory is the most that the process held, with its libraries, by the end of each part.
"""

import argparse
import gc
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.gen_logs import WRITERS
from benchmarks.gen_otlp import prose
from playground.cli.traces import GC_THRESHOLD
from playground.diagnosis.findings import findings
from playground.formatting import CLIP
from playground.service.playground import Playground
from playground.traces.import_folder import import_path
from playground.ui.views.panels import context_view
from playground.ui.views.run import run_view

FACTOR, CALLS_IN_A_TURN = 10, 20


def write_log(path: Path, format: str, size: float, compact_every: int) -> None:
    """Writes a session of at least `size` bytes. One result holds a key, so that hiding is measured too."""
    rng, log, written, calls = random.Random(0), WRITERS[format](), 0, 0
    log.user("Show the settings.")
    log.reply("", ("Bash", {"command": "env"}, "OPENAI_API_KEY=sk-proj-" + "Zq7xK2mP9vT4" * 4))
    while written < size:
        known, calls = len(log.lines), calls + 1
        if calls % CALLS_IN_A_TURN == 0:
            todos = [{"content": f"Part {calls} of {i}", "status": "pending"} for i in range(4)]
            log.reply("", ("TodoWrite", {"todos": todos}, "Noted."))
            log.reply(prose(rng, 500))
            log.user(prose(rng, 200))
        log.reply(
            prose(rng, 150), ("Read", {"file_path": f"src/part{calls}.py"}, prose(rng, rng.randrange(5000)))
        )
        if compact_every and calls % compact_every == 0:
            log.compact(prose(rng, 4000))
        written += sum(len(json.dumps(line)) for line in log.lines[known:])
    path.write_bytes(log.data())


def measure(path: Path, small: Path) -> list[float]:
    """Returns the model calls, then the seconds and the megabytes of importing, and those of opening."""

    def megabytes() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)

    gc.set_threshold(GC_THRESHOLD)
    for log in (small, path):  # The first loads what is loaded once, which would flatter the ratio.
        gc.freeze()
        with tempfile.TemporaryDirectory() as folder, closing(Playground(Path(folder))) as playground:
            store = playground.store
            began = time.process_time()
            *_, last = import_path(store, log)
            imported, held = time.process_time(), megabytes()
            assert last.result
            trace = store.trace(last.result.stored[0])
            run_view(trace, 500, findings=findings(store, trace.run, trace), store=store)
            context_view(trace := store.trace(trace.run.id, CLIP))
            opened = time.process_time()
    return [trace.run.model_calls, imported - began, held, opened - imported, megabytes()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--formats", nargs="+", choices=WRITERS, default=sorted(WRITERS.keys() - {"old-codex"})
    )
    parser.add_argument("--megabytes", type=float, default=5, help="the size of the smaller log")
    parser.add_argument("--compact-every", type=int, default=0, metavar="CALLS", help="0 is never")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the least of so many")
    arguments = parser.parse_args()
    print(f"| Format | Calls | Import, s | at {FACTOR}× | ratio | MB | Open, s | at {FACTOR}× | ratio | MB |")
    print("|---" * 10 + "|")
    spawning = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as pool,
    ):
        paths = [Path(folder) / f"{name}.jsonl" for name in ("warm", "short", "long")]
        for format in arguments.formats:
            for path, size in zip(
                paths, (0.05, arguments.megabytes, arguments.megabytes * FACTOR), strict=True
            ):
                pool.submit(write_log, path, format, size * 1e6, arguments.compact_every).result()
            rounds = [
                [pool.submit(measure, path, paths[0]).result() for path in paths[1:]]
                for _ in range(arguments.rounds)
            ]
            short, long = (list(map(min, zip(*own, strict=True))) for own in zip(*rounds, strict=True))
            cells = (
                f"{short[i]:.2f} | {long[i]:.2f} | {long[i] / short[i]:.1f} | {long[i + 1]:.0f}"
                for i in (1, 3)
            )
            print(f"| {format} | {long[0]:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
