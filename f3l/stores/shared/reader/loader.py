"""The thread that goes on with the reads that missed their deadline, so that a later request succeeds."""

from __future__ import annotations

import atexit
import threading
import weakref

from f3l.base.forks import after_fork
from f3l.stores.shared.deadline import Deadline
from f3l.stores.shared.medium import Medium
from f3l.stores.shared.reader.fetch import Fetch, Task
from f3l.stores.shared.reader.replica import Cache

_LOADING_SECONDS = 60.0
_STOPPING_SECONDS = 1.0


class Loader:
    """It takes one request's reads at a time. Those that come meanwhile are left to a later request."""

    _fetch: Fetch | None

    def __init__(self, medium: Medium, cache: Cache) -> None:
        self._medium, self._cache = medium, cache
        self._start()
        after_fork(self, Loader._start)
        _loaders.add(self)

    def offer(self, tasks: list[Task]) -> None:
        if self._cache.most_bytes and self._busy.acquire(blocking=False):
            self._fetch = fetch = Fetch(self._medium, self._cache, Deadline(_LOADING_SECONDS))
            try:
                threading.Thread(target=self._load, args=[fetch, tasks], name="f3l-load", daemon=True).start()
            except RuntimeError:  # the system has no more threads
                self._busy.release()

    def wait(self, seconds: float) -> None:
        if self._busy.acquire(timeout=seconds):
            self._busy.release()

    def stop(self) -> None:
        if self._fetch:
            self._fetch.stop()
        self.wait(_STOPPING_SECONDS)

    def _load(self, fetch: Fetch, tasks: list[Task]) -> None:
        try:
            fetch.run(tasks)
            for task in tasks:
                task.finish_partly()
        finally:
            self._busy.release()

    def _start(self) -> None:
        self._busy = threading.Lock()
        self._fetch = None


_loaders: weakref.WeakSet[Loader] = weakref.WeakSet()


@atexit.register
def _stop_all() -> None:
    """A daemon thread that the exit catches inside native code can abort the process."""
    for loader in list(_loaders):
        loader.stop()
