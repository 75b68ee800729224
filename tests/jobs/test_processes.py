"""The parent's end of a worker process, with a small worker of the test's own."""

import pytest

from playground.jobs.processes import WorkerError, WorkerProcess, environment

WORKER = """
import os
from playground.jobs.worker_pipe import attach

send, requests = attach()
while "exit" not in (request := requests.get()):
    send(**request)
os._exit(request["exit"])
"""


@pytest.fixture
def worker(tmp_path, monkeypatch):
    (tmp_path / "echo_worker.py").write_text(WORKER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    yield (worker := WorkerProcess("echo_worker", env=environment({})))
    worker.kill()
    assert not worker.alive


def test_messages_of_any_size_pass_and_a_failure_or_a_death_is_raised(worker):
    assert worker.receive(0) == {}
    worker.send(message := {"text": "天気\n" * 100_000})
    assert worker.receive(60) == message
    worker.send({"error": "No such model.", "status": 404})
    with pytest.raises(WorkerError, match="No such model") as raised:
        worker.receive(60)
    assert raised.value.status == 404
    worker.send({"exit": 9})
    with pytest.raises(WorkerError, match="died with status 9"):
        worker.receive(60)
    worker.send({"text": "Nobody reads this."})
