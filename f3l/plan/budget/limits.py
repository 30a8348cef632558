"""`Budget`, and the cause of a value that is over it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from f3l.base.errors import InputError
from f3l.base.limits import MOST_COUNTED
from f3l.base.words import counted, show


class Count(NamedTuple):
    """What a value and all that it reads come to in one request."""

    events: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The events that one feature may visit in one request, and the bytes that it may hold.

    None is no limit. docs/budget.md says how both are counted.
    """

    events: int | None = None
    bytes: int | None = None

    def __post_init__(self) -> None:
        for name in Count._fields:
            if (most := getattr(self, name)) is None:
                continue
            if not isinstance(most, int | np.integer) or type(most) is bool or not 0 <= most <= MOST_COUNTED:
                takes = f"a whole number from 0 to {MOST_COUNTED:,}, or None"
                raise InputError(f"a budget's {name} must be {takes}, not {show(most)}")
            object.__setattr__(self, name, int(most))


def checked(budget: object) -> Budget | None:
    """None too for one that limits nothing."""
    if budget is not None and not isinstance(budget, Budget):
        raise InputError(f"budget must be an f3l.Budget(events=…, bytes=…), not {type(budget).__name__}")
    return None if budget == Budget() else budget


class OverBudget(str):
    """The cause of a value that is over the budget. `feature` names one that has the value."""

    feature: str


def excess(count: Count, budget: Budget) -> str | None:
    """The cause in words, if the count is over the budget."""
    if budget.events is not None and count.events > budget.events:
        return (
            f"over budget: it would visit {counted(count.events, 'event')}, and may visit {budget.events:,}"
        )
    if budget.bytes is not None and count.bytes > budget.bytes:
        return f"over budget: it would hold {counted(count.bytes, 'byte')}, and may hold {budget.bytes:,}"
    return None
