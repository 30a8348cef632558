"""Trials as the registry keeps them: how they start, ramp and end."""

import math

import numpy as np
import pyarrow as pa
import pytest

import f3l
from tests.release.support import (
    EVENTS,
    build,
    count,
    events_of,
    found,
    live_versions,
    sample,
    sql,
    states,
    trials_in,
)

FIRST, SECOND, THIRD = (build(a=count(days)) for days in (1, 2, 3))


@pytest.fixture
def tried(registry):
    """Version 1 of `a` is live, and release 2 has version 2 on trial at 5%."""
    registry.release(FIRST)
    registry.release(SECOND, share=0.05, sample=sample())
    return registry


def counting_test(path):
    return ["sh", "-c", 'echo run >> "$0"', str(path)]


def test_a_shadow_ramps_to_a_canary_and_then_goes_live(registry):
    registry.release(FIRST)
    stamps = [registry._stamp()]

    def step(outcome):
        stamps.append(registry._stamp())
        return outcome.state, outcome.version, outcome.share, live_versions(registry), trials_in(registry)

    assert step(registry.release(SECOND, share=0)["a"]) == ("trial", 2, 0, {"a": 1}, {"a": (2, 0)})
    assert step(registry.ramp("a", 0.5, reason="why not")) == ("trial", 2, 0.5, {"a": 1}, {"a": (2, 0.5)})
    assert step(registry.ramp("a", 0.07)) == ("trial", 2, 0.07, {"a": 1}, {"a": (2, 0.07)})
    assert step(registry.ramp("a", 1, reason="it held")) == ("live", 2, None, {"a": 2}, {})
    assert step(registry.rollback("a")) == ("live", 1, None, {"a": 1}, {})
    assert len(set(stamps)) == len(stamps)
    assert [(entry.event, entry.why, entry.release) for entry in registry.history("a")[3:7]] == [
        ("trial", "at 0% of units", 2),
        ("trial", "at 50% of units: why not", 2),
        ("trial", "at 7% of units", 2),
        ("live", "it held", 2),
    ]


def test_a_feature_with_no_live_version_just_ships_and_so_does_a_share_of_1(registry):
    assert states(registry.release(FIRST, share=0.05)) == {"a": "live"}
    assert states(registry.release(SECOND, share=1)) == {"a": "live"}


@pytest.mark.parametrize(
    ("text", "gives"),
    [("ads.max(value)", "float for each request"), ("candidate.ad_id", "int for each candidate")],
)
def test_a_trial_has_the_live_type_and_shape(tried, text, gives):
    outcome = tried.release(build(a=text), share=0)["a"]
    assert outcome.state == "rejected"
    assert f"trial: failed: it gives {gives}, and the live version int for each request" in outcome.reason
    assert trials_in(tried) == {"a": (2, 0.05)}


def test_a_rollback_ends_the_trial_holds_it_and_leaves_the_live_version(tried):
    stamp, outcome = tried._stamp(), tried.rollback("a", reason="worse")
    assert (outcome.state, outcome.version, outcome.reason) == ("live", 1, "the trial of version 2 is ended")
    assert (trials_in(tried), tried._stamp() != stamp, tried.history("a")[-1].why) == ({}, True, "worse")
    for share in (None, 0.05):
        assert states(tried.release(SECOND, share=share)) == {"a": "held"}
    with pytest.raises(f3l.RegistryError, match="was only on trial"):
        tried.rollback("a", to=2)
    assert states(tried.release(SECOND, share=0.01, force=["a"])) == {"a": "trial"}
    assert not sql(tried, "SELECT 1 FROM f3l_trial_holds")


def test_a_rollback_to_a_version_ends_the_trial_too(tried):
    with pytest.raises(f3l.RegistryError, match="is on trial: a ramp to 1"):
        tried.rollback("a", to=2)
    tried.ramp("a", 1)
    tried.release(THIRD, share=0.5)
    assert tried.rollback("a", to=1).version == 1
    assert (live_versions(tried), trials_in(tried)) == ({"a": 1}, {})


@pytest.mark.parametrize("share", [None, 0, 0.5, 1])
def test_the_same_source_again_leaves_the_trial_as_it_is(tried, share):
    before = tried.history()
    outcome = tried.release(SECOND, share=share)["a"]
    assert (outcome.state, outcome.version, outcome.share) == ("trial", 2, 0.05)
    assert tried.history() == before


def test_force_starts_the_trial_anew_under_a_new_number(tried):
    assert tried.release(SECOND, share=0.5, force=["a"], wait=False)["a"].version == 3
    assert tried.ramp("a", 1).version == 2
    assert states(tried.work()) == {"a": "trial"}
    assert tried.ramp("a", 1).version == 3


def test_a_newer_change_replaces_the_trial_only_once_it_has_passed(tried):
    assert states(tried.release(build(a=f"@range(5, 6) | {count(9)}"), sample=sample())) == {"a": "rejected"}
    tried.release(THIRD, share=0.01, wait=False)
    assert tried.ramp("a", 0.1).version == 2
    assert (tried.work()["a"].share, trials_in(tried)) == (0.01, {"a": (4, 0.01)})
    assert states(tried.release(build(a=count(4)))) == {"a": "live"}
    assert (events_of(tried, "a")[-2:], trials_in(tried)) == ([(4, "ended"), (5, "live")], {})


def test_a_revert_of_the_source_ends_the_trial_without_a_hold(tried):
    for dry_run, left in ((True, {"a": (2, 0.05)}), (False, {})):
        outcome = tried.release(FIRST, dry_run=dry_run)["a"]
        assert (outcome.state, outcome.reason, trials_in(tried)) == ("unchanged", "its trial is ended", left)
    assert states(tried.release(SECOND, share=0)) == {"a": "trial"}


@pytest.mark.parametrize(
    ("end", "live"),
    [
        (lambda registry: registry.retire("a"), {}),
        (lambda registry: registry.rollback_release(1), {}),
        (lambda registry: registry.rollback_release(2), {"a": 1}),
    ],
)
def test_no_trial_outlives_its_release_or_the_live_version(tried, end, live):
    end(tried)
    assert (live_versions(tried), trials_in(tried)) == (live, {})


def test_a_dry_run_says_trial_and_starts_none(registry):
    registry.release(FIRST)
    outcome = registry.release(SECOND, share=0.2, dry_run=True)["a"]
    assert (outcome.state, outcome.share, trials_in(registry)) == ("trial", 0.2, {})


def test_a_pending_trial_stays_one_when_its_source_is_released_without_a_share(registry):
    registry.release(FIRST)
    registry.release(SECOND, share=0.2, wait=False)
    assert registry.release(SECOND)["a"].share == 0.2


def test_a_trial_waits_for_its_approval_which_then_covers_each_ramp(registry):
    registry.release(FIRST)
    registry.add_model("ranker", ["a"])
    assert states(registry.release(SECOND, share=0.05)) == {"a": "waiting"}
    with pytest.raises(f3l.RegistryError, match="has no trial: its change is still waiting"):
        registry.ramp("a", 1)
    assert (registry.approve("a").state, trials_in(registry)) == ("trial", {"a": (2, 0.05)})
    registry.set_policy(max_nodes=1000)
    assert registry.ramp("a", 1).state == "live"


def test_a_ramp_runs_the_gates_again_on_the_same_sample_only_if_their_verdict_is_out_of_date(tried, tmp_path):
    tried.add_model("ranker", ["a"], test=counting_test(runs := tmp_path / "runs"))
    assert (tried.ramp("a", 0.01).share, runs.exists()) == (0.01, False)
    outcome = tried.ramp("a", 0.1)
    assert (outcome.share, found(outcome, "model test").result) == (0.1, "passed")
    assert (tried.ramp("a", 1).state, runs.read_text()) == ("live", "run\n")


def test_a_ramp_keeps_what_the_store_gate_found(registry):
    registry.release(FIRST)
    checked = found(registry.release(SECOND, share=0, store=f3l.MemoryStore(EVENTS))["a"], "store")
    registry.set_policy(max_nodes=1000)
    assert (found(registry.ramp("a", 1), "store"), checked.result) == (checked, "passed")


def test_a_ramp_that_the_gates_now_reject_leaves_the_share(tried):
    tried.add_model("ranker", ["a"], test=["false"])
    assert (tried.ramp("a", 1).state, trials_in(tried)) == ("rejected", {"a": (2, 0.05)})
    tried.remove_model("ranker")
    assert tried.ramp("a", 1).state == "live"


def test_a_ramp_that_now_needs_approval_waits_for_it(tried):
    tried.add_model("ranker", ["a"])
    assert (tried.ramp("a", 0.5).state, trials_in(tried)) == ("waiting", {"a": (2, 0.05)})
    assert states(tried.release(SECOND)) == {"a": "trial"}
    assert (tried.approve("a").share, trials_in(tried)) == (0.5, {"a": (2, 0.5)})


@pytest.mark.parametrize("then", [lambda it: it.ramp("a", 0), lambda it: it.rollback("a")])
def test_a_smaller_share_or_a_rollback_drops_a_ramp_that_waits(tried, then):
    tried.add_model("ranker", ["a"])
    tried.ramp("a", 1)
    then(tried)
    with pytest.raises(f3l.RegistryError, match="does not wait"):
        tried.approve("a")


def test_a_ramp_that_needs_the_gates_never_drops_a_newer_change(tried):
    tried.add_model("ranker", ["a"])
    tried.release(THIRD)
    with pytest.raises(f3l.RegistryError, match='while a newer change of "a" is pending'):
        tried.ramp("a", 1)
    assert tried.approve("a").version == 3


def test_a_trial_is_tested_again_once_another_of_its_models_features_has_moved(registry, tmp_path):
    registry.release(build(a=count(1), b=count(1)))
    registry.add_model("ranker", ["a", "b"], test=counting_test(runs := tmp_path / "runs"))
    outcomes = registry.release(build(a=count(2), b=count(2)), share=0)
    assert 'mixes the trials of "a", "b", which were tested one by one' in outcomes["a"].reason
    assert [registry.ramp(name, 1).state for name in "ab"] == ["live", "live"]
    assert len(runs.read_text().split()) == 3


def test_a_wrong_ramp_says_so(tried):
    for share in (-0.1, 5, math.nan, "5%", True):
        with pytest.raises(f3l.InputError, match="share is a number from 0 to 1"):
            tried.ramp("a", share)
        with pytest.raises(f3l.InputError, match="share is a number from 0 to 1"):
            tried.release(THIRD, share=share)
    with pytest.raises(f3l.InputError, match="no feature"):
        tried.ramp("b", 1)
    tried.ramp("a", 1)
    with pytest.raises(f3l.RegistryError, match="has no trial: a release with a share starts one"):
        tried.ramp("a", 1)


@pytest.fixture
def pair(registry):
    """Release 2 has `a` and `b` on trial together, and has shipped the new `c`."""
    registry.release(build(a=count(1), b=count(1)))
    outcomes = registry.release(build(a=count(2), b=count(2), c=count(2)), share=0, together=True)
    assert states(outcomes) == {"a": "trial", "b": "trial", "c": "live"}
    return registry


def test_what_was_released_together_ramps_together(pair, tmp_path):
    assert (pair.ramp("a", 0.05).together, trials_in(pair)) == (("b",), {"a": (2, 0.05), "b": (2, 0.05)})
    pair.add_model("ranker", ["b"], test=["false"])
    assert (pair.ramp("a", 1).state, trials_in(pair)) == ("rejected", {"a": (2, 0.05), "b": (2, 0.05)})
    pair.add_model("ranker", ["a", "b"], test=counting_test(runs := tmp_path / "runs"))
    assert (pair.ramp("b", 1).state, live_versions(pair)) == ("live", {"a": 2, "b": 2, "c": 1})
    assert runs.read_text() == "run\n"


@pytest.mark.parametrize(
    "end",
    [
        lambda registry: registry.rollback("b"),
        lambda registry: registry.rollback("c"),
        lambda registry: registry.retire("b"),
        lambda registry: registry.release(build(b=count(1))),
        lambda registry: registry.release(build(b=count(3))),
        lambda registry: registry.release(build(b=count(3)), share=0.5),
    ],
)
def test_what_was_released_together_ends_together(pair, end):
    end(pair)
    assert (events_of(pair, "a")[-1], live_versions(pair)["a"]) == ((2, "ended"), 1)


def test_a_mended_member_takes_its_companions_into_the_new_trial(pair):
    pair.release(build(a=count(2), b=count(3), c=count(2)), share=0.01, together=True)
    assert trials_in(pair) == {"a": (3, 0.01), "b": (3, 0.01)}
    assert pair.ramp("a", 1).together == ("b",)


def test_a_share_may_be_a_number_of_numpys(tried):
    assert tried.ramp("a", np.float32(0.07)).share == 0.07
    with pytest.raises(f3l.InputError, match="share is a number from 0 to 1"):
        tried.ramp("a", np.float32("nan"))


def test_a_unit_is_a_plain_field_and_one_that_python_cannot_hold_is_in_no_trial(tried):
    with pytest.raises(f3l.InputError, match="unit is the name of a request field"):
        f3l.Engine.from_registry(tried, unit="request.user_id")
    engine = f3l.Engine.from_registry(tried, unit="u", store=f3l.MemoryStore(EVENTS))
    assert engine.extract({"user_id": 1, "u": pa.scalar(2**62, pa.timestamp("s"))}).versions == {"a": 1}
