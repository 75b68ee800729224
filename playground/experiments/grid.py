"""Expands the chosen values into an experiment's settings, its trials' specs and the models they call."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import Field, ValidationError, field_validator

from playground.datasets.reader import with_judge
from playground.errors import UsageError
from playground.formatting import one_line
from playground.models.catalog import destination, split_name
from playground.models.remote.endpoints import PRESETS, normalise_address
from playground.runtime.spec import (
    NO_CHECKS,
    Amount,
    Count,
    Options,
    RunSpec,
    default_settings,
    validation_message,
)
from playground.service import teams
from playground.service.check_functions import FUNCTIONS
from playground.service.checks import judge_name
from playground.service.registry import MEMORIES, STRATEGIES
from playground.service.run_setup import used_by
from playground.service.specs import check_prompt_edits, complete_spec, read_spec
from storage import Store
from storage.experiments import Cell, Design, Setting, Task, TaskSet
from storage.records import AGENT_PREFIX, OWN_MODEL

MAX_SETTINGS, MAX_RUNS = 64, 100_000
_TASK_FIELDS = (
    *("task", "earlier", "simulated_user", "step_mode", "try_tool", "collection", "passages"),
    *NO_CHECKS,
)
ModelAddress = tuple[str, str | None]
"""A model and its base URL."""


class Grid(Options):
    """Every combination is a setting. An axis that is left empty takes its value from `base`."""

    base: dict[str, Any] = Field(default_factory=dict)
    saved: tuple[str, ...] = ()
    """Saved settings, each of which takes the place of `base` in turn."""
    strategy: tuple[str, ...] = ()
    memory: tuple[str, ...] = ()
    budget: tuple[Count | None, ...] = ()
    model: tuple[tuple[str, str | None], ...] = ()
    """Each with its base URL."""
    tools: tuple[tuple[str, ...], ...] = ()
    options: dict[str, tuple[Any, ...]] = Field(default_factory=dict)
    """Each holds for the strategies that have it or, as memory.NAME, for the memories."""
    judge: str | None = None
    """The model for the rubrics, and for the answers that ask for a judge. Unset, it is each run's own."""
    first: Count | None = None
    """How many of the tasks to take."""
    repeats: int = Field(default=1, ge=1, le=1000)
    at_once: int | None = Field(default=None, ge=1, le=256)
    cap: Amount | None = None
    per_minute: Amount | None = None

    @field_validator("budget", mode="before")
    @classmethod
    def _counts(cls, budgets: Any) -> Any:
        for budget in budgets if isinstance(budgets, list) else ():
            if isinstance(budget, str) and not budget.isdecimal():
                raise ValueError(f"A budget is a whole number of tokens, and {budget!r} is not.")
        return budgets


def read_grid(values: dict[str, Any]) -> Grid:
    try:
        return Grid.model_validate(values)
    except ValidationError as error:
        raise UsageError(validation_message(error)) from None


def design_of(store: Store, grid: Grid, tasks: TaskSet, at_once: int = 4) -> Design:
    """Expands a grid and checks all of it, so that no trial is refused after the first has been paid for."""
    settings = _settings(store, grid)
    # The local engine takes one call at a time, and each change of prompt costs it a new reading.
    at_once = 1 if any(setting.spec["model"].startswith("local:") for setting in settings) else at_once
    # Trials that share the user's system would see one another's changes.
    at_once = 1 if FUNCTIONS.reset or FUNCTIONS.defaults else at_once
    _check_reset(grid)
    tasks = with_judge(tasks, grid.judge)
    tasks = TaskSet(tasks.name, tuple(map(_with_functions, tasks.tasks[: grid.first])), tasks.about)
    design = Design(tasks, settings, grid.repeats, grid.at_once or at_once, grid.cap, grid.per_minute)
    if not 0 < design.size <= MAX_RUNS:
        raise UsageError(f"That makes {design.size:,} runs. An experiment takes 1 to {MAX_RUNS:,}.")
    for number, task in enumerate(tasks.tasks):
        for setting in range(len(settings)) if number == 0 or not task.settings.get("expected") else [0]:
            try:
                check_prompt_edits(complete_spec(spec_of(design, Cell(setting, number, 0), "check")))
            except UsageError as error:
                raise UsageError(f"Task {task.id}: {error}") from None
    check_checks(design)
    return design


def check_checks(design: Design) -> None:
    """Raises `UsageError` for a task whose rubric has no judge, or whose check function is not loaded."""
    for number, task in enumerate(design.tasks.tasks):
        if task.settings.get("judge_rubric") or task.settings.get("check_functions"):
            try:
                for setting in range(len(design.settings)):
                    if (
                        spec := FUNCTIONS.applied(spec_of(design, Cell(setting, number, 0), "check"))
                    ).judge_rubric:
                        judge_name(spec)
            except UsageError as error:
                raise UsageError(f"Task {task.id}: {error}") from None


def _check_reset(grid: Grid) -> None:
    if FUNCTIONS.reset and (grid.at_once or 1) > 1:
        raise UsageError(
            "The checks file resets shared state before each trial, so only one can run at a time."
        )


def _with_functions(task: Task) -> Task:
    """Names a task's check functions in it, so that a resumption cannot go on without them."""
    if task.settings.get("check_functions") or not FUNCTIONS.defaults:
        return task
    return replace(task, settings=task.settings | {"check_functions": list(FUNCTIONS.defaults)})


def with_limits(design: Design, grid: Grid) -> Design:
    """Applies the grid's `at_once`, `cap` and `per_minute`, which are all that a resumption may change."""
    _check_reset(grid)
    check_checks(design)
    given = {name: getattr(grid, name) for name in ("at_once", "cap", "per_minute")}
    return replace(design, **{name: value for name, value in given.items() if value})


def remembers(setting: Setting) -> bool:
    """Whether long-term memory is under test, so that its trials learn from one another."""
    return bool(setting.spec["episodes"] or setting.spec["recall_first"])


def spec_of(design: Design, cell: Cell, experiment_id: str) -> RunSpec:
    """Returns the spec of a cell's run: its setting, with what its task adds."""
    setting, task = design.settings[cell.setting], design.tasks.tasks[cell.task]
    own, brought = setting.spec, task.settings
    place = (cell.setting, cell.repeat) if remembers(setting) else cell
    return read_spec(
        own
        | brought
        | {name: [*own[name], *brought.get(name, ())] for name in ("tools", "mocks")}
        | {name: own[name] | brought.get(name, {}) for name in ("files", "tweaks")}
        | {"seed": own["seed"] + cell.repeat, "forbidden": task.forbidden}
        | {"collection": f"experiment {experiment_id} {'.'.join(str(index + 1) for index in place)}"}
    )


def _settings(store: Store, grid: Grid) -> tuple[Setting, ...]:
    axes: dict[str, tuple[Any, ...]] = {"saved": grid.saved}
    axes |= {name: getattr(grid, name) for name in ("strategy", "memory", "budget", "model", "tools")}
    axes = {
        name: values
        for name, values in (axes | {f".{k}": v for k, v in grid.options.items()}).items()
        if values
    }
    if (count := math.prod(map(len, axes.values()))) > MAX_SETTINGS:
        raise UsageError(f"That makes {count:,} settings; the limit is {MAX_SETTINGS}.")
    found: list[Setting] = []
    used: set[str] = set()
    for values in itertools.product(*axes.values()):
        spec, picked = _spec(store, grid.base, dict(zip(axes, values, strict=True)))
        used |= picked.keys()
        if spec["model"] == OWN_MODEL and not spec["strategy"].startswith(AGENT_PREFIX):
            if len(grid.model) > 1:
                continue
            raise UsageError(
                f"Only an agent of yours has its own model. Pick one for {spec['strategy']} too."
            )
        varied = {name: value for name, value in picked.items() if len(axes[name]) > 1}
        label = " · ".join(_label_parts(varied, spec, axes)) or next(iter(grid.saved), _strategy_name(spec))
        if all(spec != other.spec for other in found):
            found.append(Setting(label, spec))
    if unknown := [name[1:] for name in axes.keys() - used if name.startswith(".")]:
        raise UsageError(f"None of these strategies and memories has the option {min(unknown)!r}.")
    return tuple(found)


def _spec(
    store: Store, base: dict[str, Any], picked: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the spec of one combination, and those of the picked values that apply to it."""
    if "saved" in picked and not (base := store.saved.get(picked["saved"])):
        known = ", ".join(store.saved.names()) or "none"
        raise UsageError(f"No settings are saved as {picked['saved']!r}. There are: {known}.")
    values = default_settings() | {k: v for k, v in base.items() if k not in _TASK_FIELDS}
    applied = {name: value for name, value in picked.items() if not name.startswith(".")}
    values |= {name: picked[name] for name in ("budget", "tools") if name in picked}
    if "model" in picked:
        values["model"], values["base_url"] = picked["model"]
    for kind, key, prefix, registry in (
        ("strategy", "options", ".", STRATEGIES),
        ("memory", "memory_options", ".memory.", MEMORIES),
    ):
        method = registry.find(picked.get(kind, values[kind]))
        own = {name: picked[prefix + name] for name in method.options.model_fields if prefix + name in picked}
        values |= {kind: method.name, key: (values[key] if method.name == values[kind] else {}) | own}
        applied |= {prefix + name: value for name, value in own.items()}
    if values["strategy"].startswith(AGENT_PREFIX):  # It keeps its model, and has only the limits given.
        values["limits"] = {"model_calls": None} | base.get("limits", {})
        values["model"] = values["model"] if "model" in picked or "model" in base else OWN_MODEL
    if not STRATEGIES[values["strategy"]].uses_tools:
        applied.pop("tools", None)
    complete = complete_spec(teams.with_team(read_spec(values | {"expected": "?"}), store))
    for name in (complete.strategy, *STRATEGIES[complete.strategy].uses(complete.options).strategies):
        STRATEGIES.find(name).require()
    spec = complete.model_dump(mode="json")
    return {name: value for name, value in spec.items() if name not in _TASK_FIELDS}, applied


def _label_parts(
    varied: dict[str, Any], spec: dict[str, Any], axes: dict[str, tuple[Any, ...]]
) -> Iterator[str]:
    for name, value in varied.items():
        if name == "budget":
            yield f"budget {value:,}" if value else "no budget"
        elif name == "tools":
            yield "+".join(spec["tools"]) or "no tools"
        elif name == "model" and value[0] == OWN_MODEL:
            yield "own model"
        elif name == "model":
            twice = [other for other, _ in axes[name]].count(value[0]) > 1
            yield f"{value[0]} at {value[1] or 'its provider'}" if twice else value[0].rpartition("/")[2]
        elif name.startswith("."):
            short = len(str(value)) <= 30
            yield (
                f"{name[1:]}={one_line(str(value))}" if short else f"{name[1:]} {axes[name].index(value) + 1}"
            )
        else:
            yield _strategy_name(spec) if name == "strategy" else spec.get(name, value)


def _strategy_name(spec: dict[str, Any]) -> str:
    return str(spec["strategy"]).removeprefix(AGENT_PREFIX)


def judge_of(setting: Setting, task: Task) -> ModelAddress | None:
    """Returns the task's judge, if it has one. The run's base URL holds for a judge of the same provider."""
    scoring, own = task.settings.get("scoring") or {}, setting.spec["model"]
    if scoring.get("scorer") != "judge" and not task.settings.get("judge_rubric"):
        return None
    name = scoring.get("model") or own
    return name, setting.spec["base_url"] if split_name(name)[0] == split_name(own)[0] else None


def user_of(setting: Setting, task: Task) -> ModelAddress | None:
    """Returns the model that plays the task's simulated user, if it has one."""
    if not task.settings.get("simulated_user"):
        return None
    return _beside(setting, setting.spec.get("user_model"))


def _beside(setting: Setting, name: str | None) -> ModelAddress:
    """Returns a model, by default the setting's own. The base URL holds for those of the same provider."""
    name, own = name or setting.spec["model"], setting.spec["model"]
    return name, setting.spec["base_url"] if split_name(name)[0] == split_name(own)[0] else None


def models_of(setting: Setting) -> list[ModelAddress]:
    """Returns the models that a run of the setting calls: its own and, in a team, its members'."""
    others = used_by(read_spec(setting.spec | {"task": "?"})).models
    return [_beside(setting, name) for name in (None, *others)]


def models(design: Design) -> list[ModelAddress]:
    own = [named for setting in design.settings for named in models_of(setting)]
    judges = (judge_of(setting, task) for setting in design.settings for task in design.tasks.tasks)
    users = (user_of(setting, task) for setting in design.settings for task in design.tasks.tasks)
    return list(dict.fromkeys([*own, *filter(None, [*judges, *users])]))


def servers(design: Design) -> list[ModelAddress]:
    """Returns one model for each server that the experiment calls."""
    remote = ((name, url) for name, url in models(design) if split_name(name)[0] in PRESETS)
    return list({normalise_address(split_name(name)[0], url): (name, url) for name, url in remote}.values())


def only_server(design: Design) -> ModelAddress | None:
    """Returns the server for a key that has no address. Raises `UsageError` if there are several."""
    if len(found := servers(design)) > 1:
        hosts = " and ".join(destination(*server) for server in found)
        raise UsageError(
            f"--key-env gives one key, and this experiment calls {hosts}. Set each provider's own variable."
        )
    return next(iter(found), None)
