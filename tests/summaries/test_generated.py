"""Generated programs give the same bits from summaries as from their events."""

from dataclasses import replace

import f3l
from f3l.graph.config import output_of
from f3l.graph.node import in_dependency_order
from f3l.graph.ops import OPS
from f3l.plan.scan.growth import Growth
from tests.generate.inputs import event_time, rows_of
from tests.generate.schema import NOW
from tests.generate.trials import trials
from tests.plain.bridge import as_arrow, extract, values_of
from tests.plain.interpreter import length
from tests.summaries.conftest import LOW, counts, eager


def is_constant(config):
    nodes = in_dependency_order([output_of(config)])
    growth = Growth(nodes)
    return not any(growth.obstacle(node) for node in nodes if OPS[node.op].kind == "aggregate")


@trials(varied=10, catalog=5)
def test_as_events_arrive_and_the_clock_jumps(trial, rng):
    inputs, constant = trial.inputs, list(filter(is_constant, trial.configs))
    stores = [f3l.MemoryStore(cache=size) for size in (0, 1 << 26)]
    plain = f3l.Engine(trial.configs, store=stores[0], functions=inputs.functions)
    plans = [
        constant,
        rng.sample(constant, len(constant) // 2),
        *(rng.sample(trial.configs, 8) for _ in range(4)),
    ]
    engines = [eager(configs, stores[1], rng.choice(LOW), functions=inputs.functions) for configs in plans]
    rows = max(map(length, inputs.events.values()))
    ends = [*sorted(rng.randint(1, rows + 1) for _ in range(4)), rows + 1]
    for start, end in zip([0, *ends], ends, strict=False):
        for name, table in inputs.events.items():
            for store in stores:
                store.append(name, as_arrow(rows_of(table, range(start, min(end, length(table))))))
        for now in (NOW, event_time(rng), event_time(rng), NOW):
            asked = replace(inputs, now=now)
            expected = values_of(extract(plain, asked, stored=True), trial.names)
            for engine in rng.sample(engines, 4):
                got = values_of(extract(engine, asked, stored=True), engine.features)
                trial.check(expected, got, f"up to row {end}, where summaries give what is expected", asked)
    assert counts(stores[1])["rebuilds"] or not rows
