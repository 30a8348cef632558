"""Building an engine, and the calls that it takes."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from types import MappingProxyType

import numpy as np
import pytest

import f3l
from tests.plain.bridge import compiled
from tests.runtime import ads
from tests.runtime.ads import ANSWERS, AT, EVENTS, HEADER, TEXT, extract


def test_the_default_is_every_feature_sorted_by_name():
    engine = ads.engine()
    assert list(engine.features) == ["action", "adult", "doubled", "recent", "seen", "spent", "views"]
    assert list(engine.numeric_features) == ["adult", "doubled", "seen", "spent", "views"]
    assert extract(engine).to_dict() == ANSWERS


def test_features_picks_the_outputs_and_their_order():
    engine = ads.engine(features=["views", "recent", "spent"])
    assert list(engine.features) == ["views", "recent", "spent"]
    result = extract(engine, {"user": 1}, candidates=None, strict=True)  # nothing needs the age or an ad
    assert list(result.features) == list(result.to_dict()) == ["views", "recent", "spent"]
    assert result.to_numpy().tolist() == [[2, 5]]


@pytest.mark.parametrize("options", [{"text": ""}, {"features": []}])
def test_an_engine_of_no_features(options):
    engine = ads.engine(**options)
    result = extract(engine)
    assert (list(engine.features), result.to_dict(), result.errors) == ([], {}, {})
    assert (engine.stats.nodes_unmerged, engine.stats.nodes) == (0, 0)
    assert result.to_numpy().shape == (3, 0)


def test_configs_may_be_any_iterable_and_come_from_json():
    loaded = (f3l.FeatureConfig.from_json(config.to_json()) for config in compiled(TEXT).values())
    assert extract(f3l.Engine(loaded)).to_dict() == ANSWERS


def test_stats_count_shared_nodes_once():
    # Each has the key field, the source, a column and an aggregate.
    engine = ads.engine(HEADER + "feature a = ads.sum(value)\nfeature b = ads.max(value)\nfeature c = a")
    assert (engine.stats.nodes_unmerged, engine.stats.nodes) == (12, 5)
    assert extract(engine).to_dict() == {"a": 5.0, "b": 4.0, "c": 5.0}


def test_fusion_leaves_fewer_ops_than_nodes():
    family = "for w in [1h, 1d, 7d, 28d], n in [1, 2, 3, 4, 5, 6, 7, 8] { feature f_{w}_{n} = %s }"
    stats = ads.engine(HEADER + family % "ads.window(w).where(ad == n).sum(value)").stats
    assert 0 < stats.ops < 32 < stats.nodes < stats.nodes_unmerged


def test_configs_of_different_schemas_merge_and_each_binds_its_own_types():
    old = compiled(HEADER + "feature old = request.age + 1\nfeature old_ad = ads.last(ad)")
    changed = HEADER.replace("age: int", "age: str").replace("time, ad: int", "time, ad: float")
    new = compiled(changed + "feature new = len(request.age)\nfeature new_ad = ads.last(ad)")
    engine = f3l.Engine([*old.values(), *new.values()])
    assert repr(extract(engine).to_dict()) == repr({"new_ad": 7.0, "old": 31, "old_ad": 7})
    assert extract(engine, {"user": 1, "age": "old"}).to_dict() == {"new": 3, "new_ad": 7.0, "old_ad": 7}


def test_from_source_reads_files_and_folders(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "features.f3").write_text(TEXT.removeprefix(HEADER))
    (tmp_path / "schema.f3").write_text(HEADER)
    for paths in ([tmp_path], [str(tmp_path / "deep"), tmp_path / "schema.f3"]):
        engine = f3l.Engine.from_source(*paths, store=f3l.MemoryStore({"ads": EVENTS}))
        assert extract(engine, events=None).to_dict() == ANSWERS


def test_from_source_refuses_only_where_a_wanted_feature_has_an_error(tmp_path):
    (tmp_path / "a.f3").write_text(TEXT + "feature bad = ads.sum(vlaue)\nfeature worse = 1 +")
    for wanted in (None, ["views", "bad"]):
        with pytest.raises(f3l.CompileError, match="vlaue") as raised:
            f3l.Engine.from_source(tmp_path, features=wanted)
        assert {diagnostic.feature for diagnostic in raised.value.diagnostics} == {"bad", "worse"}
    assert extract(f3l.Engine.from_source(tmp_path, features=["views"])).to_dict() == {"views": 2}


@pytest.mark.parametrize(
    "at",
    [
        AT,
        AT.astimezone(timezone(timedelta(hours=-5, minutes=-30))),
        np.datetime64("2026-01-10T12"),
        np.datetime64("2026-01-10T12:00:00", "ns"),
        "2026-01-10T12:00:00Z",
        "2026-01-10T21:00:00+09:00",
        "2026-01-10 12:00",
    ],
    ids=repr,
)
def test_each_form_of_the_request_time(at):
    assert ads.engine("feature t = now").extract({}, at=at)["t"] == AT


def test_the_default_time_is_now():
    engine = ads.engine("feature t = now")
    before = datetime.now(UTC)
    assert before <= engine.extract({})["t"] <= datetime.now(UTC)


def test_a_request_is_any_mapping_and_extras_are_ignored():
    request = MappingProxyType({"user": np.int8(1), "age": np.float32(30), "extra": object(), 5: None})
    events = {"ads": EVENTS | {"extra": [object()] * 4}, "unread": {"x": [1]}}
    assert extract(ads.engine(), request, events=events).to_dict() == ANSWERS


def test_a_requests_events_replace_only_that_source_of_the_store():
    text = TEXT + "source all() at ts { ts: time }\nfeature total = all.count()"
    engine = ads.engine(
        text, features=["views", "total"], store=f3l.MemoryStore({"ads": EVENTS, "all": EVENTS})
    )
    assert extract(engine, events={"ads": []}).to_dict() == {"views": 0, "total": 4}
    assert extract(engine, events=None).to_dict() == {"views": 2, "total": 4}


@pytest.mark.slow
def test_many_threads_share_an_engine():
    def pause(x):
        time.sleep(0)  # lets another request run while this one's buffer is half full
        return x

    text = TEXT + "extern pause(float) -> float version 1\nfeature sum = pause(doubled) + request.age + spent"
    engine = ads.engine(text, store=f3l.MemoryStore({"ads": EVENTS}), functions={"pause@1": pause})

    def serve(n):
        user, bids = n % 3, [float(n + row) for row in range(n % 40)]
        candidates = {"ad": [7] * len(bids), "bid": bids}
        events = {"ads": EVENTS} if n % 5 == 0 else None
        result = extract(engine, {"user": user, "age": n}, candidates=candidates, events=events)
        assert result["sum"] == [2 * bid + n + [0, 5, 2][user] for bid in bids]
        assert result["recent"] == [[], [7, 3, 7], [9]][user]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(serve, range(1500)))
