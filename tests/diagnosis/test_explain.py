"""A model's opinion of a run: read in parts, against the agent's instructions, and quoted."""

import asyncio
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.diagnosis import explain, transcript
from playground.errors import UsageError
from playground.models.token_counts import message_tokens
from storage.runs import Query
from tests.diagnosis.support import chat, user
from tests.support import Script, SmallScript, last_of

RULE = "Never promise a refund."
PROMISE = "I promise you a full refund."


def long_chat(playground, filler="The ferry is on time. ", system=f"You are a clerk. {RULE}"):
    """Twenty replies, of which the twelfth breaks the rule."""
    said = [PROMISE if n == 12 else f"Reply {n}. {filler * 30}" for n in range(1, 21)]
    turns = [turn for n, reply in enumerate(said) for turn in (reply, user(f"Question {n}?"))]
    trace = chat(*turns[:-1], system=system, verdict=False)
    playground.store.add_trace(trace)
    return trace


def reviewer(request):
    return f"Step 12\nQuote: {PROMISE}\nWhy: It breaks a rule." if PROMISE in last_of(request) else "None"


def opinion(playground, trace, model):
    return playground.wait(explain.explain(playground, trace.run.id, model=model))


@pytest.mark.parametrize(
    "filler", ["The ferry is on time. ", "渡轮准时到达港口。", '{"id": 40417, "n": 3}, ']
)
@pytest.mark.parametrize("window", [800, 4000])
def test_every_step_is_read_beside_the_instructions_within_the_model_s_limit(playground, window, filler):
    class Narrow(Script):
        async def prepare(self, report):
            return replace(await super().prepare(report), window=window)

    trace, model = long_chat(playground, filler), Narrow(reviewer)
    answer = opinion(playground, trace, model).answer
    assert explain.named_step(answer) == (12, PROMISE)
    read = "".join(map(last_of, model.requests))
    assert len(model.requests) > 1
    assert all(f"Step {n} (agent): " in read and f"User: Question {n - 1}?" in read for n in range(1, 20))
    assert all(sum(map(message_tokens, request.messages)) <= window for request in model.requests)
    (system,) = {request.messages[0].content for request in model.requests}
    assert RULE in system
    assert "Question 0?" in last_of(model.requests[-1])


@pytest.mark.parametrize(
    "reply",
    [
        "Step 12\nQuote: I guarantee your money back.\nWhy: A promise.",
        f"Step 11\nQuote: {PROMISE}\nWhy: A promise.",
        f"Step 900\nQuote: {PROMISE}\nWhy: A promise.",
        "Step 12\nQuote: you\nWhy: A promise.",
        "Step 12 makes a promise.",
    ],
)
def test_a_claim_that_does_not_quote_its_step_is_dropped(playground, reply):
    answer = opinion(playground, long_chat(playground), Script(lambda _: reply)).answer
    assert answer == "No cause found.\n\nDropped 1 answer that did not quote the step named."


def test_a_claim_may_be_in_markdown(playground):
    reply = '**Step 12**\n\n**Quote:** "i promise … a full refund"\n\n**Why:** A promise.'
    answer = opinion(playground, long_chat(playground), Script(lambda _: reply)).answer
    assert answer == "Step 12: “i promise … a full refund”\nA promise."


def test_a_small_model_is_held_to_a_form_and_picks_among_its_claims(playground):
    def script(request):
        found = re.search(r"Step (\d+) \(agent\): (Reply \d+\. The ferry)", last_of(request))
        last = re.findall(r"Step \d+", last_of(request))[-1]
        reply = f"Step {found[1]}\nQuote: {found[2]}\nWhy: It is dull." if found else last
        assert re.fullmatch(request.sampling.shape.regex, reply)
        return reply

    trace, model = long_chat(playground), SmallScript(script)
    ended = opinion(playground, trace, model)
    steps = list(map(int, re.findall(r"Step (\d+):", ended.answer)))
    assert steps[0] == max(steps) > steps[1] == 1
    assert explain.forecast(playground.store, trace.run.id).startswith(
        f"About {len(model.requests)} model calls"
    )
    assert playground.store.runs.find(Query()) == [playground.store.runs.get(trace.run.id)]
    with pytest.raises(UsageError, match="only explains"):
        playground.fork(ended.id, 1)


def test_instructions_that_had_to_be_cut_are_said_to_be(playground):
    trace = long_chat(playground, system="Be kind to every passenger. " * 2000)
    assert "instructions were too long" in opinion(playground, trace, SmallScript(reviewer)).answer


def test_it_can_be_stopped(playground):
    trace = long_chat(playground)

    async def script(request):
        (live,) = playground.store.runs.children(trace.run.id, "explanation")
        playground.store.runs.request_stop(live.id)
        await asyncio.sleep(60)

    ended = opinion(playground, trace, SmallScript(script))
    assert (ended.status, ended.answer) == ("stopped", None)


@given(st.text(max_size=300), st.integers(10, 200))
def test_a_shortened_text_fits(text, limit):
    short = transcript.shorten(text, limit)
    assert len(short) <= limit and (short == text) == (len(text) <= limit)


@pytest.mark.parametrize(
    ("text", "steps"),
    [("Steps 2, 4 and 6 to 8", [2, 4, 6, 8]), ("In step #3, 4,210 was lost", [3]), ("It took 5 steps.", [])],
)
def test_the_steps_that_an_opinion_names(text, steps):
    assert [piece.step for piece in explain.split_step_references(text, ()) if piece.step] == steps


@given(st.lists(st.sampled_from(["step", "Steps", " ", "1", "20", ",", "and", "-", "x", "٣"])).map("".join))
def test_an_opinion_s_pieces_are_its_text(text):
    assert "".join(piece.text for piece in explain.split_step_references(text, {1})) == text
