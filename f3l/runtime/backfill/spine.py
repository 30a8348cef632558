"""A backfill's spine: which column serves each field, and the order in which its rows are taken."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from f3l._engine import core
from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.graph import types
from f3l.plan.inputs import Field
from f3l.runtime.catalog import BoundPlan, Catalog
from f3l.runtime.walk import Causes
from f3l.tables.intake import Table
from f3l.tables.mismatch import Mismatch

_MOST_STRETCH = 16  # a chunk grows up to so many times its size rather than split a key


class Spine:
    """Rows are taken by key and time, so that each key's events are filtered once."""

    def __init__(self, table: Table, at: str, loaded: BoundPlan) -> None:
        self._memory = core.Memory()
        self._table = table
        self.times = self._times(at, loaded)
        self.columns: dict[int, core.Column] = {}  # by the field's node
        self.causes: Causes = {}
        requests = {field.name for field in loaded.fields if field.scope == "request"}
        for field in loaded.fields:
            try:
                self.columns[field.place.node] = self._read(column_of(table, field, requests), field.type)
            except Mismatch as mismatch:
                self.causes[field.place.node] = str(mismatch)
        widest = max(loaded.plan.reads, key=lambda read: (bool(read.keys), len(read.columns)), default=None)
        keys = [
            self.columns[key.node]
            for key in (widest.key_places[0] if widest else ())
            if key.node in self.columns
        ]
        self.segment = core.Segment(keys, self.times, table.num_rows, self._memory, core.Memory())
        self.order = self.segment.order()

    def chunks(self, size: int, most: int) -> Iterator[tuple[int, int]]:
        """The first row and the number of rows of each, counted in `order`. There is at least one."""
        starts, first, rows = self.segment.key_starts(), 0, len(self.order)
        size, most = min(size, most), min(_MOST_STRETCH * size, most)
        while rows - first > size:
            after = np.searchsorted(starts, first + size, side="right")
            end = int(starts[after - 1] if starts[after - 1] > first else min(starts[after], first + most))
            yield first, end - first
            first = end
        if first < rows or not rows:
            yield first, rows - first

    def _read(self, name: str, declared: str) -> core.Column:
        return core.read_array(
            self._table.column(name, declared), core.type_of(declared), self._memory, self._memory
        )

    def _times(self, at: str, loaded: BoundPlan) -> core.Column:
        try:
            times = self._read(at, time_type(at, loaded))
        except Mismatch as mismatch:
            raise InputError(str(mismatch)) from None
        if (row := times.first_null()) is not None:
            raise InputError(f"{self._table.place_of(row)}, column {show(at)}: each row needs a time")
        return times


def time_type(at: str, loaded: BoundPlan) -> str:
    """The column may hold epoch numbers if a field or a source's time of its name declares their unit."""
    if not isinstance(at, str):
        raise InputError(f"at must name the spine's time column, and not be {type(at).__name__}")
    declared = [(field.name, field.type) for field in loaded.fields]
    declared += [read.at for read in loaded.plan.reads if read.at]
    units = {type_ for name, type_ in declared if name == at and types.epoch_unit(type_)}
    return units.pop() if len(units) == 1 else types.TIME


def column_of(table: Table, field: Field, request_fields: set[str]) -> str:
    """`candidate.x` or `request.x` if the spine has it. Where both have an `x`, that is the request's."""
    in_full = f"{field.scope}.{field.name}"
    is_taken = field.scope == "candidate" and field.name in request_fields
    return in_full if is_taken or table.find(in_full) is not None else field.name


def fields_served(table: Table, name: str, loaded: BoundPlan) -> list[Field]:
    """The fields that take their values from the column."""
    requests = {field.name for field in loaded.fields if field.scope == "request"}
    return [field for field in loaded.fields if table.find(column_of(table, field, requests)) == name]


def refuse_clashes(table: Table, catalog: Catalog) -> None:
    """A feature may have a spine column's name only if it is that column."""
    loaded = catalog.backfilling
    for name in table.names:
        if name in catalog.positions:
            node = loaded.plan.outputs[catalog.positions[name]].node
            if all(field.place.node != node for field in fields_served(table, name, loaded)):
                raise InputError(
                    f"{show(name)} is both a column of the spine and a different feature: rename one"
                )
