import gzip
import json
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground import datasets
from playground.errors import UsageError
from playground.runtime.spec import RunSpec
from playground.scoring import scorers, settings
from playground.scoring.verdicts import compare


def scored(scorer, expected, answer, task="The task."):
    spec = RunSpec(**settings.with_scorer({"task": task, "expected": expected}, scorer))
    settings.check_scorer(spec)
    return compare(spec, answer)


@pytest.mark.parametrize(
    ("scorer", "expected", "right", "wrong"),
    [
        ("exact", "Brill", ["brill", " **Brill**. "], ["It is Brill", "Brills"]),
        ("exact", "007", ["007"], ["7"]),
        ("exact", "1,234", ["1234", "1234.0"], ["1.234", "1234 m"]),
        ("number", "3.33", ["It is 3.3333."], ["3.4", "many"]),
        ("number:0.1", "10", ["10.1", "About 9,9 km"], ["10.11", ""]),
        ("Number: 2,5 %", "-200", ["-205"], ["-206", "200"]),
        ("contains", "7", ["It is 7.", "(7)"], ["17", "7.5", "0.7"]),
        ("contains", "東京", ["それは東京です"], ["京都"]),
        ("date", "2024-01-15", ["On 15 January 2024.", "Jan 15th, 2024", "15.01.2024"], ["5 January 2024"]),
        ("pattern", r"^(brill|arden)$", ["Arden\n"], ["Arden or Brill"]),
        ("pattern", r"^(a+)+$", ["aaa"], ["a" * 60 + "b"]),
        ("f1", "Badr Hari", ["badr hari.", "The boxer Badr Hari"], ["It might be Hari or not"]),
        ("f1:1", "the Petrel", ["Petrel"], ["Petrel ship"]),
        ("f1", "yes", ["Yes."], ["yes indeed"]),
        (
            "24",
            "3 3 8 8",
            ["8 / (3 - 8 / 3) = 24", r"\boxed{8 \div (3 - 8 \div 3)}", "It is **8÷(3−8÷3)**."],
            ["8 * 3 = 24", "8*3+8-3", "8/(3-3)*8", "24", "8/(3-8/3) or 8+8+3+3"],
        ),
        ("24", "1 1 2 5", [], ["5 ** 2 - 1 * 1", "25 - 1 * 1", "5 // 1 + 2 + 1"]),
        ("24", "4 9 10 13", ["With 4 9 10 13: (10 - 4) x (13 - 9) (each once)"], ["(10 - 4) * (13 - 9) * 1"]),
    ],
)
def test_a_scorer_tells_right_from_wrong(scorer, expected, right, wrong):
    verdicts = {answer: scored(scorer, expected, answer).verdict for answer in (*right, *wrong)}
    assert verdicts == dict.fromkeys(right, True) | dict.fromkeys(wrong, False)


@pytest.mark.parametrize(
    ("scorer", "expected", "cause"),
    [
        ("fuzzy", "a", "Pick from"),
        ("exact", None, "needs an expected answer"),
        ("exact:3", "a", "takes nothing"),
        ("number", "Brill", "one number"),
        ("number:-1", "3", "tolerance"),
        ("number:nan", "3", "tolerance"),
        ("f1:2", "a", "threshold"),
        ("pattern", "(", "not a regular expression"),
        ("date", "soon", "not a date"),
        ("24", "1 2 3", "four whole numbers"),
        ("tests", "42", "an assert"),
    ],
)
def test_a_scorer_that_could_give_no_verdict_is_refused(scorer, expected, cause):
    with pytest.raises(UsageError, match=cause):
        scored(scorer, expected, "")


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("Here:\n```python\ndef f(x):\n    return x + 1\nassert f(1) == 5\n```", True),
        ("def f(x):\\n    return x + 1", True),
        ("def f(x):\n    return x + 1\nif __name__ == '__main__':\n    f(input())", True),
        ("import time\ntime.sleep(999)\nf = lambda x: 2", False),
        ("import time\nt = time.time()\ntime.sleep(0.05)\nf = lambda x: 1 + (time.time() > t + 0.04)", True),
        ("def f(x): return x", False),
        ("def f(x): return x.nothing", False),
        ("def f(x): return x < 'a'", False),
        ("def f(x): raise NotImplementedError", False),
        ("I cannot do that.", False),
        ("return 2", False),
        ("raise SystemExit", False),
        ("while True: print(1)", False),
        ("import heapq\ndef f(x): return 2", None),
        ("def f(x):\n    del x\n    return 2", None),
        ("def f(x): return len(bytearray(2))", None),
        ("def f(x): return len(sorted('ab', key=str.lower))", None),
    ],
)
def test_code_that_the_sandbox_cannot_run_is_unscored_and_not_wrong(code, verdict, monkeypatch):
    monkeypatch.setattr(scorers, "TIMEOUT_SECONDS", 0.2 if "while" in code else 10)
    result = scored("tests", "assert f(1) == 2", code)
    assert (result.verdict, bool(result.score_note)) == (verdict, True)


@given(
    st.sampled_from(["exact", "number:1%", "contains", "date", "f1", "24"]),
    st.sampled_from(["1 2 3 4", "2024-01-15", "12.5"]) | st.text(min_size=1),
    st.text("1234 +-*/().,e\n") | st.text(),
)
def test_any_answer_gets_a_verdict(scorer, expected, answer):
    with suppress(UsageError):
        assert scored(scorer, expected, answer).verdict in (True, False)


@pytest.mark.slow
def test_no_canonical_solution_of_humaneval_fails(public_data):
    data = (public_data / "tasks/HumanEval.jsonl.gz").read_bytes()
    rows = [json.loads(line) for line in gzip.decompress(data).splitlines()]
    specs = [RunSpec(**task.settings) for task in datasets.read("HumanEval.jsonl.gz", data).tasks]

    def verdicts(answer):
        return Counter(compare(spec, answer(row)).verdict for spec, row in zip(specs, rows, strict=True))

    assert verdicts(lambda row: row["prompt"] + row["canonical_solution"]) == {True: 162, None: 2}
    assert verdicts(lambda row: row["canonical_solution"].strip()) == {True: 162, None: 2}
    assert verdicts(lambda row: "pass") == {False: 162, None: 2}
