"""A backfill's spine: which column serves each field, and the order in which its rows are taken."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from f3l._engine import core
from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.graph import types
from f3l.plan.inputs import Field
from f3l.runtime.catalog import BoundPlan, Catalog, Causes
from f3l.tables.intake import Table
from f3l.tables.mismatch import Mismatch, refusing

_MOST_STRETCH = 16  # a chunk grows up to so many times its size rather than split a key
# Each chunk that has a key's rows passes over its events. Were there no limit to how many do, a busy key
# would cost its rows times its events.
MOST_PASSES = 4


class Spine:
    """The rows of a backfill, as columns of the core. They are taken by key and time, so that each key's
    events are filtered once."""

    def __init__(self, table: Table, at: str, bound: BoundPlan) -> None:
        self._memory = core.Memory()
        self._table = table
        self.times = self._times(at, bound)
        self.columns: dict[int, core.Column] = {}  # by the field's node
        self.causes: Causes = {}
        for field, column in columns_of(table, bound):
            try:
                self.columns[field.place.node] = self._read(column, field.type)
            except Mismatch as mismatch:
                self.causes[field.place.node] = str(mismatch)
        widest = max(bound.plan.reads, key=lambda read: (bool(read.keys), len(read.columns)), default=None)
        places = widest.key_places[0] if widest and widest.key_places else ()
        keys = [self.columns[place.node] for place in places if place.node in self.columns]
        self.segment = core.Segment(keys, self.times, table.num_rows, self._memory, core.Memory())
        self.order = self.segment.order()
        # Then the rows of some source's key may lie in every chunk.
        self.scatters_keys = any(
            [place.node for place in others] != [place.node for place in places if place.node in self.columns]
            for read in bound.plan.reads
            for others in read.key_places
            if read.at
        )

    def chunks(self, size: int, most: int) -> Iterator[tuple[int, int]]:
        """The first row and the number of rows of each, counted in `order`. There is at least one."""
        starts, first, rows = self.segment.key_starts(), 0, len(self.order)
        size = min(size, most)
        while rows - first > size:
            after = np.searchsorted(starts, first + size, side="right")
            start, end = int(starts[after - 1]), int(starts[after])
            stretch = min(max(_MOST_STRETCH * size, -(-(end - start) // MOST_PASSES)), most)
            end = start if start > first else min(end, first + stretch)
            yield first, end - first
            first = end
        if first < rows or not rows:
            yield first, rows - first

    def _read(self, name: str, declared: str) -> core.Column:
        return core.read_array(
            self._table.column(name, declared), core.type_of(declared), self._memory, self._memory
        )

    def _times(self, at: str, bound: BoundPlan) -> core.Column:
        with refusing():
            times = self._read(at, time_type(at, bound))
        if (row := times.first_null()) is not None:
            raise InputError(f"{self._table.place_of(row)}, column {show(at)}: each row needs a time")
        return times


def time_type(at: str, bound: BoundPlan) -> str:
    """The column may hold epoch numbers if a field or a source's time of its name declares their unit."""
    if not isinstance(at, str):
        raise InputError(f"at must name the spine's time column, and not be {type(at).__name__}")
    declared = [(field.name, field.type) for field in bound.fields]
    declared += [read.at for read in bound.plan.reads if read.at]
    units = {type_ for name, type_ in declared if name == at and types.epoch_unit(type_)}
    return units.pop() if len(units) == 1 else types.TIME


def columns_of(table: Table, bound: BoundPlan) -> Iterator[tuple[Field, str]]:
    """Each field's column: `candidate.x` or `request.x` if the spine has it, and otherwise `x`.

    Where both have an `x`, that is the request's.
    """
    requests = {field.name for field in bound.fields if field.scope == "request"}
    for field in bound.fields:
        in_full = f"{field.scope}.{field.name}"
        is_taken = field.scope == "candidate" and field.name in requests
        yield field, in_full if is_taken or table.find(in_full) is not None else field.name


def fields_served(table: Table, name: str, bound: BoundPlan) -> list[Field]:
    """The fields that take their values from the column."""
    return [field for field, column in columns_of(table, bound) if table.find(column) == name]


def refuse_clashes(table: Table, catalog: Catalog) -> None:
    """A feature may have a spine column's name only if it is that column."""
    bound = catalog.backfilling
    for name in table.names:
        if name in catalog.positions:
            node = bound.plan.outputs[catalog.positions[name]].node
            if all(field.place.node != node for field in fields_served(table, name, bound)):
                raise InputError(
                    f"{show(name)} is both a column of the spine and a different feature: rename one"
                )
