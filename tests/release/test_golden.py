"""A stored registry of each schema stays whole: live, held, pinned, waiting, queued, and on trial."""

import contextlib
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

import f3l
from f3l.release.storage import database, schema
from tests.release.support import (
    EVENTS,
    NOW,
    build,
    check_consistent,
    count,
    found,
    live_versions,
    states,
    trials_in,
)

GOLDEN = Path(__file__).parent.parent / "golden"
LIVE = build(
    a=count(2),
    b='@owner("ads") @range(0, 9) @max_null(0.5) | ads.max(value)',
    by_ad="ads.where(ad_id == candidate.ad_id).count()",
)


def load(path, version=1):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript((GOLDEN / f"registry-{version}.sql").read_text("utf-8"))
    return path


@pytest.fixture
def version():
    return 1


@pytest.fixture
def golden(location, tmp_path, version):
    """On PostgreSQL, the same rows."""
    if "://" not in location:
        yield f3l.Registry(load(location, version))
        return
    with f3l.Registry(location) as copy:
        with (
            f3l.Registry(load(tmp_path / "golden.db", version))._db.read() as source,
            copy._db.write() as target,
        ):
            target.execute(schema.registry.delete())
            for table in schema.metadata.tables.values():
                if version == 1 and table in schema.ADDED:
                    table.drop(target)
                else:
                    database.insert(target, table, source.execute(table.select()).mappings().all())
            for table, key in (("f3l_history", "number"), ("f3l_releases", "id")):
                target.execute(sa.text(f"SELECT setval('{table}_{key}_seq', max({key})) FROM {table}"))
        yield copy


def test_it_reads_whole(golden):
    check_consistent(golden)
    assert golden.live() == LIVE.configs
    assert (golden.policy().approve, golden.policy().refuse, golden.policy().max_nodes) == (
        ("pii",),
        ("health",),
        100,
    )
    assert [(m.name, m.features, m.test, m.timeout, m.pins) for m in golden.models().values()] == [
        ("pinned", ("b", "a"), None, 600, (1, 1)),
        ("ranker", ("a", "by_ad"), ("echo", "fine"), 30, None),
    ]
    *_, shipped, left, restored = golden.history("a")
    assert (shipped.version, shipped.event, found(shipped, "model test").output) == (3, "live", "fine\n")
    assert (left.event, left.who, left.why, restored.version) == ("rolled back", "ci", "too slow", 2)
    assert golden.history()[0].when == datetime(2026, 11, 3, 12, tzinfo=UTC)
    engine = f3l.Engine.from_registry(golden, model="pinned")
    assert engine.extract({"user_id": 1}, at=NOW, events=EVENTS).to_dict() == {"b": 4.0, "a": 3}


@pytest.mark.parametrize("is_migrated", [False, True])
def test_work_on_it_goes_on(golden, is_migrated):
    if is_migrated:
        with golden._db.write() as connection:
            database.migrate(connection)
    assert set(states(golden.release(LIVE)).values()) == {"unchanged"}
    assert states(golden.release(build(a=count(4)))) == {"a": "held"}
    assert states(golden.work()) == {"narrow": "rejected", "wide": "live"}  # on the stored sample
    assert golden.approve("private").state == "live"
    assert (golden.rollback("a").version, golden.rollback("old", to=1).version) == (1, 1)
    check_consistent(golden)


@pytest.mark.parametrize("version", [2])
def test_schema_2_reads_whole(golden):
    check_consistent(golden)
    assert live_versions(golden) == dict.fromkeys("abcdefg", 1) | {"c": 2, "d": 2}
    assert trials_in(golden) == {"a": (2, 0.05), "b": (2, 0.05), "e": (2, 0.0)}
    ranker, pinned = golden.models()["ranker"], golden.models()["pinned"]
    assert (ranker.features, ranker.trained, ranker.moved) == (("a", "c"), (1, 1), ("c",))
    assert (pinned.features, pinned.pins) == (("c@1", "c@2"), (1, 2))
    last = golden.history("a")[-1]
    assert (last.event, last.why, last.together) == ("trial", "at 5% of units: a canary", True)
    engine = f3l.Engine.from_registry(golden, features=["a", "b"], unit="user_id")
    served = [engine.extract({"user_id": user}, at=NOW, events=EVENTS).versions for user in range(100)]
    assert {(it["a"], it["b"]) for it in served} == {(1, 1), (2, 2)}


@pytest.mark.parametrize("version", [2])
def test_work_on_schema_2_goes_on(golden):
    assert states(golden.release(build(f=count(2)))) == {"f": "held"}
    assert states(golden.work()) == {"g": "trial", "h": "live"}  # together, on the stored sample
    assert golden.approve("e").share == 0.5  # a ramp that waited
    assert golden.rollback("c").together == ("d",)
    outcome = golden.ramp("a", 1)  # through the gates, since the model's `c` has moved
    assert (outcome.state, outcome.together, found(outcome, "model test").result) == (
        "live",
        ("b",),
        "passed",
    )
    check_consistent(golden)


def test_a_new_registry_has_the_tables_of_a_migrated_one(tmp_path):
    def definitions(path):
        with contextlib.closing(sqlite3.connect(path)) as connection:
            rows = connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
            return sorted("".join(text.replace('"', "").split()) for (text,) in rows)

    f3l.Registry(tmp_path / "new.db")
    with f3l.Registry(load(tmp_path / "golden.db"))._db.write() as connection:
        database.migrate(connection)
    assert definitions(tmp_path / "new.db") == definitions(tmp_path / "golden.db")
    assert definitions(tmp_path / "new.db") == definitions(load(tmp_path / "golden-2.db", 2))
