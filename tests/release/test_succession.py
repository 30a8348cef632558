"""What later releases and rollbacks do to a release that goes together, and to the trials that it meets."""

import pytest

from tests.release.support import build, count, events_of, live_versions, sample, states, trials_in

ONES = {"a": 1, "b": 1}
FAULTY = f"@range(8, 9) | {count(9)}"


def days(**windows):
    return build(**{name: count(it) if isinstance(it, int) else it for name, it in windows.items()})


@pytest.fixture
def pair(registry):
    registry.release(days(a=1, b=1))
    return registry


@pytest.fixture
def canary(pair):
    pair.release(days(a=2, b=2), together=True, share=0.0)
    pair.ramp("a", 0.05)
    return pair


@pytest.mark.parametrize("share", [None, 0.5])
def test_a_definition_on_trial_goes_with_the_other_changes(pair, share):
    pair.release(days(a=2), share=0.0)
    assert states(pair.release(days(a=2, b=1), together=True, share=share)) == {
        "a": "trial",
        "b": "unchanged",
    }
    outcomes = pair.release(days(a=2, b=2), together=True, share=share)
    assert outcomes["a"].release == outcomes["b"].release
    expected = (ONES, {"a": (3, 0.5), "b": (2, 0.5)}) if share else ({"a": 3, "b": 2}, {})
    assert (live_versions(pair), trials_in(pair)) == expected


def test_the_same_source_does_not_part_it_from_them_while_they_are_pending(pair):
    pair.release(days(a=2), share=0.0)
    pair.add_model("ranker", ["b"])
    for together in (True, False):
        assert states(pair.release(days(a=2, b=2), together=together)) == {"a": "waiting", "b": "waiting"}
    assert pair.approve("b").together == ("a",)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("a", "force", "tried"), [(1, [], ["b"]), (3, [], ["a", "b"]), (2, ["b"], ["a", "b"])]
)
def test_no_release_without_a_share_promotes_a_companion(canary, together, a, force, tried):
    for dry_run, forced in ((True, force), (False, force), (False, [])):
        outcomes = canary.release(days(a=a, b=2), force=forced, together=together, dry_run=dry_run)
        assert (outcomes["b"].state, outcomes["b"].share) == ("trial", 0.05)
    assert (live_versions(canary), trials_in(canary)) == (ONES, dict.fromkeys(tried, (3, 0.05)))
    assert canary.ramp("b", 1).together == tuple(tried[:-1])


@pytest.mark.parametrize("fault", [FAULTY, "?"])
def test_a_rejected_edit_leaves_the_trials_and_holds_no_other_feature_up(canary, fault):
    outcomes = canary.release(days(a=fault, b=2, c=1), sample=sample())
    assert (outcomes["a"].state, outcomes["c"].state) == ("rejected", "live")
    assert (live_versions(canary), trials_in(canary)) == (ONES | {"c": 1}, dict.fromkeys("ab", (2, 0.05)))


def test_what_is_repeated_of_a_pending_release_keeps_its_terms(pair):
    pair.release(days(a=2, b=2), together=True, share=0.0, wait=False)
    pair.release(days(a=3, b=2))
    assert (trials_in(pair), pair.ramp("a", 1).together) == ({"a": (3, 0), "b": (2, 0)}, ("b",))


@pytest.mark.parametrize("only", [None, ["b"]])
def test_a_pending_release_takes_a_new_share_and_stays_whole(pair, only):
    pair.add_model("ranker", ["a"])
    pair.release(days(a=2, b=2), together=True)
    assert pair.release(days(a=2, b=2), share=0.5, only=only)["b"].state == "waiting"
    assert (pair.approve("a").together, trials_in(pair)) == (("b",), dict.fromkeys("ab", (2, 0.5)))


def test_a_trial_that_it_reverts_ends_only_when_it_ships(pair):
    pair.release(days(a=2), share=0.5)
    pair.add_model("ranker", ["b"], test=["false"])
    assert pair.release(days(a=1, b=2), together=True)["b"].state == "rejected"
    pair.add_model("ranker", ["b"])
    assert pair.release(days(b=2), together=True)["b"].state == "waiting"
    assert pair.release(days(a=1, b=2), together=True)["b"].state == "waiting"
    assert trials_in(pair) == {"a": (2, 0.5)}
    pair.approve("b")
    assert (trials_in(pair), events_of(pair, "a")[-2:]) == ({}, [(2, "reverted"), (2, "ended")])


@pytest.mark.parametrize("whole", [False, True])
def test_a_rollback_says_what_it_skips_and_what_it_restores_in_part(pair, whole):
    pair.release(days(a=2, b=2), together=True)
    pair.release(days(a=3))
    assert pair.rollback("b").reason == 'release 2 also had "a", since changed and left alone'
    outcome = pair.rollback_release(3)["a"] if whole else pair.rollback("a")
    assert "release 2" in outcome.reason and "went together" in outcome.reason


def test_a_rollback_that_makes_it_whole_again_has_nothing_to_say(pair):
    pair.release(days(a=2, b=2), together=True)
    pair.release(days(a=3))
    assert (pair.rollback("a").reason, live_versions(pair)) == (None, {"a": 2, "b": 2})
