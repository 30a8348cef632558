"""Which aggregates a value that doesn't fit costs: those that read its column, and whose window holds it.

A request fetches the span that all its aggregates need. If the column failed for all of them, a feature with
a long window would cost one with a short window its readiness.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from f3l._engine import core
from f3l.base.limits import INT_MIN
from f3l.graph.analysis import Declared
from f3l.plan.aggregates import Aggregate
from f3l.plan.planner import Plan
from f3l.stores.erasure import Flags
from f3l.stores.views import Arranged, Bound, Wanted, ticks_of, view_of
from f3l.tables.mismatch import Mismatch
from f3l.tables.reader import Reader
from f3l.tables.table import Table


class UnfitValue(str):
    """The cause of an aggregate whose window holds a value that doesn't fit its `column`."""

    column: str


def _unfit(column: str, cause: str) -> UnfitValue:
    unfit = UnfitValue(cause)
    unfit.column = column
    return unfit


class Readers:
    """The aggregates that read each column of one of a plan's reads. They are found when it first fails."""

    def __init__(self, plan: Plan, read: int, wanted: Wanted) -> None:
        self._plan, self._read, self.wanted = plan, plan.reads[read], wanted
        self._found: dict[int, list[Aggregate]] = {}

    def failing(self, bound: Bound, flaws: Iterable[tuple[str, str, int, int, str]], now: int) -> Bound:
        """For a view that has nulls in place of some values. Each flaw has their column and type, their
        newest and oldest time, and the cause."""
        columns, late = dict(bound.column_failures), dict(bound.late)
        for name, declared, newest, oldest, cause in flaws:
            if (column := self.wanted.columns.index((name, declared))) not in columns:
                readers = self._of(column)
                reached = [it.node for it in readers if newest >= now - it.far and oldest < now - it.near]
                if len(reached) == len(readers) or self._read.at is None:
                    columns[column] = cause
                else:
                    late |= dict.fromkeys(reached, _unfit(name, cause))
        return bound._replace(column_failures=columns, late=late)

    def salvaged(self, bound: Bound, events: Reader, now: int, memory: core.Memory) -> Bound:
        """For a table with columns that have failed: each is read again for the windows of its readers."""
        if (at := self._read.at) is None:
            return bound
        table, parts, late = events.table(), {}, dict(bound.late)
        times = ticks_of(table.read(*at), at[0], table.place_of)
        for number, cause in bound.column_failures.items():
            column, readers = self.wanted.columns[number], self._of(number)
            spans = {(it.near, it.far) for it in readers}
            rows = {span: _between(times, now - span[1], now - span[0]) for span in spans}
            if sound := [it for it in rows if _within(table, column, rows[it]) is not None]:
                kept = np.logical_or.reduce([rows[it] for it in sound])
                if (array := _within(table, column, kept)) is not None:
                    parts[column] = array.take(pa.array(np.cumsum(kept) - 1, mask=~kept))
                    reached = [it.node for it in readers if (it.near, it.far) not in sound]
                    late |= dict.fromkeys(reached, _unfit(column[0], cause))
        if not parts:
            return bound
        mended = _Mended(events, parts)
        arranged = Arranged(mended, self.wanted.layout, memory)
        return view_of([(mended, arranged)], self.wanted, memory)._replace(late=late)

    def _of(self, column: int) -> list[Aggregate]:
        if (found := self._found.get(column)) is None:
            nodes, found = self._plan.nodes, []
            aggregates = {it.node: it for it in self._plan.aggregates[self._read]}
            reading = {nodes[number - 1].id for number in self.wanted.column_nodes[column]}
            for number, node in enumerate(nodes, 1):
                if node.id in reading or any(it.id in reading for it in node.inputs):
                    if number in aggregates:
                        found.append(aggregates[number])
                    else:
                        reading.add(node.id)
            self._found[column] = found
        return found


class _Mended:
    """A table's events, with other values for some columns."""

    def __init__(self, events: Reader, arrays: dict[Declared, pa.Array]) -> None:
        self.rows, self._events, self._arrays = events.rows, events, arrays

    def read(self, name: str, declared: str, memory: core.Memory, contents: core.Memory) -> core.Column:
        if (array := self._arrays.get((name, declared))) is None:
            return self._events.read(name, declared, memory, contents)
        return core.read_array(array, core.type_of(declared), memory, contents)

    def place_of(self, row: int) -> str:
        return self._events.place_of(row)


def _between(times: npt.NDArray[np.int64], start: int, end: int) -> Flags:
    return (times >= max(start, INT_MIN)) & (times < max(end, INT_MIN))


def _within(table: Table, column: Declared, rows: Flags) -> pa.Array | None:
    """None where those rows don't fit either."""
    with contextlib.suppress(Mismatch):
        if not rows.all():
            return table.where(rows).read(*column)
    return None
