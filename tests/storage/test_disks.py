"""Files are whole and private, deleted words are gone, and a bad disk loses nothing."""

import errno
import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from storage import Store, StoreError, files, maintenance
from storage.runs import Query
from tests.support import ROOT, in_turn, script_file

VECTOR = np.ones(4, np.float32)
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions or links")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def full(_):
    raise OSError(errno.ENOSPC, "No space left on device")


def holds(folder, word):
    return any(word.encode() in file.read_bytes() for file in folder.glob("*.db*") if file.is_file())


def upload(store, name, text):
    store.uploads.put("document", "notes", name, len(text), text.encode(), passages=[("", text, VECTOR)])
    return next(one.id for one in store.uploads.all() if one.name == name)


@posix
def test_a_new_database_its_folder_and_a_backup_are_private(cli, run, home, tmp_path):
    run(in_turn("Final Answer: 1"))
    assert cli("backup", tmp_path / "copy.db")[0] == 0
    paths = [home, *home.iterdir(), tmp_path / "copy.db"]
    assert len(paths) > 4 and not any(mode(path) & 0o077 for path in paths)


@posix
@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o640, 0o640)])
def test_an_older_database_is_made_private_unless_it_was_shared_on_purpose(home, before, after):
    home.mkdir(0o755)
    shutil.copy(ROOT / "tests/releases/m009.db", home / "runs.db").chmod(before)
    Store(home / "runs.db")
    assert (mode(home / "runs.db"), mode(home)) == (after, 0o755)


@pytest.mark.parametrize("how", ["deleted", "replaced"])
def test_an_upload_that_is_gone_leaves_no_word(playground, home, how):
    store = playground.store
    upload(store, "kept.txt", "A heron.")
    id = upload(store, "gone.txt", "The zebrafinch sings.")
    store.uploads.delete(id) if how == "deleted" else upload(store, "gone.txt", "A wren.")
    assert not holds(home, "zebrafinch") and store.uploads.by_words("notes", ["heron"], 1)


@pytest.mark.parametrize("how", ["deleted", "edited"])
def test_a_memory_that_is_gone_leaves_no_word(playground, home, how):
    memories = playground.store.memories
    memories.put("default", "fact", "bird", "A zebrafinch.", VECTOR, None)
    (entry,), _ = memories.browse("default", "", "", 1, 0)
    memories.delete(entry.id) if how == "deleted" else memories.edit(entry.id, "bird", "A wren.", VECTOR)
    assert not holds(home, "zebrafinch")


def test_a_backup_lacks_the_words_that_an_earlier_release_left_in_an_index(playground, tmp_path):
    store = playground.store
    upload(store, "kept.txt", "A heron.")
    store.db.execute("DELETE FROM uploads WHERE id = ?", [upload(store, "gone.txt", "The zebrafinch sings.")])
    maintenance.back_up(store.db, tmp_path / "copy.db")
    assert not holds(tmp_path, "zebrafinch") and Store(tmp_path / "copy.db").uploads.by_words(
        "notes", ["heron"], 1
    )


@posix
def test_no_spelling_of_a_database_s_path_is_written_to(playground, home, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(home / "runs.db")
    (tmp_path / "folder").symlink_to(home)
    (tmp_path / "hard").hardlink_to(home / "runs.db")
    maintenance.back_up(playground.store.db, tmp_path / "copy.db")
    monkeypatch.chdir(tmp_path)
    own = ("runs.db", "RUNS.DB", "runs.db-wal", "runs.db-shm", "runs.db-journal", "runs.db-locks/migrate")
    for name in (
        "link",
        "hard",
        "home/../home/runs.db",
        "copy.db",
        "copy.db-wal",
        *(f"folder/{n}" for n in own),
    ):
        with pytest.raises(OSError, match="database"):
            files.write_file(Path(name), b"text")
    with pytest.raises(StoreError, match="part of the database"):
        maintenance.back_up(playground.store.db, home / "runs.db-journal")
    files.write_file(home / "runs.db.json", b"text")
    assert playground.store.runs.find(Query()) == []


def test_export_refuses_the_database_and_keeps_an_earlier_file(cli, run, home, tmp_path, monkeypatch):
    id = run(in_turn("Final Answer: 1")).run.id
    status, _, message = cli("export", id, "--out", home / "runs.db")
    assert status == 2 and "part of the database" in message and cli("show", id)[0] == 0
    (out := tmp_path / "out.json").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    status, _, message = cli("export", id, "--out", out)
    assert status == 2 and "No space" in message and out.read_text() == "earlier"


def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    files.write_file(out := tmp_path / "out.json", b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        files.write_file(out, b"later")
    assert out.read_bytes() == b"earlier" and list(tmp_path.iterdir()) == [out]


@posix
def test_a_replaced_file_keeps_its_permissions_and_links_and_a_device_is_written_to(tmp_path):
    (out := tmp_path / "out.json").touch(0o600)
    (link := tmp_path / "link.json").symlink_to(out)
    files.write_file(link, b"later")
    files.write_file(Path(os.devnull), b"later")
    assert (out.read_bytes(), mode(out), link.is_symlink()) == (b"later", 0o600, True)
    assert Path(os.devnull).is_char_device()


@pytest.mark.parametrize("state", ["closed", "open", "older"])
def test_a_read_only_database_is_read_and_left_untouched(tmp_path, monkeypatch, state):
    path = shutil.copy(ROOT / "tests/releases/m009.db", tmp_path / "runs.db")
    if state != "older":
        Store(path)
    with closing(sqlite3.connect(path)) as writer:
        if state == "open":
            writer.execute("UPDATE runs SET name = 'still in the log'")
            writer.commit()
        else:
            writer.close()
        before = sorted(tmp_path.iterdir()), path.stat().st_mtime_ns
        monkeypatch.setattr(os, "access", lambda *_: False)
        store = Store(path)
        runs = store.runs.find(Query())
        assert store.trace(runs[0].id).run == runs[0] and (runs[0].name == "still in the log") == (
            state == "open"
        )
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            store.runs.update(runs[0].id, note="x")
        assert (sorted(tmp_path.iterdir()), path.stat().st_mtime_ns) == before


def test_commands_that_read_work_on_a_read_only_disk(cli, home, tmp_path, monkeypatch):
    home.mkdir()
    shutil.copy(ROOT / "tests/releases/m009.db", home / "runs.db")
    with closing(sqlite3.connect(home / "runs.db", isolation_level=None)) as db:
        db.execute("UPDATE runs SET status = 'running', owner = 'dead' WHERE key = 1")
    monkeypatch.setattr(os, "access", lambda *_: False)
    store = Store(home / "runs.db")
    id, (experiment, *_) = store.runs.find(Query())[0].id, store.experiments.all()
    for command in (
        ("runs",),
        ("show", id),
        ("diagnose", id),
        ("export", id, "--format", "html", "--out", tmp_path / "run.html"),
        ("export", experiment.id, "--format", "html", "--out", tmp_path / "results.html"),
        ("backup", tmp_path / "copy.db"),
    ):
        status, _, message = cli(*command)
        assert status == 0, (command, message)
    status, _, message = cli("run", "Why?", "--model", script_file(tmp_path, ("", "Final Answer: 1")))
    assert status and "Make its folder writable" in message


FILL_AND_DELETE = """
import contextlib, os, pathlib, sqlite3, sys
from storage import Store, maintenance
from storage.records import Run
folder = pathlib.Path(sys.argv[1])
store = Store(folder / "runs.db")
if sys.argv[2] == "fill":
    store.runs.add(Run("abc", 0, "Find the zebrafinch. " * 20_000, {}, "m", status="finished"))
    with contextlib.suppress(sqlite3.OperationalError):
        store.uploads.put("image", "set", "0", 1, b"zebrafinch" * 300_000)
        for number in range(1, 10_000):
            store.uploads.put("image", "set", str(number), 1, os.urandom(20_000))
    with contextlib.suppress(OSError), open(folder / "other", "wb", 0) as other:
        while other.write(bytes(4096)):
            pass
    os._exit(0)
store.runs.delete("abc")
maintenance.reclaim(store.db)
count = len(uploads := store.uploads.all())
store.uploads.delete(uploads[0].id)
store.uploads.put("image", "set", "new", 1, os.urandom(100_000))
assert len(store.uploads.all()) == count > 1
assert store.db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
assert not any(b"zebrafinch" in file.read_bytes() for file in folder.glob("runs.db*") if file.is_file())
"""


def test_deleting_works_on_a_disk_that_is_really_full(tmp_path):
    def on_small_disk(command):
        script = f'mount -t tmpfs -o size=24m tmpfs "$1" && {command}'
        arguments = ["unshare", "-rm", "sh", "-c", script, sys.executable, tmp_path, FILL_AND_DELETE]
        return subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True)

    if not shutil.which("unshare") or on_small_disk("true").returncode:
        pytest.skip("this system cannot make a small disk")
    done = on_small_disk('"$0" -c "$2" "$1" fill && "$0" -c "$2" "$1" delete')
    assert done.returncode == 0, done.stderr


def test_a_backup_of_a_damaged_file_names_the_damage(run, playground, tmp_path):
    run(in_turn("Final Answer: 1"))
    maintenance.back_up(playground.store.db, path := tmp_path / "damaged.db")
    (size,) = playground.store.db.execute("PRAGMA page_size").fetchone()
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'steps'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    with pytest.raises(StoreError, match=r"damaged\.db is damaged"):
        maintenance.back_up(Store(path).db, tmp_path / "copy.db")
    assert not list(tmp_path.glob("*copy*"))
