import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from playground import results, samples
from playground.diagnosis import findings
from playground.models.scripted import LABEL
from playground.runtime.limits import Totals
from playground.service import teams
from playground.service.specs import complete_spec, read_spec
from playground.traces import native_json
from playground.traces.exporters import EXPORTS, export
from playground.ui.views.run import run_view
from storage import Store
from storage.migrations import MIGRATIONS
from storage.runs import Query
from tests.releases.contents import contents
from tests.support import in_turn, steps_of

FILES = sorted(Path(__file__).parent.glob("*.db"))
ALL = Query(hidden=True, limit=1000)


@pytest.fixture(params=FILES, ids=lambda file: file.stem)
def released(request):
    return request.param


@pytest.fixture
def home(home, released):
    """So `playground` opens a copy."""
    home.mkdir()
    shutil.copyfile(released, home / "runs.db")
    return home


def as_far_as(now, then):
    """Without the fields that records have gained since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: as_far_as(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(as_far_as, now, then))
    return now


def test_all_that_it_holds_reads_as_it_did_in_its_release(playground, released):
    store, then = playground.store, json.loads(released.with_suffix(".json").read_bytes())
    assert as_far_as(contents(store), then) == then
    assert [run.name for run in store.runs.find(Query(search="miscounted"))] == ["Miscounted"]
    assert [found.file for found in store.uploads.by_words("Farm", ["speckled"], 5)] == ["hens.md"]


def test_its_partial_totals_are_marked_as_in_a_new_run(playground):
    for run in playground.store.runs.find(ALL):
        totals = Totals.of(playground.store.steps.all(run.id))
        assert (run.uncounted_calls, run.unpriced_calls) == (totals.uncounted_calls, totals.unpriced_calls)


def test_its_runs_know_why_they_ended_in_the_database_and_in_an_export(playground, released, tmp_path):
    def endings(store):
        return {run.id: (run.end_reason, run.limit_reached) for run in store.runs.find(ALL)}

    then = json.loads(released.with_suffix(".json").read_bytes())
    runs = [{"trace": trace} for name, trace in then.items() if name.startswith("run ")]
    imported = Store(tmp_path / "imported.db")
    native_json.load(imported, {"format": native_json.FORMAT, "version": 1, "runs": runs})
    assert endings(imported) == endings(playground.store)
    assert set(endings(imported).values()) == {(None, None), ("limit", "model_calls")}


def test_the_shipped_recordings_know_why_they_ended():
    traces = [*samples.recordings(), *(trace for _, trace in samples.recorded_experiment().trials)]
    assert {trace.run.end_reason for trace in traces if trace.run.error} == {"agent"}


def test_its_runs_replay(playground, replay):
    def outline(trace):
        return trace.run.status, trace.run.answer, [(s.id, s.status, s.output) for s in trace.steps]

    traces = [playground.store.trace(run.id) for run in playground.store.runs.find(ALL) if run.repeatable]
    assert {"live", "fork", "follow-up", "resume", "trial"} <= {trace.run.origin for trace in traces}
    for trace in traces:
        again = replay(trace)
        assert not again.run.diverged and outline(again) == outline(trace)


@pytest.mark.slow
def test_its_runs_and_experiment_can_be_shown_and_exported(playground):
    store = playground.store
    runs = store.runs.find(ALL)
    for run in runs:
        assert LABEL in run.model and run_view(store.trace(run.id), 500)
    (marked,) = (run for run in runs if run.cause)
    assert "It took 8 for 7." in findings.findings(store, marked)[0].message
    for name in EXPORTS:
        assert b"How many eggs" in export(store, name, [run.id for run in runs])
    (experiment,) = store.experiments.all()
    configs = results.document(results.results(results.study_of(store, experiment.id)))["configs"]
    assert [(config["correct"], config["runs"]) for config in configs] == [(1, 2), (1, 2)]


def test_a_new_run_can_use_its_settings_uploads_and_memories(playground, run):
    assert complete_spec(read_spec(playground.store.saved.get("Eggs"))).memory == "window"
    assert teams.find(playground.store, "Ours").roles
    actions = ("search[poultry]", "sql[SELECT sum(boxes) FROM boxes]", "recall[eggs in a box]")
    script = in_turn(*(f"Action: {action}" for action in actions), "Final Answer: Done.")
    trace = run(script, tools=["search", "sql", "recall"], documents="Farm", table="boxes.csv")
    found, summed, recalled = (step.output.content for step in steps_of(trace, "tool"))
    assert "eleven speckled hens" in found and "10" in summed and "7 eggs" in recalled


def test_the_newest_has_the_present_schema_and_a_row_in_every_table():
    with closing(sqlite3.connect(f"{FILES[-1].as_uri()}?immutable=1", uri=True)) as db:
        applied = {name for (name,) in db.execute("SELECT name FROM _sqlite_migrations")}
        assert applied == MIGRATIONS.keys(), "Write one for the new schema: see docs/reference/database.md."
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        assert [name for name in tables if not any(db.execute(f"SELECT 1 FROM {name}"))] == []
