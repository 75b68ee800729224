"""The search index of runs: how a text is split into words, and how a search is matched against them.

SQLite's tokenizers take a Chinese, Japanese or Thai sentence for one word, and 2,250 for two. So the
words are made here, and `runs_fts` only splits them at spaces. A change to them needs a migration that
fills the index again.
"""

import json
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import regex

COLUMNS = ("id", "name", "task", "answer", "error", "note", "model", "remarks")
"""The columns of `runs` that are searched. So are the turns before the last, which is the `task`."""
_EARLIER_TURNS = "(SELECT group_concat(value, char(10)) FROM json_each(spec, '$.earlier'))"
SOURCE = f"SELECT key, {_EARLIER_TURNS}, {', '.join(COLUMNS)} FROM runs"

# Korean has spaces, but joins its particles to the word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
_LETTER = r"[\p{L}\p{N}\p{M}]"
_SPACED_WORD = rf"[{_LETTER}--{_UNSPACED}]+"
_UNSPACED_LETTER = rf"[{_LETTER}&&{_UNSPACED}]"
_GROUPED = r"(?<![0-9])[0-9]{1,3}(?P<mark>[,.'’_ ])(?:[0-9]{2,3}(?P=mark)){0,8}[0-9]{3}(?![0-9])"
"""A number with thousands separators: 2,250 or 1.000.000 or 1,00,000."""

_WORD = regex.compile(f"{_SPACED_WORD}|{_UNSPACED_LETTER}", regex.V1)
_NUMBER = regex.compile(_GROUPED)
_TERM = regex.compile(f"(?P<number>{_GROUPED})|{_SPACED_WORD}|{_UNSPACED_LETTER}+", regex.V1)
_IGNORED = regex.compile(r"[\u0300-\u036f\u064b-\u0652\u0591-\u05bd\p{Default_Ignorable_Code_Point}]")
"""Accents, Arabic and Hebrew vowel points, and what is invisible, such as a soft hyphen."""


def fold(text: str) -> str:
    """The text without case, accents or variant forms such as full-width digits."""
    if text.isascii():
        return text.lower()
    plain = unicodedata.normalize("NFKD", text.replace("\u200b", " ").replace("™", " ")).casefold()
    return unicodedata.normalize("NFC", _IGNORED.sub("", plain))


def index_text(text: str) -> str:
    """The words of a text, parted by spaces, and then its numbers without their separators."""
    text = fold(text)
    numbers = (number[0].replace(number["mark"], "") for number in _NUMBER.finditer(text))
    return " ".join([*_WORD.findall(text), *numbers])


def index_row(row: Sequence[Any]) -> tuple[int, str]:
    """The key and the words for a row of `SOURCE`."""
    key, *texts, remarks = row
    return key, index_texts([*texts, *json.loads(remarks).values()])


def index_texts(texts: Iterable[str | None]) -> str:
    return index_text("\n".join(filter(None, texts)))


def expression(search: str) -> str:
    """An FTS5 query for the rows in which every word of the search starts a word. Empty if it has none."""
    terms = []
    for part in fold(search).split():
        for term in _TERM.finditer(part):
            words = _WORD.findall(term[0])
            spellings = [" ".join(words), "".join(words)] if term["number"] else [" ".join(words)]
            terms.append("(" + " OR ".join(f'"{spelling}"*' for spelling in spellings) + ")")
    return " AND ".join(terms)


def holds(text: str, search: str) -> bool:
    """Whether every word of the search is somewhere in the text. This serves lists that have no index."""
    text = fold(text)
    joined = _without_separators(text)
    return all(word in text or _without_separators(word) in joined for word in fold(search).split())


def _without_separators(text: str) -> str:
    return str(_NUMBER.sub(lambda number: number[0].replace(number["mark"], ""), text))
