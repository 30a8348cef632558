"""The stored tiles of aggregates that give lists, and of a computed key, still serve the right values.

The file holds what `fill` wrote, as local-1.json does. Neither may change.
"""

import math

import pyarrow as pa

import f3l
from tests.plain.bridge import compiled
from tests.stores.sample import MINUTE, SIZES, START, TIME, moment
from tests.stores.test_golden import levels_asked, load_local

CONFIGS = compiled("""
request { user: int }
source ads(user = request.user) at ts { ts: time, n: int, kind: str, vec: list[float], ragged: list[float] }
feature oldest = ads.first_k(kind, 3)
feature largest = ads.largest_k(n, 4)
feature lined_up = ads.last_k(n, 40, keep_nulls=true)
feature total = ads.sum(vec)
feature average = ads.mean(vec)
feature uneven = ads.sum(ragged)
feature computed = ads.by(user = request.user + 1).min(n)
""").values()
ROWS = [
    {
        "user": 1 + at // 32,
        "ts": START + at * MINUTE,
        "n": None if at % 5 == 2 else at * 7 % 23 - 9,
        "kind": [None, "€", "view", ""][at % 4],
        "vec": None if at % 6 == 1 else [at / 3, None if at % 2 else -1e16 * at, 0.1],
        "ragged": [1.0] * (1 + (at == 9)),
    }
    for at in range(64)
]


def fill(store):
    store._sizes = SIZES
    store.define(CONFIGS)
    table = pa.Table.from_pylist(ROWS)
    store.append("ads", table.set_column(1, "ts", table["ts"].cast(TIME)))


def test_the_tiles_serve_the_right_values(tmp_path, monkeypatch):
    with load_local(tmp_path, "local-1-lists.json") as store:
        levels = levels_asked(store, monkeypatch)
        got = f3l.Engine(CONFIGS, store=store).extract({"user": 1}, at=moment(START + 99 * MINUTE)).to_dict()

    def of(name, rows=ROWS[:32]):
        return [row[name] for row in rows if row[name] is not None]

    items = [[it for it in column if it is not None] for column in zip(*of("vec"), strict=True)]
    assert got == {
        "oldest": of("kind")[:3],
        "largest": sorted(of("n"), reverse=True)[:4],
        "lined_up": [row["n"] for row in ROWS[31::-1]],
        "total": list(map(math.fsum, items)),
        "average": [math.fsum(it) / len(it) for it in items],
        "uneven": None,
        "computed": min(of("n", ROWS[32:])),
    }
    assert levels() == [(b"s", 3), (b"s", 3)]  # one tile for each key
