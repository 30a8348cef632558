"""A fallback never costs a value its readiness. User 1 has 100 events, and a request 3 candidates."""

import pytest

import f3l
from f3l.plan.budget.verdict import Verdict
from tests.budget.support import SLOW, ask, engine_of

REACH, MEDIAN = "ads.count_distinct(ad)", "ads.median(value)"
HASHES = "hash(ads.last_k(ad, 5), candidate.ad)"


def fail(_):
    raise ValueError("out of order")


@pytest.mark.parametrize(
    ("raw", "safe", "budget"),
    [
        (HASHES, f"fallback({HASHES}, [0])", f3l.Budget(bytes=48 + 3 * 96)),
        (REACH, f"fallback({REACH}, ads.count_distinct(value))", f3l.Budget(events=100)),
        (f"{MEDIAN} + {REACH}", f"fallback({MEDIAN}, ads.mode(value)) + {REACH}", f3l.Budget(events=200)),
        (
            HASHES,
            "hash(fallback(ads.last_k(ad, 5), ads.last_k(ad, 9)), candidate.ad)",
            f3l.Budget(bytes=48 + 3 * 96),
        ),
    ],
)
def test_it_is_ready_at_the_count_of_its_first_operand(raw, safe, budget):
    together = ask(engine_of({"raw": raw, "safe": safe}, budget), strict=True)
    assert together["safe"] == together["raw"] == ask(engine_of({"safe": safe}, budget), strict=True)["safe"]


def test_a_spare_that_has_no_room_is_not_computed():
    calls = []
    features = {"f": f"fallback({MEDIAN}, squash(ads.mode(value)))"}
    engine = engine_of(
        features, f3l.Budget(events=100), functions={"squash@1": lambda x: calls.append(x) or x}
    )
    assert (ask(engine)["f"], calls) == (50.5, [])


@pytest.mark.parametrize("neighbours", [{}, {"spare": REACH}])
@pytest.mark.parametrize(
    ("first", "budget", "cause"),
    [
        (f"int(squash({MEDIAN}))", f3l.Budget(events=100), "out of order"),
        ("len(ads.top_k(ad, 99))", f3l.Budget(events=100, bytes=1700), "it would hold 2,408 bytes"),
    ],
)
def test_without_its_spare_it_fails_with_its_first_operand(first, budget, cause, neighbours):
    features = {"f": f"fallback({first}, {REACH})", "outer": "fallback(f, -1)"} | neighbours
    result = ask(engine_of(features, budget, functions={"squash@1": fail}))
    assert cause in result.errors["f"]
    assert result.to_dict() == {"outer": -1} | dict.fromkeys(neighbours, 100)
    roomy = f3l.Budget(events=200, bytes=None)
    assert ask(engine_of(features, roomy, functions={"squash@1": fail}))["f"] in (99, 100)


def test_features_of_one_shape_are_judged_once(monkeypatch):
    judged, judge = [], Verdict._judge
    monkeypatch.setattr(Verdict, "_judge", lambda *given: judged.append(given) or judge(*given))
    features = {f"f{at}": f"fallback({SLOW} * {at + 1000}, {-at - 1})" for at in range(200)}
    features |= {f"g{at}": f"fallback({SLOW} // {at + 2000} + ads.mode(ad), {REACH})" for at in range(200)}
    result = ask(engine_of(features, f3l.Budget(events=299)), strict=True)
    assert [result[f"{name}{at}"][0] for name in "fg" for at in range(200)] == [
        *range(-1, -201, -1),
        *[100] * 200,
    ]
    assert len(judged) < 10
