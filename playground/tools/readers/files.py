"""What every reader checks before it parses, and how a refusal is worded."""

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from playground.parsing.text import NotText
from playground.runtime.errors import UsageError
from playground.tools.readers.review import AnswerNeeded, Review, quote

MAX_UNPACKED_BYTES = 100_000_000

_OLD = {".doc": ".docx", ".ppt": ".pptx", ".xls": ".xlsx"}
_COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")
_FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[ \t]*([\w+-]*)[^`\n]*$", re.MULTILINE)
_DATA_FORMATS = ("csv", "tsv", "json", "jsonl", "ndjson")


class Refusal(Exception):
    """The cause and the fix. `reading` adds the file's name, so that parsers need not carry it."""


@contextmanager
def reading(name: str, data: bytes, suffixes: tuple[str, ...], max_bytes: int) -> Iterator[str]:
    """Gives the lower-case suffix, and turns whatever goes wrong into a UsageError that names the file."""
    suffix = PurePath(name).suffix.lower()
    try:
        if _OLD.get(suffix) in suffixes:
            raise Refusal(f"it is in an old Office format. Save it as {_OLD[suffix]}.")
        if suffix not in suffixes:
            raise Refusal(f"its type is not supported. Save it as one of {', '.join(suffixes)}.")
        if not data:
            raise Refusal("it is empty. Choose a file with something in it.")
        if len(data) > max_bytes:
            raise Refusal(f"it is larger than {max_bytes / 1e6:g} MB. Split it into smaller files.")
        if suffix in _OLD.values():
            _check_office(data, suffix)
        yield suffix
    except (Refusal, AnswerNeeded, NotText) as refusal:
        raise UsageError(f"Cannot read {name}: {refusal}") from None
    except ImportError:
        raise
    except Exception as error:
        # The parsers have no common error: damage surfaces as anything from KeyError to zlib.error.
        raise UsageError(
            f"Cannot read {name}: it is damaged, or not really a {suffix} file. "
            "Open it in the program that made it and save a new copy."
        ) from error


def without_fence(text: str, review: Review) -> str:
    """The data inside a Markdown fence, as copied from a chat. Its lines keep their numbers."""
    if "```" not in text and "~~~" not in text:
        return text
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    fences: list[re.Match[str]] = []
    quotes = counted = 0
    for fence in _FENCE.finditer(text):
        quotes, counted = quotes + text.count('"', counted, fence.start()), fence.start()
        # After an odd number of quotes, the fence is part of a CSV cell.
        if quotes % 2 == 0 or (fences and not text[fence.end() : fence.end() + 1000].strip()):
            fences.append(fence)
    if not fences:
        return text
    opening, closing = fences[0], fences[1] if fences[1:] else None
    before, after = text[: opening.start()], text[closing.end() :] if closing else ""
    introduced = not before.strip() or before.rstrip().endswith(":") or opening[1].lower() in _DATA_FORMATS
    if fences[2:] or not introduced:
        line = text.count("\n", 0, fences[2 if introduced else 0].start()) + 1
        raise Refusal(f"line {line} has a Markdown code fence among the data. Keep only the data.")
    if outside := f"{before} {after}".strip():
        review.note(f"The text outside the Markdown fence is left out: {quote(outside)}.")
    return "\n" * before.count("\n") + text[opening.end() : closing.start() if closing else None]


def _check_office(data: bytes, suffix: str) -> None:
    # Office wraps an encrypted file in the container of its old formats.
    if data.startswith(_COMPOUND_FILE):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise Refusal("it is encrypted. Save a copy without the password.")
        raise Refusal(f"it is encrypted or in an old Office format. Save it as {suffix} without a password.")
    # The declared sizes can be trusted, because zipfile reads no further than they say.
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise Refusal(
                f"it unpacks to more than {MAX_UNPACKED_BYTES / 1e6:g} MB. Split it into smaller files."
            )
