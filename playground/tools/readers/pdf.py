"""A PDF's text layer as blocks."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from playground.tools.readers.files import Refusal
from playground.tools.readers.passages import Block, check_pages
from playground.tools.readers.review import Review, listed

MAX_STAMP_CHARACTERS = 300
"""A pictured page with more text than this has a real text layer."""
MIN_PAGE_CHARACTERS = 120
"""A pictured page with less text of its own than this is reported as probably scanned."""
MAX_PAGES_NAMED = 30

_STAMP = re.compile(
    r"\W*(?:\w+ )?(?:(?:scanned|gescannt|numérisé|escaneado) (?:by|with|using|mit|avec|con)\b.{0,60}"
    r"|.{0,30}(?:camscanner|adobe scan|genius scan|扫描全能王).{0,30})",
    re.IGNORECASE,
)
_PAGE_NUMBER = re.compile(r"\W*(?:page )?\d+(?: ?(?:of|/) ?\d+)?\W*", re.IGNORECASE)


class _Page(NamedTuple):
    text: str
    pictured: bool
    """Whether pictures cover at least a third of it."""


def pages(data: bytes, review: Review) -> Iterator[Block]:
    """Yields the text, and notes the pages that have none or only a stamp."""
    from pypdf import PdfReader

    reader = PdfReader(io.BytesIO(data))
    # A PDF that only restricts printing or editing opens with the empty password, as in any viewer.
    if reader.is_encrypted and not reader.decrypt(""):
        raise Refusal("it is encrypted. Save a copy without the password.")
    check_pages(len(reader.pages), "pages")
    found = [_read(page) for page in reader.pages]
    sparse = [page for page in found if page.pictured and len(page.text) <= MAX_STAMP_CHARACTERS]
    repeats = Counter(line for page in sparse for line in set(map(_pattern, page.text.splitlines())))
    stamps = {line for line, count in repeats.items() if count > 1 and count * 2 >= len(sparse)}
    empty, thin = [], []
    for number, page in enumerate(found, 1):
        own = _own_text(page, stamps)
        if not own:
            empty.append(str(number))
            continue
        if page.pictured and len(own) < MIN_PAGE_CHARACTERS:
            thin.append(str(number))
        for paragraph in re.split(r"\n\s*\n", page.text):
            yield Block(paragraph, f"page {number}")
    if len(empty) == len(found):
        which = f"on page {listed(empty, MAX_PAGES_NAMED)}" if empty else "at all"
        stamp = ", other than a stamp or a page number" if any(page.text.strip() for page in found) else ""
        raise Refusal(
            f"it has no text layer {which}{stamp}, so it is scanned or empty. "
            "Run text recognition (OCR) on it."
        )
    if empty:
        review.note(
            f"No text on page {listed(empty, MAX_PAGES_NAMED)}: what is scanned there cannot be searched."
        )
    if thin:
        review.note(
            f"A large picture and almost no text on page {listed(thin, MAX_PAGES_NAMED)}: "
            "what is scanned there cannot be searched."
        )


def _read(page: Any) -> _Page:
    areas: list[float] = []

    def measure(operator: bytes, _operands: Any, matrix: list[float], _text_matrix: Any) -> None:
        # A picture is drawn into a unit square, so the determinant of the matrix is its area.
        if operator in (b"Do", b"INLINE IMAGE"):
            areas.append(abs(matrix[0] * matrix[3] - matrix[1] * matrix[2]))

    text = page.extract_text(visitor_operand_before=measure)
    # Typesetters' ligatures would hide "office" from a search for it.
    text = re.sub("[\ufb00-\ufb06]", lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return _Page(text, bool(areas) and sum(areas) * 3 >= abs(page.mediabox.width * page.mediabox.height))


def _pattern(line: str) -> str:
    """The same for lines that differ only in a page number or a time."""
    return re.sub(r"\d+", "0", " ".join(line.split()))


def _own_text(page: _Page, stamps: set[str]) -> str:
    """The text without what a scanner or a fax machine has added."""
    if len(page.text) > MAX_STAMP_CHARACTERS:
        return page.text.strip()
    lines = [line for line in page.text.splitlines() if not _STAMP.fullmatch(line.strip())]
    if page.pictured:
        lines = [line for line in lines if _pattern(line) not in stamps and not _PAGE_NUMBER.fullmatch(line)]
    return " ".join(lines).strip()
