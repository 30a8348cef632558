"""Lets a request set the keys that a feature computes, so that the cost gate can try the busiest."""

from __future__ import annotations

from collections.abc import Sequence

from f3l.base.turns import in_turns
from f3l.graph.maker import make
from f3l.graph.node import Node, in_dependency_order


def with_settable_keys(outputs: Sequence[Node]) -> list[Node]:
    """Each computed key becomes the fallback of a field of its own. Neither counts anything, and the count
    has both operands of a `fallback`, so it still has the work of computing the key."""
    changed: dict[str, Node] = {}
    for node in in_turns(in_dependency_order(outputs)):
        inputs = tuple([changed.get(it.id, it) for it in node.inputs])
        if node.op == "key" and inputs and inputs[0].op != "literal":
            scope = "candidate" if node.per_candidate else "request"
            inputs = (
                make("fallback", (make("field", (), (scope, f"key {node.id}", *node.params)), *inputs)),
            )
        if inputs != node.inputs:
            changed[node.id] = make(node.op, inputs, node.params)
    return [changed.get(it.id, it) for it in outputs]


def field_of(key: Node) -> Node | None:
    """That which sets a key of a source in such a feature. A literal has none."""
    while key.inputs:
        key = key.inputs[0]
    return key if key.op == "field" else None
