"""What one plan needs of each key of an index. The core's covers.pxi finds the branches that this takes."""

from __future__ import annotations

from f3l._engine import core
from f3l.base.durations import CALENDAR_UNITS
from f3l.base.limits import INT_MIN
from f3l.base.turns import in_turns
from f3l.graph.analysis import source_of
from f3l.graph.node import is_open
from f3l.plan.inputs import Outline, Read
from f3l.plan.planner import Plan, Tuning, make_plan


class Reading(core.Reading):
    """One read of one plan, from one store object."""

    def __init__(self, read: Read, plan: Plan) -> None:
        self.source, self.keys, self.at = read.source, read.keys, read.at and read.at[0]
        self.index = tuple([name for name, _ in read.keys])
        self.aggregates = aggregates = plan.aggregates[read]
        self._aligned = [it for it in read.outlines if it.clock]
        clocks = [it.clock for it in self._aligned if it.clock]
        self._clocks = make_plan(clocks, Tuning()) if clocks else None
        columns = tuple(sorted(read.columns))  # so that plans which read the same share their blocks
        sources = [plan.nodes[number - 1] for number in read.nodes]
        arrivals = {source_of(it).arrived for it in sources}
        super().__init__(
            plan.program,
            [it.number for it in read.outlines],
            columns,
            [columns.index(column) for column in read.columns],
            read.at is not None,
            sorted({0, *(age for it in in_turns(aggregates) for age in (min(it.near, it.far), it.far))}),
            max([it.far for it in aggregates if not it.is_summarised], default=0),
            max([it.far for it in aggregates if it.is_summarised], default=0),
            [_lag(it) for it in read.outlines],
            [at for at, it in enumerate(columns) if it in arrivals] if all(map(is_open, sources)) else None,
        )

    def cuts_at(self, now: int) -> tuple[int, ...]:
        """The times of its aligned windows' edges."""
        if self._clocks is None:
            return ()
        run = self._clocks.program.start(now, 0)
        run.walk(None)
        return tuple(
            [
                max(clock - age, INT_MIN)
                for clocks in core.Keys(run, [tuple(self._clocks.outputs)]).values()  # as nanoseconds
                for clock, outline in zip(clocks, self._aligned, strict=True)
                for age in outline.ages
            ]
        )


def _lag(outline: Outline) -> int:
    """A unit, and what a zone's change of offset adds to it, which is under two days."""
    return 3 * CALENDAR_UNITS[outline.clock.params[0]] if outline.clock else 0
