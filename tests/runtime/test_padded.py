"""`Result.padded`, of a request and of a backfill."""

import math

import numpy as np
import pytest

import f3l
from tests.plain.bridge import compiled

ENGINE = f3l.Engine(
    compiled("""
request { seen: list[int], absent: list[float] }
candidate { ids: list[int], reals: list[float], flags: list[bool] }
feature seen = request.seen
feature absent = request.absent
feature ids = candidate.ids
feature reals = candidate.reals
feature flags = candidate.flags
feature size = len(request.seen)
feature words = ["a"]
""").values()
)
BIG = 2**63 - 1
SEEN = [5, None, 6]
CANDIDATES = {
    "ids": [[1, 2, 3, 4], None, [], [None, BIG]],
    "reals": [[0.1], [math.inf, None, 2.5], None, []],
    "flags": [[True, False], [None], None, [False, True, True]],
}


@pytest.fixture(params=["request", "backfill"])
def result(request):
    if request.param == "request":
        return ENGINE.extract({"seen": SEEN}, candidates=CANDIDATES)
    spine = CANDIDATES | {"seen": [SEEN] * 4, "at": ["2026-01-01T00:00:00Z"] * 4}
    return ENGINE.backfill(spine, at="at", strict=False)


@pytest.mark.parametrize(
    ("call", "dtype", "rows"),
    [
        (("ids", 3), np.int64, [[1, 2, 3], [0, 0, 0], [0, 0, 0], [0, BIG, 0]]),
        (("ids", np.int8(1), -1.0), np.int64, [[1], [-1], [-1], [-1]]),
        (("ids", 0), np.int64, [[]] * 4),
        (("seen", 5, np.int64(-1)), np.int64, [[5, -1, 6, -1, -1]] * 4),
        (("reals", 2, 9), np.float64, [[0.1, 9], [math.inf, 9], [9, 9], [9, 9]]),
        (("reals", 1, math.nan), np.float64, [[0.1], [math.inf], [math.nan], [math.nan]]),
        (("flags", 2), np.bool_, [[True, False], [False, False], [False, False], [False, True]]),
        (("flags", 1, True), np.bool_, [[True], [True], [True], [False]]),
        (("absent", 2, -1), np.float64, [[-1, -1]] * 4),
    ],
)
def test_lists_are_cut_and_filled(result, call, dtype, rows):
    np.testing.assert_array_equal(result.padded(*call), np.array(rows, dtype), strict=True)


def test_the_rows_are_the_candidates():
    assert ENGINE.extract({"seen": SEEN}).padded("seen", 2).tolist() == [[5, 0]]
    assert ENGINE.extract({"seen": SEEN}).padded("ids", 2).tolist() == [[0, 0]]
    nobody = ENGINE.extract({"seen": SEEN}, candidates={"ids": []})
    assert nobody.padded("seen", 2).shape == nobody.padded("ids", 2).shape == (0, 2)


def test_the_array_is_the_callers_own(result):
    result.padded("seen", 2)[0] = 99
    assert result.padded("seen", 2).tolist() == [[5, 0]] * 4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("idz", 2), "idz"),
        (("size", 2), 'lists of bool, int or float, and "size" is int'),
        (("words", 2), r"is list\[str\]; hash"),
        *[(("ids", length), "length must be a whole number") for length in (-1, 2.0, True, None)],
        *[(("ids", 2, fill), "fill must be a whole number") for fill in (0.5, math.nan, math.inf, BIG + 1)],
        *[(("reals", 2, fill), "fill must be a number") for fill in (None, "0", [0], 10**400)],
        (("flags", 2, -1), "fill must be True or False"),
    ],
)
def test_a_bad_call_says_what_it_takes(result, call, message):
    with pytest.raises(f3l.InputError, match=message):
        result.padded(*call)


def test_a_length_that_no_memory_holds(result):
    with pytest.raises(f3l.OutOfMemory):
        result.padded("ids", 2**70)
