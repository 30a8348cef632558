"""A store's side of its cache of busy keys: it tells the core's cache of each change, by index."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

from f3l._engine import core
from f3l.base.forks import after_fork
from f3l.stores.columns.forms import Flags
from f3l.stores.feed import checked_bytes
from f3l.stores.memory.chunks import Chunk
from f3l.stores.views import Arranged, Bound, Layout, Wanted

Changes = Sequence[tuple[Chunk, Flags | None]]  # each is appended, or has the rows that are erased from it

DEFAULT_BYTES = 256 << 20


class Cache:
    """An index is a source's events in one layout. All methods but `serve` need the store's write lock."""

    def __init__(self, most_bytes: int) -> None:
        most_bytes = checked_bytes(most_bytes)
        self.native = core.Cache(most_bytes) if most_bytes else None
        self._indexes: dict[str, dict[Layout, int]] = {}
        self._numbers = itertools.count()
        after_fork(self, Cache._recover)

    def index_of(self, wanted: Wanted) -> int | None:
        if self.native is None or wanted.layout.at is None:
            return None
        return self._indexes.setdefault(wanted.source, {}).setdefault(wanted.layout, next(self._numbers))

    def serve(self, bound: Bound, wanted: Wanted, index: int | None, version: int) -> Bound:
        """Lets requests on the view use the cache. What is kept while some columns fail is kept apart."""
        if self.native and bound.view and index is not None:
            failed = frozenset(wanted.columns[at] for at in bound.column_failures)
            self.native.serve(bound.view, index, version, hash(failed) % 2**64 if failed else 0)
        return bound

    def note(
        self, source: str, version: int, read: Iterable[Layout], changes: Changes, has_expired: bool
    ) -> None:
        """`read` has the layouts that are still in use. Nothing is kept of the others."""
        indexes = self._indexes.get(source)
        if not (self.native and indexes):
            return
        for layout in indexes.keys() - read:
            self.native.forget(indexes.pop(layout), version)
        for layout, index in indexes.items():
            for chunk, erased in changes:
                if isinstance(it := chunk.arranged(layout), Arranged) and it.times:
                    self.native.note(index, version, it.segment, it.times, erased, has_expired)
                else:
                    self.native.forget(index, version)

    def forget(self, source: str, version: int) -> None:
        """For a change that was noted, and then not made."""
        if self.native:
            for index in self._indexes.get(source, {}).values():
                self.native.forget(index, version)

    def _recover(self) -> None:
        if self.native:
            self.native.recover()
