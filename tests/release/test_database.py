"""Opening a registry, and what happens when its database misbehaves."""

import os
import socket
import sqlite3
import sys
import traceback
from pathlib import Path

import pytest
import sqlalchemy as sa

import f3l
from f3l.release.storage import address, driver
from tests.release.conftest import POSTGRES, needs_postgres
from tests.release.support import build, count, in_child, python, sql, states

SECRET = "hunter2"


def refused(location, error=f3l.Error):
    """All that a user or an error tracker would see."""
    with pytest.raises(error) as caught:
        f3l.Registry(location)
    return "".join(traceback.format_exception(caught.value.with_traceback(None)))


def test_a_path_may_have_any_characters_and_holds_when_the_folder_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    registry = f3l.Registry(Path("a b?c#d%20é.db"))
    monkeypatch.chdir("/")
    registry.release(build(a=count(1)))
    assert os.listdir(tmp_path) == ["a b?c#d%20é.db"]
    assert list(f3l.Registry(f"sqlite:///{tmp_path}/a b?c#d%20é.db").live()) == ["a"]


def test_what_is_no_registry_is_refused_and_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database\n" * 20)
    assert "file is not a database" in refused(tmp_path / "notes.txt", f3l.RegistryError)
    assert (tmp_path / "notes.txt").read_text() == "not a database\n" * 20
    assert "its folder is missing" in refused(tmp_path / "absent" / "registry.db", f3l.RegistryError)
    assert "can't be used" in refused(tmp_path, f3l.RegistryError)
    for location in ("", ":memory:", None, b"registry.db"):
        assert "a registry is a file's path" in refused(location, f3l.InputError)


def test_an_absent_registry_is_created_only_where_that_is_wanted(location):
    for _ in range(2):
        with pytest.raises(f3l.RegistryError, match="there is no registry at"):
            f3l.Registry(location, create=False)
    f3l.Registry(location).close()
    f3l.Registry(location, create=False).close()


def test_a_newer_schema_is_refused(unchecked_registry, location):
    sql(unchecked_registry, "UPDATE f3l_registry SET schema_version = 3")
    assert "has schema 3, and this f3l reads 1 and 2: upgrade f3l" in refused(location, f3l.RegistryError)


def test_a_reader_sees_one_snapshot(registry):
    registry.release(build(a=count(1)))
    query = sa.text("SELECT version FROM f3l_live")
    with registry._db.read() as connection:
        assert connection.scalar(query) == 1
        if connection.dialect.name == "sqlite":  # by keeping writers from committing
            other = sqlite3.connect(registry._db.address.path, timeout=0, isolation_level=None)
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                other.execute("UPDATE f3l_live SET version = 2")
            other.close()
        else:
            registry.release(build(a=count(2)))
        assert connection.scalar(query) == 1


def test_a_writer_waits_only_so_long_and_readers_not_at_all(registry, location, monkeypatch):
    registry.release(build(a=count(1)))
    monkeypatch.setattr(driver, "LOCK_SECONDS", 1)
    with f3l.Registry(location) as impatient:
        with registry._db.write():
            assert list(impatient.live()) == ["a"]
            with pytest.raises(f3l.RegistryError, match=r"database is locked|lock timeout"):
                impatient.rollback("a")
        assert impatient.rollback("a").state == "withdrawn"


@pytest.mark.slow
def test_parent_and_child_share_a_registry_after_a_fork(registry):
    def release(prefix):
        for days in range(1, 6):
            assert states(registry.release(build(**{prefix: count(days)}))) == {prefix: "live"}

    registry.live()  # leaves a connection in the pool
    child = in_child(lambda: (release("child"), registry.close()))
    release("parent")
    child.join()
    assert child.exitcode == 0
    assert list(registry.live()) == ["child", "parent"]


@pytest.mark.parametrize(
    "url",
    [
        f"mysql://u:{SECRET}@127.0.0.1/db",
        f"postgresql:/u:{SECRET}@127.0.0.1/db",
        f"postgresql//u:{SECRET}@127.0.0.1/db",
        f"user:{SECRET}@127.0.0.1/db",
        f"postgresql://u:a@{SECRET}@127.0.0.1/db",
        f"postgresql://u:{SECRET}/db",
        f"postgresql://127.0.0.1:1/db?password=a@{SECRET}",
        f"host=127.0.0.1 password={SECRET}",
        f"postgresql://u:{SECRET}@127.0.0.1:1,127.0.0.1:x/db",
        f"postgresql://u:{SECRET}@127.0.0.1:65536/db",
        f"postgresql://127.0.0.1:1/db?user={SECRET}@127.0.0.1:1",
    ],
    ids=range(11),
)
def test_a_mistyped_url_is_neither_repeated_nor_taken_for_a_file(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert SECRET not in refused(url, f3l.InputError)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("given", "host", "port"),
    [
        ("u:p,q/r?s@one:1/db", "one", 1),
        ("[::1]:1/db", "::1", 1),
        ("%2Frun%2Fpostgresql/db", "/run/postgresql", None),
        ("/db", None, None),
        ("u:p@one:1,two:2/db", "one,two", "1,2"),
        ("one,[::1]:2,three/db", "one,::1,three", ",2,"),
        ("one,two/db?port=3", "one,two", "3,3"),
        ("/db?host=one,two&port=1,2", "one,two", "1,2"),
    ],
)
def test_hosts_are_read_as_libpq_reads_them(given, host, port):
    url = address.parse(f"postgresql://{given}").url
    assert (url.query.get("host", url.host), url.query.get("port", url.port), url.database) == (
        host,
        port,
        "db",
    )


def test_without_psycopg_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert '"postgres" extra' in refused("postgresql://127.0.0.1/db", f3l.RegistryError)


@needs_postgres
def test_no_password_is_shown_when_a_connection_fails():
    url = sa.make_url(POSTGRES)
    for wrong in (
        url.set(password=SECRET, database="absent"),
        url.set(database="absent").update_query_dict({"password": SECRET}),
        url.set(password=SECRET).update_query_dict({"sslmode": SECRET}),
    ):
        message = refused(wrong.render_as_string(hide_password=False), f3l.RegistryError)
        assert f"{url.host}:{url.port}" in message
        assert SECRET not in message and (not url.password or url.password not in message)


@needs_postgres
def test_a_server_that_never_answers_is_given_up_on(monkeypatch):
    monkeypatch.setattr("f3l.release.storage.postgres.CONNECT_SECONDS", 2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        message = refused(f"postgres://u:{SECRET}@127.0.0.1:{silent.getsockname()[1]}/db", f3l.RegistryError)
    assert "timeout" in message and SECRET not in message


def test_no_password_reaches_a_repr_or_a_models_test(registry, location, monkeypatch):
    monkeypatch.setenv("F3L_REGISTRY", location)
    monkeypatch.setenv("ALSO", location)
    registry.release(build(a=count(1)))
    code = "import os; print(os.environ['ALSO']); assert 'F3L_REGISTRY' not in os.environ"
    registry.add_model("ranker", ["a"], test=python(code))
    assert states(registry.release(build(a=count(2)))) == {"a": "live"}
    shown = repr([registry, vars(registry._db), registry.history()])
    assert not any(secret in shown for secret in registry._db.address.secrets)


@needs_postgres
@pytest.mark.parametrize("new_location", ["postgres"], indirect=True)
def test_a_lost_connection_is_replaced(registry, location):
    [(process,)] = sql(registry, "SELECT pg_backend_pid()")
    with f3l.Registry(location) as other:
        assert sql(other, "SELECT pg_terminate_backend(:process, 10000)", process=process) == [(True,)]
    assert states(registry.release(build(a=count(1)))) == {"a": "live"}
