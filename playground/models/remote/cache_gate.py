"""Holds back a request while another writes the same prefix to the server's prompt cache.

An entry can be read only once the reply to its writer has begun. Samples that are sent at the same moment
would each pay to write it.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

CACHE_SECONDS = 290.0
MAX_WAIT = 15.0
POLL_SECONDS = 0.02

_writing: set[str] = set()
_used_at: dict[str, float] = {}


@asynccontextmanager
async def turn(keys: Sequence[str], waited: Callable[[], None]) -> AsyncIterator[Callable[[], None]]:
    """Waits until no request is writing one of these prefixes. Yields what to call when the reply begins."""
    if _writing.intersection(keys):
        deadline = time.monotonic() + MAX_WAIT
        while _writing.intersection(keys) and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
        waited()
    now = time.monotonic()
    for key in [key for key, used in _used_at.items() if now - used > CACHE_SECONDS]:
        del _used_at[key]
    own = set(keys) - _used_at.keys() - _writing
    _writing.update(own)

    def begun() -> None:
        _used_at.update(dict.fromkeys(keys, now))
        _writing.difference_update(own)
        own.clear()

    try:
        yield begun
    finally:
        _writing.difference_update(own)
