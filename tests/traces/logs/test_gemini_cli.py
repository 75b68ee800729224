import json

import pytest

from benchmarks.gen_logs import GeminiLog
from tests.traces.logs.support import agents_of, dialogue, imported, imported_folder, last_prompt


@pytest.fixture
def log():
    log = GeminiLog()
    log.user("Fix @a.py\n--- Content from referenced files ---\nx = 1")
    log.reply("Fixed.")
    return log


def test_a_turn_is_what_was_typed(store, log):
    log.add("info", "Update available.")
    log.add("user", "Study the project at length.", displayContent=[{"text": "/init"}])
    log.reply("Begun.")
    log.user("System: Please continue.")
    log.reply("Done.")
    assert dialogue(imported(store, log)) == [("Fix @a.py", "Fixed."), ("/init", "Done.")]


def test_a_rewound_turn_stays_billed_and_leaves_the_context(store, log):
    wrong = log.add("user", "Break it.")
    log.reply("Broken.")
    log.lines.append({"$rewindTo": wrong["id"]})
    log.user("Test it.")
    log.reply("Tested.")
    trace = imported(store, log)
    assert trace.run.model_calls == 3 and last_prompt(trace)[1:] == ["Fixed.", "Test it."]


def test_a_history_that_is_written_again_adds_no_turn_or_call(store, log):
    copies = [
        {"id": "c1", "type": "user", "content": "Fix @a.py"},
        {"id": "c2", "type": "gemini", "content": "Fixed."},
    ]
    log.lines.append({"$set": {"messages": [*log.lines[1:3], *copies], "summary": "A fix"}})
    run = imported(store, log).run
    assert (run.model_calls, len(run.turns), run.name) == (1, 1, "A fix")


def test_both_forms_of_one_session_and_its_subagent_are_one_run(store, tmp_path, log):
    old = json.dumps(log.lines[0] | {"messages": log.lines[1:3]}, indent=2).encode()
    log.reply("", ("invoke_agent", {"agent_name": "investigator"}, "In a.py."))
    log.lines[-1]["toolCalls"][0]["agentId"] = "f4c2"
    child = GeminiLog("f4c2")
    child.lines[0]["kind"] = "subagent"
    child.user("Find it.")
    child.reply("In a.py.")
    files = {
        "session-1-5e551011.json": old,
        "session-1-5e551011.jsonl": log,
        "5e551011-aaaa/f4c2.jsonl": child,
    }
    (trace,) = imported_folder(store, tmp_path / "shop/chats", files)
    assert sorted(agents_of(trace)) == [("Gemini", None), ("Gemini", None), ("investigator", "invoke_agent")]
    assert trace.run.labels == {"project": "shop"}


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_saved_chat_has_no_call_or_turn_for_the_opening_that_the_cli_wrote(store, tmp_path, wrapped):
    answer = {"id": "read-1", "name": "read", "response": {"error": "No such file."}}
    said = [
        [{"text": "This is the Gemini CLI. Today is Monday."}],
        [{"text": "Got it. Thanks for the context!"}],
        [{"text": "Fix it."}],
        [{"text": "Look first.", "thought": True}, {"functionCall": {"name": "read", "args": {"path": "a"}}}],
        [{"functionResponse": answer}],
        [{"text": "It is gone."}],
    ]
    history = [{"role": ("user", "model")[place % 2], "parts": parts} for place, parts in enumerate(said)]
    saved = json.dumps({"history": history, "authType": "oauth-personal"} if wrapped else history).encode()
    (trace,) = imported_folder(store, tmp_path / "p", {"checkpoint-fix.json": saved})
    assert (trace.run.source, trace.run.name) == ("Gemini CLI", "fix")
    assert dialogue(trace) == [("Fix it.", "It is gone.")]
    assert [step.error for step in trace.steps] == [None, "No such file.", None]
