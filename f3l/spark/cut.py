"""Cuts the graph into parts that Spark runs apart. A value that one has computed is a field of the next."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from f3l.graph import types
from f3l.graph.analysis import inherited_failures, source_of
from f3l.graph.maker import make
from f3l.graph.node import Node, in_dependency_order, is_open
from f3l.graph.ops import OPS


class Home(NamedTuple):
    """What must be in one task with a row: nothing, the rest of its group, or a source's events."""

    needs: Literal["nothing", "group", "events"]
    source: str = ""
    keys: tuple[str, ...] = ()  # the ID of the node that each key column must equal
    columns: tuple[str, ...] = ()


ALONE, IN_GROUP = Home("nothing"), Home("group")


class Part(NamedTuple):
    """Values with one home, whose other inputs are all fields."""

    home: Home
    values: dict[str, Node]  # by the ID of the node that each replaces


class Cut:
    """What is left of a graph, once the `known` nodes are columns of the rows, and the `failed` have failed.

    A field stands in for each known node. One that fails does so for an aggregate or an extern that is not
    ready, so that a `fallback` sees that. A source that is looked up for each event is named by its ID, since
    the same task may have other events of it: `looked_up` has the true names.
    """

    def __init__(self, outputs: Sequence[Node], known: Collection[str], failed: Mapping[str, str]) -> None:
        self.failed: dict[str, str] = {}  # by the IDs of what is left
        self.looked_up: dict[str, str] = {}
        self._originals: dict[str, str] = {}
        left: dict[str, Node] = {}
        unready: set[str] = set()
        for node in in_dependency_order(outputs):
            inputs = tuple(left[operand.id] for operand in node.inputs)
            if node.id in failed or inherited_failures(node, (it.id in unready for it in node.inputs)):
                unready.add(node.id)
            if node.id in known or (node.id in unready and _is_cut_at(node)):
                new = stand_in(node)
            elif is_open(node):
                self.looked_up[node.id] = node.params[0]
                new = make(node.op, inputs, (node.id, *node.params[1:]))
            elif any(ours.id != theirs.id for ours, theirs in zip(inputs, node.inputs, strict=True)):
                new = make(node.op, inputs, node.params)
            else:
                new = node
            left[node.id], self._originals[new.id] = new, node.id
            if node.id in failed or (node.id in unready and new.op == "field"):
                self.failed[new.id] = failed.get(node.id, "what it reads has failed")
        self.outputs = [left[node.id] for node in outputs]

    def in_whole(self, failures: Mapping[str, str]) -> dict[str, str]:
        """Failures of what is left, by the IDs of the whole graph."""
        return {self._originals[id_]: cause for id_, cause in failures.items()}

    def parts(self) -> list[Part]:
        """Those that wait for no other. With none, all that is left is scalar.

        An inner value shares the part of the aggregate that reads it, if they have one home. An extern
        beneath an aggregate never does, so that it is called once.
        """
        nodes = in_dependency_order(self.outputs)
        homes = _homes(nodes)
        parts: dict[Home, Part] = {}
        wanted, inner = {node.id for node in self.outputs}, set[str]()
        for node in reversed(nodes):
            if node.id not in wanted:
                continue
            home, operands = None, [it.id for it in node.inputs]
            if node.op == "extern" and node.id in inner and not any(it in homes for it in operands):
                home = ALONE
            elif node.op != "extern" and _is_cut_at(node):
                home = homes[node.id]
            if home:
                parts.setdefault(home, Part(home, {})).values[self._originals[node.id]] = node
                continue
            wanted.update(operands)
            if node.id in inner or OPS[node.op].kind == "aggregate":
                inner.update(operands)
        return list(parts.values())


def stand_in(node: Node) -> Node:
    """The field that brings a node's value. Times come as numbers: Spark's own end at microseconds."""
    scope = "candidate" if node.per_candidate else "request"
    return make("field", (), (scope, node.id, node.type.replace(types.TIME, "time(ns)")))


def _is_cut_at(node: Node) -> bool:
    return node.op == "extern" or (OPS[node.op].kind == "aggregate" and not is_open(node.inputs[0]))


def _homes(nodes: Sequence[Node]) -> dict[str, Home | None]:
    """Of each node that needs more than fields. None is for one that must wait for an earlier part."""
    homes: dict[str, Home | None] = {}
    for node in nodes:
        own = {homes[it.id] for it in node.inputs if it.id in homes}
        if node.op == "source" and not is_open(node):
            keys = tuple(key.id for key in node.inputs)
            own = {None if own else Home("events", source_of(node).name, keys, node.params[1])}
        elif node.op == "candidates":
            own = {IN_GROUP}
        elif node.op == "each" and own <= {IN_GROUP}:  # its lookups are listed a few rows at a time
            own.add(ALONE)
        elif node.op == "extern":
            own = {None}
        if own:
            homes[node.id] = own.pop() if len(own) == 1 else None
    return homes
