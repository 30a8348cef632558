"""Where a plan's events come from: the request's own tables, and otherwise the store."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from f3l._engine import core
from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.plan.inputs import Read
from f3l.stores.memory.store import MemoryStore, Snapshot, bind_snapshot
from f3l.stores.views import Bound, Layout, Wanted, bind_table
from f3l.tables.reader import Reader


class Events(NamedTuple):
    """A view for each of the plan's reads, and the cause of each node that these fail."""

    views: list[core.View | None]
    failures: dict[int, str]


class _State(NamedTuple):
    snapshot: Snapshot | None
    bound: list[Bound]
    events: Events


class Sources:
    def __init__(
        self, reads: Sequence[Read], store: MemoryStore | None, refuse_untimed: bool = False
    ) -> None:
        """It has the store lay out all that the plan reads, so that no request waits for that."""
        self._reads = reads
        self._wanted = [
            Wanted(read.source, Layout(read.keys, read.at), tuple(read.columns)) for read in reads
        ]
        self._store = store
        self._state = self._bind(None)
        if store is not None:
            store._add_reader(self, self._wanted)
            self._state = self._bind(store._snapshot, refuse_untimed)

    def stored(self) -> Events:
        """Events for any key and time."""
        snapshot, _, events = self._state
        if self._store is None or self._store._snapshot is snapshot:
            return events
        return self.catch_up().events

    def with_tables(self, tables: Mapping[str, Any], memory: core.Memory | None) -> Events:
        """`memory` is a request's own. Without it, the tables are laid out to be read many times."""
        return self._events_of(self._bind_tables(tables, memory))

    def catch_up(self) -> _State:
        state = self._state
        if self._store is not None and self._store._snapshot is not state.snapshot:
            self._state = state = self._bind(self._store._snapshot)
        return state

    def _bind_tables(self, tables: Mapping[str, Any], memory: core.Memory | None) -> list[Bound]:
        if type(tables) is not dict:
            checked_tables(tables)
        bound = list(self.catch_up().bound)
        readers: dict[str, Reader] = {}
        for at, wanted in enumerate(self._wanted):
            source = wanted.source
            if source in tables:
                if source not in readers:
                    readers[source] = Reader(tables[source], f"source {source}")
                bound[at] = bind_table(readers[source], wanted, memory)
        return bound

    def _bind(self, snapshot: Snapshot | None, refuse_untimed: bool = False) -> _State:
        bound = [
            Bound(None, f"source {show(wanted.source)} has no events: give the engine a store, or pass them")
            if snapshot is None
            else bind_snapshot(snapshot, wanted, refuse_untimed)
            for wanted in self._wanted
        ]
        return _State(snapshot, bound, self._events_of(bound))

    def _events_of(self, bound: list[Bound]) -> Events:
        failures: dict[int, str] = {}
        for read, (_, failure, column_failures) in zip(self._reads, bound, strict=True):
            if failure is not None:
                failures |= dict.fromkeys(read.nodes, failure)
            for column, cause in column_failures.items():
                failures |= dict.fromkeys(read.column_nodes[column], cause)
        return Events([each.view for each in bound], failures)


def checked_tables(tables: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(tables, Mapping):
        raise InputError(f"events must be a dict of source name to table, not {type(tables).__name__}")
    return tables
