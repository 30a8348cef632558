"""One key's log, in which every event is also a row, and features whose windows hold much of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

import f3l
from bench.workloads.traffic import Array, Columns

_START, _HOUR, _DAY = 1_767_225_600, 3600, 86_400
_HEADER = """
request { user: int }
candidate { category: int }
source ads(user = request.user) at ts ARRIVED {
  ts: time(s), seen: time(s), category: int, item: int, price: float
}
"""
_WINDOWS = {"ads": np.inf, "ads.window(7d)": 7 * _DAY}


class Case(NamedTuple):
    """What follows the source and its window, and the same from the events there and the row."""

    text: str
    expected: Callable[[Columns, Columns], float]
    has_arrived: bool = False


def _decayed(events: Columns, row: Columns) -> float:
    return float((events["price"] * 0.5 ** ((row["ts"] - events["ts"]) / _DAY)).sum())


def _of_one_group(events: Columns, _: Columns) -> float:
    prices = events["price"][events["category"] == 3]
    return float(prices.sum()) if len(prices) else np.nan


CASES = {
    "decay": Case("decayed_sum(price, 1d)", _decayed),
    "arrived": Case(
        "sum(price)", lambda events, row: events["price"][events["seen"] < row["ts"]].sum(), True
    ),
    "column == field": Case(
        "where(category == candidate.category).sum(price)",
        lambda events, row: events["price"][events["category"] == row["category"]].sum(),
    ),
    "group_by": Case("group_by(category).sum(price)[3]", _of_one_group),
    "count_distinct": Case("count_distinct(item)", lambda events, _: len(np.unique(events["item"]))),
    "median": Case("median(price)", lambda events, _: float(np.median(events["price"]))),
}


def render(name: str) -> str:
    case = CASES[name]
    features = [f"feature f{at} = {window}.{case.text}" for at, window in enumerate(_WINDOWS)]
    return _HEADER.replace("ARRIVED", "arrived seen" * case.has_arrived) + "\n".join(features)


def log(count: int) -> Columns:
    """30 days of events, which arrive an hour late on average."""
    rng = np.random.default_rng(count)
    times = _START + np.sort(rng.integers(0, 30 * _DAY, count))
    return {
        "user": np.zeros(count, np.int64),
        "ts": times,
        "seen": times + rng.exponential(_HOUR, count).astype(np.int64),
        "category": rng.integers(0, 20, count),
        "item": rng.integers(0, count // 4, count),
        "price": rng.lognormal(2, 1, count),
    }


def backfiller(engine: f3l.Engine, log: Columns) -> Callable[[int], Array]:
    table = pa.table(log)
    spine = table.select(["user", "category", "ts"])
    return lambda _: engine.backfill(spine, at="ts", events={"ads": table}).to_numpy()


def check(name: str, matrix: Array, log: Columns) -> None:
    """Holds rows from the log's second half, where no window is empty, to NumPy."""
    for at in np.linspace(len(matrix) // 2, len(matrix) - 1, 8).astype(int):
        row, ages = {column: values[at] for column, values in log.items()}, log["ts"][at] - log["ts"]
        for got, length in zip(matrix[at], _WINDOWS.values(), strict=True):
            events = {column: values[(ages > 0) & (ages <= length)] for column, values in log.items()}
            np.testing.assert_allclose(got, CASES[name].expected(events, row), rtol=1e-6, err_msg=name)
