"""The findings on other people's runs: false alarms on tau-bench, and agreement with labelled causes.

    python -m benchmarks.real_findings FOLDER
    python -m benchmarks.real_findings FOLDER --explain N --home DIR [--model NAME]

The second asks a model about the first N labelled runs. Its opinions are kept in DIR, so the same command
carries on after Ctrl+C.

The folder is that of the public data. It can also be named by PLAYGROUND_TEST_DATA.
"""

import argparse
import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any

from playground.analysis.statistics import Tally, success_rate
from playground.diagnosis import explain, passing
from playground.diagnosis.rules import diagnose
from playground.runtime.spec import BUILT_IN_MODEL
from playground.service.checks import checked_import
from playground.service.playground import Playground
from playground.traces.importers import openai
from playground.traces.reconstruct import reconstruct_run
from storage import Store
from storage.findings import Finding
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


def unchecked(trace: Trace) -> Trace:
    """The run as it would be if its file listed no expected actions."""
    return replace(trace, run=replace(trace.run, checks=(), spec=trace.run.spec | {"expected_calls": None}))


def findings_by_evidence(store: Store, trace: Trace) -> dict[str, tuple[Finding, ...]]:
    """Diagnoses a run with all that its file gives, and then with less."""
    bare = unchecked(trace)
    return {
        "verdict and expected actions": diagnose(checked_import(store, trace)),
        "verdict and other trials": diagnose(bare, passing.parting(store, bare)),
        "verdict": diagnose(bare),
        "nothing": diagnose(unjudged(bare)),
    }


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


def share(hits: Sequence[bool]) -> str:
    """Formats a hit rate with its interval."""
    rate, (low, high) = success_rate([Tally(hit, 1) for hit in hits])
    return f"{sum(hits)}/{len(hits)}, {rate:.0%} ({low * 100:.0f} to {high * 100:.0f})"


def alarms(store: Store, traces: Sequence[Trace]) -> None:
    for trace in traces:
        store.add_trace(unchecked(trace))
    found = [(trace.run, findings_by_evidence(store, trace)) for trace in traces]
    print("| Airline runs, given | Successful, with a finding | Failed, with a cause |\n|---|---|---|")
    for given in found[0][1]:
        alarmed = [bool(by[given]) for run, by in found if run.correct]
        named = [any(not one.recovered for one in by[given]) for run, by in found if not run.correct]
        print(f"| {given} | {sum(alarmed)}/{len(alarmed)} | {sum(named)}/{len(named)} |")
    paired = [[*by.values()][:2] for run, by in found if passing.passing_run(store, store.runs.read(run.id))]
    both = [(one[0], other[0]) for one, other in paired if one and other]
    print(
        f"\n{len(paired)} failed runs have a trial that passed. In {len(both)}, both that and the expected "
        f"actions give a finding, and in {sum(a.step == b.step for a, b in both)} at the same step."
    )
    kinds = Counter(one[0].kind for _, by in found if (one := by["verdict and expected actions"]))
    print(f"First findings: {dict(kinds.most_common())}")


def causes(store: Store, cases: Sequence[Labelled]) -> None:
    """Prints how often findings name the labelled cause, beside as many findings on random turns."""
    print(
        "| Given | First | By chance | Among the first three | By chance | No finding |\n" + "|---" * 6 + "|"
    )
    found = [findings_by_evidence(store, case.trace) for case in cases]
    for given in found[0]:
        cells = [given]
        for most in (1, 3):
            hits, odds = [], []
            for case, by in zip(cases, found, strict=True):
                turns, named = set(case.turns.values()), {case.turns[f.step] for f in by[given][:most]}
                hits.append(case.cause in named)
                odds.append(len(named) / len(turns))
            cells += [share(hits), f"{mean(odds):.0%}"]
        print("|", " | ".join([*cells, str(sum(not by[given] for by in found))]), "|")


def opinions(playground: Playground, cases: Sequence[Labelled], model: str) -> None:
    """Has a model explain each run, given its failed checks. An opinion that is stored already is reused."""
    store, hits, quoted = playground.store, [], 0
    for case in cases:
        run = case.trace.run
        if not store.runs.has(run.id):
            store.add_trace(checked_import(store, case.trace))
        asked = store.runs.children(run.id, "explanation")
        opinion = next(
            (one for one in asked if one.status == "finished" and one.spec["model"] == model), None
        )
        if not opinion:
            print(f"{run.name}: {explain.forecast(store, run.id, model)}", flush=True)
            opinion = playground.wait(explain.explain(playground, run.id, model))
        if opinion.status != "finished":
            raise SystemExit(opinion.error)
        turn = case.turns[named[0]] if (named := explain.named_step(opinion.answer)) else None
        hits.append(turn == case.cause)
        quoted += bool(named)
        print(
            f"{run.name}: turn {turn}, labelled {case.cause}, {opinion.seconds:.0f} s\n{opinion.answer}\n",
            flush=True,
        )
    print(f"Named a step with a true quotation: {quoted}/{len(cases)}. The labelled one: {share(hits)}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=os.environ.get("PLAYGROUND_TEST_DATA"))
    parser.add_argument("--explain", type=int, metavar="N")
    parser.add_argument("--model", default=BUILT_IN_MODEL)
    parser.add_argument("--home", type=Path)
    options = parser.parse_args()
    if not (folder := options.folder) or not (folder / AIRLINE).is_file():
        parser.error(f"Name the folder of public data, which holds {AIRLINE}.")
    if options.explain is not None and (options.explain < 1 or not options.home):
        parser.error("--explain takes a number from 1, and needs --home for its opinions.")
    labels = {one["trajectory_id"]: one for one in json.loads((folder / "failures/labels.json").read_bytes())}
    cases = [labelled(*run, labels[run[0]["task_id"]]) for run in read(folder / "failures/runs.json")]
    if options.explain:
        with closing(Playground(options.home)) as playground:
            opinions(playground, cases[: options.explain], options.model)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        store = Store(Path(home) / "runs.db")
        causes(store, cases)
        print()
        alarms(store, [trace for _, trace in read(folder / AIRLINE)])


if __name__ == "__main__":
    main()
