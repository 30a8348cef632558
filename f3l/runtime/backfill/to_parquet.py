"""A backfill into a Parquet file, a piece of the spine at a time."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from f3l.base.errors import InputError
from f3l.base.words import show
from f3l.graph import types
from f3l.runtime.backfill.groups import Numbers, group_column, group_values, numbered
from f3l.runtime.backfill.parquet_file import WholeParquet
from f3l.runtime.backfill.run import Backfill
from f3l.runtime.backfill.spill import Spill
from f3l.runtime.backfill.versions import VERSIONS
from f3l.runtime.catalog import Catalog
from f3l.tables.convert.offsets import widened
from f3l.tables.intake import Table, as_table, count_rows, iter_tables

FORMAT = 1  # of the metadata

# A piece becomes a row group, and the footer holds a record for each column of each. So with many
# features a piece takes more bytes, rather than have few rows.
_FEWEST_BYTES, _MOST_BYTES, _WANTED_ROWS = 32 << 20, 256 << 20, 16_384
_SPINE_BYTES = 128  # a guess at a row of the spine
_TRIAL_ROWS = 1024  # show how large text, lists and maps are

Progress = Callable[[str, int, int], None]  # a title, rows done, and rows in all


class Written(NamedTuple):
    """What a finished file holds."""

    rows: int
    features: dict[str, dict[str, str | None]]  # each one's ID and type
    errors: dict[str, str]


class _Pieces:
    """Cuts a spine to fit a budget of bytes, by what the last piece's rows took."""

    def __init__(self, catalog: Catalog) -> None:
        row_bytes = 8 * len(catalog.outputs) + _SPINE_BYTES
        self._budget = min(max(_WANTED_ROWS * row_bytes, _FEWEST_BYTES), _MOST_BYTES)
        self._most = max(self._budget // row_bytes, 1)
        self._is_fixed = all(node.type in (*types.NUMERIC, types.TIME) for node in catalog.outputs)
        self._rows = self._most if self._is_fixed else _TRIAL_ROWS

    def of(self, spine: object) -> Iterator[Table]:
        for table in iter_tables(spine, "the spine", self._most):
            first = 0
            while table.num_rows - first > (rows := self._rows):
                yield table.slice(first, rows)
                first += rows
            yield table.slice(first, rows)

    def of_groups(self, spine: Table, ends: Numbers) -> Iterator[Table]:
        """Pieces that end only at `ends`, the last of which is the spine's."""
        first = 0
        while True:
            end = int(ends[min(np.searchsorted(ends, first + self._rows), len(ends) - 1)])
            yield spine.slice(first, end - first)
            if (first := end) == spine.num_rows:
                return

    def measure(self, piece: pa.Table) -> None:
        if piece.num_rows and not self._is_fixed:
            self._rows = max(self._budget * piece.num_rows // piece.nbytes, 1)


class _Grouped(NamedTuple):
    """A spine with each group's rows together, and where each group ends. `order` has each row's place in
    the spine as it was given, unless no row has moved."""

    spine: Table
    ends: Numbers
    order: Numbers | None


def _grouped(spine: Table, group: str) -> _Grouped:
    numbers = numbered(group_values(spine, group))
    ends = np.cumsum(np.bincount(numbers, minlength=1))
    if (np.diff(numbers) >= 0).all():
        return _Grouped(spine, ends, None)
    order = np.argsort(numbers, kind="stable")
    return _Grouped(spine.where(order), ends, order)


def write_backfill(
    catalog: Catalog,
    spine: object,
    at: str,
    events: Mapping[str, Any] | None,
    path: str,
    strict: bool,
    on_progress: Progress = lambda *_: None,
    time_unit: str = "ns",
    group: str | None = None,
) -> Written:
    """Where it raises, whatever was at `path` stays as it was."""
    total = count_rows(spine, "the spine")
    grouped = None
    # A pipe can't be read twice, and a group's rows may lie anywhere.
    if total is None or catalog.backfilling.plan.group:
        spine = as_table(spine, "the spine")
        total = spine.num_rows
        if (needed := group_column(spine, group, catalog)) is not None:
            grouped = _grouped(spine, needed)
    order = grouped.order if grouped else None
    backfill = Backfill(catalog, events, strict)

    def attempt(title: str) -> Written | None:
        """None where an input failed after rows were written: it must fail for those too."""
        pieces, features, rows, failures = _Pieces(catalog), _described(catalog), 0, 0
        with WholeParquet(path, time_unit) as file, contextlib.ExitStack() as stack:
            spill = None if order is None else Spill(stack.enter_context(file.scratch()), order)
            for piece in pieces.of_groups(grouped.spine, grouped.ends) if grouped else pieces.of(spine):
                result = backfill.run(piece, at, lambda done: on_progress(title, rows + done, total), group)  # noqa: B023
                if file.schema is None:
                    errors, failures = result.errors, len(backfill.failed)
                elif len(backfill.failed) > failures:
                    return None
                table = result.to_arrow()
                del result  # its matrix is as large as the table
                if file.schema is None:
                    file.start(_with_record(table.schema, at, features, errors))
                for part in _in_types_of(file.schema, table, piece.label):
                    (spill or file).write(part)
                pieces.measure(table)
                rows += table.num_rows
            for table in spill.in_order() if spill else ():
                for part in _in_types_of(file.schema, table, "the spine"):
                    file.write(part)
            file.finish()
        return Written(rows, features, errors)

    written = attempt("Backfill")
    while written is None:
        written = attempt("Backfill, again without what failed")
    return written


def _described(catalog: Catalog) -> dict[str, dict[str, str | None]]:
    """A feature whose config a registry could not give has no ID."""
    return {
        name: {"id": node.id if name in catalog.configs else None, "type": node.type}
        for name, node in zip(catalog.features, catalog.outputs, strict=True)
    }


def _with_record(
    schema: pa.Schema, at: str, features: dict[str, dict[str, str | None]], errors: dict[str, str]
) -> pa.Schema:
    record = {"format": FORMAT, "at": at, "features": features, "errors": errors}
    return schema.with_metadata({"f3l": json.dumps(record), **VERSIONS})


def _in_types_of(first: pa.Schema, table: pa.Table, label: str) -> list[pa.Table]:
    """A piece in the types of the first, from which only the width of its offsets may differ."""
    if table.schema.equals(first):
        return [table]
    for field, earlier in zip(table.schema, first, strict=True):
        # The files of a folder may disagree, and a cast could turn the text 007 into 7.
        if widened(field.type) != widened(earlier.type):
            raise InputError(
                f"{label}: column {show(field.name)} is {earlier.type} in some rows and {field.type} "
                "in others: give it one type"
            )
    if table.nbytes > _MOST_BYTES and (half := table.num_rows // 2):
        return _in_types_of(first, table[:half], label) + _in_types_of(first, table[half:], label)
    # A slice is copied before the cast, since its offsets still count from the start of the whole.
    return [pa.table([pa.concat_arrays(column.chunks) for column in table.columns], first.names).cast(first)]
