import json
import sqlite3
from contextlib import closing

import pytest

from playground.traces.import_file import import_file
from storage import Store, thread_ids
from storage.records import Message
from storage.runs import Query
from tests.support import Script, in_turn
from tests.traces.support import llm_span, request_of, says


@pytest.mark.parametrize(
    ("record", "id"),
    [
        ({"sessionId": "s", "metadata": {"attributes": {"gen_ai.conversation.id": "c"}}}, "s"),
        ({"sessionId": None, "metadata": '{"thread_id": 7}'}, "7"),
        ({"run_type": "chain", "session_id": "the project"}, ""),
        ({"run_type": "chain", "session_id": "the project", "extra": {"metadata": {"session_id": "s"}}}, "s"),
        ({"schema_version": "ATIF-v1.2", "session_id": "s", "agent": {"name": "a"}}, "a:s"),
        ({"session.id": "None", "mcp.session.id": "m", "thread.id": 140, "thread_id": True}, ""),
    ],
)
def test_the_id_in_a_record(record, id):
    assert thread_ids.in_records([record]) == id


def test_new_and_stored_runs_have_the_same_threads_and_turns(playground, run, tmp_path):
    store, model = playground.store, in_turn(*["Final Answer: 1"] * 9)
    named = [{"session.id": "s"}, {"gen_ai.conversation.id": "c"}, {"session.id": "s"}, {}]
    for trace, extra in enumerate(named, 1):
        span = llm_span(trace, [Message("user", f"Ask {trace}")], says("Yes"), extra=extra, trace=trace)
        earlier = llm_span(9, [Message("user", f"Ask {trace}")], says("Wait"), trace=trace)
        list(import_file(store, "spans.pb", request_of(earlier, span).SerializeToString()))
    chat = [{"role": "user", "content": "Ask 5"}, {"role": "assistant", "content": "Yes"}]
    list(import_file(store, "chat.json", json.dumps({"messages": chat, "thread_id": "c"}).encode()))
    last = first = run(model, task="Ask 6").run.id
    for task in ("Ask 7", "Ask 8"):
        last = playground.wait(playground.follow_up(last, task, model=Script(model))).id

    def asked(store):
        found = store.runs.threads().values()
        return sorted("".join(store.runs.get(id).task[-1] for id in ids) for ids in found)

    assert asked(store) == ["13", "25", "4", "678"]
    assert sorted(run.task[-1] for run in store.runs.find(Query(by_thread=True, search="ask"))) == list(
        "3458"
    )
    assert store.runs.count(Query(by_thread=True, search="ask")) == 4
    with closing(sqlite3.connect(store.db.path)) as new, closing(sqlite3.connect(tmp_path / "old.db")) as old:
        new.backup(old)
        old.executescript(
            "DROP TRIGGER posted_scores_delete; "
            "DROP INDEX runs_by_thread; ALTER TABLE runs DROP thread; ALTER TABLE runs DROP turns; "
            "DELETE FROM _sqlite_migrations WHERE name = 'm014_threads_and_turns'"
        )
    migrated = Store(tmp_path / "old.db")
    assert asked(migrated) == asked(store)
    assert migrated.runs.get(last) == store.runs.get(last) and migrated.runs.get(last).thread == first


def test_a_run_that_was_stored_without_its_thread_gains_it_from_its_file(playground):
    store = playground.store
    seen = {"id": "o", "type": "GENERATION", "startTime": "2025-01-01T00:00:00Z", "input": "A", "output": "B"}
    data = json.dumps({"trace": {"id": "t", "sessionId": "s"}, "observations": [seen]}).encode()
    *_, done = import_file(store, "trace.json", data)
    (id,) = done.result.stored
    store.runs.update(id, thread="", note="Mine")
    list(import_file(store, "trace.json", data))
    assert (store.runs.threads(), store.runs.get(id).note) == ({"s": [id]}, "Mine")
