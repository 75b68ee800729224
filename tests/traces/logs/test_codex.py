import pytest

from benchmarks.gen_logs import CACHED, SENT, WRITTEN, CodexLog, OldCodexLog
from playground.formatting import headline
from storage.records import Step, ToolDetail
from tests.traces.logs.support import agents_of, calls_of, dialogue, imported, imported_folder, last_prompt


@pytest.fixture(params=[CodexLog, OldCodexLog])
def log(request):
    log = request.param()
    log.say("user", "<environment_context>bash</environment_context>")
    log.user("Fix the bug.")
    return log


def test_a_command_that_exits_with_an_error_is_a_failed_step(store, log):
    results = [
        '{"output": "No such file", "metadata": {"exit_code": 1}}',
        "Wall time: 1s\nProcess exited with code 2\nOutput:\nOops",
        "Exit code: 0\nOutput:\nExit code: 3",
    ]
    log.reply("", *(("shell", {}, result) for result in results))
    tools = imported(store, log).steps[1:]
    assert [step.status for step in tools] == ["failed", "failed", "done"] and tools[
        0
    ].error == "No such file"


def test_a_rollback_drops_whole_turns_and_an_abort_stops_the_run(store, log):
    log.reply("Fixed.")
    log.user("Break it.")
    log.reply("Broken.")
    log.add("event_msg", type="thread_rolled_back", num_turns=1)
    log.user("Test it.")
    log.reply("Testing.")
    log.add("event_msg", type="turn_aborted", reason="interrupted")
    trace = imported(store, log)
    assert last_prompt(trace)[1:] == ["Fix the bug.", "Fixed.", "Test it."]
    assert (trace.run.model_calls, trace.run.status) == (3, "stopped")


def test_an_encrypted_compaction_keeps_the_messages_that_it_lists(store, log):
    log.reply("Fixed.")
    kept = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Fix the bug."}]}
    log.add(
        "compacted", message="", replacement_history=[kept, {"type": "compaction", "encrypted_content": "x"}]
    )
    log.reply("Still fixed.")
    assert sorted(last_prompt(imported(store, log))) == [
        "Fix the bug.",
        "[The log does not hold this summary.]",
    ]


def test_usage_in_two_kinds_of_record_is_one_call_and_a_total_may_start_again(store):
    log = CodexLog()
    typed = {"type": "UserMessage", "content": [{"type": "text", "text": "Search."}]}
    log.add("event_msg", type="item_completed", item=typed)
    for _ in range(2):
        log.add("response_item", type="web_search_call", status="completed", action={"query": "bugs"})
        log.say("assistant", "Found.")
        log.add(
            "token_usage_record",
            usage={"input_tokens": SENT, "output_tokens": WRITTEN, "cached_input_tokens": CACHED},
        )
        log.count_tokens()
    log._calls = 0
    log.reply("Resumed.")
    trace = imported(store, log)
    assert (trace.run.model_calls, trace.run.tool_calls, trace.run.input_tokens) == (3, 2, 3 * SENT)
    assert dialogue(trace) == [("Search.", "Resumed.")]


def test_the_first_versions_bare_items_are_read(store, log):
    log.reply("", ("shell", {}, "ok"))
    log.reply("Fixed.")
    items = [line["payload"] for line in log.lines if line["type"] == "response_item"]
    log.lines = [
        {"id": "old", "timestamp": "2025-08-01T10:00:00Z", "instructions": None},
        {"record_type": "state"},
        *items,
    ]
    trace = imported(store, log)
    assert dialogue(trace) == [("Fix the bug.", "Fixed.")] and len(calls_of(trace)) == 2


@pytest.mark.parametrize("marked", [True, False])
def test_a_subagents_rollout_joins_its_parent_without_the_history_that_it_copied(store, tmp_path, marked):
    parent, child = CodexLog("aaaa-1"), CodexLog("bbbb-2")
    parent.user("Fix the bug.")
    parent.reply("Thinking.")
    child.lines[1:], child._calls = parent.lines, 7
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": "aaaa-1"}}}
    child.lines[0]["payload"] |= {"source": spawn, "agent_nickname": "Scout"}
    child.lines[0]["payload"]["subagent_history_start_ordinal"] = len(child.lines) if marked else None
    child.user("Find it.")
    child.reply("In a.py.")
    parent.reply("", ("spawn_agent", {"message": "Find it."}, '{"agent_id": "bbbb-2"}'))
    files = {"rollout-1-aaaa-1.jsonl": parent, "rollout-2-bbbb-2.jsonl": child}
    (trace,) = imported_folder(store, tmp_path / "day", files)
    assert agents_of(trace) == [("Codex", None), ("Codex", None), ("Scout", "spawn_agent")]
    assert len(trace.run.turns) == 1


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("shell", '{"command": ["zsh", "-lc", "ls src"], "workdir": "/"}', 'shell("ls src")'),
        (
            "apply_patch",
            "*** Begin Patch\n*** Add File: a.py\n+x\n*** Delete File: b.py",
            "apply_patch(Add a.py, Delete b.py)",
        ),
        ("update_plan", '{"plan": [{"step": "Fix"}]}', "update_plan(1 item)"),
        ("write_file", '{"content": "x", "file_path": "a.py"}', 'write_file("a.py", "x")'),
    ],
)
def test_a_calls_row_leads_with_what_it_works_on(name, arguments, shown):
    assert headline(Step("1", None, name, ToolDetail(arguments)))[0] == shown


@pytest.mark.parametrize("keeps_times", [False, True])
def test_a_fork_is_not_billed_for_the_calls_that_it_copied(store, keeps_times):
    log = CodexLog()
    log.user("Fix the bug.")
    log.reply("Fixed.")
    header = {"timestamp": log._now(), "type": "session_meta"}
    header["payload"] = {"id": "fork", "forked_from_id": log.session}
    copies = [line if keeps_times else line | {"timestamp": header["timestamp"]} for line in log.lines]
    log.lines = [header, *copies]
    log.user("Test it.")
    log.reply("Tested.")
    trace = imported(store, log)
    assert (trace.run.model_calls, trace.run.input_tokens) == (1, SENT)
    assert last_prompt(trace) == ["Fix the bug.", "Fixed.", "Test it."]


@pytest.mark.parametrize("whole", [False, True])
def test_the_earliest_rollouts_are_read(store, log, whole):
    log.reply("", ("shell", {}, "x = 1"))
    log.reply("Fixed.")
    items = [line["payload"] for line in log.lines if line["type"] == "response_item"]
    header = {"id": "a", "timestamp": log.lines[0]["timestamp"]}
    log.lines = [{"session": header, "items": items}] if whole else [header, {"record_type": "state"}, *items]
    trace = imported(store, log)
    assert dialogue(trace) == [("Fix the bug.", "Fixed.")] and trace.run.thread == "a"
    assert [step.kind for step in trace.steps] == ["model", "tool", "model"]
