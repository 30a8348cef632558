"""`MemoryStore`: events in the serving process. It has no schema: each engine says how to read them."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from types import MappingProxyType
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from f3l._engine import core
from f3l.base.errors import InputError
from f3l.base.limits import INT_MIN
from f3l.base.words import show, suggest
from f3l.stores.erasure import Flags, matching, typed_key
from f3l.stores.memory.chunks import Chunk, with_appended
from f3l.stores.retention import GRACE, Retention, checked, nanoseconds
from f3l.stores.views import Bound, Declared, Untimed, Wanted, view_of
from f3l.tables.convert.canonical import INT
from f3l.tables.intake import as_table
from f3l.tables.mismatch import Mismatch

Snapshot = dict[str, tuple[Chunk, ...]]  # never changed: the store replaces it whole

_SWEEPS = 16  # in one retention. Each copies the source, and so costs a steady stream that much an event.


class Reading(Protocol):
    def catch_up(self) -> object:
        """Lets go of any snapshot but the present one."""


class MemoryStore:
    """Events by source name, each given as a table or a file's path. Any number of engines may share it.

    `retention` maps a source to how long its events are kept, such as "30d".
    """

    def __init__(
        self, tables: Mapping[str, Any] | None = None, *, retention: Retention | None = None
    ) -> None:
        if not isinstance(tables, Mapping | None):
            raise InputError(f"a store takes a dict of source name to table, not {type(tables).__name__}")
        self._snapshot: Snapshot = {}
        self._writing = threading.Lock()
        self._readers: WeakKeyDictionary[Reading, Sequence[Wanted]] = WeakKeyDictionary()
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
        if not isinstance(source, str):
            raise InputError(f"a source's name must be text, not {type(source).__name__}")
        new = Chunk([as_table(table, f"source {source}", keep=True)])
        with self._writing:
            chunks = self._snapshot.get(source, ())
            if chunks and not new.rows:
                return
            for wanted in self._reads_of(source):
                if chunks:
                    _prepare(new, chunks[-1], wanted)
                else:
                    bind_snapshot({source: (new,)}, wanted, False)
            self._snapshot = self._snapshot | {source: with_appended(chunks, new)}
            self._expire()

    def erase(self, source: str, key: Mapping[str, Any]) -> int:
        """Removes the events whose columns have the key's values, and gives their number.

        Their memory is freed once the results that read them are dropped.
        """
        with self._writing:
            if not isinstance(source, str) or source not in self._snapshot:
                hint = suggest(str(source), self._snapshot, "it has")
                raise InputError(f"the store has no source {show(source)}: {hint}")
            reads = self._reads_of(source)
            declared = [column for wanted in reads for column in wanted.columns]
            declared += [column for wanted in reads for column in wanted.layout.keys]
            typed = typed_key(key, dict(declared))
            try:
                found = [matching(chunk.column, typed) for chunk in self._snapshot[source]]
            except Mismatch as mismatch:
                raise InputError(f"{mismatch}; nothing was erased") from None
            return self._drop(source, found)

    def _add_reader(self, reader: Reading, reads: Sequence[Wanted]) -> None:
        """For as long as the reader lives, appended events are checked against what it reads."""
        with self._writing:
            self._readers[reader] = reads
            self._expire()

    def _reads_of(self, source: str) -> list[Wanted]:
        return [
            wanted for reads in list(self._readers.values()) for wanted in reads if wanted.source == source
        ]

    def _expire(self) -> None:
        """Only its readers say which column is a source's time."""
        for source, span in self._retention.items():
            now = time.time_ns()
            if now < self._next_sweeps[source] or source not in self._snapshot:
                continue
            if times := {wanted.layout.at for wanted in self._reads_of(source) if wanted.layout.at}:
                horizon = max(now - nanoseconds(span) - 2 * GRACE, INT_MIN)
                self._drop(source, [_older(chunk, times, horizon) for chunk in self._snapshot[source]])
                self._next_sweeps[source] = now + nanoseconds(span) // _SWEEPS

    def _drop(self, source: str, flags: Sequence[Flags]) -> int:
        count = sum(int(np.count_nonzero(dropped)) for dropped in flags)
        if count:
            chunks = [chunk.without(it) for chunk, it in zip(self._snapshot[source], flags, strict=True)]
            filled = tuple(chunk for chunk in chunks if chunk.rows)
            self._snapshot = self._snapshot | {source: filled or (chunks[-1],)}
            for reader in list(self._readers):
                reader.catch_up()
        return count

    def __repr__(self) -> str:
        sizes = (
            f"{show(source)}: {sum(chunk.rows for chunk in chunks):,}"
            for source, chunks in self._snapshot.items()
        )
        return f"<MemoryStore of events: {', '.join(sizes) or 'none'}>"


def bind_snapshot(snapshot: Snapshot, wanted: Wanted, refuse_untimed: bool) -> Bound:
    if wanted.source not in snapshot:
        return Bound(None, f"the store has no source {show(wanted.source)}")
    parts = []
    for chunk in snapshot[wanted.source]:
        arranged = chunk.arranged(wanted.layout)
        if isinstance(arranged, Untimed) and refuse_untimed:
            raise InputError(str(arranged))
        if isinstance(arranged, Mismatch):
            return Bound(None, str(arranged))
        parts.append((chunk, arranged))
    return view_of(parts, wanted, core.Memory())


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
