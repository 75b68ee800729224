import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
import sqlite_utils
from hypothesis import given
from hypothesis import strategies as st

from storage import Store, StoreError
from storage.migrations import migrate
from storage.records import Trace, decode, encode, from_ranges, to_ranges
from storage.runs import ORDERS, Query
from tests.support import ROOT, in_turn

ADDING = in_turn("Action: calculator[40+2]", "Final Answer: 42")


def one(store, sql):
    return store.db.execute(sql).fetchone()[0]


def test_each_message_is_stored_once_within_and_across_runs(playground, run):
    run(ADDING)
    run(ADDING)
    assert one(playground.store, "SELECT count(*) FROM messages") == 5


def test_size_grows_with_what_was_said_and_not_with_its_square(playground, run):
    trace = run(lambda request: f"Action: calculator[{len(request.messages)}]", limits={"model_calls": 150})
    assert len(trace.entries) == 302
    assert trace.steps[-2].detail.sent == ((0, 299),)


def test_deleting_a_run_keeps_what_others_use_and_leaves_nothing_else(playground, run, replay):
    store, original = playground.store, run(ADDING)
    copy = replay(original)
    store.runs.delete(original.run.id)
    assert store.trace(copy.run.id) == copy
    store.runs.delete(copy.run.id)
    tables = ("runs", "steps", "entries", "messages", "runs_fts('task')")
    assert [one(store, f"SELECT count(*) FROM {table}") for table in tables] == [0] * 5


def test_a_delete_that_fails_for_one_run_deletes_none(playground, run):
    kept = run(ADDING).run.id
    with pytest.raises(StoreError, match="no run with the id 'nope'"):
        playground.store.runs.delete(kept, "nope")
    assert playground.store.runs.get(kept[:6]).id == kept


def test_a_whole_run_survives_json_and_another_database(run, tmp_path):
    trace = run(ADDING, strategy="function-calling")
    other = Store(tmp_path / "other.db")
    other.add_trace(decode(encode(trace), Trace))
    assert other.trace(trace.run.id) == trace


def test_text_that_sqlite_dislikes_is_stored(run):
    trace = run(lambda _: "a\0b \ud83d c", "nul\0 task")
    assert (trace.run.answer, trace.run.task) == ("a\0b ? c", "nul\0 task")


def test_runs_are_searched_filtered_and_sorted(playground, run):
    runs = playground.store.runs
    right = run(ADDING, "Café prices 🎉", expected="42").run.id
    wrong = run(lambda _: "7", "Harbour fees", expected="42", memory="window").run.id

    def found(**query):
        return [run.id for run in runs.find(Query(**query))]

    assert found() == found(order="tokens", descending=False) == [wrong, right]
    assert found(search="CAFE pri") == found(search="🎉") == found(outcome="right") == [right]
    assert found(memory="window") == found(search=wrong[:8]) == found(outcome="wrong") == [wrong]
    runs.update(wrong, note="look again", mark=True, starred=True)
    assert found(search="again") == found(starred=True) == [wrong]
    assert found(outcome="wrong") == found(search='" OR *') == []
    assert all(len(found(order=order)) == 2 for order in ORDERS)


def test_a_database_from_a_newer_release_is_refused_by_name_and_untouched(tmp_path):
    path = tmp_path / "runs.db"
    Store(path)
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('playground', 'm999_x')")
    before = path.read_bytes()
    with pytest.raises(StoreError, match=r"newer release.*m999_x"):
        Store(path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_refused_and_untouched(tmp_path):
    (tmp_path / "runs.db").write_text("my notes " * 99)
    with pytest.raises(StoreError, match="not a database"):
        Store(tmp_path / "runs.db")
    assert (tmp_path / "runs.db").read_text() == "my notes " * 99


def test_threads_that_read_and_then_write_lose_nothing(playground):
    def add(_):
        with playground.store.db.transaction():
            playground.store.state.put("n", (playground.store.state.get("n") or 0) + 1)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add, range(200)))
    assert playground.store.state.get("n") == 200


def test_the_docs_name_every_column(playground):
    documented = set(
        re.findall(r"`(\w+)`", (ROOT / "docs/reference/database.md").read_text(encoding="utf-8"))
    )
    for table in ("runs", "steps", "entries", "messages", "toolsets", "settings"):
        columns = {row["name"] for row in playground.store.db.execute(f"PRAGMA table_info({table})")}
        assert {table, *columns} <= documented


@given(st.lists(st.integers(-5, 30), unique=True))
def test_ranges_keep_positions_and_their_order(positions):
    ranges = to_ranges(positions)
    assert list(from_ranges(ranges)) == positions
    assert all(first == last for first, last in ranges if first < 0)


def test_a_clipped_trace_does_not_end_a_text_at_a_nul(run, playground):
    trace = run(lambda _: "Final Answer: a\0b")
    assert playground.store.trace(trace.run.id, clip=100).steps[0].output.content == "Final Answer: a\0b"


def test_a_database_of_the_first_schema_opens_whole(tmp_path, run, playground):
    """Its rows are copied, column by column, into a file that has only the first migration."""
    trace = run(in_turn("Action: calculator[1+1]", "Final Answer: 2"))
    old = sqlite_utils.Database(tmp_path / "old.db")
    migrate(old.conn, stop_before="m002_pauses_long_term_memory_and_uploads")
    for table in ("runs", "messages", "entries", "steps"):
        columns = ", ".join(old[table].columns_dict)
        old[table].insert_all(map(dict, playground.store.db.execute(f"SELECT {columns} FROM {table}")))
    old.close()
    assert Store(tmp_path / "old.db").trace(trace.run.id) == replace(
        trace, run=replace(trace.run, tools=(), score_source="")
    )
