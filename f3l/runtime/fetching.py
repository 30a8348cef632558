"""Events that depend on the request: those of a store outside the process, or of one that drops old ones."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from f3l._engine import core
from f3l.base.errors import InputError
from f3l.base.limits import INT_MIN
from f3l.base.words import first_line, show
from f3l.graph import types
from f3l.graph.analysis import ENDLESS
from f3l.plan.inputs import Read
from f3l.plan.planner import Plan
from f3l.runtime import logs
from f3l.runtime.events import Events, Sources, checked_tables
from f3l.runtime.reach import ages_of_aggregates
from f3l.stores.memory.store import MemoryStore
from f3l.stores.protocol import Query, Store, StoreError
from f3l.stores.retention import GRACE, nanoseconds, written
from f3l.stores.views import Bound, bind_table
from f3l.tables.reader import Reader


class Fetching(Sources):
    def __init__(self, plan: Plan, store: MemoryStore | Store, refuse_untimed: bool) -> None:
        super().__init__(plan.reads, store if isinstance(store, MemoryStore) else None, refuse_untimed)
        self._keeper = store
        self._columns = [_columns_of(read) for read in plan.reads]
        self._nearest = [ENDLESS] * len(plan.reads)
        self._farthest = [0] * len(plan.reads)
        reaches: dict[str, dict[int, list[int]]] = {}
        for node, (read, near, far, _) in ages_of_aggregates(plan).items():
            self._nearest[read] = min(self._nearest[read], near, far)
            self._farthest[read] = max(self._farthest[read], far)
            reaches.setdefault(plan.reads[read].source, {}).setdefault(far, []).append(node)
        # For each source, its aggregates by how far back they reach, the farthest first.
        self._reaches = {source: sorted(found.items(), reverse=True) for source, found in reaches.items()}

    def stored(self) -> Events:
        return self.with_tables({}, None)

    def with_tables(self, tables: Mapping[str, Any], memory: core.Memory | None) -> Events:
        """Events for any key and time, as a backfill needs."""
        for source in sorted(self._reaches.keys() - checked_tables(tables).keys()):
            if not isinstance(self._keeper, MemoryStore):
                why = "this store serves one request at a time"
            elif source in self._keeper.retention:
                why = "the store drops its old events"
            else:
                continue
            raise InputError(
                f"a backfill needs the whole log of {show(source)}, and {why}: pass it in events"
            )
        return super().with_tables(tables, memory)

    def for_request(self, run: core.Run, now: int, tables: Mapping[str, Any] | None) -> Events:
        """The run's fields must have been supplied."""
        tables = {} if tables is None else tables
        bound = self._bind_tables(tables, run.memory)
        reads = [read for read in self._reads if read.source not in tables]
        if reads and not isinstance(self._keeper, MemoryStore):
            answers = _ask(self._keeper, [self._query(read, run, now) for read in reads])
            for read, answer in zip(reads, answers, strict=True):
                bound[read.number] = self._bind_answer(read, answer, run.memory)
        events = self._events_of(bound)
        for source, span in getattr(self._keeper, "retention", {}).items():
            if source in self._reaches and source not in tables and span is not None:
                events.failures.update(self._refusals(source, span, now))
        return events

    def _query(self, read: Read, run: core.Run, now: int) -> Query:
        keys: dict[tuple[Any, ...], None] = {}
        for places in read.key_places:
            keys |= dict.fromkeys(_keys(run, list(places)))
        at = start = end = None
        if read.at is not None:
            at, farthest = read.at[0], now - self._farthest[read.number]
            start = farthest if farthest > INT_MIN else None
            end = max(now - self._nearest[read.number], INT_MIN)
        names = tuple([name for name, _ in read.keys])
        present = [key for key in keys if None not in key]
        return Query(read.source, names, present, at, start, end, self._columns[read.number])

    def _bind_answer(self, read: Read, answer: Any, memory: core.Memory) -> Bound:
        if not isinstance(answer, Exception):
            try:
                return bind_table(Reader(answer, f"source {read.source}"), self._wanted[read.number], memory)
            except InputError as error:
                answer = error
        if isinstance(answer, MemoryError):
            raise answer
        reason = first_line(answer)
        if not isinstance(answer, StoreError | InputError) and reason != type(answer).__name__:
            reason = f"{type(answer).__name__}: {reason}"
        cause = f"source {show(read.source)} can't be read: {reason}"
        logs.stores.log(read.source, "%s", cause)
        return Bound(None, cause)

    def _refusals(self, source: str, span: timedelta, now: int) -> dict[int, str]:
        """The aggregates that would miss events, and so differ from their training data."""
        kept = nanoseconds(span)
        left = min(kept, kept + GRACE - (time.time_ns() - now))
        refusals: dict[int, str] = {}
        for far, nodes in self._reaches[source]:
            if far <= left:
                break
            reach = "all of its history" if far == ENDLESS else f"back {written(far)}"
            why = ": give it a shorter window" if far > kept else " from a request time that is too long ago"
            cause = f"the store keeps {written(kept)} of source {show(source)}, and this reads {reach}{why}"
            refusals |= dict.fromkeys(nodes, cause)
        return refusals


def _columns_of(read: Read) -> dict[str, str]:
    columns: dict[str, str] = {}
    for name, type_ in (*read.keys, *([read.at] if read.at else []), *read.columns):
        columns.setdefault(name, type_)
    return columns


def _keys(run: core.Run, places: list[core.Place]) -> Iterable[tuple[Any, ...]]:
    if not any(place.per_row for place in places):
        return [tuple([_values(run, place)[0] for place in places])]
    columns = [_values(run, it) if it.per_row else itertools.repeat(_values(run, it)[0]) for it in places]
    return zip(*columns, strict=False)


def _values(run: core.Run, place: core.Place) -> list[Any]:
    if place.type.name.startswith(types.TIME):  # a datetime would lose the nanoseconds
        nulls, times = run.export(place, run.rows if place.per_row else 1)
        return [None if null else time_ for null, time_ in zip(nulls, times.tolist(), strict=True)]
    return list(run.value(place)) if place.per_row else [run.value(place)]


def _ask(store: Store, queries: list[Query]) -> Sequence[Any]:
    try:
        answers = store.read(queries)
        if not isinstance(answers, list | tuple) or len(answers) != len(queries):
            raise StoreError("a store's read must return a list with an answer for each query")
    except Exception as error:  # the store's own, of any class
        # Its traceback leads back to the answers, and the cycle would keep the request's buffer alive.
        return [error.with_traceback(None)] * len(queries)
    return answers
