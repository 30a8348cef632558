import gc
import shutil
import threading

import numpy as np
import pytest

import f3l
from f3l.runtime import follower
from tests.release.support import (
    EVENTS,
    NOW,
    SPINE,
    build,
    count,
    damage,
    in_child,
    sql,
    statements,
    until,
)

pytestmark = pytest.mark.slow

BY_AD = "ads.where(ad_id == candidate.ad_id).count()"


def serve(registry, **options):
    return f3l.Engine.from_registry(registry, store=f3l.MemoryStore(EVENTS), **options)


def extract(engine):
    return engine.extract({"user_id": 1}, at=NOW, candidates={"ad_id": [7, 9]})


def test_an_engine_follows_releases_and_rollbacks_when_refreshed(registry):
    engine = serve(registry)
    assert list(engine.features) == []
    registry.release(build(b=count(7), a=count(2)))
    assert engine.refresh() is True
    first = extract(engine)
    registry.release(build(a=count(4), c=BY_AD))
    assert extract(engine).to_dict() == {"a": 1, "b": 3}
    assert (engine.refresh(), engine.refresh()) == (True, False)
    assert extract(engine).to_dict() == {"a": 2, "b": 3, "c": [2, 1]}
    assert (list(first.features), first.to_dict()) == (["a", "b"], {"a": 1, "b": 3})
    registry.rollback("a")
    registry.rollback("b")
    engine.refresh()
    assert extract(engine).to_dict() == {"a": 1, "c": [2, 1]}
    assert engine._follower.version == 4


def test_a_model_gets_its_order_and_its_pins_served_and_backfilled(registry):
    registry.release(build(a=count(2), b=count(7), other=count(1)))
    registry.add_model("pinned", ["b", "a"], pin=True)
    registry.add_model("follows", ["b", "a"], test=["true"])
    early = serve(registry, model="pinned")
    registry.release(build(a=count(4)))
    assert early.refresh() is False
    for engine, value in (
        (early, 1),
        (serve(registry, model="pinned"), 1),
        (serve(registry, model="follows"), 2),
    ):
        assert list(engine.features) == ["b", "a"]
        assert extract(engine)["a"] == engine.backfill(SPINE, at="at", events=EVENTS)["a"][0] == value
    assert list(serve(registry, model="pinned", features=["a"]).features) == ["a"]


def test_only_what_is_wanted_and_changed_is_read(registry, monkeypatch):
    registry.release(build(**{f"f{days}": count(days) for days in range(1, 30)}))
    loaded, load = [], follower.load_stored
    monkeypatch.setattr(follower, "load_stored", lambda name, *rest: loaded.append(name) or load(name, *rest))
    few, everything = serve(registry, features=["f9", "f1"]), serve(registry)
    assert (list(few.features), loaded[:2], len(loaded)) == (["f9", "f1"], ["f1", "f9"], 2 + 29)
    with statements(registry) as seen:
        assert everything.refresh() is False
    [query] = [statement for statement, _ in seen if "f3l_" in statement]
    assert query.endswith("FROM f3l_registry")
    registry.release(build(f2=count(100)))
    loaded.clear()
    assert (few.refresh(), everything.refresh(), loaded) == (False, True, ["f2"])


def test_separately_released_configs_run_the_same_program_as_if_compiled_together(registry):
    features = {f"n{days}": count(days) for days in range(1, 5)} | {"by_ad": BY_AD}
    for action in ("click", "view"):
        features[action] = f'ads.window(7d).where(action == "{action}").sum(value) / {count(3)}'
    engine = f3l.Engine.from_registry(registry)
    for name in reversed(features):
        registry.release(build(**{name: features[name]}))
        engine.refresh()
    together = f3l.Engine(build(**features).configs.values())
    assert engine._plan.fingerprint == together._plan.fingerprint
    assert engine.stats == together.stats


def test_a_damaged_config_leaves_only_its_feature_not_ready_in_its_column(unchecked_registry):
    features = build(a=count(2), b=BY_AD, c=count(7))
    unchecked_registry.release(features)
    damage(unchecked_registry, "b")
    engine = serve(unchecked_registry)
    result = extract(engine)
    assert list(result.errors) == ["b"] and "version 1 in the registry can't be loaded" in result.errors["b"]
    np.testing.assert_array_equal(result.to_numpy(), [[1, np.nan, 3]] * 2)
    assert [part.shape for part in result.dense()] == [(2,), (2, 1)]
    unchecked_registry.release(features, force=["b"])
    assert engine.refresh() and extract(engine)["b"] == [2, 1]


def test_a_lost_row_shifts_none_of_a_models_columns(unchecked_registry):
    unchecked_registry.release(build(a=count(2), b=count(4), c=count(7)))
    unchecked_registry.add_model("ranker", ["c", "b", "a"])
    sql(unchecked_registry, "DELETE FROM f3l_versions WHERE feature = 'b'")
    result = extract(serve(unchecked_registry, model="ranker"))
    np.testing.assert_array_equal(result.to_numpy(), [[3, np.nan, 1]] * 2)


def test_a_config_with_a_byte_that_is_not_text_costs_only_its_feature(tmp_path):
    registry = f3l.Registry(tmp_path / "registry.db")
    registry.release(build(a=count(2), b=count(7)))
    sql(
        registry,
        "UPDATE f3l_versions SET config = CAST(x'7bff' AS TEXT), footprint = x'ff' WHERE feature = 'a'",
    )
    assert extract(serve(registry)).to_dict() == {"b": 3}
    assert registry.rollback("a").state == "withdrawn"


def test_a_feature_asked_for_by_name_keeps_its_column_when_withdrawn(registry):
    registry.release(build(a=count(2), b=count(7)))
    engine = serve(registry, features=["b", "a"])
    registry.retire("b")
    assert engine.refresh()
    assert extract(engine).errors == {"b": "it is not live"}
    np.testing.assert_array_equal(extract(engine).to_numpy(), [[np.nan, 1]] * 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "rankr"}, 'there is no model "rankr": did you mean "ranker"'),
        ({"features": ["c"]}, 'no feature "c" to serve: it is not live'),
        ({"model": "ranker", "features": ["b"]}, 'the model "ranker" does not read it'),
        ({"features": "a"}, "features must be a list"),
        ({"watch": 0}, "watch is a number of seconds above 0"),
    ],
    ids=range(5),
)
def test_a_wrong_call_says_so(registry, options, message):
    registry.release(build(a=count(2), b=count(7)))
    registry.add_model("ranker", ["a"])
    with pytest.raises(f3l.InputError, match=message):
        serve(registry, **options)


def test_a_request_sees_the_old_plan_or_the_new_whole(registry):
    registry.release(build(a=count(2), b=count(2)))
    engine, seen, done = serve(registry, watch=0.001), set(), threading.Event()

    def requests():
        while not done.wait(0.0005):
            seen.add(tuple(extract(engine).to_dict().values()))

    thread = threading.Thread(target=requests, daemon=True)
    thread.start()
    try:
        for n in range(10, 15):
            registry.release(build(a=f"{count(2)} * {n}", b=f"{n} * {count(2)} + 0"))
            until(lambda n=n: (n, n) in seen)
    finally:
        done.set()
        thread.join()
    assert all(a == b for a, b in seen)


def test_the_last_plan_serves_while_the_registry_is_out_of_reach(registry, caplog):
    registry.release(build(a=count(2)))
    engine = serve(registry, watch=0.01)
    sql(registry, "ALTER TABLE f3l_registry RENAME TO away")
    until(lambda: engine._follower.failures >= 3)
    with pytest.raises(f3l.RegistryError):
        engine.refresh()
    assert extract(engine)["a"] == 1
    assert caplog.text.count("still serving plan 1") == 1
    sql(registry, "ALTER TABLE away RENAME TO f3l_registry")
    registry.release(build(a=count(7)))
    until(lambda: extract(engine)["a"] == 3)


def test_a_file_that_goes_is_not_made_anew_and_a_restored_backup_is_noticed(tmp_path):
    path = tmp_path / "registry.db"
    registry = f3l.Registry(path)
    registry.release(build(a=count(2)))
    shutil.copy(path, tmp_path / "backup")
    registry.release(build(a=count(4)))
    engine = serve(registry)
    path.unlink()
    with pytest.raises(f3l.RegistryError):
        engine.refresh()
    assert (extract(engine)["a"], path.exists()) == (2, False)
    shutil.copy(tmp_path / "backup", path)
    registry.release(build(a=count(7)))  # another version 2
    assert engine.refresh() and extract(engine)["a"] == 3


def test_the_watch_ends_with_its_engine(registry):
    before = set(threading.enumerate())
    engine = serve(registry, watch=3600)
    [thread] = [it for it in set(threading.enumerate()) - before if it.name == "f3l-watch"]
    assert thread.daemon
    del engine
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()


def test_the_watch_survives_a_fork_in_both_processes(registry):
    registry.release(build(a=count(2)))
    engine = serve(registry, watch=0.001)  # so often that forks meet it at work
    children = [in_child(until, lambda: extract(engine)["a"] == 3) for _ in range(4)]
    registry.release(build(a=count(7)))
    until(lambda: extract(engine)["a"] == 3)
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * 4
    assert engine._follower.failures == 0
