"""A chat or a trace that is saved again as it grows stays one run."""

import pytest

from playground.traces.import_file import Imported
from tests.traces.files import ATIF, CHAT, LANGSMITH, OBSERVATIONS, REPLY, USER, at, take

TIMED = ATIF | {
    "session_id": "s",
    "steps": [step | {"timestamp": at(second)} for second, step in enumerate(ATIF["steps"])],
}
VERSIONS = {
    "chat": (CHAT[:3], CHAT),
    "ATIF": (ATIF | {"steps": ATIF["steps"][:2]}, ATIF),
    "ATIF with times": (TIMED | {"steps": TIMED["steps"][:2]}, TIMED),
    "Langfuse": (OBSERVATIONS[1:3], OBSERVATIONS),
    "LangSmith": (LANGSMITH[:2], LANGSMITH),
}


@pytest.mark.parametrize("format", VERSIONS)
def test_a_file_that_grew_adds_to_its_run_and_keeps_its_note(store, format):
    early, late = VERSIONS[format]
    (id,) = take(store, early).stored
    store.runs.update(id, note="Watch this one.")
    result = take(store, late)
    assert (result.stored, result.grown) == ((id,), 1)
    assert take(store, late) == take(store, early) == take(store, late, "copy.json") == Imported((), 1)
    run = store.runs.read(id)
    assert (run.model_calls, run.answer, run.note) == (2, REPLY["content"], "Watch this one.")


def test_a_verdict_and_totals_that_come_last_join_the_run(store):
    (id,) = take(store, TIMED).stored
    assert take(store, TIMED | {"final_metrics": {"extra": {"reward": 1}}}, "moved.json").stored == (id,)
    assert store.runs.read(id).verdict is True


@pytest.mark.parametrize(
    ("first", "second", "name"),
    [
        (CHAT[:3], CHAT, "other.json"),
        (CHAT[:3], [USER | {"content": "What is 1+4?"}, *CHAT[1:]], "runs.json"),
        ({"messages": CHAT[:3], "reward": 0}, {"messages": CHAT, "reward": 1}, "runs.json"),
        ([{"messages": CHAT[:3]}], [{"messages": CHAT[:3]}, {"messages": CHAT}], "runs.json"),
        (VERSIONS["ATIF with times"][0], TIMED | {"session_id": "other"}, "runs.json"),
    ],
)
def test_another_try_or_a_further_record_is_another_run(store, first, second, name):
    earlier = take(store, first).stored
    (id,) = take(store, second, name).stored
    assert id not in earlier
