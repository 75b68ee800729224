"""The Training tab exports its data without PyTorch."""

import json

import pytest

from playground.errors import UsageError
from playground.training.export import export_calls, export_runs
from playground.training.job_config import Finetune, Reward, Toolformer, ToolformerConfig
from playground.training.texts import Text
from playground.training.toolformer_calls import AnnotatedText, Call
from storage.records import encode
from storage.trainings import Training
from tests.support import in_turn


def lines(file):
    return list(map(json.loads, file.text.splitlines()))


def test_saved_runs_are_written_as_conversations_or_pairs(playground, run):
    store = playground.store
    for answer in (4, 5, 6):
        run(in_turn(f"Final Answer: {answer}"), expected="4")
    file = export_runs(store, Finetune(saved=True), "sft")
    assert [line["messages"][-1]["content"] for line in lines(file)] == ["Final Answer: 4"]
    assert file.note == "Saved 1 conversation. Left out 2 of 3 runs that are not known to be right."
    assert export_runs(store, Finetune(saved=True), "sft-all").note == "Saved 3 conversations."
    pairs = lines(export_runs(store, Reward(saved=True), "pairs"))
    assert [pair["chosen"][0]["content"] for pair in pairs] == ["Final Answer: 4"] * 2
    with pytest.raises(UsageError, match="no pair"):
        export_runs(store, Reward(saved=True, pairs="choices"), "pairs")


def test_the_bundled_runs_are_exported_and_unsampled_ones_are_not(playground):
    assert lines(export_runs(playground.store, Finetune(), "sft"))[0]["messages"]
    assert lines(export_runs(playground.store, Reward(), "openai-pairs"))[0]["preferred_output"]
    with pytest.raises(UsageError, match="not sampled yet"):
        export_runs(playground.store, Finetune(tasks="arithmetic"), "sft")


def test_a_toolformer_exports_the_calls_that_passed_its_threshold(playground):
    trainings, settings = playground.store.trainings, Toolformer()
    calls = (Call(2, "calculator(6*7)", "42", 0.8), Call(6, "calculator(6+7)", "13", 0.01))
    config = ToolformerConfig(settings, (), (), (AnnotatedText(Text("So 42, or 13.", ""), calls),))
    trainings.add(Training("toolformer-1", 1, "toolformer", settings.model_dump()))
    trainings.update("toolformer-1", calls=encode(config))
    trainings.finish("toolformer-1", "stopped")
    assert lines(export_calls(playground.store, "toolformer-1")) == [
        {
            "text": "So 42, or 13.",
            "calls": [{"at": 2, "call": "calculator(6*7)", "result": "42", "saved": 0.8}],
        }
    ]
