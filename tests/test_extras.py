import shlex
import sys
import tomllib

import pytest

from playground import extras
from tests.support import ROOT


def test_the_packages_are_those_of_the_project():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = project["optional-dependencies"]
    assert {name: declared[name] for name in declared.keys() - {"dev"}} == extras.EXTRAS
    assert extras.ENGINE in [requirement.partition(";")[0] for requirement in project["dependencies"]]


@pytest.mark.parametrize(
    ("has_pip", "installer"),
    [
        (True, ["/my env/python", "-m", "pip", "install"]),
        (False, ["uv", "pip", "install", "--python", "/my env/python"]),
    ],
)
def test_the_command_installs_into_the_running_environment(monkeypatch, has_pip, installer):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr(extras, "find_spec", lambda _: has_pip)
    words = shlex.shlex(extras.extra_command("pddl"), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    assert list(words) == [*installer, *extras.EXTRAS["pddl"]]
