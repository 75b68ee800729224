import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import add_tool
from playground.analysis.budget import describe_trimming, prompt_sizes
from playground.errors import BudgetTooSmall
from playground.runtime.conversation import Conversation, tokens
from playground.runtime.model import Reply
from playground.service.registry import MEMORIES, trims
from storage.records import Message
from tests.support import Script, calls, flags_of, in_turn, is_worker, results, steps_of

BOUNDED = [name for name in MEMORIES if name != "full"]


def conversation(count):
    return Conversation("c", (), 0, count, lambda entry: None)


def view_of(memory, history, budget, summary="S"):
    async def ask(chat, **_):
        return Reply(Message("assistant", summary))

    async def look_up(name, query, rank):
        return rank()

    ctx = SimpleNamespace(
        look_up=look_up,
        state={"core:c": summary[:600]},
        conversation=lambda *_, **__: conversation(lambda _: 1),
        ask=ask,
        flag=lambda *_: None,
        small_model=False,
        tools={"core_add": None},
    )
    return asyncio.run(MEMORIES[memory].bound({})(ctx, history, budget))


@pytest.mark.parametrize(("budget", "kept"), [(70, [10, 5, 20, 15]), (45, [10, 5, 15])])
def test_a_summary_stands_in_for_the_oldest_turns(budget, kept):
    history = conversation(lambda message: int(message.content) if message.content.isdigit() else 5)
    history.add(Message("system", "10"), fixed="system")
    for size in ("30", "40", "20", "15"):
        history.add(Message("assistant", size))
    view = view_of("summary", history, budget)
    assert [entry.tokens for entry in view] == kept
    assert view[1].replaces == ((1, 6 - len(kept)),)


@pytest.mark.parametrize("memory", BOUNDED)
@given(
    turns=st.lists(st.lists(st.integers(0, 900), max_size=3), min_size=1, max_size=6),
    budget=st.integers(1, 700),
    summary=st.integers(0, 900),
    follow_up=st.integers(0, 8),
)
@settings(max_examples=60)
def test_the_prompt_fits_and_calls_stay_with_their_results(memory, turns, budget, summary, follow_up):
    history = conversation(lambda message: 2 + len(message.content) // 3 + 5 * len(message.calls))
    history.add(Message("system", "s" * 30), fixed="system")
    history.add(Message("user", "t" * 30), fixed="task")
    for number, sizes in enumerate(turns):
        if number == follow_up and budget >= 36:
            history.follow_up("q" * 30)
        reply = calls(*[("tool", {})] * len(sizes), text="thought")
        history.add(reply)
        for call, size in zip(reply.calls, sizes, strict=True):
            history.add(Message("tool", "r" * size, call_id=call.id))
        if budget < 24:
            with pytest.raises(BudgetTooSmall, match=rf"\b{budget} tokens.*\b24\b"):
                view_of(memory, history, budget)
            continue
        view = view_of(memory, history, budget, "n" * summary)
        assert tokens(view) <= budget
        assert view[:2] == history.fixed
        assert not history.question or view.count(history.question) == 1
        said = [entry.span[0][0] for entry in view if entry.span and entry.part != "summary"]
        assert said == sorted(set(said))
        asked = [call.id for entry in view for call in entry.message.calls]
        assert asked == [entry.message.call_id for entry in view if entry.message.role == "tool"]


@pytest.fixture
def page():
    @add_tool
    def page(number: int, words: int = 80) -> str:
        """Reads a page."""
        return f"start{number} {'word ' * words}end{number}"


@pytest.mark.parametrize("memory", BOUNDED)
def test_a_result_larger_than_the_budget_is_cut_with_a_visible_mark(run, replay, page, memory):
    model = Script(
        in_turn(calls(("page", {"number": 1, "words": 3000}), ("page", {"number": 2, "words": 1})), "Done.")
    )
    trace = run(model, strategy="function-calling", tools=["page"], memory=memory, budget=600)
    large, small = results(model.requests[-1])
    assert large.startswith("start1") and "characters cut" in large and large.endswith("end1")
    assert small == "start2 word end2"
    assert model.billed[-1].input_tokens <= 600
    assert len(steps_of(trace, "tool")[0].output.content) > 15_000
    assert replay(trace).run.status == "finished"


@pytest.mark.parametrize("memory", BOUNDED)
def test_a_budget_too_small_for_the_fixed_part_is_refused_with_both_numbers(run, replay, memory):
    fixed = run(lambda _: "Done.", memory=memory).run.input_tokens
    trace = run(lambda _: "Done.", memory=memory, budget=20)
    assert (trace.run.status, trace.run.model_calls) == ("failed", 0)
    assert "20 tokens" in trace.run.error and f"take {fixed}" in trace.run.error
    assert replay(trace).run.error == trace.run.error


def test_a_summary_is_a_visible_billed_step_and_each_turn_is_summarised_once(run, page):
    def script(request):
        if not is_worker(request):
            return "Nothing so far."
        number = int(results(request)[-1].rpartition("end")[2]) + 1 if results(request) else 1
        return f"Action: page[{number}]" if number < 7 else "Final Answer: read"

    model = Script(script)
    trace = run(model, tools=["page"], memory="summary", budget=450)
    summaries = [step for step in trace.steps if step.name == "summary"]
    assert summaries and trace.run.model_calls == 7 + len(summaries)
    assert trace.run.input_tokens == sum(usage.input_tokens for usage in model.billed)
    read = " ".join(request.messages[-1].content for request in model.requests if not is_worker(request))
    assert read.count("start1") == read.count("start2") == 1
    assert "Nothing so far." in model.requests[-1].messages[2].content
    assert [step.id for step in trace.steps if step.name == "agent"] == ["0", "2", "4", "6", "8", "10", "12"]


def test_an_empty_summary_keeps_the_earlier_notes_and_is_flagged(run, page):
    pages, notes = iter(range(1, 7)), iter(["A fact."])

    def script(request):
        if not is_worker(request):
            return next(notes, "")
        return f"Action: page[{number}]" if (number := next(pages, 0)) else "Final Answer: read"

    model = Script(script)
    trace = run(model, tools=["page"], memory="summary", budget=450)
    assert "A fact." in model.requests[-1].messages[2].content
    assert "empty-summary" in flags_of(trace)


def test_full_never_trims_and_the_page_says_what_memory_did(run, page):
    script = in_turn("Action: page[1]", "Final Answer: read")
    over = run(script, tools=["page"], budget=10)
    assert not any(call.dropped for call in prompt_sizes(over))
    assert "never trims" in describe_trimming(over, prompt_sizes(over), trims(over.run.spec["memory"]))
    roomy = run(script, tools=["page"], memory="window", budget=5000)
    assert describe_trimming(roomy, prompt_sizes(roomy)) == "Memory never had to trim."


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_word_given_in_one_run_is_in_no_other_runs_prompt(run, memory):
    model = Script(lambda _: "Noted.")
    run(model, "Remember the word quokka.", memory=memory, budget=900)
    run(model, "Which word?", memory=memory, budget=900)
    first, second = ("quokka" in str(request.messages) for request in model.requests)
    assert (first, second) == (True, False)
