"""Ranked full-text search over the bundled documents, a paragraph at a time."""

import math
import re
import sqlite3
from contextlib import closing
from functools import cache
from typing import Annotated

from pydantic import Field

from playground.config import ASSETS

NOTHING = "Nothing was found. Try other words."
MAX_WORDS = 40
MIN_SHARE = 0.55
"""The fraction of the best score that a passage needs to be returned."""
_WORD = re.compile(r"[^\W_]+(?:,\d{3})*")
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese; and Korean, which joins endings to its words."""
_AGENT_NOUN = re.compile(r"(\w{3,})[eo]rs?")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by did do does for from has have how in is it its many much of on or s "
        "than that the to was were what when where which who whom whose with year years",
    )
)


def search(query: str, limit: Annotated[int, Field(ge=1, le=10)] = 4) -> str:
    """Looks up facts in the documents about the Veyra Isles."""
    return "\n".join(_best(terms(query))[:limit]) or NOTHING


def terms(query: str) -> list[str]:
    """Returns an FTS5 expression for each word but stop words, unless all are, as in "The Who"."""
    words = _WORD.findall(query.lower())
    return list(map(_term, [word for word in words if word not in _STOP_WORDS] or words))[:MAX_WORDS]


def fragments(query: str) -> list[str]:
    """Returns each pair of characters in a script without spaces, which the index cannot split."""
    pairs = (run[at : at + 2] for run in _UNSPACED.findall(query) for at in range(len(run) - 1 or 1))
    return list(dict.fromkeys(pairs))[:MAX_WORDS]


def _term(word: str) -> str:
    """Lets a word such as "owner" also match "owned", which the stemmer keeps apart."""
    noun = _AGENT_NOUN.fullmatch(word)
    return f'("{word}" OR "{noun[1]}ed")' if noun else f'"{word}"'


def _best(terms: list[str]) -> list[str]:
    """Ranks passages by the rarity of the terms that they match, and drops near misses.

    Near misses lead a small model astray. One scores far below the best, or matches only some of the terms
    that another passage matches: for "mayor of Arden", that is every other mayor and every other fact about
    Arden. BM25 only breaks ties, since among one-line facts it ranks a long passage on the subject below a
    short one off it.
    """
    if not terms:
        return []
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(_index())
        (total,) = db.execute("SELECT count(*) FROM passages").fetchone()
        ranked = db.execute("SELECT text FROM passages(?) ORDER BY rank", [" OR ".join(terms)])
        matched: dict[str, set[str]] = {text: set() for (text,) in ranked}
        scores = dict.fromkeys(matched, 0.0)
        for term in dict.fromkeys(terms):
            found = db.execute("SELECT text FROM passages(?)", [term]).fetchall()
            for (text,) in found:
                matched[text].add(term)
                scores[text] += math.log(total / len(found))
    least = MIN_SHARE * max(scores.values(), default=0)
    return [
        text
        for text in sorted(scores, key=lambda text: -scores[text])
        if scores[text] >= least and not any(matched[text] < other for other in matched.values())
    ]


@cache
def _index() -> bytes:
    """Builds the index and serialises it, since a connection cannot be shared between threads."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE passages USING fts5 (text, tokenize = 'porter unicode61')")
        for file in sorted((ASSETS / "documents").glob("*.md")):
            _, *paragraphs = file.read_text(encoding="utf-8").strip().split("\n\n")
            db.executemany(
                "INSERT INTO passages VALUES (?)", [(" ".join(text.split()),) for text in paragraphs]
            )
        db.commit()
        return db.serialize()
