import csv
import json
import sqlite3
from contextlib import closing

import pytest

from playground.errors import UsageError
from playground.loaders.review import Review
from playground.service.uploads import Unconfirmed, upload
from tests.loaders.support import query


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def stored(playground):
    uploads = playground.store.uploads
    return {one.name: query(uploads.data(one.id)) for one in uploads.all()}


def test_files_of_one_name_are_both_kept_and_each_can_be_replaced(cli, playground, tmp_path):
    old, new = (write(tmp_path / year / "sales.csv", f"n\n{year}\n") for year in ("2023", "2024"))
    assert cli("upload", old, new, new)[0] == 0
    assert stored(playground) == {"2023/sales.csv": [(2023,)], "2024/sales.csv": [(2024,)]}
    status, _, error = cli("upload", write(new, "n\n7\n"))
    assert status == 0 and "replace the earlier one" in error
    assert stored(playground) == {"2023/sales.csv": [(2023,)], "2024/sales.csv": [(7,)]}


def test_a_different_file_of_the_same_name_is_a_question(playground):
    def send(text, **answers):
        list(upload(playground.store, None, "sales.csv", text, Review(answers), replace=False))

    send(b"n\n1\n")
    send(b"n\n1\n")
    with pytest.raises(UsageError, match="already a different file"):
        send(b"n\n2\n")
    send(b"n\n2\n", **{"same-name": "keep"})
    assert stored(playground) == {"sales.csv": [(1,)], "sales (2).csv": [(2,)]}


def test_the_command_asks_and_then_reports_what_it_left_out(cli, playground, tmp_path):
    path = write(tmp_path / "sales.csv", "item,price\na,1.250\nb,TBD\n")
    status, _, error = cli("upload", path)
    assert status != 0 and "--assume decimal=comma" in error and not stored(playground)
    status, out, _ = cli("upload", path, "--assume", "decimal=comma")
    assert status == 0 and '! Not a number, so NULL in price: "TBD" in line 3.' in out
    assert stored(playground) == {"sales.csv": [("a", 1250), ("b", None)]}


def test_a_preview_stores_only_a_file_that_raises_no_question(playground):
    text = b"item,n\na,1\nb,2\n"
    with pytest.raises(Unconfirmed) as held:
        list(upload(playground.store, None, "sales.csv", text + b"Total,3\n", preview=True))
    assert held.value.tables[0]["rows"] == [["a", "1"], ["b", "2"]] and not stored(playground)
    list(upload(playground.store, None, "sales.csv", text, preview=True))
    assert list(stored(playground)) == ["sales.csv"]


def test_a_database_that_is_open_elsewhere_is_uploaded_with_its_latest_changes(cli, playground, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE sales(n); INSERT INTO sales VALUES (7)")
        assert cli("upload", tmp_path / "shop.db")[:2] == (0, "table     shop.db\n")
    assert stored(playground) == {"shop.db": [(7,)]}


def test_a_code_keeps_its_zeros_in_an_experiment_and_its_export(cli, tmp_path):
    path = write(tmp_path / "tasks.csv", "id,task,expected\n007,When?,01/02/2024\n")
    script = write(tmp_path / "s.json", json.dumps([{"match": "", "reply": "Final Answer: 2024-02-01"}]))
    flags = ["--model", f"script:{script}", "--assume", "dates=day-first", "--min-success", "1"]
    assert cli("experiment", path, *flags, "--out", tmp_path / "out.csv")[0] == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["task_id"] for row in csv.DictReader(file)] == ["007"]
