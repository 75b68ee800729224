"""Runs a model's Python code in Monty: another process, with no files and no network."""

import math
import threading
from contextlib import suppress
from typing import Any

MAX_MEMORY_BYTES = 200 * 2**20
GRACE_SECONDS = 0.25


def run_code(code: str, seconds: float, policy: Any, **feed: Any) -> Any:
    """Blocks, and returns the code's last value. `policy` is Monty's `os_policy`.

    Raises `TimeoutError` if computing and sleeping together take over `seconds`, or else a `MontyError`.
    """
    import psutil

    # Not AsyncMonty, whose threads abort a program that ends straight after using it.
    from pydantic_monty import Monty, MontyError, ResourceLimits

    limits = ResourceLimits(
        max_feed_duration_secs=seconds, max_total_sleep_secs=seconds, max_memory=MAX_MEMORY_BYTES
    )
    # By default Monty shortens a long sleep, and the code carries on as if it had slept in full.
    policy = policy | {"sleep_system_max": math.inf}
    late = threading.Event()
    with Monty(max_processes=1) as pool, pool.checkout(limits=limits, os_policy=policy) as session:
        worker = psutil.Process(session.worker_pid or -1)

        def kill() -> None:
            late.set()
            with suppress(psutil.Error):
                worker.kill()

        # Monty limits computing and sleeping separately. This limits their sum.
        timer = threading.Timer(seconds + GRACE_SECONDS, kill)
        timer.daemon = True
        timer.start()
        try:
            return session.feed_run(code, **feed)
        except MontyError as error:
            cause = error.exception()
            if late.is_set() or (isinstance(cause, TimeoutError) and "limit exceeded" in str(cause)):
                raise TimeoutError(
                    f"the code did not end within the time limit of {seconds:g} seconds"
                ) from None
            raise
        finally:
            timer.cancel()
