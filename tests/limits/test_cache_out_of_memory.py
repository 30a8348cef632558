"""A request that runs out of memory while it builds a busy key's summaries leaves the cache sound."""

import numpy as np
import pytest

import f3l
from tests.limits.capped import capped, needs_caps, tell, told_by
from tests.plain.bridge import compiled
from tests.summaries.conftest import counts, eager

pytestmark = [pytest.mark.slow, needs_caps]

TEXT = """
source log() at ts { n: int, group: int }
feature count = log.count()
feature distinct = log.group_by(group).approx_count_distinct(n)
"""
COUNT = 60_000  # each gets a sketch of 4 KiB at each level of the tiles


def main():
    numbers = np.arange(COUNT)
    store = f3l.MemoryStore(
        {"log": {"ts": numbers.astype("datetime64[ns]"), "n": numbers, "group": numbers % 200}}
    )
    engine = eager(compiled(TEXT).values(), store)
    with capped(64, 20), pytest.raises(f3l.OutOfMemory):
        engine.extract({})
    store.erase("log", {"n": 7})  # which needs the key's lock
    only_count = eager(compiled(TEXT).values(), store, features=["count"])
    tell("count", only_count.extract({})["count"])
    store.erase("log", {"group": 0})
    tell("bounded", counts(store)["bytes"] <= 256 << 20)


def test_the_key_is_served_afterwards():
    outcomes, ending = told_by(__name__)
    assert outcomes == {"count": COUNT - 1, "bounded": True}, ending


if __name__ == "__main__":
    main()
