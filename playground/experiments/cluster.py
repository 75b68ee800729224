"""Runs trials on a Dask cluster. A worker sends back its run, and only this process writes the database."""

import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from playground.errors import UsageError
from playground.experiments import grid
from playground.experiments.runner import Link, Worker
from playground.extras import extra_command
from playground.jobs.lifecycle import POLL_SECONDS
from playground.runtime.limits import RateLimit
from playground.runtime.spec import RunSpec
from playground.service import tools_file
from playground.service.playground import Playground, Trial
from storage import Store
from storage.experiments import Design
from storage.records import Trace, decode, encode

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
_opening = threading.Lock()


@dataclass(frozen=True)
class WorkerFlags:
    """The flags that a worker starts its playground with. Files are read on the worker."""

    tools_files: tuple[Path, ...] = ()
    mcp_config: Path | None = None
    key_env: str | None = None
    allow_irreversible: bool = False
    allow_private: bool = False


@contextmanager
def connected(address: str) -> Iterator["Client"]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(f"--scheduler needs Dask. Run: {extra_command('cluster')}") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"No Dask scheduler answers at {address}: {error}") from None
    with closing(client):
        if not thread_count(client):
            raise UsageError(
                f"The scheduler at {address} has no workers. Start one with: dask worker {address}"
            )
        yield client


def thread_count(client: "Client") -> int:
    return sum(client.nthreads().values())


def cluster_worker(client: "Client", store: Store, design: Design, flags: WorkerFlags) -> Worker:
    for setting in design.settings:
        if grid.remembers(setting) or setting.spec["documents"] or setting.spec["table"]:
            raise UsageError(
                f"The setting {setting.label} uses uploads or long-term memory, which are in this computer's "
                "database. Run it without --scheduler."
            )
    rate = design.per_minute and design.per_minute / design.at_once
    task = partial(_run_trial, flags, rate, grid.only_server(design) if flags.key_env else None)

    def work(spec: RunSpec, link: Link, stop: threading.Event) -> str | None:
        future = client.submit(task, spec.model_dump_json(), pure=False, key=f"trial-{os.urandom(8).hex()}")
        # Not result(timeout): a timeout cancels a fetch that the client shares among all threads.
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        while not done.wait(POLL_SECONDS):
            if stop.is_set():
                future.cancel()
                return None
        try:
            trace: Trace = decode(future.result(), Trace)
        except Exception as error:
            raise UsageError(f"The cluster could not make a run: {type(error).__name__}: {error}") from None
        with store.db.transaction():
            store.add_trace(trace)
            link(trace.run.id)
        return trace.run.id

    return work


def _run_trial(
    flags: WorkerFlags, per_minute: float | None, server: grid.ModelAddress | None, spec: str
) -> str:
    with _opening:
        playground, _ = _playground(flags)
    if server and flags.key_env:
        playground.key_for(*server, os.environ.get(flags.key_env))
    rate_limit = _rate_limit(per_minute, threading.get_ident()) if per_minute else None
    asked = RunSpec.model_validate_json(spec)
    run = playground.wait(playground.start(asked, trial=Trial(lambda _: None, rate_limit)))
    trace = playground.store.trace(run.id)
    playground.store.runs.delete(run.id)
    playground.store.memories.clear(asked.collection, whole_name=True)
    return encode(trace)


@cache
def _rate_limit(per_minute: float, thread: int) -> RateLimit:
    """Each thread has a limit of its own, because `per_minute` is one thread's share."""
    return RateLimit(per_minute)


@cache
def _playground(flags: WorkerFlags) -> tuple[Playground, tempfile.TemporaryDirectory[str]]:
    """Returns a worker's playground with its folder, which the cache keeps until the process ends."""
    for file in flags.tools_files:
        tools_file.add_tools_file(file)
    if flags.mcp_config:
        tools_file.add_mcp_servers(flags.mcp_config)
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    settings = {"allow_irreversible": flags.allow_irreversible, "allow_private": flags.allow_private}
    return Playground(Path(folder.name), **settings), folder
