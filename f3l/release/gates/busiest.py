"""The heaviest requests that a sample has the makings of: its busiest keys, and its largest fields."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from f3l.base.limits import INT_MAX
from f3l.graph import types
from f3l.graph.analysis import ENDLESS, is_stored, source_of
from f3l.graph.node import Node, in_dependency_order, is_open, root_of
from f3l.plan.budget.rates import is_sized
from f3l.plan.budget.tariff import Tariff
from f3l.release.gates.computed_keys import field_of
from f3l.release.storage.sample import Sample
from f3l.runtime.counts import Request
from f3l.tables.mismatch import Mismatch

Columns = dict[tuple[str, str], pa.Array]  # by a field's scope and name, with a row for each candidate


_MOST_SPANS = 4  # of one source that are tried for a feature


class Span(NamedTuple):
    """So many nanoseconds of a source's events, which end `offset` before the request."""

    source: str
    length: int = ENDLESS
    offset: int = 0


class Matched(NamedTuple):
    """A source's column, and the field that it must equal. Each is given by its node's parameters."""

    source: str
    column: tuple[Any, ...]
    field: tuple[Any, ...]


class Focus(NamedTuple):
    """What makes a request heavy for a feature, besides its sources and its fields' sizes."""

    spans: frozenset[Span]
    matched: frozenset[Matched]


def focus_of(nodes: Sequence[Node], tariff: Tariff) -> Focus:
    """It passes over the aggregates that cost the same on any key."""
    spans: dict[str, set[Span]] = {}
    matched = set()
    for node in [it for it in nodes if it.id in tariff.reaches and it.inputs[0].timed]:
        if is_open(node.inputs[0]):
            continue
        selected, source = tariff.growth.selected[node.inputs[0].id], root_of(node).id
        if tariff.grows(node) or selected.equalities or is_sized(node.type):
            near, far, *_ = tariff.reaches[node.id]
            spans.setdefault(source, set()).update(
                [Span(source, far), Span(source, max(far - near, 1), near)]
            )
        for it in in_dependency_order([node]) if is_sized(node.type) else ():
            sides = {side.op: side for side in it.inputs} if it.op == "equal" else {}
            if sides.keys() != {"column", "field"} or sides["column"].type != sides["field"].type:
                continue
            if is_stored(sides["column"]) and root_of(sides["column"]).id == source:
                matched.add(Matched(source, sides["column"].params, sides["field"].params))
    return Focus(
        frozenset([it for own in spans.values() for it in _some_of(sorted(own))]), frozenset(matched)
    )


def _some_of(spans: list[Span]) -> list[Span]:
    """The shortest, the longest, and a few between."""
    return [spans[at * (len(spans) - 1) // (_MOST_SPANS - 1)] for at in range(_MOST_SPANS)]


class _Busiest(NamedTuple):
    """A source's keys, the time at which a span has the most of their events, and those events' rows."""

    keys: Columns
    at: int | None = None
    rows: pa.Array | None = None


class BusiestRequests:
    """A request depends only on what is asked for, and so on no other feature."""

    def __init__(self, sample: Sample, candidates: int) -> None:
        self._sample, self._candidates = sample, candidates
        self._last_time: int = pc.max(sample.spine.read(sample.at, types.TIME)).value
        self._busiest: dict[Span, _Busiest] = {}
        self._largest_first = cache(self._spine_column)

    def of(self, sources: Collection[Node], fields: Collection[Node], focus: Focus) -> Iterator[Request]:
        """For each source, its busiest key at the spine's last time. For each span, the key and the time
        that fill it most: with the spine's fields, and with those that match the most events.

        The sources are of features `with_settable_keys`. A lookup's keys follow from the other sources.
        """
        found = {field.params[:2]: self._largest_first(*field.params) for field in fields}
        columns = {field: column for field, column in found.items() if column is not None}
        by_id = {source.id: source for source in sources if not is_open(source)}
        each = [self._busiest_of(by_id[id_], Span(id_)) for id_ in sorted(by_id)]
        for busiest in each:
            columns |= busiest.keys
        for busiest in each or [_Busiest({})]:
            yield self._request(columns | busiest.keys, self._last_time)
        for span in sorted(focus.spans):
            keys, at, rows = self._busiest_of(by_id[span.source], span)
            if at is None:
                continue
            yield self._request(columns | keys, at)
            matched = sorted([it for it in focus.matched if it.source == span.source])
            if common := self._commonest(by_id[span.source], rows, matched):
                yield self._request(columns | common | keys, at)

    def _commonest(self, source: Node, rows: pa.Array, matched: Sequence[Matched]) -> Columns:
        """The fields that match the columns' most frequent tuple among the rows, for every candidate."""
        table = self._sample.events[source_of(source).name]
        try:
            columns = {f"key {at}": table.read(*it.column).take(rows) for at, it in enumerate(matched)}
        except Mismatch:
            return {}
        if not columns or not (events := pa.table(columns).drop_null()).num_rows:
            return {}
        common = _most_frequent(events, list(columns), 1).take(np.zeros(self._candidates, int))
        return {it.field[:2]: common[at].combine_chunks() for at, it in enumerate(matched)}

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

    def _busiest_of(self, source: Node, span: Span) -> _Busiest:
        if span not in self._busiest:
            try:
                self._busiest[span] = self._find_busiest(source, span)
            except Mismatch:
                self._busiest[span] = _Busiest({})
        return self._busiest[span]

    def _find_busiest(self, node: Node, span: Span) -> _Busiest:
        """The request's part of the key, and the time, that give the span the most events. Among those, the
        candidates' parts that have the most, repeated where there are too few."""
        source = source_of(node)
        if (table := self._sample.events.get(source.name)) is None:
            return _Busiest({})
        parts = {f"key {at}": field_of(key) for at, key in enumerate(node.inputs)}
        fields = {name: field.params[:2] for name, field in parts.items() if field}
        columns = {name: table.read(*key) for name, key in zip(parts, source.keys, strict=True)}
        columns |= {"time": table.read(*source.at).cast(pa.int64())} if source.at else {}
        events = pa.table(columns | {"row": np.arange(table.num_rows)}).drop_null()
        if not events.num_rows:
            return _Busiest({})
        scopes = {
            scope: [it for it in fields if fields[it][0] == scope] for scope in ("request", "candidate")
        }
        events = _fullest(events, scopes["request"], span.length)
        at = pc.max(events["time"]).as_py() + 1 + span.offset if source.at else None
        keys: Columns = {}
        for names, most in (scopes["request"], 1), (scopes["candidate"], self._candidates):
            if names:
                busiest = _most_frequent(events, names, most)
                events = events.join(busiest, names, join_type="left semi", use_threads=False)
                rows = busiest.take(np.arange(most) % busiest.num_rows)
                keys |= {fields[name]: rows[name].combine_chunks() for name in names}
        return _Busiest(keys, at, events["row"].combine_chunks())


def _most_frequent(events: pa.Table, names: list[str], most: int) -> pa.Table:
    counts = events.group_by(names, use_threads=False).aggregate([([], "count_all")])
    return counts.sort_by([("count_all", "descending")]).select(names)[:most]


def _fullest(events: pa.Table, names: list[str], length: int) -> pa.Table:
    """The most events that agree in those columns and fit in a window of that length. Of several such, the
    last."""
    if "time" not in events.column_names:
        return events
    keys = np.zeros(events.num_rows, np.int64)
    for name in names:
        codes = events[name].combine_chunks().dictionary_encode().indices.to_numpy()
        keys = np.unique(keys * len(keys) + codes, return_inverse=True)[1]
    distinct, ranks = np.unique(events["time"].to_numpy(), return_inverse=True)
    since = (distinct - distinct[0]).view(np.uint64)  # which may pass the greatest int64
    reach = np.uint64(min(max(length - 1, 0), ENDLESS))
    oldest = np.searchsorted(since, since - np.minimum(since, reach))
    order = np.argsort(places := keys * len(keys) + ranks, kind="stable")
    starts = np.searchsorted(places[order], (keys * len(keys) + oldest[ranks])[order])
    last = len(order) - 1 - int(np.argmax((np.arange(len(order)) - starts)[::-1]))
    return events.take(order[starts[last] : last + 1])


def _first(column: pa.Array) -> Any:
    """Times go through NumPy, which keeps their nanoseconds."""
    value = column[0]
    if value.is_valid and pa.types.is_timestamp(getattr(column.type, "value_type", column.type)):
        return column[:1].to_numpy(zero_copy_only=False)[0]
    return value.as_py()
