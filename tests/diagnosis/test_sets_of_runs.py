"""The rules over whole sets of runs: recorded, planted, poor, stopped and large."""

from dataclasses import replace

import pytest

from benchmarks.planted.runs import NO_RULE, outcomes, play
from playground import add_tool
from playground.config import ASSETS
from playground.diagnosis.rules import KINDS, changes
from playground.service.registry import STRATEGIES
from storage.records import Trace, decode
from tests.diagnosis.support import act, answer, checked, outline, says


def recording(name):
    return decode((ASSETS / "recordings" / f"{name}.json").read_bytes(), Trace)


def test_the_recorded_failure_opens_on_the_fact_that_was_dropped():
    trace, fact = recording("window"), "64 kilometres"
    first = checked(trace)[0]
    assert (first.kind, first.step) == ("lost-fact", 5)
    assert fact in first.message
    assert [fact in e.message.content for e in trace.entries if e.position in first.put_back] == [True]


@pytest.mark.parametrize("name", ["full", "plan", "summary"])
def test_a_right_recording_has_no_finding_even_with_no_verdict(name):
    trace = recording(name)
    unjudged = replace(trace.run, verdict=None, spec=trace.run.spec | {"expected": None})
    assert outline(trace) == outline(replace(trace, run=unjudged)) == []


@pytest.mark.slow
def test_planted_faults_are_named_first_and_sound_runs_left_alone(playground):
    played = [one for one in outcomes(playground, each=4) if one.fault not in NO_RULE]
    faulty, sound = [one for one in played if one.fault], [one for one in played if not one.fault]
    assert len(faulty) >= 80
    assert sum(one.hit for one in faulty) >= 0.9 * len(faulty)
    assert sum(bool(one.findings) for one in sound) <= 0.1 * len(sound)
    assert all(one.trace.run.status == "finished" and one.trace.run.correct is not False for one in sound)
    assert {finding.kind for one in played for finding in checked(one.trace)} == KINDS.keys() - changes.KINDS


def test_live_and_tried_and_stopped_runs_have_no_finding(run):
    trace = run(says(act("search[cargo]")), limits={"model_calls": 1})
    assert outline(trace) == [("limit", 2)]
    for change in ({"status": "running"}, {"spec": {"try_tool": "search"}}, {"end_reason": "request"}):
        assert outline(replace(trace, run=replace(trace.run, **change))) == []


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_poor_replies_are_explained_in_every_strategy(run, strategy):
    for reply in ("", "Final Answer: 7", "1e999 / 0 = 9" + "9" * 400 + "\nAction: x["):
        trace = run(lambda _, reply=reply: reply, strategy=strategy, expected="41")
        assert checked(trace)
        ended = {"status": "interrupted", "end_reason": "interrupted", "error": "It ended."}
        stopped = replace(trace.run, answer=None, verdict=None, **ended)
        for kept in {0, 1, len(trace.steps) // 2}:
            assert checked(replace(trace, run=stopped, steps=trace.steps[:kept]))[0].kind == "fault"


@pytest.mark.parametrize("fault", ["window", "wrong operation", "loop", "injection"])
def test_step_ids_need_not_be_paths(playground, fault):
    outcome = play(playground, fault, "best-of-n", 1)
    names = {step.id: f"span-{-step.number}" for step in outcome.trace.steps}
    steps = tuple(replace(s, id=names[s.id], parent_id=names.get(s.parent_id)) for s in outcome.trace.steps)
    assert checked(replace(outcome.trace, steps=steps)) == outcome.findings != ()


@pytest.mark.slow
def test_a_fact_is_found_in_a_result_of_five_megabytes(run):
    rows = "".join(f"Row {n} holds nothing of note at all, as the clerk found.\n" for n in range(45_000))

    def dump() -> str:
        """Gives everything."""
        return f"{rows}The toll is 987,654.\n{rows}"

    add_tool(dump, characters=10**7)
    settings = {"tools": ["dump"], "memory": "window", "budget": 2000, "expected": "987654"}
    trace = run(says(act("dump[]"), answer("I cannot tell.")), "What is the toll?", **settings)
    assert outline(trace) == [("lost-fact", 3)]
