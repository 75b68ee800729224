"""What --verbose tells, and what it keeps back."""

import json
import logging
import platform

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from playground.cli import history
from playground.ui.guard import Access, Guard
from storage import secrets
from tests.loopback import Loopback, error
from tests.support import Script, script_file

KEY = "Zq7rT2mX9vB4nK8wL3pD6hF1"
TASK = "Where does the heron of Quillmoor nest?"


@pytest.mark.parametrize(
    "line",
    [
        "--verbose runs",
        "runs --verbose",
        "--verbose runs --verbose",
        "learn --verbose show",
        "learn show --verbose",
    ],
)
def test_the_flag_stands_anywhere_and_the_versions_come_first_and_once(cli, line):
    status, out, log = cli(*line.split(), "--json")
    assert (status, json.loads(out)) == (0, [])
    (first,) = log.splitlines()
    assert f"Python {platform.python_version()}" in first and platform.platform() in first
    assert "pydantic 2." in first and "SQLite 3." in first
    assert cli("runs", "--json")[2] == ""


def test_a_run_and_its_retries_are_logged_without_its_key_prompt_or_reply(cli, monkeypatch):
    monkeypatch.setenv("MINE", KEY)
    replies = iter([error(503, f"Busy with {TASK}", {"Retry-After": "0"}), "Final Answer: In the reeds."])
    with Loopback(lambda _: next(replies)) as server:
        model = ("--model", "openai:m", "--base-url", server.url, "--key-env", "MINE")
        status, out, err = cli("run", TASK, *model, "--json", "--verbose")
    run, log = json.loads(out), "\n".join(line for line in err.splitlines() if " playground." in line)
    assert status == 0 and server.requests[-1].headers["authorization"] == f"Bearer {KEY}"
    for told in (f"Started run {run['id']}", "status 503", "Retry 1 of", f"Ended run {run['id']}: finished"):
        assert told in log
    assert KEY not in err and "Quillmoor" not in log and "reeds" not in log
    assert not any(logging.getLogger(name).isEnabledFor(logging.DEBUG) for name in ("openai", "httpcore"))


def test_a_job_is_logged_and_the_flag_goes_with_resume(cli, tmp_path):
    model = script_file(tmp_path, ("", "Final Answer: 4"))
    _, out, log = cli("experiment", "arithmetic", "--first", 1, "--model", model, "--json", "--verbose")
    id = json.loads(out)["id"]
    assert f"Started experiment {id}" in log and f"Ended experiment {id}: finished" in log
    assert cli("experiment", "--resume", id, "--verbose")[0] == 0


def test_a_bug_s_traceback_reaches_any_handler_without_secrets_or_control_characters(run, caplog, capsys):
    def broken(_):
        raise RuntimeError(f"\x1b[2J with {KEY}")

    secrets.register(KEY)
    assert run(Script(broken)).run.end_reason == "bug"
    assert "Traceback" in caplog.text and "in broken" in caplog.text and "\\x1b[2J with" in caplog.text
    assert KEY not in caplog.text and capsys.readouterr().err == ""


def test_a_bug_in_a_command_shows_its_traceback_without_secrets(cli, monkeypatch):
    def broken():
        raise RuntimeError(f"Refused {KEY}")

    monkeypatch.setenv("OTHER_API_KEY", KEY)
    monkeypatch.setattr(history, "stored", broken)
    status, _, err = cli("runs")
    assert status == 1 and "in broken" in err and "RuntimeError: Refused" in err and KEY not in err


def test_a_failed_request_to_the_page_is_logged_without_its_query(caplog):
    client = TestClient(Guard(FastAPI(), Access()), base_url="http://127.0.0.1")
    assert [client.get(path).status_code for path in ("/docs", "/nowhere?search=heron")] == [200, 404]
    logged = [record.message for record in caplog.records if record.name.startswith("playground")]
    assert logged == ["GET /nowhere failed: status 404"]
