"""The Lua scripts that change a shard, each with the function that lays out its keys and arguments.

A script with a `#!lua` line is refused whole by a full server, unless it has the flag `allow-oom`.
"""

from __future__ import annotations

import functools
import itertools
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from f3l.stores.redis.cluster import Job
from f3l.stores.redis.connection import packed
from f3l.stores.redis.shard import Shard, last_second
from f3l.stores.shared.medium import (
    BASE_PRIME,
    ERASURES,
    MOST_KEPT,
    NAME_BYTES,
    Cause,
    Piece,
    Rewrite,
    index_of,
)

START = b"0-0"  # an empty log's position
MOST_STAGED = 1024  # parcels in a source's outbox
FAILED, CROWDED = 0, 1  # what a script gives that has done nothing; else it gives a list

# The fewest arguments of each command that a script may use, where that is not 1.
_ARGUMENTS = {b"TIME": 0, b"XADD": 4}
_ARGUMENTS |= dict.fromkeys(b"APPEND HDEL HMGET INCRBY SET ZREM ZSCORE".split(), 2)
_ARGUMENTS |= dict.fromkeys(b"GETRANGE HSET HSETNX ZADD ZRANGE ZREMRANGEBYLEX ZREMRANGEBYRANK".split(), 3)
_CHECKS = b"""
for _, it in ipairs({%b}) do
  if not redis.acl_check_cmd(unpack(it)) then
    return redis.error_reply('NOPERM this user may not run ' .. it[1] .. ': allow it in the ACL')
  end
end
"""

# Scripts take their keys and arguments in order, with `key` and `argument`.
_COMMON = b"""
local call, keys_taken, arguments_taken = redis.call, 0, 0
local function key()
  keys_taken = keys_taken + 1
  return KEYS[keys_taken]
end
local function argument()
  arguments_taken = arguments_taken + 1
  return ARGV[arguments_taken]
end
local function digits(number) return string.format('%.0f', number) end
local function set(place, value)
  if value == '' then call('DEL', place) else call('SET', place, value) end
end
local function holds(place, expected)
  local value = call('GET', place)
  return (value and '=' .. value or '') == expected
end
"""

# A position is the weight of all entries so far and a random number, which tells a lost history from the
# present one. An entry names the position before it.
_LOG = b"""
local function log(cause, names)
  local stream, last, least, random = key(), key(), tonumber(argument()), argument()
  local before = call('GET', last)
  if not before then call('DEL', stream) before = '0-0' end
  local weight = tonumber(string.match(before, '^%%d+')) + math.max(#names, least)
  local position, oldest = digits(weight) .. '-' .. random, digits(math.max(weight - %d * least + 1, 0))
  call('XADD', stream, 'MINID', oldest, position, cause .. before, names)
  call('SET', last, position)
  return position
end
""" % (MOST_KEPT,)

# Lua's stack holds 8,000 values, so a long run of one index's keys comes as several.
_RUN = 1000
_ADD = b"""
local function add(first)
  local names, lengths = argument(), {}
  if names == '' then return lengths end
  log('0', names)
  local serial = struct.pack('<I4I2I2', first %% 2^32, math.floor(first / 2^32), first %% %d + 1)
  while #lengths * %d < #names do
    local directory, count = key(), tonumber(argument())
    call('ZADD', directory, 'LT', unpack(ARGV, arguments_taken + 1, arguments_taken + 2 * count))
    arguments_taken = arguments_taken + 2 * count
    local done = #lengths
    for i = 1, count do
      lengths[done + i] = call('APPEND', KEYS[keys_taken + i], serial .. ARGV[arguments_taken + i])
    end
    keys_taken, arguments_taken = keys_taken + count, arguments_taken + count
  end
  return lengths
end
""" % (BASE_PRIME, NAME_BYTES)

# Tickets follow the clock, so that a replica which missed some never gives one out again.
_STAGE = b"""
local function stage(first)
  local outbox, last = KEYS[#KEYS], KEYS[#KEYS - 1]
  local earlier, now = call('HKEYS', outbox), call('TIME')
  local ticket = digits(math.max(now[1] * 1e6 + now[2], (call('GET', last) or 0) + 1))
  call('SET', last, ticket)
  for _ = 1, tonumber(argument()) do
    call('HSET', outbox, argument() .. ':' .. ticket, digits(first) .. ':' .. argument())
  end
  return ticket, earlier
end
"""
_STAGE_NOTHING = b"local function stage() return '', call('HKEYS', KEYS[#KEYS]) end\n"
_CROWDING = b"local function is_crowded() return call('HLEN', KEYS[#KEYS]) >= %d end\n" % MOST_STAGED

_APPEND = b"""
local definition, receipt, serial, receipts = key(), key(), key(), key()
if not holds(definition, argument()) or not holds(receipt, argument()) then return 0 end
local value, events, member, last_second = argument(), argument(), argument(), argument()
if is_crowded() then return 1 end
local first = tonumber(call('GET', serial) or 0)
local lengths = add(first)
call('INCRBY', serial, events)
set(receipt, value)
if last_second == '' then call('ZREM', receipts, member) else call('ZADD', receipts, last_second, member) end
local ticket, earlier = stage(first)
return {ticket, earlier, first, lengths}
"""

_DEFINE = b"""
if not holds(KEYS[1], argument()) then return 0 end
if is_crowded() then return 1 end
for _ = 1, #KEYS - 2 do set(key(), argument()) end
local ticket, earlier = stage(0)
return {ticket, earlier, 0, {}}
"""

_FORGET = b"""
for i = 2, #KEYS do
  if tonumber(redis.call('ZSCORE', KEYS[1], ARGV[i]) or ARGV[1]) < tonumber(ARGV[1]) then
    redis.call('DEL', KEYS[i])
    redis.call('ZREM', KEYS[1], ARGV[i])
  end
end
"""

_DELIVER = b"""
local delivered, ticket, first = key(), argument(), argument()
if tonumber(call('GET', delivered) or 0) >= tonumber(ticket) then return 0 end
local lengths = {}
if first == '' then set(key(), argument()) else lengths = add(tonumber(first)) end
call('SET', delivered, ticket)
return lengths
"""

_REWRITE = b"""
if not holds(key(), argument()) then return 0 end
local cause, names, erasures, rewrites = argument(), argument(), key(), {}
for i = 1, #names / %d do
  local head, tail, head_was, tail_was = key(), key(), argument(), argument()
  if call('GETRANGE', head, 0, math.max(#head_was - 1, 0)) ~= head_was then return 0 end
  local present = call('GET', tail) or ''
  if string.sub(present, 1, #tail_was) ~= tail_was then return 0 end
  rewrites[i] = {head, tail, string.sub(present, #tail_was + 1)}
end
if names == '' then return {} end
local position = log(cause, names)
if cause == '%d' then call('SET', erasures, position) end
for _, rewrite in ipairs(rewrites) do
  local head, tail, added = unpack(rewrite)
  set(head, argument())
  set(tail, argument() .. added)
  local directory, score, member = key(), argument(), argument()
  if added ~= '' then
    if score ~= '' then call('ZADD', directory, 'LT', score, member) end
  elseif score ~= '' then
    call('ZADD', directory, score, member)
  else
    call('ZREM', directory, member)
  end
  for _ = 1, tonumber(argument()) do set(key(), argument()) end
end
return {}
""" % (NAME_BYTES, Cause.ERASED)


class Share(NamedTuple):
    """The keys of a piece that lie in one shard, in the order of their names."""

    names: list[bytes]
    blocks: list[bytes]
    scores: list[int]


class Copy(NamedTuple):
    """A definition, for the item of this name in one shard."""

    item: bytes
    definition: bytes


def append(shard: Shard, definition: bytes, piece: Piece, own: Share, parcels: Mapping[int, bytes]) -> Job:
    """Adds shard 0's own share and stages the others'. Gives the ticket, the outbox's fields from before, the
    first serial number and the tails' lengths."""
    receipt, key = piece.receipt, shard.item(piece.receipt.item)
    keys = [shard.definition, key, shard.serial, shard.receipts]
    arguments = [_expected(definition), _expected(receipt.was), receipt.value, b"%d" % piece.events]
    arguments += shard.member_for(key), b"" if receipt.seconds is None else last_second(receipt.seconds)
    _add(shard, own, keys, arguments)
    stage, later = _stage(shard, parcels, keys, arguments)
    return _job(shard, whole((_COMMON, _LOG, _ADD, stage, _CROWDING, _APPEND), True, later), keys, arguments)


def define(
    shard: Shard,
    was: bytes | None,
    definition: bytes,
    items: Mapping[bytes, bytes],
    parcels: Mapping[int, bytes],
) -> Job:
    """Gives what `append` does. A full server takes it, since a shorter retention is a way to make room."""
    values = {shard.definition: b""} | {shard.item(name): value for name, value in items.items()}
    values[shard.definition] = definition
    keys, arguments = list(values), [_expected(was), *values.values()]
    stage, later = _stage(shard, parcels, keys, arguments)
    return _job(shard, whole((_COMMON, stage, _CROWDING, _DEFINE), False, later), keys, arguments)


def probe(shard: Shard) -> Job:
    """Does nothing, but is refused by a node that would refuse a write."""
    return _job(shard, whole((b"return 0",), True), [shard.delivered], [])


def deliver(shard: Shard, ticket: int, first: int, content: Share | Copy) -> Job:
    """Only once the shard has every earlier ticket. A full node takes it, as it is already committed."""
    keys, arguments = [shard.delivered], [b"%d" % ticket]
    if isinstance(content, Copy):
        keys.append(shard.items + content.item)
        arguments += b"", content.definition
    else:
        arguments.append(b"%d" % first)
        _add(shard, content, keys, arguments)
    return _job(shard, whole((_COMMON, _LOG, _ADD, _DELIVER), False), keys, arguments)


def rewrite(shard: Shard, definition: bytes, rewrites: Sequence[Rewrite], cause: Cause) -> Job:
    keys = [shard.definition, shard.item(ERASURES)]
    arguments = [_expected(definition), b"%d" % cause, b"".join([it.name for it in rewrites])]
    for it in rewrites:
        keys += shard.heads + it.name, shard.tails + it.name
        arguments += it.head_was, it.tail_was
    _log(shard, keys, arguments)
    for it in rewrites:
        keys += shard.directory(index_of(it.name)), *map(shard.item, it.nodes)
        score = b"" if it.score is None else b"%d" % it.score
        arguments += it.head, it.tail, score, it.name[2:], b"%d" % len(it.nodes), *it.nodes.values()
    makes_room = all(it.makes_room or not (it.head or it.tail or any(it.nodes.values())) for it in rewrites)
    needs_room = not (cause == Cause.ERASED or makes_room)
    return _job(shard, whole((_COMMON, _LOG, _REWRITE), needs_room), keys, arguments)


def forget(shard: Shard, members: Sequence[bytes], second: bytes) -> Job:
    """Deletes those receipts, unless one has been given more time."""
    keys = [shard.receipts, *[shard.front + it for it in members]]
    return _job(shard, whole((_FORGET,), False), keys, [second, *members])


@functools.cache
def whole(parts: tuple[bytes, ...], needs_room: bool, others: frozenset[bytes] = frozenset()) -> bytes:
    """Redis undoes nothing when a script fails half-way. So this one first sees that the ACL allows each
    command that it names, and the `others`."""
    body = b"".join(parts)
    commands = sorted(others.union(re.findall(rb"call\('([A-Z]+)'", body)))
    samples = b", ".join([b"{'%b'%b}" % (it, b", KEYS[1]" * _ARGUMENTS.get(it, 1)) for it in commands])
    return (b"#!lua" if needs_room else b"#!lua flags=allow-oom") + _CHECKS % samples + body


def _expected(value: bytes | None) -> bytes:
    return b"" if value is None else b"=" + value


def _log(shard: Shard, keys: list[bytes], arguments: list[bytes]) -> None:
    keys += shard.log, shard.end
    arguments += shard.least_weight, b"%d" % secrets.randbits(48)


def _add(shard: Shard, share: Share, keys: list[bytes], arguments: list[bytes]) -> None:
    names, blocks, scores = share
    arguments.append(b"".join(names))
    if names:
        _log(shard, keys, arguments)
    start, tails = 0, shard.tails
    for index, group in itertools.groupby([name[:2] for name in names]):
        end = start + len(list(group))
        while start < end:
            run = slice(start, start := min(start + _RUN, end))
            keys += shard.directory(index_of(index)), *[tails + name for name in names[run]]
            arguments.append(b"%d" % (run.stop - run.start))
            for score, name in zip(scores[run], names[run], strict=True):
                arguments += b"%d" % score, name[2:]
            arguments += blocks[run]


def _stage(
    shard: Shard, parcels: Mapping[int, bytes], keys: list[bytes], arguments: list[bytes]
) -> tuple[bytes, frozenset[bytes]]:
    """Gives the script's part, and the commands that will take the parcels out again."""
    keys += shard.ticket, shard.outbox
    arguments.append(b"%d" % len(parcels))
    for number, parcel in parcels.items():
        arguments += b"%d" % number, parcel
    return (_STAGE, frozenset([b"HDEL", b"HMGET"])) if parcels else (_STAGE_NOTHING, frozenset())


def _job(shard: Shard, script: bytes, keys: list[bytes], arguments: list[bytes]) -> Job:
    """The whole text is sent, so a node that is new or has restarted needs no second round trip."""
    return Job(shard.slot, [packed(b"EVAL", script, b"%d" % len(keys), *keys, *arguments)])
