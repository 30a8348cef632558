"""Nodes. `make` is the only way to get one, so every node is checked and in normal form."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from f3l.base.errors import GraphError, TypeMismatch
from f3l.base.turns import in_turns
from f3l.graph import identity, types
from f3l.graph.ops import OPS, Op
from f3l.graph.params import is_literal
from f3l.graph.signatures import fits, resolve

_by_id = attrgetter("id")


class Node(msgspec.Struct, frozen=True, eq=False, gc=False):
    """One operation on other nodes. Equal nodes may be distinct objects: compare their IDs."""

    id: str
    op: str
    params: tuple[Any, ...]  # in the op table's order
    inputs: tuple[Node, ...]
    type: str
    per_candidate: bool
    source_id: str | None  # of the source whose events it selects, or has a value for each of
    derived: bool  # an aggregate or an extern lies beneath, so no step may read it
    timed: bool  # events that have a time
    weight: int  # bytes hashed for the ID

    def param(self, name: str) -> Any:
        return self.params[[param.name for param in OPS[self.op].params].index(name)]

    def __repr__(self) -> str:
        return f"<Node {self.id[:8]} {self.op} {self.params!r}: {self.type}>"


def make(op: str, inputs: tuple[Node, ...] = (), params: tuple[Any, ...] = ()) -> Node:
    """The node for `op`, with every parameter given. Raises `GraphError` where there is none.

    A step or an aggregate takes its events first. A `column` takes its `source`, and a `source`
    takes the fields that its `keys` columns must equal.
    """
    definition = OPS[op]
    if params or definition.params:
        _check_params(definition, params)
    if op in ("and", "or"):
        flat = (part for node in inputs for part in (node.inputs if node.op == op else (node,)))
        inputs = tuple({part.id: part for part in flat}.values())
    elif op == "in" and len(inputs) == 2:
        inputs = (inputs[0], _in_any_order(inputs[1]))
    elif op == "literal":
        params = (params[0], _without_negative_zero(params[1]))
    elif op == "source" and len(inputs) == len(params[1]):
        keys = sorted(zip(params[1], inputs, strict=True), key=lambda pair: pair[0])
        params = (params[0], tuple(column for column, _ in keys), *params[2:])
        inputs = tuple(field for _, field in keys)
    elif op in (".where", ".window") and inputs and inputs[0].op == ".where":
        _type_of(definition, inputs, params)
        events, condition = inputs[0].inputs
        if op == ".where":
            return make(op, (events, make("and", (condition, inputs[1]))))
        return make(".where", (make(op, (events,), params), condition))

    type_ = _type_of(definition, inputs, params)
    if definition.commutative:
        inputs = tuple(sorted(inputs, key=_by_id))
    encoded = identity.encode_node(op, params, [node.id for node in inputs])
    id_ = identity.digest(encoded)
    per_candidate = op == "field" and params[0] == "candidate"
    derived = op == "extern" or definition.kind == "aggregate"
    source_id = id_ if op == "source" else None
    for node in inputs:
        per_candidate |= node.per_candidate
        derived |= node.derived
        if node.source_id is not None:
            if source_id not in (None, node.source_id):
                raise GraphError("an expression can read the columns of only one source")
            source_id = node.source_id
    if definition.kind == "aggregate":
        source_id = None
    elif derived and source_id is not None:
        raise GraphError(_NESTED)
    timed = params[2] is not None if op == "source" else definition.kind == "step" and inputs[0].timed
    return Node(id_, op, params, inputs, type_, per_candidate, source_id, derived, timed, len(encoded))


def literal(value: Any) -> Node:
    """The node for None, a bool, an int, a float, a str, or a tuple of them for a list."""
    if type(value) is not tuple:
        return make("literal", (), (_literal_type(value), value))
    given = tuple({_literal_type(item): None for item in value if item is not None})
    if not given:
        return make("literal", (), (types.list_of(types.NULL), value))
    type_ = resolve("list", given).result
    if types.item_type(type_) == types.FLOAT:
        if any(type(item) is int and (item.bit_length() > 64 or float(item) != item) for item in value):
            raise GraphError("this list mixes floats with an int that no float holds exactly")
        value = tuple(None if item is None else float(item) for item in value)
    return make("literal", (), (type_, value))


def in_dependency_order(outputs: Iterable[Node], most: int = sys.maxsize) -> list[Node]:
    """The outputs and all that they read, each ID once, inputs first. Raises `GraphError` past `most`."""
    ordered: list[Node] = []
    seen: set[str] = set()
    path: list[tuple[Node | None, Iterator[Node]]] = [(None, in_turns(outputs))]
    while path:
        for node in path[-1][1]:
            if node.id not in seen:
                seen.add(node.id)
                if len(seen) > most:
                    raise GraphError(f"a feature may have at most {most:,} nodes")
                path.append((node, iter(node.inputs)))
                break
        else:
            if (finished := path.pop()[0]) is not None:
                ordered.append(finished)
    return ordered


_NESTED = "an aggregate or an extern can't be used inside a step or another aggregate"


def _literal_type(value: Any) -> str:
    return types.NULL if value is None else type(value).__name__


def _without_negative_zero(value: Any) -> Any:
    if type(value) is tuple:
        return tuple([item + 0.0 if type(item) is float else item for item in value])
    return value + 0.0 if type(value) is float else value


def _in_any_order(items: Node) -> Node:
    if items.op == "list":
        return make("list", tuple(sorted(items.inputs, key=_by_id)))
    if items.op == "literal" and types.is_list(items.type):
        ordered = tuple(sorted(items.params[1], key=lambda item: (item is None, item)))
        return make("literal", (), (items.type, ordered))
    return items


def _check_params(op: Op, params: tuple[Any, ...]) -> None:
    if len(params) != len(op.params):
        raise GraphError(f"{op.name.lstrip('.')} has {len(op.params)} parameters, not {len(params)}")
    for param, value in zip(op.params, params, strict=True):
        if not param.accepts(value):
            raise GraphError(f"{param.name} must be {param.wanted}")


def _type_of(op: Op, inputs: tuple[Node, ...], params: tuple[Any, ...]) -> str:
    if op.kind == "input":
        return _input_type(op.name, inputs, params)
    given = tuple([node.type for node in inputs])
    if op.kind in ("operator", "function"):
        return resolve(op.name, given).result

    name = op.name.lstrip(".")
    grouped = given[:1] == (types.GROUPS,)
    if grouped and op.kind == "step":
        raise GraphError(f"an aggregate must follow group_by, not {name}")
    if not grouped and given[:1] != (types.EVENTS,):
        raise GraphError(f"{name} needs a source's events")
    if op.needs_time and not inputs[0].timed:
        raise GraphError(f"{name} needs events with a time, and this source is static")
    for operand in inputs[1:]:
        if operand.derived:
            raise GraphError(_NESTED)
    result = resolve(op.name, given[1:]).result
    if not grouped:
        return result
    if result not in types.SCALARS:
        raise GraphError(f"the aggregate after group_by must give a scalar, not {result}")
    return types.map_of(resolve(".group_by", (inputs[0].inputs[1].type,)).operands[0], result)


def _input_type(op: str, inputs: tuple[Node, ...], params: tuple[Any, ...]) -> str:
    if op == "source":
        _check_source(inputs, *params[1:])
        return types.EVENTS
    if op == "extern":
        name, _, takes, gives = params
        given = [node.type for node in inputs]
        if len(given) != len(takes) or not all(map(fits, given, takes)):
            raise TypeMismatch(f"{name} takes ({', '.join(takes)}), not ({', '.join(given)})")
        if not takes:
            raise GraphError("an extern needs at least one argument")
        return str(gives)
    if [node.op for node in inputs] != (["source"] if op == "column" else []):
        raise GraphError(f"{op} has the wrong inputs")
    if op == "literal":
        if not is_literal(params[1], params[0]):
            raise GraphError(f"this literal does not fit the type {params[0]}")
        return str(params[0])
    return types.TIME if op == "now" else types.value_type(params[-1])


def _check_source(fields: tuple[Node, ...], keys: tuple[str, ...], *times: str | None) -> None:
    at, at_type, arrived, arrived_type = times
    if len(fields) != len(keys) or len(set(keys)) != len(keys):
        raise GraphError("a source needs one field for each key column, and each column once")
    if any(field.op != "field" or field.type not in types.SCALARS for field in fields):
        raise GraphError("a source's key must be a scalar request or candidate field")
    if (at is None) != (at_type is None) or (arrived is None) != (arrived_type is None):
        raise GraphError("a source's time column needs a name and a type")
    if at is None and arrived is not None:
        raise GraphError("a static source has no arrival time")
