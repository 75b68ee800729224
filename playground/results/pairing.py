"""Decides which of a selection's runs are tries at one task."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from playground.diagnosis.passing import SET_LABELS
from playground.diagnosis.terms import keywords
from playground.formatting import plural
from storage import Store
from storage.experiments import Task
from storage.selection import RunRow, TaskContent

MAX_TASKS_COMPARED = 10
"""A run is compared with so many tasks of its id, so that an id on every run does not take quadratic time."""
MIN_TOOLS, MIN_KEYWORDS = 3, 4
"""With fewer, having little in common shows nothing."""


class Pairing(NamedTuple):
    tasks: tuple[Task, ...]
    task_of: list[int]
    """The place of each run's task."""
    note: str
    """A sentence on the ids that stand for several tasks."""


def pair(store: Store, rows: Sequence[RunRow], values: Sequence[str | None], by_default: bool) -> Pairing:
    """Pairs runs by their `values` of a label. A run with none goes by its thread, or else by its text.

    With `by_default` the values are task ids, which count only as far as the tasks do not plainly differ.
    """
    contents = store.runs.task_contents([row.id for row in rows]) if by_default and any(values) else {}
    texts = {id: content.text for id, content in contents.items()}
    named = [(row, value) for row, value in zip(rows, values, strict=True) if value]
    keys: dict[str, tuple[str, object]] = {row.id: (value, 0) for row, value in named}
    keys |= _Namesakes(store, [one for one in named if one[0].id in contents], contents).keys()
    # A run with no id joins those with the same text, if they are all one task.
    keys_of_text: dict[tuple[str, str], set[tuple[str, object]]] = defaultdict(set)
    for row, _ in named if contents else ():
        keys_of_text[texts.get(row.id, "").strip(), row.setup].add(keys[row.id])
    firsts: dict[tuple[str, object], tuple[int, RunRow, str | None]] = {}
    threads: dict[str, int] = {}
    task_of = []
    for row in rows:
        key = keys.get(row.id)
        if not key and row.thread in threads:
            task_of.append(threads[row.thread])
            continue
        if not key and len(same := keys_of_text.get((texts.get(row.id, "").strip(), row.setup), set())) == 1:
            (key,) = same
        # Runs whose source kept no text are not known to share a task.
        by_text = (row.labels.get("task") or row.thread, row.setup)
        task_of.append(firsts.setdefault(key or by_text, (len(firsts), row, key[0] if key else None))[0])
        threads.setdefault(row.thread, task_of[-1])
    texts = texts or store.runs.tasks([row.id for _, row, _ in firsts.values()])
    tasks = tuple(
        Task(id or str(index + 1), {"task": texts.get(row.id, "")}, numbered=id is None)
        for index, row, id in firsts.values()
    )
    reused = len({id for id, place in keys.values() if place})
    note = (
        f"Different tasks share {plural(reused, 'task id')}, and are kept apart. "
        "Pair by task_id to join them."
    )
    return Pairing(tasks, task_of, note * bool(reused))


class _Namesakes:
    """Tells apart tasks that have one id. Every benchmark has a task 1.

    Versions of an agent differ in their prompts and tools, and a simulated user words each try anew, so
    neither is enough to part two runs.
    """

    def __init__(
        self, store: Store, named: Sequence[tuple[RunRow, str]], contents: dict[str, TaskContent]
    ) -> None:
        self._store, self._named, self._contents = store, named, contents

    def keys(self) -> dict[str, tuple[str, int]]:
        """Returns, by run, its task's id and that task's place among those with the id."""
        firsts: dict[str, list[RunRow]] = defaultdict(list)
        places: dict[object, int] = {}
        found = {}
        # Runs with expected calls go first, since they are the best to compare with.
        for row, id in sorted(self._named, key=lambda one: self._contents[one[0].id].calls is None):
            own = (
                id,
                self._contents[row.id],
                self._roles[row.id],
                row.setup,
                *map(row.labels.get, SET_LABELS),
            )
            place = places.get((id, row.thread), places.get(own))
            if place is None:
                others = enumerate(firsts[id][:MAX_TASKS_COMPARED])
                place = next((at for at, other in others if not self._differ(row, other)), len(firsts[id]))
                firsts[id] += [row] * (place == len(firsts[id]))
                places[own] = place
            places[id, row.thread] = place
            found[row.id] = id, place
        return found

    def _differ(self, a: RunRow, b: RunRow) -> bool:
        one, other = self._contents[a.id], self._contents[b.id]
        if one.calls == other.calls not in (None, "[]"):
            return False
        if one.text and (one.text, a.setup) == (other.text, b.setup) and (a.setup or not self._talks(a)):
            return False
        facts = [(one.calls, other.calls), (one.expected, other.expected)]
        facts += [(a.labels.get(name), b.labels.get(name)) for name in SET_LABELS]
        if any(None not in pair and pair[0] != pair[1] for pair in facts):
            return True
        if a.origin == b.origin == "import" and self._other_tools(a, b):
            return True
        unlike = _little_shared(keywords(one.text), keywords(other.text), MIN_KEYWORDS, 1 / 5)
        return unlike and not (self._talks(a) or self._talks(b))

    def _other_tools(self, a: RunRow, b: RunRow) -> bool:
        """A run may call few of its agent's tools, so all the runs in its role speak for it."""
        roles = self._roles[a.id], self._roles[b.id]
        if all(roles) and roles[0] != roles[1]:
            pooled = self._tools_of_role[roles[0]], self._tools_of_role[roles[1]]
            return _little_shared(*pooled, least=1, share=1 / 2)
        own, others = self._contents[a.id].tools, self._contents[b.id].tools
        return own.isdisjoint(others) and min(len(own), len(others)) >= MIN_TOOLS

    def _talks(self, row: RunRow) -> bool:
        """Whether its text only opens a conversation, and so says little of the task."""
        if row.origin != "import":
            return bool(row.setup)
        return row.thread in self._long_threads or self._store.runs.has_several_turns(row.id)

    @cached_property
    def _long_threads(self) -> set[str]:
        firsts: dict[str, str] = {}
        return {row.thread for row, _ in self._named if firsts.setdefault(row.thread, row.id) != row.id}

    @cached_property
    def _roles(self) -> dict[str, str]:
        """By run, the first line of its system prompt, or else its agent's name."""
        lines = self._store.runs.roles([row.id for row, _ in self._named])
        return {row.id: lines.get(row.id) or row.labels.get("agent", "") for row, _ in self._named}

    @cached_property
    def _tools_of_role(self) -> dict[str, set[str]]:
        tools: dict[str, set[str]] = defaultdict(set)
        for row, _ in self._named:
            tools[self._roles[row.id]] |= self._contents[row.id].tools
        return tools


def _little_shared(a: set[str], b: set[str], least: int, share: float) -> bool:
    fewer = min(len(a), len(b))
    return fewer >= least and len(a & b) < share * fewer
