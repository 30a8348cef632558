"""Takes the merged graph's nodes in order, and gives each a physical value or a place in a scan."""

from __future__ import annotations

import math
from collections.abc import Container

from f3l._engine.core import type_of
from f3l.graph import types
from f3l.graph.analysis import source_of
from f3l.graph.node import Node
from f3l.plan.assembler import Assembler
from f3l.plan.inputs import Read
from f3l.plan.scalars import lower_scalar
from f3l.plan.scan.chains import Chain, Varying, equality_of, extend, unite
from f3l.plan.scan.growth import Growth
from f3l.plan.scan.scan import Keyed, Lowered, Match, Scan
from f3l.plan.scan.statistics import is_age
from f3l.plan.scan.summaries import Summaries, Thresholds
from f3l.plan.schedule import assign
from f3l.plan.values import (
    ALWAYS_READY,
    COLLECTION,
    FLOAT,
    INT,
    ROWS,
    SLOTS,
    STAGE_DEPTH,
    Builder,
    Frame,
    Value,
)

_NOTHING: Varying = {}


class PlanLowering:
    """With `by_row`, as in a backfill, every field and the time have a value for each row.

    With `thresholds`, scans get summaries for busy keys, but none of the `heavy` aggregates.
    """

    def __init__(
        self, assembler: Assembler, by_row: bool, thresholds: Thresholds | None, heavy: Container[str]
    ) -> None:
        self.builder = Builder(assembler)
        self.numbers: dict[str, int] = {}
        self.values: dict[str, Value] = {}
        self.fields: list[tuple[Node, Value]] = []
        self.externs: dict[Value, Node] = {}
        self.sources: dict[str, Keyed] = {}
        self.scans: dict[tuple[str, Frame, int, bool], Scan] = {}
        self.summaries: dict[Scan, Summaries] = {}
        self.computed_as: dict[int, int] = {}
        self.now = Value(INT, ROWS if by_row else SLOTS, ALWAYS_READY)
        self._by_row = by_row
        self._thresholds = thresholds
        self._growth = Growth((), heavy)
        self._chains: dict[str, Chain] = {}
        self._reads: dict[tuple[object, ...], Read] = {}
        # Of each step and each expression over events that may be past the first stage.
        self._stages: dict[str, int] = {}
        self._varying: dict[str, Varying] = {}
        assign(assembler, [self.now])

    def add(self, node: Node, number: int, inputs: list[int]) -> None:
        """`inputs` has the numbers of the node's inputs, which were all added before."""
        id_, op = node.id, node.op
        self.numbers[id_] = number
        if self._thresholds:
            self._growth.add(node)
        if node.derived and node.source_id is not None:
            self._stages[id_] = self._stage_of(node)
        if op == "source":
            self._add_source(node, number)
        elif node.source_id is None:
            self.values[id_] = value = self._value_of(node, number, inputs)
            self._varying[id_] = _NOTHING if value.frame is SLOTS else {id_: node}
            if value.node != number:
                self.computed_as[number] = value.node
        elif op[0] == ".":
            self._chains[id_] = extend(self._chains[node.inputs[0].id], node, self._varying)
        elif op == "column":
            self._varying[id_] = _NOTHING
        else:
            self._varying[id_] = unite([self._varying[operand.id] for operand in node.inputs])

    def _value_of(self, node: Node, number: int, inputs: list[int]) -> Value:
        if node.op[0] == ".":
            chain = self._chains[node.inputs[0].id]
            varying = self._varying[node.inputs[1].id] if len(node.inputs) > 1 else _NOTHING
            return (self._for_rows if self._by_row else self._for_request)(node, chain, varying)
        if node.op == "now":
            return self.now
        if node.op == "field":
            frame = ROWS if self._by_row or node.per_candidate else SLOTS
            value = Value(
                type_of(node.type).kind, frame, number, 1.0 if node.type == types.BOOL else math.inf
            )
            assign(self.builder.assembler, [value])
            self.fields.append((node, value))
            return value
        operands = [self.values[operand.id] for operand in node.inputs]
        if node.op == "extern":
            return self._extern(node, number, operands)
        return lower_scalar(self.builder, node, number, operands, inputs)

    def _extern(self, node: Node, number: int, operands: list[Value]) -> Value:
        builder = self.builder
        frame = SLOTS if all(operand.frame is SLOTS for operand in operands) else ROWS
        given = zip(operands, node.inputs, node.param("takes"), strict=True)
        operands = [
            builder.spread(builder.convert(value, have.type, want), frame) for value, have, want in given
        ]
        bound = 1.0 if node.type == types.BOOL else math.inf
        value = builder.apply("extern", type_of(node.type).kind, number, *operands, bound=bound)
        self.externs[value] = node
        return value

    def _stage_of(self, node: Node) -> int:
        """The first stage by which all that a source, a step or an aggregate reads is known."""
        stage = 0
        for it in node.inputs:
            if it.derived:
                own = self._stages[it.id] if it.source_id else self.values[it.id].depth // STAGE_DEPTH
                stage = max(stage, own)
        return stage

    def _add_source(self, node: Node, number: int) -> None:
        shape = source_of(node)[:3]
        # A shared store loads a read's keys as far back as it reaches, so other keys must not add to that.
        apart = [key.id for key in node.inputs if self._thresholds and self._thresholds.is_shared]
        read = self._reads.setdefault((self._stage_of(node), shape, *apart), Read(*shape))
        read.nodes.append(number)
        keys = [self.builder.convert(self.values[key.id], key.type, key.type) for key in node.inputs]
        self.sources[node.id] = Keyed(read, keys)
        by_candidate = [self._varying[key.id] for key in node.inputs if not self._by_row]
        self._chains[node.id] = Chain(node, unite([_NOTHING, *by_candidate]))

    def _scan(self, aggregate: Node, source: Node, frame: Frame, is_sweep: bool = False) -> Scan:
        key = (source.id, frame, self._stage_of(aggregate), is_sweep)
        if key not in self.scans:
            outer = Lowered(self.builder, self.numbers, self.values, self.now)
            scan = self.scans[key] = Scan(outer, source, self.sources[source.id], *key[1:])
            if self._thresholds and source.timed:
                self.summaries[scan] = Summaries(outer, source, scan, self._thresholds)
        return self.scans[key]

    def _add(self, scan: Scan, aggregate: Node, chain: Chain, match: Match | None = None) -> Value:
        """The aggregate's value, as the request's scope sees it."""
        value = scan.add(aggregate, chain, match)
        if summaries := self.summaries.get(scan):
            if self._growth.obstacle(aggregate):
                summaries.leave_out(chain)
            else:
                summaries.add(aggregate, chain, self._growth.selected[aggregate.inputs[0].id], value)
        return scan.results.get(value, value)

    def _for_request(self, node: Node, chain: Chain, varying: Varying) -> Value:
        """Once; as a group-by, where candidates only match; or else once for each distinct candidate."""
        is_looped = bool(varying or chain.varying)
        if is_looped and (varying or not self._matches_within_keys(chain)):
            chain = chain.unmatched(self._varying)
        keys = tuple(self.values[id_] for id_ in sorted(unite([chain.varying, varying]))) if is_looped else ()
        scan = self._scan(node, chain.source, self.builder.distinct(keys) if keys else SLOTS)
        if not chain.matches:
            return self._add(scan, node, chain)
        found = filter(None, (equality_of(condition, self._varying) for condition in chain.matches))
        matches = sorted(found, key=lambda match: match.of_row.id)
        rows = [it.of_row for it in matches]
        keys = tuple(self.builder.convert(self.values[row.id], row.type, row.type) for row in rows)
        columns = tuple(scan.events(it.of_event, it.of_event.type) for it in matches)
        frame = scan.distinct_in_lane(keys) if is_looped else self.builder.distinct(keys)
        return self._add(scan, node, chain, Match(frame, columns))

    def _matches_within_keys(self, chain: Chain) -> bool:
        """Whether a source that candidates key is scanned once for each key, with a group-by for the
        candidates of that key. It is slower where few share a key, but a budget must bound the worst case."""
        if not chain.matches or not self.builder.assembler.may_spare:
            return False
        keys = self._chains[chain.source.id].varying.keys()
        return chain.varying.keys() == keys != chain.unmatched(self._varying).varying.keys()

    def _for_rows(self, node: Node, chain: Chain, varying: Varying) -> Value:
        """A sweep over each key's rows, unless an event's part in the aggregate depends on the row in
        other ways than by its window, its arrival and equalities."""
        chain = plain = chain.unmatched(self._varying)
        latest, limit = chain.latest, None
        if (
            latest
            and not chain.conditions
            and (chain.near, chain.far) == (latest.chain.near, latest.chain.far)
        ):
            plain, limit = latest.chain.grouped_by(chain.group), latest.limit
        plain, equalities = plain.without_equalities(self._varying)
        if varying or plain.varying or plain.latest:
            return self._add(self._scan(node, chain.source, ROWS), node, chain)
        builder, scan = self.builder, self._scan(node, chain.source, ROWS, is_sweep=True)
        columns = tuple(scan.events(it.of_event, it.of_event.type) for it in equalities)
        rows = [it.of_row for it in equalities]
        fields = [builder.convert(self.values[row.id], row.type, row.type) for row in rows]
        match = Match(ROWS, columns, tuple(builder.spread(field, ROWS) for field in fields))
        value = scan.add(node, plain, match if equalities else None, limit)
        if not is_age(node):
            return value
        kernel, kind = ("ages", COLLECTION) if chain.group else ("seconds_between", FLOAT)
        return builder.apply(kernel, kind, value.node, self.now, value)
