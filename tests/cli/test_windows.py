"""What differs on Windows, as far as another system can show it."""

import io
import json
import os
import subprocess
import sys
from concurrent.futures import Future
from pathlib import Path

import pytest

from playground.cli import windows
from playground.jobs import processes, threads
from tests.support import script_file

WORKER = """
import os, sys, threading
from playground.jobs.worker_pipe import attach

send, requests = attach()
print("A library says 天気.")
send(got=requests.get(), stdin=sys.stdin.read(), null=os.path.samestat(os.fstat(0), os.stat(os.devnull)))
threading.Event().wait()
"""


@pytest.fixture
def on_windows(monkeypatch, tmp_path):
    monkeypatch.setattr(windows, "WINDOWS", True)
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "me"))


def test_a_worker_leaves_standard_input_free_and_ends_with_its_parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", WORKER], env=processes.environment({}), **pipes) as worker:
        worker.stdin.write(b'{"n": 1}\n')
        worker.stdin.flush()
        assert json.loads(worker.stdout.readline()) == {"got": {"n": 1}, "stdin": "", "null": True}
        worker.stdin.close()
        assert worker.wait(60) == 0


def test_a_worker_is_kept_from_ctrl_c_by_a_process_group(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert processes.own_process_group() == {"creationflags": 0x200}


def test_a_wait_is_made_in_slices_that_ctrl_c_can_come_between(monkeypatch):
    future, slices = Future(), []

    def wait(_, seconds):
        slices.append(seconds)
        if len(slices) == 3:
            future.set_result(None)

    monkeypatch.setattr(threads, "wait", wait)
    assert threads.wait_for(future) and slices == [threads.POLL_SECONDS] * 3
    assert not threads.wait_for(Future(), 0)


@pytest.mark.parametrize("task", ["2*3", "*", "~", "%PATH% or $HOME?"])
def test_file_arguments_are_expanded_and_a_task_is_not(on_windows, cli, tmp_path, task):
    (tmp_path / "me" / "[old]").mkdir(parents=True)
    (tmp_path / "folder.txt").mkdir()
    for name in ("2x3", "b.txt", "a.txt", "me/[old]/c.md"):
        (tmp_path / name).write_text("text")
    model = script_file(tmp_path, ("", "Final Answer: 6"))
    status, out, _ = cli("run", task, "--model", model, "--file", "*.txt", "--file", "~/[old]/?.md", "--json")
    run = json.loads(out)
    assert (status, run["task"], list(run["spec"]["files"])) == (0, task, ["a.txt", "b.txt", "c.md"])

    assert cli("export", run["id"], "--out", "~/run.json")[0] == 0
    assert (tmp_path / "me" / "run.json").exists()
    status, _, error = cli("import", "~/*.json", "*.none")
    assert status == 1 and "*.none" in error and "*.json" not in error


def test_redirected_output_keeps_every_character(on_windows, cli, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    assert cli("run", "Where?", "--model", script_file(tmp_path, ("", "Final Answer: 東京")))[0] == 0
    assert "東京" in written.getvalue().decode()


def test_the_null_device_is_not_taken_for_a_person(on_windows, monkeypatch):
    with Path(os.devnull).open() as null:
        null.isatty = lambda: True
        monkeypatch.setattr(sys, "stdin", null)
        assert not windows.input_is_terminal()
    monkeypatch.setattr(sys, "stdin", None)
    assert not windows.input_is_terminal()
