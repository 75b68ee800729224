"""Turns what a tool found into one page of text, with the runs' own words marked as data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

from playground.errors import UsageError
from playground.logs import printable
from playground.runtime.tool_calls import as_data
from storage.runs import Query

MAX_PAGE_CHARACTERS = 12_000
DEFAULT_ADDRESS = "http://127.0.0.1:7860/"


@dataclass(frozen=True)
class Answer:
    items: Sequence[str]
    """All that may hold a run's text. A page ends between two items, unless one is longer than a page."""
    link: Mapping[str, object]
    """The parameters of the address at which the page shows the same."""
    hint: str = ""
    """What to call next. It stands outside the data marks, so it must hold no text of a run."""


def page_text(answer: Answer, page: int, address: str | None) -> str:
    """Writes one page of an answer. `address` is None if the page is not being served."""
    pages = split_pages(map(printable, answer.items))
    if page > len(pages):
        raise UsageError(f"There is no page {page}. The last is page {len(pages)}.")
    query = urlencode({name: value for name, value in answer.link.items() if value}, safe=",")
    lines = [
        as_data(pages[page - 1]),
        f"Page {page} of {len(pages)}." * (len(pages) > 1)
        + f" Call again with page={page + 1} for more." * (page < len(pages)),
        answer.hint,
        f"Link: {address or DEFAULT_ADDRESS}?{query}"
        + " (once `agent-playground serve` is started)" * (not address),
    ]
    return "\n".join(filter(None, lines))


def split_pages(items: Iterable[str], size: int = MAX_PAGE_CHARACTERS) -> list[str]:
    """Shares items among pages of at most `size` characters, a line each. No character is left out."""
    pages: list[str] = []
    for item in items:
        if pages and (len(item) > size > len(pages[-1]) + 1 or len(pages[-1]) + len(item) < size):
            item = f"{pages.pop()}\n{item}"
        pages += (item[start : start + size] for start in range(0, len(item) or 1, size))
    return pages or [""]


def runs_link(query: Query) -> dict[str, object]:
    """Returns the parameters that open Runs with this filter, as `toAddress` in run_filters.js does."""
    labels = ",".join(one.replace("\\", "\\\\").replace(",", "\\,") for one in query.labels)
    named = {name: getattr(query, name) for name in ("search", "outcome", "since", "until")}
    return {"tab": "runs", "labels": labels, **named}
