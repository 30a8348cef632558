"""Each feature's nodes, and its bill: what they come to if every `fallback` keeps both of its operands."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

import numpy as np
import numpy.typing as npt

from f3l.graph.node import Node
from f3l.plan.budget.formulas import ZERO, weighted
from f3l.plan.budget.limits import Budget
from f3l.plan.budget.tariff import Price, Tariff

Flags = npt.NDArray[np.bool_]


class Ledger:
    """Features go by their positions, and nodes by their numbers.

    `bills` are the distinct ones, without a count that the budget doesn't limit. `payers` has the features
    of each.
    """

    def __init__(
        self, nodes: Sequence[Node], numbers: Mapping[str, int], outputs: Sequence[Node], budget: Budget
    ) -> None:
        self.nodes = nodes
        self.outputs = [numbers[node.id] for node in outputs]
        self.tariff = tariff = Tariff(nodes, numbers)
        self.prices = [
            Price(ZERO if budget.events is None else it.events, ZERO if budget.bytes is None else it.bytes)
            for it in tariff.prices
        ]
        self.inputs = [(), *[tuple([numbers[it.id] for it in node.inputs]) for node in nodes]]
        self.fallbacks = {number for number, node in enumerate(nodes, 1) if node.op == "fallback"}
        self.with_fallback: set[int] = set()
        members, self._starts = array("I"), [0]
        by_prices: dict[tuple[int, ...], list[int]] = {}
        for at, output in enumerate(self.outputs):
            own = self.beneath([output])
            members.extend(own)
            self._starts.append(len(members))
            by_prices.setdefault(tuple(sorted([tariff.of_node[it] for it in own])), []).append(at)
            if not self.fallbacks.isdisjoint(own):
                self.with_fallback.add(at)
        self._members = np.array(members, np.uint32)
        by_bill: dict[Price, list[int]] = {}
        for prices, payers in by_prices.items():
            by_bill.setdefault(self._bill(Counter(prices)), []).extend(payers)
        self.bills, self.payers = list(by_bill), list(by_bill.values())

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

    def _bill(self, counts: Counter[int]) -> Price:
        each = [(self.prices[price], count) for price, count in counts.items()]
        return Price(*[weighted([(price[part], count) for price, count in each]) for part in (0, 1)])
