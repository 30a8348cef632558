"""`"name@2"` in an engine, and what an engine reads of the trials' tables, on both databases."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import f3l
from f3l.release.storage import schema
from f3l.runtime.catalog import renamed
from tests.release.support import EVENTS, NOW, SPINE, build, count, ids, sql


def served(engine, **fields):
    return engine.extract({"user_id": 1} | fields, at=NOW, events=EVENTS)


def engine_of(registry, *features, **given):
    return f3l.Engine.from_registry(registry, features=features, **given)


def test_versions_stand_side_by_side(registry):
    for days in 2, 4:
        registry.release(build(views=count(days)))
    registry.release(build(views=count(9)), share=0.999999)
    engine = engine_of(registry, "views@3", "views", "views@1", "views@2", unit="device")
    assert served(engine).to_dict() == {"views@3": 3, "views": 2, "views@1": 1, "views@2": 2}
    result = served(engine, device=1)
    assert result.dense()[0].tolist() == [3, 3, 1, 2]
    assert result.versions == {"views@3": 3, "views": 3, "views@1": 1, "views@2": 2}
    for _ in range(2):  # the trial, and then the live version
        registry.rollback("views")
    assert engine.refresh()
    assert served(engine, device=1).dense()[0].tolist() == [3, 1, 1, 2]


def test_a_backfill_carries_the_versions_ids(registry, location, run):
    for days in 2, 4:
        registry.release(build(views=count(days)))
    pq.write_table(pa.table(SPINE), "spine.parquet")
    pq.write_table(pa.table(EVENTS["ads"]), "ads.parquet")
    given = ["--spine", "spine.parquet", "--at", "at", "--events", "ads=ads.parquet", "-o", "train.parquet"]
    assert run("backfill", "--registry", location, "--features", "views@1,views", *given).status == 0
    table = pq.read_table("train.parquet")
    assert (table["views@1"][0].as_py(), table["views"][0].as_py()) == (1, 2)
    notes = json.loads(pq.read_metadata("train.parquet").metadata[b"f3l"])
    assert [it["id"] for it in notes["features"].values()] == list(ids(a=count(2), b=count(4)).values())


def test_a_feature_that_is_really_so_named_wins(registry):
    registry.release(build(a=1))
    engine = engine_of(registry, "a@1")
    registry.release(f3l.Build({"a@1": renamed(build(a=5).configs["a"], "a@1")}, []))
    registry.release(build(a=2), share=0.999999)
    registry.release(f3l.Build({"a@2": renamed(build(a=6).configs["a"], "a@2")}, []))
    assert engine.refresh() and served(engine)["a@1"] == served(engine_of(registry, "a@1@1"))["a@1@1"] == 5
    everything = f3l.Engine.from_registry(registry, unit="user_id")
    assert served(everything).to_dict() == {"a": 2, "a@1": 5, "a@2": 6}
    registry.retire("a@1")
    assert engine.refresh() and served(engine).errors == {"a@1": "it is not live"}


def test_only_a_version_that_passed_the_gates_is_served(registry):
    registry.set_policy(approve=["pii"])
    registry.release(build(a=1))
    assert registry.release(build(a='ads.where(postcode == "N1").count()'))["a"].state == "waiting"
    for name in "a@2", "a@3":
        with pytest.raises(f3l.InputError, match='"a" has no such version that passed the gates, only 1'):
            engine_of(registry, name)
    for name in "a@0", "a@01", "a@", "b@1", "a@99999999999999999999":
        with pytest.raises(f3l.InputError, match="to serve: it is not live"):
            engine_of(registry, name)


def test_a_refused_tag_does_not_come_back(registry):
    registry.release(build(a='ads.where(postcode == "N1").count()'))
    early = engine_of(registry, "a@1")
    registry.set_policy(refuse=["pii"])
    assert served(engine_of(registry, "a@1"))["a@1"] == 2  # while it is live
    registry.release(build(a=1))
    registry.approve("a")
    with pytest.raises(f3l.InputError, match=r'it reads ads.postcode, whose tag "pii" the policy refuses'):
        engine_of(registry, "a@1")
    assert not early.refresh() and served(early)["a@1"] == 2


def test_versions_of_a_models_features(registry):
    for value in 1, 2:
        registry.release(build(a=value, b=value))
    registry.add_model("ranker", ["a"])
    assert served(engine_of(registry, "a@1", "a", model="ranker")).to_dict() == {"a@1": 1, "a": 2}
    with pytest.raises(f3l.InputError, match='the model "ranker" does not read it'):
        engine_of(registry, "b@1", model="ranker")


def test_schema_1_is_served_through_its_migration(unchecked_registry, location, run):
    registry = unchecked_registry
    for value in 1, 2:
        registry.release(build(a=value))
    registry.add_model("ranker", ["a"], test=["true"])
    for table in schema.ADDED:
        sql(registry, f"DROP TABLE {table.name}")
    sql(registry, "UPDATE f3l_registry SET schema_version = 1")
    engine = engine_of(registry, "a", "a@1", model="ranker", unit="user_id")
    assert served(engine).versions == {"a": 2, "a@1": 1}
    with registry._db.write() as connection:
        f3l.release.storage.database.migrate(connection)
    registry.release(build(a=3), share=0.999999)
    assert engine.refresh() and served(engine).to_dict() == {"a": 3, "a@1": 1}
