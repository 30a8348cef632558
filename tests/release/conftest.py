"""Every test here that has a registry runs on SQLite, and on the PostgreSQL server in F3L_TEST_POSTGRES."""

import contextlib
import itertools
import os
import secrets

import pytest

import f3l
from tests.cli.conftest import run, write  # noqa: F401
from tests.release.support import check_consistent

POSTGRES = os.environ.get("F3L_TEST_POSTGRES")
needs_postgres = pytest.mark.skipif(
    not POSTGRES, reason="F3L_TEST_POSTGRES holds no URL of a PostgreSQL server (.ci/postgres starts one)"
)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=[needs_postgres, pytest.mark.slow])])
def new_location(request, tmp_path, monkeypatch):
    """Gives a place where there is no registry yet: a file's path, or a schema's URL."""
    monkeypatch.setenv("F3L_USER", "tester")
    monkeypatch.delenv("F3L_REGISTRY", raising=False)
    if request.param == "sqlite":
        numbers = itertools.count()
        yield lambda: str(tmp_path / f"registry-{next(numbers)}.db")
        return

    import psycopg

    def execute(statement):
        with psycopg.connect(POSTGRES, autocommit=True) as connection:
            connection.execute(statement)

    def new_schema():
        name = f"f3l_test_{secrets.token_hex(6)}"
        execute(f"CREATE SCHEMA {name}")
        schemas.callback(execute, f"DROP SCHEMA {name} CASCADE")
        return f"{POSTGRES}{'&' if '?' in POSTGRES else '?'}options=-csearch_path%3D{name}"

    with contextlib.ExitStack() as schemas:
        yield new_schema


@pytest.fixture
def location(new_location):
    return new_location()


@pytest.fixture
def unchecked_registry(location):
    """For a test that damages it."""
    with f3l.Registry(location) as registry:
        yield registry


@pytest.fixture
def registry(unchecked_registry):
    yield unchecked_registry
    check_consistent(unchecked_registry)
