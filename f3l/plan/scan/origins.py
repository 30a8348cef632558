"""The kinds of scan, by where their events come from: a source, the request's rows, or another scan."""

from __future__ import annotations

import math
from typing import NamedTuple

from msgspec.structs import replace

from f3l._engine.core import type_of
from f3l.graph import types
from f3l.graph.analysis import source_of
from f3l.graph.node import Node, lists_of
from f3l.plan.inputs import Read
from f3l.plan.scan.chains import Chain, is_plain
from f3l.plan.scan.classes import IS_TRUE
from f3l.plan.scan.scan import Lowered, Scan, Setting
from f3l.plan.schedule import assign
from f3l.plan.values import EVENTS, FLOAT, INT, MOST_COUNT, ROWS, SLOTS, Frame, Value


class Keyed(NamedTuple):
    """A source node's read, and the values that are its key."""

    read: Read
    keys: list[Value]


class SourceScan(Scan):
    """Of one key's events."""

    def __init__(self, outer: Lowered, chain: Chain, setting: Setting, keyed: Keyed) -> None:
        super().__init__(outer, chain, setting)
        self.read, self.key_rows = keyed
        self.columns: dict[int, Value] = {}  # by their numbers in the read
        self.keys = [self.from_outside(key) for key in self.key_rows]
        number, arrived = self.times.node, source_of(chain.source).arrived
        self.arrived = seen = self.column(*arrived, number) if arrived else None
        if seen and not self.is_sweep:  # a sweep compares it with each row's time
            is_known = self.builder.apply("less", FLOAT, number, seen, self.now)
            self._always.append(self._term("arrived", (is_known, IS_TRUE)))

    @property
    def binds_for_each_lane(self) -> bool:
        return not {*self.loaded.values()}.isdisjoint([*self.keys, self.clock])

    def column(self, name: str, declared: str, node: int) -> Value:
        return self.columns.setdefault(
            self.read.column(name, declared, node), _vector(declared, self.times.node)
        )

    def assign_columns(self) -> range:
        """Gives the vectors that `bind` fills their places, and says which the columns' are."""
        columns = list(self.columns.values())
        if self.times.index < 0:
            assign(self.builder.assembler, [*columns, self.times])
        return range(self.times.index - len(columns), self.times.index)


class RowScan(Scan):
    """Of the rows in `over`: all, those of each lane, or the one event that `each` explodes."""

    def __init__(self, outer: Lowered, chain: Chain, setting: Setting, over: Frame) -> None:
        super().__init__(outer, chain, setting)
        self.over = over
        self.gathered: dict[Value, Value] = {}  # each vector of rows, and its vector of events

    @property
    def binds_for_each_lane(self) -> bool:
        return self.over not in (SLOTS, ROWS)

    def _own_value(self, node: Node, number: int, operands: list[Value]) -> Value:
        rows = self._outer.builder.spread(self._outer.values[node.inputs[1].id], ROWS)
        return self.gathered.setdefault(rows, Value(rows.kind, EVENTS, number, rows.bound))


class CutScan(Scan):
    """Of the events that the `parent` scan has selected, or of the items of their lists."""

    def __init__(self, outer: Lowered, chain: Chain, setting: Setting, parent: Scan) -> None:
        super().__init__(outer, chain, setting)
        assert chain.cut
        self.cut, self.parent = chain.cut, parent
        parent.passed_on = parent.filter(self.cut.chain)
        self.gathered: dict[Value, Value] = {}  # each of the parent's vectors, and this scan's
        lists = lists_of(self.cut.exploded) if self.cut.exploded else {}
        self.lists = [parent.events(it) for it in lists.values()]
        self.items = {name: _vector(types.item_type(it.type), self.times.node) for name, it in lists.items()}
        self._found: dict[tuple[object, ...], Value] = {}

    @property
    def binds_for_each_lane(self) -> bool:
        scan = self.parent
        while isinstance(scan, CutScan) and not scan.reads_lane:
            scan = scan.parent
        return scan.reads_lane or scan.binds_for_each_lane

    def column(self, name: str, declared: str, node: int) -> Value:
        scan: Scan = self
        lacking: list[CutScan] = []  # found in a loop, since a chain may have thousands of cuts
        while isinstance(scan, CutScan) and name not in scan.items:
            lacking.append(scan)
            scan = scan.parent
        value = scan.items[name] if isinstance(scan, CutScan) else scan.column(name, declared, node)
        for it in reversed(lacking):
            value = it.gathered.setdefault(value, Value(value.kind, EVENTS, value.node, value.bound))
        return value

    def narrow(self) -> None:
        """Takes only those of a host's events that this scan's own filters can keep. Otherwise a loop over
        candidates would go over all that another feature needs once."""
        chains, before = [it for it in self._filters if not it.latest], self.cut.chain
        if not self.cut.is_host or not chains:
            return
        common = set.intersection(*[{it.id for it in chain.conditions} for chain in chains])
        conditions = tuple([it for it in chains[0].conditions if it.id in common and is_plain(it)])
        before = replace(before, conditions=before.conditions + conditions)
        if not any(it.clock for it in self._filters):
            near = max(before.near, min([it.near for it in chains]))
            far = min(before.far, max([it.far for it in chains]))
            before = replace(before, near=near, far=max(near, far))
        self.parent.passed_on = self.parent.filter(before)

    def keys_of(self, lookup: Node) -> list[Value]:
        wanted = lookup.inputs[0].inputs[0].inputs
        return [self.events(key, it.type) for key, it in zip(lookup.inputs[1:], wanted, strict=True)]

    def _own_value(self, node: Node, number: int, operands: list[Value]) -> Value:
        if node.op == "lookup":
            return self._looked_up(node, number)
        builder, peers = self.builder, [self.events(it) for it in self.cut.peers]
        if node.op == "position":
            return builder.shared("position", FLOAT, number, self.times, *peers, bound=MOST_COUNT)
        (value,), older = operands, builder.shared("older", INT, self.times.node, self.times, *peers)
        return builder.apply("pick", value.kind, number, value, older, bound=value.bound)

    def _looked_up(self, lookup: Node, number: int) -> Value:
        numbers, read, keys = self._outer.numbers, self.cut.reads[lookup.id], self.keys_of(lookup)
        source, column = lookup.inputs[0].inputs
        if (found := self._found.get(place := (read, source.id, *keys))) is None:
            arrived = source_of(source).arrived
            seen = read.column(*arrived, numbers[source.id]) if arrived else None
            found = self._found[place] = self.builder.stored(
                "find_newest", types.INT, number, (*keys, self.now), read, seen
            )
        own = read.column(column.param("name"), column.param("type"), numbers[column.id])
        return self.builder.stored("read_newest", lookup.type, number, (found,), read, own)


def _vector(declared: str, node: int) -> Value:
    return Value(type_of(declared).kind, EVENTS, node, 1.0 if declared == types.BOOL else math.inf)
