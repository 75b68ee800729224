"""How often a model is right on a file of tasks, how long it takes, and how much memory it needs.

    python -m benchmarks.accuracy benchmarks/tasks/held_out.json --home FOLDER

Run it again with the same folder to go on where it stopped; use a new folder after changing a prompt.
With PLAYGROUND_HOME set to that folder, the page and `show` open the runs.
"""

import argparse
import json
import math
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from itertools import groupby, islice, zip_longest
from pathlib import Path
from statistics import mean, median

import psutil

from playground.runtime.spec import BUILT_IN_MODEL, Limits, RunSpec
from playground.service.playground import Playground

SAMPLE_SECONDS = 0.25
MAX_CALLS = {"react": 6, "function-calling": 6, "plan-execute": 12}
"""No task needs this many calls, and a run that loops to the default 30 takes as long as all the rest."""


@dataclass(frozen=True)
class Result:
    model: str
    strategy: str
    kind: str
    task: str
    run: str
    answer: str | None
    right: bool
    seconds: float
    peak_bytes: int
    calls: int


def resident_bytes() -> int:
    """Returns the resident memory of this process and the engine's together."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def attempt(playground: Playground, model: str, strategy: str, task: dict[str, str]) -> Result:
    limits = Limits(model_calls=MAX_CALLS.get(strategy, 30))
    spec = RunSpec(
        task=task["task"], expected=task["expected"], model=model, strategy=strategy, limits=limits
    )
    started, peak = time.monotonic(), resident_bytes()
    run_id = playground.start(spec)
    while (run := playground.wait(run_id, SAMPLE_SECONDS)).live:
        peak = max(peak, resident_bytes())
    seconds = time.monotonic() - started
    if not run.output_tokens:
        sys.exit(f"The model never replied, so there is nothing to measure. {run.error}")
    measured = (run.answer, bool(run.correct), seconds, peak, run.model_calls)
    return Result(model, strategy, task["kind"], task["task"], run_id, *measured)


def report(results: list[Result]) -> None:
    def score(some: list[Result]) -> str:
        return f"{sum(result.right for result in some)}/{len(some)}"

    kinds = list(dict.fromkeys(result.kind for result in results))
    print("| strategy |", " | ".join(kinds), "| all | mean s | median s |")
    print("|---" * (len(kinds) + 4) + "|")
    for strategy in dict.fromkeys(result.strategy for result in results):
        own = [result for result in results if result.strategy == strategy]
        by_kind = " | ".join(score([result for result in own if result.kind == kind]) for kind in kinds)
        seconds = [result.seconds for result in own]
        print(f"| {strategy} | {by_kind} | {score(own)} | {mean(seconds):.1f} | {median(seconds):.1f} |")
    print("\nPeak resident memory, in each quarter of the runs:")
    size = math.ceil(len(results) / 4)
    for start in range(0, len(results), size):
        calls = sum(result.calls for result in results[: start + size])
        peak = max(result.peak_bytes for result in results[start : start + size])
        print(f"{peak / 10**9:.2f} GB up to model call {calls}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", type=Path, help="a JSON list of {kind, task, expected}, sorted by kind")
    parser.add_argument("--strategy", default="react,function-calling,plan-execute")
    parser.add_argument("--model", default=BUILT_IN_MODEL)
    parser.add_argument("--home", type=Path, help="where runs and results are kept; a new folder if unset")
    parser.add_argument("--each", type=int, help="only the first so many tasks of each kind")
    arguments = parser.parse_args()

    by_kind = groupby(json.loads(arguments.tasks.read_bytes()), lambda task: task["kind"])
    kinds = [list(islice(some, arguments.each)) for _, some in by_kind]
    # The kinds take turns, so that a run that is cut short is still a fair sample.
    tasks = [task for turn in zip_longest(*kinds) for task in turn if task]

    home = arguments.home or Path(tempfile.mkdtemp(prefix="accuracy-"))
    home.mkdir(parents=True, exist_ok=True)
    print(f"Results are kept in {home}", file=sys.stderr)
    log = home / "results.jsonl"
    log.touch()
    earlier = (Result(**json.loads(line)) for line in log.read_text().splitlines())
    done = {(result.model, result.strategy, result.task): result for result in earlier}
    results = []
    with closing(Playground(home)) as playground:
        for strategy in arguments.strategy.split(","):
            for task in tasks:
                if not (result := done.get((arguments.model, strategy, task["task"]))):
                    result = attempt(playground, arguments.model, strategy, task)
                    with log.open("a") as file:
                        print(json.dumps(asdict(result)), file=file)
                verdict = "right" if result.right else "WRONG"
                print(
                    f"{verdict} {result.seconds:3.0f} s {strategy}: {result.task} → {result.answer}",
                    file=sys.stderr,
                )
                results.append(result)
    report(results)


if __name__ == "__main__":
    main()
