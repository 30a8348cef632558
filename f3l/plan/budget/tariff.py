"""What each logical node counts by itself. docs/budget.md has these rules in words.

They read nothing but the node and those beneath it, so no neighbour and no choice of the planner's bears
on them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import msgspec

from f3l.base.turns import give_way, in_turns
from f3l.graph import types
from f3l.graph.analysis import reaches
from f3l.graph.node import Node, in_dependency_order
from f3l.graph.signatures import resolve
from f3l.plan.budget.formulas import (
    ZERO,
    Factors,
    Formula,
    Gauge,
    Kept,
    Valuation,
    constant,
    product,
    total,
    weighted,
)
from f3l.plan.scan.growth import MOST_VARIANTS, Growth

WORD = 8
MOST_WEIGHT = 512  # the bytes for each event up to which an aggregate may pass as constant
_NUMBER_AS_TEXT = 24  # the bytes of -2.2250738585072014e-308
_AN_EVENT_KEPT = 2 * WORD
_KEEPS_EVENTS = {".count_distinct", ".median", ".quantile", ".mode", ".top_k", ".last_k"}
_COMPARES_EVENTS = {".min", ".max", ".count_distinct", ".approx_count_distinct", ".mode", ".top_k"}
_COMPARES = {"equal", "not_equal", "less", "less_equal", "min", "max"}
_MAKES_A_SET = {"in", "overlap", "jaccard"}
_READS_THROUGH = _MAKES_A_SET | _COMPARES | {"index", "dot", "cosine", "hash", "extern"}
_READS_THROUGH |= {"contains", "starts_with", "lower", "len", "int", "float"}

_ONE = constant(1)


class Price(msgspec.Struct, frozen=True, gc=False):
    events: Formula
    bytes: Formula

    @property
    def formulas(self) -> tuple[Formula, Formula]:
        return self.events, self.bytes


class _Size(msgspec.Struct, frozen=True, gc=False):
    """The most items in a value, and the most bytes in one of its texts."""

    items: Formula = ZERO
    text: Formula = ZERO


FREE = Price(ZERO, ZERO)
_SCALAR = _Size()
_SizeOf = Callable[[Node], _Size]


class Tariff:
    """`prices` has each distinct price, from `FREE`, and `of_node` which of them each node number has.

    The weight of an expression over events is the bytes that it counts for one of them, whatever the request
    and the event hold. An aggregate is `heavy` if its own weigh over `MOST_WEIGHT`, and then it grows.
    """

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.factors = Factors()
        self.heavy: set[str] = set()
        self.reaches = reaches(nodes)
        self.numbers = {node.id: number for number, node in enumerate(in_turns(nodes), 1)}
        self.growth = Growth(nodes, self.heavy)
        self._rows = self.factors.of(Gauge("rows"))
        self._words = [Price(ZERO, product(times, constant(WORD))) for times in (_ONE, self._rows)]
        self._sizes: dict[str, _Size] = {}  # of the values that are no plain scalars
        self._weights: dict[str, float] = {}
        self._without_inputs = Valuation(self.factors, lambda _: 0)
        self._by_candidate: set[str] = set()  # the nodes that read a candidate's field, other than as a key
        known = {FREE: 0}
        self.of_node = [0]
        for node in in_turns(nodes):
            self.of_node.append(known.setdefault(self._price(node), len(known)))
        self.prices = list(known)

    def grows(self, aggregate: Node) -> bool:
        return bool(aggregate.inputs[0].timed and self.growth.obstacle(aggregate))

    def _price(self, node: Node) -> Price:
        may_vary = node.per_candidate and node.op not in ("source", "column")
        if may_vary and (node.op == "field" or any(it.id in self._by_candidate for it in node.inputs)):
            self._by_candidate.add(node.id)
        if node.source_id is not None:
            self._weights[node.id] = self._weight_of(node) + self._weight_beneath(node)
            return FREE  # each aggregate pays for its own steps
        if is_sized(node.type):
            self._sizes[node.id] = self._size(node, self._size_of)
        if node.op in ("literal", "field", "now", "fallback"):
            return FREE
        times = self._rows if node.per_candidate else _ONE
        if node.id in self.reaches:
            return self._of_aggregate(node, times)
        if _is_a_word(node):
            return self._words[node.per_candidate]

        def sets(operand: Node) -> Formula:
            return self._rows if operand.per_candidate else _ONE

        return Price(ZERO, _of_function(node, times, sets, self._size_of))

    def _weight_of(self, node: Node) -> float:
        if node.op == "column" or node.type in types.SELECTIONS:
            return 0
        if _is_a_word(node):
            return WORD
        if is_sized(node.type):
            self._sizes[node.id] = self._size(node, self._size_of)  # as if columns were empty
        counted = _of_function(node, _ONE, lambda it: _ONE if it.source_id else ZERO, self._size_of)
        return self._without_inputs.of(counted)

    def _weight_beneath(self, node: Node) -> float:
        """A part weighs each time that it is used, which spares a walk for each aggregate."""
        return sum([self._weights.get(it.id, 0) for it in node.inputs])

    def _size_of(self, node: Node) -> _Size:
        return self._sizes.get(node.id, _SCALAR)

    def _of_aggregate(self, node: Node, times: Formula) -> Price:
        selection = node.inputs[0]
        is_grouped = selection.type == types.GROUPS
        is_timed = selection.timed
        if is_timed and self._weight_beneath(node) > MOST_WEIGHT:
            self.heavy.add(node.id)
        grows = self.grows(node)
        if not grows and node.id not in self._sizes:
            return self._words[node.per_candidate]
        size = _bytes_of(node.type, self._size_of(node))
        if not grows:
            # How many events its key has is not known where summaries serve it, so it counts all its room.
            items = MOST_VARIANTS if is_grouped else node.param("k") if node.op == ".last_k" else 0
            room = _bytes_of(node.type, _Size(constant(items))) if is_timed and items else ZERO
            return Price(ZERO, product(times, self.factors.greatest([size, room])))

        source, age = self.numbers[str(selection.source_id)], self.reaches[node.id].far
        is_repeated = self._runs_for_each_candidate(node)
        visits = self.factors.of(Gauge("events", source, age, is_repeated))
        is_looped = is_repeated or _source_node(selection).per_candidate
        sizes: dict[str, _Size] = {}

        def size_of(part: Node) -> _Size:
            return sizes.get(part.id, _SCALAR) if part.source_id else self._size_of(part)

        def sets(operand: Node) -> Formula:
            return visits if operand.source_id else times if is_looped else _ONE

        parts = [(product(times, size), 1)]
        words = _AN_EVENT_KEPT if is_grouped or node.op in _KEEPS_EVENTS else 0
        for part in in_dependency_order(node.inputs):
            if part.source_id is None or part.type in types.SELECTIONS:
                continue
            if is_sized(part.type):
                sizes[part.id] = self._size(part, size_of, age)
            if part.op != "column" and not _is_a_word(part):
                parts.append((_of_function(part, visits, sets, size_of), 1))
            elif part.op != "column":
                words += WORD
        is_distinct = node.op == ".last_k" and node.param("distinct")
        compared = [*node.inputs[1:]] if node.op in _COMPARES_EVENTS or is_distinct else []
        for it in [*compared, *(selection.inputs[1:] if is_grouped else ())]:
            parts += [(product(visits, size_of(it).text), 1)] if it.type == types.STR else []
        give_way()  # its expressions may have thousands of nodes
        return Price(visits, weighted([*parts, (visits, words)] if words else parts))

    def _runs_for_each_candidate(self, aggregate: Node) -> bool:
        """Not if candidates only key its source, or only `==` matches them and no `latest` follows."""
        if aggregate.id not in self._by_candidate:
            return False
        step, uses = aggregate.inputs[0], list(aggregate.inputs[1:])
        while step.op in (".where", ".window", ".group_by"):
            if step.op == ".where":
                condition = step.inputs[1]
                conditions = condition.inputs if condition.op == "and" else (condition,)
                uses += [it for it in conditions if not self._is_match(it)]
            else:
                uses += step.inputs[1:]
            step = step.inputs[0]
        return any(it.id in self._by_candidate for it in (step, *uses))

    def _is_match(self, condition: Node) -> bool:
        if condition.op != "equal" or condition.inputs[0].type != condition.inputs[1].type:
            return False
        of_row, of_event = sorted(condition.inputs, key=lambda side: side.source_id is not None)
        return not of_row.source_id and bool(of_event.source_id) and of_event.id not in self._by_candidate

    def _size(self, node: Node, size_of: _SizeOf, age: int = 0) -> _Size:
        size = self._widest(node, size_of, age)
        return _Size(
            ZERO if node.type == types.STR else size.items, size.text if types.STR in node.type else ZERO
        )

    def _widest(self, node: Node, size_of: _SizeOf, age: int) -> _Size:
        factors = self.factors
        if node.op == "literal":
            given = node.params[1]
            items = given if isinstance(given, tuple) else (given,)
            lengths = [len(it.encode(errors="surrogatepass")) for it in items if type(it) is str]
            return _Size(constant(len(items)), constant(max(lengths, default=0)))
        if node.op in ("field", "column") or node.id in self.reaches:
            gauge = Gauge(
                "field" if node.op == "field" else "column" if node.op == "column" else "aggregate",
                self.numbers[node.id],
                age,
            )
            return _Size(factors.of(gauge), factors.of(msgspec.structs.replace(gauge, part=1)))
        if node.op == "extern":
            return _SCALAR
        if node.op == "str" and node.inputs[0].type != types.STR:
            return _Size(ZERO, constant(_NUMBER_AS_TEXT))
        sizes = [size_of(operand) for operand in node.inputs]
        if node.op == "fallback" and node.source_id is None:
            first, second = (self.numbers[operand.id] for operand in node.inputs)
            behind = 0 if node.inputs[1].op == "literal" else first
            kept = [factors.of(Kept(first)), factors.of(Kept(second, behind))]
            sizes = [
                _Size(product(flag, it.items), product(flag, it.text))
                for flag, it in zip(kept, sizes, strict=True)
            ]
        most, text = factors.greatest([it.items for it in sizes]), factors.greatest([it.text for it in sizes])
        if node.op == "list":
            most = constant(len(sizes))
        elif node.op == "take" and node.inputs[1].op == "literal":
            most = factors.at_most(most, node.inputs[1].params[1] or 0)
        return _Size(most, text)


def _source_node(step: Node) -> Node:
    while step.op != "source":
        step = step.inputs[0]
    return step


def _is_a_word(node: Node) -> bool:
    """Whether a function counts only a number, a bool or a time."""
    reads_through = node.op in _READS_THROUGH and any(is_sized(it.type) for it in node.inputs)
    return not reads_through and not is_sized(node.type)


@cache
def is_sized(type_: str) -> bool:
    return type_ == types.STR or types.is_list(type_) or types.is_map(type_)


def _bytes_of(type_: str, size: _Size) -> Formula:
    if not types.is_list(type_) and not types.is_map(type_):
        return total(constant(WORD), size.text)
    item = total(constant(WORD if types.is_list(type_) else 2 * WORD), size.text)
    return total(constant(WORD), product(size.items, item))


def _of_function(node: Node, times: Formula, sets: Callable[[Node], Formula], size_of: _SizeOf) -> Formula:
    """Its values, and what it reads through. `sets` says how often an operand is made into a set."""
    parts = [product(times, _bytes_of(node.type, size_of(node)))]
    operands = node.inputs if node.op in _READS_THROUGH else ()
    is_set = node.op in _MAKES_A_SET
    if node.op in _COMPARES:  # a comparison reads no more of a literal than of the other side
        operands = tuple([it for it in operands if it.op != "literal"])
    if node.op == "index":
        operands = operands[1:]
    if node.op == "in":
        wanted, listed = resolve("in", tuple([it.type for it in operands])).operands
        if operands[0].type == types.STR:
            parts.append(product(times, _bytes_of(types.STR, size_of(operands[0]))))
        operands, is_set = operands[1:], wanted == types.item_type(listed)
    for operand in operands:
        if operand.type == types.STR or (is_sized(operand.type) and node.op != "len"):
            size = _bytes_of(operand.type, size_of(operand))
            parts.append(product(sets(operand) if is_set else times, size))
    return total(*parts)
