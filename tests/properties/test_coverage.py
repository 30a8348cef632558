"""An op can't join the table without a plain twin, an example and a generator that reaches it."""

from functools import cache
from itertools import product

import pytest

from f3l.graph.node import in_dependency_order
from f3l.graph.ops import OPS
from f3l.graph.signatures import resolve
from tests.generate.expressions import instances
from tests.generate.trials import trial_of
from tests.plain.interpreter import TWINS, Interpreter

MOST_SEEDS = 60


def unreached(op, found):
    if op not in found:
        return [op]
    return [text for text in OPS[op].signatures if found[op].isdisjoint(instances(text))]


@cache
def reached():
    """For each op, the signatures with which generated programs gave it a value that is not null.

    Any change to the generator changes every seed's program, so seeds are drawn until nothing is lacking.
    """
    found = {}
    for seed, kind in product(range(MOST_SEEDS), ["varied", "across"]):
        trial = trial_of(kind, seed)
        interpreter = Interpreter(trial.inputs)
        for config in trial.configs:
            interpreter.feature(config)
        valued = {id_ for (id_, _, _), value in interpreter.values.items() if value is not None}
        for node in in_dependency_order(config._output for config in trial.configs):
            if node.id in valued:
                operands = node.inputs[node.op.startswith(".") or OPS[node.op].needs_order :]
                given = tuple(operand.type for operand in operands)
                found.setdefault(node.op, set()).add(OPS[node.op].signatures and resolve(node.op, given))
        if not any(unreached(op, found) for op in OPS):
            break
    return found


def test_every_op_has_a_plain_twin():
    assert TWINS.keys() == OPS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("op", OPS)
def test_the_generator_reaches_every_signature(op):
    assert unreached(op, reached()) == []
