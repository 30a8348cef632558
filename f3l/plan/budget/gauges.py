"""Emits the ops that read a plan's gauges, each as soon as what it measures is at hand."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from f3l._engine.core import type_of
from f3l.base.turns import in_turns
from f3l.graph import types
from f3l.graph.analysis import source_of
from f3l.graph.node import Node, has_computed_key, root_of
from f3l.plan.budget.formulas import Gauge
from f3l.plan.budget.listings import Listings
from f3l.plan.lowering import PlanLowering
from f3l.plan.schedule import emit_values, indices
from f3l.plan.values import ALWAYS_READY, EVENTS, FLOAT, ROWS, SLOTS, Builder, Frame, Value, signed


class Gauges:
    """`read` has the value of each gauge so far. The builder's pending values must be emitted before use."""

    def __init__(
        self,
        lowering: PlanLowering,
        builder: Builder,
        nodes: Sequence[Node],
        listings: Listings,
        wanted: list[Gauge],
    ) -> None:
        self.read: dict[Gauge, Value] = {}
        self._lowering, self._builder, self._assembler = lowering, builder, builder.assembler
        self._nodes, self._listings, self._waiting = nodes, listings, wanted

    def emit(self, scanned: int) -> list[Gauge]:
        """Gives the gauges that are new, after the fetches so far and the scans of so many stages."""
        due, waiting = list[Gauge](), list[Gauge]()
        for gauge in in_turns(self._waiting):
            (due if self._is_at_hand(gauge, scanned) else waiting).append(gauge)
        self._waiting = waiting
        if Gauge("rows") in due:
            self.read[Gauge("rows")] = rows = _slot(self._assembler.reserve("Slot").start)
            self._assembler.emit("gauge_rows", target=rows.index)
        self._emit_events([it for it in due if it.kind in ("events", "column")])
        self._emit_values([it for it in due if it.kind in ("field", "aggregate")])
        for gauge in dict.fromkeys([replace(it, part=0) for it in due if it.kind == "lookup"]):
            self._emit_lookup(gauge)
        for gauge in in_turns(due):
            for node in self._at_risk(gauge):
                flag = self._builder.is_ready(self.read[gauge], self._lowering.numbers[node.id])
                self.read[gauge] = self._builder.apply(
                    "multiply", FLOAT, ALWAYS_READY, self.read[gauge], flag
                )
        return due

    def emit_pending(self) -> None:
        emit_values(self._assembler, self._builder.pending)
        self._builder.pending.clear()

    def _is_at_hand(self, gauge: Gauge, scanned: int) -> bool:
        if gauge.kind in ("rows", "field"):
            return True
        node = self._nodes[gauge.node - 1]
        if gauge.kind == "aggregate":
            return node.stage <= scanned
        if gauge.kind == "lookup":
            return self._listings.of(gauge.user, gauge.node).read.number >= 0
        return self._lowering.placement.selections.sources[root_of(node).id].read.number >= 0

    def _at_risk(self, gauge: Gauge) -> list[Node]:
        """The nodes that may have failed since the first check. What they leave behind must measure 0."""
        if gauge.kind in ("rows", "field"):
            return []
        node = self._nodes[gauge.node - 1]
        if gauge.kind == "lookup":
            events = self._nodes[gauge.user - 1].inputs[0]
            return [node, events.inputs[0] if events.type == types.GROUPS else events]
        if gauge.kind == "aggregate":
            return [node] if any(it.derived for it in node.inputs) or root_of(node).op != "source" else []
        return [it for it in [root_of(node)] if has_computed_key(it)]

    def _emit_events(self, gauges: list[Gauge]) -> None:
        lowering, builder = self._lowering, self._builder
        ages: dict[int, set[int]] = {}
        for gauge in gauges:
            ages.setdefault(gauge.node, set()).add(gauge.age)
        together: dict[tuple[str, tuple[int, ...]], dict[int, Node]] = {}  # columns, by source and ages
        for number, own in ages.items():
            node = self._nodes[number - 1]
            columns = together.setdefault((root_of(node).id, tuple(sorted(own))), {})
            if node.op == "column":
                columns[number] = node
        for (source, ascending), columns in together.items():
            read, keys = lowering.placement.selections.sources[source]
            frame = SLOTS if all(key.frame is SLOTS for key in keys) else builder.distinct(tuple(keys))
            rows = [] if frame is SLOTS else [builder.spread(key, ROWS) for key in keys]
            self.emit_pending()
            pairs = [Gauge("events", lowering.numbers[source], age) for age in ascending]
            pairs += [Gauge("column", number, age) for number in columns for age in ascending]
            self._assembler.emit(
                "gauge_events",
                view=read.number,
                frame=frame.number,
                slots=[] if rows else indices(keys),
                kinds=[key.kind for key in keys],
                vectors=indices(rows),
                now=lowering.now.index,
                ages=[builder.constant(types.INT, signed(age)).index for age in ascending],
                columns=[read.column(it.param("name"), it.param("type"), at) for at, it in columns.items()],
                targets=self._pairs(pairs),
            )

    def _emit_values(self, gauges: list[Gauge]) -> None:
        by_frame: dict[Frame, dict[Gauge, Value]] = {}
        for gauge in in_turns(gauges):
            value = self._lowering.values[self._nodes[gauge.node - 1].id]
            by_frame.setdefault(value.frame, {})[replace(gauge, part=0)] = value
        for frame, values in by_frame.items():
            self._measure(frame, values)

    def _measure(self, frame: Frame, values: dict[Gauge, Value]) -> None:
        self._assembler.emit(
            "gauge_values",
            frame=frame.number,
            slots=indices(values.values()) if frame is SLOTS else [],
            kinds=[value.kind for value in values.values()],
            vectors=[] if frame is SLOTS else indices(values.values()),
            targets=self._pairs(list(values)),
        )

    def _emit_lookup(self, gauge: Gauge) -> None:
        assembler, numbers, now = self._assembler, self._lowering.numbers, self._lowering.now.index
        listing, lookup = self._listings.of(gauge.user, gauge.node), self._nodes[gauge.node - 1]
        read, (source, column) = listing.read, lookup.inputs[0].inputs
        *keys, found, target = vectors = assembler.reserve("VectorId", len(listing.slots) + 2)
        assembler.emit(
            "bind_listed",
            lists=listing.slots,
            kinds=[type_of(it.type).kind for it in source.inputs],
            times=self._listings.times[listing.scan],
            now=now,
            age=self._builder.constant(types.INT, signed(gauge.age)).index,
            targets=vectors[:-2],
        )
        arrived = [read.column(*it, numbers[source.id]) for it in [source_of(source).arrived] if it]
        place = {"view": read.number, "frame": EVENTS.number}
        assembler.emit("find_newest", keys=keys, now=now, arrived=arrived, target=found, **place)
        own, kind = (
            read.column(column.param("name"), column.param("type"), numbers[column.id]),
            type_of(lookup.type).kind,
        )
        fields = {**place, "found": found, "column": own, "kind": kind, "target": target}
        assembler.emit("read_newest", "", [gauge.node], **fields)
        self._measure(EVENTS, {gauge: Value(kind, EVENTS, gauge.node, index=target)})

    def _pairs(self, gauges: list[Gauge]) -> range:
        targets = self._assembler.reserve("Slot", 2 * len(gauges))
        for at, slot in enumerate(in_turns(targets)):
            self.read[replace(gauges[at // 2], part=at % 2)] = _slot(slot)
        return targets


def _slot(index: int) -> Value:
    return Value(FLOAT, SLOTS, ALWAYS_READY, index=index)
