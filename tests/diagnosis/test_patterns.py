"""Failed runs grouped by their stored first cause."""

import os

import pytest

from benchmarks.real_findings import AIRLINE
from playground.diagnosis import background, findings, rules
from playground.diagnosis.background import FindingsJob
from playground.diagnosis.patterns import (
    NO_CAUSE,
    TITLES,
    Member,
    Pattern,
    Patterns,
    Placed,
    count_failures,
    find_patterns,
    title_of,
)
from playground.errors import ModelFault
from playground.traces.import_file import import_file
from storage import Store
from storage.findings import Cause
from storage.records import LabelOrigin
from storage.runs import Query
from tests.diagnosis.shop_runs import CANCEL, REFUND, WRONG_AMOUNT, imported, record
from tests.diagnosis.support import act, says


@pytest.fixture
def store(home):
    return Store(home / "runs.db")


def patterns(store, ids):
    job = FindingsJob(store, find_patterns(store, ids).unread)
    job.run()
    assert (job.status, job.error) == ("finished", None)
    return find_patterns(store, ids)


def sizes(store, ids):
    return [(pattern.title, len(pattern.members)) for pattern in patterns(store, ids).found]


def test_failed_runs_are_grouped_by_kind_tool_and_argument_and_the_unexplained_are_last(store):
    unexplained = [record(task, [REFUND], reward=0) for task in range(4)]
    explained = [[WRONG_AMOUNT], [WRONG_AMOUNT], [REFUND, CANCEL], [REFUND]]
    ids = imported(store, [*unexplained, *(record(task, made) for task, made in enumerate(explained, 4))])
    assert find_patterns(store, ids) == Patterns([], ids[:7])
    assert sizes(store, ids) == [
        ("Wrong amount in refund_order", 2),
        ("Calls cancel_order when it should not", 1),
        ("No cause found", 4),
    ]
    run_id, step, _ = patterns(store, ids).found[1].example
    assert (run_id, store.steps.get(run_id, step).name) == (ids[6], "cancel_order")
    assert sizes(store, ids[5:6]) == [("Wrong amount in refund_order", 1)]


def test_findings_are_worked_out_once_and_patterns_read_no_steps(store, monkeypatch):
    ids = imported(store, [record(1, [WRONG_AMOUNT])])
    before = sizes(store, ids)
    store.labels.put(ids, {"version": "2"})
    monkeypatch.setattr(store, "trace", None)
    assert sizes(store, ids) == before != []


def test_a_marked_cause_outranks_the_rules_and_joins_their_pattern_at_the_same_call(store):
    ids = imported(store, [record(task, [("get_order", {"order": "A1"}), WRONG_AMOUNT]) for task in range(3)])
    findings.remark(store, ids[0], 1, None, True)
    findings.remark(store, ids[1], 3, None, True)
    assert sizes(store, ids) == [
        ("Wrong amount in refund_order", 2),
        ("Marked as the cause: a call of get_order", 1),
    ]
    assert [member.step for member in patterns(store, ids).found[0].members] == [3, 4]
    store.runs.update(ids[0], mark=True)
    assert sizes(store, ids) == [("Wrong amount in refund_order", 2)]


def test_a_persons_label_outranks_the_rules_a_models_only_fills_in_and_a_files_is_ignored(store):
    ids = imported(store, [record(n, [WRONG_AMOUNT] if n < 2 else [REFUND], reward=0) for n in range(4)])
    for id, by in zip(ids, ("person", "model", "model", "file"), strict=True):
        store.labels.put([id], {"cause": "Is rude"}, LabelOrigin(by))
    found = patterns(store, ids).found
    assert [(one.title, one.run_ids, one.model_labelled) for one in found] == [
        ("Is rude", [ids[0], ids[2]], 1),
        ("Wrong amount in refund_order", [ids[1]], 0),
        ("No cause found", [ids[3]], 0),
    ]


def test_causes_follow_a_run_of_the_task_that_passed_as_it_arrives_changes_and_goes(store):
    wrong = imported(store, [record(1, [WRONG_AMOUNT], None, 0)])
    none, known = [("No cause found", 1)], [("Wrong amount in refund_order", 1)]
    assert sizes(store, wrong) == none
    (passed,) = imported(store, [record(1, [REFUND], None, 1, trial=1)])
    assert sizes(store, wrong) == known
    store.runs.update(passed, mark=False)
    assert sizes(store, wrong) == none
    store.runs.update(passed, mark=None)
    assert sizes(store, wrong) == known
    store.runs.delete(passed)
    assert sizes(store, wrong) == none


def test_runs_that_broke_off_are_told_apart_by_their_limit_or_error(playground, run):
    def failing(message):
        def script(_):
            raise ModelFault(message)

        return run(script).run.id

    ids = [failing(f"Status 429 for request req_{n}8f: 'slow down {n}'") for n in range(2)]
    ids.append(failing("Status 401 for request req_9"))
    ids.append(run(says(act("calculator[1+1]")), tools=["calculator"], limits={"model_calls": 1}).run.id)
    assert sizes(playground.store, ids) == [
        ("Ends with the error Status 429 for request …: …", 2),
        ("Ends with the error Status 401 for request …", 1),
        ("Stops early: it reaches its limit on model calls", 1),
    ]
    assert find_patterns(playground.store, ids, quoting=False).found[0].title == "Ends with an error"


def test_every_kind_has_a_title_whatever_is_known_of_its_call():
    assert TITLES.keys() == findings.KINDS.keys()
    for kind in findings.KINDS:
        for tool, argument in (("", ""), ("{argument}", ""), ("pay", "sum")):
            title = "".join(title_of(Cause(kind, tool, argument)))
            assert title == " ".join(title.split()) and title.count("{") <= tool.count("{")


def changes(hits, tasks, repeats=1, judged=(True, True), compared=(True, True)):
    """`hits` and `tasks` give, for each of two groups, the tasks with the failure and all of its tasks."""
    runs = [
        Placed(f"{group} {task} {repeat}", group, task, judged[group], compared[group])
        for group in range(2)
        for task in tasks[group]
        for repeat in range(repeats)
    ]
    members = tuple(Member(run.run_id, 1) for run in runs if run.task in hits[run.group])
    (counts,) = count_failures(Patterns([Pattern("loop", ("Loops",), members)], []), runs, 2)
    return [count.change for count in counts]


def test_a_pattern_is_fewer_or_more_only_beyond_noise():
    same = range(50), range(50)
    assert changes((range(12), range(2)), same) == ["", "fewer"]
    assert changes((range(2), range(12)), same) == ["", "more"]
    assert changes((range(6), range(10, 13)), same) == ["", ""]
    assert changes((range(2), range(12)), same, compared=(True, False)) == ["", ""]
    # Repeats of two tasks are little evidence, and so is a group that has no verdicts yet.
    assert changes((range(2), ()), same, repeats=20) == ["", ""]
    assert changes((range(30), ()), same, judged=(True, False)) == ["", ""]


def test_groups_with_different_tasks_are_compared_by_their_shares():
    assert changes((range(20), range(100, 102)), (range(50), range(100, 150))) == ["", "fewer"]
    assert changes((range(10), range(100, 200)), (range(50), range(100, 600))) == ["", ""]


def test_a_rule_that_fails_on_one_run_leaves_the_others_their_causes(store, monkeypatch):
    ids, diagnose = imported(store, [record(task, [WRONG_AMOUNT]) for task in range(2)]), rules.diagnose
    monkeypatch.setattr(
        rules, "diagnose", lambda t, *more: 1 / 0 if t.run.id == ids[0] else diagnose(t, *more)
    )
    (job := FindingsJob(store, ids)).run()
    assert ids[0] in job.error and find_patterns(store, ids).unread == ids[:1]


def test_a_database_that_cannot_be_written_still_gives_patterns(store, monkeypatch):
    ids = imported(store, [record(1, [WRONG_AMOUNT])])
    store.db.checkpoint()
    monkeypatch.setattr(os, "access", lambda *_: False)
    read_only = Store(store.db.path)
    assert sizes(read_only, ids) == [("Wrong amount in refund_order", 1)]
    assert read_only.db.read_only and find_patterns(store, ids).unread == ids


@pytest.mark.slow
def test_many_runs_are_diagnosed_in_another_process(store, monkeypatch):
    ids = imported(store, [record(task, [WRONG_AMOUNT]) for task in range(3)])
    monkeypatch.setattr(background, "MAX_RUNS_IN_THREAD", 2)
    monkeypatch.setattr(rules, "diagnose", None)
    (job := FindingsJob(store, ids, beside_page=True)).run()
    assert (job.error, job.done, find_patterns(store, ids).found[0].run_ids) == (None, 3, ids)


@pytest.mark.slow
def test_ten_patterns_hold_most_of_the_airline_failures(store, public_data):
    list(import_file(store, "airline.json", (public_data / AIRLINE).read_bytes()))
    found = patterns(store, store.runs.ids(Query())).found
    assert sum(len(pattern.members) for pattern in found) == 116
    assert sum(len(pattern.members) for pattern in found[:10]) >= 90
    assert all(pattern.kind != NO_CAUSE and len(pattern.pieces) > 1 for pattern in found[:10])
