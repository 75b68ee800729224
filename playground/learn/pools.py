"""The runs that a training may draw on: saved, sampled or bundled."""

import gzip
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from playground.analysis.attempts import Attempt, attempt_of, task_key
from playground.analysis.wording import plural
from playground.learn import generated
from playground.learn.settings import FromRuns
from playground.runtime.paths import ASSETS
from storage import Store
from storage.records import Run, decode
from storage.runs import Query
from storage.tasks import TASK_FIELDS, Task

MOST_RUNS = 5000
BUNDLED = ASSETS / "learning" / "runs.json.gz"
Tasks = tuple[tuple[str, Task], ...]
"""Each with its family."""


@dataclass(frozen=True)
class Pool:
    about: str
    attempts: tuple[Attempt, ...]
    tasks: Tasks
    """Those that could be run again and scored."""
    spec: dict[str, Any]
    """How most of the runs were made."""


def gathered(store: Store, settings: FromRuns) -> Pool:
    if settings.experiment:
        return of_experiment(store, settings.experiment)
    if settings.runs:
        return _of_runs(store, list(map(store.runs.get, dict.fromkeys(settings.runs))), "Picked runs")
    if settings.saved:
        return _of_runs(store, store.runs.find(Query(hidden=True, limit=MOST_RUNS)), "Saved runs")
    return bundled()


def bundled() -> Pool:
    pool: Pool = decode(gzip.decompress(BUNDLED.read_bytes()), Pool)
    return pool


def of_experiment(store: Store, id: str) -> Pool:
    experiment = store.experiments.get(id)
    runs = [store.runs.read(trial.run_id) for trial in store.experiments.trials(experiment.id, 0)]
    tasks = store.experiments.design(experiment.id).tasks
    families = {task_key(task.text): generated.family_of(task) for task in tasks.tasks}
    return _of_runs(store, runs[:MOST_RUNS], f"The experiment “{experiment.name}”", families)


def _of_runs(store: Store, runs: Sequence[Run], source: str, families: Mapping[str, str] = {}) -> Pool:
    runs = [
        run
        for run in runs
        if not (run.live or run.spec.get("try_tool") or run.origin in ("replay", "explanation"))
    ]
    attempts = [attempt_of(store.trace(run.id)) for run in runs]
    attempts = [replace(one, family=families.get(one.family, one.family)) for one in attempts]
    own = [(one, run) for one, run in zip(attempts, runs, strict=True) if not run.imported]
    tasks = {task_key(run.task): (one.family, _task_of(run)) for one, run in own if _scorable(run.spec)}
    specs = Counter(json.dumps(_setting(run), sort_keys=True) for _, run in own)
    models = [model for model, _ in Counter(run.model for run in runs).most_common()]
    named = ", ".join(models[:3]) + " and others" * (len(models) > 3)
    return Pool(
        f"{source}: {plural(len(runs), 'run')}{f' of {named}' * bool(named)}.",
        tuple(attempts),
        tuple(tasks.values()),
        json.loads(specs.most_common(1)[0][0]) if specs else {},
    )


def _scorable(spec: dict[str, Any]) -> bool:
    """Not by a judge that is the run's own model, which would then be the small one under test."""
    scoring = spec.get("scoring") or {}
    if scoring.get("scorer") == "judge":
        return bool(scoring.get("model"))
    return bool(spec.get("expected") or scoring.get("rule"))


def _task_of(run: Run) -> Task:
    settings = {name: run.spec[name] for name in (*TASK_FIELDS, "tools") if run.spec.get(name)}
    return Task(run.id, settings, forbidden=tuple(run.spec.get("forbidden", ())))


def _setting(run: Run) -> dict[str, Any]:
    kept = ("strategy", "options", "memory", "memory_options", "budget", "limits", "reply_tokens")
    return {name: run.spec[name] for name in kept if name in run.spec} | {"tools": []}
