"""How often the `auto` scorer is unclear on real answers, and how often it is wrong on labelled ones.

    python -m benchmarks.verdicts FOLDER [--labelled FILE.csv] [--experiment ID] [--show]

FOLDER is that of the public data. A labelled file has the columns task, expected, answer and right (yes or
no). `--experiment` adds the answers of a saved experiment, such as one on GSM8K.
"""

import argparse
import ast
import csv
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from playground import samples
from playground.config import data_folder
from playground.scoring import auto
from storage import Store
from storage.records import Run, Trace, decode


@dataclass(frozen=True)
class Answer:
    task: str
    expected: str
    answer: str
    right: bool | None = None
    """Its label, if it has one."""


def of_runs(runs: list[Run]) -> Iterator[Answer]:
    for run in runs:
        if run.answer is not None and run.spec.get("expected"):
            yield Answer(run.task, run.spec["expected"], run.answer)


def recordings() -> Iterator[Answer]:
    traces = [decode(path.read_bytes(), Trace) for path in sorted(samples.RECORDINGS.glob("*.json"))]
    return of_runs(
        [trace.run for trace in (*traces, *(trace for _, trace in samples.recorded_experiment().trials))]
    )


def hotpotqa(folder: Path) -> Iterator[Answer]:
    for log in (folder / "react/hotpotqa.txt").read_text(encoding="utf-8").split("\nQuestion: ")[1:]:
        answers, expected = (
            re.findall(r"Action \d+: Finish\[(.*)\]", log),
            re.search("Correct answer: (.*)", log),
        )
        if answers and expected:
            yield Answer(log.partition("\n")[0], expected[1], answers[-1])


def fever(folder: Path) -> Iterator[Answer]:
    log = (folder / "react/fever.txt").read_text(encoding="utf-8")
    for claim, outcome in re.findall(r"^\d+ (Claim: [^\n]*).*?^(\{'steps'[^\n]*\})", log, re.S | re.M):
        if (result := ast.literal_eval(outcome))["answer"]:
            yield Answer(claim, result["gt_answer"], result["answer"], bool(result["em"]))


def solutions(folder: Path) -> Iterator[Answer]:
    """GSM8K's own worked solutions without their last line, against the answer and against the first step."""
    for line in (folder / "tasks/gsm8k_test.jsonl").read_text(encoding="utf-8").splitlines():
        row = json.loads(line)
        working, _, expected = row["answer"].rpartition("\n#### ")
        text = re.sub("<<.*?>>", "", working)
        yield Answer(row["question"], expected, text, True)
        steps = re.findall(r"=(\d+)>>", working)
        if len(steps) > 1 and steps[0] != expected.replace(",", ""):
            yield Answer(row["question"], steps[0], text, False)


def labelled(path: Path) -> Iterator[Answer]:
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            yield Answer(row["task"], row["expected"], row["answer"], row["right"] == "yes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--labelled", type=Path, action="append", default=[])
    parser.add_argument("--experiment")
    parser.add_argument("--show", action="store_true", help="print each unclear or mistaken verdict")
    arguments = parser.parse_args()
    sets = {
        "shipped recordings": recordings(),
        "ReAct logs, HotpotQA": hotpotqa(arguments.folder),
        "ReAct logs, FEVER": fever(arguments.folder),
        "GSM8K's worked solutions": solutions(arguments.folder),
        **{path.name: labelled(path) for path in arguments.labelled},
    }
    if arguments.experiment:
        store = Store(data_folder() / "runs.db")
        trials = store.experiments.trials(store.experiments.get(arguments.experiment).id, 0)
        sets["the experiment"] = of_runs([store.runs.read(trial.run_id) for trial in trials])
    print("| Answers | Distinct | Unclear | Wrong verdicts |\n|---|---|---|---|")
    for name, answers in sets.items():
        scored = {one: auto.judge(one.answer, one.expected, one.task) for one in dict.fromkeys(answers)}
        unclear = [one for one in scored if scored[one].verdict is None]
        with_label = [one for one in scored if one.right is not None]
        mistaken = [one for one in with_label if scored[one].verdict is (not one.right)]
        share = f"{len(unclear)} ({len(unclear) / len(scored):.1%})"
        print(f"| {name} | {len(scored):,} | {share} | {len(mistaken) if with_label else 'no labels'} |")
        for one in (*mistaken, *unclear) if arguments.show else ():
            print(f"    {one.task[-90:]!r} {one.expected!r} {one.answer[-220:]!r}", scored[one].score_note)


if __name__ == "__main__":
    main()
