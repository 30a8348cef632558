"""A store's events, in chunks that never change. Each caches the layouts that engines have asked of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from f3l._engine import core
from f3l.base.limits import INT_MIN
from f3l.graph.analysis import Declared
from f3l.stores.erasure import Flags, copy_of
from f3l.stores.protocol import Query
from f3l.stores.views import Arranged, Layout, Untimed, ticks_of
from f3l.tables.convert import canonical
from f3l.tables.intake import Table
from f3l.tables.mismatch import Mismatch
from f3l.tables.table import Rows

_SMALL_TABLE = 4096  # rows: converting fewer costs mostly a fixed amount


class Chunk:
    """Tables that were appended one after another."""

    def __init__(self, tables: Sequence[Table], halves: Sequence[Chunk] = ()) -> None:
        self.tables = tuple(tables)
        self.rows = sum(table.num_rows for table in tables)
        self.layouts: dict[Layout, Arranged | Mismatch] = {}
        self._halves = halves
        self._typed: dict[Declared, pa.Array] = {}

    def read(self, name: str, declared: str, memory: core.Memory, contents: core.Memory) -> core.Column:
        return core.read_array(self.column((name, declared)), core.type_of(declared), memory, contents)

    def place_of(self, row: int) -> str:
        for table in self.tables:
            if row < table.num_rows:
                break
            row -= table.num_rows
        return table.place_of(row)

    def arranged(self, layout: Layout) -> Arranged | Mismatch:
        if layout not in self.layouts:
            try:
                self.layouts.setdefault(layout, Arranged(self, layout))
            except Mismatch as mismatch:
                self.layouts[layout] = (Untimed if isinstance(mismatch, Untimed) else Mismatch)(str(mismatch))
        return self.layouts[layout]

    def rows_for(self, query: Query) -> Rows:
        """Those of the query's keys and span, in order. Raises `Mismatch` for a bad key or time."""
        keys = [_comparable(self.column((name, query.columns[name]))) for name in query.key_columns]
        found = np.full(self.rows, bool(query.keys))
        if query.at is not None:
            times = ticks_of(self.column((query.at, query.columns[query.at])), query.at, self.place_of)
            found &= times >= (INT_MIN if query.start is None else query.start)
            found &= query.end is None or times < query.end
        for column, values in zip(keys, zip(*query.keys, strict=True), strict=False):
            found &= np.asarray(pc.is_in(column, _comparable(pa.array(values, column.type))))
        rows = np.flatnonzero(found)
        if len(keys) < 2:
            return rows
        asked = set(query.keys)  # so far, a row's values may be those of different keys
        own = zip(*(column.take(rows).to_pylist() for column in keys), strict=True)
        return np.compress([key in asked for key in own], rows)

    def lay_out_like(self, other: Chunk) -> None:
        """Does now what the next request would otherwise wait for."""
        for layout, theirs in list(other.layouts.items()):
            ours = self.arranged(layout)
            if isinstance(ours, Arranged) and isinstance(theirs, Arranged):
                for column in list(theirs.columns):
                    ours.column(self, column)
        self._halves = ()

    def without(self, dropped: Flags) -> Chunk:
        """A chunk that holds nothing of those rows, and is laid out as this one is."""
        if not dropped.any():
            return self
        layouts = list(self.layouts.items())
        in_use = {key for layout, _ in layouts for key in layout.keys}
        in_use |= {column for _, it in layouts if isinstance(it, Arranged) for column in list(it.columns)}
        ends = np.cumsum([table.num_rows for table in self.tables])
        tables = [
            copy_of(table, ~flags, in_use) if flags.any() else table
            for table, flags in zip(self.tables, np.split(dropped, ends[:-1]), strict=True)
            if not flags.all()
        ]
        chunk = Chunk(tables)
        chunk._typed = {column: array.filter(~dropped) for column, array in list(self._typed.items())}
        chunk.lay_out_like(self)
        return chunk

    def column(self, column: Declared) -> pa.Array:
        """Kept where the tables are small, so that no merge converts each of them again."""
        array = self._typed.get(column)
        if array is None:
            halves = self._halves
            parts = [half.column(column) for half in halves] or [
                table.column(*column) for table in self.tables
            ]
            array = canonical.join(parts, column[1])
            if self.rows < _SMALL_TABLE * len(self.tables):
                self._typed[column] = array
        return array


def _comparable(keys: pa.Array) -> pa.Array:
    """Times as a query has them, and -0.0 as 0.0, which is the same key."""
    if keys.type == canonical.TIME:
        return keys.view(canonical.INT)
    return pc.add(keys, 0.0) if keys.type == canonical.FLOAT else keys


def with_appended(chunks: tuple[Chunk, ...], new: Chunk) -> tuple[Chunk, ...]:
    """Each chunk stays over twice the size of the next: there are few, and no event is merged often."""
    kept, rows = len(chunks), new.rows
    while kept and chunks[kept - 1].rows <= 2 * rows:
        kept -= 1
        rows += chunks[kept].rows
    if kept == len(chunks):
        return (*chunks, new)
    halves = [chunk for chunk in (*chunks[kept:], new) if chunk.rows]
    merged = Chunk([table for half in halves for table in half.tables], halves)
    merged.lay_out_like(new)
    return (*chunks[:kept], merged)
