"""Computed keys, lookups and rows of lists, from each kind of store: their values, and what is fetched."""

import asyncio
import sys
import time
import types

import numpy as np
import pytest

import f3l
from f3l.stores.shared.reader import feed as shared_feed
from f3l.stores.shared.store import access_of
from f3l.stores.shared.tree import Sizes
from tests.plain.bridge import compiled
from tests.stores.conftest import Wrapping

NOW, SECOND = time.time_ns(), 10**9
AT = np.datetime64(NOW, "ns")
HEADER = """
request { user: int }
candidate { item: int }
source ev(user = request.user) at ts { ts: time, item: int, cat: int, price: float, prices: list[float] }
source items(item = candidate.item) static { cat: int, weight: float }
source offers(item = candidate.item) at ts { ts: time, list_price: float }
"""
FEATURES = {  # each with its value
    "in_cat": ("ev.where(cat == items.cat).count()", [2, 1, 0]),
    "cat_sales": ("ev.by(cat = items.cat).window(1h).count()", [3, 1, 0]),
    "last_cat": ("items.by(item = ev.last(item)).cat", 11),
    "last_cat_sales": ("ev.by(cat = items.by(item = ev.last(item)).cat).sum(price)", 4.0),
    "weight": ("ev.latest(2).sum(items.by(item = item).weight)", 50.0),
    "today": ("ev.sum(offers.by(item = item).list_price)", 13.0),
    "paid": ("ev.explode(p = prices).window(1h).sum(p)", 9.0),
    "most": ("each(n = values(ev.group_by(cat).count())).max(n)", 2),
    "rank": ("candidates.rank(items.cat)", [1, 2, None]),
}
EXPECTED = {name: value for name, (_, value) in FEATURES.items()}
SOURCES = ("ev", "items", "offers")


def ago(*seconds):
    return (NOW - np.array(seconds) * SECOND).astype("datetime64[ns]")


TABLES = {
    "ev": {"user": [1, 1, 1, 2], "ts": ago(30, 20, 10, 5), "item": [1, 2, 3, 1], "cat": [10, 10, 11, 10]}
    | {"price": [1.0, 2.0, 4.0, 8.0], "prices": [[1.0, 2.0], None, [6.0], [7.0]]},
    "items": {"item": [1, 2, 3], "cat": [10, 10, 11], "weight": [10.0, 20.0, 30.0]},
    "offers": {"item": [1, 1, 2, 3], "ts": ago(90, 80, 70, -60), "list_price": [5.0, 6.0, 7.0, 99.0]},
}


def configs(*names, header=HEADER, **texts):
    texts = texts or {name: FEATURES[name][0] for name in names or FEATURES}
    return list(compiled(header + "\n".join(f"feature {name} = {it}" for name, it in texts.items())).values())


def call(user=1, items=(1, 3, 9), **more):
    return {"request": {"user": user}, "at": AT, "candidates": {"item": list(items)}, **more}


def fill(store):
    for source, table in TABLES.items():
        store.append(source, table)
    return store


@pytest.fixture
def served(starting):
    store, engine = starting(configs(), sources=SOURCES)
    return fill(store), engine


def test_values_with_any_source_laid_over_the_store(served):
    _, engine = served
    for events in None, *[{source: TABLES[source]} for source in SOURCES]:
        assert engine.extract(**call(events=events)).to_dict() == EXPECTED
        assert asyncio.run(engine.extract_async(**call(events=events))).to_dict() == EXPECTED
    nobody = engine.extract(**call(user=5, items=[9]), strict=True)
    assert [nobody[it] for it in ("last_cat", "last_cat_sales", "weight", "cat_sales")] == [None, 0, 0, [0]]


def test_erasure_reaches_what_is_looked_up(served):
    store, engine = served
    engine.extract(**call())
    assert store.erase("offers", {"item": 2}) == store.erase("items", {"item": 2}) == 1
    assert store.erase("ev", {"user": 2}) == 1
    changed = {"today": 6.0, "weight": 30.0, "cat_sales": [2, 1, 0]}
    assert engine.extract(**call()).to_dict() == EXPECTED | changed


def test_retention_refuses_what_reaches_too_far_and_what_it_keys(starting):
    store, engine = starting(configs(), {"ev": "1d"}, SOURCES)
    fill(store)
    assert engine.extract(**call()).to_dict() == {it: EXPECTED[it] for it in ("cat_sales", "paid", "rank")}


def test_a_lookup_under_a_retention_is_not_told_to_take_a_window(starting):
    wanted = configs(looked_up="ev.sum(offers.by(item = item).list_price)", keyed="offers.list_price")
    store, engine = starting(wanted, {"offers": "1d"}, SOURCES[::2])
    for source in SOURCES[::2]:
        store.append(source, TABLES[source])
    advice = {name: cause.split(": ")[-1] for name, cause in engine.extract(**call()).errors.items()}
    assert advice == {
        "keyed": "give it a shorter window",
        "looked_up": "a lookup needs a source that is static, or kept for ever",
    }


@pytest.mark.parametrize(
    ("source", "row", "lost"),
    [
        ("items", {"item": 2, "cat": 10, "weight": "heavy"}, "weight"),
        ("offers", {"item": 2, "ts": ago(1)[0], "list_price": "free"}, "today"),
        ("ev", {"user": 1, "ts": ago(40)[0], "prices": "none"}, "paid"),
    ],
)
def test_an_unfit_value_costs_only_its_dependents(starting, releasing, source, row, lost):
    first = configs(a="ev.by(cat = candidate.item).count() + ev.count()", b="items.cat", c="offers.count()")
    store, _ = starting(first, sources=SOURCES)
    fill(store).append(source, [row])
    result = releasing(store, configs()).extract(**call())
    assert result.to_dict() == {name: it for name, it in EXPECTED.items() if name != lost}


class Noting(Wrapping):
    """It notes the source and the keys of each query, call by call. `failing` sources have no answer."""

    def __init__(self, *failing):
        self.inner, self.calls, self.failing = fill(f3l.MemoryStore()), [], failing

    def read(self, queries):
        self.calls.append(sorted((it.source, sorted(key for (key,) in it.keys)) for it in queries))
        answers = zip(queries, self.inner.read(queries), strict=True)
        return [f3l.StoreError("away") if query.source in self.failing else it for query, it in answers]


def test_a_users_store_is_called_once_for_each_stage():
    f3l.Engine(configs(), store=(store := Noting())).extract(**call(), strict=True)
    assert store.calls == [
        [("ev", [1]), ("items", [1, 3, 9])],
        [("ev", [10, 11]), ("items", [2, 3]), ("offers", [1, 2, 3])],
        [("ev", [11])],
    ]


def test_a_stage_without_keys_does_not_go_to_the_store():
    f3l.Engine(configs(), store=(store := Noting())).extract(**call(user=5, items=[9]), strict=True)
    assert store.calls == [[("ev", [5]), ("items", [9])]]


def test_what_is_computed_from_a_failure_is_no_key():
    wanted = configs(
        keyed="offers.by(item = ev.count()).count()",
        filtered="offers.by(item = 1).where(is_null(ev.last(item))).max(items.by(item = item).cat)",
        rescued="items.by(item = fallback(ev.count(), 2)).weight",
    )
    assert f3l.Engine(wanted, store=(store := Noting("ev"))).extract(**call()).to_dict() == {"rescued": 20.0}
    assert store.calls == [[("ev", [1]), ("offers", [1])], [("items", [2])]]


def test_a_request_that_is_cancelled_in_a_later_stage_keeps_nothing():
    class Stalling(Noting):
        async def read(self, queries):
            if len(self.calls) == 2:
                stalled.set()
                await asyncio.Future()
            return super().read(queries)

    async def main():
        task = asyncio.create_task(engine.extract_async(**call()))
        await stalled.wait()
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        after = sys.getrefcount(engine._plan.program)  # each live run refers to it
        assert after == before

    stalled, engine = asyncio.Event(), f3l.Engine(configs(), store=Stalling())
    before = sys.getrefcount(engine._plan.program)
    asyncio.run(main())


def test_lookups_for_many_candidates_list_all_their_keys():
    wanted, items = configs(f="ev.by(item = candidate.item).sum(items.by(item = cat).weight)"), range(70)
    tables = {
        "ev": {"item": items, "cat": items, "ts": ago(*[1] * 70)},
        "items": {"item": items, "weight": items},
    }
    engine = f3l.Engine(wanted, store=Wrapping(f3l.MemoryStore(tables)))
    assert engine.extract(**call(items=items))["f"] == list(items)


def trips_of(store, monkeypatch, each=lambda deadline: None):
    """The sources of each round trip from now on."""
    medium, trips = access_of(store).medium, []
    look = medium.look

    def noting(looks, deadline):
        trips.append({it.source for it in looks})
        each(deadline)
        return look(looks, deadline)

    monkeypatch.setattr(medium, "look", noting)
    return trips


def test_a_shared_store_takes_a_round_trip_for_each_stage(place, monkeypatch):
    writer, store, items = place.open(sizes=Sizes()), place.open(), range(100, 300)
    writer.define(configs())
    fill(writer).append("items", {"item": items, "cat": items})
    writer.append("ev", {"user": [3] * 10, "ts": ago(*range(1, 11)), "item": items[:10], "cat": items[:10]})
    engine, trips = f3l.Engine(configs(), store=store), trips_of(store, monkeypatch)
    engine.extract(**call(items=range(1000, 1050)), strict=True)  # it learns the definitions and keys' sizes
    trips.clear()
    for user, candidates, stages in (3, items[:5], 3), (3, items, 3), (5, [9], 1):
        engine.extract(**call(user, candidates), strict=True)
        cold = len(trips)
        engine.extract(**call(user, candidates), strict=True)
        assert len(trips) - cold == stages
        assert cold <= 2 * stages
        trips.clear()


@pytest.mark.parametrize("is_async", [False, True])
def test_the_stages_share_one_deadline(tmp_path, monkeypatch, is_async):
    def take_a_while(deadline):
        deadlines.append(deadline - clock.now)
        clock.now += 5

    clock, deadlines = types.SimpleNamespace(now=1000.0, time_ns=time.time_ns), []
    clock.monotonic = lambda: clock.now
    with f3l.LocalStore(tmp_path, timeout=8) as store:
        store.define(configs())
        engine = f3l.Engine(configs(), store=fill(store))
        engine.extract(**call(), strict=True)
        for module in ("runtime.request", "stores.shared.deadline", "stores.shared.reader.fetch"):
            monkeypatch.setattr(f"f3l.{module}.time", clock)
        trips_of(store, monkeypatch, take_a_while)
        result = asyncio.run(engine.extract_async(**call())) if is_async else engine.extract(**call())
    assert deadlines == [8 * shared_feed._EARLY_SHARE, 3 * shared_feed._EARLY_SHARE]
    assert list(result.errors) == ["last_cat_sales"]
    assert "within 8 s" in str(result.errors["last_cat_sales"])
