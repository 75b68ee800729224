"""Joins and splits blocks of text into passages of a size that searches well."""

import re
import textwrap
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from playground.loaders.review import UnreadableFile

MIN_LENGTH = 200
MAX_LENGTH = 800
MAX_PASSAGES = 5000
MAX_PAGES = 500
MAX_HEADER_CHARACTERS = 400

# Best first: the end of a sentence, of a clause, of a word.
_BREAKS = (re.compile(r"[.!?…][\"'”’)\]]*\s|[。！？\n]"), re.compile(r"[,;:]\s|[、，]"), re.compile(" "))
# Terminal colours, controls, soft hyphens, zero-width spaces, stray BOMs, and unstorable surrogates.
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff\ud800-\udfff]")


@dataclass(frozen=True)
class Passage:
    place: str
    text: str


class Block(NamedTuple):
    """A paragraph, a table row or a heading. A heading's text becomes the `place` of the blocks below it."""

    text: str
    place: str = ""
    heading: bool = False
    header: str = ""
    """For a row of a table, the header row above it."""


def check_pages(count: int, unit: str) -> None:
    if count > MAX_PAGES:
        raise UnreadableFile(
            f"it has {count} {unit}, and the limit is {MAX_PAGES}. Split it into smaller files."
        )


def make_passages(blocks: Iterable[Block]) -> list[Passage]:
    passages: list[Passage] = []
    for place, group in groupby(_attach_headings(blocks), lambda block: block.place):
        for text in _passage_texts(group):
            passages.append(Passage(place, text))
            if len(passages) > MAX_PASSAGES:
                raise UnreadableFile(
                    f"it has more than {MAX_PASSAGES:,} passages. Split it into smaller files."
                )
    return passages


class TableRows:
    """Turns the rows of one table into blocks. Those below the header carry it."""

    def __init__(self) -> None:
        self._header: list[str] = []
        self._in_body = False

    def block(self, row: str, place: str = "", *, marked: bool = False) -> Block:
        """Returns the block for the next row.

        The header is the first row, the second too if the first is a title, and further ones that are
        `marked`.
        """
        if not (row := _clean(row)).strip(" |"):
            return Block("")
        titled = len(self._header) == 1 and _is_title(self._header[0], row)
        if not self._in_body and (not self._header or titled or marked):
            self._header.append(row)
            return Block(row, place)
        self._in_body = True
        # A table of one column is a list or a frame, and has no header.
        header = "\n".join(self._header)[:MAX_HEADER_CHARACTERS]
        return Block(row, place, header=header if "|" in header else "")


def _is_title(row: str, below: str) -> bool:
    return not row.partition(" | ")[2].strip(" |") and bool(below.partition(" | ")[2].strip(" |"))


def _clean(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def _passage_texts(blocks: Iterable[Block]) -> Iterator[str]:
    """Yields the text of each passage. One that starts inside a table gets the header as its first line."""
    # Joining and splitting change only white space, so a count of the other characters is a position.
    ends: deque[tuple[int, str]] = deque()

    def texts() -> Iterator[str]:
        end = 0
        for block in blocks:
            end += len("".join(block.text.split()))
            ends.append((end, block.header))
            yield block.text

    start = 0
    for text in _resize(texts()):
        while ends and ends[0][0] <= start:
            ends.popleft()
        yield f"{ends[0][1]}\n{text}".lstrip() if ends else text
        start += len("".join(text.split()))


def _attach_headings(blocks: Iterable[Block]) -> Iterator[Block]:
    """Joins each heading to the text that follows it, since a heading alone answers nothing."""
    place = ""
    waiting: list[str] = []
    for block in blocks:
        if not (text := _clean(block.text)):
            continue
        waiting.append(text)
        if block.heading:
            place = text if len(text) <= 80 else textwrap.wrap(text[:81], 79)[0] + "…"
        else:
            yield Block("\n".join(waiting), block.place or place, header=block.header)
            waiting = []
    if waiting:
        yield Block("\n".join(waiting), place)


def _resize(paragraphs: Iterable[str]) -> Iterator[str]:
    pending = ""
    for joined in _join_short(paragraphs):
        if pending and len(joined) >= MIN_LENGTH:
            yield from _split_long(pending)
            pending = ""
        pending = f"{pending}\n{joined}".lstrip()
    yield from _split_long(pending)


def _join_short(paragraphs: Iterable[str]) -> Iterator[str]:
    text = ""
    for paragraph in paragraphs:
        text = f"{text}\n{paragraph}".lstrip()
        if len(text) >= MIN_LENGTH:
            yield text
            text = ""
    if text:
        yield text


def _split_long(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > MAX_LENGTH:
        # Stopping short of the end leaves enough for the last passage.
        first, last = start + MIN_LENGTH, min(start + MAX_LENGTH, len(text) - MIN_LENGTH)
        ends = ([found.end() for found in pattern.finditer(text, first, last)] for pattern in _BREAKS)
        end = next(filter(None, ends), [last])[-1]
        yield text[start:end].strip()
        start = end
    yield text[start:].strip()
