"""A user's document as passages to search."""

from collections.abc import Callable, Iterable

from playground.tools.readers import markup, office, pdf
from playground.tools.readers.files import Refusal, reading
from playground.tools.readers.passages import Block, Passage, pack
from playground.tools.readers.review import Review

__all__ = ["MAX_BYTES", "SUFFIXES", "Passage", "read_document"]

MAX_BYTES = 20_000_000

_READERS: dict[str, Callable[[bytes, Review], Iterable[Block]]] = {
    ".txt": markup.text,
    ".md": markup.markdown,
    ".markdown": markup.markdown,
    ".html": markup.html,
    ".htm": markup.html,
    ".pdf": pdf.pages,
    ".docx": office.word,
    ".pptx": office.slides,
}
SUFFIXES: tuple[str, ...] = tuple(_READERS)


def read_document(name: str, data: bytes, review: Review | None = None) -> list[Passage]:
    """At least one passage, in reading order, or a UsageError. `review` is told what was not read."""
    with reading(name, data, SUFFIXES, MAX_BYTES) as suffix:
        if passages := pack(_READERS[suffix](data, review or Review())):
            return passages
        raise Refusal("it is empty of text. If its words are in pictures, run text recognition (OCR) first.")
