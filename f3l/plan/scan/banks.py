"""Gives each measure of a fused pass a column of a bank. include/f3l/ops/banks.h describes the families."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from f3l._engine import core
from f3l.plan.assembler import LANES
from f3l.plan.scan.statistics import Measure
from f3l.plan.values import FLOAT, INT, Value

_BANKED = {
    FLOAT: {"COUNT", "SUM", "MEAN", "MIN", "MAX", "VAR", "STD", "LAST", "DISTINCT"},
    INT: {"SUM", "MIN", "MAX"},
}
_MOMENTS = [("MOMENTS", 0), ("MOMENTS", 1)]
_RIDER = ("MOMENTS", 2)  # keeps only its newest value
_SUMS = [("SUMS", column) for column in range(core.BANKS["SUMS"][1])]

_Choice = tuple[str, int]  # a family, and one of its columns

ONES = "ones"  # a column whose sum is the count


class Bank(NamedTuple):
    family: str
    columns: dict[int, Value | str]

    @property
    def width(self) -> int:
        """Of its staged columns."""
        return 0 if self.family == "SEEN" else (max(self.columns) // LANES + 1) * LANES

    @property
    def words(self) -> int:
        """Of a cell."""
        return self.width if self.family == "SUMS" else core.BANKS[self.family][2]


class Place(NamedTuple):
    bank: int
    column: int
    statistic: str


def fits_a_bank(measure: Measure) -> bool:
    return not measure.groups and measure.statistic in _BANKED.get(measure.kind, ())


class Banks:
    """As few as will do."""

    def __init__(self, measures: Iterable[Measure]) -> None:
        self.banks: list[Bank] = []
        self._of_family: dict[str, list[int]] = {family: [] for family in core.BANKS}
        self._taken: Counter[_Choice] = Counter()  # in so many of the family's banks, from its first
        self._holders: dict[tuple[_Choice, Value | str], int] = {}
        by_need = {"SUM": 1, "LAST": 2, "COUNT": 3}  # the others need all of MOMENTS, and go first
        ordered = sorted(dict.fromkeys(measures), key=lambda measure: by_need.get(measure.statistic, 0))
        self.places = {measure: self._place(measure) for measure in ordered}

    def _place(self, measure: Measure) -> Place:
        if measure.values is None:
            if moments := self._of_family["MOMENTS"]:
                return Place(moments[0], 0, "COUNT")
            return Place(*self._column(ONES, _SUMS), "SUM")
        homes = {"DISTINCT": [("SEEN", 0)], "SUM": _SUMS + _MOMENTS, "LAST": [_RIDER, *_MOMENTS]}
        choices = (
            [("INTS", 0), ("INTS", 1)] if measure.kind == INT else homes.get(measure.statistic, _MOMENTS)
        )
        return Place(*self._column(measure.values, choices), measure.statistic)

    def _column(self, values: Value | str, choices: list[_Choice]) -> tuple[int, int]:
        """One that has the values, or else a free one, or else the first choice in a new bank."""
        for choice in choices:
            if (at := self._holders.get((choice, values))) is not None:
                return at, choice[1]
        free = (choice for choice in choices if self._taken[choice] < len(self._of_family[choice[0]]))
        family, column = choice = next(free, choices[0])
        of_family = self._of_family[family]
        if self._taken[choice] == len(of_family):
            of_family.append(len(self.banks))
            self.banks.append(Bank(family, {}))
        at = self._holders[choice, values] = of_family[self._taken[choice]]
        self._taken[choice] += 1
        self.banks[at].columns[column] = values
        return at, column
