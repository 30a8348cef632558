"""A version that fails costs only the requests that get it, whatever other trials they are in."""

import logging

import pytest

import f3l
from f3l.plan import planner
from f3l.runtime import catalog
from tests.release.support import EVENTS, NOW, count, damage
from tests.trials.conftest import SCHEMA, ask, device_with, engine_of, release

client = pytest.importorskip("prometheus_client", reason="the metrics extra is not installed")

SOUND = f"{count(2)} + 0"
FAULTS = {
    "field": ("request.age", "no field"),
    "source": ("shop.count()", "shop"),
    "column": ('ads.window(2d).where(colour == "red").count()', "colour"),
    "index": ("ads.by(city = request.city).count()", "city"),
    "absent extern": ("g(request.user_id)", "g@1"),
    "raising extern": ("f(request.user_id)", "ZeroDivisionError"),
    "retention": (count(900), "the store keeps"),
    "budget": ("int(ads.window(9d).quantile(value, 0.5))", "over budget"),
    "damage": ("77", "can't be loaded"),
    "planner": ("666", "a fault in f3l"),
}
WIDER = (
    SCHEMA.replace("value: float,", "value: float, colour: str, city: str,")
    + "extern g(int) -> int version 1"
)


class Strict:
    """A user's store, which fails a whole read for anything that it lacks, as a SQL query would."""

    def __init__(self):
        self.inner, self.queries = f3l.MemoryStore(EVENTS), []
        self.retention = {"ads": "400d"}

    def read(self, queries):
        self.queries += queries
        for query in queries:
            for name in (query.source, *query.columns):
                if name not in ("ads", *EVENTS["ads"]):
                    raise KeyError(name)
        return self.inner.read(queries)


def measured(engine, name):
    engine._monitor.flush()
    return {
        (it.name, *[value for label, value in it.labels.items() if label != "engine"]): it.value
        for family in client.REGISTRY.collect()
        for it in family.samples
        if it.labels.get("engine") == name and not it.name.endswith("_created")
    }


@pytest.mark.parametrize("failing", [1, 2], ids=["live", "trial"])
@pytest.mark.parametrize("store", [Strict, lambda: f3l.MemoryStore(EVENTS, retention={"ads": "400d"})])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_version_costs_no_other_request(
    registry, fault, store, failing, monkeypatch, request, caplog
):
    text, cause = FAULTS[fault]
    texts = [text, SOUND] if failing == 1 else [SOUND, text]
    release(registry, None, WIDER, a=texts[0], other=count(2), kept=count(2))
    release(registry, 0.5, WIDER, a=texts[1])
    release(registry, 0.5, WIDER, other=count(4))
    if fault == "damage":
        damage(registry, "a", failing)

    def make_plan(outputs, *rest, **more):
        if any(node.params[-1:] == (666,) or node.params[:1] == (666,) for node in outputs):
            raise AssertionError("unlucky")
        return planner.make_plan(outputs, *rest, **more)

    monkeypatch.setattr(catalog, "make_plan", make_plan)
    calls, name = [], request.node.name
    given = {"functions": {"f@1": lambda it: calls.append(it) or 1 // 0}, "budget": f3l.Budget(events=2)}
    engine = engine_of(registry, store=store(), metrics=name, **given)
    sound = [device_with(engine, a=3 - failing, other=other) for other in (1, 2)]
    assert cause in ask(engine, device_with(engine, a=failing), city="Ely").errors["a"]

    before = measured(engine, name)
    calls.clear()
    caplog.clear()
    with caplog.at_level(logging.INFO, "f3l.request"):
        for other, device in enumerate(sound, 1):
            result = ask(engine, device, strict=True, city="Ely")
            assert (result.to_dict(), result.errors) == ({"a": 1, "kept": 1, "other": other}, {})
            assert result.dense()[0].tolist() == [1, 1, other]
    after = measured(engine, name)
    assert {key: value for key, value in after.items() if "not_ready" in key[0] and value} == {
        key: value for key, value in before.items() if "not_ready" in key[0] and value
    }
    assert not calls and not caplog.records


def test_a_shared_store_that_lacks_a_trials_index_and_column(registry, tmp_path):
    release(registry, None, WIDER, a=SOUND, b=SOUND, other=count(2))
    store = f3l.LocalStore(tmp_path / "events")
    store.define(registry.live().values())
    store.append("ads", EVENTS["ads"])
    release(registry, 0.5, WIDER, a=FAULTS["index"][0], b=FAULTS["column"][0])
    release(registry, 0.5, WIDER, other=count(4))
    engine = engine_of(registry, store=store)
    assert ask(engine, device_with(engine, a=1, other=2), city="Ely").to_dict() == {
        "a": 1,
        "b": 1,
        "other": 2,
    }
    assert list(ask(engine, device_with(engine, a=2), city="Ely").errors) == ["a", "b"]


def test_a_users_store_is_asked_only_for_the_requests_windows(registry):
    release(registry, a=count(2), b=1)
    release(registry, 0.5, a=count(300))
    release(registry, 0.5, b=2)
    engine = engine_of(registry, store=(store := Strict()))
    for version, days in (1, 2), (2, 300):
        ask(engine, device_with(engine, a=version, b=2))
        assert NOW.item() - store.queries[-1].start == days * 86_400 * 10**9


def test_trials_that_cannot_be_planned_beside_the_live_versions(registry, monkeypatch):
    def make_plan(outputs, *rest, **more):
        assert sum(node.op == "literal" for node in outputs) < 2
        return planner.make_plan(outputs, *rest, **more)

    release(registry, a=1)
    release(registry, 0.5, a=2)
    monkeypatch.setattr(catalog, "make_plan", make_plan)
    engine = engine_of(registry)
    assert ask(engine, device_with(engine, a=1))["a"] == 1
    assert "a fault in f3l" in ask(engine, device_with(engine, a=2)).errors["a"]


def test_the_metrics_of_trials(registry, request):
    name = request.node.name
    release(registry, a=1, b=1, c=1)
    release(registry, 0.25, a="request.age", c="fallback(request.age, 0)")
    release(registry, 0.5, b=2)
    plain = engine_of(registry)
    engine = engine_of(registry, metrics=name)
    for a, b, fields in (2, 1, {}), (2, 2, {"age": 3}), (1, 2, {}), (1, 2, {}), (1, 1, {}):
        ask(engine, device_with(plain, a=a, b=b), **fields)
    found = measured(engine, name)
    assert {key: value for key, value in found.items() if "trial" in key[0] and key[1] != "c"} == {
        ("f3l_trial_share", "a", "2"): 0.25,
        ("f3l_trial_share", "b", "2"): 0.5,
        ("f3l_trial_requests_total", "a", "2"): 2,
        ("f3l_trial_requests_total", "b", "2"): 3,
        ("f3l_trial_not_ready_total", "a", "2"): 1,
        ("f3l_trial_not_ready_total", "b", "2"): 0,
    }
    assert found["f3l_fallbacks_total",] == found["f3l_not_ready_features_total", "field", "request.age"] == 1
    registry.rollback("a")
    registry.ramp("b", 0.75)
    engine.refresh()
    shares = {key[1]: value for key, value in measured(engine, name).items() if key[0] == "f3l_trial_share"}
    assert shares == {"b": 0.75, "c": 0.25}
