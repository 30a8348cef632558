"""Cuts the graph at its aggregates: a cogroup for each source and key, and the scalar remainder."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from f3l.graph import types
from f3l.graph.analysis import Input, inherited_failures, inputs_of, source_of
from f3l.graph.maker import make
from f3l.graph.node import Node, in_dependency_order
from f3l.graph.ops import OPS


class Cogroup(NamedTuple):
    """Aggregates that need the same events for a row."""

    source: str
    keys: tuple[tuple[str, Input], ...]  # each column, and the field that it must equal
    aggregates: list[Node]


class Cut(NamedTuple):
    """A graph in the parts that Spark runs apart."""

    cogroups: list[Cogroup]
    remainder: dict[str, Node]  # by the ID of the node that each replaces


def cut(outputs: Sequence[Node], failed: Collection[str]) -> Cut:
    """`failed` has the IDs of the inputs that failed.

    An aggregate that is not ready stays in the remainder, which runs without events, for `fallback` to see.
    """
    nodes = {node.id: node for node in in_dependency_order(outputs)}
    cogroups: dict[object, Cogroup] = {}
    remainder: dict[str, Node] = {}
    unready: set[str] = set()
    for id_, node in nodes.items():
        if id_ in failed or inherited_failures(node, (operand.id in unready for operand in node.inputs)):
            unready.add(id_)
        if OPS[node.op].kind != "aggregate":
            inputs = tuple(remainder[operand.id] for operand in node.inputs)
            remainder[id_] = make(node.op, inputs, node.params) if node.derived else node
        elif id_ in unready:
            remainder[id_] = node
        else:
            source, fields = source_of(node), nodes[str(node.inputs[0].source_id)].inputs
            keys = tuple((key, inputs_of(it)[0]) for (key, _), it in zip(source.keys, fields, strict=True))
            cogroups.setdefault((source.name, keys), Cogroup(source.name, keys, [])).aggregates.append(node)
            remainder[id_] = _stand_in(node)
    return Cut(list(cogroups.values()), remainder)


def _stand_in(aggregate: Node) -> Node:
    """The field that brings an aggregate's value. Times come as numbers: Spark's own end at microseconds."""
    return make("field", (), ("request", aggregate.id, aggregate.type.replace(types.TIME, "time(ns)")))
