"""What goes wrong around the program: its disk, its file, other writers, and being killed."""

import errno
import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from playground import RunSpec
from playground.service.playground import Playground
from playground.traces.otlp.receiver import Receiver
from storage import Store, maintenance
from storage.runs import Query
from tests.storage.support import is_sound
from tests.support import APP, Script, in_turn, script_file
from tests.traces.support import forgetful_run, request_of

SUM = in_turn("Action: calculator[1+1]", "Final Answer: 2")


def test_a_full_disk_interrupts_a_run_which_says_what_to_do_and_resumes(playground):
    db = playground.store.db

    def script(request):
        if len(request.messages) == 2:
            return "Action: calculator[1+1]"
        db.execute("PRAGMA max_page_count = 1")  # For the connection of the thread that runs it.
        return f"Thought: {'long ' * 20_000}\nFinal Answer: 2"

    run = playground.wait(playground.start(RunSpec(task="1+1?"), model=Script(script)))
    assert run.status == "interrupted" and "Free some disk space" in run.error and not run.traceback
    with closing(Playground(db.path.parent)) as later:
        resumed = later.wait(later.resume(run.id, model=Script(SUM)))
        assert resumed.answer == "2"
        assert [step.reused for step in later.store.trace(resumed.id).steps] == [True, True, False]
    assert is_sound(db.path)


def test_a_read_only_folder_says_what_to_do(cli, monkeypatch):
    def refuse(self, *args, **kwargs):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(Path, "mkdir", refuse)
    status, _, error = cli("runs")
    assert status == 2 and "Read-only file system. Make its folder writable" in error


def test_a_damaged_file_says_what_to_do_and_gives_no_backup(cli, run, playground, tmp_path):
    run(SUM)
    db = playground.store.db
    (root,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'runs'").fetchone()
    db.checkpoint()
    with db.path.open("r+b") as file:
        file.seek((root - 1) * 4096)
        file.write(b"\xff" * 4096)
    status, _, error = cli("runs")
    assert status == 1 and "put a backup in its place" in error
    assert cli("backup", tmp_path / "copy.db")[0] == 2
    assert not list(tmp_path.glob("copy*"))


def test_a_backup_during_writes_is_sound_and_holds_whole_runs(cli, playground, tmp_path):
    receiver, done = Receiver(playground.store), threading.Event()
    receiver.take(request_of(*forgetful_run()))

    def write():
        for trace in range(2, 100_000):
            if done.is_set():
                return
            receiver.take(request_of(*forgetful_run(trace)))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        replies = [cli("backup", tmp_path / f"{i}.db", "--json") for i in range(3)]
        done.set()
        writing.result()
    for status, out, _ in replies:
        copy = Store(path := Path(json.loads(out)["path"]))
        assert status == 0 and is_sound(path)
        assert {len(copy.trace(run.id).steps) for run in copy.runs.find(Query(limit=9999))} == {7}
    assert "exists already" in cli("backup", tmp_path / "0.db")[2]
    assert "No backup was written" in cli("backup", tmp_path / "missing" / "copy.db")[2]


@pytest.mark.parametrize("older", [False, True])
def test_deleting_a_run_removes_its_text_from_the_file_and_frees_the_space(run, playground, older):
    store = playground.store
    if older:
        store.db.execute("PRAGMA auto_vacuum = NONE")
        store.db.execute("VACUUM")
    kept = run(SUM)
    gone = run(lambda _: f"Thought: {'zebrafinch ' * 50_000}\nFinal Answer: zebrafinch", "Name a zebrafinch.")
    store.db.checkpoint()
    before = store.db.path.stat().st_size
    store.runs.delete(gone.run.id)
    maintenance.reclaim(store.db)
    files = [file for file in store.db.path.parent.iterdir() if file.is_file()]
    assert not any(b"zebrafinch" in file.read_bytes() for file in files)
    assert sum(file.stat().st_size for file in files) < before - 400_000
    assert store.trace(kept.run.id) == kept and store.runs.find(Query(search="task")) == [kept.run]


def test_the_schemas_of_tools_go_with_the_last_run_that_had_them(run, playground):
    store = playground.store
    kept, gone = (
        run(SUM, tools=tools, strategy="function-calling") for tools in (["calculator"], ["search"])
    )
    assert kept.toolsets and gone.toolsets.keys() - kept.toolsets.keys()
    store.runs.delete(gone.run.id)
    maintenance.reclaim(store.db)
    assert {row["digest"] for row in store.db.execute("SELECT digest FROM toolsets")} == kept.toolsets.keys()


@pytest.mark.slow
def test_twenty_runs_with_ingestion_and_a_second_process_lose_nothing(playground, home, tmp_path):
    model = script_file(
        tmp_path, ("Observation", "Final Answer: 2", 0.05), ("", "Action: calculator[1+1]", 0.05)
    )
    other = subprocess.Popen(
        [*APP, "experiment", "arithmetic", "--model", model, "--json"], stdout=subprocess.PIPE, text=True
    )
    receiver, started, traces = Receiver(playground.store, live=True), [], 0
    while other.poll() is None:
        if len(started) < 60:
            started += [playground.start(RunSpec(task="1+1?", model=model)) for _ in range(20)]
        receiver.take(request_of(*forgetful_run(traces := traces + 1)))
        assert [playground.wait(id).answer for id in started[-20:]] == ["2"] * 20
        with suppress(subprocess.TimeoutExpired):
            other.wait(0.05)
    (config,) = json.loads(other.communicate()[0])["configs"]
    runs = playground.store.runs.find(Query(hidden=True, limit=10**6))
    assert len(runs) == len(started) + traces + config["runs"] and config["runs"]
    assert {run.status for run in runs} == {"finished"} and is_sound(home / "runs.db")
