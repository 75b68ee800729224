"""Turns marked text and an answer's Markdown into flat lists of pieces for the page, and never into HTML."""

import re
from collections.abc import Iterable, Iterator
from typing import NotRequired, TypedDict

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from playground.analysis.diff.text import Span

CONTEXT_CHARACTERS, MARKED_CHARACTERS = 70, 400
"""The characters that stay in view at either end of a plain segment, and of a marked one."""
MAX_SHOWN, MAX_HELD = 3000, 20_000
"""The most characters of one text that are shown, and the most that are sent along inside its folds."""
MAX_MARKDOWN = 50_000
"""The rest of a longer answer follows as plain text."""
_PRODUCT = re.compile(r"(?<=[\d)])\*+(?=[\d(])")


class Piece(TypedDict):
    """A stretch of text, which the page highlights if it is `marked`."""

    text: str
    marked: NotRequired[bool]


class Fold(TypedDict):
    """Stands for `folded` characters. They are `inside`, unless too many have been sent already."""

    folded: int
    inside: list[Piece] | None


class MarkdownPiece(TypedDict, total=False):
    """One of: the start of an element, some text, or the end of an element."""

    open: str
    start: int
    """The first number of an ordered list."""
    text: str
    close: bool


def marked_pieces(text: str, spans: list[Span]) -> list[Piece]:
    """Cut a text into pieces at the edges of its marked spans."""
    return [{"text": text[start:end], "marked": marked} for start, end, marked in _segments(text, spans)]


def folded_pieces(text: str, spans: list[Span]) -> list[Piece | Fold]:
    """Cut a text at its marked spans, and fold the middle of each long piece."""
    found: list[Piece | Fold] = []
    shown, held = 0, 0
    for start, end, marked in _segments(text, spans):
        if shown > MAX_SHOWN:
            rest = [(a - start, b - start) for a, b in spans if a >= start]
            inside = marked_pieces(text[start:], rest) if held + len(text) - start <= MAX_HELD else None
            return [*found, {"folded": len(text) - start, "inside": inside}]
        keep = MARKED_CHARACTERS if marked else CONTEXT_CHARACTERS if spans else 2 * CONTEXT_CHARACTERS
        if (hidden := end - start - 2 * keep) < CONTEXT_CHARACTERS:
            found.append({"text": text[start:end], "marked": marked})
        else:
            fits = held + hidden <= MAX_HELD
            inside = [Piece(text=text[start + keep : end - keep], marked=marked)] if fits else None
            held += hidden * fits
            found += [
                {"text": text[start : start + keep], "marked": marked},
                {"folded": hidden, "inside": inside},
                {"text": text[end - keep : end], "marked": marked},
            ]
        shown += min(end - start, 2 * keep)
    return found


def _segments(text: str, spans: list[Span]) -> Iterator[tuple[int, int, bool]]:
    """Yield (start, end, marked) for each segment of a text.

    An empty span, where only another text has something, still ends a segment, so that its surroundings show.
    """
    place = 0
    for start, end in [*spans, (len(text), len(text))]:
        if place < start:
            yield place, start, False
        if start < end:
            yield start, end, True
        place = end


def markdown_pieces(text: str) -> list[MarkdownPiece]:
    """Parse an answer's Markdown. Tags, links, images and entities stay as they were written."""
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.disable(["link", "image", "autolink", "reference", "entity"])
    parser.inline.ruler.before("emphasis", "product", _product)
    head, rest = text[:MAX_MARKDOWN], text[MAX_MARKDOWN:]
    # Alone on its line, "1987." is a year and "- 4" a number: neither starts a list.
    tokens = parser.parse(head) if "\n" in head.strip() else parser.parseInline(head)
    return [*_pieces(tokens), *[MarkdownPiece(text=rest)] * bool(rest)]


def _product(state: StateInline, silent: bool) -> bool:
    """Keep the stars of 2*3*4 as text. Read as emphasis, it would show as 234."""
    if not (stars := _PRODUCT.match(state.src, state.pos)):
        return False
    if not silent:
        state.pending += stars[0]
    state.pos = stars.end()
    return True


def _pieces(tokens: Iterable[Token]) -> Iterator[MarkdownPiece]:
    for token in tokens:
        if token.type == "inline":
            yield from _pieces(token.children or ())
        elif token.hidden:
            continue
        elif token.nesting < 0:
            yield {"close": True}
        elif "start" in token.attrs:
            yield {"open": token.tag, "start": int(token.attrs["start"])}
        elif token.nesting:
            yield {"open": token.tag}
        elif token.type in ("softbreak", "hardbreak"):
            yield {"text": "\n"}
        elif token.tag:
            yield {"open": "pre" if token.block and token.content else token.tag}
            yield {"text": token.content}
            yield {"close": True}
        elif token.content:
            yield {"text": token.content}
