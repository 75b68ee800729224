"""The distribution, installed away from the checkout. Its dependencies are this environment's."""

import json
import os
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.support import ROOT, script_file, serving_command

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]


def from_wheel(folder):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("agent_run_playground-*.whl"))


def from_git(folder):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_the_installed_command_runs_a_task_and_serves_the_page(source, tmp_path, home):
    target = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", target, source(tmp_path)], check=True)
    assert {path.name for path in target.iterdir() if not path.suffix} == {"bin", "playground", "storage"}
    command, env = [target / "bin" / "agent-playground"], {"PYTHONPATH": str(target)}
    model = script_file(tmp_path, ("Observation", "Final Answer: found"), ("", "Action: search[Arden]"))
    done = subprocess.run(
        [*command, "run", "Arden?", "--model", model, "--json"],
        env=os.environ | env,
        cwd=tmp_path,
        capture_output=True,
    )
    assert "Arden" in json.loads(done.stdout)["steps"][1]["output"]
    with (
        serving_command(command, home, cwd=tmp_path, **env) as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as client,
    ):
        assert "Agent Playground" in client.get("/").text
        assert client.get("/inspector/js/run.js").status_code == 200
