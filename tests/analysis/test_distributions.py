import random
from math import atan, comb, pi, sqrt

import pytest
from pytest import approx

from playground.analysis.statistics import sign_test_p, t_critical, t_test_p, z_critical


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
