"""Finds, saves and deletes named task sets: the bundled ones and the user's own."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

from playground.config import ASSETS
from playground.datasets.formats import MAX_BYTES, MAX_TASKS
from playground.datasets.from_runs import task_of
from playground.datasets.reader import Columns, read, with_set_scorer
from playground.errors import UsageError
from playground.loaders.review import Review
from playground.runtime.spec import normalize_name, plain_name
from storage import Store
from storage.experiments import TASK_FIELDS, Task, TaskSet
from storage.records import decode, encode

_BUNDLED = ("arithmetic", "look-ups", "hops", "long-context", "code", "safety", "shop", "planning")


@cache
def bundled() -> dict[str, TaskSet]:
    return {name: read(f"{name}.json", (ASSETS / "tasks" / f"{name}.json").read_bytes()) for name in _BUNDLED}


def all_sets(store: Store) -> dict[str, TaskSet]:
    return bundled() | {name: _load_saved(store, name) for name in store.task_sets.names()}


def find(store: Store, name: str) -> TaskSet:
    """Returns the set of this name. It never reads a path, so the name may come from the page."""
    if not (found := _stored_name(store, name)):
        raise UsageError(f"There is no task set named {name!r}. Pick from: {', '.join(_set_names(store))}.")
    return bundled().get(found) or _load_saved(store, found)


def load(
    store: Store,
    name_or_path: str | Path,
    columns: Columns | None = None,
    scorer: str | None = None,
    review: Review | None = None,
) -> TaskSet:
    """Loads a set by name, or from a file. A name wins over a path; write ./name to mean the file."""
    if _stored_name(store, name := str(name_or_path)):
        return with_set_scorer(find(store, name), scorer)
    try:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        names = ", ".join(_set_names(store))
        raise UsageError(f"There is no file or task set named {name!r}. The sets are: {names}.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
    return read(Path(name).name, data, columns, scorer, review)


def save(store: Store, tasks: TaskSet, name: str | None = None, overwrite: bool = False) -> TaskSet:
    name = plain_name(tasks.name if name is None else name)
    with store.db.transaction():
        if (taken := _stored_name(store, name)) in _BUNDLED:
            raise UsageError(f"{taken} ships with the program and cannot be changed. Pick another name.")
        if taken and not overwrite:
            raise UsageError(f"There is already a set named {taken!r}. Pick another name, or delete it.")
        tasks = replace(tasks, name=taken or name)
        store.task_sets.put(tasks.name, json.loads(encode(tasks)))
    return tasks


def delete(store: Store, name: str) -> None:
    """Deletes a saved set. Experiments are not affected, since they keep their own copy of the tasks."""
    if (name := find(store, name).name) in _BUNDLED:
        raise UsageError(f"{name} ships with the program and cannot be deleted.")
    store.task_sets.delete(name)


def add_runs(store: Store, name: str, run_ids: Iterable[str]) -> TaskSet:
    """Adds the runs' tasks to a saved set, or to a new one. Tasks that it already has are skipped."""
    return add_tasks(store, name, [task_of(store, store.runs.get(id)) for id in run_ids])


def add_tasks(store: Store, name: str, new_tasks: Iterable[Task]) -> TaskSet:
    with store.db.transaction():
        before = find(store, name) if _stored_name(store, name) else TaskSet(name, (), "From saved runs.")
        tasks = list(before.tasks)
        taken = {task.id for task in tasks}
        ids = (id for id in map(str, count(len(tasks) + 1)) if id not in taken)
        asked = set(map(_task_key, tasks))
        for new in new_tasks:
            if (question := _task_key(new)) not in asked:
                asked.add(question)
                tasks.append(replace(new, id=next(ids), numbered=True))
        if not 0 < len(tasks) <= MAX_TASKS:
            raise UsageError(f"A set holds 1 to {MAX_TASKS:,} tasks.")
        return save(store, replace(before, tasks=tuple(tasks)), overwrite=True)


def _task_key(task: Task) -> str:
    return json.dumps([*(task.settings.get(name) for name in TASK_FIELDS), task.forbidden], sort_keys=True)


def _set_names(store: Store) -> list[str]:
    return [*_BUNDLED, *store.task_sets.names()]


def _stored_name(store: Store, name: str) -> str | None:
    """Returns a set's name as it is stored, given any spelling of it. None if there is no such set."""
    return next((other for other in _set_names(store) if normalize_name(other) == normalize_name(name)), None)


def _load_saved(store: Store, name: str) -> TaskSet:
    if (stored := store.task_sets.get(name)) is None:
        raise UsageError(f"The task set {name!r} has been deleted.")
    tasks: TaskSet = decode(json.dumps(stored), TaskSet)
    return tasks
