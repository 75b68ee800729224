"""The bill adds up to what was reported, and charges a message for each prompt that carried it."""

import json
import random
from dataclasses import replace

import pytest

from playground.analysis.bill import subject_of
from playground.analysis.budget import prompt_sizes
from playground.models.token_counts import message_tokens, tool_tokens
from playground.service.bills import bill_of, bill_of_traces, document
from playground.service.what_if import what_if
from playground.traces.import_file import import_file
from storage.records import Message, ToolSchema, Usage
from storage.runs import Query
from tests.support import in_turn
from tests.traces.support import START, SYSTEM, TASK, asks, call, made_of, says, told

MODEL = "claude-haiku-4-5"
INPUT, CACHED, WRITE, OUTPUT = 1e-6, 0.1e-6, 1.25e-6, 5e-6
TOOLS = tuple(ToolSchema(name, "It does one thing. " * 20, {}) for name in ("search", "delete"))


def page(query):
    return [asks(query), told(query, f"{query} " * 2000)]


def growing(*queries):
    history = [SYSTEM, TASK, *(message for query in queries for message in page(query))]
    return [history[:end] for end in range(2, len(history) + 1, 2)]


def agent(prompts, hidden=0, lose=(), changes=None, **more):
    """A run whose provider caches the start that a prompt shares with the one before, except in `lose`."""
    spans, last = [], []
    for place, prompt in enumerate(prompts):
        fields = {"model": MODEL, "tools": () if hidden else TOOLS, "started": START + 10 * place}
        fields |= (changes or {}).get(place, {})
        opening = hidden + tool_tokens(fields["tools"])
        kept = next((i for i, (a, b) in enumerate(zip(prompt, last, strict=False)) if a != b), len(last))
        cached = opening + sum(map(message_tokens, prompt[:kept])) if last and place not in lose else 0
        size, last = opening + sum(map(message_tokens, prompt)), prompt
        later = prompts[place + 1 : place + 2]
        reply = later[0][-2] if later else says("Done.")
        spans.append(
            call(prompt, reply, usage=Usage(size, 10, cached, cache_write_tokens=size - cached), **fields)
        )
    return made_of(*spans, **more)


def assert_adds_up(found, runs):
    assert sum(item.tokens for item in found.items.values()) == sum(
        r.input_tokens + r.output_tokens for r in runs
    )
    assert sum(item.cost for item in found.items.values()) == pytest.approx(
        sum(r.cost or 0 for r in runs), rel=1e-9
    )
    assert all(item.tokens >= 0 and item.cost >= 0 for item in found.items.values())


def test_a_result_is_written_to_the_cache_once_and_read_by_every_later_prompt():
    trace = agent(growing("a", "b", "c"))
    found = bill_of_traces([trace])
    assert_adds_up(found, [trace.run])
    for query, times, step in (("a", 3, 2), ("b", 2, 4), ("c", 1, 6)):
        item = found.items["results", "search", query]
        assert (item.times, item.step, item.tokens) == (times, step, pytest.approx(2004 * times, abs=1))
        assert item.cost == pytest.approx(2004 * (WRITE + CACHED * (times - 1)))
    assert sum(i.cost for key, i in found.items.items() if key[0] == "output") == pytest.approx(40 * OUTPUT)
    assert list(found.unused_tools) == ["delete"]
    assert not (found.repeats or found.cache_losses or ("unrecorded", "", "") in found.items)


def test_what_a_log_leaves_out_is_unrecorded_and_inflates_no_message():
    trace = agent([prompt[1:] for prompt in growing("a", "b")], hidden=15_000)
    assert [size.parts["unrecorded"] for size in prompt_sizes(trace)] == [15_000] * 3
    found = bill_of_traces([trace])
    assert found.items["unrecorded", "", ""].cost == pytest.approx(15_000 * (WRITE + 2 * CACHED))
    assert found.items["results", "search", "a"].tokens == 2 * 2004


@pytest.mark.parametrize("seed", range(30))
def test_the_items_add_up_whatever_is_reported(seed):
    draw, spans = random.Random(seed), []
    for prompt in growing(*"abcdef"):
        if len(prompt) > 4 and draw.random() < 0.5:
            prompt = [*prompt[:2], *[Message("user", "A summary of it.")] * draw.randrange(2), *prompt[-2:]]
        size, written, cached, stored, thought = (draw.choice([0, draw.randrange(20_000)]) for _ in range(5))
        usage = Usage(size, written, cached, thought, draw.choice([None, 0, 0.5]), cache_write_tokens=stored)
        fields = {"model": draw.choice([MODEL, "unheard-of"]), "tools": draw.choice([(), TOOLS])}
        spans.append(call(draw.choice([prompt] * 5 + [[]]), asks("a"), usage=usage, **fields))
    trace = made_of(*spans)
    assert_adds_up(bill_of_traces([trace]), [trace.run])
    assert sum(size.tokens for size in prompt_sizes(trace)) == trace.run.input_tokens


def test_only_the_same_result_counts_as_fetched_twice():
    history = [*growing("a", "b")[-1], asks("a", "2"), told("a", "a " * 2000, "2")]
    history += [asks("b", "3"), told("b", "b " * 1999 + "c ", "3")]
    (repeat,) = bill_of_traces([agent([history[:end] for end in range(2, 11, 2)])]).repeats
    assert (repeat.steps, repeat.subject, round(repeat.tokens)) == ([2, 6], "a", 2 * 2004)


LAST = growing("a", "b", "c")[-1]


@pytest.mark.parametrize(
    ("prompt", "change", "cause", "words"),
    [
        (LAST, {"model": "claude-sonnet-4-5"}, "model", "to claude-sonnet-4-5"),
        (LAST, {"tools": TOOLS[:1]}, "tools", "removed delete"),
        (LAST, {"started": START + 1220}, "pause", "20 minutes"),
        (LAST, {}, "unclear", "unclear"),
        ([*LAST[:2], *LAST[4:]], {}, "prefix", "message 3: the reply of step 1 was left out"),
        (
            [*LAST[:3], told("a", "[hidden]"), *LAST[4:]],
            {},
            "prefix",
            "message 4: the result of step 2 was masked",
        ),
        (
            [Message("system", f"{SYSTEM.content} It is 9:41."), *LAST[1:]],
            {},
            "prefix",
            "1: the system prompt changed",
        ),
        ([*LAST[:2], Message("user", "A summary of it."), *LAST[-2:]], {}, "compaction", "from message 3"),
    ],
)
def test_a_lost_cache_is_named_with_what_changed(prompt, change, cause, words):
    (loss,) = bill_of_traces(
        [agent([*growing("a", "b"), prompt], lose=[3], changes={3: change})]
    ).cache_losses
    assert (loss.step, loss.cause) == (7, cause) and words in loss.reason
    assert loss.cost == pytest.approx(loss.tokens * (WRITE - CACHED) * (3 if cause == "model" else 1))


def test_a_thread_loses_its_cache_between_two_runs():
    first = agent(growing("a"), thread="t")
    prompt = [*growing("a")[-1], says("Done."), Message("user", "And the Gannet?")]
    second = agent([prompt], changes={0: {"started": START + 7210}}, thread="t")
    found = bill_of_traces([first, replace(second, run=replace(second.run, id="cd34"))])
    assert [(loss.run, loss.cause) for loss in found.cache_losses] == [("cd34", "pause")]
    assert found.items["results", "search", "a"].times == 2


def test_calls_that_a_replay_reused_count_once(playground, run, replay):
    first = run(in_turn("Action: calculator[1 + 1]", "Final Answer: 2"))
    found = bill_of(playground.store, [replay(first).run.id, first.run.id])
    assert_adds_up(found, [first.run])
    assert (found.shared_calls, document(found)["cost"]) == (2, None)
    assert ("results", "calculator", "1 + 1") in found.items


@pytest.mark.parametrize(
    ("arguments", "subject"),
    [
        ({"limit": 5, "old_string": "x", "file_path": "src/a.py"}, "src/a.py"),
        ({"path": "src", "pattern": "TODO"}, "TODO"),
        ({"command": "view", "path": "a.py"}, "a.py"),
        ({"command": ["bash", "-lc", "ls -l"], "workdir": "/"}, "ls -l"),
        ({"input": "*** Begin Patch\n*** Update File: a.py\n@@"}, "a.py"),
        ({"n": 3}, '{"n": 3}'),
        ({"path": "a\ud800"}, "a?"),
        ({}, ""),
    ],
)
def test_a_call_is_filed_under_what_it_was_about(arguments, subject):
    assert subject_of(json.dumps(arguments)) == subject


@pytest.mark.parametrize("hidden", [0, 15_000])
def test_what_if_finds_that_a_window_costs_more_by_losing_the_cache(playground, hidden):
    prompts = growing(*"abcdefghijkl")
    whole, windowed = (agent(sent, hidden) for sent in (prompts, [[*p[:2], *p[2:][-12:]] for p in prompts]))
    assert what_if(playground.store, whole, "full", None).cost == pytest.approx(whole.run.cost)
    estimate = what_if(playground.store, whole, "window", hidden + 13_000)
    assert estimate.input_tokens < whole.run.input_tokens and estimate.cost > 1.5 * whole.run.cost
    assert estimate.cost == pytest.approx(windowed.run.cost, rel=0.02)
    assert "trimming loses the cache" in estimate.describe(whole.run)
    assert what_if(playground.store, windowed, "full", None).cost == pytest.approx(whole.run.cost, rel=0.02)


def test_what_if_can_trim_the_turns_that_an_imported_prompt_opens_with(playground):
    opening = [*growing("a", "b")[-1], says("Done."), Message("user", "And the Gannet?")]
    trace = agent([opening, [*opening, *page("c")]])
    assert all(
        size.tokens <= 3000 for size in prompt_sizes(what_if(playground.store, trace, "window", 3000).trace)
    )


def test_what_if_fills_the_budget_though_it_ranks_only_the_newer_turns(playground, monkeypatch):
    monkeypatch.setattr("playground.service.what_if.MAX_RANKED_TURNS", 2)
    estimate = what_if(playground.store, agent(growing(*"abcdefghijkl")), "retrieval", 7000)
    assert all(6000 < size.tokens <= 7000 for size in prompt_sizes(estimate.trace)[3:])


@pytest.mark.slow
def test_the_bills_of_real_traces_add_up(playground, public_data):
    store = playground.store
    folders = (
        "traces/otlp",
        "traces/atif",
        "traces/langfuse",
        "logs/claude-code",
        "logs/codex",
        "logs/gemini-cli",
    )
    for file in (file for name in folders for file in sorted((public_data / name).glob("*.json*"))):
        list(import_file(store, file.name, file.read_bytes()))
    runs = store.runs.find(Query(limit=1000))
    for one in runs:
        assert_adds_up(bill_of(store, [one.id]), [one])
    assert sum(bool(one.cost) for one in runs) > len(runs) / 2


@pytest.mark.parametrize(("thought", "cause"), [(900, "reasoning"), (100, "unclear")])
def test_reasoning_that_a_new_turn_leaves_out_explains_a_loss_if_there_was_enough(thought, cause):
    first, second = growing("a")
    third = [*second, says("Found."), Message("user", "Go on.")]
    trace = made_of(
        call(first, asks("a"), usage=Usage(5000, 950, 0, thought), model=MODEL),
        call(second, says("Found."), usage=Usage(7950, 10, 5000), model=MODEL),
        call(third, says("Done."), usage=Usage(7100, 10, 3000), model=MODEL),
    )
    assert [loss.cause for loss in bill_of_traces([trace]).cache_losses] == [cause]
