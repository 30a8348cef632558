"""A catalog that reads inner values, lookups, lists and other candidates, with events and requests for it."""

import random

import pyarrow as pa

import f3l
from tests.plain.bridge import compiled

HEADER = """
request { user: int, age: int, saved: list[int], likes: map[str, float] }
candidate { item: int, score: float, vec: list[float] }
source ev(user = request.user) at ts {
    ts: time(s), item: int, cat: int, basket: int, kind: str, price: float,
    prices: list[float], tags: map[str, float]
}
source items(item = candidate.item) static { cat: int, twin: int, vec: list[float] }
source offers(item = candidate.item) at ts { ts: time(s), list_price: float }
source days() static { day: time(s), age: int, rate: float }
extern half(int) -> int version 1
let clicks = ev.where(kind == "click")
"""
ALONE = [
    'ev.where(kind == "view" and ts > clicks.max(ts)).count()',
    "ev.where(price == ev.max(price)).last(item)",
    "ev.where(basket == ev.last(basket)).sum(price)",
    "ev.where(cat == items.cat).count()",
    "ev.by(cat = items.cat).window(7d).count()",
    "items.by(item = ev.last(item)).vec",
    "items.by(item = half(clicks.last(item))).cat",
    'days.by(day = truncate(now, "day"), age = request.age).rate',
    "ev.latest(5).max(dot(items.by(item = item).vec, candidate.vec))",
    "ev.latest(5).sum(offers.by(item = item).list_price)",
    "ev.latest(3).sum(items.by(item = items.by(item = item).twin).cat)",
    "ev.latest(3).sum(ev.by(item = previous(item) + candidate.item % 2).price)",
    'ev.sum(days.by(day = truncate(ts, "day"), age = request.age).rate)',
    "each(i = request.saved).sum(offers.by(item = i).list_price)",
    "each(v = values(ev.group_by(basket).sum(price))).max(v)",
    "each(v = values(request.likes)).sum(v)",
    "ev.explode(p = prices).mean(p)",
    "ev.explode(k = keys(tags), v = values(tags)).group_by(k).sum(v)",
    "ev.mean(ts - previous(ts))",
    "ev.session(20h).count()",
    'ev.window(1d, align="day", tz="Asia/Tokyo").count()',
    "days.count()",
]
ACROSS = [
    "candidate.score / candidates.max(candidate.score)",
    "candidates.rank(ev.by(cat = items.cat).count(), descending=true)",
    "candidates.where(candidate.score > request.age).sum(candidate.score * ev.count())",
    "candidates.group_by(items.cat).rank(candidate.score)",
    "ev.where(item == candidates.min(candidate.item)).max(ts)",
]
T, DAY = 1_767_225_600, 86_400


def engine_of(expressions, half=lambda values: values // 2):
    text = "".join(f"feature f{number:02} = {it}\n" for number, it in enumerate(expressions))
    return f3l.Engine(compiled(HEADER + text).values(), functions={"half@1": half})


def _draw(rng, count, **choices):
    return pa.table({name: rng.choices(values, k=count) for name, values in choices.items()})


_TIMES = range(T, T + 5 * DAY, DAY // 2)  # so few that many events share one
_ITEMS, _FLOATS = [*range(30), None], [0.1, 1.0, 2.5, 7.0, None]
_LISTS = [[0.5, 2.0], [1.0, 0.1], [3.0, None], [], None]


def events():
    rng = random.Random(1)
    ev = _draw(
        rng,
        150,
        user=[*range(8), None],
        ts=_TIMES,
        item=_ITEMS,
        cat=range(4),
        basket=range(5),
        kind=["view", "click"],
        price=_FLOATS,
        prices=_LISTS,
    )
    tags = rng.choices([[("a", 1.0)], [("a", 0.1), ("b", None)], [], None], k=len(ev))
    return {
        "ev": ev.append_column("tags", pa.array(tags, pa.map_(pa.string(), pa.float64()))),
        "items": _draw(rng, 60, item=_ITEMS, cat=range(4), twin=_ITEMS, vec=_LISTS),
        "offers": _draw(rng, 120, item=_ITEMS, ts=_TIMES, list_price=_FLOATS),
        "days": _draw(rng, 20, day=_TIMES[::2], age=range(2), rate=_FLOATS),
    }


def spine(requests=15, rows=60):
    """Its column `request` is the group, whose rows lie anywhere, and `n` numbers the rows."""
    rng = random.Random(2)
    own = _draw(rng, requests, user=[*range(9), None], ts=_TIMES, age=range(2), saved=[[1, 5], [7], [], None])
    likes = rng.choices([[("a", 1.0), ("b", 2.0)], None], k=requests)
    own = own.append_column("likes", pa.array(likes, pa.map_(pa.string(), pa.float64())))
    own = own.append_column("request", [[f"r{number}" for number in range(requests)]])
    table = own.take(rng.choices(range(requests), k=rows))
    candidates = _draw(rng, rows, item=_ITEMS, score=_FLOATS, vec=_LISTS)
    columns = [*table.columns, *candidates.columns, pa.array(range(rows))]
    return pa.table(columns, [*table.column_names, *candidates.column_names, "n"])
