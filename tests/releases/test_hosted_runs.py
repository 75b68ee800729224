"""Runs that the release with schema m009 made through Chat Completions fork through today's APIs.

`hosted/m009.db` was written by that release, with the addresses of its `anthropic` and `openai` presets set
to a loopback server. Each of its runs asks the calculator for 12*7+3 and answers 87.
"""

import json
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from playground.models.remote.endpoints import PRESETS
from playground.service.edits import Edit
from storage.runs import Query
from tests.loopback import Loopback
from tests.models.anthropic.support import Claude, text
from tests.models.openai.support import KEY
from tests.models.openai.test_responses import events, said


@pytest.fixture
def home(home):
    home.mkdir()
    shutil.copyfile(Path(__file__).parent / "hosted/m009.db", home / "runs.db")
    return home


CLAUDE = Claude(lambda _: [text("Final Answer: 99")])


@pytest.mark.parametrize(
    ("prefix", "strategy", "path", "reply"),
    [
        ("anthropic", "react", "/v1/messages", CLAUDE),
        ("anthropic", "function-calling", "/v1/messages", CLAUDE),
        ("openai", "react", "/v1/responses", lambda _: events(said("Final Answer: 99"))),
    ],
)
def test_a_stored_run_replays_and_forks(playground, monkeypatch, strategy, prefix, path, reply):
    import_module(prefix)  # On a busy machine, the client's import alone can outlast the waits below.
    runs = playground.store.runs.find(Query())
    (run,) = [r for r in runs if r.spec["model"].startswith(prefix) and r.spec["strategy"] == strategy]
    assert {
        step.detail.wire.api for step in playground.store.trace(run.id).steps if step.kind == "model"
    } == {"chat"}
    with Loopback(reply) as server:
        monkeypatch.setitem(PRESETS, prefix, replace(PRESETS[prefix], base_url=server.url))
        replayed = playground.wait(playground.replay(run.id), 60)
        fork = playground.wait(playground.fork(run.id, 2, Edit(output="99"), KEY), 60)
    assert (replayed.answer, fork.error, fork.answer) == (run.answer, None, run.answer.replace("87", "99"))
    (seen,) = server.requests
    assert seen.path == path and "12*7+3" in json.dumps(seen.body.get("messages", seen.body.get("input"))[-2])
