"""Running counts, which stop a scan from making maps that only values over the budget need.

include/f3l/budget/running.h keeps them. Each is of the maps that a feature, or an operand of a `fallback`,
can't do without.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from f3l.base.turns import in_turns
from f3l.graph import types
from f3l.plan.budget.ledger import Ledger
from f3l.plan.budget.tariff import Tariff
from f3l.plan.lowering import PlanLowering
from f3l.plan.values import ALWAYS_READY, FLOAT, SLOTS, Value


class RunningCounts:
    """They are for the maps of aggregates of constant cost. Those that grow have paid for each visit.

    `largest` has a slot for each map that is counted, with the most items that it was made with.
    """

    def __init__(self, lowering: PlanLowering, ledger: Ledger, tariff: Tariff, most: int | None) -> None:
        self.largest: dict[Value, Value] = {}
        self._assembler = assembler = lowering.builder.assembler
        self._counts: dict[Value, list[int]] = {}
        self._always_made: set[Value] = set()
        if most is None:
            return
        self._most = lowering.builder.constant(types.FLOAT, float(most)).index
        maps = {
            number: lowering.values[node.id]
            for number, node in enumerate(in_turns(ledger.nodes), 1)
            if node.id in tariff.reaches and node.inputs[0].type == types.GROUPS and not tariff.grows(node)
        }
        for together in in_turns(_needed_together(ledger, maps)):
            if len(together) == 1 and together[0].frame is SLOTS:  # nothing is left to stop once it is made
                self._always_made.add(together[0])
                continue
            count = assembler.constant(types.FLOAT, 0.0)
            for value in together:
                self._counts.setdefault(value, []).append(count)
        for value in in_turns(self._counts):
            self.largest[value] = Value(
                FLOAT, SLOTS, ALWAYS_READY, index=assembler.constant(types.FLOAT, 0.0)
            )

    @contextmanager
    def around(self, target: Value, result: Value) -> Iterator[None]:
        """Around the op that writes `target`. `result` is that value outside of the scan's loop."""
        if result not in self._counts:
            yield
            return
        slots, vectors = ([target.index], []) if target.frame is SLOTS else ([], [target.index])
        fields = {"frame": target.frame.number, "slots": slots, "vectors": vectors}
        fields["counts"] = self._counts[result]
        if result not in self._always_made:
            self._assembler.emit("admit_map", "", [target.node], most=self._most, **fields)
        yield
        largest, is_per_candidate = self.largest[result].index, result.frame is not SLOTS
        self._assembler.emit(
            "count_map", "", [target.node], largest=largest, is_per_candidate=is_per_candidate, **fields
        )


def _needed_together(ledger: Ledger, maps: dict[int, Value]) -> list[tuple[Value, ...]]:
    """The distinct sets of maps that lie beneath a value that is judged, with no `fallback` between."""
    above = set(maps)
    for number, inputs in enumerate(in_turns(ledger.inputs)) if maps else ():
        if number not in ledger.choices and not above.isdisjoint(inputs):
            above.add(number)
    judged = {*ledger.outputs, *[it for choice in in_turns(ledger.choices) for it in ledger.inputs[choice]]}
    found: dict[tuple[Value, ...], None] = {}
    for top in in_turns(sorted(judged & above)):
        own = sorted(maps.keys() & ledger.beneath([top], ledger.choices))
        found[tuple(dict.fromkeys([maps[it] for it in own]))] = None
    return list(found)
