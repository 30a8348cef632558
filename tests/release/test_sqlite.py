"""An SQLite registry whose writer is killed or stuck, and a process that may only read it."""

import contextlib
import logging
import multiprocessing
import os
import signal
import sqlite3
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import f3l
from f3l.base import forks
from tests.release.support import build, count, in_child, statements, states, until
from tests.release.test_serving import extract, serve

pytestmark = pytest.mark.slow

NOBODY = 65534


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # another user can't reach pytest's folders
        path = Path(folder) / "registry.db"
        f3l.Registry(path).release(build(a=count(2)))
        yield path


def answer_of(call, user=None):
    """What the call gives in a child, or its error's message."""
    here, there = multiprocessing.Pipe()

    def child():
        if user is not None and os.getuid() == 0:  # whom no mode binds
            os.setgroups([])
            os.setgid(user)
            os.setuid(user)
        try:
            there.send(call())
        except f3l.RegistryError as error:
            there.send(str(error))

    process = in_child(child)
    process.join(60)
    assert process.exitcode == 0
    return here.recv()


def with_rights(path, call, *, file=0o444, journal=0o444, folder=0o555):
    modes = {path: file, Path(f"{path}-journal"): journal, path.parent: folder}
    modes = {place: mode for place, mode in modes.items() if place.exists()}
    for place, mode in modes.items():
        place.chmod(mode)
    try:
        return answer_of(call, NOBODY)
    finally:
        for place in reversed(modes):
            with contextlib.suppress(FileNotFoundError):
                place.chmod(0o700)


def kill_a_writer(path):
    def write():
        with f3l.Registry(path)._db.write() as connection:
            connection.exec_driver_sql("PRAGMA cache_size = 1")  # so that the change reaches the file
            connection.exec_driver_sql("DELETE FROM f3l_live")
            connection.exec_driver_sql("UPDATE f3l_versions SET config = zeroblob(200000)")
            os.kill(os.getpid(), signal.SIGKILL)

    in_child(write).join()
    assert os.path.getsize(f"{path}-journal") > 512


@pytest.mark.parametrize(
    "rights",
    [{}, {"file": 0o666}, {"file": 0o666, "journal": 0o666}, {"journal": 0}],
    ids=["none", "file", "file and journal", "unreadable journal"],
)
def test_after_a_killed_writer_a_reader_serves_on_and_says_what_to_do(path, rights, run):
    engine = serve(f3l.Registry(path))
    kill_a_writer(path)

    def refresh():
        with pytest.raises(f3l.RegistryError, match="a writer was killed"):
            engine.refresh()
        assert extract(engine)["a"] == 1
        f3l.Registry(path)

    assert f"Run `f3l status --registry {path}` as a user who can write" in with_rights(
        path, refresh, **rights
    )
    assert run("status", "--registry", str(path)).status == 0
    assert with_rights(path, lambda: extract(serve(f3l.Registry(path)))["a"]) == 1


def test_each_missing_right_is_named(path):
    def live():
        return list(f3l.Registry(path, create=False).live())

    def roll_back():
        f3l.Registry(path).rollback("a")

    for rights in ({}, {"file": 0o666}, {"folder": 0o777}):
        assert with_rights(path, live, **rights) == ["a"]
        assert "needs the right to write the file and its folder" in with_rights(path, roll_back, **rights)
    for rights in ({"file": 0}, {"folder": 0}):
        assert "lacks the right to read it" in with_rights(path, live, **rights)
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.execute("PRAGMA journal_mode = WAL")
    assert "PRAGMA journal_mode = DELETE" in with_rights(path, live)
    registry = f3l.Registry(path)
    path.unlink()
    assert "its file has gone" in answer_of(registry.live)


def test_waiting_for_a_stuck_writer_holds_no_fork(path, caplog):
    registry, (here, there) = f3l.Registry(path), multiprocessing.Pipe()

    def hold():
        other = sqlite3.connect(path, isolation_level=None)
        other.execute("BEGIN EXCLUSIVE")
        there.send("held")
        there.recv()

    holder = in_child(hold)
    here.recv()
    with ThreadPoolExecutor(2) as pool, statements(registry) as seen:
        reading, writing = pool.submit(registry.live), pool.submit(registry.release, build(b=count(2)))
        until(lambda: seen)
        child = in_child(lambda: registry.release(build(c=count(2))))
        here.send("go")
        assert "a" in reading.result() and states(writing.result()) == {"b": "live"}
    holder.join()
    child.join()
    assert list(registry.live()) == ["a", "b", "c"]
    assert "a fork goes ahead" not in caplog.text


def test_a_child_whose_fork_gave_up_waiting_says_so_at_once(path, monkeypatch, caplog):
    monkeypatch.setattr(forks, "_LONGEST_WAIT", 0.05)
    registry, began, forked = f3l.Registry(path), threading.Event(), threading.Event()

    def write():
        with registry._db.write():
            began.set()
            forked.wait()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        began.wait()
        try:
            assert "forked during a long read or write" in answer_of(lambda: f3l.Registry(path))
        finally:
            forked.set()
    assert [it[:2] for it in caplog.record_tuples] == [("f3l.fork", logging.WARNING)]
    assert answer_of(lambda: list(registry.live())) == ["a"]
