import pytest

from benchmarks.gen_logs import ClaudeLog
from playground.analysis.graph import graph_views
from playground.analysis.threads import joined_thread
from playground.analysis.turns import turns_of
from playground.formatting import headline, outcome
from playground.service.bills import bill_of_traces
from tests.traces.logs.support import agents_of, dialogue, imported, imported_folder, last_fates, last_prompt

ASK = ("Task", {"subagent_type": "Explore", "prompt": "Find the bug."}, "In a.py.")


@pytest.fixture
def log():
    log = ClaudeLog()
    log.user("Fix the bug.")
    return log


def subagent(id="ab", prompt="Find the bug.", **shared):
    log = ClaudeLog(id)
    log.shared = ClaudeLog().shared | {"isSidechain": True} | shared
    log.user(prompt)
    log.reply("Searching.", ("Grep", {"pattern": "bug"}, "a.py"))
    log.reply("In a.py.")
    return log


def test_only_what_the_user_asked_the_model_is_a_turn(store, log):
    log.reply("Fixed.")
    log.user("<local-command-caveat>Ignore these.</local-command-caveat>", isMeta=True)
    log.user("<command-name>/mcp</command-name>")
    log.user("<local-command-stdout>Connected.</local-command-stdout>")
    log.user("<bash-input>ls</bash-input>")
    log.user(
        "<command-message>review</command-message><command-name>/review</command-name><command-args>a.py</command-args>"
    )
    log.user("Review the file with care.", isMeta=True)
    log.reply("Reviewed.")
    opened = {"type": "text", "text": "<ide_opened_file>a.py</ide_opened_file>"}
    image = {"type": "image", "source": {"type": "base64", "data": "AAAA"}}
    log.user([opened, {"type": "text", "text": "<system-reminder>Hush.</system-reminder>And this?"}, image])
    log.reply("", ("Read", {}, "x"))
    log.add("attachment", attachment={"type": "queued_command", "prompt": "Hurry.", "commandMode": "prompt"})
    log.user("<task-notification>Done.</task-notification>")
    log.reply("Yes.")
    trace = imported(store, log)
    assert [user for user, _ in dialogue(trace)] == [
        "Fix the bug.",
        "/review a.py",
        "And this?\n[image]",
        "Hurry.",
    ]
    assert "Review the file with care." in last_prompt(trace)
    assert trace.run.labels == {"project": "shop", "version": "2.1.0"}
    assert trace.steps[0].usage.cache_write_tokens == 300


def test_inline_subagents_that_interleave_go_under_the_calls_with_their_prompts(store, log):
    log.reply("", ASK, ("Task", {"subagent_type": "Plan", "prompt": "Plan it."}, "A plan."))
    pairs = zip(subagent("cd", "Plan it.").lines, subagent().lines, strict=True)
    log.lines[3:3] = [line for pair in pairs for line in pair]
    log.reply("Fixed.")
    trace = imported(store, log)
    callers = {step.id: step.detail.arguments for step in trace.steps if step.name == "Task"}
    inner = [step for step in trace.steps if step.kind == "model" and step.parent_id]
    assert len(inner) == 4 and all(step.detail.agent in callers[step.parent_id] for step in inner)
    assert dialogue(trace) == [("Fix the bug.", "Fixed.")] and "a.py" not in last_prompt(trace)


@pytest.mark.parametrize("path", ["5e551011-aaaa/subagents/agent-ab.jsonl", "agent-ab.jsonl"])
def test_a_subagents_own_file_joins_its_session(store, tmp_path, log, path):
    log.reply("", ASK, outcome={"agentId": "ab"})
    log.reply("Fixed.")
    assert "subagent's calls are missing" in imported(store, log).run.gap
    files = {"5e551011-aaaa.jsonl": log, path: subagent(prompt="Reworded.", agentId="ab")}
    (trace,) = imported_folder(store, tmp_path / "project", files)
    assert sorted(agents_of(trace), key=str) == [("Claude Code", None)] * 2 + [("Explore", "Task")] * 2
    assert (trace.run.gap, trace.run.answer) == ("", "Fixed.")


def test_a_subagents_file_alone_does_not_replace_its_session(store, log):
    log.reply("Fixed.")
    session, alone = imported(store, log), imported(store, subagent(agentId="ab"))
    assert session.run.id != alone.run.id and dialogue(alone) == [("Find the bug.", "In a.py.")]


def test_a_rewound_turn_stays_billed_and_leaves_the_context(store, log):
    log.reply("Fixed.")
    fork = log.last
    log.user("Break it.")
    log.reply("Broken.")
    log.last = fork
    log.user("Test it.")
    log.reply("Tested.")
    trace = imported(store, log)
    assert last_prompt(trace) == ["Fix the bug.", "Fixed.", "Test it."]
    assert (trace.run.model_calls, last_fates(trace)["Broken."]) == (3, "dropped")


def test_a_resumed_copy_is_billed_once_when_its_original_is_there(store, tmp_path, log):
    log.reply("Fixed.")
    resumed = ClaudeLog("0f0f-bbbb")
    resumed.lines, resumed.last = [*log.lines], log.last
    resumed.user("Test it.")
    resumed.reply("Tested.")
    traces = imported_folder(
        store, tmp_path / "project", {"5e551011-aaaa.jsonl": log, "0f0f-bbbb.jsonl": resumed}
    )
    assert [(trace.run.model_calls, trace.run.thread) for trace in traces] == [(1, "5e551011-aaaa")] * 2
    later = next(trace for trace in traces if trace.run.task == "Test it.")
    assert last_prompt(later) == ["Fix the bug.", "Fixed.", "Test it."]


def test_a_compaction_keeps_its_preserved_segment_and_cleared_results_are_masked(store, log):
    log.reply("Old.")
    log.user("Read it.")
    head = log.last
    log.reply("Reading.", ("Read", {}, "x = 1"))
    call = log.lines[-1]["message"]["content"][0]["tool_use_id"]
    log.compact("Summary", preservedSegment={"headUuid": head, "tailUuid": log.last})
    log.add("system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": [call]})
    log.reply("Done.")
    fates = last_fates(imported(store, log))
    assert [fates[text] for text in ("Old.", "Read it.", "x = 1")] == ["summarised", "sent", "masked"]


def test_an_error_or_an_interruption_ends_the_run_only_if_nothing_follows(store, log):
    error = {"id": "e", "model": "<synthetic>", "content": [{"type": "text", "text": "API Error: 529"}]}
    log.add("assistant", message=error, isApiErrorMessage=True)
    run = imported(store, log).run
    assert (run.status, run.error, run.model_calls) == ("failed", "API Error: 529", 0)
    log.user("Again.")
    log.reply("Trying.", ("Read", {}, "x"))
    log.user("[Request interrupted by user]")
    assert outcome(imported(store, log).run)[1] == "■ Stopped"
    log.user("Go on.")
    log.reply("Done.")
    trace = imported(store, log)
    assert (trace.run.status, trace.run.error, len(turns_of(trace))) == ("finished", None, 3)


def test_the_title_is_this_sessions_own(store, log):
    log.reply("Fixed.")
    log.lines += [
        {"type": "summary", "summary": text, "leafUuid": id}
        for text, id in (("Ours", log.last), ("Other", "x"))
    ]
    assert imported(store, log).run.name == "Ours"


def test_a_to_do_list_is_a_plan_with_a_version_for_each_change(store, log):
    def todos(**statuses):
        return (
            "TodoWrite",
            {"todos": [{"content": text, "status": one} for text, one in statuses.items()]},
            "Noted.",
        )

    log.reply("", todos(Find="in_progress", Fix="pending"))
    log.reply("", todos(Find="in_progress", Fix="pending"))
    log.reply("", todos(Find="completed", Fix="in_progress", Test="pending"))
    trace = imported(store, log)
    plans = [view.draw().boxes for view in graph_views(trace) if view.kind == "plan"]
    assert [[(box.node.label, box.status) for box in boxes] for boxes in plans] == [
        [("Find", "begun"), ("Fix", "waiting")],
        [("Find", "done"), ("Fix", "begun"), ("Test", "waiting")],
    ]
    assert headline(trace.steps[-1]) == (
        "To-do list: 1 of 3 done",
        "Added “Test”. Finished “Find”. Began “Fix”.",
    )


def test_tasks_are_a_plan_whose_arrows_never_form_a_cycle(store, log):
    log.reply(
        "",
        *(
            ("TaskCreate", {"subject": name}, f"Task #{id} created successfully")
            for id, name in enumerate("ABC", 1)
        ),
    )
    updates = [{"addBlockedBy": ["1"]}, {"addBlocks": ["1"]}, {"status": "completed"}]
    log.reply("", *(("TaskUpdate", {"taskId": "2"} | update, "Updated") for update in updates))
    log.reply("", ("TaskUpdate", {"taskId": "3", "status": "deleted"}, "Updated"))
    boxes = graph_views(imported(store, log))[-1].draw().boxes
    assert [(box.node.label, box.node.needs, box.status) for box in boxes] == [
        ("A", (), "waiting"),
        ("B", ("1",), "done"),
    ]


@pytest.mark.parametrize("form", ["list", "stretch", "stretch whose end comes later"])
def test_a_compaction_keeps_the_messages_that_it_names(store, log, form):
    log.reply("Fixed.")
    head = log.add("attachment", attachment={"type": "date_change"})
    log.user("Test it.")
    asked = log.last
    log.reply("Tested.")
    segment = {"headUuid": head, "tailUuid": log.last if form == "stretch" else "later"}
    listed = {"preservedMessages": {"uuids": [asked, log.last]}}
    log.compact("Summary.", **(listed if form == "list" else {"preservedSegment": segment}))
    log.reply("Done.")
    assert last_prompt(imported(store, log)) == ["Summary.", "Test it.", "Tested."]


def test_a_printed_stream_is_a_run_with_its_subagents(store, log):
    log.reply("", ASK)
    log.reply("Fixed.")
    caller = log.lines[2]["message"]["content"][0]["id"]

    def printed(lines, parent=None):
        own = {"session_id": "s", "parent_tool_use_id": parent}
        return [{key: line[key] for key in ("type", "message", "uuid")} | own for line in lines]

    log.lines = [
        {"type": "system", "subtype": "init", "session_id": "s"},
        *printed(log.lines[1:3]),
        *printed(subagent().lines, caller),
        *printed(log.lines[3:]),
        {"type": "result", "subtype": "error_max_turns", "is_error": True, "session_id": "s"},
    ]
    trace = imported(store, log)
    main, inner = ("Claude Code", None), ("Explore", "Task")
    assert agents_of(trace) == [main, inner, inner, main]
    assert (trace.run.thread, trace.run.error) == ("s", "error_max_turns")


def test_calls_that_a_resumed_session_copied_under_its_own_id_are_billed_once(store, log, tmp_path):
    log.reply("Fixed.")
    first = log.data()
    log.user("Test it.")
    log.reply("Tested.")
    log.lines = [line | {"sessionId": "later"} for line in log.lines]
    found = bill_of_traces(imported_folder(store, tmp_path / "p", {"a.jsonl": first, "later.jsonl": log}))
    assert (found.runs, found.totals.model_calls, found.shared_calls) == (2, 2, 1)


def test_what_a_tool_printed_is_not_a_log(store, log, tmp_path):
    log.reply("Fixed.")
    files = {"s.jsonl": log, "s/tool-results/a.json": b'[{"role": "assistant", "content": "Hi."}]'}
    assert len(imported_folder(store, tmp_path / "p", files)) == 1


def test_the_thread_of_a_resumed_session_still_shows_its_compaction(store, log, tmp_path):
    log.reply("Fixed.")
    log.compact("Summary.")
    log.reply("Done.")
    files = {f"{log.session}.jsonl": log.data(), "later.jsonl": log}
    log.shared["sessionId"] = "later"
    log.user("Test it.")
    log.reply("Tested.")
    for trace in imported_folder(store, tmp_path / "p", files):
        joined = joined_thread(store, trace)
        assert len(joined.steps) == 3 and last_prompt(joined) == ["Summary.", "Done.", "Test it."]
        assert last_fates(joined)["Fixed."] == "summarised"
