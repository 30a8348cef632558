"""Moving a registry from schema 1 to 2. See also `ON_BOTH_SCHEMAS`."""

import itertools
import os
import signal

import pytest
import sqlalchemy as sa

import f3l
from f3l.cli.main import main
from tests.release.support import (
    as_schema_1,
    build,
    check_consistent,
    check_schema_1,
    count,
    in_child,
    schema_of,
    sql,
    states,
)

NEWER = build(a=count(2))


@pytest.fixture
def old(location):
    with f3l.Registry(location) as registry:
        as_schema_1(registry).release(build(a=count(1)))
        yield registry
        check_consistent(registry)


def test_each_new_operation_asks_for_the_migration_and_writes_nothing(old):
    before = old.history()
    for operation in (
        lambda: old.release(NEWER, together=True),
        lambda: old.release(NEWER, share=0),
        lambda: old.release(NEWER, share=0.5, dry_run=True),
        lambda: old.ramp("a", 1),
    ):
        with pytest.raises(f3l.RegistryError, match=r"has schema 1: .* run f3l migrate --registry"):
            operation()
    assert old.history() == before
    assert states(old.release(NEWER.configs)) == {"a": "live"}
    check_schema_1(old)


def test_an_open_registry_and_its_queue_go_on_after_the_migration(old, location, run, monkeypatch):
    engine = f3l.Engine.from_registry(old)
    old.release(build(b=count(1)), wait=False)
    assert run("migrate", "--registry", location).out == "The registry is migrated to schema 2.\n"
    monkeypatch.setenv("F3L_REGISTRY", location)
    assert run("migrate", "--registry").out == "The registry already has schema 2.\n"
    assert run("migrate", "--registry", "--json").json == {"registry": "current", "schema": 2}
    assert [entry.event for entry in old.history()].count("migrated") == 1
    assert states(old.work() | old.release(NEWER, share=0.5)) == {"a": "trial", "b": "live"}
    assert engine.refresh()


def test_a_worker_of_schema_1_that_still_runs_finds_no_job_with_terms(registry):
    """It takes only the jobs of releases whose functions it has."""
    registry.release(NEWER, together=True, wait=False)
    assert sql(registry, "SELECT functions FROM f3l_releases") == [('["<terms>"]',)]


def test_a_wrong_migration_says_so(run):
    assert (ran := run("migrate", "--registry", "absent.db")).status == 1
    assert ("there is no registry" in ran.err, os.listdir()) == (True, [])
    assert (ran := run("migrate", "--registry", "--store", "events")).status == 2
    assert "--registry goes alone" in ran.err


@pytest.mark.slow
def test_a_migration_that_is_killed_at_any_statement_leaves_a_registry_that_opens(old, location):
    def migrate_and_die(number):
        moments = itertools.count(1)

        def die(*_):
            if next(moments) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        @sa.event.listens_for(sa.Engine, "after_cursor_execute")
        def after(connection, cursor, statement, *_):
            if statement.lstrip().startswith(("CREATE", "INSERT", "UPDATE")):
                die()

        main(["migrate", "--registry", location])

    for number in itertools.count(1):
        child = in_child(migrate_and_die, number)
        child.join()
        with f3l.Registry(location, create=False) as registry:
            if child.exitcode != -signal.SIGKILL:
                break
            check_schema_1(registry)
            assert states(registry.release(build(a=count(10 + number)))) == {"a": "live"}
    assert (child.exitcode, number > 6, schema_of(old)) == (0, True, 2)
    assert states(old.release(NEWER, share=0)) == {"a": "trial"}
