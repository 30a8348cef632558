"""The shop's features in NumPy, written by hand for that catalog.

It is given every advantage: each history sorted, kinds as numbers, and items that index the catalog directly.
"""

from __future__ import annotations

import numpy as np

from bench.workloads.shop import BRANDS, CATS, GAPS, ITEMS, KINDS, WINDOWS, Array, History, Shop

Features = dict[str, Array | float]

_BUY = KINDS.index("buy")


def best_similarity(shop: Shop, user: int) -> Array:
    recent = shop.vec[shop.histories[user].item[:50]]
    best: Array = (recent @ shop.candidates[user]["vec"].T).max(axis=0)
    return best


class Ranker:
    def __init__(self, shop: Shop) -> None:
        self._shop = shop
        self._places = np.full(ITEMS, -1)  # of the request's candidates, and put back after each

    def features(self, user: int, now: int) -> Features:
        shop, events, given = self._shop, self._shop.histories[user], self._shop.candidates[user]
        item, score = given["item"], given["score"]
        self._places[item] = np.arange(len(item))
        rows = self._places[events.item] + 1  # each event's candidate, from 1
        self._places[item] = -1
        ages, cats, own_cats = now - events.ts, shop.cat[events.item], shop.cat[item]
        ends = dict(
            zip(WINDOWS, np.searchsorted(ages, list(WINDOWS.values()), "right").tolist(), strict=True)
        )
        with np.errstate(all="ignore"):
            out = self._of_catalog(events, ends, cats, item, own_cats)
            out |= _of_sessions(events, ages, cats, rows, own_cats)
            out |= _of_gaps(events, ages, rows, len(item))
            out |= _of_baskets(events, ends, rows, len(item))
        out["score_rank"], out["price_rank"] = _ranks(-score), _ranks(shop.list_price[item])
        out["cat_views_rank"] = _ranks(-np.asarray(out["cat_views_30d"]))
        out["score_share"], out["score_z"] = score / score.max(), (score - score.mean()) / score.std(ddof=1)
        return out

    def _of_catalog(
        self, events: History, ends: dict[str, int], cats: Array, item: Array, own: Array
    ) -> Features:
        shop, out = self._shop, Features()
        by = {"cat": (cats, own, CATS), "brand": (shop.brand[events.item], shop.brand[item], BRANDS)}
        for name, (theirs, ours, count) in by.items():
            cells = events.kind * count + theirs
            for window, end in ends.items():
                counts = np.bincount(cells[:end], minlength=len(KINDS) * count).reshape(-1, count)
                for kind, row in zip(KINDS, counts.take(ours, axis=1), strict=True):
                    out[f"{name}_{kind}s_{window}"] = row
        prices = shop.list_price[item]
        for window, end in ends.items():
            means = np.bincount(cats[:end], events.price[:end], CATS) / np.bincount(
                cats[:end], minlength=CATS
            )
            out[f"price_in_cat_{window}"] = prices / means[own]
        repriced = shop.list_price[events.item[:50]]
        out["repriced_10"], out["repriced_50"] = repriced[:10].sum(), repriced.sum()
        out["in_last_cat"] = own == cats[0]
        return out


def _of_sessions(events: History, ages: Array, cats: Array, rows: Array, own_cats: Array) -> Features:
    out, gaps = Features(), ages.copy()
    gaps[1:] -= ages[:-1]
    for name, gap in GAPS.items():
        breaks = gaps > gap
        end = int(breaks.argmax())
        end = end if breaks[end] else len(ages)
        out[f"session_events_{name}"], out[f"session_items_{name}"] = (
            end,
            len(set(events.item[:end].tolist())),
        )
        out[f"session_price_{name}"] = events.price[:end].sum() / end if end else np.nan
        out[f"session_length_{name}"] = ages[end - 1] / 1e9 if end else np.nan
        out[f"item_in_session_{name}"] = np.bincount(rows[:end], minlength=len(own_cats) + 1)[1:]
        out[f"cat_in_session_{name}"] = np.bincount(cats[:end], minlength=CATS)[own_cats]
    return out


def _of_gaps(events: History, ages: Array, rows: Array, count: int) -> Features:
    """A mean gap is the span over the number of gaps."""
    out = Features()
    for number, kind in enumerate(KINDS):
        own = ages[events.kind == number]
        out[f"mean_{kind}_gap"] = (own[-1] - own[0]) / 1e9 / (len(own) - 1) if len(own) > 1 else np.nan
        out[f"longest_{kind}_gap"] = (own[1:] - own[:-1]).max() / 1e9 if len(own) > 1 else np.nan
    seconds, (newest, oldest) = ages / 1e9, np.full((2, count + 1), np.nan)
    oldest[rows], newest[rows[::-1]] = seconds, seconds[::-1]  # the last write to a place stays
    out["item_gap"] = gap = ((oldest - newest) / (np.bincount(rows, minlength=count + 1) - 1))[1:]
    out["item_overdue"] = newest[1:] / gap
    return out


def _of_baskets(events: History, ends: dict[str, int], rows: Array, count: int) -> Features:
    """A basket's events lie together, and every user has bought something."""
    out, buys = Features(), np.flatnonzero(events.kind == _BUY)
    baskets, prices = events.basket[buys], events.price[buys]
    starts = np.flatnonzero(np.concatenate([[True], baskets[1:] != baskets[:-1]]))
    for window, end in zip(ends, buys.searchsorted(list(ends.values())).tolist(), strict=True):
        spent = np.add.reduceat(prices[:end], starts[: starts.searchsorted(end)])
        out[f"baskets_{window}"] = len(spent)
        out[f"largest_basket_{window}"] = spent.max() if end else np.nan
        out[f"mean_basket_{window}"] = spent.sum() / len(spent) if end else np.nan
    size = starts[1] if len(starts) > 1 else len(buys)
    out["last_basket_value"], out["last_basket_size"] = prices[:size].sum(), size
    out["in_last_basket"] = np.bincount(rows[buys[:size]], minlength=count + 1)[1:]
    out["views_since_buy"] = int(np.count_nonzero(events.kind[: buys[0]] == 0))
    return out


def _ranks(values: Array) -> Array:
    order = values.argsort()
    ordered, ranks = values[order], np.empty(len(values))
    ranks[order] = ordered.searchsorted(ordered) + 1
    return ranks


def dense(features: Features, once: list[str], each: list[str]) -> tuple[Array, Array]:
    """As `Result.dense` gives them."""
    matrix = np.array([features[name] for name in each], np.float32)
    return np.array([features[name] for name in once], np.float32), np.ascontiguousarray(matrix.T)
