"""The threads on which `extract_async` makes blocking calls."""

import asyncio
import gc
import subprocess
import sys
import threading
import weakref

import pytest

import f3l
from f3l.stores import workers
from f3l.stores.workers import on_worker
from tests.runtime.loops import PATIENCE, Gate, down, pool, run, warnings_fail  # noqa: F401

pytestmark = warnings_fail


def test_past_the_limit_calls_queue_and_a_cancelled_one_never_runs(monkeypatch, pool):  # noqa: F811
    monkeypatch.setattr(workers, "_MOST_WORKERS", 1)
    called = []

    async def main():
        gate = Gate()
        first = asyncio.create_task(on_worker(gate.hold))
        dropped, kept = (asyncio.create_task(on_worker(called.append, it)) for it in ("dropped", "kept"))
        await gate.arrivals.acquire()
        dropped.cancel()
        gate.opened.set()
        assert pool.wait_until_idle(PATIENCE)
        await asyncio.wait([first, dropped, kept])

    run(main())
    assert called == ["kept"]


def test_without_a_new_thread_calls_share_those_that_there_are(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    async def main():
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="new thread"):
            patch.setattr(threading.Thread, "start", refuse)
            await on_worker(int)
        gate = Gate()
        first = asyncio.create_task(on_worker(gate.hold))
        await gate.arrivals.acquire()
        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", refuse)
            second = asyncio.create_task(on_worker(int, "3"))
            await asyncio.sleep(0)
        gate.opened.set()
        assert await asyncio.gather(first, second) == [None, 3]

    run(main())


def test_calls_in_a_row_share_a_worker():
    async def main():
        return {await on_worker(threading.current_thread) for _ in range(50)}

    assert len(run(main())) == 1


def test_an_idle_worker_ends(monkeypatch):
    monkeypatch.setattr(workers, "_IDLE_SECONDS", 0)
    for _ in range(2):
        worker = run(on_worker(threading.current_thread))
        worker.join(PATIENCE)
        assert not worker.is_alive()


def test_an_error_makes_no_cycle_that_holds_the_arguments():
    freed = threading.Event()

    async def main():
        argument = threading.Event()
        weakref.finalize(argument, freed.set)
        try:
            await on_worker(down, argument)
        except f3l.StoreError:
            return "raised"

    gc.disable()
    try:
        assert run(main()) == "raised"
        assert freed.wait(PATIENCE)
    finally:
        gc.enable()


def test_a_worker_outlives_its_loop(pool):  # noqa: F811
    async def main():
        gate = Gate()
        task = asyncio.create_task(on_worker(gate.hold))
        await gate.arrivals.acquire()
        return gate, task

    gate, _ = run(main())
    gate.opened.set()
    assert pool.wait_until_idle(PATIENCE)
    assert run(on_worker(int, "3")) == 3


FORK_AND_EXIT = """
import asyncio, os, signal, threading
from f3l.stores.workers import on_worker

async def abandon():
    begun = threading.Event()
    task = asyncio.create_task(on_worker(lambda: (begun.set(), threading.Event().wait())))
    await on_worker(begun.wait)

asyncio.run(abandon())
if not (child := os.fork()):
    signal.alarm(20)
    os._exit(asyncio.run(on_worker(int, "7")))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
"""


@pytest.mark.slow
def test_a_child_has_its_own_workers_and_a_hung_call_does_not_stop_the_exit():
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORK_AND_EXIT]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "7\n", "")
