"""Each feature's nodes, and its bill: what they come to if every `fallback` keeps both of its operands."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import pairwise

import numpy as np
import numpy.typing as npt

from f3l.base.turns import give_way, in_turns
from f3l.graph.node import Node
from f3l.plan.budget.formulas import ZERO, weighted
from f3l.plan.budget.limits import Budget
from f3l.plan.budget.tariff import Price, Tariff

Flags = npt.NDArray[np.bool_]
Numbers = npt.NDArray[np.intp]
Ties = frozenset[tuple[int, int]]  # each a value, and an operand beneath it that it is tied to


class Ledger:
    """Features go by their positions, and nodes by their numbers.

    `prices` are the nodes' distinct ones, and `price_of` says which each node has. `bills` are the features'
    distinct ones, and `payers` has the features of each. Both lack a count that the budget doesn't limit.

    `choices` are the `fallbacks` whose operands are judged: one over events only stands in for inputs.
    Features with fallbacks have one shape if they differ in nothing that a verdict reads, and `shapes` has a
    bill's features of each.
    """

    def __init__(
        self, nodes: Sequence[Node], tariff: Tariff, outputs: Sequence[Node], budget: Budget
    ) -> None:
        numbers = tariff.numbers
        self.nodes, self.factors, self.price_of = nodes, tariff.factors, tariff.of_node
        self.outputs = [numbers[node.id] for node in in_turns(outputs)]
        self.prices = [
            Price(ZERO if budget.events is None else it.events, ZERO if budget.bytes is None else it.bytes)
            for it in in_turns(tariff.prices)
        ]
        self.inputs = [(), *[tuple([numbers[it.id] for it in node.inputs]) for node in in_turns(nodes)]]
        self.fallbacks = {number for number, node in enumerate(in_turns(nodes), 1) if node.op == "fallback"}
        self.choices = {it for it in in_turns(self.fallbacks) if nodes[it - 1].source_id is None}
        self.heavy = tariff.heavy
        self.with_fallback: set[int] = set()
        alike: dict[tuple[int, bytes], array[int]] = {}
        members, starts = array("I"), array("q", [0])
        by_prices: dict[tuple[int, ...], int] = {}
        bills: dict[Price, int] = {}
        paid = array("I")  # each feature's bill
        for at, output in enumerate(self.outputs):
            own = sorted(self.beneath([output]))
            members.extend(own)
            starts.append(len(members))
            if (prices := tuple(sorted([self.price_of[it] for it in own]))) not in by_prices:
                by_prices[prices] = bills.setdefault(self.bill_of(own), len(bills))
            paid.append(by_prices[prices])
            if not self.fallbacks.isdisjoint(own):
                self.with_fallback.add(at)
                alike.setdefault((paid[-1], self._shape(own)), array("I")).append(at)
            give_way()
        self._members, self._starts = np.array(members, np.intp), np.array(starts, np.intp)
        self.bills = list(bills)
        self.shapes: dict[int, list[Numbers]] = {}
        for (bill, _), features in in_turns(alike.items()):
            self.shapes.setdefault(bill, []).append(np.array(features, np.intp))
        in_order, ends = np.argsort(paid, kind="stable"), np.cumsum(np.bincount(paid)).tolist()
        self.payers = [in_order[start:end] for start, end in in_turns(pairwise([0, *ends]))]

    def bill_of(self, nodes: Iterable[int]) -> Price:
        each = [
            (self.prices[at], count) for at, count in Counter([self.price_of[it] for it in nodes]).items()
        ]
        return Price(*[weighted([(price.formulas[part], count) for price, count in each]) for part in (0, 1)])

    def members(self, features: Numbers) -> Numbers:
        """For each of some features of one shape, a row with its nodes in dependency order."""
        count = self._starts[features[0] + 1] - self._starts[features[0]]
        return self._members[self._starts[features, None] + np.arange(count)]

    def has_spare(self, node: int, dropped: Container[int]) -> bool:
        """Whether it is a choice with both of its operands. A literal costs nothing, and so is no spare."""
        if node not in self.choices:
            return False
        first, second = self.inputs[node]
        return first not in dropped and second not in dropped and self.nodes[second - 1].op != "literal"

    def beneath(self, tops: Iterable[int], dropped: Container[int] = (), is_lean: bool = False) -> set[int]:
        """The nodes and all that they read, without going through a dropped one, or if lean a spare."""
        pending = [top for top in tops if top not in dropped]
        found, inputs = set(pending), self.inputs
        while pending:
            node = pending.pop()
            for operand in inputs[node][:1] if is_lean and self.has_spare(node, dropped) else inputs[node]:
                if operand not in found and operand not in dropped:
                    found.add(operand)
                    pending.append(operand)
        return found

    def needed(self, dropped: frozenset[int], ties: Ties) -> Flags:
        """For each node, whether a feature still needs it."""
        needed, tied = np.zeros(len(self.inputs), bool), {value for value, _ in ties}
        is_marked = needed.copy()
        is_marked[[*dropped, *tied]] = True
        is_touched = np.logical_or.reduceat(is_marked[self._members], self._starts[:-1])
        needed[self._members[np.repeat(~is_touched, np.diff(self._starts))]] = True
        touched = {self.outputs[at] for at in np.flatnonzero(is_touched).tolist()}
        lean = touched & tied
        needed[[*self.beneath(touched - lean, dropped), *self.beneath(lean, dropped, is_lean=True)]] = True
        return needed

    def _shape(self, members: list[int]) -> bytes:
        place, words = {node: at for at, node in enumerate(members)}, array("I")
        for node in members:
            kind = (
                (node in self.fallbacks) + (node in self.choices) + 3 * (self.nodes[node - 1].op == "literal")
            )
            inputs = [place[it] for it in self.inputs[node]]
            words.extend([kind, self.price_of[node], len(inputs), *inputs])
        return words.tobytes()
