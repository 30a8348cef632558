"""Each output of a `Result`, and how long it lives."""

import gc
from datetime import timedelta
from math import nan

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import f3l
from tests.runtime import ads
from tests.runtime.ads import ANSWERS, AT, CANDIDATES, EVENTS, HEADER, REQUEST, extract, without
from tests.runtime.memory import peak_growth


@pytest.fixture
def ageless():
    """A result in which `adult` is not ready."""
    return extract(ads.engine(), {"user": 1})


def test_values_are_plain_python(ageless):
    assert repr(ageless.to_dict()) == repr(without(ANSWERS, "adult"))
    time = extract(ads.engine(HEADER + "feature t = ads.ts"))["t"]
    assert (time, time.utcoffset()) == (AT - timedelta(hours=1), timedelta(0))


def test_a_feature_that_is_not_ready_raises_with_its_cause(ageless):
    assert (ageless.ready("adult"), ageless.ready("views")) == (False, True)
    assert list(ageless.errors) == ["adult"]
    with pytest.raises(f3l.NotReady, match=r"adult is not ready: .*age") as raised:
        ageless["adult"]
    assert raised.value.errors == ageless.errors


@pytest.mark.parametrize("method", ["__getitem__", "ready"])
def test_an_unknown_name_is_an_error(ageless, method):
    with pytest.raises(f3l.Error, match="veiws"):
        getattr(ageless, method)("veiws")


@pytest.mark.parametrize("dtype", [(), (np.float64,), ("float32",)], ids=str)
def test_dense_and_to_numpy(ageless, dtype):
    def expect(array, values):
        assert_array_equal(array, np.array(values, *dtype or [np.float32]), strict=True)

    vector, matrix = ageless.dense(*dtype)
    expect(vector, [nan, 5, 2])
    expect(matrix, [[1, 2], [nan, 0], [4, 1]])
    expect(ageless.to_numpy(*dtype), [[nan, 1, 2, 5, 2], [nan, nan, 0, 5, 2], [nan, 4, 1, 5, 2]])


@pytest.mark.parametrize("method", ["dense", "to_numpy"])
def test_a_dtype_without_nan_is_refused(ageless, method):
    with pytest.raises(f3l.InputError, match="float"):
        getattr(ageless, method)(np.int64)


def test_without_candidates_there_is_one_row_and_with_an_empty_table_none():
    result = extract(ads.engine(), candidates=None)
    assert_array_equal(result.to_numpy(), [[1, nan, nan, 5, 2]])
    assert (result.to_arrow().num_rows, result.sparse().lengths.tolist()) == (1, [3])
    result = extract(ads.engine(), candidates={"ad": [], "bid": []}, strict=True)
    assert (result["seen"], result["views"]) == ([], 2)
    assert [result.to_numpy().shape, *(part.shape for part in result.dense())] == [(0, 5), (3,), (0, 2)]
    assert (result.to_arrow().num_rows, result.sparse().lengths.tolist()) == (0, [])


def test_float32_rounds_a_large_int_and_the_exact_outputs_do_not():
    id_ = 2**53 + 1
    result = ads.engine(HEADER + "feature id = request.user").extract({"user": id_})
    assert result.to_numpy().item() == 2**53
    assert result["id"] == result.to_arrow()["id"][0].as_py() == result.sparse(["id"]).values.item() == id_


def test_to_arrow_has_a_row_a_candidate_and_nulls_where_not_ready(ageless):
    table = ageless.to_arrow()
    once = {"action": "click", "adult": None, "recent": [7, 3, 7], "spent": 5.0, "views": 2}
    each = [{"doubled": 1.0, "seen": 2}, {"doubled": None, "seen": 0}, {"doubled": 4.0, "seen": 1}]
    assert table.column_names == list(ANSWERS)
    assert table.to_pylist() == [once | row for row in each]
    assert [table[name].type for name in ("adult", "spent", "views")] == [
        pa.bool_(),
        pa.float64(),
        pa.int64(),
    ]


def test_to_arrow_keeps_maps_and_nanoseconds():
    engine = ads.engine(HEADER + "feature m = ads.group_by(action).count()\nfeature t = now")
    table = extract(engine, at="2026-01-10T12:00:00.000000001Z", candidates=None).to_arrow()
    assert table["m"].to_pylist() == [[("click", 1), ("view", 2)]]
    assert table["t"][0].value == int(AT.timestamp()) * 10**9 + 1


SPARSE = """
request { history: list[int], lost: list[int] }
candidate { id: int, tags: list[int], bid: float }
feature tags = candidate.tags
feature history = request.history
feature lost = request.lost
feature id = candidate.id
feature bid = candidate.bid
"""


@pytest.fixture
def lists():
    candidates = {"id": [5, None, -7], "tags": [[10, 11], None, [None, 12]], "bid": [1, 2, 3]}
    return ads.engine(SPARSE).extract({"history": [1, 2]}, candidates=candidates)


def test_sparse_is_key_major_and_defaults_to_the_int_lists(lists):
    """TorchRec finds the length for key k and row r at `lengths[k * rows + r]`."""
    sparse = lists.sparse()
    assert sparse.keys == ["history", "lost", "tags"]
    assert_array_equal(sparse.lengths, np.array([2, 2, 2, 0, 0, 0, 2, 0, 1], np.int32), strict=True)
    assert_array_equal(sparse.values, np.array([1, 2, 1, 2, 1, 2, 10, 11, 12], np.int64), strict=True)


def test_sparse_takes_a_named_int_as_a_list_of_one(lists):
    sparse = lists.sparse(["tags", "id"])
    assert sparse.keys == ["tags", "id"]
    assert (sparse.lengths.tolist(), sparse.values.tolist()) == ([2, 0, 1, 1, 0, 1], [10, 11, 12, 5, -7])
    assert (lists.sparse([]).keys, lists.sparse([]).values.size) == ([], 0)


@pytest.mark.parametrize("name", ["bid", "unknown"])
def test_sparse_refuses_what_holds_no_ids(lists, name):
    with pytest.raises(f3l.InputError, match=name):
        lists.sparse([name])


def outputs(result):
    return [*result.dense(), result.to_numpy(), result.sparse().values, result.to_arrow()]


def same_outputs(got, expected):
    for mine, theirs in zip(got[:-1], expected[:-1], strict=True):
        assert_array_equal(mine, theirs)
    return got[-1].equals(expected[-1])


def churn(engine):
    for n in range(1, 40):
        candidates = {"ad": [9] * n, "bid": [99.0] * n}
        outputs(extract(engine, {"user": 2, "age": 1}, candidates=candidates))


def test_a_result_outlives_later_requests_its_engine_and_its_store():
    store = f3l.MemoryStore({"ads": EVENTS})
    engine = ads.engine(store=store)
    result = extract(engine, events=None)
    store.append("ads", EVENTS | {"action": ["a", "b", "c", "d"]})
    churn(engine)
    del engine, store
    gc.collect()
    churn(ads.engine())
    assert result.to_dict() == ANSWERS


def test_outputs_outlive_their_result():
    engine = ads.engine()
    held = outputs(extract(engine))
    churn(engine)
    assert same_outputs(held, outputs(extract(ads.engine())))


def test_changing_an_output_leaves_the_result_alone(ageless):
    for array in outputs(ageless)[:-1]:
        if array.flags.writeable:
            array[...] = 99
    ageless["recent"].clear()
    ageless.to_dict()["seen"].clear()
    ageless.errors.clear()
    assert ageless.to_dict() == without(ANSWERS, "adult")
    assert list(ageless.errors) == ["adult"]
    assert same_outputs(outputs(ageless), outputs(extract(ads.engine(), {"user": 1})))


def test_changing_an_input_afterwards_leaves_the_result_alone():
    history, ids, tags = np.array([1, 2]), np.array([5, 6]), np.array([[7], [8]])
    result = ads.engine(SPARSE).extract({"history": history}, candidates={"id": ids, "tags": tags})
    history[:] = ids[:] = tags[:] = 0
    assert result.to_dict() == {"history": [1, 2], "id": [5, 6], "tags": [[7], [8]]}


def test_features_over_one_list_share_it():
    def buffer_bytes(count):
        family = "".join(
            f"feature f{n} = take(coalesce(request.ids, [{n}]), {9000 + n})\n" for n in range(count)
        )
        result = ads.engine("request { ids: list[int] }\n" + family).extract({"ids": np.arange(10_000)})
        assert result[f"f{count - 1}"] == list(range(9000 + count - 1))
        return result._run.memory.nbytes

    assert buffer_bytes(100) - buffer_bytes(1) < 9000 * 8  # less than one copy


def test_dropped_results_give_their_memory_back():
    engine = ads.engine(store=f3l.MemoryStore({"ads": EVENTS}))
    candidates = {name: np.resize(np.array(values[:1]), 20_000) for name, values in CANDIDATES.items()}
    with peak_growth() as growth:
        for _ in range(300):
            engine.extract(REQUEST, at=AT, candidates=candidates, strict=True).dense()
    assert growth.bytes < 30e6  # the two per-candidate features alone come to 96 MB in all


def test_iterating_says_what_to_use_instead(ageless):
    with pytest.raises(TypeError, match=r"result\.to_dict\(\)"):
        list(ageless)


@pytest.mark.parametrize("last", ["2026-01-01T00:00:00.000000003", "NaT"])
def test_numpy_times_keep_their_nanoseconds_and_nat_is_null(last):
    text = "candidate { at: time }\nfeature seen = candidate.at"
    times = np.array(["2026-01-01T00:00:00.000000001", "1999-01-01", last], "datetime64[ns]")[::2]
    result = f3l.Engine(f3l.compile_text(text).configs.values()).extract({}, candidates={"at": times})
    assert result.to_arrow()["seen"].chunk(0).view(pa.int64()).to_pylist() == [time.item() for time in times]
