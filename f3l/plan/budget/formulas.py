"""Counts as polynomials in a request's sizes. Equal ones compare equal, so that 20,000 features have few."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable
from typing import Literal

import msgspec

# A sum of products. Each has the numbers of its factors, ascending, and a coefficient above 0.
Formula = tuple[tuple[tuple[int, ...], int], ...]

ZERO: Formula = ()


class Gauge(msgspec.Struct, frozen=True, gc=False):
    """A size that a run measures. include/f3l/budget/gauges.h says what the two parts of each kind are.

    `node` is a source, a column, or a field, an aggregate or a lookup whose values are measured. A lookup's
    are those that it finds for its `user`, which is a step or an aggregate.
    """

    kind: Literal["rows", "events", "column", "field", "aggregate", "lookup"]
    node: int = 0
    age: int = 0
    part: int = 0
    user: int = 0


class Extreme(msgspec.Struct, frozen=True, gc=False):
    """The greatest or the least of some formulas."""

    kernel: Literal["max", "min"]
    formulas: tuple[Formula, ...]


class Kept(msgspec.Struct, frozen=True, gc=False):
    """1, or 0 once this operand of a `fallback` is dropped. In a lean count, also 0 while it is the spare
    of the operand `behind` which it stands."""

    node: int
    behind: int = 0


Factor = Gauge | Extreme | Kept


def constant(number: int) -> Formula:
    return (((), number),) if number else ZERO


def weighted(parts: Iterable[tuple[Formula, int]]) -> Formula:
    """The sum of so many of each."""
    terms: Counter[tuple[int, ...]] = Counter()
    for formula, weight in parts:
        for factors, coefficient in formula:
            terms[factors] += weight * coefficient
    return tuple(sorted(terms.items()))


def total(*formulas: Formula) -> Formula:
    return weighted([(formula, 1) for formula in formulas])


def product(one: Formula, other: Formula) -> Formula:
    return weighted([(((tuple(sorted(a + b)), 1),), m * n) for a, m in one for b, n in other])


class Factors:
    """Numbers the factors of some formulas. One that is made of others comes after them."""

    def __init__(self) -> None:
        self.each: list[Factor] = []
        self._numbers: dict[Factor, int] = {}

    def of(self, factor: Factor) -> Formula:
        if factor not in self._numbers:
            self._numbers[factor] = len(self.each)
            self.each.append(factor)
        return (((self._numbers[factor],), 1),)

    def greatest(self, formulas: Iterable[Formula]) -> Formula:
        distinct = sorted(set(formulas) - {ZERO})
        if all(not factors for formula in distinct for factors, _ in formula):
            return distinct[-1] if distinct else ZERO
        return distinct[0] if len(distinct) == 1 else self.of(Extreme("max", tuple(distinct)))

    def at_most(self, formula: Formula, most: Formula) -> Formula:
        return self.of(Extreme("min", (formula, most))) if formula and most else ZERO

    def beneath(self, formulas: Iterable[Formula], known: Container[int] = ()) -> list[int]:
        """The factors that the formulas need and that are not known, ascending."""
        found: set[int] = set()
        for formula in formulas:
            pending = [formula]
            while pending:
                numbers = {it for factors, _ in pending.pop() for it in factors if it not in known}
                for number in numbers - found:
                    found.add(number)
                    if isinstance(factor := self.each[number], Extreme):
                        pending += factor.formulas
        return sorted(found)


class Valuation:
    """What formulas come to in one run, given what each gauge reads and which nodes are dropped."""

    def __init__(
        self,
        factors: Factors,
        read: Callable[[Gauge], float],
        dropped: Container[int] = (),
        is_lean: bool = False,
    ) -> None:
        self._factors, self._read, self._dropped, self._is_lean = factors, read, dropped, is_lean
        self._known: dict[int, float] = {}

    def of(self, formula: Formula) -> float:
        known, found = self._known, 0.0
        for factors, coefficient in formula:
            term = float(coefficient)
            for number in factors:
                term *= known[number] if number in known else self._learn(number)
            found += term
        return found

    def _learn(self, number: int) -> float:
        """Extremes may nest too deeply for recursion, so those beneath come first."""
        factor = self._factors.each[number]
        if isinstance(factor, Extreme):
            for beneath in self._factors.beneath(factor.formulas, self._known):
                self._known[beneath] = self._value(self._factors.each[beneath])
        self._known[number] = self._value(factor)
        return self._known[number]

    def _value(self, factor: Factor) -> float:
        if isinstance(factor, Extreme):
            return (max if factor.kernel == "max" else min)(map(self.of, factor.formulas))
        if isinstance(factor, Kept):
            is_spare = self._is_lean and factor.behind and factor.behind not in self._dropped
            return not is_spare and factor.node not in self._dropped
        return self._read(factor)
