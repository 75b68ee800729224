"""Whether stored runs await their prices. Every command asks, so this imports none of the prices."""

from storage import Store
from storage.runs import Query

APPLIED = "prices"
"""The key under which the store remembers the prices that its runs were last brought up to date with."""


def awaits_prices(store: Store) -> bool:
    applied = store.state.get(APPLIED)
    return bool(applied.get("unfinished") if applied else store.runs.count(Query(), most=1))


def recheck_costs(store: Store) -> None:
    """Has the next `update_costs` look at the runs even if no price has changed, since some came unpriced."""
    if applied := store.state.get(APPLIED):
        store.state.put(APPLIED, applied | {"unfinished": True})
