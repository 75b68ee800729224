"""Our server and MLflow's, started in the same way for a benchmark."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx2
import psutil

from benchmarks.gen_otlp import send
from playground.traces.otlp import wire

APP = Path(__file__).resolve().parents[1] / "app.py"
TIMEOUT_SECONDS = 600
Bodies = list[tuple[bytes, int]]


@dataclass(frozen=True)
class Product:
    name: str
    command: Callable[[Path, int], list[str]]
    """Builds the command that starts it, from its data folder and its port."""
    database: str
    spans_table: str
    run_page: str
    """The path with which its page fetches a run. The trace id is appended."""
    settings: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)


OURS = Product(
    "Agent Playground",
    lambda folder, port: [sys.executable, str(APP), "serve", "--port", str(port)],
    "runs.db",
    "steps",
    "/inspector/run?id=",
)


def mlflow_in(environment: Path) -> Product:
    python = str(environment.absolute() / "bin" / "python")
    asking = [python, "-c", "import importlib.metadata as m; print(m.version('mlflow'))"]
    return Product(
        f"MLflow {subprocess.check_output(asking, text=True).strip()}",
        lambda folder, port: [
            *(python, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)),
            *("--workers", "1", "--backend-store-uri", f"sqlite:///{folder / 'mlflow.db'}"),
        ],
        "mlflow.db",
        "spans",
        "/ajax-api/3.0/mlflow/traces/get?trace_id=tr-",
        {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
            "MLFLOW_MODEL_CATALOG_URI": "",
        },
        {"x-mlflow-experiment-id": "0"},
    )


@dataclass(frozen=True)
class Server:
    product: Product
    folder: Path
    url: str
    client: httpx2.Client
    process: psutil.Process

    def ingest(self, bodies: Bodies) -> float:
        """Sends spans, checks that all are committed, and returns the seconds to the last acknowledgement."""
        before = self.spans()
        report = send(self.url, bodies, self.product.headers, TIMEOUT_SECONDS)
        if (stored := self.spans() - before) != report.spans:
            sys.exit(f"{self.product.name} acknowledged {report.spans} spans and had committed {stored}.")
        return report.seconds

    def spans(self) -> int:
        with closing(sqlite3.connect(self.folder / self.product.database, timeout=60)) as db:
            return int(db.execute(f"select count(*) from {self.product.spans_table}").fetchone()[0])

    def processor_seconds(self) -> float:
        return sum(
            times.user + times.system for times in (process.cpu_times() for process in self._processes())
        )

    def memory(self) -> int:
        """The resident bytes of all its processes."""
        return sum(process.memory_info().rss for process in self._processes())

    def _processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def seconds_to_open(self, trace_id: str) -> float:
        began = time.perf_counter()
        self.client.get(self.product.run_page + trace_id).raise_for_status()
        return time.perf_counter() - began

    def size(self) -> int:
        """Returns the bytes in its data folder, the write-ahead log included."""
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def settled_size(self) -> int:
        with closing(sqlite3.connect(self.folder / self.product.database, timeout=60)) as db:
            db.execute("pragma wal_checkpoint(truncate)")
        return self.size()


@contextmanager
def serving(product: Product, kept: Path | None = None) -> Iterator[Server]:
    """Runs a product's server on an empty data folder, or on the folder `kept`."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryFile("w+") as log,
        httpx2.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False) as client,
    ):
        folder = kept or Path(empty)
        command = product.command(folder, port)
        settings = environment(folder) | product.settings
        process = subprocess.Popen(
            command, env=settings, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not _answers(client):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{product.name} did not start:\n{log.read()[-2000:]}")
                time.sleep(0.05)
            yield Server(product, folder, url, client, psutil.Process(process.pid))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def environment(folder: Path) -> dict[str, str]:
    """Returns the environment for a server: no password, and bytecode cached as for an installed program."""
    unset = ("PLAYGROUND_PASSWORD", "PYTHONDONTWRITEBYTECODE")
    return {name: value for name, value in os.environ.items() if name not in unset} | {
        "PLAYGROUND_HOME": str(folder)
    }


def first_trace(body: bytes) -> str:
    return wire.from_protobuf(body).resource_spans[0].scope_spans[0].spans[0].trace_id.hex()


def _answers(client: httpx2.Client) -> bool:
    try:
        return client.get("/").is_success
    except httpx2.TransportError:
        return False
