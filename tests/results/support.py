"""Runs with labels and a verdict, but no steps."""

import itertools
from datetime import datetime

from playground.runtime.spec import RunSpec
from storage.records import Run

VERDICTS = {"1": {"verdict": True}, "0": {"verdict": False}, "?": {}}
VERDICTS["u"] = {"score_note": "Two answers.", "score_source": "scorer"}
_numbers = itertools.count()


def add(store, sign="1", task="Task", labels=None, day=1, **fields):
    """Stores an imported run, unless the fields say otherwise, and returns its id."""
    number = next(_numbers)
    spec = RunSpec(task=task, strategy="unknown", memory="unknown", model="m").model_dump(mode="json")
    usual = {"origin": "import", "source": "OTLP", "status": "finished", "model": "m", "spec": spec}
    created = datetime(2026, 3, day, 12).timestamp() + number / 1000
    run = Run(f"{number:08x}", created, task, labels=labels or {}, **usual | VERDICTS[sign] | fields)
    store.runs.add(run)
    return run.id


def add_group(store, words, first=0, day=1, **labels):
    """add_group(store, "11 10", version="2"): a word for each task, and a sign for each try."""
    with store.db.transaction():
        return [
            add(store, sign, f"Task {task}", labels, day, input_tokens=100, seconds=2.0)
            for task, word in enumerate(words.split(), first)
            for sign in word
        ]
