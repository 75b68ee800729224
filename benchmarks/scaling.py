"""Whether time and memory grow faster than the job: each main job at its usual size, and at ten times that.

    python -m benchmarks.scaling [WORD ...]    # only the jobs whose name holds one of the words

Each measurement has a new database. Time is the processor's, over all threads, and the least of several
rounds. Memory is the peak of Python's own allocations during the job, taken in a round of its own.
"""

import argparse
import gc
import itertools
import json
import random
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

from benchmarks.gen_otlp import Shape, encode, generate, prose
from playground import datasets, results
from playground.analysis.budget import TokenSums
from playground.diagnosis.rules import diagnose
from playground.experiments import grid, runner
from playground.formatting import CLIP
from playground.loaders.documents import read_document
from playground.loaders.tables import read_tables
from playground.models.prices import PriceList
from playground.models.scripted import ScriptedModel
from playground.runtime.limits import Totals
from playground.runtime.model import Request
from playground.runtime.spec import Limits, RunSpec
from playground.service.bills import bill_of
from playground.service.playground import Playground
from playground.service.what_if import what_if
from playground.traces import exporters
from playground.traces.import_file import import_file
from playground.traces.otlp import wire
from playground.traces.otlp.receiver import Receiver
from playground.ui import report
from playground.ui.views.bill import bill_view
from playground.ui.views.compare import compare_view
from playground.ui.views.run import run_view
from storage.experiments import Cell, Design, Experiment, Setting, Task, TaskSet
from storage.records import ModelDetail, Trace, Usage

FACTOR = 10
MODEL = "claude-sonnet-4-5"
Work = Callable[[], object]


@dataclass(frozen=True)
class Job:
    name: str
    usual: int
    unit: str
    prepare: Callable[[Playground, int], Work]
    """Builds an input of the given size, which is not measured, and returns the work, which is."""


@contextmanager
def empty_playground() -> Iterator[Playground]:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        closing(Playground(Path(folder))) as playground,
    ):
        yield playground


def counting_run(playground: Playground, calls: int, right: bool = True, memory: str = "window") -> str:
    """A run in which each model call but the last uses the calculator. A wrong one strays halfway."""
    turns = itertools.count(1)

    async def script(request: Request) -> str:
        if (turn := next(turns)) == calls:
            return f"Final Answer: {calls if right else 0}"
        return f"Thought: Add one more.\nAction: calculator[{turn} + {1 if right or turn < calls / 2 else 2}]"

    limits = Limits(model_calls=calls)
    spec = RunSpec(task="Count.", expected=str(calls), memory=memory, budget=600, limits=limits)
    run = playground.wait(playground.start(spec, model=ScriptedModel(script)))
    assert run.verdict is right, run.error
    return run.id


@cache
def recorded_trace(calls: int, right: bool = False) -> Trace:
    with empty_playground() as playground:
        return playground.store.trace(counting_run(playground, calls, right))


def stored_run(playground: Playground, calls: int, right: bool = False) -> str:
    playground.store.add_trace(trace := recorded_trace(calls, right))
    return trace.run.id


def prepare_replay(playground: Playground, calls: int) -> Work:
    id = stored_run(playground, calls)
    return lambda: playground.wait(playground.replay(id))


def prepare_open(playground: Playground, calls: int) -> Work:
    id = stored_run(playground, calls)
    return lambda: run_view(playground.store.trace(id, CLIP), 500)


def prepare_findings(playground: Playground, calls: int) -> Work:
    return partial(diagnose, playground.store.trace(stored_run(playground, calls)))


def prepare_compare(playground: Playground, calls: int) -> Work:
    traces = [playground.store.trace(stored_run(playground, calls, right)) for right in (True, False)]
    return partial(compare_view, traces)


def prepare_export(name: str, playground: Playground, calls: int) -> Work:
    ids = [stored_run(playground, calls, right) for right in (True, False)]
    return partial(exporters.export, playground.store, name, ids)


def prepare_report(playground: Playground, calls: int) -> Work:
    return partial(
        report.build_report, playground.store, report.ReportRequest(runs=[stored_run(playground, calls)])
    )


def logged_run(playground: Playground, calls: int) -> Trace:
    """A stored run that keeps its whole history, as coding agents do, with a price and a cache."""
    trace, steps = recorded_trace(calls), []
    sizes, before = TokenSums(list(trace.entries)), 0
    for step in trace.steps:
        if isinstance(detail := step.detail, ModelDetail):
            size = sizes.total(detail.offered)
            usage = Usage(size, 20, before, cache_write_tokens=size - before)
            detail, before = replace(detail, model=MODEL, sent=detail.offered, budget=None, wire=None), size
            step = replace(step, detail=detail, usage=PriceList({}).priced(MODEL, usage))
        steps.append(step)
    run = replace(trace.run, origin="import", **asdict(Totals.of(steps)))
    playground.store.add_trace(replace(trace, run=run, steps=tuple(steps)))
    return playground.store.trace(run.id)


def prepare_long_report(playground: Playground, calls: int) -> Work:
    request = report.ReportRequest(runs=[logged_run(playground, calls).run.id])
    return partial(report.build_report, playground.store, request)


def prepare_bill(playground: Playground, calls: int) -> Work:
    id = logged_run(playground, calls).run.id
    return lambda: bill_view(bill_of(playground.store, [id]))


def prepare_what_if(memory: str, budget: int | None, playground: Playground, calls: int) -> Work:
    return partial(what_if, playground.store, logged_run(playground, calls), memory, budget)


@cache
def requests(runs: int, calls: int, batch: int) -> list[bytes]:
    """Each prompt holds the last five turns, so the bytes grow as the calls do."""
    spans = generate(runs, Shape(calls, window=5), 0, 1_790_000_000 * 10**9)
    return [body for body, _ in encode(spans, "scaling", batch, 10**9)]


def prepare_receive(playground: Playground, bodies: list[bytes]) -> Work:
    """The work lasts until every run has ended and every span is a step."""
    store = playground.store
    receiver = Receiver(store, live=True)

    def work() -> None:
        ids = {id for body in bodies for id in receiver.take(wire.from_protobuf(body))}
        assert not store.originals.pending_runs() and not any(store.runs.read(id).live for id in ids)

    return work


def prepare_import(playground: Playground, data: bytes) -> Work:
    return lambda: list(import_file(playground.store, "trace", data))


@cache
def exported(name: str, calls: int) -> bytes:
    with empty_playground() as playground:
        return exporters.export(playground.store, name, [stored_run(playground, calls)])


def chats(count: int) -> bytes:
    draw, roles = random.Random(0), ["user", "assistant"] * 5
    lists = ([{"role": role, "content": prose(draw, 300)} for role in roles] for _ in range(count))
    return "\n".join(json.dumps({"messages": messages}) for messages in lists).encode()


def table(rows: int) -> bytes:
    lines = (f'{n},Item {n},"{n * 1.37:,.2f}",{n % 28 + 1}.03.2024' for n in range(rows))
    return "\n".join(["id,name,price,day", *lines]).encode()


def document(sections: int) -> bytes:
    draw = random.Random(0)
    return "\n\n".join(f"## Part {n}\n\n{prose(draw, 600)}" for n in range(sections)).encode()


def task_file(count: int) -> bytes:
    return "\n".join(["task,expected", *(f"What is {n} + {n}?,{2 * n}" for n in range(count))]).encode()


def sums(count: int) -> TaskSet:
    asked = (Task(str(n), {"task": f"What is {n} + {n}?", "expected": str(2 * n)}) for n in range(count))
    return TaskSet("Sums", tuple(asked))


def prepare_experiment(playground: Playground, trials: int) -> Work:
    store, script = playground.store, playground.store.db.path.with_name("script.json")
    script.write_text(json.dumps([{"match": "", "reply": "Final Answer: 2"}]))
    settings = grid.Grid(base={"model": f"script:{script}"}, memory=("full", "window"))

    def work() -> None:
        design = grid.design_of(store, settings, sums(trials // 2))
        job = runner.start(playground, design)
        job.wait()
        assert store.experiments.get(job.id).status == "finished"

    return work


def prepare_results(playground: Playground, trials: int) -> Work:
    """Copies of one run, with verdicts drawn at random. None has been measured before."""
    store, draw, trace = playground.store, random.Random(0), recorded_trace(3)
    settings = tuple(Setting(f"budget {n}", {"budget": n}) for n in (1000, 2000, 3000, 4000))
    design = Design(sums(trials // len(settings)), settings)
    with store.db.transaction():
        store.experiments.add(Experiment("sums", time.time(), "Sums", design.size, "finished"), design)
        for n in range(design.size):
            run = replace(trace.run, id=f"{n:012x}", origin="trial", verdict=draw.random() < 0.6)
            store.add_trace(replace(trace, run=run))
            store.experiments.add_trial("sums", Cell(n % len(settings), n // len(settings), 0), run.id)
    return lambda: results.document(results.results(results.study_of(store, "sums")))


def prepare_add_runs(playground: Playground, count: int) -> Work:
    store, trace, ids = playground.store, recorded_trace(3), [f"{n:012x}" for n in range(count)]
    with store.db.transaction():
        for id in ids:
            run = replace(trace.run, id=id, task=id, spec=trace.run.spec | {"task": id})
            store.add_trace(replace(trace, run=run))
    return partial(datasets.add_runs, store, "Mine", ids)


CALLS = "model calls"
JOBS = (
    Job("a run, window memory", 100, CALLS, lambda p, n: partial(counting_run, p, n)),
    Job("a run, full memory", 100, CALLS, lambda p, n: partial(counting_run, p, n, memory="full")),
    Job("replay", 100, CALLS, prepare_replay),
    Job("store a run", 100, CALLS, lambda p, n: partial(p.store.add_trace, recorded_trace(n))),
    Job("load a run", 100, CALLS, lambda p, n: partial(p.store.trace, stored_run(p, n))),
    Job("open a run", 100, CALLS, prepare_open),
    Job("findings", 100, CALLS, prepare_findings),
    Job("compare two runs", 100, CALLS, prepare_compare),
    *(
        Job(f"export two runs, {name}", 100, CALLS, partial(prepare_export, name))
        for name in exporters.EXPORTS
    ),
    Job("report", 100, CALLS, prepare_report),
    Job("report, whole history", 500, CALLS, prepare_long_report),
    Job("bill", 500, CALLS, prepare_bill),
    Job("what if, full memory", 500, CALLS, partial(prepare_what_if, "full", None)),
    *(
        Job(f"what if, {memory} memory", 500, CALLS, partial(prepare_what_if, memory, 2000))
        for memory in ("window", "summary")
    ),
    Job("import our JSON", 100, CALLS, lambda p, n: prepare_import(p, exported("json", n))),
    Job("import an OTLP file", 100, CALLS, lambda p, n: prepare_import(p, exported("otlp", n))),
    Job("import one chat", 100, CALLS, lambda p, n: prepare_import(p, exported("openai", n))),
    Job("import many chats", 50, "chats", lambda p, n: prepare_import(p, chats(n))),
    Job("OTLP, many runs", 20, "runs", lambda p, n: prepare_receive(p, requests(n, 10, 512))),
    Job("OTLP, one run in one request", 200, CALLS, lambda p, n: prepare_receive(p, requests(1, n, 10**6))),
    Job(
        "OTLP, one run, 512 spans a request", 200, CALLS, lambda p, n: prepare_receive(p, requests(1, n, 512))
    ),
    Job("read a table", 5000, "rows", lambda _, n: partial(read_tables, "sales.csv", table(n))),
    Job("read a document", 200, "sections", lambda _, n: partial(read_document, "book.md", document(n))),
    Job("read a task file", 500, "tasks", lambda _, n: partial(datasets.read, "sums.csv", task_file(n))),
    Job("add runs to a task set", 100, "runs", prepare_add_runs),
    Job("run an experiment", 40, "trials", prepare_experiment),
    Job("an experiment's results", 100, "trials", prepare_results),
)


def seconds(job: Job, size: int) -> float:
    with empty_playground() as playground:
        work = job.prepare(playground, size)
        gc.collect()
        began = time.process_time()
        work()
        return time.process_time() - began


def megabytes(job: Job, size: int) -> float:
    with empty_playground() as playground:
        work = job.prepare(playground, size)
        gc.collect()
        tracemalloc.start()
        work()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak / 1e6


def row(job: Job, rounds: int) -> str:
    sizes = (job.usual, job.usual * FACTOR)
    seconds(job, job.usual)  # What is imported or built once would flatter the ratio.
    gc.freeze()  # As the server does. One collection over all the modules takes longer than many jobs.
    times = [[seconds(job, size) * 1000 for size in sizes] for _ in range(rounds)]
    short, long = map(min, zip(*times, strict=True))
    small, large = (megabytes(job, size) for size in sizes)
    return (
        f"| {job.name} | {job.usual:,} {job.unit} | {short:,.0f} | {long:,.0f} | {long / short:.1f} "
        f"| {small:.1f} | {large:.1f} | {large / small:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    print(f"| Job | Usual size | ms | at {FACTOR}× | ratio | MB | at {FACTOR}× | ratio |\n{'|---' * 8}|")
    for job in JOBS:
        if any(word in job.name for word in arguments.words or [""]):
            print(row(job, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
