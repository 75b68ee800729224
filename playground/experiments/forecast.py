"""What an experiment will take, roughly, before it starts."""

import re
from collections import Counter
from dataclasses import dataclass
from statistics import mean

from playground.analysis.wording import duration, money, plural
from playground.experiments.servers import judge_of, models, models_of
from playground.models.catalogue import price_of, require_price, split_name
from playground.service.registry import STRATEGIES
from storage import Store
from storage.experiments import Design, Setting
from storage.records import Usage
from storage.runs import Query

CALL, JUDGING = Usage(800, 100), Usage(250, 50)
CALL_SECONDS = {"local": 15.0, "script": 0.01}
SERVER_SECONDS = 3.0
"""Guesses at one model call, for a strategy and model that have not run here."""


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
    """Raises `UsageError` if a cap or a cost limit is set that could not be kept."""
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
    bills = [cost and cost * each for cost in costs]
    for judge, count in judges.items():
        if judge:
            bills.append((price := _price(*judge, JUDGING)) and price * count * design.repeats)
    known = all(_price(*named, CALL) is not None for named in models(design))
    cost = sum(bill or 0 for bill in bills) if known else None
    time = max(
        each * sum(seconds) / min(design.at_once, design.size),
        60 * each * sum(calls) / (design.per_minute or 1e9),
    )
    cold = design.repeats > 1 and any(not setting.spec["temperature"] for setting in design.settings)
    warning = "At temperature 0, repeats mostly come out the same." * cold
    return Forecast(design.size, time, cost, any(guessed), warning)


def _one_run(store: Store, setting: Setting) -> tuple[float, float, float | None, bool]:
    """Its calls, seconds and cost, and whether those are guesses."""
    spec = setting.spec
    prefix = split_name(spec["model"])[0]
    earlier = [
        run
        for run in store.runs.find(Query(strategy=spec["strategy"], hidden=True))
        if run.status == "finished"
        and run.spec["model"] == spec["model"]
        and not run.parent_id
        and run.model_calls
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
