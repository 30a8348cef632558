"""`Budget`, and the cause of a value that is over it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from f3l.base.errors import InputError
from f3l.base.words import counted, show

MOST_COUNTED = 2**53 - 1  # a run counts in floats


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
                raise InputError(
                    f"a budget's {name} is a whole number from 0 to {MOST_COUNTED:,}, or None, not {show(most)}"
                )
            object.__setattr__(self, name, int(most))


class Limits(NamedTuple):
    """The budget at each of a request's checkpoints: before its aggregates are computed, and after.

    An engine has the same at both. Whoever wants only the counts stops all work at one of them.
    """

    before: Budget
    after: Budget


def limits_of(budget: object) -> Limits | None:
    if budget is not None and not isinstance(budget, Budget):
        raise InputError(f"budget must be an f3l.Budget(events=…, bytes=…), not {type(budget).__name__}")
    return None if budget is None or budget == Budget() else Limits(budget, budget)


class OverBudget(str):
    """A cause. `feature` names one that has the value."""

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
