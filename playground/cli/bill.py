"""The commands `bill` and `price`."""

import json
from typing import Annotated

from pydantic import ValidationError
from typer import Argument, Option

from playground.cli.filters import LabelFilter, Outcome, Search, Since, Until, query_of
from playground.cli.options import Json, stored
from playground.cli.output import say
from playground.errors import UsageError
from playground.formatting import one_line, plural
from playground.models import prices
from playground.runtime.spec import validation_message
from playground.service import bills
from playground.service.prices import give_price, update_costs
from storage.runs import Query

MAX_LINES = 5
"""The most tools or arguments that are printed under each heading."""
MAX_WASTE = 20


def bill(
    run_ids: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Unset, all runs that the filters select.")
    ] = None,
    thread: Annotated[bool, Option("--thread", help="Take the whole thread of each run.")] = False,
    search: Search = "",
    label: LabelFilter = None,
    since: Since = "",
    until: Until = "",
    outcome: Outcome = "",
    as_json: Json = False,
) -> None:
    """Show where the tokens and the money went: by part, tool, and file or argument."""
    store = stored()
    update_costs(store)
    query = query_of(store, search, label, since, until, outcome)
    if run_ids and query != Query():
        raise UsageError("Give either runs or filters, not both.")
    ids = [store.runs.get(id).id for id in run_ids] if run_ids else store.runs.ids(query)
    if thread:
        threads = {run.thread_id: run for run in map(store.runs.read, ids)}
        ids = [one.id for run in threads.values() for one in store.runs.thread(run)]
    with store.db.hiding_secrets():
        found = bills.bill_of(store, ids)
    if as_json:
        print(json.dumps(bills.document(found), indent=2))
        return
    if not ids:
        say("No runs found.")
        return
    say(bills.headline(found))
    for name, amount in bills.kinds(found):
        say(f"  {name}: {amount}")
    say()
    _print_nodes(bills.tree(found, bills.usual_unit(found)), found.totals.cost, 0)
    say()
    for one in (waste := bills.waste(found))[:MAX_WASTE]:
        run = f"Run {one.run}, step" if found.runs > 1 else "Step"
        say(f"{run} {one.step}: {one.text} ({bills.amount(one.tokens, one.cost, found.totals.cost)})")
    if waste[MAX_WASTE:]:
        say(f"--json has {len(waste) - MAX_WASTE:,} more.")
    for caveat in bills.caveats(found):
        say(caveat)
    if found.unpriced or found.unrated:
        say("Give a price with: agent-playground price MODEL --input DOLLARS --output DOLLARS")


def _print_nodes(nodes: list[bills.Node], total: float | None, depth: int) -> None:
    for node in bills.with_rest_joined(nodes, MAX_LINES) if depth else nodes:
        cost = f"{bills.dollars(node.cost, total):>10}" if total else ""
        say(f"{cost}{node.tokens:>14,}  {'  ' * depth}{one_line(node.name, 70)}")
        _print_nodes(node.children, total, depth + 1)


def price(
    model: Annotated[
        str | None,
        Argument(metavar="[MODEL]", help="Its name, as `bill` gives it. Unset, lists your prices."),
    ] = None,
    input: Annotated[float | None, Option(help="US dollars for a million tokens, as are the others.")] = None,
    output: float | None = None,
    cached: Annotated[float | None, Option(help="For reads from the cache. Unset, as for input.")] = None,
    cache_write: Annotated[float | None, Option(help="For writes to the cache. Unset, as for input.")] = None,
    remove: Annotated[bool, Option("--remove", help="Take back the price that you gave.")] = False,
    as_json: Json = False,
) -> None:
    """Give a model a price. It applies to the saved runs and to later ones."""
    store = stored()
    given = {"input": input, "output": output, "cached": cached, "cache_write": cache_write}
    rates = {name: rate for name, rate in given.items() if rate is not None}
    if model is None and (rates or remove):
        raise UsageError("Name the model.")
    if model is not None and (bool(rates) if remove else input is None or output is None):
        raise UsageError("Give either --input and --output, or --remove.")
    try:
        new = prices.Price(**rates) if rates else None
    except ValidationError as error:
        raise UsageError(validation_message(error)) from None
    changed = update_costs(store, force=True) if model is None else give_price(store, model, new)
    listed = {name: one.model_dump(exclude_none=True) for name, one in prices.stated_prices().items()}
    if as_json:
        print(json.dumps({"prices": listed, "runs_changed": changed}, indent=2))
        return
    for name, figures in listed.items():
        say(f"{name}: " + ", ".join(f"{kind.replace('_', ' ')} ${rate:g}" for kind, rate in figures.items()))
    say(f"{'' if listed else 'You have given no price. '}The cost of {plural(changed, 'saved run')} changed.")
