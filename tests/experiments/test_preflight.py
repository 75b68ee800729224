"""Experiments that can show nothing say so: before they start, or as soon as that is known."""

import json

import pytest

from playground import datasets
from playground.experiments import grid, runner
from playground.experiments.preflight import problems
from playground.service.registry import STRATEGIES
from storage.runs import Query
from tests.loopback import Loopback, error
from tests.support import script_file


def problems_of(store, **values):
    return " ".join(
        problems(store, grid.design_of(store, grid.read_grid(values), datasets.find(store, "hops")))
    )


@pytest.mark.parametrize(
    ("values", "alike"),
    [
        ({"memory": ["window", "summary"]}, True),
        ({"budget": [3000, 4000]}, True),
        ({"memory": ["full", "masking"], "budget": [4000]}, False),
        ({"memory": ["full", "window"], "options": {"memory.turns": [2]}}, False),
        ({"strategy": ["react", "debate"]}, False),
    ],
)
def test_memories_that_cannot_differ_are_named(playground, values, alike):
    assert ("will not differ" in problems_of(playground.store, **values)) == alike


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_budget_with_no_room_for_a_prompt_is_named_and_nothing_is_stored(playground, strategy):
    said = problems_of(playground.store, strategy=[strategy], memory=["window"], budget=[10, 9000])
    assert "“budget 10” cannot start" in said and "9,000" not in said
    assert not playground.store.runs.count(Query(hidden=True))


def test_runs_that_never_began_are_no_evidence(cli, tmp_path):
    flags = ["arithmetic", "--model", script_file(tmp_path, ("", "Final Answer: 1")), "--memory", "window"]
    code, out, err = cli("experiment", *flags, "--budget", "20,3000", "--json")
    found = json.loads(out)
    assert code == 0 and err.index("cannot start") < err.index("Experiment ")
    assert [(one["not_run"], one["wrong"]) for one in found["configs"]] == [(8, 0), (0, 8)]
    assert found["differences"] == [] and found["configs"][0]["success"] is None
    code, out, err = cli("experiment", *flags, "--budget", "20")
    assert (code, "No run could start." in out, "is too small" in err) == (1, True, True)


def test_results_say_when_no_memory_had_anything_to_do(cli, tmp_path):
    flags = ["--model", script_file(tmp_path, ("", "Final Answer: 1")), "--first", 2, "--budget", 9000]
    out = cli("experiment", "arithmetic", *flags, "--memory", "window,masking", "--json")[1]
    assert json.loads(out)["sentence"].startswith("No memory left anything out")


@pytest.mark.parametrize(("first", "strategy"), [(2, "react"), (8, "react"), (8, "self-refine")])
def test_a_refused_key_ends_the_experiment_at_once(cli, playground, first, strategy):
    with Loopback(lambda _: error(401, "Incorrect API key")) as server:
        flags = ["--model", "openai:x", "--base-url", server.url, "--first", first, "--strategy", strategy]
        code, out, _ = cli("experiment", "arithmetic", *flags, "--at-once", 1, "--json")
    found = json.loads(out)
    assert (code, found["status"], len(found["trials"]), "API key" in found["error"]) == (
        1,
        "failed",
        1,
        True,
    )
    experiment = playground.store.experiments.get(found["id"])
    assert runner.progress_text(playground.store, experiment, 1) == (f"0 of {first} runs · 1 fault", 0)


def test_an_experiment_with_nothing_but_faults_has_failed(cli, tmp_path):
    out = cli("experiment", "arithmetic", "--model", script_file(tmp_path), "--first", 2, "--json")[1]
    assert json.loads(out)["status"] == "failed" and "Every run met a fault" in json.loads(out)["error"]


def test_a_model_that_works_does_not_hide_one_that_is_down(cli, tmp_path):
    (tmp_path / "down").mkdir()
    models = f"{script_file(tmp_path, ('', 'Final Answer: 1'))},{script_file(tmp_path / 'down')}"
    found = json.loads(cli("experiment", "arithmetic", "--model", models, "--at-once", 1, "--json")[1])
    assert (found["status"], found["configs"][1]["faults"]) == ("failed", 5)
