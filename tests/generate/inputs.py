"""Requests, candidates and events for the inputs that some configs read."""

from dataclasses import replace

from f3l.graph.analysis import inputs_of
from f3l.graph.node import in_dependency_order
from tests.generate.schema import DOMAINS, FUNCTIONS, NOW, WINDOWS, draw
from tests.plain.interpreter import Inputs
from tests.plain.values import SECOND, Time

_EDGES = [0, *WINDOWS.values()]


def reads(configs):
    """The declared type of each input, by owner (a scope or a source) and name."""
    found = {"request": {}, "candidate": {}}
    for node in in_dependency_order(config._output for config in configs):
        for it in inputs_of(node):
            if it.kind != "extern":
                found.setdefault(it.owner, {}).update({it.name: it.type} if it.name else {})
    return found


def event_time(rng):
    """Often on a window's edge or a nanosecond from it, and so often tied. Some are not past."""
    if rng.random() < 0.4:
        return Time(NOW - rng.choice(_EDGES) - rng.choice([0, 0, *_EDGES]) + rng.choice([-1, 0, 0, 1]))
    return Time(NOW + SECOND - rng.randrange(2 * rng.choice(_EDGES[2:])))


def column(rng, name, type_, rows):
    if name == "ts":
        return [event_time(rng) for _ in range(rows)]
    if name == "millis":
        return [event_time(rng) // 10**6 for _ in range(rows)]
    # Columns differ in temper: one infinity spoils every sum, and the engine skips absent nulls.
    nulls, awkward = rng.choice([0, 0.1, 0.1, 0.3]), rng.choice([0, 0.05, 0.2, 0.6])

    def cell():
        if name in DOMAINS:
            return rng.choice(DOMAINS[name])
        if name == "amount":
            return rng.choice([0.5, rng.gauss(5, 20), rng.lognormvariate(0, 6)])
        return event_time(rng) if name == "seen" else draw(rng, type_, awkward)

    return [None if rng.random() < nulls / (3 if name in DOMAINS else 1) else cell() for _ in range(rows)]


def table(rng, types, rows):
    """With a column that nothing reads, so that even a table of no inputs has a length."""
    return {"row": list(range(rows))} | {name: column(rng, name, types[name], rows) for name in sorted(types)}


def inputs_for(rng, configs, events, candidates):
    """Inputs with so many events in each source, in no order or in time's, and so many candidates."""
    wanted = reads(configs)
    request = {name: values[0] for name, values in table(rng, wanted.pop("request"), 1).items()}
    ranked = table(rng, wanted.pop("candidate"), candidates)
    tables = {name: table(rng, wanted[name], events) for name in sorted(wanted)}
    for columns in tables.values():
        if rng.random() < 0.3:
            columns.get("ts", []).sort()
    return Inputs(NOW, request, ranked, tables, FUNCTIONS)


def rows_of(table, rows):
    return {name: [values[row] for row in rows] for name, values in table.items()}


def only_for(config, inputs):
    """The inputs without what the feature doesn't read."""
    wanted = reads([config])

    def kept(values, owner):
        return {name: value for name, value in values.items() if name in wanted[owner] or name == "row"}

    return replace(
        inputs,
        request=kept(inputs.request, "request"),
        candidates=inputs.candidates and kept(inputs.candidates, "candidate"),
        events={name: kept(columns, name) for name, columns in inputs.events.items() if name in wanted},
        functions={},
    )
