"""Busy keys: the ad market, beside a look-up of stale values. Each store has a process of its own."""

import sys
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from bench.harness import machine
from bench.harness.race import Timing
from bench.served_market import ServedMarket
from f3l.stores.feed import cache_of

TOPIC = "Busy keys"

_held = {}


class Measured(NamedTuple):
    seconds: dict
    cached_bytes: int
    resident_bytes: int

    def timing(self, what):
        """Of the later half, by which the cache is warm."""
        samples = self.seconds[what]
        p50, p99 = np.percentile(samples[len(samples) // 2 :], [50, 99]).tolist()
        return Timing(p50, p99 if len(samples) >= 200 else None)

    def first(self, what):
        return Timing(self.seconds[what][0], None)


def load(events, features, options):
    _held["market"] = ServedMarket(events, features, **options)


def take_turn(steps):
    _held["market"].serve(steps)
    _held["market"].look_up(rounds=4)


def finish():
    served = _held["market"]
    pa.default_memory_pool().release_unused()
    cache, resident = cache_of(served.store), machine.resident_bytes()
    served.check()
    return Measured(dict(served.seconds), cache.counts()["bytes"] if cache else 0, resident)


def measure(sizes, features, turns, steps, **options):
    """The sizes take turns, so that the machine's noise hits them alike."""
    processes = [machine.new_process() for _ in sizes]
    try:
        for process, size in zip(processes, sizes, strict=True):
            process.submit(load, size, features, options).result()
        for process in processes * turns:
            process.submit(take_turn, steps).result()
        return [process.submit(finish).result() for process in processes]
    finally:
        for process in processes:
            process.shutdown()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_market(race, small):
    sizes, features = ((20_000, 2000), 100) if small else ((5_000_000, 500_000), 600)
    turns, steps = (2, 5) if small else (20, 200)
    large, tenth, uncached = race.once(
        lambda: [*measure(sizes, features, turns, steps), *measure(sizes[:1], features, 1, 6, cache=0)]
    )
    lookup, request, append = map(large.timing, ("lookup", "request", "append"))

    def report(subject, timing, **target):
        race.report("market", subject, timing, ratio=timing.p50 / lookup.p50, to="lookup", **target)

    race.report("market", "lookup", lookup)
    report("a request", request, most=15)
    if request.p99:
        race.report("market", "f3l's p99", ratio=request.p99 / request.p50, to="its p50", most=3)
    report("a request, with cache=0", uncached.timing("request"))
    report("an engine's first request", large.first("request"))
    report("appending ten events", append, most=5)
    race.report("market", f"loading {sizes[0]:,} events", large.first("load"))
    race.report("market", "the cache", amount=large.cached_bytes, unit="bytes")
    more = (large.resident_bytes - uncached.resident_bytes) / 1e6
    race.report("market", "resident memory beyond cache=0", amount=more, unit="MB", most=400)

    few = tenth.timing("request")
    race.report("market-growth", f"{sizes[1]:,} events", few)
    race.report(
        "market-growth", f"{sizes[0]:,} events", request, ratio=request.p50 / few.p50, to="that", most=1.5
    )
