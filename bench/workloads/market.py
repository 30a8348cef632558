"""An ad market: one log that is read by user, ad, campaign, advertiser and as a whole.

Ads are popular by Zipf's law, and candidates are drawn by it, so most requests meet the busiest keys.
"""

from __future__ import annotations

import random
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bench.workloads.traffic import Columns

SECOND = 1_000_000_000
END = 1_790_000_000 * SECOND  # of the stored log
SPAN = 30 * 86_400 * SECOND
HALF_LIFE = 86_400  # seconds, as are the windows
WINDOWS = {"5m": 300, "1h": 3600, "6h": 21_600, "1d": 86_400, "7d": 604_800, "28d": 2_419_200}
SIZES = {"ad": 20_000, "campaign": 2000, "advertiser": 200}  # of the candidates' keys
EVENTS_A_USER = 100
# Each label's share of the events.
LABELS = {
    "action": {"view": 0.92, "click": 0.06, "convert": 0.015, "hide": 0.005},
    "surface": {"feed": 0.5, "story": 0.2, "reel": 0.15, "search": 0.1, "market": 0.05},
    "device": {"ios": 0.45, "android": 0.45, "web": 0.1},
}

# Per cent of the features.
_KEYS = {"ad": 40, "campaign": 25, "advertiser": 15, "user": 18, "all": 2}
_OPS = {"count": 30, "sum": 18, "mean": 16, "max": 8, "std": 6, "since_last": 8, "decayed_count": 8}
_HEADER = """
request { user: int, surface: str }
candidate { ad: int, campaign: int, advertiser: int }
source ads() at ts {
  ts: time, user: int, ad: int, campaign: int, advertiser: int
  action: str, surface: str, device: str, cost: float, dwell: float
}
let by_user = ads.by(user = request.user)
let by_ad = ads.by(ad = candidate.ad)
let by_campaign = ads.by(campaign = candidate.campaign)
let by_advertiser = ads.by(advertiser = candidate.advertiser)
let by_all = ads
"""


class Aggregate(NamedTuple):
    """`where` has columns with the labels that they must equal. None stands for the request's."""

    key: str
    window: str
    where: tuple[tuple[str, str | None], ...]
    op: str
    column: str | None = None


Feature = tuple[Aggregate, ...]  # one aggregate, or the two counts of a smoothed rate


class Step(NamedTuple):
    """Events that arrive, and the request that follows them."""

    events: Columns
    fields: dict[str, Any]
    candidates: Columns
    now: int


def draw(size: int, seed: int = 1) -> dict[str, Feature]:
    """Distinct features, of which there are some thousands."""
    rng = random.Random(seed)
    drawn: dict[Feature, None] = {}
    while len(drawn) < size:
        drawn[_feature(rng)] = None
    return {f"m{number:04d}": feature for number, feature in enumerate(drawn)}


def _feature(rng: random.Random) -> Feature:
    [key] = rng.choices(list(_KEYS), list(_KEYS.values()))
    window, action = rng.choice(list(WINDOWS)), rng.choice(list(LABELS["action"]))
    column = rng.choice(["surface", "device"])
    contexts: list[tuple[tuple[str, str | None], ...]]
    contexts = [(), ((column, rng.choice(list(LABELS[column]))),), (("surface", None),)]
    [context] = rng.choices(contexts, [45, 40, 15])
    if action != "view" and rng.random() < 0.3:
        return tuple(Aggregate(key, window, (("action", it), *context), "count") for it in (action, "view"))
    [op] = rng.choices(list(_OPS), list(_OPS.values()))
    operand = rng.choice(["cost", "dwell"]) if op in ("sum", "mean", "max", "std") else None
    return (Aggregate(key, window, (("action", action), *context), op, operand),)


def render(features: dict[str, Feature]) -> str:
    lines = []
    for name, feature in features.items():
        form = "{}" if len(feature) == 1 else "({} + 1.0) / ({} + 20.0)"
        lines.append(f"feature {name} = {form.format(*map(_written, feature))}\n")
    return _HEADER + "".join(lines)


def _written(aggregate: Aggregate) -> str:
    key, window, where, op, operand = aggregate
    tests = [f'{it} == "{label}"' if label else f"{it} == request.{it}" for it, label in where]
    argument = f"{HALF_LIFE}s" if op == "decayed_count" else operand or ""
    return f"by_{key}.window({window}).where({' and '.join(tests)}).{op}({argument})"


def log(size: int, seed: int = 1) -> Columns:
    """Oldest first. Times are nanoseconds, and a label is its place in `LABELS`."""
    return _events(np.random.default_rng([seed, 0]), size, _users(size), END - SPAN, END)


def step(number: int, size: int, seed: int = 1) -> Step:
    """What comes after a log of that size. The clock keeps the log's pace, so events leave the windows
    as fast as they enter. Ten arrive, a twentieth of them up to an hour late."""
    rng, pace = np.random.default_rng([seed, 1, number]), 10 * SPAN // size
    now = END + (number + 1) * pace
    events = _events(rng, 10, _users(size), now - pace, now)
    events["ts"] -= (rng.random(10) < 0.05) * rng.integers(0, 3600 * SECOND, 10)
    fields = {"user": int(rng.integers(_users(size))), "surface": str(rng.choice(list(LABELS["surface"])))}
    return Step(events, fields, _popular_ads(rng, 200, replace=False), now)


def to_arrow(events: Columns) -> pa.Table:
    """As an application would hand them over, with plain strings."""
    labels = {column: pa.array(list(shares)).take(events[column]) for column, shares in LABELS.items()}
    return pa.table(events | labels | {"ts": events["ts"].astype("datetime64[ns]")})


def _users(size: int) -> int:
    return max(1, size // EVENTS_A_USER)


def _events(rng: np.random.Generator, count: int, users: int, start: int, end: int) -> Columns:
    events = {"ts": np.sort(rng.integers(start, end, count)), "user": rng.integers(0, users, count)}
    events |= _popular_ads(rng, count, replace=True)
    for column, shares in LABELS.items():
        events[column] = rng.choice(len(shares), count, p=list(shares.values())).astype(np.int8)
    return events | {"cost": rng.lognormal(-3.0, 1.0, count), "dwell": rng.exponential(12.0, count)}


def _popular_ads(rng: np.random.Generator, count: int, replace: bool) -> Columns:
    """An ad's id grows with its rank, and is too large for a float to hold."""
    weights = 1 / np.arange(1, SIZES["ad"] + 1)
    rank = rng.choice(SIZES["ad"], count, replace=replace, p=weights / weights.sum())
    campaign = rank * 7919 % SIZES["campaign"]
    advertiser = campaign * 31 % SIZES["advertiser"]
    return {"ad": rank * 1_000_003 + 2**53, "campaign": campaign, "advertiser": advertiser}
