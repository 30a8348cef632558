"""Plans of several stages. The language has no computed key, so these put an aggregate in a field's place."""

import msgspec
import pytest

import f3l
from f3l.graph import identity
from f3l.graph.config import Annotations, make_config, output_of
from f3l.graph.node import in_dependency_order
from tests.plain.bridge import compiled

AT = "2026-01-10T00:00:00Z"
CONFIGS = compiled("""
request { user: int, hole: int }
source ev(user = request.user) at ts { item: int }
source items(item = request.hole) static { cat: int }
source cats(cat = request.hole) static { name: str }
feature last_item = ev.last(item)
feature cat = items.cat
feature name = cats.name
feature like_it = ev.where(item == request.hole).count()
""")
TABLES = {
    "ev": {"user": [1, 1, 1, 2], "item": [7, 8, 7, 8], "ts": [f"2026-01-0{day}" for day in (1, 2, 3, 4)]},
    "items": {"item": [7, 8], "cat": [70, 80]},
    "cats": {"cat": [70, 80], "name": ["tea", "jam"]},
}


def filled(output, value):
    """The output, with the value in place of `request.hole`."""
    nodes = {}
    for node in in_dependency_order([output]):
        inputs = tuple(nodes[operand.id] for operand in node.inputs)
        id_ = identity.digest(identity.encode_node(node.op, node.params, [operand.id for operand in inputs]))
        nodes[node.id] = msgspec.structs.replace(
            node,
            id=id_,
            inputs=inputs,
            derived=node.derived or any(operand.derived for operand in inputs),
            source_id=id_ if node.op == "source" else node.source_id and nodes[node.source_id].id,
        )
        if node.op == "field" and node.param("name") == "hole":
            nodes[node.id] = value
    return nodes[output.id]


def staged(store):
    outputs = {name: output_of(config) for name, config in CONFIGS.items()}
    for name, inner in (("cat", "last_item"), ("name", "cat"), ("like_it", "last_item")):
        outputs[name] = filled(outputs[name], outputs[inner])
    configs = [make_config(name, in_dependency_order([it]), Annotations()) for name, it in outputs.items()]
    return f3l.Engine(configs, store=store)


class Recording:
    def __init__(self, tables):
        self.tables, self.calls = tables, []

    def read(self, queries):
        self.calls.append([(query.source, query.keys) for query in queries])
        return [self.tables.get(query.source, OSError("down")) for query in queries]


def test_a_plan_whose_keys_are_fields_has_one_stage():
    assert [len(stage.reads) for stage in f3l.Engine(CONFIGS.values())._plan.stages] == [3]


@pytest.mark.parametrize("store", [f3l.MemoryStore, Recording])
def test_a_later_stage_reads_what_an_earlier_one_computed(store):
    engine = staged(store(TABLES))
    assert [engine.extract({"user": user}, at=AT, strict=True).to_dict() for user in (1, 2, 3)] == [
        {"last_item": 7, "cat": 70, "name": "tea", "like_it": 2},
        {"last_item": 8, "cat": 80, "name": "jam", "like_it": 1},
        {"last_item": None, "cat": None, "name": None, "like_it": 0},
    ]


def test_each_stage_is_one_fetch():
    staged(store := Recording(TABLES)).extract({"user": 1}, at=AT)
    assert store.calls == [[("ev", [(1,)])], [("items", [(7,)])], [("cats", [(70,)])]]


def test_a_failed_fetch_costs_only_its_dependents():
    result = staged(Recording({name: TABLES[name] for name in ("ev", "cats")})).extract({"user": 1}, at=AT)
    assert result.to_dict() == {"last_item": 7, "like_it": 2}
    assert result.errors == dict.fromkeys(["cat", "name"], """source "items" can't be read: OSError: down""")


def test_a_backfill_has_the_same_stages():
    result = staged(f3l.MemoryStore(TABLES)).backfill(
        {"user": [1, 2, 1], "at": [AT, AT, "2026-01-03"]}, at="at"
    )
    assert (result["name"], result["like_it"]) == (["tea", "jam", "jam"], [2, 1, 1])
