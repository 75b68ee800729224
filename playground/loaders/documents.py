"""Reads a user's text, Markdown, HTML, Word, PowerPoint or PDF file as passages to search."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from html.parser import HTMLParser
from itertools import groupby
from typing import Any, NamedTuple

from playground.loaders.passages import Block, Passage, TableRows, check_pages, make_passages
from playground.loaders.review import Review, UnreadableFile, checked_file, list_first
from playground.parsing.text_files import decode_text

# Markdown is parsed whole, and slowly, before the limit on passages can apply.
MAX_MARKDOWN_BYTES = 2_000_000

_HEADING = re.compile("h[1-6]|title")
_BLOCK = re.compile(
    "h[1-6r]|title|body|p|div|pre|li|[uod]l|d[td]|tr|table|thead|tbody|(fig)?caption|blockquote|section|article|main"
    "|aside|header|footer|address|details|summary|figure|form|fieldset|option"
)
_HIDDEN = {"script", "style", "template", "noscript", "nav", "svg"}

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MAX_COLUMN_SPAN = 63
_TAG_TEXT = {f"{_W}tab": " ", f"{_W}br": " ", f"{_W}cr": " ", f"{_W}noBreakHyphen": "-"}
# Fallback repeats a text box for old readers, and moveFrom is where tracked text used to be.
_DUPLICATE_TAGS = {"{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback", f"{_W}moveFrom"}

MAX_STAMP_CHARACTERS = 300
"""A page with a large picture and more text than this has a real text layer."""
MIN_PAGE_CHARACTERS = 120
"""A page with a large picture and less text than this, stamps aside, is reported as probably scanned."""
MAX_PAGES_NAMED = 30

_STAMP = re.compile(
    r"\W*(?:\w+ )?(?:(?:scanned|gescannt|numérisé|escaneado) (?:by|with|using|mit|avec|con)\b.{0,60}"
    r"|.{0,30}(?:camscanner|adobe scan|genius scan|扫描全能王).{0,30})",
    re.IGNORECASE,
)
_PAGE_NUMBER = re.compile(r"\W*(?:page )?\d+(?: ?(?:of|/) ?\d+)?\W*", re.IGNORECASE)

MAX_BYTES = 20_000_000


def _read_text(data: bytes, _: Review) -> Iterator[Block]:
    for filled, lines in groupby(decode_text(data).splitlines(), lambda line: bool(line.strip())):
        if filled:
            yield Block(" ".join(lines))


def _read_markdown(data: bytes, _: Review) -> Iterator[Block]:
    from markdown_it import MarkdownIt

    if len(data) > MAX_MARKDOWN_BYTES:
        raise UnreadableFile(
            f"it is over {MAX_MARKDOWN_BYTES / 1e6:g} MB of Markdown. Split it into smaller files."
        )
    # With HTML on, words in angle brackets, such as List<String>, would vanish as unknown tags.
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    return _html_blocks(parser.render(decode_text(data)))


def _read_html(data: bytes, _: Review) -> Iterator[Block]:
    """Yields all the visible text. An article extractor would guess at what matters, and silently drop the
    rest.
    """
    return _html_blocks(decode_text(data))


def _html_blocks(source: str) -> Iterator[Block]:
    page = _HtmlBlockParser()
    # Fed in pieces, so that a page past the limit on passages is not parsed to its end.
    for start in range(0, len(source), 500_000):
        page.feed(source[start : start + 500_000])
        yield from page.blocks
        page.blocks.clear()
    page.close()
    page.end_block()
    yield from page.blocks


class _HtmlBlockParser(HTMLParser):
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


def _read_docx(data: bytes, review: Review) -> Iterator[Block]:
    """Reads a Word file from its XML.

    python-docx's paragraphs omit tracked insertions, content controls and text boxes.
    """
    from docx import Document
    from docx.oxml.parser import parse_xml

    document = Document(io.BytesIO(data))
    # A style's id is translated with Word's language; its name is not.
    headings = {s.style_id for s in document.styles if (s.name or "").startswith(("Heading", "Title"))}
    yield from _docx_blocks(document.element, headings)
    for kind in ("footnotes", "endnotes", "header", "footer"):
        for relation in document.part.rels.values():
            if relation.reltype.endswith(f"/{kind}"):
                for block in _docx_blocks(parse_xml(relation.target_part.blob), set()):
                    yield block._replace(place=kind)
    relations = document.part.rels.values()
    if count := sum(
        relation.reltype.endswith(("/image", "/chart", "/diagramData")) for relation in relations
    ):
        review.note(f"Words in its pictures, charts and diagrams ({count}) cannot be searched.")


def _docx_blocks(parent: Any, headings: set[str]) -> Iterator[Block]:
    for element in parent:
        if element.tag == f"{_W}p":
            style = element.find(f"{_W}pPr/{_W}pStyle")
            yield Block(_docx_text(element), heading=style is not None and style.get(f"{_W}val") in headings)
        elif element.tag == f"{_W}tbl":
            yield from _docx_table(element)
        elif element.tag not in _DUPLICATE_TAGS:
            yield from _docx_blocks(element, headings)


def _docx_table(table: Any) -> Iterator[Block]:
    """Yields a table's rows, with a cell for each column, so that merged cells do not shift the others."""
    rows, above = TableRows(), list[str]()
    for row in _docx_children(table, "tr"):
        cells: list[str] = []
        for cell in _docx_children(row, "tc"):
            merge, span = (cell.find(f"{_W}tcPr/{_W}{name}") for name in ("vMerge", "gridSpan"))
            continues = merge is not None and merge.get(f"{_W}val") != "restart" and len(cells) < len(above)
            cells.append(above[len(cells)] if continues else _docx_text(cell))
            cells += [""] * (0 if span is None else min(int(span.get(f"{_W}val", 1)), _MAX_COLUMN_SPAN) - 1)
        yield rows.block(" | ".join(cells), marked=row.find(f"{_W}trPr/{_W}tblHeader") is not None)
        above = cells


def _docx_children(parent: Any, name: str) -> Iterator[Any]:
    """Yields the rows or cells under an element, including those that a content control wraps."""
    for element in parent:
        if element.tag == f"{_W}{name}":
            yield element
        elif element.tag not in _DUPLICATE_TAGS:
            yield from _docx_children(element, name)


def _docx_text(element: Any) -> str:
    if element.tag in _DUPLICATE_TAGS:
        return ""
    if str(element.tag).endswith("}t"):
        return element.text or ""
    inner = _TAG_TEXT.get(element.tag) or "".join(map(_docx_text, element))
    return f" {inner} " if element.tag == f"{_W}p" else inner


def _read_pptx(data: bytes, review: Review) -> Iterator[Block]:
    from pptx import Presentation

    deck = Presentation(io.BytesIO(data))
    check_pages(len(deck.slides), "slides")
    empty = []
    for number, slide in enumerate(deck.slides, 1):
        blocks = list(_shape_blocks(slide.shapes))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            blocks += map(Block, notes.text.split("\n"))
        if not any(block.text.strip() for block in blocks):
            empty.append(str(number))
        yield from (block._replace(place=f"slide {number}") for block in blocks)
    if empty:
        review.note(f"No text on slide {list_first(empty)}: words in pictures cannot be searched.")


def _shape_blocks(shapes: Iterable[Any]) -> Iterator[Block]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shape_blocks(shape.shapes)
        elif shape.has_text_frame:
            yield from map(Block, shape.text_frame.text.split("\n"))
        elif getattr(shape, "has_table", False):
            rows = TableRows()
            yield from (rows.block(" | ".join(cell.text for cell in row.cells)) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart_blocks(shape.chart)


def _chart_blocks(chart: Any) -> Iterator[Block]:
    """A chart's figures as a table, with a row for each category."""
    if chart.has_title:
        yield Block(chart.chart_title.text_frame.text)
    # python-pptx cannot read some kinds of chart, such as those in three dimensions.
    with suppress(ValueError, NotImplementedError):
        for plot in chart.plots:
            rows = TableRows()
            yield rows.block(" | ".join(["Chart", *(series.name for series in plot.series)]))
            columns = [["" if v is None else f"{v:.15g}" for v in series.values] for series in plot.series]
            for cells in zip(plot.categories, *columns, strict=False):
                yield rows.block(" | ".join(cells))


class _PdfPage(NamedTuple):
    text: str
    has_large_picture: bool
    """Whether pictures cover at least a third of it."""


def _read_pdf(data: bytes, review: Review) -> Iterator[Block]:
    """Yields the text, and notes the pages that have none or only a stamp."""
    from pypdf import PdfReader

    reader = PdfReader(io.BytesIO(data))
    # A PDF that only restricts printing or editing opens with the empty password, as in any viewer.
    if reader.is_encrypted and not reader.decrypt(""):
        raise UnreadableFile("it is encrypted. Save a copy without the password.")
    check_pages(len(reader.pages), "pages")
    found = [_read_pdf_page(page) for page in reader.pages]
    sparse = [page for page in found if page.has_large_picture and len(page.text) <= MAX_STAMP_CHARACTERS]
    repeats = Counter(line for page in sparse for line in set(map(_line_pattern, page.text.splitlines())))
    stamps = {line for line, count in repeats.items() if count > 1 and count * 2 >= len(sparse)}
    empty, thin = [], []
    for number, page in enumerate(found, 1):
        own = _text_without_stamps(page, stamps)
        if not own:
            empty.append(str(number))
            continue
        if page.has_large_picture and len(own) < MIN_PAGE_CHARACTERS:
            thin.append(str(number))
        for paragraph in re.split(r"\n\s*\n", page.text):
            yield Block(paragraph, f"page {number}")
    if len(empty) == len(found):
        which = f"on page {list_first(empty, MAX_PAGES_NAMED)}" if empty else "at all"
        stamp = ", other than a stamp or a page number" if any(page.text.strip() for page in found) else ""
        raise UnreadableFile(
            f"it has no text layer {which}{stamp}, so it is scanned or empty. "
            "Run text recognition (OCR) on it."
        )
    if empty:
        review.note(
            f"No text on page {list_first(empty, MAX_PAGES_NAMED)}: what is scanned there cannot be searched."
        )
    if thin:
        review.note(
            f"A large picture and almost no text on page {list_first(thin, MAX_PAGES_NAMED)}: "
            "what is scanned there cannot be searched."
        )


def _read_pdf_page(page: Any) -> _PdfPage:
    areas: list[float] = []

    def measure(operator: bytes, _operands: Any, matrix: list[float], _text_matrix: Any) -> None:
        # A picture is drawn into a unit square, so the determinant of the matrix is its area.
        if operator in (b"Do", b"INLINE IMAGE"):
            areas.append(abs(matrix[0] * matrix[3] - matrix[1] * matrix[2]))

    text = page.extract_text(visitor_operand_before=measure)
    # Typesetters' ligatures would hide "office" from a search for it.
    text = re.sub("[\ufb00-\ufb06]", lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return _PdfPage(text, bool(areas) and sum(areas) * 3 >= abs(page.mediabox.width * page.mediabox.height))


def _line_pattern(line: str) -> str:
    """Masks a line's digits, so that lines that differ only in a page number or a time compare equal."""
    return re.sub(r"\d+", "0", " ".join(line.split()))


def _text_without_stamps(page: _PdfPage, stamps: set[str]) -> str:
    """The text without what a scanner or a fax machine has added."""
    if len(page.text) > MAX_STAMP_CHARACTERS:
        return page.text.strip()
    lines = [line for line in page.text.splitlines() if not _STAMP.fullmatch(line.strip())]
    if page.has_large_picture:
        lines = [
            line for line in lines if _line_pattern(line) not in stamps and not _PAGE_NUMBER.fullmatch(line)
        ]
    return " ".join(lines).strip()


_READERS: dict[str, Callable[[bytes, Review], Iterable[Block]]] = {
    ".txt": _read_text,
    ".md": _read_markdown,
    ".markdown": _read_markdown,
    ".html": _read_html,
    ".htm": _read_html,
    ".pdf": _read_pdf,
    ".docx": _read_docx,
    ".pptx": _read_pptx,
}
SUFFIXES: tuple[str, ...] = tuple(_READERS)


def read_document(name: str, data: bytes, review: Review | None = None) -> list[Passage]:
    """Reads a document as passages in reading order. `review` is told what could not be read.

    Returns at least one passage, or raises UsageError.
    """
    with checked_file(name, data, SUFFIXES, MAX_BYTES) as suffix:
        if passages := make_passages(_READERS[suffix](data, review or Review())):
            return passages
        raise UnreadableFile(
            "it is empty of text. If its words are in pictures, run text recognition (OCR) first."
        )
