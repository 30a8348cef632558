"""How long requests wait while their process swaps its features, or takes one event after another.

The server is a new process, so its collector walks what a service's would and nothing of the benchmarks.
"""

import contextlib
import gc
import re
import sys
import threading
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

import f3l
from bench.cases import AT, USER_20K, Case, Served
from bench.harness import compiled, machine
from bench.harness.race import Timing
from bench.stores.places import KINDS, defined, opened
from bench.workloads import catalog, oracle, traffic
from bench.workloads.schema import VARIANTS

TOPIC = "Pauses"
MOST_MS = 25
GAP = 0.002  # seconds from one request's end to the next one's arrival
USERS = 2000  # of the appended events

pytestmark = pytest.mark.long
_server = {}  # what the server's process keeps between calls


class Waits(NamedTuple):
    seconds: list[float]  # of each request, from its arrival, which may find the GIL taken
    full_collections: int


def answer(user):
    return _server["engine"].extract({"user_id": user}, at=AT, strict=True).dense()


def requests_during(work, *arguments):
    seconds, done = [], threading.Event()

    def serve():
        while not (seconds and done.is_set()):
            arrival = time.perf_counter() + GAP
            time.sleep(GAP)
            answer(len(seconds) % 2)
            seconds.append(time.perf_counter() - arrival)

    before, thread = gc.get_stats()[-1]["collections"], threading.Thread(target=serve)
    thread.start()
    try:
        work(*arguments)
    finally:
        done.set()
        thread.join()
    assert seconds, "the requests failed"
    return Waits(seconds, gc.get_stats()[-1]["collections"] - before)


def full_collection_ms():
    gc.collect()
    started = time.thread_time()
    gc.collect()
    return 1000 * (time.thread_time() - started)


def report(race, case, subject, runs, **target):
    seconds = np.concatenate([waits.seconds for waits in runs])
    race.report(case, subject, Timing(*np.percentile(seconds, [50, 99]).tolist()))
    race.report(case, "the longest", amount=1000 * float(seconds.max()), unit="ms", **target)
    if collections := sum(waits.full_collections for waits in runs):
        race.report(case, "full collections meanwhile", amount=collections)


def start_serving(location, store):
    """`store` is a shared store's place, or a `MemoryStore`'s tables."""
    store = opened(store, cache=0) if isinstance(store, str) else f3l.MemoryStore(store, cache=0)
    _server["engine"] = f3l.Engine.from_registry(f3l.Registry(location), store=store)


def swap():
    """As the thread of `watch=` does."""
    assert _server["engine"].refresh()


def as_floats(features):
    """Of one type, so that any of them may take the place of any other."""
    text = re.sub(r"^(feature \w+ = )(.*)$", r"\1float(\2)", catalog.render(features), flags=re.MULTILINE)
    return compiled.configs(text)


def test_swaps(race, served, small, tmp_path):
    """This process releases, as a CI job would. A server for each store then takes the release up in turn."""
    case = served(USER_20K)
    others = Served(replace(case.case, schema=VARIANTS["seed-2"])).features
    first, second = as_floats(case.features), as_floats(others)
    tables = {source: traffic.to_arrow(events) for source, events in case.requests[0].history.items()}
    location, singly = tmp_path / "registry.db", 1 if small else 20
    stack = contextlib.ExitStack()

    def release(configs):
        with f3l.Registry(location) as registry:
            registry.release(f3l.Build({config.name: config for config in configs}, []))

    def loaded(kind):
        place = stack.enter_context(defined(kind, first + second))
        with opened(place) as store:
            for source, table in tables.items():
                store.append(source, table)
        return place

    def measure():
        release(first)
        stores = {"MemoryStore": tables} | {kind: loaded(kind) for kind in KINDS}
        stores[frozen := f"{KINDS[-1]}, gc.freeze()"] = stores[KINDS[-1]]
        servers = {kind: stack.enter_context(machine.new_process()) for kind in stores}
        waits = {}
        for kind, server in servers.items():
            server.submit(start_serving, location, stores[kind]).result()
            if kind == frozen:
                server.submit(gc.freeze).result()
            waits[kind] = [server.submit(requests_during, time.sleep, 0.01 if small else 5).result()]
        for configs in [[config] for config in second[:singly]] + [second]:
            release(configs)
            for kind, server in servers.items():
                waits[kind].append(server.submit(requests_during, swap).result())
        wanted = oracle.expected(others, case.requests[0], case.case.schema)
        for kind, server in servers.items():
            oracle.assert_same(f"{kind} after the swaps", server.submit(answer, 0).result(), wanted)
        return waits, servers["MemoryStore"].submit(full_collection_ms).result()

    with stack:
        waits, full = race.once(measure)
    for kind, (idle, *of_one, of_all) in waits.items():
        report(race, f"{kind}, no swap", "requests", [idle])
        report(race, f"{kind}, {singly} swaps of one new feature", "requests meanwhile", of_one, most=MOST_MS)
        report(race, f"{kind}, a swap of all", "requests meanwhile", [of_all], most=MOST_MS)
    race.report("user-20k", "a full collection", amount=full, unit="ms")


def append(events, form):
    store = _server["store"]
    if form == "one batch":
        store.append("ads", events)
        return
    for batch in events.to_batches(256):
        rows = batch.to_pylist() if form == "dicts" else None
        for row in range(len(batch)):
            store.append("ads", [rows[row]] if rows else batch.slice(row, 1))


def resident_bytes():
    pa.default_memory_pool().release_unused()
    return machine.resident_bytes()


def appending(text, count, form):
    """The requests' waits, the memory that the events take, and the first user's features."""
    rng, configs = np.random.default_rng(0), compiled.configs(text)
    columns = traffic.events(rng, 0, count) | {"user_id": rng.integers(0, USERS, count)}
    events = traffic.to_arrow(columns | {"ts": columns["ts"].astype("datetime64[us]")})
    for some in events[:1000], events:  # the first round loads the code that appends run
        _server["store"] = f3l.MemoryStore({"ads": [], "feed": [], "shop": []})
        _server["engine"] = f3l.Engine(configs, store=_server["store"])
        before = resident_bytes()
        waits = requests_during(append, some, form)
    return waits, resident_bytes() - before, answer(0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_appends(race, served, small):
    """One thread appends as fast as it can, each event as a dict or as an Arrow batch."""
    text, count = served(Case(200)).text, 2000 if small else 1_000_000

    def measure(form):
        with machine.new_process() as server:
            return server.submit(appending, text, count, form).result()

    runs = race.once(lambda: {form: measure(form) for form in ("one batch", "dicts", "Arrow")})
    _, batch_bytes, wanted = runs.pop("one batch")
    race.report(f"{count:,} events in one batch", "memory", amount=batch_bytes, unit="bytes")
    for form, (waits, held, values) in runs.items():
        oracle.assert_same(form, values, wanted)
        name = f"{count:,} appends, {form}"
        report(race, name, "requests meanwhile", [waits], most=MOST_MS)
        ratio = held / max(batch_bytes, 1)
        race.report(name, "memory", amount=held, unit="bytes", ratio=ratio, to="one batch", most=1.5)
