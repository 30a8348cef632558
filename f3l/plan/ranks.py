"""Lowers `candidates.rank`, which is a kernel over all rows and needs no scan."""

from __future__ import annotations

from functools import reduce

from f3l.graph import types
from f3l.graph.node import Node
from f3l.plan.scan.chains import Chain
from f3l.plan.scan.scan import Lowered
from f3l.plan.values import FLOAT, INT, MOST_COUNT, ROWS, Value


def lower_rank(outer: Lowered, node: Node, chain: Chain, requests: tuple[Value, ...]) -> Value:
    """`requests` tell a backfill's rows apart. A row that is dropped, or has no group, is ranked as null."""
    builder, number = outer.builder, outer.numbers[node.id]

    def rows_of(operand: Node, wanted: str | None = None) -> Value:
        own = operand.inputs[1] if operand.op == "of_candidate" else operand
        value = outer.values[own.id]
        return builder.spread(builder.convert(value, own.type, wanted) if wanted else value, ROWS)

    def test(kernel: str, *operands: Value) -> Value:
        return builder.apply(kernel, FLOAT, number, *operands)

    value, groups = rows_of(node.inputs[1]), [rows_of(chain.group)] if chain.group else []
    kept = [rows_of(it, types.BOOL) for it in chain.conditions]
    kept += [test("not", test("is_null", it)) for it in groups]
    if kept:
        null = builder.null({FLOAT: types.FLOAT, INT: types.INT}.get(value.kind, types.STR))
        value = builder.apply(
            "if", value.kind, number, reduce(lambda a, b: test("and", a, b), kept), value, null
        )
    kernel = "rank_descending" if node.param("descending") else "rank"
    return builder.apply(kernel, FLOAT, number, value, *groups, *requests, bound=MOST_COUNT)
