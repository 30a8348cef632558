"""The blast radius is what the engine does when an input really fails."""

from dataclasses import replace

import pytest

import f3l
from tests.generate.inputs import reads
from tests.generate.trials import trials
from tests.plain.bridge import as_arrow, as_given
from tests.runtime import ads
from tests.runtime.ads import without

SHIELDED = (
    ads.HEADER
    + """
feature either = fallback(request.age, ads.count())
feature both = fallback(ads.sum(value), ads.sum(ad))
feature again = fallback(request.age, 0) + request.age
feature inside = ads.sum(fallback(value, 0))
"""
)


def failed(inputs, name, kind):
    owner, _, own = name.partition(".")
    if kind == "extern":
        return replace(inputs, functions=without(inputs.functions, name))
    if kind == "source":
        return replace(inputs, events=without(inputs.events, name))
    if kind == "column":
        return replace(inputs, events=inputs.events | {owner: inputs.events[owner].drop_columns(own)})
    if owner == "request":
        return replace(inputs, request=without(inputs.request, own))
    return replace(inputs, candidates=inputs.candidates.drop_columns(own))


@pytest.mark.slow
@trials(varied=1, catalog=1, nested=1, across=1)
def test_inputs_fail_in_turn(trial, rng):
    tables = {name: as_arrow(table) for name, table in trial.inputs.events.items()}
    healthy = replace(trial.inputs, events=tables, candidates=as_arrow(trial.inputs.candidates))
    whole = f3l.Engine(trial.configs, functions=healthy.functions)
    radii = f3l.blast_radius(whole)
    wanted = reads(trial.configs)
    assert {name for name in radii if "@" not in name} == {
        *tables,
        *(f"{owner}.{name}" for owner in wanted for name in wanted[owner]),
    }
    assert {name for name in radii if "@" in name} == {extern.key for extern in whole._plan.externs}
    for name, radius in rng.sample(list(radii.items()), min(len(radii), 30)):
        inputs = failed(healthy, name, radius.kind)
        engine = f3l.Engine(trial.configs, functions=inputs.functions) if radius.kind == "extern" else whole
        result = engine.extract(
            as_given(inputs.request),
            at=as_given(inputs.now),
            events=inputs.events,
            candidates=inputs.candidates,
        )
        assert set(radius.features) == set(result.errors), name


def test_a_fallback_shields_only_what_one_side_can_do_without():
    engine = ads.engine(SHIELDED)
    radii = f3l.blast_radius(engine)
    assert str(radii) == (
        "Input         Kind    Down  Shielded  Features\n"
        "ads           source     2         1  both, inside\n"
        "ads.ts        column     2         1  both, inside\n"
        "ads.user      column     2         1  both, inside\n"
        "request.user  field      2         1  both, inside\n"
        "request.age   field      1         1  again\n"
        "ads.ad        column     0         1\n"
        "ads.value     column     0         2"
    )
    assert radii["ads.value"].shielded == ("both", "inside")
    assert ads.extract(engine, events={"ads": without(ads.EVENTS, "value")}).errors == {}
    assert list(ads.extract(engine, {"user": 1}).errors) == ["again"]


def test_a_source_with_a_dot_is_not_a_column():
    text = (
        "source a() static { b: int }\nsource `a.b`() static { c: int }\nfeature x = a.b\nfeature y = `a.b`.c"
    )
    radii = f3l.blast_radius(ads.engine(text))
    assert {name: radius.features for name, radius in radii.items()} == {
        "a": ("x",),
        "a.b": ("x",),
        "`a.b`": ("y",),
        "`a.b`.c": ("y",),
    }


def test_a_model_is_judged_on_the_versions_that_it_is_served(registry):
    registry.release(f3l.compile_text(ads.HEADER + "feature f = ads.sum(value)\nfeature g = request.age"))
    registry.add_model("pinned", ["f"], pin=True)
    registry.release(f3l.compile_text(ads.HEADER + "feature f = fallback(ads.sum(ad), request.age)"))
    registry.add_model("live", ["f", "g"])
    radii = f3l.blast_radius(f3l.Engine.from_registry(registry))
    assert {
        name: (radii[name].features, radii[name].models) for name in ("ads.value", "ads.ad", "request.age")
    } == {
        "ads.value": ((), ("pinned",)),
        "ads.ad": ((), ()),
        "request.age": (("g",), ("live",)),
    }
    own = f3l.blast_radius(f3l.Engine.from_registry(registry, model="pinned"))
    assert "request.age" not in own
    assert repr(own["ads"]) == "<Radius of a failed source: 1 feature and 1 model down, 0 shielded>"


def test_an_empty_plan_has_no_inputs():
    assert dict(f3l.blast_radius(f3l.Engine([]))) == {}
