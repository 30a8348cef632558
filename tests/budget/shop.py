"""A shop's log and catalog, for the features whose keys and chains read other values."""

import numpy as np

import f3l
from tests.budget.support import NOW

SCHEMA = """
request { user: int }
candidate { item: int, score: float, vec: list[float] }
source ev(user = request.user) at ts {
    ts: time, item: int, cat: int, basket: int, kind: str, price: float, prices: list[float],
    tags: map[str, float]
}
source items(item = candidate.item) static { cat: int, vec: list[float] }
source offers(item = candidate.item) at ts { ts: time, list_price: float }
extern twice(int) -> int version 1
let clicks = ev.where(kind == "click")
"""


def build(features):
    built = f3l.compile_text(SCHEMA + "\n".join(f"feature {name} = {it}" for name, it in features.items()))
    assert not built.errors
    return built


def tables(events=100, numbers=4):
    """User 1's event n is of item n, and n seconds old. Item 0 is in no event, and has the longest `vec`."""
    ages, items = np.arange(1, events + 1), np.arange(events + 1)
    log = {"user": ages * 0 + 1, "ts": NOW - ages * np.timedelta64(1, "s"), "item": ages, "cat": ages % 2}
    log |= {"basket": ages // 10, "kind": ["view" if age % 3 else "click" for age in ages]}
    log |= {"price": ages * 1.0, "prices": [[1.0] * (age % 4) for age in ages], "tags": [{"a": 1.0}] * events}
    vectors = [[1.0] * numbers * (1 if item else 10) for item in items]
    return {
        "ev": log,
        "items": {"item": items, "cat": items % 2, "vec": vectors},
        "offers": {"item": ages, "ts": log["ts"], "list_price": log["price"]},
    }


def candidates(count=3, numbers=4):
    return {
        "item": np.arange(1, count + 1),
        "score": np.arange(count) + 1.0,
        "vec": [[1.0] * numbers] * count,
    }


class Asked:
    """A user's store that notes each source and its keys."""

    def __init__(self, given):
        self.given, self.keys = given, {}

    def read(self, queries):
        for query in queries:
            self.keys.setdefault(query.source, set()).update(query.keys)
        return [self.given[query.source] for query in queries]


def served(features, budget, store=None, given=None, **more):
    store = store or f3l.MemoryStore(tables())
    engine = f3l.Engine(build(features).configs.values(), store=store, budget=budget, **more)
    return engine.extract({"user": 1}, at=NOW, candidates=given or candidates())
