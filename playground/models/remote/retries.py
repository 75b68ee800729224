"""Which faults may pass, and how long to wait for that."""

import asyncio
import time
from asyncio import sleep
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime

from playground.models.remote.faults import Fault, Kind
from playground.models.remote.loose import amount

FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0
POLL_SECONDS = 0.05
_limited: Counter[str | None] = Counter()
_RETRIES: dict[Kind, int] = {"rate": 4, "server": 4, "broken": 4, "unreachable": 4, "silent": 1}


def allowed(fault: Fault, reached: bool) -> int:
    """How many retries a call gets. `reached` says whether the server has ever answered in this run."""
    if fault.wait is not None and fault.wait > LONGEST_WAIT:
        return 0  # Coming back sooner than asked would only be refused again.
    if fault.kind == "unreachable" and not reached:
        return 1  # Most likely it is not running, and the person is waiting to be told.
    return _RETRIES.get(fault.kind, 0)


def seconds(fault: Fault, retry: int, seed: int) -> float:
    """The wait before retry 1, 2... The call's seed keeps parallel branches from returning together."""
    backoff = FIRST_WAIT * 2.0 ** (retry - 1) * (1 + seed % 100 / 400)
    return max(backoff, fault.wait or 0)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response asks us to wait."""
    with suppress(KeyError, ValueError):
        return amount(float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return amount(float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError, OSError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


async def pause(seconds: float, limited: str | None = None) -> None:
    """`limited` is the address of a server that asked for fewer requests."""
    _limited[limited] += 1
    try:
        await sleep(seconds)
    finally:
        _limited[limited] -= 1


async def admitted(address: str) -> None:
    """A new call waits for as long as any other is sitting out that server's rate limit."""
    while _limited[address]:
        await asyncio.sleep(POLL_SECONDS)
