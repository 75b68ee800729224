"""Stored findings, what a person adds to them, and a model's opinion."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.analysis.runs import opening_step
from playground.diagnosis import explain, findings, rules
from playground.errors import UsageError
from playground.service.edits import Edit
from storage.runs import Query
from tests.support import Script, calls, in_turn, last_of, results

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
    monkeypatch.setattr(rules, "diagnose", lambda trace: ())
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


def test_a_long_run_is_explained_in_parts_by_a_hidden_run(playground, run):
    def long(request):
        count = len(results(request))
        return f"Thought: {'on ' * 190}\nAction: calculator[{count}+1]" if count < 60 else "Final Answer: 1"

    trace, model = run(long, limits={"model_calls": 70}), Script(lambda _: "Step 3 and step 900.")
    opinion = playground.wait(explain.explain(playground, trace.run.id, model=model))
    read = "".join(map(last_of, model.requests))
    assert len(model.requests) > 1
    assert all(f"Step {step.number} (" in read for step in trace.steps)
    assert "earlier steps: Step 3" in last_of(model.requests[-1])
    pieces = explain.split_step_references(opinion.answer, {step.number for step in trace.steps})
    assert [(piece.step, piece.exists) for piece in pieces if piece.step] == [(3, True), (900, False)]
    assert playground.store.runs.find(Query()) == [trace.run]
    with pytest.raises(UsageError, match="only explains"):
        playground.fork(opinion.id, 1)


@pytest.mark.parametrize(
    ("text", "steps"),
    [("Steps 2, 4 and 6 to 8", [2, 4, 6, 8]), ("In step #3, 4,210 was lost", [3]), ("It took 5 steps.", [])],
)
def test_the_steps_that_an_opinion_names(text, steps):
    assert [piece.step for piece in explain.split_step_references(text, ()) if piece.step] == steps


@given(st.lists(st.sampled_from(["step", "Steps", " ", "1", "20", ",", "and", "-", "x", "٣"])).map("".join))
def test_an_opinion_s_pieces_are_its_text(text):
    assert "".join(piece.text for piece in explain.split_step_references(text, {1})) == text
