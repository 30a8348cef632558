"""Damage to each item of a store in format 2, and the checks that the outcome must pass.

An input is two bytes that choose an item, one of flags, and then changes of four bytes each. *Mended* damage
lies behind checksums that fit it, and may give any value. Plain damage must never give a wrong one.
"""

import contextlib
import functools
import json
import re
import struct
import warnings
import zlib

import pyarrow as pa

import f3l
from f3l._engine import core
from f3l.graph import types
from f3l.stores.local.medium import _keys_of
from f3l.stores.protocol import Damaged
from f3l.stores.shared import layout, source, summaries, tree
from f3l.stores.shared.appends import Appender
from f3l.stores.shared.columns import Columns
from f3l.stores.shared.medium import base_of
from f3l.stores.shared.store import access_of
from tests.graph.sealing import sealed
from tests.stores import sample
from tests.stores.sample import MINUTE, NOW, REQUEST, START, ad, moment
from tests.summaries.conftest import LOW, eager

MENDED = 1
KINDS = ["leaf", "node", "tile", "head", "tail", "definition", "summaries"]
_SOURCES = ["ads", "sales", "shops"]
_TOKEN = re.compile(rb'"[^"]*"|-?[0-9]+|null|true|false|\[\]')
_WORDS = b'null 0 1 -1 2 256 9223372036854775807 [] [[]] [0] "" "bool" "time(ms)" "list[null]" "\\n"'.split()
_PRIMES = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5
_ALL = (1 << 64) - 1


def xxh64(data):
    p1, p2, p3, p4, p5 = _PRIMES

    def turned(number, bits):
        return (number << bits | (number & _ALL) >> 64 - bits) & _ALL

    def mixed(lane, word):
        return turned(lane + word * p2, 31) * p1 & _ALL

    words, whole, total = struct.unpack_from(f"<{len(data) // 8}Q", data), len(data) // 32 * 4, p5
    if whole:
        starts = p1 + p2, p2, 0, -p1
        lanes = [functools.reduce(mixed, words[at:whole:4], start) for at, start in enumerate(starts)]
        total = sum(map(turned, lanes, (1, 7, 12, 18)))
        for lane in lanes:
            total = (total ^ mixed(0, lane)) * p1 + p4
    total += len(data)
    for word in words[whole:]:
        total = turned(total ^ mixed(0, word), 27) * p1 + p4
    rest = data[8 * len(words) :]
    if len(rest) >= 4:
        total, rest = turned(total ^ int.from_bytes(rest[:4], "little") * p1, 23) * p2 + p3, rest[4:]
    for byte in rest:
        total = turned(total ^ byte * p5, 11) * p1
    for shift, prime in ((33, p2), (29, p3), (32, 1)):
        total &= _ALL
        total = (total ^ total >> shift) * prime
    return total


def as_block(body):
    return struct.pack("<II", len(body) + 8, xxh64(body) % (1 << 32)) + body


def as_frame(body):
    return struct.pack("<II", len(body), zlib.crc32(body)) + body


def as_definition(text):
    return text[:-10] + b"%08x" % zlib.crc32(text[:-10]) + text[-2:]


def entries_of(tail):
    """Its mark, and each block with its base."""
    parts, at = [tree.mark_of(tail)], len(tree.mark_of(tail))
    while at < len(tail):
        parts.append(tail[at : (at := at + 8 + int.from_bytes(tail[at + 8 : at + 12], "little"))])
    return parts


def changed(data, changes, is_json=False):
    data = bytearray(data)
    for place, how, value in changes:
        at = place % max(len(data), 1)
        if is_json and how % 8 and (tokens := list(_TOKEN.finditer(bytes(data)))):
            words = _WORDS if how % 2 else [it[0] for it in tokens]
            data[slice(*tokens[place % len(tokens)].span())] = words[value % len(words)]
        elif how == 255:
            del data[at:]
        else:
            old = data[at] if data else 0
            number = b"\xff" * (value % 10) + bytes([value // 10])  # a long one, seven bits a byte
            ones = [value], [old ^ 1 << value % 8], [(old + value % 5 - 2) % 256], [value % 9]
            data[at : at + 1] = bytes([*ones, [value, old], [], number, number][how % 8])
    return bytes(data)


def mended(kind, data, part, changes):
    """`part` chooses among an item's pieces."""
    if kind == "leaf":
        return as_block(changed(data[8:], changes))
    if kind == "tile" and part % 8:
        tile = tree.load_tile(data)
        return tree.dump_tile(tile._replace(tables=changed(tile.tables, changes)))
    if kind in ("node", "tile"):
        return as_frame(changed(data[8:], changes))
    if kind == "head":
        end = 16 + int.from_bytes(data[8:12], "little")
        if part % 2 and data[end:]:
            return data[:end] + as_block(changed(data[end + 8 :], changes))
        return data[:8] + as_frame(changed(data[16:end], changes)) + data[end:]
    if kind == "tail":
        mark, *entries = entries_of(data)
        if entries:
            entry = entries[at := part % len(entries)]
            base = entry[:8] if part % 4 else base_of(part << part)
            entries[at] = base + as_block(changed(entry[16:], changes))
        return b"".join([mark, *entries])
    if kind == "definition":
        return as_definition(changed(data, changes, is_json=True))
    text = changed(zlib.decompress(data), changes, is_json=True)
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        text = b"[%b]" % ",".join([sealed(config) for config in json.loads(text)]).encode()
    return zlib.compress(text)


def kind_of(item):
    if item[:1] == b"n":
        return "node" if item[17] else "leaf"
    if item in (b"definition", b"summaries"):
        return item.decode()
    return {b"s": "tile", b"h": "head", b"t": "tail"}.get(item[:1])


class _Undo(Exception):
    pass


class Victim:
    """The sample's `LocalStore`. Each input runs in a transaction that is never committed."""

    def __init__(self, folder):
        self.store = f3l.LocalStore(folder)
        with warnings.catch_warnings(action="ignore"):
            sample.fill(self.store)
        self._folder = access_of(self.store).medium._folder
        configs = sample.configs(sample.SUMMARISED, sample.LACKING, {"stars": "shops.stars"})
        sliding = {name: text.replace("ads.", "ads.window(17m).") for name, text in sample.SUMMARISED.items()}
        del sliding["here"]
        self._engines = [
            eager(configs, self.store),
            eager(sample.configs(sliding, sample.OTHERS), self.store, LOW[1]),
        ]
        self._more = sample.configs({"more": "ads.max(x)", "new": "ads.by(kind = request.kind).count()"})
        with self._folder.transaction(False) as transaction:
            table = dict(transaction.cursor())
        self.items = [
            (name, kind_of(key[9:]), key, value)
            for name in _SOURCES
            for key, value in table.items()
            if key.startswith(_keys_of(name).item) and kind_of(key[9:])
        ]
        self._uses = [self._read, self._append, self._erase, self._define]
        self._expected = [self._outcomes({}, use) for use in self._uses]

    def check(self, data):
        """Says whether the damage was noticed."""
        number, flags = struct.unpack_from("<HB", data.ljust(3, b"\0"))
        changes = list(struct.iter_unpack("<HBB", data[3 : 3 + max(len(data) - 3, 0) // 4 * 4]))
        name, kind, key, was = self.items[number % len(self.items)]
        new = {key: mended(kind, was, flags >> 3, changes) if flags & MENDED else changed(was, changes)}
        if kind == "summaries" and flags & MENDED:
            _, _, place, text = next(it for it in self.items if it[:2] == (name, "definition"))
            digests = summaries.digest_of(was).encode(), summaries.digest_of(new[key]).encode()
            new[place] = as_definition(text.replace(*digests))
        use = flags >> 1 & 3
        outcomes = self._outcomes(new, self._uses[use])
        wrong = {at: it for at, it in outcomes.items() if it != self._expected[use].get(at)}
        # Nothing records how long a tail is, so one that has lost whole appends is sound.
        is_lost = kind == "tail" and any(
            b"".join(entries_of(was)[:count]) == new[key] for count in range(len(entries_of(was)))
        )
        if new[key] and not (flags & MENDED or is_lost):
            for at, (is_cause, outcome) in wrong.items():
                assert is_cause and "is damaged" in outcome, (kind, at, outcome, self._expected[use].get(at))
        return any(is_cause for is_cause, _ in wrong.values())

    def _outcomes(self, items, use):
        """For each thing that was asked, whether it failed, and its cause or its value."""
        outcomes, store = {}, self.store
        access_of(store).cache.clear()
        source._known_summaries.clear()
        store._appender, store._written, store._definitions = Appender(), {}, {}
        with contextlib.suppress(_Undo), self._folder.transaction(True) as transaction:
            for key, value in items.items():
                transaction.put(key, value) if value else transaction.delete(key)
            try:
                self._serve(outcomes, "before", [0, 3, -9])
                with warnings.catch_warnings(action="ignore"):
                    use(outcomes)
                self._serve(outcomes, "after", [0])
            except (f3l.StoreError, f3l.InputError) as error:
                outcomes["raised"] = True, str(error)
            raise _Undo
        return outcomes

    def _serve(self, outcomes, when, minutes):
        asked = [({}, engine, it) for it in minutes for engine in self._engines]
        asked.append(({"user": 2 if when == "before" else 3, "shop": "a"}, self._engines[0], 0))
        for at, (other, engine, minute) in enumerate(asked):
            result = engine.extract(REQUEST | other, at=moment(NOW + minute * MINUTE))
            _note(outcomes, (when, at), result)
            if when == "before" and not at:
                result.to_arrow()

    def _read(self, outcomes):
        columns = layout.load(next(it[3] for it in self.items if it[1] == "definition")).columns
        query = f3l.Query("ads", ("user",), [(1,), (2,)], "ts", START + MINUTE, NOW, columns)
        (table,) = self.store.read([query])
        is_cause = isinstance(table, f3l.StoreError)
        outcomes["read"] = is_cause, str(table) if is_cause else table
        spine = {name: [value] * 2 for name, value in REQUEST.items()}
        spine["at"] = pa.array([NOW, NOW - 9 * MINUTE], sample.TIME)
        _note(outcomes, "backfill", self._engines[0].backfill(spine, at="at", strict=False))

    def _append(self, outcomes):
        rows = [ad(at) for at in (1, 14, 22, 31, *range(38, 46))] + [ad(3, user=2), ad(3, user=3)]
        sales = {"shop": ["é"] * 9, "user": [1] * 9, "n": [5] * 9, "ts": pa.array([START] * 9, sample.TIME)}
        self.store.append("ads", sample.table_of(rows))
        self.store.append("sales", sales | {"loaded": sales["ts"]})
        self.store.append("shops", {"shop": ["é"], "stars": [5]})

    def _erase(self, outcomes):
        outcomes["erased"] = False, self.store.erase("ads", {"shop": "a"})
        outcomes["scanned"] = False, self.store.erase("sales", {"n": 3})

    def _define(self, outcomes):
        self.store.define(self._more)


def _note(outcomes, place, result):
    errors = result.errors
    for name in result.features:
        outcomes[place, name] = (True, errors[name]) if name in errors else (False, repr(result[name]))


class Decoders:
    """The core's decoders alone, which take far more inputs a second than a `Victim` does.

    An input is a byte that chooses among a block, a tail and a tile, and then what lies behind its checksum.
    """

    def __init__(self, victim):
        items = [(kind, value) for name, kind, _, value in victim.items if name == "ads"]
        found = dict(items)
        self._definition = layout.load(found["definition"])
        self._schema = layout.schema_of(self._definition.stored)
        self._summariser = summaries.summariser(found["summaries"], "ads", ("user",), 256)
        tiles = [tree.load_tile(value).tables for kind, value in items if kind == "tile"]
        self._tile = tree.Tile((), max(tiles, key=len))
        blocks = [value for kind, value in items if kind == "leaf"]
        whole = core.merge_events([core.read_block(it, self._schema) for it in blocks], self._schema)
        blocks.append(whole.pack(0, len(whole))[0])
        self.seeds = [start + it[8:] for it in blocks for start in (b"\0", b"\1")] + [
            b"\2" + it for it in tiles
        ]

    def check(self, data):
        """Says whether it was refused."""
        try:
            return not [self._block, self._tail, self._tables][data[0] % 3 if data else 0](data[1:])
        except Damaged:
            return True

    def _block(self, body):
        lean, events = [core.read_block(as_block(body), self._schema, it) for it in (True, False)]
        assert (lean is None) == (events is None)
        if events is not None:
            block = events.pack(0, len(events))[0]
            assert core.read_block(block, self._schema).pack(0, len(events))[0] == block
            tile = self._summariser.of_leaves([lean], self._definition)
            self._tables(tile.tables)
        return events

    def _tail(self, body):
        block = as_block(body)
        if (events := core.read_tail(base_of(0) + block + base_of(1) + block, 0, self._schema)) is not None:
            columns = Columns("ads", self._definition)
            for name, type_ in self._definition.stored:
                columns.table(events, [(name, type_)])
                if type_ in types.SCALARS:
                    events.by_key([columns.key(events, name, type_)], 0, len(events), 0)
        return events

    def _tables(self, tables):
        tile, branch = tree.Tile((), tables), tree.Branch(bytes(9), 1, 1, 0, 0, 0, 0)
        return self._summariser.of_tiles([branch] * 3, [tile, self._tile, tile])
