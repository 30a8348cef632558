"""How a key's events are stored: as a tail, a head, and a forest of nodes over blocks.

An append only adds a block to the key's *tail*. Now and then a writer moves the tail into the *head*, which
has the newest events as one block and lists the *branches* that have the rest. A branch of level 0 is a
*leaf*, a block. One above is a *node*, which lists a few branches of the level below and has a *tile*: the
summaries of all their events. Leaves and nodes are named by their events, and so never change.
"""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from f3l._engine import core
from f3l.base.words import show
from f3l.stores.protocol import Damaged

MARK_BYTES, mark_of = core.MARK_BYTES, core.mark_of
branch_item, tile_item = core.branch_item, core.tile_item
MOST_LEVELS = 40

Int = Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 52)]  # so that a node's totals can be stored
Flaw = tuple[str, str, Int, Int, str]  # a column, its declared type, the newest and oldest time, and a cause

_FRAME = struct.Struct("<II")  # the size of some MessagePack, and its CRC-32


class Sizes(NamedTuple):
    """None of this changes a value. Tests set it low, so that a few events make a deep tree."""

    leaf: int = 512  # events; one that late events make twice as large is split
    fan: int = 4  # branches of a node, likewise
    tail: int = 2048  # bytes, from which a tail is moved into its head
    variants: int = 256  # that a tile keeps of one expression


class Branch(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Some of a key's events, which lie together in the order of time and then of serial."""

    id: Annotated[bytes, msgspec.Meta(min_length=9, max_length=9)]  # its level, and its events' digest
    events: Count
    size: Count  # in bytes, of its leaves
    newest: Int
    newest_serial: Int
    oldest: Int
    oldest_serial: Int

    @property
    def level(self) -> int:
        return self.id[0]

    @property
    def digest(self) -> int:
        return int.from_bytes(self.id[1:])


class Head(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The digest and the last serial are of the block's events too. Branches run from the newest."""

    branches: tuple[Branch, ...] = ()
    digest: Annotated[int, msgspec.Meta(ge=0)] = 0
    last_serial: Int = -(1 << 63)
    reserved_until: Int = 0  # a writer has a long change under way, so that tails should wait


class Tile(NamedTuple):
    """`tables` is for the core. `flaws` says which events didn't fit a type, and were summarised as nulls."""

    flaws: tuple[Flaw, ...]
    tables: bytes


NO_HEAD = Head()

_encode = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(Head).decode
_decode_node = msgspec.msgpack.Decoder(tuple[Branch, ...]).decode
_decode_tile = msgspec.msgpack.Decoder(tuple[tuple[Flaw, ...], bytes]).decode


def branch_id(level: int, digest: int) -> bytes:
    return bytes([level]) + (digest % (1 << 64)).to_bytes(8)


def over(children: Sequence[Branch]) -> Branch:
    first, last = children[0], children[-1]
    id_ = branch_id(first.level + 1, sum(child.digest for child in children))
    totals = sum(child.events for child in children), sum(child.size for child in children)
    return Branch(id_, *totals, first.newest, first.newest_serial, last.oldest, last.oldest_serial)


def new_mark() -> bytes:
    """A head and its tail start with one mark. Its last bit is set, as that of a base never is."""
    return os.urandom(MARK_BYTES - 1) + b"\xff"


def dump_head(mark: bytes, head: Head, block: bytes) -> bytes:
    return mark + _framed(head) + block


def load_head(data: bytes, tail: bytes) -> tuple[Head, bytes]:
    """The head and its block, either of which may be empty. Raises `Damaged`."""
    if data[:MARK_BYTES] != mark_of(tail):
        raise Damaged
    if not data:
        return NO_HEAD, b""
    head, end = _unframed(data, MARK_BYTES, _decode_head)
    _check_order(head.branches)
    if end >= len(data) and head.digest != sum(it.digest for it in head.branches) % (1 << 64):
        raise Damaged  # its block was cut off
    return head, data[end:]


def dump_node(children: Sequence[Branch]) -> bytes:
    return _framed(children)


def load_node(data: bytes, branch: Branch) -> tuple[Branch, ...]:
    children: tuple[Branch, ...] = _unframed(data, 0, _decode_node)[0]
    _check_order(children)
    if not children or any(it.level != branch.level - 1 for it in children):
        raise Damaged
    # A writer may have cut the same events into other leaves since the branch was read.
    if msgspec.structs.replace(over(children), size=branch.size) != branch:
        raise Damaged
    return children


def dump_tile(tile: Tile) -> bytes:
    return _framed(tile)


def load_tile(data: bytes) -> Tile:
    """An earlier writer counted a column that events lack as a flaw. Its summaries are right as they are."""
    flaws, tables = _unframed(data, 0, _decode_tile)[0]
    return Tile(tuple([it for it in flaws if not it[4].endswith(f" has no column {show(it[0])}")]), tables)


def _check_order(branches: Sequence[Branch]) -> None:
    after: tuple[int, int] = 1 << 63, 0
    for it in branches:
        oldest = it.oldest, it.oldest_serial
        if not after > (it.newest, it.newest_serial) >= oldest or it.id[0] > MOST_LEVELS:
            raise Damaged
        after = oldest


def _framed(value: object) -> bytes:
    data = _encode(value)
    return _FRAME.pack(len(data), zlib.crc32(data)) + data


def _unframed(data: bytes, start: int, decode: Any) -> tuple[Any, int]:
    try:
        size, checksum = _FRAME.unpack_from(data, start)
        end = start + _FRAME.size + size
        if zlib.crc32(framed := data[start + _FRAME.size : end]) == checksum:
            return decode(framed), end
    except (struct.error, msgspec.DecodeError, ValueError, RecursionError):
        pass
    raise Damaged
