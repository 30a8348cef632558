"""A *lease*: a key that says that some process is at work, and that lapses soon after the process dies.

It only saves work. Two processes that fill the same keys undo each other's long changes, and took eight times
as long as one. Nothing's correctness may rest on it, since a process can stall and then go on.
"""

from __future__ import annotations

import contextlib
import secrets
import threading
from collections.abc import Iterator

from f3l.stores.protocol import StoreError
from f3l.stores.redis.connection import WRITE_SECONDS, Link
from f3l.stores.redis.scripts import whole

_MILLISECONDS = 3000

# Takes or renews it for so many milliseconds, or with 0 gives it back.
_HOLD = b"""
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1
"""


@contextlib.contextmanager
def leased(link: Link, key: str) -> Iterator[bool]:
    """Gives False at once where another has it."""
    token, ended = secrets.token_hex(8), threading.Event()

    def hold(milliseconds: int) -> bool:
        return bool(link.ask(WRITE_SECONDS, ("EVAL", whole((_HOLD,), False), 1, key, token, milliseconds))[0])

    def renew() -> None:
        while not ended.wait(_MILLISECONDS / 4000):
            with contextlib.suppress(StoreError):
                hold(_MILLISECONDS)

    if not hold(_MILLISECONDS):
        yield False
        return
    thread = threading.Thread(target=renew, name="f3l-lease", daemon=True)
    thread.start()
    try:
        yield True
    finally:
        ended.set()
        thread.join()
        with contextlib.suppress(StoreError):
            hold(0)
