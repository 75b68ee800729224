"""The table of commands, which imports only the command that is run."""

import subprocess
import sys

import pytest

from playground.cli.app import COMMANDS
from tests.support import ROOT

LOADED = """
import atexit, sys
from playground.cli import main

atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


def modules_loaded_by(*arguments):
    command = [sys.executable, "-c", LOADED, *arguments]
    return set(subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True).stderr.split())


def test_help_imports_no_command_and_a_listing_imports_no_strategy():
    assert not {"storage", "playground.cli.options", "pydantic"} & modules_loaded_by("--help")
    assert "gradio" not in modules_loaded_by("serve", "--help")
    loaded = modules_loaded_by("runs")
    assert "playground.cli.history" in loaded
    assert not {"playground.service.playground", "playground.runtime.spec", "playground.ui"} & loaded


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_is_listed_and_has_its_own_help(cli, name):
    assert f"\n  {name} " in cli("--help")[1]
    status, out, _ = cli(name, "--help")
    assert status == 0 and out.startswith(f"Usage: agent-playground {name} [OPTIONS]")


def test_a_misspelt_command_gets_a_suggestion(cli):
    status, _, error = cli("diagnoze")
    assert status == 2 and "Did you mean 'diagnose'?" in error
