"""How much one file may hold. docs/limits.md states these."""

from playground.errors import UsageError
from playground.traces.span_tree import MAX_SPANS

MAX_BYTES = 200 * 10**6
MAX_UNPACKED = 400 * 10**6
MAX_ARCHIVES = 3
"""One inside another, as in a zip of Inspect's logs."""
MAX_SENT = 10_000_000
"""Messages over all the prompts of a run, which grow with the square of its length."""


def check_size(name: str, size: int) -> None:
    """Before the file is read."""
    if size > MAX_BYTES:
        raise UsageError(f"{name}: It is over the limit of {MAX_BYTES // 10**6} MB for one file.")


def check_records(count: int, what: str) -> None:
    if count > MAX_SPANS:
        raise UsageError(f"A run in it has over {MAX_SPANS:,} {what}, which is the limit.")


def check_sent(count: int) -> None:
    if count > MAX_SENT:
        raise UsageError(f"The prompts of a run in it add up to over {MAX_SENT:,} messages, the limit.")
