"""The events of tests/golden/redis-1.json, and the check that any stored bytes must pass."""

import json
from pathlib import Path

import numpy as np

import f3l
from f3l.stores.redis import format1
from tests.plain.bridge import compiled

GOLDEN = Path(__file__).parents[1] / "golden" / "redis-1.json"
TEXT = """
request { user: int, shop: str }
source ads(user = request.user) at ts {
  ts: time, shop: str, value: float, paid: bool, seen: time, ids: list[int], dates: map[str, time]
}
source shops(shop = request.shop) static { stars: int }
feature shops_seen = ads.last_k(shop, 9)
feature spent = ads.where(paid).sum(value)
feature wait = ads.mean(seen - ts)
feature last_ids = ads.last(ids)
feature due = day(ads.last(dates)["due"])
feature here = ads.by(user = request.user, shop = request.shop).count()
feature stars = shops.stars
feature who = request.user
"""
CONFIGS = list(compiled(TEXT).values())
REQUEST = {"user": 1, "shop": "é"}
ANSWERS = {
    "shops_seen": ["a", "é", "é"],
    "spent": 2.5,
    "wait": 2.0,
    "last_ids": [2**63 - 1, None],
    "due": 5,
    "here": 2,
    "stars": 4,
    "who": 1,
}
_T = np.datetime64("2020-01-01T00:00:00.000000001")
_USUAL = {"user": 1, "ts": _T, "shop": "é", "value": None, "paid": True, "seen": None, "ids": [], "dates": {}}


def fill(store):
    store.define(CONFIGS)
    store.append("ads", [_USUAL | {"value": 2.5, "seen": _T + 2 * 10**9}, _USUAL, _USUAL | {"user": None}])
    last = {"shop": "a", "ids": [2**63 - 1, None], "dates": {"due": _T + 4 * 86400 * 10**9}, "extra": 1}
    store.append("ads", [_USUAL | last], batch="second")
    store.append("shops", {"shop": ["é", "é"], "stars": [3, 4]})


def written(space):
    """Bytes as hex, but for the readable ones."""

    def text(value):
        if isinstance(value, dict):
            return {text(key): text(item) for key, item in sorted(value.items())}
        if not isinstance(value, bytes):
            return int(value)
        value = value.replace(space.prefix.encode(), b"f3l")
        return value.decode() if value.isascii() and value.decode().isprintable() else f"0x{value.hex()}"

    return {key: text(value) for key, value in space.contents().items()}


def as_bytes(text):
    return bytes.fromhex(text[2:]) if text.startswith("0x") else text.encode()


def golden():
    return json.loads(GOLDEN.read_text("utf-8"))


def golden_parts():
    """The definition of `ads`, its shapes, and one key's members."""
    stored = golden()
    shapes = {as_bytes(id_): as_bytes(text) for id_, text in stored['"ads":shapes'].items()}
    return (
        as_bytes(stored['"ads":definition']),
        shapes,
        list(map(as_bytes, stored['"ads":events:["user"]:[1]'])),
    )


class Replaying:
    """Answers each query from given bytes, as `RedisStore` does from the server's."""

    parts = None

    def read(self, queries):
        text, shapes, members = self.parts
        try:
            format1.load_definition(text).kept(0)
            return [format1.decode(members, shapes, query.at, query.columns) for query in queries]
        except f3l.StoreError as error:
            return [error] * len(queries)
        except Exception as error:  # which the engine would contain, and so hide
            raise SystemExit(f"the decoder raised {error!r}") from error


_STORE = Replaying()
_ENGINE = f3l.Engine(CONFIGS, store=_STORE)


def check_any(text, shapes, members):
    """Whatever is stored, a request gives a result, in which the feature without events is as ever."""
    _STORE.parts = text, shapes, members
    result = _ENGINE.extract(REQUEST)
    assert result.to_dict()["who"] == 1
    assert all(cause.isprintable() for cause in result.errors.values())
    return result
