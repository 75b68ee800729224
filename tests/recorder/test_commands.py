import json
import shlex

from storage import Store
from storage.runs import Query
from tests.recorder.support import SHOP

AGENT = f"{SHOP} {{task}}"


def test_a_run_is_made_and_rerun_only_with_its_command(cli, provider):
    status, out, _ = cli("run", "Refund order 12", "--agent", AGENT, "--expect", "Refunded", "--json")
    run = json.loads(out)
    assert (status, run["correct"], run["strategy"], run["exit_status"]) == (0, True, "agent:shop_agent", 0)
    assert not any(run["spec"]["limits"].values())
    status, _, err = cli("replay", run["id"])
    assert status == 2 and "never run" in err and "shop_agent.py" in err
    fork = ("fork", run["id"], "--step", 2, "--output", "Order not found", "--agent", AGENT)
    status, _, err = cli(*fork)
    assert status == 2 and "step 4: refund_order" in err and "--allow-irreversible" in err
    status, out, _ = cli(*fork, "--allow-irreversible")
    assert status == 0 and "Answer: Result: Order not found" in out
    assert "Order not found" in cli("diff", run["id"], out.split("Run ")[1][:12])[1]
    assert cli("run", "Hi", "--agent", AGENT, "--strategy", "react")[0] == 2


def test_an_experiment_compares_agents(cli, provider, home, tmp_path):
    (tmp_path / "tasks.csv").write_text("task,expected\nRefund order 12,Refunded\n")
    agents = ("--agent", f"old={SHOP} Hello", "--agent", f"new={AGENT}")
    status, _, err = cli(
        "experiment", "tasks.csv", *agents, "--answer-from", "stdout", "--scorer", "contains"
    )
    assert status == 0, err
    store = Store(home / "runs.db")
    assert [
        setting.label for setting in store.experiments.design(store.experiments.all()[0].id).settings
    ] == ["old", "new"]
    assert {
        run.spec["strategy"]: (run.answer, run.correct) for run in store.runs.find(Query(hidden=True))
    } == {
        "agent:old": ("Agent: Result: Hello", False),
        "agent:new": ("Agent: Result: Refunded", True),
    }


def test_a_cap_that_cannot_be_kept_stops_an_experiment(cli, provider, tmp_path):
    (tmp_path / "tasks.csv").write_text("task,expected\nHello,Hello\nBye,Bye\n")
    status, _, err = cli("experiment", "tasks.csv", "--agent", AGENT, "--cap", 1)
    assert status == 1 and "cap cannot be kept" in err and len(provider.requests) == 1


def test_trace_takes_its_task_from_the_first_request_and_keeps_the_exit_status(cli, programs):
    status, out, _ = cli("trace", "--json", "--", *shlex.split(programs.write("ask('Hello'); sys.exit(3)")))
    run = json.loads(out)
    assert (status, run["task"], run["model_calls"], run["exit_status"]) == (3, "Hello", 1, 3)
    status, out, _ = cli("trace", "--json", "--", *shlex.split(programs.write("ask('Hi'); sys.exit(130)")))
    assert (status, json.loads(out)["status"]) == (130, "stopped")
