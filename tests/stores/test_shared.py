"""What shared stores promise beyond the contract: of definitions, indexes, summaries and removal."""

import multiprocessing
import random
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import f3l
from f3l.stores.notices import faults
from f3l.stores.shared.store import definition_of, sources_of
from tests.plain.bridge import compiled
from tests.stores.conftest import BOTH_KEYS, BY_NOTE, SHARED, begin_in_format_1, configs, event, served
from tests.stores.numbered import BY_AD, BY_USER, LATER, SUMMARISED, check_served, numbered, reading
from tests.stores.places import audit, medium_of

pytestmark = pytest.mark.slow

MINE = "feature mine = ads.last_k(ad, 99)"


in_format_1_too = pytest.mark.parametrize("place", [*SHARED, "format1"], indirect=True)


@pytest.fixture
def store(place, request):
    store = place.open()
    if request.node.callspec.params["place"] == "format1":
        begin_in_format_1(place.prefix, configs())
    store.define(configs())
    return store


@pytest.fixture
def engine(store):
    return f3l.Engine(configs(), store=store)


def before_the_first(store, method, act):
    """Something that another process does just before a call of the medium."""
    medium = medium_of(store)

    def call(*arguments):
        delattr(medium, method)
        act()
        return getattr(medium, method)(*arguments)

    setattr(medium, method, call)


def test_a_batchs_name_holds_for_any_process(place, store, engine):
    twice = [event()] * 2
    assert [it.append("ads", twice, batch="monday") for it in (store, place.open())] == [2, 0]
    assert served(engine)["shown"] == [2, 0]


def test_a_source_that_is_not_defined_is_neither_read_nor_written(place):
    store = place.open()
    assert "with store.define, or f3l ingest" in served(f3l.Engine(configs(), store=store)).errors["mine"]
    absent = "holds no store: make one" if isinstance(store, f3l.LocalStore) else 'no source "ads": define it'
    with pytest.raises(f3l.InputError, match=absent):
        store.append("ads", [event()])
    with pytest.raises(f3l.InputError, match=absent):
        store.erase("ads", {"user": 1})
    assert place.is_empty()


def test_a_new_index_is_filled_from_the_events_that_are_there(place):
    store = place.open()
    store.define(configs(MINE))
    store.append("ads", [event(user=user % 30 or None) for user in range(120)] + [event(ad=9)] * 40)
    engine = f3l.Engine(configs(), store=store)
    assert list(served(engine).errors) == ["shown"]
    assert 'no index by "ad"' in served(engine).errors["shown"]
    place.open().define(configs())
    assert served(engine)["shown"] == [120, 40]


def test_a_writer_learns_of_what_another_has_defined(place):
    store = place.open()
    store.define(configs(MINE))
    store.append("ads", [event()])
    place.open().define(configs(f"{BOTH_KEYS}\nfeature spent = ads.sum(value)"))
    faults.take()
    store.append("ads", [event()])
    assert faults.take() == {("ads", "value", "lacked"): 1}
    assert served(f3l.Engine(configs(), store=store))["shown"] == [2, 0]


def test_an_index_that_the_events_do_not_fit_leaves_no_trace(place, store, caplog):
    store.append("ads", [event(user=user, ad=1) | {"note": 6} for user in range(30)])
    store.append("ads", [event(ad=2) | {"note": 7}])
    store.define(configs(BY_NOTE))
    assert 'source "ads" by "note" are not ready' in caplog.text
    assert audit(place, "ad") == [1] * 30 + [2]
    with warnings.catch_warnings(action="error"):
        assert store.append("ads", [event()]) == 1


@in_format_1_too
def test_a_column_that_no_feature_read_is_there_for_a_later_one(store):
    store.append("ads", [event() | {"value": 2, "note": "a"}, event(user=2) | {"value": 1.5, "odd": b"x"}])
    store.append("ads", [event(user=2) | {"note": "b"}])
    engine = f3l.Engine(configs("feature spent = ads.sum(value)\nfeature said = ads.note"), store=store)
    assert served(engine).to_dict() == {"spent": 2.0, "said": "a"}
    assert served(engine, user=2).to_dict() == {"spent": 1.5, "said": "b"}


@pytest.mark.parametrize(
    ("declaration", "defining", "reading"),
    [
        (
            "request { user: str }\nsource ads(user = request.user) at ts { ts: time }",
            "both",
            "stored as int",
        ),
        ("request { user: int }\nsource ads(user = request.user) at t { t: time }", "also", 'stored at "ts"'),
        ("request { user: int }\nsource ads(user = request.user) static { ad: int }", "also", "as static"),
    ],
)
@in_format_1_too
def test_a_source_is_stored_one_way(store, declaration, defining, reading):
    other = compiled(declaration + "\nfeature n = ads.count()").values()
    with pytest.raises(f3l.InputError, match=f"can't (be )?{defining}"):
        store.define(other)
    user = "1" if "str" in declaration else 1
    assert reading in f3l.Engine(other, store=store).extract({"user": user}).errors["n"]


@in_format_1_too
def test_threads_append_and_serve(store, engine):
    def work(user):
        for count in range(1, 9):
            store.append("ads", [event(user=user, ad=user)])
            assert served(engine, user, [user]).to_dict() == {"mine": [user] * count, "shown": [count]}

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def serve_when_asked(location, pipe):
    store = f3l.RedisStore(location, timeout=20) if "://" in location else f3l.LocalStore(location)
    engines = {}
    while text := pipe.recv():
        if text not in engines:
            engines[text] = f3l.Engine(reading(text), store=store)
        pipe.send(served(engines[text], ads=range(3)).to_dict())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_warm_reader_in_another_process_sees_each_change(place):
    rng, texts, twin, store = random.Random(1), [BY_USER], f3l.MemoryStore(), place.open()
    store.define(reading(BY_USER))
    pipe, theirs = multiprocessing.Pipe()
    reader = multiprocessing.get_context("fork").Process(
        target=serve_when_asked, args=(str(place.location), theirs), daemon=True
    )
    reader.start()
    theirs.close()
    for step in range(16):
        if step in (4, 10):
            texts.append(BY_AD if step == 4 else LATER)
            store.define(reading(texts[-1]))
        elif step % 4 == 3:
            key = rng.choice([{"user": 1}, {"ad": 1}, {"user": 1, "ad": 2}, {"n": 30 * step - 30}])
            assert store.erase("ads", key) == twin.erase("ads", key)
        else:
            events = numbered(30 * step, rng.choice([1, 15, 15]))
            assert store.append("ads", events) == twin.append("ads", events)
        for text in texts:
            pipe.send(text)
            assert pipe.recv() == served(f3l.Engine(reading(text), store=twin), ads=range(3)).to_dict()
    pipe.send(None)
    reader.join()
    audit(place)


def test_pruning_drops_what_is_unused_and_only_of_the_sources_that_are_named(place):
    store, other = place.open(), configs("source other at ts { ts: time }\nfeature others = other.count()")
    store.define([*reading(SUMMARISED), *other])
    store.append("ads", numbered(0, 60))
    store.append("other", [event()])
    warm = f3l.Engine(reading(SUMMARISED), store=place.open())
    served(warm, strict=True)
    store.define([], prune=True)
    assert len(definition_of(store, "ads").indexes) == 2
    store.define(reading("feature kinds = ads.count_distinct(n)"), prune=True)
    assert audit(place) == list(range(60))
    assert not [item for item in place.items() if item.startswith(b"s")]
    assert 'no index by "ad"' in served(f3l.Engine(reading(BY_AD), store=place.open())).errors["shown"]
    check_served(place, range(60), BY_USER)  # without its summaries
    assert served(f3l.Engine(other, store=store))["others"] == 1
    served(warm)
    store.define(reading(SUMMARISED))
    assert audit(place) == list(range(60))
    assert (
        served(warm, strict=True).to_dict() == served(f3l.Engine(reading(SUMMARISED), store=store)).to_dict()
    )


def test_a_warm_reader_never_reads_an_index_that_was_pruned(place, store):
    store.append("ads", [event()])
    warm = f3l.Engine(configs(), store=place.open())
    assert served(warm)["shown"] == [1, 0]
    store.define(configs(MINE), prune=True)
    assert served(warm).to_dict() == {"mine": [7]}
    assert served(warm).to_dict() == {"mine": [7]}


def test_pruning_keeps_the_last_copy_until_another_is_complete(place):
    store = place.open()
    store.define(reading(BY_USER))
    store.append("ads", events := [{**it, "ad": None, "note": 6} for it in numbered(0, 9)])
    store.append("ads", [events[0] | {"note": 7}])
    store.define(configs(BY_NOTE), prune=True)
    assert definition_of(store, "ads").indexes == (("user",),)
    store.define(reading(BY_AD), prune=True)
    assert definition_of(store, "ads").indexes == (("ad",),)
    assert audit(place) == [0, *range(9)]


def test_a_build_ends_when_its_index_is_dropped_and_begun_again(place):
    def drop_and_begin():
        other = place.open()
        other.define(reading(BY_USER), prune=True)
        before_the_first(other, "keys", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            other.define(reading(BY_AD))

    store = place.open()
    store.define(reading(BY_USER))
    store.append("ads", numbered(0, 20))
    before_the_first(store, "rewrite", drop_and_begin)
    store.define(reading(BY_AD))
    assert definition_of(store, "ads").building == (("ad",),)
    store.define(reading(BY_AD))
    assert audit(place) == list(range(20))


def test_an_erasure_leaves_no_byte_of_its_events(place):
    def traces():
        stored = b"".join(it for pair in place.everything().items() for it in pair)
        return [b"secret" in stored, number.to_bytes(8, "little") in stored]

    store, number = place.open(), 0x1122334455667788
    store.define(reading(SUMMARISED, LATER))
    for first in range(0, 120, 30):
        events = numbered(first, 30)
        store.append(
            "ads", [it | {"note": "secret", "n": number} if it["user"] == 1 else it for it in events]
        )
    assert traces() == [True, True]
    assert any(b"secret" in value for item, value in place.items().items() if item.startswith(b"s"))
    left = [it["n"] for it in numbered(0, 120) if it["user"] != 1]
    assert store.erase("ads", {"user": 1}) == 120 - len(left)
    assert traces() == [False, False]
    assert audit(place) == left


def test_an_erasure_passes_over_a_page_of_another_type(place, store, monkeypatch):
    monkeypatch.setattr("f3l.stores.shared.source._PAGE_KEYS", 1)
    store.append("ads", [event(ad=ad) | {"note": "a"} for ad in range(20)])
    store.append("ads", [event(ad=10) | {"note": 7}])
    assert store.erase("ads", {"note": "a"}) == 20
    assert len(audit(place, "ad")) == 1


@pytest.mark.parametrize("by", ["append", "define", "erase"])
def test_what_has_expired_is_dropped_under_every_key(place, monkeypatch, by):
    store = place.open()
    store.define(reading(SUMMARISED), retention={"ads": "2d"})
    old = [it | {"ts": it["ts"] - timedelta(days=1), "note": "old"} for it in numbered(40, 40)]
    store.append("ads", [*numbered(0, 40), *old, old[0] | {"user": 8, "ad": 8}])
    later = time.time_ns() + 36 * 3600 * 10**9
    monkeypatch.setattr("time.time_ns", lambda: later)
    if by == "append":
        store.append("ads", numbered(40, 1))
    elif by == "define":
        store.define([], retention={"ads": None})
    else:
        store.erase("ads", {"user": 9})
    assert audit(place) == list(range(40 + (by == "append")))


def test_a_reader_knows_the_retention_even_after_closing(place, store):
    store.define([], retention={"ads": "2d"})
    with place.open() as reader:
        served(f3l.Engine(configs(), store=reader))
    assert reader.retention == {"ads": timedelta(days=2)}
    assert sources_of(reader) == ["ads"]


def test_a_read_learns_of_new_columns_when_another_read_has_refreshed_the_definition(place):
    store = place.open()
    store.define(configs(MINE))
    engine = f3l.Engine(configs(), store=place.open())  # each request looks for the index that it lacks
    served(engine, user=2)
    store.append("ads", [event()])
    assert served(engine).to_dict() == {"mine": [7]}


def test_a_source_that_is_deleted_and_defined_anew(place, store):
    engine = f3l.Engine(configs(MINE), store=store)
    store.define([], retention={"ads": "2d"})
    store.append("ads", [event()] * 9)
    bystander = place.open()
    bystander.append("ads", [event()])
    served(engine)
    place.delete()
    with pytest.raises(f3l.Error, match=r"with store\.define"):
        bystander.append("ads", [event(ad=8)])
    place.open().define(configs(MINE))
    served(engine, strict=True)
    assert store.retention == {}
    assert [it.append("ads", [event(ad=9)]) for it in (store, bystander)] == [1, 1]
    assert served(engine).to_dict() == {"mine": [9, 9]}
    assert audit(place, "ad") == [9, 9]


def test_a_definition_that_no_change_can_match_is_an_error(store, monkeypatch):
    monkeypatch.setattr(medium_of(store), "append", lambda *_: None)
    with pytest.raises(f3l.StoreError, match="definition is damaged"):
        store.append("ads", [event()])
