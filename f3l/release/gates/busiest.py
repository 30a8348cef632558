"""The heaviest requests that a sample has the makings of: its busiest keys, and its largest fields."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from f3l.base.limits import INT_MAX
from f3l.graph import types
from f3l.graph.analysis import source_of
from f3l.graph.node import Node
from f3l.release.sample import Sample
from f3l.runtime.counts import Request
from f3l.tables.mismatch import Mismatch

Columns = dict[tuple[str, str], pa.Array]  # by a field's scope and name, with a row for each candidate


class _Busiest(NamedTuple):
    """A source's keys, and the time of their newest event if they have one."""

    keys: Columns
    newest: int | None = None


class BusiestRequests:
    """A request depends only on the sources and fields that are asked for, and so on no other feature."""

    def __init__(self, sample: Sample, candidates: int) -> None:
        self._sample, self._candidates = sample, candidates
        self._last_time: int = pc.max(sample.spine.read(sample.at, types.TIME)).value
        self._busiest: dict[str, _Busiest] = {}
        self._largest_first = cache(self._spine_column)

    def of(self, sources: Collection[Node], fields: Collection[Node]) -> Iterator[Request]:
        """Two for each source, whose busiest key may be its own: at the spine's last time, and just after
        that key's last event, so that its windows are not empty."""
        found = {field.params[:2]: self._largest_first(*field.params) for field in fields}
        columns = {field: column for field, column in found.items() if column is not None}
        each = [self._busiest_of(source) for source in sorted(sources, key=lambda node: node.id)]
        for busiest in each:
            columns |= busiest.keys
        for keys, newest in each or [_Busiest({})]:
            yield self._request(columns | keys, self._last_time)
            if newest is not None:
                yield self._request(columns | keys, newest + 1)

    def _request(self, columns: Columns, at: int) -> Request:
        fields = {name: _first(column) for (scope, name), column in columns.items() if scope == "request"}
        candidates = {name: column for (scope, name), column in columns.items() if scope == "candidate"}
        table = pa.table(candidates or {"": pa.nulls(self._candidates)})
        return Request(fields, np.datetime64(min(at, INT_MAX), "ns"), self._sample.events, table)

    def _spine_column(self, scope: str, name: str, declared: str) -> pa.Array | None:
        """Nulls fill it up, since a budget counts each candidate as the largest."""
        try:
            column = self._sample.spine.read(f"{scope}.{name}", declared)
        except Mismatch:
            return None
        if declared == types.STR:
            sizes = pc.binary_length(column)
        else:
            sizes = pc.list_value_length(column) if types.is_list(declared) else column.is_valid()
        order = pc.array_sort_indices(sizes, order="descending")[: self._candidates]
        return column.take(pa.concat_arrays([order, pa.nulls(self._candidates - len(order), order.type)]))

    def _busiest_of(self, source: Node) -> _Busiest:
        if source.id not in self._busiest:
            try:
                self._busiest[source.id] = self._find_busiest(source)
            except Mismatch:
                self._busiest[source.id] = _Busiest({})
        return self._busiest[source.id]

    def _find_busiest(self, node: Node) -> _Busiest:
        """The request's part of the key that has the most events. Within it, the candidates' parts that have
        the most, repeated where there are too few."""
        source = source_of(node)
        if (table := self._sample.events.get(source.name)) is None:
            return _Busiest({})
        fields = {f"key {at}": field.params[:2] for at, field in enumerate(node.inputs)}
        columns = {name: table.read(*key) for name, key in zip(fields, source.keys, strict=True)}
        events = pa.table(columns | ({"time": table.read(*source.at)} if source.at else {})).drop_null()
        if not events.num_rows:
            return _Busiest({})
        keys: Columns = {}
        for scope, most in ("request", 1), ("candidate", self._candidates):
            if names := [name for name, field in fields.items() if field[0] == scope]:
                counts = events.group_by(names, use_threads=False).aggregate([([], "count_all")])
                busiest = counts.sort_by([("count_all", "descending")]).select(names)[:most]
                events = events.join(busiest, names, join_type="left semi", use_threads=False)
                rows = busiest.take(np.arange(most) % busiest.num_rows)
                keys |= {fields[name]: rows[name].combine_chunks() for name in names}
        return _Busiest(keys, pc.max(events["time"]).value if source.at else None)


def _first(column: pa.Array) -> Any:
    """Times go through NumPy, which keeps their nanoseconds."""
    value = column[0]
    if value.is_valid and pa.types.is_timestamp(getattr(column.type, "value_type", column.type)):
        return column[:1].to_numpy(zero_copy_only=False)[0]
    return value.as_py()
