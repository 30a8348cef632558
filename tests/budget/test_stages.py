"""Budgets follow computed keys, inner values, lookups and rows. User 1 has 100 events, and a request 3
candidates."""

import pytest

import f3l
from tests.budget.shop import Asked, candidates, served, tables

VEC = 8 + 4 * 8
SIMILAR = "ev.latest(50).max(dot(items.by(item = item).vec, candidate.vec))"
SLOW = "ev.where(price > candidate.score).count()"


@pytest.mark.parametrize(
    ("expression", "events", "size"),
    [
        ("ev.where(cat == items.cat).count()", 0, 2 * 3 * 8),
        ("ev.where(cat == items.cat).median(price)", 100, 2 * 3 * 8 + 100 * (16 + 8)),
        ("ev.where(cat < items.cat).count()", 300, 2 * 3 * 8 + 300 * 8),
        ("ev.where(price == ev.max(price)).median(price)", 100, 2 * 8 + 100 * (16 + 8)),
        ("ev.by(cat = items.cat).median(price)", 100, 2 * 3 * 8 + 100 * 16),
        ("ev.by(cat = request.user - 1).median(price)", 50, 2 * 8 + 50 * 16),
        ("items.by(item = ev.last(item)).vec", 0, 8 + VEC),
        ("ev.latest(50).sum(offers.by(item = item).list_price)", 100 + 50, 8 + 50 * 16),
        ("ev.latest(5).max(price * candidate.score)", 100 + 15, 3 * 8 + 15 * 8),
        ("ev.latest(5).where(price > candidate.score).count()", 300, 3 * 8 + 300 * 8),
        (SIMILAR, 100 + 2 * 150, 3 * 8 + 150 * (16 + 8 + 2 * VEC)),
        (
            "ev.where(item == candidate.item).count(hash(items.by(item = item).vec))",
            2 * 100,
            3 * 8 + 100 * (8 + 16 + 2 * VEC),
        ),
        ("ev.explode(p = prices).mean(p)", 100 + 300, 8 + 300 * 8 * 3),
        ("ev.latest(2).explode(p = prices).mean(p)", 100 + 6, 8 + 6 * 8 * 3),
        ("items.explode(x = vec).sum(x)", 3 + 12, 3 * 8 + 12 * 8 * 3),
        ("each(v = values(ev.group_by(basket).sum(price))).max(v)", 11, 8 + 256 * 16 + 96 + 11 * 16 + 8),
        ("each(x = candidate.vec).sum(x)", 12, 3 * 8 + 12 * 16),
        ("each(x = [1, 2]).where(x > candidate.score).count()", 2 + 6, 3 * 8 + 2 * 16 + 6 * 8),
        ("candidates.max(candidate.score)", 3, 8),
        ("candidates.rank(candidate.score)", 3, 3 * 8 + 3 * 16),
        ("ev.where(item == candidate.item).mean(ts - previous(ts))", 100, 3 * 8 + 100 * 3 * 8),
        ("ev.session(1s).count()", 100, 8),
    ],
)
def test_a_value_is_ready_at_its_count_and_not_below(expression, events, size):
    features = {"f": expression}
    for store in f3l.MemoryStore(tables()), Asked(tables()):
        assert served(features, f3l.Budget(bytes=size - 1), store).errors == {
            "f": f"over budget: it would hold {size:,} bytes, and may hold {size - 1:,}"
        }
        assert not events or served(features, f3l.Budget(events=events - 1), store).errors == {
            "f": f"over budget: it would visit {events:,} events, and may visit {events - 1:,}"
        }
        within = served(features, f3l.Budget(events=events, bytes=size), store)
        assert within["f"] == served(features, None, store)["f"]


def test_the_suggested_budget_has_room_for_similarity_to_recent_items():
    budget, store = f3l.Budget(events=1_000_000, bytes=64 << 20), f3l.MemoryStore(tables(1000, 64))
    assert served({"f": SIMILAR}, budget, store, candidates(500, 64))["f"] == [64.0] * 500


def test_a_lookup_is_as_large_as_what_its_own_events_find():
    """The neighbour's older events find item 0, by the same list of keys."""
    chain = "ev.where(is_null(hash(items.by(item = item % 50).vec)))"
    features = {"recent": f"{chain}.latest(3).window(10s).count()", "all": f"{chain}.count()"}
    for store in f3l.MemoryStore(tables()), Asked(tables()):
        for size in 8 + 10 * (8 + 16 + 2 * VEC + 8), 100 * 100:
            assert list(served(features, f3l.Budget(bytes=size), store).errors) == ["all"]


@pytest.mark.parametrize(
    "dropped",
    [
        f"{SLOW} + ev.sum(offers.by(item = item).list_price)",
        f"{SLOW} + offers.by(item = ev.last(item)).list_price",
        f"{SLOW} + offers.by(item = candidate.item + 1).list_price",
        f"{SLOW} + offers.by(item = twice(candidate.item)).list_price",
        "ev.by(cat = items.cat).where(price > candidate.score).sum(offers.by(item = item).list_price)",
    ],
)
def test_nothing_is_asked_for_a_value_that_is_dropped(dropped):
    calls, store = [], Asked(tables())
    features = {"f": dropped, "safe": "fallback(f, -1)", "kept": "ev.sum(items.by(item = item).cat)"}
    functions = {"twice@1": lambda x: calls.append(x) or 2 * x}
    result = served(features, f3l.Budget(events=200), store, functions=functions)
    assert result.to_dict() == {"safe": [-1] * 3, "kept": 50}
    assert not store.keys.get("offers") and not calls


def test_a_neighbours_computed_key_does_not_put_off_the_first_check():
    """A check without the events would find no room for the second operand, and keep the first."""
    features = {"key": "ev.by(user = request.user + 0).count()"}
    features["f"] = f"fallback({SLOW} + len(hash(candidate.vec)), len(hash(candidate.vec, seed=1)))"
    assert served(features, f3l.Budget(events=100, bytes=400)).to_dict() == {"key": 100, "f": [4] * 3}


def test_a_later_stage_may_drop_an_operand():
    features = {"f": "fallback(ev.by(cat = ev.last(cat)).where(price > candidate.score).count(), ev.count())"}
    assert served(features, f3l.Budget(events=150))["f"] == [49, 49, 48]
    assert served(features, f3l.Budget(events=149))["f"] == [100] * 3
