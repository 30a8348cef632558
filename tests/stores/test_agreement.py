"""Every store gives the bits that `MemoryStore` gives."""

from itertools import pairwise

import numpy as np
import pytest

import f3l
from f3l.base.durations import CALENDAR_UNITS
from f3l.graph.node import in_dependency_order
from f3l.graph.ops import OPS
from f3l.stores.shared.tree import Sizes
from tests.generate.inputs import event_time, reads, rows_of, table
from tests.generate.schema import NOW, WINDOWS
from tests.generate.trials import trials
from tests.plain.bridge import as_arrow, as_given, extract, store_of, values_of
from tests.plain.interpreter import NOT_READY, length
from tests.stores.conftest import Wrapping, begin_in_format_1, configs, event
from tests.stores.places import DEEP, Folder, InRedis


def values(trial, store, inputs=None):
    inputs = inputs or trial.inputs
    engine = f3l.Engine(trial.configs, store=store, functions=inputs.functions)
    return values_of(extract(engine, inputs, stored=True), trial.names)


class Exact:
    """A user's store that gives what each query asks for, and not a row or a column more."""

    def __init__(self, tables):
        self.tables = tables

    def read(self, queries):
        return [self._answer(query, self.tables[query.source]) for query in queries]

    def _answer(self, query, table):
        assert len(set(query.keys)) == len(query.keys)

        def cell(name, row):
            value = table[name][row]
            return value * 10**6 if value and query.columns[name] == "time(ms)" else value

        rows = range(length(table))
        rows = [row for row in rows if tuple(cell(name, row) for name in query.key_columns) in query.keys]
        if query.at is not None:
            start = -(2**63) if query.start is None else query.start
            rows = [row for row in rows if start <= cell(query.at, row) < query.end]
        return as_given(rows_of({name: table[name] for name in query.columns}, rows))


def fill(store, trial, rng):
    store.define(trial.configs)
    for source, events in trial.inputs.events.items():
        rows = length(events)
        for start, end in pairwise([0, *sorted(rng.randint(0, rows) for _ in range(2)), rows]):
            part = rows_of(events, range(start, end)) | rng.choice([{}, {"extra": [0.5] * (end - start)}])
            store.append(source, rng.choice([as_given, as_arrow])(part))


def check_served(trial, store):
    expected = values(trial, store_of(trial.inputs))
    assert sum(value is not NOT_READY for value in expected.values()) > len(expected) / 2
    trial.check(values(trial, store), expected, f"from {store}")


@pytest.mark.slow
@trials(varied=2, catalog=1)
def test_a_shared_store(trial, rng, place):
    fill(place.open(sizes=rng.choice([Sizes(), DEEP])), trial, rng)
    check_served(trial, place.open())


@pytest.mark.slow
@trials(varied=1, catalog=1)
def test_format_1(trial, rng, on_server):
    begin_in_format_1(on_server, trial.configs)
    with InRedis(on_server) as place:
        fill(place.open(), trial, rng)
        check_served(trial, place.open())


def backfilled(wanted, store, spine, **more):
    result = f3l.Engine(wanted, store=store, **more).backfill(spine, at="when", strict=False)
    return values_of(result, [config.name for config in wanted])


@pytest.mark.slow
@trials(varied=2, catalog=1)
def test_a_backfill_from_a_folder(trial, rng, tmp_path):
    wanted, functions = reads(trial.configs), trial.inputs.functions
    requests, candidates = (table(rng, wanted[scope], 20) for scope in ("request", "candidate"))
    spine = {"when": [rng.choice([NOW, event_time(rng)]) for _ in range(20)]} | requests
    spine |= {f"candidate.{it}" if it in requests else it: candidates[it] for it in wanted["candidate"]}
    with Folder(tmp_path) as place:
        fill(place.open(sizes=DEEP), trial, rng)
        got, expected = (
            backfilled(trial.configs, store, as_arrow(spine), functions=functions)
            for store in (place.open(), store_of(trial.inputs))
        )
    trial.check(got, expected, "in a backfill from a folder")


@pytest.mark.slow
def test_a_backfill_from_a_folder_with_less_than_it_needs(tmp_path):
    defined = """source people(user = request.user) static { age: int }
                 feature age = people.age
                 feature mine = ads.count()"""
    wanted = configs(f"""{defined}
        feature without_an_index = ads.by(ad = candidate.ad).last_k(user, 9)
        feature lacked_once = ads.last(note)
        feature never_had = ads.sum(value)
        source other at ts {{ ts: time }}
        feature without_a_source = other.count()""")
    at = event()["ts"]
    spine = {"when": [event(seconds=1)["ts"]] * 3, "user": [1, 2, 3], "ad": [7, 9, 0]}
    found = []
    for store in f3l.MemoryStore(), f3l.LocalStore(tmp_path):
        with store:
            store.define(configs(defined))
            store.append("ads", [{"user": user, "ad": 7, "ts": at, "note": "a"} for user in (2, 1, None, 2)])
            store.append("ads", [{"user": 1, "ad": ad, "ts": at} for ad in (7, 9)])
            for users, ages in ([1, 2, 1], [30, 40, 31]), ([2], [41]):
                store.append("people", {"user": users, "age": ages})
            found.append(backfilled(wanted, store, spine))
    ready = {"age": [31, 41, None], "mine": [3, 2, 0], "without_an_index": [[1, 2, 1, 2], [1], []]}
    ready["lacked_once"] = ["a", "a", None]
    assert found == [ready | dict.fromkeys(["never_had", "without_a_source"], NOT_READY)] * 2


@trials(varied=4, catalog=3)
def test_a_store_that_gives_only_what_is_asked(trial):
    expected = values(trial, store_of(trial.inputs))
    trial.check(values(trial, Exact(trial.inputs.events)), expected, "from a user's store")


@trials(varied=8, catalog=3)
def test_a_store_that_wraps_a_memory_store(trial):
    expected = values(trial, store_of(trial.inputs))
    trial.check(values(trial, Wrapping(store_of(trial.inputs))), expected, "through MemoryStore.read")


def reach(node):
    """A window after an `explode`, or after a step that reads the order, lessens nothing."""
    windows = []
    while (node := node.inputs[0]).op != "source":
        if node.op == ".explode" or any(it.ordered for it in node.inputs):
            windows.clear()
        elif node.op in (".window", ".aligned_window"):
            windows.append(sum(node.params) + sum(CALENDAR_UNITS[it.params[0]] for it in node.inputs[1:]))
    return min(windows, default=np.inf)


@trials(varied=3, catalog=2)
def test_retention_refuses_exactly_the_features_that_reach_too_far(trial, monkeypatch):
    inputs, kept = trial.inputs, WINDOWS["1d"]
    monkeypatch.setattr("time.time_ns", lambda: int(inputs.now))
    timed = set(inputs.events) - {"profile", "stock"}
    tables = {source: as_arrow(table) for source, table in inputs.events.items()}
    got = values(trial, f3l.MemoryStore(tables, retention=dict.fromkeys(timed, "1d")))
    expected = values(trial, f3l.MemoryStore(tables))
    for config in trial.configs:
        nodes = in_dependency_order([config._output])
        aggregates = [node for node in nodes if OPS[node.op].kind == "aggregate" and node.inputs[0].timed]
        if any(reach(node) > kept for node in aggregates):
            expected[config.name] = NOT_READY
            if any(node.op == "fallback" for node in nodes):
                del expected[config.name]
    trial.check(got, expected, "under a retention of a day")
