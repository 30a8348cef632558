"""Says why operands don't fit an operator or a builtin, and what to write instead."""

from __future__ import annotations

from f3l.base.errors import GraphError, TypeMismatch
from f3l.graph import types
from f3l.graph.node import Node
from f3l.graph.ops import Op
from f3l.graph.params import REQUIRED
from f3l.language.lexer import Passage
from f3l.language.operations.arguments import operand_count
from f3l.language.operations.values import Value, type_of
from f3l.language.syntax import Call

_LONGEST_SHOWN = 60  # characters of an argument that a message repeats


def events_hint(operands: tuple[Value, ...]) -> str:
    has_events = any(type_of(operand) in types.SELECTIONS for operand in operands)
    return "; events need an aggregate first, such as .count()" if has_events else ""


def list_error(error: GraphError) -> str:
    return "a list's items must be scalars of one type" if isinstance(error, TypeMismatch) else str(error)


def operator_error(symbol: str, operands: tuple[Value, ...], error: GraphError) -> str:
    if not isinstance(error, TypeMismatch):
        return str(error)
    given = list(map(type_of, operands))
    if symbol == "list":
        message = list_error(error)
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


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def items_of(value: Value, written: str) -> str:
    return f"values({written})" if types.is_map(type_of(value)) else written


def call_on_items(op: Op) -> str:
    """The step or the aggregate as it is written for items that are named `x`."""
    more = ", ..." * any(param.default is REQUIRED for param in op.params)
    return f".{op.written}({'...' if op.kind == 'step' else 'x' + more})"


def _over_items(op: Op, operand: Value, written: str) -> str | None:
    """How to take an aggregate of the items of a list or a map, where that is what the operand is."""
    type_ = type_of(operand)
    if not isinstance(operand, Node) or not (types.is_list(type_) or types.is_map(type_)):
        return None
    if not (op.signatures[0].startswith("T") or types.item_type(type_) in types.NUMERIC):
        return None
    items, aggregate = items_of(operand, written), call_on_items(op)
    if operand.source_id is not None:
        vectors = "only sum and mean take whole vectors; " * op.needs_time
        return f"{vectors}for the items of all events, write .explode(x = {items}){aggregate}"
    return f"for its items, write each(x = {items}){aggregate}"


def call_error(op: Op, inputs: tuple[Value, ...], error: GraphError, call: Call, passage: Passage) -> str:
    if not isinstance(error, TypeMismatch):
        return str(error)
    operands = inputs[op.name.startswith(".") :]
    is_extreme = op.name in ("min", "max")
    if op.name == ".group_by" and len(operands) > 1:
        return "group_by takes one key; for several, group by hash(a, b)"
    if len(operands) == 1 and (is_extreme or (op.kind == "aggregate" and operand_count(op.name))):
        written = shortened(passage.argument_at(call.starts[0]))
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
