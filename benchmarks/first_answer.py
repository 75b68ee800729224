"""How long the first answer takes in a new process, beside another checkout of the project.

    python -m benchmarks.first_answer OTHER_CHECKOUT [--python ITS_PYTHON]

Each checkout answers on its own built-in model, which must be on disk: run a task in each beforehand.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

HERE = Path(__file__).resolve().parents[1]
TASKS = ("What is 468 * 37?", "Who is the mayor of Arden?")


def first_answer(python: str, checkout: Path, task: str) -> float:
    """Runs one task with the default settings, prints how it went, and returns its seconds."""
    with tempfile.TemporaryDirectory() as home:
        started = time.monotonic()
        printed = subprocess.run(
            [python, "app.py", "run", task, "--json"],
            cwd=checkout,
            env=os.environ | {"PLAYGROUND_HOME": home, "PYTHONPATH": str(checkout)},
            capture_output=True,
            check=True,
        ).stdout
        seconds = time.monotonic() - started
    run = json.loads(printed)
    tokens = run["steps"][0]["usage"]["input_tokens"]
    print(f"| {checkout.name} | {task} | {run['answer']} | {tokens} | {seconds:.1f} |")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("--python", default=sys.executable, help="the interpreter of the other checkout")
    arguments = parser.parse_args()
    print("| Checkout | Task | Answer | Tokens in the first prompt | Seconds |\n" + "|---" * 5 + "|")
    ratios = [
        first_answer(arguments.python, arguments.other.resolve(), task)
        / first_answer(sys.executable, HERE, task)
        for task in TASKS
    ]
    print(f"\nThis checkout is {median(ratios):.1f} times as fast.")


if __name__ == "__main__":
    main()
