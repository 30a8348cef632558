"""The names under which Redis holds a shard of a source, in format 2.

Each starts with the prefix and a colon, and then never with a quote, as all of format 1's do.
"""

from __future__ import annotations

import base64
import contextlib
import functools
import hashlib
import itertools
import time

from f3l.base.durations import SECOND
from f3l.stores.protocol import StoreError
from f3l.stores.redis.cluster import SLOTS
from f3l.stores.redis.connection import Command
from f3l.stores.redis.keys import RedisKeys
from f3l.stores.shared.medium import DEFINITION, HEAD, TAIL

with contextlib.suppress(ImportError):  # `from f3l import *` must work without it
    import redis.crc

CLUSTER_SHARDS = 16
_STRIDE = SLOTS // CLUSTER_SHARDS
_LEEWAY = 64  # slots, within which a shard lies of its even share


class Shard:
    """An item's key has a colon before its name, and the medium's own keys have a dot."""

    def __init__(self, front: bytes, code: bytes, slot: int, definition: bytes, least_weight: int) -> None:
        self.front, self.slot, self.definition = front, slot, definition
        self.start = start = front + code
        self.least_weight = b"%d" % least_weight  # of an entry of the log, in bytes
        self.items = start + b":"
        self.heads, self.tails = self.items + HEAD, self.items + TAIL
        self.log, self.end = start + b".log", start + b".end"
        self.delivered = start + b".delivered"
        # These are used only in shard 0.
        self.serial, self.ticket, self.outbox = start + b".serial", start + b".ticket", start + b".outbox"
        # Scores each receipt by its last second. A TTL would let a volatile-… policy evict it.
        self.receipts = start + b".receipts"

    def item(self, name: bytes) -> bytes:
        return self.definition if name == DEFINITION else self.items + name

    def member_for(self, receipt: bytes) -> bytes:
        return receipt.removeprefix(self.front)

    def remembering(self, receipt: bytes, seconds: int | None) -> Command:
        """The command that has the receipt at a key kept for so long, or for ever."""
        if seconds is None:
            return "ZREM", self.receipts, self.member_for(receipt)
        return "ZADD", self.receipts, last_second(seconds), self.member_for(receipt)

    def directory(self, index: int) -> bytes:
        return b"%b.keys%d" % (self.start, index)


def last_second(seconds: int) -> bytes:
    return b"%d" % (time.time_ns() // SECOND + seconds)


def only_shard(prefix: str, source: str) -> Shard:
    """That of a source which is or was in format 1, and so lies on one server."""
    return shards_of(prefix, source, False, DEFINITION)[0]


@functools.lru_cache(maxsize=1024)
def shards_of(prefix: str, source: str, is_cluster: bool, definition: bytes) -> list[Shard]:
    """`definition` is the item that stands in for `DEFINITION`."""
    digest = hashlib.sha256(source.encode(errors="surrogatepass")).digest()
    front, code = prefix.encode() + b":", base64.urlsafe_b64encode(digest[:6])
    if not is_cluster:
        usual = RedisKeys(prefix, source).definition.encode()
        key = usual if definition == DEFINITION else front + code + b":" + definition
        return [Shard(front, code, 0, key, 1024)]
    if "{" in prefix:
        raise StoreError("on a cluster the prefix can't hold a {, which would choose the keys' slots")
    first = int.from_bytes(digest[6:8]) % SLOTS
    found: dict[int, Shard] = {}
    for count in itertools.count():
        start = b"%b{%b%x}" % (front, code, count)
        slot = redis.crc.key_slot(start)
        number, past = divmod((slot - first) % SLOTS, _STRIDE)
        if past < _LEEWAY and number not in found:
            found[number] = Shard(front, start[len(front) :], slot, start + b":" + definition, 256)
            if len(found) == CLUSTER_SHARDS:
                break
    return [found[number] for number in range(CLUSTER_SHARDS)]
