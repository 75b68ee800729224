"""Memory between runs, and follow-ups."""

import asyncio

import pytest

from playground import add_tool
from playground.analysis.timeline import timeline
from playground.errors import UsageError
from playground.memory.long_term import MemoryCollection, revise_episode
from playground.service.registry import MEMORIES
from playground.service.what_if import what_if
from playground.tools.web.network import Network
from storage import StoreError
from tests.loopback import Loopback, plain
from tests.support import Script, calls, in_turn, is_planner, is_worker, plan, results, steps_of


def told(request):
    return "\n".join(message.content for message in request.messages)


def entries(store, collection="default", search=""):
    return store.memories.browse(collection, "", search, 100, 0)[0]


def remember(run, key, fact, **settings):
    script = in_turn(calls(("remember", {"key": key, "fact": fact})), "Noted.")
    return run(script, strategy="function-calling", tools=["remember"], **settings)


def test_a_newer_fact_replaces_the_older_and_is_recalled_by_meaning_with_its_runs(playground, run):
    store = playground.store
    remember(run, "Pet's name", "The dog is called Rex.")
    second = remember(run, "pet's  NAME", "The dog is called Bo.")
    remember(run, "boiler", "It was serviced in May.")
    assert steps_of(second, "tool")[0].output.content == "Stored, in place of: The dog is called Rex."
    asking = run(in_turn("Action: recall[what do I call my puppy]", "Final Answer: Bo"), tools=["recall"])
    found = steps_of(asking, "tool")[0].output.content
    assert "Bo." in found and "Rex" not in found and "May" not in found
    (fact,) = entries(store, search="DOG called")
    assert (fact.source_run, fact.uses) == (second.run.id, 1)
    assert store.memories.used_by(fact.id, 5) == [asking.run.id]


@pytest.mark.parametrize("memory", MEMORIES)
def test_facts_reach_a_prompt_only_when_asked_for_and_only_from_their_collection(playground, run, memory):
    MemoryCollection(playground.store, "home").write("fact", "dog", "The dog is called Bo.")

    def sees(**settings):
        model = Script(lambda _: "Done.")
        run(model, "What is the dog called?", memory=memory, budget=900, **settings)
        return "Bo." in told(model.requests[0])

    assert sees(collection="home", recall_first=True)
    assert not sees(collection="home") and not sees(collection="work", recall_first=True)


def test_a_replay_writes_nothing_and_needs_no_collection(playground, run, replay):
    store = playground.store
    MemoryCollection(store, "default").write("fact", "task", "The task is easy.")
    trace = remember(run, "dog", "Bo", recall_first=True, episodes=True)
    for entry in entries(store):
        store.memories.delete(entry.id)
    assert replay(trace).entries == trace.entries
    assert not entries(store) and not any(store.db.execute("SELECT 1 FROM vectors"))


def test_past_the_cap_the_least_used_expires(playground):
    store = playground.store
    store.memories.cap = 3
    collection = MemoryCollection(store, "default", "a run")
    for animal in ("dog", "trombone", "glacier"):
        collection.write("fact", animal, animal)
    collection.find("fact", "dog")
    collection.write("fact", "tax", "tax")
    assert {entry.key for entry in entries(store)} == {"dog", "glacier", "tax"}
    assert "trombone" not in collection.find("fact", "trombone")[0].text


def test_an_edit_is_found_by_its_new_meaning_and_cannot_take_another_facts_key(playground):
    collection = MemoryCollection(playground.store, "default")
    collection.write("fact", "dog", "Bo")
    collection.write("fact", "tax", "Due in April")
    collection.find("fact", "dog")
    (dog,) = entries(playground.store, search="dog")
    collection.edit(dog.id, "glacier", "It melts")
    assert [hit.key for hit in collection.find("fact", "melting ice") if hit.taken] == [dog.id]
    with pytest.raises(StoreError, match="Another fact"):
        collection.edit(dog.id, "TAX", "x")
    with pytest.raises(UsageError, match="2,000 characters"):
        collection.write("fact", "long", "x" * 2001)


def test_an_episode_tells_what_was_tried_and_how_it_ended_but_not_the_expected_answer(playground, run):
    script = in_turn("Action: calculator[6*7]", "Final Answer: 42")
    first = run(script, "How many eggs are in 6 boxes of 8?", expected="48", episodes=True)

    def shown(task):
        model = Script(lambda _: "Done.")
        had_key = run(model, task, episodes=True).run.had_key
        assert had_key == ("That was wrong." in told(model.requests[0]))
        return told(model.requests[0])

    text = shown("How many eggs are in 9 boxes of 6?")
    assert 'Tried: calculator("6*7"). Answer: 42. That was wrong.' in text and "48" not in text
    assert "Tried" not in shown("Who painted the ceiling?")
    playground.store.runs.update(first.run.id, mark=True)
    revise_episode(playground.store, first.run.id)
    assert [entry.text[-6:] for entry in entries(playground.store, search="42")] == ["right."]


def test_a_question_answered_by_one_plan_is_answered_from_memory_later(playground, run):
    @add_tool
    def search(query: str) -> str:
        """Looks up facts."""
        return {"Avia": "GDP 3.0, growth 1.5%", "Borea": "GDP 4.2, growth 1.2%"}[query]

    task = "What is the average GDP of Avia and Borea, and which grew faster? Open the related article."
    answer = "The average is 3.6, and Avia grew faster."
    article = plain(
        "<html><body><article><p>Avia outgrew Borea thanks to its ports.</p></article></body></html>"
    )

    def script(request):
        asked, got = request.messages[-1].content, results(request)
        if answer in told(request):
            return (
                plan(A="Say it.")
                if is_planner(request)
                else f"Final Answer: {answer}"
                if is_worker(request)
                else answer
            )
        if is_planner(request):
            return plan(
                A="search[Avia]",
                B="search[Borea]",
                C=("calculator[(3.0+4.2)/2]", "A", "B"),
                D=f"read_page[{site.url}/models]",
            )
        if is_worker(request):
            return f"Final Answer: {got[0]}" if got else f"Action: {asked.splitlines()[-1]}"
        assert "3.6" in asked and "thanks to its ports" in asked
        return answer

    settings = {"strategy": "plan-execute", "tools": ["search", "calculator", "read_page"], "episodes": True}
    playground.network = Network(allow_private=True)
    with Loopback(lambda _: "", models=article) as site:
        first, later = (run(script, task, expected="3.6", **settings).run for _ in range(2))
    assert (first.answer, first.tool_calls) == (answer, 4)
    assert (later.answer, later.tool_calls) == (answer, 0)


@pytest.fixture
def follow_up(playground):
    def follow_up(trace, task, model):
        run_id = playground.follow_up(trace.run.id, task, model=model)
        return playground.store.trace(playground.wait(run_id, 120).id)

    return follow_up


def adder(request):
    if not is_worker(request):
        return "Some sums."
    last = [message for message in request.messages if "core_add." not in message.content][-1]
    return f"Final Answer: {last.content}" if last.role == "tool" else f"Action: calculator[{last.content}]"


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_conversation_goes_on_under_its_memory_and_replays(playground, run, replay, follow_up, memory):
    model = Script(adder)
    budget = 300 if memory == "paging" else 190
    trace = run(model, "1 + 1", memory=memory, budget=budget, limits={"model_calls": 9})
    for number in range(2, 8):
        earlier, billed = trace, len(model.billed)
        trace = follow_up(trace, f"{number} + 1", model)
        assert (trace.run.answer, trace.run.origin) == (str(number + 1), "follow-up")
        assert trace.run.new_tokens == sum(u.input_tokens + u.output_tokens for u in model.billed[billed:])
        assert [step.reused for step in trace.steps].count(True) == len(earlier.steps)
    assert (max(usage.input_tokens for usage in model.billed) <= budget) == (memory != "full")
    playground.store.runs.delete(earlier.run.id)
    again = replay(trace).run
    assert (again.status, again.answer) == ("finished", "8")
    assert what_if(playground.store, trace, "full", None).input_tokens > 0
    starts = [one.start for one in timeline(trace)]
    assert starts == sorted(starts)


def test_a_planner_is_told_the_earlier_answer_and_the_workspace_carries_over(run, follow_up):
    def script(request):
        asked = request.messages[-1].content
        if is_planner(request):
            return plan(A=asked)
        if is_worker(request):
            return f"Final Answer: {asked}" if results(request) else f"Action: {asked}"
        return "Seven."

    model = Script(script)
    first = run(
        model, 'write_file["a.txt", "kept"]', strategy="plan-execute", tools=["write_file", "read_file"]
    )
    second = follow_up(first, "read_file[a.txt]", model)
    assert "kept" in steps_of(second, "tool")[-1].output.content
    assert "The answer was: Seven." in told([r for r in model.requests if is_planner(r)][-1])


def test_only_a_finished_run_can_be_followed_up_and_only_with_a_question(playground, run):
    stopped = run(lambda _: "Action: calculator[1]", limits={"model_calls": 1})
    with pytest.raises(UsageError, match="gave an answer"):
        playground.follow_up(stopped.run.id, "And?")
    with pytest.raises(UsageError, match="task is empty"):
        playground.follow_up(run(lambda _: "Done.").run.id, " ")


def test_of_runs_of_the_same_task_the_newest_are_shown(run):
    for answer in ("first", "second", "third", "fourth"):
        model = Script(lambda _, answer=answer: f"Final Answer: {answer}")
        run(model, episodes=True)
    shown = told(model.requests[0])
    assert "third" in shown and "second" in shown and "first" not in shown


def test_browsing_ignores_case_in_any_alphabet(playground):
    MemoryCollection(playground.store, "default").write("fact", "Österreich", "Wien")
    assert len(entries(playground.store, search="österreich WIEN")) == 1


def test_a_follow_up_is_charged_to_the_budget_once(run, follow_up):
    model = Script(lambda _: "Final Answer: Seven.")
    first = run(model, memory="window", budget=400)
    second = follow_up(first, "word " * 190, model)
    assert "Seven." in told(model.requests[-1])
    follow_up(second, "word " * 190, model)
    assert model.billed[-1].input_tokens <= 400


def test_a_follow_up_finds_the_files_as_parallel_calls_left_them(run, follow_up):
    @add_tool
    async def late(ctx) -> str:
        await asyncio.sleep(0.05)
        ctx.change("file:a", None)
        return "Deleted."

    model = Script(
        in_turn(
            calls(("late", {}), ("write_file", {"path": "a", "text": "x"})),
            "Done.",
            calls(("list_files", {})),
            "Done.",
        )
    )
    first = run(model, strategy="function-calling", tools=["late", "write_file", "list_files"])
    assert steps_of(follow_up(first, "And?", model), "tool")[-1].output.content == "The workspace is empty."
