"""Reads, embeds and stores a person's file, or refuses it with a message that names it."""

import io
import os
from collections.abc import Generator, Sequence
from itertools import count
from pathlib import Path, PurePath
from typing import NamedTuple

from playground.errors import UsageError
from playground.loaders import databases, documents, tables
from playground.loaders.passages import Passage
from playground.loaders.review import AnswerNeeded, Review
from playground.models import embeddings
from playground.parsing.text_files import read_bytes
from playground.runtime.spec import plain_name
from storage import Store
from storage.uploads import TABLES
from storage.vector_index import Vector

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
MAX_IMAGE_BYTES = 5 * 10**6
MAX_BYTES = max(documents.MAX_BYTES, tables.MAX_BYTES)
SUFFIXES = {"set": (*documents.SUFFIXES, *IMAGE_SUFFIXES), "table": tables.SUFFIXES}
REPORT_EVERY = 20
MAX_NOTES = 12
PREVIEWED_ROWS = 5

Progress = Generator[tuple[str, float | None], None, "Stored"]


class Stored(NamedTuple):
    """A new upload: "document", "image" or "table", and the name of its set or of the table."""

    kind: str
    name: str


class Unconfirmed(UsageError):
    """The file was read but not stored, so that the user can see how its questions were answered."""

    def __init__(self, database: bytes | None) -> None:
        self.tables = databases.first_rows(database, PREVIEWED_ROWS) if database else []


def check_size(name: str, size: int) -> None:
    """Refuse a file that is too large. Call this before reading it."""
    if size > MAX_BYTES:
        raise UsageError(f"{name} has {size / 10**6:,.0f} MB, and the limit is {MAX_BYTES / 10**6:,.0f} MB.")


def upload(
    store: Store,
    set_name: str | None,
    name: str,
    data: bytes,
    review: Review | None = None,
    *,
    preview: bool = False,
    replace: bool = True,
) -> Progress:
    """A document or image into a set or, with no set, a table. Nothing is stored until the end.

    `review` settles what is ambiguous, and is told what was left out or assumed. With `preview`, a file that
    raised any question is not stored, and `Unconfirmed` is raised. With `replace`, a file takes the
    place of another of its name unless the user has answered otherwise.
    """
    name, review = plain_name(name), review or Review()
    yield f"Reading {name}", None
    place = TABLES if set_name is None else plain_name(set_name)
    database = media_type = None
    if set_name is None:
        database = tables.read_tables(name, data, review)
    elif PurePath(name).suffix.lower() in IMAGE_SUFFIXES:
        media_type = _media_type(name, data)
    else:
        passages = documents.read_document(name, data, review)
    name, about = _free_name(store, place, name, database or data, review, replace), _notes(review)
    if preview and review.questions:
        raise Unconfirmed(database)
    if database:
        # The notes follow the schema after an empty line, so that the model reads them too.
        about = f"{databases.describe_database(database)}\n\n{about}".strip()
        store.uploads.put("table", place, name, len(data), database, about)
        return Stored("table", name)
    if media_type:
        store.uploads.put("image", place, name, len(data), data, media_type)
        return Stored("image", place)
    rows = yield from _embedded(name, passages)
    store.uploads.put("document", place, name, len(data), data, about, rows)
    return Stored("document", place)


def _embedded(
    name: str, passages: list[Passage]
) -> Generator[tuple[str, float | None], None, list[tuple[str, str, Vector]]]:
    yield embeddings.LOADING, None
    embeddings.load()
    rows = []
    for done, passage in enumerate(passages):
        if done % REPORT_EVERY == 0:
            yield f"Indexing {name}: {done:,} of {len(passages):,} passages", done / len(passages)
        rows.append((passage.place, passage.text, embeddings.embed(passage.text)))
    return rows


def _free_name(store: Store, set_name: str, name: str, data: bytes, review: Review, replace: bool) -> str:
    """The name to store a file under. If a different file has it, the user chooses whether to keep both."""
    others = {upload.name: upload.id for upload in store.uploads.all(set_name)}
    if name not in others or store.uploads.data(others[name]) == data:
        return name
    suffix = PurePath(name).suffix
    names = (f"{name.removesuffix(suffix)} ({number}){suffix}" for number in count(2))
    free = next(other for other in names if other not in others)
    options = {"keep": f"keep both, and call this one {free}", "replace": "replace the earlier one"}
    try:
        question = f"There is already a different file named {name}."
        answer = review.ask("same-name", question, options, "replace" if replace else None)
    except AnswerNeeded as error:
        raise UsageError(str(error)) from None
    return free if answer == "keep" else name


def names_for(paths: Sequence[Path], stored: Sequence[str]) -> dict[Path, str]:
    """A name for each file: its own, with as many of its folders as tell it from the other paths.

    A file that was stored with some of its folders gets that name again.
    """
    parts = {path: Path(os.path.abspath(path)).parts for path in paths}  # noqa: PTH100
    names = {}
    for path, own in parts.items():
        others = [other for other in parts.values() if other != own and other[-1] == own[-1]]
        depth = next(n for n in count(1) if all(other[-n:] != own[-n:] for other in others))
        longer = ["/".join(own[-n:]) for n in range(len(own), depth - 1, -1)]
        names[path] = next((name for name in longer if name in stored), longer[-1])
    return names


def read_file(path: Path) -> bytes:
    """A file's contents. Those of a SQLite database include the changes that are still in its log."""
    return databases.apply_wal(path.expanduser(), read_bytes(path, MAX_BYTES))


def _notes(review: Review) -> str:
    more = len(review.notes) - MAX_NOTES
    return "\n".join(review.notes[:MAX_NOTES] + [f"There are {more:,} more notes like these."] * (more > 0))


def _media_type(name: str, data: bytes) -> str:
    from PIL import Image

    if len(data) > MAX_IMAGE_BYTES:
        raise UsageError(f"{name} is over the limit of {MAX_IMAGE_BYTES // 10**6} MB for an image.")
    try:
        kind = Image.open(io.BytesIO(data), formats=["PNG", "JPEG", "GIF", "WEBP"]).format
    except (OSError, Image.DecompressionBombError):
        raise UsageError(f"{name} is damaged, or is no PNG, JPEG, GIF or WebP image.") from None
    return f"image/{(kind or '').lower().replace('mpo', 'jpeg')}"
