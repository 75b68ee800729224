import json

import pytest

from benchmarks.gen_logs import SENT, OpenHandsLog, OpenHandsSdkLog
from playground.traces.import_file import import_file
from tests.traces.logs.support import agents_of, dialogue, imported, imported_folder


def fixing(log):
    log.user("Fix the bug.")
    tasks = {"command": "plan", "task_list": [{"title": "Fix", "status": "done"}]}
    log.reply(
        "", ("task_tracker", tasks, "Noted."), ("task_tracker", {"command": "view", "task_list": []}, "Fix")
    )
    log.reply("", ("finish", {"final_thought": "Fixed."}, "Fixed."))
    if isinstance(log, OpenHandsLog):
        log.lines.pop()  # Here `finish` has no observation.
    return log


@pytest.mark.parametrize(
    ("writer", "name"), [(OpenHandsLog, "{}.json"), (OpenHandsSdkLog, "event-{:05}-ab.json")]
)
def test_a_folder_with_a_file_for_each_event_is_one_run(store, tmp_path, writer, name):
    log = fixing(writer())
    files = {
        f"events/{name.format(place)}": json.dumps(line).encode() for place, line in enumerate(log.lines)
    }
    (trace,) = imported_folder(store, tmp_path / "conversation", files)
    assert dialogue(trace) == [("Fix the bug.", "Fixed.")] and trace.run.answer == "Fixed."
    assert [step.detail.progress for step in trace.steps if step.kind == "plan"] == [{"1": "done"}]
    assert trace.run.input_tokens == 2 * SENT


def test_the_saved_state_gives_each_responses_usage(store, tmp_path):
    events = [line for line in fixing(OpenHandsSdkLog()).lines if line.get("key") != "stats"]
    files = {
        f"events/event-{place:05}-ab.json": json.dumps(line).encode() for place, line in enumerate(events)
    }
    usages = [{"response_id": "response-2", "prompt_tokens": 70, "completion_tokens": 7}]
    stats = {"usage_to_metrics": {"agent": {"model_name": "small", "token_usages": usages}}}
    files["base_state.json"] = json.dumps({"id": "c", "agent": {"llm": {}}, "stats": stats}).encode()
    (trace,) = imported_folder(store, tmp_path / "conversation", files)
    assert (trace.run.model_calls, trace.run.input_tokens, trace.run.model) == (2, 70, "small")


def test_each_record_of_a_benchmarks_output_is_a_run(store):
    lines = (json.dumps({"instance_id": id, "history": fixing(OpenHandsLog()).lines}) for id in ("a", "b"))
    *_, last = import_file(store, "output.jsonl", "\n".join(lines).encode())
    assert [store.runs.get(id).labels for id in last.result.stored] == [{"task_id": "a"}, {"task_id": "b"}]


def test_a_delegates_events_go_under_the_call_and_an_error_state_fails_the_run(store):
    log = OpenHandsLog()
    log.user("Look it up.")
    log.add("agent", action="delegate", args={"agent": "BrowsingAgent", "inputs": {"task": "Browse."}})
    log.reply("", ("browse", {}, "A page"))
    log.add("agent", observation="delegate", content="Found.", extras={})
    log.reply("It is there.")
    state = {"agent_state": "error", "reason": "Out of budget"}
    log.add("environment", observation="agent_state_changed", extras=state)
    trace = imported(store, log)
    assert agents_of(trace) == [("OpenHands", None), ("BrowsingAgent", "delegate"), ("OpenHands", None)]
    assert (trace.steps[1].output.content, trace.run.error) == ("Found.", "Out of budget")


def test_the_cached_pages_of_a_sessions_events_are_not_further_runs(store, tmp_path):
    lines = fixing(OpenHandsLog()).lines
    files = {f"events/{place}.json": json.dumps(line).encode() for place, line in enumerate(lines)}
    files["event_cache/3-6.json"] = json.dumps(lines[3:]).encode()
    assert len(imported_folder(store, tmp_path / "session", files)) == 1
