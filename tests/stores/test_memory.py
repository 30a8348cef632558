"""`MemoryStore`: what an erasure leaves in memory, and what an append does again."""

import gc
import types
import weakref

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import f3l
from f3l.stores.memory import chunks
from f3l.stores.views import Arranged
from tests.stores.conftest import Wrapping, configs, event, served

SECRET = "a note that is long enough to lie outside a view"
ROWS = [event(user=1) | {"note": SECRET, "value": 1}, event(user=2, ad=9) | {"note": "007", "value": 2}]


def holds_secret(root):
    """Whether any text, bytes or Arrow buffer that the object leads to has it."""
    pending, seen = [root], {}
    while pending:
        it = pending.pop()
        if id(it) in seen or isinstance(it, type | types.ModuleType | weakref.ref):
            continue
        seen[id(it)] = it
        if isinstance(it, pa.ChunkedArray | pa.DictionaryArray):
            pending += it.chunks if isinstance(it, pa.ChunkedArray) else [it.dictionary]
        elif isinstance(it, pa.Array):
            pending += it.buffers()
        elif isinstance(it, msgspec.Struct):  # which the collector may not see into
            pending += msgspec.structs.astuple(it)
        elif isinstance(it, str | bytes | pa.Buffer):
            if SECRET in it if isinstance(it, str) else SECRET.encode() in bytes(it):
                return True
        else:
            pending += it.__closure__ or () if isinstance(it, types.FunctionType) else gc.get_referents(it)
    return False


def as_form(form, folder):
    table = pa.Table.from_pylist(ROWS)
    if form in ("dictionary", "view"):
        notes = (
            table["note"].dictionary_encode()
            if form == "dictionary"
            else pa.array(table["note"].to_pylist(), pa.string_view())
        )
        return table.drop("note").append_column("note", notes)
    if form == "csv":
        pa.csv.write_csv(table, folder / "ads.csv")
    elif form != "rows":
        pa.parquet.write_table(table, folder / "ads.parquet", compression="none")
    return ROWS if form == "rows" else folder if form == "folder" else folder / f"ads.{form}"


@pytest.mark.parametrize("form", ["rows", "dictionary", "view", "csv", "parquet", "folder"])
def test_an_erased_event_leaves_memory_and_the_rest_still_reads_as_any_type(form, tmp_path):
    store = f3l.MemoryStore({"ads": as_form(form, tmp_path)})
    idle = f3l.Engine(configs(), store=store)
    old = weakref.ref(store._shelf.snapshot["ads"][0])
    assert holds_secret(store)
    assert store.erase("ads", {"user": 1}) == 1
    assert not holds_secret(store)
    assert old() is None
    assert served(idle, user=2).to_dict() == {"mine": [9], "shown": [0, 1]}
    later = f3l.Engine(configs("feature note = ads.note\nfeature value = ads.value"), store=store)
    assert repr(served(later, user=2).to_dict()) == "{'note': '007', 'value': 2.0}"


def test_appends_lay_out_few_events_again_and_requests_none(monkeypatch):
    store = f3l.MemoryStore({"ads": [event()] * 10_000})
    engine = f3l.Engine(configs("feature n = ads.count(ad)"), store=store)
    laid_out = []

    class Counted(Arranged):
        def __init__(self, events, layout):
            laid_out.append(events.rows)
            super().__init__(events, layout)

    monkeypatch.setattr(chunks, "Arranged", Counted)
    for count in range(1, 257):
        store.append("ads", [event()])
        before = len(laid_out)
        assert served(engine)["n"] == 10_000 + count
        assert len(laid_out) == before
    assert sum(laid_out) < 256 * 16
    assert len(store._shelf.snapshot["ads"]) <= 4


def test_queries_alone_let_a_wrapped_store_drop_old_events():
    store = f3l.MemoryStore({"ads": [event(days=9)]}, retention={"ads": "7d"})
    served(f3l.Engine(configs(), store=Wrapping(store)))
    store.append("ads", [event()])
    assert store.erase("ads", {"user": 1}) == 1


def test_an_event_without_a_time_fails_a_wrapped_store_as_it_fails_a_swap():
    store = f3l.MemoryStore({"ads": [event(), event(user=2) | {"ts": None}]})
    cause = 'source ads, row 2, column "ts": an event needs a time'
    with pytest.raises(f3l.InputError, match=cause):
        f3l.Engine(configs(), store=store)
    swapped = f3l.Engine([], store=store)
    swapped._serve(configs())
    for engine in (swapped, f3l.Engine(configs(), store=Wrapping(store))):
        assert served(engine).errors["mine"].endswith(cause)


def test_a_subclass_is_read_where_its_events_lie():
    class Own(f3l.MemoryStore):
        def read(self, queries):
            raise AssertionError

    engine = f3l.Engine(configs("feature n = ads.count()"), store=Own({"ads": [event()]}))
    assert served(engine)["n"] == 1
    assert engine.backfill({"user": [1], "at": [event(seconds=0)["ts"]]}, at="at")["n"] == [1]


def test_a_wrapped_store_keeps_an_event_that_is_recent_by_any_time_column_asked_for():
    store = f3l.MemoryStore({"ads": [event(days=9) | {"paid": event()["ts"]}]}, retention={"ads": "7d"})
    text = "request { user: int }\nsource ads(user = request.user) at paid { paid: time }\n"
    build = f3l.compile_text(text + "feature n = ads.window(1d).count()")
    by_payment = f3l.Engine(build.configs.values(), store=Wrapping(store))
    assert served(by_payment)["n"] == 1
    served(f3l.Engine(configs(), store=Wrapping(store)))
    store.append("ads", [event(user=2) | {"paid": event()["ts"]}])
    assert served(by_payment)["n"] == 1
