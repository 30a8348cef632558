"""Sums and spreads against exact arithmetic, which shares no formula with the engine."""

import random
import statistics
from fractions import Fraction

import pytest

import f3l
from tests.plain.bridge import TUNINGS, compiled
from tests.scale import seeds

PROGRAM = """
source log() at ts { ts: time(s), x: float, n: int }
feature total = log.sum(x)
feature average = log.mean(x)
feature variance = log.var(x)
feature spread = log.std(x, ddof=0)
feature middle = log.median(x)
feature whole = log.sum(n)
"""


def served(x, n=None):
    events = {
        "log": {"ts": list(range(1_700_000_000, 1_700_000_000 + len(x))), "x": x, "n": n or [0] * len(x)}
    }
    for tuning in TUNINGS:
        engine = f3l.Engine._tuned(compiled(PROGRAM).values(), **tuning)
        yield engine.extract({}, at="2026-01-01T00:00:00Z", events=events)


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(2))
@pytest.mark.parametrize(("centre", "width"), [(0, 1), (1e9, 1), (-1e12, 0.01), (1e-30, 1e-35), (5, 1e100)])
def test_floats_are_close_to_exact(centre, width, seed):
    rng = random.Random(seed)
    x = [rng.gauss(centre, width) for _ in range(rng.randint(2, 3000))]
    exact = sum(map(Fraction, x))
    slack = 1e-12 * sum(map(abs, x))
    for result in served(x):
        assert abs(Fraction(result["total"]) - exact) <= slack
        assert abs(Fraction(result["average"]) - exact / len(x)) <= slack / len(x)
        assert result["variance"] == pytest.approx(statistics.variance(x), rel=1e-9, abs=0)
        assert result["spread"] == pytest.approx(statistics.pstdev(x), rel=1e-9, abs=0)
        assert result["middle"] == pytest.approx(statistics.median(x), rel=1e-12, abs=0)


@pytest.mark.parametrize("value", [0.1, 1e9 + 0.1, -1e300, 5e-324])
def test_equal_values_have_no_spread_at_all(value):
    for result in served([value] * 1001):
        assert (result["variance"], result["spread"]) == (0.0, 0.0)


@pytest.mark.parametrize("seed", seeds(3))
def test_an_int_sum_is_exact_though_it_overflows_on_the_way(seed):
    rng = random.Random(seed)
    n = [rng.randrange(2**62, 2**63) for _ in range(100)]
    n += [1 - value for value in n]
    rng.shuffle(n)
    for result in served([0.0] * len(n), n):
        assert result["whole"] == 100
