"""A scan: all that the plan asks of one key's events. This collects it, and `emit_scan` emits it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import msgspec

from f3l.graph.node import Node
from f3l.plan.scalars import lower_scalar
from f3l.plan.scan.chains import Chain, Latest, operands_of
from f3l.plan.scan.classes import Membership, Test, test_of
from f3l.plan.scan.statistics import Measure, measure_of
from f3l.plan.values import EVENTS, INT, ROWS, SLOTS, STAGE_DEPTH, Builder, Frame, Value

_OWN = ("position", "previous", "lookup", "of_candidate")


class Lowered(NamedTuple):
    """The request's own scope, and what it has made of each node so far, by ID."""

    builder: Builder
    numbers: dict[str, int]
    values: dict[str, Value]
    now: Value


class Setting(NamedTuple):
    """What a scan has in common with those that it is derived from."""

    frame: Frame
    stage: int
    is_sweep: bool
    loaded: dict[Value, Value]  # each vector that the loop reads, and its slot


class KeyLists(NamedTuple):
    """The parts of a lookup's key for each event, and the slots that they are listed in."""

    parts: list[Value]
    slots: list[int]


class Term(msgspec.Struct, eq=False, gc=False):
    """A condition on each event: a test of a vector, or being among the latest of some others."""

    number: int
    tested: tuple[Value, Test] | None = None
    latest: tuple[Filter, Latest] | None = None
    membership: Membership | None = None  # the test, once the vector's classes are known
    register: int = -1


class Filter(msgspec.Struct, frozen=True, gc=False):
    terms: tuple[Term, ...]
    near: int
    far: int


class Match(msgspec.Struct, frozen=True, gc=False):
    """Vectors of events that must equal a frame's keys, or in a sweep each row's `fields`."""

    frame: Frame
    keys: tuple[Value, ...]
    fields: tuple[Value, ...] = ()


class Aggregation(msgspec.Struct, frozen=True, gc=False):
    """One aggregate. It may be of each candidate's matching events, or in a sweep of only the newest."""

    measure: Measure
    terms: tuple[Term, ...]
    near: int
    far: int
    match: Match | None
    limit: int | None


class Scan:
    """It runs once where `frame` is the slots, and otherwise once for each lane, or each key of a sweep.

    Each subclass, in origins.py, says where its events come from.
    """

    def __init__(self, outer: Lowered, chain: Chain, setting: Setting) -> None:
        self.builder = Builder(outer.builder.assembler, outer.builder)
        self.frame, stage, self.is_sweep, self.loaded = setting
        self.depth = (stage + 1) * STAGE_DEPTH  # of its aggregates
        self.aggregates: list[Node] = []
        self.aggregations: dict[Aggregation, Value] = {}
        self.passed_on: Filter | None = None  # the events of the scan that is derived from this one
        self.key_lists: list[KeyLists] = []
        self.is_only_for_a_fetch = False  # and so not run where no store is asked
        self.listed_for: list[int] = []  # the steps and the aggregates that look those keys up
        # Under a budget, the slots of how far back it goes, and how far for what has no summary.
        self.reach: int | None = None
        self.reach_of_others: int | None = None
        # And what goes around the op that makes a map, given its value in the scan and outside.
        self.around_map: Callable[[Value, Value], AbstractContextManager[None]] | None = None
        self.inner_frames: dict[tuple[Value, ...], Frame] = {}  # of a loop, by their keys
        self.results: dict[Value, Value] = {}  # of a loop over lanes: each value and its vector
        self.reads_lane = False
        self.terms: dict[str, Term] = {}
        self._outer = outer
        self._values: dict[str, Value] = {}
        self._measures: dict[tuple[object, ...], Measure] = {}
        self._filters: dict[Chain, Filter] = {}
        self._always: list[Term] = []
        self.root = chain.source
        self.times = Value(INT, EVENTS, outer.numbers[chain.source.id])
        self.clock_rows = outer.values[chain.clock.id] if chain.clock else outer.now
        self.clock = self.from_outside(self.clock_rows)
        # No aggregate of a sweep asks for the request's time where that is not the clock.
        self.now = self.clock if self.is_sweep else self.from_outside(outer.now)

    @property
    def binds_for_each_lane(self) -> bool:
        raise NotImplementedError

    def column(self, name: str, declared: str, node: int) -> Value:
        raise NotImplementedError

    def _own_value(self, node: Node, number: int, operands: list[Value]) -> Value:
        """Of an expression that only one kind of scan has."""
        raise NotImplementedError

    def add(
        self, aggregate: Node, chain: Chain, match: Match | None = None, limit: int | None = None
    ) -> Value:
        """The aggregate's value. In a loop over lanes that is the lane's, whose vector is in `results`."""
        self.aggregates.append(aggregate)
        operand = len(aggregate.inputs) > 1 and aggregate.inputs[1].id
        key = (aggregate.op, aggregate.params, operand, chain.group and chain.group.id)
        measure = self._measures.get(key)
        if measure is None:
            measure = self._measures[key] = measure_of(self, aggregate, chain.group)
        kept = self.filter(chain)
        aggregation = Aggregation(measure, kept.terms, kept.near, kept.far, match, limit)
        measure.far = max(measure.far, chain.far)
        value = self.aggregations.get(aggregation)
        if value is None:
            kind, bound = measure.result
            number = self._outer.numbers[aggregate.id]
            frame = match.frame if match else self.frame if self.is_sweep else SLOTS
            value = self.aggregations[aggregation] = Value(kind, frame, number, bound, self.depth)
            if self.frame is not SLOTS and not self.is_sweep:
                self.results[value] = Value(kind, ROWS if match else self.frame, number, bound, self.depth)
        return value

    def distinct_in_lane(self, keys: tuple[Value, ...]) -> Frame:
        """The frame of the distinct tuples of the keys, among the rows of each lane in turn."""
        rows = tuple([self._outer.builder.spread(key, ROWS) for key in keys])
        if rows not in self.inner_frames:
            self.inner_frames[rows] = Frame(self.builder.assembler.reserve("FrameId").start)
        return self.inner_frames[rows]

    def events(self, node: Node, wanted: str | None = None) -> Value:
        """The expression's value for each event, in the kind of the wanted type if one is given."""
        for part in self._unknown_parts(node):
            number = self._outer.numbers[part.id]
            if part.source_id is None:
                value = self.from_outside(self._outer.values[part.id])
            elif part.op == "column":
                value = self.column(part.param("name"), part.param("type"), number)
            elif part.op in _OWN:
                value = self._own_value(part, number, [self._values[it.id] for it in operands_of(part)])
            else:
                operands = [self._values[operand.id] for operand in part.inputs]
                inputs = [self._outer.numbers[operand.id] for operand in part.inputs]
                value = lower_scalar(self.builder, part, number, operands, inputs)
            self._values[part.id] = value
        value = (
            self.builder.convert(self._values[node.id], node.type, wanted)
            if wanted
            else self._values[node.id]
        )
        return self.builder.spread(value, EVENTS)

    def _unknown_parts(self, node: Node) -> Iterator[Node]:
        """Operands first. The caller gives each a value before it asks for the next."""
        stack = [node]
        while stack:
            top = stack[-1]
            operands = operands_of(top) if top.source_id else ()
            missing = [operand for operand in operands if operand.id not in self._values]
            if missing:
                stack += missing
            elif stack.pop().id not in self._values:
                yield top

    def from_outside(self, value: Value) -> Value:
        if value.frame is SLOTS:
            return value
        rows, self.reads_lane = self._outer.builder.spread(value, ROWS), True
        return self.loaded.setdefault(rows, Value(value.kind, SLOTS, value.node, value.bound))

    def filter(self, chain: Chain) -> Filter:
        if chain not in self._filters:
            earlier: list[Latest] = []
            latest = chain.latest
            while latest is not None and latest.id not in self.terms:
                earlier.append(latest)
                latest = latest.chain.latest
            for latest in reversed(earlier):
                self.terms[latest.id] = Term(len(self.terms), latest=(self.filter(latest.chain), latest))
            terms = [self.terms[chain.latest.id]] if chain.latest else self._always[:]
            terms += map(self.term_of, chain.conditions)
            ordered = sorted(set(terms), key=lambda term: term.number)
            self._filters[chain] = Filter(tuple(ordered), chain.near, chain.far)
        return self._filters[chain]

    def term_of(self, condition: Node) -> Term:
        return self.terms.get(condition.id) or self._term(condition.id, test_of(condition, self.events))

    def _term(self, id_: str, tested: tuple[Value, Test]) -> Term:
        self.terms[id_] = Term(len(self.terms), tested)
        return self.terms[id_]
