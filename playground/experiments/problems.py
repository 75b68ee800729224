"""Settings of an experiment that would show nothing, found before it starts."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from playground.experiments.grid import spec_of
from playground.experiments.results.grouping import apart_from_memory
from playground.service.dry_run import budget_problem
from playground.service.registry import MEMORIES
from playground.service.specs import completed
from storage import Store
from storage.experiments import Cell, Design

MAX_NAMED = 4


def problems(store: Store, design: Design) -> tuple[str, ...]:
    """Returns a few sentences for each kind of problem that the design has."""
    return (*_idle_memories(design), *_small_budgets(store, design))


def _idle_memories(design: Design) -> Iterator[str]:
    groups = defaultdict(list)
    for setting in design.settings:
        if _keeps_everything(setting.spec):
            groups[apart_from_memory(setting.spec)].append(setting.label)
    if alike := next((labels for labels in groups.values() if len(labels) > 1), None):
        yield (
            f"The settings {_listed(alike)} will not differ: each keeps the whole history that fits the "
            "model. To compare memories, give a budget, such as 1500, and a memory other than full."
        )


def _keeps_everything(spec: dict[str, Any]) -> bool:
    """Nothing is assumed of a user's own memory, which may act without a budget."""
    built_in = MEMORIES[spec["memory"]].function.__module__.startswith("playground.memory.")
    idle = built_in and not (spec["budget"] or spec["memory_options"].get("turns"))
    return idle or spec["memory"] == "full"


def _small_budgets(store: Store, design: Design) -> Iterator[str]:
    """The longest task stands for them all."""
    tasks = design.tasks.tasks
    longest = max(range(len(tasks)), key=lambda index: len(tasks[index].text))
    found = {}
    for index, setting in enumerate(design.settings):
        if setting.spec["budget"] and not _keeps_everything(setting.spec):
            spec = completed(spec_of(design, Cell(index, longest, 0), "check"))
            if problem := budget_problem(store, spec):
                found[setting.label] = problem
    if found:
        yield (
            f"By an estimate, {_listed(list(found))} cannot start task {tasks[longest].id}, and a run that "
            f"cannot start gets no verdict. {next(iter(found.values()))}"
        )


def _listed(labels: list[str]) -> str:
    named = [f"“{label}”" for label in labels[:MAX_NAMED]]
    named += [f"{len(labels) - MAX_NAMED} more"] * (len(labels) > MAX_NAMED)
    return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))
