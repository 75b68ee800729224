"""Writes the database of the present schema. Every run in it is scripted, and labelled so.

python -m tests.releases.write
"""

import io
import json
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

from PIL import Image

from playground import RunSpec, datasets, results
from playground.diagnosis import findings
from playground.experiments import grid, runner
from playground.models.scripted import LABEL
from playground.service import teams, uploads
from playground.service.edits import Edit
from playground.service.playground import Playground
from playground.traces.import_file import import_file
from playground.traces.otlp.receiver import Receiver
from storage import maintenance
from storage.migrations import MIGRATIONS
from storage.trainings import Training
from tests.releases.contents import contents
from tests.support import Script, calls, cast, in_turn, plan, script_file
from tests.traces.support import forgetful_run, request_of

MODEL = "script:script.json"
"""Relative, so that no path of the machine is stored."""
RULES = (
    ("(?s)Observation.*42", "Final Answer: 42"),
    ("Observation", "Final Answer: 48"),
    ("", "Action: calculator[6*8]"),
)
EGGS = {"task": "How many eggs are in 6 boxes of 7? 🥚", "expected": "42", "tools": ["calculator"]}
ADDING = in_turn("Action: calculator[6*7]", "Final Answer: 42")


def run(playground, script=None, **settings):
    spec = RunSpec(**EGGS | {"model": MODEL} | settings)
    return playground.wait(playground.start(spec, model=script and Script(script))).id


def add_runs(playground):
    store, wrong = playground.store, run(playground)
    fork = playground.wait(playground.fork(wrong, 2, Edit(arguments='{"expression": "6*7"}'))).id
    store.runs.update(wrong, name="Miscounted", note="Look again.", starred=True, mark=False)
    store.labels.put([wrong], {"version": "2", "helpful": 0.5})
    store.posted_scores.add("thread", "not-here-yet", "thumbs", 1.0)
    findings.remark(store, wrong, 1, "It took 8 for 7.", cause=True)
    store.preferences.choose([wrong, fork], fork)
    playground.wait(playground.follow_up(fork, "And in 6 boxes of 8?", "48"))
    playground.wait(playground.resume(run(playground, limits={"model_calls": 1})))

    talking = cast(worker=ADDING, writer=in_turn(EGGS["task"], "[END]"))
    run(playground, expected_calls=[{"name": "calculator", "arguments": {"expression": "1 + 1"}}])
    run(playground, talking, task="", simulated_user="You have 6 boxes of 7 eggs, and want them counted.")

    parts = cast(
        planner=plan(A="Count a box.", B=("Count them all.", "A")),
        worker=ADDING,
        reasoner="1. Six sevens.\nAnswer: 42",
        writer="42",
    )
    run(playground, parts, strategy="plan-execute")
    run(playground, parts, strategy="self-consistency", options={"samples": 2})
    run(playground, parts, strategy="debate", options={"rounds": 1})

    sums = (f"Thought: {'Go on. ' * 30}\nAction: calculator[{number}*7]" for number in range(1, 7))
    long_winded = cast(worker=lambda _: next(sums, "Final Answer: 42"), writer="So far, sums.")
    run(playground, long_winded, memory="summary", budget=400)
    tidying = in_turn(
        calls(("write_file", {"path": "count.txt", "text": "42"})),
        calls(("delete_file", {"path": "count.txt"})),
        "42",
    )
    run(playground, tidying, strategy="function-calling", tools=["write_file", "delete_file"])


def add_memories(playground):
    noting = in_turn(calls(("remember", {"key": "box", "fact": "A box holds 7 eggs."})), "42")
    run(playground, noting, strategy="function-calling", tools=["remember"], episodes=True)
    run(playground, ADDING, recall_first=True)


def add_uploads(playground):
    Image.new("RGB", (2, 2)).save(image := io.BytesIO(), "PNG")
    for set_name, name, data in (
        ("Farm", "hens.md", b"# Hens\n\nThe farm keeps eleven speckled hens."),
        ("Farm", "dot.png", image.getvalue()),
        (None, "boxes.csv", b"day,boxes\nMonday,6\nTuesday,4"),
    ):
        list(uploads.upload(playground.store, set_name, name, data))
    asking = in_turn("Action: search[hens]", "Action: sql[SELECT sum(boxes) FROM boxes]", "Final Answer: 10")
    own = {"tools": ["search", "sql"], "documents": "Farm", "table": "boxes.csv"}
    run(playground, asking, task="How many boxes did the hens fill?", expected="10", **own)


def add_imports(playground):
    spans = forgetful_run()
    for attribute in (one for span in spans for one in span.attributes if one.key == "llm.model_name"):
        attribute.value.string_value = LABEL
    Receiver(playground.store).take(request_of(*spans))
    messages = [{"role": "user", "content": "Name a hen."}, {"role": "assistant", "content": "Petra."}]
    list(
        import_file(
            playground.store, "chat.json", json.dumps({"model": LABEL, "messages": messages}).encode()
        )
    )


def add_langsmith_trace(playground):
    trace = {"id": "0a1b2c3d-1111-4222-8333-444455556666", "run_type": "llm", "name": "Count the hens"}
    trace |= {"inputs": {"model": LABEL, "prompt": "How many hens?"}, "outputs": {"output": "Eleven."}}
    list(import_file(playground.store, "trace.json", json.dumps(trace).encode()))


def add_experiment(playground):
    store = playground.store
    sums = datasets.save(
        store, datasets.read("sums.txt", b"What is 6 times 8? => 48\nWhat is 6 times 7? => 42")
    )
    base = {"model": MODEL, "tools": ["calculator"]}
    design = grid.design_of(store, grid.Grid(base=base, memory=("full", "window")), sums)
    job = runner.start(playground, design)
    job.wait()
    results.results(results.study_of(store, job.id))


def add_settings(playground):
    store, settings = playground.store, RunSpec(**EGGS, model=MODEL, memory="window").model_dump(mode="json")
    store.saved.put("Eggs", settings)
    store.state.put("form", settings)
    teams.save(store, next(iter(teams.all_teams(store).values())).model_copy(update={"name": "Ours"}))
    store.trainings.add(
        Training("reward-1", time.time(), "reward", {"seed": 0}, data="Scripted: never trained")
    )
    store.trainings.finish("reward-1", "stopped")


def main():
    target = Path(__file__).with_name(f"{max(MIGRATIONS)[:4]}.db")
    if target.exists():
        sys.exit(f"{target.name} exists already. The database of a release is never written again.")
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        closing(Playground(Path(folder))) as playground,
    ):
        script_file(Path(), *RULES)
        for add in (add_runs, add_memories, add_uploads, add_imports, add_experiment, add_settings):
            add(playground)
        add_langsmith_trace(playground)
        findings.catch_up(playground.store, hidden=True, seconds=600)
        maintenance.back_up(playground.store.db, target)
        lines = (
            f"{json.dumps(name)}: {json.dumps(value)}" for name, value in contents(playground.store).items()
        )
        target.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
