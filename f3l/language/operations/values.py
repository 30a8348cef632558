"""What an expression is worth while it is compiled, and the builtins that can be called on that."""

from __future__ import annotations

from typing import Any, NamedTuple

from f3l.base.durations import SECOND
from f3l.graph import types
from f3l.graph.node import Node
from f3l.graph.ops import OPS
from f3l.graph.params import REQUIRED
from f3l.language.syntax import Duration, Scalar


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


def type_of(value: Value) -> str:
    if isinstance(value, Node):
        return value.type
    return "duration" if isinstance(value, Duration) else types.EVENTS


def literal_value(value: Value) -> Any:
    """What a literal holds, a duration in seconds, or `REQUIRED` for anything that is computed."""
    if isinstance(value, Duration):
        return plain(value)
    return value.params[1] if isinstance(value, Node) and value.op == "literal" else REQUIRED


def plain(value: Scalar | tuple[Scalar, ...]) -> object:
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.nanoseconds / SECOND if isinstance(value, Duration) else value
