"""`Table`: raw columns, each given a type only when it is asked for."""

from __future__ import annotations

import contextlib
import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from f3l.base.durations import DAY
from f3l.base.words import first_line, fold, show, suggest
from f3l.tables.convert.canonical import INT, TIME, arrow_type
from f3l.tables.convert.offsets import in_one_chunk
from f3l.tables.convert.sifting import Sifted, sift_arrow
from f3l.tables.mismatch import Mismatch, Unfit

Rows = range | npt.NDArray[np.int64]


class Column(ABC):
    """Values as they were given."""

    is_text = False  # whether they are a text file's, and so have no type of their own

    @abstractmethod
    def typed(self, declared: str) -> pa.Array:
        """The canonical array. Raises `Unfit` for one value, or `Mismatch` with a place of its own."""

    @abstractmethod
    def raw(self) -> pa.Array: ...

    def sifted(self, declared: str, most: int | None) -> Sifted:
        """For a column that `typed` refuses. Raises `Unfit` where more than `most` values don't fit."""
        return sift_arrow(self.raw(), declared, most)

    def objects(self) -> Sequence[Any] | None:
        """The values, where they are Python's and so may be of several types."""
        return None

    def select(self, rows: Rows) -> Column | None:
        """Some rows, or None where how a value reads depends on the whole column."""
        return None

    def plain(self) -> list[Any] | pa.Array | None:
        """The values, where the core may be able to read them by itself."""
        return None


def row_number(index: int) -> str:
    return f"row {index + 1}"


class Table:
    """Named columns of equal length. One that is bad never affects another.

    With `loose_names`, as for a file's header, a name that is not there exactly may differ in case
    and spacing. A table without columns or rows has every column. `absent_hint` ends the message
    about a column that is not there.
    """

    def __init__(
        self,
        label: str,
        names: Sequence[str],
        columns: Sequence[Column],
        num_rows: int,
        *,
        place: Callable[[int], str] = row_number,
        loose_names: bool = False,
        absent_hint: str = "",
    ) -> None:
        self.label = label
        self.names = tuple(names)
        self.num_rows = num_rows
        self._columns = columns
        self._place = place
        self.loose_names = loose_names
        self.absent_hint = absent_hint
        self._rows: Rows | None = None  # of the columns; None is all
        self._whole: dict[tuple[Column, str | None], pa.Array] = {}  # shared with slices, which fill it

    def __repr__(self) -> str:
        return f"<Table {self.label}: {self.num_rows:,} rows, {len(self.names):,} columns>"

    def find(self, name: str) -> str | None:
        """The name under which the table has a column, or None."""
        found = self._matches(name)
        return self.names[found[0]] if found else None

    def is_text(self, name: str) -> bool:
        """Whether the column is a text file's cells."""
        return any(self._columns[position].is_text for position in self._matches(name))

    def column_or_nulls(self, name: str, declared_type: str) -> pa.Array:
        """`column`, for one batch among others: a column that it lacks is null."""
        if self.find(name) is None:
            return pa.nulls(self.num_rows, arrow_type(declared_type))
        return self.column(name, declared_type)

    def column(self, name: str, declared_type: str) -> pa.Array:
        """One contiguous array of the type's canonical layout. Raises `Mismatch`."""
        array = self.read(name, declared_type)
        warn_of_1970(array, declared_type, f"{self.label}, column {show(name)}")
        return array

    def sifted(self, name: str, declared: str, most: int | None = None) -> Sifted:
        """The values that fit, and a cause with its place for each other one. Raises `Mismatch` where the
        column can't be read at all, or more than `most` don't fit."""
        try:
            return Sifted(self.column(name, declared), {})
        except Mismatch:
            with contextlib.suppress(Unfit, pa.ArrowException, OSError, ValueError, TypeError, OverflowError):
                array, reasons = self._columns[self._position(name)].sifted(declared, most)
                shown = show(self.find(name))
                flaws = {
                    at: f"{self.label}, {self._place(int(row))}, column {shown}: {reasons[row]}"
                    for at, row in enumerate(self._all_rows())
                    if row in reasons
                }
                return Sifted(array if self._rows is None else pick(array, self._rows), flaws)
            raise

    def objects(self, name: str) -> Sequence[Any] | None:
        """As `Column.objects`. Raises `Mismatch`."""
        values = self._columns[self._position(name)].objects()
        return values if values is None or self._rows is None else [values[row] for row in self._rows]

    def place_of(self, row: int) -> str:
        """Where a row is, for a message."""
        return f"{self.label}, {self._place(int(self._all_rows()[row]))}"

    def raw(self, name: str) -> pa.Array:
        """The column as it was given. Raises `Mismatch` where Arrow can't hold it."""
        return self.read(name, None)

    def plain(self) -> dict[str, Any]:
        """Each column's `plain`, by name."""
        if self._rows is not None or len(set(self.names)) < len(self.names):
            return {}
        return {name: column.plain() for name, column in zip(self.names, self._columns, strict=True)}

    def as_given(self) -> Sequence[Column] | None:
        """Its columns, where they are all that there is to it: not of a file, nor of a slice."""
        is_whole = self._rows is None and self._place is row_number
        return self._columns if is_whole and not self.loose_names else None

    def slice(self, start: int, length: int) -> Table:
        return self._with_rows(self._all_rows()[start : start + length])

    def where(self, kept: npt.NDArray[np.bool_] | npt.NDArray[np.int64]) -> Table:
        """The rows that are flagged, or listed."""
        return self._with_rows(np.asarray(self._all_rows(), np.int64)[kept])

    def remade(self, kept: npt.NDArray[np.bool_], make: Callable[[str, Column, Rows], Column]) -> Table:
        """The kept rows, in columns that `make` gives for each name, column and its rows that are kept."""
        rows = np.asarray(self._all_rows())[kept]
        columns = [make(name, column, rows) for name, column in zip(self.names, self._columns, strict=True)]
        return Table(self.label, self.names, columns, len(rows), loose_names=self.loose_names)

    def pieces(self, rows: int) -> Iterator[Table]:
        """Slices of at most so many rows. A table of no rows gives one, which still has its columns."""
        return (self.slice(start, rows) for start in range(0, max(self.num_rows, 1), rows))

    def read(self, name: str, declared: str | None) -> pa.Array:
        """`column` without its warning, or `raw` for no type: for a table that is part of another."""
        if not self.names and not self.num_rows:
            return pa.array([], pa.null() if declared is None else arrow_type(declared))
        column, rows = self._columns[self._position(name)], self._rows
        if rows is None:
            return self._convert(name, column, declared, None)
        # A raw column is inferred whole, so that every slice has the same type.
        if declared is not None and (selected := column.select(rows)) is not None:
            return self._convert(name, selected, declared, rows)
        if (column, declared) not in self._whole:
            self._whole[column, declared] = self._convert(name, column, declared, None)
        return pick(self._whole[column, declared], rows)

    def _convert(self, name: str, column: Column, declared: str | None, rows: Rows | None) -> pa.Array:
        try:
            return column.raw() if declared is None else column.typed(declared)
        except Unfit as unfit:
            place = self._place(unfit.index if rows is None else int(rows[unfit.index]))
            shown = show(self.find(name))
            raise Mismatch(f"{self.label}, {place}, column {shown}: {unfit.explained()}") from None
        except (pa.ArrowException, OSError, ValueError, TypeError, OverflowError) as error:
            if isinstance(error, MemoryError):
                raise
            raise Mismatch(f"{self.label}, column {show(name)} can't be read: {first_line(error)}") from None

    def _matches(self, name: str) -> list[int]:
        found = [position for position, own in enumerate(self.names) if own == name]
        if found or not self.loose_names:
            return found
        return [position for position, own in enumerate(self.names) if fold(own) == fold(name)]

    def _position(self, name: str) -> int:
        found = self._matches(name)
        if len(found) == 1:
            return found[0]
        if found:
            numbers = " and ".join(str(position + 1) for position in found)
            raise Mismatch(f"{self.label} has {show(name)} as columns {numbers}: rename all but one")
        raise Mismatch(absence(self.label, name, self.names, self.absent_hint))

    def _all_rows(self) -> Rows:
        return range(self.num_rows) if self._rows is None else self._rows

    def _with_rows(self, rows: Rows) -> Table:
        table = copy.copy(self)
        table._rows, table.num_rows = rows, len(rows)  # noqa: SLF001
        return table


def absence(label: str, name: str, names: Collection[str], hint: str = "") -> str:
    cause = f"{label} has no column {show(name)}: {suggest(name, names, 'it has')}"
    return f"{cause} ({hint})" if hint else cause


def pick(array: Any, rows: Rows) -> Any:
    """Some rows of an Arrow array."""
    if isinstance(rows, range):
        return array.slice(rows.start, len(rows))
    if isinstance(array, pa.ChunkedArray):
        array = in_one_chunk(array)  # as `take` would, but for text over 2 GiB
    try:
        return array.take(rows)
    except pa.ArrowNotImplementedError:  # string views, at any depth
        return pa.concat_arrays([array.slice(0, 0), *(array.slice(row, 1) for row in rows)])


def warn_of_1970(array: pa.Array, declared: str, place: str) -> None:
    """Epoch numbers read in too fine a unit all land in the first days of 1970."""
    if "(" in declared and is_in_1970(array):
        message = f"{place}: every time lies in January 1970; are the numbers really a {declared}?"
        warnings.warn(message, stacklevel=3)


def rows_in_1970(times: pa.Array) -> npt.NDArray[np.bool_]:
    """Which lie in that January."""
    ticks = np.asarray(times.view(INT).fill_null(-1))
    return (ticks >= 0) & (ticks < 31 * DAY)


def is_in_1970(array: pa.Array) -> bool:
    """Whether it has times, and all lie in that January."""
    if array.type != TIME or array.null_count == len(array):
        return False
    low, high = pc.min_max(array.view(INT)).values()
    return bool(low.as_py() >= 0 and high.as_py() < 31 * DAY)
