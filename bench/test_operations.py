"""What production adds: metrics, and appends to a store that serves."""

import threading
import time

import numpy as np
import pytest

import f3l
from bench.cases import AT, USER_20K, Case
from bench.harness import compiled
from bench.harness.race import Timing
from bench.workloads import traffic

TOPIC = "Operations"


@pytest.mark.parametrize("name", ["user-20k", "one-feature"])
def test_metrics(race, served, name):
    """One engine takes both turns, since two engines' plans differ in speed by where they lie in memory."""
    pytest.importorskip("prometheus_client")
    is_large = name == "user-20k"  # beside one feature, the cost stands clear of the noise
    case = served(USER_20K if is_large else Case(1))
    engine = f3l.Engine(compiled.configs(case.text), store=case.store, metrics="bench")
    serve, monitor = case.from_store(engine), engine._monitor
    case.check({"with metrics": serve})

    def serving_with(chosen):
        def call(number):
            engine._monitor = chosen
            return serve(number)

        return call

    # The first contender runs between the recorder's own steps, which cost it a little.
    timings = race.quick({"with metrics": serving_with(monitor), "without": serving_with(None)}, turns=100)
    race.report_against(
        "without", f"{name}-metrics", timings, {"with metrics": {"most": 1.03}} if is_large else {}
    )
    with monitor._flushing:
        monitor._seconds.extend([1e-4] * 5000)
    started = time.thread_time()
    monitor.flush()
    race.report(
        f"{name}-metrics", "adding up, a request", Timing((time.thread_time() - started) / 5000, None)
    )


def test_append(race, served, small):
    """Batches of 100 events go into stores of two sizes. The mean includes every merge."""
    configs = compiled.configs(served(Case(200)).text)
    rng, sizes = np.random.default_rng(0), (200, 2000) if small else (20_000, 2_000_000)

    def events(count):
        return traffic.to_arrow(traffic.events(rng, 0, count) | {"user_id": rng.integers(0, 2000, count)})

    batches = [events(100) for _ in range(4 if small else 1000)]

    def measure(size):
        store = f3l.MemoryStore({"ads": events(size), "feed": [], "shop": []}, cache=0)
        engine, seconds = f3l.Engine(configs, store=store), []
        for batch in batches:
            started = time.thread_time()
            store.append("ads", batch)
            seconds.append(time.thread_time() - started)
        return store, engine, float(np.mean(seconds))

    (*_, few), (store, engine, many) = race.once(lambda: [measure(size) for size in sizes])
    race.report("append", f"mean, into {sizes[0]:,}", Timing(few, None))
    race.report("append", f"mean, into {sizes[1]:,}", Timing(many, None), ratio=many / few, to="that", most=2)

    # The worst case for a reader: a batch so large that the whole source is merged and laid out again.
    writer, waits = threading.Thread(target=store.append, args=("ads", events(sizes[1]))), []
    started = time.perf_counter()
    writer.start()
    while not waits or writer.is_alive():
        before = time.perf_counter()
        engine.extract({"user_id": len(waits) % 2000}, at=AT)
        waits.append(time.perf_counter() - before)
        time.sleep(0.0005)
    race.report("whole-merge", "the append", Timing(time.perf_counter() - started, None))
    race.report("whole-merge", "requests meanwhile", Timing(*np.percentile(waits, [50, 99]).tolist()))
    race.report("whole-merge", "the slowest", Timing(max(waits), None))
