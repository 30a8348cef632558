"""What each operator, function, step and aggregate of the language is in the graph."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from f3l.base.durations import SECOND
from f3l.base.errors import GraphError, TypeMismatch
from f3l.base.limits import INT_MAX, INT_MIN, MAX_NODES
from f3l.graph import types
from f3l.graph.checks import ONLY_A_COLUMN
from f3l.graph.maker import literal, make
from f3l.graph.node import Node
from f3l.graph.notation import INFIX
from f3l.graph.notation import literal as literal_text
from f3l.graph.ops import OPS, Op
from f3l.graph.params import REQUIRED, Param
from f3l.language.diagnostics import Problem, quoted, suggestion
from f3l.language.lexer import Passage, Position
from f3l.language.syntax import Call, Constant, Duration, Scalar


class Lookup(NamedTuple):
    """A source under keys that read an event, until a column follows."""

    source: Node
    keys: tuple[Node, ...]


# A duration stays one for as long as possible, since only its use says what it becomes.
Value = Node | Duration | Lookup

FUNCTIONS = {name: op for name, op in OPS.items() if op.kind == "function" or name == "each"}
METHODS = {
    name[1:]: op for name, op in OPS.items() if name[0] == "." and name != ".newest" and not op.variant
}

_VARIANTS = {op.variant.of: (op.name, op.variant.params) for op in OPS.values() if op.variant}
_LONGEST_SHOWN = 60  # characters of an argument that a message repeats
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
        return self._literal(_plain(value))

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
            inputs, params = _bind(op, call, arguments, passage)
            own, more = params[: len(op.params)], params[len(op.params) :]
            try:
                if more and more[0]:
                    known = _MAKERS[_VARIANTS[op.name][0]](self, inputs, *own, *more)
                else:
                    known = self.node(op.name, inputs, own)
            except GraphError as error:
                message = _call_error(op, inputs, error, call, passage)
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
                raise GraphError(f"this map has the key {_shortened(literal_text(key))} twice")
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
    """Parts the arguments into the node's inputs and its parameters, and then any that its variant adds."""
    if not (op.params or call.keywords):
        return arguments, ()
    name = op.written
    more = _VARIANTS[op.name][1] if op.name in _VARIANTS else ()
    events = arguments[: call.is_method]
    given = [
        (value, Position(passage, at))
        for value, at in zip(arguments[len(events) :], call.starts, strict=True)
    ]
    unnamed = len(given) - len(call.keywords)
    count = min(unnamed, _operand_count(op.name)) if op.params and op.signatures else unnamed
    if unnamed > count + len(op.params):
        raise Problem(f"{name} takes at most {argument_count(count + len(op.params))}", given[-1][1])

    names = [param.name for param in (*op.params, *more)]
    by_name = dict(zip(names, given[count:unnamed], strict=False))
    for keyword, (value, position) in zip(call.keywords, given[unnamed:], strict=True):
        if keyword in by_name:
            raise Problem(f"{quoted(keyword)} is given twice", position)
        if keyword not in names:
            hint = "; to compare, write '=='" if name == "where" else suggestion(keyword, names)
            hint = hint or (f"; it has {_listed(names)}" if names else "")
            raise Problem(f"{name} has no parameter {quoted(keyword)}{hint}", position)
        by_name[keyword] = (value, position)

    if more and more[0].name not in by_name:
        if stray := next((param.name for param in more if param.name in by_name), None):
            message = f"the {quoted(stray)} of {name} needs an {quoted(more[0].name)} too: {more[0].wanted}"
            raise Problem(message, by_name[stray][1])
        more = ()

    params = []
    for param in (*op.params, *more):
        if param.name in by_name:
            params.append(_parameter(name, param, *by_name[param.name]))
        elif param.default is REQUIRED:
            message = f"{name} needs its {quoted(param.name)}: {param.wanted}"
            raise Problem(message, Position(passage, call.at))
        else:
            params.append(param.default)
    return (*events, *(value for value, _ in given[:count])), tuple(params)


def _listed(names: list[str]) -> str:
    *others, last = map(quoted, names)
    return f"{', '.join(others)} and {last}" if others else last


@cache
def _operand_count(op: str) -> int:
    """In its first signature, which must have no map."""
    operands = OPS[op].signatures[0].partition("->")[0].strip()
    return operands.count(",") + 1 if operands else 0


def _parameter(op: str, param: Param, argument: Value, position: Position) -> Any:
    value = literal_value(argument)
    if param.kind == "float" and type(value) in (int, float):
        value = float(value)
    elif param.kind == "time" and value is not REQUIRED:
        value = _nanoseconds(value, position) if type(value) is str else None
    if isinstance(argument, Duration) != (param.kind == "duration"):
        fits = False
    else:
        value = argument.nanoseconds if isinstance(argument, Duration) else value
        fits = value is not REQUIRED and param.accepts(value)
    if not fits:
        hint = "; it must be a literal, not computed" if value is REQUIRED else ""
        raise Problem(f"the {quoted(param.name)} of {op} must be {param.wanted}{hint}", position)
    return value


def _nanoseconds(text: str, position: Position) -> int | None:
    # These bring in NumPy, which few builds need.
    from f3l.tables.convert.instants import from_iso
    from f3l.tables.mismatch import Unfit

    try:
        return from_iso(text)
    except Unfit as unfit:
        raise Problem(unfit.reason, position) from None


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


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def _over_items(op: Op, operand: Value, written: str) -> str | None:
    """How to take an aggregate of the items of a list or a map, where that is what the operand is."""
    type_, name = type_of(operand), op.written
    if not isinstance(operand, Node) or not (types.is_list(type_) or types.is_map(type_)):
        return None
    if not (op.signatures[0].startswith("T") or types.item_type(type_) in types.NUMERIC):
        return None
    items = f"values({written})" if types.is_map(type_) else written
    aggregate = f".{name}(x{', ...' * any(param.default is REQUIRED for param in op.params)})"
    if operand.source_id is not None:
        vectors = "only sum and mean take whole vectors; " * op.needs_time
        return f"{vectors}for the items of all events, write .explode(x = {items}){aggregate}"
    return f"for its items, write each(x = {items}){aggregate}"


def _call_error(op: Op, inputs: tuple[Value, ...], error: GraphError, call: Call, passage: Passage) -> str:
    if not isinstance(error, TypeMismatch):
        return str(error)
    operands = inputs[op.name.startswith(".") :]
    is_extreme = op.name in ("min", "max")
    if op.name == ".group_by" and len(operands) > 1:
        return "group_by takes one key; for several, group by hash(a, b)"
    if len(operands) == 1 and (is_extreme or (op.kind == "aggregate" and _operand_count(op.name))):
        written = _shortened(passage.argument_at(call.starts[0]))
        hint = _over_items(op, operands[0], written)
        if is_extreme and hint:
            return f"{op.name}({written}) has one {type_of(operands[0])}, not two values or more; {hint}"
        if is_extreme:
            return f"{op.name} takes two values or more; over events, write events.{op.name}(x)"
        if hint:
            return f"{error}; {hint}"
    legend = "; every T is the same scalar type" if "(T" in str(error) or "[T]" in str(error) else ""
    legend = "; every A is the same type" if "(A" in str(error) else legend
    return str(error) + (events_hint(operands) or legend)
