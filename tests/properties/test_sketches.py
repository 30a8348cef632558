"""The approximate aggregates keep their bounds, and have one set of bits by every path and in any order."""

import math
import random

import numpy as np
import pytest

import f3l
from tests.plain.bridge import compiled, same
from tests.plain.sketches import coarse_quantile, estimate_of_distinct
from tests.plain.values import tidy
from tests.properties.paths import by_every_path
from tests.properties.test_sums import NOW, VALUES, drawn, shuffled
from tests.scale import seeds

SHARES = (0.0, 0.1, 0.5, 0.99, 1.0)


def extracted(feature, **columns):
    program = f"source log() at ts {{ ts: time(s), x: int, group: int }}\nfeature it = {feature}"
    events = {"log": {"ts": np.full(len(columns["x"]), 10**9), **columns}}
    return f3l.Engine(compiled(program).values()).extract({}, at="2026-01-01T00:00:00Z", events=events)["it"]


@pytest.mark.parametrize("seed", seeds(1))
@pytest.mark.parametrize(
    "name", ["usual", "nulls and zeros", "largest", "subnormal", "infinite", "of any size"]
)
def test_by_every_path(name, seed):
    rng = random.Random(seed)
    groups = drawn(rng, VALUES[name])
    aggregates = ["approx_count_distinct(x)", *(f"approx_quantile(x, {q})" for q in SHARES)]
    found = by_every_path(aggregates, [shuffled(rng, groups), shuffled(rng, groups)], NOW)
    for group, given in enumerate(groups):
        values = sorted(tidy(value) for value in given if value is not None)
        assert found["approx_count_distinct(x)"][group] == estimate_of_distinct(values)
        for q in SHARES:
            got = found[f"approx_quantile(x, {q})"][group]
            assert same(got, coarse_quantile(values, q))
            if values:
                assert math.isclose(got, values[int(q * (len(values) - 1))], rel_tol=0.008)


@pytest.mark.parametrize(
    ("count", "trials"),
    [(1, 100), (5, 4000), (40, 1000), (300, 200), (3000, 100), (10_000, 100)]
    + [pytest.param(*sizes, marks=pytest.mark.slow) for sizes in [(30_000, 100), (100_000, 40)]],
)
def test_the_standard_error_of_a_distinct_count(count, trials):
    x = np.arange(count * trials)
    estimates = extracted("log.group_by(group).approx_count_distinct(x)", x=x, group=x // count)
    errors = np.array(list(estimates.values())) / count - 1
    assert math.sqrt(np.mean(errors**2)) <= 0.02
    assert abs(errors.mean()) <= 0.005 + 0.05 / math.sqrt(trials)


@pytest.mark.slow
def test_millions_of_distinct_values():
    x = np.arange(4_000_000) * 1_000_003
    assert extracted("log.approx_count_distinct(x)", x=x) == pytest.approx(len(x), rel=0.04)


def test_an_estimate_never_changes():
    """Models learn from it."""
    assert extracted("log.approx_count_distinct(x)", x=np.arange(20_000)) == 20156
