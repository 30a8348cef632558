"""Sources in format 1, twins of them that stay so, and ways to act in the middle of a migration."""

import contextlib
import itertools
import random
import threading
from datetime import UTC, datetime, timedelta

import pytest

import f3l
from f3l.stores.redis import connection
from f3l.stores.redis.migration import steps
from f3l.stores.redis.store import migration_of
from f3l.stores.shared.tree import Sizes
from tests.plain.bridge import compiled
from tests.stores.conftest import served
from tests.stores.stored import in_format_1

TEXT = """
request { user: int }
candidate { ad: int }
source ads(user = request.user) at ts { ts: time, ad: int, id: int, value: float }
source rows(user = request.user) static { id: int, ad: int }
feature mine = ads.last_k(id, 999)
feature spent = ads.sum(value)
feature theirs = ads.by(ad = candidate.ad).last_k(id, 999)
feature row = rows.id
feature other = rows.by(ad = candidate.ad).id
"""
CONFIGS = list(compiled(TEXT).values())
NOW = datetime.now(UTC)
MINE = "feature mine = ads.last_k(ad, 99)"


class Killed(BaseException):
    """No handler of the migration's takes it, so it leaves what kill -9 would."""


class Place:
    """A prefix below a test's own, or on a server of its own."""

    def __init__(self, url, prefix, client):
        self.url, self.prefix, self.client = url, prefix, client

    def store(self):
        return f3l.RedisStore(self.url, timeout=20)

    def names(self):
        return sorted(self.client.scan_iter(f"{self.prefix}:*", count=10_000))


def below(space, name):
    prefix = f"{space.prefix}:{name}"
    return Place(space.url.replace(space.prefix, prefix), prefix, space.client)


class Twins:
    def __init__(self, space, seed, batches=4):
        self.place, self._rng, self._ids = below(space, seed), random.Random(seed), itertools.count()
        self.store, twin = self._both = [
            in_format_1(it, CONFIGS) for it in (self.place, below(space, f"{seed}t"))
        ]
        self._engines = [f3l.Engine(CONFIGS, store=it) for it in (self.store, twin)]
        for _ in range(batches):
            self.append()

    def append(self, sources=("ads", "rows")):
        choice = self._rng.choice
        for source in sources:
            rows = [
                {
                    "user": choice([0, 1, 2, None]),
                    "ad": choice([7, 8, 9, None]),
                    "ts": NOW - timedelta(minutes=choice([1, 2])),
                    "id": next(self._ids),
                    "value": self._rng.random(),
                }
                for _ in range(choice([1, 1, 3, 9]))
            ]
            assert [it.append(source, rows) for it in self._both] == [len(rows)] * 2

    def erase(self, source, key):
        count = self.store.erase(source, key)
        assert count == self._both[1].erase(source, key)

    def check(self):
        for user in range(3):
            ours, theirs = (served(it, user, [7, 8, 9]) for it in self._engines)
            assert not ours.errors
            assert ours.to_dict() == theirs.to_dict()


@pytest.fixture(autouse=True)
def small_blocks_and_no_lease(monkeypatch):
    monkeypatch.setattr(f3l.RedisStore, "_sizes", Sizes(leaf=4, fan=2, tail=128))
    # Nothing may rest on the lease, and tests act in the middle of its holder's calls.
    monkeypatch.setattr(steps, "leased", lambda *_: contextlib.nullcontext(True))


@contextlib.contextmanager
def before_round_trips(act):
    """Calls `act(commands)` before each of this thread's, but for those that it makes itself."""
    real, acting, thread = connection.Session._send, threading.Lock(), threading.current_thread()

    def send(session, commands):
        if threading.current_thread() is thread and not acting.locked():
            with acting:
                act(commands)
        real(session, commands)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(connection.Session, "_send", send)
        yield


def at_nth(nth, act, matches=lambda _: True):
    counter = itertools.count(1)
    return before_round_trips(lambda commands: matches(commands) and next(counter) == nth and act())


def kill():
    raise Killed


def migrate(place, source="ads"):
    return migration_of(place.store(), source).run()


def cut_short(place, step, source="ads"):
    """Just before a method of `Migration`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps.Migration, step, lambda *_: kill())
        with pytest.raises(Killed):
            migrate(place, source)


def old_keys(place, source="ads"):
    start = f'{place.prefix}:"{source}":'.encode()
    return {key[len(start) :].decode() for key in place.names() if key.startswith(start)}


def is_clean(place, source="ads"):
    shapes = f'{place.prefix}:"{source}":shapes'
    others = {it for it in old_keys(place, source) if not it.startswith("batch:")}
    return others == {"definition", "shapes"} and place.client.ttl(shapes) > 0


def is_change(commands):
    """A kill before a read leaves what one before the next change does."""
    first = commands[0]
    return (
        b"EVAL" in first[:16] if isinstance(first, bytes) else first[0] in ("EVAL", "UNLINK", "ZREM", "DEL")
    )
