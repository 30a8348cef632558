import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import f3l
from f3l.release import jobs, worker
from f3l.release.queue import LEASE_SECONDS
from f3l.release.records import Check
from tests.release.support import (
    blocking_test,
    build,
    count,
    events_of,
    ids,
    in_child,
    live_ids,
    states,
    until,
)

pytestmark = pytest.mark.slow


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(registry):
    registry._queue.clock = Clock()
    return registry._queue.clock


@pytest.fixture
def registry(registry, tmp_path):
    registry.release(build(read=count(1), also_read=count(1), free=count(1)))
    registry.add_model("ranker", ["read", "also_read"], test=blocking_test(tmp_path))
    return registry


@pytest.fixture
def background(registry, tmp_path):
    with ThreadPoolExecutor() as pool:
        yield pool.submit
        (tmp_path / "go").touch()


def names(lease):
    return lease and [case.feature for case in lease.cases]


def passes(registry, lease):
    return states(registry._queue.settle(lease, dict.fromkeys(names(lease), (Check("cost", "passed"),))))


def started(folder):
    return (folder / "started").read_text().split() if (folder / "started").exists() else []


def test_without_waiting_the_queue_is_left_to_a_worker(registry, location):
    assert states(registry.release(build(free=count(2)), wait=False)) == {"free": "queued"}
    assert live_ids(registry)["free"] == ids(free=count(1))["free"]
    with f3l.Registry(location) as other:
        assert states(other.work()) == {"free": "live"}


def test_what_no_model_reads_goes_first_until_a_tested_change_has_aged(registry, clock):
    registry.release(build(read=count(2)), wait=False)
    for waited, first in ((59, "free"), (61, "read")):
        clock.now = 1000 + waited
        registry.release(build(free=count(waited), read=count(2)), wait=False)
        lease = registry._queue.claim()
        assert names(lease) == [first]
        assert passes(registry, lease) == {first: "live"}


def test_a_model_that_comes_or_goes_changes_which_queued_jobs_need_a_test(registry):
    registry.release(build(read=count(2), free=count(2)), wait=False)
    registry.add_model("ranker", ["free"], test=["true"])
    assert names(registry._queue.claim(may_test=False)) == ["read"]
    assert registry._queue.claim(may_test=False) is None
    registry.remove_model("ranker")
    assert names(registry._queue.claim(may_test=False)) == ["free"]


def test_workers_test_one_change_of_a_model_at_a_time_and_starve_none(registry, clock):
    registry.add_model("other", ["also_read", "free"], test=["true"])
    for name in ("read", "also_read", "free"):
        clock.now += 1
        registry.release(build(**{name: count(2)}), wait=False)
    clock.now += 100
    first = registry._queue.claim()
    assert names(first) == ["read"]
    assert registry._queue.claim() is None  # also_read has aged, and keeps `other` free for itself
    passes(registry, first)
    assert names(registry._queue.claim()) == ["also_read"]


def test_one_worker_ships_other_features_while_its_model_test_runs(registry, background, tmp_path):
    registry.release(build(read=count(2)), wait=False)
    working = background(registry.work)
    until(lambda: started(tmp_path))
    registry.release(build(free=count(2)), wait=False)
    until(lambda: events_of(registry, "free")[-1] == (2, "live"))
    assert events_of(registry, "read")[-1] == (2, "submitted")
    (tmp_path / "go").touch()
    assert states(working.result()) == {"free": "live", "read": "live"}


def test_a_call_ships_its_untested_features_first_and_waits_for_no_one_elses(registry, background, tmp_path):
    slow = background(registry.release, build(read=count(2), z_new=count(2)))
    until(lambda: started(tmp_path))
    assert "z_new" in registry.live()
    registry.release(build(also_read=count(2)), wait=False)
    assert states(registry.release(build(free=count(2)))) == {"free": "live"}
    (tmp_path / "go").touch()
    assert states(slow.result()) == {"read": "live", "z_new": "live"}
    assert events_of(registry, "also_read")[-1] == (2, "submitted")


def test_a_second_call_for_a_running_change_shares_its_test(registry, background, tmp_path):
    first = background(registry.release, build(read=count(2)))
    until(lambda: started(tmp_path))
    second = background(registry.release, build(read=count(2), free=count(2)))
    until(lambda: events_of(registry, "free")[-1] == (2, "live"))
    (tmp_path / "go").touch()
    assert (first.result()["read"].state, second.result()["read"].state) == ("live", "live")
    assert len(started(tmp_path)) == 1


def test_a_lease_lapses_unless_renewed_and_its_verdict_then_counts_for_nothing(registry, clock):
    queue = registry._queue
    registry.release(build(free=count(2)), wait=False)
    slow = queue.claim()
    clock.now += LEASE_SECONDS - 1
    assert queue.renew(slow)
    clock.now += LEASE_SECONDS - 1
    assert queue.claim() is None
    clock.now += 2
    successor = queue.claim()
    assert not queue.renew(slow)
    assert passes(registry, slow) == {}
    assert passes(registry, successor) == {"free": "live"}


def test_a_lease_from_another_host_is_trusted_until_it_lapses():
    assert jobs.is_held("elsewhere/1 4194305 0", ends=2, now=1)
    assert not jobs.is_held("elsewhere/1 4194305 0", ends=2, now=2)


@pytest.mark.parametrize(
    "finish", [lambda r: r.work(), lambda r: r.release(build(read=count(2)))], ids=["work", "release"]
)
def test_a_killed_process_loses_its_lease_and_not_the_job(registry, tmp_path, finish):
    child = in_child(registry.release, build(read=count(2)))
    until(lambda: started(tmp_path))
    os.kill(child.pid, signal.SIGKILL)
    (tmp_path / "go").touch()
    child.join()
    outcome = finish(registry)["read"]
    assert (outcome.state, outcome.version) == ("live", 2)


def test_a_newer_submission_replaces_a_queued_one(registry):
    for days in (2, 3):
        registry.release(build(free=count(days)), wait=False)
    assert registry.work()["free"].version == 3
    assert events_of(registry, "free")[2:] == [
        (2, "submitted"),
        (2, "dropped"),
        (3, "submitted"),
        (3, "live"),
    ]
    registry.release(build(free=count(4)), wait=False)
    assert states(registry.release(build(free=count(3)))) == {"free": "unchanged"}
    assert registry.work() == {}


@pytest.mark.parametrize(
    ("meanwhile", "left"),
    [
        (lambda r: r.release(build(free=count(4))), ids(free=count(4))),
        (lambda r: r.rollback("free"), ids(free=count(1))),
        (lambda r: r.retire("free"), {}),
    ],
    ids=["newer version", "rollback", "retirement"],
)
def test_a_slow_old_job_overwrites_nothing(registry, meanwhile, left):
    registry.release(build(free=count(2)))
    registry.release(build(free=count(3)), wait=False)
    slow = registry._queue.claim()
    meanwhile(registry)
    assert passes(registry, slow) == {}
    assert live_ids(registry).get("free") == left.get("free")


def test_a_replaced_jobs_test_is_ended_and_its_caller_told(registry, background, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_RENEW_SECONDS", 0.05)
    old = background(registry.release, build(read=count(2)))
    until(lambda: started(tmp_path))
    registry.release(build(read=count(3)), wait=False)
    outcome = old.result(30)["read"]
    assert (outcome.state, outcome.version, outcome.reason) == (
        "rejected",
        2,
        "a newer submission replaced it",
    )


@pytest.mark.parametrize(
    ("feature", "meanwhile"),
    [
        ("free", lambda r: r.add_model("new", ["free"])),
        ("free", lambda r: r.set_policy(max_nodes=0)),
        ("read", lambda r: r.release(build(also_read=f'@owner("x") | {count(1)}'))),
    ],
    ids=["a model", "the policy", "another input of the model"],
)
def test_a_verdict_is_void_once_what_it_rested_on_has_changed(registry, feature, meanwhile):
    registry.release(build(**{feature: count(2)}), wait=False)
    lease = registry._queue.claim()
    meanwhile(registry)
    assert passes(registry, lease) == {}
    assert passes(registry, registry._queue.claim()) == {feature: "live"}
