from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.runtime.spec import RunSpec
from playground.scoring import auto
from playground.scoring.verdicts import compare

ALLOWED = {"+": {True}, "-": {False}, "?": {None}, "+?": {True, None}, "-?": {False, None}}


def groups():
    text = Path(__file__).with_name("auto_scorer_cases.txt").read_text(encoding="utf-8")
    for group in text.split("\n## ")[1:]:
        head, *rows = (line.replace("\\n", "\n") for line in group.strip().splitlines())
        task, expected = head.split(" => ")
        yield pytest.param(task, expected, [row.partition(" ")[::2] for row in rows], id=head[-50:])


@pytest.mark.parametrize(("task", "expected", "rows"), list(groups()))
def test_the_verdict_is_on_the_value_that_a_reply_commits_to(task, expected, rows):
    scored = [(label, answer, auto.judge(answer, expected, task)) for label, answer in rows]
    assert not [row for row in scored if row[2].verdict not in ALLOWED[row[0]]]
    assert all(result.score_note for *_, result in scored if result.verdict is None)


def test_any_accepted_answer_is_right():
    spec = RunSpec(task="Which country?", expected="UK", also_accepted=("Britain", "United Kingdom"))
    verdicts = [
        compare(spec, answer).verdict
        for answer in ("The United Kingdom.", "UK or Britain", "UK or Peru", "Peru")
    ]
    assert verdicts == [True, True, None, False]


def test_a_very_long_reply_is_judged_only_by_the_answer_that_it_marks():
    rambling = "It may be 7. " * 100_000
    assert auto.judge(rambling, "7").verdict is None
    assert auto.judge(f"{rambling}\nFinal answer: 8", "8").verdict is True


@given(st.integers(-(10**12), 10**12), st.sampled_from(["", ",", " ", "'", "\u202f"]))
def test_thousands_separators_never_change_a_number(number, separator):
    written = f"The total is {f'{number:,}'.replace(',', separator)} crowns."
    assert auto.judge(written, str(number)).verdict is True
    assert auto.judge(written, str(number + 1)).verdict is False


PIECES = [
    *"0192.,-:/^=<()$%*\nxA ",
    " or ",
    " not ",
    " and ",
    "May",
    " pm",
    "km",
    "\\boxed{",
    "}",
    "yes",
    "Arden",
    "answer:",
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip) | st.text(
    min_size=1
).filter(str.strip)


@pytest.mark.slow
@given(TEXTS, TEXTS, TEXTS)
def test_any_text_can_be_judged_and_matches_itself(expected, answer, task):
    scored = auto.judge(answer, expected, task)
    assert scored.verdict is not None or scored.score_note
    assert auto.judge(expected, expected, task).verdict is True
