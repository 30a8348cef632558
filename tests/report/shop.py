"""A small shop, for features with computed keys, lookups, order, and rows of lists and candidates."""

from datetime import UTC, datetime, timedelta

import f3l
from tests.plain.bridge import compiled

AT = datetime(2026, 1, 10, 12, tzinfo=UTC)
HEADER = """
request { user: int }
candidate { item: int, score: float }
source ev(user = request.user) at ts { ts: time, item: int, kind: str, price: float, prices: list[float] }
source items(item = candidate.item) static { cat: int, new: bool }
source offers(item = candidate.item) at ts { ts: time, cost: float }
"""
CANDIDATES = {"item": [1, 3, 9], "score": [1.0, None, 2.0]}
TABLES = {
    "ev": {
        "user": [1, 1, 1, 1],
        "ts": [AT - timedelta(hours=hours) for hours in (50, 4, 3, 2)],
        "item": [1, 2, 3, 4],
        "kind": ["view", "click", "view", "view"],
        "price": [1.0, 2.0, 3.0, 4.0],
        "prices": [[1.0, 2.0], [6.0], [], None],
    },
    "items": {"item": [1, 2, 3], "cat": [10, 10, 11], "new": [False, False, True]},
    "offers": {"item": [1, 4], "ts": [AT - timedelta(days=9)] * 2, "cost": [5.0, 7.0]},
}


class Recorded:
    """A user's store, which keeps its queries."""

    def __init__(self):
        self._inner, self.queries = f3l.MemoryStore(TABLES), []

    def read(self, queries):
        self.queries += queries
        return self._inner.read(queries)

    def asked(self):
        """Each source, key and start that it was asked for since the last call."""
        queries, self.queries = self.queries, []
        return {(it.source, *key, it.start) for it in queries for key in it.keys}


def text_of(**features):
    return HEADER + "".join(f"feature {name} = {text}\n" for name, text in features.items())


def engine(store=None, **features):
    return f3l.Engine(compiled(text_of(**features)).values(), store=store or f3l.MemoryStore(TABLES))
