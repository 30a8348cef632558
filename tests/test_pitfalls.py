"""Faults that users of feature stores have met, each as a small input with its right answer."""

import numpy as np
import pyarrow as pa
import pytest

import f3l
from tests.plain.bridge import TUNINGS, compiled
from tests.runtime.memory import peak_growth

START = 1_800_000_000  # times below are seconds from here

HEADER = """
request { user: int }
candidate { id: int }
source log(user = request.user) at ts { ts: time(s), item: str, action: str, a: int, b: int, x: float }
source prices(id = candidate.id) static { price: int }
"""


def configs(**features):
    return compiled(HEADER + "\n".join(f"feature {name} = {text}" for name, text in features.items()))


def log(seconds, **columns):
    return {"user": [1] * len(seconds), "ts": [START + second for second in seconds], **columns}


def when(seconds):
    return (START + np.asarray(seconds)).astype("datetime64[s]")[()]


def spine(seconds):
    return {"user": [1] * len(seconds), "when": when(seconds)}


def from_a_request(configs, events, at, tuning):
    return f3l.Engine._tuned(configs, **tuning).extract({"user": 1}, at=when(at), events=events).to_dict()


def from_a_store(configs, events, at, tuning):
    engine = f3l.Engine._tuned(configs, store=f3l.MemoryStore(events), **tuning)
    return engine.extract({"user": 1}, at=when(at)).to_dict()


def from_appends(configs, events, at, tuning):
    store = f3l.MemoryStore({"log": []})
    engine = f3l.Engine._tuned(configs, store=store, **tuning)
    for row in zip(*events["log"].values(), strict=True):
        engine.extract({"user": 1}, at=when(at))
        store.append("log", [dict(zip(events["log"], row, strict=True))])
    return engine.extract({"user": 1}, at=when(at)).to_dict()


def from_a_backfill(configs, events, at, tuning):
    result = f3l.Engine._tuned(configs, **tuning).backfill(spine([at]), at="when", events=events)
    return {name: value for name, (value,) in result.to_dict().items()}


@pytest.fixture(params=[from_a_request, from_a_store, from_appends, from_a_backfill])
def check(request):
    def check(configs, table, at, expected):
        for tuning in TUNINGS:
            assert request.param(configs.values(), {"log": table}, at, tuning) == expected

    return check


def test_the_future_does_not_leak_in(check):
    features = configs(all="log.count()", minute="log.window(1m).count()", age="log.since_last()")
    check(features, log([50, 60, 70]), 60, {"all": 1, "minute": 1, "age": 10.0})


def test_ties_are_the_same_by_every_path(check):
    features = configs(last="log.last(item)", first="log.first(item)", two="log.last_k(item, 2)")
    check(features, log([5, 5, 5], item=["A", "B", "C"]), 6, {"last": "C", "first": "A", "two": ["C", "B"]})


def test_fusion_keeps_each_columns_nulls(check):
    features = configs(min_a="log.min(a)", count_a="log.count(a)", max_b="log.max(b)", count_b="log.count(b)")
    table = log([1, 2, 3], a=[5, None, 7], b=[None, -2, None])
    expected = {"min_a": 5, "count_a": 2, "max_b": -2, "count_b": 1}
    check(features, table, 4, expected)
    for name, config in features.items():
        check({name: config}, table, 4, {name: expected[name]})


CLICKS = {"count": "count()", "sum": "sum(a)", "max": "max(a)", "ids": "last_k(a, 3)"}
CLICKS = {name: f'log.where(action == "click").{text}' for name, text in CLICKS.items()}


def test_when_nothing_matches_all_is_ready(check):
    check(
        configs(**CLICKS), log([1], action=["view"], a=[3]), 2, {"count": 0, "sum": 0, "max": None, "ids": []}
    )


def test_when_nothing_matches_columns_keep_their_types():
    engine, events = f3l.Engine(configs(**CLICKS).values()), {"log": log([1], action=["view"], a=[3])}
    schema = engine.extract({"user": 1}, at=when(2), events=events).to_arrow().schema
    assert schema.field("ids").type.value_type == schema.field("max").type == pa.int64()


@pytest.mark.parametrize("tuning", TUNINGS, ids=str)
def test_values_go_to_their_own_rows(tuning):
    store = f3l.MemoryStore({"prices": {"id": [4, 7, 9], "price": [104, 107, 109]}})
    engine = f3l.Engine._tuned(configs(price="prices.price").values(), store=store, **tuning)
    ids = {"id": [9, 4, 9, 7]}
    served = engine.extract({}, candidates=ids)
    backfilled = engine.backfill(spine([4, 3, 2, 1]) | ids, at="when")
    for result in (served, backfilled):
        assert result["price"] == result.to_numpy()[:, 0].tolist() == [109, 104, 109, 107]


def test_equal_spine_rows_neither_merge_nor_multiply():
    engine = f3l.Engine(configs(count="log.count()").values())
    result = engine.backfill(spine([9, 9, 9]), at="when", events={"log": log([1, 2])})
    assert result["count"] == [2, 2, 2]
    assert result.to_arrow().num_rows == 3


@pytest.mark.parametrize("chunk", [1, 7])
def test_a_backfill_does_not_depend_on_the_split(chunk):
    rng = np.random.default_rng(0)
    # Long enough that a window may be summed in blocks.
    events = log(rng.integers(0, 9000, 10_000).tolist(), x=rng.lognormal(0, 5, 10_000))
    features = configs(sum="log.sum(x)", std="log.window(2h).std(x)", decayed="log.decayed_sum(x, 10m)")
    engine = f3l.Engine(features.values(), store=f3l.MemoryStore({"log": events}))
    seconds = rng.integers(0, 10_000, 60)

    def backfilled(seconds):
        return engine.backfill(spine(seconds), at="when").to_numpy(np.float64).tobytes()

    pieces = [backfilled(seconds[start : start + chunk]) for start in range(0, len(seconds), chunk)]
    assert b"".join(pieces) == backfilled(seconds)


def test_a_hot_key_takes_linear_memory():
    engine = f3l.Engine(
        configs(count="log.count()").values(), store=f3l.MemoryStore({"log": log(range(10_000))})
    )
    rows = spine(range(1, 10_001))
    engine.backfill(spine([1]), at="when")
    with peak_growth() as growth:
        assert engine.backfill(rows, at="when")["count"] == list(range(1, 10_001))
    assert growth.bytes < 40e6  # under one byte for each of the 50 million pairs of row and event


@pytest.mark.parametrize("path", [from_a_request, from_a_store, from_a_backfill])
def test_seconds_read_as_milliseconds_bring_a_warning(path):
    features = compiled(HEADER.replace("time(s)", "time(ms)") + "feature count = log.window(7d).count()")
    with pytest.warns(UserWarning, match="January 1970"):
        assert path(features.values(), {"log": log([1, 2])}, 3, {}) == {"count": 0}


@pytest.mark.slow
def test_the_plan_holds_only_what_was_asked_for():
    catalog = configs(**{f"f{n}": f"log.where(a == {n}).sum(x)" for n in range(2000)})
    wanted = [f"f{n}" for n in range(10)]
    alone = f3l.Engine([catalog[name] for name in wanted])
    among = f3l.Engine(catalog.values(), features=wanted)
    assert among._plan.fingerprint == alone._plan.fingerprint
    assert (among.stats, among._plan.program.nbytes) == (alone.stats, alone._plan.program.nbytes)


def test_different_things_have_different_ids():
    def deep(leaf):
        return "(1 + " * 90 + leaf + ")" * 90

    as_int = compiled("request { x: int }\nfeature f = request.x == 1")["f"]
    as_text = compiled('request { x: str }\nfeature f = request.x == "1"')["f"]
    assert as_int.id != as_text.id
    features = configs(one=deep("request.user"), other=deep("-request.user"))
    assert features["one"].id != features["other"].id
    assert f3l.Engine(features.values()).extract({"user": 1}).to_dict() == {"one": 91, "other": 89}
