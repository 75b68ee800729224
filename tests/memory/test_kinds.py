"""What sets each memory apart, on one long run with an early fact, and the pictures of it."""

import itertools

import pytest

from playground import add_tool
from playground.analysis.context_map import FATES, context_map
from playground.errors import UsageError
from playground.memory.paging import WARNING
from playground.service.registry import MEMORIES
from playground.service.what_if import what_if
from tests.support import Script, calls, is_worker, results, steps_of

TASK = "What is the combination that opens the safe?"
FACT = "The code for the vault lock is 4471."
PAGES = 8


@pytest.fixture
def read(run):
    @add_tool
    def page(number: int) -> str:
        """Reads a page."""
        filler = f"On day {number} it rained, and the gardener planted beans and weeded the lawn. "
        return FACT if number == 2 else filler * 3

    def read(memory, budget=420, **settings):
        pages = itertools.count(1)

        def script(request):
            if not is_worker(request):
                return "9" if "4471" in request.messages[-1].content else "2"
            number = next(pages)
            return f"Action: page[{number}]" if number <= PAGES else "Final Answer: done"

        model = Script(script)
        trace = run(model, TASK, tools=["page"], memory=memory, budget=budget, **settings)
        assert trace.run.status == "finished"
        return trace, model.requests[-1]

    return read


def last_fates(trace):
    """What became of each result on the last call."""
    found = context_map(trace)
    return [
        FATES[fate] for row, fate in zip(found.rows, found.cells[:, -1], strict=True) if row.part == "result"
    ]


def test_a_window_can_count_turns(read):
    trace, last = read("window", None, memory_options={"turns": 3})
    assert len(results(last)) == 3
    assert last_fates(trace) == ["dropped"] * 5 + ["sent"] * 3


def test_masking_keeps_every_action_and_masks_the_oldest_results_first(read):
    trace, last = read("masking")
    assert sum("Action: page[" in message.content for message in last.messages) == PAGES
    assert results(last)[0].endswith("characters left out]")
    fates = [fate for number, fate in enumerate(last_fates(trace), 1) if number != 2]
    assert fates == sorted(fates) and set(fates) == {"masked", "sent"}


def test_retrieval_fetches_back_by_meaning_a_fact_that_shares_no_word_with_the_task(read):
    assert FACT not in results(read("window")[1])
    trace, last = read("retrieval", memory_options={"fetch": 1})
    assert results(last)[0] == FACT
    assert last_fates(trace)[:3] == ["dropped", "retrieved", "dropped"]
    best = steps_of(trace, "lookup")[-1].detail.hits[0]
    assert (best.text, best.taken) == (FACT, True)


@pytest.mark.parametrize(("weight", "kept"), [("recency", False), ("importance", True), ("relevance", True)])
def test_each_weight_of_priority_decides_alone(read, weight, kept):
    weights = {"recency": 0, "importance": 0, "relevance": 0, weight: 2}
    trace, _ = read("priority", memory_options=weights)
    best = steps_of(trace, "lookup")[-1].detail.hits[0]
    assert (best.text == FACT) == kept
    assert best.scores == weights | {"score": 2}
    ratings = [step for step in trace.steps if step.name == "importance"]
    assert len(ratings) == (PAGES - 1 if weight == "importance" else 0)


def test_paging_warns_before_every_loss(read):
    trace, _ = read("paging", 600)
    found = context_map(trace)
    texts = {(entry.conversation, entry.position): entry.message.content for entry in trace.entries}
    warned = [texts["c0", step.detail.sent[-1][1]] == WARNING for step in steps_of(trace, "model")]
    lost = (found.cells == FATES.index("dropped")).sum(axis=0)
    losses = [call for call in range(1, len(lost)) if lost[call] > lost[call - 1]]
    assert losses and all(warned[call - 1] for call in losses)
    assert not warned[0]


def test_paging_keeps_the_core_in_view_and_finds_what_went_to_the_archive(run, replay, read):
    moves = iter(
        [
            calls(("page", {"number": 2}), ("core_add", {"text": "The safe is green."})),
            calls(("core_replace", {"old": "green", "new": "blue"}), ("core_add", {"text": "x" * 601})),
            *(calls(("page", {"number": number})) for number in range(3, 10)),
            calls(("archive_search", {"query": "the safe's combination"})),
            "Done.",
        ]
    )
    model = Script(lambda _: next(moves))
    trace = run(model, TASK, strategy="function-calling", tools=["page"], memory="paging", budget=900)
    assert "600 characters" in steps_of(trace, "tool")[3].error
    before, after = model.requests[-2:]
    assert "The safe is blue." in before.messages[2].content and FACT not in str(before.messages)
    assert FACT in results(after)[-1]
    assert replay(trace).entries == trace.entries


def test_a_summary_shows_on_the_map_and_its_own_calls_do_not(read):
    trace, _ = read("summary")
    assert last_fates(trace)[0] == "summarised"
    assert len(context_map(trace).steps) == PAGES + 1 < trace.run.model_calls


@pytest.mark.parametrize("memory", ["full", "window", "masking", "retrieval"])
def test_what_if_foretells_a_real_run_whose_path_does_not_change(playground, read, memory):
    source, _ = read("window", 300)
    estimate = what_if(playground.store, source, memory, 420)
    real, _ = read(memory)
    assert estimate.input_tokens == pytest.approx(real.run.input_tokens, rel=0.01)
    assert last_fates(estimate.trace) == last_fates(real)


@pytest.mark.parametrize("memory", MEMORIES)
def test_what_if_stores_nothing_and_counts_the_calls_that_memory_would_make(playground, read, memory):
    source, _ = read("summary")
    before = playground.store.db.execute("SELECT count(*) FROM steps").fetchone()[0]
    estimate = what_if(playground.store, source, memory, 480)
    assert playground.store.db.execute("SELECT count(*) FROM steps").fetchone()[0] == before
    assert bool(estimate.memory_calls) == (memory in ("summary", "priority"))
    assert (max(step.usage.input_tokens for step in estimate.trace.steps) <= 480) == (memory != "full")


def test_what_if_says_when_a_budget_is_too_small(playground, read):
    with pytest.raises(UsageError, match="20 tokens is too small"):
        what_if(playground.store, read("full")[0], "window", 20)


def test_a_large_map_has_a_row_for_each_result_and_none_for_its_call(run):
    numbers = itertools.count()
    trace = run(lambda _: f"Action: calculator[{next(numbers)}]", limits={"model_calls": 71})
    assert [row.part for row in context_map(trace).rows] == ["system", "task", *["result"] * 70]
