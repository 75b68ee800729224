"""Checks an experiment before it starts: its rough time and cost, and settings that would show nothing."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import mean
from typing import Any, NoReturn

from playground.errors import BudgetTooSmall, RunEnded
from playground.experiments.grid import judge_of, models, models_of, spec_of, user_of
from playground.formatting import duration, money, plural
from playground.models.catalog import price_of, require_price, split_name
from playground.models.scripted import ScriptedModel
from playground.results.measures import apart_from_memory
from playground.runtime.context import Context
from playground.runtime.conversation import Conversation
from playground.runtime.journal import Journal
from playground.runtime.model import Model
from playground.runtime.spec import RunSpec
from playground.runtime.state import State
from playground.service import run_setup
from playground.service.registry import MEMORIES, STRATEGIES
from playground.service.specs import complete_spec
from playground.tools.web.network import Network
from storage import Store
from storage.experiments import Cell, Design, Setting, Task
from storage.records import OWN_MODEL, ModelInfo, Step, ToolSchema, Usage
from storage.runs import Query

MAX_NAMED = 4
SIMULATED_TURNS = 4
"""A guess at how long a simulated user talks."""
CALL, JUDGING = Usage(800, 100), Usage(250, 50)
CALL_SECONDS = {"local": 15.0, "script": 0.01}
SERVER_SECONDS = 3.0
"""Guesses at one model call, for a strategy and model that have not run here."""


def budget_problem(store: Store, spec: RunSpec) -> str | None:
    """Says why the run could not start within its budget, by estimated token counts, or returns None."""
    model = ScriptedModel(_end)
    job = run_setup.live_run(store, Network.from_environment(False), spec, lambda *_: model, model).job
    info = ModelInfo(small=split_name(spec.model)[0] == "local")
    ctx = Context(_DryJournal(store, "", spec.limits), job.agent(info, State(job.state)))

    async def begin() -> str | None:
        try:
            await job.solve(ctx, job.tasks[0] or "Hello.")
        except BudgetTooSmall as error:
            return str(error)
        except (RunEnded, Exception):
            pass  # It got as far as a call, or has a fault that the real run will report.
        return None

    return asyncio.run(begin())


async def _end(*_: Any, **__: Any) -> NoReturn:
    raise RunEnded


class _DryJournal(Journal):
    """Stores nothing, and ends the run at its first call."""

    effect = _end

    def save(self, *steps: Step) -> None:
        pass

    def conversation(self, id: str, model: Model, tools: tuple[ToolSchema, ...]) -> Conversation:
        return Conversation(id, tools, model.count_overhead(tools), model.count, lambda entry: None)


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
    return MEMORIES[spec["memory"]].keeps_everything(spec["budget"], spec["memory_options"])


def _small_budgets(store: Store, design: Design) -> Iterator[str]:
    """Warns of the settings whose budget is too small to start the longest task."""
    tasks = design.tasks.tasks
    longest = max(range(len(tasks)), key=lambda index: len(tasks[index].text))
    found = {}
    for index, setting in enumerate(design.settings):
        if setting.spec["budget"] and not _keeps_everything(setting.spec):
            spec = complete_spec(spec_of(design, Cell(index, longest, 0), "check"))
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


@dataclass(frozen=True)
class Forecast:
    runs: int
    seconds: float
    cost: float | None
    """None if some model's price is unknown."""
    guessed: bool
    warning: str = ""

    def __str__(self) -> str:
        cost = "an unknown cost" if self.cost is None else money(self.cost) if self.cost else "no cost"
        hours = (
            f"{self.seconds / 3600:,.1f} h" if self.seconds > 5400 else duration(max(round(self.seconds), 1))
        )
        basis = "a guess" if self.guessed else "going by earlier runs"
        return f"{plural(self.runs, 'run')}: roughly {hours} and {cost} ({basis}). {self.warning}".strip()


def forecast(store: Store, design: Design) -> Forecast:
    """Estimates time and cost. Raises `UsageError` if a cap or a cost limit could not be enforced."""
    for named in models(design) if design.cap else ():
        require_price(*named, "cap")
    for setting in design.settings:
        for named in models_of(setting) if (setting.spec.get("limits") or {}).get("cost") else ():
            require_price(*named)
    each = design.size // len(design.settings)
    calls, seconds, costs, guessed = zip(
        *(_one_run(store, setting) for setting in design.settings), strict=True
    )
    judges = Counter(judge_of(setting, task) for setting in design.settings for task in design.tasks.tasks)
    turns = mean(map(_turns, design.tasks.tasks))
    bills = [cost and cost * each * turns for cost in costs]
    for judge, count in judges.items():
        if judge:
            bills.append((price := _price(*judge, JUDGING)) and price * count * design.repeats)
    calls, seconds = (tuple(one * turns for one in figures) for figures in (calls, seconds))
    users = Counter(user_of(setting, task) for setting in design.settings for task in design.tasks.tasks)
    for user, count in users.items():
        if user:
            price = _price(*user, JUDGING)
            bills.append(price and price * (SIMULATED_TURNS + 1) * count * design.repeats)
    known = all(_price(*named, CALL) is not None for named in models(design))
    cost = sum(bill or 0 for bill in bills) if known else None
    time = max(
        each * sum(seconds) / min(design.at_once, design.size),
        60 * each * sum(calls) / (design.per_minute or 1e9),
    )
    cold = design.repeats > 1 and any(
        not (s.spec["temperature"] or s.spec["model"] == OWN_MODEL) for s in design.settings
    )
    warning = "At temperature 0, repeats mostly come out the same." * cold
    return Forecast(design.size, time, cost, any(guessed), warning)


def _turns(task: Task) -> int:
    return len(task.settings.get("earlier", ())) + (
        SIMULATED_TURNS if "simulated_user" in task.settings else 1
    )


def _one_run(store: Store, setting: Setting) -> tuple[float, float, float | None, bool]:
    """Estimates one turn's calls, seconds and cost, and says whether those are only guesses."""
    spec = setting.spec
    prefix = split_name(spec["model"])[0]
    earlier = [
        run
        for run in store.runs.find(Query(strategy=spec["strategy"], hidden=True))
        if run.status == "finished"
        and run.spec["model"] == spec["model"]
        and not run.parent_id
        and run.model_calls
        and not run.turns
    ]
    calls = mean(map(int, re.findall(r"\d+", STRATEGIES[spec["strategy"]].calls) or [4]))
    seconds, usage = calls * CALL_SECONDS.get(prefix, SERVER_SECONDS), CALL
    if earlier:
        calls, seconds = mean(run.model_calls for run in earlier), mean(run.seconds for run in earlier)
        tokens = (mean(run.input_tokens for run in earlier), mean(run.output_tokens for run in earlier))
        usage = Usage(round(tokens[0] / calls), round(tokens[1] / calls))
    price = _price(spec["model"], spec["base_url"], usage)
    return calls, seconds, price and price * calls, not earlier


def _price(model: str, base_url: str | None, usage: Usage) -> float | None:
    return 0 if split_name(model)[0] in CALL_SECONDS else price_of(model, base_url, [usage])
