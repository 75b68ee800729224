import csv
import io
import json
import random

import pytest

from playground import datasets
from playground.errors import UsageError
from playground.parsing.expected_calls import parse_expected_calls

REFUND = [{"name": "refund", "arguments": {"order": "007", "amount": 12.5, "items": [1, 2]}}]


def table(**columns):
    text = io.StringIO()
    row = {"id": "t7", "task": "Refund my order."} | {k.replace("_", " "): v for k, v in columns.items()}
    csv.writer(text).writerows([row, row.values()])
    return datasets.read("tasks.csv", text.getvalue().encode()).tasks[0].settings


def test_numbers_in_a_json_file_stay_numbers_in_arguments():
    mock = {"name": "refund", "input_schema": {"properties": {}}}
    mock["recorded"] = [{"arguments": {"amount": 3}, "result": "ok"}]
    task = {"task": "Refund it.", "Expected Calls": REFUND, "call_order": "In Order", "mocks": [mock], "x": 1}
    settings = datasets.read("tasks.json", json.dumps([task]).encode()).tasks[0].settings
    assert (settings["expected_calls"], settings["call_order"]) == (REFUND, "in order")
    assert settings["mocks"][0]["recorded"][0]["arguments"] == {"amount": 3}


@pytest.mark.parametrize(
    "cell",
    [
        json.dumps(REFUND),
        json.dumps(REFUND[0]),
        repr(REFUND),
        'refund(order="007", amount=12.5, items=[1, 2])',
        json.dumps([{"name": "refund", "kwargs": REFUND[0]["arguments"]}]),
        json.dumps([{"function": {"name": "refund", "arguments": json.dumps(REFUND[0]["arguments"])}}]),
    ],
)
def test_a_cell_may_spell_its_calls_in_several_ways(cell):
    assert table(expected_calls=cell)["expected_calls"] == REFUND


def test_an_empty_list_is_a_check_and_an_empty_cell_is_none():
    assert table(expected_calls="[]")["expected_calls"] == []
    assert "expected_calls" not in table(expected_calls="", judge_rubric="It is polite.")


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("expected_calls", '[{"name": "refund"'),
        ("expected_calls", '[{"arguments": {}}]'),
        ("expected_calls", '[{"name": "refund", "argumnets": {"a": 1}}]'),
        ("expected_calls", '[{"name": "refund", "arguments": [1]}]'),
        ("expected_calls", '[{"name": ""}]'),
        ("expected_calls", "refund the order"),
        ("expected_calls", 'refund("A17")'),
        ("expected_calls", "3"),
        ("call_order", "backwards"),
        ("tool_effects", '{"refund": "maybe"}'),
    ],
)
def test_a_malformed_check_is_refused_with_its_task_and_column(column, cell):
    with pytest.raises(UsageError, match=rf"line 2 \(task t7\): In the column '{column.replace('_', ' ')}'"):
        table(**{column: cell})


def test_a_misspelt_column_of_checks_is_not_ignored():
    with pytest.raises(UsageError, match="Name it 'expected calls'"):
        table(expected="done", expectd_calls="[]")


def test_a_damaged_cell_is_read_or_refused():
    chance = random.Random(1)
    for _ in range(500):
        text = list(chance.choice([json.dumps(REFUND), repr(REFUND), "a(b=1); c(d={'e': (1, None)})"]))
        for _ in range(chance.randint(1, 3)):
            text[chance.randrange(len(text))] = chance.choice(["", *"[]{}(),:\"'\\\0 1a.\n"])
        try:
            calls = parse_expected_calls("".join(text))
        except UsageError:
            continue
        assert all(call.name and json.dumps(call.arguments) for call in calls)
