"""Emits the ops that work out a plan's bills from its gauges, and that pause where one is over the budget."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace

from f3l.base.turns import in_turns
from f3l.graph import types
from f3l.graph.node import Node
from f3l.plan.budget.checkpoint import Checkpoint
from f3l.plan.budget.formulas import Extreme, Formula, Gauge, Kept
from f3l.plan.budget.idle import IdleWork
from f3l.plan.budget.ledger import Ledger
from f3l.plan.budget.limits import Budget
from f3l.plan.budget.running import RunningCounts
from f3l.plan.budget.survey import ScanOps, farthest, results_of, uses_of
from f3l.plan.budget.tariff import Tariff
from f3l.plan.lowering import PlanLowering
from f3l.plan.scan.scan import Scan
from f3l.plan.schedule import emit_values, indices
from f3l.plan.values import ALWAYS_READY, FLOAT, ROWS, SLOTS, Builder, Frame, Value, signed


class Meter:
    """The first checkpoint comes once the events are at hand, and takes each aggregate's result to be empty.
    The second comes after the scans, for the bills that depend on those results."""

    def __init__(
        self,
        lowering: PlanLowering,
        tariff: Tariff,
        nodes: list[Node],
        outputs: Sequence[Node],
        names: Sequence[str],
        budget: Budget,
    ) -> None:
        self._lowering, self._names, self._budget = lowering, names, budget
        self._assembler = lowering.builder.assembler
        self._builder = Builder(self._assembler, lowering.builder)
        self._tariff = tariff
        self._ledger = Ledger(nodes, self._tariff, outputs, budget)
        self._factors = self._ledger.factors
        self._needed = self._factors.beneath(
            it for bill in in_turns(self._ledger.bills) for it in bill.formulas
        )
        self._gauges: dict[Gauge, Value] = {}
        self._idle = IdleWork(self._ledger)
        self._running = RunningCounts(lowering, self._ledger, tariff, budget.bytes)
        self._zero, self._one = (self._constant(number) for number in (0, 1))
        self._first: list[tuple[Value, Value]] = []

    @contextmanager
    def scanning(self, scan: Scan, has_summaries: bool) -> Iterator[None]:
        """Around the emission of a scan. It gets slots of its own for how far back it goes, which a run may
        lower."""
        assembler, tariff = self._assembler, self._tariff
        each = scan.aggregates
        nodes = np.array([tariff.numbers[it.id] for it in in_turns(each)], np.intp)
        fars = np.array([tariff.reaches[it.id].far for it in in_turns(each)], np.uint64)
        summarised = np.array([has_summaries and not tariff.grows(it) for it in in_turns(each)], bool)
        scan.reach, scan.reach_of_others = reaches = [
            assembler.constant(types.INT, farthest(some)) for some in (fars, fars[~summarised])
        ]
        scan.around_map = self._running.around
        start, first = len(assembler.code), len(assembler.ops)
        yield
        words, ops = slice(start, len(assembler.code)), assembler.ops[first:]
        values = [*scan.aggregations.values(), *scan.results.values()]
        self._idle.scans.append(
            ScanOps(nodes, fars, summarised, reaches, words, uses_of(assembler, ops), results_of(values))
        )

    def finish(self) -> None:
        """Once all of the plan's ops are emitted."""
        self._idle.survey(self._lowering)

    def emit_first(self, pause: int) -> Checkpoint:
        gauges = [it for it in map(self._factors.each.__getitem__, self._needed) if isinstance(it, Gauge)]
        if any(it.kind == "rows" for it in gauges):
            self._gauges[Gauge("rows")] = rows = _slot(self._assembler.reserve("Slot").start)
            self._assembler.emit("gauge_rows", target=rows.index)
        self._gauge_events([it for it in gauges if it.kind in ("events", "column")])
        self._gauge_values([it for it in gauges if it.kind == "field"])
        self._first = self._bills()
        return self._emit_checkpoint(self._first, range(len(self._first)), pause)

    def emit_second(self, pause: int) -> Checkpoint | None:
        factors = map(self._factors.each.__getitem__, self._needed)
        if not (gauges := [it for it in factors if isinstance(it, Gauge) and it.kind == "aggregate"]):
            return None
        self._gauge_values(gauges)
        for gauge in in_turns(gauges):  # a key that is scanned again may lose a map that was counted
            value = self._lowering.values[self._ledger.nodes[gauge.node - 1].id]
            if not gauge.part and (counted := self._running.largest.get(value)):
                self._gauges[gauge] = self._fold("max", [self._gauges[gauge], counted])
        bills = self._bills()
        changed = [at for at, bill in enumerate(bills) if bill != self._first[at]]
        return self._emit_checkpoint(bills, changed, pause)

    def _gauge_events(self, gauges: list[Gauge]) -> None:
        lowering, builder = self._lowering, self._builder
        ages: dict[int, set[int]] = {}
        for gauge in gauges:
            ages.setdefault(gauge.node, set()).add(gauge.age)
        together: dict[tuple[str, tuple[int, ...]], dict[int, Node]] = {}  # columns, by source and ages
        for number, own in ages.items():
            node = self._ledger.nodes[number - 1]
            columns = together.setdefault((str(node.source_id), tuple(sorted(own))), {})
            if node.op == "column":
                columns[number] = node
        for (source, ascending), columns in together.items():
            read, keys = lowering.placement.selections.sources[source]
            frame = SLOTS if all(key.frame is SLOTS for key in keys) else builder.distinct(tuple(keys))
            rows = [] if frame is SLOTS else [builder.spread(key, ROWS) for key in keys]
            self._emit_pending()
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

    def _gauge_values(self, gauges: list[Gauge]) -> None:
        by_frame: dict[Frame, dict[Gauge, Value]] = {}
        for gauge in in_turns(gauges):
            value = self._lowering.values[self._ledger.nodes[gauge.node - 1].id]
            by_frame.setdefault(value.frame, {})[replace(gauge, part=0)] = value
        for frame, values in by_frame.items():
            self._assembler.emit(
                "gauge_values",
                frame=frame.number,
                slots=indices(values.values()) if frame is SLOTS else [],
                kinds=[value.kind for value in values.values()],
                vectors=[] if frame is SLOTS else indices(values.values()),
                targets=self._pairs(list(values)),
            )

    def _pairs(self, gauges: list[Gauge]) -> range:
        targets = self._assembler.reserve("Slot", 2 * len(gauges))
        for at, slot in enumerate(in_turns(targets)):
            self._gauges[replace(gauges[at // 2], part=at % 2)] = _slot(slot)
        return targets

    def _bills(self) -> list[tuple[Value, Value]]:
        """By the gauges so far. The builder gives one value for equal formulas, at both checkpoints."""
        known: dict[int, Value] = {}
        bills = in_turns(self._ledger.bills)
        for number in in_turns(self._needed):
            factor = self._factors.each[number]
            if isinstance(factor, Extreme):
                known[number] = self._fold(factor.kernel, [self._value(it, known) for it in factor.formulas])
            else:
                known[number] = (
                    self._one if isinstance(factor, Kept) else self._gauges.get(factor, self._zero)
                )
        return [(self._value(it.events, known), self._value(it.bytes, known)) for it in bills]

    def _value(self, formula: Formula, known: dict[int, Value]) -> Value:
        products = []
        for factors, coefficient in formula:
            values = [self._constant(coefficient), *[known[number] for number in factors]]
            if self._zero not in values:
                products.append(
                    self._fold("multiply", [it for it in values if it is not self._one] or values[:1])
                )
        return self._fold("add", products or [self._zero])

    def _fold(self, kernel: str, values: list[Value]) -> Value:
        """In pairs, since each depth is an op."""
        while len(values) > 1:
            pairs = zip(values[::2], values[1::2], strict=False)
            odd = values[-1:] if len(values) % 2 else []
            values = [self._builder.shared(kernel, FLOAT, ALWAYS_READY, *pair) for pair in pairs] + odd
        return values[0]

    def _constant(self, number: float) -> Value:
        return self._builder.constant(types.FLOAT, float(number))

    def _emit_pending(self) -> None:
        emit_values(self._assembler, self._builder.pending)
        self._builder.pending.clear()

    def _emit_checkpoint(
        self, bills: list[tuple[Value, Value]], checked: Sequence[int], pause: int
    ) -> Checkpoint:
        budget = self._budget
        self._emit_pending()
        fields: dict[str, object] = {}
        for part, (name, given) in enumerate([("events", budget.events), ("bytes", budget.bytes)]):
            most = math.inf if given is None else given
            counts = dict.fromkeys([bills[at][part] for at in checked])
            may_be_over = [it for it in counts if not isinstance(it.constant, float) or it.constant > most]
            fields |= {name: indices(may_be_over), f"most_{name}": self._constant(most).index}
        self._assembler.emit("checkpoint", pause=pause, **fields)
        return Checkpoint(
            self._ledger,
            self._idle,
            self._names,
            budget,
            {
                at: tuple([it.place(ALWAYS_READY, types.FLOAT) for it in bills[at]])
                for at in in_turns(checked)
            },
            {
                gauge: value.place(ALWAYS_READY, types.FLOAT)
                for gauge, value in in_turns(self._gauges.items())
            },
        )


def _slot(index: int) -> Value:
    return Value(FLOAT, SLOTS, ALWAYS_READY, index=index)
