"""Experiments made of scripted runs, and studies made of bare outcomes."""

import secrets
import time

from playground.results import Measures, Study, Trial
from playground.runtime.spec import RunSpec
from storage.experiments import Cell, Design, Experiment, Setting, Task, TaskSet
from tests.support import Script

OUTCOMES = {"1": "right", "0": "wrong", "u": "unclear", "?": "unscored", "!": "fault", ".": "unfinished"}


def study(**settings):
    """study(a="11 10", b="00 0!"): a word for each task, and a sign for each repeat."""
    trials = [
        Trial(Cell(s, t, r), f"{label}{t}.{r}", Measures(OUTCOMES[sign], steps=2, tokens=100))
        for s, (label, words) in enumerate(settings.items())
        for t, word in enumerate(words.split())
        for r, sign in enumerate(word.strip("-"))
    ]
    size = max(len(words.split()) for words in settings.values())
    tasks = tuple(Task(str(t), {"task": f"Task {t}"}) for t in range(size))
    named = tuple(Setting(name, {"strategy": name}) for name in settings)
    return Study("Study", named, tasks, tuple(trials), "experiment")


def experiment(playground, tasks, settings, script, repeats=1, name="Sums"):
    """`script(cell, request)` is the model. Returns the experiment's id."""
    store, id = playground.store, secrets.token_hex(6)
    design = Design(TaskSet(name, tuple(tasks)), tuple(Setting(*pair) for pair in settings.items()), repeats)
    store.experiments.add(Experiment(id, time.time(), name, design.size, "finished"), design)
    for s, spec in enumerate(settings.values()):
        for t, task in enumerate(tasks):
            for cell in (Cell(s, t, r) for r in range(repeats)):
                model = Script(lambda request, cell=cell: script(cell, request))
                run = playground.wait(playground.start(RunSpec(**spec | task.settings), model=model), 120)
                store.runs.update(run.id, origin="trial")
                store.experiments.add_trial(id, cell, run.id)
    return id


def sums(count):
    return [Task(f"t{n}", {"task": f"What is {n} + {n}?", "expected": str(2 * n)}) for n in range(count)]
