"""A failed input takes down exactly its dependents, and only for that request."""

from dataclasses import replace

import numpy as np
import pytest

import f3l
from f3l.graph.node import in_dependency_order
from tests.generate.inputs import reads
from tests.generate.trials import trials
from tests.plain.bridge import TUNINGS, as_arrow, as_returned, extract, store_of, values_of
from tests.plain.interpreter import NOT_READY, interpret


def damaged(values, name, type_, rng, table=True):
    """The fields or the table with one input absent or of the wrong type."""
    wrong = 1.5 if type_ == "str" else "?"
    if rng.random() < 0.5:
        return {other: value for other, value in values.items() if other != name}
    return values | {name: [wrong] * len(values[name]) if table else wrong}


def failures(trial, rng):
    """The name of an input, and inputs in which that one fails."""
    inputs, wanted = trial.inputs, reads(trial.configs)

    def some(owner, count):
        return rng.sample(sorted(wanted[owner].items()), min(count, len(wanted[owner])))

    for name, type_ in some("request", 1):
        yield name, replace(inputs, request=damaged(inputs.request, name, type_, rng, table=False))
    for name, type_ in some("candidate", 1):
        yield name, replace(inputs, candidates=damaged(inputs.candidates, name, type_, rng))
    source = rng.choice(sorted(inputs.events))
    yield source, replace(inputs, events={name: t for name, t in inputs.events.items() if name != source})
    source = "log" if "log" in inputs.events else source
    for name, type_ in some(source, 3):
        table = damaged(inputs.events[source], name, type_, rng)
        yield name, replace(inputs, events=inputs.events | {source: table})


def check(trial, result, expected, culprit, inputs, claim):
    trial.check(values_of(result, trial.names), expected, f"{culprit} fails, {claim}", inputs)
    assert set(result.errors) == {name for name, value in expected.items() if value is NOT_READY}
    assert [cause for cause in result.errors.values() if culprit not in cause] == []


@pytest.mark.slow
@trials(varied=2, catalog=3, nested=1, across=1)
def test_a_failed_field_column_or_source(trial, rng):
    functions = trial.inputs.functions
    engines = [f3l.Engine._tuned(trial.configs, functions=functions, **tuning) for tuning in TUNINGS[:3]]
    healthy = values_of(extract(engines[0], trial.inputs, form=as_arrow), trial.names)
    for culprit, inputs in failures(trial, rng):
        expected = as_returned(interpret(trial.configs, inputs))
        for engine, tuning in zip(engines, TUNINGS, strict=False):
            check(trial, extract(engine, inputs, form=as_arrow), expected, culprit, inputs, tuning)
        engine = rng.choice(engines)
        after = values_of(extract(engine, trial.inputs, form=as_arrow), trial.names)
        trial.check(after, healthy, f"the request after {culprit} failed")

        engine = f3l.Engine(trial.configs, functions=functions, store=store_of(inputs, as_arrow))
        check(trial, extract(engine, inputs, stored=True), expected, culprit, inputs, "from a store")


def raises(*arrays):
    raise ValueError("no answer")


BAD_FUNCTIONS = {
    "missing": None,
    "raises": raises,
    "too long": lambda *arrays: np.concatenate([arrays[-1]] * 2),
    "a matrix": lambda *arrays: np.stack([arrays[-1]] * 2, axis=1),
    "wrong type": lambda *arrays: np.full(len(arrays[0]), 1.5 if arrays[0].dtype == object else "?"),
}


@pytest.mark.parametrize("fault", BAD_FUNCTIONS)
@trials(varied=1, catalog=0, across=1)
def test_a_failed_extern(trial, rng, fault):
    key = rng.choice(sorted(trial.inputs.functions))
    functions = trial.inputs.functions | {key: BAD_FUNCTIONS[fault]}
    inputs = replace(
        trial.inputs, functions={key: function for key, function in functions.items() if function}
    )
    result = extract(f3l.Engine(trial.configs, functions=inputs.functions), inputs, form=as_arrow)
    expected = as_returned(interpret(trial.configs, inputs))
    check(trial, result, expected, key.partition("@")[0], inputs, fault)


@trials(varied=2, catalog=0, nested=0, across=1)
def test_an_extern_is_called_once_a_node_with_its_rows_that_have_no_null(trial):
    def logged(calls):
        def wrap(key, function):
            def call(*arrays):
                calls.append(repr([key, *((array.dtype, array.tolist()) for array in arrays)]))
                return function(*arrays)

            return call

        return replace(trial.inputs, functions={k: wrap(k, f) for k, f in trial.inputs.functions.items()})

    got, expected = [], []
    interpret(trial.configs, logged(expected))
    extract(f3l.Engine(trial.configs, functions=logged(got).functions), trial.inputs, form=as_arrow)
    nodes = in_dependency_order(config._output for config in trial.configs)
    assert len(got) <= sum(node.op == "extern" for node in nodes)
    assert sorted(got) == sorted(expected)
