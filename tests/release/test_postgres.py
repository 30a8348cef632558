"""A PostgreSQL registry behind a pooler, on several hosts, and on a server that freezes."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from prometheus_client import REGISTRY

import f3l
from f3l.release.storage import watchdog
from tests.release.conftest import POSTGRES, needs_postgres
from tests.release.support import build, check_consistent, count, in_child, sample, sql, states, until
from tests.release.test_database import SECRET, refused
from tests.release.test_serving import extract, serve

psycopg = pytest.importorskip("psycopg")
from f3l.release.storage import postgres  # noqa: E402

pytestmark = [needs_postgres, pytest.mark.slow]
only_postgres = pytest.mark.parametrize("new_location", ["postgres"], indirect=True)

PGBOUNCER = os.environ.get("F3L_TEST_PGBOUNCER")
SCRIPT = Path(__file__).parents[2] / ".ci" / "postgres"


def text_of(url):
    return url.render_as_string(hide_password=False)


@pytest.fixture
def pooled():
    """The pool names the schema, since it passes no `options` on."""
    if not PGBOUNCER:
        pytest.skip("F3L_TEST_PGBOUNCER holds no URL of a PgBouncer (.ci/pgbouncer starts one)")
    with psycopg.connect(POSTGRES, autocommit=True) as server:
        server.execute("DROP SCHEMA IF EXISTS f3l_pooled CASCADE; CREATE SCHEMA f3l_pooled")
        yield PGBOUNCER
        server.execute("DROP SCHEMA f3l_pooled CASCADE")


def sessions_of(url):
    """What each of the pool's two sessions holds, as another client finds it."""
    query = """SELECT pg_backend_pid(),
        ARRAY(SELECT name || '=' || setting FROM pg_settings ORDER BY name),
        ARRAY(SELECT statement FROM pg_prepared_statements),
        ARRAY(SELECT objid::text FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory')"""
    with psycopg.connect(url) as one, psycopg.connect(url) as other:
        return {row[0]: row[1:] for row in [it.execute(query).fetchone() for it in (one, other)]}


def test_behind_pgbouncer_all_works_and_nothing_is_left_in_a_session(pooled):
    before = sessions_of(pooled)
    assert len(before) == 2
    with f3l.Registry(pooled) as one, f3l.Registry(pooled) as other:
        engine = serve(other)
        for days, registry in zip((2, 4, 7), (one, other, one), strict=True):
            features = build(**{name: count(days) for name in "abc"})
            assert set(states(registry.release(features, sample=sample())).values()) == {"live"}
        one.add_model("ranker", ["b", "c"])
        with pytest.raises(f3l.RegistryError, match="ranker"):
            other.retire("b")
        with pytest.raises(f3l.RegistryError, match="division by zero"):
            sql(one, "SELECT 1 / 0")
        other.rollback("a")
        assert [engine.refresh() for _ in range(12)] == [True] + [False] * 11
        assert extract(engine).to_dict() == {"a": 2, "b": 3, "c": 3}
        assert sql(one, "SHOW statement_timeout") == [("1min",)]
        check_consistent(one)
        assert sessions_of(pooled) == before


@pytest.fixture
def closed():
    """A port that is ours, and takes no connection."""
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unheard.getsockname()[1]}"


@only_postgres
def test_several_hosts_are_tried_in_turn(registry, location, closed):
    registry.release(build(a=count(1)))
    url = sa.make_url(location)
    own = f"{url.host}:{url.port}"
    for hosts in (f"{closed},{own}", f"{own},{closed}"):
        with f3l.Registry(location.replace(own, hosts) + "&target_session_attrs=read-write") as several:
            assert list(several.live()) == ["a"]
            assert repr(several) == f"<Registry postgresql://{url.username}@{hosts}/{url.database}>"
    message = refused(text_of(url.set(password=SECRET)).replace(own, f"{own},{closed}"), f3l.RegistryError)
    assert f"{own},{closed}" in message and "refused" in message and SECRET not in message


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("prepare_threshold=0", "'prepare_threshold' from the URL .*: f3l prepares no statements"),
        ("row_factory=dict_row", "'row_factory' from the URL .*: it is not libpq's"),
        ("context=1", "'context'"),
        ("sslmod=require", "'sslmod'"),
    ],
)
def test_a_parameter_that_is_not_libpqs_is_named(closed, query, message):
    with pytest.raises(f3l.InputError, match=message.replace("'", ".")):
        f3l.Registry(f"postgresql://u:{SECRET}@{closed}/db?{query}")


def test_a_url_that_cannot_be_sent_is_refused(closed):
    message = refused(f"postgresql://u\udcff:{SECRET}\udcff@{closed}/db", f3l.RegistryError)
    assert "bad host name or character" in message and SECRET not in message


@only_postgres
def test_parameters_that_change_nothing_are_taken(registry, location):
    with f3l.Registry(location + "&autocommit=true&application_name=a+b&connect_timeout=9") as other:
        assert sql(other, "SHOW application_name") == [("a b",)]


@only_postgres
def test_a_server_that_turns_read_only_is_left(registry):
    registry.release(build(a=count(1)))
    sql(registry, "SET default_transaction_read_only = on")  # in the one pooled session
    with pytest.raises(f3l.RegistryError, match=r"read-only transaction: .* target_session_attrs=read-write"):
        registry.rollback("a")
    assert registry.rollback("a").state == "withdrawn"


@only_postgres
def test_a_child_does_not_keep_its_killed_parents_lock(registry, monkeypatch):
    monkeypatch.setattr("f3l.release.storage.driver.LOCK_SECONDS", 10)
    held, holding = os.pipe()

    def die_while_writing():
        registry.live()
        if not os.fork():
            os.close(holding)
            os._exit(len(os.read(held, 1)))
        with registry._db.write():
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        parent = in_child(die_while_writing)
        until(lambda: parent.exitcode == -signal.SIGKILL)
        assert states(registry.release(build(a=count(1)))) == {"a": "live"}
    finally:
        os.close(holding)
        os.close(held)


@pytest.fixture
def skip_ahead(monkeypatch):
    """Moves the watchdog's clock on. Shorter limits would also cut what is only slow on a busy machine."""
    skips = []
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(skips), sleep=time.sleep)
    monkeypatch.setattr(watchdog, "time", clock)
    return skips.append


@only_postgres
def test_each_of_many_rows_has_its_own_time(registry, skip_ahead):
    def slowly():
        for number in range(4):
            skip_ahead(postgres.STATEMENT_SECONDS / 2)
            time.sleep(watchdog._GLANCE * 1.5)
            yield (f"input{number}",)

    with registry._db.write() as connection:
        connection.connection.cursor().executemany("INSERT INTO f3l_tags VALUES (%s, 'tag')", slowly())
    assert sql(registry, "SELECT count(*) FROM f3l_tags") == [(4,)]


class Server:
    """One of this file's own, to freeze. Its host goes on taking connections and acknowledging data."""

    def __init__(self, folder):
        self.folder = folder
        self.url = self.run("start")
        self.processes = []

    def run(self, verb):
        done = subprocess.run([SCRIPT, verb, self.folder], check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def freeze(self):
        first = (Path(self.folder) / "data" / "postmaster.pid").read_text().split()[0]
        os.kill(int(first), signal.SIGSTOP)
        others = subprocess.run(["pgrep", "-P", first], capture_output=True, text=True).stdout.split()
        self.processes = [int(it) for it in (first, *others)]
        self.send(signal.SIGSTOP)

    def thaw(self):
        self.send(signal.SIGCONT)

    def send(self, number):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, number)


@contextlib.contextmanager
def own_server():
    with tempfile.TemporaryDirectory() as folder:  # its user can't reach pytest's folders
        server = Server(folder)
        try:
            yield server
        finally:
            server.thaw()
            server.run("stop")


def test_whatever_waits_for_a_frozen_server_gives_up_and_holds_no_fork(skip_ahead, caplog, run):
    """One test with all the waits side by side, since each attempt to connect takes seconds."""
    with own_server() as server, contextlib.ExitStack() as stack:
        registry = stack.enter_context(f3l.Registry(server.url))
        registry.release(build(a=count(2)))
        ready, frozen = threading.Semaphore(0), threading.Event()

        def pause():
            ready.release()
            frozen.wait()

        def midway(transaction, then):
            with transaction as connection:
                pause()
                then(connection)

        def interrupt(connection):
            raise f3l.InputError("so that it is rolled back")

        calls = {
            "query": lambda own: midway(own._db.read(), lambda it: it.exec_driver_sql("SELECT 1")),
            "rows": lambda own: midway(
                own._db.read(), lambda it: it.exec_driver_sql("SELECT %s", [("x" * 9999,)] * 2000)
            ),
            "commit": lambda own: midway(own._db.write(), lambda it: None),
            "undo": lambda own: midway(own._db.read(), interrupt),
            "open": lambda own: (pause(), f3l.Registry(server.url)),
            "release": lambda own: (pause(), own.release(build(a=count(7)))),
            "rollback": lambda own: (pause(), own.rollback("a")),
            "work": lambda own: (pause(), own.work()),
            "serve": lambda own: (pause(), serve(own)),
            "refresh": lambda own: (pause(), engine.refresh()),
        }
        opened = {name: stack.enter_context(f3l.Registry(server.url)) for name in calls}
        engine, watching = serve(opened["refresh"]), serve(registry, watch=0.05, metrics="frozen")
        stack.callback(watching._follower._end)
        pool = stack.enter_context(ThreadPoolExecutor(len(calls)))
        stack.callback(server.thaw)
        stack.callback(frozen.set)
        waits = {name: pool.submit(call, opened[name]) for name, call in calls.items()}
        assert all(ready.acquire(timeout=30) for _ in calls)
        server.freeze()
        frozen.set()

        until(lambda: len(watchdog.limit.__self__._waits) >= 5)
        child = in_child(until, lambda: extract(watching)["a"] == 3, 120)
        assert "a fork goes ahead" not in caplog.text

        def have_given_up():
            skip_ahead(postgres.ANSWER_SECONDS)
            return all(wait.done() for wait in waits.values()) and "still serving plan 1" in caplog.text

        until(have_given_up, 60)
        said = {name: wait.exception() for name, wait in waits.items()}
        assert {name: type(error) for name, error in said.items()} == dict.fromkeys(calls, f3l.RegistryError)
        for name in ("query", "rows", "commit", "undo"):
            assert "did not answer within 70 s" in str(said[name])
        assert [name for name in calls if "may have been made" in str(said[name])] == ["commit"]
        until(lambda: REGISTRY.get_sample_value("f3l_refresh_failures_total", {"engine": "frozen"}))
        assert extract(watching)["a"] == 1
        status = run("status", "--registry", server.url)
        assert status.status == 1 and "timeout" in status.err

        server.thaw()
        assert states(opened["release"].release(build(a=count(7)))) == {"a": "live"}
        until(lambda: extract(watching)["a"] == 3)
        child.join(30)
        assert child.exitcode == 0
