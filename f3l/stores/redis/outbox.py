"""How a change to several shards of a cluster gets to all of them, though no script may span two.

One script in shard 0 commits the change, gives it a rising *ticket*, and leaves a *parcel* for each other
shard in the source's *outbox*. A shard notes the last ticket that it took, and ignores any up to that. So
anyone may deliver a parcel, once the shard has all earlier ones. Only then does it leave the outbox.
"""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from f3l.stores.protocol import StoreError
from f3l.stores.redis import scripts
from f3l.stores.redis.cluster import Cluster, Job, Outcome, Server, replies_of
from f3l.stores.redis.connection import WRITE_SECONDS, packed
from f3l.stores.redis.scripts import Copy, Share
from f3l.stores.redis.shard import Shard
from f3l.stores.shared.deadline import Deadline

_PATIENCE_SECONDS = 0.2  # for a parcel's own writer to deliver it
_FAVOUR_SECONDS = 0.5  # for a round trip to a shard that this writer does not need

Tickets = dict[int, list[int]]  # by shard, in order


def parcel_of(content: Share | Copy) -> bytes:
    return msgspec.msgpack.encode(content)


def tickets_in(fields: Iterable[bytes]) -> Tickets:
    tickets: Tickets = {}
    for number, ticket in sorted(tuple(map(int, field.split(b":"))) for field in fields):
        tickets.setdefault(number, []).append(ticket)
    return tickets


class Outbox:
    """A source's, for the time of one call."""

    def __init__(self, servers: Server | Cluster, shards: Sequence[Shard]) -> None:
        self._servers, self._shards = servers, shards
        self._home = shards[0]

    def deliver(
        self, ticket: int, first: int, contents: Mapping[int, Share | Copy], earlier: Tickets
    ) -> dict[int, list[int]]:
        """A change that was just staged, and all before it. Gives the tails' lengths, where known."""
        faults = self._catch_up({it: earlier[it] for it in contents if it in earlier}, _PATIENCE_SECONDS)
        jobs = {
            number: scripts.deliver(self._shards[number], ticket, first, content)
            for number, content in contents.items()
            if number not in faults
        }
        replies = self._run(jobs, faults)
        self._unstage([(number, ticket) for number in replies])
        others = {number: tickets for number, tickets in earlier.items() if number not in contents}
        self._catch_up(others, _PATIENCE_SECONDS, is_favour=True)
        _raise_any(faults)
        return {number: reply for number, reply in replies.items() if reply != scripts.FAILED}

    def settle(self, needed: Collection[int]) -> None:
        """Delivers all that is staged. Only a shard that is needed can make it fail."""
        tickets = tickets_in(self._ask(b"HKEYS", self._home.outbox))
        faults = self._catch_up({it: tickets[it] for it in tickets if it in needed}, _PATIENCE_SECONDS)
        others = {it: tickets[it] for it in tickets if it not in needed}
        self._catch_up(others, _PATIENCE_SECONDS, is_favour=True)
        _raise_any(faults)

    def _catch_up(self, tickets: Tickets, patience: float, is_favour: bool = False) -> dict[int, StoreError]:
        """Waits while others deliver these, and takes over where they stop. Gives the shards that failed."""
        faults: dict[int, StoreError] = {}
        waiting = dict(tickets)
        done: list[tuple[int, int]] = []
        moved = dict.fromkeys(waiting, time.monotonic())
        pause = 0.0005
        while waiting:
            gets = {it: _job(self._shards[it], b"GET", self._shards[it].delivered) for it in waiting}
            left = {}
            for number, reply in self._run(gets, faults, is_favour).items():
                last = int(reply or 0)
                done += [(number, it) for it in waiting[number] if it <= last]
                if later := [it for it in waiting[number] if it > last]:
                    left[number] = later
                    if len(later) < len(waiting[number]):
                        moved[number] = time.monotonic()
            stalled = {it: left[it] for it in left if time.monotonic() - moved[it] >= patience}
            done += self._take_over(stalled, faults, is_favour)
            if waiting := {it: left[it] for it in left if it not in stalled}:
                ahead = max(map(len, waiting.values()))  # asking often would slow those who are ahead
                time.sleep(min(pause * ahead**2, _PATIENCE_SECONDS / 4))
                pause = min(pause * 1.5, 0.004)
        self._unstage(done)  # a writer may have died between delivering and this
        return faults

    def _take_over(
        self, tickets: Tickets, faults: dict[int, StoreError], is_favour: bool
    ) -> list[tuple[int, int]]:
        """A parcel that has left the outbox was delivered, even if a failover has lost it since."""
        done = []
        for turn in range(max(map(len, tickets.values()), default=0)):
            due = {it: own[turn] for it, own in tickets.items() if turn < len(own) and it not in faults}
            if not due:
                break
            parcels = self._ask(b"HMGET", self._home.outbox, *[b"%d:%d" % it for it in due.items()])
            jobs = {
                number: scripts.deliver(self._shards[number], ticket, *_opened(parcel))
                for (number, ticket), parcel in zip(due.items(), parcels, strict=True)
                if parcel is not None
            }
            done += [(number, due[number]) for number in self._run(jobs, faults, is_favour)]
        return done

    def _unstage(self, done: Sequence[tuple[int, int]]) -> None:
        if done:
            self._ask(b"HDEL", self._home.outbox, *[b"%d:%d" % it for it in done])

    def _ask(self, *command: bytes) -> Any:
        (outcome,) = self._servers.run([_job(self._home, *command)], Deadline(WRITE_SECONDS))
        return replies_of(outcome)[0]

    def _run(
        self, jobs: Mapping[int, Job], faults: dict[int, StoreError], is_favour: bool = False
    ) -> dict[int, Any]:
        """Gives the reply of each shard that gave one, and adds the others to `faults`."""
        outcomes: list[Outcome] = []
        if jobs:
            deadline = Deadline(_FAVOUR_SECONDS if is_favour else WRITE_SECONDS)
            outcomes = self._servers.run(list(jobs.values()), deadline, is_hurried=is_favour)
        by_shard = dict(zip(jobs, outcomes, strict=True))
        faults |= {number: it for number, it in by_shard.items() if isinstance(it, StoreError)}
        return {number: it[0] for number, it in by_shard.items() if not isinstance(it, StoreError)}


def _job(shard: Shard, *command: bytes) -> Job:
    return Job(shard.slot, [packed(*command)])


def _opened(parcel: bytes) -> tuple[int, Share | Copy]:
    first, _, body = parcel.partition(b":")
    try:
        parts = msgspec.msgpack.decode(body)
        is_copy = len(parts) == len(Copy._fields)
        return int(first), msgspec.convert(parts, Copy) if is_copy else msgspec.convert(parts, Share)
    except (ValueError, TypeError):
        raise StoreError("a change that was left unfinished in Redis is damaged") from None


def _raise_any(faults: Mapping[int, StoreError]) -> None:
    for fault in faults.values():
        raise StoreError(f"{fault}; the change is kept, and the next write will finish it")
