"""Sums, spreads and decayed totals of floats, in rational arithmetic."""

import math
from fractions import Fraction

from tests.plain.values import Near

MOST_HALVINGS = 1000  # after which even an infinity weighs nothing


def nearest(exact):
    try:
        return float(exact)
    except OverflowError:
        return math.inf if exact > 0 else -math.inf


def total(values):
    """Rounded once. Of the digits of 32 bits, only the largest term's first and the next four count."""
    if infinities := set(filter(math.isinf, values)):
        return sum(infinities)
    top = (math.frexp(max(map(abs, values), default=0))[1] + 15) // 32
    unit = Fraction(2) ** (32 * (top - 4) - 16)
    return nearest(sum(int(Fraction(value) / unit) for value in values) * unit)


def exact_variance(values, ddof):
    if len(values) <= ddof or any(map(math.isinf, values)):
        return None
    exact, n = list(map(Fraction, values)), len(values)
    return (sum(x * x for x in exact) - sum(exact) ** 2 / n) / (n - ddof)


def variance(values, ddof):
    exact = exact_variance(values, ddof)
    return None if exact is None else Near(nearest(exact), share=1e-10)


def deviation(values, ddof):
    exact = exact_variance(values, ddof)
    if exact is None:
        return None
    return Near(nearest(Fraction(math.isqrt(int(exact * 4**1200)), 2**1200)), share=1e-10)


def decayed(values, ages, half_life):
    terms, infinities = [], set()
    for value, age in zip(values, ages, strict=True):
        halvings, rest = divmod(age, half_life)
        if math.isinf(value):
            infinities |= {value} if halvings <= MOST_HALVINGS else set()
        elif halvings < 2200:  # beyond which the largest float weighs less than the least
            terms.append(Fraction(value) * Fraction(0.5 ** (rest / half_life)) / 2**halvings)
    if infinities:
        return sum(infinities)
    return Near(nearest(sum(terms)), nearest(sum(map(abs, terms))))
