"""Word and PowerPoint files as blocks."""

import io
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from playground.tools.readers.passages import Block, TableRows, check_pages
from playground.tools.readers.review import Review, listed

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_MAX_SPAN = 63
_MARKS = {f"{_W}tab": " ", f"{_W}br": " ", f"{_W}cr": " ", f"{_W}noBreakHyphen": "-"}
# Fallback repeats a text box for old readers, and moveFrom is where tracked text used to be.
_REPEATS = {"{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback", f"{_W}moveFrom"}


def word(data: bytes, review: Review) -> Iterator[Block]:
    """Walks the XML: python-docx's paragraphs omit tracked insertions, content controls and text boxes."""
    from docx import Document
    from docx.oxml.parser import parse_xml

    document = Document(io.BytesIO(data))
    # A style's id is translated with Word's language; its name is not.
    headings = {s.style_id for s in document.styles if (s.name or "").startswith(("Heading", "Title"))}
    yield from _paragraphs(document.element, headings)
    for kind in ("footnotes", "endnotes", "header", "footer"):
        for relation in document.part.rels.values():
            if relation.reltype.endswith(f"/{kind}"):
                for block in _paragraphs(parse_xml(relation.target_part.blob), set()):
                    yield block._replace(place=kind)
    relations = document.part.rels.values()
    if count := sum(
        relation.reltype.endswith(("/image", "/chart", "/diagramData")) for relation in relations
    ):
        review.note(f"Words in its pictures, charts and diagrams ({count}) cannot be searched.")


def _paragraphs(parent: Any, headings: set[str]) -> Iterator[Block]:
    for element in parent:
        if element.tag == f"{_W}p":
            style = element.find(f"{_W}pPr/{_W}pStyle")
            yield Block(_words(element), heading=style is not None and style.get(f"{_W}val") in headings)
        elif element.tag == f"{_W}tbl":
            yield from _table(element)
        elif element.tag not in _REPEATS:
            yield from _paragraphs(element, headings)


def _table(table: Any) -> Iterator[Block]:
    """Every row has a cell for each column, so that merged cells keep the rest under their labels."""
    rows, above = TableRows(), list[str]()
    for row in _children(table, "tr"):
        cells: list[str] = []
        for cell in _children(row, "tc"):
            merge, span = (cell.find(f"{_W}tcPr/{_W}{name}") for name in ("vMerge", "gridSpan"))
            continues = merge is not None and merge.get(f"{_W}val") != "restart" and len(cells) < len(above)
            cells.append(above[len(cells)] if continues else _words(cell))
            cells += [""] * (0 if span is None else min(int(span.get(f"{_W}val", 1)), _MAX_SPAN) - 1)
        yield rows.block(" | ".join(cells), marked=row.find(f"{_W}trPr/{_W}tblHeader") is not None)
        above = cells


def _children(parent: Any, name: str) -> Iterator[Any]:
    """Rows or cells, also where a content control wraps them."""
    for element in parent:
        if element.tag == f"{_W}{name}":
            yield element
        elif element.tag not in _REPEATS:
            yield from _children(element, name)


def _words(element: Any) -> str:
    if element.tag in _REPEATS:
        return ""
    if str(element.tag).endswith("}t"):
        return element.text or ""
    inner = _MARKS.get(element.tag) or "".join(map(_words, element))
    return f" {inner} " if element.tag == f"{_W}p" else inner


def slides(data: bytes, review: Review) -> Iterator[Block]:
    from pptx import Presentation

    deck = Presentation(io.BytesIO(data))
    check_pages(len(deck.slides), "slides")
    empty = []
    for number, slide in enumerate(deck.slides, 1):
        blocks = list(_shapes(slide.shapes))
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_text_frame) is not None:
            blocks += map(Block, notes.text.split("\n"))
        if not any(block.text.strip() for block in blocks):
            empty.append(str(number))
        yield from (block._replace(place=f"slide {number}") for block in blocks)
    if empty:
        review.note(f"No text on slide {listed(empty)}: words in pictures cannot be searched.")


def _shapes(shapes: Iterable[Any]) -> Iterator[Block]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        elif shape.has_text_frame:
            yield from map(Block, shape.text_frame.text.split("\n"))
        elif getattr(shape, "has_table", False):
            rows = TableRows()
            yield from (rows.block(" | ".join(cell.text for cell in row.cells)) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)


def _chart(chart: Any) -> Iterator[Block]:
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
