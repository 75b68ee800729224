"""Search over the documents that a task brings, by words alone."""

import sqlite3
from contextlib import closing
from typing import Annotated

from pydantic import Field

from playground.runtime.tool import Given
from playground.tools.search import NOTHING, fragments, terms

TITLE_WEIGHT = 5


def search(
    query: str, passages: Given[tuple[tuple[str, str], ...]], limit: Annotated[int, Field(ge=1, le=10)] = 2
) -> str:
    """Looks up passages in the documents that come with the task."""
    if not (wanted := " OR ".join(terms(query))):
        return NOTHING
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE passages USING fts5 (title, text, tokenize = 'porter unicode61')")
        db.executemany("INSERT INTO passages VALUES (?, ?)", passages)
        by_words = db.execute(
            "SELECT title, text FROM passages(?) ORDER BY bm25(passages, ?, 1)", [wanted, TITLE_WEIGHT]
        ).fetchall()
    parts = fragments(query)
    held = {(title, text): sum(part in title or part in text for part in parts) for title, text in passages}
    found = sorted(dict.fromkeys([*by_words, *filter(held.get, held)]), key=lambda passage: -held[passage])
    return "\n".join(f"[{title}] {text}" if title else text for title, text in found[:limit]) or NOTHING
