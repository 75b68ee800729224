"""The limits on an imported file. docs/reference/limits.md states them."""

from pathlib import Path

from playground.errors import UsageError
from playground.traces.span_tree import MAX_SPANS

MAX_BYTES = 200 * 10**6
MAX_UNPACKED_BYTES = 400 * 10**6
MAX_ARCHIVE_DEPTH = 3
"""How deep archives may be nested. A zip of Inspect's logs is two deep."""
MAX_SENT_MESSAGES = 10_000_000
"""The limit on messages over all the prompts of a run, which grow with the square of its length."""


def check_size(name: str, size: int) -> None:
    """Refuses a file that is too large. Call it before reading the file."""
    if size > MAX_BYTES:
        raise UsageError(f"{name}: It is over the limit of {MAX_BYTES // 10**6} MB for one file.")


def read_file(path: Path) -> bytes:
    """Reads a file, unless it is too large."""
    check_size(str(path), size := path.stat().st_size)
    with path.open("rb") as stream:
        return stream.read() if size else stream.read(MAX_BYTES + 1)  # A pipe has no size.


def check_records(count: int, what: str) -> None:
    if count > MAX_SPANS:
        raise UsageError(f"A run in it has over {MAX_SPANS:,} {what}, which is the limit.")


def check_sent(count: int) -> None:
    if count > MAX_SENT_MESSAGES:
        raise UsageError(
            f"The prompts of a run in it add up to over {MAX_SENT_MESSAGES:,} messages, the limit."
        )
