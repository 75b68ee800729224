"""The routes that import a coding agent's usual folder."""

import json

import pytest
from fastapi.testclient import TestClient

from playground.traces.import_file import FORMATS
from playground.traces.usual_folders import usual_folders
from playground.ui.guard import Access
from playground.ui.server import build_api
from storage.runs import Query
from tests.traces.files import OPENAI, encoded, lines


def session_line(number, role, text):
    message = {"role": role, "content": text, "id": f"m{number}", "model": "m"}
    links = {"uuid": f"u{number}", "parentUuid": f"u{number - 1}" if number > 1 else None, "sessionId": "s"}
    return links | {"type": role, "message": message, "timestamp": f"2026-01-01T10:00:{number:02}Z"}


def exchange(number, asked, answer):
    """Two lines of a Claude Code log."""
    return lines([session_line(number, "user", asked), session_line(number + 1, "assistant", answer)])


@pytest.fixture
def projects(tmp_path, monkeypatch):
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / variable))
    (folder := tmp_path / "CLAUDE_CONFIG_DIR" / "projects").mkdir(parents=True)
    (folder / "s.jsonl").write_bytes(exchange(1, "Hello?", "Hello."))
    (folder / "chat.json").write_bytes(encoded(OPENAI))
    return folder


def test_each_usual_folder_is_named_after_its_format():
    assert set(usual_folders()) < {source.label for source in FORMATS}


def test_a_usual_folder_is_read_only_when_asked_and_no_other_can_be_named(playground, projects):
    client = TestClient(build_api(playground, Access(), {}))
    folders = client.get("/inspector/exchange").json()["folders"]
    assert [(one["label"], one["found"]) for one in folders[:2]] == [
        ("Claude Code", True),
        ("Codex CLI", False),
    ]
    for label in (str(projects), "Codex CLI"):
        assert client.post("/inspector/exchange/import-folder", params={"label": label}).status_code == 400
    assert playground.store.runs.count(Query()) == 0
    reply = client.post("/inspector/exchange/import-folder", params={"label": "Claude Code"})
    (id,) = json.loads(reply.text.splitlines()[-1])["runs"]
    assert playground.store.runs.read(id).task == "Hello?"


def test_a_server_that_others_use_offers_no_folder(playground, projects):
    client = TestClient(build_api(playground, Access(password="a long password"), {}))
    assert client.get("/inspector/exchange").json()["folders"] == []
    assert (
        client.post("/inspector/exchange/import-folder", params={"label": "Claude Code"}).status_code == 400
    )
