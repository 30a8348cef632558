"""The verdict on a run that has paused because some bill is over its budget.

Only two kinds of value have a readiness that anyone sees: a feature's own, and an operand of a `fallback`.
So only these are judged. Any other that is over the budget lies beneath one of them that is too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_

from f3l._engine import core
from f3l.plan.budget.formulas import Gauge, Valuation
from f3l.plan.budget.idle import IdleWork
from f3l.plan.budget.ledger import Ledger
from f3l.plan.budget.limits import Budget, Count, OverBudget, excess


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """`bills` has the places of the counts that are checked here, by their bill's number in the ledger."""

    ledger: Ledger
    idle: IdleWork
    names: Sequence[str]
    budget: Budget
    bills: Mapping[int, tuple[core.Place, ...]]
    gauges: Mapping[Gauge, core.Place]

    def reading(self, run: core.Run, gauge: Gauge) -> float:
        """0 for one that comes later. The run must have come this far."""
        return run.value(self.gauges[gauge]) if gauge in self.gauges else 0

    def enforce(
        self, run: core.Run, program: core.Program, outputs: Sequence[core.Place], causes: dict[int, str]
    ) -> None:
        """Fails the values that are over the budget, and has the run leave out what only they need."""
        ledger = self.ledger
        before = run.idle.dropped if run.idle else frozenset()
        verdict = _Verdict(self, run, causes, set(before))
        for bill, (events, size) in self.bills.items():
            if cause := excess(Count(int(run.value(events)), int(run.value(size))), self.budget):
                for at in ledger.payers[bill].tolist():
                    if not run.is_ready(outputs[at]):
                        verdict.dropped.add(ledger.outputs[at])
                    elif at in ledger.with_fallback:
                        verdict.judge_parts(at)
                    else:
                        verdict.refuse(ledger.outputs[at], cause, at)
                    if own := verdict.over.get(ledger.outputs[at]):  # and not one that only reads it
                        own.feature = self.names[at]
        # The outermost first, so that each has its own cause, and not that of a neighbour beneath it.
        for node in sorted(verdict.over, reverse=True):
            causes[node] = verdict.over[node]
            run.fail(node)
        if len(verdict.dropped) > len(before):
            self.idle.spare(run, program, frozenset(verdict.dropped))


class _Verdict:
    """The values that are `over` the budget. Those that are `dropped` include some that lack an input."""

    def __init__(
        self, checkpoint: Checkpoint, run: core.Run, causes: Mapping[int, str], dropped: set[int]
    ) -> None:
        self.over: dict[int, OverBudget] = {}
        self.dropped = dropped
        self._checkpoint, self._run, self._causes = checkpoint, run, causes
        self._ledger = checkpoint.ledger
        self._valuation = Valuation(self._ledger.factors, partial(checkpoint.reading, run), dropped)
        self._prices: dict[int, tuple[float, float]] = {}

    def refuse(self, node: int, cause: str, feature: int) -> None:
        if node not in self.over:
            self.over[node] = OverBudget(cause)
            self.over[node].feature = self._checkpoint.names[feature]
            self.dropped.add(node)

    def judge_parts(self, feature: int) -> None:
        """A feature with fallbacks, from its inputs up. An operand that is dropped adds to no count above."""
        ledger = self._ledger
        members = ledger.members(feature)
        operands, judged = {members[-1]}, {members[-1]}
        for fallback in ledger.fallbacks.intersection(members):
            operands.update(ledger.inputs[fallback])
            if ledger.nodes[fallback - 1].source_id is None:  # one over events only stands in for inputs
                judged.update(ledger.inputs[fallback])
        priced: dict[int, int] = {}  # the members that have each price, as bits
        counted: dict[int, int] = {}  # for each ready node, the members that it counts, as bits
        for at, node in enumerate(members):
            beneath = [counted[it] for it in ledger.inputs[node] if it in counted]
            is_ready = bool(beneath) if node in ledger.fallbacks else len(beneath) == len(ledger.inputs[node])
            if not is_ready or self._lacks_input(node):
                self.dropped.update(operands & {node})
                continue
            bits = reduce(or_, beneath, 1 << at)
            if price := ledger.price_of[node]:
                priced[price] = priced.get(price, 0) | 1 << at
            is_open = node in judged and node not in self.dropped
            if is_open and (cause := excess(self._count(priced, bits), self._checkpoint.budget)):
                self.refuse(node, cause, feature)
            if node not in judged or node not in self.dropped:
                counted[node] = bits

    def _lacks_input(self, node: int) -> bool:
        """Whether an extern fails is not known in time, so each counts as if it did not."""
        has_failed = node in self._causes and not isinstance(self._causes[node], OverBudget)
        return has_failed and self._ledger.nodes[node - 1].op != "extern"

    def _count(self, priced: Mapping[int, int], bits: int) -> Count:
        events = size = 0.0
        for number, members in priced.items():
            if times := (members & bits).bit_count():
                price = self._price(number)
                events += times * price[0]
                size += times * price[1]
        return Count(int(events), int(size))

    def _price(self, number: int) -> tuple[float, float]:
        if number not in self._prices:
            events, size = self._ledger.prices[number].formulas
            self._prices[number] = self._valuation.of(events), self._valuation.of(size)
        return self._prices[number]
