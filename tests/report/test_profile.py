"""`f3l.profile` times every op, and knows whom each one serves."""

import time

import pyarrow as pa
import pytest

import f3l
from f3l.graph.node import in_dependency_order
from tests.generate.trials import trials
from tests.plain.bridge import as_arrow, as_given
from tests.runtime import ads

CALL = {"at": ads.AT, "events": {"ads": ads.EVENTS}, "candidates": ads.CANDIDATES, "repeat": 3}


def served_by(profile, word):
    return {(op.source, op.features) for op in profile.ops if word in op.op.split()}


def test_each_op_has_its_features_and_its_source():
    text = ads.TEXT + "feature of_ad = ads.by(ad = candidate.ad).max(value)\nfeature root = sqrt(spent)"
    engine = ads.engine(text)
    profile = f3l.profile(engine, ads.REQUEST, **CALL)
    assert len(profile.ops) == engine.stats.ops and profile.errors == {}
    assert served_by(profile, "sqrt") == {(None, ("root",))}
    assert served_by(profile, "sum") == {("ads", ("root", "spent"))}
    assert served_by(profile, "max") == served_by(profile, "begin_lanes") == {("ads", ("of_ad",))}
    assert served_by(profile, "bind") == {
        ("ads", ("of_ad",)),
        ("ads", ("action", "recent", "root", "seen", "spent", "views")),
    }
    times = [op.seconds for op in profile.ops]
    assert times == sorted(times, reverse=True) and times[0] > 0 and profile.seconds > 0


@trials(varied=1, catalog=2, nested=1, across=1)
def test_a_feature_with_an_aggregate_is_served_by_a_scan_of_its_source(trial):
    inputs = trial.inputs
    profile = f3l.profile(
        f3l.Engine(trial.configs, functions=inputs.functions),
        as_given(inputs.request),
        at=as_given(inputs.now),
        events={name: as_arrow(table) for name, table in inputs.events.items()},
        candidates=as_arrow(inputs.candidates),
        repeat=1,
    )
    assert {(name, op.source) for op in profile.ops if op.source for name in op.features} == {
        (config.name, node.param("name"))
        for config in trial.configs
        for node in in_dependency_order([config._output])
        if node.op == "source"
    }


def test_an_aggregate_that_two_nodes_come_to_serves_both():
    engine = ads.engine(
        f"{ads.HEADER}feature a = ads.window(1d).sum(value)\nfeature b = ads.window(1d).window(7d).sum(value)"
    )
    assert served_by(f3l.profile(engine, ads.REQUEST, **CALL), "sum") == {("ads", ("a", "b"))}


def test_an_extern_is_timed_and_the_engine_keeps_its_own_function():
    def slow(values):
        time.sleep(0.002)
        return values

    text = ads.TEXT + "extern slow(float) -> float version 1\nfeature a = slow(1.0)\nfeature b = slow(spent)"
    engine = ads.engine(text, functions={"slow@1": slow})
    profile = f3l.profile(engine, ads.REQUEST, **CALL)
    (op,) = [op for op in profile.ops if "extern" in op.op]
    assert (op.op, op.features) == ("extern slow@1", ("a", "b"))
    assert op.seconds >= 0.004 and profile.seconds >= 0.004
    assert engine._catalog.host.functions == {"slow@1": slow}


def test_streams_serve_every_repeat():
    seen = []
    text = (
        ads.HEADER + "extern note(float) -> float version 1\nfeature f = note(ads.sum(value) + candidate.ad)"
    )
    engine = ads.engine(text, functions={"note@1": lambda x: seen.append(x.tolist()) or x})
    streams = {
        "events": {"ads": pa.table(ads.EVENTS).to_reader()},
        "candidates": pa.table(ads.CANDIDATES).to_reader(),
    }
    f3l.profile(engine, ads.REQUEST, **CALL | streams)
    assert seen == [[12.0, 14.0, 8.0]] * 7


def test_what_is_not_ready_is_told():
    profile = f3l.profile(ads.engine(), {"user": 1}, **CALL)
    assert list(profile.errors) == ["adult"]
    assert "Not ready, and so perhaps skipped: adult." in str(profile)


def test_an_empty_plan_has_no_ops():
    assert "its 0 ops add up to 0.0 µs" in str(f3l.profile(f3l.Engine([]), {}))


@pytest.mark.parametrize("repeat", [0, 10**9, 1.5, True])
def test_a_wrong_repeat_is_refused(repeat):
    with pytest.raises(f3l.InputError, match="repeat is a whole number from 1"):
        f3l.profile(ads.engine(), {}, repeat=repeat)
