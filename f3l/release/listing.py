"""The registry's side of `f3l.runtime.follower`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from f3l.base.turns import in_turns
from f3l.graph import types
from f3l.release.storage import database, models, schema, versions
from f3l.runtime.follower import Listed, Listing

_own, _live, _inputs = schema.versions.c, schema.live.c, schema.model_inputs.c


def read(
    connection: sa.Connection,
    model: str | None,
    features: Sequence[str] | None,
    known: Mapping[Listed, object],
) -> Listing:
    stamp = database.read_stamp(connection)
    if model is None:
        wanted = sa.select(schema.live).subquery()
        order = []
    else:
        models.check_known(connection, model)
        number = sa.func.coalesce(_inputs.pin, _live.version, 0).label("version")
        reads = sa.select(_inputs.feature, number, _inputs.position).where(_inputs.model == model)
        wanted = reads.outerjoin(schema.live, _live.feature == _inputs.feature).subquery()
        order = [wanted.c.position]
    # Outer joins: even a version whose row is lost keeps its column, so that the others stay in theirs.
    name = wanted.c.feature
    source = wanted.outerjoin(schema.versions, (_own.feature == name) & (_own.version == wanted.c.version))

    def rows(names: Sequence[str] | None, *columns: Any) -> Iterator[Any]:
        """A few at a time: the collector tracks rows, and thousands at once set off a full collection."""
        query = sa.select(name, *columns).select_from(source).order_by(*order)
        queries = [query] if names is None else (query.where(name.in_(it)) for it in database.chunks(names))
        for each in queries:
            with connection.execute(each) as result:
                yield from in_turns(result)

    chosen = None if features is None else list(filter(database.is_storable, features))
    found = rows(chosen, wanted.c.version, _own.id, _own.type, _own.per_candidate)
    listed = [Listed(row[0], row[1], row[2] or "", row[3] or types.FLOAT, bool(row[4])) for row in found]
    if model is None:
        listed.sort(key=lambda it: it.name)  # here, since a database has its own order of text
    unknown = [entry.name for entry in in_turns(listed) if entry not in known] if known else chosen
    texts = rows(unknown, versions.as_bytes(connection, _own.config))
    return Listing(stamp, listed, {feature: text or b"" for feature, text in texts})
