"""The cost gate's count of the events and bytes in one heavy request."""

import json
import re

import numpy as np
import pytest

import f3l
from f3l.runtime import counts
from tests.budget.support import LARGE, NOW, SCHEMA, SLOW, ask, build, engine_of, log
from tests.release.support import found, sql

SPINE = {"user": [2, 2], "ad": [5, 6], "x": [0.0, 0.5], "at": np.full(2, NOW)}  # it lacks the busiest user


def sample(events=100, spine=SPINE, **more):
    return f3l.Sample(spine, at="at", events={"ads": log(events)} | more)


def cost(registry, built, given, name="f"):
    return found(registry.release(built, sample=given, dry_run=True)[name], "cost")


def counted(check):
    numbers = re.search(r"visits ([\d,]+) events? and holds (?:at least )?([\d,]+) byte", check.detail)
    return tuple(int(it.replace(",", "")) for it in numbers.groups())


@pytest.mark.parametrize(
    "expression",
    [
        "ads.count()",
        "ads.window(10s).median(value)",
        "ads.where(value > candidate.x).count()",
        "hash(ads.last_k(ad, 50), candidate.ad)",
        "len(ads.top_k(str(ad), 30)) + len(ads.group_by(ad).sum(value))",
        SLOW,
    ],
)
def test_its_count_is_the_least_budget_that_serves_that_request(registry, expression):
    registry.set_policy(candidates=7)
    check = cost(registry, build(f=expression), sample())
    assert check.result == "passed" and "; for 7 candidates on the sample's busiest key it " in check.detail
    events, size = counted(check)
    below = [f3l.Budget(bytes=size - 1)] + ([f3l.Budget(events=events - 1)] if events else [])
    assert not ask(engine_of({"f": expression}, f3l.Budget(events=events, bytes=size)), count=7).errors
    assert all(ask(engine_of({"f": expression}, budget), count=7).errors for budget in below)


def test_it_warns_of_a_large_one_which_still_ships(registry):
    outcomes = registry.release(build(slow=SLOW, large=LARGE, fine="ads.count()"), sample=sample(20_000))
    assert {it.state for it in outcomes.values()} == {"live"} and outcomes["fine"].reason is None
    assert outcomes["slow"].reason.startswith("cost: warning: ")
    assert outcomes["slow"].reason.endswith(
        "for 1,000 candidates on the sample's busiest key it visits 20,000,000 events and holds at least "
        "480,016,000 bytes, which is large"
    )
    assert outcomes["large"].reason.endswith("visits 0 events and holds 8,001,672,008 bytes, which is large")


@pytest.mark.parametrize("expression", [SLOW, f"fallback({SLOW}, 0)"])
@pytest.mark.parametrize(("at", "setting"), [(0, "max_events"), (1, "max_bytes")])
def test_it_rejects_past_a_limit_and_not_at_it(registry, expression, at, setting):
    built = build(f=expression, fine="ads.count()")
    count = counted(cost(registry, built, sample()))[at]
    registry.set_policy(**{setting: count - 1})
    outcomes = registry.release(built, sample=sample())
    assert (outcomes["f"].state, outcomes["fine"].state) == ("rejected", "live")
    assert outcomes["f"].reason.endswith(f"too much: {setting} is {count - 1:,}")
    assert found(outcomes["f"], "replay").result == "not checked"
    registry.set_policy(**{setting: count})
    registry.release(built, sample=sample(), wait=False)
    registry.work()
    assert "f" in registry.live()


def test_each_source_has_its_own_busiest_key_and_time(registry):
    text = SCHEMA + (
        "source shop(user = request.user) at ts { ts: time, value: float }\n"
        "feature f = ads.count_distinct(ad) + shop.window(1h).median(value)\n"
        "feature g = ads.count_distinct(ad)"
    )
    shop = log(500) | {"user": np.full(501, 9), "ts": log(500)["ts"] - np.timedelta64(30, "D")}
    built, given = f3l.compile_text(text), sample(shop=shop)
    assert [counted(cost(registry, built, given, name))[0] for name in "fg"] == [501, 100]


def test_candidates_that_key_a_source_are_its_busiest(registry):
    events = log(9) | {"ad": [1, 2, 2, 3, 3, 3, 4, 4, 4, 4]}
    built = build(
        f="ads.by(ad = candidate.ad).median(value)",
        g="ads.by(ad = candidate.ad, user = request.user).where(value > candidate.x).count()",
    )
    registry.set_policy(candidates=2)
    assert [counted(cost(registry, built, sample(ads=events), name))[0] for name in "fg"] == [4 + 3, 3 + 3]


def events_of(ages_by_user):
    """Each event is of its own ad, and its age is in seconds."""
    users = np.repeat(list(ages_by_user), [len(it) for it in ages_by_user.values()])
    ages, ads = np.concatenate(list(ages_by_user.values())), np.arange(len(users))
    return {"user": users, "ts": NOW - ages * np.timedelta64(1, "s"), "ad": ads, "value": ads * 1.0}


@pytest.mark.parametrize(
    ("ages_by_user", "window", "events"),
    [
        ({1: range(1, 41), 2: range(100, 9000, 100)}, "1m", 40),
        ({1: [1, *range(5000, 5040)]}, "1m", 40),
        ({1: [1, 61, 61, 120, 121], 2: [5, 5]}, "1m", 3),
        ({1: [1, 30, 61, 62], 2: [5, 5]}, "10s, offset=1m", 4),
    ],
)
def test_the_key_and_the_time_are_the_busiest_within_its_reach(registry, ages_by_user, window, events):
    built = build(f=f"ads.window({window}).median(value)")
    assert counted(cost(registry, built, sample(ads=events_of(ages_by_user))))[0] == events


def test_a_window_with_an_offset_is_filled(registry):
    built = build(f="ads.window(1m, offset=1d).top_k(ad, 99)")
    assert counted(cost(registry, built, sample(40))) == (40, 8 + 40 * 8 + 40 * 16)


@pytest.mark.parametrize("field", ["request.ad", "candidate.ad"])
def test_a_field_that_is_matched_takes_the_keys_most_frequent_value(registry, field):
    text = f"request {{ ad: int }}\n{SCHEMA}feature f = ads.where(ad == {field}).top_k(value, 99)"
    registry.set_policy(candidates=1)
    given = sample(ads=log(50) | {"ad": [5, *[77] * 40, *range(10)]})
    assert counted(cost(registry, f3l.compile_text(text), given)) == (50, 8 + 40 * 8 + 50 * (16 + 8))


@pytest.mark.parametrize(
    ("expression", "events", "says"),
    [
        ("ads.where(ad == candidate.ad).count()", 5000, "5,000 values of ad"),
        ("len(ads.group_by(ad % 257).count())", 5000, "257 values of an expression"),
        ("len(ads.group_by(ad % 256).count())", 5000, None),
        ("ads.where(ad == candidate.ad and ad < 200).count()", 5000, None),
        ("ads.where(ad == candidate.ad).count()", 4000, None),
    ],
)
def test_it_warns_where_a_busy_key_has_too_many_values_for_summaries(registry, expression, events, says):
    check = cost(registry, build(f=expression), sample(events))
    assert check.result == ("warning" if says else "passed")
    assert not says or f"but that key has {says}, so each request reads its window" in check.detail


def test_a_field_is_the_largest_in_the_spine_under_each_of_its_types(registry):
    spine = {"ids": [[1], [1, 2, 3], None], "seen": [1_700_000_000] * 3, "when": [1_700_000_000] * 3}
    texts = [
        "request { ids: list[int] }\ncandidate { seen: time(s) }\n"
        "feature f = hash(request.ids, candidate.seen)",
        "request { ids: list[float], when: time(s) }\n"
        "feature g = request.ids if request.when < now else [0.5]",
    ]
    configs = {name: it for text in texts for name, it in f3l.compile_text(text).configs.items()}
    given = sample(spine=spine | {"at": np.full(3, NOW)})
    checks = [cost(registry, f3l.Build(configs, []), given, name) for name in "fg"]
    assert [counted(it) for it in checks] == [(0, 1000 * (32 + 32)), (0, 8 + 32)]


def test_it_stops_making_maps_once_they_hold_too_much(registry, monkeypatch):
    monkeypatch.setattr(counts, "MOST_RUN", counts.Count(0, 100_000))
    parts = [f"len(ads.window({day}d).group_by(ad).count())" for day in range(1, 21)]
    check = cost(registry, build(f=" + ".join(parts)), sample(1000))
    assert "at least" in check.detail
    assert counted(check) == (0, 7 * (8 + 1000 * 16) + 13 * (8 + 256 * 16) + 39 * 8)


def test_a_features_count_depends_on_no_other_change(registry, monkeypatch):
    monkeypatch.setattr(counts, "MOST_RUN", counts.Count(150, 1 << 30))
    features = {"a": "ads.top_k(ad, 5)", "b": "ads.top_k(value, 6)", "f": "len(a) + len(b)"}
    together = registry.release(build(**features), sample=sample(), dry_run=True)
    checks = {name: found(outcome, "cost") for name, outcome in together.items()}
    assert ["at least" in it.detail for it in map(checks.get, "abf")] == [False, False, True]
    for name, check in checks.items():
        alone = registry.release(build(**features), sample=sample(), only=[name], dry_run=True)
        assert counted(found(alone[name], "cost")) == counted(check)


@pytest.mark.parametrize(
    ("given", "says"),
    [
        (
            None,
            "not counted: there is no sample, so the policy's limits are not enforced",
        ),
        (f3l.Sample(SPINE, at="at"), "but the sample lacks ads"),
    ],
)
def test_a_limit_that_cannot_be_checked_is_a_warning(registry, given, says):
    built = build(f=f"fallback({SLOW}, 0)")
    assert cost(registry, built, given).result == "passed"
    registry.set_policy(max_events=5)
    check = cost(registry, built, given)
    assert check.result == "warning" and check.detail.endswith(says)


@pytest.mark.parametrize(
    "settings", [{"candidates": 0}, {"candidates": None}, {"max_events": -1}, {"max_bytes": "1MB"}]
)
def test_a_bad_setting_is_named(registry, settings):
    with pytest.raises(f3l.InputError, match=f"the policy is not valid: .*{next(iter(settings))}"):
        registry.set_policy(**settings)


def test_a_policy_without_the_later_settings_is_stored_as_the_first_release_reads_it(registry):
    def stored():
        return list(json.loads(sql(registry, "SELECT policy FROM f3l_registry")[0][0]))

    first = ["approve", "refuse", "max_nodes", "max_passes", "max_moved", "ageing"]
    registry.set_policy(max_nodes=5)
    assert stored() == first
    assert registry.set_policy(max_events=0) == registry.policy() and stored() == [*first, "max_events"]
    registry.set_policy(max_events=None)
    assert stored() == first
