"""Fifty kills at random moments, on one database."""

import json
import os
import random
import sys
import time
from contextlib import suppress
from itertools import count

import pytest

from playground import RunSpec
from playground.cli import main
from playground.service.playground import Playground
from playground.traces.otlp.receiver import Receiver
from storage.runs import Query
from tests.storage.support import is_sound
from tests.support import PROCESSES, script_file
from tests.traces.support import forgetful_run, request_of


def work(kind, home, model, turn, pipe):
    """Says when it is under way, and then what it has been told is stored."""
    os.environ["PLAYGROUND_HOME"] = str(home)
    playground = Playground(home)
    receiver = Receiver(playground.store, live=True)
    if kind == "run":  # The first reading of a file is slow, and the kill would come before any run.
        playground.model(RunSpec(task="1+1?"), model)
    pipe.send(None)
    for i in count(turn * 10_000 + 1):
        if kind == "run":
            pipe.send((playground.wait(playground.start(RunSpec(task="1+1?", model=model))).id, 3))
        elif kind == "spans":
            for stored, span in enumerate(forgetful_run(i), 1):
                pipe.send((*receiver.take(request_of(span)), stored))
        else:
            sys.argv = ["", "experiment", "arithmetic", "--first", "4", "--model", model]
            main()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="fifty starts are slow without a fork server")
def test_nothing_acknowledged_is_lost_and_whatever_was_cut_short_resumes(playground, home, cli, tmp_path):
    model = script_file(
        tmp_path, ("Observation", "Final Answer: 2", 0.02), ("", "Action: calculator[1+1]", 0.02)
    )
    rng, told = random.Random(0), {}
    for turn in range(50):
        ours, theirs = PROCESSES.Pipe(duplex=False)
        kind = ("run", "experiment", "spans")[turn % 3]
        process = PROCESSES.Process(target=work, args=(kind, home, model, turn, theirs))
        process.start()
        theirs.close()
        ours.recv()
        time.sleep(rng.uniform(0, 0.8 if kind == "experiment" else 0.3))
        process.kill()
        process.join()
        with ours, suppress(EOFError):
            while True:
                told.update([ours.recv()])

    store = playground.store
    assert is_sound(home / "runs.db")
    assert told and all(len(store.trace(id).steps) >= steps for id, steps in told.items())
    cut_short = [run for run in store.runs.find(Query(limit=10**6)) if run.status == "interrupted"]
    assert cut_short and {playground.wait(playground.resume(run.id)).answer for run in cut_short} == {"2"}
    for experiment in store.experiments.all():
        found = json.loads(cli("experiment", "--resume", experiment.id, "--json")[1])
        assert (found["status"], found["configs"][0]["runs"]) == ("finished", 4)
    assert not [run for run in store.runs.find(Query(hidden=True, limit=10**6)) if run.busy]
