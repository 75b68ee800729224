import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import datasets
from playground.errors import UsageError
from playground.runtime.spec import RunSpec


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def specs(name, data):
    return [RunSpec(**task.settings) for task in datasets.read(name, data).tasks]


@pytest.mark.parametrize(
    "cell",
    [
        '["Hello.", "4172"]',
        '["Hello.", 4172]',
        "['Hello.', '4172']",
        "['Hello.' '4172']",
        "Hello.\r\n\r\n4172",
        '[{"role": "user", "content": "Hello."}, {"role": "user", "content": "4172"}]',
    ],
)
def test_turns_are_read_however_a_cell_lists_them(cell):
    (spec,) = specs("t.csv", table(["Turns", "notes"], [cell, "x"]))
    assert (spec.earlier, spec.task) == (("Hello.",), "4172")


@given(
    st.lists(st.text(min_size=1).filter(lambda t: t == t.strip() and t.isprintable()), min_size=1, max_size=4)
)
def test_any_list_of_turns_comes_back(turns):
    assert specs("t.json", json.dumps([{"turns": turns}]).encode())[0].turns == tuple(turns)


def test_a_file_may_mix_tasks_turns_and_simulated_users():
    rows = [["Q?", "", ""], ["", "[urgent] Help.", ""], ["", "", "Be Ada."], ["Hi.", "", "Be Ben."]]
    found = specs("t.csv", table(["task", "turns", "Simulated_User"], *rows))
    assert [spec.turns for spec in found] == [("Q?",), ("[urgent] Help.",), (None,), ("Hi.", None)]
    assert [spec.simulated_user for spec in found] == [None, None, "Be Ada.", "Be Ben."]


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({"turns": []}, "turns and simulated user are all empty"),
        ({"turns": ["Hi.", " "]}, "column turns: Turn 2"),
        ({"turns": ["Hi.", None]}, "Message 2 in its column turns"),
        ({"turns": [{"role": "assistant", "content": "Hi."}]}, "Message 1 in its column turns"),
        ({"turns": {"a": "b"}}, "column turns must be a list"),
        ({"turns": '["Hi.", "Bye.'}, "column turns starts as a list"),
        ({"turns": ["Hi."] * 201}, "column turns: There are 201"),
        ({"turns": ["Hi."], "task": "Bye."}, "both turns and task"),
        ({"simulated user": {"goal": "x"}}, "column simulated user must be text"),
        ({"simulated user": 7}, "column simulated user must be text"),
        ({"simulated user": " "}, "all empty"),
    ],
)
def test_a_bad_conversation_is_refused_with_its_task_and_column(task, words):
    with pytest.raises(UsageError, match=f"item 2.*{words}"):
        datasets.read("t.json", json.dumps([{"task": "Fine?"}, task]).encode())


def test_the_instructions_of_tau_bench_are_read_whole(public_data):
    runs = json.loads((public_data / "traces/openai/taubench_gpt-4o-airline.json").read_bytes())
    texts = [run["info"]["task"]["instruction"].strip() for run in runs if "task" in run["info"]][:50]
    found = specs("t.csv", table(["simulated user"], *([text] for text in texts)))
    assert [spec.simulated_user for spec in found] == texts
