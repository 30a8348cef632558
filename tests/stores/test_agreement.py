"""Every store gives the bits that `MemoryStore` gives."""

from itertools import pairwise

import numpy as np

import f3l
from f3l.graph.node import in_dependency_order
from f3l.graph.ops import OPS
from tests.generate.inputs import rows_of
from tests.generate.schema import WINDOWS
from tests.generate.trials import trials
from tests.plain.bridge import as_arrow, as_given, extract, store_of, values_of
from tests.plain.interpreter import NOT_READY, length
from tests.stores.conftest import Wrapping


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
        rows = range(length(table))
        rows = [row for row in rows if tuple(table[name][row] for name in query.key_columns) in query.keys]
        if query.at is not None:
            tick = 10**6 if query.columns[query.at] == "time(ms)" else 1
            start = -(2**63) if query.start is None else query.start
            rows = [row for row in rows if start <= table[query.at][row] * tick < query.end]
        return as_given(rows_of({name: table[name] for name in query.columns}, rows))


@trials(varied=8, catalog=4)
def test_redis(trial, rng, space):
    store = space.store()
    store.define(trial.configs)
    for source, table in trial.inputs.events.items():
        rows = length(table)
        for start, end in pairwise([0, *sorted(rng.randint(0, rows) for _ in range(2)), rows]):
            part = rows_of(table, range(start, end)) | rng.choice([{}, {"extra": [0.5] * (end - start)}])
            store.append(source, rng.choice([as_given, as_arrow])(part))
    expected = values(trial, store_of(trial.inputs))
    assert sum(value is not NOT_READY for value in expected.values()) > len(expected) / 2
    trial.check(values(trial, space.store()), expected, "from Redis")


@trials(varied=4, catalog=3)
def test_a_store_that_gives_only_what_is_asked(trial):
    expected = values(trial, store_of(trial.inputs))
    trial.check(values(trial, Exact(trial.inputs.events)), expected, "from a user's store")


@trials(varied=8, catalog=3)
def test_a_store_that_wraps_a_memory_store(trial):
    expected = values(trial, store_of(trial.inputs))
    trial.check(values(trial, Wrapping(store_of(trial.inputs))), expected, "through MemoryStore.read")


def reach(node):
    windows = []
    while node.op != "source":
        windows += [sum(node.params)] if node.op == ".window" else []
        node = node.inputs[0]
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
