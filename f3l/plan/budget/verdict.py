"""Judges the features that have fallbacks, operand by operand.

A value's *lean* count has one operand of each `fallback` beneath it, the one that would serve. Past the
budget, that drops the value. Its *full* count has the spare operands too. If only that is past the budget,
those are left out, and the value is *tied* to the operands that it keeps: it fails if they do.

Both counts follow from the value's own nodes, so whatever is found for one feature holds for all.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from f3l.plan.budget.formulas import Gauge, Valuation
from f3l.plan.budget.ledger import Ledger, Numbers, Ties
from f3l.plan.budget.limits import Budget, Count, OverBudget, excess

_Tally = tuple[int, float, float]  # some priced nodes as bits, and their events and bytes
_NOTHING: _Tally = (0, 0.0, 0.0)


class Verdict:
    """The values that are `over` the budget at one checkpoint, and all that are `dropped` or have `ties` by
    its end. Those that are dropped include some that lack an input."""

    def __init__(
        self,
        ledger: Ledger,
        names: Sequence[str],
        budget: Budget,
        read: Callable[[Gauge], float],
        lacking: set[int],
        dropped: frozenset[int],
        ties: Ties,
    ) -> None:
        self.over: dict[int, OverBudget] = {}
        self.dropped = set(dropped)
        self.ties: dict[int, list[int]] = {}
        for value, operand in sorted(ties):
            self.ties.setdefault(value, []).append(operand)
        self._ledger, self._names, self._budget = ledger, names, budget
        self._lacking = lacking
        self._is_out = np.zeros(len(ledger.inputs), bool)
        self._is_out[[*self._lacking, *dropped]] = True
        self._lean, self._full = (
            _pricing(ledger, Valuation(ledger.factors, read, self.dropped, is_lean))
            for is_lean in (True, False)
        )

    def refuse(self, node: int, cause: str, feature: int) -> None:
        if node not in self.over:
            self.over[node] = refusal = OverBudget(cause)
            refusal.feature = self._names[feature]
            self.dropped.add(node)

    def judge_alike(self, features: Numbers) -> None:
        """Features of one shape. Of those that have lost the same nodes so far, one is judged for all."""
        members = self._ledger.members(features)
        is_out = self._is_out[members]
        while len(features):
            same = (is_out == is_out[0]).all(axis=1)
            first = members[0].tolist()
            operands = self._judge(int(features[0]), first)
            if len(others := np.flatnonzero(same)[1:]):
                self._repeat(first, operands, features[others].tolist(), members[others])
            features, members, is_out = features[~same], members[~same], is_out[~same]

    def _repeat(self, first: list[int], operands: set[int], features: list[int], members: Numbers) -> None:
        place = {node: at for at, node in enumerate(first)}
        for node in operands:
            peers = members[:, place[node]].tolist()
            if cause := self.over.get(node):
                for peer, feature in zip(peers, features, strict=True):
                    self.refuse(peer, cause, feature)
            elif node in self.dropped:
                self.dropped.update(peers)
            elif node in self.ties:
                kept = members[:, [place[it] for it in self.ties[node]]].tolist()
                self.ties.update(zip(peers, kept, strict=True))

    def _judge(self, feature: int, members: list[int]) -> set[int]:
        """Gives the feature's own value, and the operands of its fallbacks."""
        ledger, dropped = self._ledger, self.dropped
        choices = ledger.choices.intersection(members)
        judged = {members[-1]}.union(*[ledger.inputs[it] for it in choices])
        operands = judged.union(*[ledger.inputs[it] for it in ledger.fallbacks.intersection(members)])
        for node, count in self._counts(members, judged, operands, is_lean=True):
            lost = next((self.over[it] for it in self.ties.get(node, ()) if it in self.over), None)
            if cause := lost or excess(count, self._budget):
                self.refuse(node, cause, feature)
        if any(ledger.has_spare(it, dropped) for it in choices):
            for node, count in self._counts(members, judged, operands, is_lean=False):
                if node not in self.ties and excess(count, self._budget):
                    self.ties[node] = self._kept_by(node, judged)
        return operands

    def _counts(
        self, members: list[int], judged: set[int], operands: set[int], is_lean: bool
    ) -> Iterator[tuple[int, Count]]:
        """Of the judged values that are ready, from the inputs up. One that the caller drops adds to no
        count above it."""
        ledger, dropped, lacking = self._ledger, self.dropped, self._lacking
        price_of = self._lean if is_lean else self._full
        prices: list[tuple[float, float]] = []  # by bit
        tallies: dict[int, _Tally] = {}
        for node in members:
            inputs = ledger.inputs[node]
            beneath = [tallies[it] for it in inputs if it in tallies]
            if node in lacking or len(beneath) < (1 if node in ledger.fallbacks else len(inputs)):
                dropped.update(operands & {node})
                continue
            if is_lean and node in ledger.choices:
                del beneath[1:]
            tally = _united(beneath, prices) if len(beneath) > 1 else beneath[0] if beneath else _NOTHING
            if number := ledger.price_of[node]:
                events, size = price = price_of(number)
                tally = tally[0] | 1 << len(prices), tally[1] + events, tally[2] + size
                prices.append(price)
            if node in judged and node not in dropped:
                yield node, Count(int(tally[1]), int(tally[2]))
            if node not in judged or node not in dropped:
                tallies[node] = tally

    def _kept_by(self, top: int, judged: set[int]) -> list[int]:
        """Itself, so that there is always a tie, and the operands beneath it whose spares it leaves out.
        A value there that has ties answers for its own."""
        ledger, kept = self._ledger, [top]
        pending, found = [top], {top}
        while pending:
            inputs = ledger.inputs[node := pending.pop()]
            if ledger.has_spare(node, self.dropped):
                kept.append(inputs[0])
                inputs = inputs[:1]
            for it in inputs:
                if it not in found and not (it in judged and (it in self.dropped or it in self.ties)):
                    found.add(it)
                    pending.append(it)
        return kept


def _pricing(ledger: Ledger, valuation: Valuation) -> Callable[[int], tuple[float, float]]:
    @cache
    def price_of(number: int) -> tuple[float, float]:
        price = ledger.prices[number]
        return valuation.of(price.events), valuation.of(price.bytes)

    return price_of


def _united(tallies: list[_Tally], prices: Sequence[tuple[float, float]]) -> _Tally:
    """A node counts once. It adds to the largest tally, so that a long chain takes linear time."""
    tallies.sort(key=lambda tally: tally[0].bit_count())
    bits, events, size = tallies.pop()
    for others, _, _ in tallies:
        new = others & ~bits
        bits |= new
        while new:
            new ^= 1 << (at := new.bit_length() - 1)
            events += prices[at][0]
            size += prices[at][1]
    return bits, events, size
