"""A `MemoryStore`'s answer to a query."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from f3l.stores.columns.forms import Fitted, as_they_fit
from f3l.stores.columns.own import KINDS, own_form
from f3l.stores.memory.chunks import Chunk, misfit
from f3l.stores.memory.names import Names
from f3l.stores.protocol import Query, StoreError
from f3l.tables.convert.canonical import join
from f3l.tables.mismatch import Mismatch
from f3l.tables.table import Rows


def answer(chunks: Sequence[Chunk], query: Query, names: Names) -> pa.Table | StoreError:
    """A value that doesn't fit its column's type is given as it came."""
    for name in (*query.key_columns, *filter(None, [query.at])):
        if not names.has(name):
            return StoreError(names.absence(name))
    for name in query.key_columns:
        if cause := misfit(chunks, (name, query.columns[name])):
            return StoreError(cause)
    try:
        found = [(chunk, chunk.rows_for(query)) for chunk in chunks]
    except Mismatch as mismatch:
        return StoreError(str(mismatch))
    columns = {}
    for name, declared in query.columns.items():
        if names.has(name):
            own = (it[0] for chunk in chunks for table in chunk.tables if (it := own_form(table, name)))
            with contextlib.suppress(Mismatch):
                columns[name] = as_they_fit(
                    partial(_fitted, found, name), declared, itertools.chain(own, KINDS)
                )
    # An Arrow table without columns would have no rows either.
    return pa.table(columns or {"": pa.nulls(sum(len(rows) for _, rows in found))})


def _fitted(found: Sequence[tuple[Chunk, Rows]], name: str, type_: str) -> Fitted:
    parts = [(chunk.fitted((name, type_)), rows) for chunk, rows in found if len(rows)]
    unfit = np.concatenate([np.zeros(0, bool), *[it.unfit[rows] for it, rows in parts]])
    return Fitted(join([it.array.take(rows) for it, rows in parts], type_), unfit)
