"""`MemoryStore`: loading, appending while serving, and snapshots."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import f3l
from tests.runtime import ads
from tests.runtime.ads import ANSWERS, AT, EVENTS, HEADER, TEXT, extract, without


def event(minutes_ago=1, **changes):
    usual = {"user": 1, "ts": AT - timedelta(minutes=minutes_ago), "ad": 5, "action": "view", "value": 8.0}
    return usual | changes


@pytest.fixture
def store():
    return f3l.MemoryStore({"ads": EVENTS})


def served(engine, request=ads.REQUEST):
    return extract(engine, request, events=None)


@pytest.mark.parametrize("name", ["ads.parquet", "ads.csv", "ads.csv.gz"])
def test_a_file_is_read_once(tmp_path, name):
    path = tmp_path / name
    with pa.output_stream(path) as file:
        (pa.parquet.write_table if name.endswith("parquet") else pa.csv.write_csv)(pa.table(EVENTS), file)
    stores = [f3l.MemoryStore({"ads": given}) for given in (path, str(path))]
    path.unlink()
    for store in stores:
        assert served(ads.engine(store=store)).to_dict() == ANSWERS


@pytest.mark.parametrize(
    ("tables", "message"), [([EVENTS], "dict|map"), ({"ads": 3}, "ads"), ({"ads": "no/such.csv"}, "such.csv")]
)
def test_what_is_no_table_is_refused(tables, message):
    with pytest.raises(f3l.InputError, match=message):
        f3l.MemoryStore(tables)


def test_the_store_keeps_its_own_copy():
    table = {name: list(values) for name, values in EVENTS.items()} | {"ad": np.array(EVENTS["ad"])}
    store = f3l.MemoryStore({"ads": table})
    table["ad"][:] = 0
    table["action"].clear()
    assert served(ads.engine(store=store)).to_dict() == ANSWERS


def test_an_unknown_key_has_an_empty_history_until_its_first_event(store):
    engine = ads.engine(store=store, features=["views", "recent"])
    assert served(engine, {"user": 3}).to_dict() == {"views": 0, "recent": []}
    store.append("ads", [event(user=3)])
    assert served(engine, {"user": 3}).to_dict() == {"views": 1, "recent": [5]}


def test_an_unknown_source_is_not_ready_until_it_is_appended():
    store = f3l.MemoryStore({})
    engine = ads.engine(store=store)
    assert "ads" in served(engine).errors["views"]
    store.append("ads", EVENTS)
    assert served(engine).to_dict() == ANSWERS


def test_a_late_event_takes_its_place_in_time_and_a_tie_is_newer(store):
    engine = ads.engine(HEADER + "feature all = ads.last_k(ad, 9)", store=store)
    before = served(engine)
    store.append("ads", [event(200, ad=50), event(60, ad=51), event(-5, ad=52)])
    store.append("ads", [])
    assert served(engine)["all"] == [51, 7, 3, 50, 7]
    assert before["all"] == [7, 3, 7]


def test_text_that_a_filter_names_may_arrive_later(store):
    text = HEADER + 'feature buys = ads.where(action == "buy").count()\nfeature least = ads.min(action)'
    engine = ads.engine(text, store=store)
    assert served(engine).to_dict() == {"buys": 0, "least": "click"}
    store.append("ads", [event(action="zoom"), event(action="buy")])
    assert served(engine).to_dict() == {"buys": 1, "least": "buy"}


def test_the_last_row_appended_to_a_static_table_counts():
    store = f3l.MemoryStore({"people": {"user": [1, 2], "age": [30, 40]}})
    text = HEADER + "source people(user = request.user) static { age: int }\nfeature age = people.age"
    engine = ads.engine(text, store=store)
    assert served(engine)["age"] == 30
    store.append("people", [{"user": 1, "age": 31}])
    assert [served(engine, {"user": user})["age"] for user in (1, 2)] == [31, 40]


def test_engines_with_different_keys_and_types_share_a_store(store):
    other = "request { ad: int }\nsource ads(ad = request.ad) at ts { ts: time, value: int }\n"
    by_user, by_ad = (
        ads.engine(store=store),
        ads.engine(other + "feature spent = ads.sum(value)", store=store),
    )
    store.append("ads", [event(user=2, ad=7)])
    assert served(by_user).to_dict() == ANSWERS
    assert repr(served(by_ad, {"ad": 7})["spent"]) == "13"


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([event(), event(ts=None)], "ts"),
        ([without(event(), "ts")], "ts"),
        ([event(), event(value="much")], "much"),
        (EVENTS | {"ad": [1]}, "length"),
    ],
)
def test_a_bad_batch_is_refused_whole(store, batch, message):
    engine = ads.engine(store=store)
    with pytest.raises(f3l.InputError, match=message):
        store.append("ads", batch)
    assert served(engine).to_dict() == served(ads.engine(store=store)).to_dict() == ANSWERS
    store.append("ads", [event()])
    assert served(engine)["views"] == 3


def test_an_engine_refuses_a_store_with_an_event_without_a_time():
    store = f3l.MemoryStore({"ads": [event(), event(ts=None)]})
    with pytest.raises(f3l.InputError, match="row 2"):
        ads.engine(store=store)


def test_a_request_sees_one_snapshot_though_an_append_lands_in_its_midst(store):
    def append(x):
        store.append("ads", [event()])
        return x

    more = """extern f(int) -> int version 1
              feature later = f(views) + ads.by(ad = candidate.ad).count() + ads.count()"""
    engine = ads.engine(TEXT + more, store=store, functions={"f@1": append})
    assert served(engine).to_dict() == ANSWERS | {"later": [7, 6, 6]}


@pytest.mark.slow
def test_threads_append_and_serve_and_every_request_sees_whole_batches():
    text = """feature by_user = ads.count()
              feature by_ad = ads.by(ad = candidate.ad).count()
              feature balance = ads.sum(value)
              feature actions = ads.count_distinct(action)"""
    store = f3l.MemoryStore({"ads": []})
    engine = ads.engine(HEADER + text, store=store)

    def write(writer):
        for n in range(100):
            action = f"{writer} {n}"
            store.append(
                "ads", [event(n + 1, ad=7, value=1.0, action=action), event(ad=9, value=-1.0, action=action)]
            )

    def read(writers):
        seen = 0
        while True:
            finished = all(writer.done() for writer in writers)
            result = served(engine)
            batches = result["actions"]
            assert batches >= seen
            expected = {
                "actions": batches,
                "balance": 0.0,
                "by_ad": [batches, batches, 0],
                "by_user": 2 * batches,
            }
            assert result.to_dict() == expected
            seen = batches
            if finished:
                return seen

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, writer) for writer in range(2)]
        readers = [pool.submit(read, writers) for _ in range(2)]
        assert [future.result() for future in writers + readers] == [None, None, 200, 200]
