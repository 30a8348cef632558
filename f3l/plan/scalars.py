"""Lowers each operator and function to kernels.

Most ints in a catalog are counts. They stay floats for as long as a bound on their size shows that to
be exact, so that a ratio of counts needs no conversion and no check for overflow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from f3l._engine.core import type_of
from f3l.base.durations import CALENDAR_UNITS, SECOND
from f3l.base.limits import INT_MAX, INT_MIN
from f3l.base.zones import zone_offsets
from f3l.graph import types
from f3l.graph.node import Node
from f3l.graph.signatures import resolve
from f3l.plan import constants
from f3l.plan.values import ALWAYS_READY, EVENTS, FLOAT, MOST_COUNT, MOST_EXACT, SLOTS, TEXT, Builder, Value

_INTS = types.list_of(types.INT)


class Call(NamedTuple):
    """One node to lower. `wanted` has the types of its signature's operands."""

    builder: Builder
    node: Node
    number: int
    operands: Sequence[Value]
    wanted: tuple[str, ...]
    inputs: Sequence[int]  # the operands' node numbers

    def converted(self) -> list[Value]:
        given = zip(self.operands, self.node.inputs, self.wanted, strict=True)
        return [self.builder.convert(value, node.type, want) for value, node, want in given]

    def loosely(self) -> list[Value]:
        """`converted`, but ints stay floats if all of them are."""
        ints = [value for value, want in zip(self.operands, self.wanted, strict=True) if want == types.INT]
        if ints and all(value.bound <= MOST_EXACT for value in ints):
            return list(self.operands)
        return self.converted()

    def apply(self, kernel: str, *operands: Value, bound: float | None = None) -> Value:
        """A result in the kind of the node's type, or a whole float with the bound."""
        if bound is not None or self.node.type == types.BOOL:
            return self.builder.apply(
                kernel, FLOAT, self.number, *operands, bound=1.0 if bound is None else bound
            )
        return self.builder.apply(kernel, type_of(self.node.type).kind, self.number, *operands)

    def pick(self, kernel: str, *operands: Value) -> Value:
        """A result that is one of the last two operands."""
        bound = max(operands[-2].bound, operands[-1].bound)
        return self.builder.apply(kernel, operands[-1].kind, self.number, *operands, bound=bound)

    def step(self, kernel: str, *operands: Value) -> Value:
        return self.builder.apply(kernel, FLOAT, self.number, *operands)


def lower_scalar(
    builder: Builder, node: Node, number: int, operands: list[Value], inputs: Sequence[int]
) -> Value:
    if node.op == "literal":
        return _literal(builder, *node.params)
    if node.type == types.FLOAT and node.op in _ON_FLOATS and operands[0].kind == operands[-1].kind == FLOAT:
        return builder.apply(node.op, FLOAT, number, *operands)  # most nodes of most catalogs
    wanted = resolve(node.op, tuple([operand.type for operand in node.inputs])).operands
    return _RULES.get(node.op, _plain)(Call(builder, node, number, operands, wanted, inputs))


def _literal(builder: Builder, type_: str, value: Any) -> Value:
    return builder.whole(value) if type_ == types.INT else builder.constant(type_, value)


def _plain(call: Call) -> Value:
    return call.apply(call.node.op, *call.converted())


def _arithmetic(call: Call) -> Value:
    op, builder = call.node.op, call.builder
    if call.wanted == (types.TIME, types.TIME):
        return call.apply("seconds_between", *call.converted())
    if types.TIME in call.wanted:
        time, seconds = call.converted()[:: 1 if call.wanted[0] == types.TIME else -1]
        return call.apply("add_seconds", time, seconds if op == "add" else call.step("negate", seconds))
    if call.node.type == types.FLOAT:
        return _plain(call)
    bounds = [operand.bound for operand in call.operands]
    bound = math.prod(bounds) if op == "multiply" else sum(bounds)
    if bound < MOST_EXACT and op not in ("floor_divide", "modulo"):
        return call.apply(op, *call.operands, bound=bound)
    return call.apply(op + ("_ints" if len(bounds) > 1 else "_int"), *map(builder.as_int, call.operands))


def _shift(call: Call) -> Value:
    return call.apply("add_ints", *call.converted(), call.builder.constant(types.INT, call.node.param("by")))


def _rounding(call: Call) -> Value:
    if call.node.type == types.INT:
        return call.loosely()[0]
    scale = [call.builder.constant(types.FLOAT, 10.0**digits) for digits in call.node.params]
    return call.apply(call.node.op, *call.converted(), *scale)


def _comparison(call: Call) -> Value:
    return call.apply(call.node.op, *call.loosely())


def _connective(call: Call) -> Value:
    return reduce(lambda a, b: call.apply(call.node.op, a, b), call.converted())


def _choice(call: Call) -> Value:
    return reduce(lambda a, b: call.pick(call.node.op, a, b), call.loosely())


def _if(call: Call) -> Value:
    return call.pick("if", *call.loosely())


def _fallback(call: Call) -> Value:
    return call.pick("if", call.builder.is_ready(call.operands[0], call.inputs[0]), *call.loosely())


def _clip(call: Call) -> Value:
    value, low, high = call.loosely()
    return call.pick("min", call.pick("max", value, low), high)


def _is_null(call: Call) -> Value:
    return call.apply("is_null", *call.operands)


def _cast(call: Call) -> Value:
    (have,), want = call.wanted, call.node.type
    if have == want or (have == types.BOOL and want != types.STR):
        return call.loosely()[0]
    (value,) = call.converted()
    if have == types.BOOL:
        true, false, null = (call.builder.constant(types.STR, text) for text in ("true", "false", None))
        return call.apply("if", value, true, call.apply("if", call.step("not", value), false, null))
    return call.apply(f"{have}_to_{want}".replace("str", "text"), value)


def _bucketize(call: Call) -> Value:
    (value,) = call.loosely()
    borders, beneath_all = call.node.param("borders"), 0
    if value.kind == FLOAT:  # an int that no float holds is crossed where the float below it is
        nearest = [float(border) for border in borders]
        below = (
            x if x <= border else math.nextafter(x, -math.inf)
            for x, border in zip(nearest, borders, strict=True)
        )
        listed = call.builder.constant(types.list_of(types.FLOAT), tuple(below))
    else:
        beneath_all = sum(border < INT_MIN for border in borders)
        whole = (math.floor(border) for border in borders if INT_MIN <= border <= INT_MAX)
        listed = call.builder.constant(_INTS, tuple(whole))
    bucket = call.apply("bucketize", value, listed, bound=len(borders))
    return (
        call.apply("add", bucket, call.builder.whole(beneath_all), bound=len(borders))
        if beneath_all
        else bucket
    )


def _hash(call: Call) -> Value:
    constant = call.builder.constant
    tags = "".join(type_.removeprefix("list[")[0] for type_ in call.wanted)
    settings = [constant(types.INT, call.node.param(name)) for name in ("seed", "buckets")]
    return call.apply("hash", *settings, constant(types.STR, tags), *call.converted())


def _calendar(call: Call) -> Value:
    return call.apply(
        call.node.op, *call.converted(), *_zone(call), bound=2262 if call.node.op == "year" else 31
    )


def _time(call: Call) -> Value:
    return call.builder.constant(types.INT, call.node.param("at"))


def _truncate(call: Call) -> Value:
    unit = call.builder.constant(types.INT, CALENDAR_UNITS[call.node.param("unit")] // SECOND)
    return call.apply("truncate", *call.converted(), *_zone(call), unit)


def _zone(call: Call) -> list[Value]:
    return [call.builder.constant(_INTS, table) for table in zone_offsets(call.node.param("tz"))]


def _lower(call: Call) -> Value:
    capitals, lowered = constants.capitals()
    constant = call.builder.constant
    return call.apply("lower", *call.converted(), constant(_INTS, capitals), constant("list[str]", lowered))


def _len(call: Call) -> Value:
    (value,) = call.converted()
    return call.apply("text_length" if value.kind == TEXT else "length", value, bound=MOST_COUNT)


def _map(call: Call) -> Value:
    if types.key_type(call.node.type) not in (types.INT, types.STR):  # the core loads no such constant
        return call.apply("pair", *call.operands)
    keys, items = (operand.constant for operand in call.operands)
    return call.builder.constant(call.node.type, tuple(zip(keys, items, strict=True)))


def _index(call: Call) -> Value:
    collection, key = call.converted()
    if types.is_list(call.wanted[0]):
        return call.apply("item", collection, key)
    return _looked_up(call, collection, key) or call.apply("entry", collection, key)


def _in(call: Call) -> Value:
    key, items = call.converted()
    is_alike = call.wanted[0] == types.item_type(call.wanted[1])
    return (is_alike and _looked_up(call, items, key)) or call.apply("in", key, items)


def _looked_up(call: Call, collection: Value, key: Value) -> Value | None:
    """Where one request's collection meets every candidate's key."""
    if collection.frame is not SLOTS or collection.node == ALWAYS_READY or key.frame in (SLOTS, EVENTS):
        return None
    bound = 1.0 if call.node.type == types.BOOL else math.inf
    return call.builder.look_up(collection, key, type_of(call.node.type).kind, call.number, bound)


def _counted(call: Call) -> Value:
    return call.apply(call.node.op, *call.converted(), bound=MOST_COUNT)


def _cosine(call: Call) -> Value:
    a, b = call.converted()
    shared = call.builder.shared
    norms = [shared("sqrt", FLOAT, each.node, shared("dot", FLOAT, each.node, each, each)) for each in (a, b)]
    return call.apply("divide", call.step("dot", a, b), call.step("multiply", *norms))


_ARITHMETIC = ("add", "subtract", "multiply", "floor_divide", "modulo", "negate", "abs")
_ON_FLOATS = {*_ARITHMETIC, "divide", "power", "log", "log1p", "exp", "sqrt"}

# An op that is not here has a kernel of its own name.
_RULES: dict[str, Callable[[Call], Value]] = {
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    **dict.fromkeys(("floor", "ceil", "round"), _rounding),
    **dict.fromkeys(("equal", "not_equal", "less", "less_equal"), _comparison),
    **dict.fromkeys(("and", "or"), _connective),
    **dict.fromkeys(("min", "max", "coalesce"), _choice),
    **dict.fromkeys(("int", "float", "str"), _cast),
    **dict.fromkeys(("hour", "weekday", "day", "month", "year"), _calendar),
    **dict.fromkeys(("overlap", "index_of"), _counted),
    "time": _time,
    "map": _map,
    "truncate": _truncate,
    "shift": _shift,
    "if": _if,
    "fallback": _fallback,
    "clip": _clip,
    "is_null": _is_null,
    "bucketize": _bucketize,
    "hash": _hash,
    "lower": _lower,
    "len": _len,
    "index": _index,
    "in": _in,
    "cosine": _cosine,
}
