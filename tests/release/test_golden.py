"""A stored registry of schema version 1 stays whole: live, held, pinned, waiting and queued."""

import contextlib
import sqlite3
from datetime import UTC, datetime
from pathlib import Path

import pytest
import sqlalchemy as sa

import f3l
from f3l.release.storage import database, schema
from tests.release.support import EVENTS, NOW, build, check_consistent, count, found, states

GOLDEN = Path(__file__).parent.parent / "golden" / "registry-1.sql"
LIVE = build(
    a=count(2),
    b='@owner("ads") @range(0, 9) @max_null(0.5) | ads.max(value)',
    by_ad="ads.where(ad_id == candidate.ad_id).count()",
)


def load(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(GOLDEN.read_text("utf-8"))
    return path


@pytest.fixture
def golden(location, tmp_path):
    """On PostgreSQL, the same rows."""
    if "://" not in location:
        yield f3l.Registry(load(location))
        return
    with f3l.Registry(location) as copy:
        with f3l.Registry(load(tmp_path / "golden.db"))._db.read() as source, copy._db.write() as target:
            target.execute(schema.registry.delete())
            for table in schema.metadata.tables.values():
                if table in schema.ADDED:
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


def test_work_on_it_goes_on(golden):
    assert set(states(golden.release(LIVE)).values()) == {"unchanged"}
    assert states(golden.release(build(a=count(4)))) == {"a": "held"}
    assert states(golden.work()) == {"narrow": "rejected", "wide": "live"}  # on the stored sample
    assert golden.approve("private").state == "live"
    assert (golden.rollback("a").version, golden.rollback("old", to=1).version) == (1, 1)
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
