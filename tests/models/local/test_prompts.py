"""What is done for a small local model: its prompt format, and keeping requests out of the cache."""

import json

import pytest

from playground import add_tool
from playground.config import ASSETS
from playground.models.local import engine
from playground.models.local.model import text_of, with_thought_apart
from playground.service.registry import TOOLS
from playground.service.run_json import trace_document
from playground.strategies.common import few_shot
from playground.tools.search import search
from storage.records import Message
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


def test_only_a_prompt_with_much_that_is_new_is_cached():
    cached = ["a" * 5000]
    assert engine.adds_little("a" * 4000 + "b" * 100, cached)
    assert not engine.adds_little("a" * 4000 + "b" * 2000, cached)
    assert not engine.adds_little("a", [])


def test_padding_keeps_a_regular_expression_whole():
    request = engine.padded({"grammar_type": "regex", "grammar": r"a/b\/c\n"}, "<|end|>")
    assert request["grammar"].endswith(r"reply: /a\/b\/c\n/" + "\n")


def test_no_held_out_task_is_a_tuning_task_or_an_example():
    folder = ASSETS.parent / "benchmarks" / "tasks"
    held_out, tuning = (
        {task["task"] for task in json.loads((folder / name).read_bytes())}
        for name in ("held_out.json", "tuning.json")
    )
    assert len(held_out) == 30
    assert not held_out & (tuning | {example.task for example in few_shot.EXAMPLES})


def test_a_steps_input_holds_the_result_as_well_as_the_reminder(run):
    replies = iter(["Action: search[mayor of Arden]", "Final Answer: Ilsa Marrow"])
    steps = trace_document(run(SmallScript(lambda _: next(replies)), "Who?"))["steps"]
    assert steps[0]["input"] == "Who?"
    assert steps[2]["input"] == "Observation: The mayor of Arden is Ilsa Marrow.\nQuestion: Who?"


@pytest.mark.parametrize("strategy", ["react", "function-calling"])
def test_every_tool_has_a_worked_example_whose_call_is_valid(run, strategy):
    add_tool(lambda: "A tool of one's own.")
    for name, tool in TOOLS.items():
        model = SmallScript(lambda _: "Final Answer: done")
        run(model, strategy=strategy, tools=[name])
        shown = model.requests[0].messages
        assert any(message.tool == name for message in shown)
        for call in (call for message in shown for call in message.calls):
            tool.validate(call.arguments)


def test_a_primer_shares_all_but_the_end_of_the_prompt():
    request = {"messages": [{"role": "system", "content": "s" * 500}, {"role": "user", "content": "Hi"}]}
    own, primed = engine.prompt_of(request), engine.prompt_of(engine.primer(request))
    assert 0 < engine.share_new(own, [primed]) < 0.01
