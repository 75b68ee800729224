"""Finds the rates behind a stored call's cost, and brings stored costs up to date with the prices."""

from collections.abc import Mapping
from importlib.metadata import version

from playground.errors import UsageError
from playground.models import catalog, prices
from playground.models.listed_names import listed_model
from playground.models.prices import Price, PriceList
from playground.models.remote.api import split_effort
from playground.models.remote.endpoints import PRESETS
from playground.runtime.limits import Totals
from playground.service.price_state import APPLIED
from storage import Store
from storage.records import ModelDetail, Run, Step, Usage, changed

MAX_NAME_LENGTH = 300


def model_name(run: Run, step: Step) -> str:
    """Returns the name under which a call's model can be given a price. It is empty if there is none."""
    detail = step.detail
    if not isinstance(detail, ModelDetail) or (detail.wire and detail.wire.api in ("local", "script")):
        return ""
    return detail.model if run.imported else _name_in(detail.model)


def _name_in(label: str) -> str:
    """Returns the model's own name in a label such as "OpenAI · gpt-5@high"."""
    return split_effort(label.partition(" · ")[2])[0]


class StoredPrices:
    """Gives the rates of the calls of stored runs."""

    def __init__(self, stated: Mapping[str, Price] | None = None) -> None:
        self._list = PriceList(stated)
        self._listings: dict[tuple[str, str, str | None], prices.Listing] = {}

    def price(self, run: Run, step: Step, usage: Usage | None = None) -> Price | None:
        """Returns the rates that a call's cost is split by, or that it would have had with another usage."""
        usage, name = usage or step.usage, model_name(run, step)
        if not (usage and name):
            return None
        if price := self.own_price(run, step, usage):
            return price
        if run.imported or not (step.usage and step.usage.cost):
            return None
        # It was paid for, so it did not go to the user's own server.
        prefix, base_url = run.spec["model"].partition(":")[0], run.spec["base_url"]
        if prefix in PRESETS and (key := (prefix, name, base_url)) not in self._listings:
            self._listings[key] = catalog.listing(*key)
        listing = self._listings.get((prefix, name, base_url), prices.Listing())
        return listing.price(usage) or self._list.price(name, usage, step.started)

    def own_price(self, run: Run, step: Step, usage: Usage) -> Price | None:
        """Returns the price that a call with no cost is to get. Only an imported one gets a listed price."""
        if not (name := model_name(run, step)):
            return None
        if run.imported:
            return self._list.price(name, usage, step.started)
        prefix = run.spec["model"].partition(":")[0]
        prefixes = [prefix] if prefix in PRESETS else PRESETS
        keys = (*(f"{prefix}:{name}" for prefix in prefixes), name)
        return next(filter(None, map(self._list.stated.get, keys)), None)


def give_price(store: Store, name: str, price: Price | None) -> int:
    """Stores a model's price, or removes it, and returns the number of stored runs whose cost changed."""
    if not 0 < len(name.strip()) <= MAX_NAME_LENGTH:
        raise UsageError(f"A model's name has 1 to {MAX_NAME_LENGTH} characters.")
    if price is None and name.strip() not in prices.stated_prices():
        raise UsageError(f"You have given no price for {name.strip()!r}.")
    update_costs(store)  # So that the price which this one replaces is on record.
    prices.state_price(name.strip(), price)
    return update_costs(store, force=True)


def update_costs(store: Store, force: bool = False) -> int:
    """Applies the prices to the stored runs if they have changed, and returns how many runs' costs did.

    A call gets a new cost if it has none, or if it has exactly what the earlier price came to. Any other
    cost was reported by a server or a file, and stands. Raises `UsageError` if `models.json` is not valid.
    """
    stated, applied = prices.stated_prices(), store.state.get(APPLIED) or {}
    now: dict[str, object] = {
        "tables": version("genai-prices"),
        "stated": {k: v.model_dump() for k, v in stated.items()},
    }
    if store.db.read_only or (applied == now and not force):
        return 0
    before = {name: Price(**rates) for name, rates in applied.get("stated", {}).items()}
    differing = {name for name in {*before, *stated} if before.get(name) != stated.get(name)}
    names = {form for name in differing for form in (name, name.partition(":")[2])}
    known = {form for name in stated for form in (name, name.partition(":")[2])}
    run_ids = dict.fromkeys(
        run_id
        for run_id, model, lacking in store.steps.models()
        if (spellings := {model, _name_in(model)} - {""}) & names
        or (lacking and (spellings & known or listed_model(model)))
    )
    old, new, count = StoredPrices(before), StoredPrices(stated), 0
    for run_id in run_ids:
        with store.db.transaction():
            if not store.runs.has(run_id):
                continue
            if (run := store.runs.read(run_id)).busy:  # Its process writes its totals, so it waits.
                now["unfinished"] = True
            else:
                count += _update_run(store, run, old, new)
    store.state.put(APPLIED, now)
    return count


def _update_run(store: Store, run: Run, old: StoredPrices, new: StoredPrices) -> bool:
    steps, costs = store.steps.all(run.id, clip=1), {}
    for index, step in enumerate(steps):
        if not (usage := step.usage):
            continue
        was, cost = (
            price.cost(usage) if price else None
            for price in (old.own_price(run, step, usage), new.own_price(run, step, usage))
        )
        if usage.cost in (None, was) and usage.cost != cost:
            costs[step.number], steps[index] = cost, changed(step, usage=changed(usage, cost=cost))
    if costs:
        totals = Totals.of(steps)
        revision = store.runs.update(run.id, cost=totals.cost, unpriced_calls=totals.unpriced_calls)
        store.steps.set_costs(run.id, costs, revision)
    return bool(costs)
