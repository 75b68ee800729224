"""The findings on other people's runs: false alarms on tau-bench, and agreement with labelled causes.

    python -m benchmarks.real_findings FOLDER

The folder is that of the public data. It can also be named by PLAYGROUND_TEST_DATA.
"""

import argparse
import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb
from pathlib import Path
from statistics import mean
from typing import Any

from playground.analysis.statistics import Tally, success_rate
from playground.diagnosis.rules import diagnose
from playground.traces.importers import openai
from playground.traces.reconstruct import reconstruct_run
from storage.records import Trace

AIRLINE = "traces/openai/taubench_gpt-4o-airline.json"
Record = dict[str, Any]


@dataclass(frozen=True)
class Labelled:
    trace: Trace
    turns: dict[int, int]
    """For each step, its turn: a reply and the results of its calls, counted from 1."""
    cause: int
    """The turn of the root cause."""


def read(path: Path) -> list[tuple[Record, Trace]]:
    records = json.loads(path.read_bytes())
    return list(zip(records, map(reconstruct_run, openai.read(records)), strict=True))


def unjudged(trace: Trace) -> Trace:
    return replace(trace, run=replace(trace.run, verdict=None, score_note=None))


def turn_of(messages: Sequence[Record], index: int) -> int:
    """Returns a message's turn.

    A result belongs to the reply before it, a user's message to the one after.
    """
    replies = [message["role"] == "assistant" for message in messages]
    return min(sum(replies[:index]) + (messages[index - 1]["role"] in ("system", "user")), sum(replies))


def labelled(record: Record, trace: Trace, label: Record) -> Labelled:
    turns, turn = {}, 0
    for step in trace.steps:
        turns[step.number] = turn = turn + (step.kind == "model")
    replies = [message["content"] or "" for message in record["traj"] if message["role"] == "assistant"]
    if replies != [step.output.content for step in trace.steps if step.kind == "model" and step.output]:
        raise ValueError(f"The model calls of task {record['task_id']} are not its replies, one for one.")
    (root,) = (one for one in label["failures"] if one["failure_id"] == label["root_cause"]["failure_id"])
    return Labelled(trace, turns, turn_of(record["traj"], root["step_number"]))


def share(hits: Sequence[tuple[object, bool]]) -> str:
    """Formats a hit rate with its interval. Hits come with their task, whose trials are not independent."""
    tasks: dict[object, list[bool]] = {}
    for task, hit in hits:
        tasks.setdefault(task, []).append(hit)
    count = sum(hit for _, hit in hits)
    by_task, (low, high) = success_rate([Tally(sum(own), len(own)) for own in tasks.values()])
    figure = f"{count}/{len(hits)} ({count / len(hits):.0%}"
    if len(tasks) == len(hits):
        return f"{figure}, {low:.0%} to {high:.0%})"
    return f"{figure}; by task {by_task:.0%}, {low:.0%} to {high:.0%})"


def alarms(runs: Sequence[tuple[Record, Trace]]) -> None:
    print("| Airline runs with a finding | Verdict | Even tasks | Odd tasks | All |\n|---|---|---|---|---|")
    for right in (True, False):
        for shown in (True, False):
            flagged = [
                (record["task_id"], bool(diagnose(trace if shown else unjudged(trace))))
                for record, trace in runs
                if trace.run.correct is right
            ]
            halves = [[hit for task, hit in flagged if task % 2 == odd] for odd in (0, 1)]
            cells = [*(f"{sum(half)}/{len(half)}" for half in halves), share(flagged)]
            print("|", " | ".join(["successful" if right else "failed", _given(shown), *cells]), "|")


def causes(cases: Sequence[Labelled]) -> None:
    """Prints how often findings name the labelled cause, beside as many findings on random turns."""
    print(
        "| Verdict | Finding | At the cause | By chance | Within one turn | By chance |\n" + "|---" * 6 + "|"
    )
    for shown in (True, False):
        found = [diagnose(case.trace if shown else unjudged(case.trace)) for case in cases]
        for name, most in (("the first", 1), ("any", None)):
            cells = [_given(shown), name]
            for reach in (0, 1):
                hits, odds = [], []
                for case, findings in zip(cases, found, strict=True):
                    turns, named = set(case.turns.values()), {case.turns[f.step] for f in findings[:most]}
                    near = {turn for turn in turns if abs(turn - case.cause) <= reach}
                    hits.append(bool(named & near))
                    odds.append(1 - comb(len(turns - near), len(named)) / comb(len(turns), len(named)))
                cells += [share(list(enumerate(hits))), f"{mean(odds):.0%}"]
            print("|", " | ".join(cells), "|")
        print(f"| {_given(shown)} | none at all | {sum(not one for one in found)}/{len(cases)} | | | |")


def _given(shown: bool) -> str:
    return "given" if shown else "hidden"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=os.environ.get("PLAYGROUND_TEST_DATA"))
    folder = parser.parse_args().folder
    if not folder or not (folder / AIRLINE).is_file():
        parser.error(f"Name the folder of public data, which holds {AIRLINE}.")
    alarms(runs := read(folder / AIRLINE))
    labels = {one["trajectory_id"]: one for one in json.loads((folder / "failures/labels.json").read_bytes())}
    print()
    causes([labelled(*run, labels[run[0]["task_id"]]) for run in read(folder / "failures/runs.json")])
    started = time.process_time()
    for _, trace in runs:
        diagnose(trace)
    print(
        f"\nThe findings of an airline run take {(time.process_time() - started) / len(runs) * 1000:.0f} ms."
    )


if __name__ == "__main__":
    main()
