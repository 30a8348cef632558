"""What is over a budget, and what that takes down. User 1 has 100 events, and a request 3 candidates."""

import numpy as np
import pytest

import f3l
from tests.budget.support import NOW, SLOW, ask, engine_of, log
from tests.summaries.conftest import counts

CAUSE = "over budget: it would visit 300 events, and may visit 299"
TIGHT = f3l.Budget(events=299)


@pytest.mark.parametrize(
    ("expression", "events", "size"),
    [
        ("ads.count()", 0, 8),
        ("ads.where(ad == candidate.ad).count()", 0, 3 * 8),
        ("ads.count_distinct(ad)", 100, 8 + 100 * 16),
        ("ads.window(10s).median(value)", 10, 8 + 10 * 16),
        ("ads.window(10s, offset=20s).median(value)", 30, 8 + 30 * 16),
        ("ads.latest(3).sum(value)", 100, 8),
        ("ads.where(ad == candidate.ad).median(value)", 100, 3 * 8 + 100 * (16 + 8)),
        ("ads.where(value > candidate.x).count()", 300, 3 * 8 + 300 * 8),
        ("ads.by(ad = candidate.ad).median(value)", 2, 3 * 8 + 2 * 16),
        ("ads.last_k(ad, 1000)", 0, 8 + 1000 * 8),
        ("ads.median(value) + ads.median(value)", 100, 8 + 100 * 16 + 8),
        ("hash(ads.last_k(ad, 5), candidate.ad)", 0, 48 + 3 * (48 + 48)),
        ("ads.where(ad == candidate.ad and ad in [1, 2]).median(value)", 100, 3 * 8 + 100 * 40 + 24),
        (f"ads.sum(len(hash({list(range(30))}, ad)))", 0, 8),
        (f"ads.sum(len(hash({list(range(31))}, ad)))", 100, 8 + 100 * (2 * 256 + 8)),
        (f"ads.where(ad in {list(range(1000))}).count()", 0, 8),
        ("ads.where(str(ad) < str(candidate.ad)).count()", 300, 3 * (8 + 32) + 300 * (32 + 8 + 2 * 32)),
        ("ads.latest(5).approx_count_distinct(str(ad))", 100, 8 + 100 * (32 + 24)),
        ("ads.latest(5).max(str(ad))", 100, 8 + 1 + 100 * (32 + 24)),
        (SLOW, 300, 3 * (8 + 100 * 16) + 300 * (16 + 8) + 3 * 8),
    ],
)
def test_a_value_is_ready_at_its_count_and_not_below(expression, events, size):
    features = {"f": expression}
    assert ask(engine_of(features, f3l.Budget(events=events, bytes=size)), strict=True).to_dict() == (
        ask(engine_of(features, None)).to_dict()
    )
    assert ask(engine_of(features, f3l.Budget(bytes=size - 1))).errors == {
        "f": f"over budget: it would hold {size:,} bytes, and may hold {size - 1:,}"
    }
    if events:
        assert ask(engine_of(features, f3l.Budget(events=events - 1))).errors == {
            "f": f"over budget: it would visit {events:,} events, and may visit {events - 1:,}"
        }


def test_only_its_dependents_are_skipped_and_a_fallback_applies():
    features = {
        "slow": SLOW,
        "twice": "slow * 2",
        "safe": "fallback(slow, -1)",
        "cheaper": "fallback(slow, ads.count_distinct(ad))",
        "neighbour": "ads.count_distinct(ad)",
    }
    engine = engine_of(features, TIGHT)
    result = ask(engine)
    assert result.errors == {"slow": CAUSE, "twice": CAUSE}
    assert type(result.errors["slow"]) is str
    assert result.to_dict() == {"safe": [-1] * 3, "cheaper": [100] * 3, "neighbour": 100}
    assert ask(engine, user=2, strict=True)["twice"] == [2] * 3
    assert ask(engine, count=1, strict=True)["safe"] == [100]
    with pytest.raises(f3l.NotReady, match="over budget"):
        ask(engine, strict=True)


@pytest.mark.parametrize("part", ["{}", "fallback({}, 0.0)"])
def test_fifty_nodes_each_just_under_it_are_over_it(part):
    parts = [part.format(f"ads.quantile(value, {number / 50})") for number in range(50)]
    features = {f"p{at}": it for at, it in enumerate(parts)} | {"all": " + ".join(parts)}
    assert ask(engine_of(features, f3l.Budget(events=101))).errors == {
        "all": "over budget: it would visit 5,000 events, and may visit 101"
    }


def test_a_node_that_a_neighbour_pays_for_still_counts():
    features = {"a": "ads.median(value)", "b": "ads.count_distinct(ad)", "both": "a + b"}
    assert list(ask(engine_of(features, f3l.Budget(events=100))).errors) == ["both"]


@pytest.mark.parametrize("cache", [0, 1 << 24])
def test_an_aggregate_of_constant_cost_counts_no_events_whatever_the_cache(cache):
    features = {"sum": "ads.sum(value)", "seen": "ads.where(ad == candidate.ad).count()", "slow": SLOW}
    engine = engine_of(features, f3l.Budget(events=0), store=f3l.MemoryStore({"ads": log(5000)}, cache=cache))
    for _ in range(3):
        assert ask(engine).to_dict() == {"sum": 5000 * 5001 / 2, "seen": [0, 1, 1]}


def test_a_heavy_aggregate_that_is_dropped_gets_no_summary():
    store = f3l.MemoryStore({"ads": log(5000)})
    features = {"heavy": f"ads.sum(len(hash({list(range(99))}, ad)))", "count": "ads.window(1m).count()"}
    assert ask(engine_of(features, TIGHT, store=store)).to_dict() == {"count": 60}
    assert not counts(store)["events"]


def test_candidates_that_share_a_key_scan_it_once():
    text = (
        "candidate { user: int, ad: int }\nsource ads(user = candidate.user) at ts { ts: time, ad: int }\n"
        "feature f = ads.where(ad == candidate.ad).count_distinct(ad)"
    )
    configs, store = f3l.compile_text(text).configs.values(), f3l.MemoryStore({"ads": log(100)})
    given = {"user": [1, 2, 1, None, 1, 2, 1], "ad": [5, 101, 101, 5, None, 5, 5]}

    def served(events):
        engine = f3l.Engine(configs, store=store, budget=f3l.Budget(events=events))
        return engine.extract({}, at=NOW, candidates=given).to_dict()

    assert (served(101), served(100)) == ({"f": [1, 1, 0, 0, 0, 0, 1]}, {})


@pytest.mark.parametrize("cache", [0, 1 << 24])
def test_a_dropped_neighbour_leaves_what_summaries_match(cache):
    features = {"f": "ads.where(ad % 2 == request.user and ad % 3 == candidate.ad).count()", "slow": SLOW}
    engine = engine_of(features, TIGHT, store=f3l.MemoryStore({"ads": log(6000)}, cache=cache))
    assert ask(engine).to_dict() == {"f": [1000] * 3}


@pytest.mark.parametrize("each", ["", ".where(ad % 1 == candidate.ad)", ".where(ad % 1 == request.user - 1)"])
@pytest.mark.parametrize("cache", [0, 1 << 24])
def test_maps_stop_being_made_once_their_sum_is_over(each, cache):
    parts = [f"len(ads.window({day}d){each}.group_by(ad).count())" for day in range(1, 21)]
    features = {"all": " + ".join(parts), "safe": "fallback(all, -1)", "last": parts[-1]}
    features["two"] = f"{parts[-2]} + {parts[-3]}"
    store, one = f3l.MemoryStore({"ads": log(5000)}, cache=cache), 5000 * 16
    engine = engine_of(features, f3l.Budget(bytes=3 * one), store=store)
    for _ in range(2):
        result = ask(engine, count=1)
        assert {name: np.ravel(it).tolist() for name, it in result.to_dict().items()} == (
            {"safe": [-1], "last": [5000], "two": [10_000]}
        )
        made = int(result.errors["all"].split()[5].replace(",", "")) // one
        assert made == 4 + 3  # until it was over, and the neighbours' own


def test_an_extern_is_not_called_for_a_value_that_is_over():
    calls = []
    features = {"f": f"squash(candidate.x) + {SLOW}"}
    engine = engine_of(features, TIGHT, functions={"squash@1": lambda x: calls.append(x) or x})
    assert (ask(engine).errors, calls) == ({"f": CAUSE}, [])
    assert not ask(engine, user=2).errors and calls


@pytest.mark.parametrize("budget", [None, f3l.Budget()])
def test_there_is_none_unless_one_is_given(budget):
    engine = engine_of({"slow": SLOW}, budget)
    assert not engine._plan.checkpoints
    assert ask(engine)["slow"] == [100] * 3


def test_a_backfill_has_no_budget():
    spine = {"user": [1], "x": [0.0], "at": np.array([NOW])}
    assert engine_of({"slow": SLOW}, f3l.Budget(events=0, bytes=0)).backfill(spine, at="at")["slow"] == [100]


@pytest.mark.parametrize("name", ["events", "bytes"])
@pytest.mark.parametrize("given", [-1, 1.5, 1e6, "64MB", True, 2**53, [1]])
def test_a_limit_is_a_whole_number(name, given):
    with pytest.raises(f3l.InputError, match=f"a budget's {name} must be a whole number from 0 to "):
        f3l.Budget(**{name: given})


@pytest.mark.parametrize("given", [1000, {"events": 1}, f3l.Budget, False])
def test_an_engine_takes_only_a_budget(given):
    with pytest.raises(f3l.InputError, match=r"budget must be an f3l\.Budget\("):
        f3l.Engine([], budget=given)


def test_a_budget_is_a_value():
    assert f3l.Budget(events=np.int32(5)) == f3l.Budget(events=5)
    assert repr(f3l.Budget(events=np.int32(5))) == "Budget(events=5, bytes=None)"
    assert f3l.Engine([], budget=f3l.Budget(events=0, bytes=0)).extract({}).to_dict() == {}
