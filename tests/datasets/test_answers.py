"""Task files whose plain reading would lose a task or give a wrong verdict."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground import datasets
from playground.errors import UsageError
from playground.loaders.review import Review, parse_answers
from playground.runtime.spec import RunSpec
from playground.scoring.verdicts import compare

METALS = ["iron", "tin", "lead"]
ASKED = "Which melts first?\nA) iron\nB) tin\nC) lead"


def read(source, *answers, name="t.csv", **how):
    if not isinstance(source, str):
        source, name = json.dumps(source), "t.json"
    found = datasets.read(name, source.encode(), review=Review(parse_answers(answers)), **how)
    return [task.settings for task in found.tasks]


def accepted(source, *answers, **how):
    return [[one["expected"], *one.get("also_accepted", ())] for one in read(source, *answers, **how)]


@pytest.mark.parametrize(
    "source",
    [
        [{"task": "Where is Leeds?", "expected": ["UK", "United Kingdom", "UK"]}],
        [{"task": "Where is Leeds?", "expected": "UK", "also_accepted": ["United Kingdom"]}],
        [{"question": "Where?", "answer": {"value": "UK", "aliases": ["United Kingdom", "UK"]}}],
        {"Data": [{"Question": "Where?", "Answer": {"Aliases": ["United Kingdom"], "Value": "UK"}}]},
        [{"question": "Where?", "answers": [{"text": "UK"}, {"text": "United Kingdom"}]}],
        [{"question": "Which islands are these?", "answer": ["UK", "United Kingdom"]}],
        'task,expected\nWhere?,"[""UK"", ""United Kingdom""]"\n',
        "task,expected\nWhere?,\"['UK', 'United Kingdom']\"\n",
        "task,expected\nWhere?,['UK' 'United Kingdom']\n",
        "task,accepted answers\nWhere?,UK | United Kingdom\n",
        "task,expected,also accepted\nWhere?,UK,United Kingdom\n",
    ],
)
def test_any_of_several_accepted_answers_is_right(source):
    assert accepted(source) == [["UK", "United Kingdom"]]
    spec = RunSpec(**read(source)[0])
    assert [compare(spec, reply).verdict for reply in ("UK", "United Kingdom", "France")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("task", "expected", "answers"),
    [
        ("List the primes below 6.", [2, 3, 5], ["2, 3, 5"]),
        ("What are the roots?", [2, 3], ["2, 3"]),
        ("Name all colours of the flag.", ["red", "white"], ["red, white"]),
        ("Go.", [[2, 3], [3, 2]], ["2, 3", "3, 2"]),
        ("Go.", [4, "four"], ["4", "four"]),
        ("Name one prime below 4.", [2, 3], ["2", "3"]),
        ("Go.", '["a", "b"]', ['["a", "b"]']),
        ("When?", "15 Jan 2024", ["2024-01-15"]),
        ("Go.", "2,3", ["2,3"]),
    ],
)
def test_a_list_in_json_is_read_by_what_the_task_asks(task, expected, answers):
    assert accepted([{"task": task, "expected": expected}]) == [answers]


@pytest.mark.parametrize(
    ("source", "as_any", "as_whole"),
    [
        ([{"task": "x² = 9", "expected": [3, -3]}], ["3", "-3"], ["3, -3"]),
        ("task,expected\nGo.,ls | wc\n", ["ls", "wc"], ["ls | wc"]),
    ],
)
def test_an_answer_that_may_be_a_list_or_several_is_a_question(source, as_any, as_whole):
    with pytest.raises(UsageError, match="--assume lists=any"):
        read(source)
    assert accepted(source, "lists=any") + accepted(source, "lists=whole") == [as_any, as_whole]


def test_a_pattern_keeps_its_bars():
    assert read("task,expected,scorer\nGo.,a|b,pattern\n")[0]["scoring"]["rule"] == "a|b"
    assert read([{"task": "Go.", "expected": ["a", "b"]}], scorer="pattern")[0]["scoring"]["rule"] == "a|b"


def test_squad_loads_nested_or_flat():
    asked = [
        {"id": "a", "question": "Who?", "answers": [{"text": t, "answer_start": 0} for t in ("Bo", "Bo Li")]},
        {"id": "b", "question": "Why?", "answers": []},
    ]
    nested = {"data": [{"title": "T", "paragraphs": [{"context": "Bo Li sang.", "qas": asked}]}]}
    flat = {
        "question": "Who?",
        "context": "Bo Li sang.",
        "answers": {"text": ["Bo", "Bo Li"], "answer_start": [0]},
    }
    assert accepted(nested) == [["Bo", "Bo Li"], ["unanswerable"]]
    assert read([flat]) == read(nested)[:1] and read(nested)[0]["task"].startswith("Bo Li sang.\n\nWho?")


@pytest.mark.parametrize(
    "source",
    [
        *(
            [{"question": "Which melts first?", "choices": METALS, "answer": answer}]
            for answer in ("B", "b", "(B)", "tin", "Tin.", "B) tin")
        ),
        [{"question": "Which melts first?", "options": ["A. iron", "B. tin", "C. lead"], "answer": "B"}],
        [{"task": "Which melts first?", "choices": dict(zip("abc", METALS, strict=True)), "expected": "b"}],
        [
            {
                "question": "Which melts first?",
                "choices": {"text": METALS, "label": [*"123"]},
                "answerKey": "2",
            }
        ],
        [
            {
                "question": {
                    "stem": "Which melts first?",
                    "choices": [{"label": x, "text": text} for x, text in zip("ABC", METALS, strict=True)],
                },
                "answerKey": "B",
            }
        ],
        [{"task": ASKED, "choices": METALS, "expected": "B"}],
        "question,A,B,C,D,answer\nWhich melts first?,iron,tin,lead,,B\n",
        "question,option_1,option_2,option_3,correct\nWhich melts first?,iron,tin,lead,tin\n",
        "question,choices,answer\nWhich melts first?,iron|tin|lead,B\n",
        "question,choices,answer\nWhich melts first?,A) iron B) tin C) lead,B\n",
        "question,choices,answer\nWhich melts first?,\"['iron', 'tin', 'lead']\",tin\n",
        "Which melts first?,iron,tin,lead,B\n",
    ],
)
def test_the_model_sees_the_choices_and_the_answer_is_a_letter(source):
    assert read(source) == [{"task": ASKED, "expected": "B"}]


def choice_tasks(*answers, choices=METALS):
    return [{"task": "Which?", "choices": choices, "expected": answer} for answer in answers]


@pytest.mark.parametrize(
    ("source", "letters"),
    [
        (choice_tasks(1, 0), "BA"),
        (choice_tasks(1, 3), "AC"),
        (choice_tasks(20, 10, choices=[10, 20, 30]), "BA"),
        (choice_tasks(2, 0, choices=[1, 2, 3]), "CA"),
        (choice_tasks("A", "O", choices=["O", "B", "A"]), "CA"),
        (choice_tasks("B", "lead"), "BC"),
    ],
)
def test_the_whole_file_settles_how_an_answer_names_its_choice(source, letters):
    assert "".join(one["expected"] for one in read(source)) == letters


def test_an_answer_may_be_several_choices_together():
    source = [{"task": "Select all that are soft.", "choices": METALS, "expected": ["B", "C"]}]
    assert accepted(source) == accepted(choice_tasks("B,C")) == [["B, C"]]


def test_an_index_that_the_file_does_not_settle_is_a_question():
    with pytest.raises(UsageError, match=r'index=from-0 \(counted from 0: "tin"\) or --assume index=from-1'):
        read(choice_tasks(1, 2))
    assert accepted(choice_tasks(1, 2), "index=from-1") == [["A"], ["B"]]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (choice_tasks("gold"), 'item 1, "gold", is none of its choices'),
        (choice_tasks(0, 3), "item 1 counts its choices from 0, and item 2 from 1"),
        (choice_tasks("A", choices=["one"]), "item 1: Its choices must be a list of 2 to 26"),
    ],
)
def test_faulty_choices_are_refused(source, cause):
    with pytest.raises(UsageError, match=cause):
        read(source)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 2), min_size=1, max_size=5), st.integers(0, 1))
def test_an_index_is_read_rightly_or_asked_about(positions, base):
    try:
        found = read(choice_tasks(*(position + base for position in positions)))
    except UsageError as error:
        assert "--assume index" in str(error) and 2 * base not in positions
    else:
        assert [one["expected"] for one in found] == ["ABC"[position] for position in positions]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ('Which primes divide 6?,"2,3"', "2, 3"),
        ('Go.,"2,3"', "2, 3"),
        ('List the three prices.,"10,200,300"', "10, 200, 300"),
        ('List both prices.,"100,200"', "100, 200"),
        ('Go.,"10,200,300"', "10,200,300"),
        ('How many people?,"10,200,300"', "10200300"),
        ('How many litres?,"2,3"', "2.3"),
        ('Go.,"0,5"', "0.5"),
        ("Which version?,3.10", "3.10"),
        ("Which agent?,007", "007"),
        ("Subtract 9 from 1.,(8)", "-8"),
        ("Subtract 9 from 1.,8-", "-8"),
        ('Where is it?,"(2,3)"', "(2,3)"),
        ("Is it (1) tin or (2) lead?,(2)", "(2)"),
        ("What is 1 / 2?,#DIV/0!", None),
    ],
)
def test_an_answer_in_a_table_keeps_its_meaning(row, expected):
    assert accepted(f"task,expected\n{row}\n") == [[expected]]


def test_an_ambiguous_date_is_a_question():
    text = "task,expected\nWhen?,01/02/55\n"
    with pytest.raises(UsageError, match="--assume century=1900"):
        read(text)
    assert accepted(text, "century=1900", "dates=day-first") == [["1955-02-01"]]
    assert accepted("task,expected\nWhen?,45306\n", "serials=dates") == [["2024-01-15"]]


def test_a_scorer_that_compares_text_gets_it_as_written():
    assert accepted("task,expected\nWhen?,15 Jan 2024\n", scorer="contains") == [["15 Jan 2024"]]


@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
@pytest.mark.parametrize(
    "lines",
    [
        ["Name the capital of Peru.\tLima", "Name the capital of Cuba.\tHavana"],
        ["Name the capital of Peru.", "Name the capital of Cuba."],
        ["Name the capital of Peru\tLima", "Name the capital of Cuba\tHavana"],
        ["秘鲁的首都是哪里？\t利马", "古巴的首都是哪里？\t哈瓦那"],
        ["Add 2 and 2.\t4", "What reads a line in Python?\tinput", "Add 3 and 3.\t6"],
        ["Add 2, then halve it.", "Name a town."],
        ["Name a town.", "Add 2, then halve it."],
        ["Add 2, then halve it.", "Name a town, please."],
        ["Summarise.", "Translate."],
        ["Capital of Peru\tLima", "Capital of Cuba\tHavana"],
        ["2+2\t4", "3+3\t6"],
    ],
)
def test_a_file_with_no_header_gives_every_task(lines, name):
    found = read("\n".join(lines), name=name)
    assert [one["task"] for one in found] == [line.partition("\t")[0] for line in lines]


def test_a_first_row_that_may_be_a_task_is_a_question():
    for text in (
        "Say hello,hello\nName a town.,Brill\n",
        "Say hello to the harbour,hi\nName a town.,Brill\n",
    ):
        with pytest.raises(UsageError, match="--assume header=no"):
            read(text)
        assert len(read(text, "header=no")) == 2


def test_what_is_left_out_is_reported():
    review = Review()
    text = "Quiz\ntask,expected,context\nA?,1,x\nB?,2,y\nTotal,3\nSource: the book\n"
    assert len(datasets.read("t.csv", text.encode(), review=review).tasks) == 2
    assert all(part in " ".join(review.notes) for part in ("line 1", "line 5", "line 6", '"context"'))


@pytest.mark.parametrize("name", ["t.csv", "t.json", "t.txt"])
@pytest.mark.parametrize("form", ["```json\n{}\n```", "Here they are:\r\n\r\n```\r\n{}\r\n```\r\nEnjoy!"])
def test_a_fenced_file_is_read_as_if_bare(name, form):
    bare = [{"task": "What does ```x``` mean?", "expected": "code"}]
    assert read(form.format(json.dumps(bare, indent=1)), name=name) == bare
