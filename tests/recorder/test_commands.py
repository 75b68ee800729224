import json
import shlex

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
    assert cli("diff", run["id"], out.split("Run ")[1][:12])[0] in (0, 1)
    assert cli("run", "Hi", "--agent", AGENT, "--strategy", "react")[0] == 2


def test_an_experiment_compares_agents(cli, provider, tmp_path):
    (tmp_path / "tasks.csv").write_text("task,expected\nRefund order 12,Refunded\n")
    agents = ("--agent", f"old={SHOP} Hello", "--agent", f"new={AGENT}")
    status, out, err = cli("experiment", "tasks.csv", *agents)
    assert status == 0, err
    assert [" 0%" in line for line in out.splitlines() if line.startswith(("old", "new"))][:2] in (
        [True, False],
        [False, True],
    ), out


def test_trace_takes_its_task_from_the_first_request_and_keeps_the_exit_status(cli, programs):
    status, out, _ = cli("trace", "--json", "--", *shlex.split(programs.write("ask('Hello'); sys.exit(3)")))
    run = json.loads(out)
    assert (status, run["task"], run["model_calls"], run["exit_status"]) == (3, "Hello", 1, 3)
