"""Runs a model's test: no shell, a time limit, and bounded output."""

from __future__ import annotations

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence

from f3l.base.forks import no_fork
from f3l.base.words import show

MOST_OUTPUT = 16 << 10  # bytes kept, from the end

_GLANCE = 0.05  # seconds between looks at the clock and at `stop`


class Stopped(Exception):
    """The command was ended early, and so gave no verdict."""


def run(
    arguments: Sequence[str], environment: Mapping[str, str], limit: float, stop: threading.Event
) -> tuple[str | None, str]:
    """How it failed, or None, and what it printed. Whatever it started in its process group ends with it."""
    try:
        with no_fork():  # a child would inherit a pipe whose end `Popen` waits for
            process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=environment,
                start_new_session=True,
            )
    except OSError as error:
        return f"can't start {show(arguments[0])}: {error.strerror}", ""
    output = bytearray()
    with process:
        try:
            status = _watch(process, output, time.monotonic() + limit, stop)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    text = ("…" if len(output) > MOST_OUTPUT else "") + output[-MOST_OUTPUT:].decode(errors="replace")
    if status is None:
        return f"ran out of time after {limit:g} s", text
    if status < 0:
        return f"was killed by signal {-status}", text
    return (f"exited {status}" if status else None), text


def _watch(
    process: subprocess.Popen[bytes], output: bytearray, deadline: float, stop: threading.Event
) -> int | None:
    """Its exit status, or None at the deadline. A child that keeps the pipe open is not waited for."""
    assert process.stdout is not None
    pipe = process.stdout.fileno()
    with selectors.DefaultSelector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        while True:
            status = process.poll()  # before the read, which then gets the last of its output
            if not selector.get_map():
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_GLANCE)
            elif selector.select(_GLANCE if status is None else 0):
                data = os.read(pipe, 1 << 20)
                output += data
                del output[: -MOST_OUTPUT - 1]
                if not data:
                    selector.unregister(pipe)
            if status is not None or time.monotonic() >= deadline:
                return process.poll()
            if stop.is_set():
                raise Stopped
