"""Memory trims to the budget as the server counts it, and replay, forks and What if agree with the run."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.analysis.budget import prompt_sizes
from playground.models import token_counts
from playground.runtime.conversation import TokenCounts
from playground.runtime.spec import Mock, RunSpec
from playground.service.edits import Edit
from playground.service.what_if import what_if
from playground.ui.views.step import detail_view
from storage.records import Entry, Message, ModelDetail, Sampling, Step, Usage
from tests.loopback import Loopback, says
from tests.models.openai.support import isolated  # noqa: F401
from tests.support import steps_of

BUDGET, PAGES = 1500, 12
RUSSIAN = "Гавань Ардена углубляли дважды за это десятилетие. "
TEXTS = {
    "Russian": (RUSSIAN * 14, 3.8),
    "Russian on an old tokenizer": (RUSSIAN * 4, 1.0),
    "Hindi": ("उस दशक में आर्डेन के बंदरगाह को दो बार गहरा किया गया था। " * 18, 5.0),
    "CSV": ("2031-04-17,88214,1093.25\n" * 8, 1.0),
}
"""A page of about 200 tokens, and the characters in a token of it."""


class Reader:
    """A server that reads page after page. It counts other text as we do, and adds a preamble."""

    def __init__(self, page, per_token, preamble=20):
        self.page, self.per_token, self.preamble, self.pages = page, per_token, preamble, 0

    def size(self, body):
        text = "\n".join(message["content"] or "" for message in body["messages"])
        unit = self.page[: (self.page + self.page).index(self.page, 1)].strip()
        rest = token_counts.text_tokens(text.replace(unit, "") + json.dumps(body.get("tools", "")))
        return (
            round(text.count(unit) * len(unit) / self.per_token)
            + rest
            + 4 * len(body["messages"])
            + self.preamble
        )

    def __call__(self, body):
        usage = {"prompt_tokens": self.size(body), "completion_tokens": 9, "cost": self.size(body) / 10**6}
        if body["messages"][0]["content"].startswith("You keep notes"):
            return says("Some pages were read.", usage=usage)
        self.pages += 1
        if self.pages > PAGES:
            return says("Done.", usage=usage)
        if "tools" in body:
            return says(calls=[("read", {"page": str(self.pages)})], usage=usage)
        return says(f"Action: read[{self.pages}]", usage=usage)


def read(playground, server, **settings):
    tool = Mock(name="read", parameters=("page",), replies=(("", server.reply.page),))
    spec = {"task": "Read on.", "model": "openai:tiny", "base_url": server.url, "budget": BUDGET}
    spec |= {"tools": ("read",), "mocks": (tool,), "memory": "window"} | settings
    trace = playground.store.trace(playground.wait(playground.start(RunSpec(**spec)), 60).id)
    assert trace.run.answer == "Done.", trace.run.error
    return trace


def sizes(trace):
    return [step.usage.input_tokens for step in steps_of(trace, "model")]


@pytest.mark.parametrize("strategy", ["react", "function-calling"])
@pytest.mark.parametrize(("page", "per_token"), TEXTS.values(), ids=TEXTS)
def test_a_window_fills_the_budget_as_the_server_counts_it(playground, replay, page, per_token, strategy):
    with Loopback(Reader(page, per_token, 400 if strategy == "function-calling" else 20)) as server:
        trace = read(playground, server, strategy=strategy)
    assert max(sizes(trace)) <= BUDGET and sizes(trace)[-1] > BUDGET - 250
    again = replay(trace)
    assert not again.run.diverged and prompt_sizes(again) == prompt_sizes(trace)


@pytest.mark.parametrize("memory", ["summary", "masking", "paging"])
def test_other_memories_and_their_own_calls_keep_to_it(playground, replay, memory):
    with Loopback(Reader(*TEXTS["CSV"])) as server:
        trace = read(playground, server, memory=memory)
    assert BUDGET * 0.7 < max(sizes(trace)) <= BUDGET * 1.02 and not replay(trace).run.diverged


def test_a_task_that_fits_only_as_the_server_counts_it_leaves_room_for_results(playground):
    with Loopback(Reader(*TEXTS["Hindi"])) as server:
        trace = read(playground, server, task=server.reply.page * 3)
    assert BUDGET - 250 < sizes(trace)[-1] <= BUDGET


def test_a_fork_reuses_what_came_before_and_goes_on_with_the_same_counts(playground, replay):
    with Loopback(Reader(*TEXTS["CSV"])) as server:
        parent = read(playground, server)
        cut, server.reply.pages = steps_of(parent, "model")[9], 9
        forks = [playground.wait(playground.fork(parent.run.id, cut.number), 60)]
        server.reply.pages, server.reply.per_token = 9, 0.8
        other = Edit(model="openai:other", base_url=server.url)
        forks.append(playground.wait(playground.fork(parent.run.id, cut.number, other), 60))
    same, switched = (playground.store.trace(fork.id) for fork in forks)
    assert sizes(same) == sizes(parent) and sum(step.reused for step in same.steps) == cut.number - 1
    assert max(sizes(switched)[10:]) <= BUDGET
    assert not (replay(same).run.diverged or replay(switched).run.diverged)


def test_what_if_and_the_detail_agree_with_the_run(playground):
    with Loopback(Reader(*TEXTS["CSV"])) as server:
        trimmed = read(playground, server)
        server.reply.pages = 0
        whole = read(playground, server, memory="full", budget=None)
    same = what_if(playground.store, trimmed, "window", BUDGET)
    assert (same.input_tokens, same.cost) == (trimmed.run.input_tokens, trimmed.run.cost)
    for source, target in ((whole, trimmed), (trimmed, whole)):
        guess = what_if(playground.store, source, target.run.spec["memory"], target.run.spec["budget"])
        assert guess.input_tokens == pytest.approx(target.run.input_tokens, rel=0.02)
        assert sum(call.tokens for call in prompt_sizes(guess.trace)) == guess.input_tokens
    last = steps_of(trimmed, "model")[-1]
    view = detail_view(playground.store, trimmed.run.id, last.number)
    sent = sum(item["tokens"] for item in view["seen"] if item["part"] != "dropped")
    assert view["estimated"] and round(sent * view["scale"]) == last.usage.input_tokens


def call(usage):
    return Step("0", None, "agent", ModelDetail("m", "c", (), (), Sampling()), usage=usage)


def test_reasoning_that_goes_back_unseen_is_not_taken_for_denser_text():
    counts = TokenCounts(0)
    task = Entry("c", 0, "task", 100, Message("user"))
    thought = Entry("c", 1, "history", 10, Message("assistant", echo="{}"))
    result = Entry("c", 2, "result", 50, Message("tool"))
    counts.learn([task], call(Usage(100, 910, reasoning_tokens=900)))
    measured = counts.learn([task, thought, result], call(Usage(1060, 5)))
    assert [entry.tokens for entry in measured] == [910, 50]
    assert counts.sized(replace(result, position=3)).tokens == 50


@given(st.integers(0, 500), st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 20_000)), max_size=8))
def test_measured_counts_add_up_to_the_report_whatever_it_is(overhead, rounds):
    counts, view = TokenCounts(overhead), []
    for position, (estimated, reported) in enumerate(rounds):
        view.append(counts.sized(Entry("c", position, "history", estimated, Message("user"))))
        learnt = counts.learn(view, call(Usage(reported, 1)))
        now = [counts.overhead, *(counts.sized(entry).tokens for entry in view)]
        assert min(now) >= 0 and (not learnt or sum(now) == reported)
