"""Running experiments, through the command that users have."""

import csv
import json
import os
import subprocess
import threading
import time

import pytest

from playground import samples
from playground.datasets import sets
from playground.errors import UsageError
from playground.experiments import grid, runner
from playground.experiments.preflight import forecast
from playground.models import prices
from playground.results import study_of, study_of_runs
from playground.runtime.spec import BUILT_IN_MODEL
from storage import Store
from storage.experiments import Task, TaskSet
from storage.runs import Query
from tests.loopback import Loopback, dead_url, error, says
from tests.support import APP, script_file, until

SUMS = TaskSet(
    "sums", tuple(Task(str(n), {"task": f"What is {n}+{n}?", "expected": str(2 * n)}) for n in (1, 2, 3))
)


@pytest.fixture
def tasks(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text("question,answer\n" + "".join(f"What is {n}+{n}?,{2 * n}\n" for n in range(1, 7)))
    return path


def adding(folder, delay=0):
    """Right with the calculator but for 6+6, and otherwise always 2."""
    rules = [(f"Observation: {2 * n}$", f"Final Answer: {2 * n}", delay) for n in range(1, 6)]
    rules += [("Observation", "Final Answer: 2", delay)]
    rules += [(f"{n}+{n}", f"Action: calculator[{n}+{n}]\nAnswer: 2", delay) for n in range(1, 7)]
    return script_file(folder, *rules)


def counts(document):
    return [(config["label"], config["runs"], config["correct"]) for config in document["configs"]]


def design_for(playground, task_set=SUMS, **values):
    return grid.design_of(playground.store, grid.read_grid(values), task_set)


def conduct(playground, design):
    job = runner.start(playground, design)
    assert job.wait(120)
    return playground.store.experiments.get(job.id)


def test_a_grid_is_run_scored_exported_and_held_to_a_threshold(cli, tasks, tmp_path):
    flags = ["--model", adding(tmp_path), "--strategy", "react,chain-of-thought", "--repeats", 2]
    code, out, err = cli("experiment", tasks, *flags, "--out", tmp_path / "out.csv", "--json")
    found = json.loads(out)
    assert (code, counts(found)) == (0, [("react", 12, 10), ("chain-of-thought", 12, 2)])
    assert all(0 <= config["interval"][0] <= config["interval"][1] <= 1 for config in found["configs"])
    assert "24 runs: roughly" in err and "24 of 24 runs" in err
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 24
    assert json.loads(cli("runs", "--json")[1]) == []
    assert json.loads(cli("show", found["trials"][0]["run"], "--json")[1])["origin"] == "trial"

    assert cli("experiments", found["id"], "--min-success", 0.1)[0] == 0
    code, _, err = cli("experiment", tasks, *flags, "--min-success", 0.5, "--against", found["id"])
    assert (code, "chain-of-thought has 17% right, below 50%" in err) == (1, True)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--strategy", "react,nope"], "nope"),
        (["--budget", "x"], "budget"),
        (["--option", "depth=2"], "has the option 'depth'"),
        (["--saved", "mine"], "No settings are saved as 'mine'"),
        (["--model", "script:missing.json"], "missing.json"),
        (["--repeats", 1000, "--budget", ",".join(map(str, range(1, 30)))], "174,000 runs"),
        (["--out", "results.txt"], ".csv, .xlsx or .json"),
        (["--scorer", "judge:nonsense"], "nonsense"),
        (["--documents", "nope"], "no set of documents"),
        (["--model", "openai:x,gemini:y", "--key-env", "HOME"], "gives one key"),
        (["--scorer", "judge:ollama:j", "--cap", 1], "price of ollama:j is unknown"),
        (["--against", "nope"], "no experiment"),
        (
            ["--model", "openai:x", "--base-url", "http://127.0.0.1:9", "--cap", 1],
            "price of openai:x is unknown",
        ),
    ],
)
def test_wrong_use_is_refused_before_anything_is_stored(cli, tasks, flags, cause):
    code, _, err = cli("experiment", tasks, *flags)
    assert (code, cause in err) == (2, True), err
    assert json.loads(cli("experiments", "--json")[1]) == []


def test_settings_are_named_by_what_differs_and_twins_are_dropped(playground):
    design = design_for(
        playground,
        strategy=["react", "Chain of thought"],
        tools=[["calculator"], []],
        options={"direct": [False, True], "retries": [1]},
    )
    assert [setting.label for setting in design.settings] == [
        "react · calculator",
        "react · no tools",
        "chain-of-thought · direct=False",
        "chain-of-thought · direct=True",
    ]
    playground.store.saved.put("Mine", {"task": "x", "strategy": "debate", "memory": "window", "budget": 900})
    (setting,) = design_for(playground, saved=["Mine"]).settings
    assert (setting.label, setting.spec["strategy"], setting.spec["budget"]) == ("Mine", "debate", 900)


@pytest.mark.slow
def test_a_killed_experiment_resumes_without_repeating_a_finished_run(cli, tasks, tmp_path, home):
    command = [*APP, "experiment", tasks, "--model", adding(tmp_path, 0.3), "--at-once", "2"]
    with subprocess.Popen(command, env=os.environ, stderr=subprocess.DEVNULL) as process:
        store = Store(home / "runs.db")
        (experiment,) = until(store.experiments.all)
        until(lambda: store.experiments.trials(experiment.id, 0))
        process.kill()
    kept = {trial.run_id for trial in store.experiments.trials(experiment.id, 0)}
    assert store.experiments.get(experiment.id).status == "interrupted"
    found = json.loads(cli("experiment", "--resume", experiment.id, "--json")[1])
    assert (found["status"], counts(found)) == ("finished", [("react", 6, 5)])
    assert kept < {trial["run"] for trial in found["trials"]}
    assert store.runs.count(Query(hidden=True)) == 6


def test_faults_are_counted_apart_and_retried(cli, tasks, tmp_path):
    model = script_file(
        tmp_path, ("1+1", "Final Answer: 2"), ("2+2", "Final Answer: 5"), ("3+3", "Final Answer: 6")
    )
    code, out, _ = cli("experiment", tasks, "--model", model, "--json")
    (config,) = (found := json.loads(out))["configs"]
    assert (code, config["correct"], config["wrong"], config["faults"]) == (0, 2, 1, 3)
    assert cli("experiments", found["id"], "--min-success", 0.1)[0] == 1
    assert cli("experiment", "--resume", found["id"], "--repeats", 2)[0] == 2
    assert cli("experiment", tasks, "--model", model, "--out", tasks)[0] == 2
    script_file(tmp_path, ("", "Final Answer: 8"))
    (config,) = json.loads(cli("experiment", "--resume", found["id"], "--json")[1])["configs"]
    assert (config["correct"], config["wrong"], config["faults"]) == (3, 3, 0)


def test_a_server_that_is_down_ends_the_experiment_early(cli, tasks):
    with dead_url() as url:
        code, out, err = cli(
            "experiment", tasks, "--model", "openai:x", "--base-url", url, "--repeats", 9, "--json"
        )
    assert (code, "in a row met a fault" in err) == (1, True)
    assert len(json.loads(out)["trials"]) < 20


def test_stop_leaves_no_run_going(playground, tmp_path):
    store, design = playground.store, design_for(playground, model=[[adding(tmp_path, 600), None]])
    job = runner.start(playground, design)
    id = job.id
    until(lambda: store.experiments.progress(id)["live"] == 3)
    with pytest.raises(UsageError, match="still running"):
        runner.delete(store, id)
    store.experiments.request_stop(id)
    assert job.wait(60)
    assert {trial.measures.outcome for trial in study_of(store, id).trials} == {"unfinished"}
    runner.delete(store, id)
    assert store.runs.count(Query(hidden=True)) == 0


@pytest.mark.parametrize("shared", [False, True])
def test_long_term_memory_is_shared_only_when_it_is_under_test(playground, tmp_path, shared):
    model = script_file(
        tmp_path,
        ("Nothing is stored", "Action: remember[sum, The sum is 2]"),
        ("Stored", "Final Answer: new"),
        ("The sum is 2", "Final Answer: known"),
        ("", "Action: recall[the sum]"),
    )
    base = {"tools": ["remember", "recall"], "episodes": shared}
    experiment = conduct(
        playground, design_for(playground, model=[[model, None]], base=base, at_once=1, repeats=2)
    )
    trials = study_of(playground.store, experiment.id).trials
    known = [trial.cell.task for trial in trials if playground.store.runs.get(trial.run_id).answer == "known"]
    assert known == ([1, 1, 2, 2] if shared else [])
    assert len(playground.store.memories.collections()) == 2 * shared
    runner.delete(playground.store, experiment.id)
    assert not playground.store.memories.collections()


def test_the_cap_stops_it_and_a_higher_one_carries_on(playground, monkeypatch):
    def a_dollar(usage):
        return prices.Price(input=0, output=1_000_000 / usage.output_tokens)

    monkeypatch.setattr(prices, "look_up", lambda *_: prices.Listing(price=a_dollar))
    with Loopback(lambda _: says("Final Answer: 2", usage=(10, 2))) as server:
        design = design_for(playground, model=[["openai:x", server.url]], repeats=4, cap=4.5)
        assert forecast(playground.store, design).cost == 12 * 3.5
        stopped = conduct(playground, design)
        assert (stopped.status, "spending cap of $4.50" in stopped.error) == ("stopped", True)
        assert len(server.bodies) <= 5
        runner.reopen(playground.store, stopped.id, design := grid.with_limits(design, grid.Grid(cap=50)))
        assert (
            runner.ExperimentJob(playground.store, stopped.id, runner.local_worker(playground, design))
            .start()
            .wait(120)
        )
    assert [trial.measures.complete for trial in study_of(playground.store, stopped.id).trials] == [True] * 12


def test_no_new_call_goes_out_while_another_sits_out_a_rate_limit(playground):
    times = []

    def reply(body):
        times.append(time.monotonic())
        return error(429, "Slow down.", {"Retry-After": "2"}) if len(times) == 1 else "Final Answer: 2"

    with Loopback(reply) as server:
        design = design_for(playground, model=[["openai:x", server.url]], at_once=2, per_minute=120)
        assert conduct(playground, design).status == "finished"
    assert len(times) == 4 and times[1] - times[0] >= 2


def test_the_shipped_experiment_is_real_and_its_runs_replay(playground, replay):
    samples.install_experiment(playground.store)
    samples.install_experiment(playground.store)
    (experiment,) = playground.store.experiments.all()
    trials = study_of(playground.store, experiment.id).trials
    assert (experiment.recording, len(trials)) == (True, experiment.size)
    for trial in trials:
        trace = playground.store.trace(trial.run_id)
        assert list(trace.run.models) == [BUILT_IN_MODEL]
        assert not replay(trace).run.diverged


def test_the_forecast_goes_by_earlier_runs(playground, tmp_path):
    design = design_for(playground, model=[[adding(tmp_path), None]], repeats=2)
    assert str(forecast(playground.store, design)).startswith("6 runs: roughly 1.0 s and no cost (a guess)")
    conduct(playground, design)
    assert not forecast(playground.store, design).guessed


@pytest.mark.slow
def test_on_a_cluster_with_a_worker_killed_every_trial_is_stored_once(cli, tasks, tmp_path, home):
    distributed = pytest.importorskip("distributed")
    flags = [
        "--model",
        adding(tmp_path, 0.2),
        "--strategy",
        "react,chain-of-thought",
        "--repeats",
        2,
        "--json",
    ]
    store = Store(home / "runs.db")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster:
        victim = next(iter(cluster.workers.values())).pid

        def kill():
            until(lambda: store.runs.count(Query(hidden=True)) >= 4, 120)
            os.kill(victim, 9)

        killer = threading.Thread(target=kill)
        killer.start()
        code, out, err = cli("experiment", tasks, *flags, "--scheduler", cluster.scheduler_address)
        killer.join()
    assert (code, store.runs.count(Query(hidden=True))) == (0, 24), err
    here = json.loads(cli("experiment", tasks, *flags)[1])

    def essence(document):
        return [
            [trial[k] for k in ("label", "task_id", "repeat", "outcome", "tokens")]
            for trial in document["trials"]
        ]

    assert essence(json.loads(out)) == essence(here)
    assert json.loads(out)["differences"] == here["differences"]


def test_a_key_goes_to_the_only_server_and_a_judge_s_fault_is_retried(cli, tasks, tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "sk-test-0123456789")
    with Loopback(
        lambda body: error(404, "No such model.") if body["model"] == "j" else "Final Answer: 2"
    ) as server:
        flags = ["--first", 1, "--base-url", server.url, "--key-env", "MINE", "--json"]
        assert cli("experiment", tasks, "--model", f"{adding(tmp_path)},openai:a", *flags)[0] == 0
        assert server.requests[0].headers["authorization"].endswith("0123456789")
        code, out, err = cli("experiment", tasks, "--model", "openai:a", "--scorer", "judge:openai:j", *flags)
        assert (code, "The judge failed" in err) == (1, True)
        server.reply = lambda body: "Verdict: right"
        assert counts(json.loads(cli("experiment", "--resume", json.loads(out)["id"], "--json")[1])) == [
            ("react", 1, 1)
        ]


def test_ticked_trials_give_their_experiment_s_results(playground, tmp_path):
    model = [[script_file(tmp_path, ("", "Final Answer: no")), None]]
    design = design_for(
        playground, sets.find(playground.store, "safety"), model=model, memory=["full", "window"]
    )
    study = study_of(playground.store, conduct(playground, design).id)
    ticked = study_of_runs(playground.store, [trial.run_id for trial in study.trials])
    assert len(ticked.settings) == 2
    assert {t.run_id: t.measures for t in ticked.trials} == {t.run_id: t.measures for t in study.trials}
