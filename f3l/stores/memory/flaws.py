"""A *flaw* is a value that a `MemoryStore` took, though it doesn't fit a type that had served until then.

It reads as null, and the requests that reach it are told so. Other keys and windows go on as before.
"""

from __future__ import annotations

import pyarrow as pa

from f3l.graph.analysis import Declared
from f3l.tables.convert import canonical
from f3l.tables.intake import Table
from f3l.tables.mismatch import Mismatch

Flaws = dict[int, str]  # the cause of each, by its row

_MOST_TRIES = 1024  # for one batch. Past them, a slice that doesn't fit is flawed in all of its rows.


def salvaged(table: Table, column: Declared) -> tuple[pa.Array, Flaws]:
    """The values that fit, which are found by halving."""
    parts: list[pa.Array] = []
    flaws: Flaws = {}
    pending, tries = [range(table.num_rows)], 0
    while pending:
        rows, tries = pending.pop(), tries + 1
        try:
            parts.append(table.slice(rows.start, len(rows)).read(*column))
        except Mismatch as mismatch:
            if len(rows) > 1 and tries < _MOST_TRIES:
                pending += rows[len(rows) // 2 :], rows[: len(rows) // 2]
            else:
                parts.append(pa.nulls(len(rows), canonical.arrow_type(column[1])))
                flaws |= dict.fromkeys(rows, str(mismatch))
    return canonical.join(parts, column[1]), flaws
