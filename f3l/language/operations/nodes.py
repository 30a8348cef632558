"""What each operator, function, step and aggregate of the language is in the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from f3l.base.errors import GraphError, TypeMismatch
from f3l.base.limits import INT_MAX, INT_MIN, MAX_NODES
from f3l.graph import types
from f3l.graph.checks import ONLY_A_COLUMN
from f3l.graph.maker import literal, make
from f3l.graph.node import Node
from f3l.graph.notation import INFIX
from f3l.graph.notation import literal as literal_text
from f3l.graph.ops import Op
from f3l.graph.params import REQUIRED
from f3l.language.diagnostics import Problem
from f3l.language.lexer import Passage, Position
from f3l.language.operations.arguments import VARIANTS, bind
from f3l.language.operations.messages import call_error, list_error, operator_error, shortened
from f3l.language.operations.values import Lookup, Value, literal_value, plain, type_of
from f3l.language.syntax import Call, Constant, Duration

_OPERATORS = {symbol: op for op, symbol in INFIX.items()}
_MIRRORED = {">": "less", ">=": "less_equal"}


class Operations:
    """Makes nodes, one object for each ID. A catalog repeats itself, so every answer is remembered."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._known: dict[object, Value] = {}

    def node(self, op: str, inputs: tuple[Value, ...] = (), params: tuple[Any, ...] = ()) -> Node:
        """Raises `GraphError`."""
        node = make(op, tuple(map(self.as_node, inputs)), params)
        # A chain of `where` is one `and` that grows, at a cost that is quadratic until it is stopped.
        widest = node.inputs[1] if node.op == ".where" else node
        widest = widest.inputs[1] if widest.op == "of_candidate" else widest
        if widest.op in ("and", "or") and len(widest.inputs) >= MAX_NODES:
            raise GraphError(f"a feature may have at most {MAX_NODES:,} nodes")
        return self.nodes.setdefault(node.id, node)

    def as_node(self, value: Value) -> Node:
        """Raises `GraphError`."""
        if isinstance(value, Node):
            return value
        if isinstance(value, Lookup):
            raise GraphError(ONLY_A_COLUMN)
        return self._literal(plain(value))

    def constant(self, constant: Constant, passage: Passage, at: int) -> Value:
        known = self._known.get(constant.text)
        if known is None:
            value = constant.value
            try:
                known = value if isinstance(value, Duration) else self._literal(plain(value))
            except GraphError as error:
                raise Problem(list_error(error), Position(passage, at)) from None
            self._known[constant.text] = known
        return known

    def operator(self, symbol: str, operands: tuple[Value, ...], passage: Passage, at: int) -> Value:
        known = self._known.get((symbol, operands))
        if known is None:
            try:
                known = self._known[symbol, operands] = self._operator(symbol, operands)
            except GraphError as error:
                raise Problem(operator_error(symbol, operands, error), Position(passage, at)) from None
        return known

    def call(self, op: Op, call: Call, arguments: tuple[Value, ...], passage: Passage) -> Value:
        """A builtin's result. A method's events are its first argument."""
        key = (op.name, call.keywords, arguments)
        known = self._known.get(key)
        if known is None:
            inputs, params = bind(op, call, arguments, passage)
            own, more = params[: len(op.params)], params[len(op.params) :]
            try:
                if more and more[0]:
                    known = _MAKERS[VARIANTS[op.name][0]](self, inputs, *own, *more)
                else:
                    known = self.node(op.name, inputs, own)
            except GraphError as error:
                message = call_error(op, inputs, error, call, passage)
                raise Problem(message, Position(passage, call.at)) from None
            self._known[key] = known
        return known

    def _literal(self, value: object) -> Node:
        node = literal(value)
        return self.nodes.setdefault(node.id, node)

    def _operator(self, symbol: str, operands: tuple[Value, ...]) -> Value:
        if symbol in ("+", "-"):
            if len(operands) == 1:
                return self._signed(symbol, operands[0])
            time, by = operands[::-1] if symbol == "+" and isinstance(operands[0], Duration) else operands
            if isinstance(by, Duration) and type_of(time) == types.TIME:
                if abs(by.nanoseconds) > INT_MAX:
                    raise GraphError("a time can be moved by less than 292 years")
                return self.node("shift", (time,), (by.nanoseconds if symbol == "+" else -by.nanoseconds,))
        elif symbol in _MIRRORED:
            return self.node(_MIRRORED[symbol], operands[::-1])
        elif symbol == "not in":
            return self.node("not", (self.node("in", operands),))
        elif symbol == "if":
            then, condition, otherwise = operands
            return self.node("if", (condition, then, otherwise))
        elif symbol == "list":
            items = [self.as_node(operand) for operand in operands]
            if all(item.op == "literal" and not types.is_list(item.type) for item in items):
                return self._literal(tuple([item.params[1] for item in items]))
        elif symbol == "map":
            return self._map(operands[::2], operands[1::2])
        return self.node(_OPERATORS.get(symbol, symbol), operands)

    def _map(self, keys: tuple[Value, ...], items: tuple[Value, ...]) -> Node:
        if not keys:
            raise GraphError("an empty map has no type; write null, in which every key gives null too")
        listed_keys, listed_items = self._map_part("keys", keys), self._map_part("values", items)
        entries = {}
        for key, item in zip(listed_keys, listed_items, strict=True):
            if key is None:
                raise GraphError("a map's key can't be null")
            if key in entries:
                raise GraphError(f"this map has the key {shortened(literal_text(key))} twice")
            entries[key] = item
        if all(item is None for item in listed_items):
            raise GraphError("a map's values can't all be null, since they give it its type")
        return self.node("map", tuple(map(self._literal, zip(*sorted(entries.items()), strict=True))))

    def _map_part(self, part: str, given: tuple[Value, ...]) -> tuple[Any, ...]:
        """The keys or the values, converted to one type as a list's items are."""
        listed = tuple(map(literal_value, given))
        for number, (value, one) in enumerate(zip(listed, given, strict=True), 1):
            if value is REQUIRED or isinstance(value, tuple):
                wrong = "is computed" if value is REQUIRED else f"is {type_of(one)}"
                raise GraphError(
                    f"a map's {part} must be numbers, text or bools, written as literals, "
                    f"and that of entry {number} {wrong}"
                )
        try:
            return tuple(literal(listed).params[1])
        except TypeMismatch:
            found = dict.fromkeys(type_of(one) for one in given if type_of(one) != types.NULL)
            raise GraphError(f"a map's {part} must be of one type, not {' and '.join(found)}") from None

    def _signed(self, sign: str, given: Value) -> Value:
        operand = given if isinstance(given, Duration) else self.as_node(given)
        if isinstance(operand, Duration):
            return operand if sign == "+" else Duration(-operand.nanoseconds)
        negated = self.node("negate", (operand,))
        if sign == "+":
            return operand
        # So `-x` is the same with a let or a loop variable as with its literal written out.
        if (
            operand.op == "literal"
            and operand.type in (types.INT, types.FLOAT)
            and operand.params[1] != INT_MIN
        ):
            return self._literal(-operand.params[1])
        return negated


def _aligned_window(
    operations: Operations, inputs: tuple[Value, ...], length: int, offset: int, align: str, tz: str
) -> Node:
    start = operations.node("truncate", (operations.node("now"),), (align, tz))
    return operations.node(".aligned_window", (*inputs, start), (length, offset))


def _last_k_with_nulls(
    operations: Operations, inputs: tuple[Value, ...], k: int, distinct: bool, keep_nulls: bool
) -> Node:
    if distinct:
        raise GraphError(
            "last_k takes distinct=true or keep_nulls=true, not both: "
            "nulls are kept so that lists line up, which dropping repeats would undo"
        )
    return operations.node(".last_k_with_nulls", inputs, (k,))


# Each variant's node, from the operands and all the parameters that were written.
_MAKERS: dict[str, Callable[..., Node]] = {
    ".aligned_window": _aligned_window,
    ".last_k_with_nulls": _last_k_with_nulls,
}
