"""What each operator, function, step and aggregate of the language is in the graph."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from f3l.base.durations import SECOND
from f3l.base.errors import GraphError, TypeMismatch
from f3l.base.limits import INT_MAX, INT_MIN, MAX_NODES
from f3l.graph import types
from f3l.graph.checks import ONLY_A_COLUMN
from f3l.graph.maker import literal, make
from f3l.graph.node import Node
from f3l.graph.notation import INFIX
from f3l.graph.ops import OPS, Op
from f3l.graph.params import REQUIRED, ZONE, Param, calendar_unit
from f3l.language.diagnostics import Problem, quoted, suggestion
from f3l.language.lexer import Passage, Position
from f3l.language.syntax import Call, Constant, Duration, Scalar


class Lookup(NamedTuple):
    """A source under keys that read an event, until a column follows."""

    source: Node
    keys: tuple[Node, ...]


# A duration stays one for as long as possible, since only its use says what it becomes.
Value = Node | Duration | Lookup

_WRITTEN_OTHERWISE = (".newest", ".aligned_window")
FUNCTIONS = {name: op for name, op in OPS.items() if op.kind == "function" or name == "each"}
METHODS = {name[1:]: op for name, op in OPS.items() if name[0] == "." and name not in _WRITTEN_OTHERWISE}

_ALIGNED = replace(OPS[".window"], params=(*OPS[".window"].params, calendar_unit("align"), ZONE))
_OPERATORS = {symbol: op for op, symbol in INFIX.items()}
_MIRRORED = {">": "less", ">=": "less_equal"}


class Operations:
    """Makes nodes, one object for each ID. A catalog repeats itself, so every answer is remembered."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._known: dict[object, Value] = {}

    def node(self, op: str, inputs: tuple[Value, ...] = (), params: tuple[Any, ...] = ()) -> Node:
        """Raises `GraphError`."""
        node = make(op, tuple([self.as_node(value) for value in inputs]), params)
        # A chain of `where` is one `and` that grows, at a cost that is quadratic until it is stopped.
        widest = node.inputs[1] if node.op == ".where" else node
        if widest.op in ("and", "or") and len(widest.inputs) >= MAX_NODES:
            raise GraphError(f"a feature may have at most {MAX_NODES:,} nodes")
        return self.nodes.setdefault(node.id, node)

    def as_node(self, value: Value) -> Node:
        """Raises `GraphError`."""
        if isinstance(value, Lookup):
            raise GraphError(ONLY_A_COLUMN)
        return value if isinstance(value, Node) else self._literal(_plain(value))

    def constant(self, constant: Constant, passage: Passage, at: int) -> Value:
        known = self._known.get(constant.text)
        if known is None:
            value = constant.value
            try:
                known = value if isinstance(value, Duration) else self._literal(_plain(value))
            except GraphError as error:
                raise Problem(_list_error(error), Position(passage, at)) from None
            self._known[constant.text] = known
        return known

    def operator(self, symbol: str, operands: tuple[Value, ...], passage: Passage, at: int) -> Value:
        known = self._known.get((symbol, operands))
        if known is None:
            try:
                known = self._known[symbol, operands] = self._operator(symbol, operands)
            except GraphError as error:
                raise Problem(_operator_error(symbol, operands, error), Position(passage, at)) from None
        return known

    def call(self, op: Op, call: Call, arguments: tuple[Value, ...], passage: Passage) -> Value:
        """A builtin's result. A method's events are its first argument."""
        key = (op.name, call.keywords, arguments)
        known = self._known.get(key)
        if known is None:
            is_aligned = op.name == ".window" and "align" in call.keywords
            inputs, params = _bind(_ALIGNED if is_aligned else op, call, arguments, passage)
            try:
                if is_aligned:
                    start = self.node("truncate", (self.node("now"),), params[2:])
                    op, inputs, params = OPS[".aligned_window"], (*inputs, start), params[:2]
                known = self._known[key] = self.node(op.name, inputs, params)
            except GraphError as error:
                raise Problem(_call_error(op, inputs, error), Position(passage, call.at)) from None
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
        return self.node(_OPERATORS.get(symbol, symbol), operands)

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


def type_of(value: Value) -> str:
    if isinstance(value, Node):
        return value.type
    return "duration" if isinstance(value, Duration) else types.EVENTS


def literal_value(value: Value) -> Any:
    """What a literal holds, a duration in seconds, or `REQUIRED` for anything that is computed."""
    if isinstance(value, Duration):
        return _plain(value)
    return value.params[1] if isinstance(value, Node) and value.op == "literal" else REQUIRED


def argument_count(count: int) -> str:
    return "1 argument" if count == 1 else f"{count or 'no'} arguments"


def _plain(value: Scalar | tuple[Scalar, ...]) -> object:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.nanoseconds / SECOND if isinstance(value, Duration) else value


def _bind(
    op: Op, call: Call, arguments: tuple[Value, ...], passage: Passage
) -> tuple[tuple[Value, ...], tuple[Any, ...]]:
    """Parts the arguments into the node's inputs and its parameters."""
    name = op.name.lstrip(".")
    events = arguments[: call.is_method]
    given = [
        (value, Position(passage, at))
        for value, at in zip(arguments[len(events) :], call.starts, strict=True)
    ]
    unnamed = len(given) - len(call.keywords)
    count = min(unnamed, _operand_count(op)) if op.params and op.signatures else unnamed
    if unnamed > count + len(op.params):
        raise Problem(f"{name} takes at most {argument_count(count + len(op.params))}", given[-1][1])

    names = [param.name for param in op.params]
    by_name = dict(zip(names, given[count:unnamed], strict=False))
    for keyword, (value, position) in zip(call.keywords, given[unnamed:], strict=True):
        if keyword in by_name:
            raise Problem(f"{quoted(keyword)} is given twice", position)
        if keyword not in names:
            hint = "; to compare, write '=='" if name == "where" else suggestion(keyword, names)
            hint = hint or (f"; it has {' and '.join(map(quoted, names))}" if names else "")
            raise Problem(f"{name} has no parameter {quoted(keyword)}{hint}", position)
        by_name[keyword] = (value, position)

    params = []
    for param in op.params:
        if param.name in by_name:
            params.append(_parameter(name, param, *by_name[param.name]))
        elif param.default is REQUIRED:
            message = f"{name} needs its {quoted(param.name)}: {param.wanted}"
            raise Problem(message, Position(passage, call.at))
        else:
            params.append(param.default)
    return (*events, *(value for value, _ in given[:count])), tuple(params)


def _operand_count(op: Op) -> int:
    """Of an op with parameters, whose operands are scalars."""
    operands = op.signatures[0].partition("->")[0].strip()
    return operands.count(",") + 1 if operands else 0


def _parameter(op: str, param: Param, argument: Value, position: Position) -> Any:
    value = literal_value(argument)
    if param.kind == "float" and type(value) in (int, float):
        value = float(value)
    if isinstance(argument, Duration) != (param.kind == "duration"):
        fits = False
    else:
        value = argument.nanoseconds if isinstance(argument, Duration) else value
        fits = value is not REQUIRED and param.accepts(value)
    if not fits:
        hint = "; it must be a literal, not computed" if value is REQUIRED else ""
        raise Problem(f"the {quoted(param.name)} of {op} must be {param.wanted}{hint}", position)
    return value


def events_hint(operands: tuple[Value, ...]) -> str:
    has_events = any(type_of(operand) in types.SELECTIONS for operand in operands)
    return "; events need an aggregate first, such as .count()" if has_events else ""


def _list_error(error: GraphError) -> str:
    return "a list's items must be scalars of one type" if isinstance(error, TypeMismatch) else str(error)


def _operator_error(symbol: str, operands: tuple[Value, ...], error: GraphError) -> str:
    if not isinstance(error, TypeMismatch):
        return str(error)
    given = list(map(type_of, operands))
    if symbol == "list":
        message = _list_error(error)
    elif symbol == "index":
        message = f"{given[0]} can't be indexed by {given[1]}"
    elif symbol == "if" and given[1] not in (types.BOOL, types.NULL):
        message = f"the condition of 'if' must be bool, not {given[1]}"
    elif symbol == "if":
        message = f"'if' needs values of one type on both sides, not {given[0]} and {given[2]}"
    elif symbol in ("and", "or", "not"):
        wrong = next(type_ for type_ in given if type_ not in (types.BOOL, types.NULL))
        message = f"'{symbol}' takes bool, not {wrong}"
    else:
        message = f"'{symbol}' can't be applied to {' and '.join(given)}"
        if set(given) == {types.TIME, types.INT} and symbol in ("+", "-"):
            message += "; write a duration, such as 7d"
    return message + events_hint(operands)


def _call_error(op: Op, inputs: tuple[Value, ...], error: GraphError) -> str:
    if not isinstance(error, TypeMismatch):
        return str(error)
    operands = inputs[op.name.startswith(".") :]
    if op.name in ("min", "max") and len(operands) == 1:
        return f"{op.name} takes two values or more; over events, write events.{op.name}(x)"
    legend = "; every T is the same scalar type" if "(T" in str(error) or "[T]" in str(error) else ""
    legend = "; every A is the same type" if "(A" in str(error) else legend
    return str(error) + (events_hint(operands) or legend)
