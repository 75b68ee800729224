"""Shows the bill of a run, a thread or a selection of runs."""

from typing import TypedDict

from playground.analysis.bill import Bill
from playground.models import prices
from playground.service import bills
from playground.service.bills import Unit
from playground.ui.figures import Figure
from playground.ui.figures.bill import COLOURS, Place, bill_figure

MAX_NOTES = 30


class Treemap(TypedDict):
    figure: Figure
    places: list[Place]
    legend: list[tuple[str, str]]
    """The name and the colour of each part."""


class WasteView(TypedDict):
    text: str
    amount: str
    place: Place


class BillView(TypedDict):
    headline: str
    kinds: list[tuple[str, str]]
    unit: Unit
    treemaps: dict[Unit, Treemap]
    waste: list[WasteView]
    caveats: list[str]
    thread: int
    """The number of runs in the thread, for the bill of a run or of its thread."""
    prices: dict[str, dict[str, float]]
    """The models that can be given a price, each with the one that it was given, if any."""


def bill_view(found: Bill, thread: int = 0, editable: bool = True) -> BillView:
    totals, waste, treemaps = found.totals, bills.waste(found), {}
    units: dict[Unit, object] = {"cost": totals.cost, "tokens": totals.input_tokens + totals.output_tokens}
    for unit in (unit for unit, total in units.items() if total):
        figure, places = bill_figure(parts := bills.tree(found, unit), unit)
        legend = [(node.name, COLOURS[node.part]) for node in parts]
        treemaps[unit] = Treemap(figure=figure, places=places, legend=legend)
    unlisted = len(waste) - MAX_NOTES
    more = [f"The list leaves out {unlisted:,} smaller savings, which the command's JSON has."] * (
        unlisted > 0
    )
    given = {name: price for name, price in prices.PriceList().stated.items() if name in found.models}
    models: dict[str, dict[str, float]] = {name: {} for name in (*found.unpriced, *found.unrated)} | {
        name: price.model_dump(exclude_none=True) for name, price in given.items()
    }
    return {
        "headline": bills.headline(found),
        "kinds": bills.kinds(found),
        "unit": bills.usual_unit(found),
        "treemaps": treemaps,
        "waste": [
            {
                "text": one.text,
                "amount": bills.amount(one.tokens, one.cost, totals.cost),
                "place": (one.run, one.step),
            }
            for one in waste[:MAX_NOTES]
        ],
        "caveats": [*more, *bills.caveats(found)],
        "thread": thread,
        "prices": models if editable else {},
    }
