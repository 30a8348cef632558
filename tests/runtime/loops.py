"""What tests of coroutines share. Events order every step: a time limit only ends a failure."""

import asyncio
import threading

import pytest

import f3l
from f3l.stores import workers

warnings_fail = pytest.mark.filterwarnings(
    "error::RuntimeWarning",
    "error::pytest.PytestUnraisableExceptionWarning",
    "error::pytest.PytestUnhandledThreadExceptionWarning",
)

PATIENCE = 30  # seconds


class Gate:
    """Holds the workers that pass it until it is opened. Make it on the loop."""

    def __init__(self):
        self.loop = asyncio.get_running_loop()
        self.arrivals = asyncio.Semaphore(0)
        self.opened = threading.Event()

    def hold(self):
        if not self.opened.is_set():
            self.loop.call_soon_threadsafe(self.arrivals.release)
            assert self.opened.wait(PATIENCE)


@pytest.fixture(autouse=True)
def pool(monkeypatch):
    monkeypatch.setattr(workers, "_pool", workers._Pool())
    return workers._pool


def run(coroutine):
    """Fails on what the loop would only log, such as an error in a callback."""
    complaints = []

    async def watched():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: complaints.append(context))
        async with asyncio.timeout(PATIENCE):
            return await coroutine

    result = asyncio.run(watched())
    assert complaints == []
    return result


def down(_):
    try:
        raise OSError("refused")
    except OSError as error:
        raise f3l.StoreError("it is down") from error
