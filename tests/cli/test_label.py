"""Commands give labels, and select runs by them."""

import json
import sys

import pytest

from storage.records import LabelOrigin
from tests.support import Script, in_turn, script_file


@pytest.fixture
def model(tmp_path):
    return ("--model", script_file(tmp_path, ("", "Final Answer: 42")), "--tools", "calculator")


def listed(cli, *filters):
    return json.loads(cli("runs", "--json", *filters)[1])


def test_labels_are_given_changed_and_removed(cli, model):
    id = json.loads(cli("run", "Why?", *model, "--label", "version=1", "--label", "url=a=b", "--json")[1])[
        "id"
    ]
    assert listed(cli, "--label", "version=1")[0]["labels"] == {"version": "1", "url": "a=b"}
    assert (
        cli("label", id[:6], "version=2", "url=", "--score", "helpful=0.5")[1]
        == f"{id}  version=2, helpful=0.5\n"
    )
    assert not listed(cli, "--label", "version=1")
    assert cli("label", "--where", "helpful<1", "--remove", "version", "seen=yes")[0] == 0
    assert "Labels: seen=yes, helpful=0.5" in cli("show", id)[1]
    for mistake in (
        ["a=b"],
        [id, "=b"],
        [id, "--score", "a=b"],
        [id, "gone", "a=b"],
        ["--where", "x=y", "a=b"],
    ):
        assert cli("label", *mistake)[0] == 2
    assert cli("run", "Why?", *model, "--label", "version")[0] == 2
    assert [run["labels"] for run in listed(cli, "--label", "strategy=react")] == [{"seen": "yes"}]


def test_a_traced_program_gets_its_labels(cli):
    cli("trace", "--label", "version=3", "--", sys.executable, "-c", "pass")
    assert [run["labels"] for run in listed(cli)] == [{"version": "3"}]


def test_an_import_labels_all_of_its_runs_but_keeps_earlier_labels(cli, tmp_path):
    (folder := tmp_path / "logs").mkdir()
    for version in "12":
        chat = [{"role": "user", "content": f"Task {version}"}, {"role": "assistant", "content": "Done."}]
        (folder / f"{version}.json").write_text(json.dumps(chat))
        _, _, said = cli("import", folder, "--label", f"version={version}", "--label", f"seen{version}=yes")
    assert "1 run kept an earlier version" in said
    found = {run["task"]: run["labels"]["version"] for run in listed(cli, "--label", "seen2=yes")}
    assert found == {"Task 1": "1", "Task 2": "2"}


def test_an_experiments_runs_are_found_by_its_labels(cli, model, tmp_path):
    (tasks := tmp_path / "sums.csv").write_text("id,task,expected\nsix,What is 6*7?,42\n")
    assert cli("experiment", tasks, *model, "--repeats", 2, "--label", "version=2")[0] == 0
    runs = listed(cli, "--label", "version=2")
    assert sorted((run["labels"]["task_id"], run["labels"]["trial"]) for run in runs) == [
        ("six", "1"),
        ("six", "2"),
    ]


def test_a_follow_up_keeps_the_version_and_a_fork_the_task(playground, run):
    store, id = playground.store, run(in_turn("Final Answer: 42")).run.id
    store.labels.put([id], {"version": "2", "task_id": "7", "helpful": 1.0})
    store.labels.put([id], {"polite": "yes"}, LabelOrigin("model"))
    later = playground.wait(playground.follow_up(id, "And?", model=Script(lambda _: "Final Answer: 43")))
    fork = playground.wait(playground.fork(id, 1, model=Script(lambda _: "Final Answer: 43")))
    assert [(one.labels, one.scores) for one in (later, fork)] == [
        ({"version": "2"}, {}),
        ({"task_id": "7"}, {}),
    ]
