"""Stored findings, and what a person adds to them."""

import pytest

from playground.analysis.runs import opening_step
from playground.diagnosis import findings, rules
from playground.errors import UsageError
from playground.service.edits import Edit
from storage.runs import Query
from tests.support import Script, calls, in_turn

MISCOPY = in_turn("Action: calculator[1234*7]", "Final Answer: 8368")
SOUND = in_turn("Action: calculator[1234*7]", "Final Answer: 8638")


def found(playground, trace):
    return findings.findings(playground.store, playground.store.runs.get(trace.run.id))


@pytest.mark.parametrize(
    ("strategy", "call"),
    [
        ("react", "Action: calculator[1234*7]"),
        ("function-calling", calls(("calculator", {"expression": "1234*7"}))),
    ],
)
def test_arguments_that_a_person_edited_are_not_held_against_the_model(playground, run, strategy, call):
    model = Script(in_turn(call, "Final Answer: 39039"))
    parent = run(model, "1234*7?", strategy=strategy)
    fork = playground.fork(parent.run.id, 2, Edit(arguments='{"expression": "5577*7"}'), model=model)
    assert findings.findings(playground.store, playground.wait(fork)) == ()


def test_runs_are_filtered_by_their_findings(playground, run):
    wrong, sound = run(MISCOPY, "1234*7?", expected="8638"), run(SOUND, "1234*7?", expected="8638")
    findings.catch_up(playground.store, hidden=False, seconds=600)
    (first, *_) = found(playground, wrong)
    assert opening_step(wrong, [first]) == first.step == 3
    for finding, runs in ((first.kind, [wrong]), ("any", [wrong]), ("none", [sound]), ("marked", [])):
        assert playground.store.runs.find(Query(finding=finding)) == [trace.run for trace in runs]


def test_findings_are_kept_until_the_rules_change(playground, run, monkeypatch):
    trace = run(MISCOPY, "1234*7?")
    before = found(playground, trace)
    monkeypatch.setattr(rules, "diagnose", lambda *_: ())
    assert found(playground, trace) == before != ()
    monkeypatch.setattr(rules, "RULES_VERSION", rules.RULES_VERSION + 1)
    assert found(playground, trace) == ()


def test_the_right_answer_given_afterwards_judges_the_run_and_renews_its_findings(playground, run):
    trace = run(
        in_turn("Action: search[Arden cargo tonnes]", "Final Answer: I cannot tell."), "Cargo at Arden?"
    )
    before = found(playground, trace)
    findings.give_answer(playground.store, trace.run.id, "5,200")
    assert playground.store.runs.get(trace.run.id).correct is False
    assert found(playground, trace) != before
    with pytest.raises(UsageError, match="empty"):
        findings.give_answer(playground.store, trace.run.id, " ")


def test_a_marked_cause_comes_first_with_its_note(playground, run):
    trace = run(MISCOPY, "1234*7?")
    findings.remark(playground.store, trace.run.id, 1, "Wrong sum.", True)
    findings.remark(playground.store, trace.run.id, 2, "Fine.", False)
    first = found(playground, trace)[0]
    assert (first.kind, first.step, first.message.endswith("Wrong sum.")) == ("marked", 1, True)
    findings.remark(playground.store, trace.run.id, 1, "", False)
    stored = playground.store.runs.get(trace.run.id)
    assert (stored.cause, stored.remarks) == (None, {2: "Fine."})
    with pytest.raises(UsageError, match="no step 9"):
        findings.remark(playground.store, trace.run.id, 9, "x", None)
