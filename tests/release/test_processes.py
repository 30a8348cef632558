"""Many processes at once, and processes that die."""

import contextlib
import itertools
import multiprocessing
import os
import random
import signal
import time
from functools import partial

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
PAIR = {days: build(x=count(days), y=count(days)) for days in (1, 2)}


def a_days_work(location):
    registry = f3l.Registry(location)
    registry.release(FIRST)
    registry.set_policy(approve=["pii"])
    registry.add_model("ranker", ["a"], test=["true"])
    registry.release(SECOND)
    registry.approve("private")
    registry.rollback("b")
    registry.release(PAIR[1])
    registry.release(PAIR[2], together=True, share=0.5)
    registry.ramp("x", 1)
    registry.rollback("y")


def check_recovers(location):
    with f3l.Registry(location) as registry:
        check_consistent(registry)
        for name, id_ in live_ids(registry).items():
            assert id_ in [
                own.configs[name].id for own in (FIRST, SECOND, *PAIR.values()) if name in own.configs
            ]
        assert live_ids(registry).get("x") == live_ids(registry).get("y")
        registry.set_policy(approve=[])
        outcomes = registry.release(SECOND, force=["b"], only=SECOND.configs)
        assert set(states(outcomes).values()) <= {"live", "unchanged"}
        assert {
            name: it for name, it in registry.live().items() if name not in PAIR[1].configs
        } == SECOND.configs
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


@pytest.mark.parametrize("seed", seeds(1))
def test_no_engine_serves_a_part_while_eight_writers_race_and_are_killed(registry, location, seed):
    """Two writers share each of four groups. A release gives all of a group's features one constant."""
    groups = [[f"g{group}_{n}" for n in range(4)] for group in range(4)]
    for group in groups:
        registry.release(build(**dict.fromkeys(group, 0)), together=True)
        registry.add_model(group[0], group, test=["true"])

    def write(group, number):
        own, chance = f3l.Registry(location), random.Random(f"{seed} {number}")
        for value in itertools.count(number * 10**6 + 1):
            share, wait = chance.choice([None, 0.5]), chance.random() < 0.8
            own.release(build(**dict.fromkeys(group, value)), together=True, share=share, wait=wait)
            name = chance.choice(group)
            with contextlib.suppress(f3l.RegistryError):  # there may be no trial, or no earlier version
                chance.choice([own.work, partial(own.ramp, name, 1), partial(own.rollback, name)])()
            time.sleep(chance.uniform(0, 0.2))

    engine, seen = f3l.Engine.from_registry(registry, unit="user_id"), set()

    def look():
        engine.refresh()
        for user in range(4):
            served = engine.extract({"user_id": user}).to_dict()
            for group in groups:
                [value] = {served[name] for name in group}
                seen.add(value)

    chance, deadline = random.Random(seed), time.monotonic() + 300
    writers = [in_child(write, groups[number % 4], number) for number in range(8)]
    try:
        for number in itertools.count(8):
            if number >= 16 and len(seen) >= 8:
                break
            assert time.monotonic() < deadline, "too little has shipped"
            for _ in range(10):
                look()
                time.sleep(0.02)
            victim = writers[place := chance.randrange(8)]
            victim.kill()
            victim.join()
            assert victim.exitcode == -signal.SIGKILL
            writers[place] = in_child(write, groups[place % 4], number)
    finally:
        for writer in writers:
            writer.kill()
            writer.join()
    registry.work()
    look()
