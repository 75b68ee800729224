"""Importing folders, logs that grow, and watching."""

import json
import os
import sqlite3
from dataclasses import replace
from pathlib import PurePath

import pytest

from playground.errors import UsageError
from playground.traces import import_file, import_folder, limits
from playground.traces.import_file import FileFormat, Imported
from playground.traces.import_folder import import_path
from playground.traces.importers import common
from playground.traces.originals import load_originals
from playground.traces.records import ImportedTrace, Span
from playground.traces.watch import Watcher
from storage.records import LabelOrigin
from storage.runs import Query
from tests.traces.files import OPENAI, encoded, lines, take, zipped


def read_diary(items, file):
    """A log of tool calls, one a line, whose parts are in a folder of its name."""
    parts = file.beside(f"{file.path.stem}/**/*.jsonl", lambda first: "did" in first).values()
    spans = []
    for item in (*items, *(item for part in parts for item in part)):
        if "did" not in item:
            file.skip_unknown(item.get("type"))
            continue
        name, at = item["did"], 1e9 + item["at"]
        spans.append(
            Span(
                name,
                name,
                item.get("kind", "tool"),
                item.get("in"),
                started=at,
                output="ok",
                original=encoded(item),
            )
        )
    yield ImportedTrace(common.run_id(file.path.stem), "Diary", tuple(spans), labels={"from": "file"})


def main_diary(path, first):
    return path.parents[1] / PurePath(first["of"]) if "of" in first else None


DIARY = FileFormat(
    "Diary", "", lambda item: isinstance(item, dict) and "did" in item, None, read_diary, main_diary
)


@pytest.fixture(autouse=True)
def diaries(monkeypatch):
    monkeypatch.setattr(import_file, "FORMATS", (DIARY, *import_file.FORMATS))


@pytest.fixture
def logs(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    return folder


def did(**times):
    return lines({"did": name, "at": at} for name, at in times.items())


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        stream.write(encoded(data))


def names(store, stem="day"):
    return [step.name for step in store.trace(common.run_id(stem)).steps]


PART = lines([{"did": "inner", "at": 2, "of": "da*.jsonl"}])


def test_a_folder_gives_its_logs_and_counts_the_rest_past_bad_files(store, logs, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10**5)
    files = {
        "a/b/chat.json": OPENAI,
        "day.jsonl": did(a=1) + b'{"type": "mood"}\n{"did": \n' + did(b=3) + '{"did": "é'.encode()[:-1],
        "day/part.jsonl": PART,
        "cut.json": b'{"messages": [',
        "package.json": {"name": "x"},
        "setup.cfg": b"[metadata]\n",
        "film.mp4": b"\0" * 10**6,
        ".git/chat.json": [OPENAI, OPENAI],
    }
    for name, data in files.items():
        write(logs / name, data)
    *_, last = import_path(store, logs)
    assert last.phrase == (
        f"{logs}: imported 2 runs. Passed over 3 files that are not logs. Could not read 1 file. "
        "Skipped 2 lines that are half-written or damaged and 1 record of an unknown type (mood)."
    )
    assert [cause.partition(" at ")[0] for cause in last.result.refused] == [
        f"{logs / 'cut.json'}: Its JSON is cut off or damaged"
    ]
    assert names(store) == ["a", "inner", "b"]
    *_, again = import_path(store, logs)
    assert replace(again.result, refused=()) == Imported((), 2)


@pytest.mark.skipif(os.name == "nt", reason="It needs pipes and links.")
def test_pipes_and_links_do_not_trap_the_search(store, logs):
    os.mkfifo(logs / "pipe.json")
    (logs / "loop").symlink_to(logs)
    (logs / "gone.json").symlink_to(logs / "nowhere")
    with pytest.raises(UsageError, match=r"holds no logs\. Passed over 1 file that is not a log\."):
        list(import_path(store, logs))


def test_a_readers_bug_costs_only_its_file_and_the_command_exits_1(cli, logs):
    write(logs / "bad.jsonl", {"did": "a"})
    write(logs / "day.jsonl", did(a=1))
    code, out, err = cli("import", logs, "--json")
    assert (code, len(json.loads(out))) == (1, 1)
    assert "bad.jsonl: A bug" in err
    assert "Traceback" not in err


def test_a_log_is_read_with_its_parts_as_one_file_or_in_a_zip(store, logs):
    members = {"p/day.jsonl": did(a=1), "p/day/x/part.jsonl": PART.replace(b', "of": "da*.jsonl"', b"")}
    for name, data in members.items():
        write(logs / name, data)
    list(import_path(store, logs / "p/day.jsonl"))
    assert names(store) == ["a", "inner"]
    members = {"p/day/part.jsonl": PART, "p/day.jsonl": did(a=1, b=3), "p/day/notes.txt": b"Hello"}
    *_, last = import_file.import_file(store, "p.zip", zipped(members))
    assert last.phrase == "p.zip: added to 1 run. Skipped 1 file that is in no known format."
    assert names(store) == ["a", "inner", "b"]


def test_a_log_that_grew_keeps_what_a_person_added_and_an_older_copy_changes_nothing(store):
    (id,) = take(store, did(a=1, c=3), "day.jsonl").stored
    store.runs.update(id, mark=False, note="Slow", name="Mine", starred=True, cause=2, remarks={2: "Here"})
    store.labels.put([id], {"from": "me", "team": "x"}, LabelOrigin("person"))
    assert take(store, did(a=1, c=3, b=2), "day.jsonl").stored == (id,)
    run = store.runs.read(id)
    assert (run.mark, run.note, run.name, run.starred, run.tool_calls) == (False, "Slow", "Mine", True, 3)
    assert (run.cause, run.remarks, run.labels) == (3, {3: "Here"}, {"from": "me", "team": "x"})
    assert {name: json.loads(data)["at"] for name, data in load_originals(store, id).items()} == {
        "a": 1,
        "b": 2,
        "c": 3,
    }
    for older in (did(a=1, c=3, b=2), did(a=1)):
        assert take(store, older, "day.jsonl") == Imported((), 1)
    assert store.runs.read(id) == run
    take(store, did(a=1, d=4), "day.jsonl")
    assert (names(store), store.runs.read(id).note) == (["a", "d"], "Slow\nOn the former step 3: Here")


def test_a_later_log_without_its_subagents_file_does_not_replace_the_whole_one(store, logs):
    write(logs / "day.jsonl", did(a=1))
    write(logs / "day/part.jsonl", {"did": "inner", "at": 2, "kind": "model", "in": "a"})
    list(import_path(store, logs / "day.jsonl"))
    with pytest.raises(UsageError, match="without the subagents' files"):
        take(store, did(a=1, b=3), "day.jsonl")
    assert names(store) == ["a", "inner"]


@pytest.fixture
def opened(monkeypatch):
    """The names of the files that a folder's import has looked into."""
    found, sniff = [], import_folder._may_be_log
    monkeypatch.setattr(import_folder, "_may_be_log", lambda path: found.append(path.name) or sniff(path))
    return found


def test_watching_follows_logs_and_reads_no_unchanged_file_even_after_a_restart(store, logs, opened):
    watcher = Watcher(store, [logs], (said := []).append)
    write(logs / "day.jsonl", did(a=1) + did(b=3)[:9])
    write(logs / "notes.txt", b"Hello")
    watcher.poll()
    assert names(store) == ["a"]
    write(logs / "day.jsonl", did(b=3)[9:])
    watcher.poll()
    assert names(store) == ["a", "b"]
    write(logs / "day/part.jsonl", PART)
    watcher.poll()
    assert (names(store), store.runs.count(Query())) == (["a", "inner", "b"], 1)
    assert said == [f"{logs}: imported 1 run. Skipped 1 line that is half-written or damaged."]
    opened.clear()
    watcher.poll()
    Watcher(store, [logs], said.append).poll()
    assert opened == []


def test_watching_reports_a_bad_file_once_and_takes_it_when_it_is_whole(store, logs):
    watcher, data = Watcher(store, [logs], (said := []).append), encoded(OPENAI)
    for piece in (data[:10], data[10:20], data[20:]):
        write(logs / "chat.json", piece)
        watcher.poll()
    assert [line.startswith("Error: ") for line in said] == [True, False]
    assert store.runs.count(Query()) == 1


def test_watching_tries_a_file_again_after_the_database_failed(store, logs, monkeypatch):
    def locked(trace):
        raise sqlite3.OperationalError("database is locked")

    write(logs / "day.jsonl", did(a=1))
    watcher = Watcher(store, [logs], print)
    with monkeypatch.context() as patch, pytest.raises(sqlite3.Error):
        patch.setattr(store, "add_trace", locked)
        watcher.poll()
    watcher.poll()
    assert names(store) == ["a"]


def test_serve_refuses_to_watch_what_is_no_folder(cli, logs):
    code, _, err = cli("serve", "--watch", logs, "--watch", logs / "typo")
    assert (code, f"Cannot watch {logs / 'typo'}" in err) == (2, True)
