"""Ends waits on a socket that last too long.

A server's own time limits stop when it freezes, and its host still answers TCP's probes. Neither libpq nor
psycopg limits the wait for a reply, so a thread shuts the socket down, which both take for a lost connection.
"""

from __future__ import annotations

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from f3l.base.forks import after_fork

_GLANCE = 0.25  # seconds between looks at the clock


class Wait:
    """A wait for a reply on a socket, with its deadline.

    It has a descriptor of its own, since the driver may close the other, and any file take its number.
    """

    def __init__(self, descriptor: int, seconds: float) -> None:
        self.seconds = seconds
        self.was_cut = False
        self.socket = socket.socket(fileno=os.dup(descriptor))
        self.renew()

    def renew(self) -> None:
        self.deadline = time.monotonic() + self.seconds


class _Watchdog:
    """The waits that are under way, and a thread that cuts the late ones and ends when there are none."""

    _is_running: bool

    def __init__(self) -> None:
        self._waits: set[Wait] = set()
        self._start()
        after_fork(self, _Watchdog._start)

    @contextmanager
    def limit(self, descriptor: int, seconds: float) -> Iterator[Wait]:
        wait = Wait(descriptor, seconds)
        try:
            with self._lock:
                self._waits.add(wait)
                if not self._is_running:
                    with suppress(RuntimeError):  # there are no more threads, or the interpreter is ending
                        threading.Thread(target=self._watch, name="f3l-watchdog", daemon=True).start()
                        self._is_running = True
            yield wait
        finally:
            with self._lock:
                self._waits.discard(wait)
                wait.socket.close()

    def _watch(self) -> None:
        while True:
            time.sleep(_GLANCE)
            with self._lock:
                if not self._waits:
                    self._is_running = False
                    return
                for wait in self._waits:
                    if wait.deadline <= time.monotonic():
                        wait.was_cut = True
                        with suppress(OSError):  # the other end has closed it
                            wait.socket.shutdown(socket.SHUT_RDWR)

    def _start(self) -> None:
        """Again in a forked child, which must not cut its parent's connections."""
        while self._waits:
            self._waits.pop().socket.close()
        self._lock = threading.Lock()
        self._is_running = False


limit = _Watchdog().limit
