"""Searching runs and long-term memory, in any script and any way of writing a number."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
import sqlite_utils
from hypothesis import given
from hypothesis import strategies as st

from playground.diagnosis import findings
from storage import Store, search
from storage.migrations import migrate
from storage.runs import Query
from tests.support import in_turn

CASES = {
    "The barge weighs 7,340 tonnes": (["7340", "7,340", "340", "734 TONNES"], ["7341", "7,34,0"]),
    "It sold 98100 copies": (["98,100", "98.100"], ["98,101"]),
    "Pay $1,204,500.75 or ₹3,20,000": (["1204500.75", "$1204500", "320000", "320,000"], ["120450075"]),
    "Il y a 61\u202f800 habitants": (["61800", "61 800"], []),
    "大阪の人口は何人ですか": (["人口", "人", "大阪 何人", "ですか"], ["口人", "京都"]),
    "请用Python计算５６００元的利息": (["python", "5,600", "利息", "Python计算"], ["利率"]),
    "コーヒーをください": (["コーヒー", "ｺｰﾋｰ"], ["コピー"]),
    "พรุ่งนี้ฝนจะตกไหม": (["ฝน"], ["นฝ"]),
    "서울의 날씨는 어때요": (["날씨", "서울"], ["부산"]),
    "आज दिल्ली में बारिश है": (["दिल्ली", "बारिश"], ["दाल"]),
    "Die Straße in Zürich ❤️Bern": (["STRASSE zurich", "bern", "❤️"], ["basel"]),
}


def found(store, words):
    runs = store.runs.find(Query(search=words))
    assert store.runs.count(Query(search=words)) == len(runs)
    return [run.task for run in runs]


@pytest.mark.parametrize("migrated", [False, True])
def test_a_run_is_found_however_its_words_and_numbers_are_written(playground, run, tmp_path, migrated):
    store, one = playground.store, run(lambda _: "Final Answer: yes", "Plain").run
    for letter, task in zip("abcdefghijk", CASES, strict=True):
        store.runs.add(replace(one, id=letter * 12, task=task, remarks={1: f"検算 {letter}x"}))
    store.runs.delete(one.id)
    if migrated:
        old = sqlite_utils.Database(tmp_path / "old.db")
        migrate(old.conn, stop_before="m010_partial_totals")
        columns = ", ".join(old["runs"].columns_dict)
        old["runs"].insert_all(map(dict, store.db.execute(f"SELECT {columns} FROM runs")))
        old.close()
        store = Store(tmp_path / "old.db")
    for task, (hits, misses) in CASES.items():
        assert {words: found(store, words) for words in hits} == {words: [task] for words in hits}
        assert not any(found(store, words) for words in misses), misses
    assert found(store, "検算 bx") == ["It sold 98100 copies"]


def test_a_step_s_note_is_found_until_it_is_removed(playground, run):
    store, id = playground.store, run(lambda _: "Final Answer: yes", "Tides").run.id
    findings.remark(store, id, 1, "Misread the\nalmanac 🌊", None)
    assert found(store, "almanac tides") == found(store, "🌊") == ["Tides"]
    findings.remark(store, id, 1, "", None)
    assert found(store, "almanac") == found(store, "🌊") == []


def test_a_finding_is_found_by_its_title_and_message_before_the_run_is_opened(playground, run, cli):
    store, looping = playground.store, run(lambda _: "Action: calculator[4815+1]", "Round").run
    run(in_turn("Action: calculator[1+1]", "Final Answer: 2"), "Straight")
    listed = json.loads(cli("runs", "--search", findings.KINDS["unsupported"], "--json")[1])
    assert [one["id"] for one in listed] == [looping.id]
    assert found(store, findings.findings(store, looping)[0].message) == ["Round"]


def test_a_run_deleted_by_another_program_leaves_the_index(playground, run):
    run(lambda _: "Final Answer: yes", "Tides")
    with closing(sqlite3.connect(playground.store.db.path)) as db, db:
        db.execute("DELETE FROM runs")
        assert not db.execute("SELECT * FROM runs_fts").fetchall()


def test_a_list_with_no_index_is_searched_by_the_same_spellings():
    for text, (hits, _) in CASES.items():
        assert all(search.holds(text, words) for words in hits), hits
        assert not search.holds(text, f"{hits[0]} absent")


@given(st.text() | st.text('0123,. "*a天ー\u0301'))
def test_any_text_finds_itself(text):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE texts USING fts5 (words, tokenize=ascii)")
        db.execute("INSERT INTO texts VALUES (?)", [words := search.index_text(text)])
        query = search.expression(text)
        assert bool(query) == bool(words)
        assert not query or db.execute("SELECT 1 FROM texts(?)", [query]).fetchall()


def test_a_conversation_is_found_by_any_of_its_turns(playground, run):
    run(lambda _: "Final Answer: yes", "Thanks", earlier=["Renew Émile", "And\nBeloved"])
    assert [found(playground.store, word) for word in ("emile", "beloved", "thanks")] == [["Thanks"]] * 3
