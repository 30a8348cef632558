"""What a request reads of a busy key, counted in events, does not grow with the key's history."""

import time

import numpy as np
import pytest

import f3l
from f3l.plan.scan.summaries import Thresholds
from tests.plain.bridge import compiled
from tests.summaries.conftest import counts, eager

pytestmark = pytest.mark.slow

SECOND, TILE = 10**9, 64
HEADER = """
request { ad: int, kind: int }
source log(ad = request.ad) at ts arrived seen { user: int, kind: int, x: float, seen: time }
"""
AGGREGATES = """
count() sum(x) mean(x) min(x) max(x) var(x) std(x) first(x) last(x) since_first() since_last()
decayed_count(1h) decayed_sum(x,1h) approx_count_distinct(user) approx_quantile(x,0.9)
"""
CHAINS = [
    "log.window(20h)",
    "log.window(5h, offset=1h).where(kind == request.kind)",
    "log.window(9h).group_by(kind)",
]
TEXTS = [f"{chain}.{it}" for chain in CHAINS for it in AGGREGATES.split()] + ["log.window(20h).last_k(x, 5)"]
FEW = 40 * TILE  # events: a few tiles' worth at each of five edges


def configs(texts=TEXTS):
    return list(compiled(HEADER + "\n".join(f"feature f{at} = {it}" for at, it in enumerate(texts))).values())


def log(count, start, end, seed=0):
    rng = np.random.default_rng(seed)
    times = rng.integers(start, end, count).astype("datetime64[ns]")
    columns = {"ad": np.ones(count, int), "user": rng.integers(0, count // 10 + 1, count)}
    return columns | {"kind": rng.integers(0, 3, count), "x": rng.random(count), "ts": times, "seen": times}


class Served:
    """A day of one key's events, after a first request has read them."""

    def __init__(self, texts=TEXTS, **options):
        self.now = time.time_ns()
        self.store = f3l.MemoryStore({"log": log(60_000, self.now - 86_400 * SECOND, self.now)}, **options)
        self.swap(texts)
        self.first = self.read()

    def swap(self, texts):
        self.engine = eager(configs(texts), self.store, Thresholds(100, 100, TILE))

    def read(self, seconds=0):
        """How many events a request reads for the cache. Its values must be those of a plain scan."""
        self.now += seconds * SECOND
        before, call = counts(self.store)["events"], {"at": np.datetime64(self.now, "ns"), "strict": True}
        got = self.engine.extract({"ad": 1, "kind": 2}, **call).to_dict()
        columns = dict.fromkeys(["ad", "user", "kind"], "int") | {"x": "float", "ts": "time", "seen": "time"}
        (events,) = self.store.read([f3l.Query("log", ("ad",), [(1,)], "ts", None, self.now, columns)])
        assert got == self.engine.extract({"ad": 1, "kind": 2}, events={"log": events}, **call).to_dict()
        return counts(self.store)["events"] - before


@pytest.fixture
def served():
    return Served()


def test_only_the_first_request_reads_the_history(served):
    assert served.first > 40_000
    assert served.read() == 0
    assert counts(served.store)["hits"] == 1


def test_a_clock_that_moves_or_jumps_either_way(served):
    served.read(-4 * 3600)  # which reads what lay beyond the windows
    served.read(4 * 3600)
    assert all(served.read(seconds) < FEW for seconds in (1, 20, -3, 7200, -7200, -10_000, 90_000, -85_000))


def test_new_and_late_events(served):
    for seed, age in enumerate([1, 60, 3600, 40_000, 80_000]):
        served.store.append("log", log(10, served.now - age * SECOND, served.now, seed))
        assert served.read(1) < FEW + 4 * TILE * 10  # a late event outdates the tiles that have its time


def test_erasure(served):
    erased = served.store.erase("log", {"user": 5})
    assert erased > 3
    assert served.read() < FEW + 4 * TILE * erased


def test_retention(monkeypatch):
    served = Served(retention={"log": "21h"})
    later = served.now + 2 * 3600 * SECOND
    served.read(2 * 3600)
    monkeypatch.setattr("time.time_ns", lambda: later)
    before = repr(served.store)
    served.store.append("log", log(1, later - 1, later))
    assert int(repr(served.store).split(": ")[-1][:-1].replace(",", "")) < int(before[-7:-1].replace(",", ""))
    assert served.read() < TILE


def test_a_swap_keeps_the_tiles_of_what_the_plans_share(served):
    served.swap([text.replace("20h", "15h") for text in TEXTS[::-2]])
    assert served.read() < FEW


def test_too_many_groups_cost_only_their_own_window():
    served = Served([*TEXTS, "log.window(1h).group_by(user).count()"])
    assert all(served.read(5) < FEW for _ in range(3))


def test_a_quiet_key_is_not_kept():
    store = f3l.MemoryStore({"log": log(500, 0, 3600 * SECOND)})
    assert (
        f3l.Engine(configs(), store=store).extract({"ad": 1, "kind": 0}, at="1970-01-01T01:00:00Z")["f0"]
        == 500
    )
    assert counts(store)["bytes"] == 0


def test_erasing_a_key_leaves_nothing_of_it(served):
    assert counts(served.store)["bytes"] > 100_000
    served.store.erase("log", {"ad": 1})
    assert counts(served.store)["bytes"] < 100


def test_a_layout_that_no_engine_reads_is_forgotten(served):
    served.engine = None
    served.store.append("log", log(10, served.now - 3600 * SECOND, served.now, seed=1))
    assert counts(served.store)["bytes"] < 100
    served.swap(TEXTS)
    assert served.read() > 40_000


def test_what_is_kept_while_a_column_fails_is_not_taken_for_its_values():
    table = log(300, 0, 3600 * SECOND)
    store = f3l.MemoryStore({"log": table})
    engine = eager(configs(["log.count()", "log.count(x)"]), store)
    store.append("log", {name: it[:1] for name, it in table.items() if name != "x"} | {"ad": [2]})
    store.append("log", log(10_001, 0, SECOND) | {"ad": [2] * 10_001, "x": ["too many to be flaws"] * 10_001})
    call = {"request": {"ad": 1}, "at": "1970-01-01T01:00:00Z"}
    assert engine.extract(**call).to_dict() == {"f0": 300}
    store.erase("log", {"ad": 2})
    assert engine.extract(**call).to_dict() == {"f0": 300, "f1": 300}


@pytest.mark.parametrize("size", [-1, 1.5, "1 GB", None, True, 2**63])
def test_a_cache_is_a_number_of_bytes(size):
    with pytest.raises(f3l.InputError, match="cache is a number of bytes"):
        f3l.MemoryStore(cache=size)


def test_an_entry_outlives_the_plan_that_made_it():
    texts = ["log.window(20h).count()", "log.window(20h).where(kind > 5).last_k(x, 3)"]
    served = Served(texts)
    for _ in range(3):
        served.swap(texts)
        assert served.read() == 0


def test_tiles_of_large_states_are_thinned_out_and_the_entry_stays():
    served = Served(
        ["log.window(20h).where(user % 100 == request.kind).approx_count_distinct(x)"], cache=4 << 20
    )
    assert served.read() == 0
    assert counts(served.store)["evictions"] == 0


def test_a_key_that_would_fill_the_cache_is_scanned_and_drives_no_other_out():
    texts = ["log.window(20h).where(user % 100 == request.kind).approx_count_distinct(x)"]
    served = Served(texts, cache=500_000)
    assert served.read() == 0
    assert counts(served.store).items() >= {"rebuilds": 1, "hits": 0, "evictions": 0}.items()


LARGE = "log.window(20h).where(user % 100 == request.kind).approx_count_distinct({})"


def varied(users, hours_ago=0):
    """A day of one ad's events, which have up to a hundred variants."""
    rng, count = np.random.default_rng(0), 60_000
    times = (-rng.integers(1, 20 * 3600, count) - hours_ago * 3600).astype("datetime64[s]")
    columns = {"ad": np.ones(count, int), "user": rng.integers(0, users, count), "x": rng.random(count)}
    return columns | {"ts": times, "seen": times}


def ask(store, operand, times=1, hour=0):
    engine = f3l.Engine(compiled(f"{HEADER}feature f = {LARGE.format(operand)}").values(), store=store)
    for _ in range(times):
        engine.extract({"ad": 1, "kind": 0}, at=np.datetime64(hour, "h"), strict=True)


def test_a_refused_key_is_tried_again_once_its_events_are_less_varied():
    store = f3l.MemoryStore({"log": varied(6000)}, cache=500_000)
    store.append("log", varied(1, hours_ago=-20))
    ask(store, "x")
    ask(store, "x", times=70, hour=20)
    assert counts(store).items() >= {"rebuilds": 2, "hits": 6}.items()


def test_entries_that_are_too_large_together_are_not_built_for_each_request():
    store = f3l.MemoryStore({"log": varied(6000)}, cache=1_000_000)
    for _ in range(4):
        for operand in ("x", "x + 1", "x + 2"):
            ask(store, operand)
    assert counts(store).items() >= {"rebuilds": 3, "evictions": 0}.items()
