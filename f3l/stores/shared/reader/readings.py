"""What one plan needs of each key of an index. The core's covers.pxi finds the branches that this takes."""

from __future__ import annotations

from f3l._engine import core
from f3l.base.turns import in_turns
from f3l.plan.inputs import Read
from f3l.plan.planner import Plan


class Reading(core.Reading):
    """One read of one plan, from one store object."""

    def __init__(self, read: Read, plan: Plan) -> None:
        self.source, self.keys, self.at = read.source, read.keys, read.at and read.at[0]
        self.index = tuple([name for name, _ in read.keys])
        self.aggregates = aggregates = plan.aggregates[read]
        columns = tuple(sorted(read.columns))  # so that plans which read the same share their blocks
        super().__init__(
            plan.program,
            read.outlines,
            columns,
            [columns.index(column) for column in read.columns],
            read.at is not None,
            sorted({0, *(age for it in in_turns(aggregates) for age in (min(it.near, it.far), it.far))}),
            max([it.far for it in aggregates if not it.is_summarised], default=0),
            max([it.far for it in aggregates if it.is_summarised], default=0),
        )
