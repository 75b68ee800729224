import gc
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from playground.cli import main
from playground.runtime.spec import RunSpec
from playground.service import registry
from playground.service.check_functions import FUNCTIONS, CheckFunctions
from playground.service.playground import Playground
from storage import Store, database, secrets
from tests.support import Script

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure():
    """Parallel workers divide the cores, so that the threads of two engines do not compete for them."""
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // int(workers))))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from walking the imported libraries again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("empty") / "runs.db").db.path


@pytest.fixture(autouse=True)
def copied_schema(empty_database, monkeypatch):
    """A new database is copied from an empty one, which is much faster than running every migration."""
    migrate = database.migrate

    def copy_or_migrate(connection):
        if connection.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            migrate(connection)
        else:
            with closing(sqlite3.connect(empty_database)) as empty:
                empty.backup(connection)

    monkeypatch.setattr(database, "migrate", copy_or_migrate)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test touches the user's own runs or keys, and none keeps what it registered."""
    monkeypatch.setenv("PLAYGROUND_HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.endswith("_API_KEY")] + [
        "OPENAI_BASE_URL",
        "ANTHROPIC_BASE_URL",
        "PLAYGROUND_PASSWORD",
    ]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(secrets, "_registry", secrets._Registry())
    for name, empty in vars(CheckFunctions()).items():
        monkeypatch.setattr(FUNCTIONS, name, empty)
    kept = [(table, dict(table)) for table in (registry.TOOLS, registry.STRATEGIES, registry.MEMORIES)]
    yield tmp_path / "home"
    for table, entries in kept:
        table.clear()
        table.update(entries)


@pytest.fixture
def playground(home):
    with closing(Playground(home)) as playground:
        yield playground


@pytest.fixture
def run(playground):
    """Run a scripted model, or a function to make one of, with real tools and SQLite. Returns the trace."""

    def run(script, task="The task.", **settings):
        model = script if isinstance(script, Script) else Script(script)
        ended = playground.wait(playground.start(RunSpec(task=task, **settings), model=model), 120)
        assert not ended.live
        return playground.store.trace(ended.id)

    return run


@pytest.fixture
def replay(playground):
    return lambda trace: playground.store.trace(playground.wait(playground.replay(trace.run.id), 120).id)


@pytest.fixture(scope="session")
def public_data():
    if not (folder := os.environ.get("PLAYGROUND_TEST_DATA")):
        pytest.skip("PLAYGROUND_TEST_DATA does not name the folder of public data")
    return Path(folder)


@pytest.fixture
def cli(monkeypatch, capsys):
    def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["agent-playground", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return (int(exit.value.code), *capsys.readouterr())

    return cli
