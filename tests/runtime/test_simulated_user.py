import json
from dataclasses import replace

import pytest

from playground.analysis.turns import turns_of
from playground.diagnosis.rules import diagnose
from playground.errors import ModelFault
from playground.runtime.simulated_user import PROMPT
from playground.runtime.spec import RunSpec
from playground.runtime.user_messages import END, read_message
from playground.service.edits import Edit
from playground.service.registry import STRATEGIES
from tests.strategies.support import reader
from tests.support import Script, flags_of, is_worker, last_of, script_file, steps_of, text_of

GOAL = "You want your lantern order cancelled. Its number is 4172. Your cat is called Pepper."
SHOP = {"simulated_user": GOAL, "tools": ["shop_get_order", "shop_cancel_order"]}


def plays_user(request):
    return request.messages[0].content.startswith(PROMPT)


def customer(request):
    heard = last_of(request)
    return "It is 4172." if "Which" in heard else END if "Done" in heard else "Please cancel my order."


def clerk(request):
    last = last_of(request)
    if last.startswith("It is"):
        return f"Thought: A private thought.\nAction: shop_cancel_order[{last[6:10]}]"
    return "Final Answer: Done." if "cancelled" in last else "Final Answer: Which order?"


def both(user=customer, agent=clerk):
    return Script(lambda request: user(request) if plays_user(request) else agent(request))


def said(trace):
    return [(turn.user, turn.reply) for turn in turns_of(trace)]


@pytest.fixture
def ended(playground):
    return lambda run_id: playground.store.trace(playground.wait(run_id, 120).id)


def test_each_side_sees_only_what_the_other_says(run):
    trace = run(model := both(), "", expected="Done", forbidden=["shop_refund_order"], **SHOP)
    assert said(trace) == [("Please cancel my order.", "Which order?"), ("It is 4172.", "Done.")]
    assert (trace.run.answer, trace.run.correct) == ("Done.", True)
    assert [turn.said_at for turn in turns_of(trace)] == [1, 3]
    for request in model.requests:
        hidden = ["shop_", "private", "is cancelled"] if plays_user(request) else ["Pepper"]
        assert not any(word in text_of(request) for word in hidden)
    assert [m.role for m in model.requests[-1].messages] == ["system", *["user", "assistant"] * 2, "user"]


def test_its_calls_are_billed_apart_and_pass_the_agents_limits(run):
    alone = run(clerk, "It is 4172.", earlier=["Please cancel my order."], tools=SHOP["tools"]).run
    spent = alone.input_tokens + alone.output_tokens
    trace = run(model := both(), "", limits={"tokens": spent}, **SHOP)
    own = [usage for request, usage in zip(model.requests, model.billed, strict=True) if plays_user(request)]
    assert (trace.run.status, trace.run.model_calls, trace.run.new_tokens) == ("finished", 3, spent)
    assert trace.run.user_tokens == sum(usage.input_tokens + usage.output_tokens for usage in own) > 0
    assert diagnose(trace) == ()


def test_the_cost_limit_holds_for_both_sides_together(run):
    class Priced(Script):
        async def reply(self, request, watch):
            reply = await super().reply(request, watch)
            return replace(reply, usage=replace(reply.usage, cost=0.3 if plays_user(request) else 0.1))

    model = Priced(lambda request: "Go on." if plays_user(request) else "Final Answer: Yes.")
    ended = run(model, "", limits={"cost": 0.75}, **SHOP).run
    assert (ended.limit_reached, ended.cost, ended.user_cost) == ("cost", 0.2, 0.6)


def test_it_goes_on_from_given_turns_and_stops_at_its_limit(run):
    trace = run(both(lambda request: "And?"), "Two", earlier=["One"], user_turns=2, **SHOP)
    assert [user for user, _ in said(trace)] == ["One", "Two", "And?", "And?"]
    assert (trace.run.status, flags_of(trace)) == ("finished", ["last-turn"])
    assert [turn.said_at for turn in turns_of(trace)] == [None, None, 3, 5]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_it_works_with_every_strategy_and_replays(run, replay, strategy):
    def user(request):
        return ["What is 6 * 7?", "Are you sure?", END][len(request.messages) // 2 - 1]

    def agent(request):
        return "Final Answer: 42" if is_worker(request) or request.tools else reader(request)

    trace = run(both(user, agent), "", strategy=strategy, simulated_user=GOAL, limits={"model_calls": 99})
    assert trace.run.status == "finished", trace.run.error
    assert [user for user, _ in said(trace)] == ["What is 6 * 7?", "Are you sure?"]
    again = replay(trace)
    assert (again.run.status, said(again)) == ("finished", said(trace))
    assert again.run.user_tokens == trace.run.user_tokens


def test_a_fork_reuses_its_turns_before_the_cut_and_can_rewrite_one(run, playground, ended):
    trace, model = run(both(), "", **SHOP), both()
    fork = ended(playground.fork(trace.run.id, 3, Edit(output="It is 7519."), model=model))
    assert said(fork)[1] == ("It is 7519.", "Done.")
    assert [step.reused for step in steps_of(fork, "user")] == [True, False, False]
    assert steps_of(fork, "tool")[0].output.content == "Order 7519 is cancelled."
    assert "It is 7519." in text_of(*filter(plays_user, model.requests))
    again = ended(playground.fork(trace.run.id, 3, model=(model := both())))
    assert model.requests[0].sampling.temperature > 0 and said(again) == said(trace)


def test_a_fork_to_another_model_keeps_the_user(playground, ended, tmp_path):
    rules = [("How can I help", "Hi."), ("Hi.", "Final Answer: Old."), ("", END)]
    first = playground.start(RunSpec(task="", simulated_user=GOAL, model=script_file(tmp_path, *rules)))
    (other := tmp_path / "other.json").write_text(
        json.dumps([{"match": "Hi.", "reply": "Final Answer: New."}])
    )
    fork = ended(playground.fork(ended(first).run.id, 2, Edit(model=f"script:{other}")))
    assert (fork.run.status, said(fork)) == ("finished", [("Hi.", "New.")])


@pytest.mark.parametrize("opening", ["", "Hello."])
def test_a_person_can_take_over_and_edit_any_turn(run, playground, ended, opening):
    trace = run(both(lambda r: END if len(r.messages) > 3 + 2 * bool(opening) else "Hm."), opening, **SHOP)
    before = [opening] * bool(opening) + ["Hm."]
    more = ended(playground.follow_up(trace.run.id, "It is 4172.", model=(model := both())))
    assert [user for user, _ in said(more)] == [*before, "It is 4172."]
    assert not any(map(plays_user, model.requests))
    for index in range(len(before) + 1):
        edited = ended(playground.edit_turn(more.run.id, index, "It is 7519.", model=both(lambda r: END)))
        assert [user for user, _ in said(edited)] == [*before[:index], "It is 7519."]


def test_a_fault_of_its_model_is_not_the_agents_and_can_be_resumed(run, replay, playground, ended):
    def failing(request):
        if len(request.messages) > 2:
            raise ModelFault("The server is down.")
        return customer(request)

    trace = run(both(failing), "", expected="Done", **SHOP)
    assert (trace.run.end_reason, trace.run.correct) == ("fault", None)
    assert (
        trace.run.error == replay(trace).run.error == "The simulated user's model failed. The server is down."
    )
    assert [(finding.kind, finding.step) for finding in diagnose(trace)] == [("fault", 3)]
    assert ended(playground.resume(trace.run.id, model=both())).run.correct


@pytest.mark.parametrize(("reply", "words"), [(" ", "wrote nothing"), (END, "before it began")])
def test_a_user_that_never_speaks_is_a_fault(run, reply, words):
    ended = run(both(lambda request: reply), "", **SHOP).run
    assert ended.end_reason == "fault" and words in ended.error and ended.user_tokens


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[END]", ("", True)),
        ("END.", ("", True)),
        ("Thank you, goodbye! **[end]**", ("", True)),
        ("That is all. ###STOP###", ("", True)),
        ("Yes, go ahead. [END]", ("Yes, go ahead.", True)),
        ("Cancel the other one too. [END]", ("Cancel the other one too.", True)),
        ("Thanks, and is it free? [END]", ("Thanks, and is it free?", True)),
        ("Ok cancel it, thanks [END]", ("Ok cancel it, thanks", True)),
        ("Sure, thank you. [END]", ("Sure, thank you.", True)),
        ("Got it, thanks. I appreciate it. [END]", ("", True)),
        ("Send it at the END of May.", ("Send it at the END of May.", False)),
    ],
)
def test_the_end_is_told_from_words_for_the_agent(text, expected):
    assert read_message(text) == expected


def test_changed_instructions_never_reach_the_agent_as_its_task():
    stored = RunSpec(task="", simulated_user="Old secret.").model_dump()
    spec = RunSpec(**stored | {"simulated_user": "New secret."})
    assert spec.turns == (None,) and "Old" not in spec.task


@pytest.mark.parametrize(
    ("written", "replies", "turns"),
    [
        (["Refund it.", "Thank you.", "I appreciate it. Thanks again."], ["Done.", "Welcome."], 2),
        (["Refund it.", *["I do not know."] * 3], ["Which order?"] * 3, 3),
        (["Refund it.", *["Yes."] * 3, END], ["This one?", "All of it?", "To the card?", "Done."], 4),
        (["Hi.", "Thanks. My name is Dev.", "Thanks. I also moved.", END], ["Name?", "More?", "Done."], 3),
    ],
)
def test_a_user_with_nothing_new_to_say_ends_without_the_marker(run, written, replies, turns):
    mine, theirs = iter(written), iter(replies)
    trace = run(both(lambda _: next(mine), lambda _: f"Final Answer: {next(theirs)}"), "", **SHOP)
    assert said(trace) == list(zip(written, replies, strict=False))[:turns]
    assert trace.run.status == "finished"
