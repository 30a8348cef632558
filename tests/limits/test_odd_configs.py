"""Configs that load, though no compiler would write them, crash nothing and change no other feature."""

import contextlib
import random

import numpy as np
import pytest

import f3l
from f3l.base.errors import GraphError
from f3l.base.limits import INT_MAX, INT_MIN, MAX_K
from f3l.graph import types
from f3l.graph.config import Annotations, make_config
from f3l.graph.maker import literal, make
from f3l.graph.node import in_dependency_order
from f3l.graph.ops import OPS
from f3l.plan import lowering
from tests.generate.schema import TYPES
from tests.generate.trials import trial_of, trials
from tests.plain.bridge import TUNINGS, as_arrow, as_given, compiled, extract, store_of, values_of

# fmt: off
PARAMETERS = [
    0, 1, 2, 15, MAX_K, 2**31, 2**32, 2**32 + 1, 2**53 + 1, INT_MAX - 1, INT_MAX, INT_MIN, -1, None,
    True, False, 0.0, 1.0, 5e-324, 1 - 2**-53, 1.7e308, (), (INT_MIN, INT_MAX), (-1.7e308, 0, 1.7e308),
    tuple(range(300)), "\0", "\0x", "é" * 300, "ts", "seen", "user", "row", "log", "profile",
    "request", "candidate", "Pacific/Kiritimati", "time(s)", "time(ns)", "list[time(ms)]", *TYPES,
]
LITERALS = [None, (), (None,), "", "\0", INT_MIN, INT_MAX, 1.7e308, 5e-324, True, (0.5,) * 300, ("a", None)]
# fmt: on


def mutant(rng, node, pool):
    """The node with another parameter, op or operand. Raises `GraphError` more often than not."""
    op, inputs, params = node.op, list(node.inputs), list(node.params)
    change = rng.choice(["parameter", "op", "operand", "literal", "repeat"])
    if change == "parameter" and params:
        params[rng.randrange(len(params))] = rng.choice(PARAMETERS)
    elif change == "op" or not inputs:
        op, inputs = rng.choice(list(OPS)), rng.choice([inputs, [node], [node, rng.choice(pool)]])
        params = [rng.choice([*filter(it.accepts, PARAMETERS), None]) for it in OPS[op].params]
    elif change == "repeat":
        inputs += inputs[-1:] * rng.choice([1, 70, 300])
    else:
        new = literal(rng.choice(LITERALS)) if change == "literal" else rng.choice(pool)
        inputs[rng.randrange(len(inputs))] = new
    return make(op, tuple(inputs), tuple(params))


def loaded(name, output):
    text = make_config(name, in_dependency_order([output]), Annotations()).to_json()
    return f3l.FeatureConfig.from_json(text)


def odd_configs(rng, configs, count):
    """Each mutant joins the pool, so that changes pile up."""
    pool, found = in_dependency_order(config._output for config in configs), {}
    while len(found) < count:
        with contextlib.suppress(GraphError, f3l.ConfigError):
            pool.append(node := mutant(rng, rng.choice(pool[-rng.choice([20, len(pool)]) :]), pool))
            if node.source_id is not None:
                source = next(it for it in in_dependency_order([node]) if it.id == node.source_id)
                is_events = node.type in (types.EVENTS, types.GROUPS)
                pool.append(node := make(".count", (node,)) if is_events else make(".last", (source, node)))
            found.setdefault(node.id, loaded(f"odd{len(found)}", node))
    return list(found.values())


def check(trial, odd, tuning):
    inputs, healthy = trial.inputs, trial.configs[:20]
    names = [config.name for config in healthy]
    same = {"functions": inputs.functions, **tuning}
    expected = values_of(extract(f3l.Engine._tuned(healthy, **same), inputs), names)
    engine = f3l.Engine._tuned([], store=store_of(inputs, as_arrow), **same)
    engine._serve(healthy + odd)  # as from a registry
    assert engine._catalog.unavailable == {}
    for stored in (True, False):
        result = extract(engine, inputs, stored=stored, form=as_arrow)
        trial.check(values_of(result, names), expected, "beside odd configs")
        assert result.to_arrow().column_names == engine.features
        assert result.to_numpy().shape[1] == len(engine.numeric_features)
        assert len(result.to_dict()) + len(result.errors) == len(engine.features)
        assert result.sparse().lengths.sum() == len(result.sparse().values)
    spine = {f"request.{name}": [value] * 2 for name, value in as_given(inputs.request).items()}
    spine |= {"at": np.full(2, as_given(inputs.now)), "search": [0, 0]}
    rows = engine.backfill(spine, at="at", group="search", strict=False)
    assert len(rows.to_numpy()) == 2


def test_a_fault_in_the_planner_costs_only_the_features_that_meet_it(monkeypatch):
    lower = lowering.lower_scalar
    monkeypatch.setattr(lowering, "lower_scalar", lambda *it: {}[0] if it[1].op == "sqrt" else lower(*it))
    text = "\n".join(f"feature f{n} = {'sqrt' if n in (2, 7) else 'abs'}({n})" for n in range(9))
    result = f3l.Engine(compiled(text).values()).extract({})
    assert result.to_dict() == {f"f{n}": n for n in (0, 1, 3, 4, 5, 6, 8)}
    assert result.errors["f7"] == "a fault in f3l keeps it from being planned: KeyError: 0"


@trials(varied=3, catalog=1)
def test_mutated_graphs(trial, rng):
    check(trial, odd_configs(rng, trial.configs, 200), rng.choice(TUNINGS))


def deep(kind, depth=2400):
    source = make("source", (), ("world", (), "ts", "time", None, None))
    column = make("column", (source,), ("int_a", "int"))
    field = make("field", (), ("candidate", "item", "int"))
    start, step = {
        "sums": (field, lambda node, n: make("add", (node, literal(n)))),
        "sums of a column": (column, lambda node, n: make("add", (node, field))),
        "doubling": (field, lambda node, n: make("multiply", (node, node))),
        "fallbacks": (
            field,
            lambda node, n: make("fallback", (make("field", (), ("request", f"x{n}", "int")), node)),
        ),
        "choices": (field, lambda node, n: make("if", (make("equal", (field, literal(n))), field, node))),
        "negations": (make("less", (column, field)), lambda node, n: make("not", (node,))),
        "latests": (
            source,
            lambda node, n: make(".latest", (make(".window", (node,), (INT_MAX - n, 0)),), (INT_MAX - n,)),
        ),
        "externs": (field, lambda node, n: make("extern", (node,), ("halve", 2, ("int",), "int"))),
    }[kind]
    node = start
    for n in range(depth):
        node = step(node, n)
    if node.type == types.EVENTS:
        return make(".count", (node,))
    if node.source_id is None:
        return node
    return (
        make(".count", (make(".where", (source, node)),))
        if node.type == "bool"
        else make(".sum", (source, node))
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    ["sums", "sums of a column", "doubling", "fallbacks", "choices", "negations", "latests", "externs"],
)
def test_very_deep_chains(kind):
    check(trial_of("varied", 0), [loaded("deep", deep(kind))], random.Random(kind).choice(TUNINGS))
