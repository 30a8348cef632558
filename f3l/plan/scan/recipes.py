"""A summary's *recipe*: its aggregate, with fields in place of the values that a request computes first.

So a summary's ID doesn't depend on how its key was found, and a store's writers need no other source.
"""

from __future__ import annotations

from msgspec.structs import replace

from f3l.graph.maker import make
from f3l.graph.node import Node, has_computed_key, root_of
from f3l.plan.scan.chains import Equality
from f3l.plan.scan.growth import Selected


class Recipes:
    """It remembers the nodes that it has made."""

    def __init__(self) -> None:
        self._made: dict[str, Node] = {}

    def of_aggregate(self, aggregate: Node, selected: Selected) -> Node:
        """One that a summary can hold. It is its own recipe if it needs nothing computed first."""
        source = root_of(aggregate)
        if not (has_computed_key(source) or aggregate.inputs[0].derived or selected.clock):
            return aggregate
        events, own = self.keyed_by_fields(source), self.of_selected(selected)
        for condition in own.conditions:
            events = make(".where", (events, condition))
        for at, of_event in enumerate(sorted([it.of_event for it in own.equalities], key=lambda it: it.id)):
            events = make(".where", (events, make("equal", (of_event, _field(f"value{at}", of_event.type)))))
        if own.group:
            events = make(".group_by", (events, own.group))
        return make(
            aggregate.op, (events, *map(self.keyed_by_fields, aggregate.inputs[1:])), aggregate.params
        )

    def of_selected(self, selected: Selected) -> Selected:
        own = self.keyed_by_fields
        return replace(
            selected,
            conditions=tuple(map(own, selected.conditions)),
            equalities=tuple([Equality(own(it.of_event), it.of_row) for it in selected.equalities]),
            group=selected.group and own(selected.group),
        )

    def keyed_by_fields(self, node: Node) -> Node:
        """Of a source, or of an expression over its columns and constants."""
        made, stack = self._made, [node]
        while node.id not in made:
            top = stack[-1]
            operands = () if top.op == "source" or top.source_id is None else top.inputs
            if missing := [it for it in operands if it.id not in made]:
                stack += missing
                continue
            inputs = _keys_of(top) if top.op == "source" else tuple([made[it.id] for it in operands])
            is_same = all(new.id == old.id for new, old in zip(inputs, top.inputs, strict=False))
            made[stack.pop().id] = top if is_same else make(top.op, inputs, top.params)
        return made[node.id]


def has_costly_key(source: Node) -> bool:
    """Whether one takes work, unlike a field or a literal. Under a budget it waits for a checkpoint."""
    return any(operand.inputs for key in source.inputs for operand in key.inputs)


def _keys_of(source: Node) -> tuple[Node, ...]:
    if not has_computed_key(source):
        return source.inputs
    return tuple([_field(f"key{at}", key.params[-1]) for at, key in enumerate(source.inputs)])


def _field(name: str, declared: str) -> Node:
    return make("field", (), ("request", name, declared))
