"""What ships with the program, and the code in its docs."""

import re
import runpy
from dataclasses import replace

import pytest

from playground import samples
from playground.diagnosis.findings import findings
from playground.formatting import outcome
from playground.runtime.spec import BUILT_IN_MODEL
from playground.service import playground as service
from playground.service.registry import MEMORIES, STRATEGIES, TOOLS
from playground.service.specs import complete_spec, read_spec
from storage.runs import Query
from tests.support import ROOT, Script, in_turn

RECORDED = [example for example in samples.examples() if example.recording]


def test_the_examples_are_valid_and_use_everything_that_can_be_picked():
    specs = [complete_spec(example.spec) for example in samples.examples()]
    assert len(specs) >= 8 and specs[0].strategy == "plan-execute"
    assert {spec.strategy for spec in specs} == set(STRATEGIES)
    assert {spec.memory for spec in specs} == set(MEMORIES)
    assert {tool for spec in specs for tool in spec.tools} >= set(TOOLS)


@pytest.mark.parametrize("example", RECORDED, ids=lambda example: example.recording)
def test_a_recording_is_a_real_run_of_its_example_and_still_replays(playground, replay, example):
    samples.install_recordings(playground.store)
    (trace,) = [trace for trace in samples.recordings() if trace.run.name == example.title]
    assert (trace.run.origin, list(trace.run.models)) == ("recording", [BUILT_IN_MODEL])
    assert complete_spec(read_spec(trace.run.spec)) == complete_spec(example.spec)
    assert outcome(trace.run)[0] == example.outcome
    again = replay(trace).run
    assert (again.diverged, again.answer, again.verdict) == (False, trace.run.answer, trace.run.verdict)


def test_the_recordings_hold_a_plan_a_failure_and_a_pair_that_differs_only_in_memory():
    runs = [trace.run for trace in samples.recordings()]
    assert runs[0].spec["strategy"] == "plan-execute"
    assert any(run.status in ("failed", "stopped") for run in runs)
    right, wrong = (
        [run.spec | {"memory": "", "memory_options": ""} for run in runs if bool(run.correct) is v]
        for v in (True, False)
    )
    assert any(spec in right for spec in wrong)


@pytest.mark.parametrize("example", [one for one in RECORDED if one.mends], ids=lambda one: one.recording)
def test_the_recorded_fork_is_the_one_that_its_parent_s_finding_offers(playground, example):
    samples.install_recordings(playground.store)
    (fork,) = [trace.run for trace in samples.recordings() if trace.run.name == example.title]
    parent, _ = playground.store.runs.family(fork.id)
    finding = next(finding for finding in findings(playground.store, parent) if finding.put_back)
    assert (bool(parent.correct), fork.correct) == (False, True)
    assert (finding.step, finding.put_back) == (fork.forks[0].step, tuple(fork.forks[0].put_back))


def test_the_window_example_loses_its_fact_on_a_model_that_gets_no_worked_example(run):
    (spec,) = [example.spec for example in RECORDED if example.recording == "window"]
    replies = [
        f"Thought: I need its length.\nAction: search[{path}]" for path in ("Salt Road", "Pilgrim Way")
    ]
    model = Script(in_turn(*replies, "Final Answer: 25"))
    run(model, spec.task, memory=spec.memory, budget=spec.budget)
    seen = ["64 kilometres" in str(request.messages) for request in model.requests]
    assert seen[:3] == [False, True, False]


def test_a_new_recording_of_an_example_is_added_beside_the_one_that_a_person_has(playground, monkeypatch):
    first, *_ = samples.recordings()
    with monkeypatch.context() as patch:
        patch.setattr(samples, "recordings", lambda: [replace(first, run=replace(first.run, id="0ld"))])
        samples.install_recordings(playground.store)
    samples.install_recordings(playground.store)
    assert playground.store.state.get("recordings")[first.run.name] == first.run.id
    assert playground.store.runs.get("0ld").name == first.run.name


def test_a_deleted_recording_stays_deleted(playground):
    samples.install_recordings(playground.store)
    playground.store.runs.delete(samples.recordings()[0].run.id)
    samples.install_recordings(playground.store)
    assert playground.store.runs.count(Query()) == len(RECORDED) - 1


def test_the_program_in_the_docs_runs(monkeypatch, capsys, tmp_path):
    script = in_turn('Action: count_letter["strawberry", "r"]', "Final Answer: 3")
    model = Script(lambda request: script(request) if request.sampling.stop else "three")
    monkeypatch.setattr(service, "make_model", lambda *_: model)
    text = (ROOT / "docs/guides/extending.md").read_text(encoding="utf-8")
    (tmp_path / "documented.py").write_text(re.search(r"```python\n(.*?)```", text, re.S)[1])
    runpy.run_path(str(tmp_path / "documented.py"))
    assert capsys.readouterr().out == "finished 3\nfinished three\n"
    assert model.requests[1].messages[-1].content == "3"
