"""One round trip to several servers at once, in which none waits for another."""

from __future__ import annotations

import contextlib
import select
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from f3l.stores.redis.connection import Link, Packed, Session
from f3l.stores.shared.deadline import Deadline

_FITS_BYTES = 16 << 10  # in a socket's buffer, so that sending can't wait for a server that hangs
_GRACE_SECONDS = 0.02  # to read an answer that has arrived, after another server has used up the time


def ask(link: Link, commands: Sequence[Packed], deadline: Deadline) -> list[Any]:
    """Each command gets its reply, or a `StoreError`."""
    if deadline <= time.monotonic():  # trying would cost a good connection
        return [link.error(TimeoutError(), deadline)] * len(commands)
    with link.session(deadline) as session:
        return session.try_each(commands)


def ask_all(asks: Mapping[Link, Sequence[Packed]], deadline: Deadline) -> dict[Link, list[Any]]:
    """Whatever could block before the answer, such as connecting, gets a thread."""
    if len(asks) == 1 or deadline <= time.monotonic():
        return {link: ask(link, commands, deadline) for link, commands in asks.items()}
    replies: dict[Link, list[Any]] = {}
    threads = []

    def aside(link: Link) -> None:
        def run() -> None:
            replies[link] = ask(link, asks[link], deadline)

        thread = threading.Thread(target=run, name="f3l-ask", daemon=True)
        try:
            thread.start()
            threads.append(thread)
        except RuntimeError:
            run()

    with contextlib.ExitStack() as stack:
        waiting: dict[int, tuple[Link, Session]] = {}
        poll = select.poll()
        for link, commands in asks.items():
            session = stack.enter_context(link.session(deadline))
            descriptor = session.send(commands) if sum(map(len, commands)) <= _FITS_BYTES else None
            if descriptor is None:
                aside(link)
            else:
                waiting[descriptor] = link, session
                poll.register(descriptor, select.POLLIN)
        while waiting:
            ready = [it for it, _ in poll.poll(max(deadline - time.monotonic(), 0) * 1000)]
            for descriptor in ready or list(waiting):
                poll.unregister(descriptor)
                link, session = waiting.pop(descriptor)
                until = max(deadline, time.monotonic() + _GRACE_SECONDS) if ready else deadline
                if (answer := session.receive(len(asks[link]), until)) is None:
                    aside(link)
                else:
                    replies[link] = answer
    for thread in threads:
        thread.join()
    return replies
