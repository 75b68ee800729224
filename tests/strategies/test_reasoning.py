"""What makes each of the reasoning strategies that method."""

import asyncio
import itertools

import pytest

from playground.analysis.budget import agent_shares
from playground.errors import ModelFault
from tests.support import Script, cast, last_of, part_of, picture, steps_of, text_of


def one_by_one(*replies):
    """For samples, whose requests are alike. They reach the model in the order of their branches."""
    turns = itertools.cycle(replies)
    return lambda _: next(turns)


def standings(trace):
    return {id: box.standing for id, box in picture(trace).items() if box.standing}


def test_a_chain_is_drawn_step_by_step_and_ignores_the_tools(run):
    model = Script(lambda _: "Step 1: 12 * 8 = 96\n2) 96 - 17 = 79\n**Answer:** 79")
    trace = run(model, strategy="chain-of-thought", tools=["calculator"], memory="paging")
    assert (trace.run.answer, trace.run.spec["tools"], trace.run.tools) == ("79", [], ())
    assert [box.node.label for box in picture(trace).values()] == [
        "The task.",
        "12 * 8 = 96",
        "96 - 17 = 79",
        "79",
    ]
    assert picture(trace)["1"].step == steps_of(trace, "model")[0].number


@pytest.mark.parametrize(
    ("options", "messages", "reasons"),
    [({}, 6, True), ({"examples": False}, 2, True), ({"direct": True}, 6, False)],
)
def test_a_chain_has_examples_or_none_or_no_reasoning(run, options, messages, reasons):
    model = Script(lambda _: "Answer: 79")
    assert run(model, strategy="chain-of-thought", options=options).run.answer == "79"
    (request,) = model.requests
    assert len(request.messages) == messages
    assert ("step by step" in text_of(request) or "1. " in text_of(request)) == reasons


def test_the_vote_counts_answers_that_say_the_same_as_one(run):
    model = Script(
        one_by_one(*(f"Answer: {a}" for a in ("12", "$1,200.00", "12", "1200 dollars", "She pays 1200.")))
    )
    trace = run(model, strategy="self-consistency")
    boxes = picture(trace)
    assert trace.run.answer == "$1,200.00"
    assert (boxes["camp0"].title, boxes["camp0"].node.needs) == ("3 votes", ("path2", "path4", "path5"))
    assert {request.sampling.temperature for request in model.requests} == {0.7}
    assert len({request.sampling.seed for request in model.requests}) == 5
    assert [(share.name, share.calls) for share in agent_shares(trace)] == [
        (f"Path {i}", 1) for i in range(1, 6)
    ]


def test_one_sure_path_outweighs_two_guesses(run):
    script = cast(
        reasoner=one_by_one("Answer: red", "Answer: red", "Answer: blue"),
        judge=lambda request: "Score: 9" if "blue" in request.messages[-2].content else "Score: 4",
    )
    trace = run(script, strategy="self-consistency", options={"samples": 3, "vote": "confidence"})
    assert trace.run.answer == "blue"
    assert [picture(trace)[id].title for id in ("camp0", "camp1")] == [
        "1 vote, weight 0.9",
        "2 votes, weight 0.8",
    ]


def test_all_samples_are_under_way_at_once(run):
    together = asyncio.Barrier(8)

    async def script(_):
        await together.wait()
        return "Answer: 1"

    assert run(script, strategy="self-consistency", options={"samples": 8}).run.answer == "1"


def test_a_fault_or_an_unusable_reply_sinks_only_its_own_sample(run, replay):
    turns = itertools.count()

    def script(request):
        if (turn := next(turns)) == 0:
            raise ModelFault("The server fell over.")
        return "" if turn == 1 or "cannot be used" in last_of(request) else "Answer: 5"

    trace = run(script, strategy="self-consistency", options={"samples": 3})
    assert (trace.run.status, trace.run.answer, trace.run.model_calls) == ("finished", "5", 5)
    assert [picture(trace)[f"path{i}"].status for i in (1, 2, 3)] == ["failed", "failed", "done"]
    again = replay(trace).run
    assert (again.diverged, again.answer) == (False, "5")


def test_when_every_sample_fails_the_run_names_the_cause(run):
    def script(_):
        raise ModelFault("The key was refused.")

    ended = run(script, strategy="self-consistency").run
    assert (ended.status, ended.error) == ("failed", "Every sample failed. The key was refused.")


def test_at_a_limit_the_leading_answer_is_kept_and_marked(run, replay):
    script = one_by_one("Answer: 1", "Answer: 2", "Answer: 2")
    trace = run(script, strategy="self-consistency", limits={"model_calls": 3}, expected="2")
    for ended in (trace.run, replay(trace).run):
        assert (ended.status, ended.answer, ended.provisional, ended.correct) == ("stopped", "2", True, True)


VALUES = {"a": 3, "b": 9, "c": 6, "ba": 2, "bb": 4, "bc": 1, "ca": 8, "cb": 5, "cc": 0}


def tree(request):
    """Thought x leads to xa, xb and xc."""
    last = last_of(request).removesuffix("\nPropose 3 next steps.").split()[-1].removesuffix("none")
    if part_of(request) == "proposer":
        return "\n".join(f"{i}. {last}{letter}" for i, letter in enumerate("abc", 1))
    return f"Score: {VALUES[last]}" if part_of(request) == "judge" else f"Answer: by {last}"


def test_the_beam_prunes_the_weakest_and_the_best_leaf_need_not_be_under_the_best_first_step(run):
    model = Script(tree)
    trace = run(model, strategy="tree-of-thought")
    assert (trace.run.answer, trace.run.model_calls) == ("by ca", 13)
    assert standings(trace) == {
        **dict.fromkeys(["task", "3", "3.1", "answer"], "chosen"),
        **dict.fromkeys(["1", "2.1", "2.2", "2.3", "3.3"], "pruned"),
    }
    assert "1.1" not in picture(trace) and picture(trace)["3.2"].score == "5/10"


def test_depth_first_backtracks_from_a_thought_whose_children_are_all_weak(run):
    trace = run(tree, strategy="tree-of-thought", options={"search": "depth-first"})
    assert trace.run.answer == "by ca"
    assert [step.name for step in steps_of(trace, "note") if not step.name.startswith("Values")][1:5] == [
        "Prunes 1",
        "Prunes 2.2, 2.1, 2.3",
        "Backtracks from 2",
        "Prunes 3.3",
    ]


def test_a_thought_that_answers_ends_its_path(run):
    script = cast(proposer="- 12 * 8 - 17 = 79. Answer: 79", judge="Score: 9")
    ended = run(script, strategy="tree-of-thought").run
    assert (ended.answer, ended.model_calls) == ("79", 2)


def debater(request):
    """The third to be asked starts out alone, and gives in when it has read the others."""
    return "1. They agree.\nAnswer: 79" if "says:" in last_of(request) else next(debater.openings)


def test_a_debater_sees_the_others_and_not_itself_and_a_change_of_mind_is_marked(run):
    debater.openings = iter(
        ["1. By rows.\nAnswer: 79", "1. By seats.\nAnswer: 79", "1. A guess.\nAnswer: 96"]
    )
    model = Script(debater)
    trace = run(model, strategy="debate")
    heard = last_of(model.requests[5])
    assert "Agent 1 says:\n1. By rows." in heard and "By seats" in heard and "A guess" not in heard
    assert "A guess" in model.requests[5].messages[-2].content
    assert standings(trace) == {"Agent 3 2": "changed", "camp0": "chosen"}
    assert (trace.run.answer, picture(trace)["camp0"].title) == ("79", "3 votes")
    assert [(share.name, share.calls) for share in agent_shares(trace)] == [
        (f"Agent {i}", 2) for i in (1, 2, 3)
    ]


def favouring(answer):
    def rank(request):
        entries = last_of(request).split("\n\n")
        return "\n".join(f"{entry[:7]}: A reason. Score: {9 if answer in entry else 2}" for entry in entries)

    return rank


def test_a_judge_can_side_with_the_minority_of_a_debate(run):
    script = cast(reasoner=one_by_one("Answer: 96", "Answer: 96", "Answer: 79"), ranker=favouring("79"))
    assert run(script, strategy="debate", options={"rounds": 1, "decide": "judge"}).run.answer == "79"


def test_a_competitions_judge_sees_no_names_and_an_order_drawn_from_the_seed(run):
    def worker(request):
        return "by calls" if request.tools else "Final Answer: by text"

    orders = set()
    for seed in range(6):
        model = Script(cast(worker=worker, reasoner="Answer: by thought", ranker=favouring("by calls")))
        trace = run(model, strategy="competition", seed=seed)
        shown = text_of(model.requests[-1]).lower()
        assert trace.run.answer == "by calls"
        assert not any(name in shown for name in ("react", "function", "chain"))
        orders.add(last_of(model.requests[-1]))
    assert len(orders) > 2
    assert [(box.title, box.score, box.reason) for box in picture(trace).values() if box.score] == [
        ("react", "2/10", "A reason."),
        ("function-calling", "9/10", "A reason."),
        ("chain-of-thought", "2/10", "A reason."),
    ]
