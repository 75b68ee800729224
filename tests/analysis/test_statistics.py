import random
from math import atan, comb, pi, sqrt

import pytest
from pytest import approx

from benchmarks.results import coverage, false_alarms, power
from playground.analysis.statistics import (
    Tally,
    gaps,
    pass_at_k,
    sign_test_p,
    success_rate,
    t_critical,
    t_test_p,
    tasks_needed,
    z_critical,
)
from playground.results import results
from tests.experiments.support import study

RIGHT, WRONG = Tally(1, 1), Tally(0, 1)


def paired(both, first, second, neither):
    """Two sides' tallies, from the four counts of a paired table."""
    rows = [(RIGHT, RIGHT)] * both + [(RIGHT, WRONG)] * first + [(WRONG, RIGHT)] * second
    return tuple(dict(enumerate(side)) for side in zip(*rows, *[(WRONG, WRONG)] * neither, strict=True))


@pytest.mark.parametrize(
    ("hits", "runs", "interval"),
    [
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
    ],
)
def test_intervals_agree_with_newcombe_1998(hits, runs, interval):
    assert success_rate([RIGHT] * hits + [WRONG] * (runs - hits))[1] == approx(interval, abs=5e-5)


def test_a_paired_difference_agrees_with_fagerland_2014():
    (gap,) = gaps([paired(1, 1, 7, 12)])
    assert (gap.mean, gap.p) == approx((-0.286, 0.0703), abs=5e-4)
    # Theirs is Bonett and Price's, with z. Ours has t, and so is a little wider.
    assert gap.interval[0] < -0.508 < -0.013 < gap.interval[1]
    assert gap.interval == approx((-0.508, -0.013), abs=0.025)


def test_half_a_deviation_takes_the_textbook_32_pairs():
    assert tasks_needed(0.25, 0.5) == 32


def test_pass_at_k_is_the_chance_over_draws_of_k_runs():
    assert pass_at_k([Tally(3, 10)], 5) == approx((1 - 21 / 252, 0))
    assert pass_at_k([Tally(2, 4), Tally(4, 4), RIGHT], 2) == approx((11 / 12, 7 / 12))


def test_repeats_narrow_an_interval_only_where_they_vary():
    once = success_rate([RIGHT, WRONG] * 5)[1]
    assert success_rate([Tally(50, 50), Tally(0, 50)] * 5)[1] == approx(once)
    assert once[0] < success_rate([Tally(24, 50), Tally(26, 50)] * 5)[1][0] <= Tally(250, 500).interval[0]


def test_repeats_of_three_tasks_prove_nothing():
    sentence = results(study(a=" ".join(["1" * 40] * 3), b=" ".join(["0" * 40] * 3))).sentence
    assert sentence.startswith("Too few tasks to tell: a leads b by 100 points on 3 tasks")


def test_a_gap_that_stands_alone_may_not_among_many():
    pair = paired(0, 6, 0, 4)
    assert gaps([pair])[0].real
    assert gaps([pair, paired(5, 0, 0, 5), paired(5, 1, 1, 3)])[0].p == approx(3 * 2 / 64)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"a": "0 " * 10, "b": "1 " * 10}, "b beats a by 100 points on 10 tasks: more than noise"),
        ({"a": "1 " * 10, "b": "0 " * 10, "c": "0 " * 10}, "allowing for 3 comparisons). It also beats c."),
        ({"a": "1 1 1 0 0", "b": "1 0 0 1 0"}, "It would take about 140 tasks to show a gap of 20 points."),
        ({"a": "1 0 " * 100, "b": "1 0 " * 100}, "a and b are within 5 points of each other on 200 tasks"),
        ({"a": "1 -", "b": "- 0"}, "no scored task in common"),
        ({"a": "1 0 1 1"}, "a scores 75% on 4 tasks (95% interval 30 to 95%)."),
        ({"a": "? ?"}, "No run has a verdict."),
    ],
)
def test_the_sentence_says_what_can_be_said(settings, said):
    assert said in results(study(**settings)).sentence


@pytest.mark.slow
def test_noise_is_seldom_announced():
    assert false_alarms() <= 0.07


@pytest.mark.slow
def test_a_real_gap_is_found():
    assert power(200) >= 0.8


def test_intervals_hold_the_truth_with_repeats():
    assert coverage(400) >= 0.93


@pytest.mark.parametrize(
    ("degrees", "value"), [(1, 12.7062), (2, 4.3027), (5, 2.5706), (30, 2.0423), (1000, 1.9623)]
)
def test_critical_values_agree_with_the_t_table(degrees, value):
    assert t_critical(0.05, degrees) == approx(value, abs=5e-5)


def test_t_becomes_normal_with_many_degrees_of_freedom():
    assert t_critical(0.05, 10**6) == approx(z_critical(0.05), abs=1e-5)
    assert z_critical(0.05) == approx(1.959964)


def test_t_agrees_with_its_closed_forms():
    draw = random.Random(1)
    for t in [0, *(draw.uniform(-30, 30) for _ in range(200))]:
        assert t_test_p(t, 1) == approx(1 - 2 * atan(abs(t)) / pi)
        assert t_test_p(t, 2) == approx(1 - abs(t) / sqrt(2 + t * t))


def test_the_sign_test_agrees_with_counting_even_far_in_the_tail():
    draw = random.Random(2)
    for wins, losses in [(0, 0), (0, 300), *((draw.randrange(80), draw.randrange(80)) for _ in range(300))]:
        ways = sum(comb(wins + losses, k) for k in range(min(wins, losses) + 1))
        assert sign_test_p(wins, losses) == approx(min(1, 2 * ways / 2 ** (wins + losses)), rel=1e-9, abs=0)
