"""The metrics of a store's cache."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import f3l
from f3l.stores.feed import cache_of

client = pytest.importorskip("prometheus_client", reason="the metrics extra is not installed")

NOW = 1_800_000_000
TEXT = """
request { user: int }
source ads(user = request.user) at ts { ts: time(s) }
feature seen = ads.count()
"""


def busy_store(users=1, **options):
    ads = {"user": np.repeat(np.arange(users), 5000), "ts": np.tile(NOW - 1 - np.arange(5000), users)}
    return f3l.MemoryStore({"ads": ads}, **options)


def measured(store, name):
    return f3l.Engine(f3l.compile_text(TEXT).configs.values(), store=store, metrics=name)


def serve(engine, times=1, user=0):
    for _ in range(times):
        engine.extract({"user": user}, at=np.datetime64(NOW, "s"), strict=True)


def reported(name, *engines):
    for engine in engines:
        engine._monitor.flush()
    series = {what: f"f3l_cache_{what}_total" for what in ("hits", "updates", "rebuilds", "evictions")}
    series["bytes"] = "f3l_cache_bytes"
    return {what: client.REGISTRY.get_sample_value(it, {"engine": name}) for what, it in series.items()}


def test_they_are_the_caches_counts():
    store = busy_store()
    engine = measured(store, "counts")
    serve(engine, 3)
    store.append("ads", {"user": [0], "ts": [NOW - 1]})
    serve(engine)
    found = reported("counts", engine, engine)
    assert found.items() <= cache_of(store).counts().items()
    assert (found["rebuilds"], found["hits"], found["updates"]) == (1, 2, 1)
    assert found["bytes"] > 0


def test_evictions():
    store = busy_store(users=3, cache=1)
    engine = measured(store, "evictions")
    for user in range(3):
        serve(engine, user=user)
    assert reported("evictions", engine)["evictions"] == cache_of(store).counts()["evictions"] > 0


def test_a_store_without_a_cache_has_none():
    engine = measured(busy_store(cache=0), "uncached")
    serve(engine)
    assert set(reported("uncached", engine).values()) == {None}


def test_a_shared_store_is_counted_once_under_its_first_engine():
    store = busy_store()
    first, second = measured(store, "first"), measured(store, "second")
    serve(first)
    serve(second, 2)
    assert reported("first", first, second).items() <= cache_of(store).counts().items()
    assert set(reported("second").values()) == {None}
    del first
    serve(second)
    assert reported("first", second)["hits"] == 3


def test_stores_of_one_name_add_up_until_one_goes():
    stores = busy_store(), busy_store()
    old, new = (measured(store, "replaced") for store in stores)
    serve(old)
    serve(new)
    sizes = [cache_of(store).counts()["bytes"] for store in stores]
    assert reported("replaced", old, new)["bytes"] == sum(sizes)
    monitor = old._monitor
    del old
    gc.collect()
    monitor.flush()
    found = reported("replaced")
    assert (found["bytes"], found["rebuilds"]) == (sizes[1], 2)


WORKERS = """
import os, prometheus_client as client
from prometheus_client.multiprocess import MultiProcessCollector
from tests.metrics.test_cache import busy_store, measured, serve

engine = measured(busy_store(), "m")
serve(engine, 6)
for _ in range(2):
    if os.fork() == 0:
        serve(engine, 10)
        engine._monitor.flush()
        os._exit(0)
    os.wait()
engine._monitor.flush()
registry = client.CollectorRegistry()
MultiProcessCollector(registry)
print(client.generate_latest(registry).decode())
"""


@pytest.mark.slow
def test_forked_workers_do_not_count_their_parents_reads(tmp_path):
    variables = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    command, root = [sys.executable, "-c", WORKERS], Path(__file__).parents[2]
    out = subprocess.run(command, env=variables, cwd=root, capture_output=True, text=True, check=True).stdout
    assert 'f3l_cache_hits_total{engine="m"} 25.0' in out
    assert 'f3l_cache_rebuilds_total{engine="m"} 1.0' in out
    assert out.count('f3l_cache_bytes{engine="m",pid=') == 3
