"""What is done with a run that has paused because some bill is over its budget.

Only two kinds of value have a readiness that anyone sees: a feature's own, and an operand of a `fallback`.
So only these are judged. Any other that is over the budget lies beneath one of them that is too.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from f3l._engine import core
from f3l.graph.node import root_of
from f3l.plan.budget.formulas import Gauge
from f3l.plan.budget.idle import IdleWork
from f3l.plan.budget.ledger import Ledger
from f3l.plan.budget.limits import Budget, Count, OverBudget, excess
from f3l.plan.budget.verdict import Verdict
from f3l.plan.inputs import TooManyRows


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """`bills` has the places of the counts that are checked here, by their bill's number in the ledger.

    `first_read` has the IDs of the sources whose events are at hand at the plan's first checkpoint.
    """

    ledger: Ledger
    idle: IdleWork
    names: Sequence[str]
    budget: Budget
    first_read: Container[str]
    bills: Mapping[int, tuple[core.Place, ...]]
    gauges: Mapping[Gauge, core.Place]

    def reading(self, run: core.Run, gauge: Gauge) -> float:
        """0 for one that comes later. The run must have come this far."""
        return run.value(self.gauges[gauge]) if gauge in self.gauges else 0

    def enforce(
        self, run: core.Run, program: core.Program, outputs: Sequence[core.Place], causes: dict[int, str]
    ) -> None:
        """Fails the values that are over the budget, and has the run leave out what only they need."""
        ledger, read = self.ledger, partial(self.reading, run)
        before = (run.idle.dropped, run.idle.ties) if run.idle else (frozenset(), frozenset())
        lacking = {node for node, cause in causes.items() if self._is_known_at_first(node, cause)}
        verdict = Verdict(ledger, self.names, self.budget, read, lacking, *before)
        unready = []
        for bill, (events, size) in self.bills.items():
            if not (cause := excess(Count(int(run.value(events)), int(run.value(size))), self.budget)):
                continue
            for alike in ledger.shapes.get(bill, ()):
                verdict.judge_alike(alike)
            for at in ledger.payers[bill].tolist():
                if not run.is_ready(outputs[at]):
                    unready.append(ledger.outputs[at])
                elif at not in ledger.with_fallback:
                    verdict.refuse(ledger.outputs[at], cause, at)
                if own := verdict.over.get(ledger.outputs[at]):  # and not one that only reads it
                    own.feature = self.names[at]
        # The outermost first, so that each has its own cause, and not that of a neighbour beneath it.
        for node in sorted(verdict.over, reverse=True):
            causes[node] = verdict.over[node]
            run.fail(node)
        ties = frozenset([(value, it) for value, kept in verdict.ties.items() for it in kept])
        if (after := (frozenset(verdict.dropped).union(unready), ties)) != before:
            self.idle.spare(run, program, *after)

    def _is_known_at_first(self, number: int, cause: str) -> bool:
        """Whether every store tells of the failure by then. Any other node counts as if it had not failed."""
        node = self.ledger.nodes[number - 1]
        if isinstance(cause, OverBudget | TooManyRows) or node.op == "extern":
            return False
        return node.op == "field" or root_of(node).id in self.first_read
