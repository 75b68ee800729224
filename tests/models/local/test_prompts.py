"""What is done for a small local model: its prompt format, grammars and worked example."""

import json
import re

import pytest

from playground import Context, RunSpec, add_strategy, add_tool
from playground.config import ASSETS
from playground.models.local.requests import request_body, text_of, turns, with_thought_apart
from playground.runtime.model import Request
from playground.service.registry import TOOLS
from playground.service.warm_up import first_request
from playground.strategies.common import few_shot
from playground.tools.search import search
from storage.records import Message, Sampling, Shape, ToolSchema, Wire
from tests.support import SmallScript


def test_search_leaves_out_near_misses_and_keeps_both_sides_of_a_comparison():
    assert search("mayor of Arden") == "The mayor of Arden is Ilsa Marrow."
    assert {line.split()[0] for line in search("population of Arden and Brill").split("\n")} == {
        "Arden",
        "Brill",
    }


def test_search_puts_a_long_passage_on_the_subject_before_short_ones_off_it():
    assert search("how long is the Salt Road").startswith("The Salt Road is a footpath")
    assert search("In which year was Eskwick founded?") == "Eskwick was founded in 1767."


def test_no_worked_example_gives_away_a_bundled_fact():
    documents = " ".join(file.read_text(encoding="utf-8") for file in (ASSETS / "documents").glob("*.md"))
    for example in few_shot.EXAMPLES:
        for move in example.moves:
            assert move.tool != "search" or move.result not in documents


def test_a_thought_is_written_before_the_answer_and_read_back_apart():
    message = Message("assistant", "Two\nlines", reasoning="I have it.")
    assert with_thought_apart(Message("assistant", text_of(message))) == message


def test_a_regular_expression_goes_whole_into_the_grammar():
    request = Request((Message("user", "Hi"),), (), Sampling(shape=Shape(regex="a/b\\/c\n"), seed=2**40))
    body = request_body(Wire("local", {"max_tokens": 9}), request)
    assert body["grammar"].endswith(r"start: /a\/b\/c\n/" + "\n")
    assert 0 <= body["seed"] < 2**32 - 1


def test_tools_are_listed_once_even_with_no_system_prompt_and_roles_alternate():
    tools = (ToolSchema("clock", "Tells the time.", {"type": "object"}),)
    said = [Message("user", "One"), Message("user", "Two")]
    for system in ([], [Message("system", "Be brief."), Message("system", "An example.")]):
        first, second = turns([*system, *said], tools)
        assert first["content"].count("clock(): Tells the time.") == 1
        assert second == {"role": "user", "content": "One\n\nTwo"}


def test_no_held_out_task_is_a_tuning_task_or_an_example():
    folder = ASSETS.parent / "benchmarks" / "tasks"
    held_out, tuning = (
        {task["task"] for task in json.loads((folder / name).read_bytes())}
        for name in ("held_out.json", "tuning.json")
    )
    assert len(held_out) == 30
    assert not held_out & (tuning | {example.task for example in few_shot.EXAMPLES})


@pytest.mark.parametrize("strategy", ["react", "function-calling"])
def test_with_any_tool_the_one_worked_example_is_in_the_instructions_and_uses_it(run, strategy):
    add_tool(lambda: "A tool of one's own.")
    for name in TOOLS:
        model = SmallScript(lambda _: "Final Answer: done")
        run(model, strategy=strategy, tools=[name])
        _, example, _ = model.requests[0].messages
        assert example.role == "system"
        assert f"Action: {name}[" in example.content or f'"name": "{name}"' in example.content


def test_a_small_model_may_call_its_answer_an_action(run):
    model = SmallScript(lambda _: "Thought: Done.\nAction: Final Answer: 7")
    assert run(model).run.answer == "7"
    assert re.fullmatch(model.requests[0].sampling.shape.regex, "Thought: Done.\nAction: Final Answer: 7")


def test_the_first_request_is_foreseen_but_a_strategy_of_ones_own_is_not_run(run):
    model = SmallScript(lambda _: "Final Answer: done")
    run(model, strategy="function-calling")
    foreseen = first_request(RunSpec(task="?", strategy="function-calling"))
    assert (foreseen.messages[:-1], foreseen.tools) == (
        model.requests[0].messages[:-1],
        model.requests[0].tools,
    )

    @add_strategy
    async def acts(ctx: Context, task: str) -> str:
        ran.append(task)
        return ""

    ran = []
    assert first_request(RunSpec(task="?", strategy="acts")) is None
    assert not ran
