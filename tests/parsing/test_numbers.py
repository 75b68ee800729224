from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.parsing.numbers import find_numbers, readings, values


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("forty-two, or one hundred and five", "42 105"),
        ("one, two, three", "1 2 3"),
        ("a three-day trip", "3"),
        ("two thirds, a third, half a dozen, two dozen", "2/3 1/3 6 24"),
        ("1 1/2, 3/4, 2½, two and a half", "3/2 3/4 5/2 5/2"),
        ("$3.4M, $5m, 5k and 2bn", "3400000 5000000 5000 2000000000"),
        ("5m from house 14B", "5 14"),
        ("1.5 × 10^3, 3×10⁻², 1e3", "1500 3/100 1000"),
        ("–8 °C, minus 8, negative two, 4 degrees below zero", "-8 -8 -2 -4"),
        ("10–20, 10 – 20, 7 minus 2", "10 20 10 20 7 2"),
        ("1.234,5 and 68,21,000", "2469/2 6821000"),
    ],
)
def test_numbers_are_found_in_digits_and_in_words(text, expected):
    assert [number.value for number in find_numbers(text)] == [*map(Fraction, expected.split())]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,234", {".": "1234", ",": "1.234"}),
        ("3,6", {",": "3.6"}),
        ("1.234.567", {",": "1234567"}),
        ("1 234,5", {",": "1234.5"}),
        ("0.123", {".": "0.123"}),
        ("1,234,5", {}),
        ("12 m", {}),
    ],
)
def test_a_figure_has_a_reading_for_each_decimal_mark_that_fits(text, expected):
    assert readings(text) == {mark: Decimal(number) for mark, number in expected.items()}


@given(st.integers(-(10**30), 10**30), st.sampled_from(["", ",", " ", "'", "\u202f"]))
def test_every_reader_agrees_on_a_grouped_number(number, separator):
    written = f"{number:,}".replace(",", separator)
    assert values(f"It is {written}.") == [number] == [one.value for one in find_numbers(f"({written})")]
    assert readings(written)["."] == number


@given(
    st.lists(st.sampled_from([*"0129.,-/ $ke½\n", "one", "third", "half", " and a ", "x10^"])).map("".join)
)
def test_found_numbers_are_in_order_and_do_not_overlap(text):
    places = [place for number in find_numbers(text) for place in (number.start, number.end)]
    assert places == sorted(places) and all(0 <= place <= len(text) for place in places)
