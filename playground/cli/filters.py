"""The options by which commands select runs."""

import sys
from typing import Annotated

from typer import Option

from storage import Store
from storage.runs import OUTCOMES, Query

Search = Annotated[str, Option("--search", help="Words in the name, task, answer, error, notes or findings.")]
LabelFilter = Annotated[
    list[str] | None,
    Option(
        "--label",
        metavar="K=V",
        help="Only runs with this label or setting. Also K!=V, and K<N or K>N for a score. Repeatable.",
    ),
]
Since = Annotated[str, Option("--since", help="Only runs from this date on, or of this age, such as 7d.")]
Until = Annotated[str, Option("--until", help="Only runs up to and including this date.")]
Outcome = Annotated[str, Option("--outcome", help=f"Only runs with this result: {', '.join(OUTCOMES)}.")]


def query_of(
    store: Store,
    search: str = "",
    labels: list[str] | None = None,
    since: str = "",
    until: str = "",
    outcome: str = "",
) -> Query:
    """Returns the query for a command's options. A search first brings the findings up to date."""
    if search:
        from playground.diagnosis.findings import catch_up  # Slow to load, and only a search needs it.

        if unread := catch_up(store, hidden=False, seconds=10):
            print(f"Search again to include the findings of {unread:,} older runs.", file=sys.stderr)
    return Query(search=search, labels=tuple(labels or ()), since=since, until=until, outcome=outcome)
