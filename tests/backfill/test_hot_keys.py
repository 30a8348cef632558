"""Windows of more than 4,096 events, which merge blocks, against exact arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest

import f3l
from f3l.runtime.backfill.run import Backfill
from tests.backfill.spines import assert_same, exact
from tests.plain.bridge import compiled, same

COUNT, START, IN_ORDER = 13_000, 1_767_225_600, 4096
HEADER = """
request { user: int }
source log(user = request.user) at ts {
  ts: time(s), kept: bool, wild: float, offset: float, equal: float, rare: float, endless: float
  small: int, huge: int, word: str, flag: bool, seen: time(s)
}
"""
# Each one's text, and the ages in seconds and the filter that it stands for.
SELECTIONS = {
    "all": ("log", 0, math.inf, False),
    "window": ("log.window(5000s)", 0, 5000, False),
    "offset": ("log.window(4500s, offset=700s).where(kept)", 700, 5200, True),
    "short": ("log.window(200s).where(kept)", 0, 200, True),
}
MEASURES = [
    *itertools.product(["sum", "mean", "var", "std"], ["wild", "offset", "equal", "rare", "small", "huge"]),
    *itertools.product(["sum", "mean"], ["flag", "endless"]),
    *itertools.product(["min", "max"], ["wild", "rare", "endless", "huge", "word", "flag", "seen"]),
]


@pytest.fixture(scope="module")
def log():
    """One key's events from the oldest, many of them at the same instant."""
    rng = np.random.default_rng(3)

    def with_nulls(values, share=0.05):
        return [None if rng.random() < share else value for value in np.asarray(values).tolist()]

    endless, huge = [1.0] * COUNT, rng.integers(-(2**55), 2**55, COUNT)
    endless[6000], endless[9000] = math.inf, -math.inf
    huge[[3000, 3001, 3002, 8000, 8001]] = 2**62, 2**62, 2**62, -(2**62), -(2**62)  # some totals don't fit
    return {
        "user": [1] * COUNT,
        "ts": (START + np.sort(rng.integers(0, 8000, COUNT))).tolist(),
        "kept": with_nulls(rng.random(COUNT) < 0.9),
        "wild": with_nulls(rng.normal(size=COUNT) * 10.0 ** rng.integers(-6, 12, COUNT)),
        "offset": with_nulls(1e12 + rng.random(COUNT)),
        "equal": with_nulls([0.1] * COUNT),
        "rare": with_nulls(rng.random(COUNT), 0.9997),
        "endless": endless,
        "small": with_nulls(rng.integers(-5, 100, COUNT)),
        "huge": with_nulls(huge),
        "word": with_nulls([f"é{number}" for number in rng.integers(0, 10**6, COUNT)]),
        "flag": with_nulls(rng.random(COUNT) < 0.9995),
        "seen": with_nulls(START + rng.integers(0, 10**8, COUNT)),
    }


@pytest.fixture(scope="module")
def engine(log):
    lines = [
        f"feature {name}_{op}_{column} = {text}.{op}({column})"
        for name, (text, *_) in SELECTIONS.items()
        for op, column in MEASURES
    ]
    configs = compiled(HEADER + "\n".join(lines)).values()
    return f3l.Engine(configs, store=f3l.MemoryStore({"log": pa.table(log)}))


@pytest.fixture(scope="module")
def spine(log):
    """Rows on both sides of 128 and 4,096 events, all over the log, and after its end."""
    edges = [log["ts"][at] + step for at in (0, 128, IN_ORDER) for step in (0, 1)]
    times = [*edges, *range(START + 2999, START + 14_000, 587)]
    return pa.table({"user": [1] * len(times), "ts": times})


@pytest.fixture(scope="module")
def rows(engine, spine):
    return engine.backfill(spine, at="ts").to_arrow()


SCALE = 2**200  # makes every float of the log a whole number


class Totals:
    """Exact running totals, which unlike floats can be subtracted."""

    def __init__(self, values):
        whole = [0 if value is None else int(float(value) * SCALE) for value in values]
        terms = (whole, map(abs, whole), (value * value for value in whole))
        self._running = [[0, *itertools.accumulate(each)] for each in terms]

    def between(self, start, end):
        """The sum, that of the magnitudes, and that of the squares."""
        units = (SCALE, SCALE, SCALE**2)
        return [Fraction(run[end] - run[start], unit) for run, unit in zip(self._running, units, strict=True)]


def fits(got, op, column, values, totals):
    count = len(values)
    if op in ("min", "max"):
        return same(got, {"min": min, "max": max}[op](values, default=None))
    if op == "sum" and column in ("small", "huge", "flag"):
        return same(got, sum(values) if -(2**63) <= sum(values) < 2**63 else None)
    if count < {"sum": 0, "mean": 1}.get(op, 2):
        return got is None
    if column == "endless":
        expected = sum(values) / (count if op == "mean" else 1)
        return same(got, None if math.isnan(expected) else expected)
    total, magnitude, squares = totals
    if op in ("sum", "mean"):
        return abs(Fraction(got) * (count if op == "mean" else 1) - total) <= magnitude / 10**12
    variance = (squares - total**2 / count) / (count - 1)
    return math.isclose(got, variance if op == "var" else math.sqrt(variance), rel_tol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", SELECTIONS)
def test_long_windows_are_within_the_contract(log, spine, rows, name):
    _, near, far, is_filtered = SELECTIONS[name]
    ranges = [np.searchsorted(log["ts"], [time - far, time - near]) for time in spine["ts"].to_pylist()]
    for column in {column for _, column in MEASURES}:
        values = [
            it if kept or not is_filtered else None for it, kept in zip(log[column], log["kept"], strict=True)
        ]
        if column == "seen":
            values = [it and it * 10**9 for it in values]
        totals = None if column in ("word", "endless") else Totals(values)
        got = {op: exact(rows[f"{name}_{op}_{column}"]) for op, own in MEASURES if own == column}
        for row, (start, end) in enumerate(ranges):
            inside = [value for value in values[start:end] if value is not None]
            for op in got:
                assert fits(got[op][row], op, column, inside, totals and totals.between(start, end)), (
                    op,
                    column,
                    row,
                )


def test_the_log_reaches_the_cases_that_matter(log, spine, rows):
    assert None in rows["all_sum_huge"].to_pylist()
    assert {math.inf, -math.inf, None} < set(rows["window_sum_endless"].to_pylist())
    assert max(rows["offset_sum_flag"].to_pylist()) > IN_ORDER


@pytest.mark.slow
def test_up_to_4096_events_rows_equal_extract(engine, log, spine, rows):
    for row, time in enumerate(spine["ts"].to_pylist()):
        served = engine.extract({"user": 1}, at=np.datetime64(time, "s")).to_arrow()
        for name, (_, near, far, _) in SELECTIONS.items():
            if np.diff(np.searchsorted(log["ts"], [time - far, time - near])) <= IN_ORDER:
                names = [f"{name}_{op}_{column}" for op, column in MEASURES]
                assert_same(rows.select(names)[row : row + 1], served.select(names))


def test_a_long_window_depends_on_no_other_row(engine, spine, rows):
    backfill = Backfill(engine._catalog, None, True, threads=2, chunk_rows=1)
    assert_same(backfill.run(spine, "ts").to_arrow(), rows)
    for row in (8, 13, 17):
        assert_same(backfill.run(spine[row : row + 1], "ts").to_arrow(), rows[row : row + 1])


def test_nor_on_other_features_or_keys_or_how_the_events_came(engine, log, spine, rows):
    table = pa.table(log)
    others = table.set_column(0, "user", [[2] * COUNT])[:999]
    store = f3l.MemoryStore({"log": table[:9001]})
    for more in (others, table[9001:12_000], table[12_000:]):
        store.append("log", more)
    for name in ("window_sum_wild", "offset_var_offset"):
        alone = f3l.Engine(engine._catalog.configs.values(), features=[name], store=store)
        assert_same(alone.backfill(spine, at="ts").to_arrow().select([name]), rows.select([name]))
