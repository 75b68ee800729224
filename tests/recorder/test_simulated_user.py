import pytest

from playground.analysis.turns import turns_of
from playground.errors import UsageError
from playground.recorder import session
from tests.recorder.support import SHOP, outline
from tests.support import script_file

RULES = [("How can I help", "Hello\nthere"), ("Hello", "Refund order 12"), ("Result", "Thanks. [END]")]


@pytest.fixture
def user(tmp_path):
    return {"task": "", "simulated_user": "Get a refund.", "user_model": script_file(tmp_path, *RULES)}


def said(trace):
    return [(turn.user, turn.reply) for turn in turns_of(trace)]


def test_it_talks_to_a_program_and_is_replayed_and_forked(programs, provider, user):
    trace = programs.run(SHOP, **user)
    assert said(trace) == [("Hello\nthere", "Result: Hello there"), ("Refund order 12", "Result: Refunded")]
    assert outline(trace)[:4] == ["user", "model", "user", "model"]
    assert [turn.said_at for turn in turns_of(trace)] == [1, 3]
    assert (trace.run.model_calls, trace.run.input_tokens) == (4, 400) and trace.run.user_tokens
    again = programs.replay(trace)
    assert (again.run.status, said(again), len(provider.requests)) == ("finished", said(trace), 4)
    assert all(step.reused for step in again.steps if step.kind == "user")
    fork = programs.fork(trace, 3, output="Look at order 12")
    assert said(fork)[1] == ("Look at order 12", "Result: Order 12: a lamp")
    assert said(programs.replay(fork)) == said(fork)
    later = programs.fork(trace, 4, output="Result: No.")
    assert said(later)[1] == ("Refund order 12", "Result: No.")
    assert [step.reused for step in later.steps if step.kind == "user"] == [True, True, False]


def test_a_program_that_cannot_hold_the_conversation_is_said_to_be_so(programs, user, monkeypatch):
    with pytest.raises(UsageError, match="Several turns"):
        programs.start(**user)
    with pytest.raises(UsageError, match="--user-model"):
        programs.start(SHOP, **user | {"user_model": None})
    left = programs.run(programs.write("ask(input())"), **user).run
    assert left.end_reason == "agent" and "before the user was done" in left.error
    assert (
        programs.run(programs.write("ask(input()); ask('Bye', input()[:3])"), **user).run.status == "finished"
    )
    monkeypatch.setattr(session, "MAX_SILENCE_SECONDS", 0.2)
    assert "a line at a time" in programs.run(programs.write("ask(sys.stdin.read())"), **user).run.error
