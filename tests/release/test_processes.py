"""Many processes at once, and processes that die."""

import itertools
import multiprocessing
import os
import random
import signal
import time

import pytest
import sqlalchemy as sa

import f3l
from tests.release.support import build, check_consistent, count, ids, in_child, live_ids, states
from tests.scale import seeds

pytestmark = pytest.mark.slow


def all_succeed(function, processes=8):
    together = multiprocessing.get_context("fork").Barrier(processes)
    children = [in_child(lambda n: (together.wait(), function(n)), n) for n in range(processes)]
    for child in children:
        child.join(120)
    assert [child.exitcode for child in children] == [0] * processes


def test_eight_processes_create_a_registry_and_release_into_it_at_once(location):
    def own(process, round_):
        return {f"p{process}_{n}": count(round_ * 10 + n) for n in range(1, 6)}

    def release(process):
        registry = f3l.Registry(location)
        for round_ in range(3):
            features = build(
                **own(process, round_), common=count(1), contested=count(100 + process * 3 + round_)
            )
            outcomes = registry.release(features)
            assert {(outcomes[name].state, outcomes[name].version) for name in own(process, 0)} == {
                ("live", round_ + 1)
            }
            assert outcomes["common"].state in ("live", "unchanged")

    all_succeed(release)
    with f3l.Registry(location) as registry:
        check_consistent(registry)
        live = live_ids(registry)
        del live["contested"]
        assert live == ids(
            common=count(1), **{k: v for process in range(8) for k, v in own(process, 2).items()}
        )
        assert {entry.version for entry in registry.history("common")} == {1}
        contested = registry.history("contested")
        ends = [entry.version for entry in contested if entry.event in ("live", "dropped")]
        assert ends == list(range(1, 25))
        assert (contested[-1].version, contested[-1].event) == (24, "live")


def test_workers_share_a_queue_and_do_each_job_once(registry, tmp_path):
    features = [f"f{n}" for n in range(6)]
    registry.release(build(**dict.fromkeys(features, count(1))))
    for name in features:
        registry.add_model(
            name, [name], test=["sh", "-c", 'echo "$F3L_FEATURE" >> "$0"', str(tmp_path / "runs")]
        )
        registry.release(build(**{name: count(2), f"new_{name}": count(3)}), wait=False)
    all_succeed(lambda _: registry.work(), processes=3)
    assert sorted((tmp_path / "runs").read_text().split()) == features
    assert live_ids(registry) == ids(
        **dict.fromkeys(features, count(2)), **{f"new_{n}": count(3) for n in features}
    )


FIRST = build(a=count(1), b=count(1), private="ads.count(postcode)")
SECOND = build(a=count(2), b=count(2), c=count(2), private="ads.last(postcode)", broken="?")


def a_days_work(location):
    registry = f3l.Registry(location)
    registry.release(FIRST)
    registry.set_policy(approve=["pii"])
    registry.add_model("ranker", ["a"], test=["true"])
    registry.release(SECOND)
    registry.approve("private")
    registry.rollback("b")


def check_recovers(location):
    with f3l.Registry(location) as registry:
        check_consistent(registry)
        for name, id_ in live_ids(registry).items():
            assert id_ in [own.configs[name].id for own in (FIRST, SECOND) if name in own.configs]
        registry.set_policy(approve=[])
        outcomes = registry.release(SECOND, force=["b"], only=SECOND.configs)
        assert set(states(outcomes).values()) <= {"live", "unchanged"}
        assert registry.live() == SECOND.configs
        check_consistent(registry)


def test_a_kill_just_before_any_commit_leaves_a_consistent_registry(new_location):
    """A kill at any other statement leaves what one of these does, with less to undo."""

    def die_before_commit(location, number):
        commits, wrote = itertools.count(1), set()

        @sa.event.listens_for(sa.Engine, "before_cursor_execute")
        def note(connection, cursor, statement, *_):
            if statement.lstrip().startswith(("CREATE", "INSERT", "UPDATE", "DELETE")):
                wrote.add(connection)

        @sa.event.listens_for(sa.Engine, "commit")
        def die(connection):
            if connection in wrote and next(commits) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        a_days_work(location)

    for number in itertools.count(1):
        location = new_location()
        child = in_child(die_before_commit, location, number)
        child.join()
        check_recovers(location)
        if child.exitcode != -signal.SIGKILL:
            break
    assert (child.exitcode, number > 12) == (0, True)


def test_a_kill_at_a_random_moment_leaves_a_consistent_registry(new_location):
    start = time.monotonic()
    in_child(a_days_work, new_location()).join()
    whole = time.monotonic() - start
    for seed in seeds(6):
        location = new_location()
        child = in_child(a_days_work, location)
        time.sleep(random.Random(seed).uniform(0, whole))
        child.kill()
        child.join()
        check_recovers(location)
