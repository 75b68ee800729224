"""How often results announce a difference, and how fast 10,000 trials open: python -m benchmarks.results"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from playground.analysis.statistics import Tally, success_rate
from playground.models.scripted import ScriptedModel
from playground.results import Measures, Study, Trial, measure, results
from playground.runtime.spec import RunSpec
from playground.service.playground import Playground
from storage.experiments import Cell, Design, Experiment, Setting, Task, TaskSet

DIFFICULTIES = ((20, 20), (2, 2), (0.3, 0.3), (4, 1), (1, 4))
"""Beta distributions of a task's chance: all alike, mixed, all or nothing, easy, hard."""
_OUTCOMES = {True: Measures("right"), False: Measures("wrong")}
_COMMAND = """import sys, time
from pathlib import Path
from playground.results import results, study_of, text
from storage import Store
start, used = time.perf_counter(), time.process_time()
text(results(study_of(Store(Path(sys.argv[1], "runs.db")), "big")))
print(f"{time.perf_counter() - start:.2f} s, {time.process_time() - used:.2f} s of processor time")"""


def announces(draw: random.Random, chances: list[list[float]], repeats: int) -> bool:
    """Whether the results announce a winner. `chances` of a right answer are by setting, then by task."""
    cells = (Cell(*cell) for cell in product(range(len(chances)), range(len(chances[0])), range(repeats)))
    trials = tuple(Trial(c, "", _OUTCOMES[draw.random() < chances[c.setting][c.task]]) for c in cells)
    settings = tuple(Setting(str(i), {}) for i in range(len(chances)))
    return " beats " in results(Study("", settings, (), trials)).sentence


def false_alarms(experiments: int = 1000) -> float:
    """Returns how often a winner is announced among equal settings.

    In half of the experiments each setting has its own easy tasks, and only the means are equal.
    """
    draw, alarms = random.Random(1), 0
    for _ in range(experiments):
        settings, tasks = draw.choice((2, 2, 3, 4, 6)), draw.choice((5, 10, 20, 50, 100))
        shape, shared = draw.choice(DIFFICULTIES), draw.random() < 0.5
        chances = [[draw.betavariate(*shape) for _ in range(tasks)] for _ in range(settings)]
        alarms += announces(draw, chances[:1] * settings if shared else chances, draw.choice((1, 1, 3, 5)))
    return alarms / experiments


def power(experiments: int = 1000) -> float:
    """Returns how often a gap of 30 points is found on 100 tasks, with one run of each."""
    draw, found = random.Random(2), 0
    for _ in range(experiments):
        shape = draw.choice(DIFFICULTIES)
        worse = [0.7 * draw.betavariate(*shape) for _ in range(100)]
        found += announces(draw, [worse, [chance + 0.3 for chance in worse]], 1)
    return found / experiments


def coverage(experiments: int = 1000) -> float:
    """How often a setting's interval holds its true success, where tasks are repeated."""
    draw, held = random.Random(3), []
    for _ in range(experiments):
        (a, b), tasks, repeats = draw.choice(DIFFICULTIES), draw.choice((5, 20, 100)), draw.choice((3, 10))
        chances = [draw.betavariate(a, b) for _ in range(tasks)]
        _, (low, high) = success_rate(
            [Tally(sum(draw.random() < p for _ in range(repeats)), repeats) for p in chances]
        )
        held.append(low <= a / (a + b) <= high)
    return fmean(held)


def save_trials(home: Path) -> None:
    """Ten settings on 500 tasks, twice: copies of one scripted run, with verdicts drawn at random."""

    async def script(request: object) -> str:
        return "Final Answer: 4"

    tasks = tuple(Task(str(n), {"task": f"Task {n}: what is 2 + 2?", "expected": "4"}) for n in range(500))
    settings = tuple(Setting(f"budget {n}", {"budget": n}) for n in range(1000, 11_000, 1000))
    with closing(Playground(home)) as playground:
        store, draw = playground.store, random.Random(4)
        first = playground.start(RunSpec(**tasks[0].settings), model=ScriptedModel(script))
        trace = store.trace(playground.wait(first).id)
        design = Design(TaskSet("Big", tasks), settings, 2)
        store.experiments.add(Experiment("big", time.time(), "Big", design.size, "finished"), design)
        with store.db.transaction():
            for n, (s, t, r) in enumerate(product(range(10), range(500), range(2))):
                run = replace(trace.run, id=f"{n:012x}", origin="trial", verdict=draw.random() < 0.4 + s / 30)
                store.add_trace(replace(trace, run=run))
                store.experiments.add_trial("big", Cell(s, t, r), run.id)
                measure(store, run.id, tasks[t])


def opening(home: str) -> None:
    took = subprocess.check_output([sys.executable, "-c", _COMMAND, home], text=True).strip()
    print(f"As text, in a new process: {took}")
    command = [sys.executable, str(Path(__file__).parents[1] / "app.py"), "serve", "--port", "0"]
    env, opener = os.environ | {"PLAYGROUND_HOME": home}, build_opener(ProxyHandler({}))
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            process = psutil.Process(server.pid)
            url = re.findall(r"http://\S+", server.stdout.readline())[0]
            opener.open(url).read()
            for name, tab in (
                ("first, with that import", "success"),
                ("again", "success"),
                ("heat map", "tasks"),
            ):
                body = json.dumps({"experiment": "big", "tab": tab}).encode()
                start, used = time.perf_counter(), sum(process.cpu_times()[:2])
                opener.open(
                    Request(f"{url}inspector/results", body, {"Content-Type": "application/json"})
                ).read()
                wall, busy = time.perf_counter() - start, sum(process.cpu_times()[:2]) - used
                print(f"From a new server, {name}: {wall:.2f} s, {busy:.2f} s of processor time")
        finally:
            server.kill()


def main() -> None:
    print(f"No real difference, and one is announced: {false_alarms():.1%}")
    print(f"A gap of 30 points on 100 tasks is found: {power():.1%}")
    print(f"With repeats, the interval holds the true success: {coverage():.1%}")
    with tempfile.TemporaryDirectory() as home:
        save_trials(Path(home))
        opening(home)


if __name__ == "__main__":
    main()
