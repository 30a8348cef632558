"""A request fetches the computed keys and the lookups of the versions that it gets, and no others."""

import pytest

import f3l
from tests.report import shop
from tests.trials.conftest import release

CAT = "items.by(item = item).cat"
VERSIONS = {
    "key": ("items.by(item = ev.min(item)).cat", "items.by(item = ev.min(item) + 2).cat"),
    "source": ("ev.last(item)", "offers.by(item = ev.last(item)).count()"),
    "chain": (f"ev.latest(2).sum({CAT})", f"ev.sum({CAT})"),
    "filter": (f'ev.where(kind == "click").sum({CAT})', f"ev.sum({CAT})"),
    "stage": (f"ev.latest(2).sum({CAT})", f"ev.where(item == ev.min(item)).sum({CAT})"),
    "lookup": (f"ev.latest(3).sum({CAT})", "ev.latest(3).count(offers.by(item = item).cost)"),
}


@pytest.mark.parametrize("case", VERSIONS)
def test_a_request_is_served_as_if_its_versions_were_the_only_ones(registry, case):
    live, tried = VERSIONS[case]
    release(registry, None, shop.HEADER, a=live, other=1)
    release(registry, 0.5, shop.HEADER, a=tried)
    release(registry, 0.5, shop.HEADER, other=2)
    store, seen = shop.Recorded(), set()

    def ask(engine, device):
        return engine.extract({"user": 1, "device": device}, at=shop.AT, strict=True), store.asked()

    alone = [ask(shop.engine(store, a=text), 0) for text in (live, tried)]
    engine = f3l.Engine.from_registry(registry, unit="device", store=store)
    for device in range(20):
        result, asked = ask(engine, device)
        expected, wanted = alone[result.versions["a"] - 1]
        assert (result["a"], asked) == (expected["a"], wanted)
        seen.add(tuple(result.versions.values()))
    assert len(seen) == 4


def test_a_bad_value_that_comes_later_costs_only_the_version_that_reads_its_key(registry):
    live, tried = VERSIONS["key"]
    release(registry, None, shop.HEADER, a=live, other=1)
    release(registry, 0.5, shop.HEADER, a=tried)
    release(registry, 0.5, shop.HEADER, other=2)
    store = f3l.MemoryStore(shop.TABLES)
    store.append("items", [{"item": 7, "new": True}])  # a column that a batch has lacked takes anything
    engine = f3l.Engine.from_registry(registry, unit="device", store=store)
    store.append("items", [{"item": 3, "cat": "none"}])
    results = [engine.extract({"user": 1, "device": device}, at=shop.AT) for device in range(20)]
    found = {(*it.versions.values(), it.to_dict().get("a")) for it in results}
    assert found == {(1, 1, 10), (1, 2, 10), (2, 1, None), (2, 2, None)}
