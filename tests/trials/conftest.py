"""Engines that serve trials. The registry's own side of them is tested in tests/release/."""

import pytest

import f3l
from tests.cli.conftest import run, write  # noqa: F401
from tests.properties.conftest import rng, trial  # noqa: F401
from tests.release import support
from tests.stores.conftest import kind, starting  # noqa: F401
from tests.stores.servers import on_cluster, on_server  # noqa: F401

SCHEMA = (
    support.SCHEMA
    + """
request { city: str, age: int }
source shop(user_id = request.user_id) at ts { ts: time, price: float }
extern f(int) -> int version 1
"""
)


@pytest.fixture
def registry(path_in_memory):
    with f3l.Registry(path_in_memory / "registry.db") as registry:
        yield registry


def release(registry, share=None, schema=SCHEMA, /, **features):
    """Gives the release's ID."""
    built = support.build(schema, **features)
    assert not built.errors
    outcomes = registry.release(built, share=share).values()
    assert {it.state for it in outcomes} == {"live" if share is None else "trial"}
    return next(iter(outcomes)).release


def engine_of(registry, **given):
    given = {"unit": "device", "store": f3l.MemoryStore(support.EVENTS)} | given
    return f3l.Engine.from_registry(registry, **given)


def ask(engine, device, /, strict=False, **fields):
    request = {"user_id": 1, "device": device} | fields
    return engine.extract(request, at=support.NOW, candidates={"ad_id": [7, 9, 7]}, strict=strict)


def device_with(engine, **versions):
    """The first that gets those versions."""
    return next(it for it in range(10_000) if versions.items() <= ask(engine, it).versions.items())


def every_form(result):
    """All that can be read of a result, in a form that compares bit for bit."""
    arrays = [*result.dense(), *result.dense(float), result.to_numpy(), result.to_numpy(float)]
    ids = result.sparse()
    arrays += [ids.values, ids.lengths]
    assert all(array.flags.c_contiguous for array in arrays)
    table = result.to_arrow()
    return {
        "features": result.features,
        "errors": result.errors,
        "items": repr([result[name] for name in result.features if result.ready(name)]),
        "dict": repr(result.to_dict()),
        "arrays": [(array.shape, array.dtype, array.tobytes()) for array in arrays],
        "keys": ids.keys,
        "arrow": (table.schema, repr(table.to_pydict())),
        "repr": repr(result),
    }
