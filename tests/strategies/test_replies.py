"""The readers of answers, scores, reviews and tests."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.runtime.tool_calls import as_data, shortened
from playground.scoring.answers import extract_code, normalise_answer, split_answer
from playground.strategies.common.code import asserts_in
from playground.strategies.common.feedback import read_review
from playground.strategies.common.judges import read_ranking, read_score
from playground.strategies.common.reasoning import tally
from playground.strategies.common.retries import Unusable
from tests.support import cast

PIECES = [
    "Answer:",
    "Score: ",
    "/",
    "10",
    "0",
    "7.5",
    "\n",
    " ",
    "```",
    "**",
    "Entry A",
    "APPROVED",
    "assert ",
    "(",
    "=",
    "e9",
]
replies = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=14).map("".join)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("1. Add.\nAnswer: 5", "5"),
        ("Answer: 4?\nNo.\n**Final Answer: 5**", "5"),
        ("### Answer:\nA line\nand another", "A line\nand another"),
        ("So the answer is 5.", "5"),
        (r"We get $\boxed{5}$.", "5"),
        ("2 + 3\n#### 5", "5"),
        ("Answer: 2**3", "2**3"),
        ("I cannot answer: sorry", None),
        ("Answer:", None),
    ],
)
def test_the_answer_is_found_as_models_mark_it(reply, answer):
    assert (split_answer(reply) or [None])[-1] == answer


@pytest.mark.parametrize(
    "same",
    [
        ["1200", "$1,200.00", "1200 dollars", "**1,200**", "She pays 1200.", "400 * 3 = 1200"],
        ["0.5", "1/2", ".50"],
        ["5 km", "It is 5 kilometres."],
        ["The Salt Road", "salt road."],
    ],
)
def test_answers_that_say_the_same_are_one(same):
    assert len(set(map(normalise_answer, same))) == 1


def test_a_bare_number_votes_with_its_unit_unless_units_differ():
    assert [len(camp.voters) for camp in tally({"a": "5", "b": "5 km"})] == [2]
    assert [len(camp.voters) for camp in tally({"a": "5", "b": "5 km", "c": "5 m"})] == [1, 1, 1]


def test_answers_that_differ_stay_apart():
    answers = [
        "11",
        "-11",
        "1.1",
        "Apollo 11",
        "Gemini 11",
        "It is not 11",
        "11 or 12",
        "11 March",
        "11 May",
        "+",
        "-",
    ]
    answers += [
        "10 am",
        "10 p.m.",
        "2 hours",
        "2 minutes",
        "x > 5",
        "x >= 5",
        "O(n)",
        "O(n!)",
        "n / 2",
        "n // 2",
        "a + b",
        "a - b",
        "x = 1\ny = 5",
        "x = 2\ny = 5",
    ]
    assert len(set(map(normalise_answer, answers))) == len(answers)


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("2 + 3 = 5.\nScore: 8", 0.8),
        ("**Score:** 7.5/10", 0.75),
        ("I give it 9 out of 10.", 0.9),
        ("6", 0.6),
        ("Score: 2\nThe right fraction is 9/10.", 0.2),
        ("Rating: 4/5", 0.8),
        ('{"score": 3}', 0.3),
    ],
)
def test_a_score_is_found_as_models_write_it(reply, value):
    assert read_score(reply).value == pytest.approx(value)


@pytest.mark.parametrize("reply", ["", "It is 42.", "Score: 85", "Score: 100", "Score: -3", "Score: 0/0"])
def test_what_is_no_score_is_not_taken_for_one(reply):
    with pytest.raises(Unusable):
        read_score(reply)


@pytest.mark.parametrize(
    ("reply", "approved"),
    [
        ("Fine.\nAPPROVED", True),
        ("**Verdict:** Approved.", True),
        ("LGTM", True),
        ("APPROVED - it meets every demand.", True),
        ("**APPROVED** The draft is fine.", True),
        ("Status: APPROVED ✅", True),
        ("REVISE: the date is missing. Approved. Once that is added.", False),
        ("This is not approved.", False),
        ("Approved changes are missing.", False),
        ("APPROVED, but on second thought:\nREVISE", False),
        ("Add a test.", False),
    ],
)
def test_only_a_clear_approval_approves(reply, approved):
    assert read_review(reply).approved == approved


def test_a_ranking_may_spread_over_lines():
    found = read_ranking("**Entry B**\nSound.\nScore: 9\n\nA: Wrong. 2/10\nEntry B wins.", ["A", "B"])
    assert {letter: verdict.text for letter, verdict in found.items()} == {"A": "2/10", "B": "9/10"}


@given(replies)
def test_no_reply_breaks_a_reader(reply):
    found = split_answer(reply)
    assert found is None or found[1] in reply
    assert normalise_answer(reply) == normalise_answer(f" {reply}\n")
    assert len(extract_code(reply)) <= len(reply) and len(read_review(reply).feedback) <= len(reply) + 1
    assert all(line in reply for line in asserts_in(reply))
    with suppress(Unusable):
        assert 0 <= read_score(reply).value <= 1
    with suppress(Unusable):
        assert "A" in read_ranking(reply, ["A"])


@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from(["{}", "{:,}", "{}.00", "It comes to {}.", "{} (a guess)", "{}\n\nI hope that helps!"]),
)
def test_a_number_is_the_same_however_it_is_written(number, form):
    assert normalise_answer(form.format(number)) == str(number)


def test_a_shortened_result_stays_marked_as_data():
    assert shortened(as_data("x" * 50), 5) == as_data("xxxxx…")


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("def f(n): return n", "2 of 2 tests"),
        ("def f(n): return n\n```\nRun it:\n```bash\n$ python f.py", "2 of 2 tests"),
        ("def f(n): return n\nassert f(1) == 7\nif __name__ == '__main__':\n    input()", "2 of 2 tests"),
        ("def f(n): return 1 // (n - 2)", "0 of 2 tests"),
        ("def f(n) return n", "0 of 2 tests"),
        ("print('0: passed\\n1: passed')\nraise SystemExit", "0 of 2 tests"),
        ("def f(n):\n    print('hello', end='')\n    return 1", "1 of 2 tests"),
    ],
)
def test_code_passes_only_the_tests_that_it_really_passes(run, code, verdict):
    task = "We assert that f gives n.\n- `assert f(1) == 1`\n>>> assert 1 < f(2) < 3, 'two'"
    trace = run(cast(coder=f"```\n{code}\n```"), task, strategy="reflexion", options={"attempts": 1})
    assert trace.steps[-2].name == f"Attempt 1: {verdict}"
