import io
import json
import signal
import socket
import subprocess
import sys

import pytest

from playground.cli.serve import listen
from storage import Store
from storage.runs import Query
from tests.loopback import Loopback, dead_url, error
from tests.support import APP, ROOT, script_file, until

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def model(tmp_path):
    return script_file(
        tmp_path, ("Observation: 87", "Final Answer: 87"), ("12*7+3", "Action: calculator[12*7+3]")
    )


def test_a_run_is_printed_listed_shown_and_replayed_as_json(cli, model, tmp_path):
    code, out, err = cli("run", "What is 12*7+3?", "--model", model, "--expect", "88", "--json")
    run = json.loads(out)
    assert (code, run["status"], run["answer"], run["correct"], run["error"]) == (
        0,
        "finished",
        "87",
        False,
        None,
    )
    assert (run["model_calls"], run["tool_calls"]) == (2, 1)
    assert run["new_tokens"] == run["input_tokens"] + run["output_tokens"] > 0
    assert "not a real model" in run["model"] and "calculator" in err
    fields = ("number", "kind", "name", "input", "output", "error")
    assert [run["steps"][1][name] for name in fields] == [
        2,
        "tool",
        "calculator",
        '{"expression": "12*7+3"}',
        "87",
        None,
    ]
    assert json.loads(cli("show", run["id"][:6], "--json")[1]) == run
    assert [found["id"] for found in json.loads(cli("runs", "--search", "what", "--json")[1])] == [run["id"]]
    assert json.loads(cli("runs", "--search", "zebra", "--json")[1]) == []

    (tmp_path / "script.json").unlink()
    code, out, _ = cli("replay", run["id"], "--json")
    assert (code, json.loads(out)["answer"], json.loads(out)["new_tokens"]) == (0, "87", 0)
    assert len(json.loads(cli("runs", "--limit", 1, "--json")[1])) == 1


def test_a_replay_that_diverges_exits_1(cli, model, home):
    run_id = json.loads(cli("run", "12*7+3", "--model", model, "--json")[1])["id"]
    Store(home / "runs.db").db.execute("UPDATE steps SET request_hash = 'other' WHERE number = 3")
    code, out, _ = cli("replay", run_id)
    assert code == 1 and "diverged at step 3" in out


def test_a_run_that_does_not_finish_exits_1(cli, model):
    code, out, _ = cli("run", "12*7+3", "--model", model, "--max-steps", 1, "--json")
    assert (code, json.loads(out)["status"], len(json.loads(out)["steps"])) == (1, "stopped", 2)


def test_options_reach_the_strategy_and_the_memory(cli, model):
    flags = [
        "--option",
        "retries=0",
        "--memory",
        "Summary",
        "--option",
        "memory.prompt=a=b",
        "--tools",
        "sql, calculator",
    ]
    spec = json.loads(cli("run", "12*7+3", "--model", model, *flags, "--json")[1])["spec"]
    assert (spec["options"]["retries"], spec["memory_options"]["prompt"]) == (0, "a=b")
    assert (spec["memory"], spec["tools"]) == ("summary", ["sql", "calculator"])


@pytest.mark.parametrize(
    ("what", "name"), [("strategies", "plan-execute"), ("memories", "window"), ("tools", "sql")]
)
def test_list_says_what_can_be_picked(cli, what, name):
    listed = json.loads(cli("list", what, "--json")[1])
    assert name in [entry["name"] for entry in listed]
    assert all(set(entry) == {"name", "description"} and entry["description"] for entry in listed)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "  "], "task is empty"),
        (["run", "x" * 100_001], "100,001 characters; the limit is 100,000"),
        (["run", "x", "--strategy", "guess"], "no strategy named 'guess'. Pick from: react"),
        (["run", "x", "--memory", "elephant"], "no memory named 'elephant'"),
        (["run", "x", "--tools", "search,hammer"], "no tool named 'hammer'"),
        (["run", "x", "--model", "gpt-4"], "no model 'gpt-4'"),
        (["run", "x", "--model", "local:no/such/folder"], "not a GGUF file, a folder, or a hub id"),
        (["run", "x", "--model", "script:missing.json"], "Cannot read the script missing.json"),
        (["run", "x", "--model", "openai:gpt-4"], "OPENAI_API_KEY"),
        (["run", "x", "--model", "openai:m", "--base-url", "localhost:8000"], "not an address"),
        (["run", "x", "--model", "openai:m", "--base-url", f"http://me:{KEY}@127.0.0.1/v1"], "must not hold"),
        (["run", "x", "--base-url", "http://127.0.0.1/v1"], "base URL is for a server"),
        (["run", "x", "--key-env", KEY], "not set"),
        (["run", "x", "--option", "colour=red"], "'colour' is unknown"),
        (["run", "x", "--option", "retries=many"], "'retries' should be a valid integer"),
        (["run", "x", "--option", "retries"], "name=value"),
        (["run", "x", "--budget", "0"], "--budget"),
        (["run", "x", "--max-seconds", "nan"], "seconds"),
        (["show", "nope"], "no run with the id 'nope'"),
        (["replay", "nope"], "no run with the id 'nope'"),
        (["serve", "--host", "0.0.0.0"], "PLAYGROUND_PASSWORD"),
    ],
)
def test_wrong_use_exits_2_names_the_cause_and_stores_nothing(cli, arguments, cause):
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "") and cause in err and KEY not in err
    assert cli("runs", "--json")[1] == "[]\n"


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, _, err = cli("serve", "--port", taken.getsockname()[1])
    assert code == 2 and "--port" in err


def test_the_servers_connections_send_short_answers_at_once():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_dead_server_fails_the_run_with_its_address(cli):
    with dead_url() as url:
        code, out, _ = cli("run", "x", "--model", "openai:m", "--base-url", url, "--json")
    assert (code, json.loads(out)["status"]) == (1, "failed") and url in json.loads(out)["error"]


def test_a_wrong_key_is_named_as_the_cause_and_reaches_no_file_or_output(cli, home, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    with Loopback(lambda _: error(401, f"Incorrect API key: {KEY}")) as server:
        code, out, err = cli(
            "run", "x", "--model", "openai:m", "--base-url", server.url, "--key-env", "MY_KEY"
        )
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert code == 1 and "key" in out and KEY not in out + err
    assert not any(KEY.encode() in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_a_models_text_cannot_drive_the_terminal(cli, tmp_path):
    _, out, err = cli("run", "x", "--model", script_file(tmp_path, ("", "\x1b[2J[bold]hi")))
    assert "\\x1b[2J[bold]hi" in out and "\x1b" not in out + err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("how", "status"), [("SIGKILL", "interrupted"), ("SIGINT", "stopped"), (None, "stopped")]
)
def test_another_process_sees_a_run_as_live_until_it_dies_or_is_stopped(home, tmp_path, how, status):
    model = script_file(tmp_path, ("Observation", "Never.", 600), ("", "Action: calculator[1+1]"))
    process = subprocess.Popen(
        [*APP, "run", "x", "--model", model],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # A suite started in the background inherits an ignored SIGINT, and would pass it on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        store = Store(home / "runs.db")
        (run,) = until(lambda: [run for run in store.runs.find(Query()) if run.model_calls == 2])
        assert Store(home / "runs.db").runs.get(run.id).status == "running"
        process.send_signal(getattr(signal, how)) if how else store.runs.request_stop(run.id)
        process.wait(60)
    finally:
        process.kill()
        process.wait()
    trace = store.trace(run.id)
    assert (trace.run.status, [step.status for step in trace.steps]) == (status, ["done", "done", "stopped"])


def test_importing_does_nothing_and_the_command_line_needs_no_gradio(home):
    code = "import sys, playground.cli.output; playground.run\n"
    code += "print({'gradio', 'openai', 'plotly'} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, check=True)
    assert (done.stdout, home.exists()) == ("set()\n", False)


def test_a_tools_file_a_follow_up_and_what_if(cli, tmp_path):
    (tools := tmp_path / "mine.py").write_text(
        'def shout(text: str) -> str:\n    """Shouts."""\n    return text.upper()'
    )
    model = script_file(
        tmp_path,
        ("HO", "Final Answer: HO"),
        ("HI", "Final Answer: HI"),
        ("hi", "Action: shout[hi]"),
        ("ho", "Action: shout[ho]"),
    )
    own = ("--tools-file", tools, "--json")
    listed = {tool["name"]: tool["description"] for tool in json.loads(cli("list", "tools", *own)[1])}
    assert listed["shout"] == "Shouts." and listed["weather"].endswith("Uses the network.")
    first = json.loads(cli("run", "hi", "--model", model, *own)[1])
    second = json.loads(cli("follow-up", first["id"], "ho", "--expect", "ho", *own)[1])
    assert (second["correct"], second["parent_id"], second["model_calls"]) == (True, first["id"], 4)
    estimate = json.loads(cli("what-if", second["id"], "--json")[1])
    assert estimate["input_tokens"] == second["input_tokens"]


def test_an_uploaded_table_is_queried_and_the_provider_is_named(cli, tmp_path):
    (tmp_path / "pets.csv").write_text("name;age\nBo;3\nRex;4\n")
    assert cli("upload", tmp_path / "pets.csv")[:2] == (0, "table     pets.csv\n")
    model = script_file(tmp_path, ("7", "Final Answer: 7"), ("", "Action: sql[SELECT sum(age) FROM pets]"))
    code, out, err = cli("run", "Sum.", "--model", model, "--tools", "sql", "--table", "pets.csv")
    assert code == 0 and "Answer: 7" in out and "goes to no one" in err


def test_a_terminal_is_asked_for_each_step_and_for_approval(cli, tmp_path, monkeypatch):
    typed = io.StringIO("\nc\n{broken\nNot that one.\n")
    typed.isatty = lambda: True
    monkeypatch.setattr(sys, "stdin", typed)
    model = script_file(tmp_path, ("Not that one.", "Final Answer: kept"), ("", "Action: delete_file[a]"))
    _, out, err = cli("run", "Tidy.", "--model", model, "--tools", "delete_file", "--step", "--json")
    assert json.loads(out)["answer"] == "kept"
    assert err.count("Paused before") == 2 and "not valid JSON" in err


def test_a_run_is_diagnosed_forked_and_resumed(cli, tmp_path):
    model = script_file(
        tmp_path,
        ("review|went wrong", "Step 3\nQuote: Answer: 8368\nWhy: It miscopies, as does step 9."),
        ("Observation: 8638", "Final Answer: 8368"),
        ("Observation: 5", "Final Answer: 5"),
        ("", "Action: calculator[1234*7]"),
    )
    stopped = json.loads(cli("run", "What is 1234*7?", "--model", model, "--max-steps", 1, "--json")[1])
    code, out, _ = cli("resume", stopped["id"], "--json")
    run = json.loads(out)
    assert (code, run["answer"], [step["reused"] for step in run["steps"]]) == (
        0,
        "8368",
        [True, True, False],
    )

    code, out, err = cli("diagnose", run["id"], "--expect", "8638", "--blame", "--explain", "--json")
    found = json.loads(out)
    assert (code, found["correct"], found["findings"][0]["step"]) == (0, False, 3)
    assert "too thin" in found["blame"]["message"] and "model calls" in err
    assert found["opinion"]["unknown_steps"] == [9]
    assert (found["opinion"]["step"], found["opinion"]["quote"]) == (3, "Answer: 8368")
    assert "prompt tokens" in err
    assert f"fork {run['id']} --step 3" in cli("diagnose", run["id"])[1]

    fork = json.loads(cli("fork", run["id"], "--step", 2, "--output", "5", "--json")[1])
    assert (fork["answer"], fork["steps"][1]["output"], fork["parent_id"]) == ("5", "5", run["id"])
    for flags, cause in (
        (["--step", 9], "no step 9"),
        (["--step", 1, "--arguments", "{}"], "has no arguments"),
        (["--step", 3, "--put-back", 2], "left nothing from step 2"),
    ):
        code, _, err = cli("fork", run["id"], *flags)
        assert (code, cause in err) == (2, True)
    assert len(json.loads(cli("runs", "--json")[1])) == 3
