"""What holds for the log of every coding agent."""

import json
import random
from contextlib import suppress

import pytest

from benchmarks.gen_logs import CACHED, SENT, WRITERS, WRITTEN
from playground.analysis.turns import turns_of
from playground.diagnosis.rules import diagnose
from playground.errors import UsageError
from playground.scoring.calls import ToolEffects
from playground.traces.exporters import export
from playground.traces.import_file import import_file
from playground.traces.import_folder import import_path
from playground.traces.originals import load_originals
from playground.ui.views.conversation import conversation_view
from playground.ui.views.panels import context_view
from playground.ui.views.run import run_view
from tests.traces.logs.support import calls_of, dialogue, imported, last_fates, last_prompt

KEY = "sk-proj-" + "Zq7xK2mP9vT4" * 4


@pytest.fixture(params=WRITERS)
def log(request):
    log = WRITERS[request.param]()
    log.user("Fix the bug.")
    log.reply("Looking.", ("look", {"path": "a.py"}, "x = 1"), ("look", {"path": "b.py"}, "y = 2"))
    log.reply("Fixed.")
    return log


def test_a_session_is_one_run_of_turns_calls_and_results(store, log):
    log.user("Thanks.")
    log.reply("Welcome.")
    trace = imported(store, log)
    assert dialogue(trace) == [("Fix the bug.", "Fixed."), ("Thanks.", "Welcome.")]
    assert [step.kind for step in trace.steps] == ["model", "tool", "tool", "model", "model"]
    assert [step.output.content for step in trace.steps[1:3]] == ["x = 1", "y = 2"]
    assert last_prompt(trace) == ["Fix the bug.", "Looking.", "x = 1", "y = 2", "Fixed.", "Thanks."]
    usage = trace.steps[0].usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (SENT, CACHED, WRITTEN)
    assert (trace.run.task, trace.run.answer, trace.run.status) == ("Fix the bug.", "Welcome.", "finished")


def test_a_second_compaction_also_stands_for_what_the_first_summarised(store, log):
    log.compact("First summary")
    log.user("Go on.")
    log.reply("Going.")
    log.compact("Second summary")
    log.user("Finish.")
    log.reply("Done.")
    trace = imported(store, log)
    summary, *rest = last_prompt(trace)
    assert "Second summary" in summary and rest == ["Finish."]
    fates = last_fates(trace)
    assert [fates[text] for text in ("x = 1", "Going.", "Finish.")] == ["summarised", "summarised", "sent"]
    assert [user for user, _ in dialogue(trace)] == ["Fix the bug.", "Go on.", "Finish."]


def test_a_log_imported_line_by_line_ends_as_if_imported_whole_and_keeps_its_notes(store, log):
    log.compact("Summary")
    log.user("More.")
    log.reply("Again.", ("look", {}, "z = 3"))
    lines, ids = log.data().splitlines(keepends=True), set()
    for end in range(1, len(lines) + 1):
        with suppress(UsageError):  # The first lines are only a header.
            *_, last = import_file(store, "session.jsonl", b"".join(lines[:end]))
            ids.update(last.result.stored)
        if ids and store.steps.get(min(ids), 2):
            store.runs.update(min(ids), remarks=store.runs.get(min(ids)).remarks or {2: "Here."})
    grown = store.trace(*ids)
    assert grown.run.remarks == {2: "Here."}
    store.runs.delete(*ids)
    whole = imported(store, log)
    assert (grown.steps, grown.entries, grown.run.turns) == (whole.steps, whole.entries, whole.run.turns)


def test_a_cut_line_and_an_unknown_record_are_counted_and_lose_nothing(store, log):
    log.lines.insert(3, {"type": "hologram"})
    *_, last = import_file(store, "session.jsonl", log.data() + b'{"type": "us')
    assert (
        "1 line that is half-written" in last.phrase
        and "1 record of an unknown type (hologram)" in last.phrase
    )
    assert dialogue(store.trace(*last.result.stored)) == [("Fix the bug.", "Fixed.")]


def test_a_key_is_hidden_wherever_the_log_has_it(store, log):
    log.user(f"Use {KEY}")
    todos = [{"content": f"Try {KEY}", "status": "pending"}]
    log.reply(f"With {KEY}", ("TodoWrite", {"todos": todos}, f"Saw {KEY}"))
    log.compact(f"It was {KEY}")
    log.reply("Done.")
    trace = imported(store, log)
    originals = b"".join(load_originals(store, trace.run.id).values()).decode()
    assert "[key hidden" in originals and "[key hidden" in trace.run.turns[1].user
    assert KEY[8:] not in originals + repr(trace)


def test_an_export_gives_the_same_run_back(store, log):
    log.reply("", ("TodoWrite", {"todos": [{"content": "Test", "status": "in_progress"}]}, "Noted."))
    log.compact("Summary")
    log.reply("Done.")
    trace = imported(store, log)
    assert all(
        b"Fix the bug." in export(store, format, [trace.run.id]) for format in ("otlp", "openai", "markdown")
    )
    text = export(store, "json", [trace.run.id])
    store.runs.delete(trace.run.id)
    list(import_file(store, "run.json", text))
    again = store.trace(trace.run.id)
    assert (again.steps, again.entries, again.run.turns) == (trace.steps, trace.entries, trace.run.turns)


def test_a_value_of_the_wrong_type_anywhere_gives_a_run_that_opens_or_a_message(store, log):
    log.reply("", ("update_plan", {"plan": [{"step": "Test", "status": "completed"}]}, "Noted."))
    log.compact("Summary")
    log.reply("Done.")
    rng, text, opened = random.Random(0), json.dumps(log.lines), 0
    for _ in range(15):
        log.lines = json.loads(text)
        for _ in range(6):
            holder = rng.choice(log.lines)
            while holder:
                key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
                if not isinstance(holder[key], dict | list) or rng.random() < 0.3:
                    holder[key] = rng.choice([None, -1, 10**30, True, "", "\ud800/", [], [[1]], {}, {"a": 1}])
                    break
                holder = holder[key]
        with suppress(UsageError):
            trace = imported(store, log)
            run_view(trace, None, findings=diagnose(trace))
            opened += bool(conversation_view([trace]))
            store.runs.delete(trace.run.id)
    assert opened > 8


@pytest.mark.parametrize(
    ("format", "changes", "reads"),
    [
        ("claude", "Bash Edit Write", "Read Grep TodoWrite TaskUpdate ExitPlanMode"),
        ("codex", "shell exec_command apply_patch", "update_plan view_image"),
        ("gemini", "run_shell_command replace write_file", "read_file write_todos update_topic"),
        ("openhands-sdk", "terminal file_editor", "task_tracker think finish"),
    ],
)
def test_the_usual_tools_are_known_to_change_things_or_not(store, format, changes, reads):
    log = WRITERS[format]()
    log.user("Hello.")
    effects = ToolEffects(imported(store, log).run, {})
    assert {effects[name] for name in changes.split()} == {"changes"}
    assert {effects[name] for name in reads.split()} == {"reads"}


@pytest.mark.parametrize("folder", ["claude-code", "codex", "gemini-cli", "openhands"])
def test_real_logs_give_their_published_figures(store, public_data, folder):
    expected = json.loads((public_data / "logs/expected.json").read_text())
    files = {name: figures for name, figures in expected.items() if name.startswith(f"{folder}/")}
    assert files
    for name, figures in files.items():
        *_, last = import_path(store, public_data / "logs" / name)
        trace = store.trace(*last.result.stored)
        turns = turns_of(trace)
        found = vars(trace.run) | {
            "user_turns": len(turns),
            "cached_read_tokens": sum(
                call.usage.cached_tokens or 0 for call in calls_of(trace) if call.usage
            ),
            "first_user": turns[0].user[:40],
            "last_assistant": (trace.run.answer or "")[:40],
        }
        wanted = {
            key: figures[key] for key in figures.keys() & found.keys() - {"note"} if figures[key] is not None
        }
        assert {key: found[key] for key in wanted} == wanted
        assert "Skipped" not in last.phrase and context_view(trace)


def test_a_value_is_not_called_unsupported_when_the_log_lacks_part_of_the_prompt(store, log):
    log.user("Serve it.")
    log.reply("It runs at http://localhost:8417, from line 4417.")
    assert not diagnose(imported(store, log))
