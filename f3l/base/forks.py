"""Work that a fork must not cut in half, and work that a child must take up again.

A child has only the thread that forked. What another thread held stays held there for ever: a lock, or
SQLite's record of the file locks that this process has. Where the child can't start afresh, a fork waits for
such work to end. It must never wait for a server.

An import holds its module's lock, so a fork also waits for those that a call of f3l has led to. They are
found on the threads' stacks, since many are a library's: pyarrow imports pandas when it first reads a list.
"""

from __future__ import annotations

import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_LONGEST_WAIT = 10.0  # seconds: a hung disk must not hang the host program's fork
_GLANCE = 0.01  # seconds between looks at the imports

# Since `logging` is imported first, a fork takes its lock only after our wait, for work that may need it.
_log = logging.getLogger("f3l.fork")

_changed = threading.Condition()
_inside: set[int] = set()
_forking: set[int] = set()
_resumed: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


@contextmanager
def no_fork() -> Iterator[None]:
    """Any number of threads may be inside at once, and each may nest it."""
    thread = threading.get_ident()
    if thread in _inside:
        yield
        return
    try:
        # No lock is needed: this notes the thread before it looks for a fork, and a fork does the reverse.
        _inside.add(thread)
        if _forking and not _is_importing(sys._getframe()):  # noqa: SLF001
            with _changed:
                _inside.discard(thread)
                _changed.notify_all()
                _changed.wait_for(lambda: not _forking - {thread})
                _inside.add(thread)
        yield
    finally:
        _inside.discard(thread)
        if _forking:
            with _changed:
                _changed.notify_all()


def after_fork(owner: T, resume: Callable[[T], None]) -> None:
    """While the owner lives, each forked child calls `resume(owner)`, to start its threads again.

    Owners resume in the order in which they came.
    """
    _resumed[owner] = resume


def _is_importing(frame: FrameType | None) -> bool:
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] != "f3l":
        frame = frame.f_back
    return frame is not None


def _others_are_clear(thread: int) -> bool:
    if _inside - {thread}:
        return False
    frames = _stacks()
    frames.pop(thread, None)  # this frame, which would then refer to itself
    return not any(map(_is_importing, frames.values()))


def _stacks() -> dict[int, FrameType]:
    """Python 3.11 can deadlock if it collects garbage within this one call (CPython's gh-106883)."""
    may_collect = sys.version_info < (3, 12) and gc.isenabled()
    try:
        if may_collect:
            gc.disable()
        return sys._current_frames()  # noqa: SLF001
    finally:
        if may_collect:
            gc.enable()


def _before() -> None:
    thread, deadline = threading.get_ident(), time.monotonic() + _LONGEST_WAIT
    with _changed:
        _forking.add(thread)
        while time.monotonic() < deadline:
            if _others_are_clear(thread):
                return
            _changed.wait(_GLANCE)
    _log.warning(
        "a fork goes ahead after waiting %g s for other threads: its child can't use what they are using",
        _LONGEST_WAIT,
    )


def _in_parent() -> None:
    with _changed:
        _forking.discard(threading.get_ident())
        _changed.notify_all()


def _in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _inside.intersection_update({threading.get_ident()})
    _forking.clear()
    for owner, resume in list(_resumed.items()):
        try:
            resume(owner)
        except Exception:  # as when the system has no more threads: the others must still free their locks
            _log.exception("a forked child could not take up the work of its %s", type(owner).__name__)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
