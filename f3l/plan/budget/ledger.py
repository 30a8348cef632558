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


class Ledger:
    """Features go by their positions, and nodes by their numbers.

    `prices` are the nodes' distinct ones, and `price_of` says which each node has. `bills` are the features'
    distinct ones, and `payers` has the features of each. Both lack a count that the budget doesn't limit.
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
        self.with_fallback: set[int] = set()
        members, starts = array("I"), array("q", [0])
        by_prices: dict[tuple[int, ...], int] = {}
        bills: dict[Price, int] = {}
        paid = array("I")  # each feature's bill
        for at, output in enumerate(self.outputs):
            own = self.beneath([output])
            members.extend(own)
            starts.append(len(members))
            if (prices := tuple(sorted([self.price_of[it] for it in own]))) not in by_prices:
                by_prices[prices] = bills.setdefault(self.bill_of(own), len(bills))
            paid.append(by_prices[prices])
            if not self.fallbacks.isdisjoint(own):
                self.with_fallback.add(at)
            give_way()
        self._members, self._starts = np.array(members, np.intp), np.array(starts, np.intp)
        self.bills = list(bills)
        in_order, ends = np.argsort(paid, kind="stable"), np.cumsum(np.bincount(paid)).tolist()
        self.payers = [in_order[start:end] for start, end in in_turns(pairwise([0, *ends]))]

    def bill_of(self, nodes: Iterable[int]) -> Price:
        each = [
            (self.prices[at], count) for at, count in Counter([self.price_of[it] for it in nodes]).items()
        ]
        return Price(*[weighted([(price.formulas[part], count) for price, count in each]) for part in (0, 1)])

    def members(self, feature: int) -> list[int]:
        """Its nodes, in dependency order."""
        return sorted(self._members[self._starts[feature] : self._starts[feature + 1]].tolist())

    def beneath(self, tops: Iterable[int], dropped: Container[int] = ()) -> set[int]:
        """The nodes and all that they read, without going through a dropped one."""
        pending = [top for top in tops if top not in dropped]
        found, inputs = set(pending), self.inputs
        while pending:
            for operand in inputs[pending.pop()]:
                if operand not in found and operand not in dropped:
                    found.add(operand)
                    pending.append(operand)
        return found

    def needed(self, dropped: frozenset[int]) -> Flags:
        """For each node, whether a feature still needs it."""
        needed = np.zeros(len(self.inputs), bool)
        is_dropped = needed.copy()
        is_dropped[list(dropped)] = True
        is_touched = np.logical_or.reduceat(is_dropped[self._members], self._starts[:-1])
        needed[self._members[np.repeat(~is_touched, np.diff(self._starts))]] = True
        needed[list(self.beneath([self.outputs[at] for at in np.flatnonzero(is_touched)], dropped))] = True
        return needed
