import json
from dataclasses import replace

import pytest

from playground.analysis.turns import turns_of
from playground.traces.importers import chats
from playground.traces.reconstruct import reconstruct_run
from storage.records import Message
from tests.support import Script, cast, in_turn, plan
from tests.traces.support import asks, call, made_of, says, told


def user(text, **more):
    return {"role": "user", "content": text, **more}


def agent(text, **more):
    return {"role": "assistant", "content": text, **more}


def chat(*messages, **more):
    return reconstruct_run(chats.read({"messages": list(messages), **more}, "OpenAI messages"))


def outline(trace):
    return [(turn.user, [step.number for step in turn.steps], turn.reply) for turn in turns_of(trace)]


LOOKS = agent("", tool_calls=[{"id": "c", "function": {"name": "find", "arguments": "{}"}}])
FOUND = {"role": "tool", "tool_call_id": "c", "content": "A7"}


def test_a_saved_chat_has_a_turn_for_each_thing_that_the_user_said():
    trace = chat(
        *(user("Hi."), user("Where is it?"), LOOKS, FOUND, agent("At A7. Move it?")),
        *(user("Yes"), agent("Sure?"), user("Yes"), agent("Moved."), user("Thanks!")),
    )
    assert outline(trace) == [
        ("Hi.\n\nWhere is it?", [1, 2, 3], "At A7. Move it?"),
        ("Yes", [4], "Sure?"),
        ("Yes", [5], "Moved."),
        ("Thanks!", [], None),
    ]


def test_an_agent_may_speak_first():
    trace = chat({"role": "system", "content": "Help."}, agent("Hello."), user("A refund."), agent("Done."))
    assert outline(trace) == [("", [1], "Hello."), ("A refund.", [2], "Done.")]


@pytest.mark.parametrize(
    ("action", "result"),
    [
        ("Thought: Look.\nAction: search[eggs]", "Twelve."),
        ("I will look.", "Observation 1: Twelve."),
        ("I will look.\n```\nls\n```", "eggs.txt"),
    ],
)
def test_a_result_in_the_users_role_is_no_turn(action, result):
    system = {"role": "system", "content": "Reply with one command."}
    trace = chat(system, user("Count."), agent(action), user(result), agent(action), user(result))
    assert [turn.user for turn in turns_of(trace)] == ["Count."]


def test_a_sub_agents_task_is_no_turn_but_what_is_said_after_a_hand_over_is():
    desk, billing = (
        Message("system", "You greet callers."),
        Message("system", "Settle invoices, and only those."),
    )
    first, second = Message("user", "My bill is wrong."), Message("user", "It is number 7.")
    trace = made_of(
        call([desk, first], says("Billing will help."), "1"),
        call([Message("system", "Rate it, 1 to 5."), Message("user", "An angry caller.")], says("4"), "2"),
        call([billing, first], says("Which bill?"), "3"),
        call([billing, first, says("Which bill?"), second], asks("7"), "4"),
        call(
            [billing, first, says("Which bill?"), second, asks("7"), told("7", "Paid.")], says("Paid."), "5"
        ),
    )
    assert [(turn.user, turn.reply) for turn in turns_of(trace)] == [
        (first.content, "Which bill?"),
        (second.content, "Paid."),
    ]


@pytest.mark.parametrize(
    "spoken",
    [
        lambda name, text: agent(text, name=name),
        lambda name, text: user(text, name=name),
        lambda name, text: {"role": name, "content": text},
    ],
)
def test_every_speakers_message_is_a_step_under_its_name(spoken):
    said = [
        ("Planner", "Add them."),
        ("Coder (draft)", "2 + 2"),
        ("Computer_terminal", "4"),
        ("Planner", "It is 4."),
    ]
    item = {"messages": [{"role": "human", "content": "What is 2 + 2?"}, *(spoken(*one) for one in said)]}
    (imported,) = chats.read_all([item], "OpenAI messages")
    trace = reconstruct_run(imported)
    assert [(step.name, step.output.content) for step in trace.steps[-4:]] == said
    assert [turn.user for turn in turns_of(trace)] == [trace.run.task] == ["What is 2 + 2?"]


def test_a_named_person_among_agents_is_a_step_and_starts_a_turn():
    trace = chat(
        *(
            user("Draft it.", name="user_proxy"),
            agent("A draft.", name="Writer"),
            agent("Fine.", name="Critic"),
        ),
        *(user("Shorter.", name="user_proxy"), agent("Draft.", name="Writer")),
    )
    assert outline(trace) == [("Draft it.", [2, 3], "Fine."), ("Shorter.", [5], "Draft.")]


def test_one_named_user_and_one_named_assistant_are_an_ordinary_chat():
    trace = chat(
        user("Hi.", name="ann"), agent("Hello.", name="bot"), user("Bye.", name="ann"), agent("Bye.")
    )
    assert outline(trace) == [("Hi.", [1], "Hello."), ("Bye.", [2], "Bye.")]


@pytest.mark.parametrize("strategy", ["react", "plan-execute", "self-consistency"])
def test_a_follow_up_has_the_turns_of_its_conversation(playground, run, strategy):
    def script(answer):
        return cast(
            planner=plan(A="Say it."),
            worker=in_turn(*[f"Final Answer: {answer}"] * 9),
            reasoner=f"Answer: {answer}",
            writer=answer,
        )

    first = run(script("12"), task="How many?", strategy=strategy)
    second = playground.wait(playground.follow_up(first.run.id, "And now?", model=Script(script("13"))))
    trace, size = playground.store.trace(second.id), len(first.steps)
    numbers = [step.number for step in trace.steps]
    assert outline(trace) == [("How many?", numbers[:size], "12"), ("And now?", numbers[size:], "13")]
    assert playground.store.runs.threads() == {first.run.id: [first.run.id, second.id]}
    as_released = replace(trace, run=replace(trace.run, turns=()))
    assert [turn[:2] for turn in outline(as_released)] == [turn[:2] for turn in outline(trace)]


def test_each_turn_of_the_airline_runs_is_the_customers(public_data):
    for item in json.loads((public_data / "traces/openai/taubench_gpt-4o-airline.json").read_bytes())[::10]:
        turns = turns_of(reconstruct_run(chats.read(item, "OpenAI messages")))
        assert [turn.user for turn in turns] == [m["content"] for m in item["traj"] if m["role"] == "user"]
