"""A next-purchase ranker's features, and seeded shoppers: visits in sessions, over a catalog of items."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Array = npt.NDArray[Any]

MINUTE, DAY = 60 * 10**9, 86_400 * 10**9
NOW = 1_780_000_000 * 10**9
ITEMS, CATS, BRANDS, WIDTH = 20_000, 40, 400, 64
KINDS = ("view", "cart", "buy")
WINDOWS = {"1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
GAPS = {"5m": 5 * MINUTE, "30m": 30 * MINUTE}

SCHEMA = """
request   { user: int }
candidate { item: int, score: float, vec: list[float] }
source ev(user = request.user) at ts { ts: time(ns), item: int, basket: int, kind: str, price: float }
source items(item = candidate.item) static { cat: int, brand: int, list_price: float, vec: list[float] }
"""

SIMILARITY = "feature best = ev.latest(50).max(dot(items.by(item = item).vec, candidate.vec))"

CATALOG = """
let in_cat = items.by(item = item).cat == items.cat
let of_brand = items.by(item = item).brand == items.brand
let buys = ev.where(kind == "buy")
let last_basket = buys.where(basket == buys.last(basket))

for w in [1d, 7d, 30d] {
  for k in ["view", "cart", "buy"] {
    feature cat_{k}s_{w} = ev.window(w).where(kind == k and in_cat).count()
    feature brand_{k}s_{w} = ev.window(w).where(kind == k and of_brand).count()
  }
  feature price_in_cat_{w} = items.list_price / ev.window(w).where(in_cat).mean(price)
  let baskets = each(spent = values(buys.window(w).group_by(basket).sum(price)))
  feature baskets_{w} = baskets.count()
  feature largest_basket_{w} = baskets.max(spent)
  feature mean_basket_{w} = baskets.mean(spent)
}
for n in [10, 50] {
  feature repriced_{n} = ev.latest(n).sum(items.by(item = item).list_price)
}
feature in_last_cat = items.cat == items.by(item = ev.last(item)).cat

for gap in [5m, 30m] {
  let visit = ev.session(gap)
  feature session_events_{gap} = visit.count()
  feature session_items_{gap} = visit.count_distinct(item)
  feature session_price_{gap} = visit.mean(price)
  feature session_length_{gap} = visit.since_first()
  feature item_in_session_{gap} = visit.where(item == candidate.item).count()
  feature cat_in_session_{gap} = visit.where(in_cat).count()
}

for k in ["view", "cart", "buy"] {
  feature mean_{k}_gap = ev.where(kind == k).mean(ts - previous(ts))
  feature longest_{k}_gap = ev.where(kind == k).max(ts - previous(ts))
}
feature item_gap = ev.where(item == candidate.item).mean(ts - previous(ts))
feature item_overdue = ev.where(item == candidate.item).since_last() / item_gap
feature views_since_buy = ev.where(kind == "view" and ts > buys.max(ts)).count()

feature last_basket_value = last_basket.sum(price)
feature last_basket_size = last_basket.count()
feature in_last_basket = last_basket.where(item == candidate.item).count()

feature score_rank = candidates.rank(candidate.score, descending=true)
feature price_rank = candidates.rank(items.list_price)
feature cat_views_rank = candidates.rank(cat_views_30d, descending=true)
feature score_share = candidate.score / candidates.max(candidate.score)
feature score_z = (candidate.score - candidates.mean(candidate.score)) / candidates.std(candidate.score)
"""


class History(NamedTuple):
    """One user's events, newest first. A kind is its place in `KINDS`."""

    ts: Array
    item: Array
    basket: Array
    kind: Array
    price: Array


class Shop:
    """An item's number is its place in the catalog's arrays. Each user has a set of candidates."""

    def __init__(self, users: int, events: int, candidates: int) -> None:
        self._rng = rng = np.random.default_rng(0)
        self.cat, self.brand = rng.integers(CATS, size=ITEMS), rng.integers(BRANDS, size=ITEMS)
        self.list_price = rng.lognormal(2, 1, ITEMS).round(2)
        self.vec = rng.normal(size=(ITEMS, WIDTH))
        self.histories = [self._history(events) for _ in range(users)]
        self.candidates = [self._candidates(it, candidates) for it in self.histories]

    def tables(self) -> dict[str, pa.Table]:
        events = [
            pa.table(it._asdict() | {"user": np.full(len(it.ts), user), "kind": np.array(KINDS)[it.kind]})
            for user, it in enumerate(self.histories)
        ]
        items = {
            "item": np.arange(ITEMS),
            "cat": self.cat,
            "brand": self.brand,
            "list_price": self.list_price,
        }
        vectors = pa.FixedSizeListArray.from_arrays(self.vec.ravel(), WIDTH)
        return {"ev": pa.concat_tables(events), "items": pa.table(items | {"vec": vectors})}

    def _history(self, count: int) -> History:
        """Over about 30 days, in visits of about 20 events. Popular items come again and again."""
        rng = self._rng
        starts = rng.random(count) < 0.05
        starts[0] = False
        gaps = np.where(
            starts, rng.exponential(30 * DAY * 20 / count, count), rng.exponential(1.5 * MINUTE, count)
        )
        item = rng.permutation(ITEMS)[(ITEMS ** rng.random(count)).astype(int) - 1]
        price = (self.list_price[item] * rng.uniform(0.7, 1, count)).round(2)
        kind = rng.choice(len(KINDS), count, p=[0.7, 0.15, 0.15])
        return History(
            NOW - np.cumsum(gaps.astype(np.int64) + 1), item, count - np.cumsum(starts), kind, price
        )

    def _candidates(self, history: History, count: int) -> dict[str, Array]:
        """Up to a fifth are items that the user has met."""
        rng = self._rng
        met = rng.permutation(np.unique(history.item))[: count // 5]
        others = rng.permutation(np.setdiff1d(np.arange(ITEMS), met))[: count - len(met)]
        item = rng.permutation(np.concatenate([met, others]))
        return {"item": item, "score": rng.random(count), "vec": self.vec[item]}
