"""What each op asks of its parameters and inputs, and the type that it then has."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from f3l.base.errors import GraphError, TypeMismatch
from f3l.graph import types
from f3l.graph.node import CANDIDATES, Node, is_open, is_origin, list_behind, root_of
from f3l.graph.ops import Op
from f3l.graph.params import is_literal
from f3l.graph.signatures import fits, resolve

Inputs = tuple[Node, ...]
Params = tuple[Any, ...]

ONLY_A_COLUMN = (
    "a key that reads the event can only look up a column, as in items.by(item = item).price: "
    "an inner aggregate is worked out once, and not for each event"
)


def check_params(op: Op, params: Params) -> None:
    if len(params) != len(op.params):
        raise GraphError(f"{op.name.lstrip('.')} has {len(op.params)} parameters, not {len(params)}")
    for param, value in zip(op.params, params, strict=True):
        if not param.accepts(value):
            raise GraphError(f"{param.name} must be {param.wanted}")


def type_of(op: Op, inputs: Inputs, params: Params) -> str:
    """Raises `GraphError`."""
    if op.kind == "input":
        return _INPUTS[op.name](inputs, params)
    if op.kind in ("step", "aggregate"):
        return _of_method(op, inputs, params)
    if op.needs_order:
        if not inputs or not is_origin(inputs[0]):
            raise GraphError(f"{op.name} has the wrong inputs")
        _check_order(op.name, inputs[0])
        inputs = inputs[1:]
    if op.name == "map" and not _are_entries(inputs):
        raise GraphError("a map takes a literal list of ascending keys, and one of their values")
    return resolve(op.name, tuple([node.type for node in inputs])).result


def _are_entries(inputs: Inputs) -> bool:
    if len(inputs) != 2 or any(it.op != "literal" or not types.is_list(it.type) for it in inputs):
        return False
    keys, items = (it.params[1] for it in inputs)
    is_whole = len(keys) == len(items) and None not in keys and types.NULL not in inputs[1].type
    return is_whole and len(keys) > 0 and list(keys) == sorted(set(keys))


def _of_method(op: Op, inputs: Inputs, params: Params) -> str:
    given, name = tuple([node.type for node in inputs]), op.written
    grouped = given[:1] == (types.GROUPS,)
    if grouped and op.kind == "step":
        raise GraphError(f"an aggregate must follow group_by, not {name}")
    if not grouped and given[:1] != (types.EVENTS,):
        raise GraphError(f"{name} needs a source's events")
    _check_chain(op, name, inputs)
    if op.name == ".explode":
        return _check_lists("explode", inputs[1:], params[0])
    result = resolve(op.name, given[1:]).result
    if op.name == ".aligned_window" and [inputs[1].op, *[it.op for it in inputs[1].inputs]] != _ALIGNED:
        raise GraphError("a window can only be aligned to the truncated request time")
    if not grouped or op.name == ".rank":
        return result
    if result not in types.SCALARS:
        raise GraphError(f"the aggregate after group_by must give a scalar, not {result}")
    return types.map_of(resolve(".group_by", (inputs[0].inputs[1].type,)).operands[0], result)


_ALIGNED = ["truncate", "now"]
_WITHOUT_TIME = {"source": "this source is static", "each": "a list's items have none"}


def _check_chain(op: Op, name: str, inputs: Inputs) -> None:
    """Whether the step or the aggregate can follow these events."""
    events = inputs[0]
    if (
        events.op == "source"
        and is_open(events)
        and (op.name != ".newest" or [it.op for it in inputs[1:]] != ["column"])
    ):
        raise GraphError(ONLY_A_COLUMN)
    if op.needs_time and not events.timed:
        why = _WITHOUT_TIME.get(root_of(events).op, "candidates have none")
        raise GraphError(f"{name} needs events with a time, and {why}")
    if op.needs_order:
        _check_order(name, events)
    if events.source_id == CANDIDATES:
        if any(it.per_candidate or (it.source_id and it.op != "of_candidate") for it in inputs[1:]):
            raise GraphError(f"{name} of candidates has the wrong inputs")
    elif op.name == ".rank":
        raise GraphError("rank is only of candidates, as in candidates.rank(x); an event has a position()")
    elif op.name in (".first", ".last") and not events.timed and root_of(events).op == "each":
        raise GraphError(
            f"{name} is not for each(...), whose first item counts as the newest: "
            "write xs[0] for a list's first item, and xs[-1] for its last"
        )


def _check_order(name: str, events: Node) -> None:
    if events.source_id == CANDIDATES:
        raise GraphError(f"{name} needs an order, and candidates have none; for a place, write .rank(x)")


def _check_lists(op: str, lists: Inputs, names: tuple[str, ...]) -> str:
    if not names or len(lists) != len(names) or len(set(names)) != len(names):
        raise GraphError(f"{op} takes lists, each under a name of its own, as in {op}(x = xs)")
    for it in lists:
        if types.is_map(it.type):
            raise GraphError(f"{op} takes lists, not {it.type}; write {op}(k = keys(m), v = values(m))")
        if not types.is_list(it.type) or types.NULL in it.type:
            raise GraphError(f"{op} takes lists of a known type, not {it.type}")
    return types.EVENTS


def _without_inputs(op: str, inputs: Inputs, type_: str) -> str:
    if inputs:
        raise GraphError(f"{op} has the wrong inputs")
    return type_


def _literal(inputs: Inputs, params: Params) -> str:
    type_ = _without_inputs("literal", inputs, params[0])
    if not is_literal(params[1], type_):
        raise GraphError(f"this literal does not fit the type {type_}")
    return type_


def _source(inputs: Inputs, params: Params) -> str:
    _, keys, at, at_type, arrived, arrived_type = params
    if len(inputs) != len(keys) or len(set(keys)) != len(keys):
        raise GraphError("a source needs one field for each key column, and each column once")
    if any(key.op not in ("field", "key") or key.type not in types.SCALARS for key in inputs):
        raise GraphError("a source's key must be a scalar request or candidate field, or a key node")
    if len({key.op == "key" and not key.inputs for key in inputs}) > 1:
        raise GraphError("a lookup supplies all of a source's keys")
    if (at is None) != (at_type is None) or (arrived is None) != (arrived_type is None):
        raise GraphError("a source's time column needs a name and a type")
    if at is None and arrived is not None:
        raise GraphError("a static source has no arrival time")
    return types.EVENTS


def _column(inputs: Inputs, params: Params) -> str:
    name, declared = params
    if len(inputs) != 1 or not is_origin(inputs[0]):
        raise GraphError("column has the wrong inputs")
    if inputs[0].op != "source":
        items = list_behind(inputs[0], name)
        if types.item_type(items.type) != declared if items else root_of(inputs[0]).op != "source":
            raise GraphError("these rows have no such column")
    return types.value_type(declared)


def _extern(inputs: Inputs, params: Params) -> str:
    name, _, takes, gives = params
    given = [node.type for node in inputs]
    if len(given) != len(takes) or not all(map(fits, given, takes)):
        raise TypeMismatch(f"{name} takes ({', '.join(takes)}), not ({', '.join(given)})")
    if not takes:
        raise GraphError("an extern needs at least one argument")
    if any(node.source_id for node in inputs):
        raise GraphError("an extern is not called for each event, so its arguments can't read a column")
    return str(gives)


def _key(inputs: Inputs, params: Params) -> str:
    type_ = types.value_type(params[0])
    if (
        type_ not in types.SCALARS
        or inputs[1:]
        or any(it.source_id or not fits(it.type, type_) for it in inputs)
    ):
        raise GraphError("key has the wrong inputs")
    return type_


def _lookup(inputs: Inputs, params: Params) -> str:
    if not inputs or inputs[0].op != ".newest" or not is_open(inputs[0].inputs[0]):
        raise GraphError("lookup has the wrong inputs")
    newest, *keys = inputs
    wanted = [key.type for key in newest.inputs[0].inputs]
    is_fit = len(keys) == len(wanted) and all(map(fits, [key.type for key in keys], wanted))
    if not is_fit or not any(key.source_id for key in keys):
        raise GraphError("lookup has the wrong keys")
    return newest.type


def _each(inputs: Inputs, params: Params) -> str:
    type_ = _check_lists("each", inputs, params[0])
    if any(it.source_id for it in inputs):
        raise GraphError(
            "each can't read an event's column; for the items of each event, write .explode(x = column)"
        )
    return type_


def _of_candidate(inputs: Inputs, params: Params) -> str:
    if len(inputs) != 2 or inputs[0].id != CANDIDATES or inputs[1].source_id or not inputs[1].per_candidate:
        raise GraphError("of_candidate has the wrong inputs")
    return inputs[1].type


_INPUTS: dict[str, Callable[[Inputs, Params], str]] = {
    "literal": _literal,
    "now": lambda inputs, _: _without_inputs("now", inputs, types.TIME),
    "field": lambda inputs, params: _without_inputs("field", inputs, types.value_type(params[-1])),
    "candidates": lambda inputs, _: _without_inputs("candidates", inputs, types.EVENTS),
    "source": _source,
    "column": _column,
    "extern": _extern,
    "key": _key,
    "lookup": _lookup,
    "each": _each,
    "of_candidate": _of_candidate,
}
