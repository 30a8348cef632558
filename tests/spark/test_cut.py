"""The cogroups and then the remainder give what the whole graph gives. This needs no Spark."""

import pickle

import pyarrow as pa
import pytest

import f3l
from f3l.runtime.backfill.run import Backfill
from f3l.spark.cut import cut
from f3l.spark.tasks import Subgraph
from tests.backfill.spines import assert_same, events_of, spine_for, with_times
from tests.generate.trials import trials
from tests.plain.bridge import compiled

AT = ("when", "time")


@pytest.mark.filterwarnings("ignore:.*January 1970")
@trials(varied=6, catalog=2)
def test_the_parts_equal_the_whole(trial, rng):
    spine, events, functions = spine_for(trial, rng, 20), events_of(trial), trial.inputs.functions
    if rng.random() < 0.5:  # so that some inputs fail
        spine = spine.drop_columns(rng.sample(spine.column_names[1:], 2))
        del events[rng.choice(sorted(events))]
    catalog = f3l.Engine(trial.configs, functions=functions)._catalog
    whole = Backfill(catalog, events, strict=False)
    expected, failed = whole.run(spine, "when").to_arrow().select(catalog.features), whole.failures()

    cogroups, remainder = cut(catalog.outputs, failed)
    columns = dict(zip(spine.column_names, spine.columns, strict=True))
    for cogroup in cogroups:
        own = {cogroup.source: events[cogroup.source]}
        values, new = Subgraph(cogroup.aggregates, AT, failed, {}).run(spine, names_of(spine), own)
        assert not new
        for node, column in zip(cogroup.aggregates, values, strict=True):
            columns[f"request.{node.id}"] = column.cast(with_times(column.type, pa.int64()))
    outputs = [remainder[node.id] for node in catalog.outputs]
    subgraph = Subgraph(outputs, AT, {remainder[id_].id: cause for id_, cause in failed.items()}, functions)
    joined = pa.table(columns)
    values, new = subgraph.run(joined, names_of(joined), {name: {} for name in trial.inputs.events})
    assert not new
    assert_same(pa.table(values, catalog.features), expected)


def names_of(table):
    return {name: name for name in table.column_names}


CONFIGS = compiled("""
    request { user: int, friend: int }
    source log(user = request.user) at ts { ts: time, seen: time, item: int }
    feature a = log.count() + log.window(1d).max(item)
    feature b = log.count() / log.by(user = request.friend).count()
    feature c = request.user
""")


def test_there_is_one_cogroup_for_each_source_and_key():
    cogroups, _ = cut([config._output for config in CONFIGS.values()], {})
    sizes = {cogroup.keys[0][1].name: len(cogroup.aggregates) for cogroup in cogroups}
    assert (len(cogroups), sizes) == (2, {"user": 2, "friend": 1})


def test_a_worker_builds_a_plan_once_for_all_its_tasks():
    shipped = pickle.dumps(Subgraph([CONFIGS["a"]._output], AT, {}, {}))
    assert pickle.loads(shipped)._catalog() is pickle.loads(shipped)._catalog()
