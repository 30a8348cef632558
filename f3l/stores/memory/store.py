"""`MemoryStore`: events in the serving process. It has no schema: each engine says how to read them."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from types import MappingProxyType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from f3l._engine import core
from f3l.base.errors import InputError
from f3l.base.limits import INT_MIN
from f3l.base.words import show, suggest
from f3l.graph.analysis import Declared
from f3l.stores.definition import checked_name
from f3l.stores.erasure import Flags, matching, typed_key
from f3l.stores.feed import Bounds, Feed, feed_of, together
from f3l.stores.memory.chunks import Chunk, with_appended
from f3l.stores.protocol import Query, StoreError
from f3l.stores.retention import GRACE, Retention, checked, nanoseconds
from f3l.stores.views import Bound, Untimed, Wanted, view_of
from f3l.tables.convert.canonical import INT, join
from f3l.tables.intake import as_table
from f3l.tables.mismatch import Mismatch, refusing

Snapshot = dict[str, tuple[Chunk, ...]]  # never changed: the store replaces it whole

_SWEEPS = 16  # in one retention. Each copies the source, and so costs a steady stream that much an event.


class Shelf:
    """Where a store puts its present snapshot, for its feeds to find."""

    def __init__(self) -> None:
        self.snapshot: Snapshot = {}


class MemoryFeed(Feed):
    """Views of all that a `MemoryStore` has. They are made again only after it has changed."""

    def __init__(self, store: MemoryStore, wanted: Sequence[Wanted], shelf: Shelf) -> None:
        super().__init__(store, wanted)
        self._shelf = shelf
        self._bound: tuple[Snapshot | None, Bounds] = None, self._absent

    def fixed(self) -> Bounds:
        bound_from, bounds = self._bound
        if (snapshot := self._shelf.snapshot) is not bound_from:
            bounds = together(self.wanted, [_bind(snapshot, wanted) for wanted in self.wanted])
            self._bound = snapshot, bounds
        return bounds


class MemoryStore:
    """Events by source name, each given as a table or a file's path. Any number of engines may share it.

    `retention` maps a source to how long its events are kept, such as "30d".
    """

    def __init__(
        self, tables: Mapping[str, Any] | None = None, *, retention: Retention | None = None
    ) -> None:
        if not isinstance(tables, Mapping | None):
            raise InputError(f"a store takes a dict of source name to table, not {type(tables).__name__}")
        self._shelf = Shelf()
        self._writing = threading.Lock()
        self._feeds: WeakKeyDictionary[Feed, Sequence[Wanted]] = WeakKeyDictionary()
        self._asked_at: set[tuple[str, Declared]] = set()  # each source and time column that a query named
        self._retention = {source: span for source, span in checked(retention).items() if span}
        self._next_sweeps = dict.fromkeys(self._retention, 0)
        for source, table in (tables or {}).items():
            self.append(source, table)

    @property
    def retention(self) -> Mapping[str, timedelta]:
        return MappingProxyType(self._retention)

    def append(self, source: str, table: Any) -> None:
        """Adds events. A request sees all of them or none.

        Raises `InputError`, and adds nothing, if one lacks a key column or a time, or has a value that
        does not fit a type that an engine reads it with.
        """
        new = Chunk([as_table(table, f"source {checked_name(source)}", keep=True)])
        with self._writing:
            chunks = self._shelf.snapshot.get(source, ())
            if chunks and not new.rows:
                return
            for wanted in self._reads_of(source):
                if chunks:
                    _prepare(new, chunks[-1], wanted)
                else:
                    _bind({source: (new,)}, wanted)
            self._shelf.snapshot = self._shelf.snapshot | {source: with_appended(chunks, new)}
            self._expire()

    def erase(self, source: str, key: Mapping[str, Any]) -> int:
        """Removes the events whose columns have the key's values, and gives their number.

        Their memory is freed once the results that read them are dropped.
        """
        with self._writing:
            if not isinstance(source, str) or source not in self._shelf.snapshot:
                hint = suggest(str(source), self._shelf.snapshot, "it has")
                raise InputError(f"{_absent(source)}: {hint}")
            reads = self._reads_of(source)
            declared = [column for wanted in reads for column in wanted.columns]
            declared += [column for wanted in reads for column in wanted.layout.keys]
            typed = typed_key(key, dict(declared))
            with refusing(after="; nothing was erased"):
                found = [matching(chunk.column, typed) for chunk in self._shelf.snapshot[source]]
            return self._drop(source, found)

    def read(self, queries: Sequence[Query], /) -> list[Any]:
        """For each query, an Arrow table of just its events, or a `StoreError`. All see one moment.

        A column that is absent or has a bad value is left out. This is for a store that wraps this one:
        it goes through all of the source, while an engine reads the events where they lie.
        """
        snapshot = self._shelf.snapshot
        self._asked_at |= {(it.source, (it.at, it.columns[it.at])) for it in queries if it.at}
        return [_answer(snapshot, query) for query in queries]

    def _new_feed(self, wanted: Sequence[Wanted]) -> Feed:
        """For as long as it lives, appended events are checked against what it reads."""
        feed = MemoryFeed(self, wanted, self._shelf)
        with self._writing:
            self._feeds[feed] = wanted
            self._expire()
        return feed

    def _reads_of(self, source: str) -> list[Wanted]:
        return [it for wanted in list(self._feeds.values()) for it in wanted if it.source == source]

    def _expire(self) -> None:
        """Only its feeds and queries say which column is a source's time."""
        for source, span in self._retention.items():
            now = time.time_ns()
            if now < self._next_sweeps[source] or source not in self._shelf.snapshot:
                continue
            named = [wanted.layout.at for wanted in self._reads_of(source)]
            named += [at for own, at in self._asked_at.copy() if own == source]
            if times := set(filter(None, named)):
                horizon = max(now - nanoseconds(span) - 2 * GRACE, INT_MIN)
                self._drop(source, [_older(chunk, times, horizon) for chunk in self._shelf.snapshot[source]])
                self._next_sweeps[source] = now + nanoseconds(span) // _SWEEPS

    def _drop(self, source: str, flags: Sequence[Flags]) -> int:
        count = sum(int(np.count_nonzero(dropped)) for dropped in flags)
        if count:
            snapshot = self._shelf.snapshot
            chunks = [chunk.without(it) for chunk, it in zip(snapshot[source], flags, strict=True)]
            filled = tuple(chunk for chunk in chunks if chunk.rows)
            self._shelf.snapshot = snapshot | {source: filled or (chunks[-1],)}
            for feed in list(self._feeds):
                feed.fixed()  # which lets go of the old chunks
        return count

    def __repr__(self) -> str:
        rows = {source: sum(it.rows for it in chunks) for source, chunks in self._shelf.snapshot.items()}
        sizes = ", ".join(f"{show(source)}: {count:,}" for source, count in rows.items())
        return f"<MemoryStore of events: {sizes or 'none'}>"


@feed_of.register
def _feed_of(store: MemoryStore, wanted: Sequence[Wanted]) -> Feed:
    return store._new_feed(wanted)  # noqa: SLF001


def _bind(snapshot: Snapshot, wanted: Wanted) -> Bound:
    if wanted.source not in snapshot:
        return Bound(None, _absent(wanted.source))
    parts = []
    for chunk in snapshot[wanted.source]:
        arranged = chunk.arranged(wanted.layout)
        if isinstance(arranged, Mismatch):
            return Bound(None, str(arranged), is_untimed=isinstance(arranged, Untimed))
        parts.append((chunk, arranged))
    return view_of(parts, wanted, core.Memory())


def _answer(snapshot: Snapshot, query: Query) -> pa.Table | StoreError:
    if query.source not in snapshot:
        return StoreError(_absent(query.source))
    try:
        found = [(chunk, chunk.rows_for(query)) for chunk in snapshot[query.source]]
    except Mismatch as mismatch:
        return StoreError(str(mismatch))
    columns = {}
    for name, type_ in query.columns.items():
        with contextlib.suppress(Mismatch):
            columns[name] = join([chunk.column((name, type_)).take(rows) for chunk, rows in found], type_)
    # An Arrow table without columns would have no rows either.
    return pa.table(columns or {"": pa.nulls(sum(len(rows) for _, rows in found))})


def _absent(source: str) -> str:
    return f"the store has no source {show(source)}"


def _older(chunk: Chunk, times: set[Declared], horizon: int) -> Flags:
    older = np.ones(chunk.rows, bool)
    try:
        for column in times:
            older &= chunk.column(column).view(INT).fill_null(horizon).to_numpy() < horizon
    except Mismatch:
        older[:] = False
    return older


def _prepare(new: Chunk, last: Chunk, wanted: Wanted) -> None:
    """Lays the events out now, so that no request waits. One bad value would fail its column for every
    key from then on, so it is refused. A column that is gone is not: only its readers need fail."""
    before, after = last.arranged(wanted.layout), new.arranged(wanted.layout)
    if isinstance(before, Mismatch):
        return
    if isinstance(after, Mismatch):
        raise InputError(f"{after}; nothing was appended")
    for column in wanted.columns:
        cause = after.column(new, column)
        was_sound = not isinstance(before.column(last, column), str)
        if isinstance(cause, str) and was_sound and new.tables[0].find(column[0]) is not None:
            raise InputError(f"{cause}; nothing was appended")
