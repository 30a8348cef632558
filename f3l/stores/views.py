"""Events in the layout that the core reads. A store keeps it, and a request's own table gets it afresh."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from f3l._engine import core
from f3l.base.words import show
from f3l.graph.analysis import Declared
from f3l.tables.mismatch import Mismatch
from f3l.tables.reader import Columns, Reader


class Layout(NamedTuple):
    """The columns by which events are ordered. A static source has no `at`."""

    keys: tuple[Declared, ...]
    at: Declared | None

    @property
    def names(self) -> list[str]:
        return [name for name, _ in (*self.keys, *([self.at] if self.at else []))]


class Wanted(NamedTuple):
    """What a plan reads of a source, under one key. The plan's `nodes` fail where the read does, and
    each of `column_nodes` where that column does."""

    source: str
    layout: Layout
    columns: tuple[Declared, ...]
    nodes: Sequence[int]
    column_nodes: Sequence[Collection[int]]


class Bound(NamedTuple):
    """A view, or why there is none; and why some of its columns, by position, are all null."""

    view: core.View | None
    failure: str | None = None
    column_failures: dict[int, str] = {}
    is_untimed: bool = False  # whether the failure is an event without a time
    late: dict[int, str] = {}  # aggregates whose events came too late or don't fit, by their nodes


class Untimed(Mismatch):
    """An event has no time."""


def ticks_of(times: pa.Array, column: str, place_of: Callable[[int], str]) -> npt.NDArray[np.int64]:
    """A canonical time column in nanoseconds. Raises `Untimed`."""
    if times.null_count:
        raise _untimed(place_of(times.is_null().index(True).as_py()), column)
    return np.asarray(times.view(pa.int64()))


def _untimed(place: str, column: str) -> Untimed:
    return Untimed(f"{place}, column {show(column)}: an event needs a time")


class Arranged:
    """Some events by key and newest first. Each column is laid out when it is first asked for.

    With `memory`, all goes there, as for one request. Raises `Mismatch` for a bad key or time.
    """

    __slots__ = ("_memory", "columns", "segment", "times")

    def __init__(self, events: Columns, layout: Layout, memory: core.Memory | None = None) -> None:
        self._memory = memory
        self.columns: dict[Declared, core.Column | str] = {}  # or the cause of its failure
        kept, scratch = memory or core.Memory(), memory or core.Memory()
        keys = [events.read(*key, scratch, kept) for key in layout.keys]
        times = None if layout.at is None else events.read(*layout.at, scratch, kept)
        if layout.at and times and (row := times.first_null()) is not None:
            raise _untimed(events.place_of(row), layout.at[0])
        self.segment = core.Segment(keys, times, events.rows, kept, scratch)
        self.times = times and self.segment.arrange(times, kept, scratch, False)
        if layout.at and self.times:
            self.columns[layout.at] = self.times

    def column(self, events: Columns, declared: Declared) -> core.Column | str:
        if declared not in self.columns:
            kept, scratch = self._memory or core.Memory(), self._memory or core.Memory()
            try:
                given = events.read(*declared, scratch, kept)
                self.columns[declared] = self.segment.arrange(given, kept, scratch, self._memory is None)
            except Mismatch as mismatch:
                self.columns[declared] = str(mismatch)
        return self.columns[declared]


def view_of(parts: Sequence[tuple[Columns, Arranged]], wanted: Wanted, memory: core.Memory) -> Bound:
    """A column that fails in one part fails in all."""
    laid_out = [[arranged.column(events, column) for column in wanted.columns] for events, arranged in parts]
    failures = {
        at: it for columns in reversed(laid_out) for at, it in enumerate(columns) if isinstance(it, str)
    }
    native = [
        core.Part(
            arranged.segment,
            arranged.times,
            [None if isinstance(it, str) or at in failures else it for at, it in enumerate(columns)],
            memory,
        )
        for (_, arranged), columns in zip(parts, laid_out, strict=True)
    ]
    return Bound(core.View(native, memory), None, failures)


def bind_table(events: Reader, wanted: Wanted, memory: core.Memory | None) -> Bound:
    """Without `memory`, the view is laid out as a store's is, to be read many times."""
    if memory is not None and (plain := events.plain) is not None:
        view = core.plain_view(plain, events.rows, *wanted.layout, wanted.columns, memory)
        if view is not None:
            return Bound(view)
    try:
        return view_of([(events, Arranged(events, wanted.layout, memory))], wanted, memory or core.Memory())
    except Mismatch as mismatch:
        return Bound(None, str(mismatch))
