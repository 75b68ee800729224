"""Plain text, Markdown and HTML as blocks."""

import re
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import groupby

from playground.parsing.text import decode_text
from playground.tools.readers.files import Refusal
from playground.tools.readers.passages import Block, TableRows
from playground.tools.readers.review import Review

# Markdown is parsed whole, and slowly, before the limit on passages can apply.
MAX_MARKDOWN_BYTES = 2_000_000

_HEADING = re.compile("h[1-6]|title")
_BLOCK = re.compile(
    "h[1-6r]|title|body|p|div|pre|li|[uod]l|d[td]|tr|table|thead|tbody|(fig)?caption|blockquote|section|article|main"
    "|aside|header|footer|address|details|summary|figure|form|fieldset|option"
)
_HIDDEN = {"script", "style", "template", "noscript", "nav", "svg"}


def text(data: bytes, _: Review) -> Iterator[Block]:
    for filled, lines in groupby(decode_text(data).splitlines(), lambda line: bool(line.strip())):
        if filled:
            yield Block(" ".join(lines))


def markdown(data: bytes, _: Review) -> Iterator[Block]:
    from markdown_it import MarkdownIt

    if len(data) > MAX_MARKDOWN_BYTES:
        raise Refusal(f"it is over {MAX_MARKDOWN_BYTES / 1e6:g} MB of Markdown. Split it into smaller files.")
    # With HTML on, words in angle brackets, such as List<String>, would vanish as unknown tags.
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return _blocks(parser.render(decode_text(data)))


def html(data: bytes, _: Review) -> Iterator[Block]:
    """All the visible text. An article extractor would guess at what matters, and drop the rest unseen."""
    return _blocks(decode_text(data))


def _blocks(source: str) -> Iterator[Block]:
    page = _Page()
    # Fed in pieces, so that a page past the limit on passages is not parsed to its end.
    for start in range(0, len(source), 500_000):
        page.feed(source[start : start + 500_000])
        yield from page.blocks
        page.blocks.clear()
    page.close()
    page.end_block()
    yield from page.blocks


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[Block] = []
        self.words: list[str] = []
        self.tables: list[TableRows] = []
        self.hidden = 0
        self.heading = self.in_cell = self.in_head = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.hidden += tag in _HIDDEN
        if tag in ("td", "th") and not self.hidden:
            self.words.append(" | " if self.in_cell else "")
            self.in_cell = True
        else:
            self._boundary(tag, opens=True)

    def handle_endtag(self, tag: str) -> None:
        self.hidden = max(0, self.hidden - (tag in _HIDDEN))
        self._boundary(tag, opens=False)

    def handle_data(self, data: str) -> None:
        if not self.hidden:
            self.words.append(data)

    def end_block(self) -> None:
        text = "".join(self.words)
        if self.in_cell and self.tables:
            self.blocks.append(self.tables[-1].block(text, marked=self.in_head))
        else:
            self.blocks.append(Block(text, heading=self.heading))
        self.words.clear()
        self.heading = self.in_cell = False

    def _boundary(self, tag: str, *, opens: bool) -> None:
        if self.hidden:
            return
        # Word and Google Docs wrap each cell's text in a paragraph, which must not break up the row.
        if tag == "br" or (self.in_cell and tag in ("p", "div", "ul", "ol", "li")):
            self.words.append(" ")
        elif _BLOCK.fullmatch(tag):
            self.end_block()
            self.heading = opens and bool(_HEADING.fullmatch(tag))
        if tag in ("table", "thead", "tbody"):
            self.in_head = opens and tag == "thead"
        if tag == "table":
            if opens:
                self.tables.append(TableRows())
            elif self.tables:
                self.tables.pop()
