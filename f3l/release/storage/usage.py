"""The usage table: how many live features have each node, pass and input in their footprints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import msgspec
import sqlalchemy as sa

from f3l.release.measures.footprint import Footprint, StoredInput
from f3l.release.storage import database, schema

NODE, PASS, INPUT = "node", "pass", "input"


def rows_of(footprint: Footprint) -> list[tuple[str, str]]:
    """The kind and the key of each."""
    return [
        *[(NODE, id_) for id_ in footprint.nodes],
        *[(PASS, key) for key in footprint.passes],
        *[(INPUT, database.to_json(read)) for read in footprint.inputs],
    ]


def in_use(connection: sa.Connection, kind: str, keys: Iterable[str]) -> set[str]:
    """Those of the nodes or passes that the live plan has."""
    query = sa.select(schema.usage.c.key).where(schema.usage.c.kind == kind)
    return {key for (key,) in database.rows_for(connection, query, schema.usage.c.key, set(keys))}


def live_inputs(connection: sa.Connection) -> dict[StoredInput, int]:
    """How many live features read each input."""
    query = sa.select(schema.usage.c.key, schema.usage.c.uses).where(schema.usage.c.kind == INPUT)
    return {msgspec.json.decode(key, type=StoredInput): uses for key, uses in connection.execute(query)}


def recount(connection: sa.Connection, added: Iterable[Footprint], removed: Iterable[Footprint]) -> None:
    change = Counter([key for footprint in added for key in rows_of(footprint)])
    change.subtract([key for footprint in removed for key in rows_of(footprint)])
    usage = schema.usage
    if rows := [{"kind": kind, "key": key, "uses": uses} for (kind, key), uses in change.items() if uses]:
        statement = database.upsert(connection, usage)
        more = {"uses": usage.c.uses + statement.excluded.uses}
        connection.execute(statement.on_conflict_do_update(index_elements=["kind", "key"], set_=more), rows)
    for kind in (NODE, PASS, INPUT):
        fewer = [key for (own, key), uses in change.items() if own == kind and uses < 0]
        unused = usage.delete().where(usage.c.kind == kind, usage.c.uses <= 0)
        database.change_for(connection, unused, usage.c.key, fewer)
