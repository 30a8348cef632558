"""Takes the merged graph's nodes in order, and gives each a physical value or a place in a scan."""

from __future__ import annotations

import math
from collections.abc import Container

from f3l._engine.core import type_of
from f3l.graph import types
from f3l.graph.node import Node
from f3l.plan.assembler import Assembler
from f3l.plan.placement import Placement
from f3l.plan.scalars import lower_scalar
from f3l.plan.scan.chains import NOTHING, Varying, unite
from f3l.plan.scan.scan import Lowered
from f3l.plan.scan.summaries import Thresholds
from f3l.plan.schedule import assign
from f3l.plan.values import ALWAYS_READY, INT, ROWS, SLOTS, Builder, Value


class PlanLowering:
    """With `by_row`, as in a backfill, every field and the time have a value for each row.

    With `thresholds`, scans get summaries for busy keys, but none of the `heavy` aggregates.
    """

    def __init__(
        self, assembler: Assembler, by_row: bool, thresholds: Thresholds | None, heavy: Container[str]
    ) -> None:
        self.builder = Builder(assembler)
        self.numbers: dict[str, int] = {}
        self.values: dict[str, Value] = {}
        self.fields: list[tuple[Node, Value]] = []
        self.externs: dict[Value, Node] = {}
        self.computed_as: dict[int, int] = {}
        self.now = Value(INT, ROWS if by_row else SLOTS, ALWAYS_READY)
        self._by_row = by_row
        self._varying: dict[str, Varying] = {}
        outer = Lowered(self.builder, self.numbers, self.values, self.now)
        self.placement = Placement(outer, self._varying, thresholds, heavy)
        assign(assembler, [self.now])

    def add(self, node: Node, number: int, inputs: list[int]) -> None:
        """`inputs` has the numbers of the node's inputs, which were all added before."""
        id_ = node.id
        self.numbers[id_] = number
        if self.placement.growth:
            self.placement.growth.add(node)
        if node.source_id is None:
            self.values[id_] = value = self._value_of(node, number, inputs)
            self._varying[id_] = NOTHING if value.frame is SLOTS else {id_: node}
            if value.node != number:
                self.computed_as[number] = value.node
        elif node.type in types.SELECTIONS:
            self.placement.selections.add(node)
        elif node.op in ("column", "position", "of_candidate"):
            self._varying[id_] = NOTHING
        else:
            operands = node.inputs[node.op in ("previous", "lookup") :]
            self._varying[id_] = unite([self._varying[operand.id] for operand in operands])

    def _value_of(self, node: Node, number: int, inputs: list[int]) -> Value:
        if node.op[0] == ".":
            return self.placement.add_aggregate(node)
        if node.op == "now":
            return self.now
        if node.op == "field":
            frame = ROWS if self._by_row or node.per_candidate else SLOTS
            value = Value(
                type_of(node.type).kind, frame, number, 1.0 if node.type == types.BOOL else math.inf
            )
            assign(self.builder.assembler, [value])
            self.fields.append((node, value))
            return value
        operands = [self.values[operand.id] for operand in node.inputs]
        if node.op == "extern":
            return self._extern(node, number, operands)
        if node.op == "key":
            return (
                self.builder.convert(operands[0], node.inputs[0].type, node.type)
                if operands
                else self.builder.null(node.type)
            )
        return lower_scalar(self.builder, node, number, operands, inputs)

    def _extern(self, node: Node, number: int, operands: list[Value]) -> Value:
        builder = self.builder
        frame = SLOTS if all(operand.frame is SLOTS for operand in operands) else ROWS
        given = zip(operands, node.inputs, node.param("takes"), strict=True)
        operands = [
            builder.spread(builder.convert(value, have.type, want), frame) for value, have, want in given
        ]
        bound = 1.0 if node.type == types.BOOL else math.inf
        value = builder.apply("extern", type_of(node.type).kind, number, *operands, bound=bound)
        self.externs[value] = node
        return value
