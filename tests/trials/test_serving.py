"""A request gets what an engine of only its own versions would give."""

import asyncio
import dataclasses
import gc
import itertools

import pytest

import f3l
from f3l.graph.config import output_of
from f3l.runtime import trials
from f3l.runtime.catalog import renamed
from tests.generate.trials import trials as generated
from tests.plain.bridge import extract, store_of
from tests.release.support import EVENTS, NOW, SPINE, build, count, damage, sql
from tests.stores.conftest import Wrapping
from tests.trials.conftest import SCHEMA, ask, device_with, engine_of, every_form, release

LIVE = {
    "views": count(2),
    "kept": count(30),
    "mean": "ads.window(2d).mean(value)",
    "own": "ads.window(2d).where(ad_id == candidate.ad_id).count()",
    "own_kept": "candidate.ad_id * 2",
    "big": "candidate.ad_id + 9007199254740993",
    "last": "ads.last_k(ad_id, 1)",
    "act": "ads.window(2d).last(action)",
    "busy": f"{count(2)} > 2",
}
FIRST = {
    "views": count(4),
    "own": "ads.where(ad_id == candidate.ad_id).count()",
    "last": "ads.last_k(ad_id, 3)",
    "mean": "ads.window(1h).mean(value)",
}
SECOND = {"act": '"none"', "busy": f"{count(9)} > 2", "big": "candidate.ad_id + request.age"}


def two_trials(registry):
    release(registry, **LIVE)
    release(registry, 0.5, **FIRST)
    release(registry, 0.5, **SECOND)


def arms(engine):
    """A device for each, with the definitions that it gets."""
    for first, second in itertools.product((1, 2), repeat=2):
        features = LIVE | (FIRST if first == 2 else {}) | (SECOND if second == 2 else {})
        yield device_with(engine, views=first, act=second), features


def test_every_form_of_a_result_has_the_requests_versions_on_every_store(registry, starting):
    two_trials(registry)
    configs = [build(SCHEMA, **it).configs.values() for it in (LIVE, FIRST, SECOND)]
    both = [renamed(it, f"f{n}") for n, it in enumerate(itertools.chain(*configs))]
    store, _checking = starting(both)
    store.append("ads", EVENTS["ads"])
    engine = engine_of(registry, store=store)
    for device, features in arms(engine):
        expected = every_form(ask(f3l.Engine(build(SCHEMA, **features).configs.values(), store=store), 0))
        result = ask(engine, device)
        assert every_form(result) == expected
        assert result.versions == {name: 1 + (text != LIVE[name]) for name, text in features.items()}
        call = {"at": NOW, "candidates": {"ad_id": [7, 9, 7]}}
        request = {"user_id": 1, "device": device}
        assert every_form(asyncio.run(engine.extract_async(request, **call))) == expected
        assert every_form(engine.extract(request, events=EVENTS, **call)) == expected


@pytest.mark.parametrize("candidates", [None, {"ad_id": []}])
def test_a_request_without_candidates(registry, candidates):
    two_trials(registry)
    engine = engine_of(registry)
    for device, features in arms(engine):
        plain = f3l.Engine(build(SCHEMA, **features).configs.values(), store=f3l.MemoryStore(EVENTS))
        call = {"request": {"user_id": 1, "device": device}, "at": NOW, "candidates": candidates}
        assert every_form(engine.extract(**call)) == every_form(plain.extract(**call))


def test_who_gets_the_live_version(registry):
    release(registry, views=count(2))
    registry.add_model("pinned", ["views"], pin=True)
    release(registry, 0.999999, views=count(9))
    registry.add_model("follows", ["views"])
    engine = engine_of(registry)
    assert ask(engine, 1)["views"] == ask(engine_of(registry, model="follows"), 1)["views"] == 3
    outside = [
        ask(engine_of(registry, unit=None), 1),
        ask(engine_of(registry, model="pinned"), 1),
        ask(engine, None),
        engine.extract({"user_id": 1}, at=NOW),
    ]
    assert [(it["views"], it.versions) for it in outside] == [(1, {"views": 1})] * 4
    rows = engine.backfill(SPINE | {"device": [1, 2, 3, 4]}, at="at")
    assert (rows["views"], rows.versions) == ([1, 1, 0, 1], {"views": 1})


def test_versions_without_a_registry_and_without_a_new_plan(registry):
    assert f3l.Engine(build(a=1).configs.values()).extract({}).versions == {}
    release(registry, a=1, b=2)
    engine = engine_of(registry, features=["b", "a"])
    before, plan = ask(engine, 1), engine._plan
    release(registry, a='@owner("ads")|1')
    assert not engine.refresh() and engine._plan is plan
    assert list(ask(engine, 1).versions.items()) == [("b", 1), ("a", 2)]
    before.versions.clear()
    assert before.versions == {"a": 1, "b": 1}
    registry.retire("b")
    engine.refresh()
    assert ask(engine, 1).versions == {"a": 2}


def test_a_trial_from_shadow_to_live_and_back(registry):
    release(registry, a=1, b=1)
    engine = engine_of(registry)
    live = engine._plan

    def reached():
        assert engine.refresh()
        return {device for device in range(200) if ask(engine, device)["a"] == 2}

    release(registry, 0.0, a=2)
    assert reached() == set()
    both, plans = engine._catalog.trials.plan, engine._follower.version
    registry.ramp("a", 0.1)
    few = reached()
    registry.ramp("a", 0.5)
    assert set() < few < reached()
    assert (engine._plan, engine._catalog.trials.plan, engine._follower.version) == (live, both, plans)
    kept = ask(engine, min(few))
    registry.rollback("a")
    assert reached() == set() and engine._plan is live and engine._catalog.trials is None
    assert (kept.to_dict(), kept.versions) == ({"a": 2, "b": 1}, {"a": 2, "b": 1})
    assert registry.release(build(a=2), share=0.5, force=["a"])["a"].state == "trial"
    registry.ramp("a", 1)
    assert len(reached()) == 200


def test_one_release_at_two_shares(registry):
    release(registry, a=1, b=1)
    release(registry, 0.2, a=2, b=2)
    registry.ramp("b", 0.6)
    engine = engine_of(registry)
    assert {tuple(ask(engine, it).to_dict().values()) for it in range(100)} == {(1, 1), (1, 2), (2, 2)}


def test_both_versions_share_their_nodes(registry):
    calls = []
    release(registry, a="f(request.user_id) + 1", b="f(request.user_id) + 2")
    release(registry, 0.5, a="f(request.user_id) + 3")
    engine = engine_of(registry, functions={"f@1": lambda it: calls.append(1) or it})
    device = device_with(engine, a=2)
    calls.clear()
    assert (ask(engine, device).to_dict(), calls) == ({"a": 4, "b": 3}, [1])
    assert engine.stats.nodes == engine_of(registry, unit=None).stats.nodes + 2


def test_many_releases_keep_few_arms(registry):
    names = [f"f{number:02}" for number in range(20)]
    release(registry, **dict.fromkeys(names, 1))
    for name in names:
        release(registry, 0.5, **{name: 2})
    engine = engine_of(registry)
    results = [ask(engine, device) for device in range(300)]
    assert all(it.dense()[0].tolist() == list(it.versions.values()) for it in results)
    assert len({tuple(it.versions.values()) for it in results}) > 290
    assert len(engine._catalog.trials._arms) <= trials._MOST_ARMS


def test_trials_give_the_collector_no_more_to_walk_for_more_features(tmp_path):
    def tracked_with(size):
        with f3l.Registry(tmp_path / f"{size}.db") as registry:
            release(registry, **{f"f{n}": f"ads.window({n + 1}h).count()" for n in range(size)})
            release(registry, 0.5, **{f"f{n}": f"ads.window({n + 1}m).count()" for n in range(size)})
            gc.collect()
            before = len(gc.get_objects())
            engine = engine_of(registry)
            device_with(engine, f0=2)
            gc.collect()
            return len(gc.get_objects()) - before

    tracked_with(5)
    assert tracked_with(400) - tracked_with(10) < 200


def test_a_damaged_live_version_costs_no_request_in_the_trial(registry):
    release(registry, a=1)
    release(registry, 0.5, a=2)
    damage(registry, "a", 1)
    engine = engine_of(registry)
    assert ask(engine, device_with(engine, a=2), strict=True).dense()[0].tolist() == [2]
    assert "version 1" in ask(engine, device_with(engine, a=1)).errors["a"]


def test_a_trial_of_another_type_is_not_ready(registry):
    release(registry, a='"one"')
    release(registry, a=2)
    sql(registry, "INSERT INTO f3l_trials VALUES ('a', 1, 1, 1.0)")
    assert ask(engine_of(registry), 1).errors == {"a": "version 1 lacks the type or the shape of version 2"}


@pytest.mark.parametrize("unit", ["", 7, ["user_id"]])
def test_a_unit_must_name_a_field(registry, unit):
    with pytest.raises(f3l.InputError, match="unit is the name of a request field"):
        engine_of(registry, unit=unit)


@generated(varied=3, catalog=1)
@pytest.mark.parametrize("budget", [None, f3l.Budget(events=40, bytes=400)], ids=["free", "budget"])
def test_generated_features_stand_in_for_each_other(registry, trial, rng, budget):
    """Each is tried as the next version of another of its type and shape. Some inputs fail."""
    live, kinds = {it.name: it for it in trial.configs}, {}
    for config in trial.configs:
        kinds.setdefault((config.type, output_of(config).per_candidate), []).append(config)
    pairs = [pair for own in kinds.values() for pair in itertools.pairwise(own)]
    tried = {old.name: renamed(new, old.name) for old, new in pairs}
    names = rng.sample(sorted(tried), len(tried))
    registry.release(f3l.Build(live, []))
    for some in names[0::2], names[1::2]:
        registry.release(f3l.Build({name: tried[name] for name in some}, []), share=0.5)
    fields = {name: value for name, value in trial.inputs.request.items() if name != "int_a"}
    given = {"store": Wrapping(store_of(trial.inputs)), "functions": trial.inputs.functions, "budget": budget}
    engine, seen = engine_of(registry, **given), set()
    for device in range(20):
        inputs = dataclasses.replace(trial.inputs, request=fields | {"device": device})
        result = extract(engine, inputs, stored=True)
        if (numbers := tuple(result.versions.values())) not in seen:
            seen.add(numbers)
            got = [(tried if number == 2 else live)[name] for name, number in result.versions.items()]
            ours, theirs = (
                every_form(result),
                every_form(extract(f3l.Engine(got, **given), inputs, stored=True)),
            )
            assert ours.pop("errors").keys() == theirs.pop("errors").keys()  # of two causes, either is given
            assert ours == theirs
    assert len(seen) == 4
