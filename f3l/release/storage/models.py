"""The models that read features."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec
import sqlalchemy as sa

from f3l.base.errors import InputError
from f3l.base.words import show, suggest
from f3l.release.records import Model
from f3l.release.storage import database, schema

_inputs = schema.model_inputs


class Reader(msgspec.Struct, frozen=True, gc=False):
    """A model, as one of its features sees it."""

    name: str
    test: tuple[str, ...] | None
    timeout: float
    pinned: bool


def readers(connection: sa.Connection, features: Iterable[str]) -> dict[str, list[Reader]]:
    """For each of the features that a model reads, its models by name."""
    query = (
        sa.select(_inputs.c.feature, _inputs.c.pin, *schema.models.c)
        .join(schema.models, schema.models.c.name == _inputs.c.model)
        .order_by(schema.models.c.name)
    )
    found: dict[str, list[Reader]] = {}
    for feature, pin, name, test, timeout in database.rows_for(
        connection, query, _inputs.c.feature, features
    ):
        found.setdefault(feature, []).append(Reader(name, _command(test), timeout, pin is not None))
    return found


def following(models: Iterable[Reader]) -> tuple[str, ...]:
    """The names of the models that a change reaches."""
    return tuple([model.name for model in models if not model.pinned])


def served(connection: sa.Connection, name: str) -> list[tuple[str, int]]:
    """The model's features in order, each with the version that it gets."""
    query = (
        sa.select(_inputs.c.feature, sa.func.coalesce(_inputs.c.pin, schema.live.c.version))
        .join(schema.live, schema.live.c.feature == _inputs.c.feature)  # what a model reads stays live
        .where(_inputs.c.model == name)
        .order_by(_inputs.c.position)
    )
    return [(feature, number) for feature, number in connection.execute(query)]


def names(connection: sa.Connection) -> list[str]:
    return sorted(connection.scalars(sa.select(schema.models.c.name)))


def check_known(connection: sa.Connection, name: str) -> None:
    if name not in (known := names(connection)):
        raise InputError(f"there is no model {show(name)}: {suggest(str(name), known)}")


def get(connection: sa.Connection, name: str) -> Model | None:
    row = connection.execute(sa.select(schema.models).where(schema.models.c.name == name)).first()
    if row is None:
        return None
    query = sa.select(_inputs.c.feature, _inputs.c.pin).where(_inputs.c.model == name)
    features, pins = zip(*connection.execute(query.order_by(_inputs.c.position)), strict=True)
    return Model(name, features, _command(row.test), row.timeout, None if None in pins else pins)


def put(connection: sa.Connection, model: Model) -> None:
    remove(connection, model.name)
    test = model.test and database.to_json(model.test)
    database.insert(connection, schema.models, [{"name": model.name, "test": test, "timeout": model.timeout}])
    pins = model.pins or (None,) * len(model.features)
    rows = [
        {"model": model.name, "position": position, "feature": feature, "pin": pin}
        for position, (feature, pin) in enumerate(zip(model.features, pins, strict=True))
    ]
    database.insert(connection, _inputs, rows)


def remove(connection: sa.Connection, name: str) -> None:
    connection.execute(schema.models.delete().where(schema.models.c.name == name))
    connection.execute(_inputs.delete().where(_inputs.c.model == name))
    database.restamp(connection)


def _command(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else msgspec.json.decode(text, type=tuple[str, ...])
