import gzip
import io
import json
from datetime import datetime, time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from playground import datasets
from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.scoring.verdicts import compare

CLEAN = 'task,expected\n"Café, in €?",3.5\nWhich code?,007\nHow many?,1234\nWhen?,2024-01-15\n'
ROWS = [("Café, in €?", 3.5), ("Which code?", "007"), ("How many?", 1234), ("When?", "2024-01-15")]
GERMAN = (
    "Questions;\n\nQUESTION;Answer\nCafé, in €?;3,5\n;\nWhich code?;007\nHow many?;1.234\nWhen?;15.01.2024\n"
)
RECORDS = [{"Prompt": task, "target": expected} for task, expected in ROWS]
LINES = "\n\n".join(map(json.dumps, RECORDS)).encode()


def workbook(*rows):
    book, file = Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Notes").append(["Made in May"])
    book.save(file)
    return file.getvalue()


def read(text, name="t.csv", **how):
    return datasets.read(name, text.encode(), **how).tasks


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("t.csv", GERMAN.encode("cp1252")),
        ("t.CSV", GERMAN.replace("\n", "\r\n").encode("utf-16")),
        ("t.csv", CLEAN.replace("1234", '"1,234"').replace("2024-01-15", "15 Jan 2024").encode("utf-8-sig")),
        ("t.csv", CLEAN.partition("\n")[2].encode()),
        ("t.tsv", GERMAN.replace(";", "\t").encode()),
        ("t.txt", GERMAN.replace(";", "\t").encode()),
        ("t.txt", "\n".join(f"{task} => {expected}" for task, expected in ROWS).encode()),
        ("t.txt", LINES),
        ("t.txt", f"```csv\n{CLEAN}```\n".encode()),
        ("t.json", json.dumps({"data": RECORDS}).encode("utf-16")),
        ("t.jsonl.gz", gzip.compress(LINES, mtime=0)),
        (
            "t.xlsx",
            workbook(["Quiz"], [], ["Input", "Expected"], *ROWS[:3], ["When?", datetime(2024, 1, 15)]),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_as_people_save_it_gives_the_tasks_of_a_clean_one(name, data):
    assert datasets.read(name, data).tasks == read(CLEAN)


def test_expected_answers_keep_their_meaning():
    specs = [RunSpec(**task.settings) for task in read(GERMAN)]
    assert not any(spec.scoring for spec in specs)
    for answers, verdict in (
        (["3.5", "It is 007.", "1,234", "January 15, 2024"], True),
        (["35", "7", "1.2", "15"], False),
    ):
        assert [compare(*pair).verdict for pair in zip(specs, answers, strict=True)] == [verdict] * 4


def test_optional_columns_give_the_scorer_and_the_tools():
    text = "Task;Expected;Scorer;Tolerance;Right tools;Forbidden tools\n"
    text += "A?;3;;0,5;Search, calculator;python\nB?;1,5;Pattern\n"
    first, second = read(text)
    assert first.settings["scoring"] == {"scorer": "number", "tolerance": 0.5, "relative": False}
    assert (first.right_tools, first.forbidden) == (("search", "calculator"), ("python",))
    assert second.settings["scoring"] == {"scorer": "pattern", "rule": "1,5"}
    first, second = read(text, scorer="number")
    assert (first.settings["scoring"]["tolerance"], second.settings["expected"]) == (0.5, "1.5")


def test_columns_can_be_chosen():
    text = "Frage,Lösung\nWho?,Ilsa\nWhere?,Brill\n"
    with pytest.raises(datasets.ColumnsNeeded, match="'Frage', 'Lösung'"):
        read(text)
    chosen = read(text, columns={"task": "frage", "expected": "Lösung"})
    assert chosen[0].settings == {"task": "Who?", "expected": "Ilsa"}
    assert read(text, columns={"task": "Frage", "expected": ""})[1].settings["expected"] is None


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "task;expected\nA?;7\nB?;1,234\n", '"1,234" in line 3 could mean 1234 or 1.234'),
        ("t.csv", 'task,expected\nA?,"0,5"\nB?,"1,234"\n', "line 3 could mean"),
        ("t.csv", "task,expected\nA?,01/02/2024\n", "line 2 could mean 2024-02-01 or 2024-01-02"),
        ("t.csv", "task,expected\nA?,1\nB?,3,5\n", "line 3 has more values"),
        ("t.csv", "task,expected\nA?,1\n,2\n", "line 3: The task is empty"),
        ("t.csv", "question,input,answer\nA?,B,1\n", "both 'question' and 'input'"),
        ("t.csv", "task,solution\nA?,1\n", "which column has the expected answers"),
        ("t.csv", "id,task\n1,A?\n1,B?\n", "line 3 repeats the id"),
        ("t.csv", "task,expected,scorer\nA?,(,pattern\n", "line 2: .* not a regular expression"),
        ("t.csv", "task,scorer\nA?,judge:script:x.json\n", "line 2: A file cannot name"),
        ("t.csv", "task,expected\n", "no tasks"),
        ("t.csv", "task\n" + "A?\n" * 10_001, "line 10002 is past the limit of 10,000"),
        ("t.jsonl", '{"task": "A?"}\n{"task": \n', "line 2 is not valid JSON"),
        ("t.json", '[{"task": "A?", "expected": {"a": 1}}]', "item 1: Its expected must be"),
        ("t.json", json.dumps(["A?", "x" * 100_001]), "item 2: The task has 100,001 characters"),
        ("t.pdf", "x", "not supported"),
    ],
    ids=lambda text: text[:25],
)
def test_a_faulty_file_is_refused_with_the_row_and_the_cause(name, text, cause):
    with pytest.raises(UsageError, match=f"Cannot read {name}: .*{cause}"):
        read(text, name)


def test_a_file_is_not_unpacked_past_the_limit():
    with pytest.raises(UsageError, match="unpacks to more than 50 MB"):
        datasets.read("t.jsonl.gz", gzip.compress(b" " * (datasets.MAX_BYTES + 1), 1))


WORDS = ["task", "answer", "scorer", "tolerance", "files", "documents", "tools", "24", "1,234", "1.5", "A?"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from([*WORDS, "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
)


@given(
    st.sampled_from(["t.csv", "t.txt", "t.json"]),
    st.lists(st.sampled_from([*WORDS, *',;\t\n\n"', "=>"])).map("".join) | VALUES.map(json.dumps),
)
def test_any_text_gives_valid_tasks_or_a_refusal_with_a_cause(name, text):
    try:
        assert all(RunSpec(**task.settings).task for task in read(text, name))
    except UsageError as error:
        assert "damaged" not in str(error)


def test_the_published_layouts_are_recognised():
    def one(name, record):
        return read(json.dumps([record]), name)[0].settings

    assert one("g.json", {"question": "How many?", "answer": "2*600\n#### 1,200"})["expected"] == "1200"
    hotpot = {"question": "Who?", "answer": "Bo", "supporting_facts": [], "context": [["T", ["A.", " B."]]]}
    assert one("h.json", hotpot)["passages"] == [["T", "A. B."]]
    code = {
        "prompt": "def f():\n    '''One.'''\n",
        "entry_point": "f",
        "test": "def check(c): assert c() == 1",
    }
    assert compare(RunSpec(**one("e.json", code)), "return 1").verdict
    assert read("Rank,Puzzles\n1,1 1 2 24\n")[0].settings["scoring"]["rule"] == "1 1 2 24"


@pytest.mark.parametrize(
    ("name", "size", "scorer"),
    [
        ("gsm8k_test.jsonl", 1319, "number"),
        ("hotpotqa_dev_hard_100.json", 100, "f1"),
        ("hotpotqa_easy_100.json", 100, "f1"),
        ("game_of_24.csv", 1362, "24"),
    ],
)
def test_benchmarks_load_as_published(public_data, playground, name, size, scorer):
    specs = [
        RunSpec(**t.settings) for t in datasets.load(playground.store, public_data / "tasks" / name).tasks
    ]
    assert [spec.scoring.scorer for spec in specs] == [scorer] * size
    assert all(compare(spec, spec.expected).verdict for spec in specs if spec.expected)


@pytest.mark.parametrize(
    "text",
    [
        "task,expected\nIs a => b?,192.168.100.200\nTotal,6\n",
        "| task | expected |\n|---|---|\n| Is a => b? | 192.168.100.200 |\n",
    ],
)
def test_totals_rules_and_arrows_are_no_tasks(text):
    (task,) = datasets.read("pasted.txt", text.encode()).tasks
    assert (task.text, task.settings["expected"]) == ("Is a => b?", "192.168.100.200")


def test_an_excel_answer_is_what_the_cell_shows():
    book, file = Workbook(), io.BytesIO()
    book.active.append(["task", "expected"])
    for row, (value, form) in enumerate([(0.25, "0%"), (1 / 3, "0.00"), (time(14, 30), "h:mm")], 2):
        book.active.append(["Which?", value])
        book.active.cell(row, 2).number_format = form
    book.save(file)
    found = datasets.read("tasks.xlsx", file.getvalue()).tasks
    assert [task.settings["expected"] for task in found] == ["25%", "0.33", "14:30"]
