"""`check`, `--checks-file` and `--junit`, and tasks that are made of runs."""

import json
from xml.etree import ElementTree

import pytest

from playground import datasets
from playground.analysis import threads
from playground.datasets import from_runs
from playground.diagnosis.findings import findings
from tests.scoring.support import call, chat, import_chats
from tests.support import script_file
from tests.traces.thread_logs import TURNS, import_requests, import_traces

REFUND = ("refund_order", {"order": "A1", "amount": 5})


def written(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.fixture
def model(tmp_path):
    return script_file(tmp_path, ("", "Final Answer: 4"))


def test_runs_find_their_tasks_by_id_or_by_their_turns(cli, playground, tmp_path):
    chats = [
        chat([REFUND], task_id="x"),
        chat([REFUND], ["Hello.", "Only look."]),
        chat([REFUND], ["Hello.", "Refund it."]),
        chat([], ["Other."], task_id=2),
    ]
    ids = [run.id for run in import_chats(playground.store, *chats)]
    tasks = [
        {"id": "x", "task": "Whatever.", "forbidden": ["refund_order"]},
        {"turns": ["Hello.", "Only look."], "expected calls": []},
        {"turns": ["Hello.", "Refund it."], "expected calls": [call(*REFUND)]},
    ]
    file, report = written(tmp_path / "tasks.json", tasks), tmp_path / "report.xml"
    status, out, _ = cli("check", *ids, "--tasks", file, "--json", "--junit", report)
    assert status == 1
    assert [(one["task_id"], one["correct"]) for one in json.loads(out)] == [
        ("x", False),
        ("2", False),
        ("3", True),
        (None, None),
    ]
    totals = ElementTree.parse(report).getroot().attrib
    assert [totals[name] for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert cli("check", ids[2], "--tasks", file)[0] == 0
    assert "No task with checks" in cli("check", ids[3], "--tasks", file)[2]


def test_own_functions_reset_and_check_each_trial(cli, tmp_path, model):
    checks = """
seen = []
def reset(): seen.clear()
def helper(a, b): ...
def check_fresh(run):
    seen.append(run["id"])
    return len(seen) == 1
def check_task(run):
    if run["task"] == "raise": raise SystemExit("no database")
    return run["task"] == "pass", "It is <wrong>\\x1b."
"""
    tasks, report = written(tmp_path / "tasks.json", ["pass", "fail", "raise"]), tmp_path / "report.xml"
    flags = ["--model", model, "--checks-file", written(tmp_path / "checks.py", checks), "--junit", report]
    status, out, err = cli("experiment", tasks, *flags, "--repeats", 2, "--min-success", 1)
    assert status == 1 and "2 runs failed a check" in " ".join(out.split()), err
    cases = ElementTree.parse(report).findall(".//testcase")
    assert [case[0].tag for case in cases] == [*["system-out"] * 2, *["failure"] * 2, *["error"] * 2]
    assert "no database" in cases[-1][0].get("message")


@pytest.mark.parametrize(
    ("expected", "flags", "status"),
    [
        ("5", [], 0),
        ("5", ["--junit", "report.xml"], 1),
        ("5", ["--checks-file", "checks.py"], 1),
        ("5", ["--junit", "report.xml", "--min-success", 0.3], 0),
        ("4", ["--junit", "report.xml"], 0),
    ],
)
def test_an_experiment_that_is_run_as_a_test_fails_with_any_run(
    cli, tmp_path, monkeypatch, model, expected, flags, status
):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "checks.py", "def check_ends(run): return True")
    tasks = [{"task": "A", "expected": "4"}, {"task": "B", "expected": expected}, {"task": "Unchecked"}]
    assert cli("experiment", written(tmp_path / "tasks.json", tasks), "--model", model, *flags)[0] == status


@pytest.mark.parametrize(
    ("task", "checks", "message"),
    [
        ({"check functions": "check_b"}, "def check_a(run): ...", "Task 1: The column 'check functions'"),
        ({}, "def check_a(): ...", "must take one argument"),
        ({}, "import missing_module", "Cannot load the checks"),
    ],
)
def test_a_check_that_cannot_work_is_refused_before_any_run(
    cli, playground, tmp_path, model, task, checks, message
):
    tasks = written(tmp_path / "tasks.json", [{"task": "Go."} | task])
    status, _, err = cli(
        "experiment", tasks, "--model", model, "--checks-file", written(tmp_path / "c.py", checks)
    )
    assert status and message in err
    assert not playground.store.experiments.all()


def test_conversations_that_open_alike_become_tasks_of_their_own(playground):
    made = [("get_order", {"order": "A1"}, "A lamp."), (*REFUND, "Error: busy"), REFUND]
    runs = import_chats(playground.store, chat(made, ["Hello.", "Refund it."]), chat([], ["Hello.", "Bye."]))
    first, second = datasets.add_runs(playground.store, "Mine", [run.id for run in runs]).tasks
    assert (first.settings["earlier"], first.text, second.text) == (["Hello."], "Refund it.", "Bye.")
    assert first.settings["expected_calls"] == [call(*REFUND)]
    assert [len(mock["recorded"]) for mock in first.settings["mocks"]] == [1, 2]
    again = datasets.read("tasks.json", json.dumps([from_runs.file_record(first)]).encode()).tasks[0]
    assert again.settings == first.settings


@pytest.mark.parametrize("importer", [import_traces, import_requests])
@pytest.mark.parametrize("day", ["Friday", "Monday"])
def test_a_thread_of_several_runs_is_checked_whole_with_each_call_once(
    cli, playground, tmp_path, monkeypatch, importer, day
):
    monkeypatch.setattr(threads, "MAX_THREAD_RUNS", 2)
    ids = importer(playground.store, "s", day)
    expected = [call("move_booking", {"day": "Friday"}), call("send_sms", {})]
    tasks = [{"turns": TURNS, "expected calls": expected, "call order": "in order"}, {"task": "Other."}]
    status, out, _ = cli("check", *ids, "--tasks", written(tmp_path / "tasks.json", tasks), "--json")
    assert status == (day != "Friday")
    for result in json.loads(out):
        failed = [check["argument"] for check in result["checks"] if not check["passed"]]
        assert (result["correct"], failed) == ((True, []) if day == "Friday" else (False, ["day"]))
    assert cli("rescore", *ids)[0] == 0
    assert {playground.store.runs.get(id).correct for id in ids} == {day == "Friday"}
    task = from_runs.task_of(playground.store, playground.store.runs.get(ids[0]), as_test=True)
    assert [*task.settings["earlier"], task.text] == TURNS
    assert [one["name"] for one in task.settings["expected_calls"]] == ["move_booking", "send_sms"]


def failed_steps(store, ids):
    runs = map(store.runs.get, ids)
    return [[check.step for check in run.checks if check.passed is False] for run in runs]


def test_a_thread_is_judged_once_and_blamed_in_the_run_where_it_failed(cli, playground, tmp_path):
    ids = import_traces(store := playground.store, "s")
    task = {"turns": TURNS, "judge rubric": "It asks first."}
    judge = script_file(tmp_path, ("step 2:2, calls move_booking", "See step 2:2.\nVerdict: wrong"))
    assert cli("check", *ids, "--tasks", written(tmp_path / "a.json", [task]), "--judge", judge)[0] == 1
    assert failed_steps(store, ids) == [[None], [2], [None]]
    assert sum(bool(store.runs.get(id).judge_tokens) for id in ids) == 1
    task = {"turns": TURNS, "expected calls": "move_booking, send_sms, send_bill"}
    cli("check", *ids, "--tasks", written(tmp_path / "b.json", [task]))
    assert failed_steps(store, ids) == [[None], [None], [3]]
    assert [bool(findings(store, store.runs.get(id))) for id in ids] == [False, False, True]


@pytest.mark.parametrize("calls", [None, "move_booking, send_sms"])
def test_a_thread_keeps_its_verdict_when_it_is_checked_or_scored_again(cli, playground, tmp_path, calls):
    ids = import_traces(playground.store, "s")
    task = {"turns": TURNS, "expected": "Sent.", "scorer": "exact", "expected calls": calls}
    for command in (["check", "--tasks", written(tmp_path / "tasks.json", [task])], ["rescore"], ["check"]):
        assert cli(*command, *ids)[0] == 0
        assert [playground.store.runs.get(id).correct for id in ids] == [True] * 3


@pytest.mark.parametrize("verdict", ["right", "wrong"])
def test_the_judge_command_settles_a_rubric_that_had_no_verdict(cli, playground, tmp_path, verdict):
    (run,) = import_chats(playground.store, chat([REFUND]))
    tasks = written(tmp_path / "tasks.json", [{"task": run.task, "judge rubric": "It is polite."}])
    cli("check", run.id, "--tasks", tasks)
    assert playground.store.runs.get(run.id).unclear
    _, out, _ = cli("judge", run.id, "--model", script_file(tmp_path, ("polite", f"So.\nVerdict: {verdict}")))
    judged = playground.store.runs.get(run.id)
    assert (judged.correct, judged.judged_by_model) == (verdict == "right", True) and judged.judge_tokens
    assert "settled 1 of 1" in out
