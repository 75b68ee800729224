"""Reading numbers, identifiers and sums out of text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.diagnosis.terms import (
    is_derivable,
    names_in,
    sentences,
    spelling,
    stated_calculations,
    terms_in,
    values_in,
)

PIECES = [*"0179 .,=+-*/x%()[]$:\n^", "e99", " of ", " is ", "ORD-", "a.txt", "@b.c", "million", "```", "٣"]
texts = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)
figures = st.integers(1, 10**6)


@pytest.mark.parametrize(
    "text",
    [
        "12 rows * 8 seats = 96 seats",
        "12 * 8 - 17 = 96 - 17 = 79",
        "12 * 8 = 96 - 17 = 79",
        "10 / 3 = 3.33",
        "17 / 5 = 3 remainder 2",
        "3 / 4 = 75%",
        "15% of 2,840 is 426",
        "200 - 10% = 180",
        "2x + 3 = 7",
        "x + 3 + 4 = 10",
        "half of 10 + 2 = 7",
        "3 hours - 30 minutes = 150 minutes",
        "8:30 + 45 = 9:15",
        "2.5 * 1000 = 2.5 thousand",
        "sqrt(9 + 16) = 5",
        "2 * (3 + 4) = 14",
        "1/2 + 1/4 = 3/4",
    ],
)
def test_a_right_or_unclear_sum_is_not_called_wrong(text):
    assert all(one.is_correct for one in stated_calculations(text))


@pytest.mark.parametrize(
    "text",
    [
        "12 * 7 = 94",
        "- 12 x 7 = 94",
        "2. So $12 * 7 days = $94.",
        "(6 + 6) * 7 is 94",
        "There are 12 * 7 = 94 seats",
        "a total of 12 * 7 = 94",
    ],
)
def test_a_wrong_sum_is_caught(text):
    assert [(one.is_correct, one.actual) for one in stated_calculations(text)] == [(False, 84)]


def test_numbering_dates_and_code_claim_nothing():
    text = "1. On 2024-05-17 at 10:45, the 21st order ORD-4417 cost $4,210 [12].\n```\nx = 99\n```\nScore: 8"
    assert [value.text for value in values_in(text)] == ["ORD-4417", "4,210"]


@given(figures, figures, st.sampled_from("+-*"), st.integers(0, 9))
def test_a_stated_sum_holds_only_if_it_is_exact(a, b, sign, error):
    result = {"+": a + b, "-": a - b, "*": a * b}[sign]
    assert [one.is_correct for one in stated_calculations(f"So {a:,} {sign} {b} = {result + error:,}.")] == [
        not error
    ]
    assert a == b or is_derivable(abs(result), [a, b], far=False)


@given(figures)
def test_a_number_is_found_however_it_is_spelt(number):
    for written in (f"{number}", f"{number:,}", f"{number}.00", f"{number / 1000} thousand"):
        assert number in terms_in(f"It was {written} in all.")
        assert spelling(float(number), f"It was {written} in all.") == written


@given(texts)
def test_whatever_is_read_stands_in_the_text(text):
    quotes = [*(value.text for value in values_in(text)), *(one.text for one in stated_calculations(text))]
    assert all(quote in text for quote in [*quotes, *sentences(text)])


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Either Paris or Rome", ["Paris", "Rome"]),
        ("It is far. Perhaps New York is nearer.", ["New York"]),
        ('search("Compare Maren Holt with Ida Brandt")', ["Maren Holt", "Ida Brandt"]),
        ("- Reportedly Oslo\n- Maybe not", ["Oslo"]),
        ("New York, says Will Smith. Sally Field agrees.", ["New York", "Will Smith", "Sally Field"]),
        ("She lives in Second Street", ["Second Street"]),
    ],
)
def test_an_ordinary_word_that_starts_a_sentence_is_no_part_of_a_name(text, names):
    assert [name.text for name in names_in(text)] == names
