"""Two-sided p-values and critical values of the normal, t and binomial distributions.

SciPy has these too, but would add over 100 MB to the install and a second to the first use.
"""

from functools import cache
from itertools import count
from math import exp, lgamma, log, log1p
from statistics import NormalDist


def z_critical(alpha: float) -> float:
    """The value that a standard normal variable exceeds in size with probability `alpha`."""
    return -NormalDist().inv_cdf(alpha / 2)


@cache
def t_critical(alpha: float, degrees: int) -> float:
    """The value that Student's t exceeds in size with probability `alpha`, found by bisection."""
    low, high = 0.0, 1 / alpha  # The bound holds for one degree of freedom, whose tails are the heaviest.
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if t_test_p(middle, degrees) > alpha else (low, middle)
    return middle


def t_test_p(t: float, degrees: int) -> float:
    """The probability that Student's t is at least this far from zero."""
    return _beta_cdf(degrees / (degrees + t * t), degrees / 2, 0.5)


def sign_test_p(wins: int, losses: int) -> float:
    """The probability that a fair coin gives a split at least this uneven."""
    if abs(wins - losses) <= 1:
        return 1.0
    return 2 * _beta_cdf(0.5, max(wins, losses), min(wins, losses) + 1)


def _beta_cdf(x: float, a: float, b: float) -> float:
    """The regularized incomplete beta function, as a continued fraction evaluated by Lentz's method."""
    if not 0 < x < 1:
        return x
    if x > (a + 1) / (a + b + 2) and 1 - x < (b + 1) / (a + b + 2):
        return 1 - _beta_cdf(1 - x, b, a)  # The fraction converges quickly only on the lower side.
    fraction, upper, lower = 1.0, 1.0, 0.0
    for n in count(1):
        m = n // 2
        term = x * (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) / ((a + n - 1) * (a + n))
        upper, lower = 1 + term / upper, 1 / (1 + term * lower)
        fraction *= upper * lower
        if n % 2 and not abs(upper * lower - 1) > 1e-14:
            break
    return exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x)) / (a * fraction)
