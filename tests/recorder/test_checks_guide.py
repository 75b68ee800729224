"""The examples of docs/guides/checks.md, run as they are written, on an agent and a provider of our own."""

import re
import runpy
import shlex
import sqlite3
import sys
from contextlib import closing
from xml.etree import ElementTree

import pytest
import yaml

from playground.recorder import session
from tests.recorder.support import HERE, answer, last_text
from tests.support import ROOT

GUIDE = (ROOT / "docs/guides/checks.md").read_text(encoding="utf-8")
PYTHON_AGENT = f"{sys.executable} -S agent.py".replace("\\", "/")
AGENT = f"""
import sqlite3, sys
sys.path.insert(0, {str(HERE)!r})
import shop_agent

def refund(name, arguments):
    with sqlite3.connect("shop.db") as db:
        db.execute("CREATE TABLE IF NOT EXISTS refunds (arguments)")
        db.execute("INSERT INTO refunds VALUES (?)", [arguments])
    return "Refunded"

shop_agent.tool, history = refund, []
for task in sys.argv[1:] or sys.stdin:
    history.append({{"role": "user", "content": task.strip()}})
    while shop_agent.chat(history) is None:
        pass
"""


def example(language, holding=""):
    blocks = re.findall(rf"```{language}\n(.*?)```", GUIDE, re.S)
    return next(block for block in blocks if holding in block).replace("python agent.py", PYTHON_AGENT)


@pytest.fixture(params=["A17", "A71"])
def order(request, provider, tmp_path, monkeypatch):
    """Lays out the guide's files, and returns the order that the model will refund."""
    monkeypatch.setattr(session, "QUIET_SECONDS", 0.05)
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "refunds.json").write_text(example("json"))
    (tmp_path / "checks.py").write_text(example("py", "def reset"))
    with closing(sqlite3.connect(tmp_path / "fresh.db")) as db:
        db.execute("CREATE TABLE refunds (arguments)")

    def reply(body):
        call = "refund_order" if "A17" in last_text(body) else None
        return answer(body, "" if call else "Yes.", call, {"order": request.param})

    provider.reply = reply
    return request.param


def test_the_pytest_example_passes_only_for_the_right_order(order, tmp_path):
    (tmp_path / "example.py").write_text(example("py", "def test_"))
    test = runpy.run_path("example.py")["test_a_broken_lamp_is_refunded"]
    if order == "A17":
        test()
    else:
        with pytest.raises(AssertionError, match=r'order "A71".*expects "A17"'):
            test()


def test_the_ci_job_fails_only_for_the_wrong_order(order, cli):
    (job,) = yaml.safe_load(example("yaml")).values()
    status, _, error = cli(*shlex.split(job["script"][-1])[1:])
    totals = ElementTree.parse(job["artifacts"]["reports"]["junit"]).getroot().attrib
    wrong = order != "A17"
    assert (status, totals["tests"], totals["failures"]) == (wrong, "3", str(3 * wrong)), error
