"""Events don't depend on features: columns that a batch lacks, types that don't fit, and new keys."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

import f3l
from f3l.stores import notices
from f3l.stores.redis.store import migration_of
from tests.plain.bridge import compiled
from tests.stores.conftest import SHARED, Wrapping, event, served


def features(columns, *lines, key="user = request.user", at="ts: time"):
    head = f"""request {{ user: int, country: str }}
               source ads({key}) at {at.partition(":")[0]} {{ {", ".join(filter(None, [at, columns]))} }}"""
    return list(compiled("\n".join([head, *(f"feature {line}" for line in lines)])).values())


COUNT = features("", "n = ads.count()")
BY_COUNTRY = features("", "here = ads.count()", key="country = request.country")


def asked(engine, user=1):
    return engine.extract({"user": user, "country": "FR"})


@pytest.fixture
def logged(caplog, monkeypatch):
    monkeypatch.setattr(notices._appends, "_subjects", {})
    notices.faults.take()
    with caplog.at_level(logging.WARNING, "f3l.events"):
        yield caplog


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("float", 1.5),
        ("int", 2),
        ("bool", True),
        ("str", "a"),
        ("time", datetime(2020, 1, 1, tzinfo=UTC)),
        ("list[int]", [1]),
        ("map[str, float]", {"a": 0.5}),
    ],
)
def test_a_column_that_a_batch_lacks_is_null(starting, type_, value):
    store, engine = starting(
        features(f"p: {type_}", "n = ads.count()", "ps = ads.count(p)", "p = ads.last(p)")
    )
    column = pa.array([value], pa.map_(pa.string(), pa.float64()) if isinstance(value, dict) else None)
    store.append("ads", pa.Table.from_pylist([event()]).append_column("p", column))
    store.append("ads", [event(user=2)])
    assert asked(engine).to_dict() == {"n": 1, "ps": 1, "p": value}
    assert asked(engine, 2).to_dict() == {"n": 1, "ps": 0, "p": None}
    store.append("ads", [event()])
    assert asked(engine).to_dict() == {"n": 2, "ps": 1, "p": value}


def test_an_old_batch_without_a_column_costs_no_window(starting):
    store, engine = starting(features("p: float", "week = ads.window(7d).sum(p)", "n = ads.count()"))
    store.append("ads", [event(days=2000)] * 600)
    assert 'no column "p"' in asked(engine).errors["week"]  # which the source has never had
    assert not asked(engine, 2).ready("week")
    store.append("ads", [event() | {"p": 1.5}] * 600)
    assert asked(engine).to_dict() == {"week": 900, "n": 1200}


def test_an_old_value_that_does_not_fit_costs_only_the_windows_that_hold_it(starting, releasing):
    store, _engine = starting(COUNT)
    store.append("ads", [event(days=20) | {"p": "high"}])
    store.append("ads", [event() | {"p": 1.5}, event(days=40) | {"p": 2.5}])
    lines = ["week = ads.window(7d).sum(p)", "before = ads.window(20d, offset=30d).where(p > 2).count()"]
    alone = asked(releasing(store, features("p: float", *lines))).to_dict()
    result = asked(releasing(store, features("p: float", *lines, "ever = ads.sum(p)", "n = ads.count()")))
    assert result.to_dict() == alone | {"n": 3}
    assert not result.ready("ever")
    assert alone == {"week": 1.5, "before": 1}
    assert '"high" is text' in result.errors["ever"]


def test_a_users_store_with_an_old_bad_value_serves_the_short_window():
    class Rows:
        def read(self, queries):
            return [[event(days=20) | {"p": "high"}, event() | {"p": 1.5}] for _ in queries]

    wanted = features("p: float", "week = ads.window(7d).sum(p)", "ever = ads.sum(p)")
    result = asked(f3l.Engine(wanted, store=Rows()))
    assert result.to_dict() == {"week": 1.5}
    assert 'row 1, column "p"' in result.errors["ever"]


@pytest.mark.parametrize("alone", [False, True])
def test_a_narrower_type_costs_only_its_feature(starting, releasing, alone):
    floats, ints = (
        features("value: float", "spent = ads.sum(value)"),
        features("value: int", "w = ads.sum(value)"),
    )
    store, engine = starting(floats)
    store.append("ads", [event() | {"value": 2.0}])
    narrow = releasing(store, ints if alone else floats + ints)
    assert asked(narrow)["w"] == 2
    assert store.append("ads", [event() | {"value": 1.5}]) == 1
    assert asked(engine)["spent"] == 3.5
    assert "1.5" in asked(narrow).errors["w"]


def test_the_first_values_overrule_a_wrong_type(starting):
    store, engine = starting(
        features("value: int, note: int", "w = ads.sum(value)", "x = ads.sum(note)") + COUNT
    )
    for value in 2.0, 1.5:
        assert store.append("ads", [event() | {"value": value, "note": "text"}]) == 1
    assert asked(engine).to_dict() == {"n": 2}


def test_ints_widen_to_floats(starting, releasing):
    store, _engine = starting(features("value: int", "w = ads.sum(value)"))
    store.append("ads", [event() | {"value": 2}])
    with pytest.raises(f3l.InputError, match="nothing was appended"):
        store.append("ads", [event() | {"value": 1.5}])
    engine = releasing(store, features("value: float", "spent = ads.sum(value)"))
    store.append("ads", [event() | {"value": 1.5}])
    assert asked(engine)["spent"] == 3.5


def test_a_text_files_cells_are_read_by_the_declared_types(starting, releasing, tmp_path):
    texts = features("code: str", "text = ads.last(code)")
    store, engine = starting(texts)
    (file := tmp_path / "ads.csv").write_text(f"User,ts,Code\n1,{event()['ts'].isoformat()},007\n")
    store.append("ads", file)
    releasing(store, texts + features("code: int", "number = ads.last(code)"))
    store.append("ads", file)
    assert asked(engine)["text"] == "007"


def test_a_batch_without_a_new_key_is_stored_with_a_null(starting, releasing):
    store, _engine = starting(COUNT)
    store.append("ads", [event()])
    engine = releasing(store, COUNT + BY_COUNTRY)
    assert store.append("ads", [event()]) == 1
    assert 'no column "country"' in asked(engine).errors["here"]
    store.append("ads", [event() | {"country": "FR"}])
    store.append("ads", [event()])
    assert asked(engine).to_dict() == {"n": 4, "here": 1}
    for batch in [{"user": 1, "country": "FR"}], [{"ts": event()["ts"]}]:
        with pytest.raises(f3l.InputError, match=r"no column .*nothing was appended"):
            store.append("ads", batch)
    assert store.erase("ads", {"country": "FR"}) == 1
    assert store.erase("ads", {"user": 1}) == 3
    assert asked(engine).to_dict() == {"n": 0, "here": 0}


def test_a_batch_needs_the_keys_of_only_one_index(starting):
    store, engine = starting(COUNT + BY_COUNTRY)
    store.append("ads", [event()])
    store.append("ads", [{"ts": event()["ts"], "country": "FR"}])
    assert asked(engine).to_dict() == {"n": 1, "here": 1}


@pytest.mark.parametrize("comes_before", [False, True])
def test_a_key_that_the_events_do_not_fit_costs_only_its_features(starting, releasing, logged, comes_before):
    store, _engine = starting(COUNT)
    store.append("ads", [event()])
    if comes_before:
        engine = releasing(store, COUNT + BY_COUNTRY)
    store.append("ads", [event() | {"country": 33}])
    if not comes_before:
        engine = releasing(store, COUNT + BY_COUNTRY)
    store.append("ads", [event() | {"country": 33}])
    assert asked(engine).to_dict() == {"n": 3}
    assert "33 is a number" in logged.text and "not ready" in logged.text
    assert store.erase("ads", {"user": 1}) == 3


def test_a_named_batch_is_known_again_after_a_new_feature(starting, releasing):
    store, _engine = starting(COUNT)
    batch = [event() | {"value": 2, "country": "FR"}]
    assert store.append("ads", batch, batch="monday") == 1
    releasing(store, COUNT + BY_COUNTRY + features("value: float", "spent = ads.sum(value)"))
    assert store.append("ads", batch, batch="monday") == 0


def test_a_column_of_no_type_is_not_taken_for_nulls(starting, releasing):
    store, _engine = starting(COUNT)
    store.append("ads", [event() | {"p": 1}])
    store.append("ads", [event() | {"p": 1}, event() | {"p": "a"}])
    assert asked(releasing(store, COUNT + features("p: int", "s = ads.sum(p)"))).to_dict() == {"n": 3}


def test_a_lacking_column_is_logged_and_counted(starting, logged):
    store, _engine = starting(features("p: float", "s = ads.sum(p)"))
    for more in {"p": 1.0}, {"price": 1.0}, {"price": 1.0}:
        store.append("ads", [event() | more])
    assert logged.messages == [
        'an append to source "ads" lacks the column "p", which features read: it is null there'
    ]
    assert notices.faults.take() == {("ads", "p", "lacked"): 2}


def test_a_backfill_reads_a_column_in_each_features_type(tmp_path):
    wanted = features("p: time(s)", "a = ads.count(p)") + features("p: int", "b = ads.sum(p)")
    wanted += features("p: str", "c = ads.count(p)")
    with f3l.LocalStore(tmp_path) as store:
        store.define(wanted)
        store.append("ads", [event() | {"p": 1_800_000_000}])
        for some in wanted, wanted[::-1]:
            spine = {"user": [1], "at": [datetime.now(UTC)]}
            result = f3l.Engine(some, store=store).backfill(spine, at="at", strict=False)
            assert (result["a"], result["b"], result.ready("c")) == ([1], [1_800_000_000], False)


@pytest.mark.parametrize("other", [{"at": "seen: time"}, {"key": "user = request.country"}])
def test_define_leaves_out_what_conflicts_and_refuses_a_call_of_nothing_else(place, logged, other):
    store, conflicting = place.open(), features("", "odd = ads.count()", **other)
    store.define(COUNT)
    with pytest.raises(f3l.InputError, match=r'source "ads" can\'t also be read so: .* is stored'):
        store.define(conflicting)
    store.define(conflicting + BY_COUNTRY)
    assert "are not ready" in logged.text
    store.append("ads", [event() | {"country": "FR"}])
    result = asked(f3l.Engine(COUNT + BY_COUNTRY + conflicting, store=store))
    assert result.to_dict() == {"n": 1, "here": 1}
    assert "is stored" in result.errors["odd"]


def test_prune_drops_the_rules_that_no_feature_needs(place):
    store = place.open()
    store.define(features("p: int", "s = ads.sum(p)"))
    store.append("ads", [event() | {"p": 1}])
    with pytest.raises(f3l.InputError, match="nothing was appended"):
        store.append("ads", [event() | {"p": "a"}])
    store.define(COUNT, prune=True)
    assert store.append("ads", [event() | {"p": "a"}]) == 1


def test_a_lengthened_retention_is_worded_in_a_fitting_unit(serving):
    store, engine = serving("feature week = ads.window(7d).count()", {"ads": "2d"})
    getattr(store, "inner", store).define([], retention={"ads": "30d"})
    assert "the store keeps 2d of" in served(engine).errors["week"]


class Keeping(Wrapping):
    retention = None

    def __init__(self, retention):
        super().__init__(f3l.MemoryStore({"ads": [event()]}))
        self.retention = retention


WEEK = features("", "n = ads.count()", "week = ads.window(7d).count()")


@pytest.mark.parametrize(
    ("retention", "ready"),
    [
        (None, {"n": 1, "week": 1}),
        ({"ads": None}, {"n": 1, "week": 1}),
        ({"ads": "30d"}, {"week": 1}),
        ({"ads": timedelta(days=30)}, {"week": 1}),
    ],
)
def test_a_users_store_may_give_its_retention_as_define_takes_it(retention, ready):
    assert asked(f3l.Engine(WEEK, store=Keeping(retention))).to_dict() == ready


@pytest.mark.parametrize("retention", ["30d", 30, timedelta(days=30), {"ads": 30}, {"ads": "a month"}])
def test_a_users_bad_retention_is_refused_with_the_engine_or_fails_the_reads(retention):
    with pytest.raises(f3l.InputError, match="retention"):
        f3l.Engine(WEEK, store=Keeping(retention))
    engine = f3l.Engine(WEEK, store=(store := Keeping(None)))
    store.retention = retention
    assert "retention" in asked(engine).errors["week"]
    store.retention = None
    assert asked(engine)["week"] == 1


def test_an_engine_is_built_though_a_feature_names_a_time_that_some_events_lack():
    late = features("", "late = ads.count()", at="seen: time")
    store = f3l.MemoryStore({"ads": [event() | {"seen": None}]})
    assert asked(f3l.Engine(COUNT + late, store=store)).to_dict() == {"n": 1}
    store.append("ads", [event()])
    assert "needs a time" in asked(f3l.Engine(late, store=store)).errors["late"]


@pytest.mark.parametrize("kind", [*SHARED, pytest.param("format1", marks=pytest.mark.slow)])
def test_a_shared_store_takes_the_types_that_all_features_have_moved_to(starting, tmp_path):
    store, _engine = starting(features("code: int", "number = ads.last(code)"))
    store.append("ads", [event(user=2) | {"code": 7}])
    store.define(texts := features("code: str", "text = ads.last_k(code, 9)", at="ts: time(s)"))
    store.append("ads", [{"user": 1, "ts": 1_700_000_000, "code": "a7"}])
    (file := tmp_path / "ads.csv").write_text("user,ts,code\n1,1700000001,007\n")
    store.append("ads", file)
    assert asked(f3l.Engine(texts, store=store))["text"] == ["007", "a7"]


def test_a_memory_stores_rule_lapses_with_its_engine_or_once_a_batch_lacks_the_column():
    wanted = features("p: int, q: int", "s = ads.sum(p + q)")
    store = f3l.MemoryStore({"ads": [event() | {"p": 1, "q": 1}]})
    engine = f3l.Engine(wanted, store=store)
    store.append("ads", [event() | {"q": 1}])
    assert store.append("ads", [event() | {"p": "a", "q": 1}]) == 1
    with pytest.raises(f3l.InputError, match='column "q"'):
        store.append("ads", [event() | {"q": "a"}])
    engine = f3l.Engine(COUNT, store=store)
    assert store.append("ads", [event() | {"q": "a"}]) == 1
    assert asked(engine)["n"] == 4


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("later", [1, 300])
def test_a_bad_value_in_an_optional_column_costs_only_its_key_and_windows(wrapped, later):
    wanted = features("p: int", "n = ads.count()", "all = ads.sum(p)", "hour = ads.window(1h).sum(p)")
    store = f3l.MemoryStore({"ads": [event() | {"p": 1}, event(user=2) | {"p": 2}]})
    engine = f3l.Engine(wanted, store=store)
    store.append("ads", [event(user=3)])
    batch = [event(user=3) | {"p": 4}, event(days=2) | {"p": "a", "ad": 0}, event(user=2) | {"p": 8}]
    assert store.append("ads", batch) == 3
    for _ in range(later):
        store.append("ads", [event(user=4) | {"p": 1}])
    reader = f3l.Engine(wanted, store=Wrapping(store)) if wrapped else engine

    assert [asked(reader, user)["all"] for user in (2, 3, 4)] == [10, 4, later]
    assert asked(reader)["n"] == 2 and "all" in asked(reader).errors
    assert asked(reader)["hour"] == 1
    assert '"a" is text, not an int' in asked(reader).errors["all"]
    if not wrapped:
        assert asked(reader).errors == {"all": 'source ads, row 2, column "p": "a" is text, not an int'}
        assert asyncio.run(reader.extract_async({"user": 1})).errors == asked(reader).errors
        spine = {"user": [2], "at": [datetime.now(UTC)]}
        assert list(reader.backfill(spine, at="at", strict=False).errors) == ["all", "hour"]
    store.erase("ads", {"user": 3})
    assert "all" in asked(reader).errors and asked(reader, 2)["all"] == 10
    store.erase("ads", {"ad": 0})
    assert asked(reader).to_dict() == {"n": 1, "all": 1, "hour": 1}


def test_a_batch_of_bad_values_in_an_optional_column_of_a_source_without_keys():
    text = "source totals() static { p: int }\nsource ads() at ts { ts: time, p: int }\n"
    wanted = compiled(text + "feature total = totals.p\nfeature sum = ads.sum(p)\nfeature n = ads.count()")
    store = f3l.MemoryStore({"totals": [{"p": 1}], "ads": [event() | {"p": 1}]})
    engine = f3l.Engine(wanted.values(), store=store)
    for source in ("totals", "ads"):
        store.append(source, [event()])
        store.append(source, [event() | {"p": "a"}] * 3000)
    result = engine.extract({})
    assert (list(result.errors), result["n"]) == (["sum", "total"], 3002)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["format1"])
def test_a_migration_keeps_null_keys_lacking_columns_and_rules(starting, releasing):
    wanted = features("p: float", "n = ads.count()", "s = ads.sum(p)")
    store, _engine = starting(wanted)
    engine = releasing(store, wanted + BY_COUNTRY + features("p: int", "w = ads.sum(p)"))
    for more in {"p": 1.5}, {"country": "FR", "odd": b"x"}:
        store.append("ads", [event() | more])
    before = asked(engine).to_dict()
    migration_of(store, "ads").run()
    assert asked(engine).to_dict() == before == {"n": 2, "s": 1.5, "here": 1}
    assert store.append("ads", [event() | {"p": 2.5}]) == 1
    with pytest.raises(f3l.InputError, match="nothing was appended"):
        store.append("ads", [event() | {"p": "a"}])
    assert store.erase("ads", {"user": 1}) == 3


def test_erasing_the_events_that_do_not_fit_brings_their_readers_back(starting, releasing):
    store, _engine = starting(COUNT)
    store.append("ads", [event() | {"p": 1, "country": "FR"}])
    engine = releasing(store, COUNT + BY_COUNTRY + features("p: int", "s = ads.sum(p)"))
    store.append("ads", [event() | {"p": 1.5, "country": 33, "id": 9}])
    assert asked(engine).to_dict() == {"n": 2, "here": 1}
    assert store.erase("ads", {"id": 9}) == 1
    assert asked(engine).to_dict() == {"n": 1, "here": 1, "s": 1}
