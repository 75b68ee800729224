"""Tasks that share an id are one task only if they do not plainly differ."""

import json

import pytest

from playground.results import study_of_selection
from storage.runs import Query
from tests.diagnosis.shop_runs import imported

FERRY, SHOP = ("find_sailing", "hold_seats", "move_seats"), ("find_order", "refund_order", "cancel_order")
CARGO, BORN = "How many tonnes of cargo did Arden handle?", "In which town was the Petrel's captain born?"


@pytest.fixture
def store(playground):
    return playground.store


def run(task="Hello.", tools=(), system="", talks=False, expects=None, **fields):
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": task}]
    if talks:
        messages += [{"role": "assistant", "content": "Who is it?"}, {"role": "user", "content": "Ada."}]
    for name in tools:
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps({})}}
        messages += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": name, "content": "ok"},
        ]
    if expects is not None:
        fields["info"] = {"task": {"actions": [{"name": name, "kwargs": {}} for name in expects]}}
    return {
        "task_id": 0,
        "reward": 1,
        "traj": [*messages, {"role": "assistant", "content": "Done."}],
    } | fields


@pytest.mark.parametrize(
    ("one", "other", "tasks"),
    [
        (run(talks=True, expects=FERRY), run(talks=True, expects=SHOP), 2),
        (run(talks=True, expects=FERRY), run(talks=True, expects=()), 2),
        (run(CARGO, talks=True, expects=FERRY), run(BORN, talks=True, expects=FERRY), 1),
        (run(CARGO, talks=True, expects=FERRY), run(BORN, talks=True), 1),
        (run(CARGO, expected="7"), run(CARGO, expected="8"), 1),
        (run("Add 3 and 4.", expected="7"), run("Add 4 and 4.", expected="8"), 2),
        (run(CARGO), run(BORN), 2),
        (run(CARGO), run(f"Think first. {CARGO}"), 1),
        (run(CARGO, task_set="a"), run(CARGO, task_set="a copy"), 1),
        (run(talks=True, task_set="a"), run(talks=True, task_set="b"), 2),
        (run(CARGO, FERRY[:1], "Ferry."), run("Hi.", SHOP, "Shop.", True, SHOP), 2),
        (run(tools=FERRY, talks=True), run(tools=SHOP, talks=True), 2),
        (run("Hi.", (*FERRY, "think"), "Ferry.", True), run("Hi.", (*SHOP, "think"), "Shop.", True), 2),
        (run(CARGO, FERRY, "Be brief.", True), run(BORN, (*FERRY, "think"), "You sell seats.", True), 1),
    ],
)
def test_how_many_tasks_two_runs_with_one_id_are(store, one, other, tasks):
    imported(store, [one, other | {"trial": 1}])
    study = study_of_selection(store, Query())
    assert len(study.tasks) == tasks
    assert ("Different tasks share 1 task id" in study.left_out) == (tasks == 2)
    assert len(study_of_selection(store, Query(), pair_by="task_id").tasks) == 1


def test_a_run_that_calls_few_tools_goes_with_the_others_under_its_system_prompt(store):
    sets = {"Ferry.": FERRY, "Shop.": SHOP}
    runs = [run(f"Hi {n}.", sets[role][:n], role, True) for role in sets for n in (0, 1, 3)]
    imported(store, runs)
    assert [trial.cell.task for trial in study_of_selection(store, Query()).trials] == [0, 0, 0, 1, 1, 1]
