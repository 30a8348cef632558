"""Lowers a static source's column, under keys that differ by row, to one lookup in place of a loop."""

from __future__ import annotations

from collections.abc import Mapping

from f3l.graph import types
from f3l.graph.node import Node
from f3l.plan.scan.origins import Keyed
from f3l.plan.scan.scan import Lowered
from f3l.plan.values import ROWS, SLOTS, STAGE_DEPTH, Value


class Joins:
    def __init__(self, outer: Lowered, sources: Mapping[str, Keyed]) -> None:
        self._outer, self._sources = outer, sources
        self._found: dict[str, Value] = {}  # the rows of each source

    def column_of(self, aggregate: Node) -> Value | None:
        """Of a `.newest`. None where it is anything else."""
        source, column = aggregate.inputs[0], aggregate.inputs[-1]
        if (source.op, column.op) != ("source", "column") or source.timed:
            return None
        (read, keys), builder, numbers = self._sources[source.id], self._outer.builder, self._outer.numbers
        if not (frames := {key.frame for key in keys} - {SLOTS}):
            return None
        last = aggregate.stage * STAGE_DEPTH - 1  # of its stage's depths, and so after the fetch
        if (found := self._found.get(source.id)) is None:
            frame = frames.pop() if len(frames) == 1 else ROWS
            operands = (*[builder.spread(key, frame) for key in keys], builder.constant(types.INT, 0))
            found = builder.stored("find_newest", types.INT, numbers[source.id], operands, read, None)
            found.depth, self._found[source.id] = last - 1, found
        own = read.column(column.param("name"), column.param("type"), numbers[column.id])
        return builder.stored("read_newest", aggregate.type, numbers[aggregate.id], (found,), read, own)
