"""A call that runs out of memory, wherever in it that happens, raises and leaves the engine as it was."""

import numpy as np
import pyarrow as pa
import pytest

import f3l
from tests.limits.capped import capped, needs_caps, tell, told_by
from tests.plain.bridge import compiled

pytestmark = [pytest.mark.slow, needs_caps]

TEXT = """
request { user: int, ids: list[int] }
candidate { ad: int }
source ads(user = request.user) at ts { ts: time(s), ad: int }
feature count = ads.count()
feature size = len(request.ids)
feature others = ads.where(ad != candidate.ad).last_k(ad, 10000)
"""
MANY = 40_000_000
HUGE = np.broadcast_to(np.int64(1), MANY)
LOG = {"user": [1] * 10_000, "ts": [1_700_000_000] * 10_000, "ad": list(range(10_000))}
USUAL = {"request": {"user": 1, "ids": [1, 2]}, "candidates": {"ad": [5]}}
CALLS = {
    "a field": {"request": {"user": 1, "ids": HUGE}},
    "the candidates": {"candidates": {"ad": HUGE}},
    "the events": {"events": {"ads": dict.fromkeys(LOG, HUGE)}},
    "a conversion": {"candidates": {"ad": pa.nulls(MANY)}},
    "the walk": {"candidates": {"ad": np.arange(10_000)}},
    "a backfill": None,
}
READINGS = ["dense", "to_numpy", "sparse", "to_arrow", "to_dict"]


def main():
    engine = f3l.Engine(compiled(TEXT).values(), store=f3l.MemoryStore({"ads": LOG}))
    expected = engine.extract(**USUAL, strict=True).to_dict()
    spine = {"user": HUGE, "ad": HUGE, "ids": pa.nulls(MANY), "ts": HUGE}
    for name, changes in CALLS.items():
        outcomes = []
        with capped(128, 20):
            for _ in range(2):
                try:
                    engine.extract(**USUAL | changes) if changes else engine.backfill(spine, at="ts")
                except f3l.OutOfMemory as error:
                    is_both = isinstance(error, f3l.Error) and isinstance(error, MemoryError)
                    np.empty(48 << 20, np.uint8)  # the error, while it is held, does not hold the memory
                    outcomes.append([is_both, engine.extract(**USUAL).to_dict() == expected])
        tell(name, outcomes)
    read_too_much()


def read_too_much():
    text = "request { ids: list[int] }\ncandidate { x: float }\nfeature ids = request.ids\n"
    text += "\n".join(f"feature f{n} = candidate.x" for n in range(2000))
    engine = f3l.Engine(compiled(text).values())
    result = engine.extract({"ids": np.arange(1000)}, candidates={"x": np.zeros(100_000)})
    for name in READINGS:
        with capped(128, 20):
            try:
                getattr(result, name)()
            except f3l.OutOfMemory as error:
                tell(name, [str(error).count("ran out of memory"), len(result["ids"])])


@pytest.fixture(scope="module")
def told():
    return told_by(__name__)


@pytest.mark.parametrize("name", CALLS)
def test_running_out_in(told, name):
    outcomes, ending = told
    assert outcomes.get(name) == [[True, True]] * 2, ending


@pytest.mark.parametrize("name", READINGS)
def test_running_out_in_reading_a_result(told, name):
    outcomes, ending = told
    assert outcomes.get(name) == [1, 1000], ending


if __name__ == "__main__":
    main()
