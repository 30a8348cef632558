"""The parts and then the remainder give what the whole graph gives. This needs no Spark."""

import pickle

import pyarrow as pa
import pytest

import f3l
from f3l.graph.analysis import source_of
from f3l.runtime.backfill.run import Backfill
from f3l.spark.cut import ALONE, IN_GROUP, Cut, stand_in
from f3l.spark.lookups import waves_of
from f3l.spark.tasks import FAILURES, ROW, SOURCE, Compute, Share, Subgraph
from f3l.tables.intake import as_table
from tests.backfill import shop
from tests.backfill.spines import assert_same, events_of, exact, spine_for, with_times
from tests.generate.trials import trials


def in_parts(catalog, spine, at, events, failed):
    """Each part gets only its own source, and of a looked-up one only the keys that it has listed."""
    columns, known, fetched = dict(zip(spine.column_names, spine.columns, strict=True)), set(), {}

    def run(outputs, cut, tables, group=None):
        computed = columns.keys() - spine.column_names
        subgraph = Subgraph(outputs, at, cut.failed, catalog.host.functions, computed, group)
        names = {name: name for name in columns if name != "group"}
        values, new = subgraph.run(subgraph.start(tables), pa.table(columns), names)
        assert not new
        return values

    while parts := (cut := Cut(catalog.outputs, known, failed)).parts():
        for home, values in parts:
            tables = {name: {} for name in cut.looked_up}
            tables |= {home.source: events[home.source]} if home.source else {}
            asked = {name: set() for name in cut.looked_up}
            for wave in waves_of(list(values.values()), cut.failed):
                maps = iter(run([key for listing in wave for key in listing.keys], cut, tables))
                for source, keys in wave:
                    name, declared, *_ = source_of(source)
                    asked[name] |= set(zip(*[exact(next(maps).items) for _ in keys], strict=False))
                    table = as_table(events[cut.looked_up[name]], name)
                    own = zip(*[exact(table.read(*key)) for key in declared], strict=True)
                    tables[name] = table.where([row for row, key in enumerate(own) if key in asked[name]])
                    fetched[cut.looked_up[name]] = tables[name].num_rows
            group = "group" if home == IN_GROUP else None
            for (id_, node), column in zip(
                values.items(), run(list(values.values()), cut, tables, group), strict=True
            ):
                scope = stand_in(node).params[0]
                columns[f"{scope}.{id_}"] = column.cast(with_times(column.type, pa.int64()))
                known.add(id_)
    return pa.table(run(cut.outputs, cut, {}), catalog.features), fetched


def agree(catalog, spine, at, events):
    whole = Backfill(catalog, events, strict=False)
    expected = whole.run(spine, at[0], group="group").to_arrow().select(catalog.features)
    got, fetched = in_parts(catalog, spine, at, events, whole.failures())
    assert_same(got, expected)
    return fetched


@pytest.mark.filterwarnings("ignore:.*January 1970")
@trials(varied=4, catalog=2, nested=3, across=2)
def test_the_parts_equal_the_whole(trial, rng):
    spine, events = spine_for(trial, rng, 20), events_of(trial)
    groups = rng.choices(range(8), k=20)
    for at, name in enumerate(spine.column_names):
        if not name.startswith("candidate."):
            spine = spine.set_column(at, name, spine[name].take(groups))
    if rng.random() < 0.5:  # so that some inputs fail
        spine = spine.drop_columns(rng.sample(spine.column_names[1:], 2))
        del events[rng.choice(sorted(events))]
    catalog = f3l.Engine(trial.configs, functions=trial.inputs.functions)._catalog
    agree(catalog, spine.append_column("group", [groups]), ("when", "time"), events)


def shop_agrees(expressions, spine, events):
    spine = spine.append_column("group", spine["request"])
    return agree(shop.engine_of(expressions)._catalog, spine, ("ts", "time(s)"), events)


def test_the_shops_catalog():
    shop_agrees(shop.ALONE + shop.ACROSS, shop.spine(), shop.events())


def test_a_fallback_in_a_step_sees_what_has_failed():
    events = shop.events()
    events = {"ev": events["ev"].drop_columns("cat"), "items": events["items"].drop_columns("twin")}
    expressions = [
        "ev.where(item > fallback(ev.max(cat), 9)).count()",
        "ev.sum(fallback(offers.by(item = item).list_price, price))",
        "ev.sum(fallback(items.by(item = cat).cat, items.by(item = item).cat))",
        "ev.sum(items.by(item = fallback(items.by(item = item).twin, item + 1)).cat)",
        "ev.by(item = fallback(offers.count(), 3)).count()",
    ]
    shop_agrees(expressions, shop.spine(), events)


def test_only_the_keys_of_the_events_that_are_kept_are_listed():
    spine = pa.table({"request": [0], "user": [1], "ts": [shop.T + 9]})
    events = {
        "ev": {"user": [1, 1, 1, 2], "ts": [shop.T + it for it in (1, 2, 10, 3)], "item": range(4)},
        "items": {"item": range(4), "cat": range(4)},
    }
    assert shop_agrees(["ev.latest(1).sum(items.by(item = item).cat)"], spine, events) == {"items": 1}


@pytest.mark.parametrize(
    ("expression", "stages"),
    [
        ("ev.count() + ev.window(1d).max(item) + ev.by(user = request.age).count()", [["ev", "ev"]]),
        ("ev.where(price == ev.max(price)).count() + each(v = ev.last_k(item, 2)).max(v)", [["ev"]]),
        ("ev.by(cat = items.cat).count()", [["items"], ["ev"]]),
        ("half(ev.count())", [["ev"]]),
        ("ev.by(cat = half(request.age)).count()", [[ALONE.needs], ["ev"]]),
        ("each(i = request.saved).sum(items.by(item = i).cat)", [[ALONE.needs]]),
        ("candidates.rank(items.cat)", [["items"], [IN_GROUP.needs]]),
    ],
)
def test_the_parts_of_each_stage(expression, stages):
    outputs, known, found = shop.engine_of([expression])._catalog.outputs, set(), []
    while parts := Cut(outputs, known, {}).parts():
        found.append([home.source or home.needs for home, _ in parts])
        known.update(*(values for _, values in parts))
    assert found == stages


def test_a_worker_builds_a_plan_once_for_all_its_tasks():
    shipped = pickle.dumps(Subgraph(shop.engine_of(["ev.count()"])._catalog.outputs, ("ts", "time"), {}, {}))
    assert pickle.loads(shipped)._catalog() is pickle.loads(shipped)._catalog()


def test_a_value_that_goes_bad_after_the_check_ends_the_task():
    subgraph = Subgraph(shop.engine_of(["ev.sum(item)"])._catalog.outputs, ("ts", "time(s)"), {}, {})
    shares = {"ev": Share({name: name for name in ("user", "ts", "item")}, [])}
    schema = pa.schema({ROW: pa.int64(), FAILURES: pa.string(), "sum": pa.int64()})
    task = Compute(subgraph, {"request.user": "user"}, shares, schema, may_fail=False)
    rows = pa.table({ROW: [0], "user": [1], "ts": [shop.T + 1]})
    with pytest.raises(f3l.Error, match=r'column "item": 1\.5'):
        task.run(rows, pa.table({SOURCE: ["ev"], "user": [1], "ts": [shop.T], "item": [1.5]}))
