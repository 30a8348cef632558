"""A `MemoryStore`'s answer to a query."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Sequence

import pyarrow as pa

from f3l.graph.analysis import Declared
from f3l.stores.intake import own_form
from f3l.stores.memory.chunks import Chunk
from f3l.stores.memory.names import Names
from f3l.stores.protocol import Query, StoreError
from f3l.tables.convert.canonical import join
from f3l.tables.mismatch import Mismatch
from f3l.tables.table import Rows


def answer(chunks: Sequence[Chunk], query: Query, names: Names) -> pa.Table | StoreError:
    """A query has one type for a column, and some of its features may have another. So a column that doesn't
    fit is given in a type that it came in, where all of it fits that."""
    for name in (*query.key_columns, *filter(None, [query.at])):
        if not names.has(name):
            return StoreError(names.absence(name))
    try:
        found = [(chunk, chunk.rows_for(query)) for chunk in chunks]
    except Mismatch as mismatch:
        return StoreError(str(mismatch))
    columns = {}
    for name, declared in query.columns.items():
        own = (own_form(table, name) for chunk in chunks for table in chunk.tables)
        tried = set[str]()
        for type_ in itertools.chain([declared], (it[0] for it in own if it)) if names.has(name) else ():
            if type_ not in tried and not any(_has_flaw(*it, (name, type_)) for it in found):
                tried.add(type_)
                with contextlib.suppress(Mismatch):
                    columns[name] = join([it.column((name, type_)).take(rows) for it, rows in found], type_)
                    break
    # An Arrow table without columns would have no rows either.
    return pa.table(columns or {"": pa.nulls(sum(len(rows) for _, rows in found))})


def _has_flaw(chunk: Chunk, rows: Rows, column: Declared) -> bool:
    return column in chunk.flaws and not chunk.flaws[column].keys().isdisjoint(rows)
