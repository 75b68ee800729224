"""Threads for blocking work.

They are daemons, unlike a standard pool's, so that a tool that never returns cannot keep the program alive.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.2
_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]
_idle: list[_Inbox] = []


def in_thread(call: Callable[[], T]) -> asyncio.Future[T]:
    """Runs a blocking call in a thread. Cancelling the result abandons the call, but does not end it."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], daemon=True).start()
    inbox.put((call, future))
    return asyncio.wrap_future(future)


def wait_for(future: Future[Any], seconds: float | None = None) -> bool:
    """Returns whether the future ended in time. It polls, because Ctrl-C cannot end a wait on Windows."""
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    while not future.done() and (left := deadline - time.monotonic()) > 0:
        wait([future], min(left, POLL_SECONDS))
    return future.done()


def _serve(inbox: _Inbox) -> None:
    while True:
        call, future = inbox.get()
        try:
            future.set_result(call())
        except SystemExit as error:  # As from a user's tool. It would end this thread, and give no result.
            future.set_exception(RuntimeError(f"it called exit({error.code!r})"))
        except BaseException as error:  # A `ModelFault` is no `Exception`, and its run is waiting too.
            future.set_exception(error)
        del call, future  # An idle thread must not keep a finished run's data alive.
        _idle.append(inbox)
