"""Lowers each aggregate to a statistic of a vector. Ages and decay weights are vectors like any other,
so they fuse as extremes and sums do."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import msgspec

from f3l._engine import core
from f3l.base.cached import cached_property
from f3l.graph import types
from f3l.graph.node import Node
from f3l.graph.signatures import resolve
from f3l.plan.values import COLLECTION, FLOAT, INT, MOST_COUNT, MOST_EXACT, Builder, Value


class Traits(NamedTuple):
    """A statistic's row of F3L_STATISTICS, in include/f3l/program.h."""

    number: int
    float_accumulator: str
    other_accumulator: str
    merges: str
    ids: str
    float_bank: str
    int_bank: str


TRAITS = {name: Traits(*row) for name, row in core.STATISTICS.items()}


class Measure(msgspec.Struct, eq=False, dict=True):
    """An aggregate, apart from the events that it is taken over."""

    statistic: str
    values: Value | None
    kind: int = FLOAT  # of the statistic
    bound: float = math.inf
    parameter: Value | None = None
    is_whole: bool = False  # a count, or a sum of ints that floats hold exactly
    groups: Value | None = None
    periods: Value | None = None  # of a decayed total's events
    far: int = 0  # the greatest age of its windows
    register: int = -1

    @property
    def traits(self) -> Traits:
        return TRAITS[self.statistic]

    @cached_property
    def bank(self) -> str:
        if self.groups or self.kind not in (FLOAT, INT):
            return "NO_BANK"
        return self.traits.float_bank if self.kind == FLOAT else self.traits.int_bank

    @property
    def result(self) -> tuple[int, float]:
        """The kind and the bound of what it gives."""
        return (COLLECTION, math.inf) if self.groups else (self.kind, self.bound)


class Scope(Protocol):
    """What a rule needs of a scan."""

    builder: Builder
    times: Value
    now: Value
    is_sweep: bool

    def events(self, node: Node, wanted: str | None = None) -> Value: ...


def measure_of(scan: Scope, aggregate: Node, group: Node | None) -> Measure:
    measure = _RULES.get(aggregate.op, _plain)(scan, aggregate)
    if group is not None:
        measure.groups = scan.events(group, types.key_type(aggregate.type))
    return measure


def merges(aggregate: Node) -> bool:
    """Whether its statistic's states merge. Those that have no statistic of their name are sums or ends."""
    name = {".count_distinct": "DISTINCT", ".median": "QUANTILE"}.get(aggregate.op, aggregate.op[1:].upper())
    return name not in TRAITS or TRAITS[name].merges == "MERGES"


def is_age(aggregate: Node) -> bool:
    """Whether it is the time since an event. Where `now` varies, its measure is that event's time."""
    return aggregate.op in (".since_first", ".since_last")


def is_decayed(aggregate: Node) -> bool:
    return aggregate.op in (".decayed_count", ".decayed_sum")


def _plain(scan: Scope, node: Node) -> Measure:
    """The statistic of the aggregate's name, of its operand, and with its first parameter."""
    signature = resolve(node.op, (node.inputs[1].type,))
    values = scan.events(node.inputs[1], signature.operands[0])
    parameter = scan.builder.constant(type(node.params[0]).__name__, node.params[0]) if node.params else None
    return Measure(node.op[1:].upper(), values, core.type_of(signature.result).kind, parameter=parameter)


def _count(scan: Scope, node: Node) -> Measure:
    if len(node.inputs) == 1:
        return Measure("COUNT", None, bound=MOST_COUNT, is_whole=True)
    statistic, values = "DISTINCT", scan.events(node.inputs[1])
    if node.op == ".count":
        is_null = scan.builder.shared("is_null", FLOAT, values.node, values)
        statistic, values = "SUM", scan.builder.shared("not", FLOAT, values.node, is_null)
    return Measure(statistic, values, bound=MOST_COUNT, is_whole=True)


def _estimate(scan: Scope, node: Node) -> Measure:
    return msgspec.structs.replace(_plain(scan, node), kind=FLOAT, bound=MOST_COUNT, is_whole=True)


def _sum(scan: Scope, node: Node) -> Measure:
    loose = scan.events(node.inputs[1])
    if node.inputs[1].type != types.FLOAT and loose.bound * MOST_COUNT < MOST_EXACT:
        return Measure("SUM", loose, bound=loose.bound * MOST_COUNT, is_whole=True)
    return _total(scan, node)


def _total(scan: Scope, node: Node) -> Measure:
    measure = _plain(scan, node)
    if measure.kind == COLLECTION:
        measure.statistic = f"ITEM_{measure.statistic}"
    return measure


def _one_of(scan: Scope, node: Node) -> Measure:
    """It gives one of its values, so small ints can stay floats, unless they are a map's items."""
    loose = scan.events(node.inputs[1])
    if loose.bound < math.inf and node.inputs[0].type != types.GROUPS:
        return Measure(node.op[1:].upper(), loose, bound=loose.bound)
    return _plain(scan, node)


def _median(scan: Scope, node: Node) -> Measure:
    half = scan.builder.constant(types.FLOAT, 0.5)
    return msgspec.structs.replace(_plain(scan, node), statistic="QUANTILE", parameter=half)


def _last_k(scan: Scope, node: Node) -> Measure:
    statistic = "LAST_K_DISTINCT" if node.param("distinct") else "LAST_K"
    return msgspec.structs.replace(_plain(scan, node), statistic=statistic)


def _since(scan: Scope, node: Node) -> Measure:
    if scan.is_sweep:  # its rows differ in `now`, so the planner takes the difference afterwards
        return Measure("FIRST" if node.op == ".since_first" else "LAST", scan.times, INT)
    return Measure("MAX" if node.op == ".since_first" else "LAST", _ages(scan))


def _decayed(scan: Scope, node: Node) -> Measure:
    """include/f3l/kernels/decay.h says how an event is weighed."""
    shared, times = scan.builder.shared, scan.times
    half_life = scan.builder.constant(types.INT, node.param("half_life"))
    periods = shared("period", INT, times.node, times, half_life)
    terms = shared("weight", FLOAT, times.node, times, periods, half_life)
    if node.op == ".decayed_sum":
        values = scan.events(node.inputs[1], types.FLOAT)
        terms = shared("multiply", FLOAT, values.node, values, terms)
    return Measure("DECAYED", terms, parameter=half_life, periods=periods)


def _ages(scan: Scope) -> Value:
    return scan.builder.shared("age", FLOAT, scan.times.node, scan.now, scan.times)


# An aggregate that is not here has a statistic of its own name.
_RULES: dict[str, Callable[[Scope, Node], Measure]] = {
    **dict.fromkeys((".count", ".count_distinct"), _count),
    **dict.fromkeys((".min", ".max", ".first", ".last", ".newest", ".mode"), _one_of),
    **dict.fromkeys((".since_first", ".since_last"), _since),
    **dict.fromkeys((".decayed_count", ".decayed_sum"), _decayed),
    ".approx_count_distinct": _estimate,
    ".sum": _sum,
    ".mean": _total,
    ".median": _median,
    ".last_k": _last_k,
}
