"""Plans of several stages, and plans at the limits of depth and size."""

import pytest

import f3l
from f3l.base.errors import GraphError
from f3l.base.limits import MAX_EXPLODED_ROWS, MAX_STAGES
from f3l.graph.config import Annotations, make_config, output_of
from f3l.graph.maker import literal, make
from f3l.graph.node import in_dependency_order
from tests.plain.bridge import compiled

AT = "2026-01-10T00:00:00Z"
SCHEMA = """
request { user: int, hole: int, xs: list[int] }
candidate { n: int }
source ev(user = request.user) at ts { item: int }
source items(item = request.hole) static { item: int, cat: int }
source cats(cat = request.hole) static { cat: int, name: str }
"""
STAGED = """
feature last_item = ev.last(item)
feature cat = items.by(item = last_item).cat
feature name = cats.by(cat = items.by(item = last_item).cat).name
feature like_it = ev.where(item == last_item).count()
"""
TABLES = {
    "ev": {"user": [1, 1, 1, 2], "item": [7, 8, 7, 8], "ts": [f"2026-01-0{day}" for day in (1, 2, 3, 4)]},
    "items": {"item": [7, 8], "cat": [70, 80]},
    "cats": {"cat": [70, 80], "name": ["tea", "jam"]},
}


def engine_of(features, store):
    return f3l.Engine(compiled(SCHEMA + features).values(), store=store)


def staged(store):
    return engine_of(STAGED, store)


class Recording:
    def __init__(self, tables):
        self.tables, self.calls = tables, []

    def read(self, queries):
        self.calls.append([(query.source, query.keys) for query in queries])
        return [self.tables.get(query.source, OSError("down")) for query in queries]


def test_a_plan_whose_keys_are_fields_has_one_stage():
    engine = engine_of("feature all = ev.count() + items.cat + len(cats.name)", None)
    assert [len(stage.reads) for stage in engine._plan.stages] == [3]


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


def test_the_keys_of_a_lookup_are_fetched_together_and_each_once():
    store = Recording(TABLES)
    engine = engine_of("feature f = ev.last(cats.by(cat = items.by(item = item).cat).name)", store)
    assert engine.extract({"user": 1}, at=AT)["f"] == "tea"
    assert store.calls == [[("ev", [(1,)])], [("items", [(7,), (8,)])], [("cats", [(70,), (80,)])]]


def test_the_keys_of_many_candidates_outgrow_their_list():
    store = Recording(TABLES | {"items": {"item": list(range(300)), "cat": list(range(300))}})
    engine = engine_of("feature f = ev.latest(1).sum(items.by(item = item + candidate.n).cat)", store)
    wanted = list(range(7, 207))
    assert engine.extract({"user": 1}, at=AT, candidates={"n": list(range(200))})["f"] == wanted
    assert store.calls[1] == [("items", [(it,) for it in wanted])]


@pytest.mark.parametrize(
    ("first", "further", "last"),
    [
        ("ev.last(item)", "items.by(item = {}).item", "{}"),
        ("item", "items.by(item = {}).item", "ev.last({})"),
    ],
)
def test_stages_up_to_the_limit(first, further, last):
    for _ in range(MAX_STAGES - 1):
        first = further.format(first)
    engine = engine_of(f"feature f = {last.format(first)}", store := Recording(TABLES))
    assert (engine.extract({"user": 1}, at=AT)["f"], len(store.calls)) == (7, MAX_STAGES)
    (error,) = f3l.compile_text(f"{SCHEMA}feature f = {last.format(further.format(first))}").errors
    assert f"at most {MAX_STAGES} deep" in error.message


def test_too_many_rows_cost_only_their_dependents_and_only_that_request():
    features = """
    let pairs = each(x = request.xs).explode(y = request.xs)
    feature all = pairs.count()
    feature above = ev.where(item > pairs.max(y)).count()
    feature spared = fallback(pairs.count(), -1)
    feature few = each(x = request.xs).latest(2).explode(y = request.xs).count()
    feature events = ev.count()
    """
    engine, size = engine_of(features, f3l.MemoryStore(TABLES)), int(MAX_EXPLODED_ROWS**0.5) + 1
    result = engine.extract({"user": 1, "xs": [0] * size}, at=AT)
    assert result.to_dict() == {"spared": -1, "few": 2 * size, "events": 3}
    cause = f"explode would make over {MAX_EXPLODED_ROWS:,} rows: put a window or a latest before it"
    assert result.errors == dict.fromkeys(["all", "above"], cause)
    after = engine.extract({"user": 1, "xs": [0, 7]}, at=AT).to_dict()
    assert after == {"all": 4, "above": 1, "spared": 4, "few": 4, "events": 3}


def test_a_chain_may_be_cut_more_often_than_python_may_recurse():
    chain, operand = output_of(compiled(SCHEMA + "feature f = ev.sum(item * candidate.n)")["f"]).inputs
    condition = make("less", (make("position", (chain,)), literal(2)))
    for _ in range(1100):
        chain = make(".where", (chain, condition))
    config = make_config("f", in_dependency_order([make(".sum", (chain, operand))]), Annotations())
    result = f3l.Engine([config]).extract({"user": 1}, at=AT, candidates={"n": [1, 2]}, events=TABLES)
    assert result["f"] == [15, 30]


def test_an_operand_of_candidates_is_wrapped_whole():
    candidates, operand = output_of(compiled(SCHEMA + "feature f = candidates.rank(candidate.n)")["f"]).inputs
    with pytest.raises(GraphError, match="wrong inputs"):
        make(".rank", (candidates, make("negate", (operand,))), (False,))


def test_a_backfill_takes_a_constant_key():
    engine = engine_of(
        'feature f = cats.by(name = "jam").cat + ev.by(item = 3 + 4).count()', f3l.MemoryStore(TABLES)
    )
    assert engine.backfill({"at": [AT, "2026-01-02"]}, at="at")["f"] == [82, 81]
