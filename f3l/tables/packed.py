"""A small Arrow table, copied into one buffer. Copying it by columns takes over ten times as long."""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

import pyarrow as pa

_MOST_ROWS = 4096

# Their values lie in the array's own buffers, of which Arrow writes only the rows that a slice shows.
FLAT_TYPES = frozenset(
    pa.type_for_alias(alias).id
    for alias in (
        *("null", "bool", "float32", "float64", "string", "large_string", "timestamp[ns]", "date32"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
)


class Header(NamedTuple):
    """What the batches of one stream have in common."""

    schema: pa.Schema
    names: tuple[str, ...]
    is_flat: bool
    message: bytes  # the schema in the IPC format


class Packed(NamedTuple):
    """A record batch in Arrow's IPC format."""

    header: Header
    buffer: pa.Buffer

    def unpacked(self) -> pa.RecordBatch:
        return pa.ipc.read_record_batch(self.buffer, self.header.schema)


_recent: deque[Header] = deque(maxlen=16)  # searched in turn, since hashing a schema takes longer


def pack(table: pa.Table | pa.RecordBatch) -> Packed | None:
    """None unless it is one small batch of flat columns."""
    if not 0 < table.num_rows <= _MOST_ROWS:
        return None
    batches = table.to_batches() if isinstance(table, pa.Table) else [table]
    if len(batches) != 1:
        return None
    header = _header_of(batches[0].schema)
    return Packed(header, batches[0].serialize()) if header.is_flat else None


def _header_of(schema: pa.Schema) -> Header:
    for header in tuple(_recent):
        if header.schema.equals(schema):
            return header
    is_flat = len(schema) > 0 and all(type_.id in FLAT_TYPES for type_ in schema.types)
    schema = schema.remove_metadata()
    header = Header(schema, tuple(schema.names), is_flat, schema.serialize().to_pybytes() if is_flat else b"")
    _recent.appendleft(header)
    return header
