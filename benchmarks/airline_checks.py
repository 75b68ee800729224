"""The check on calls against the rewards of tau-bench's 200 airline runs.

    python -m benchmarks.airline_checks FOLDER

The folder is that of the public data. It can also be named by PLAYGROUND_TEST_DATA.
"""

import argparse
import os
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.real_findings import AIRLINE
from playground.traces.import_file import import_file
from storage import Store
from storage.records import Run
from storage.runs import Query


def imported(store: Store, folder: Path) -> list[Run]:
    for _ in import_file(store, AIRLINE, (folder / AIRLINE).read_bytes()):
        pass
    return store.runs.find(Query(limit=1000))


def outcome(run: Run) -> str:
    """Returns what the checks alone say of a run. They never see its reward."""
    results = {check.passed for check in run.checks}
    return (
        "no actions"
        if not results
        else "objects"
        if False in results
        else "unclear"
        if None in results
        else "passes"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=os.environ.get("PLAYGROUND_TEST_DATA"))
    if not (folder := parser.parse_args().folder):
        parser.error("Name the folder of public data.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        runs = imported(Store(Path(home) / "runs.db"), folder)
    for label, verdict in (("failed", False), ("sound", True)):
        own = [run for run in runs if run.verdict is verdict]
        print(f"{len(own)} {label} runs: {dict(Counter(map(outcome, own)).most_common())}")
        for run in own:
            if outcome(run) != ("passes" if verdict else "objects"):
                reason = next((check.reason for check in run.checks if not check.passed), "")
                print(f"  {run.name}: {outcome(run)}. {reason}")
    failed = ([check for check in run.checks if check.passed is False] for run in runs if not run.verdict)
    firsts = Counter(min(checks, key=lambda check: check.step or 0).problem for checks in failed if checks)
    print(f"First failed checks: {dict(firsts.most_common())}")


if __name__ == "__main__":
    main()
