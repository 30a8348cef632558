"""Spellings that share an ID, and maps among the other uses of braces."""

import pytest

import f3l
from f3l.base.errors import GraphError
from f3l.graph.maker import literal, make
from tests.language.support import configs, id_of


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('time("2026-01-01")', 'time("2026-01-01T01:00:00.000+01:00")'),
        ('{"a": 1, "b": 2.5}', '{"b": 2.5, "a": 1.0,}'),
        ("{1: 1m}", "{1: 60.0}"),
        ("ads.last_k(value, 3)", "ads.last_k(value, 3, keep_nulls=false)"),
        ("ads.last_k(value, 3, keep_nulls=true)", "ads.last_k(value, keep_nulls=true, k=3, distinct=false)"),
        ('ads.window(7d, align="day").count()', 'ads.window(7d, tz="UTC", align="day").count()'),
    ],
)
def test_one_id_that_survives_storing(one, other):
    config = configs(f"feature it = {one}")["it"]
    assert f3l.FeatureConfig.from_json(config.to_json()).id == id_of(other)


def test_a_map_in_a_family():
    found = configs("""
for k in ["a", "b"] {
  let own = {
    k: 1,
    "z": 2
  }
  feature first_{k} = own[k]
  feature second_{k} = {k:1,"z":2}
}
for n in [3] { feature third_{n} = {n: n}}
feature after = 1
""")
    assert list(found) == ["first_a", "second_a", "first_b", "second_b", "third_3", "after"]
    assert found["first_b"].id == id_of('{"b": 1, "z": 2}["b"]')
    assert found["second_a"].id == id_of('{"a": 1, "z": 2}')
    assert found["third_3"].id == id_of("{3: 3}")


@pytest.mark.parametrize(
    ("keys", "values"),
    [((2, 1), (1, 1)), ((1, 1), (1, 1)), ((1, None), (1, 1)), ((1, 2), (1,)), ((), ()), ((1,), (None,))],
)
def test_a_stored_map_must_be_in_normal_form(keys, values):
    with pytest.raises(GraphError, match="ascending keys"):
        make("map", (literal(keys), literal(values)))
