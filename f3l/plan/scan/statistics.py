"""Lowers each aggregate to a statistic of a vector. Ages and decay weights are vectors like any other,
so they fuse as sums and extremes do."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import msgspec

from f3l.graph import types
from f3l.graph.node import Node
from f3l.graph.signatures import resolve
from f3l.plan.values import COLLECTION, FLOAT, MOST_COUNT, MOST_EXACT, Value

if TYPE_CHECKING:
    from f3l.plan.scan.scan import Scan

NEEDS_NOW = (".since_first", ".since_last", ".decayed_count", ".decayed_sum")


class Measure(msgspec.Struct, eq=False):
    """An aggregate, apart from the events that it is taken over."""

    statistic: str
    values: Value | None
    kind: int = FLOAT  # of the statistic
    bound: float = math.inf
    parameter: Value | None = None
    is_whole: bool = False  # a count, or a sum that floats hold exactly
    groups: Value | None = None
    register: int = -1

    @property
    def result(self) -> tuple[int, float]:
        """The kind and the bound of what it gives."""
        return (COLLECTION, math.inf) if self.groups else (self.kind, self.bound)


def measure_of(scan: Scan, aggregate: Node, group: Node | None) -> Measure:
    measure = _statistic_of(scan, aggregate, is_item=group is not None)
    if group is not None:
        measure.groups = scan.events(group, types.key_type(aggregate.type))
    return measure


def _statistic_of(scan: Scan, node: Node, is_item: bool) -> Measure:
    builder, name = scan.builder, node.op.lstrip(".")
    if node.op in NEEDS_NOW:
        return _timed(scan, node)
    if len(node.inputs) == 1:
        return _counting("COUNT", None)
    operand = node.inputs[1]
    (wanted,) = resolve(node.op, (operand.type,)).operands
    loose = scan.events(operand)
    if name == "count":
        is_null = builder.shared("is_null", FLOAT, loose.node, loose)
        return _counting("SUM", builder.shared("not", FLOAT, loose.node, is_null))
    if name == "count_distinct":
        return _counting("DISTINCT", loose)
    if name == "sum" and wanted == types.INT and loose.bound * MOST_COUNT < MOST_EXACT:
        return Measure("SUM", loose, bound=loose.bound * MOST_COUNT, is_whole=True)
    if name in ("min", "max", "first", "last", "newest", "mode") and loose.bound < math.inf and not is_item:
        return Measure(name.upper(), loose, bound=loose.bound)
    values = scan.events(operand, wanted)
    if name in ("var", "std"):
        return Measure(name.upper(), values, parameter=builder.constant(types.INT, node.param("ddof")))
    if name in ("median", "quantile"):
        return Measure("QUANTILE", values, parameter=builder.constant(types.FLOAT, (*node.params, 0.5)[0]))
    if name in ("last_k", "top_k"):
        statistic = "LAST_K_DISTINCT" if node.params[1:] == (True,) else name.upper()
        return Measure(statistic, values, COLLECTION, parameter=builder.constant(types.INT, node.param("k")))
    return Measure(name.upper(), values, values.kind)


def _counting(statistic: str, values: Value | None) -> Measure:
    return Measure(statistic, values, bound=MOST_COUNT, is_whole=True)


def _timed(scan: Scan, node: Node) -> Measure:
    builder, times = scan.builder, scan.times
    if scan.is_sweep:  # its rows differ in `now`, so the planner takes the difference afterwards
        return Measure("FIRST" if node.op == ".since_first" else "LAST", times, times.kind)
    ages = builder.shared("age", FLOAT, times.node, scan.now, times)
    if node.op in (".since_first", ".since_last"):
        return Measure("MAX" if node.op == ".since_first" else "LAST", ages)
    half_life = builder.constant(types.FLOAT, node.param("half_life") / 1e9)
    weights = builder.shared("decay", FLOAT, times.node, ages, half_life)
    if node.op == ".decayed_count":
        return Measure("SUM", weights)
    values = scan.events(node.inputs[1], types.FLOAT)
    return Measure("SUM", builder.shared("multiply", FLOAT, values.node, values, weights))
