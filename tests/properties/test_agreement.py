"""The engine gives what the plain interpreter gives, readiness included, however events reach it."""

from dataclasses import replace
from itertools import pairwise

import f3l
from tests.generate.inputs import inputs_for, rows_of
from tests.generate.trials import trials
from tests.plain.bridge import TUNINGS, as_arrow, as_given, as_returned, extract, store_of, values_of
from tests.plain.interpreter import interpret, length


def check(trial, result, inputs, claim):
    expected = as_returned(interpret(trial.configs, inputs))
    trial.check(values_of(result, trial.names), expected, claim, inputs)


@trials(varied=5, catalog=6, nested=3, across=3)
def test_with_every_tuning_from_a_request_and_from_a_store(trial):
    inputs = trial.inputs
    expected = as_returned(interpret(trial.configs, inputs))
    store = store_of(inputs, as_arrow)
    for tuning in TUNINGS:
        engine = f3l.Engine._tuned(trial.configs, store=store, functions=inputs.functions, **tuning)
        for stored in (True, False):
            result = extract(engine, inputs, stored=stored, form=as_arrow)
            trial.check(values_of(result, trial.names), expected, f"{tuning}, {stored=}")


@trials(varied=2, catalog=3, nested=1, across=1)
def test_one_engine_serves_unlike_requests_and_earlier_results_hold(trial, rng):
    engine = f3l.Engine(trial.configs, functions=trial.inputs.functions)
    sizes = [(20, 2), (0, 7), (45, 0), (9, 11)]
    requests = [inputs_for(rng, trial.configs, events, candidates) for events, candidates in sizes]
    extract(engine, trial.inputs)  # dropped, so that its buffer is used again
    results = [extract(engine, inputs) for inputs in requests]
    for inputs, result in zip(requests, results, strict=True):
        check(trial, result, inputs, "from Python lists")


@trials(varied=3, catalog=2)
def test_a_store_that_grows_while_it_serves(trial, rng):
    inputs = trial.inputs
    rows = max(map(length, inputs.events.values()))
    cuts = [*sorted(rng.randint(0, rows) for _ in range(2)), rows]

    def upto(end):
        return replace(inputs, events={name: rows_of(t, range(end)) for name, t in inputs.events.items()})

    store = store_of(upto(cuts[0]))
    engine = f3l.Engine(trial.configs, store=store, functions=inputs.functions)
    results = [extract(engine, inputs, stored=True)]
    for start, end in pairwise(cuts):
        for name, table in inputs.events.items():
            store.append(name, rng.choice([as_given, as_arrow])(rows_of(table, range(start, end))))
        results.append(extract(engine, inputs, stored=True))
    for end, result in zip(cuts, results, strict=True):
        check(trial, result, upto(end), f"appended up to rows {cuts}")


@trials(varied=1, catalog=1, across=1)
def test_without_candidates(trial):
    inputs = replace(trial.inputs, candidates=None)
    result = extract(f3l.Engine(trial.configs, functions=inputs.functions), inputs)
    check(trial, result, inputs, "no candidates")
